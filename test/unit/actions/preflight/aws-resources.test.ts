// biome-ignore-all lint/suspicious/noTemplateCurlyInString: these are Terraform's templates
import { expect, test } from 'vitest';
import {
  buildInstance,
  buildProvisioner,
  buildResource,
  buildSetupResource,
  buildVariableRequest,
  runPreflight,
} from '../../../support/preflight.ts';
import {
  buildBastionSetup,
  buildDeferredProvisioner,
  buildExclusiveRules,
  buildImportBlock,
  buildIngressRule,
  buildIpLookupRule,
  buildLocalExec,
  buildOverrideFile,
  buildRemovedBlock,
  buildWebInstance,
  definePreflightTests,
  INSTANCE_WITH_EMPTY_SECURITY_GROUP,
  LAUNCH_ARGUMENTS,
  NO_PUBLIC_IP_OVERRIDE,
  NO_ROUTE_OVERRIDE,
  PRIVATE_SUBNET,
  WEB_INSTANCE,
} from '../../../support/preflight-cases.ts';

const buildInstanceWithDynamicRules = (ports: string) => `
  resource "aws_security_group" "bare" {
    vpc_id = aws_vpc.main.id
    dynamic "ingress" {
      for_each = ${ports}
      iterator = port
      content {
        protocol = "6"
        from_port = port.value
        to_port = port.value
        cidr_blocks = [var.admitted]
      }
    }
  }
  ${buildInstance('web', buildProvisioner(), '[aws_security_group.bare.id]')}
`;
const buildPrefixListRule = (cidr: string) => `
  resource "aws_ec2_managed_prefix_list" "staff" {
    name = "staff"
    address_family = "IPv4"
    max_entries = 5
    entry {
      cidr = "${cidr}"
    }
  }
  ${buildIngressRule('prefix_list_id = aws_ec2_managed_prefix_list.staff.id')}
`;

definePreflightTests('security group rules', [
  {
    name: 'passes when dynamic rules include port 22',
    configuration: buildInstanceWithDynamicRules('[80, 22]'),
    expected: ['ok'],
  },
  {
    name: 'fails when dynamic rules omit port 22',
    configuration: buildInstanceWithDynamicRules('{ http = 80 }'),
    expected: ['fail', 'error security-group-blocks'],
  },
  {
    name: 'passes when a prefix list contains the caller',
    configuration: INSTANCE_WITH_EMPTY_SECURITY_GROUP + buildPrefixListRule('203.0.113.0/24'),
    expected: ['ok'],
  },
  {
    name: 'fails when a prefix list omits the caller',
    configuration: INSTANCE_WITH_EMPTY_SECURITY_GROUP + buildPrefixListRule('198.51.100.0/24'),
    expected: ['fail', 'error security-group-blocks'],
  },
  {
    name: 'fails when the only rule is for IPv6',
    configuration: INSTANCE_WITH_EMPTY_SECURITY_GROUP + buildIngressRule('cidr_ipv6 = "::/0"'),
    expected: ['fail', 'error security-group-blocks'],
  },
  {
    name: 'fails when the rule depends on the instance',
    configuration:
      INSTANCE_WITH_EMPTY_SECURITY_GROUP + buildIngressRule(undefined, 'description = aws_instance.web.id'),
    expected: ['fail', 'error created-after-provisioner'],
  },
  {
    name: 'passes when the exclusive rule list contains the rule',
    configuration:
      INSTANCE_WITH_EMPTY_SECURITY_GROUP +
      buildIngressRule() +
      buildExclusiveRules('aws_vpc_security_group_ingress_rule.ssh.id'),
    expected: ['ok'],
  },
  {
    name: 'is unknown when the exclusive rule list omits the rule',
    configuration: INSTANCE_WITH_EMPTY_SECURITY_GROUP + buildIngressRule() + buildExclusiveRules(''),
    expected: ['unknown', 'warning security-group-unknown'],
  },
  {
    name: 'passes when the exclusive rule list is applied after the provisioner',
    configuration:
      INSTANCE_WITH_EMPTY_SECURITY_GROUP +
      buildIngressRule() +
      buildExclusiveRules('', 'depends_on = [aws_instance.web]'),
    expected: ['ok'],
  },
  {
    name: 'passes when the newline of an IP lookup is trimmed',
    configuration:
      INSTANCE_WITH_EMPTY_SECURITY_GROUP +
      buildIpLookupRule('https://checkip.amazonaws.com', '${trimspace(data.http.me.response_body)}/32'),
    expected: ['ok'],
  },
  {
    name: 'passes when the IP service returns no newline',
    configuration:
      INSTANCE_WITH_EMPTY_SECURITY_GROUP +
      buildIpLookupRule('https://api.ipify.org', '${data.http.me.response_body}/32'),
    expected: ['ok'],
  },
  {
    name: 'is unknown when the IP service may return a newline',
    configuration:
      INSTANCE_WITH_EMPTY_SECURITY_GROUP + buildIpLookupRule('https://v4.ident.me', '${data.http.me.response_body}/32'),
    expected: ['unknown', 'warning security-group-unknown'],
  },
  {
    name: 'is unknown when the newline of an IP lookup is not trimmed',
    configuration:
      INSTANCE_WITH_EMPTY_SECURITY_GROUP +
      buildIpLookupRule('https://checkip.amazonaws.com', '${data.http.me.response_body}/32'),
    expected: ['unknown', 'warning security-group-unknown'],
  },
  {
    name: 'is unknown for a CIDR block with host bits, which the provider rejects',
    configuration: INSTANCE_WITH_EMPTY_SECURITY_GROUP + buildIngressRule('cidr_ipv4 = "203.0.113.7/24"'),
    expected: ['unknown', 'warning security-group-unknown'],
  },
  {
    name: 'is unknown for an all-protocols inline rule with a port, which the provider rejects',
    configuration: buildInstanceWithDynamicRules('[22]').replace('"6"', '"-1"'),
    expected: ['unknown', 'warning security-group-unknown'],
  },
]);

