import { expect, test } from 'vitest';
import { buildAccount, DEMO_IDS } from '../../../../src/cli/demo/account.ts';
import { normalizeResponses } from '../../../../src/sources/aws/normalize/index.ts';

const account = buildAccount();
const DescribeInstances = { Reservations: [account] };
const MISSING_FACT = { missing: expect.any(String) };

test("the AWS CLI's JSON gives the same network as the SDK's objects", () => {
  const network = normalizeResponses(JSON.parse(JSON.stringify({ DescribeInstances })));
  expect(network).toEqual(normalizeResponses({ DescribeInstances }));
  expect(network.instances.items[DEMO_IDS.instance]!.startedAt).toBe(account.Instances[0]!.LaunchTime!.getTime());
});

test('an unrecognized route state or target is missing', () => {
  const Routes: any = [{ DestinationCidrBlock: '0.0.0.0/0', State: 'filtered', NewKindId: 'new-1' }];
  const { routeTables } = normalizeResponses({
    DescribeRouteTables: { RouteTables: [{ RouteTableId: 'rtb-1', Routes }] },
  });
  expect(routeTables.items['rtb-1']!.routes).toMatchObject([{ state: MISSING_FACT, target: MISSING_FACT }]);
});

test.each([
  { mode: 'allow-bidirectional', state: 'create-complete', expected: { mode: 'off' } },
  { mode: 'allow-egress', state: 'create-complete', expected: { mode: 'block-ingress' } },
  { mode: 'allow-bidirectional', state: 'delete-complete', expected: { mode: 'block-bidirectional' } },
  { mode: 'allow-bidirectional', state: 'create-in-progress', expected: MISSING_FACT },
])('applies a Block Public Access exclusion with mode $mode in state $state', ({ mode, state, expected }) => {
  const exclusion: any = {
    ResourceArn: `arn:aws:ec2:eu-west-1:1:vpc/${DEMO_IDS.vpc}`,
    InternetGatewayExclusionMode: mode,
    State: state,
  };
  const { subnets } = normalizeResponses({
    DescribeInstances,
    DescribeVpcBlockPublicAccessOptions: {
      VpcBlockPublicAccessOptions: { InternetGatewayBlockMode: 'block-bidirectional' },
    },
    DescribeVpcBlockPublicAccessExclusions: { VpcBlockPublicAccessExclusions: [exclusion] },
  });
  expect(subnets.items[DEMO_IDS.subnet]!.publicAccessBlock).toMatchObject(expected);
});
