import { expect, test } from 'vitest';
import { DEMO_IDS } from '../../src/cli/demo/account.ts';
import { Ec2ApiError } from '../../src/cli/demo/ec2-endpoint.ts';
import { denyAction, listErrorLayers, startScenario } from '../support/scenarios.ts';

test.each(['DescribeSecurityGroups', 'DescribeNetworkAcls', 'DescribeRouteTables'])(
  'is unknown and names the IAM action when %s is denied',
  async (action) => {
    const { run } = await startScenario('healthy', denyAction(action));
    const { json, status, stderr } = await run([DEMO_IDS.instance, '--no-probe', '--json']);
    expect([json.verdict, status, stderr]).toEqual(['unknown', 3, '']);
    expect(json.findings.map(({ message }: any) => message).join('\n')).toContain(`ec2:${action}`);
  },
);

test('reports a blocker in another layer when one call is denied', async () => {
  const { run } = await startScenario('group', denyAction('DescribeNetworkAcls'));
  const { json, status } = await run([DEMO_IDS.instance, '--json']);
  expect([listErrorLayers(json), status]).toEqual([['security-group'], 1]);
});

test('passes when the login succeeds although a call is denied', async () => {
  const { run } = await startScenario('healthy', denyAction('DescribeSecurityGroups'));
  const { json, status } = await run([DEMO_IDS.instance, '--json']);
  expect([json.verdict, status]).toEqual(['ok', 0]);
});

test("is unknown without the caller's IP address, unless --source is set", async () => {
  const { run } = await startScenario('healthy', { callerIp: null });
  const args = [DEMO_IDS.instance, '--no-probe', '--json'];
  const [withoutSource, withSource] = await Promise.all([run(args), run([...args, '--source', '203.0.113.9'])]);
  expect([withoutSource.status, withSource.status]).toEqual([3, 0]);
  expect(withoutSource.stdout).toContain('--source');
});

test('retries a throttled call', async () => {
  let remainingThrottles = 1;
  const throttlingError = new Ec2ApiError('RequestLimitExceeded', 'Request limit exceeded.', 503);
  const { run, endpoint } = await startScenario('healthy', {
    intercept: () => (remainingThrottles-- > 0 ? throttlingError : undefined),
  });
  expect((await run([DEMO_IDS.instance, '--no-probe'])).status).toBe(0);
  const [throttledCall, ...laterCalls] = endpoint.calls.map(({ params }) => params.toString());
  expect(laterCalls).toContain(throttledCall);
});

test.for([
  { code: 'RequestExpired', httpStatus: 400, expectedMessage: /expired/ },
  { code: 'AuthFailure', httpStatus: 401, expectedMessage: /credentials/ },
])('prints one line and exits 2 on $code', async ({ code, httpStatus, expectedMessage }) => {
  const { run } = await startScenario('healthy', { intercept: () => new Ec2ApiError(code, 'Refused.', httpStatus) });
  const { status, stdout, stderr } = await run([DEMO_IDS.instance]);
  expect([status, stdout]).toEqual([2, '']);
  expect(stderr.trimEnd().split('\n')).toEqual([expect.stringMatching(expectedMessage)]);
});

test('prints one line and exits 2 without credentials', async () => {
  const { run, endpoint } = await startScenario('healthy');
  const env = { AWS_ACCESS_KEY_ID: undefined, AWS_SECRET_ACCESS_KEY: undefined };
  const { status, stderr } = await run([DEMO_IDS.instance], env);
  expect([status, endpoint.calls]).toEqual([2, []]);
  expect(stderr.trimEnd().split('\n')).toEqual([expect.stringMatching(/credentials/)]);
});