const AUTHORIZE_COMMAND = 'aws ec2 authorize-security-group-ingress --group-id ${aws_security_group.bare.id} --port 22';
const REVOKE_COMMAND = AUTHORIZE_COMMAND.replace('authorize', 'revoke');
const buildStoppedState = (extraArguments = '') => `
  resource "aws_ec2_instance_state" "web" {
    instance_id = aws_instance.web.id
    state = "stopped"
    ${extraArguments}
  }
`;

definePreflightTests('resources and commands outside the model', [
  {
    name: 'is unknown when the AWS CLI adds a rule',
    configuration: INSTANCE_WITH_EMPTY_SECURITY_GROUP + buildLocalExec(AUTHORIZE_COMMAND),
    expected: ['unknown', 'warning security-group-unknown'],
  },
  {
    name: 'fails when the AWS CLI adds a rule after the provisioner',
    configuration:
      INSTANCE_WITH_EMPTY_SECURITY_GROUP + buildLocalExec(AUTHORIZE_COMMAND, 'depends_on = [aws_instance.web]'),
    expected: ['fail', 'error security-group-blocks'],
  },
  {
    name: 'fails when local-exec only prints the security group ID',
    configuration: INSTANCE_WITH_EMPTY_SECURITY_GROUP + buildLocalExec('echo ${aws_security_group.bare.id}'),
    expected: ['fail', 'error security-group-blocks'],
  },
  {
    name: 'is unknown when the AWS CLI revokes a rule',
    configuration: INSTANCE_WITH_EMPTY_SECURITY_GROUP + buildIngressRule() + buildLocalExec(REVOKE_COMMAND),
    expected: ['unknown', 'warning security-group-unknown'],
  },
  {
    name: 'passes when the AWS CLI revokes a rule after the provisioner',
    configuration:
      INSTANCE_WITH_EMPTY_SECURITY_GROUP +
      buildIngressRule() +
      buildLocalExec(REVOKE_COMMAND, 'depends_on = [aws_instance.web]'),
    expected: ['ok'],
  },
  {
    name: 'is unknown when the awscc provider adds a rule',
    configuration: `
      ${INSTANCE_WITH_EMPTY_SECURITY_GROUP}
      resource "awscc_ec2_security_group_ingress" "ssh" {
        group_id = aws_security_group.bare.id
      }
    `,
    expected: ['unknown', 'warning security-group-unknown'],
  },
  {
    name: 'is unknown when a CloudFormation stack receives the security group ID',
    configuration: `
      ${INSTANCE_WITH_EMPTY_SECURITY_GROUP}
      resource "aws_cloudformation_stack" "rules" {
        parameters = { Group = aws_security_group.bare.id }
      }
    `,
    expected: ['unknown', 'warning security-group-unknown'],
  },
  {
    name: 'fails when a CloudFormation stack receives only unrelated parameters',
    configuration: `
      ${INSTANCE_WITH_EMPTY_SECURITY_GROUP}
      resource "aws_cloudformation_stack" "rules" {
        parameters = { Name = "a" }
      }
    `,
    expected: ['fail', 'error security-group-blocks'],
  },
  {
    name: 'is unknown when Cloud Control adds a route',
    configuration: `
      ${WEB_INSTANCE}
      resource "aws_cloudcontrolapi_resource" "route" {
        type_name = "AWS::EC2::Route"
        desired_state = jsonencode({ RouteTableId = aws_route_table.front.id })
      }
    `,
    expected: ['unknown', 'warning route-unknown'],
    files: NO_ROUTE_OVERRIDE,
  },
  {
    name: 'is unknown when a route server propagates routes',
    configuration: `
      ${WEB_INSTANCE}
      resource "aws_vpc_route_server_propagation" "bgp" {
        route_table_id = aws_route_table.front.id
      }
    `,
    expected: ['unknown', 'warning route-unknown'],
    files: NO_ROUTE_OVERRIDE,
  },
  {
    name: 'is unknown when VPC encryption is enforced',
    configuration: `
      ${WEB_INSTANCE}
      resource "aws_vpc_encryption_control" "main" {
        vpc_id = aws_vpc.main.id
        mode = "enforce"
      }
    `,
    expected: ['unknown', 'warning route-unknown'],
  },
  {
    name: 'passes when VPC encryption is only monitored',
    configuration: `
      ${WEB_INSTANCE}
      resource "aws_vpc_encryption_control" "main" {
        vpc_id = aws_vpc.main.id
        mode = "monitor"
      }
    `,
    expected: ['ok'],
  },
  {
    name: 'is unknown when the instance is stopped before the provisioner',
    configuration:
      buildInstance('web') +
      buildStoppedState() +
      buildDeferredProvisioner('aws_instance.web.public_ip', 'aws_ec2_instance_state.web'),
    expected: ['unknown', 'warning instance-unknown'],
  },
  {
    name: 'passes when the instance is stopped after the provisioner',
    configuration: WEB_INSTANCE + buildStoppedState(),
    expected: ['ok'],
  },
  {
    name: 'fails when the regional default disables the metadata service',
    configuration: `
      ${WEB_INSTANCE}
      resource "aws_ec2_instance_metadata_defaults" "off" {
        http_endpoint = "disabled"
      }
    `,
    expected: ['fail', 'error metadata-disabled'],
  },
  {
    name: 'is unknown when user data associates the Elastic IP',
    configuration: `
      resource "aws_eip" "web" {}
      ${buildInstance('web', 'user_data = "#!/bin/sh\\naws ec2 associate-address --allocation-id ${aws_eip.web.id}"')}
      ${buildDeferredProvisioner('aws_eip.web.public_ip', 'aws_instance.web')}
    `,
    expected: ['unknown', 'warning connection-unknown'],
  },
  {
    name: 'is unknown when the host is a load balancer',
    configuration: `
      ${buildInstance('web')}
      resource "aws_lb" "ssh" {}
      ${buildDeferredProvisioner('aws_lb.ssh.dns_name')}
    `,
    expected: ['unknown', 'warning connection-unknown'],
  },
  {
    name: 'is unknown for a private IP behind an overlay network',
    configuration:
      buildInstance('router', 'user_data = "#!/bin/sh\\ntailscale up --advertise-routes=10.8.0.0/16"') +
      buildInstance('web', buildProvisioner('self.private_ip')),
    expected: ['unknown', 'warning private-address'],
  },
]);

