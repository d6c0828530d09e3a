import { randomUUID } from 'node:crypto';
import { createServer, type ServerResponse } from 'node:http';
import { text } from 'node:stream/consumers';
import { scanFleet } from '../../../src/actions/scan/index.ts';
import { CALLER_IP, DEMO_IDS, type DemoAccount, KEY_NAME, REGION } from '../../../src/cli/demo/account.ts';
import { startEc2Endpoint } from '../../../src/cli/demo/ec2-endpoint.ts';
import { formatErrorXml } from '../../../src/cli/demo/ec2-xml.ts';
import { LOOPBACK, listenOnLoopback } from '../../../src/cli/demo/loopback.ts';
import { diagnose, InputError, preflight, type Report } from '../../../src/index.ts';
import { createScratchDirectory } from '../cli.ts';
import { createDirectoryWithFiles } from '../terraform.ts';

export interface ProxiedCall {
  action: string;
  params: URLSearchParams;
  /** The timestamp of the request's signature. */
  signedAt: string;
  /** The unmodified response body. */
  xml: string;
  response: ServerResponse;
  forward(): void;
}

export type AwsFault = (call: ProxiedCall) => unknown;
type Env = Record<string, string>;

export const failWithError =
  (code: string, status: number): AwsFault =>
  ({ response }) =>
    response.writeHead(status).end(formatErrorXml(code, 'Refused.', 'id'));

export const rewriteResponse =
  (transform: (xml: string) => string): AwsFault =>
  ({ response, xml }) =>
    response.end(transform(xml));

export const limitToAction =
  (action: string, fault: AwsFault): AwsFault =>
  (call) =>
    call.action === action ? fault(call) : call.forward();

export const HOUR_MS = 3_600_000;

/** Simulates an AWS clock that is `skewMs` ahead. A signature that is over 15 minutes off is passed to `rejection`. */
export const simulateClockSkew =
  (skewMs: number, rejection: AwsFault): AwsFault =>
  (call) => {
    const now = new Date(Date.now() + skewMs);
    const signedAt = Date.parse(call.signedAt.replace(/(....)(..)(..T..)(..)/, '$1-$2-$3:$4:'));
    call.response.setHeader('date', now.toUTCString());
    return Math.abs(signedAt - now.getTime()) < HOUR_MS / 4 ? call.forward() : rejection(call);
  };

export function sendEmptyPage({ response, action }: ProxiedCall, token: string) {
  response.end(`<${action}Response><nextToken>${token}</nextToken></${action}Response>`);
}

export const LONG_TIMEOUT_MS = 50_000;

export const FAILING_FAULTS: Record<string, AwsFault> = {
  'HTTP 500': failWithError('InternalError', 500),
  'expired credentials': failWithError('RequestExpired', 400),
  'XML truncated in a tag': rewriteResponse((xml) => xml.slice(0, -8)),
  'XML truncated after a tag': rewriteResponse((xml) => xml.slice(0, xml.indexOf('<item>'))),
  'an empty body': rewriteResponse(() => ''),
  'an HTML page': rewriteResponse(() => '<!DOCTYPE html><html><body><p>Sign in to this network</p></body></html>'),
  'a connection closed during the body': ({ response, xml }) =>
    response.write(xml.slice(0, 99), () => response.destroy()),
  'cyclic pagination tokens': (call) => sendEmptyPage(call, call.params.get('NextToken') === 'a' ? 'b' : 'a'),
  'a rejected pagination token': (call) =>
    call.params.has('NextToken') ? failWithError('InvalidNextToken.Malformed', 400)(call) : sendEmptyPage(call, 'a'),
};

export const HANGING_FAULTS: Record<string, AwsFault> = {
  throttling: failWithError('RequestLimitExceeded', 503),
  'no response': () => {},
  'a stalled response': ({ response, xml }) => response.write(xml.slice(0, 99)),
  'endless pagination': (call) => setTimeout(() => sendEmptyPage(call, randomUUID()), 50),
};

/** Runs `callback` against `account`, through a proxy that passes every response to `fault`. */
export async function runWithAwsFault<T>(account: DemoAccount, fault: AwsFault, callback: (env: Env) => Promise<T>) {
  const endpoint = await startEc2Endpoint({ regions: { [REGION]: account } });
  const proxy = await listenOnLoopback(
    createServer(async (request, response) => {
      try {
        const params = new URLSearchParams(await text(request));
        const body = new URLSearchParams([...params].filter(([name]) => name !== 'NextToken'));
        const headers = { authorization: request.headers.authorization ?? '' };
        const upstreamResponse = await fetch(endpoint.url, { method: 'POST', headers, body });
        const xml = await upstreamResponse.text();
        const forward = () => void response.writeHead(upstreamResponse.status).end(xml);
        const signedAt = String(request.headers['x-amz-date']);
        fault({ action: params.get('Action') ?? '', params, signedAt, xml, response, forward });
      } catch {
        // The endpoint was closed during the request.
        response.destroy();
      }
    }),
  );
  const url = `http://${LOOPBACK}:${proxy.port}`;
  try {
    return await callback({ ...endpoint.env, AWS_ENDPOINT_URL: url, HOME: createScratchDirectory() });
  } finally {
    await Promise.all([proxy.close(), endpoint.close()]);
  }
}

const EXISTING_NETWORK_HCL = `
data "aws_security_group" "web" { name = "web" }
resource "aws_instance" "web" {
  ami                         = "${DEMO_IDS.image}"
  instance_type               = "t3.micro"
  subnet_id                   = "${DEMO_IDS.subnet}"
  vpc_security_group_ids      = [data.aws_security_group.web.id]
  key_name                    = "${KEY_NAME}"
  associate_public_ip_address = true
}`;

type SourceOption = { source?: string };
/** Skips the IP address service, whose short timeout could expire on a busy machine. */
const EXPLICIT_SOURCE = { source: CALLER_IP };

type Command = (env: Env, timeoutMs: number, sourceOption?: SourceOption) => Promise<Omit<Report, 'targets'>>;

export const COMMANDS: Record<'diagnose' | 'scan' | 'preflight', Command> = {
  diagnose: (env: Env, timeoutMs: number, sourceOption: SourceOption = EXPLICIT_SOURCE) =>
    diagnose({ target: DEMO_IDS.instance, probe: false, env, timeoutMs, ...sourceOption }),
  scan: (env: Env, timeoutMs: number, sourceOption: SourceOption = EXPLICIT_SOURCE) =>
    scanFleet({
      regions: [],
      profiles: [],
      filters: [],
      identities: [],
      probe: false,
      env,
      timeoutMs,
      ...sourceOption,
    }),
  preflight: (env: Env, timeoutMs: number, sourceOption: SourceOption = EXPLICIT_SOURCE) =>
    preflight({
      path: createDirectoryWithFiles({ 'main.tf': EXISTING_NETWORK_HCL }),
      requireSsh: true,
      env,
      timeoutMs,
      ...sourceOption,
    }),
};

/**
 * Returns `ok`, `unknown`, `fail` with the failing layers, or `error` with an `InputError` code. Rethrows other errors.
 */
export async function summarizeOutcome(pendingReport: Promise<Pick<Report, 'verdict' | 'findings'>>) {
  try {
    const { verdict, findings } = await pendingReport;
    const errorLayers = new Set(findings.filter(({ severity }) => severity === 'error').map(({ layer }) => layer));
    return [verdict, ...errorLayers].join(' ');
  } catch (error) {
    if (!(error instanceof InputError)) throw error;
    return `error ${error.code}`;
  }
}
