import { readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { connect } from 'node:net';
import { join } from 'node:path';
import { type Duplex, pipeline } from 'node:stream';
import { createServer as createTlsServer } from 'node:tls';
import { type TestContext, test } from 'vitest';
import { buildAccount, DEMO_IDS, REGION } from '../../src/cli/demo/account.ts';
import { startEc2Endpoint } from '../../src/cli/demo/ec2-endpoint.ts';
import { LOOPBACK, listenOnLoopback } from '../../src/cli/demo/loopback.ts';
import { createScratchDirectory, runSshwhy } from '../support/cli.ts';
import { runLabCommand } from './support/lab.ts';

const relayToPort = (client: Duplex, port: number) => pipeline(client, connect(port, LOOPBACK), client, () => {});

/** Starts a mock EC2 endpoint with a self-signed certificate, and an HTTP CONNECT proxy that forwards to it. */
async function startTlsEndpoint({ onTestFinished }: TestContext) {
  const directory = createScratchDirectory();
  const [key, cert] = [join(directory, 'key.pem'), join(directory, 'cert.pem')];
  const opensslArgs = `req -x509 -newkey ed25519 -nodes -subj /CN=ec2 -addext subjectAltName=IP:${LOOPBACK}`;
  await runLabCommand('openssl', [...opensslArgs.split(' '), '-keyout', key, '-out', cert]);
  const ec2 = await startEc2Endpoint({ regions: { [REGION]: buildAccount() } });
  const tlsServer = await listenOnLoopback(
    createTlsServer({ key: readFileSync(key), cert: readFileSync(cert) }, (client) =>
      relayToPort(client, Number(new URL(ec2.url).port)),
    ),
  );
  const connectTargets: unknown[] = [];
  const proxy = await listenOnLoopback(
    createServer().on('connect', ({ url }, client) => {
      connectTargets.push(url);
      client.write('HTTP/1.1 200 OK\r\n\r\n');
      relayToPort(client, tlsServer.port);
    }),
  );
  for (const { close } of [ec2, tlsServer, proxy]) onTestFinished(close);
  const host = `${LOOPBACK}:${tlsServer.port}`;
  async function runDiagnosis(extraEnv: Record<string, string>) {
    const env = { ...ec2.env, AWS_ENDPOINT_URL: `https://${host}`, NO_PROXY: '', no_proxy: '', ...extraEnv };
    return JSON.parse((await runSshwhy([DEMO_IDS.instance, '--no-probe', '--json'], { env })).stdout);
  }
  return { cert, host, connectTargets, runDiagnosis, proxyUrl: `http://${LOOPBACK}:${proxy.port}` };
}

test.for([false, true])(
  'a private certificate authority is trusted only with AWS_CA_BUNDLE (through a proxy: %s)',
  async (useProxy, context) => {
    const { cert, host, connectTargets, runDiagnosis, proxyUrl } = await startTlsEndpoint(context);
    const env = { https_proxy: useProxy ? proxyUrl : '' };
    context.expect((await runDiagnosis(env)).error.message).toContain('AWS_CA_BUNDLE');
    context.expect(await runDiagnosis({ ...env, AWS_CA_BUNDLE: cert })).toMatchObject({ verdict: 'ok' });
    context.expect([...new Set(connectTargets)]).toEqual(useProxy ? [host] : []);
  },
);
