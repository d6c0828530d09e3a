import { describe, test } from 'vitest';
import { scanFleet } from '../../../src/actions/scan/index.ts';
import { buildAccount, createTcpPermission, DEMO_IDS } from '../../../src/cli/demo/account.ts';
import { addPeeredRunnerVpc, RUNNER_IDS } from '../../../src/cli/demo/two-vpcs.ts';
import '../../support/extend-timeouts.ts';
import {
  type AwsFault,
  COMMANDS,
  failWithError,
  HOUR_MS,
  LONG_TIMEOUT_MS,
  limitToAction,
  runWithAwsFault,
  sendEmptyPage,
  simulateClockSkew,
  summarizeOutcome,
} from '../../support/faults/aws.ts';

const PrefixListId = 'pl-0123456789abcdef0';
const PREFIX_LIST_ACCOUNT = {
  ...buildAccount({ ingress: [{ IpProtocol: 'tcp', FromPort: 22, ToPort: 22, PrefixListIds: [{ PrefixListId }] }] }),
  PrefixListEntries: { [PrefixListId]: [{ Cidr: '203.0.113.0/24' }] },
};
const denyCall = failWithError('UnauthorizedOperation', 403);

describe.concurrent.for(Object.entries(COMMANDS))('%s', ([, command]) => {
  const runCommand = (fault: AwsFault, account = buildAccount()) =>
    runWithAwsFault(account, fault, (env) => summarizeOutcome(command(env, LONG_TIMEOUT_MS)));

  test.for([
    { skewMs: HOUR_MS, code: 'RequestExpired', status: 400 },
    { skewMs: -HOUR_MS, code: 'AuthFailure', status: 401 },
  ] as const)('corrects a clock skew of $skewMs ms after $code', async ({ skewMs, code, status }, { expect }) => {
    expect(await runCommand(simulateClockSkew(skewMs, failWithError(code, status)))).toBe('ok');
  });

  test('reports credentials that expire after the first call', async ({ expect }) => {
    let callCount = 0;
    const expireAfterFirstCall: AwsFault = (call) =>
      callCount++ === 0 ? call.forward() : failWithError('RequestExpired', 400)(call);
    const { verdict, findings } = await runWithAwsFault(buildAccount(), expireAfterFirstCall, (env) =>
      command(env, LONG_TIMEOUT_MS),
    );
    expect([verdict, JSON.stringify(findings)]).toEqual([
      'unknown',
      expect.stringContaining('credentials have expired'),
    ]);
  });

  test.for<{ name: string; fault: AwsFault; expected: string }>([
    { name: 'is read', fault: ({ forward }) => forward(), expected: 'ok' },
    { name: 'is denied', fault: denyCall, expected: 'unknown' },
    { name: 'vanishes', fault: failWithError('InvalidPrefixListID.NotFound', 400), expected: 'unknown' },
  ])('returns $expected when a prefix list $name', async ({ fault, expected }, { expect }) => {
    expect(await runCommand(limitToAction('GetManagedPrefixListEntries', fault), PREFIX_LIST_ACCOUNT)).toBe(expected);
  });

  test('returns unknown when an exclusion is deleted during the listing', async ({ expect }) => {
    const failAsNotFound = failWithError('InvalidVpcBlockPublicAccessExclusionId.NotFound', 400);
    const account = buildAccount({ publicAccessBlock: 'block-ingress' });
    expect(await runCommand(limitToAction('DescribeVpcBlockPublicAccessExclusions', failAsNotFound), account)).toBe(
      'unknown',
    );
  });
});

describe.concurrent('a scan', () => {
  const BASE_REQUEST = {
    regions: [],
    profiles: [],
    filters: [],
    identities: [],
    probe: false,
    timeoutMs: LONG_TIMEOUT_MS,
  };

  test('fails when an instance is deleted between pages', async ({ expect }) => {
    const failSecondPage: AwsFault = (call) =>
      call.params.has('NextToken')
        ? failWithError('InvalidInstanceID.NotFound', 400)(call)
        : sendEmptyPage(call, 'more');
    const pendingReport = runWithAwsFault(buildAccount(), limitToAction('DescribeInstances', failSecondPage), (env) =>
      COMMANDS.scan(env, LONG_TIMEOUT_MS),
    );
    expect(await summarizeOutcome(pendingReport)).toBe('error not-listed');
  });

  test('of all regions fails if the regions cannot be listed', async ({ expect }) => {
    const pendingReport = runWithAwsFault(buildAccount(), limitToAction('DescribeRegions', denyCall), (env) =>
      scanFleet({ ...BASE_REQUEST, regions: ['all'], env }),
    );
    await expect(pendingReport).rejects.toThrow('ec2:DescribeRegions was denied');
  });

  test('reports a filter that AWS rejects', async ({ expect }) => {
    const filters = [{ Name: 'vpc', Values: ['x'] }];
    const pendingReport = runWithAwsFault(
      buildAccount(),
      ({ forward }) => forward(),
      (env) => scanFleet({ ...BASE_REQUEST, filters, env }),
    );
    await expect(pendingReport).rejects.toThrow("The filter 'vpc' is invalid");
  });

  test.for([
    'DescribeVpcs',
    'DescribeNatGateways',
    'DescribeVpcPeeringConnections',
    'DescribeTransitGateways',
    'DescribeTransitGatewayAttachments',
    'DescribeTransitGatewayVpcAttachments',
    'DescribeTransitGatewayRouteTables',
  ])('from a peered VPC returns the correct verdict or unknown when %s is denied', async (action, { expect }) => {
    const account = addPeeredRunnerVpc(buildAccount({ ingress: [createTcpPermission(22, '10.0.0.0/8')] }));
    const scanWithFault = async (fault: AwsFault) => {
      const { targets } = await runWithAwsFault(account, fault, (env) =>
        scanFleet({ ...BASE_REQUEST, source: RUNNER_IDS.instance, env }),
      );
      return targets.find(({ id }) => id === DEMO_IDS.instance)?.verdict;
    };
    const [expectedVerdict, deniedVerdict] = await Promise.all([
      scanWithFault(({ forward }) => forward()),
      scanWithFault(limitToAction(action, denyCall)),
    ]);
    expect(deniedVerdict).toBeOneOf([expectedVerdict, 'unknown']);
  });
});
