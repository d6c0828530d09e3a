import { buildInstance, buildProvisioner, buildSetupResource } from '../../../support/preflight.ts';
import {
  buildIngressRule,
  buildModuleCall,
  buildNodeModuleCall,
  buildNodeModuleFiles,
  buildWebInstance,
  definePreflightTests,
  EMPTY_SECURITY_GROUP,
  NO_PUBLIC_IP_OVERRIDE,
  PRIVATE_SUBNET,
  SSH_SECURITY_GROUP_IDS,
  WEB_INSTANCE,
} from '../../../support/preflight-cases.ts';

const ZONES_DATA_SOURCE = `
  data "aws_availability_zones" "all" {
    state = "available"
  }
`;
const ZONE_NAMES = 'data.aws_availability_zones.all.names';
const buildZonalNetwork = (
  repetition: string,
  subnet: string,
  associationArguments = `
    for_each = aws_subnet.zone
    subnet_id = each.value.id
  `,
  extraArguments = 'map_public_ip_on_launch = true',
) => `
  ${ZONES_DATA_SOURCE}
  resource "aws_subnet" "zone" {
    ${repetition}
    vpc_id = aws_vpc.main.id
    ${extraArguments}
  }
  ${associationArguments && `resource "aws_route_table_association" "zone" {\n${associationArguments}\nroute_table_id = aws_route_table.front.id\n}\n`}
  ${buildWebInstance(`subnet_id = ${subnet}\n${SSH_SECURITY_GROUP_IDS}`)}
`;
const FOR_EACH_ZONE = `
  for_each = toset(${ZONE_NAMES})
  availability_zone = each.key
  cidr_block = cidrsubnet(aws_vpc.main.cidr_block, 8, 10 + index(${ZONE_NAMES}, each.key))
`;
const FOR_FIRST_TWO_ZONES = `
  for_each = { for i, zone in slice(${ZONE_NAMES}, 0, 2) : zone => i }
  availability_zone = each.key
  cidr_block = cidrsubnet(aws_vpc.main.cidr_block, 8, 10 + each.value)
`;
const COUNT_PER_ZONE = `
  count = length(${ZONE_NAMES})
  availability_zone = ${ZONE_NAMES}[count.index]
  cidr_block = "10.8.\${10 + count.index}.0/24"
`;
const SUBNETS_MODULE = `
  variable "vpc" {}
  variable "table" {}
  ${ZONES_DATA_SOURCE}
  resource "aws_subnet" "this" {
    ${FOR_EACH_ZONE.replace('aws_vpc.main.cidr_block', '"10.8.0.0/16"')}
    vpc_id = var.vpc
    map_public_ip_on_launch = true
  }
  resource "aws_route_table_association" "this" {
    for_each = aws_subnet.this
    subnet_id = each.value.id
    route_table_id = var.table
  }
  output "ids" { value = [for subnet in aws_subnet.this : subnet.id] }
`;
const buildZonalRouteTables = (routes: string) => `
  ${buildZonalNetwork(FOR_EACH_ZONE, 'values(aws_subnet.zone)[0].id', '')}
  resource "aws_route_table" "zone" {
    for_each = aws_subnet.zone
    vpc_id = aws_vpc.main.id
  }
  resource "aws_route_table_association" "zone" {
    for_each = aws_subnet.zone
    subnet_id = each.value.id
    route_table_id = aws_route_table.zone[each.key].id
  }
  resource "aws_route" "zone" {
    ${routes}
    destination_cidr_block = "0.0.0.0/0"
    gateway_id = aws_internet_gateway.main.id
  }
`;
const buildZonalAcl = (subnets: string) => `
  ${buildZonalNetwork(FOR_EACH_ZONE, 'values(aws_subnet.zone)[0].id')}
  resource "aws_network_acl" "blocked" {
    vpc_id = aws_vpc.main.id
    subnet_ids = ${subnets}
  }
`;
const VPC_MODULE = `
  resource "aws_vpc" "main" {
    cidr_block = "10.8.0.0/16"
  }
  resource "aws_internet_gateway" "main" {
    vpc_id = aws_vpc.main.id
  }
  ${PRIVATE_SUBNET}
  resource "aws_default_route_table" "main" {
    default_route_table_id = aws_vpc.main.default_route_table_id
    route {
      cidr_block = "0.0.0.0/0"
      gateway_id = aws_internet_gateway.main.id
    }
  }
  ${EMPTY_SECURITY_GROUP}
  ${buildIngressRule('cidr_ipv4 = "203.0.113.7/32"')}
  resource "tls_private_key" "deploy" {}
  resource "aws_key_pair" "deploy" {
    public_key = tls_private_key.deploy.public_key_openssh
  }
  resource "aws_instance" "web" {
    key_name = aws_key_pair.deploy.id
    subnet_id = aws_subnet.back.id
    associate_public_ip_address = true
    vpc_security_group_ids = [aws_security_group.bare.id]
    ${buildProvisioner()}
  }
`;

