import { describe, expect, test } from 'vitest';
import { applyHistoryPeriod, parseHistoryPeriod } from '../../../../src/actions/pipeline/history-period.ts';
import type { Evidence, Target } from '../../../../src/model/evidence.ts';
import type { ChangeHistory } from '../../../../src/model/history.ts';
import { diagnose } from '../../../../src/rules/index.ts';
import { buildChangeEvents } from '../../../../src/sources/aws/history/events.ts';
import { parseCallRecord } from '../../../../src/sources/aws/history/record.ts';
import { validateEvidence } from '../../../../src/sources/snapshot/schema.ts';
import { ACCESS_KEY_ID, buildPermission, buildRecord } from '../../../support/cloudtrail.ts';
import { buildHealthyEvidence, NOW } from '../../../support/evidence.ts';

const HOUR_MS = 3_600_000;
type Call = [operation: string, request: object, response?: object, fields?: object];
type Mutation = (network: any, target: Target) => unknown;

/** `calls` are ordered oldest first, one hour apart, and the last is two hours old. */
function buildEvidence(mutate: Mutation, calls: Call[], fields: Partial<ChangeHistory> = {}): Evidence {
  const records = calls
    .toReversed()
    .flatMap((call, index) => parseCallRecord(JSON.stringify(buildRecord(NOW - (index + 2) * HOUR_MS, ...call))) ?? []);
  const coverage = { completeSince: 0, ...fields };
  const context = { interfaceIds: new Map([['i-1', 'eni-1']]), subnetIds: new Map([['aclassoc-3', 'subnet-1']]) };
  return buildHealthyEvidence((network, target) => {
    mutate(network, target);
    target.history = { events: buildChangeEvents(records, { ...context, ...coverage }), ...coverage };
  });
}

function listMessages(evidence: Evidence, code: string): string[] {
  return diagnose(evidence).findings.flatMap((finding) => (finding.code === code ? finding.message : []));
}

const CIDR = '203.0.113.0/24';
const REVOKE: Call = ['RevokeSecurityGroupIngress', buildPermission('sg-1', CIDR)];
const RULE = { securityGroupRuleId: 'sgr-1', ipProtocol: 'tcp', fromPort: 22, toPort: 22, cidrIpv4: CIDR };
const AUTHORIZE: Call = ['AuthorizeSecurityGroupIngress', REVOKE[1], { securityGroupRuleSet: { items: [RULE] } }];
const BY_ID = {
  groupId: 'sg-1',
  ipPermissions: {},
  securityGroupRuleIds: { items: [{ securityGroupRuleId: 'sgr-1' }] },
};
const REVOKE_BY_ID: Call = ['RevokeSecurityGroupIngress', BY_ID];
const NEW_RULE = { IpProtocol: 'tcp', FromPort: 22, ToPort: 22, CidrIpv4: '192.0.2.0/24' };
const UPDATE = { SecurityGroupRuleId: 'sgr-1', tag: 1, SecurityGroupRule: NEW_RULE };
const MODIFY: Call = [
  'ModifySecurityGroupRules',
  { ModifySecurityGroupRulesRequest: { GroupId: 'sg-1', SecurityGroupRule: UPDATE } },
];
const ROUTE = { routeTableId: 'rtb-1', destinationCidrBlock: '0.0.0.0/0' };
const CREATE_ROUTE: Call = ['CreateRoute', { ...ROUTE, gatewayId: 'igw-1' }];
const ACL_ENTRY = { networkAclId: 'acl-1', ruleNumber: 50, egress: false, ruleAction: 'deny', cidrBlock: '0.0.0.0/0' };

const removeIngress: Mutation = (network) => network.securityGroups.items['sg-1'].ingress.pop();
const moveIngress: Mutation = (network) =>
  Object.assign(network.securityGroups.items['sg-1'].ingress[0].peer, { cidr: '192.0.2.0/24' });
const removeRoute: Mutation = (network) => network.routeTables.items['rtb-1'].routes.pop();
const addDenyRule: Mutation = ({ acls: { items } }) =>
  items['acl-1'].inbound.push({ ...items['acl-1'].inbound[0], number: 50, action: 'deny' });

