import { createSocket } from 'node:dgram';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { createScratchDirectory, LAUNCHER_PATH } from '../support/cli.ts';
import { startHost } from './support/host.ts';
import { createKey, tryLabCommand } from './support/lab.ts';

/**
 * Runs sshwhy with a DNS server that never responds, and with `hosts` as /etc/hosts. A lookup would take 60 s, and the
 * process is killed after 25 s.
 */
async function runWithUnresponsiveDns(hosts: string, args: string[], env = {}) {
  const server = createSocket('udp4').bind(53, '127.0.0.53');
  onTestFinished(() => void server.close());
  await once(server, 'listening');
  const directory = createScratchDirectory();
  writeFileSync(join(directory, 'resolv.conf'), 'nameserver 127.0.0.53\noptions timeout:30 attempts:2\n');
  writeFileSync(join(directory, 'hosts'), hosts);
  const script = 'for name in resolv.conf hosts; do mount --bind $0/$name /etc/$name; done; exec "$@"';
  const command = ['timeout', '-s', 'KILL', '25', process.execPath, LAUNCHER_PATH, '--json', ...args];
  return tryLabCommand('unshare', ['-m', 'sh', '-ec', script, directory, ...command], { env });
}

test('exits at --timeout when the DNS server does not respond', async () => {
  const env = { SSHWHY_IP_URL: 'http://address.test/', AWS_ENDPOINT_URL: 'https://ec2.test/' };
  const { status } = await runWithUnresponsiveDns('', ['dev@web.test', '--timeout', '2s'], env);
  expect([1, 3]).toContain(status);
});

test('resolves a name from /etc/hosts when the DNS server does not respond', async () => {
  const key = await createKey();
  const host = await startHost({ address: '198.51.100.90', users: { dev: [key] } });
  onTestFinished(host.close);
  const args = ['dev@web.test', '-i', key.path];
  const { stdout } = await runWithUnresponsiveDns(`${host.address} web.test\n`, args, { AWS_ACCESS_KEY_ID: undefined });
  expect(JSON.parse(stdout).verdict).toBe('ok');
});
