import { createServer, type RequestListener } from 'node:http';
import { describe, type TestContext, test, vi } from 'vitest';
import { diagnoseLive } from '../../../src/actions/diagnose/index.ts';
import type { LiveRequest } from '../../../src/actions/diagnose/request.ts';
import {
  buildAccount,
  CALLER_IP,
  CONNECT_ENDPOINT,
  createTcpPermission,
  DEMO_IDS,
} from '../../../src/cli/demo/account.ts';
import { LOOPBACK, listenOnLoopback } from '../../../src/cli/demo/loopback.ts';
import { generateDemoKey, startSshServer } from '../../../src/cli/demo/ssh-server.ts';
import { writeKeyFile } from '../../support/key-file.ts';
import { buildHttpFailure, startConnectEndpoint, type TunnelFailure } from '../../support/tunnels.ts';
import '../../support/extend-timeouts.ts';
import {
  type AwsFault,
  FAILING_FAULTS,
  failWithError,
  HANGING_FAULTS,
  LONG_TIMEOUT_MS,
  limitToAction,
  rewriteResponse,
  runWithAwsFault,
} from '../../support/faults/aws.ts';

// The servers share a host name. With a shared denial tracker, later logins would be delayed or skipped.
vi.mock(import('../../../src/sources/ssh/lockout/denials.ts'), async (importOriginal) => {
  const actual = await importOriginal();
  return { ...actual, getDenialTracker: () => new actual.DenialTracker() };
});

// Most cases only wait for a timeout, or between the SDK's attempts.
vi.setConfig({ maxConcurrency: 12 });

/** For cases that wait for the timeout. On a busy machine it can expire in an earlier step, which is also unknown. */
const SHORT_TIMEOUT_MS = 2000;
const key = generateDemoKey();
const keyPath = writeKeyFile(key);

interface Scenario extends Partial<LiveRequest> {
  ec2Fault?: AwsFault;
  tunnelFailure?: TunnelFailure;
  /** Handles the requests to Systems Manager and EC2 Instance Connect. */
  handleApiRequest?: RequestListener;
}

/** Diagnoses a healthy host, and returns the verdict followed by the codes of the findings that decide it. */
async function diagnoseScenario(
  { onTestFinished }: TestContext,
  { ec2Fault, tunnelFailure, handleApiRequest, ...request }: Scenario,
) {
  const sshd = await startSshServer({ users: { ubuntu: [key.publicKey] } });
  const tunnel = await startConnectEndpoint('demo', sshd.port, tunnelFailure);
  const api = await listenOnLoopback(createServer(handleApiRequest));
  for (const { close } of [sshd, tunnel, api]) onTestFinished(close);
  const endpoint = { ...CONNECT_ENDPOINT, DnsName: tunnel.host };
  const account = buildAccount({
    key,
    ingress: [createTcpPermission(22, '10.0.0.0/16')],
    connectEndpoints: [endpoint],
  });
  const url = `http://${LOOPBACK}:${api.port}`;
  const endpointEnv = {
    AWS_CA_BUNDLE: tunnel.caBundle,
    AWS_ENDPOINT_URL_SSM: url,
    AWS_ENDPOINT_URL_EC2_INSTANCE_CONNECT: url,
  };
  const baseRequest = {
    target: DEMO_IDS.instance,
    via: 'eice' as const,
    source: CALLER_IP,
    identities: [keyPath],
    probe: true,
  };
  const report = await runWithAwsFault(account, ec2Fault ?? (({ forward }) => forward()), (env) =>
    diagnoseLive({
      ...baseRequest,
      timeoutMs: LONG_TIMEOUT_MS,
      ...request,
      env: { ...env, ...endpointEnv, ...request.env },
    }).then(({ report }) => report),
  );
  const decidingFindings = report.findings.filter(({ severity, undecided }) => severity === 'error' || undecided);
  return [report.verdict, ...decidingFindings.map(({ code }) => code)].join(' ');
}