test('names the principal, the time and the tool, and not a later change to the same security group', () => {
  const evidence = buildEvidence(removeIngress, [REVOKE, [REVOKE[0], buildPermission('sg-1', CIDR, 443)]]);
  expect(listMessages(evidence, 'blocked-by-change')).toEqual([
    expect.stringContaining(
      'ops/deploy removed the inbound rule tcp 22 from 203.0.113.0/24 from sg-1 3 hours ago (2026-12-31 21:00 UTC), with Terraform. Reverting that opens the path',
    ),
  ]);
});

test.each<{ name: string; mutate: Mutation; calls: Call[]; expected: string; fields?: Partial<ChangeHistory> }>([
  {
    name: 'a revoke in the flat form',
    mutate: removeIngress,
    calls: [[REVOKE[0], { groupId: 'sg-1', ipPermissions: {}, ipProtocol: '-1', cidrIp: '0.0.0.0/0' }]],
    expected: 'removed the inbound rule all from 0.0.0.0/0',
  },
  { name: 'a revoke by ID', mutate: removeIngress, calls: [AUTHORIZE, REVOKE_BY_ID], expected: CIDR },
  {
    name: 'a revoke whose response has the rule',
    mutate: removeIngress,
    calls: [[REVOKE[0], BY_ID, { revokedSecurityGroupRuleSet: { items: [RULE] } }]],
    expected: CIDR,
  },
  { name: 'a modified rule', mutate: moveIngress, calls: [AUTHORIZE, MODIFY], expected: 'to tcp 22 from 192.0.2.0/24' },
  {
    name: 'a modification before a revoke',
    mutate: removeIngress,
    calls: [AUTHORIZE, MODIFY, REVOKE_BY_ID],
    expected: 'changed the inbound rule',
  },
  { name: 'a deleted route', mutate: removeRoute, calls: [CREATE_ROUTE, ['DeleteRoute', ROUTE]], expected: 'igw-1' },
  {
    name: 'a new deny rule',
    mutate: addDenyRule,
    calls: [['CreateNetworkAclEntry', { ...ACL_ENTRY, aclProtocol: '-1' }]],
    expected: 'added the inbound rule 50 (deny',
  },
  {
    name: 'one of two blockers',
    mutate: (network, target) => [removeIngress(network, target), addDenyRule(network, target)],
    calls: [REVOKE],
    expected: 'resolves security-group-blocks',
  },
  {
    name: 'a detached internet gateway',
    mutate: (network) => {
      network.internetGateways.items = {};
      network.routeTables.items['rtb-1'].routes[1].state = 'blackhole';
    },
    calls: [['DetachInternetGateway', { internetGatewayId: 'igw-1', vpcId: 'vpc-1' }]],
    expected: 'detached igw-1 from vpc-1',
  },
  {
    name: 'a disassociated route table',
    mutate: ({ routeTables: { items }, subnets }) => {
      items['rtb-2'] = { ...items['rtb-1'], id: 'rtb-2', isMain: true, routes: items['rtb-1'].routes.slice(0, 1) };
      subnets.items['subnet-1'].routeTableId = 'rtb-2';
    },
    calls: [
      ['AssociateRouteTable', { routeTableId: 'rtb-1', subnetId: 'subnet-1' }, { associationId: 'rtbassoc-1' }],
      ['DisassociateRouteTable', { associationId: 'rtbassoc-1' }],
    ],
    expected: 'disassociated subnet-1 from rtb-1',
  },
  {
    name: 'a replaced network ACL',
    mutate: ({ acls: { items }, subnets }) => {
      items['acl-2'] = { ...items['acl-1'], id: 'acl-2', inbound: [] };
      subnets.items['subnet-1'].aclId = 'acl-2';
    },
    calls: [1, 2].map((index) => [
      'ReplaceNetworkAclAssociation',
      { associationId: `aclassoc-${index}`, networkAclId: `acl-${index}` },
      { newAssociationId: `aclassoc-${index + 1}` },
    ]),
    expected: 'associated subnet-1 with acl-2 instead of acl-1',
  },
  {
    name: 'a disassociated Elastic IP',
    mutate: (network, target) => {
      network.interfaces.items['eni-1'].addresses[0].public = null;
      target.host = null;
    },
    calls: [
      ['AssociateAddress', { allocationId: 'eipalloc-1', instanceId: 'i-1' }, { associationId: 'eipassoc-1' }],
      ['DisassociateAddress', { associationId: 'eipassoc-1' }],
    ],
    expected: 'disassociated the Elastic IP eipalloc-1 from eni-1',
  },
  {
    name: 'replaced security groups',
    mutate: removeIngress,
    calls: ['sg-2', 'sg-1'].map((groupId) => [
      'ModifyInstanceAttribute',
      { instanceId: 'i-1', groupSet: { items: [{ groupId }] } },
    ]),
    fields: { detachedGroups: [{ ...buildHealthyEvidence().network.securityGroups.items['sg-1']!, id: 'sg-2' }] },
    expected: 'from sg-2 to sg-1',
  },
])('attributes the blocker to $name', ({ mutate, calls, expected, fields }) => {
  const evidence = JSON.parse(JSON.stringify(buildEvidence(mutate, calls, fields)));
  validateEvidence(evidence, 'saved.json');
  expect(listMessages(evidence, 'blocked-by-change')).toEqual([expect.stringContaining(expected)]);
});

