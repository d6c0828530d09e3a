// biome-ignore-all lint/suspicious/noTemplateCurlyInString: these are Terraform's templates
import { join } from 'node:path';
import { expect, test } from 'vitest';
import type { Report } from '../../../../src/model/report.ts';
import { maskSecrets } from '../../../../src/model/secrets/report.ts';
import {
  buildInstance,
  buildProvisioner,
  createPreflightDirectory,
  runPreflight,
  summarizeReport,
} from '../../../support/preflight.ts';

test('reports a missing template variable once, at its line in the template', async () => {
  const configuration = buildInstance('web', 'count = 3\nuser_data = templatefile("t.sh", {})');
  const report = await runPreflight(configuration, {}, { 't.sh': '#!/bin/sh\necho ${HOME}\n' });
  expect(summarizeReport(report)).toEqual(['fail', 'error template-variable-missing']);
  expect(report.findings[0]).toMatchObject({ location: { file: 't.sh', line: 2 } });
  expect(report.findings[0]?.fix?.summary).toContain('$${HOME}');
});

test('checks a template that a provisioner uses', async () => {
  const configuration = buildInstance('web', buildProvisioner().replace('"true"', 'templatefile("t.sh", {})'));
  expect(summarizeReport(await runPreflight(configuration, {}, { 't.sh': 'echo ${A:-b}\n' }))).toEqual([
    'fail',
    'error template-shell-expansion',
  ]);
});

test('a launch template requires base64 user data, even if no instance uses it', async () => {
  const buildLaunchTemplate = (value: string) => `resource "aws_launch_template" "t" { user_data = ${value} }`;
  expect(summarizeReport(await runPreflight(buildLaunchTemplate('"#!/bin/sh"')))).toEqual([
    'fail',
    'error user-data-not-base64',
  ]);
  expect(summarizeReport(await runPreflight(buildLaunchTemplate('base64encode("#!/bin/sh")')))).toEqual(['ok']);
});

test.each([
  {
    name: 'warns when user data is updated in place',
    actions: ['update'],
    previousUserData: '#!/bin/sh\nold',
    shouldWarn: true,
  },
  {
    name: 'does not warn when the instance is replaced',
    actions: ['delete', 'create'],
    previousUserData: '#!/bin/sh\nold',
    shouldWarn: false,
  },
  {
    name: 'does not warn when the state has the same user data in base64',
    actions: ['update'],
    previousUserData: btoa('#!/bin/sh\nnew'),
    shouldWarn: false,
  },
])('$name', async ({ actions, previousUserData, shouldWarn }) => {
  const web = { address: 'aws_instance.web', mode: 'managed', type: 'aws_instance', name: 'web' };
  const plan = {
    format_version: '1.2',
    prior_state: { values: { root_module: { resources: [{ ...web, values: { user_data: previousUserData } }] } } },
    resource_changes: [{ ...web, change: { actions, after: { user_data: '#!/bin/sh\nnew' } } }],
  };
  const config = createPreflightDirectory(buildInstance('web', 'user_data = "#!/bin/sh\\nnew"'), {
    'plan.json': JSON.stringify(plan),
  });
  const report = await runPreflight('', { path: join(config, 'plan.json'), config });
  expect(summarizeReport(report).includes('warning user-data-edit-not-run')).toBe(shouldWarn);
});

test('masks a secret that truncation has cut', () => {
  const report = maskSecrets({ summary: 'It runs "setup correct-hor…".' } as Report, ['correct-horse-battery']);
  expect(report.summary).toBe('It runs "setup (sensitive)".');
});

test('resolves a host that falls back from the public IP to the private IP', async () => {
  const host = 'self.public_ip != "" ? self.public_ip : self.private_ip';
  expect(summarizeReport(await runPreflight(buildInstance('web', buildProvisioner(host))))).toEqual(['ok']);
});

test('checks the user data of a launch template, with or without an instance', async () => {
  const template = 'resource "aws_launch_template" "t" { user_data = filebase64("s.sh") }\n';
  for (const configuration of [
    template,
    template + buildInstance('web', 'launch_template { id = aws_launch_template.t.id }'),
  ]) {
    const { findings } = await runPreflight(configuration, {}, { 's.sh': '  #!/bin/sh\ntrue\n' });
    expect(findings.filter(({ severity }) => severity === 'error')).toMatchObject([{ location: { file: 's.sh' } }]);
  }
});

test('pairs a subnet with its association if both have the same unknown count', async () => {
  const buildConfiguration = (count: string) => `data "aws_availability_zones" "z" {}
resource "aws_subnet" "s" {
  count                   = length(data.aws_availability_zones.z.names)
  vpc_id                  = aws_subnet.front.vpc_id
  cidr_block              = "10.0.\${count.index + 9}.0/24"
  map_public_ip_on_launch = true
}
resource "aws_route_table_association" "s" {
  count          = ${count}
  subnet_id      = aws_subnet.s[count.index].id
  route_table_id = aws_route_table.front.id
}
${buildInstance('web', buildProvisioner()).replace('aws_subnet.front', 'aws_subnet.s[0]')}`;
  expect((await runPreflight(buildConfiguration('length(aws_subnet.s)'))).verdict).toBe('ok');
  expect((await runPreflight(buildConfiguration('length(data.aws_availability_zones.z.names)'))).verdict).toBe('ok');
  expect((await runPreflight(buildConfiguration('length(data.aws_availability_zones.z.group_names)'))).verdict).toBe(
    'unknown',
  );
});
