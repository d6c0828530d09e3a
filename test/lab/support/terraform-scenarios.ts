import { IMAGES } from './aws.ts';
import { CALLER } from './lab.ts';

// Each scenario is a module with its own VPC. The target is aws_instance.web.

export interface TerraformScenario {
  /** The expected error codes, in path order. */
  errors: string[];
  text: string;
}

const buildResource = (type: string, name: string, ...lines: string[]) =>
  `resource "aws_${type}" "${name}" {\n${lines.map((line) => `  ${line}\n`).join('')}}\n`;
const buildBlock = (name: string, ...lines: string[]) =>
  `${name} {\n${lines.map((line) => `    ${line}\n`).join('')}  }`;
const buildPortArguments = (from: number, to = from) => [`from_port = ${from}`, `to_port = ${to}`, 'protocol = "tcp"'];
const IN_VPC = 'vpc_id = aws_vpc.main.id';
const FROM_CALLER = `cidr_blocks = ["${CALLER}/32"]`;
const SSH_INGRESS = buildBlock('ingress', ...buildPortArguments(22), FROM_CALLER);
const GATEWAY_ROUTE = buildBlock('route', 'cidr_block = "0.0.0.0/0"', 'gateway_id = aws_internet_gateway.main.id');
const buildSecurityGroup = (name: string, ...rules: string[]) =>
  buildResource('security_group', name, IN_VPC, ...rules);
const buildAclRule = (
  direction: string,
  number: number,
  action: string,
  from: number,
  to: number,
  cidr = '0.0.0.0/0',
) =>
  buildBlock(
    direction,
    `rule_no = ${number}`,
    `action = "${action}"`,
    `cidr_block = "${cidr}"`,
    ...buildPortArguments(from, to),
  );
const buildAcl = (...rules: string[]) =>
  buildResource('network_acl', 'front', IN_VPC, 'subnet_ids = [aws_subnet.front.id]', ...rules);

function buildInstance(name: string, subnet: string, ...lines: string[]) {
  const settings = [`ami = "${IMAGES.ubuntu}"`, 'instance_type = "t3.micro"', `subnet_id = aws_subnet.${subnet}.id`];
  return buildResource('instance', name, ...settings, 'key_name = var.key_name', ...lines);
}

/**
 * Builds a provisioner for sshwhy to analyze. `count` keeps Terraform from running it against moto's fake IP addresses.
 */
function buildProvisioner(...hosts: string[]) {
  const connection = buildBlock('connection', ...hosts, 'user = "ubuntu"', 'private_key = var.private_key');
  const command = buildBlock('provisioner "remote-exec"', 'inline = ["true"]');
  return `resource "terraform_data" "setup" {\n  count = var.provision ? 1 : 0\n  ${connection}\n  ${command}\n}\n`;
}

const PUBLIC_IP = 'associate_public_ip_address = true';
const buildSecurityGroupIds = (name: string) => `vpc_security_group_ids = [aws_security_group.${name}.id]`;
const DEFAULT_PARTS = {
  variables: 'variable "key_name" {}\nvariable "private_key" {}\nvariable "provision" {}\n',
  vpc: buildResource('vpc', 'main', 'cidr_block = "10.0.0.0/16"'),
  subnet: buildResource('subnet', 'front', IN_VPC, 'cidr_block = "10.0.1.0/24"'),
  gateway: buildResource('internet_gateway', 'main', IN_VPC),
  table: buildResource('route_table', 'public', IN_VPC, GATEWAY_ROUTE),
  association: buildResource(
    'route_table_association',
    'front',
    'subnet_id = aws_subnet.front.id',
    'route_table_id = aws_route_table.public.id',
  ),
  acl: '',
  securityGroup: buildSecurityGroup('web', SSH_INGRESS),
  web: buildInstance('web', 'front', PUBLIC_IP, buildSecurityGroupIds('web')),
  provisioner: buildProvisioner('host = aws_instance.web.public_ip'),
};

function buildScenario(errors: string[], parts: Partial<typeof DEFAULT_PARTS>): TerraformScenario {
  return { errors, text: Object.values({ ...DEFAULT_PARTS, ...parts }).join('\n') };
}

function buildBastionScenario(
  errors: string[],
  securityGroups: string,
  parts: Partial<typeof DEFAULT_PARTS> = {},
): TerraformScenario {
  const bastionParts = {
    subnet: DEFAULT_PARTS.subnet + buildResource('subnet', 'back', IN_VPC, 'cidr_block = "10.0.2.0/24"'),
    securityGroup: securityGroups,
    web:
      buildInstance('bastion', 'front', PUBLIC_IP, buildSecurityGroupIds('bastion')) +
      buildInstance('web', 'back', buildSecurityGroupIds('web')),
    provisioner: buildProvisioner(
      'host = aws_instance.web.private_ip',
      'bastion_host = aws_instance.bastion.public_ip',
    ),
  };
  return buildScenario(errors, { ...bastionParts, ...parts });
}

const WEB_SECURITY_GROUP_ID = 'security_group_id = aws_security_group.web.id';
const ALL_TCP_EGRESS = buildBlock('egress', ...buildPortArguments(0, 65535), 'cidr_blocks = ["0.0.0.0/0"]');
const BASTION_INGRESS = buildBlock(
  'ingress',
  ...buildPortArguments(22),
  'security_groups = [aws_security_group.bastion.id]',
);

