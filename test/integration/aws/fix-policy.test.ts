import { expect, onTestFinished, test } from 'vitest';
import { applyAdditions } from '../../../src/actions/fix/transaction.ts';
import { buildIamPolicy } from '../../../src/actions/iam-policy.ts';
import { buildAccount, DEMO_IDS, REGION } from '../../../src/cli/demo/account.ts';
import { type RecordedEc2Call, startEc2Endpoint } from '../../../src/cli/demo/ec2-endpoint.ts';
import { type AdditionChange, RULE_TAG_KEYS } from '../../../src/model/addition.ts';
import type { IamPolicy } from '../../../src/sources/aws/index.ts';
import * as writeCommands from '../../../src/sources/aws/write/commands.ts';
import { buildIsolatedEnv, createScratchDirectory } from '../../support/cli.ts';

/** What IAM evaluates for one resource of a call. */
interface AccessRequest {
  action: string;
  resourceType: string;
  context: Record<string, string[]>;
}

const RESOURCE_TYPES: Record<string, string> = {
  sg: 'security-group',
  sgr: 'security-group-rule',
  acl: 'network-acl',
  rtb: 'route-table',
};
const OWNER_KEY = `aws:ResourceTag/${RULE_TAG_KEYS.user}`;
const VPC_ARN = `arn:aws:ec2:${REGION}:123456789012:vpc/${DEMO_IDS.vpc}`;

const listStatements = (options: Parameters<typeof buildIamPolicy>[0]) =>
  (buildIamPolicy(options).policy as IamPolicy).Statement;
const listActions = (statements: IamPolicy['Statement']) => new Set(statements.flatMap(({ Action }) => Action));
const matchesPattern = (value: string, pattern: string) =>
  new RegExp(`^${pattern.split('*').map(RegExp.escape).join('.*')}$`).test(value);

function matchesCondition(operator: string, values: string[], expected: string[]): boolean {
  const isMatch = (value: string) => expected.some((pattern) => matchesPattern(value, pattern));
  if (operator === 'Null') return String(values.length === 0) === expected[0];
  return operator.startsWith('ForAllValues:') ? values.every(isMatch) : values.some(isMatch);
}

function isAllowed(statements: IamPolicy['Statement'], { action, resourceType, context }: AccessRequest): boolean {
  return statements.some(
    ({ Action, Resource, Condition = {} }) =>
      Action.includes(`ec2:${action}`) &&
      [Resource].flat().some((pattern) => matchesPattern(`arn:aws:ec2:${REGION}:1:${resourceType}/id`, pattern)) &&
      Object.entries(Condition).every(([operator, entries]) =>
        Object.entries<string | string[]>(entries).every(([key, expected]) =>
          matchesCondition(operator, context[key] ?? [], [expected].flat()),
        ),
      ),
  );
}

/** Lists the requests for `call`, with the resource types and condition keys of the service authorization reference. */
function listAccessRequests({ action, params }: RecordedEc2Call): AccessRequest[] {
  const id = ['GroupId', 'NetworkAclId', 'RouteTableId', 'ResourceId.1'].map((name) => params.get(name)).find(Boolean);
  const resourceType = RESOURCE_TYPES[id?.split('-')[0] ?? ''] ?? 'none';
  const tagContext = {
    'aws:TagKeys': [...params].filter(([name]) => /Tag\.\d+\.Key$/.test(name)).map(([, key]) => key),
  };
  if (action.endsWith('Tags')) return [{ action, resourceType, context: { ...tagContext, [OWNER_KEY]: ['ci'] } }];
  const request = { action, resourceType, context: { 'ec2:Vpc': [VPC_ARN] } };
  if (!action.startsWith('Authorize')) return [request];
  return [
    request,
    { action, resourceType: 'security-group-rule', context: tagContext },
    {
      action: 'CreateTags',
      resourceType: 'security-group-rule',
      context: { ...tagContext, 'ec2:CreateAction': [action] },
    },
  ];
}

