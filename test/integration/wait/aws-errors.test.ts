import { chmodSync } from 'node:fs';
import { expect, onTestFinished, test } from 'vitest';
import type { LiveRequest } from '../../../src/actions/diagnose/request.ts';
import { waitForHost } from '../../../src/actions/wait/index.ts';
import { CALLER_IP, DEMO_IDS } from '../../../src/cli/demo/account.ts';
import { Ec2ApiError, type RecordedEc2Call } from '../../../src/cli/demo/ec2-endpoint.ts';
import { startDemo } from '../../../src/cli/demo/index.ts';
import { diagnose } from '../../../src/index.ts';
import { buildIsolatedEnv } from '../../support/cli.ts';
import { summarizeOutcome } from '../../support/faults/aws.ts';
import { denyAction } from '../../support/scenarios.ts';
import { createDirectoryWithFiles } from '../../support/terraform.ts';
import { listReportCodes } from '../../support/wait.ts';

/** Longer than the test's timeout, so a wait that does not end early fails the test. */
const LONG_TIMEOUT_MS = 600_000;

async function waitForScenario(scenario: Parameters<typeof startDemo>, overrides: Partial<LiveRequest> = {}) {
  const { request, close } = await startDemo(...scenario);
  onTestFinished(close);
  const env = { ...request.env, ...overrides.env };
  return (
    await waitForHost({ ...request, source: CALLER_IP, timeoutMs: LONG_TIMEOUT_MS, ...overrides, env }, { graceMs: 0 })
  ).report;
}

test.each([
  ['UnauthorizedOperation', 403],
  ['RequestLimitExceeded', 503],
  ['InternalError', 500],
  ['RequestExpired', 400],
])('a reachable host is ready although the network API calls fail with %s', async (code, status) => {
  const intercept = ({ action }: RecordedEc2Call) =>
    /Groups|Acls|Tables|Subnets/.test(action) ? new Ec2ApiError(code, 'Refused.', status) : undefined;
  expect(await summarizeOutcome(waitForScenario(['healthy', { intercept }]))).toBe('ok');
});

test('a blocker ends the wait although one call is denied', async () => {
  expect(await summarizeOutcome(waitForScenario(['group', denyAction('DescribeNetworkAcls')]))).toBe(
    'fail security-group',
  );
});

test('a permanently denied instance lookup ends the wait', async () => {
  const { verdict, findings, summary } = await waitForScenario(['healthy', denyAction('DescribeInstances')]);
  expect([verdict, findings[0]?.message]).toEqual(['unknown', expect.stringContaining('ec2:DescribeInstances')]);
  expect(summary).not.toContain('--timeout');
});

test('a permanently disconnected SSM agent ends the wait although its status cannot be read', async () => {
  const binDirectory = createDirectoryWithFiles({
    aws: '#!/bin/sh\necho "An error occurred (TargetNotConnected)" >&2\nexit 254\n',
  });
  chmodSync(`${binDirectory}/aws`, 0o755);
  const report = await waitForScenario(['healthy', denyAction('DescribeInstanceInformation')], {
    via: 'ssm',
    env: { PATH: binDirectory },
  });
  expect(listReportCodes(report)).toContain('tunnel-unavailable');
});

test('is unknown and suggests a longer --timeout when AWS does not respond', async () => {
  const hangingOptions = { intercept: () => new Promise<undefined>(() => {}) };
  const { verdict, summary } = await waitForScenario(['healthy', hangingOptions], { timeoutMs: 300 });
  expect([verdict, summary]).toEqual(['unknown', expect.stringContaining('increase --timeout')]);
});

test.each([
  { via: 'ssm', jump: 'bastion' },
  { instanceConnect: true, probe: false },
  { client: 'terraform', sshConfig: 'none' },
  { scriptPath: '/tmp/x' },
] as const)('the library rejects %j, as the CLI does', async (options) => {
  expect(await summarizeOutcome(diagnose({ target: DEMO_IDS.instance, env: buildIsolatedEnv(), ...options }))).toBe(
    'error bad-usage',
  );
});
