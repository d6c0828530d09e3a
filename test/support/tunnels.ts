import { createHash, createHmac, generateKeyPairSync, sign, X509Certificate } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { createServer as createHttpServer } from 'node:http';
import { createServer } from 'node:https';
import { connect } from 'node:net';
import { join } from 'node:path';
import { json } from 'node:stream/consumers';
import { WebSocketServer } from 'ws';
import { LOOPBACK, listenOnLoopback } from '../../src/cli/demo/loopback.ts';
import { createScratchDirectory } from './cli.ts';

function encodeDer(tag: number, ...parts: (Buffer | string)[]) {
  const body = Buffer.concat(parts.map((part) => (typeof part === 'string' ? Buffer.from(part, 'hex') : part)));
  const { length } = body;
  const lengthBytes = length < 128 ? [length] : length < 256 ? [0x81, length] : [0x82, length >> 8, length & 255];
  return Buffer.concat([Buffer.of(tag, ...lengthBytes), body]);
}

/** Creates a self-signed certificate for 127.0.0.1 using only Node's built-in modules. */
function createCertificate() {
  const { publicKey, privateKey } = generateKeyPairSync('ed25519');
  const ed25519 = encodeDer(0x30, '06032b6570');
  const name = encodeDer(0x30, encodeDer(0x31, encodeDer(0x30, '0603550403', encodeDer(0x0c, Buffer.from('tunnel')))));
  const validity = encodeDer(
    0x30,
    ...['200101000000Z', '491231000000Z'].map((time) => encodeDer(0x17, Buffer.from(time))),
  );
  const subjectAltName = encodeDer(
    0xa3,
    encodeDer(0x30, encodeDer(0x30, '0603551d11', encodeDer(0x04, encodeDer(0x30, '87047f000001')))),
  );
  const spki = publicKey.export({ type: 'spki', format: 'der' });
  const body = encodeDer(0x30, 'a003020102', '020101', ed25519, name, validity, name, spki, subjectAltName);
  const cert = new X509Certificate(
    encodeDer(0x30, body, ed25519, encodeDer(0x03, '00', sign(null, body, privateKey))),
  ).toString();
  return { cert, key: privateKey.export({ type: 'pkcs8', format: 'pem' }) };
}

/** Computes the SigV4 signature of a presigned GET from the specification, independently of the SDK. */
function computeSignature(url: URL, secret: string) {
  const computeSha256 = (text: string) => createHash('sha256').update(text).digest('hex');
  const computeHmac = (key: Buffer | string, text: string) => createHmac('sha256', key).update(text).digest();
  const query = [...url.searchParams]
    .filter(([name]) => name !== 'X-Amz-Signature')
    .sort(([left], [right]) => (left < right ? -1 : 1))
    .map(([name, value]) => `${name}=${encodeURIComponent(value)}`);
  const canonical = ['GET', url.pathname, query.join('&'), `host:${url.host}\n`, 'host', computeSha256('')].join('\n');
  const date = url.searchParams.get('X-Amz-Date')!;
  const region = url.searchParams.get('X-Amz-Credential')!.split('/')[2]!;
  const scope = [date.slice(0, 8), region, 'ec2-instance-connect', 'aws4_request'];
  const key = scope.reduce<Buffer | string>(computeHmac, `AWS4${secret}`);
  return computeHmac(key, ['AWS4-HMAC-SHA256', date, scope.join('/'), computeSha256(canonical)].join('\n')).toString(
    'hex',
  );
}

/** How a tunnel fails: an HTTP error, a WebSocket close code, a dropped connection, or no response. */
export type TunnelFailure =
  { status: number; body: string } | { close: number; reason?: string } | 'dropped' | 'silent';

export const buildHttpFailure = (status: number, ErrorCode: string, Message: string): TunnelFailure => ({
  status,
  body: JSON.stringify({ ErrorCode, Message }),
});

/** Starts a fake Instance Connect Endpoint. It connects only to `sshdPort` on loopback, whichever IP is requested. */
export async function startConnectEndpoint(
  secret: string,
  sshdPort: number,
  injectedFailure?: TunnelFailure,
  allowedPorts = ['22', '3389'],
) {
  const tls = createCertificate();
  const caBundle = join(createScratchDirectory(), 'ca.pem');
  writeFileSync(caBundle, tls.cert);
  const urls: URL[] = [];
  const webSocketServer = new WebSocketServer({ noServer: true, maxPayload: 65_000 });
  const server = createServer(tls).on('upgrade', (request, socket, head) => {
    const url = new URL(`wss://${request.headers.host}${request.url}`);
    urls.push(url);
    const isSigned = computeSignature(url, secret) === url.searchParams.get('X-Amz-Signature');
    const failure = !isSigned
      ? buildHttpFailure(403, 'AuthFailure', `The signature does not match. It was for '${request.url}'`)
      : allowedPorts.includes(url.searchParams.get('remotePort') ?? '')
        ? injectedFailure
        : buildHttpFailure(400, 'InvalidParameter', 'The specified RemotePort is not valid.');
    if (failure === 'silent') return;
    if (typeof failure === 'object' && 'status' in failure) {
      socket.end(`HTTP/1.1 ${failure.status} No\r\nConnection: close\r\n\r\n${failure.body}`);
      return;
    }
    webSocketServer.handleUpgrade(request, socket, head, (client) => {
      if (failure === 'dropped') return void socket.end();
      if (failure) return client.close(failure.close, failure.reason);
      const target = connect(sshdPort, LOOPBACK);
      target.on('data', (bytes) => client.send(bytes)).on('end', () => client.close());
      target.on('error', () => client.close(1011, 'Unable to connect to target'));
      client.on('message', (bytes) => target.write(bytes as Buffer)).on('error', () => {});
      client.on('close', () => target.destroy());
    });
  });
  const { port, close } = await listenOnLoopback(server);
  return { host: `${LOOPBACK}:${port}`, port, tls, caBundle, urls, close };
}

export interface KeyPushRequest {
  InstanceId: string;
  InstanceOSUser: string;
  SSHPublicKey: string;
}

/** Starts a fake SendSSHPublicKey API. If `handlePush` returns an error type, the API responds with that error. */
export async function startKeyPushApi(handlePush: (push: KeyPushRequest) => string | undefined | Promise<undefined>) {
  const pushes: KeyPushRequest[] = [];
  const { port, close } = await listenOnLoopback(
    createHttpServer(async (request, response) => {
      const push = (await json(request)) as KeyPushRequest;
      pushes.push(push);
      const isPush = request.headers['x-amz-target'] === 'AWSEC2InstanceConnectService.SendSSHPublicKey';
      const error = isPush ? await handlePush(push) : 'UnknownOperationException';
      response.writeHead(error ? 400 : 200, { 'content-type': 'application/x-amz-json-1.1' });
      response.end(JSON.stringify(error ? { __type: error, Message: 'No' } : { Success: true }));
    }),
  );
  return { pushes, close, env: { AWS_ENDPOINT_URL_EC2_INSTANCE_CONNECT: `http://${LOOPBACK}:${port}` } };
}
