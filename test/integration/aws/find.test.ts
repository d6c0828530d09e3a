import { expect, test } from 'vitest';
import { buildAccount, DEMO_IDS, PRIVATE_IP, REGION } from '../../../src/cli/demo/account.ts';
import { createUnauthorizedError, Ec2ApiError } from '../../../src/cli/demo/ec2-endpoint.ts';
import { PENDING } from '../../../src/model/fact.ts';
import { buildReadOnlyPolicy } from '../../../src/sources/aws/api/operations.ts';
import { startFakeAws } from '../../support/fake-aws.ts';

test.each([
  DEMO_IDS.instance,
  ` ${DEMO_IDS.instance.toUpperCase()} `,
  'web-1',
  'WEB-1',
  PRIVATE_IP,
  '127.0.0.1',
  `arn:aws:ec2:${REGION}:123456789012:instance/${DEMO_IDS.instance}`,
])('finds %s', async (target) => {
  expect((await (await startFakeAws()).findTarget(target)).instanceId).toBe(DEMO_IDS.instance);
});

test('collects every fact from paginated responses, using only the actions in the IAM policy', async () => {
  const { findTarget, calls } = await startFakeAws({ pageSize: 1 });
  const lookup = await findTarget(DEMO_IDS.instance);
  expect(lookup.network.subnets.items[DEMO_IDS.subnet].aclId).toEqual(PENDING);
  const network = await lookup.collect();
  expect(JSON.stringify(network)).not.toContain('"pending"');
  expect(network.subnets.items[DEMO_IDS.subnet]).toMatchObject({
    aclId: DEMO_IDS.acl,
    routeTableId: DEMO_IDS.routeTable,
    publicAccessBlock: { mode: 'off' },
  });
  expect(network.internetGateways.items[DEMO_IDS.gateway].vpcId).toBe(DEMO_IDS.vpc);
  expect(buildReadOnlyPolicy().Statement[0]!.Action).toEqual(
    expect.arrayContaining(calls.map(({ action }) => `ec2:${action}`)),
  );
});

test('marks only the facts of a denied call as missing', async () => {
  const { findTarget } = await startFakeAws({
    intercept: (call) => (call.action === 'DescribeNetworkAcls' ? createUnauthorizedError(call) : undefined),
  });
  const network = await (await findTarget(DEMO_IDS.instance)).collect();
  expect(network.subnets.items[DEMO_IDS.subnet]).toMatchObject({
    aclId: { iamAction: 'ec2:DescribeNetworkAcls' },
    routeTableId: DEMO_IDS.routeTable,
  });
});

test('returns a missing fact, not "no such instance", when the lookup is denied or times out', async () => {
  expect(await (await startFakeAws({ intercept: createUnauthorizedError })).findTarget('web-1')).toMatchObject({
    iamAction: 'ec2:DescribeInstances',
  });
  const unresponsiveAws = await startFakeAws({ intercept: () => new Promise(() => {}) });
  expect((await unresponsiveAws.findTarget('web-1', { deadline: Date.now() + 300 })).missing).toContain(
    'ec2:DescribeInstances timed out',
  );
});

test('searches other regions, except for a private IP', async () => {
  const { findTarget } = await startFakeAws({ regions: { 'us-east-1': {}, [REGION]: buildAccount() } });
  expect((await findTarget(DEMO_IDS.instance)).scope).toMatchObject({
    region: { value: REGION },
    requestedRegion: { value: 'us-east-1' },
  });
  expect((await findTarget('Web-1')).scope.region.value).toBe(REGION);
  expect(await findTarget(PRIVATE_IP)).toBeNull();
  expect(await findTarget('web-*')).toBeNull();
});

test('retries the lookup of an instance ID that was just launched', async () => {
  let remainingFailures = 2;
  const { findTarget } = await startFakeAws({
    intercept: ({ action }) =>
      action === 'DescribeInstances' && remainingFailures-- > 0
        ? new Ec2ApiError('InvalidInstanceID.NotFound', 'Not yet')
        : undefined,
  });
  expect((await findTarget(DEMO_IDS.instance)).instanceId).toBe(DEMO_IDS.instance);
});

test('lists the matches of an ambiguous name, and ignores terminated instances', async () => {
  const account = buildAccount();
  const duplicate = { ...account.Instances[0], InstanceId: 'i-0123abcd' };
  account.Instances.push(duplicate);
  const { findTarget } = await startFakeAws({ regions: { [REGION]: account }, pageSize: 1 });
  await expect(findTarget('web-1')).rejects.toThrow(/matches 2 instances.*i-0123abcd/);
  duplicate.State = { Name: 'terminated' };
  expect((await findTarget('web-1')).instanceId).toBe(DEMO_IDS.instance);
});
