import { describe, expect, it } from 'vitest';
import { selectRules } from '../../../../src/engine/rule.ts';
import { isMissing } from '../../../../src/model/fact.ts';
import { createEmptyNetwork } from '../../../../src/model/network.ts';
import { RULES } from '../../../../src/rules/index.ts';
import { buildAwsModel } from '../../../../src/sources/terraform/aws/index.ts';
import { EMPTY_LOOKUP_RESULTS } from '../../../../src/sources/terraform/aws/model.ts';
import { listSshConnections } from '../../../../src/sources/terraform/connection-settings.ts';
import { evaluateTerraformFiles } from '../../../support/terraform.ts';

/** Expands one-line blocks to valid HCL: each semicolon, and the space inside each brace, becomes a line break. */
const expandHcl = (text) => text.replace(/;/g, '\n').replace(/\{ /g, '{\n').replace(/ \}/g, '\n}');
const BASE_CONFIGURATION = `
provider "aws" { region = "eu-west-1" }
variable "unset" {}
resource "aws_vpc" "v" { cidr_block = "10.0.0.0/16" }
resource "aws_internet_gateway" "g" { vpc_id = aws_vpc.v.id }
resource "aws_subnet" "s" { vpc_id = aws_vpc.v.id; cidr_block = "10.0.1.0/24"; map_public_ip_on_launch = true }
resource "aws_security_group" "a" { name = "a"; vpc_id = aws_vpc.v.id }
`;
const buildInstance = (body = '') => `resource "aws_instance" "i" { subnet_id = aws_subnet.s.id; ${body} }\n`;
const INSTANCE_WITH_SECURITY_GROUP = buildInstance('vpc_security_group_ids = [aws_security_group.a.id]');
const SSH_PORT_ARGUMENTS = 'protocol = "tcp"; from_port = 22; to_port = 22';
const buildIngressRule = (body) =>
  `resource "aws_security_group_rule" "r" { type = "ingress"; ${SSH_PORT_ARGUMENTS}; ${body} }\n`;
const PUBLIC_INGRESS_ARGUMENTS = 'security_group_id = aws_security_group.a.id; cidr_blocks = ["0.0.0.0/0"]';

/** Builds the AWS model of `text`, and returns it with the network resources of `aws_instance.i`. */
async function buildModel(text, lookupResults = EMPTY_LOOKUP_RESULTS, request = {}) {
  const configuration = await evaluateTerraformFiles(
    { 'main.tf': expandHcl(`${BASE_CONFIGURATION}${text}\n`) },
    request,
  );
  const aws = buildAwsModel(configuration, lookupResults);
  const { network } = aws;
  const nic = network.interfaces.items[network.instances.items['aws_instance.i'].interfaceIds[0]];
  const subnet = network.subnets.items[nic.subnetId];
  return {
    ...aws,
    connections: listSshConnections(configuration),
    nic,
    subnet,
    table: network.routeTables.items[subnet?.routeTableId],
    acl: network.acls.items[subnet?.aclId],
    securityGroup: network.securityGroups.items[nic.securityGroupIds[0]],
    findResource: (address) => configuration.findResource(address),
    resolveInputHost: () => aws.resolveHost(configuration.findResource('terraform_data.h').get('input')),
  };
}

