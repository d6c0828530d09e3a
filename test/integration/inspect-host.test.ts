import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { diagnoseLive } from '../../src/actions/diagnose/index.ts';
import { buildHostScript } from '../../src/actions/diagnose/manual-inspection.ts';
import { openSnapshot } from '../../src/actions/snapshot.ts';
import { DEMO_IDS } from '../../src/cli/demo/account.ts';
import { diagnose } from '../../src/index.ts';
import type { Report } from '../../src/model/report.ts';
import { runShellCommand } from '../../src/sources/aws/run-command.ts';
import { createScratchDirectory } from '../support/cli.ts';
import { buildScriptOutput, startDemoWithAgent } from '../support/host-inspection-demo.ts';
import { GROUP_NAME, startInstanceGroup } from '../support/instance-group.ts';
import { createSsmError } from '../support/run-command.ts';

const findFailure = ({ findings }: Pick<Report, 'findings'>) =>
  findings.find(({ code }) => code === 'host-not-inspected');
const respondWith = (output: object) => () => ({ status: 200, body: JSON.stringify(output) });

describe('Run Command', () => {
  test('sends nothing without the option', async () => {
    const { request, ssm } = await startDemoWithAgent('wrong-key');
    expect((await diagnose(request)).verdict).toBe('fail');
    expect(ssm.sentCommands).toEqual([]);
  });

  test('sends the script once, and saves a result that is replayed only for the same user', async () => {
    const { request, ssm } = await startDemoWithAgent('healthy');
    const save = join(createScratchDirectory(), 'evidence.json');
    const { report, evidence } = await diagnoseLive({ ...request, inspectHost: true }, {}, { save });
    expect(findFailure(report)).toBeUndefined();
    expect(ssm.sentCommands).toHaveLength(1);
    expect(ssm.sentCommands[0].Parameters.commands[0]).toContain(`ubuntu ${request.port} 203.0.113.7 SHA256:`);
    const { inspection } = evidence.targets[0]!;
    expect(inspection).toMatchObject({ request: { user: 'ubuntu' } });
    const snapshot = await openSnapshot(save);
    expect((await snapshot.diagnose({ probe: true })).evidence.targets[0]!.inspection).toEqual(inspection);
    expect((await snapshot.diagnose({ probe: true, user: 'admin' })).evidence.targets[0]!.inspection).toBeUndefined();
  });

  test('inspects a host whose connection attempt uses all its time', { timeout: 60_000 }, async () => {
    const { request, ssm } = await startDemoWithAgent('kernel-panic');
    const { evidence } = await diagnoseLive({ ...request, inspectHost: true, timeoutMs: 8000 });
    expect(ssm.sentCommands).toHaveLength(1);
    expect(evidence.targets[0]!.inspection).toBeDefined();
  });

  test.for([
    { error: createSsmError('AccessDeniedException'), cause: 'was denied', command: 'iam-policy --inspect-host' },
    { error: createSsmError('InvalidInstanceId'), cause: 'no connection', command: '--print' },
    { error: createSsmError('InternalServerError', 500), cause: 'InternalServerError', command: '--print' },
    { error: createSsmError('ThrottlingException'), cause: 'throttled', command: '--print' },
    { error: { status: 200, body: '{}' }, cause: 'no command ID', command: '--print' },
  ])('does not repeat SendCommand after "$cause"', async ({ error, cause, command }) => {
    const { request, ssm } = await startDemoWithAgent('healthy');
    let callCount = 0;
    ssm.operations.SendCommand = () => {
      callCount++;
      return error;
    };
    const report = await diagnose({ ...request, inspectHost: true });
    expect({ callCount, verdict: report.verdict }).toEqual({ callCount: 1, verdict: 'ok' });
    expect(findFailure(report)?.message).toContain(cause);
    expect(findFailure(report)?.fix?.commands[0]).toContain(command);
  });

  test.for([
    { Status: 'TimedOut', StatusDetails: 'DeliveryTimedOut', cause: 'did not take the command' },
    { Status: 'TimedOut', StatusDetails: 'Execution Timed Out', cause: 'ExecutionTimedOut' },
    { Status: 'Failed', StatusDetails: 'Undeliverable', cause: 'did not take the command' },
    { Status: 'Failed', StatusDetails: 'AccessDenied', cause: 'was denied' },
    { Status: 'Cancelled', cause: 'Cancelled' },
    { Status: 'Failed', ResponseCode: -1, cause: 'full disk' },
    { Status: 'Failed', ResponseCode: 2, StandardErrorContent: 'sh: no\n', cause: 'status 2 (sh: no)' },
    { Status: 'Success', StandardOutputContent: '', cause: 'no request section' },
  ])('reports the status $Status as "$cause"', async ({ cause, ...invocation }) => {
    const { request, ssm } = await startDemoWithAgent('healthy');
    ssm.operations.GetCommandInvocation = respondWith(invocation);
    expect(findFailure(await diagnose({ ...request, inspectHost: true }))?.message).toContain(cause);
  });

  test('does not use the session for a script with a parameter reference', async () => {
    const command = { region: 'eu-west-1', instanceId: DEMO_IDS.instance, script: "echo '{{ssm:secret}}'" };
    expect(await runShellCommand(undefined as never, command)).toMatchObject({ detail: expect.stringContaining('{{') });
  });

  test('polls through a server error and an intermediate status', async () => {
    const { request, ssm } = await startDemoWithAgent('healthy');
    const responses = [createSsmError('InternalServerError', 500), respondWith({ Status: 'Delayed' })()];
    const getInvocation = ssm.operations.GetCommandInvocation!;
    ssm.operations.GetCommandInvocation = (input) => responses.shift() ?? getInvocation(input);
    expect(findFailure(await diagnose({ ...request, inspectHost: true }))).toBeUndefined();
    expect(ssm.sentCommands).toHaveLength(1);
  });

  test('after a timeout, shows how to read the output of the command', { timeout: 60_000 }, async () => {
    const { request, agent } = await startDemoWithAgent('healthy');
    agent.runScript = () => new Promise(() => {});
    const failure = findFailure(await diagnose({ ...request, inspectHost: true, timeoutMs: 6000 }));
    expect(failure?.message).toContain('when the timeout expired');
    expect(failure?.fix?.commands[0]).toMatch(/^aws ssm get-command-invocation .* \| sshwhy --host-output - /);
  });

  test.for([
    { scenario: 'healthy', pingStatus: 'ConnectionLost', cause: 'ConnectionLost' },
    { scenario: 'healthy', isWindows: true, cause: 'Windows' },
    { scenario: 'stopped', cause: 'it is stopped' },
    { scenario: 'healthy', user: 'a+b', cause: 'not a name that the script accepts' },
  ] as const)('sends nothing if the cause is "$cause"', async ({ scenario, cause, ...options }) => {
    const { request, ssm, agent, account } = await startDemoWithAgent(scenario);
    if ('pingStatus' in options) agent.pingStatus = options.pingStatus;
    if ('isWindows' in options) account.Instances[0]!.Platform = 'Windows';
    const user = 'user' in options ? options.user : undefined;
    const report = await diagnose({ ...request, user, sshConfig: 'none', probe: false, inspectHost: true });
    expect(findFailure(report)?.message).toContain(cause);
    expect(ssm.sentCommands).toEqual([]);
  });
});