describe.concurrent('--via eice', () => {
  const LIST_ACTION = 'DescribeInstanceConnectEndpoints';

  test.for(
    Object.entries({
      ...FAILING_FAULTS,
      'a denial': failWithError('UnauthorizedOperation', 403),
      'an endpoint that vanishes': failWithError('InvalidInstanceConnectEndpointId.NotFound', 400),
    }),
  )('returns unknown when listing the endpoints results in %s', async ([, fault], context) => {
    context
      .expect(await diagnoseScenario(context, { ec2Fault: limitToAction(LIST_ACTION, fault) }))
      .toMatch(/^unknown/);
  });

  test.for(Object.entries(HANGING_FAULTS))(
    'returns unknown at the timeout when listing the endpoints results in %s',
    async ([, fault], context) => {
      context
        .expect(
          await diagnoseScenario(context, { ec2Fault: limitToAction(LIST_ACTION, fault), timeoutMs: SHORT_TIMEOUT_MS }),
        )
        .toMatch(/^unknown/);
    },
  );

  test.for<[string, AwsFault]>([
    [
      'every other call is denied',
      (call) =>
        /Instances$|Endpoints$/.test(call.action) ? call.forward() : failWithError('UnauthorizedOperation', 403)(call),
    ],
    ['the endpoint has an unrecognized state', rewriteResponse((xml) => xml.replace('>create-complete<', '>novel<'))],
  ])('returns ok for a working tunnel although %s', async ([, ec2Fault], context) => {
    context.expect(await diagnoseScenario(context, { ec2Fault, user: 'ubuntu' })).toBe('ok');
  });

  test.for<[TunnelFailure, string]>([
    [buildHttpFailure(400, 'AccessDeniedException', 'No'), 'fail tunnel-denied'],
    [buildHttpFailure(403, 'ExpiredTokenException', 'It has ended'), 'fail tunnel-credentials-rejected'],
    [buildHttpFailure(403, 'AuthFailure', 'Signature expired: it is now later'), 'fail tunnel-credentials-rejected'],
    [buildHttpFailure(429, 'Slow', 'Not now'), 'unknown tunnel-busy'],
    [buildHttpFailure(500, 'InternalError', 'Oops'), 'unknown tunnel-not-opened'],
    [{ status: 403, body: '<html>Your employer blocks this site</html>' }, 'unknown tunnel-not-opened'],
    [{ status: 400, body: '{"ErrorCode":"Inv' }, 'unknown tunnel-not-opened'],
    [{ close: 1011, reason: 'Unable to connect to target' }, 'fail tunnel-no-answer'],
    [{ close: 1013, reason: 'Too many connections' }, 'unknown tunnel-busy'],
    [{ close: 1011, reason: 'Internal error' }, 'unknown tunnel-not-opened'],
    ['dropped', 'unknown tunnel-unreachable'],
  ])('classifies the tunnel failure %j', async ([tunnelFailure, expected], context) => {
    context.expect(await diagnoseScenario(context, { tunnelFailure })).toBe(expected);
  });

  test('returns unknown when the tunnel service never responds', async (context) => {
    context
      .expect(await diagnoseScenario(context, { tunnelFailure: 'silent', timeoutMs: SHORT_TIMEOUT_MS }))
      .toMatch(/^unknown/);
  });
});

const failWithJsonError =
  (status: number, __type: string, headers = {}): RequestListener =>
  (_, response) =>
    response.writeHead(status, headers).end(JSON.stringify({ __type, Message: 'No' }));

const API_FAILURES: { name: string; handleApiRequest: RequestListener; timeoutMs?: number }[] = [
  { name: 'a denial', handleApiRequest: failWithJsonError(400, 'AccessDeniedException') },
  { name: 'throttling', handleApiRequest: failWithJsonError(400, 'ThrottlingException') },
  { name: 'HTTP 500', handleApiRequest: failWithJsonError(500, 'ServiceException') },
  { name: 'expired credentials', handleApiRequest: failWithJsonError(400, 'ExpiredTokenException') },
  { name: 'a deleted instance', handleApiRequest: failWithJsonError(400, 'EC2InstanceNotFoundException') },
  { name: 'truncated JSON', handleApiRequest: (_, response) => response.end('{"Succ') },
  { name: 'an empty body', handleApiRequest: (_, response) => response.end() },
  { name: 'an HTML page', handleApiRequest: (_, response) => response.end('<html>Sign in</html>') },
  {
    name: 'a long Retry-After',
    handleApiRequest: failWithJsonError(429, 'ThrottlingException', { 'retry-after': '100' }),
    timeoutMs: SHORT_TIMEOUT_MS,
  },
  {
    name: 'endless pagination',
    handleApiRequest: (_, response) => setTimeout(() => response.end('{"NextToken":"a"}'), 50),
    timeoutMs: SHORT_TIMEOUT_MS,
  },
  { name: 'no response', handleApiRequest: () => {}, timeoutMs: SHORT_TIMEOUT_MS },
];

describe.concurrent('EC2 Instance Connect and Systems Manager', () => {
  test.for(API_FAILURES)(
    '--instance-connect returns unknown after $name',
    async ({ handleApiRequest, timeoutMs = LONG_TIMEOUT_MS }, context) => {
      const scenario = { handleApiRequest, timeoutMs, instanceConnect: true, identities: [] };
      context
        .expect(await diagnoseScenario(context, scenario))
        .toMatch(timeoutMs === LONG_TIMEOUT_MS ? /^unknown throwaway-not-pushed$/ : /^unknown/);
    },
  );

  test.for(API_FAILURES)(
    '--via ssm returns unknown after $name',
    async ({ handleApiRequest, timeoutMs = LONG_TIMEOUT_MS }, context) => {
      context
        .expect(await diagnoseScenario(context, { handleApiRequest, timeoutMs, via: 'ssm', probe: false }))
        .toMatch(/^unknown/);
    },
  );
});
