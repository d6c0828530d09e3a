import { expect, test } from 'vitest';
import { diagnose } from '../../../src/rules/index.ts';
import { buildHealthyEvidence } from '../../support/evidence.ts';

function buildDeclaration(address: string, overrides = {}) {
  const location = { file: 'main.tf', line: 3 };
  return { type: address.split('.')[0], location, module: '', idExpression: `${address}.id`, ...overrides };
}

function getFirstFix(declarations: object, mutate: (network: any) => unknown, blockNames: string[] = []) {
  const [finding] = diagnose({
    ...buildHealthyEvidence(mutate),
    iac: { declarations, terraform: { blockNames } } as any,
  }).findings;
  return { resource: finding!.resource, ...finding!.fix };
}

const clearIngress = (network: any) => (network.securityGroups.items['sg-1'].ingress = []);
const declareSecurityGroup = (overrides = {}) => ({ 'sg-1': buildDeclaration('aws_security_group.web', overrides) });

test.each([
  [
    'inline',
    /^# Add to aws_security_group\.web \(main\.tf:3\):\ningress \{\n.*cidr_blocks = \["203\.0\.113\.7\/32"\]\n\}$/s,
  ],
  ['aws_security_group_rule', /^# Add to main\.tf:\nresource "aws_security_group_rule" "web_ssh_from_203_0_113_7" /],
  [
    'aws_vpc_security_group_rule',
    /"aws_vpc_security_group_ingress_rule".*security_group_id = aws_security_group\.web\.id/s,
  ],
])('adds a rule in the existing style %s, and gives no command', (ruleStyle, expectedPattern) => {
  expect(getFirstFix(declareSecurityGroup({ ruleStyle }), clearIngress)).toMatchObject({
    terraform: expect.stringMatching(expectedPattern),
    commands: [],
    verified: true,
  });
});

test('avoids a block name that is in use', () => {
  const existingNames = ['aws_security_group_rule.web_ssh_from_203_0_113_7'];
  expect(
    getFirstFix(declareSecurityGroup({ ruleStyle: 'aws_security_group_rule' }), clearIngress, existingNames).terraform,
  ).toContain('_113_7_2"');
});

test('gives a command for a security group that the configuration does not manage', () => {
  expect(getFirstFix({}, clearIngress).commands).toHaveLength(1);
});

test('does not edit a downloaded module, and does not verify that fix', () => {
  const location = { file: '.terraform/modules/sg/main.tf', line: 1 };
  expect(
    getFirstFix(
      declareSecurityGroup({ ruleStyle: 'inline', module: 'module.sg', location, isReadOnly: true }),
      clearIngress,
    ),
  ).toMatchObject({
    terraform: expect.stringContaining('module.sg is downloaded and cannot be edited'),
    verified: false,
  });
});

test("keeps the existing rules when adopting a VPC's default security group", () => {
  const implicitDeclaration = buildDeclaration('aws_vpc.main', {
    idExpression: 'aws_vpc.main.default_security_group_id',
    isImplicit: true,
  });
  const fix = getFirstFix({ 'sg-1': implicitDeclaration, 'i-1': buildDeclaration('aws_instance.web') }, clearIngress);
  expect(fix.resource).toBe('i-1');
  expect(fix.terraform).toMatch(/"aws_default_security_group".*vpc_id = aws_vpc\.main\.id.*self += true.*egress \{/s);
});

test('attaches an unattached security group that allows the port', () => {
  const declarations = {
    ...declareSecurityGroup(),
    'sg-2': buildDeclaration('aws_security_group.ssh'),
    'i-1': buildDeclaration('aws_instance.web'),
  };
  const fix = getFirstFix(declarations, (network) => {
    network.securityGroups.items['sg-2'] = { ...network.securityGroups.items['sg-1'], id: 'sg-2' };
    clearIngress(network);
  });
  expect(fix.terraform).toContain('vpc_security_group_ids = [aws_security_group.web.id, aws_security_group.ssh.id]');
  expect(fix.verified).toBe(true);
});

test('associates a subnet on the main route table with the public route table', () => {
  const declarations = {
    'subnet-1': buildDeclaration('aws_subnet.front["a"]'),
    'rtb-1': buildDeclaration('aws_route_table.public'),
  };
  const fix = getFirstFix(declarations, ({ routeTables: { items }, subnets }) => {
    items['rtb-1'].subnetIds = [];
    items['rtb-0'] = { ...items['rtb-1'], id: 'rtb-0', isMain: true, routes: items['rtb-1'].routes.slice(0, 1) };
    subnets.items['subnet-1'].routeTableId = 'rtb-0';
  });
  expect(fix).toMatchObject({ resource: 'subnet-1', verified: true });
  expect(fix.terraform).toMatch(
    /"aws_route_table_association" "front_a".*aws_subnet\.front\["a"\]\.id.*aws_route_table\.public\.id/s,
  );
});

test('sets associate_public_ip_address on a declared instance', () => {
  const fix = getFirstFix({ 'i-1': buildDeclaration('aws_instance.web') }, (network) => {
    network.interfaces.items['eni-1'].addresses[0].public = null;
  });
  expect(fix).toMatchObject({
    terraform: expect.stringContaining('associate_public_ip_address = true'),
    verified: true,
  });
});

test('does not attach a security group that allows 0.0.0.0/0', () => {
  const declarations = {
    ...declareSecurityGroup(),
    'sg-2': buildDeclaration('aws_security_group.ssh'),
    'i-1': buildDeclaration('aws_instance.web'),
  };
  const fix = getFirstFix(declarations, ({ securityGroups: { items } }) => {
    items['sg-2'] = { ...structuredClone(items['sg-1']), id: 'sg-2' };
    items['sg-2'].ingress[0].peer.cidr = '0.0.0.0/0';
    items['sg-1'].ingress = [];
  });
  expect(fix.terraform).toContain('cidr_blocks = ["203.0.113.7/32"]');
});

test('gives different rule names to two network ACLs with the same block name', () => {
  const standalone = { ruleStyle: 'aws_network_acl_rule' };
  const getRuleName = (aclAddress: string, otherAclAddress: string) => {
    const declarations = {
      'acl-1': buildDeclaration(aclAddress, standalone),
      'acl-2': buildDeclaration(otherAclAddress, standalone),
    };
    const { terraform } = getFirstFix(declarations, ({ acls: { items } }) => {
      items['acl-1'].outbound = [];
      items['acl-2'] = { ...items['acl-1'], id: 'acl-2' };
    });
    return /^resource \S+ "(.*)"/m.exec(terraform!)![1];
  };
  expect(getRuleName('aws_network_acl.a', 'aws_network_acl.b')).toBe('a_ssh_out_100');
  expect(getRuleName('aws_network_acl.a', 'data.aws_network_acl.a')).toBe('aws_network_acl_a_ssh_out_100');
  expect(getRuleName('data.aws_network_acl.a', 'aws_network_acl.a')).toBe('data_aws_network_acl_a_ssh_out_100');
});
