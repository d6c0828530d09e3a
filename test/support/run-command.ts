import { randomUUID } from 'node:crypto';

/** The number of characters of stdout that GetCommandInvocation returns. */
const MAX_OUTPUT_LENGTH = 24_000;

export interface FakeAgent {
  /** Runs the script of AWS-RunShellScript, and returns what it printed. */
  runScript(script: string): Promise<{ status: number | null; stdout: string; stderr: string }>;
  pingStatus?: string;
}

export interface SsmResponse {
  status: number;
  body: string;
}

export function createSsmError(name: string, status = 400): SsmResponse {
  return { status, body: JSON.stringify({ __type: name }) };
}

/** Creates the Run Command part of the Systems Manager API, for the instances in `agents`. */
export function createRunCommandApi() {
  const agents = new Map<string, FakeAgent>();
  const invocations = new Map<string, { isVisible: boolean; result: object }>();
  /** The input of each SendCommand call. */
  const sentCommands: any[] = [];
  const createResponse = (output: object) => ({ status: 200, body: JSON.stringify(output) });

  const operations: Record<string, (input: any) => SsmResponse> = {
    DescribeInstanceInformation: () =>
      createResponse({
        InstanceInformationList: [...agents].map(([InstanceId, { pingStatus: PingStatus = 'Online' }]) => ({
          InstanceId,
          PingStatus,
          AgentVersion: '3.3.1611.0',
        })),
      }),
    SendCommand(input) {
      sentCommands.push(input);
      const agent = agents.get(input.InstanceIds[0]);
      const script = input.Parameters.commands.join('\n');
      if (!agent) return createSsmError('InvalidInstanceId');
      if (input.DocumentName !== 'AWS-RunShellScript') return createSsmError('InvalidDocument');
      // AWS would substitute a parameter here.
      if (script.includes('{{')) return createSsmError('InvalidParameters');
      if (input.TimeoutSeconds < 30) return createSsmError('ValidationException');
      const CommandId = randomUUID();
      const invocation = { isVisible: false, result: { Status: 'InProgress', ResponseCode: -1 } as object };
      invocations.set(CommandId, invocation);
      void agent.runScript(script).then(({ status, stdout, stderr }) => {
        const Status = status === 0 ? 'Success' : 'Failed';
        const StandardOutputContent = stdout.slice(0, MAX_OUTPUT_LENGTH);
        const output = { ResponseCode: status, StandardOutputContent, StandardErrorContent: stderr };
        invocation.result = { Status, StatusDetails: Status, ...output };
      });
      return createResponse({ Command: { CommandId, Status: 'Pending' } });
    },
    GetCommandInvocation({ CommandId }) {
      const invocation = invocations.get(CommandId);
      if (invocation?.isVisible) return createResponse(invocation.result);
      // The API is eventually consistent, so the first call does not find the invocation.
      if (invocation) invocation.isVisible = true;
      return createSsmError('InvocationDoesNotExist');
    },
  };

  return {
    agents,
    sentCommands,
    operations,
    /** Returns `undefined` for another service's request, and while no agent is registered. */
    handleRequest(target: unknown, body: string): SsmResponse | undefined {
      const operation = operations[String(target).replace(/^AmazonSSM\./, '')];
      return agents.size > 0 ? operation?.(JSON.parse(body)) : undefined;
    },
  };
}
