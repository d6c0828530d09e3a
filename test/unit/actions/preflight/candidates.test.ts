import { describe, expect, test } from 'vitest';
import {
  buildInstance,
  buildProvisioner,
  buildResource,
  buildSetupResource,
  buildVariableRequest,
  runPreflight,
} from '../../../support/preflight.ts';

const SECOND_PUBLIC_SUBNET =
  buildResource(
    'aws_subnet.second',
    'vpc_id = aws_vpc.main.id; cidr_block = "10.8.2.0/24"; map_public_ip_on_launch = true; tags = { Tier = "public" }',
  ) +
  buildResource(
    'aws_route_table_association.second',
    'subnet_id = aws_subnet.second.id; route_table_id = aws_route_table.front.id',
  );
const PRIVATE_SUBNET = buildResource(
  'aws_subnet.second',
  'vpc_id = aws_vpc.main.id; cidr_block = "10.8.2.0/24"; tags = { Tier = "private" }',
);
const SUBNET_IDS = '[aws_subnet.front.id, aws_subnet.second.id]';
const AFTER_SUBNETS = 'depends_on = [aws_subnet.front, aws_subnet.second]';

function buildInstanceInSubnet(subnetId: string, body = ''): string {
  return buildInstance('web', `${body}\n${buildProvisioner()}`).replace('aws_subnet.front.id', subnetId);
}

function buildDataSource(address: string, body: string): string {
  return buildResource(address, body).replace('resource', 'data');
}

function buildFilter(name: string, value: string): string {
  return `filter {; name = "${name}"; values = [${value}]; }`;
}

const IN_VPC = buildFilter('vpc-id', 'aws_vpc.main.id');

describe.each([
  {
    name: 'random_shuffle',
    blocks: buildResource('random_shuffle.a', `input = ${SUBNET_IDS}; result_count = 1`),
    subnetId: 'one(random_shuffle.a.result)',
    expectedCondition: 'random_shuffle.a.result[0] is aws_subnet.second',
  },
  {
    name: 'a small random_integer',
    blocks: buildResource('random_integer.a', 'min = 1; max = 2'),
    subnetId: `${SUBNET_IDS}[random_integer.a.result - 1]`,
    expectedCondition: 'random_integer.a.result is 2',
  },
  {
    name: 'a large random_integer in element',
    blocks: buildResource('random_integer.a', 'min = 1; max = 50000'),
    subnetId: `element(${SUBNET_IDS}, random_integer.a.result + 1)`,
    expectedCondition: 'random_integer.a.result % 2 is 0',
  },
  {
    name: 'the remainder of a random_id',
    blocks: buildResource('random_id.a', 'byte_length = 2'),
    subnetId: `${SUBNET_IDS}[random_id.a.dec % 2]`,
    expectedCondition: 'random_id.a.dec % 2 is 1',
  },
  {
    name: 'a slice of a set',
    blocks: '',
    subnetId: `slice(tolist(toset(${SUBNET_IDS})), 0, 2)[1]`,
    expectedCondition: 'is aws_subnet.second',
  },
  { name: 'sorted IDs', blocks: '', subnetId: `sort(${SUBNET_IDS})[0]`, expectedCondition: 'is aws_subnet.second' },
  {
    name: 'the subnets of a new VPC',
    blocks: buildDataSource('aws_subnets.all', `${AFTER_SUBNETS}; ${IN_VPC}`),
    subnetId: 'element(tolist(data.aws_subnets.all.ids), 3)',
    expectedCondition: 'is aws_subnet.second',
  },
])('a subnet selected by $name', ({ blocks, subnetId, expectedCondition }) => {
  test('is ok if every candidate is public', async () => {
    const report = await runPreflight(SECOND_PUBLIC_SUBNET + blocks + buildInstanceInSubnet(subnetId));
    expect(report.verdict).toBe('ok');
  });

  test('fails and names the candidate that is private', async () => {
    const report = await runPreflight(PRIVATE_SUBNET + blocks + buildInstanceInSubnet(subnetId));
    expect(report.verdict).toBe('fail');
    expect(report.targets.map(({ verdict }) => verdict)).toEqual(['fail']);
    expect(report.summary).toContain(expectedCondition);
    expect(report.findings[0]?.message).toContain(expectedCondition);
  });
});

