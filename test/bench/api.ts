import { createServer } from 'node:http';
import { text } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { type DemoAccount, REGION } from '../../src/cli/demo/account.ts';
import { type Ec2Endpoint, startEc2Endpoint } from '../../src/cli/demo/ec2-endpoint.ts';
import { startDemo } from '../../src/cli/demo/index.ts';
import { LOOPBACK, listenOnLoopback } from '../../src/cli/demo/loopback.ts';
import type { ScenarioName } from '../../src/cli/demo/scenario-names.ts';
import type { JobContext } from './harness.ts';

const LATENCY_MS = 50;

/**
 * Starts a proxy that delays every response from `endpoint`, including the IP lookup, by `LATENCY_MS`, and returns its
 * environment. The warm-up run fills its cache, so that timed runs do not compete with XML rendering for the CPU.
 */
async function startLatencyProxy(endpoint: Ec2Endpoint, { defer }: JobContext, shouldCache = true) {
  const responseCache = new Map<string, { status: number; bytes: Buffer }>();
  const server = createServer(async (request, response) => {
    const [body] = await Promise.all([text(request), sleep(LATENCY_MS)]);
    const { url, method } = request;
    const headers: Record<string, string> = { authorization: '', 'x-amz-target': '' };
    for (const name of Object.keys(headers)) headers[name] = String(request.headers[name] ?? '');
    const key = `${url} ${body}`;
    if (!shouldCache || !responseCache.has(key)) {
      const upstreamResponse = await fetch(endpoint.url + url, { method, headers, body: body || undefined });
      responseCache.set(key, {
        status: upstreamResponse.status,
        bytes: Buffer.from(await upstreamResponse.arrayBuffer()),
      });
    }
    const { status, bytes } = responseCache.get(key)!;
    response.writeHead(status).end(bytes);
  });
  const { port, close } = await listenOnLoopback(server);
  defer(close);
  const url = `http://${LOOPBACK}:${port}`;
  return { ...endpoint.env, AWS_ENDPOINT_URL: url, SSHWHY_IP_URL: endpoint.ipUrl.replace(endpoint.url, url) };
}

export async function serveAccount(account: DemoAccount, context: JobContext) {
  const endpoint = await startEc2Endpoint({ regions: { [REGION]: account } });
  context.defer(endpoint.close);
  return startLatencyProxy(endpoint, context);
}

/** A job that changes the account must disable `shouldCache`. */
export async function serveDemo(scenario: ScenarioName, context: JobContext, { shouldCache = true } = {}) {
  const { request, endpoint, close } = await startDemo(scenario);
  context.defer(close);
  const env = { ...request.env, ...(await startLatencyProxy(endpoint, context, shouldCache)) };
  return { target: request.target, port: String(request.port), env };
}