/** Applies two overlapping fixes with every kind of change, reverts them, and returns the EC2 calls. */
async function recordFixCalls(): Promise<RecordedEc2Call[]> {
  const account = buildAccount({});
  const endpoint = await startEc2Endpoint({ regions: { [REGION]: account } });
  onTestFinished(endpoint.close);
  const [cidr, ports] = ['192.0.2.9/32', { from: 22, to: 22 }];
  const securityGroupId = account.SecurityGroups[0]!.GroupId!;
  const changes: AdditionChange[] = [
    { kind: 'add-group-rule', securityGroupId, egress: false, ports, peer: { kind: 'cidr', cidr } },
    { kind: 'add-group-rule', securityGroupId, egress: true, ports, peer: { kind: 'cidr', cidr } },
    { kind: 'add-acl-rule', aclId: account.NetworkAcls[0]!.NetworkAclId!, egress: false, number: 7, ports, cidr },
    {
      kind: 'add-route',
      routeTableId: account.RouteTables[0]!.RouteTableId!,
      cidr,
      target: { kind: 'internet-gateway', id: DEMO_IDS.gateway },
    },
  ];
  const scope: any = { region: { value: REGION } };
  const options = {
    ...{ additions: changes.map((change) => ({ change, scope })), target: 'web-1', user: 'ci' },
    env: buildIsolatedEnv({ ...endpoint.env, XDG_STATE_HOME: createScratchDirectory() }),
  };
  const shortFix = await applyAdditions({ ...options, lifetime: { durationMs: 600_000 } });
  const longFix = await applyAdditions({ ...options, lifetime: { durationMs: 3_600_000 } });
  const results = [...(await longFix.revert()), ...(await shortFix.revert())];
  expect(results.map(({ outcome }) => outcome)).toEqual([...Array(4).fill('shared'), ...Array(4).fill('removed')]);
  return endpoint.calls.filter(({ action }) => action !== 'GetCallerIdentity');
}

test('the policy allows every call of fix and undo, and adds no other action', async () => {
  const calls = await recordFixCalls();
  const statements = listStatements({ fix: true, vpcIds: [DEMO_IDS.vpc] });
  expect(calls.flatMap(listAccessRequests).filter((request) => !isAllowed(statements, request))).toEqual([]);
  const readActions = listActions(listStatements({}));
  const extraActions = listActions(statements).difference(readActions);
  expect(new Set(calls.map(({ action }) => `ec2:${action}`)).difference(readActions)).toEqual(extraActions);
  expect(new Set(Object.keys(writeCommands).map((name) => `ec2:${name}`)).difference(readActions)).toEqual(
    extraActions,
  );
});

test.each<AccessRequest & { name: string }>([
  {
    name: "an expiry on someone else's rule",
    action: 'CreateTags',
    resourceType: 'security-group-rule',
    context: { 'aws:TagKeys': [RULE_TAG_KEYS.expiresAt] },
  },
  { name: 'deleting every tag', action: 'DeleteTags', resourceType: 'route-table', context: {} },
  { name: 'another tag', action: 'CreateTags', resourceType: 'network-acl', context: { 'aws:TagKeys': ['Name'] } },
  {
    name: 'a tag on an instance',
    action: 'CreateTags',
    resourceType: 'instance',
    context: { 'aws:TagKeys': ['sshwhy:lease:a'] },
  },
  { name: 'another VPC', action: 'CreateRoute', resourceType: 'route-table', context: { 'ec2:Vpc': [`${VPC_ARN}0`] } },
])('the policy denies $name', (request) => {
  expect(isAllowed(listStatements({ fix: true, vpcIds: [DEMO_IDS.vpc] }), request)).toBe(false);
});

test('--vpc requires --fix', () => {
  expect(() => buildIamPolicy({ vpcIds: [DEMO_IDS.vpc] })).toThrow('--vpc requires --fix.');
});
