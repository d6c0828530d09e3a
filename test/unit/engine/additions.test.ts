import { describe, expect, test } from 'vitest';
import { applyChanges } from '../../../src/engine/fix/apply.ts';
import {
  buildRuleTags,
  formatRuleDescription,
  parseRuleDescription,
  parseRuleTags,
} from '../../../src/model/addition.ts';
import type { Evidence } from '../../../src/model/evidence.ts';
import { diagnose, selectAdditions } from '../../../src/rules/index.ts';
import { ALL_PORTS, buildHealthyEvidence, NOW } from '../../support/evidence.ts';

type Mutation = (network: any, target: any) => unknown;

const buildEvidence = (...mutations: Mutation[]) =>
  buildHealthyEvidence((network, target) => {
    for (const mutate of mutations) mutate(network, target);
  });
const listSummaries = (evidence: Evidence) => selectAdditions(evidence).additions.map(({ summary }) => summary);
const buildDenyRule = (number: number) => ({
  number,
  action: 'deny',
  protocol: 'all',
  ports: ALL_PORTS,
  cidr: '0.0.0.0/0',
});

const clearIngress: Mutation = (network) => (network.securityGroups.items['sg-1'].ingress = []);
const removeDefaultRoute: Mutation = (network) => network.routeTables.items['rtb-1'].routes.pop();
const removePublicIp: Mutation = (network) => (network.interfaces.items['eni-1'].addresses[0].public = null);
const denyInAcl: Mutation = (network) => {
  network.acls.items['acl-1'].inbound.push(buildDenyRule(50));
  network.acls.items['acl-1'].outbound.push(buildDenyRule(50));
};

describe('selectAdditions', () => {
  test('selects nothing for an open path', () => {
    expect(selectAdditions(buildEvidence())).toEqual({
      additions: [],
      printed: [],
      isPathOpen: true,
      isPathBlocked: false,
    });
  });

  test('opens every filter for the source address only', () => {
    const evidence = buildEvidence(clearIngress, removeDefaultRoute, denyInAcl);
    const { additions, printed, isPathOpen } = selectAdditions(evidence);
    expect(listSummaries(evidence)).toEqual([
      'Route 203.0.113.7 to igw-1 in rtb-1.',
      'Allow inbound TCP 22 from 203.0.113.7 in acl-1, as rule 40.',
      'Allow outbound TCP 1024-65535 to 203.0.113.7 in acl-1, as rule 40.',
      'Allow inbound TCP 22 from 203.0.113.7 in sg-1.',
    ]);
    expect({ printed, isPathOpen }).toEqual({ printed: [], isPathOpen: true });
    const network = applyChanges(
      evidence.network,
      additions.map(({ change }) => change),
    );
    expect(diagnose({ ...evidence, network }).verdict).toBe('ok');
    const { targets } = buildEvidence((_, target) => (target.source.value.cidr = '203.0.113.8/32'));
    const errors = diagnose({ ...evidence, network, targets }).findings.filter(({ severity }) => severity === 'error');
    expect(errors).toHaveLength(4);
  });

  test('overrides a default route to a NAT gateway with a host route', () => {
    const routeToNat: Mutation = (network) =>
      (network.routeTables.items['rtb-1'].routes[1].target = { kind: 'nat-gateway', id: 'nat-1' });
    expect(listSummaries(buildEvidence(routeToNat))).toEqual(['Route 203.0.113.7 to igw-1 in rtb-1.']);
  });

  test.each<{ name: string; mutations: Mutation[]; reason: string }>([
    {
      name: 'a source CIDR block',
      mutations: [clearIngress, (_, target) => (target.source.value.cidr = '203.0.113.0/24')],
      reason: 'unconfined-source',
    },
    {
      name: 'a placeholder source',
      mutations: [clearIngress, (_, target) => (target.source.origin = { kind: 'placeholder' })],
      reason: 'unconfined-source',
    },
    {
      name: 'an unknown source',
      mutations: [clearIngress, (_, target) => (target.source = { missing: 'the lookup failed' })],
      reason: 'unconfined-source',
    },
    {
      name: "another account's security group",
      mutations: [clearIngress, (network) => (network.securityGroups.items['sg-1'].ownerId = '210987654321')],
      reason: 'other-account',
    },
    {
      name: 'a private instance',
      mutations: [clearIngress, removePublicIp, removeDefaultRoute],
      reason: 'private-by-design',
    },
    { name: 'a missing public IP', mutations: [removePublicIp], reason: 'not-an-addition' },
    {
      name: 'a missing internet gateway',
      mutations: [removeDefaultRoute, (network) => (network.internetGateways.items = {})],
      reason: 'not-an-addition',
    },
    {
      name: 'a network ACL that needs renumbering',
      mutations: [(network) => network.acls.items['acl-1'].inbound.push(buildDenyRule(1))],
      reason: 'not-an-addition',
    },
    {
      name: 'an existing host route',
      mutations: [
        (network) =>
          network.routeTables.items['rtb-1'].routes.push({
            destination: { kind: 'cidr', cidr: '203.0.113.7/32' },
            target: { kind: 'nat-gateway', id: 'nat-1' },
            state: 'active',
          }),
      ],
      reason: 'not-an-addition',
    },
    {
      name: 'an unknown region',
      mutations: [clearIngress, (_, target) => (target.scope = null)],
      reason: 'unknown-resource',
    },
  ])('only prints the fix for $name', ({ mutations, reason }) => {
    const evidence = buildEvidence(...mutations);
    expect(selectAdditions(evidence)).toMatchObject({ additions: [], printed: [{ reason }], isPathOpen: false });
    expect(diagnose(evidence).findings.filter(({ fix }) => fix?.applyCommand)).toEqual([]);
  });

  test('reports a blocked path when the additions are not sufficient', () => {
    const evidence = buildEvidence(clearIngress, (network) => (network.instances.items['i-1'].state = 'stopped'));
    expect(selectAdditions(evidence)).toMatchObject({
      additions: [{ findingCode: 'security-group-blocks' }],
      printed: [{ finding: { layer: 'instance' } }],
      isPathOpen: false,
      isPathBlocked: true,
    });
  });

  test('opens both hops through a jump host, by IP address and with distinct rule numbers', () => {
    const evidence = buildEvidence(clearIngress, denyInAcl, (network) => {
      const { instances, interfaces, subnets, securityGroups } = network;
      securityGroups.items['sg-1'].egress = [];
      securityGroups.items['sg-2'] = { ...securityGroups.items['sg-1'], id: 'sg-2' };
      subnets.items['subnet-2'] = { ...subnets.items['subnet-1'], id: 'subnet-2', cidr: '10.0.2.0/24' };
      instances.items['i-2'] = { ...instances.items['i-1'], id: 'i-2', interfaceIds: ['eni-2'] };
      interfaces.items['eni-2'] = {
        ...interfaces.items['eni-1'],
        id: 'eni-2',
        instanceId: 'i-2',
        subnetId: 'subnet-2',
        securityGroupIds: ['sg-2'],
        addresses: [{ privateIp: '10.0.2.10', isPrimary: true, public: null }],
      };
    });
    const jumpHost = evidence.targets[0]!;
    evidence.targets = [
      { ...jumpHost, isJump: true },
      {
        ...jumpHost,
        id: 'i-2',
        instanceId: 'i-2',
        via: 'i-1',
        host: { value: '10.0.2.10', origin: { kind: 'private-ip', name: 'eni-2' } },
        destination: { interfaceId: 'eni-2', kind: 'private', addressIndex: 0 },
        source: { value: { kind: 'instance', instanceId: 'i-1' }, origin: { kind: 'jump-host' } },
      },
    ];
    expect(listSummaries(evidence).filter((summary) => summary.includes('sg-'))).toEqual([
      'Allow inbound TCP 22 from 203.0.113.7 in sg-1.',
      'Allow outbound TCP 22 to 10.0.2.10 in sg-1.',
      'Allow inbound TCP 22 from 10.0.1.10 in sg-2.',
    ]);
    const { additions, isPathOpen } = selectAdditions(evidence);
    const aclKeys = additions.flatMap(({ change }) =>
      change.kind === 'add-acl-rule' ? `${change.egress} ${change.number}` : [],
    );
    expect([aclKeys.length, new Set(aclKeys).size, isPathOpen]).toEqual([6, 6, true]);
  });
});

