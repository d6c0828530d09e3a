import { describe, type TestContext, test } from 'vitest';
import { buildAccount, DEMO_IDS, type DemoAccountOptions, IMAGE_USER, REGION } from '../../src/cli/demo/account.ts';
import { Ec2ApiError, type Ec2EndpointOptions, startEc2Endpoint } from '../../src/cli/demo/ec2-endpoint.ts';
import { type ExecResult, generateDemoKey, startSshServer } from '../../src/cli/demo/ssh-server.ts';
import { runSshwhy } from '../support/cli.ts';
import { createCommandClock } from '../support/clock.ts';
import { writeKeyFile } from '../support/key-file.ts';
import { listPhases, listReportCodes, startWait } from '../support/wait.ts';

/**
 * Starts a mutable AWS account and an SSH server. The server returns `execResults` in order for marker-framed
 * commands, and repeats the last one.
 */
async function startFixture({ onTestFinished }: TestContext, execResults: ExecResult[] = [], nologinConnections = 0) {
  const key = generateDemoKey();
  const handleExec = (command: string): ExecResult => {
    const marker = /sshwhy[0-9a-f]{32}/.exec(command)?.[0];
    if (!marker) return { stdout: 'sshwhy-ok 203.0.113.7 1 10.0.1.24 22\n', status: 0 };
    const { stdout = '', stderr = '', status } = (execResults.length > 1 ? execResults.shift() : execResults[0])!;
    return {
      stdout: `hello${marker}B${stdout}${marker}E${status}.bye`,
      stderr: `${marker}B${stderr}${marker}E.`,
      status: 0,
    };
  };
  const server = await startSshServer({
    users: { [IMAGE_USER]: [key.publicKey] },
    exec: handleExec,
    nologinConnections,
  });
  const state: Pick<Ec2EndpointOptions, 'intercept'> = {};
  const regions = { [REGION]: buildAccount({ port: server.port, key }) };
  const endpoint = await startEc2Endpoint({ regions, intercept: (call) => state.intercept?.(call) });
  onTestFinished(async () => void (await Promise.all([server.close(), endpoint.close()])));
  const keyPath = writeKeyFile(key);
  return {
    server,
    state,
    regions,
    setAccount: (options: DemoAccountOptions) => {
      regions[REGION] = buildAccount({ port: server.port, key, ...options });
    },
    startWaitCommand: (...args: string[]) =>
      startWait([DEMO_IDS.instance, '-p', `${server.port}`, '-i', keyPath, '--json', ...args], endpoint.env),
    runExternal: (query: Record<string, string>, env: Record<string, string> = {}) => {
      const defaultQuery = {
        target: DEMO_IDS.instance,
        port: `${server.port}`,
        identity: key.privateKey,
        timeout: '10m',
      };
      return runSshwhy(['external'], {
        env: { ...endpoint.env, ...env },
        stdin: JSON.stringify({ ...defaultQuery, ...query }),
      });
    },
  };
}

describe.concurrent('on loopback', () => {
  test('waits for an instance that is not found, then pending, then booting', async (context) => {
    const { regions, setAccount, startWaitCommand } = await startFixture(context, [], 1);
    regions[REGION] = {} as never;
    const waitCommand = startWaitCommand();
    await waitCommand.waitForPhase('not found');
    setAccount({ state: 'pending', publicIp: null });
    await waitCommand.waitForPhase('pending');
    setAccount({});
    const { status, stderr } = await waitCommand.result;
    context.expect([status, listPhases(stderr)]).toEqual([0, ['not found', 'pending', 'booting', 'ready']]);
  });

  test.for([
    { state: 'terminated', grace: '70s', expectedCode: 'instance-terminated' },
    { state: 'stopped', grace: '1s', expectedCode: 'instance-stopped' },
  ] as const)('ends the wait early when the instance is $state', async ({ state, grace, expectedCode }, context) => {
    const { setAccount, startWaitCommand } = await startFixture(context);
    setAccount({ state: 'pending', publicIp: null });
    const waitCommand = startWaitCommand('--grace', grace);
    await waitCommand.waitForPhase('pending');
    setAccount({ state: state as DemoAccountOptions['state'], publicIp: null });
    const { status, json } = await waitCommand.result;
    context.expect([status, listReportCodes(json)[0]]).toEqual([1, expectedCode]);
  });

  test('a throttled refresh neither confirms a blocker nor ends the wait', async (context) => {
    const { setAccount, state, startWaitCommand } = await startFixture(context);
    setAccount({ state: 'stopped', publicIp: null });
    // The first lookup succeeds, and the SDK's three attempts at the second are throttled. Then the instance is running.
    let lookupCount = 0;
    state.intercept = ({ action, params }) => {
      if (action !== 'DescribeInstances' || !`${params}`.includes(DEMO_IDS.instance) || ++lookupCount === 1)
        return undefined;
      setAccount({});
      return lookupCount <= 4 ? new Ec2ApiError('RequestLimitExceeded', 'Slow down.', 503) : undefined;
    };
    const { status, stderr } = await startWaitCommand('--grace', '1s').result;
    context.expect([status, listPhases(stderr)[0]], stderr).toEqual([0, 'blocked']);
  });

  test('reports a host without cloud-init', async (context) => {
    const { startWaitCommand } = await startFixture(context, [{ stdout: 'sshwhy:ci-mark not-installed\n', status: 0 }]);
    const { status, json } = await startWaitCommand('--until', 'cloud-init').result;
    context.expect([status, listReportCodes(json)[0]]).toEqual([1, 'cloud-init-absent']);
  });

  test('external retries on one connection, and drops one final newline', async (context) => {
    const { runExternal, server } = await startFixture(context, [{ status: 1 }, { stdout: 'token\n\n', status: 0 }]);
    const { json, stderr } = await runExternal({ command: 'cat token' });
    context.expect(json, stderr).toMatchObject({ verdict: 'ok', address: '127.0.0.1', stdout: 'token\n' });
    context.expect([json.host_key, server.log.connections]).toEqual([server.hostKey.publicKey.trim(), 1]);
  });

  test('external fails with the remote stderr, and prints no result', async (context) => {
    const { runExternal, server } = await startFixture(context, [{ stderr: 'no-token-yet', status: 1 }]);
    const clock = createCommandClock();
    const result = runExternal({ command: 'cat token' }, clock.env);
    // A retry shows that the command has received the first failure.
    const countRuns = () => server.log.commands.filter((command) => /sshwhy[0-9a-f]{32}/.test(command)).length;
    await context.expect.poll(countRuns).toBeGreaterThan(1);
    clock.expireTimeout();
    const { status, stdout, stderr } = await result;
    context.expect([status, stdout, stderr]).toEqual([1, '', context.expect.stringContaining('no-token-yet')]);
  });

  test('external without a command returns the verdict and omits empty strings', async (context) => {
    const { runExternal, setAccount } = await startFixture(context);
    setAccount({ state: 'stopped', publicIp: null });
    const { json } = await runExternal({});
    context.expect(json).toEqual({ verdict: 'fail', summary: context.expect.stringContaining('stopped') });
  });
});