definePreflightTests('import, removed and moved blocks', [
  {
    name: 'is unknown for an imported security group, which keeps its rules',
    configuration: INSTANCE_WITH_EMPTY_SECURITY_GROUP + buildImportBlock('aws_security_group.bare'),
    expected: ['unknown', 'warning security-group-unknown'],
  },
  {
    name: 'fails for an imported security group whose inline rules omit port 22',
    configuration: buildInstanceWithDynamicRules('[80]') + buildImportBlock('aws_security_group.bare'),
    expected: ['fail', 'error security-group-blocks'],
  },
  {
    name: 'is unknown for an imported route table, which keeps its routes',
    configuration: WEB_INSTANCE + buildImportBlock('aws_route_table.front'),
    expected: ['unknown', 'warning route-unknown'],
    files: NO_ROUTE_OVERRIDE,
  },
  {
    name: 'is unknown for the default security group of an imported VPC',
    configuration:
      buildInstance('web', buildProvisioner(), '[aws_vpc.main.default_security_group_id]') +
      buildImportBlock('aws_vpc.main'),
    expected: ['unknown', 'warning nacl-unknown'],
  },
  {
    name: 'is unknown for an imported instance, whose provisioner may not run',
    configuration: INSTANCE_WITH_EMPTY_SECURITY_GROUP + buildImportBlock('aws_instance.web'),
    expected: ['unknown', 'warning security-group-blocks'],
  },
  {
    name: 'is unknown when a removed block keeps a rule',
    configuration: INSTANCE_WITH_EMPTY_SECURITY_GROUP + buildRemovedBlock('aws_security_group_rule.old', false),
    expected: ['unknown', 'warning security-group-unknown'],
  },
  {
    name: 'fails when a removed block destroys the rule',
    configuration: INSTANCE_WITH_EMPTY_SECURITY_GROUP + buildRemovedBlock('aws_security_group_rule.old', true),
    expected: ['fail', 'error security-group-blocks'],
  },
  {
    name: 'ignores a moved block',
    configuration: `${WEB_INSTANCE}moved {\nfrom = aws_instance.old\nto = aws_instance.web\n}\n`,
    expected: ['ok'],
  },
]);

