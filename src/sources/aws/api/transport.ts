import { createReadStream } from 'node:fs';
import { pipeline, type Readable, Transform } from 'node:stream';
import { buffer } from 'node:stream/consumers';
import { NodeHttpHandler } from '@smithy/node-http-handler';
import type { Sourced } from '../../../model/fact.ts';
import { formatOrigin } from '../../../model/setting-origin.ts';
import { lookUpHost } from '../../../util/dns-lookup.ts';
import type { Environment } from '../../../util/environment.ts';
import { InputError } from '../../../util/input-error.ts';
import { readStreamWithLimit } from '../../../util/read-file.ts';
import { escapeUnprintable } from '../../../util/text.ts';
import { ProxyAgent } from './proxy-agent.ts';

export type AwsTransport = Pick<
  NodeHttpHandler,
  'handle' | 'destroy' | 'updateHttpClientConfig' | 'httpHandlerConfigs'
>;

/** The limit of a remote state, which is the largest response. The SDK buffers a body of any size. */
const MAX_RESPONSE_MIB = 256;

function limitBodySize(body: Readable): Readable {
  let totalBytes = 0;
  const limiter = new Transform({
    transform(chunk: Buffer, _encoding, callback) {
      totalBytes += chunk.length;
      if (totalBytes > MAX_RESPONSE_MIB * 2 ** 20) callback(new Error(`the response exceeds ${MAX_RESPONSE_MIB} MiB`));
      else callback(null, chunk);
    },
  });
  // An error destroys `limiter`, whose reader reports it.
  return pipeline(body, limiter, () => {});
}

/** Creates the HTTP handler for all requests of a session, including credential requests. `signal` aborts them all. */
export async function openTransport(
  env: Environment,
  caBundle: Sourced<string> | undefined,
  signal: AbortSignal,
): Promise<AwsTransport> {
  const ca = caBundle && (await readCaBundle(caBundle));
  const directHandler = new NodeHttpHandler({ httpsAgent: { ca, lookup: lookUpHost } });
  const proxy = parseProxyUrl(env);
  const proxyAgent = proxy && new ProxyAgent(proxy, ca);
  const proxyHandler = proxyAgent ? new NodeHttpHandler({ httpsAgent: proxyAgent }) : directHandler;
  return {
    handle: async (request, options) => {
      const requestSignal = options?.abortSignal as AbortSignal | undefined;
      const handler = shouldBypassProxy(env, request.hostname, request.port ?? 443) ? directHandler : proxyHandler;
      const { response } = await handler.handle(request, {
        ...options,
        abortSignal: requestSignal ? AbortSignal.any([requestSignal, signal]) : signal,
      });
      return { response: Object.assign(response, { body: limitBodySize(response.body) }) };
    },
    destroy: () => {
      directHandler.destroy();
      proxyHandler.destroy();
      proxyAgent?.destroy();
    },
    updateHttpClientConfig: () => {},
    httpHandlerConfigs: () => ({}),
  };
}

/** Creates the proxy agent and CA options for a connection to AWS that does not use the SDK. */
export async function createProxyOptions(
  { hostname, port }: URL,
  env: Environment,
  caBundle: Sourced<string> | undefined,
): Promise<{ agent?: ProxyAgent; ca?: Buffer }> {
  const ca = caBundle && (await readCaBundle(caBundle));
  const proxy = shouldBypassProxy(env, hostname, Number(port || 443)) ? undefined : parseProxyUrl(env);
  return { ca, agent: proxy && new ProxyAgent(proxy, ca) };
}

function parseProxyUrl(env: Environment): URL | undefined {
  const text = (env.https_proxy ?? env.HTTPS_PROXY)?.trim();
  if (!text) return undefined;
  const url = URL.parse(text.includes('://') ? text : `http://${text}`);
  if (url && /^https?:$/.test(url.protocol)) return url;
  // The value may contain a password, so the message omits it.
  throw new InputError('bad-proxy', 'HTTPS_PROXY is not an http or https URL.');
}

/** Matches `host` against NO_PROXY as the AWS CLI does: unlike in Node.js, a bare domain includes its subdomains. */
export function shouldBypassProxy(env: Environment, host: string, port: number): boolean {
  const list = (env.no_proxy ?? env.NO_PROXY ?? '').trim().toLowerCase();
  if (list === '*') return true;
  return list
    .split(',')
    .map((entry) => entry.trim().replace(/^\.+/, ''))
    .some((entry) => entry !== '' && [`.${host}`, `.${host}:${port}`].some((name) => name.endsWith(`.${entry}`)));
}

/** A complete system certificate store is about 250 KB. */
const MAX_CA_BUNDLE_MIB = 16;

async function readCaBundle({ value, origin }: Sourced<string>): Promise<Buffer> {
  const name = `the CA bundle ${value} (from ${formatOrigin(origin)})`;
  const bytes = await readStreamWithLimit(MAX_CA_BUNDLE_MIB * 2 ** 20, createReadStream(value), name, 'bad-ca-bundle');
  if (bytes) return bytes;
  throw new InputError('bad-ca-bundle', escapeUnprintable(`Cannot read ${name}: it is over ${MAX_CA_BUNDLE_MIB} MiB.`));
}

const CLOSING_TAG = /(<\/\w+Response|<\w+Response[^<>]*\/)>\s*$/;
/** Long enough for the longest closing tag and trailing whitespace. */
const TAIL_BYTES = 256;

/**
 * Wraps `transport` to throw a retryable error for an incomplete response. The SDK would otherwise parse an empty body,
 * or a proxy's HTML page, as an empty list.
 */
export function rejectIncompleteResponses(transport: AwsTransport): AwsTransport {
  return {
    ...transport,
    handle: async (request, options) => {
      const { response } = await transport.handle(request, options);
      if (response.statusCode >= 300) return { response };
      const body = await buffer(response.body);
      if (!CLOSING_TAG.test(body.subarray(-TAIL_BYTES).toString())) {
        throw Object.assign(new Error('the response was truncated or not from EC2'), { $retryable: {} });
      }
      return { response: Object.assign(response, { body }) };
    },
  };
}