describe('a new VPC', () => {
  it('has a local route, a network ACL that allows all traffic and a self-referencing security group', async () => {
    const { table, acl, securityGroup, declarations } = await buildModel(buildInstance());
    expect(table).toMatchObject({ id: 'aws_vpc.v.main_route_table_id', routes: [{ target: { kind: 'local' } }] });
    expect(acl.inbound).toMatchObject([{ number: 100, action: 'allow', cidr: '0.0.0.0/0' }]);
    expect(securityGroup.ingress).toMatchObject([{ peer: { kind: 'group', id: securityGroup.id } }]);
    expect(declarations[table.id].idExpression).toBe('aws_vpc.v.main_route_table_id');
    expect(declarations[table.id].isImplicit).toBe(true);
  });

  it('uses the rules of the aws_default_* resources instead of the default rules', async () => {
    const { acl, securityGroup, table } = await buildModel(`${buildInstance()}
      resource "aws_default_network_acl" "d" { default_network_acl_id = aws_vpc.v.default_network_acl_id }
      resource "aws_default_security_group" "d" { vpc_id = aws_vpc.v.id }
      resource "aws_default_route_table" "d" { default_route_table_id = aws_vpc.v.default_route_table_id }
      resource "aws_route" "r" { route_table_id = aws_vpc.v.main_route_table_id; destination_cidr_block = "0.0.0.0/0"; gateway_id = aws_internet_gateway.g.id }`);
    expect(acl).toMatchObject({ id: 'aws_default_network_acl.d', inbound: [], outbound: [] });
    expect(securityGroup).toMatchObject({ id: 'aws_default_security_group.d', ingress: [] });
    expect(table.routes.map(({ target }) => target.kind)).toEqual(['local', 'internet-gateway']);
  });

  it('uses the route table of aws_main_route_table_association as its main route table', async () => {
    const { table } = await buildModel(`${buildInstance()}
      resource "aws_route_table" "t" { vpc_id = aws_vpc.v.id }
      resource "aws_main_route_table_association" "m" { vpc_id = aws_vpc.v.id; route_table_id = aws_route_table.t.id }`);
    expect(table).toMatchObject({ id: 'aws_route_table.t', isMain: true });
  });

  it.each([
    ['', 'block-bidirectional'],
    ['allow-egress', 'block-ingress'],
    ['allow-bidirectional', 'off'],
  ])('applies the Block Public Access exclusion "%s"', async (exclusion, mode) => {
    const { subnet } = await buildModel(`${buildInstance()}
      resource "aws_vpc_block_public_access_options" "o" { internet_gateway_block_mode = "block-bidirectional" }
      resource "aws_vpc_block_public_access_exclusion" "e" { count = ${exclusion ? 1 : 0}; vpc_id = aws_vpc.v.id; internet_gateway_exclusion_mode = "${exclusion}" }`);
    expect(subnet.publicAccessBlock).toEqual({ mode });
  });
});

