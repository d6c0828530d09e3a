import { once } from 'node:events';
import { chmodSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { connect } from 'node:net';
import { join } from 'node:path';
import { pipeline } from 'node:stream';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import WebSocket, { WebSocketServer } from 'ws';
import {
  buildAccount,
  CONNECT_ENDPOINT,
  createTcpPermission,
  DEMO_IDS,
  PRIVATE_IP,
  REGION,
} from '../../src/cli/demo/account.ts';
import { startEc2Endpoint } from '../../src/cli/demo/ec2-endpoint.ts';
import { LOOPBACK, listenOnLoopback } from '../../src/cli/demo/loopback.ts';
import { generateDemoKey, startSshServer } from '../../src/cli/demo/ssh-server.ts';
import type { Report } from '../../src/model/report.ts';
import { createWebSocketStream } from '../../src/sources/ssh/tunnels/eice.ts';
import { createScratchDirectory, runSshwhy } from '../support/cli.ts';
import { EXTENDED_TIMEOUTS_ENV } from '../support/clock.ts';
import { buildHttpFailure, startConnectEndpoint, startKeyPushApi, type TunnelFailure } from '../support/tunnels.ts';

const TOKEN = 'session/token+of=the-test';
const ENDPOINT_ID = CONNECT_ENDPOINT.InstanceConnectEndpointId;
const ACCESS_DENIED = buildHttpFailure(403, 'AccessDeniedException', 'User is not authorized to perform this');

interface FixtureOptions {
  /** The client's keys: the key pair's private key, none, or this number of unrelated keys. */
  keys?: 'matching' | 'none' | number;
  endpoint?: false;
  /** Makes the instance IPv6-only, at this address. */
  ipv6Address?: string;
  tunnelFailure?: TunnelFailure;
  /** The secret access key with which the endpoint verifies signatures. */
  secret?: string;
  /** The ports to which the endpoint opens tunnels. */
  ports?: string[];
  sshd?: false;
  push?: 'installs' | 'ignored' | 'AccessDeniedException';
  /** The source code of a fake AWS CLI. */
  aws?: string;
}

async function startFixture({ keys = 'matching', push = 'installs', ...options }: FixtureOptions = {}) {
  const key = generateDemoKey();
  const home = createScratchDirectory();
  mkdirSync(join(home, '.ssh'));
  const clientKeys =
    keys === 'matching' ? [key] : Array.from({ length: keys === 'none' ? 0 : keys }, () => generateDemoKey());
  const identities = clientKeys.flatMap(({ privateKey }, index) => {
    writeFileSync(join(home, `key${index}`), privateKey, { mode: 0o600 });
    return ['-i', join(home, `key${index}`)];
  });
  const users = { ubuntu: [key.publicKey] };
  const sshd = await startSshServer({ users });
  const tunnel = await startConnectEndpoint(options.secret ?? 'demo', sshd.port, options.tunnelFailure, options.ports);
  const api = await startKeyPushApi(({ InstanceOSUser, SSHPublicKey }) => {
    if (push === 'installs' && InstanceOSUser === 'ubuntu') users.ubuntu.push(SSHPublicKey);
    return push.endsWith('Exception') ? push : undefined;
  });
  const endpoint = { ...CONNECT_ENDPOINT, DnsName: tunnel.host };
  const account = buildAccount({
    key,
    ingress: [createTcpPermission(22, '10.0.0.0/16'), createTcpPermission(sshd.port, '203.0.113.7/32')],
    connectEndpoints: options.endpoint === false ? [] : [endpoint],
  });
  if (options.ipv6Address) {
    const [instance] = account.Instances;
    const withoutIpv4 = { PrivateIpAddress: undefined, PublicIpAddress: undefined, Association: undefined };
    Object.assign(instance!, withoutIpv4, { Ipv6Address: options.ipv6Address });
    const Ipv6Addresses = [{ Ipv6Address: options.ipv6Address }];
    Object.assign(instance!.NetworkInterfaces![0]!, withoutIpv4, { PrivateIpAddresses: [], Ipv6Addresses });
  }
  account.InstanceInformationList = [{ InstanceId: DEMO_IDS.instance, PingStatus: 'Online', AgentVersion: '3.3.0.0' }];
  const ec2 = await startEc2Endpoint({ regions: { [REGION]: account } });
  for (const { close } of [sshd, tunnel, api, ec2]) onTestFinished(close);
  if (options.sshd === false) await sshd.close();
  if (options.aws) {
    const recordScript = `require('fs').writeFileSync(__dirname + '/call', JSON.stringify({ pid: process.pid, args: process.argv.slice(2), env: process.env }))`;
    writeFileSync(join(home, 'aws'), `#!${process.execPath}\n${recordScript};\n${options.aws}`);
    chmodSync(join(home, 'aws'), 0o755);
  }
  const env = {
    ...ec2.env,
    ...api.env,
    ...EXTENDED_TIMEOUTS_ENV,
    HOME: home,
    PATH: home,
    AWS_CA_BUNDLE: tunnel.caBundle,
    AWS_SESSION_TOKEN: TOKEN,
  };
  async function run(args: string[], extraEnv: Record<string, string> = {}) {
    const port = args.includes('eice') ? [] : ['-p', `${sshd.port}`];
    const result = await runSshwhy([...args, ...port, ...identities, '--json', '--timeout=10m'], {
      env: { ...env, ...extraEnv },
    });
    const report: Report = result.json;
    expect(result.stdout + result.stderr).not.toMatch(/X-Amz-|of=the-test|of%3Dthe-test/);
    const codes = (report.findings ?? []).filter(({ layer }) => layer !== 'host-key').map(({ code }) => code);
    return { ...result, report, outcome: [report.verdict, ...codes].join(' ') };
  }
  const readAwsCliCall = () => JSON.parse(readFileSync(join(home, 'call'), 'utf8'));
  return { run, env, sshd, tunnel, api, readAwsCliCall };
}

describe('--via eice', () => {
  const viaArgs = [DEMO_IDS.instance, '--via', 'eice'];

  test.each([[DEMO_IDS.instance], ['web-1'], [LOOPBACK]])('logs in to %s at its private IP', async (target) => {
    const { run, tunnel, sshd, api } = await startFixture();
    expect((await run([target, '--via', 'eice'])).outcome).toBe('ok');
    expect(tunnel.urls.map(({ searchParams }) => Object.fromEntries(searchParams))).toMatchObject([
      { instanceConnectEndpointId: ENDPOINT_ID, privateIpAddress: PRIVATE_IP, 'X-Amz-Security-Token': TOKEN },
    ]);
    expect(sshd.log).toMatchObject({ connections: 1, logins: ['ubuntu'] });
    expect(api.pushes).toEqual([]);
  });

  test.each<[FixtureOptions, string]>([
    [{ tunnelFailure: ACCESS_DENIED }, 'fail tunnel-denied'],
    [{ secret: 'another' }, 'fail tunnel-credentials-rejected'],
    [{ sshd: false }, 'fail tunnel-no-answer'],
  ])('%j results in %s', async (options, outcome) => {
    expect((await (await startFixture(options)).run(viaArgs)).outcome).toBe(outcome);
  });

  test('-v adds the note of an optional lookup that gave nothing', async () => {
    const { outcome } = await (await startFixture({ sshd: false })).run([...viaArgs, '-v']);
    expect(outcome).toBe('fail tunnel-no-answer telemetry-unavailable');
  });

  test('tunnels to the IPv6 address of an IPv6-only instance', async () => {
    const { run, tunnel } = await startFixture({ ipv6Address: '2001:db8::10' });
    expect((await run(viaArgs)).report.verdict).toBe('ok');
    expect(tunnel.urls.map(({ searchParams }) => searchParams.get('privateIpAddress'))).toEqual(['2001:db8::10']);
    expect((await run([...viaArgs, '--no-probe'])).report.verdict).toBe('unknown');
  });

  test('the ssh command in a fix uses the same tunnel', async () => {
    const { report } = await (await startFixture()).run([...viaArgs, '-l', 'ec2-user']);
    const [command] = report.findings.find(({ code }) => code === 'wrong-user')?.fix?.commands ?? [];
    expect(command).toMatch(/ProxyCommand=aws ec2-instance-connect open-tunnel .* ubuntu@i-0abc/);
  });

  test('reports a missing endpoint once, and opens no connection', async () => {
    const { run, sshd } = await startFixture({ endpoint: false });
    expect((await run(viaArgs)).outcome).toMatch(/^fail [\w-]+$/);
    expect(sshd.log.connections).toBe(0);
  });

  test('reports a port that AWS rejects once', async () => {
    expect((await (await startFixture()).run([...viaArgs, '-p', '2222'])).outcome).toBe('fail connect-endpoint-port');
  });

  test('a working tunnel on another port overrides the documented port restriction', async () => {
    expect((await (await startFixture({ ports: ['2222'] })).run([...viaArgs, '-p', '2222'])).outcome).toBe(
      'ok model-disagrees',
    );
  });

  test('sends no request to a server with an untrusted certificate', async () => {
    const { run, tunnel } = await startFixture();
    expect((await run(viaArgs, { AWS_CA_BUNDLE: '' })).outcome).toBe('unknown tunnel-unreachable');
    expect(tunnel.urls).toEqual([]);
  });

  test.each([
    [200, 'ok'],
    [403, 'unknown tunnel-unreachable'],
  ])('through a proxy that responds with %i, the outcome is %s', async (status, outcome) => {
    const { run, tunnel } = await startFixture();
    const connectTargets: unknown[] = [];
    const proxy = await listenOnLoopback(
      createServer().on('connect', ({ url }, client) => {
        connectTargets.push(url);
        // The command may reset the connection as it exits.
        client.on('error', () => {});
        client.write(`HTTP/1.1 ${status} So\r\nContent-Length: 0\r\n\r\n`);
        if (status === 200) pipeline(client, connect(tunnel.port, LOOPBACK), client, () => {});
      }),
    );
    onTestFinished(proxy.close);
    const result = await run(viaArgs, { HTTPS_PROXY: `http://${LOOPBACK}:${proxy.port}` });
    expect(result.outcome, result.stdout).toBe(outcome);
    expect(connectTargets).toEqual([tunnel.host]);
  });

  test('wait logs in with one tunnel, and stops immediately when IAM denies it', async () => {
    for (const [tunnelFailure, status] of [[undefined, 0] as const, [ACCESS_DENIED, 1] as const]) {
      const { run, tunnel } = await startFixture({ tunnelFailure });
      expect((await run(['wait', ...viaArgs])).status).toBe(status);
      expect(tunnel.urls).toHaveLength(1);
    }
  });

  test('external logs in without a private key', async () => {
    const { env, api } = await startFixture({ keys: 'none' });
    const query = { target: DEMO_IDS.instance, via: 'eice', instance_connect: 'true' };
    expect((await runSshwhy(['external'], { env, stdin: JSON.stringify(query) })).json).toMatchObject({
      verdict: 'ok',
    });
    expect(api.pushes).toHaveLength(1);
  });

  test.each([
    [[...viaArgs, '-J', 'bastion'], /cannot be used with -J/],
    [['127.0.0.2', '--via', 'eice'], /requires an EC2 instance/],
    [[DEMO_IDS.instance, '--instance-connect', '--no-probe'], /requires a login/],
  ])('rejects %j', async (args, message) => {
    const { status, json } = await (await startFixture()).run(args);
    expect([status, json.error.message]).toEqual([2, expect.stringMatching(message)]);
  });

  test('splits a long write into frames of 65,000 bytes', async () => {
    const server = createServer();
    const sizes: number[] = [];
    new WebSocketServer({ server }).on('connection', (peer) =>
      peer.on('message', (frame: Buffer) => sizes.push(frame.length)),
    );
    const { port, close } = await listenOnLoopback(server);
    onTestFinished(close);
    const socket = new WebSocket(`ws://${LOOPBACK}:${port}`);
    await once(socket, 'open');
    createWebSocketStream(socket).write(Buffer.alloc(130_001));
    await expect.poll(() => sizes).toEqual([65_000, 65_000, 1]);
  });
});

describe.skipIf(process.platform === 'win32')('--via ssm', () => {
  const viaArgs = [DEMO_IDS.instance, '--via', 'ssm'];
  const GREETING_SCRIPT = "console.log('\\nStarting session with SessionId: me-0abc');";
  const buildFailingScript = (message: string) => `console.error('\\n${message}'); process.exitCode = 254`;
  const buildApiErrorScript = (name: string) =>
    buildFailingScript(`An error occurred (${name}) when calling the StartSession operation: no`);

  test("skips the plugin's greeting, logs in, and kills a child that ignores SIGTERM", async () => {
    const relayScript = `${GREETING_SCRIPT} setInterval(() => {}, 1000); process.on('SIGTERM', () => {});
      const port = process.argv.join(' ').match(/portNumber=(\\d+)/)[1];
      process.stdin.pipe(require('net').connect(port, '${LOOPBACK}')).pipe(process.stdout)`;
    const { run, readAwsCliCall, sshd } = await startFixture({ aws: relayScript });
    expect((await run(viaArgs)).outcome).toBe('ok');
    const { pid, args, env } = readAwsCliCall();
    expect(args.join(' ')).toBe(
      `ssm start-session --target ${DEMO_IDS.instance} --document-name AWS-StartSSHSession --parameters portNumber=${sshd.port} --region ${REGION}`,
    );
    expect(env).toMatchObject({ AWS_ACCESS_KEY_ID: 'demo', AWS_SESSION_TOKEN: TOKEN });
    await vi.waitFor(() => expect(() => process.kill(pid, 0)).toThrow(), { timeout: 30_000 });
  });

  test.each([
    [undefined, 'unknown tunnel-tool-missing'],
    [
      buildFailingScript('SessionManagerPlugin is not found. Please refer to the documentation'),
      'unknown tunnel-tool-missing',
    ],
    [buildApiErrorScript('TargetNotConnected'), 'fail tunnel-unavailable'],
    [buildApiErrorScript('AccessDeniedException'), 'fail tunnel-denied'],
    [buildApiErrorScript('SomethingNew'), 'unknown tunnel-not-opened'],
    [
      `${GREETING_SCRIPT} console.log('Connection to destination port failed, check SSM Agent logs.')`,
      'fail tunnel-no-answer',
    ],
  ])('maps the AWS CLI script %s to %s', async (aws, outcome) => {
    expect((await (await startFixture({ aws })).run(viaArgs)).outcome).toBe(outcome);
  });
});

describe('--instance-connect', () => {
  test.for<{ options: FixtureOptions; expectedOutcome: string; pushCount: number }>([
    { options: { keys: 'matching' }, expectedOutcome: 'ok', pushCount: 0 },
    { options: { keys: 1 }, expectedOutcome: 'fail own-key-refused', pushCount: 1 },
    { options: { keys: 7 }, expectedOutcome: 'ok own-key-refused', pushCount: 1 },
    { options: { keys: 'none' }, expectedOutcome: 'ok throwaway-accepted', pushCount: 1 },
    { options: { keys: 'none', push: 'ignored' }, expectedOutcome: 'fail throwaway-refused', pushCount: 1 },
    { options: { keys: 1, push: 'ignored' }, expectedOutcome: 'fail wrong-key throwaway-refused', pushCount: 1 },
    {
      options: { keys: 'none', push: 'AccessDeniedException' },
      expectedOutcome: 'unknown throwaway-not-pushed',
      pushCount: 1,
    },
  ])('$options results in $expectedOutcome', async ({ options, expectedOutcome, pushCount }) => {
    const { run, api, sshd } = await startFixture(options);
    expect((await run([DEMO_IDS.instance, '--instance-connect'])).outcome).toBe(expectedOutcome);
    expect(api.pushes).toMatchObject(
      Array(pushCount).fill({ InstanceId: DEMO_IDS.instance, InstanceOSUser: 'ubuntu' }),
    );
    expect(sshd.log.connections).toBe(1);
  });

  test.each([[[]], [['--via', 'eice']], [['--client', 'terraform']]])(
    'without the flag, %j pushes nothing',
    async (flags) => {
      const { run, api } = await startFixture({ keys: 1 });
      expect((await run([DEMO_IDS.instance, ...flags])).outcome).toContain('wrong-key');
      expect(api.pushes).toEqual([]);
    },
  );
});