describe('the script for the serial console', () => {
  test('has the same arguments with and without AWS access, which only the default user needs', async () => {
    const { request, ssm } = await startDemoWithAgent('healthy');
    const offlineRequest = { ...request, env: { ...request.env, AWS_ENDPOINT_URL: 'http://127.0.0.1:9' } };
    const script = await buildHostScript(request, {});
    expect(script).toContain(`ubuntu ${request.port} 203.0.113.7 SHA256:`);
    expect(await buildHostScript({ ...offlineRequest, user: 'ubuntu' }, {})).toBe(script);
    await expect(buildHostScript(offlineRequest, {})).rejects.toThrow('name the user with -l');
    expect(ssm.sentCommands).toEqual([]);
  });

  test('reads the last run from output with CRLF and console noise', async () => {
    const { request, ssm } = await startDemoWithAgent('healthy');
    const earlierRun = `${buildScriptOutput('admin', 22)}@@instance i-0fffffffffffffff0\n`;
    const lastRun = `${buildScriptOutput('ubuntu', request.port)}@@instance ${DEMO_IDS.instance}\n`;
    const hostOutput = `${earlierRun}[ 12.3] audit\n\x1b[?2004l${lastRun}# `.replaceAll('\n', '\r\n');
    const { evidence } = await diagnoseLive({ ...request, hostOutput });
    expect(evidence.targets[0]!.inspection).toMatchObject({ request: { user: 'ubuntu' } });
    expect(ssm.sentCommands).toEqual([]);
  });

  test('refuses output that is for another connection, too large or not from the script', async () => {
    const { request } = await startDemoWithAgent('healthy');
    const output = buildScriptOutput('ubuntu', request.port);
    for (const [hostOutput, reason] of [
      [buildScriptOutput('admin', request.port), 'the user admin'],
      [buildScriptOutput('ubuntu', 22), 'the port 22'],
      [buildScriptOutput('ubuntu', request.port, '192.0.2.1'), 'the source IP 192.0.2.1'],
      [`${output}@@instance i-0fffffffffffffff0\n`, 'the instance i-0fffffffffffffff0'],
      [output + ' '.repeat(4 * 2 ** 20), '4 MiB'],
      ['login: ', '--print'],
    ]) {
      await expect(diagnose({ ...request, probe: false, hostOutput })).rejects.toThrow(reason);
    }
    await expect(diagnose({ ...request, hostOutput: output, inspectHost: true })).rejects.toThrow('cannot be used');
  });

  test('refuses one output for a group', async () => {
    const { request } = await startInstanceGroup(2);
    await expect(diagnose({ ...request, target: GROUP_NAME, hostOutput: '' })).rejects.toThrow('requires one host');
  });
});