const SECURITY_GROUP_IDS = '[aws_security_group.ssh.id]';
const PUBLIC_INTERFACE_ARGUMENTS = `
  subnet_id = aws_subnet.front.id
  associate_public_ip_address = true
`;
const buildTemplatedInstance = (body: string, instanceArguments = '') => `
  resource "aws_launch_template" "web" {
    ${body}
  }
  ${buildWebInstance(`
    launch_template {
      id = aws_launch_template.web.id
      version = "$Latest"
    }
    ${instanceArguments}
  `)}
`;
const buildInterface = (name: string) => `
  resource "aws_network_interface" "${name}" {
    subnet_id = aws_subnet.front.id
    security_groups = ${SECURITY_GROUP_IDS}
  }
`;
const buildInterfaceAttachment = (name: string, index: number) => `
  network_interface {
    network_interface_id = aws_network_interface.${name}.id
    device_index = ${index}
  }
`;
const buildTwoInterfaceInstance = (placement: string) => `
  ${buildInterface('a')}
  ${buildInterface('b')}
  ${buildWebInstance(`${buildInterfaceAttachment('a', 0)}\n${buildInterfaceAttachment('b', 1)}`, '')}
  resource "aws_eip" "web" {
    ${placement}
  }
  ${buildDeferredProvisioner('aws_eip.web.public_ip', 'aws_instance.web')}
`;

const buildSpotRequest = (attribute: string) => `
  resource "aws_spot_instance_request" "web" {
    ${LAUNCH_ARGUMENTS}
    subnet_id = aws_subnet.front.id
    vpc_security_group_ids = ${SECURITY_GROUP_IDS}
  }
  resource "aws_eip" "web" {
    instance = aws_spot_instance_request.web.${attribute}
  }
  ${buildDeferredProvisioner('aws_eip.web.public_ip')}
`;
const buildEipAssociation = (name: string, instanceName: string, address: string) => `
  resource "aws_eip_association" "${name}" {
    instance_id = aws_instance.${instanceName}.id
    allocation_id = aws_eip.${address}.id
  }
`;
const TWO_INSTANCES_AND_EIPS = `
  ${buildInstance('a')}
  ${buildInstance('b')}
  resource "aws_eip" "a" {}
  resource "aws_eip" "b" {}
  ${buildEipAssociation('a', 'a', 'a')}
  ${buildDeferredProvisioner('aws_eip.a.public_ip')}
`;

