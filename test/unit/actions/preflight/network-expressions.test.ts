// biome-ignore-all lint/suspicious/noTemplateCurlyInString: these are Terraform's templates

import { expect, test } from 'vitest';
import { buildInstance, buildProvisioner, runPreflight } from '../../../support/preflight.ts';
import {
  buildExclusiveRules,
  buildIngressRule,
  buildInstanceWithSecurityGroup,
  buildIpLookupRule,
  buildModuleCall,
  buildOverrideFile,
  buildRouteTableOverride,
  buildWebInstance,
  definePreflightTests,
  EMPTY_SECURITY_GROUP,
  formatJson,
  INSTANCE_USING_EMPTY_SECURITY_GROUP,
  INSTANCE_WITH_EMPTY_SECURITY_GROUP,
  PRIVATE_SUBNET,
  VIA_BASTION,
  WEB_INSTANCE,
} from '../../../support/preflight-cases.ts';

const buildSecurityGroupRule = (body: string) => `
  resource "aws_security_group_rule" "ssh" {
    security_group_id = aws_security_group.bare.id
    ${body}
  }
`;
const RULES_VARIABLE = `
  variable "rules" {
    type = map(object({ port = number, cidrs = optional(list(string), ["10.0.0.0/8"]), on = optional(bool, true) }))
  }
`;
const INSTANCE_WITH_VARIABLE_RULES =
  RULES_VARIABLE +
  buildInstanceWithSecurityGroup(
    `
      dynamic "ingress" {
        for_each = { for k, r in var.rules : k => r if r.on }
        content {
          protocol = "tcp"
          from_port = ingress.value.port
          to_port = ingress.value.port
          cidr_blocks = ingress.value.cidrs
        }
      }
    `,
  );
const ALLOW_CALLER_TFVARS = 'rules = { ssh = { port = 22, cidrs = ["203.0.113.0/28"] } }';
const buildRulesFromRows = (rows: string) => `
  ${INSTANCE_WITH_EMPTY_SECURITY_GROUP}
  locals {
    rows = ${rows}
  }
  ${buildSecurityGroupRule(`
    for_each = { for r in local.rows : r.name => r }
    type = "ingress"
    protocol = "tcp"
    from_port = each.value.port
    to_port = each.value.port
    cidr_blocks = [each.value.cidr]
  `)}
`;
const buildJsonSecurityGroup = (cidr: string) => ({
  'group.tf.json': formatJson({
    resource: {
      aws_security_group: {
        bare: {
          vpc_id: '${aws_vpc.main.id}',
          ingress: [
            {
              protocol: 'tcp',
              from_port: 22,
              to_port: 22,
              cidr_blocks: [cidr],
              ipv6_cidr_blocks: null,
              prefix_list_ids: null,
              security_groups: null,
              self: null,
              description: null,
            },
          ],
        },
      },
    },
  }),
});
const buildAclRules = (...rules: string[]) => `
  resource "aws_network_acl" "front" {
    vpc_id = aws_vpc.main.id
  }
  resource "aws_network_acl_association" "front" {
    network_acl_id = aws_network_acl.front.id
    subnet_id = aws_subnet.front.id
  }
  resource "aws_network_acl_rule" "all" {
    for_each = { for r in [${rules.join(', ')}] : "\${r.egress}\${r.number}" => r }
    network_acl_id = aws_network_acl.front.id
    egress = each.value.egress
    rule_number = each.value.number
    rule_action = each.value.action
    protocol = "tcp"
    from_port = each.value.from
    to_port = each.value.to
    cidr_block = "0.0.0.0/0"
  }
`;
const ALLOW_INBOUND_SSH = '{ egress = false, number = 100, action = "allow", from = 22, to = 22 }';
const ALLOW_RETURN_TRAFFIC = '{ egress = true, number = 100, action = "allow", from = 1024, to = 65535 }';
const NAT_GATEWAY = `
  resource "aws_eip" "nat" {}
  resource "aws_nat_gateway" "main" {
    allocation_id = aws_eip.nat.id
    subnet_id = aws_subnet.front.id
  }
`;
const buildBastionNetwork = (egressPeer: string, ingressPeer: string, extraResources = '') => `
  ${PRIVATE_SUBNET}
  resource "aws_security_group" "jump" {
    vpc_id = aws_vpc.main.id
    ingress {
      protocol = "tcp"
      from_port = 22
      to_port = 22
      cidr_blocks = [var.admitted]
    }
  }
  resource "aws_vpc_security_group_egress_rule" "jump" {
    security_group_id = aws_security_group.jump.id
    ip_protocol = "tcp"
    from_port = 22
    to_port = 22
    ${egressPeer}
  }
  ${buildInstance('bastion', '', '[aws_security_group.jump.id]')}
  ${EMPTY_SECURITY_GROUP}
  ${buildIngressRule(ingressPeer)}
  ${extraResources}
  ${buildWebInstance(`subnet_id = aws_subnet.back.id\nvpc_security_group_ids = [aws_security_group.bare.id]`, buildProvisioner('self.private_ip', VIA_BASTION))}
`;
const TARGET_SECURITY_GROUP = 'referenced_security_group_id = aws_security_group.bare.id';
const BASTION_SECURITY_GROUP = 'referenced_security_group_id = aws_security_group.jump.id';

