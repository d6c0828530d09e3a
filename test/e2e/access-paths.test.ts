import { expect, test } from 'vitest';
import { buildAccount, createTcpPermission, DEMO_IDS, type DemoAccount, REGION } from '../../src/cli/demo/account.ts';
import { createUnauthorizedError, type Ec2EndpointOptions } from '../../src/cli/demo/ec2-endpoint.ts';
import { DEMO_SCENARIOS } from '../../src/cli/demo/scenarios.ts';
import type { Report } from '../../src/model/report.ts';
import { runSshwhy } from '../support/cli.ts';
import { EXTENDED_TIMEOUTS_ENV } from '../support/clock.ts';
import { startFakeAws } from '../support/fake-aws.ts';

const ACCESS_PATH_ACTIONS = ['DescribeInstanceConnectEndpoints', 'DescribeInstanceInformation'];
const FLAGS = ['--no-probe', '--json', '--timeout', '10m'];

function buildPrivateAccount(): DemoAccount {
  const account = buildAccount({ publicIp: null, ingress: [createTcpPermission(22, '10.0.0.0/16')] });
  account.InstanceInformationList = [{ InstanceId: DEMO_IDS.instance, PingStatus: 'Online', AgentVersion: '3.3.40.0' }];
  return account;
}

async function diagnoseAccount(
  account: DemoAccount,
  intercept?: Ec2EndpointOptions['intercept'],
  { hasCustomEc2Endpoint = false, extendTimeouts = true } = {},
) {
  const { env, calls, url } = await startFakeAws({ regions: { [REGION]: account }, intercept });
  // If the guard fails, the proxy keeps the request on loopback.
  const endpoints = hasCustomEc2Endpoint && {
    AWS_ENDPOINT_URL: '',
    AWS_ENDPOINT_URL_EC2: url,
    HTTPS_PROXY: 'http://127.0.0.1:9',
  };
  const commandEnv = { ...env, ...endpoints, ...(extendTimeouts && EXTENDED_TIMEOUTS_ENV) };
  const report: Report = (await runSshwhy([DEMO_IDS.instance, ...FLAGS], { env: commandEnv })).json;
  const suggestion = report.findings.find(({ code, byDesign }) => byDesign || code === 'other-way-open');
  return {
    report,
    command: suggestion?.fix?.commands[0],
    accessPathCalls: calls.filter(({ action }) => ACCESS_PATH_ACTIONS.includes(action)),
  };
}

test('a passing run makes no calls about alternative access paths', async () => {
  expect(await diagnoseAccount(buildAccount())).toMatchObject({ report: { verdict: 'ok' }, accessPathCalls: [] });
});

test('suggests Session Manager when the agent is online, although listing endpoints is denied', async () => {
  const { report, command } = await diagnoseAccount(buildPrivateAccount(), (call) =>
    call.action === ACCESS_PATH_ACTIONS[0] ? createUnauthorizedError(call) : undefined,
  );
  expect(report.verdict).toBe('fail');
  expect(report.findings.filter(({ undecided }) => undecided)).toEqual([]);
  expect(command).toContain('ssm start-session');
});

test('omits only the suggestion when the access path calls hang', async () => {
  const { report, command } = await diagnoseAccount(
    buildPrivateAccount(),
    ({ action }) => (ACCESS_PATH_ACTIONS.includes(action) ? new Promise(() => {}) : undefined),
    { extendTimeouts: false },
  );
  expect([report.verdict, command]).toEqual(['fail', undefined]);
});

test('does not call Systems Manager when only EC2 has a custom endpoint', async () => {
  const { accessPathCalls } = await diagnoseAccount(buildPrivateAccount(), undefined, { hasCustomEc2Endpoint: true });
  expect(accessPathCalls.map(({ action }) => action)).toEqual(['DescribeInstanceConnectEndpoints']);
});

test('suggests a jump host after reading its security group', async () => {
  const account = { ...buildPrivateAccount(), InstanceInformationList: [] };
  const jumpAccountJson = JSON.stringify(buildAccount({ publicIp: '198.51.100.9' }))
    .replaceAll(DEMO_IDS.instance, 'i-0000000000000000b')
    .replaceAll(DEMO_IDS.interface, 'eni-b')
    .replaceAll(DEMO_IDS.securityGroup, 'sg-b')
    .replaceAll('10.0.1.24', '10.0.1.9');
  const jumpAccount: DemoAccount = JSON.parse(jumpAccountJson, (key, value) =>
    key.endsWith('Time') ? new Date(value) : value,
  );
  account.Instances.push(...jumpAccount.Instances);
  account.SecurityGroups.push(...jumpAccount.SecurityGroups);
  expect((await diagnoseAccount(account)).command).toBe('ssh -J ubuntu@198.51.100.9 ubuntu@10.0.1.24');
});

test.for([
  { tunnelType: 'ssm', verdict: 'ok', expectedCodes: [] },
  {
    tunnelType: 'ssm',
    deniedAction: 'DescribeInstanceInformation',
    verdict: 'unknown',
    expectedCodes: ['way-unknown'],
  },
  { tunnelType: 'eice', verdict: 'ok', expectedCodes: [] },
  {
    tunnelType: 'eice',
    deniedAction: 'DescribeInstanceConnectEndpoints',
    verdict: 'unknown',
    expectedCodes: ['way-unknown'],
  },
])(
  '--via $tunnelType with $deniedAction denied is $verdict',
  async ({ tunnelType, deniedAction, verdict, expectedCodes }) => {
    const account = buildAccount(DEMO_SCENARIOS.private.buildAccountOptions!(22, undefined as never));
    account.InstanceInformationList = buildPrivateAccount().InstanceInformationList;
    const { env } = await startFakeAws({
      regions: { [REGION]: account },
      intercept: (call) => (call.action === deniedAction ? createUnauthorizedError(call) : undefined),
    });
    const report: Report = (
      await runSshwhy([DEMO_IDS.instance, '--via', tunnelType, ...FLAGS], { env: { ...env, ...EXTENDED_TIMEOUTS_ENV } })
    ).json;
    const pathFindings = report.findings.filter(({ layer }) => layer !== 'auth');
    expect([report.verdict, pathFindings.map(({ code }) => code)]).toEqual([verdict, expectedCodes]);
    if (deniedAction) expect(pathFindings[0]?.message).toContain(`:${deniedAction} and run again`);
  },
);