describe('security group rules', () => {
  it('are read from both rule resource types, and include no default egress rule', async () => {
    const { securityGroup, network } =
      await buildModel(`${INSTANCE_WITH_SECURITY_GROUP}${buildIngressRule('security_group_id = aws_security_group.a.id; self = true')}
      resource "aws_ec2_managed_prefix_list" "p" { entry { cidr = "192.0.2.0/24" } }
      resource "aws_ec2_managed_prefix_list_entry" "e" { prefix_list_id = aws_ec2_managed_prefix_list.p.id; cidr = "198.51.100.0/24" }
      resource "aws_vpc_security_group_ingress_rule" "n" { security_group_id = aws_security_group.a.id; ip_protocol = -1; prefix_list_id = aws_ec2_managed_prefix_list.p.id }`);
    expect(securityGroup.ingress).toMatchObject([
      { protocol: 'tcp', peer: { kind: 'group', id: 'aws_security_group.a' } },
      { protocol: 'all', peer: { kind: 'prefix-list' } },
    ]);
    expect(securityGroup.egress).toEqual([]);
    expect(network.prefixLists.items['aws_ec2_managed_prefix_list.p'].cidrs).toEqual([
      '192.0.2.0/24',
      '198.51.100.0/24',
    ]);
  });

  it.each([
    {
      name: 'an unknown count',
      configuration: buildIngressRule(`count = var.unset; ${PUBLIC_INGRESS_ARGUMENTS}`),
      expectedUnknownCount: 1,
    },
    {
      name: 'an unknown security_group_id that may refer to the group',
      configuration: buildIngressRule(
        'security_group_id = var.unset ? aws_security_group.a.id : "sg-1"; cidr_blocks = ["0.0.0.0/0"]',
      ),
      expectedUnknownCount: 1,
    },
    {
      name: 'an unknown security_group_id that cannot refer to the group',
      configuration: buildIngressRule('security_group_id = var.unset; cidr_blocks = ["0.0.0.0/0"]'),
      expectedUnknownCount: 0,
    },
    {
      name: "an unread module that receives the group's ID",
      configuration: 'module "m" { source = "a/b/aws"; ids = [aws_security_group.a.id] }',
      expectedUnknownCount: 1,
    },
    {
      name: "an unread module that does not receive the group's ID",
      configuration: 'module "m" { source = "a/b/aws"; vpc = aws_vpc.v.id }',
      expectedUnknownCount: 0,
    },
  ])('include $expectedUnknownCount unknown rules for $name', async ({ configuration, expectedUnknownCount }) => {
    const { securityGroup } = await buildModel(INSTANCE_WITH_SECURITY_GROUP + configuration);
    expect(securityGroup.ingress.map(({ peer }) => isMissing(peer))).toEqual(Array(expectedUnknownCount).fill(true));
  });

  it('are added to the rules of an existing security group', async () => {
    const text =
      buildInstance('vpc_security_group_ids = ["sg-1"]') +
      buildIngressRule('security_group_id = "sg-1"; cidr_blocks = ["192.0.2.1/32"]');
    const offline = await buildModel(text);
    expect(offline.securityGroup.ingress.map(({ peer }) => isMissing(peer))).toEqual([true, false]);
    expect(offline.lookupRequests).toContainEqual(expect.objectContaining({ kind: 'security-group', id: 'sg-1' }));
    const network = createEmptyNetwork();
    network.securityGroups.items['sg-1'] = { id: 'sg-1', vpcId: 'vpc-1', ingress: [], egress: [] };
    const online = await buildModel(text, { ...EMPTY_LOOKUP_RESULTS, network });
    expect(online.securityGroup.ingress).toMatchObject([{ peer: { cidr: '192.0.2.1/32' } }]);
    expect(network.securityGroups.items['sg-1'].ingress).toEqual([]);
  });

  it('are matched to their security group by its ID in the state', async () => {
    const suppliers = [
      ({ address }, name) => (address === 'aws_security_group.a' && name === 'id' ? 'sg-1' : undefined),
    ];
    const { securityGroup } = await buildModel(
      INSTANCE_WITH_SECURITY_GROUP + buildIngressRule(PUBLIC_INGRESS_ARGUMENTS),
      EMPTY_LOOKUP_RESULTS,
      { suppliers },
    );
    expect(securityGroup).toMatchObject({ id: 'aws_security_group.a', ingress: [{ peer: { cidr: '0.0.0.0/0' } }] });
  });
});

