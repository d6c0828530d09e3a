import { once } from 'node:events';
import { copyFileSync, mkdirSync, readdirSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { join } from 'node:path';
import { type TestContext, test } from 'vitest';
import type { Report } from '../../src/model/report.ts';
import { createScratchDirectory, runSshwhy } from '../support/cli.ts';
import { type HostOptions, startHost } from './support/host.ts';
import { createKey, runLabCommand, tryLabCommand } from './support/lab.ts';

const EXIT_ON_FAILURE = 'ExitOnForwardFailure yes';
const BUSY_PORT = 18080;
let nextOctet = 10;

async function startServer({ onTestFinished }: TestContext, options: HostOptions = {}) {
  const key = await createKey();
  const address = `198.51.100.${nextOctet++}`;
  const host = await startHost({ address, users: { ubuntu: [key] }, ...options });
  onTestFinished(host.close);
  const writeConfig = (lines: string[]) => {
    const path = join(createScratchDirectory(), 'config');
    const login = ['User ubuntu', `IdentityFile ${key.path}`, 'BatchMode yes'];
    const hostKeys = ['StrictHostKeyChecking no', 'UserKnownHostsFile /dev/null'];
    writeFileSync(path, [...lines, 'Host *', ...login, ...hostKeys, ''].join('\n'));
    return path;
  };
  return { key, address, host, writeConfig };
}

async function diagnose(args: string[], HOME = createScratchDirectory()) {
  const report: Report = (await runSshwhy(['--json', ...args], { env: { HOME } })).json;
  const codes = report.findings.filter(({ severity }) => severity !== 'note').map(({ code }) => code);
  return { ...report, codes };
}

async function bindBusyPort({ onTestFinished }: TestContext, host: string) {
  const server = createServer().listen({ host, port: BUSY_PORT });
  onTestFinished(() => void server.close());
  await once(server, 'listening');
}

const buildControlPath = (byteCount: number) => `ControlPath ${'/tmp/'.padEnd(byteCount, 'x')}`;
const CONTROL_MASTER = 'ControlMaster auto';
const CONTROL_PATH = 'control-path-unusable';
const FORWARD = 'port-forward-fails';
const COMMAND = 'remote-command-not-found';

test.for([
  { lines: [CONTROL_MASTER, 'ControlPath /tmp/absent/%r@%h'], expectedCode: CONTROL_PATH },
  { lines: ['ControlPath /tmp/absent/%r@%h'] },
  { lines: [CONTROL_MASTER, buildControlPath(90)] },
  { lines: [CONTROL_MASTER, buildControlPath(91)], expectedCode: CONTROL_PATH },
  { lines: [buildControlPath(107)] },
  { lines: [buildControlPath(108)], expectedCode: CONTROL_PATH },
  { lines: [EXIT_ON_FAILURE, `LocalForward 127.0.0.1:${BUSY_PORT} db:80`], expectedCode: FORWARD },
  { lines: [EXIT_ON_FAILURE, `DynamicForward ${BUSY_PORT}`, 'AddressFamily inet'], expectedCode: FORWARD },
  { lines: [EXIT_ON_FAILURE, 'LocalForward 18081 db:80', 'LocalForward 18081 db:81'], expectedCode: FORWARD },
  { lines: [EXIT_ON_FAILURE, 'LocalForward /tmp/absent/db.sock db:80'], expectedCode: FORWARD },
  // ssh still binds ::1.
  { lines: [EXIT_ON_FAILURE, `LocalForward ${BUSY_PORT} db:80`] },
  { lines: [`LocalForward 127.0.0.1:${BUSY_PORT} db:80`] },
  { lines: [EXIT_ON_FAILURE, 'RemoteForward 22 db:80'], expectedCode: FORWARD },
  { lines: [EXIT_ON_FAILURE, 'RemoteForward 18082 db:80', 'RemoteForward 0 db:80', 'LocalForward 18082 db:80'] },
  { lines: ['RemoteCommand absent-mux new -A'], expectedCode: COMMAND },
  { lines: ['RemoteCommand cd /tmp && absent-mux attach || exec /opt/absent "a;b"'], expectedCode: COMMAND },
  { lines: ['RemoteCommand absent-mux attach || true'] },
  { lines: ['RemoteCommand absent-mux; true'] },
  { lines: ['RemoteCommand uname -a'] },
  // With RevokedHostKeys, the system ssh performs the login.
  { lines: ['RevokedHostKeys /dev/null', 'RemoteCommand absent-mux'], expectedCode: COMMAND },
  { lines: ['RevokedHostKeys /dev/null', 'RemoteCommand uname -a'] },
])('agrees with ssh on $lines', async ({ lines, expectedCode }, context) => {
  const { address, writeConfig } = await startServer(context);
  await bindBusyPort(context, '127.0.0.1');
  const config = writeConfig(lines);
  const report = await diagnose(['-F', config, address]);
  const { status, stderr } = await tryLabCommand('ssh', ['-F', config, address]);
  context.expect(status === 0, stderr).toBe(!expectedCode);
  context.expect(report).toMatchObject(expectedCode ? { verdict: 'fail', codes: [expectedCode] } : { verdict: 'ok' });
});

test('does not run the RemoteCommand, and leaves no master or forward', async (context) => {
  const { address, host, writeConfig } = await startServer(context);
  const socketDirectory = createScratchDirectory();
  const config = writeConfig([
    ...[CONTROL_MASTER, 'ControlPersist 60', `ControlPath ${socketDirectory}/s`, 'RemoteCommand touch /tmp/marker'],
    ...[EXIT_ON_FAILURE, 'RemoteForward 18083 db:80'],
  ]);
  context.expect((await diagnose(['-F', config, address])).verdict).toBe('ok');
  context.expect(readdirSync(socketDirectory)).toEqual([]);
  context.expect(await host.exec('ls /tmp; ss -ltn')).not.toMatch(/marker|18083/);
});

test('does not report the ports of a running master', async (context) => {
  const { address, writeConfig } = await startServer(context);
  const forwards = [EXIT_ON_FAILURE, 'LocalForward 18084 db:80', 'RemoteForward 18084 db:80'];
  const config = writeConfig([
    CONTROL_MASTER,
    'ControlPersist 60',
    `ControlPath ${createScratchDirectory()}/s`,
    ...forwards,
  ]);
  await runLabCommand('ssh', ['-F', config, address, 'true']);
  context.onTestFinished(async () => void (await runLabCommand('ssh', ['-F', config, '-O', 'exit', address])));
  await runLabCommand('ssh', ['-F', config, address, 'true']);
  context.expect((await diagnose(['-F', config, address])).verdict).toBe('ok');
});

test('is unknown for a required RemoteForward on a Unix socket', async (context) => {
  const { address, writeConfig } = await startServer(context);
  const report = await diagnose(['-F', writeConfig([EXIT_ON_FAILURE, 'RemoteForward /tmp/r.sock db:80']), address]);
  context.expect(report).toMatchObject({ verdict: 'unknown', codes: ['ssh-setting-unheeded'] });
});

test('checks the ControlPath of a jump host, but not its forwards or RemoteCommand', async (context) => {
  const { address, host, key, writeConfig } = await startServer(context);
  const inner = await startHost({ address: '10.0.2.5', users: { ubuntu: [key] }, jumpHost: host });
  context.onTestFinished(inner.close);
  await bindBusyPort(context, '127.0.0.1');
  for (const { lines, expectedCodes } of [
    { lines: [CONTROL_MASTER, 'ControlPath /tmp/absent/s'], expectedCodes: [CONTROL_PATH] },
    {
      lines: [EXIT_ON_FAILURE, `LocalForward 127.0.0.1:${BUSY_PORT} db:80`, 'RemoteCommand absent'],
      expectedCodes: [],
    },
  ]) {
    const args = ['-F', writeConfig([`Host ${address}`, ...lines]), '-J', address, '10.0.2.5'];
    context.expect((await diagnose(args)).codes).toEqual(expectedCodes);
    context.expect((await tryLabCommand('ssh', args)).status === 0).toBe(expectedCodes.length === 0);
  }
});

test('names the proxy that Terraform ignores', async (context) => {
  const { address, host, key, writeConfig } = await startServer(context);
  const inner = await startHost({ address: '10.0.2.5', users: { ubuntu: [key] }, jumpHost: host });
  context.onTestFinished(inner.close);
  const diagnoseTerraform = async (config: string) => {
    const home = createScratchDirectory();
    mkdirSync(join(home, '.ssh'));
    copyFileSync(config, join(home, '.ssh', 'config'));
    return (await diagnose(['--client', 'terraform', '-i', key.path, 'ubuntu@10.0.2.5'], home)).codes;
  };
  for (const line of [`ProxyJump ${address}`, `ProxyCommand ssh -F ${writeConfig([])} -W %h:%p ${address}`]) {
    const config = writeConfig(['Host 10.*', line]);
    await runLabCommand('ssh', ['-F', config, '10.0.2.5', 'true']);
    context.expect(await diagnoseTerraform(config)).toEqual(['terraform-ignores-proxy']);
  }
  const codes = await diagnoseTerraform(writeConfig(['NoSuchOption yes']));
  context.expect(codes).toEqual([context.expect.stringMatching(/timeout|unreachable/)]);
});