definePreflightTests('instance launch options', [
  {
    name: 'passes with an Elastic IP on the instance of a spot request',
    configuration: buildSpotRequest('spot_instance_id'),
    expected: ['ok'],
  },
  {
    name: 'is unknown with an Elastic IP on the ID of a spot request',
    configuration: buildSpotRequest('id'),
    expected: ['unknown', 'warning connection-unknown'],
  },
  {
    name: 'is unknown with two Elastic IPs on one instance',
    configuration: TWO_INSTANCES_AND_EIPS + buildEipAssociation('b', 'a', 'b'),
    expected: ['unknown', 'warning connection-unknown'],
  },
  {
    name: 'is unknown with one Elastic IP on two instances',
    configuration: TWO_INSTANCES_AND_EIPS + buildEipAssociation('b', 'b', 'a'),
    expected: ['unknown', 'warning connection-unknown'],
  },
  {
    name: 'is unknown when a security group is referenced by ARN',
    configuration: buildInstance('web', buildProvisioner(), '[aws_security_group.ssh.arn]'),
    expected: ['unknown', 'warning security-group-unknown'],
  },
  {
    name: 'passes with a network interface from a launch template',
    configuration: buildTemplatedInstance(`
      network_interfaces {
        ${PUBLIC_INTERFACE_ARGUMENTS}
        security_groups = ${SECURITY_GROUP_IDS}
      }
    `),
    expected: ['ok'],
  },
  {
    name: 'passes with security groups from a launch template',
    configuration: buildTemplatedInstance(
      `vpc_security_group_ids = ${SECURITY_GROUP_IDS}`,
      'subnet_id = aws_subnet.front.id',
    ),
    expected: ['ok'],
  },
  {
    name: 'is unknown when a launch template has both security groups and an interface, which AWS rejects',
    configuration: buildTemplatedInstance(`
      vpc_security_group_ids = ${SECURITY_GROUP_IDS}
      network_interfaces {
        ${PUBLIC_INTERFACE_ARGUMENTS}
      }
    `),
    expected: ['unknown', 'warning security-group-unknown'],
  },
  {
    name: 'fails when a launch template disables the public IP',
    configuration: buildTemplatedInstance(`
      network_interfaces {
        ${PUBLIC_INTERFACE_ARGUMENTS.replace('true', '"false"')}
        security_groups = ${SECURITY_GROUP_IDS}
      }
    `),
    expected: ['fail', 'error no-public-address'],
  },
  {
    name: 'passes with primary_network_interface',
    configuration:
      buildInterface('a') +
      buildWebInstance(`
        primary_network_interface {
          network_interface_id = aws_network_interface.a.id
        }
      `),
    expected: ['ok'],
  },
  {
    name: 'passes with an Elastic IP on one of two interfaces',
    configuration: buildTwoInterfaceInstance('network_interface = aws_network_interface.a.id'),
    expected: ['ok'],
  },
  {
    name: 'is unknown with an Elastic IP on an instance with two interfaces, which AWS rejects',
    configuration: buildTwoInterfaceInstance('instance = aws_instance.web.id'),
    expected: ['unknown', 'warning connection-unknown'],
  },
  {
    name: 'passes with a provisioner on the Elastic IP association',
    configuration: `
      ${buildInstance('web')}
      resource "aws_eip" "web" {}
      resource "aws_eip_association" "web" {
        instance_id = aws_instance.web.id
        allocation_id = aws_eip.web.id
        ${buildProvisioner()}
      }
    `,
    expected: ['ok'],
    files: NO_PUBLIC_IP_OVERRIDE,
  },
  {
    name: 'passes for a spot instance',
    configuration: buildInstance('web', `instance_market_options {\nmarket_type = "spot"\n}\n${buildProvisioner()}`),
    expected: ['ok'],
  },
]);

