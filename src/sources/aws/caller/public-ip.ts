import http from 'node:http';
import https from 'node:https';
import { isIP } from 'node:net';
import type { ConnectionSource } from '../../../model/evidence.ts';
import { createMissingFact, type Fact, isMissing, type Sourced } from '../../../model/fact.ts';
import { createAddressSource } from '../../../model/source.ts';
import { lookUpHost } from '../../../util/dns-lookup.ts';
import type { Environment } from '../../../util/environment.ts';
import { RunCache } from '../../../util/run-cache.ts';
import { formatDuration } from '../../../util/text.ts';

const DEFAULT_URL = 'https://checkip.amazonaws.com/';
/** Long enough for a TLS handshake on a slow link, and short enough to fail quickly if a firewall drops it. */
const TIMEOUT_MS = 3000;
/** An address has at most 45 characters; anything much longer is a web page. */
const MAX_BODY_BYTES = 256;

const callerCache = new RunCache<Promise<Fact<Sourced<string>>>>();

/** Looks up the caller's public IP. Bypasses any HTTP proxy, because SSH does not use it. */
export async function findCallerAddress(env: Environment, signal?: AbortSignal): Promise<Fact<Sourced<string>>> {
  const customUrl = env.SSHWHY_IP_URL?.trim();
  const url = URL.parse(customUrl || DEFAULT_URL);
  if (!url || !['http:', 'https:'].includes(url.protocol))
    return createMissingFact('SSHWHY_IP_URL is not an http or https URL');
  const timeout = AbortSignal.timeout(TIMEOUT_MS);
  try {
    const body = await fetchShortBody(url, {
      // A new agent ignores the proxy settings that Node.js can apply to the global agent.
      agent: false,
      family: customUrl ? undefined : 4,
      signal: signal ? AbortSignal.any([signal, timeout]) : timeout,
    });
    const address = body.trim();
    if (!isIP(address)) return createMissingFact(`${url.host} did not return an IP address`);
    return { value: address.replace(/^::ffff:(?=\d+\.)/i, ''), origin: { kind: 'ip-service', name: url.host } };
  } catch (error) {
    const { code, message } = error as NodeJS.ErrnoException;
    const cause = timeout.aborted ? `no response in ${formatDuration(TIMEOUT_MS)}` : (code ?? message);
    const proxyNote = env.https_proxy || env.HTTPS_PROXY ? '; the request bypasses the proxy, as SSH does' : '';
    return createMissingFact(`${url.host} did not return your public IP (${cause}${proxyNote})`);
  }
}

/** Fetches `url` and returns its body. Throws unless the status is 200 and the body fits in `MAX_BODY_BYTES`. */
export async function fetchShortBody(url: URL, options: http.RequestOptions): Promise<string> {
  const response = await new Promise<http.IncomingMessage>((resolve, reject) => {
    (url.protocol === 'https:' ? https : http)
      .request(url, { lookup: lookUpHost, ...options }, resolve)
      .on('error', reject)
      .end();
  });
  if (response.statusCode !== 200) {
    response.destroy();
    throw new Error(`HTTP ${response.statusCode}`);
  }
  let body = '';
  for await (const chunk of response.setEncoding('latin1')) {
    body += chunk;
    if (body.length > MAX_BODY_BYTES) throw new Error('the response is too long to be an IP address');
  }
  return body;
}

export async function findCallerSource(
  env: Environment,
  signal: AbortSignal,
): Promise<Fact<Sourced<ConnectionSource>>> {
  const caller = await callerCache.get('', () => findCallerAddress(env, signal));
  if (isMissing(caller)) return caller;
  return createAddressSource(caller.value, caller.origin);
}
