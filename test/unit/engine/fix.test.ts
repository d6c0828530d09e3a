import { split } from 'shlex';
import { expect, test } from 'vitest';
import { buildFixes } from '../../../src/engine/fix/index.ts';
import { createRuleContext } from '../../../src/engine/rule-context.ts';
import { toHclString } from '../../../src/model/hcl-string.ts';
import { diagnose, RULES } from '../../../src/rules/index.ts';
import { predictPath } from '../../../src/rules/network/index.ts';
import { buildHealthyEvidence, NOW } from '../../support/evidence.ts';
import {
  buildAclAllowRule,
  buildCidrPeer,
  buildSshRules,
  buildTwoVpcEvidence,
} from '../../support/two-vpc-evidence.ts';

const clearIngress = (network: any) => {
  network.securityGroups.items['sg-1'].ingress = [];
};

test('reports that no connection was attempted for a healthy configuration', () => {
  expect(diagnose(buildHealthyEvidence())).toMatchObject({
    verdict: 'ok',
    summary: 'The configuration allows SSH; no connection was attempted.',
    targets: [{ symptom: null }],
  });
});

test('reports every blocker in path order, with fixes that work together', () => {
  const evidence = buildHealthyEvidence((network) => {
    network.securityGroups.items['sg-1']!.ingress[0]!.peer = { kind: 'cidr', cidr: '192.0.2.0/24' };
    network.interfaces.items['eni-1']!.addresses[0]!.public = null;
    network.routeTables.items['rtb-1']!.routes[1]!.state = 'blackhole';
    network.internetGateways.items = {};
    network.acls.items['acl-1']!.inbound = [];
    network.acls.items['acl-1']!.outbound = [];
  });
  const original = structuredClone(evidence);
  const errors = diagnose(evidence).findings.filter(({ severity }) => severity === 'error');
  expect(errors.map(({ layer }) => layer)).toEqual(['address', 'route', 'nacl', 'nacl', 'security-group']);
  expect(errors.map(({ fix }) => fix?.verified)).toEqual([true, true, true, true, true]);
  expect(JSON.stringify(errors.map(({ fix }) => [fix!.commands]).at(-1))).toContain('203.0.113.7/32');
  expect(evidence).toEqual(original);
});

test('verifies a route for a stopped instance that gets its public IP on start', () => {
  const { findings } = diagnose(
    buildHealthyEvidence((network: any) => {
      network.instances.items['i-1'].state = 'stopped';
      network.interfaces.items['eni-1'].addresses[0].public = null;
      network.routeTables.items['rtb-1'].routes.pop();
    }),
  );
  expect(findings.flatMap(({ fix }) => fix?.verified ?? [])).toEqual([true, true]);
});

test('does not verify a change that leaves the port blocked', () => {
  const { network, targets } = buildHealthyEvidence(clearIngress);
  const context = createRuleContext(network, targets[0]!, NOW);
  const [rawFinding] = predictPath(context).findings;
  const [change] = (rawFinding!.fix as any).changes;
  change.ports = { from: 23, to: 23 };
  expect(buildFixes(RULES, context, [rawFinding!])[0]!.verified).toBe(false);
});

test('shell-quotes the profile name', () => {
  const profile = `it's $(mine); "ok"`;
  const evidence = buildHealthyEvidence((network, target) => {
    clearIngress(network);
    target.scope!.profile = { value: profile, origin: { kind: 'flag', name: '--profile' } };
  });
  const [command] = diagnose(evidence).findings[0]!.fix!.commands;
  expect(split(command!).slice(-4)).toEqual(['--region', 'eu-west-1', '--profile', profile]);
});

test('escapes quotes and interpolation in an HCL string', () => {
  expect(toHclString('a"${b}%{c}\n')).toBe('"a\\"$${b}%%{c}\\n"');
});

const getFirstFix = (mutate: (network: any, target: any) => unknown) =>
  diagnose(buildHealthyEvidence(mutate)).findings[0]!.fix!;
const buildDenyRule = (number: number, fields = {}) => ({
  ...buildAclAllowRule('0.0.0.0/0', { from: 22, to: 22 }, number),
  action: 'deny',
  ...fields,
});

test('renumbers a network ACL rule only if it can be copied exactly', () => {
  const listFixCommands = (protocol: string) =>
    getFirstFix((network) => network.acls.items['acl-1'].inbound.push(buildDenyRule(1), buildDenyRule(2, { protocol })))
      .commands;
  expect([listFixCommands('udp').length, listFixCommands('icmp').length]).toEqual([3, 0]);
});

test.each([
  {
    name: 'a network ACL',
    ruleLimit: 19,
    addRule: (network: any, index: number) => (network.acls.items['acl-1'].inbound[index] = buildDenyRule(100 + index)),
  },
  {
    name: 'a security group',
    ruleLimit: 60,
    addRule: (network: any, index: number) =>
      ([network.securityGroups.items['sg-1'].ingress[index]] = buildSshRules(buildCidrPeer(`192.0.2.${index}/32`))),
  },
])('mentions the quota in a fix for $name at its rule limit', ({ ruleLimit, addRule }) => {
  const getImpact = (length: number) =>
    getFirstFix((network) => Array.from({ length }, (_, index) => addRule(network, index))).impact ?? '';
  expect([ruleLimit - 1, ruleLimit].map((length) => getImpact(length).includes('quota'))).toEqual([false, true]);
});

test("references the caller's security group unless it is the default group", () => {
  const getFixSummary = (name: string) => {
    const evidence = buildTwoVpcEvidence(({ from, to }) => {
      Object.assign(from.eni, { vpcId: 'vpc-1', subnetId: 'subnet-1' });
      from.sg.name = name;
      to.sg.ingress = [];
    });
    return diagnose(evidence).findings[0]!.fix!.summary;
  };
  expect(['bastion', 'default'].map(getFixSummary)).toEqual([
    'Allow TCP 22 from sg-2 in sg-1.',
    'Allow TCP 22 from 10.2.1.10/32 in sg-1.',
  ]);
});

test("a NAT gateway's subnet is excluded from Block Public Access for outbound connections only", () => {
  const evidence = buildTwoVpcEvidence(({ from, to, network, target }) => {
    target.destination.kind = 'public';
    to.sg.ingress = buildSshRules(buildCidrPeer('198.51.100.9/32'));
    const address = { ip: '198.51.100.9', isElastic: true };
    network.natGateways.items['nat-1'] = { id: 'nat-1', subnetId: 'subnet-a2', public: address };
    from.rtb.routes[1].target = { kind: 'nat-gateway', id: 'nat-1' };
    from.attachmentSubnet.publicAccessBlock = { mode: 'block-bidirectional' };
  });
  expect(diagnose(evidence).findings[0]!.fix).toMatchObject({
    commands: [expect.stringContaining('subnet-a2 --internet-gateway-exclusion-mode allow-egress')],
    verified: true,
  });
});