const DEFAULT_TABLE = `
  resource "aws_default_route_table" "main" {
    default_route_table_id = aws_vpc.main.default_route_table_id
    route {
      cidr_block = "0.0.0.0/0"
      gateway_id = aws_internet_gateway.main.id
    }
  }
`;
const buildInstanceInSecondSubnet = (extraArguments: string) =>
  buildWebInstance(
    `
      subnet_id = aws_subnet.back.id
      vpc_security_group_ids = ${SECURITY_GROUP_IDS}
      associate_public_ip_address = true
    `,
  ) + extraArguments;
const buildNetworkAcl = (firstEphemeralPort: number) => `
  resource "aws_network_acl" "front" {
    vpc_id = aws_vpc.main.id
    subnet_ids = [aws_subnet.front.id]
    dynamic "ingress" {
      for_each = [22]
      content {
        rule_no = 100 + ingress.key
        action = "allow"
        protocol = "tcp"
        from_port = 22
        to_port = 22
        cidr_block = "0.0.0.0/0"
      }
    }
    egress {
      rule_no = 100
      action = "allow"
      protocol = "tcp"
      from_port = ${firstEphemeralPort}
      to_port = 65535
      cidr_block = "0.0.0.0/0"
    }
  }
`;

const OTHER_VPC = `
  resource "aws_vpc" "other" {
    cidr_block = "10.9.0.0/16"
  }
`;
const buildOtherVpcOverride = (address: string) =>
  buildOverrideFile(buildResource(address, 'vpc_id = aws_vpc.other.id'));
const buildDefaultSecurityGroupSetup = (id: string) => `
  resource "aws_default_security_group" "main" {
    vpc_id = aws_vpc.main.id
  }
  ${buildIngressRule().replace('aws_security_group.bare.id', id)}
  ${buildInstance('web', buildProvisioner(), '[]')}
`;

definePreflightTests('VPC resources', [
  {
    name: 'is unknown when the internet gateway is in another VPC',
    configuration: WEB_INSTANCE + OTHER_VPC,
    expected: ['unknown', 'warning route-unknown'],
    files: buildOtherVpcOverride('aws_internet_gateway.main'),
  },
  {
    name: 'is unknown when the route table is in another VPC',
    configuration: WEB_INSTANCE + OTHER_VPC,
    expected: ['unknown', 'warning route-unknown'],
    files: buildOtherVpcOverride('aws_route_table.front'),
  },
  {
    name: 'is unknown when the network ACL is in another VPC',
    configuration: WEB_INSTANCE + OTHER_VPC + buildNetworkAcl(1024),
    expected: ['unknown', 'warning nacl-unknown'],
    files: buildOtherVpcOverride('aws_network_acl.front'),
  },
  {
    name: 'passes when a rule depends on aws_default_security_group',
    configuration: buildDefaultSecurityGroupSetup('aws_default_security_group.main.id'),
    expected: ['ok'],
  },
  {
    name: 'is unknown when a rule races aws_default_security_group',
    configuration: buildDefaultSecurityGroupSetup('aws_vpc.main.default_security_group_id'),
    expected: ['unknown', 'warning security-group-unknown'],
  },
  {
    name: 'passes with a route in aws_default_route_table',
    configuration: buildInstanceInSecondSubnet(PRIVATE_SUBNET + DEFAULT_TABLE),
    expected: ['ok'],
  },
  {
    name: 'resolves the vpc_id of aws_default_route_table',
    configuration: buildInstanceInSecondSubnet(
      PRIVATE_SUBNET.replace('aws_vpc.main.id', 'aws_default_route_table.main.vpc_id') + DEFAULT_TABLE,
    ),
    expected: ['ok'],
  },
  {
    name: 'fails when aws_default_network_acl has no rules',
    configuration: `
      ${WEB_INSTANCE}
      resource "aws_default_network_acl" "main" {
        default_network_acl_id = aws_vpc.main.default_network_acl_id
      }
    `,
    expected: ['fail', 'error nacl-blocks-inbound', 'error nacl-blocks-return'],
  },
  {
    name: 'passes when the network ACL allows ephemeral ports',
    configuration: WEB_INSTANCE + buildNetworkAcl(1024),
    expected: ['ok'],
  },
  {
    name: 'passes with a separate internet gateway attachment',
    configuration: `
      ${WEB_INSTANCE}
      resource "aws_internet_gateway_attachment" "main" {
        internet_gateway_id = aws_internet_gateway.main.id
        vpc_id = aws_vpc.main.id
      }
    `,
    expected: ['ok'],
    files: buildOverrideFile(`
      resource "aws_internet_gateway" "main" {
        vpc_id = null
      }
    `),
  },
  {
    name: 'fails under Block Public Access',
    configuration: `
      ${WEB_INSTANCE}
      resource "aws_vpc_block_public_access_options" "on" {
        internet_gateway_block_mode = "block-ingress"
      }
    `,
    expected: ['fail', 'error public-access-blocked'],
  },
  {
    name: 'fails when the security group is in another region',
    configuration: WEB_INSTANCE,
    expected: ['fail', 'error resource-in-other-region'],
    files: buildOverrideFile(`
      resource "aws_security_group" "ssh" {
        region = "us-east-1"
      }
    `),
  },
]);