definePreflightTests('security group rules written as Terraform expressions', [
  {
    name: 'fails when the default of an optional attribute excludes the caller',
    configuration: INSTANCE_WITH_VARIABLE_RULES,
    expected: ['fail', 'error security-group-blocks'],
    files: { 'terraform.tfvars': 'rules = { ssh = { port = 22 } }' },
  },
  {
    name: 'passes when a later tfvars file allows the caller',
    configuration: INSTANCE_WITH_VARIABLE_RULES,
    expected: ['ok'],
    files: { 'terraform.tfvars': 'rules = {}', 'z.auto.tfvars': ALLOW_CALLER_TFVARS },
  },
  {
    name: 'fails when a JSON tfvars file disables the rule',
    configuration: INSTANCE_WITH_VARIABLE_RULES,
    expected: ['fail', 'error security-group-blocks'],
    files: {
      'terraform.tfvars': ALLOW_CALLER_TFVARS,
      'a.auto.tfvars.json': formatJson({ rules: { ssh: { port: 22, cidrs: ['0.0.0.0/0'], on: false } } }),
    },
  },
  {
    name: 'ignores a tfvars file that Terraform does not load',
    configuration: INSTANCE_WITH_VARIABLE_RULES,
    expected: ['unknown', 'warning security-group-unknown'],
    files: { 'prod.tfvars': ALLOW_CALLER_TFVARS },
  },
  {
    name: 'reads rules from a CSV file',
    configuration: buildRulesFromRows('csvdecode(file("${path.module}/rules.csv"))'),
    expected: ['ok'],
    files: { 'rules.csv': 'name,port,cidr\r\nssh,22,203.0.113.7/32\r\n' },
  },
  {
    name: 'reads rules from a YAML file',
    configuration: buildRulesFromRows('yamldecode(file("rules.yaml")).rules'),
    expected: ['fail', 'error security-group-blocks'],
    files: { 'rules.yaml': 'rules:\n  - { name: ssh, port: 22, cidr: 203.0.113.70/32 }\n' },
  },
  {
    name: 'expands a setproduct of ports and CIDR blocks',
    configuration: buildRulesFromRows(
      '[for p in setproduct([22, 80], ["10.0.0.0/8", var.admitted]) : { name = join("-", p), port = p[0], cidr = p[1] }]',
    ),
    expected: ['ok'],
  },
  {
    name: 'passes when a JSON security group allows the caller',
    configuration: INSTANCE_USING_EMPTY_SECURITY_GROUP,
    expected: ['ok'],
    files: buildJsonSecurityGroup('${var.admitted}'),
  },
  {
    name: 'fails when a JSON security group allows another source',
    configuration: INSTANCE_USING_EMPTY_SECURITY_GROUP,
    expected: ['fail', 'error security-group-blocks'],
    files: buildJsonSecurityGroup('198.51.100.0/24'),
  },
  {
    name: 'fails when a JSON override removes the rules',
    configuration: WEB_INSTANCE,
    expected: ['fail', 'error security-group-blocks'],
    files: { 'override.tf.json': formatJson({ resource: { aws_security_group: { ssh: { ingress: [] } } } }) },
  },
  {
    name: "fails when an override changes the variable's default",
    configuration: WEB_INSTANCE,
    expected: ['fail', 'error security-group-blocks'],
    files: buildOverrideFile(`
      variable "admitted" {
        default = "192.0.2.0/24"
      }
    `),
  },
  {
    name: 'fails when the only rule is an egress rule',
    configuration:
      INSTANCE_WITH_EMPTY_SECURITY_GROUP +
      buildSecurityGroupRule(`
        type = "egress"
        protocol = "tcp"
        from_port = 22
        to_port = 22
        cidr_blocks = ["0.0.0.0/0"]
      `),
    expected: ['fail', 'error security-group-blocks'],
  },
  {
    name: 'fails when the rule is for UDP',
    configuration:
      INSTANCE_WITH_EMPTY_SECURITY_GROUP +
      buildSecurityGroupRule(`
        type = "ingress"
        protocol = "udp"
        from_port = 22
        to_port = 22
        cidr_blocks = ["0.0.0.0/0"]
      `),
    expected: ['fail', 'error security-group-blocks'],
  },
  {
    name: 'fails when the rule is for TCP port 0',
    configuration: buildInstanceWithSecurityGroup(
      `
        ingress {
          protocol = "tcp"
          from_port = 0
          to_port = 0
          cidr_blocks = ["0.0.0.0/0"]
        }
      `,
    ),
    expected: ['fail', 'error security-group-blocks'],
  },
  {
    name: 'passes for the protocol "all"',
    configuration:
      INSTANCE_WITH_EMPTY_SECURITY_GROUP +
      buildSecurityGroupRule(`
        type = "ingress"
        protocol = "all"
        from_port = 0
        to_port = 65535
        cidr_blocks = ["0.0.0.0/0"]
      `),
    expected: ['ok'],
  },
  {
    name: 'fails when the rule is for 0.0.0.0/32',
    configuration: INSTANCE_WITH_EMPTY_SECURITY_GROUP + buildIngressRule('cidr_ipv4 = "0.0.0.0/32"'),
    expected: ['fail', 'error security-group-blocks'],
  },
  {
    name: "fails when the rule is for the VPC's CIDR block",
    configuration: INSTANCE_WITH_EMPTY_SECURITY_GROUP + buildIngressRule('cidr_ipv4 = aws_vpc.main.cidr_block'),
    expected: ['fail', 'error security-group-blocks'],
  },
  {
    name: 'fails when the rule exists only in another workspace',
    configuration:
      INSTANCE_WITH_EMPTY_SECURITY_GROUP + buildIngressRule(undefined, 'count = terraform.workspace == "dev" ? 1 : 0'),
    expected: ['fail', 'error security-group-blocks'],
  },
  {
    name: 'passes when one CIDR block is unset and another allows the caller',
    configuration: `
      variable "vpn" {}
      ${buildInstanceWithSecurityGroup(`
        ingress {
          protocol = "tcp"
          from_port = 22
          to_port = 22
          cidr_blocks = [var.vpn, var.admitted]
        }
      `)}
    `,
    expected: ['ok'],
  },
  {
    name: "passes when an unset list is concatenated with the caller's CIDR block",
    configuration: `
      variable "more" {}
      ${buildInstanceWithSecurityGroup(`
        ingress {
          protocol = "tcp"
          from_port = 22
          to_port = 22
          cidr_blocks = concat([var.admitted], var.more)
        }
      `)}
    `,
    expected: ['ok'],
  },
  {
    name: 'fails when an unset CIDR block is for another port',
    configuration: `
      variable "vpn" {}
      ${buildInstanceWithSecurityGroup(`
        ingress {
          protocol = "tcp"
          from_port = 443
          to_port = 443
          cidr_blocks = [var.vpn]
        }
      `)}
    `,
    expected: ['fail', 'error security-group-blocks'],
  },
  {
    name: 'fails when a dynamic rule over an unset list is for another port',
    configuration: `
      variable "vpn" {}
      ${buildInstanceWithSecurityGroup(`
        dynamic "ingress" {
          for_each = var.vpn
          content {
            protocol = "tcp"
            from_port = 443
            to_port = 443
            cidr_blocks = [ingress.value]
          }
        }
      `)}
    `,
    expected: ['fail', 'error security-group-blocks'],
  },
  {
    name: 'is unknown when a dynamic rule over an unset list is for port 22',
    configuration: `
      variable "vpn" {}
      ${buildInstanceWithSecurityGroup(`
        dynamic "ingress" {
          for_each = var.vpn
          content {
            protocol = "tcp"
            from_port = 22
            to_port = 22
            cidr_blocks = [var.admitted]
          }
        }
      `)}
    `,
    expected: ['unknown', 'warning security-group-unknown'],
  },
  {
    name: 'fails when a standalone rule over an unset list is for another port',
    configuration: `
      variable "vpn" {}
      ${INSTANCE_WITH_EMPTY_SECURITY_GROUP}
      ${buildSecurityGroupRule(`
        for_each = var.vpn
        type = "ingress"
        protocol = "tcp"
        from_port = 443
        to_port = 443
        cidr_blocks = [each.value]
      `)}
    `,
    expected: ['fail', 'error security-group-blocks'],
  },
  {
    name: 'fails when a rule with an unknown count is for another source',
    configuration: `
      variable "on" {}
      ${INSTANCE_WITH_EMPTY_SECURITY_GROUP}
      ${buildIngressRule('cidr_ipv4 = "10.0.0.0/8"', 'count = var.on ? 1 : 0')}
    `,
    expected: ['fail', 'error security-group-blocks'],
  },
  {
    name: 'passes when an unset list is concatenated with a security group that allows the caller',
    configuration: `
      variable "more" {}
      ${buildInstance('web', buildProvisioner(), 'concat([aws_security_group.ssh.id], var.more)')}
    `,
    expected: ['ok'],
  },
  {
    name: "fails when the rule is for another instance's private IP",
    configuration:
      INSTANCE_WITH_EMPTY_SECURITY_GROUP +
      buildInstance('other') +
      buildIngressRule('cidr_ipv4 = "${aws_instance.other.private_ip}/32"'),
    expected: ['fail', 'error security-group-blocks'],
  },
  {
    name: 'fails when the rule is for a new Elastic IP',
    configuration: `
      ${INSTANCE_WITH_EMPTY_SECURITY_GROUP}
      resource "aws_eip" "nat" {}
      ${buildIngressRule('cidr_ipv4 = "${aws_eip.nat.public_ip}/32"')}
    `,
    expected: ['fail', 'error security-group-blocks'],
  },
  {
    name: "resolves a security group from a module's list output",
    configuration:
      buildModuleCall('sg', 'vpc = aws_vpc.main.id') +
      buildInstance('web', buildProvisioner(), 'compact(flatten([module.sg.ids, ""]))'),
    expected: ['ok'],
    files: {
      'sg/main.tf': `
        variable "vpc" {}
        resource "aws_security_group" "this" {
          count = 1
          vpc_id = var.vpc
          ingress {
            protocol = "TCP"
            from_port = 22
            to_port = 22
            cidr_blocks = ["203.0.113.0/24"]
          }
        }
        output "ids" { value = aws_security_group.this[*].id }
      `,
    },
  },
  {
    name: 'warns when a module adds a standalone rule to a security group with inline rules',
    configuration:
      buildInstanceWithSecurityGroup(
        `
          ingress {
            protocol = "tcp"
            from_port = 80
            to_port = 80
            cidr_blocks = ["0.0.0.0/0"]
          }
        `,
      ) + buildModuleCall('rule', 'id = aws_security_group.bare.id'),
    expected: ['ok', 'warning inline-and-standalone-rules'],
    files: {
      'rule/main.tf': `
        variable "id" {}
        ${buildIngressRule('cidr_ipv4 = "203.0.113.7/32"').replace('aws_security_group.bare.id', 'var.id')}
      `,
    },
  },
  {
    name: 'accepts inline egress rules with standalone ingress rules',
    configuration:
      buildInstanceWithSecurityGroup(
        `
          egress {
            protocol = "-1"
            from_port = 0
            to_port = 0
            cidr_blocks = ["0.0.0.0/0"]
          }
        `,
      ) + buildIngressRule(),
    expected: ['ok'],
  },
  {
    name: 'resolves an IP lookup through jsondecode',
    configuration:
      INSTANCE_WITH_EMPTY_SECURITY_GROUP +
      buildIpLookupRule('https://api.ipify.org?format=json', '${jsondecode(data.http.me.response_body).ip}/32'),
    expected: ['ok'],
  },
  {
    name: 'fails when an IP lookup rule is for another port',
    configuration:
      INSTANCE_WITH_EMPTY_SECURITY_GROUP +
      buildIpLookupRule('https://v4.ident.me', '${data.http.me.response_body}/32').replaceAll('= 22', '= 80'),
    expected: ['fail', 'error security-group-blocks'],
  },
  {
    name: 'ignores an unused IP lookup',
    configuration: `
      ${WEB_INSTANCE}
      data "http" "me" {
        url = "https://v4.ident.me"
      }
    `,
    expected: ['ok'],
  },
]);

