import { execFile } from 'node:child_process';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { createServer, type IncomingMessage } from 'node:http';
import { createServer as createHttpsServer, get } from 'node:https';
import { connect } from 'node:net';
import { join } from 'node:path';
import { type Duplex, pipeline } from 'node:stream';
import { createServer as createTlsServer } from 'node:tls';
import { promisify } from 'node:util';
import { expect, onTestFinished, test, vi } from 'vitest';
import { buildAccount, CONNECT_ENDPOINT, createTcpPermission, DEMO_IDS, REGION } from '../../src/cli/demo/account.ts';
import { startEc2Endpoint } from '../../src/cli/demo/ec2-endpoint.ts';
import { LOOPBACK, listenOnLoopback } from '../../src/cli/demo/loopback.ts';
import { generateDemoKey, startSshServer } from '../../src/cli/demo/ssh-server.ts';
import { createProxyOptions } from '../../src/sources/aws/api/transport.ts';
import { buildIsolatedEnv, createScratchDirectory, runSshwhy } from '../support/cli.ts';
import { startConnectEndpoint } from '../support/tunnels.ts';

// Every name resolves to loopback, but only through the product's own lookup.
const lookedUpNames = vi.hoisted((): string[] => []);
vi.mock('../../src/util/dns-lookup.ts', () => ({
  lookUpHost: (name: string, _options: unknown, callback: (error: null, addresses: object[]) => void) => {
    lookedUpNames.push(name);
    setImmediate(callback, null, [{ address: '127.0.0.1', family: 4 }]);
  },
}));

const PASSWORD = 'zq-password';
const pipeToPort = (client: Duplex, port: number) => pipeline(client, connect(port, LOOPBACK), client, () => {});

/** Starts a proxy, EC2 over TLS, and an Instance Connect Endpoint with an SSH server behind it. */
async function startServers(scheme: 'http' | 'https', status: number | 'silent', userInfo = `me:${PASSWORD}`) {
  const key = generateDemoKey();
  const sshd = await startSshServer({ users: { ubuntu: [key.publicKey] } });
  const tunnel = await startConnectEndpoint('demo', sshd.port);
  const connectRequests: IncomingMessage[] = [];
  const proxyServer = (scheme === 'https' ? createHttpsServer(tunnel.tls) : createServer()).on(
    'connect',
    (request: IncomingMessage, client: Duplex) => {
      connectRequests.push(request);
      client.on('error', () => {});
      if (status === 'silent') return;
      // The connection stays open after a refusal, and the reason phrase quotes the credentials.
      client.write(`HTTP/1.1 ${status} ${userInfo}\r\n\r\n`);
      if (status === 200) pipeToPort(client, Number(request.url?.split(':')[1]));
    },
  );
  const proxy = await listenOnLoopback(proxyServer);
  const connectEndpoints = [{ ...CONNECT_ENDPOINT, DnsName: tunnel.host }];
  const account = buildAccount({ key, connectEndpoints, ingress: [createTcpPermission(22, '0.0.0.0/0')] });
  const ec2 = await startEc2Endpoint({ regions: { [REGION]: account } });
  const ec2TlsProxy = await listenOnLoopback(
    createTlsServer(tunnel.tls, (client) => pipeToPort(client, Number(new URL(ec2.url).port))),
  );
  for (const { close } of [proxy, sshd, tunnel, ec2, ec2TlsProxy]) onTestFinished(close);

  const directory = createScratchDirectory();
  const keyPath = join(directory, 'key');
  writeFileSync(keyPath, key.privateKey, { mode: 0o600 });
  const env = {
    ...ec2.env,
    AWS_CA_BUNDLE: tunnel.caBundle,
    HTTPS_PROXY: `${scheme}://${userInfo}@${LOOPBACK}:${proxy.port}`,
  };
  const ec2Host = `${LOOPBACK}:${ec2TlsProxy.port}`;
  /** Only `client` uses the proxy. Resolves when the process has exited. */
  async function run(client: 'api' | 'websocket', args: string[] = [], overrides: Record<string, string> = {}) {
    const clientArgs = client === 'api' ? ['--no-probe'] : ['--via', 'eice', '-i', keyPath];
    const AWS_ENDPOINT_URL = client === 'api' ? `https://${ec2Host}` : ec2.url;
    const result = await runSshwhy([DEMO_IDS.instance, '--json', ...clientArgs, ...args], {
      env: { ...env, AWS_ENDPOINT_URL, PATH: directory, NODE_DEBUG: 'http,https,net,tls', ...overrides },
    });
    expect(result.stdout + result.stderr).not.toContain(PASSWORD);
    expect(result.stdout + result.stderr).not.toContain(btoa(userInfo));
    return result;
  }
  return {
    run,
    connectRequests,
    proxyServer,
    caBundle: tunnel.caBundle,
    proxyPort: proxy.port,
    hosts: { api: ec2Host, websocket: tunnel.host },
  };
}

