import { createServer } from 'node:net';
import { expect, onTestFinished, test } from 'vitest';
import { LOOPBACK, listenOnLoopback } from '../../src/cli/demo/loopback.ts';
import { generateDemoKey, startSshServer } from '../../src/cli/demo/ssh-server.ts';
import { runSshwhy } from '../support/cli.ts';
import { writeKeyFile } from '../support/key-file.ts';

const NO_CREDENTIALS_ENV = { AWS_ACCESS_KEY_ID: undefined, AWS_SECRET_ACCESS_KEY: undefined };

test.each([
  ['AWS', () => ({})],
  [
    'instance metadata',
    (url: string) => ({
      ...NO_CREDENTIALS_ENV,
      AWS_EC2_METADATA_DISABLED: undefined,
      AWS_EC2_METADATA_SERVICE_ENDPOINT: url,
    }),
  ],
])('does not wait for %s or the IP address service after a successful login', async (_, buildEnv) => {
  const key = generateDemoKey();
  const identity = writeKeyFile(key);
  const server = await startSshServer({ users: { deploy: [key.publicKey] } });
  const silentServer = await listenOnLoopback(createServer((socket) => socket.on('error', () => {})));
  onTestFinished(server.close);
  onTestFinished(silentServer.close);
  const url = `http://${LOOPBACK}:${silentServer.port}`;
  const env = { AWS_ENDPOINT_URL: url, SSHWHY_IP_URL: url, ...buildEnv(url) };

  const { json } = await runSshwhy([`deploy@${LOOPBACK}`, '-p', `${server.port}`, '-i', identity, '--json'], { env });
  expect(json.verdict).toBe('ok');
  // If the run had waited, the reason would be a timeout.
  expect(JSON.stringify(json.findings)).toContain('AWS had not responded when the host did');
});