definePreflightTests('one subnet per Availability Zone', [
  {
    name: 'resolves a subnet by zone name',
    configuration: buildZonalNetwork(FOR_EACH_ZONE, `aws_subnet.zone[${ZONE_NAMES}[0]].id`),
    expected: ['ok'],
  },
  {
    name: 'resolves the first element of values()',
    configuration: buildZonalNetwork(FOR_EACH_ZONE, 'values(aws_subnet.zone)[0].id'),
    expected: ['ok'],
  },
  {
    name: 'resolves a subnet in a slice of the zones',
    configuration: buildZonalNetwork(FOR_FIRST_TWO_ZONES, '[for s in aws_subnet.zone : s.id][0]'),
    expected: ['ok'],
  },
  {
    name: 'resolves associations keyed by zone name',
    configuration: buildZonalNetwork(
      FOR_EACH_ZONE,
      'values(aws_subnet.zone)[0].id',
      `
        for_each = toset(${ZONE_NAMES})
        subnet_id = aws_subnet.zone[each.key].id
      `,
    ),
    expected: ['ok'],
  },
  {
    name: 'fails when no subnet has a route table association',
    configuration: buildZonalNetwork(FOR_EACH_ZONE, 'values(aws_subnet.zone)[0].id', ''),
    expected: ['fail', 'error no-return-route'],
  },
  {
    name: 'fails when no subnet assigns public IPs',
    configuration: buildZonalNetwork(FOR_FIRST_TWO_ZONES, 'values(aws_subnet.zone)[0].id', undefined, ''),
    expected: ['fail', 'error no-public-address'],
  },
  {
    name: 'is unknown when the associations are filtered',
    configuration: buildZonalNetwork(
      FOR_EACH_ZONE,
      'values(aws_subnet.zone)[0].id',
      `
        for_each = { for k, s in aws_subnet.zone : k => s if k != "eu-west-1a" }
        subnet_id = each.value.id
      `,
    ),
    expected: ['unknown', 'warning route-unknown'],
  },
  {
    name: 'is unknown when only one subnet is associated',
    configuration: buildZonalNetwork(
      FOR_EACH_ZONE,
      'values(aws_subnet.zone)[0].id',
      'subnet_id = values(aws_subnet.zone)[1].id',
    ),
    expected: ['unknown', 'warning route-unknown'],
  },
  {
    name: 'passes when the association count is the subnet count',
    configuration: buildZonalNetwork(
      COUNT_PER_ZONE,
      'aws_subnet.zone[0].id',
      `
        count = length(aws_subnet.zone)
        subnet_id = aws_subnet.zone[count.index].id
      `,
    ),
    expected: ['ok'],
  },
  {
    name: 'passes when both counts are the zone count',
    configuration: buildZonalNetwork(
      COUNT_PER_ZONE,
      'aws_subnet.zone[0].id',
      `
        count = length(${ZONE_NAMES})
        subnet_id = element(aws_subnet.zone[*].id, count.index)
      `,
    ),
    expected: ['ok'],
  },
  {
    name: 'is unknown when another count index is associated',
    configuration: buildZonalNetwork(COUNT_PER_ZONE, 'aws_subnet.zone[0].id', 'subnet_id = aws_subnet.zone[1].id'),
    expected: ['unknown', 'warning route-unknown'],
  },
  {
    name: 'passes with an instance in each subnet',
    configuration: buildZonalNetwork(FOR_EACH_ZONE, 'each.value.id\nfor_each = aws_subnet.zone'),
    expected: ['ok'],
  },
  {
    name: 'reports a blocked port for an instance in each subnet',
    configuration: buildZonalNetwork(FOR_EACH_ZONE, 'each.value.id\nfor_each = aws_subnet.zone'),
    expected: ['fail', 'error security-group-blocks'],
    files: { 'terraform.tfvars': 'admitted = "192.0.2.0/24"' },
  },
  {
    name: 'reports a blocked port for an instance per zone name',
    configuration:
      ZONES_DATA_SOURCE +
      EMPTY_SECURITY_GROUP +
      buildInstance('web', `for_each = toset(${ZONE_NAMES})\n${buildProvisioner()}`, '[aws_security_group.bare.id]'),
    expected: ['fail', 'error security-group-blocks'],
  },
  {
    name: 'fails when only the other of two subnets is associated',
    configuration: buildZonalNetwork(
      `
        count = 2
        availability_zone = ${ZONE_NAMES}[count.index]
        cidr_block = "10.8.\${10 + count.index}.0/24"
      `,
      'aws_subnet.zone[1].id',
      `
        count = 1
        subnet_id = aws_subnet.zone[count.index].id
      `,
    ),
    expected: ['fail', 'error no-return-route'],
  },
]);