test.each<{ name: string; mutate?: Mutation; calls: Call[]; fields?: Partial<ChangeHistory> }>([
  { name: 'an empty history', calls: [] },
  { name: 'a failed call', calls: [[REVOKE[0], REVOKE[1], {}, { errorCode: 'Client.DryRunOperation' }]] },
  { name: 'a rule for another source', calls: [[REVOKE[0], buildPermission('sg-1', '192.0.2.0/24')]] },
  { name: 'a rule that did not exist', calls: [[REVOKE[0], REVOKE[1], { unknownIpPermissionSet: { items: [RULE] } }]] },
  { name: 'a revoke that was undone, while a later one is undelivered', calls: [REVOKE, AUTHORIZE] },
  { name: 'a revoke by ID without the rule', calls: [REVOKE_BY_ID] },
  { name: 'a rule that may have been modified', calls: [AUTHORIZE, REVOKE_BY_ID], fields: { completeSince: NOW } },
  { name: 'a modification without the previous value', mutate: moveIngress, calls: [MODIFY] },
  { name: 'a deleted route with an unknown target', mutate: removeRoute, calls: [['DeleteRoute', ROUTE]] },
  { name: 'an unexpected shape', mutate: addDenyRule, calls: [['CreateNetworkAclEntry', ACL_ENTRY]] },
  { name: 'a malformed list', calls: [[REVOKE[0], { groupId: 'sg-1', ipPermissions: { items: [null, 7] } }]] },
])('reports change-not-found for $name', ({ mutate = removeIngress, calls, fields }) => {
  const evidence = buildEvidence(mutate, calls, fields);
  expect(listMessages(evidence, 'blocked-by-change')).toEqual([]);
  expect(listMessages(evidence, 'change-not-found')).toHaveLength(1);
});

test.each([
  { name: 'a refusal', outcome: { stage: 'tcp', kind: 'refused', detail: '' }, stages: [], expectedCount: 1 },
  { name: 'a login', outcome: 'succeeded', stages: [{ stage: 'tcp', ms: 1 }], expectedCount: 0 },
])('names $expectedCount causes of a predicted blocker after $name', ({ outcome, stages, expectedCount }) => {
  const evidence = buildEvidence(removeIngress, [REVOKE]);
  Object.assign(evidence.targets[0]!, { probe: { attempts: [{ stages, outcome }], finished: true } });
  expect(listMessages(evidence, 'blocked-by-change')).toHaveLength(expectedCount);
});