definePreflightTests('network ACLs and routes written as Terraform expressions', [
  {
    name: 'passes with standalone network ACL rules',
    configuration: WEB_INSTANCE + buildAclRules(ALLOW_INBOUND_SSH, ALLOW_RETURN_TRAFFIC),
    expected: ['ok'],
  },
  {
    name: 'passes when a deny rule has a higher rule number',
    configuration:
      WEB_INSTANCE +
      buildAclRules(
        ALLOW_INBOUND_SSH,
        ALLOW_RETURN_TRAFFIC,
        '{ egress = false, number = 1000, action = "deny", from = 0, to = 1023 }',
      ),
    expected: ['ok'],
  },
  {
    name: 'orders a deny rule whose number is a string',
    configuration:
      WEB_INSTANCE +
      buildAclRules(
        ALLOW_INBOUND_SSH,
        ALLOW_RETURN_TRAFFIC,
        '{ egress = false, number = "90", action = "DENY", from = 0, to = 1023 }',
      ),
    expected: ['fail', 'error nacl-blocks-inbound'],
  },
  {
    name: 'fails when ephemeral ports are allowed only inbound',
    configuration:
      WEB_INSTANCE +
      buildAclRules(ALLOW_INBOUND_SSH, '{ egress = false, number = 110, action = "allow", from = 1024, to = 65535 }'),
    expected: ['fail', 'error nacl-blocks-return'],
  },
  {
    name: 'warns when only the Windows ephemeral ports are allowed',
    configuration:
      WEB_INSTANCE +
      buildAclRules(ALLOW_INBOUND_SSH, '{ egress = true, number = 100, action = "allow", from = 49152, to = 65535 }'),
    expected: ['ok', 'warning nacl-partial-return'],
  },
  {
    name: 'passes when an unknown rule follows the allow rule',
    configuration: `
      variable "r" {}
      ${WEB_INSTANCE}
      ${buildAclRules(ALLOW_INBOUND_SSH, ALLOW_RETURN_TRAFFIC, '{ egress = false, number = 200, action = "deny", from = var.r, to = var.r }')}
    `,
    expected: ['ok'],
  },
  {
    name: 'is unknown when an unknown rule precedes the allow rule',
    configuration: `
      variable "r" {}
      ${WEB_INSTANCE}
      ${buildAclRules(ALLOW_INBOUND_SSH, ALLOW_RETURN_TRAFFIC, '{ egress = false, number = 20, action = "deny", from = var.r, to = var.r }')}
    `,
    expected: ['unknown', 'warning nacl-unknown'],
  },
  {
    name: 'ignores a network ACL without subnets',
    configuration: `
      ${WEB_INSTANCE}
      resource "aws_network_acl" "unattached" {
        vpc_id = aws_vpc.main.id
      }
    `,
    expected: ['ok'],
  },
  {
    name: 'passes with a route only to the caller',
    configuration: WEB_INSTANCE,
    expected: ['ok'],
    files: buildRouteTableOverride(`
      route {
        cidr_block = var.admitted
        gateway_id = aws_internet_gateway.main.id
      }
    `),
  },
  {
    name: 'fails with only an IPv6 route',
    configuration: WEB_INSTANCE,
    expected: ['fail', 'error no-return-route'],
    files: buildRouteTableOverride(`
      route {
        ipv6_cidr_block = "::/0"
        gateway_id = aws_internet_gateway.main.id
      }
    `),
  },
  {
    name: 'fails when a condition selects the NAT gateway as the route target',
    configuration: WEB_INSTANCE + NAT_GATEWAY,
    expected: ['fail', 'error route-via-nat'],
    files: buildRouteTableOverride(
      `
        route {
          cidr_block = "0.0.0.0/0"
          gateway_id = var.public ? null : aws_internet_gateway.main.id
          nat_gateway_id = var.public ? aws_nat_gateway.main.id : null
        }
      `,
    ),
  },
  {
    name: 'passes with an unknown number of routes to another CIDR block',
    configuration: `
      variable "peers" {}
      ${WEB_INSTANCE}
      resource "aws_route" "peer" {
        for_each = var.peers
        route_table_id = aws_route_table.front.id
        destination_cidr_block = "10.9.0.0/16"
        vpc_peering_connection_id = each.value
      }
    `,
    expected: ['ok'],
  },
  {
    name: 'passes with an S3 gateway endpoint',
    configuration: `
      ${WEB_INSTANCE}
      resource "aws_vpc_endpoint" "s3" {
        vpc_id = aws_vpc.main.id
        service_name = "com.amazonaws.eu-west-1.s3"
        route_table_ids = [aws_route_table.front.id]
      }
    `,
    expected: ['ok'],
  },
  {
    name: 'fails when the route table association depends on the instance',
    configuration: WEB_INSTANCE,
    expected: ['fail', 'error created-after-provisioner'],
    files: {
      'late.tf': `
        locals {
          subnet = aws_instance.web.subnet_id
        }
      `,
      ...buildOverrideFile(`
        resource "aws_route_table_association" "front" {
          subnet_id = local.subnet
        }
      `),
    },
  },
]);

