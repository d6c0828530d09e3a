import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { buildAccount, DEMO_IDS, REGION } from '../../../../src/cli/demo/account.ts';
import { buildIsolatedEnv } from '../../../support/cli.ts';
import { startFakeAws } from '../../../support/fake-aws.ts';
import {
  buildInstance,
  buildProvisioner,
  createPreflightDirectory,
  runPreflight,
  summarizeReport,
} from '../../../support/preflight.ts';

describe('the Automated Internet Firewall', () => {
  const WEB_INSTANCE = buildInstance('web', buildProvisioner());

  test.each([
    { type: 'IGW_FIREWALL', expectedVerdict: 'unknown' },
    { type: 'WAF', expectedVerdict: 'ok' },
  ])('a policy of type $type gives $expectedVerdict', async ({ type, expectedVerdict }) => {
    const policy = `
      resource "aws_networksecuritymanager_policy" "main" {
        firewall_type = "${type}"
      }
    `;
    expect((await runPreflight(WEB_INSTANCE + policy)).verdict).toBe(expectedVerdict);
  });

  test.each([
    { type: 'outbound-only', expectedVerdict: 'fail' },
    { type: 'flexible', expectedVerdict: 'unknown' },
    { type: '', expectedVerdict: 'ok' },
  ])('the connectivity type "$type" in a plan gives $expectedVerdict', async ({ type, expectedVerdict }) => {
    const attributes = { id: 'subnet-0123', cidr_block: '10.8.1.0/24', network_firewall_connectivity_type: type };
    const subnet = { address: 'aws_subnet.front', mode: 'managed', type: 'aws_subnet', name: 'front' };
    const plan = {
      format_version: '1.2',
      planned_values: { root_module: { resources: [{ ...subnet, values: attributes }] } },
      resource_changes: [{ ...subnet, change: { actions: ['no-op'], before: attributes, after: attributes } }],
    };
    const directory = createPreflightDirectory(WEB_INSTANCE, { 'plan.json': JSON.stringify(plan) });
    expect((await runPreflight('', { path: join(directory, 'plan.json'), config: directory })).verdict).toBe(
      expectedVerdict,
    );
  });

  async function runWithLookup(type: any, subnetId: string, resources = '') {
    const account = buildAccount();
    for (const subnet of account.Subnets) subnet.NetworkFirewallConnectivityType = type;
    const { env } = await startFakeAws({ regions: { [REGION]: account } });
    const web = buildInstance(
      'web',
      `associate_public_ip_address = true\n${buildProvisioner()}`,
      `["${DEMO_IDS.securityGroup}"]`,
    );
    return runPreflight(web.replace('aws_subnet.front.id', subnetId) + resources, {
      env: buildIsolatedEnv(env),
      offline: false,
    });
  }

  test('an existing outbound-only subnet blocks the provisioner', async () => {
    expect(summarizeReport(await runWithLookup('outbound-only', `"${DEMO_IDS.subnet}"`))).toEqual([
      'fail',
      'error subnet-outbound-only',
    ]);
    expect(summarizeReport(await runWithLookup('exclude', `"${DEMO_IDS.subnet}"`))).toEqual(['ok']);
  });

  test('a new subnet in a VPC that has a firewall is unknown', async () => {
    const subnet = `
      resource "aws_subnet" "new" {
        vpc_id = "${DEMO_IDS.vpc}"
        cidr_block = "10.0.77.0/24"
      }
      resource "aws_route_table_association" "new" {
        subnet_id = aws_subnet.new.id
        route_table_id = "${DEMO_IDS.routeTable}"
      }
    `;
    expect((await runWithLookup('exclude', 'aws_subnet.new.id', subnet)).verdict).toBe('unknown');
    expect((await runWithLookup(undefined, 'aws_subnet.new.id', subnet)).verdict).toBe('ok');
  });
});

describe('a download through a regional NAT gateway', () => {
  const PRIVATE_INSTANCE = `
    resource "aws_nat_gateway" "main" {
      availability_mode = "regional"
      vpc_id = aws_vpc.main.id
    }
    resource "aws_subnet" "back" {
      vpc_id = aws_vpc.main.id
      cidr_block = "10.8.2.0/24"
    }
    resource "aws_route_table" "back" {
      vpc_id = aws_vpc.main.id
      route {
        cidr_block = "0.0.0.0/0"
        nat_gateway_id = aws_nat_gateway.main.id
      }
    }
    resource "aws_route_table_association" "back" {
      subnet_id = aws_subnet.back.id
      route_table_id = aws_route_table.back.id
    }
    ${buildInstance('app', 'user_data = "#!/bin/bash\\napt-get update"\ndepends_on = [aws_route_table_association.back]').replace('aws_subnet.front', 'aws_subnet.back')}
  `;

  test.each([
    { name: 'succeeds by default', resources: '', expectedCodes: [] },
    {
      name: "is unknown when an aws_route changes the gateway's route table",
      resources: `
        resource "aws_route" "inspect" {
          route_table_id = aws_nat_gateway.main.route_table_id
          destination_cidr_block = "0.0.0.0/0"
          vpc_endpoint_id = "vpce-1"
        }
      `,
      expectedCodes: ['way-out-unknown'],
    },
    {
      name: 'is blocked by bidirectional Block Public Access',
      resources: `
        resource "aws_vpc_block_public_access_options" "main" {
          internet_gateway_block_mode = "block-bidirectional"
        }
      `,
      expectedCodes: ['no-way-out'],
    },
  ])('$name', async ({ resources, expectedCodes }) => {
    const { findings } = await runPreflight(PRIVATE_INSTANCE + resources);
    expect(findings.map(({ code }) => code).filter((code) => code.includes('way-out'))).toEqual(expectedCodes);
  });
});
