import { expect, test } from 'vitest';
import { buildResource, runPreflight, summarizeReport } from '../../../support/preflight.ts';

const LAUNCH_ARGUMENTS = 'image_id = data.aws_ami.ubuntu.id; key_name = aws_key_pair.deploy.key_name';
const OTHER_RESOURCES =
  buildResource('aws_security_group.closed', 'vpc_id = aws_vpc.main.id') +
  buildResource(
    'aws_subnet.back',
    'vpc_id = aws_vpc.main.id; cidr_block = "10.8.2.0/24"; map_public_ip_on_launch = true',
  );
const TEMPLATE_BLOCK = 'launch_template {; id = aws_launch_template.app.id; }';

function buildGroup(launch: string, subnets = 'aws_subnet.front.id', maxSize = 2) {
  return buildResource(
    'aws_autoscaling_group.app',
    `max_size = ${maxSize}; vpc_zone_identifier = [${subnets}]; ${launch}`,
  );
}

function buildTemplate(body: string) {
  return buildResource('aws_launch_template.app', `${LAUNCH_ARGUMENTS}; ${body}`);
}

function buildConfiguredGroup(body: string) {
  return (
    buildResource('aws_launch_configuration.app', `${LAUNCH_ARGUMENTS}; ${body}`) +
    buildGroup('launch_configuration = aws_launch_configuration.app.name')
  );
}

const OPEN_TEMPLATE = buildTemplate('vpc_security_group_ids = [aws_security_group.ssh.id]');
const CLOSED_TEMPLATE = buildTemplate('network_interfaces {; security_groups = [aws_security_group.closed.id]; }');
const BLOCKED = ['fail', 'error security-group-blocks'];

test.for([
  { name: 'an open launch template', hcl: OPEN_TEMPLATE + buildGroup(TEMPLATE_BLOCK), expected: ['ok'] },
  { name: 'a closed launch template', hcl: CLOSED_TEMPLATE + buildGroup(TEMPLATE_BLOCK), expected: BLOCKED },
  {
    name: 'a mixed instances policy',
    hcl:
      CLOSED_TEMPLATE +
      buildGroup(
        'mixed_instances_policy {; launch_template {; launch_template_specification {; launch_template_id = aws_launch_template.app.id; }; }; }',
      ),
    expected: BLOCKED,
  },
  {
    name: 'an open launch configuration with a literal name',
    hcl: buildConfiguredGroup('name = "app"; security_groups = [aws_security_group.ssh.id]'),
    expected: ['ok'],
  },
  {
    name: 'a closed launch configuration',
    hcl: buildConfiguredGroup('security_groups = [aws_security_group.closed.id]'),
    expected: BLOCKED,
  },
  {
    name: 'a group that cannot grow',
    hcl: CLOSED_TEMPLATE + buildGroup(TEMPLATE_BLOCK, undefined, 0),
    expected: ['ok'],
  },
])('requireSsh checks $name', async ({ hcl, expected }) => {
  expect(summarizeReport(await runPreflight(OTHER_RESOURCES + hcl, { requireSsh: true }))).toEqual(expected);
});

test.for(['launch_configuration = "other"', 'launch_template {; name = "other"; }'])(
  'cannot know the result of %s',
  async (launch) => {
    expect((await runPreflight(buildGroup(launch), { requireSsh: true })).verdict).toBe('unknown');
  },
);

test('cannot know a group in a community module that is not installed', async () => {
  const hcl = 'module "app" { source = "terraform-aws-modules/autoscaling/aws" }';
  expect(summarizeReport(await runPreflight(hcl, { requireSsh: true }))).toEqual([
    'unknown',
    'warning module-not-read',
  ]);
});

test('a group is not a target without requireSsh', async () => {
  const report = await runPreflight(OTHER_RESOURCES + CLOSED_TEMPLATE + buildGroup(TEMPLATE_BLOCK));
  expect(report).toMatchObject({ verdict: 'ok', targets: [] });
});

test('checks every subnet, and names the one that fails', async () => {
  const group = buildGroup(TEMPLATE_BLOCK, 'aws_subnet.front.id, aws_subnet.back.id');
  const report = await runPreflight(OTHER_RESOURCES + OPEN_TEMPLATE + group, { requireSsh: true });
  expect(report.targets).toMatchObject([{ id: 'aws_autoscaling_group.app', verdict: 'fail' }]);
  expect(report.findings[0]?.message).toContain('launches an instance in aws_subnet.back');
});

test('fixes a missing public IP in the launch settings, not with an Elastic IP', async () => {
  const hcl = buildConfiguredGroup(
    'security_groups = [aws_security_group.ssh.id]; associate_public_ip_address = false',
  );
  const [finding] = (await runPreflight(hcl, { requireSsh: true })).findings;
  expect(finding).toMatchObject({
    code: 'no-public-address',
    fix: { summary: expect.stringContaining('launch template') },
  });
});

test("reports a lockout in a launch configuration's user data once", async () => {
  const userData = 'user_data = "#!/bin/bash\\nufw --force enable\\n"';
  const hcl = buildConfiguredGroup(`security_groups = [aws_security_group.ssh.id]; ${userData}`);
  expect(summarizeReport(await runPreflight(hcl, { requireSsh: true }))).toEqual([
    'fail',
    'error user-data-shuts-ssh-out',
  ]);
});
