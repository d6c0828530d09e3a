import { expect, test } from 'vitest';
import { buildFixes } from '../../../../src/engine/fix/index.ts';
import { createRuleContext } from '../../../../src/engine/rule-context.ts';
import { diagnose, RULES } from '../../../../src/rules/index.ts';
import { applyNarrowing } from '../../../../src/rules/network/exposure/narrowing.ts';
import { predictPath } from '../../../../src/rules/network/index.ts';
import { evaluateInternetEgress } from '../../../../src/rules/network/internet-egress.ts';
import { ALL_PORTS, buildHealthyEvidence, NOW } from '../../../support/evidence.ts';
import { buildAclAllowRule, buildCidrPeer, buildSshRules } from '../../../support/two-vpc-evidence.ts';

type Mutator = (network: any, target: any) => unknown;

const getSecurityGroup = (network: any) => network.securityGroups.items['sg-1'];
const allowSshFromAnywhere: Mutator = (network) =>
  (getSecurityGroup(network).ingress = buildSshRules(buildCidrPeer('0.0.0.0/0')));
const removePublicIp: Mutator = (network) => (network.interfaces.items['eni-1'].addresses[0].public = null);
const removeDefaultRoute: Mutator = (network) => network.routeTables.items['rtb-1'].routes.pop();
/** Keeps the subnet public with an internet gateway route for another CIDR block. */
const removeRouteToCaller: Mutator = (network) =>
  (network.routeTables.items['rtb-1'].routes[1].destination = buildCidrPeer('192.0.2.0/24'));
const blockPublicAccess: Mutator = (network) =>
  (network.subnets.items['subnet-1'].publicAccessBlock.mode = 'block-ingress');
const detachGateway: Mutator = (network) => (network.internetGateways.items['igw-1'].vpcId = null);
const restrictAclToCaller: Mutator = (network) =>
  (network.acls.items['acl-1'].inbound = [buildAclAllowRule('203.0.113.0/24')]);

const buildEvidence = (...mutators: Mutator[]) =>
  buildHealthyEvidence((...args) => mutators.map((mutate) => mutate(...args)));
const listFixes = (...mutators: Mutator[]) =>
  diagnose(buildEvidence(...mutators)).findings.flatMap(({ fix }) => fix ?? []);
const NARROWING_COMMANDS =
  /^aws ec2 authorize.*203\.0\.113\.7\/32.*\n.*authorize.*10\.0\.0\.0\/16.*\n.*revoke.*0\.0\.0\.0\/0.* && /;

test.each([
  { name: 'a public IP', addBlocker: removePublicIp, expectedCommand: 'associate-address' },
  { name: 'a Block Public Access exclusion', addBlocker: blockPublicAccess, expectedCommand: 'exclusion' },
  { name: 'an internet gateway', addBlocker: detachGateway, expectedCommand: 'attach-internet-gateway' },
])('narrows a 0.0.0.0/0 rule before adding $name', ({ addBlocker, expectedCommand }) => {
  const [fix] = listFixes(allowSshFromAnywhere, addBlocker);
  expect(fix!.commands.join('\n')).toMatch(NARROWING_COMMANDS);
  expect(fix!.commands.at(-1)).toContain(expectedCommand);
  expect(fix).toMatchObject({ verified: true, terraform: expect.stringContaining('# Remove 0.0.0.0/0 from the rule') });
});

test.each<{ name: string; mutators: Mutator[] }>([
  { name: 'the security group is already restricted', mutators: [removePublicIp] },
  {
    name: 'the new route is for the caller only',
    mutators: [allowSshFromAnywhere, removePublicIp, removeRouteToCaller],
  },
  {
    name: 'the network ACL allows one CIDR block',
    mutators: [allowSshFromAnywhere, removePublicIp, restrictAclToCaller],
  },
  {
    name: 'the fix only starts the instance',
    mutators: [allowSshFromAnywhere, (network) => (network.instances.items['i-1'].state = 'stopped')],
  },
])('revokes no rule when $name', ({ mutators }) => {
  const fixes = listFixes(...mutators);
  expect(fixes[0]!.verified).toBe(true);
  expect(JSON.stringify(fixes)).not.toContain('revoke');
});