definePreflightTests('other resources per Availability Zone', [
  {
    name: 'resolves subnets from a module output',
    configuration:
      buildModuleCall(
        'net',
        `
          vpc = aws_vpc.main.id
          table = aws_route_table.front.id
        `,
      ) +
      buildWebInstance(`
        subnet_id = element(module.net.ids, 0)
        ${SSH_SECURITY_GROUP_IDS}
      `),
    expected: ['ok'],
    files: { 'net/main.tf': SUBNETS_MODULE },
  },
  {
    name: 'passes with a route table per subnet',
    configuration: buildZonalRouteTables(`
      for_each = aws_route_table.zone
      route_table_id = each.value.id
    `),
    expected: ['ok'],
  },
  {
    name: 'is unknown when only one route table has the route',
    configuration: buildZonalRouteTables('route_table_id = values(aws_route_table.zone)[1].id'),
    expected: ['unknown', 'warning route-unknown'],
  },
  {
    name: 'fails when an empty network ACL covers every subnet',
    configuration: buildZonalAcl('[for subnet in aws_subnet.zone : subnet.id]'),
    expected: ['fail', 'error nacl-blocks-inbound', 'error nacl-blocks-return'],
  },
  {
    name: 'passes when an allow-all network ACL covers every subnet',
    configuration: buildZonalAcl(
      `values(aws_subnet.zone)[*].id
      ingress {
        rule_no = 1
        action = "allow"
        protocol = "-1"
        from_port = 0
        to_port = 0
        cidr_block = "0.0.0.0/0"
      }
      egress {
        rule_no = 1
        action = "allow"
        protocol = "-1"
        from_port = 0
        to_port = 0
        cidr_block = "0.0.0.0/0"
      }`,
    ),
    expected: ['ok'],
  },
  {
    name: 'is unknown when an empty network ACL covers one subnet',
    configuration: buildZonalAcl('[values(aws_subnet.zone)[1].id]'),
    expected: ['unknown', 'warning nacl-unknown'],
  },
  {
    name: 'passes with a VPC and aws_default_route_table per zone',
    configuration: WEB_INSTANCE + ZONES_DATA_SOURCE + buildModuleCall('net', `for_each = toset(${ZONE_NAMES})`),
    expected: ['ok'],
    files: { 'net/main.tf': VPC_MODULE },
  },
  {
    name: 'passes when min() limits the subnet count',
    configuration: buildZonalNetwork(
      COUNT_PER_ZONE.replace(`length(${ZONE_NAMES})`, `min(3, length(${ZONE_NAMES}))`),
      'aws_subnet.zone[0].id',
      `
        count = length(aws_subnet.zone)
        subnet_id = aws_subnet.zone[count.index].id
      `,
    ),
    expected: ['ok'],
  },
  {
    name: 'passes when zipmap pairs zones with CIDR blocks',
    configuration: buildZonalNetwork(
      `
        for_each = zipmap(slice(${ZONE_NAMES}, 0, 2), ["10.8.10.0/24", "10.8.11.0/24"])
        cidr_block = each.value
      `,
      'values(aws_subnet.zone)[0].id',
    ),
    expected: ['ok'],
  },
  {
    name: 'reports a wrong user in a module per zone',
    configuration: ZONES_DATA_SOURCE + buildNodeModuleCall({ for_each: `toset(${ZONE_NAMES})`, user: '"admin"' }),
    expected: ['fail', 'error connection-user-wrong'],
    files: buildNodeModuleFiles(),
  },
  {
    name: 'is unknown for a wrong user in a module over an unset list',
    configuration: `
      variable "names" {}
      ${buildNodeModuleCall({ for_each: 'toset(var.names)', user: '"admin"' })}
    `,
    expected: ['unknown', 'warning connection-user-wrong'],
    files: buildNodeModuleFiles(),
  },
  {
    name: 'passes with an Elastic IP per instance',
    configuration: `
      ${ZONES_DATA_SOURCE}
      ${buildInstance('web', `for_each = toset(${ZONE_NAMES})`)}
      resource "aws_eip" "web" {
        for_each = aws_instance.web
        instance = each.value.id
      }
      ${buildSetupResource(`for_each = aws_eip.web\n${buildProvisioner('each.value.public_ip')}`)}
    `,
    expected: ['ok'],
    files: NO_PUBLIC_IP_OVERRIDE,
  },
  {
    name: 'fails when the rule is for the CIDR block of a counted subnet',
    configuration:
      buildZonalNetwork(
        `
          count = 2
          availability_zone = ${ZONE_NAMES}[count.index]
          cidr_block = cidrsubnet("10.8.0.0/16", 8, 10 + count.index)
        `,
        'aws_subnet.zone[0].id',
        `
          count = 2
          subnet_id = aws_subnet.zone[count.index].id
        `,
      ).replace('aws_security_group.ssh.id', 'aws_security_group.bare.id') +
      EMPTY_SECURITY_GROUP +
      buildIngressRule('cidr_ipv4 = aws_subnet.zone[1].cidr_block'),
    expected: ['fail', 'error security-group-blocks'],
  },
]);