describe('instances', () => {
  it('inherit unset arguments from their launch template', async () => {
    const { nic, network } = await buildModel(`
      resource "aws_launch_template" "t" { key_name = "k"; image_id = "resolve:ssm:/aws/service/debian/release/12/latest/amd64"; network_interfaces { subnet_id = aws_subnet.s.id; associate_public_ip_address = "false"; security_groups = [aws_security_group.a.id] } }
      resource "aws_instance" "i" { launch_template { id = aws_launch_template.t.id } }`);
    expect(nic).toMatchObject({
      subnetId: 'aws_subnet.s',
      securityGroupIds: ['aws_security_group.a'],
      addresses: [{ public: null }],
    });
    expect(network.instances.items['aws_instance.i']).toMatchObject({
      keyName: 'k',
      image: { name: expect.stringMatching(/^debian-/) },
    });
  });

  it.each([
    ['', false],
    ['version = "1"', false],
    ['version = "2"', true],
    ['version = "$Latest"', true],
    ['version = aws_launch_template.t.latest_version', true],
  ])('inherit from an existing launch template only at its latest version: %s', async (version, isKnown) => {
    const templateState = { id: 'lt-1', default_version: 1, latest_version: 2 };
    const suppliers = [({ type }, name) => (type === 'aws_launch_template' ? templateState[name] : undefined)];
    const text = `resource "aws_launch_template" "t" { key_name = "k" }
      ${buildInstance(`launch_template { id = aws_launch_template.t.id; ${version} }`)}`;
    const { network } = await buildModel(text, EMPTY_LOOKUP_RESULTS, { suppliers });
    expect(network.instances.items['aws_instance.i'].keyName).toEqual(
      isKnown ? 'k' : { missing: expect.stringContaining('earlier version') },
    );
  });

  it("get a public IP in an aws_default_subnet, regardless of the subnet's previous setting", async () => {
    const network = createEmptyNetwork();
    network.subnets.items['subnet-1'] = {
      id: 'subnet-1',
      zone: 'a',
      vpcId: 'vpc-1',
      aclId: 'acl-1',
      routeTableId: 'rtb-1',
    };
    const { nic } = await buildModel(
      `resource "aws_default_subnet" "d" { availability_zone = "a" }
      resource "aws_instance" "i" { subnet_id = aws_default_subnet.d.id }`,
      {
        ...EMPTY_LOOKUP_RESULTS,
        network,
        launchDefaults: { 'subnet-1': { publicIp: false, ipv6: false } },
        getRegionDefaults: () => ({ defaultVpc: { id: 'vpc-1', subnetIds: ['subnet-1'] } }),
      },
    );
    expect(nic.addresses[0].public).toMatchObject({ isElastic: false });
  });

  it('get an auto-assigned public IP only when they launch with one network interface', async () => {
    const interfaces = `resource "aws_network_interface" "n" { count = 2; subnet_id = aws_subnet.s.id }\n`;
    const buildAttachment = (index) =>
      `network_interface { device_index = ${index}; network_interface_id = aws_network_interface.n[${index}].id }`;
    const singleInterface = await buildModel(`${interfaces}resource "aws_instance" "i" { ${buildAttachment(0)} }`);
    const twoInterfaces = await buildModel(
      `${interfaces}resource "aws_instance" "i" { ${buildAttachment(0)}; ${buildAttachment(1)} }`,
    );
    expect(singleInterface.nic).toMatchObject({
      id: 'aws_network_interface.n[0]',
      addresses: [{ public: { isElastic: false } }],
    });
    expect(twoInterfaces.nic.addresses[0].public).toBeNull();
  });

  it('without a subnet use the values that all default subnets share', async () => {
    const network = createEmptyNetwork();
    const subnetIds = ['subnet-1', 'subnet-2'];
    for (const id of subnetIds) {
      const commonFields = {
        vpcId: 'vpc-1',
        cidr: '172.31.0.0/20',
        routeTableId: 'rtb-1',
        publicAccessBlock: { mode: 'off' },
      };
      network.subnets.items[id] = { id, zone: id, aclId: id.replace('subnet', 'acl'), ...commonFields };
    }
    const lookupResults = {
      ...EMPTY_LOOKUP_RESULTS,
      network,
      getRegionDefaults: () => ({ defaultVpc: { id: 'vpc-1', subnetIds } }),
    };
    const { subnet } = await buildModel('resource "aws_instance" "i" {}', lookupResults);
    expect(subnet).toMatchObject({ routeTableId: 'rtb-1', aclId: { missing: expect.stringContaining('differ') } });
  });

  it('keep their own empty security group when the default VPC is unknown', async () => {
    const { securityGroup, subnet } = await buildModel(`resource "aws_security_group" "b" { name = "b" }
      resource "aws_instance" "i" { security_groups = ["b"] }`);
    expect(securityGroup).toMatchObject({ id: 'aws_security_group.b', ingress: [] });
    expect(subnet.routeTableId.missing).toContain('the default VPC');
  });

  it.each([
    { owner: '"099720109477"', pattern: '*jammy*', expectedName: 'ubuntu/images/*jammy*' },
    { owner: '"amazon"', pattern: 'al2023-ami*', expectedName: 'al2023-ami-*' },
    { owner: '"self"', pattern: '*', expectedName: undefined },
  ])('infer the AMI name from owner $owner and name filter $pattern', async ({ owner, pattern, expectedName }) => {
    const { network } = await buildModel(`${buildInstance('ami = data.aws_ami.a.id')}
      data "aws_ami" "a" { owners = [${owner}]; filter { name = "name"; values = ["${pattern}"] } }`);
    expect(network.instances.items['aws_instance.i'].image.name).toBe(expectedName);
  });
});

