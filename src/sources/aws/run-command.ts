import { setTimeout as sleep } from 'node:timers/promises';
import {
  GetCommandInvocationCommand,
  type GetCommandInvocationResult,
  SendCommandCommand,
  SSMClient,
} from '@aws-sdk/client-ssm';
import { getKnownValue, isMissing, type Missing } from '../../model/fact.ts';
import {
  GET_INVOCATION_ACTION,
  type InspectionFailure,
  RUN_SHELL_DOCUMENT,
  SEND_COMMAND_ACTION,
} from '../../model/host-inspection-failure.ts';
import { escapeUnprintable } from '../../util/text.ts';
import { readSsmAgent } from './collect/systems-manager.ts';
import type { AwsSession } from './session.ts';

const AGENT_STATUS_TIMEOUT_MS = 3000;
/** The minimum that the API accepts. It limits how long AWS keeps trying to deliver the command. */
const DELIVERY_TIMEOUT_SECONDS = 30;
const EXECUTION_TIMEOUT_SECONDS = 60;
const INITIAL_POLL_DELAY_MS = 100;
const MAX_POLL_DELAY_MS = 1000;
const MAX_CONSECUTIVE_POLL_ERRORS = 3;
const MAX_STDERR_LENGTH = 200;
const FINAL_STATUSES = ['Success', 'Failed', 'TimedOut', 'Cancelled'];

const SEND_FAILURES = new Map<string, InspectionFailure>([
  ['InvalidInstanceId', { kind: 'agent-offline', detail: 'Systems Manager has no connection to its SSM Agent' }],
  ['UnsupportedPlatformType', { kind: 'windows', detail: `its platform does not support ${RUN_SHELL_DOCUMENT}` }],
]);

interface CommandRequest {
  region: string;
  instanceId: string;
  script: string;
}

/** `output` is the first 24,000 characters of stdout. */
export type CommandResult = { output: string } | InspectionFailure;

function toCallFailure({ missing: detail, iamAction }: Missing): InspectionFailure {
  return { kind: iamAction ? 'denied' : 'failed', detail };
}

function toCommandResult(invocation: GetCommandInvocationResult): CommandResult {
  const { Status, ResponseCode = -1, StandardOutputContent = '', StandardErrorContent = '' } = invocation;
  if (Status === 'Success') return { output: StandardOutputContent };
  // The API reference has "Delivery Timed Out", and responses have "DeliveryTimedOut".
  const status = escapeUnprintable((invocation.StatusDetails || String(Status)).replaceAll(' ', ''));
  if (status === 'DeliveryTimedOut' || status === 'Undeliverable')
    return { kind: 'agent-offline', detail: `its SSM Agent did not take the command (${status})` };
  // A tag condition can also deny the command after SendCommand has accepted it.
  if (status === 'AccessDenied') return { kind: 'denied', detail: `${SEND_COMMAND_ACTION} was denied` };
  if (status !== 'Failed') return { kind: 'failed', detail: `the command ended with the status ${status}` };
  const stderr = escapeUnprintable(StandardErrorContent.trim().split('\n')[0]?.slice(0, MAX_STDERR_LENGTH) ?? '');
  // An agent cannot store the script on a full disk, and then fails without output.
  const cause =
    ResponseCode < 0 || (!stderr && !StandardOutputContent)
      ? 'its SSM Agent could not start the script, which a full disk can cause'
      : `the script exited with status ${ResponseCode}`;
  return { kind: 'failed', detail: stderr ? `${cause} (${stderr})` : cause };
}

async function pollInvocation(
  session: AwsSession,
  client: SSMClient,
  input: { CommandId: string; InstanceId: string },
): Promise<CommandResult> {
  const { CommandId: commandId } = input;
  const getInvocation = (abortSignal: AbortSignal): Promise<GetCommandInvocationResult> =>
    client.send(new GetCommandInvocationCommand(input), { abortSignal }).catch((error: Error) => {
      // The API is eventually consistent.
      if (error.name === 'InvocationDoesNotExist') return {};
      throw error;
    });
  let status = 'Pending';
  let errorCount = 0;
  let delayMs = INITIAL_POLL_DELAY_MS;
  while (Date.now() + delayMs < session.deadline) {
    await sleep(delayMs, undefined, { signal: session.signal });
    delayMs = Math.min(2 * delayMs, MAX_POLL_DELAY_MS);
    const invocation = await session.request(GET_INVOCATION_ACTION, getInvocation);
    if (isMissing(invocation)) {
      if (invocation.iamAction || ++errorCount === MAX_CONSECUTIVE_POLL_ERRORS)
        return { ...toCallFailure(invocation), commandId };
      continue;
    }
    errorCount = 0;
    status = invocation.Status ?? status;
    if (FINAL_STATUSES.includes(status)) return toCommandResult(invocation);
  }
  const detail = `the command still had the status ${escapeUnprintable(status)} when the timeout expired`;
  return { kind: 'timeout', detail, commandId };
}

/** Runs `script` once, as root, on the instance `instanceId`, and waits for it until the deadline of `session`. */
export async function runShellCommand(
  session: AwsSession,
  { region, instanceId, script }: CommandRequest,
): Promise<CommandResult> {
  // Systems Manager replaces {{ssm:NAME}} with a parameter's value, even inside shell quotes.
  if (script.includes('{{'))
    return { kind: 'failed', detail: 'an argument contains "{{", which Run Command expands as a parameter' };
  // If the status cannot be read, SendCommand reports an agent that is not registered.
  const agent = getKnownValue(await readSsmAgent(session, region, instanceId, AGENT_STATUS_TIMEOUT_MS));
  if (agent === null) return { kind: 'agent-offline', detail: 'it is not registered with Systems Manager' };
  const pingStatus = getKnownValue(agent?.pingStatus) ?? 'Online';
  if (pingStatus !== 'Online') return { kind: 'agent-offline', detail: `its SSM Agent has the status ${pingStatus}` };
  if (Date.now() >= session.deadline)
    return { kind: 'timeout', detail: 'the timeout expired before the command was sent' };

  // SendCommand has no idempotency token, so a retry could run the script twice.
  const client = new SSMClient({ ...session.buildClientConfig('ssm', region), maxAttempts: 1 });
  const command = new SendCommandCommand({
    DocumentName: RUN_SHELL_DOCUMENT,
    InstanceIds: [instanceId],
    Comment: 'sshwhy --inspect-host (read-only)',
    TimeoutSeconds: DELIVERY_TIMEOUT_SECONDS,
    Parameters: { commands: [script], executionTimeout: [String(EXECUTION_TIMEOUT_SECONDS)] },
  });
  const sendCommand = async (abortSignal: AbortSignal): Promise<string | InspectionFailure> => {
    try {
      const commandId = (await client.send(command, { abortSignal })).Command?.CommandId;
      if (commandId && /^\w[\w-]*$/.test(commandId)) return commandId;
      throw new Error('the response has no command ID');
    } catch (error) {
      const failure = SEND_FAILURES.get((error as Error).name);
      if (failure) return failure;
      throw error;
    }
  };
  const response = await session.request(SEND_COMMAND_ACTION, sendCommand);
  if (typeof response !== 'string') return isMissing(response) ? toCallFailure(response) : response;
  return pollInvocation(session, client, { CommandId: response, InstanceId: instanceId });
}