test.each<{ name: string; mutate: Mutator }>([
  {
    name: 'the open rule covers all traffic',
    mutate: (network) =>
      (getSecurityGroup(network).ingress[0] = { protocol: 'all', ports: ALL_PORTS, peer: buildCidrPeer('0.0.0.0/0') }),
  },
  {
    name: 'two /1 rules cover the internet',
    mutate: (network) =>
      (getSecurityGroup(network).ingress = [
        ...buildSshRules(buildCidrPeer('0.0.0.0/1')),
        ...buildSshRules(buildCidrPeer('128.0.0.0/1')),
      ]),
  },
  { name: "the caller's IP is unknown", mutate: (_, target) => (target.source = { missing: 'offline' }) },
])('gives no commands when $name', ({ mutate }) => {
  const summary = expect.stringContaining('narrow that rule first');
  expect(listFixes(allowSshFromAnywhere, removePublicIp, mutate)).toEqual([{ summary, commands: [], verified: false }]);
});

test('narrows the security group of another instance in the affected subnet', () => {
  const [fix] = listFixes(blockPublicAccess, (network) => {
    const { instances, interfaces, securityGroups } = network;
    securityGroups.items['sg-2'] = {
      ...getSecurityGroup(network),
      id: 'sg-2',
      ingress: buildSshRules(buildCidrPeer('0.0.0.0/0')),
    };
    interfaces.items['eni-2'] = {
      ...interfaces.items['eni-1'],
      id: 'eni-2',
      instanceId: 'i-2',
      securityGroupIds: ['sg-2'],
    };
    instances.items['i-2'] = { ...instances.items['i-1'], id: 'i-2', interfaceIds: ['eni-2'] };
  });
  expect(fix!.commands.at(-1)).toMatch(/^aws ec2 revoke-security-group-ingress --group-id sg-2 /);
});

test('narrows the rule before adding a public IP to one of two identical interfaces', () => {
  const [fix] = listFixes(allowSshFromAnywhere, removePublicIp, ({ instances, interfaces }) => {
    interfaces.items['eni-2'] = { ...interfaces.items['eni-1'], id: 'eni-2', deviceIndex: 1 };
    instances.items['i-1'].interfaceIds.push('eni-2');
  });
  expect(fix!.commands.join('\n')).toMatch(NARROWING_COMMANDS);
});

test('makes a later fix refer to the narrowing in the first fix', () => {
  const [firstFix, secondFix] = listFixes(allowSshFromAnywhere, removePublicIp, blockPublicAccess);
  expect(firstFix!.commands.join('\n')).toMatch(NARROWING_COMMANDS);
  expect(secondFix!.summary).toContain('first narrow port 22 of sg-1, as the fix for no-public-address does');
});

test('gives no commands for an exclusion that would expose a caller in another VPC', () => {
  const fixes = listFixes((network, target) => {
    const { instances, interfaces, securityGroups, subnets } = network;
    const addresses = [{ privateIp: '10.1.1.10', isPrimary: true, public: { ip: '203.0.113.7', isElastic: true } }];
    const placement = { vpcId: 'vpc-2', subnetId: 'subnet-2', securityGroupIds: ['sg-2'], addresses };
    const publicAccessBlock = { mode: 'block-bidirectional' };
    subnets.items['subnet-2'] = { ...subnets.items['subnet-1'], id: 'subnet-2', vpcId: 'vpc-2', publicAccessBlock };
    securityGroups.items['sg-2'] = {
      ...getSecurityGroup(network),
      id: 'sg-2',
      ingress: buildSshRules(buildCidrPeer('0.0.0.0/0')),
    };
    interfaces.items['eni-2'] = { ...interfaces.items['eni-1'], id: 'eni-2', instanceId: 'i-2', ...placement };
    instances.items['i-2'] = { ...instances.items['i-1'], id: 'i-2', interfaceIds: ['eni-2'] };
    target.source.value = { kind: 'instance', instanceId: 'i-2' };
  });
  const summary = expect.stringContaining('port 22 of sg-2 allows any source');
  expect(fixes).toEqual([{ summary, commands: [], verified: false }]);
});