describe('host resolution and provisioning state', () => {
  const ELASTIC_IP = 'resource "aws_eip" "e" {}\n';
  const ELASTIC_IP_ASSOCIATION =
    'resource "aws_eip_association" "e" { allocation_id = aws_eip.e.id; instance_id = aws_instance.i.id }\n';
  const DNS_RECORD =
    'resource "aws_route53_record" "r" { name = "a.example.com"; type = "A"; records = [aws_instance.i.public_ip] }\n';

  it.each([
    {
      host: 'aws_instance.i.public_dns',
      extraHcl: '',
      expected: { destination: { kind: 'public' }, reference: { attribute: 'public_dns' } },
    },
    { host: '"10.0.1.9"', extraHcl: '', expected: { destination: { kind: 'private' } } },
    { host: 'aws_instance.i.ipv6_addresses[0]', extraHcl: '', expected: { destination: { kind: 'ipv6' } } },
    { host: 'aws_eip.e.public_ip', extraHcl: ELASTIC_IP, expected: { kind: 'unassociated' } },
    {
      host: 'aws_eip.e.public_ip',
      extraHcl: ELASTIC_IP + ELASTIC_IP_ASSOCIATION,
      expected: { instanceId: 'aws_instance.i' },
    },
    { host: 'aws_route53_record.r.fqdn', extraHcl: DNS_RECORD, expected: { instanceId: 'aws_instance.i' } },
    { host: '"A.example.com"', extraHcl: DNS_RECORD, expected: { instanceId: 'aws_instance.i' } },
    { host: '"192.0.2.1"', extraHcl: '', expected: { kind: 'other' } },
    { host: 'var.unset', extraHcl: '', expected: { kind: 'unknown' } },
  ])('resolves the host $host', async ({ host, extraHcl, expected }) => {
    const model = await buildModel(
      `${buildInstance('private_ip = "10.0.1.9"')}${extraHcl}resource "terraform_data" "h" { input = ${host} }`,
    );
    expect(model.resolveInputHost()).toMatchObject(expected);
  });

  it.each([
    [true, 'public'],
    [false, 'private'],
  ])('resolves coalesce(public_ip, private_ip) when associate_public_ip_address is %s', async (associate, kind) => {
    const { resolveHost, connections } = await buildModel(
      buildInstance(`associate_public_ip_address = ${associate}; provisioner "remote-exec" {}
        connection { host = coalesce(self.public_ip, self.private_ip) }`),
    );
    expect(resolveHost(connections[0].get('host'))).toMatchObject({ destination: { kind } });
  });

  it('omits resources that depend on the provisioned resource, and keeps unordered ones', async () => {
    const { buildProvisioningState, findResource, nic } = await buildModel(
      `${INSTANCE_WITH_SECURITY_GROUP}${buildIngressRule(PUBLIC_INGRESS_ARGUMENTS)}${ELASTIC_IP}${ELASTIC_IP_ASSOCIATION}resource "terraform_data" "h" {}`,
    );
    const provisioningState = buildProvisioningState(findResource('aws_instance.i'), 'create', ['aws_instance.i']);
    expect(provisioningState.absentResources.map(({ address }) => address)).toEqual(['aws_eip_association.e']);
    expect(nic.addresses[0].public.isElastic).toBe(true);
    expect(provisioningState.network.interfaces.items[nic.id].addresses[0].public.isElastic).toBe(false);
    expect(buildProvisioningState(findResource('terraform_data.h'), 'create', ['aws_instance.i'])).toBeUndefined();
  });
});

