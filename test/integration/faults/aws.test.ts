import { createServer, type RequestListener } from 'node:http';
import { describe, expect, test } from 'vitest';
import { buildAccount, createTcpPermission, DEMO_IDS } from '../../../src/cli/demo/account.ts';
import { LOOPBACK, listenOnLoopback } from '../../../src/cli/demo/loopback.ts';
import '../../support/extend-timeouts.ts';
import {
  type AwsFault,
  COMMANDS,
  FAILING_FAULTS,
  failWithError,
  HANGING_FAULTS,
  LONG_TIMEOUT_MS,
  limitToAction,
  rewriteResponse,
  runWithAwsFault,
  sendEmptyPage,
  summarizeOutcome,
} from '../../support/faults/aws.ts';

const SHORT_TIMEOUT_MS = 1000;
const SCENARIOS = [
  { expectedOutcome: 'ok', account: buildAccount() },
  {
    expectedOutcome: 'fail security-group',
    account: buildAccount({ ingress: [createTcpPermission(22, '198.51.100.0/24')] }),
  },
];
const ACTIONS = [
  'DescribeInstances',
  'DescribeSecurityGroups',
  'DescribeRouteTables',
  'DescribeNetworkAcls',
  'DescribeInternetGateways',
  'DescribeSubnets',
  'DescribeInstanceStatus',
  'DescribeImages',
  'DescribeKeyPairs',
  'DescribeInstanceAttribute',
  'DescribeVpcBlockPublicAccessOptions',
  'DescribeVpcBlockPublicAccessExclusions',
];

const INCONCLUSIVE_OUTCOMES = ['unknown', 'error not-listed', 'error expired-credentials', 'error aws-unreachable'];

describe.concurrent.each(Object.entries(COMMANDS))('%s', (_, command) => {
  const runScenarios = (fault: AwsFault, timeoutMs = LONG_TIMEOUT_MS) =>
    Promise.all(
      SCENARIOS.map(({ account }) =>
        runWithAwsFault(account, fault, (env) => summarizeOutcome(command(env, timeoutMs))),
      ),
    );
  const expectedOutcomes = SCENARIOS.map(({ expectedOutcome }) => expectedOutcome);

  async function expectNoWrongVerdict(fault: AwsFault, timeoutMs?: number) {
    expect(await runScenarios(fault, timeoutMs)).toEqual(
      expectedOutcomes.map((expectedOutcome) => expect.toBeOneOf([expectedOutcome, ...INCONCLUSIVE_OUTCOMES])),
    );
  }

  test('continues pagination after an empty page', async () => {
    const unpaginatedActions = /KeyPairs|Attribute|Options/;
    const paginate: AwsFault = (call) =>
      call.params.has('NextToken') || unpaginatedActions.test(call.action)
        ? call.forward()
        : sendEmptyPage(call, 'more');
    expect(await runScenarios(paginate)).toEqual(expectedOutcomes);
  });

  test.each(ACTIONS)('gives no wrong verdict when %s is denied', (action) =>
    expectNoWrongVerdict(limitToAction(action, failWithError('UnauthorizedOperation', 403))),
  );

  test.each(Object.entries(FAILING_FAULTS))('gives no wrong verdict after %s', async (_, fault) => {
    await expectNoWrongVerdict(limitToAction('DescribeInstances', fault));
    expect(await runScenarios(limitToAction('DescribeSecurityGroups', fault))).toEqual(['unknown', 'unknown']);
  });

  test.each(Object.entries(HANGING_FAULTS))('gives no wrong verdict at the timeout after %s', async (_, fault) => {
    await Promise.all(
      [fault, limitToAction('DescribeSecurityGroups', fault)].map((scopedFault) =>
        expectNoWrongVerdict(scopedFault, SHORT_TIMEOUT_MS),
      ),
    );
  });

  test.each([
    ['DescribeSecurityGroups', 'securityGroupInfo'],
    ['DescribeRouteTables', 'routeTableSet'],
    ['DescribeNetworkAcls', 'networkAclSet'],
    ['DescribeSubnets', 'subnetSet'],
    ['DescribeInternetGateways', 'internetGatewaySet'],
  ])('gives no wrong verdict when %s returns an empty list', async (action, elementName) => {
    const emptyList = rewriteResponse((xml) =>
      xml.replace(new RegExp(`<${elementName}>.*</${elementName}>`, 's'), `<${elementName}/>`),
    );
    await expectNoWrongVerdict(limitToAction(action, emptyList));
  });

  test.each([
    ['DescribeRouteTables', '>active<'],
    ['DescribeRouteTables', '>associated<'],
    ['DescribeNetworkAcls', '>allow<'],
    ['DescribeInternetGateways', '>available<'],
  ])('does not return ok when %s has an unrecognized value instead of %s', async (action, value) => {
    const injectUnknownValue = rewriteResponse((xml) => xml.replaceAll(value, '>novel<'));
    expect(await runScenarios(limitToAction(action, injectUnknownValue))).toEqual(['unknown', expectedOutcomes[1]]);
  });

  test.each<[string, RequestListener]>([
    ['is down', (_, response) => response.destroy()],
    ['returns HTML', (_, response) => response.end('<html>203.0.113.7</html>')],
    ['returns IPv6', (_, response) => response.end('2001:db8::7\n')],
    ['returns a proxy chain', (_, response) => response.end('203.0.113.7, 198.51.100.1\n')],
    ['returns a private IP', (_, response) => response.end('10.0.9.9\n')],
    ['never responds', () => {}],
  ])('is inconclusive when the IP address service %s', async (behavior, handleRequest) => {
    const { port, close } = await listenOnLoopback(createServer(handleRequest));
    const runCommand = (env: object) =>
      command(
        { ...env, SSHWHY_IP_URL: `http://${LOOPBACK}:${port}` },
        behavior === 'never responds' ? SHORT_TIMEOUT_MS : LONG_TIMEOUT_MS,
        {},
      );
    const forwardCall: AwsFault = ({ forward }) => forward();
    const actualOutcomes = await Promise.all(
      SCENARIOS.map(({ account }) => runWithAwsFault(account, forwardCall, (env) => summarizeOutcome(runCommand(env)))),
    );
    await close();
    expect(actualOutcomes).toEqual(SCENARIOS.map(() => expect.toBeOneOf(INCONCLUSIVE_OUTCOMES)));
  });
});

test.each(['diagnose', 'scan'] as const)('%s returns unknown for an unrecognized instance state', async (name) => {
  const injectUnknownValue = rewriteResponse((xml) => xml.replace('>running<', '>novel<'));
  const runCommand = (env: Record<string, string>) => summarizeOutcome(COMMANDS[name](env, LONG_TIMEOUT_MS));
  expect(
    await runWithAwsFault(buildAccount(), limitToAction('DescribeInstances', injectUnknownValue), runCommand),
  ).toBe('unknown');
});

test('does not use the main route table for a subnet whose route table association is changing', async () => {
  const account = buildAccount();
  const [table] = account.RouteTables;
  const Associations = [{ SubnetId: DEMO_IDS.subnet, AssociationState: { State: 'associating' as const } }];
  account.RouteTables = [
    { ...table, Associations },
    { ...table, RouteTableId: 'rtb-0aaaaaaaaaaaaaaaa', Associations: [{ Main: true }], Routes: [] },
  ];
  const runCommand = (env: Record<string, string>) => summarizeOutcome(COMMANDS.diagnose(env, LONG_TIMEOUT_MS));
  expect(await runWithAwsFault(account, ({ forward }) => forward(), runCommand)).toBe('unknown');
});