const IN_PEER_VPC = 'vpc_id = aws_vpc.peer.id';
const buildPeeringRoute = (cidr: string) =>
  buildBlock('route', `cidr_block = "${cidr}"`, 'vpc_peering_connection_id = aws_vpc_peering_connection.main.id');

/** Builds a scenario in which the bastion and the target are in two peered VPCs. */
function buildPeeringScenario(errors: string[], ...returnRoutes: string[]): TerraformScenario {
  const peerResources = [
    buildResource('vpc', 'peer', 'cidr_block = "10.1.0.0/16"'),
    buildResource('subnet', 'back', IN_PEER_VPC, 'cidr_block = "10.1.2.0/24"'),
    buildResource('vpc_peering_connection', 'main', IN_VPC, 'peer_vpc_id = aws_vpc.peer.id', 'auto_accept = true'),
    buildResource('route_table', 'back', IN_PEER_VPC, ...returnRoutes),
    buildResource(
      'route_table_association',
      'back',
      'subnet_id = aws_subnet.back.id',
      'route_table_id = aws_route_table.back.id',
    ),
  ];
  const mainVpcIngress = buildBlock('ingress', ...buildPortArguments(22), 'cidr_blocks = ["10.0.0.0/16"]');
  return buildBastionScenario(
    errors,
    buildSecurityGroup('bastion', SSH_INGRESS, ALL_TCP_EGRESS) +
      buildResource('security_group', 'web', IN_PEER_VPC, mainVpcIngress),
    {
      subnet: DEFAULT_PARTS.subnet + peerResources.join(''),
      table: buildResource('route_table', 'public', IN_VPC, GATEWAY_ROUTE, buildPeeringRoute('10.1.0.0/16')),
    },
  );
}

export const SCENARIOS: Record<string, TerraformScenario> = {
  healthy: buildScenario([], {
    acl: buildAcl(buildAclRule('ingress', 100, 'allow', 22, 22), buildAclRule('egress', 100, 'allow', 1024, 65535)),
  }),
  inline_rules: buildScenario(
    ['no-return-route', 'nacl-blocks-inbound', 'nacl-blocks-return', 'security-group-blocks'],
    {
      table: buildResource('route_table', 'public', IN_VPC),
      acl: buildAcl(buildAclRule('ingress', 50, 'deny', 22, 22), buildAclRule('ingress', 100, 'allow', 0, 65535)),
      securityGroup: buildSecurityGroup('web', buildBlock('ingress', ...buildPortArguments(443), FROM_CALLER)),
    },
  ),
  standalone_rules: buildScenario(['no-return-route', 'nacl-blocks-return', 'security-group-blocks'], {
    table:
      buildResource('route_table', 'public', IN_VPC) +
      buildResource(
        'route',
        'partner',
        'route_table_id = aws_route_table.public.id',
        'destination_cidr_block = "198.51.100.0/24"',
        'gateway_id = aws_internet_gateway.main.id',
      ),
    acl:
      buildAcl() +
      buildResource(
        'network_acl_rule',
        'ssh',
        'network_acl_id = aws_network_acl.front.id',
        'rule_number = 100',
        'rule_action = "allow"',
        'cidr_block = "0.0.0.0/0"',
        ...buildPortArguments(22),
      ),
    securityGroup:
      buildSecurityGroup('web') +
      buildResource(
        'security_group_rule',
        'https',
        'type = "ingress"',
        WEB_SECURITY_GROUP_ID,
        ...buildPortArguments(443),
        FROM_CALLER,
      ),
  }),
  vpc_rules: buildScenario(['security-group-blocks'], {
    securityGroup:
      buildSecurityGroup('web') +
      buildResource(
        'vpc_security_group_ingress_rule',
        'office',
        WEB_SECURITY_GROUP_ID,
        'ip_protocol = "tcp"',
        'from_port = 22',
        'to_port = 22',
        'cidr_ipv4 = "198.51.100.0/24"',
      ),
  }),
  unconnected: buildScenario(['no-public-address', 'no-return-route', 'security-group-blocks'], {
    association: '',
    web: buildInstance('web', 'front'),
  }),
  vpc_defaults: buildScenario(['no-return-route', 'security-group-blocks'], {
    gateway: '',
    table: '',
    association: '',
    securityGroup: '',
    web: buildInstance('web', 'front', PUBLIC_IP),
  }),
  bastion_by_address: buildBastionScenario(
    [],
    buildSecurityGroup('bastion', SSH_INGRESS, ALL_TCP_EGRESS) +
      buildSecurityGroup(
        'web',
        buildBlock(
          'ingress',
          ...buildPortArguments(22),
          'cidr_blocks = [format("%s/32", aws_instance.bastion.private_ip)]',
        ),
      ),
  ),
  peered: buildPeeringScenario([], buildPeeringRoute('10.0.0.0/16')),
  bastion_shut_in: buildBastionScenario(
    ['nacl-blocks-source', 'nacl-blocks-source', 'security-group-blocks-egress'],
    buildSecurityGroup('bastion', SSH_INGRESS) + buildSecurityGroup('web', BASTION_INGRESS),
    { acl: buildAcl(buildAclRule('ingress', 100, 'allow', 22, 22), buildAclRule('egress', 100, 'allow', 1024, 65535)) },
  ),
};
