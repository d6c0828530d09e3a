import { type TestContext, test } from 'vitest';
import { LOOPBACK } from '../../../src/cli/demo/loopback.ts';
import { generateDemoKey } from '../../../src/cli/demo/ssh-server.ts';
import { runSshwhy } from '../../support/cli.ts';
import {
  forwardByteByByte,
  type SshFault,
  sendEndlessPreamble,
  startFaultySshServer,
} from '../../support/faults/ssh.ts';
import { writeKeyFile } from '../../support/key-file.ts';

const key = generateDemoKey();
const keyPath = writeKeyFile(key);
const env = { AWS_ACCESS_KEY_ID: undefined };

/** Proxies between the client and a real SSH server, which returns 2 MB of output for every command. */
const FAULTS: Record<string, SshFault> = {
  'sends one byte at a time': forwardByteByByte,
  'sends an endless preamble': sendEndlessPreamble,
  'closes in the key exchange': (client, server) => server.once('data', (bytes) => client.end(bytes.subarray(0, 60))),
  'floods the output': (client, server) => server.pipe(client),
};

async function startServer(context: TestContext, fault: string) {
  const handleExec = () => ({ stdout: 'y\n'.repeat(1_000_000), status: 0 });
  return `${await startFaultySshServer(context, { users: { ubuntu: [key.publicKey] }, exec: handleExec }, FAULTS[fault]!)}`;
}

const target = `ubuntu@${LOOPBACK}`;
const ARGUMENT_BUILDERS: Record<string, (port: string) => string[]> = {
  Terraform: (port) => [target, '-p', port, '--client', 'terraform'],
  wait: (port) => ['wait', target, '-p', port],
  'a jump host': (port) => [target, '-p', '9', '-J', `${target}:${port}`, '--client', 'terraform'],
};

test.concurrent.for([
  { fault: 'sends one byte at a time', client: 'wait' },
  { fault: 'sends an endless preamble', client: 'Terraform' },
  { fault: 'sends an endless preamble', client: 'a jump host' },
  { fault: 'closes in the key exchange', client: 'a jump host' },
  { fault: 'floods the output', client: 'Terraform' },
  { fault: 'floods the output', client: 'wait' },
] as const)('$client never passes against a server that $fault', async ({ fault, client }, context) => {
  const args = ARGUMENT_BUILDERS[client]!(await startServer(context, fault));
  const { json, stderr } = await runSshwhy([...args, '-i', keyPath, '--timeout', '3s', '--json'], { env });
  context.expect(json.verdict).toMatch(/^(fail|unknown)$/);
  context.expect(stderr).not.toMatch(/^\s+at /m);
});

test.concurrent('external prints no result when the server floods the output', async (context) => {
  const port = await startServer(context, 'floods the output');
  const query = { target, port, identity: keyPath, command: 'true', timeout: '3s' };
  const { status, stdout } = await runSshwhy(['external'], { env, stdin: JSON.stringify(query) });
  context.expect([status === 1 || status === 3, stdout]).toEqual([true, '']);
});