test.each([
  { cidrBlocks: ['203.0.113.0/24'], expectedSummary: 'Attach aws_security_group.ssh' },
  { cidrBlocks: ['0.0.0.0/0'], expectedSummary: 'Allow TCP 22 from 203.0.113.7/32' },
  { cidrBlocks: ['0.0.0.0/1', '128.0.0.0/1'], expectedSummary: 'Allow TCP 22 from 203.0.113.7/32' },
])(
  'suggests $expectedSummary when an unattached security group allows $cidrBlocks',
  ({ cidrBlocks, expectedSummary }) => {
    const id = 'aws_security_group.ssh';
    const { network, targets } = buildEvidence((network) => {
      network.securityGroups.items[id] = {
        ...getSecurityGroup(network),
        id,
        ingress: cidrBlocks.flatMap((cidrBlock) => buildSshRules(buildCidrPeer(cidrBlock))),
      };
      getSecurityGroup(network).ingress = [];
    });
    const buildDeclaration = (type: string) => ({
      type,
      module: '',
      idExpression: `${type}.it.id`,
      location: { file: 'main.tf', line: 1 },
    });
    const iac: any = {
      declarations: { 'i-1': buildDeclaration('aws_instance'), [id]: buildDeclaration('aws_security_group') },
    };
    expect(predictPath(createRuleContext(network, targets[0]!, NOW, iac)).findings[0]!.fix!.summary).toContain(
      expectedSummary,
    );
  },
);

test('narrows rules in a scan, and does not report SSH as open behind a restrictive network ACL', () => {
  const listScanFindings = (...mutators: Mutator[]) =>
    diagnose({ ...buildEvidence(allowSshFromAnywhere, ...mutators), fleet: { regions: [], skippedScopes: [] } })
      .findings;
  expect(listScanFindings(removePublicIp)[0]!.fix!.commands.join('\n')).toMatch(NARROWING_COMMANDS);
  expect(listScanFindings(restrictAclToCaller).map(({ code }) => code)).toEqual(['group-open-to-world']);
  const denyRule = { ...buildAclAllowRule('192.0.2.0/24', ALL_PORTS, 1), action: 'deny' };
  const [finding] = listScanFindings((network) => network.acls.items['acl-1'].inbound.push(denyRule));
  expect(finding!.code).toBe('ssh-open-to-world');
});

function evaluateDownload(...mutators: Mutator[]) {
  const { network, targets } = buildEvidence(...mutators);
  const context = createRuleContext(network, targets[0]!, NOW);
  return {
    context,
    rawFindings: evaluateInternetEgress(context, [{ label: 'curl', location: { file: 'boot.sh', line: 2 } }]),
  };
}

const addBlackholeRoutes: Mutator = (network) => {
  const target = { kind: 'appliance', id: 'eni-gone' };
  const routes = ['0.0.0.0/1', '128.0.0.0/1'].map((cidrBlock) => ({
    destination: buildCidrPeer(cidrBlock),
    target,
    state: 'blackhole',
  }));
  network.routeTables.items['rtb-1'].routes.push(...routes);
};

test.each([
  { name: 'the whole internet', addBlocker: removeDefaultRoute },
  { name: 'each half of the internet', addBlocker: addBlackholeRoutes },
])('narrows a 0.0.0.0/0 rule before adding an outbound route to $name', ({ addBlocker }) => {
  const { context, rawFindings } = evaluateDownload(allowSshFromAnywhere, addBlocker);
  const [fix] = buildFixes(RULES, context, applyNarrowing(context, rawFindings));
  expect([fix!.verified, fix!.commands.join('\n')]).toEqual([true, expect.stringMatching(NARROWING_COMMANDS)]);
});

test('lists both blocked web ports in one sentence', () => {
  const { rawFindings } = evaluateDownload((network) => (getSecurityGroup(network).egress = []));
  expect(rawFindings[0]!.message.match(/TCP [\d, ]*\d/g)).toEqual(['TCP 80, 443']);
});

const DENIED = { missing: 'it was denied', iamAction: 'ec2:DescribeSecurityGroups' };
const denySecurityGroupRead: Mutator = (network) => (network.securityGroups = { items: {}, missingReason: DENIED });
const clearAclRules: Mutator = (network) => Object.assign(network.acls.items['acl-1'], { inbound: [], outbound: [] });
const UNREAD_INSTANCES_WARNING = 'any public instance there that sshwhy did not read';