describe('random values', () => {
  test('names no candidate for an error that applies to all', async () => {
    const shuffle = buildResource('random_shuffle.a', `input = ${SUBNET_IDS}`);
    const report = await runPreflight(
      SECOND_PUBLIC_SUBNET + shuffle + buildInstanceInSubnet('random_shuffle.a.result[1]'),
      buildVariableRequest('admitted=198.51.100.0/24'),
    );
    expect(report.findings.filter(({ severity }) => severity === 'error')).toEqual([
      expect.objectContaining({ code: 'security-group-blocks', message: expect.not.stringContaining('applies when') }),
    ]);
  });

  test('finds a failure that needs a combination of two values', async () => {
    const integers = ['a', 'b'].map((name) => buildResource(`random_integer.${name}`, 'min = 0; max = 1')).join('');
    const subnetId = `${SUBNET_IDS}[random_integer.a.result > random_integer.b.result ? 1 : 0]`;
    const report = await runPreflight(PRIVATE_SUBNET + integers + buildInstanceInSubnet(subnetId));
    expect(report.summary).toContain('random_integer.a.result is 1 and random_integer.b.result is 0');
  });

  test('has a finding for each instance that some candidate makes fail', async () => {
    const shuffle = buildResource('random_shuffle.a', `input = ${SUBNET_IDS}`);
    const instances = buildInstanceInSubnet('random_shuffle.a.result[count.index]', 'count = 2');
    const { targets, findings } = await runPreflight(PRIVATE_SUBNET + shuffle + instances);
    const errors = findings.filter(({ severity }) => severity === 'error');
    const failedIds = errors.flatMap(({ target, otherTargets = [] }) => [target, ...otherTargets]);
    expect(targets.map(({ verdict }) => verdict)).toEqual(['fail', 'fail']);
    expect(new Set(failedIds)).toEqual(new Set(['aws_instance.web[0]', 'aws_instance.web[1]']));
  });

  test.each([
    { count: 2, isAssumed: false },
    { count: 7, isAssumed: true },
  ])('lists unchecked combinations of $count shuffles: $isAssumed', async ({ count, isAssumed }) => {
    const { verdict, assumptions } = await runPreflight(
      SECOND_PUBLIC_SUBNET +
        buildResource('random_shuffle.a', `count = ${count}; input = ${SUBNET_IDS}`) +
        buildInstanceInSubnet('random_shuffle.a[count.index].result[0]', `count = ${count}`),
    );
    expect(verdict).toBe('ok');
    expect(assumptions.some(({ code }) => code === 'combinations-not-checked')).toBe(isAssumed);
  });

  test('leaves a seeded shuffle unknown', async () => {
    const shuffle = buildResource('random_shuffle.a', `input = ${SUBNET_IDS}; seed = "a"`);
    const report = await runPreflight(PRIVATE_SUBNET + shuffle + buildInstanceInSubnet('random_shuffle.a.result[0]'));
    expect(report.verdict).toBe('unknown');
  });
});

describe('data sources that read managed resources', () => {
  test.each([
    {
      name: 'a filter that excludes the private subnet',
      type: 'aws_subnets',
      body: `${AFTER_SUBNETS}; ${IN_VPC}; ${buildFilter('map-public-ip-on-launch', 'true')}`,
      expectedVerdict: 'ok',
    },
    {
      name: 'a wildcard tag that selects the private subnet',
      type: 'aws_subnets',
      body: `${AFTER_SUBNETS}; ${IN_VPC}; tags = { Tier = "pri*" }`,
      expectedVerdict: 'fail',
    },
    { name: 'a list read before its subnets exist', type: 'aws_subnets', body: IN_VPC, expectedVerdict: 'unknown' },
    {
      name: 'a list that an unordered subnet may be in',
      type: 'aws_subnets',
      body: `depends_on = [aws_subnet.front]; ${IN_VPC}`,
      expectedVerdict: 'unknown',
    },
    {
      name: 'a list that subnets of other VPCs may be in',
      type: 'aws_subnets',
      body: `${AFTER_SUBNETS}; tags = { Tier = "private" }`,
      expectedVerdict: 'unknown',
    },
    {
      name: 'a filter that is not modeled',
      type: 'aws_subnets',
      body: `${AFTER_SUBNETS}; ${IN_VPC}; ${buildFilter('owner-id', '"1"')}`,
      expectedVerdict: 'unknown',
    },
    {
      name: 'one subnet by CIDR block',
      type: 'aws_subnet',
      body: `${AFTER_SUBNETS}; cidr_block = "10.8.1.0/24"`,
      expectedVerdict: 'ok',
    },
    {
      name: 'one subnet read too early',
      type: 'aws_subnet',
      body: 'cidr_block = "10.8.1.0/24"',
      expectedVerdict: 'unknown',
    },
  ])('gives $expectedVerdict for $name', async ({ type, body, expectedVerdict }) => {
    const subnetId = `data.${type}.a.${type === 'aws_subnet' ? 'id' : 'ids[0]'}`;
    const report = await runPreflight(
      PRIVATE_SUBNET + buildDataSource(`${type}.a`, body) + buildInstanceInSubnet(subnetId),
    );
    expect(report.verdict).toBe(expectedVerdict);
  });

  test('names the subnet that a list may be read before', async () => {
    const instance = buildInstanceInSubnet('data.aws_subnets.a.ids[0]');
    const { findings } = await runPreflight(buildDataSource('aws_subnets.a', IN_VPC) + instance);
    expect(findings[0]?.message).toContain('may read data.aws_subnets.a before it creates aws_subnet.front');
  });

  test.each([
    { isPublic: true, expectedVerdict: 'ok' },
    { isPublic: false, expectedVerdict: 'unknown' },
  ])(
    'gives $expectedVerdict for public_ips in a subnet with public = $isPublic',
    async ({ isPublic, expectedVerdict }) => {
      const report = await runPreflight(
        buildInstance('web', 'count = 2') +
          buildDataSource('aws_instances.a', `depends_on = [aws_instance.web]; ${IN_VPC}`) +
          buildSetupResource(buildProvisioner('data.aws_instances.a.public_ips[0]')),
        buildVariableRequest(`public=${isPublic}`),
      );
      expect(report.verdict).toBe(expectedVerdict);
    },
  );

  test.each([
    { tags: 'null', expectedVerdict: 'ok' },
    { tags: '{ Tier = "public" }', expectedVerdict: 'unknown' },
  ])('gives $expectedVerdict for tags = $tags when aws_ec2_tag can add a tag', async ({ tags, expectedVerdict }) => {
    const report = await runPreflight(
      SECOND_PUBLIC_SUBNET +
        buildResource('aws_ec2_tag.a', 'resource_id = aws_subnet.front.id; key = "Tier"; value = "public"') +
        buildDataSource('aws_subnets.a', `${AFTER_SUBNETS}; ${IN_VPC}; tags = ${tags}`) +
        buildInstanceInSubnet('data.aws_subnets.a.ids[0]'),
    );
    expect(report.verdict).toBe(expectedVerdict);
  });

  test('resolves a security group by name, across modules', async () => {
    const report = await runPreflight(
      `module "lookup" {\nsource = "./lookup"\ndepends_on = [aws_security_group.closed]\n}\n` +
        buildResource('aws_security_group.closed', 'name = "closed"; vpc_id = aws_vpc.main.id') +
        buildInstance('web', buildProvisioner(), '[module.lookup.id]'),
      {},
      {
        'lookup/main.tf': `${buildDataSource('aws_security_group.a', 'name = "closed"')}output "id" { value = data.aws_security_group.a.id }`,
      },
    );
    expect(report.findings[0]?.code).toBe('security-group-blocks');
  });

  test.each([
    { name: 'without an Elastic IP', hasElasticIp: false, dependsOn: '', expectedVerdict: 'ok' },
    { name: 'after its Elastic IP', hasElasticIp: true, dependsOn: 'aws_eip.web', expectedVerdict: 'ok' },
    { name: 'concurrently with its Elastic IP', hasElasticIp: true, dependsOn: '', expectedVerdict: 'unknown' },
  ])('gives $expectedVerdict for an instance read $name', async ({ hasElasticIp, dependsOn, expectedVerdict }) => {
    const report = await runPreflight(
      buildInstance('web') +
        (hasElasticIp ? buildResource('aws_eip.web', 'instance = aws_instance.web.id') : '') +
        buildDataSource('aws_instance.web', `instance_id = aws_instance.web.id; depends_on = [${dependsOn}]`) +
        buildSetupResource(buildProvisioner('data.aws_instance.web.public_ip')),
      buildVariableRequest(`public=${!hasElasticIp}`),
    );
    expect(report.verdict).toBe(expectedVerdict);
  });
});