describe('the rule label', () => {
  const label = { user: 'alice', createdAt: NOW, expiresAt: NOW + 3_600_000 };

  test('is parsed from its description and its tags', () => {
    const description = 'sshwhy: added by alice at 2027-01-01T00:00:00Z until 2027-01-01T01:00:00Z';
    expect(formatRuleDescription(label)).toBe(description);
    expect(parseRuleDescription(description)).toEqual(label);
    expect(parseRuleTags(buildRuleTags({ ...label, fixId: 'a1' }))).toEqual({ ...label, fixId: 'a1' });
  });

  test.each(['', 'CORP\\Zoë "x" until 2020-01-01T00:00:00Z', 'a'.repeat(300)])('is valid for user name %#', (user) => {
    const description = formatRuleDescription({ ...label, user });
    expect(description).toMatch(/^[\w .:@-]{1,255}$/);
    expect(parseRuleDescription(description)?.expiresAt).toBe(label.expiresAt);
  });

  test('never expires early, and not at all with a malformed time', () => {
    expect(parseRuleTags(buildRuleTags({ ...label, expiresAt: NOW + 1 }))?.expiresAt).toBe(NOW + 1000);
    const tags = [...buildRuleTags({ user: 'alice' }), { Key: 'sshwhy:expires-at', Value: '1' }];
    expect(parseRuleTags(tags)).toEqual({ user: 'alice' });
  });

  test('is absent from other rules', () => {
    expect([undefined, 'office', 'not sshwhy: added by alice'].map(parseRuleDescription)).toEqual([
      undefined,
      undefined,
      undefined,
    ]);
    expect(parseRuleTags([{ Key: 'Name', Value: 'alice' }])).toBeUndefined();
  });
});