test.each<{ name: string; mutate: Mutator; expectedLabel: string }>([
  { name: 'reading security groups is denied', mutate: denySecurityGroupRead, expectedLabel: 'sg-1' },
  {
    name: "a rule's source is unknown",
    mutate: (network) => getSecurityGroup(network).ingress.push(...buildSshRules(DENIED as any)),
    expectedLabel: 'sg-1',
  },
  {
    name: 'a prefix list was not read',
    mutate: (network) => getSecurityGroup(network).ingress.push(...buildSshRules({ kind: 'prefix-list', id: 'pl-1' })),
    expectedLabel: 'sg-1',
  },
  {
    name: 'the ports of a 0.0.0.0/0 rule are unknown',
    mutate: (network) =>
      getSecurityGroup(network).ingress.push({ protocol: 'tcp', ports: DENIED, peer: buildCidrPeer('0.0.0.0/0') }),
    expectedLabel: 'sg-1',
  },
  {
    name: "the interface's security groups are unknown",
    mutate: (network) => (network.interfaces.items['eni-1'].securityGroupIds = DENIED),
    expectedLabel: 'the security groups of eni-1',
  },
])('gives no commands for a fix that could expose SSH when $name', ({ mutate, expectedLabel }) => {
  for (const addBlocker of [removePublicIp, blockPublicAccess, detachGateway]) {
    const { summary, commands } = listFixes(addBlocker, mutate)[0]!;
    expect([summary, commands]).toEqual([
      expect.stringContaining(`Check ${expectedLabel} first: some rules could not be read`),
      [],
    ]);
  }
});

test('adds no exposure warning for an unknown rule on another port', () => {
  const httpsRule = { protocol: 'tcp', ports: { from: 443, to: 443 }, peer: DENIED };
  expect(
    listFixes(removePublicIp, (network) => getSecurityGroup(network).ingress.push(httpsRule))[0]!.summary,
  ).not.toContain('SSH to the internet');
});

test('limits new routes and network ACL rules to the caller when security groups cannot be read', () => {
  const fixes = listFixes(denySecurityGroupRead, removePublicIp, removeRouteToCaller, clearAclRules);
  expect(JSON.stringify(fixes.map(({ commands }) => commands)).match(/[\d.]+\/\d+/g)).toEqual(
    Array(3).fill('203.0.113.7/32'),
  );
  expect(fixes.map(({ summary }) => summary).join()).not.toContain('SSH to the internet');
});

test.each<{ name: string; mutators: Mutator[] }>([
  { name: 'a Block Public Access exclusion', mutators: [blockPublicAccess] },
  { name: 'an internet gateway', mutators: [detachGateway] },
])('warns that $name also exposes unread instances', ({ mutators }) => {
  const fixes = listFixes(...mutators);
  expect(fixes.length).toBeGreaterThan(0);
  for (const { summary } of fixes) expect(summary).toContain(UNREAD_INSTANCES_WARNING);
});

test.each(['0.0.0.0/0', '52.0.0.0/8'])('gives no route or network ACL commands for source %s', (cidrBlock) => {
  const setSource: Mutator = (_, target) => (target.source.value = buildCidrPeer(cidrBlock));
  expect(
    listFixes(denySecurityGroupRead, removeDefaultRoute, clearAclRules, setSource).map(({ commands }) => commands),
  ).toEqual([[], [], []]);
});

test('warns about unread instances in an outbound fix that also opens the SSH port', () => {
  const listFixSummaries = (...mutators: Mutator[]) => {
    const { context, rawFindings } = evaluateDownload(...mutators);
    return applyNarrowing(context, rawFindings).map(({ fix }) => fix!.summary);
  };
  expect(listFixSummaries(removeDefaultRoute)).toEqual([expect.stringContaining(UNREAD_INSTANCES_WARNING)]);
  expect(listFixSummaries(clearAclRules)).toEqual([expect.not.stringContaining('SSH to the internet')]);
  const useEphemeralPort: Mutator = (_, target) => (target.port.value = 50022);
  expect(listFixSummaries(clearAclRules, useEphemeralPort)).toEqual([
    expect.stringContaining(UNREAD_INSTANCES_WARNING),
  ]);
});
