import { describe, expect, test } from 'vitest';
import {
  buildInstance,
  buildProvisioner,
  buildSetupResource,
  runPreflight,
  summarizeReport,
} from '../../../support/preflight.ts';

const GATEWAY_ID = 'transit_gateway_id = aws_ec2_transit_gateway.hub.id';
const ALL_TRAFFIC = 'protocol = "-1"\nfrom_port = 0\nto_port = 0';
const buildRulesForBothDirections = (...rules: string[]) =>
  ['ingress', 'egress'].flatMap((direction) => rules.map((rule) => `${direction} {\n${ALL_TRAFFIC}\n${rule}\n}`));

/**
 * Builds a dual-stack VPC that allows all traffic and has one instance. The transit gateway attachment uses the
 * instance's subnet and `extraSubnetIds`.
 */
function buildAttachedVpc(name: string, networkNumber: number, options: string, extraSubnetIds = '') {
  const vpcArgument = `vpc_id = aws_vpc.${name}.id`;
  const subnet = `aws_subnet.${name}.id`;
  const acl = ['rule_no = 1\ncidr_block = "0.0.0.0/0"', 'rule_no = 2\nipv6_cidr_block = "::/0"'];
  const routes = ['cidr_block = "0.0.0.0/0"', 'ipv6_cidr_block = "::/0"'].map(
    (destination) => `route {\n${destination}\n${GATEWAY_ID}\n}`,
  );
  const instance = buildInstance(
    name,
    `ipv6_addresses = ["2001:db8:${networkNumber}::a"]`,
    `[aws_security_group.${name}.id]`,
  );
  return `
    resource "aws_vpc" "${name}" {
      cidr_block = "10.${networkNumber}.0.0/16"
      ipv6_cidr_block = "2001:db8:${networkNumber}::/56"
    }
    resource "aws_subnet" "${name}" {
      ${vpcArgument}
      cidr_block = "10.${networkNumber}.1.0/24"
      availability_zone = "eu-west-1a"
    }
    resource "aws_network_acl" "${name}" {
      ${vpcArgument}
      subnet_ids = [${subnet}]
      ${buildRulesForBothDirections(...acl.map((rule) => `action = "allow"\n${rule}`)).join('\n')}
    }
    resource "aws_security_group" "${name}" {
      ${vpcArgument}
      ${buildRulesForBothDirections('cidr_blocks = ["10.0.0.0/8"]\nipv6_cidr_blocks = ["2001:db8::/32"]').join('\n')}
    }
    resource "aws_route_table" "${name}" {
      ${vpcArgument}
      ${routes.join('\n')}
    }
    resource "aws_route_table_association" "${name}" {
      subnet_id = ${subnet}
      route_table_id = aws_route_table.${name}.id
    }
    resource "aws_ec2_transit_gateway_vpc_attachment" "${name}" {
      ${GATEWAY_ID}
      ${vpcArgument}
      subnet_ids = [${subnet}${extraSubnetIds}]
      ${options}
    }
    ${instance.replace('subnet.front', `subnet.${name}`)}
  `;
}

async function runAcrossGateway(address: string, ...parts: string[]) {
  const setup = buildSetupResource(buildProvisioner(`aws_instance.far.${address}`));
  const configuration = [
    `resource "aws_ec2_transit_gateway" "hub" {}\n`,
    buildAttachedVpc('near', 1, 'ipv6_support = "enable"'),
    setup,
    ...parts,
  ];
  return summarizeReport(await runPreflight(configuration.join(''), { source: 'aws_instance.near' }));
}

describe("an attachment's IPv6 option", () => {
  const STATIC_ROUTE = `
    resource "aws_ec2_transit_gateway_route" "far" {
      transit_gateway_route_table_id = aws_ec2_transit_gateway.hub.association_default_route_table_id
      transit_gateway_attachment_id = aws_ec2_transit_gateway_vpc_attachment.far.id
      destination_cidr_block = "2001:db8:2::/56"
    }
  `;
  const ipv6Vpc = buildAttachedVpc('far', 2, 'ipv6_support = "enable"');
  const generatedCidrVpc = ipv6Vpc.replace(
    'ipv6_cidr_block = "2001:db8:2::/56"',
    'assign_generated_ipv6_cidr_block = true',
  );

  test.each([
    { name: 'propagates the IPv6 CIDR block when enabled', configuration: ipv6Vpc, expectedVerdict: 'ok' },
    { name: 'is disabled by default', configuration: buildAttachedVpc('far', 2, ''), expectedVerdict: 'fail' },
    {
      name: 'does not filter traffic on a static route',
      configuration: buildAttachedVpc('far', 2, '') + STATIC_ROUTE,
      expectedVerdict: 'ok',
    },
    {
      name: 'is unknown when it is an unset variable',
      configuration: `variable "v6" {}\n${buildAttachedVpc('far', 2, 'ipv6_support = var.v6')}`,
      expectedVerdict: 'unknown',
    },
    {
      name: 'is unknown when AWS has not assigned the CIDR block yet',
      configuration: generatedCidrVpc,
      expectedVerdict: 'unknown',
    },
  ])('$name', async ({ configuration, expectedVerdict }) => {
    expect((await runAcrossGateway('ipv6_addresses[0]', configuration))[0]).toBe(expectedVerdict);
  });
});

test("appliance mode may route through a subnet outside the source's Availability Zone", async () => {
  const vpcArgument = 'vpc_id = aws_vpc.far.id';
  const blockedSubnet = `
    resource "aws_subnet" "blocked" {
      ${vpcArgument}
      cidr_block = "10.2.2.0/24"
      availability_zone = "eu-west-1b"
    }
    resource "aws_network_acl" "blocked" {
      ${vpcArgument}
      subnet_ids = [aws_subnet.blocked.id]
    }
  `;
  const runWithApplianceMode = (mode: string) =>
    runAcrossGateway(
      'private_ip',
      blockedSubnet,
      buildAttachedVpc('far', 2, `appliance_mode_support = "${mode}"`, ', aws_subnet.blocked.id'),
    );
  expect(await runWithApplianceMode('disable')).toEqual(['ok']);
  expect(await runWithApplianceMode('enable')).toEqual(['unknown', 'warning nacl-blocks-transit']);
});