const DNS_HOSTNAMES_OVERRIDE = buildOverrideFile(`
  resource "aws_vpc" "main" {
    enable_dns_hostnames = true
  }
`);
const buildDnsRecord = (zone = '') => `
  resource "aws_route53_zone" "main" {
    name = "example.com"
    ${zone}
  }
  resource "aws_route53_record" "web" {
    zone_id = aws_route53_zone.main.zone_id
    name = "web.example.com"
    type = "A"
    records = [aws_instance.web.public_ip]
  }
`;

definePreflightTests('the host argument', [
  {
    name: 'fails for a quoted reference',
    configuration: buildInstance('web', buildProvisioner('"self.public_ip"')),
    expected: ['fail', 'error reference-quoted'],
  },
  {
    name: 'fails for a list',
    configuration: buildInstance('web', 'count = 2') + buildDeferredProvisioner('aws_instance.web[*].public_ip'),
    expected: ['fail', 'error expression-invalid', 'warning connection-unknown'],
  },
  {
    name: 'passes for a private IP through a bastion',
    configuration: buildBastionSetup('self.private_ip'),
    expected: ['ok'],
  },
  {
    name: 'passes for a public DNS name, which resolves to the private IP inside the VPC',
    configuration: buildBastionSetup('self.public_dns', 'front'),
    expected: ['ok'],
    files: DNS_HOSTNAMES_OVERRIDE,
  },
  {
    name: "fails for a public IP when the rule references the bastion's security group",
    configuration: buildBastionSetup('self.public_ip', 'front'),
    expected: ['fail', 'error security-group-blocks'],
  },
  {
    name: 'is unknown for a private DNS name when DNS support is disabled',
    configuration: buildBastionSetup('self.private_dns'),
    expected: ['unknown', 'warning connection-unknown'],
    files: buildOverrideFile(`
      resource "aws_vpc" "main" {
        enable_dns_support = false
      }
    `),
  },
  {
    name: 'fails for a private IPv4 address in an IPv6-only subnet',
    configuration: buildBastionSetup('self.private_ip'),
    expected: ['fail', 'error host-empty'],
    files: buildOverrideFile(`
      resource "aws_subnet" "back" {
        cidr_block = null
        ipv6_native = true
      }
    `),
  },
  {
    name: 'passes for a Route 53 record',
    configuration: buildInstance('web') + buildDnsRecord() + buildDeferredProvisioner('aws_route53_record.web.fqdn'),
    expected: ['ok'],
  },
  {
    name: 'is unknown for a record that is created after the provisioner',
    configuration: buildInstance('web', buildProvisioner('"web.example.com"')) + buildDnsRecord(),
    expected: ['unknown', 'warning connection-unknown'],
  },
  {
    name: 'is unknown for a record in a private hosted zone',
    configuration:
      buildInstance('web') +
      buildDnsRecord(`
        vpc {
          vpc_id = aws_vpc.main.id
        }
      `) +
      buildDeferredProvisioner('aws_route53_record.web.fqdn'),
    expected: ['unknown', 'warning connection-unknown'],
  },
  {
    name: 'resolves a host through triggers',
    configuration: `
      ${buildInstance('web')}
      resource "null_resource" "setup" {
        triggers = { ip = aws_instance.web.public_ip }
        ${buildProvisioner('self.triggers.ip')}
      }
    `,
    expected: ['ok'],
  },
  {
    name: 'resolves a host through for_each over instances',
    configuration:
      buildInstance('web', 'for_each = toset(["a", "b"])') +
      buildSetupResource(`for_each = aws_instance.web\n${buildProvisioner('each.value.public_ip')}`),
    expected: ['ok'],
  },
  {
    name: 'resolves an element of a splat expression',
    configuration:
      buildInstance('web', 'count = 2') +
      buildSetupResource(`count = 2\n${buildProvisioner('element(aws_instance.web[*].public_ip, count.index)')}`),
    expected: ['ok'],
  },
  {
    name: 'fails when the rule is in a module that depends on the instance',
    configuration: `${INSTANCE_WITH_EMPTY_SECURITY_GROUP}module "rule" {\nsource = "./rule"\ngroup = aws_security_group.bare.id\ndepends_on = [aws_instance.web]\n}\n`,
    expected: ['fail', 'error created-after-provisioner'],
    files: {
      'rule/main.tf': `variable "group" {}\n${buildIngressRule('cidr_ipv4 = "0.0.0.0/0"').replace('aws_security_group.bare.id', 'var.group')}`,
    },
  },
]);

