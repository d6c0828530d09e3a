import { expect, test } from 'vitest';
import { buildInstance, buildProvisioner, runPreflight, summarizeReport } from '../../../support/preflight.ts';

const DEPLOY_PROVISIONER = buildProvisioner().replace('"ubuntu"', '"deploy"');
const USERS = `users:\n  - default\n  - name: deploy\n    ssh_authorized_keys:\n      - \${key}\n`;
const TEMPLATE_CALL = 'templatefile("init.tftpl", { key = tls_private_key.deploy.public_key_openssh })';
const buildWebInstance = (launchArguments: string) => buildInstance('web', `${launchArguments}\n${DEPLOY_PROVISIONER}`);
const buildTemplatedInstance = (userData: string) =>
  `${buildWebInstance('launch_template { id = aws_launch_template.t.id }')}resource "aws_launch_template" "t" { user_data = ${userData} }`;

test.each([
  {
    name: "accepts a user that the instance's user data creates",
    configuration: buildWebInstance(`user_data = ${TEMPLATE_CALL}`),
    expected: ['ok'],
  },
  {
    name: "accepts a user that a launch template's user data creates",
    configuration: buildTemplatedInstance(`base64encode(${TEMPLATE_CALL})`),
    expected: ['ok'],
  },
  {
    name: 'rejects the user when the launch template has no user data',
    configuration: buildTemplatedInstance('null'),
    expected: ['fail', 'error connection-user-wrong'],
  },
])('$name', async ({ configuration, expected }) => {
  expect(summarizeReport(await runPreflight(configuration, {}, { 'init.tftpl': `#cloud-config\n${USERS}` }))).toEqual(
    expected,
  );
});

test('only warns about the user when the launch template is outside the configuration', async () => {
  expect(summarizeReport(await runPreflight(buildWebInstance('launch_template { id = "lt-1" }')))).toContain(
    'warning connection-user-wrong',
  );
});

test('the summary names the user and the line of invalid YAML', async () => {
  const invalidYaml = `#cloud-config\nhostname: "web"\n# packages:\n  - git\n${USERS}`;
  const report = await runPreflight(
    buildWebInstance(`user_data = ${TEMPLATE_CALL}`),
    {},
    { 'init.tftpl': invalidYaml },
  );
  expect(report.summary).toMatch(/^User deploy is never created, because line [34] .*invalid YAML/);
  expect(report.findings[0]?.location?.file).toBe('init.tftpl');
});