test.for([
  { client: 'api', scheme: 'http' },
  { client: 'api', scheme: 'https' },
  { client: 'websocket', scheme: 'http' },
  { client: 'websocket', scheme: 'https' },
] as const)('the $client client connects through an $scheme proxy with AWS_CA_BUNDLE', async ({ client, scheme }) => {
  const { run, connectRequests, hosts } = await startServers(scheme, 200);
  const { json } = await run(client);
  expect(json.verdict, json.error?.message ?? json.summary).toBe('ok');
  expect(new Set(connectRequests.map(({ url }) => url))).toEqual(new Set([hosts[client]]));
});

test('sends no credentials to an https proxy whose certificate is not trusted', async () => {
  const { run, connectRequests } = await startServers('https', 200);
  expect((await run('api', [], { AWS_CA_BUNDLE: '' })).json.error.message).toContain('AWS_CA_BUNDLE');
  expect(connectRequests).toEqual([]);
});

test.for([
  { userInfo: `corp%5Cme:p%40%3A${PASSWORD}`, expected: `corp\\me:p@:${PASSWORD}` },
  { userInfo: `me:100%${PASSWORD}`, expected: `me:100%${PASSWORD}` },
])('decodes the proxy credentials $userInfo', async ({ userInfo, expected }) => {
  const { run, connectRequests } = await startServers('http', 200, userInfo);
  await run('api');
  expect(connectRequests[0]?.headers['proxy-authorization']).toBe(`Basic ${btoa(expected)}`);
});

test.for(['api', 'websocket'] as const)("the %s client reports the status of a proxy's refusal", async (client) => {
  const { run } = await startServers('http', 407);
  const { json, stdout } = await run(client);
  expect(json.verdict).toBe('unknown');
  expect(stdout).toContain('the proxy returned HTTP 407');
});

test.for(['api', 'websocket'] as const)(
  'the process exits when CONNECT of the %s client gets no response',
  async (client) => {
    const { run } = await startServers('http', 'silent');
    expect((await run(client, ['--timeout', '3'])).json.verdict).toBe('unknown');
  },
);

test('a tunnel survives a TLS handshake that arrives before the request gets its socket', async () => {
  const { proxyPort, hosts, caBundle } = await startServers('http', 200);
  // The client is another process, so that the server responds while the client is busy.
  const client = `
    import { get } from 'node:https';
    import { createProxyOptions } from ${JSON.stringify(new URL('../../src/sources/aws/api/transport.ts', import.meta.url))};
    const url = new URL('https://${hosts.api}/');
    const { agent } = await createProxyOptions(url, { HTTPS_PROXY: '${LOOPBACK}:${proxyPort}' }, { value: ${JSON.stringify(caBundle)}, origin: { kind: 'flag', name: '--ca-bundle' } });
    const request = get(url, { agent }, () => process.exit(0));
    const { onSocket } = request;
    request.onSocket = (...args) => {
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 300);
      onSocket.apply(request, args);
    };`;
  const { stderr } = await promisify(execFile)(process.execPath, ['--input-type=module', '-e', client], {
    env: buildIsolatedEnv(),
  });
  expect(stderr).toBe('');
});

test("resolves the proxy's name with the cancellable lookup, and closes an unanswered CONNECT on destroy", async () => {
  const { proxyServer, proxyPort } = await startServers('http', 'silent');
  const url = new URL('https://127.0.0.1:9');
  const { agent } = await createProxyOptions(url, { HTTPS_PROXY: `localhost:${proxyPort}` }, undefined);
  const failure = once(get(url, { agent }), 'error');
  const [, socket] = await once(proxyServer, 'connect');
  expect(lookedUpNames).toEqual(['localhost']);
  agent?.destroy();
  await once(socket.resume(), 'end');
  expect(await failure).toMatchObject([{ code: 'ECONNRESET' }]);
});
