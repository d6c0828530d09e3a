import { expect, test } from 'vitest';
import { buildAccount, type DemoAccount } from '../../../src/cli/demo/account.ts';
import '../../support/extend-timeouts.ts';
import {
  type AwsFault,
  COMMANDS,
  failWithError,
  LONG_TIMEOUT_MS,
  limitToAction,
  type ProxiedCall,
  runWithAwsFault,
  summarizeOutcome,
} from '../../support/faults/aws.ts';

function diagnoseWithFault(account: DemoAccount, fault: AwsFault, timeoutMs = LONG_TIMEOUT_MS) {
  return runWithAwsFault(account, fault, (env) => summarizeOutcome(COMMANDS.diagnose(env, timeoutMs)));
}

const SECOND_ROUND = [
  'DescribeImages',
  'DescribeInstanceAttribute',
  'DescribeInstanceStatus',
  'DescribeInternetGateways',
  'DescribeKeyPairs',
  'DescribeNetworkAcls',
  'DescribeRouteTables',
  'DescribeSecurityGroups',
  'DescribeSubnets',
  'DescribeVpcBlockPublicAccessExclusions',
  'DescribeVpcBlockPublicAccessOptions',
];

function buildAccountWithPrefixList() {
  const PrefixListId = 'pl-0123456789abcdef0';
  const ingress = [{ IpProtocol: 'tcp', FromPort: 22, ToPort: 22, PrefixListIds: [{ PrefixListId }] }];
  const PrefixListEntries = { [PrefixListId]: [{ Cidr: '203.0.113.0/24' }] };
  return { ...buildAccount({ ingress }), PrefixLists: [{ PrefixListId }], PrefixListEntries };
}

test.each([
  { name: '2 round trips', account: buildAccount(), expectedRounds: [['DescribeInstances'], SECOND_ROUND] },
  {
    name: '3 round trips with a prefix list',
    account: buildAccountWithPrefixList(),
    expectedRounds: [['DescribeInstances'], SECOND_ROUND, ['GetManagedPrefixListEntries']],
  },
])('diagnoses a public instance by ID in $name', async ({ account, expectedRounds }) => {
  // Responses are withheld until every call of the round arrives, so a call that depends on another deadlocks.
  const rounds: ProxiedCall[][] = [[]];
  const respondInRounds: AwsFault = (call) => {
    const round = rounds.at(-1) ?? [];
    if (round.push(call) < (expectedRounds[rounds.length - 1]?.length ?? 0)) return;
    rounds.push([]);
    for (const { forward } of round) forward();
  };
  expect(await diagnoseWithFault(account, respondInRounds)).toBe('ok');
  expect(rounds.map((round) => round.map(({ action }) => action).sort())).toEqual([...expectedRounds, []]);
});

test('retries a call whose response is truncated', async () => {
  let remainingTruncations = 1;
  const truncateOnce: AwsFault = ({ response, xml, forward }) =>
    remainingTruncations-- > 0 ? response.end(xml.slice(0, -30)) : forward();
  expect(await diagnoseWithFault(buildAccount(), limitToAction('DescribeSecurityGroups', truncateOnce))).toBe('ok');
});

test('ends at the timeout when Retry-After exceeds it', async () => {
  const throttleWithRetryAfter: AwsFault = (call) => {
    call.response.setHeader('retry-after', '100');
    failWithError('RequestLimitExceeded', 503)(call);
  };
  expect(await diagnoseWithFault(buildAccount(), throttleWithRetryAfter, 1000)).toBe('unknown');
});