definePreflightTests('rules between a bastion and its target', [
  {
    name: 'passes when the security groups reference each other',
    configuration: buildBastionNetwork(TARGET_SECURITY_GROUP, BASTION_SECURITY_GROUP),
    expected: ['ok'],
  },
  {
    name: "fails when the bastion's egress rule is for another subnet",
    configuration: buildBastionNetwork('cidr_ipv4 = aws_subnet.front.cidr_block', BASTION_SECURITY_GROUP),
    expected: ['fail', 'error security-group-blocks-egress'],
  },
  {
    name: "fails when the ingress rule is for the bastion's public IP",
    configuration: buildBastionNetwork(TARGET_SECURITY_GROUP, 'cidr_ipv4 = "${aws_instance.bastion.public_ip}/32"'),
    expected: ['fail', 'error security-group-blocks'],
  },
  {
    name: "passes when the ingress rule is for the bastion's formatted private IP",
    configuration: buildBastionNetwork(
      TARGET_SECURITY_GROUP,
      'cidr_ipv4 = format("%s/32", aws_instance.bastion.private_ip)',
    ),
    expected: ['ok'],
  },
  {
    name: 'fails when the ingress rule is for the caller',
    configuration: buildBastionNetwork(TARGET_SECURITY_GROUP, 'cidr_ipv4 = var.admitted'),
    expected: ['fail', 'error security-group-blocks'],
  },
  {
    name: 'fails when the egress rule depends on the target instance',
    configuration: buildBastionNetwork('cidr_ipv4 = "${aws_instance.web.private_ip}/32"', BASTION_SECURITY_GROUP),
    expected: ['fail', 'error created-after-provisioner'],
  },
  {
    name: "fails when the private subnet's network ACL blocks return traffic",
    configuration: buildBastionNetwork(
      TARGET_SECURITY_GROUP,
      BASTION_SECURITY_GROUP,
      `
        resource "aws_network_acl" "back" {
          vpc_id = aws_vpc.main.id
          subnet_ids = [aws_subnet.back.id]
          ingress {
            rule_no = 1
            action = "allow"
            protocol = "tcp"
            from_port = 22
            to_port = 22
            cidr_block = aws_vpc.main.cidr_block
          }
        }
      `,
    ),
    expected: ['fail', 'error nacl-blocks-return'],
  },
  {
    name: 'connects directly when the bastion has count = 0',
    configuration:
      buildInstance('bastion', 'count = 0') +
      buildInstance('web', buildProvisioner('self.public_ip', 'bastion_host = one(aws_instance.bastion[*].public_ip)')),
    expected: ['ok'],
  },
  {
    name: 'resolves bastion_host through try',
    configuration: buildBastionNetwork(TARGET_SECURITY_GROUP, BASTION_SECURITY_GROUP).replace(
      VIA_BASTION,
      'bastion_host = try(aws_instance.bastion.public_ip, null)',
    ),
    expected: ['ok'],
  },
]);

test('the fix adds its new rule to the exclusive rule list', async () => {
  const { findings } = await runPreflight(
    INSTANCE_WITH_EMPTY_SECURITY_GROUP + buildExclusiveRules(''),
    {},
    { 'terraform.tfvars': 'admitted = "192.0.2.0/24"' },
  );
  expect(findings[0]!.fix!.terraform).toMatch(
    /resource "aws_vpc_security_group_ingress_rule" "(\w+)".*\.\1\.id to ingress_rule_ids of aws_vpc_security_group_rules_exclusive\.only/s,
  );
});

test('masks the known elements of a sensitive list', async () => {
  const cidrBlocks = 'sensitive(concat(["192.0.2.64/27"], var.more))';
  const report = await runPreflight(
    `
      variable "more" {}
      ${buildInstanceWithSecurityGroup(`
        ingress {
          protocol = "tcp"
          from_port = 22
          to_port = 22
          cidr_blocks = ${cidrBlocks}
        }
      `)}
    `,
  );
  expect(report.verdict).toBe('unknown');
  expect(JSON.stringify(report)).not.toContain('192.0.2.64');
});