const buildInstanceWithConnection = (argument: string) =>
  buildInstance('web', buildProvisioner('self.public_ip', argument));

const buildWindowsInstance = (body: string) =>
  `data "aws_ssm_parameter" "windows" {\nname = "/aws/service/ami-windows-latest/Windows_Server-2022-English-Full-Base"\n}\n${buildInstance('web', body + buildProvisioner()).replace('aws_ami.ubuntu.id', 'aws_ssm_parameter.windows.value')}`;
const buildInstanceWithKey = (key: string) => WEB_INSTANCE.replace('tls_private_key.deploy.private_key_openssh', key);

definePreflightTests('other connection arguments', [
  {
    name: 'is unknown for a stock Windows AMI',
    configuration: buildWindowsInstance(''),
    expected: ['unknown', 'warning connection-other-platform'],
  },
  {
    name: 'passes for a Windows AMI whose user data starts sshd',
    configuration: buildWindowsInstance('user_data = "<powershell>Start-Service sshd</powershell>"\n'),
    expected: ['ok'],
  },
  {
    name: 'fails for the target_platform "windows" on Linux',
    configuration: buildInstanceWithConnection('target_platform = "windows"'),
    expected: ['fail', 'error connection-other-platform'],
  },
  {
    name: "fails when private_key is the key's ID",
    configuration: buildInstanceWithKey('tls_private_key.deploy.id'),
    expected: ['fail', 'error connection-key-unreadable'],
  },
  {
    name: 'fails when private_key is base64-encoded',
    configuration: buildInstanceWithKey('base64encode(tls_private_key.deploy.private_key_pem)'),
    expected: ['fail', 'error connection-key-unreadable'],
  },
  {
    name: 'fails for an invalid target_platform',
    configuration: buildInstanceWithConnection('target_platform = "linux"'),
    expected: ['fail', 'error connection-invalid'],
  },
  {
    name: 'fails for an invalid type',
    configuration: buildInstanceWithConnection('type = "SSH"'),
    expected: ['fail', 'error connection-invalid'],
  },
  {
    name: 'passes for a valid type and target_platform',
    configuration: buildInstanceWithConnection('type = "ssh"\ntarget_platform = "unix"'),
    expected: ['ok'],
  },
  {
    name: 'warns when agent is true and no agent is running',
    configuration: buildInstanceWithConnection('agent = true'),
    expected: ['ok', 'warning connection-needs-agent'],
  },
  { name: 'accepts a port as a string', configuration: buildInstanceWithConnection('port = "22"'), expected: ['ok'] },
  {
    name: 'ignores an empty bastion_host',
    configuration: buildInstanceWithConnection('bastion_host = ""'),
    expected: ['ok'],
  },
]);

test('reports an unreachable private IP at the line of the host argument', async () => {
  const { findings } = await runPreflight(
    buildInstance('web', buildProvisioner('self.private_ip')),
    buildVariableRequest('public=false'),
  );
  expect(findings[0]).toMatchObject({ code: 'private-host-from-outside', excerpt: 'host = self.private_ip' });
});
