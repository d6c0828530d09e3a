import { once } from 'node:events';
import { connect } from 'node:net';
import { text } from 'node:stream/consumers';
import ssh2 from 'ssh2';
import { expect, onTestFinished, test } from 'vitest';
import { startBlackHole } from '../../../src/cli/demo/black-hole.ts';
import { startFilteredPort } from '../../../src/cli/demo/filtered-port.ts';
import { generateDemoKey, type SshServerOptions, startSshServer } from '../../../src/cli/demo/ssh-server.ts';

const key = generateDemoKey();

async function startTestServer(options: Partial<SshServerOptions> = {}) {
  const server = await startSshServer({ users: { ubuntu: [key.publicKey] }, ...options });
  onTestFinished(server.close);
  return server;
}

function runRemoteCommand(port: number, command: string, { username = 'ubuntu', privateKey = key.privateKey } = {}) {
  return new Promise<string>((resolve) => {
    let banner = '';
    const client = new ssh2.Client()
      .on('banner', (message) => {
        banner = message;
      })
      .on('error', (error) => resolve(String(error.level)))
      .on('close', () => resolve(`closed: ${banner}`))
      .on('ready', () =>
        client.exec(command, async (_error, channel) => {
          const [[status], output] = await Promise.all([once(channel, 'exit'), text(channel)]);
          resolve(`${status}: ${output}`);
        }),
      )
      .connect({ host: '127.0.0.1', port, username, privateKey });
  });
}

test('the server runs echo and starts no process', async () => {
  const { port } = await startTestServer({ reportedClientIp: '203.0.113.7' });
  expect(await runRemoteCommand(port, 'echo "mark $SSH_CONNECTION"')).toMatch(
    /^0: mark 203\.0\.113\.7 \d+ 127\.0\.0\.1 \d+\n$/,
  );
  expect(await runRemoteCommand(port, 'id')).toBe('127: ');
});

test('the server rejects an unknown user or key', async () => {
  const { port, log } = await startTestServer();
  expect(await runRemoteCommand(port, 'echo', { username: 'constructor' })).toBe('client-authentication');
  expect(await runRemoteCommand(port, 'echo', { privateKey: generateDemoKey().privateKey })).toBe(
    'client-authentication',
  );
  expect(log.logins).toEqual([]);
});

test('the server closes the connection on a valid key while booting, and accepts the key afterward', async () => {
  const { port } = await startTestServer({ nologinConnections: 1 });
  expect(await runRemoteCommand(port, 'echo up')).toMatch(/^closed: System is booting up/);
  expect(await runRemoteCommand(port, 'echo up')).toBe('0: up\n');
});

test('every generated key can be parsed', () => {
  const keys = Array.from({ length: 1000 }, () => ssh2.utils.parseKey(generateDemoKey().privateKey));
  expect(keys.filter((parsed) => parsed instanceof Error)).toEqual([]);
});

test('a connection to the black hole is neither accepted nor refused', async () => {
  const blackHole = await startBlackHole();
  onTestFinished(blackHole.close);
  const socket = connect({ host: '127.0.0.1', port: blackHole.port, timeout: 1200 });
  await once(socket, 'timeout');
  expect(socket.connecting).toBe(true);
  socket.destroy();
});

test('a filtered port drops connections only while it is blocked', async () => {
  const { handleSocket } = await startTestServer();
  const { port, setBlocked, close } = await startFilteredPort(handleSocket);
  onTestFinished(close);
  await setBlocked(true);
  const socket = connect({ host: '127.0.0.1', port, timeout: 200 });
  await once(socket, 'timeout');
  expect(socket.connecting).toBe(true);
  socket.destroy();
  await setBlocked(false);
  expect(await runRemoteCommand(port, 'whoami')).toBe('0: ubuntu\n');
});
