import type { IncomingMessage } from 'node:http';
import { type Duplex, PassThrough, Writable } from 'node:stream';
import WebSocket from 'ws';
import type { TunnelError } from '../../../model/tunnel.ts';
import { lookUpHost } from '../../../util/dns-lookup.ts';
import { parseJsonObject } from '../../../util/document.ts';
import { createDuplex } from '../../../util/duplex.ts';
import type { Environment } from '../../../util/environment.ts';
import type { AwsCredentials, AwsSession } from '../../aws/index.ts';
import { createProxyOptions, summarizeAwsError } from '../../aws/index.ts';
import type { StagedAttempt } from '../staged-attempt.ts';
import type { Transport } from '../transport/direct.ts';
import { failTunnel, loadTunnelCredentials } from './errors.ts';
import { type EiceTunnelRequest, presignTunnelUrl } from './presign.ts';

/** Covers the TLS handshake, the service's connection to the instance, and sshd's banner. */
const OPEN_TIMEOUT_MS = 10_000;
/** The largest frame that the AWS CLI sends. */
const MAX_FRAME_BYTES = 65_000;
/** Far larger than any frame that the service sends. */
const MAX_INCOMING_BYTES = 2 ** 20;
/** An error response is only a line or two. */
const MAX_ERROR_BODY_LENGTH = 8192;
/** Time for a close handshake. Terminating the socket afterward still frees one of the endpoint's 20 connections. */
const CLOSE_GRACE_MS = 200;
const NORMAL_CLOSURE = 1000;
/**
 * 1000: the instance closed the connection. 1006: the connection to AWS was lost, which implies nothing about the
 * instance.
 */
const CLOSE_CODE_KINDS: Record<number, TunnelError['kind']> = { [NORMAL_CLOSURE]: 'no-answer', 1006: 'unreachable' };

/**
 * The first match for an HTTP error or a close reason applies. A status code alone may come from a proxy, so it is
 * inconclusive.
 */
const ERROR_PATTERNS: [RegExp, TunnelError['kind']][] = [
  [/AccessDenied|not authorized to perform/, 'denied'],
  [/^HTTP 429|throttl|limit.?exceeded|too many/i, 'busy'],
  [
    /^HTTP 40[013]\b.*(signature|ExpiredToken|RequestExpired|security token|InvalidClientToken|UnrecognizedClient)/is,
    'credentials',
  ],
  [/RemotePort is not valid/, 'no-endpoint'],
  [/Unable to connect to target/i, 'no-answer'],
];

function classifyTunnelError(detail: string): TunnelError['kind'] | undefined {
  return ERROR_PATTERNS.find(([pattern]) => pattern.test(detail))?.[1];
}

/**
 * Truncates `text` where it starts quoting the signed request. AWS echoes the request, including the token, for a bad
 * signature.
 */
function stripSignedRequest(text: string, url: string, { sessionToken }: AwsCredentials): string {
  const secrets = [new URL(url).searchParams.get('X-Amz-Signature'), sessionToken];
  const markers = [
    'X-Amz-',
    'The Canonical String',
    ...secrets.flatMap((secret) => (secret ? [secret, encodeURIComponent(secret)] : [])),
  ];
  return markers.reduce((prefix, marker) => prefix.split(marker)[0] ?? '', text);
}

async function readErrorMessage(response: IncomingMessage): Promise<string> {
  let body = '';
  for await (const text of response.setEncoding('utf8')) {
    body += text;
    if (body.length > MAX_ERROR_BODY_LENGTH) break;
  }
  const { ErrorCode, Message, message = Message } = parseJsonObject(body) ?? {};
  return message ? [ErrorCode, message].filter(Boolean).join(': ') : body;
}

/** Adapts `socket` to a byte stream, writing binary frames of at most `MAX_FRAME_BYTES`. */
export function createWebSocketStream(socket: WebSocket): Duplex {
  const readable = new PassThrough().on('drain', () => socket.resume());
  socket.on('message', (data, isBinary) => !isBinary || readable.write(data) || socket.pause());
  socket.on('close', () => readable.end());
  const writable = new Writable({
    write(bytes: Buffer, _encoding: string, done: () => void): void {
      let start = 0;
      for (; bytes.length - start > MAX_FRAME_BYTES; start += MAX_FRAME_BYTES) {
        socket.send(bytes.subarray(start, start + MAX_FRAME_BYTES));
      }
      // A failed write is ignored, because the closing of the socket is reported instead.
      socket.send(bytes.subarray(start), () => done());
    },
  });
  return createDuplex(readable, writable).on('error', () => undefined);
}

function closeOnAttemptEnd(attempt: StagedAttempt, socket: WebSocket): void {
  attempt.onEnd(() => {
    socket.close(NORMAL_CLOSURE);
    setTimeout(() => socket.terminate(), CLOSE_GRACE_MS).unref();
  });
}

/**
 * Creates a transport over an EC2 Instance Connect Endpoint. The WebSocket opens before the instance responds, so the
 * TCP stage lasts until the first byte.
 */
export function createEiceTransport(request: EiceTunnelRequest, session: AwsSession, env: Environment): Transport {
  return async (attempt) => {
    let isOpen = false;
    const fail = (kind: TunnelError['kind'], detail: string): void => {
      if (attempt.stage === 'tcp') failTunnel(attempt, kind, detail);
    };
    attempt.record.address = request.address;
    attempt.enterStage('tcp', OPEN_TIMEOUT_MS, (detail) => fail(isOpen ? 'no-answer' : 'unreachable', detail));
    const credentials = await loadTunnelCredentials(attempt, session);
    const url = await presignTunnelUrl(request, credentials);
    const { agent, ca } = await createProxyOptions(new URL(url), env, session.settings.caBundle);
    attempt.signal.throwIfAborted();

    const socket = new WebSocket(url, {
      lookup: lookUpHost,
      agent,
      ca,
      perMessageDeflate: false,
      maxPayload: MAX_INCOMING_BYTES,
    });
    const redactRequest = (text: string): string => stripSignedRequest(text, url, credentials);
    closeOnAttemptEnd(attempt, socket);
    attempt.onEnd(() => agent?.abortPendingRequests());
    socket.on('open', () => {
      isOpen = true;
    });
    socket.on('error', (error) => fail('unreachable', redactRequest(summarizeAwsError(error))));
    socket.on('close', (code, reason) => {
      const detail = redactRequest(String(reason)) || `the tunnel closed with code ${code}`;
      fail(classifyTunnelError(detail) ?? CLOSE_CODE_KINDS[code] ?? 'rejected', detail);
    });
    socket.on('unexpected-response', async (_request, response) => {
      const { statusCode = 0 } = response;
      const detail = redactRequest(await readErrorMessage(response).catch(() => ''));
      const httpError = `HTTP ${statusCode}${detail && `: ${detail}`}`;
      fail(classifyTunnelError(httpError) ?? 'rejected', httpError);
    });
    const stream = createWebSocketStream(socket);
    await attempt.waitFor(new Promise<void>((resolve) => socket.on('message', (_, isBinary) => isBinary && resolve())));
    return stream;
  };
}