describe('misconfigurations', () => {
  const buildInlineRuleConfiguration = (
    direction,
    extraHcl = '',
  ) => `resource "aws_security_group" "b" { vpc_id = aws_vpc.v.id; ${direction} { ${SSH_PORT_ARGUMENTS}; self = true }; ${extraHcl} }
    ${buildInstance('vpc_security_group_ids = [aws_security_group.b.id]')}${buildIngressRule('security_group_id = aws_security_group.b.id; self = true')}`;
  const buildInstanceWithGroup = (body) =>
    `resource "aws_security_group" "b" { ${body} }\n${buildInstance('vpc_security_group_ids = [aws_security_group.b.id]')}`;

  it.each([
    {
      name: 'inline and standalone ingress',
      configuration: buildInlineRuleConfiguration('ingress'),
      expectedFindings: ['warning inline-and-standalone-rules'],
    },
    {
      name: 'inline egress and standalone ingress',
      configuration: buildInlineRuleConfiguration('egress'),
      expectedFindings: [],
    },
    {
      name: 'inline rules in ignore_changes',
      configuration: buildInlineRuleConfiguration('ingress', 'lifecycle { ignore_changes = [ingress] }'),
      expectedFindings: [],
    },
    {
      name: 'a security group name in a VPC',
      configuration: buildInstance('security_groups = [aws_security_group.a.name]'),
      expectedFindings: ['error group-name-for-id'],
    },
    {
      name: 'a security group ID in security_groups',
      configuration: buildInstance('security_groups = [aws_security_group.a.id]'),
      expectedFindings: ['warning group-id-for-name'],
    },
    {
      name: 'unknown security groups',
      configuration: buildInstance('security_groups = var.unset'),
      expectedFindings: [],
    },
    {
      name: 'a security group in the default VPC',
      configuration: buildInstanceWithGroup('name = "b"'),
      expectedFindings: ['error group-in-other-vpc'],
    },
    {
      name: 'a security group in an unknown VPC',
      configuration: buildInstanceWithGroup('vpc_id = var.unset'),
      expectedFindings: [],
    },
    {
      name: 'a security group in another Region',
      configuration: buildInstanceWithGroup('region = "us-east-1"'),
      expectedFindings: ['error resource-in-other-region'],
    },
  ])('reports $expectedFindings for $name', async ({ configuration, expectedFindings }) => {
    const evidence = {
      network: createEmptyNetwork(),
      targets: [],
      iac: { terraform: { networkIssues: (await buildModel(configuration)).issues } },
    };
    const findings = selectRules(RULES, 'configuration', 'preflight').flatMap((rule) => rule.evaluate(evidence));
    expect(findings.map(({ severity, code }) => `${severity} ${code}`)).toEqual(expectedFindings);
  });
});