describe('a for expression with an unknown condition', () => {
  const buildRules = (cidr: string): string => `
    locals {
      cidrs = distinct([for cidr in ["${cidr}", aws_vpc.main.ipv6_cidr_block] : cidr if !strcontains(cidr, ":")])
    }
    resource "aws_security_group" "filtered" {
      vpc_id = aws_vpc.main.id
      dynamic "ingress" {
        for_each = toset([for cidr in local.cidrs : cidr if cidr != "0.0.0.0/0"])
        content {
          protocol    = "tcp"
          from_port   = 22
          to_port     = 22
          cidr_blocks = [ingress.value]
        }
      }
    }
    ${buildInstance('web', buildProvisioner(), '[aws_security_group.filtered.id]')}`;

  test.each([
    { cidr: '203.0.113.0/24', expectedVerdict: 'ok' },
    { cidr: '198.51.100.0/24', expectedVerdict: 'unknown' },
    { cidr: '0.0.0.0/0', expectedVerdict: 'unknown' },
  ])('gives $expectedVerdict for the known member $cidr', async ({ cidr, expectedVerdict }) => {
    expect((await runPreflight(buildRules(cidr))).verdict).toBe(expectedVerdict);
  });
});

describe('a module source with variables and locals', () => {
  const MAIN = `variable "kind" {}
    locals { directory = "./\${var.kind}" }
    module "outer" {
      source = local.directory
      child  = "inner"
    }
    ${buildInstance('web', buildProvisioner('self.public_ip', 'port = module.outer.port'))}`;
  const FILES = {
    'outer/main.tf': `variable "child" {}
      module "inner" { source = "../\${var.child}" }
      output "port" { value = module.inner.port }`,
    'inner/main.tf': 'output "port" { value = 22 }',
  };

  test('is evaluated at each level', async () => {
    expect((await runPreflight(MAIN, buildVariableRequest('kind=outer'), FILES)).verdict).toBe('ok');
  });

  test('names the variable that has no value', async () => {
    const report = await runPreflight(MAIN, {}, FILES);
    expect(report.verdict).toBe('unknown');
    expect(report.findings.find(({ code }) => code === 'module-not-read')?.message).toContain('var.kind');
  });
});