test('keeps no access key ID, user agent or control character', () => {
  const arn = `arn:aws:sts::1:assumed-role/ops/${ACCESS_KEY_ID}\x1b[2J$(id)`;
  const fields = { userIdentity: { arn, accessKeyId: ACCESS_KEY_ID }, userAgent: '\x1b]0;title' };
  const [event] = buildEvidence(removeIngress, [[REVOKE[0], REVOKE[1], {}, fields]]).targets[0]!.history!.events;
  expect(event?.actor).toBe('ops/ACCESS-KEY??2J??id?');
  expect(JSON.stringify(event)).not.toMatch(/ASIA|title/);
});

describe('--since', () => {
  const buildListing = (calls: Call[], hours: number, fields?: Partial<ChangeHistory>): Evidence =>
    applyHistoryPeriod(
      buildEvidence(() => {}, calls, fields),
      { durationMs: hours * HOUR_MS },
    );

  test('lists the changes of the period that affect the connection, oldest first', () => {
    const otherPort: Call = [REVOKE[0], buildPermission('sg-1', CIDR, 443)];
    const evidence = buildListing([CREATE_ROUTE, REVOKE, otherPort, AUTHORIZE], 4);
    expect(listMessages(evidence, 'change-recorded').map((message) => message.split(' ')[1])).toEqual([
      'removed',
      'added',
    ]);
    expect(diagnose(evidence).verdict).toBe('ok');
  });

  test('reports no-change-recorded only for a complete history', () => {
    expect(listMessages(buildListing([], 48), 'no-change-recorded')).toHaveLength(1);
    const evidence = buildListing([], 48, { completeSince: NOW - HOUR_MS });
    expect(listMessages(evidence, 'no-change-recorded')).toEqual([]);
    expect(listMessages(evidence, 'history-incomplete')[0]).toContain('only back to 2026-12-31 23:00 UTC');
  });

  test('says that a period exceeds the retention', () => {
    expect(listMessages(buildListing([], 24 * 91), 'history-incomplete')[0]).toContain('only 90 days');
  });

  test.each([
    ['2d', { durationMs: 48 * HOUR_MS }],
    ['1h30m', { durationMs: 1.5 * HOUR_MS }],
    ['2026-12-31', { startsAt: NOW - 24 * HOUR_MS }],
    ['2026-12-31T23:00+01:00', { startsAt: NOW - 2 * HOUR_MS }],
    ['good.json', undefined],
  ])('parses %s', (text, expected) => expect(parseHistoryPeriod(text, NOW)).toEqual(expected));

  test.each(['0d', '2026-02-30', '2026-13-01', '2027-01-02'])('rejects %s', (text) =>
    expect(() => parseHistoryPeriod(text, NOW)).toThrow(`received ${text}`),
  );
});

describe('source-ip-changed', () => {
  const findNote = (cidr: string, description: string) =>
    diagnose(
      buildHealthyEvidence((network) => {
        Object.assign(network.securityGroups.items['sg-1']!.ingress[0]!, { peer: { kind: 'cidr', cidr }, description });
      }),
    ).findings.find(({ code }) => code === 'source-ip-changed');

  test('replaces the rule for the previous IP', () => {
    const note = findNote('198.51.100.9/32', 'sshwhy: added by me');
    expect(note?.message).toContain('changed from 198.51.100.9 to 203.0.113.7');
    expect(note?.fix?.commands).toEqual([
      expect.stringMatching(/authorize-security-group-ingress.*203\.0\.113\.7\/32/),
      expect.stringMatching(/revoke-security-group-ingress.*198\.51\.100\.9\/32/),
    ]);
  });

  test.each([
    ['198.51.100.9/32', 'sshwhy: added by alice'],
    ['198.51.100.9/32', 'me at home'],
    ['198.51.100.0/24', 'sshwhy: added by me'],
    ['10.0.0.9/32', 'sshwhy: added by me'],
    ['203.0.113.7/32', 'sshwhy: added by me'],
  ])('is silent for %s with the description "%s"', (cidr, description) => {
    expect(findNote(cidr, description)).toBeUndefined();
  });
});