describe('standalone resources', () => {
  it('add inbound and outbound network ACL rules, and associate the subnet', async () => {
    const buildAclRule = (name, extraHcl) =>
      `resource "aws_network_acl_rule" "${name}" { network_acl_id = aws_network_acl.n.id; ${SSH_PORT_ARGUMENTS}; cidr_block = "10.1.0.0/16"; ${extraHcl} }\n`;
    const { acl } = await buildModel(`${buildInstance()}
      resource "aws_network_acl" "n" { vpc_id = aws_vpc.v.id }
      resource "aws_network_acl_association" "n" { subnet_id = aws_subnet.s.id; network_acl_id = aws_network_acl.n.id }
      ${buildAclRule('in', 'rule_number = 10; rule_action = "deny"')}${buildAclRule('out', 'rule_number = 20; rule_action = "allow"; egress = true')}`);
    expect(acl).toMatchObject({
      id: 'aws_network_acl.n',
      inbound: [{ number: 10, action: 'deny', cidr: '10.1.0.0/16' }],
      outbound: [{ number: 20, action: 'allow' }],
    });
  });

  it('attach a security group, a network interface and an internet gateway', async () => {
    const { nic, network } = await buildModel(`${buildInstance()}
      resource "aws_network_interface_sg_attachment" "a" { security_group_id = aws_security_group.a.id; network_interface_id = aws_instance.i.primary_network_interface_id }
      resource "aws_network_interface" "second" { subnet_id = aws_subnet.s.id }
      resource "aws_network_interface_attachment" "second" { instance_id = aws_instance.i.id; network_interface_id = aws_network_interface.second.id; device_index = 2 }
      resource "aws_internet_gateway" "loose" {}
      resource "aws_internet_gateway_attachment" "loose" { internet_gateway_id = aws_internet_gateway.loose.id; vpc_id = aws_vpc.v.id }`);
    expect(nic.securityGroupIds).toEqual(['aws_vpc.v.default_security_group_id', 'aws_security_group.a']);
    expect(network.interfaces.items['aws_network_interface.second']).toMatchObject({
      instanceId: 'aws_instance.i',
      deviceIndex: 2,
    });
    expect(network.internetGateways.items['aws_internet_gateway.loose'].vpcId).toBe('aws_vpc.v');
  });

  it('add entries to a prefix list, and CIDR blocks to a VPC', async () => {
    const { network } = await buildModel(`${INSTANCE_WITH_SECURITY_GROUP}
      resource "aws_vpc_ipv4_cidr_block_association" "more" { vpc_id = aws_vpc.v.id; cidr_block = "100.64.0.0/16" }
      resource "aws_ec2_managed_prefix_list" "l" { entry { cidr = "192.0.2.0/24" } }
      resource "aws_ec2_managed_prefix_list_entry" "e" { prefix_list_id = aws_ec2_managed_prefix_list.l.id; cidr = "198.51.100.0/24" }
      ${buildIngressRule('security_group_id = aws_security_group.a.id; prefix_list_ids = [aws_ec2_managed_prefix_list.l.id]')}`);
    expect(network.prefixLists.items['aws_ec2_managed_prefix_list.l'].cidrs).toEqual([
      '192.0.2.0/24',
      '198.51.100.0/24',
    ]);
    expect(network.vpcs.items['aws_vpc.v'].cidrs).toEqual(['10.0.0.0/16', '100.64.0.0/16']);
  });
});

describe('Instance Connect and Session Manager', () => {
  it("an endpoint defaults to the VPC's default security group and preserves the client IP", async () => {
    const { network } = await buildModel(
      `${buildInstance()}resource "aws_ec2_instance_connect_endpoint" "e" { subnet_id = aws_subnet.s.id }`,
    );
    expect(network.connectEndpoints).toEqual({
      items: {
        'aws_ec2_instance_connect_endpoint.e': expect.objectContaining({
          vpcId: 'aws_vpc.v',
          securityGroupIds: ['aws_vpc.v.default_security_group_id'],
          preservesClientIp: true,
        }),
      },
    });
  });

  it.each([
    ['', false],
    ['iam_instance_profile = "ssm"', true],
    ['iam_instance_profile = var.unset', undefined],
  ])('detects the instance profile of an instance with "%s"', async (body, hasProfile) => {
    expect((await buildModel(buildInstance(body))).network.instances.items['aws_instance.i'].hasInstanceProfile).toBe(
      hasProfile,
    );
  });
});

it('marks only the declarations of a downloaded module as read-only', async () => {
  const configuration = await evaluateTerraformFiles({
    'main.tf': expandHcl(`${BASE_CONFIGURATION}module "m" { source = "./.terraform/modules/m" }\n${buildInstance()}`),
    '.terraform/modules/m/main.tf': 'resource "aws_instance" "i" {}\n',
  });
  const { declarations } = buildAwsModel(configuration, EMPTY_LOOKUP_RESULTS);
  expect(declarations['module.m.aws_instance.i']!.isReadOnly).toBe(true);
  expect(declarations['aws_instance.i']!.isReadOnly).toBeUndefined();
});
