import { chmodSync } from 'node:fs';
import { expect, onTestFinished, test } from 'vitest';
import { generateDemoKey, type SshServerOptions, startSshServer } from '../../src/cli/demo/ssh-server.ts';
import { runSshwhy } from '../support/cli.ts';
import { EXTENDED_TIMEOUTS_ENV } from '../support/clock.ts';
import { createSshHome } from '../support/ssh-client.ts';

const key = generateDemoKey();

async function diagnose(client: string, exec?: SshServerOptions['exec']) {
  const server = await startSshServer({ users: { app: [key.publicKey] }, exec });
  onTestFinished(() => server.close());
  const identity = createSshHome({ key: key.privateKey }).resolvePath('key');
  chmodSync(identity, 0o600);
  const { json } = await runSshwhy(
    ['app@127.0.0.1', '-p', `${server.port}`, '-i', identity, '--client', client, '--json', '--timeout=10m'],
    { env: EXTENDED_TIMEOUTS_ENV },
  );
  // The padding command is sent only if the client and the server share a post-quantum key exchange, which depends on
  // the versions of ssh and Node.
  const commands = server.log.commands.filter((command) => !/^echo \.+$/.test(command));
  const programs = commands.map((command) => command.split(/[\s_]/)[0]);
  return { verdict: json.verdict, programs };
}

test("runs Terraform's upload steps only with --client terraform", async () => {
  expect(await diagnose('openssh')).toEqual({ verdict: 'ok', programs: ['echo', 'sh', 'exit'] });
  const programs = ['echo', 'sh', 'exit', 'sh', 'scp', 'chmod', '/tmp/terraform'];
  expect(await diagnose('terraform')).toEqual({ verdict: 'ok', programs });
});

test('sends no further commands to Windows or to a forced command', async () => {
  const respondAsWindows = () => ({ stdout: 'sshwhy-ok $SSH_CONNECTION\r\n', status: 0 });
  expect(await diagnose('openssh', respondAsWindows)).toEqual({ verdict: 'ok', programs: ['echo'] });
  expect(await diagnose('terraform', () => ({ stdout: 'deployed\n', status: 0 }))).toEqual({
    verdict: 'fail',
    programs: ['echo'],
  });
});

test('uploads nothing when it could not delete the file afterward', async () => {
  const { verdict, programs } = await diagnose('terraform', () => ({ stdout: 'sshwhy-ok\n', status: 0 }));
  expect([verdict, programs.includes('scp')]).toEqual(['unknown', false]);
});
