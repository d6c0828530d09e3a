import { expect, test } from 'vitest';
import {
  buildInstance,
  buildProvisioner,
  buildSetupResource,
  buildVariableRequest,
  runPreflight,
  summarizeReport,
} from '../../../support/preflight.ts';

const CALLER_NOT_ALLOWED = buildVariableRequest('admitted=198.51.100.1/32');
const VIA_BASTION = 'bastion_host = aws_instance.jump.public_ip';

test('merges identical connections into one target, and keeps another port separate', async () => {
  const report = await runPreflight(
    buildInstance('web', buildProvisioner() + buildProvisioner() + buildProvisioner(undefined, 'port = 2200')),
  );
  expect(report.targets.map(({ id, verdict }) => [id, verdict])).toEqual([
    ['aws_instance.web', 'ok'],
    ['aws_instance.web#2', 'fail'],
  ]);
  expect(report.targets[0]?.path.map(({ layer }) => layer)).not.toContain('tcp');
});

test("the provisioner's connection block overrides the resource's, per argument", async () => {
  const resourceConnection = 'connection {\n host = "192.0.2.1"\n port = 2200\n}\n';
  const [target] = (await runPreflight(buildInstance('web', resourceConnection + buildProvisioner()))).targets;
  expect(target?.context).toMatchObject({ host: { value: 'aws_instance.web.public_ip' }, port: { value: '2200' } });
});

test('a shared bastion is one target, and is the source for the hosts behind it', async () => {
  const configuration =
    buildInstance('jump') + buildInstance('web', `count = 2\n${buildProvisioner('self.private_ip', VIA_BASTION)}`);
  expect(summarizeReport(await runPreflight(configuration))).toEqual(['ok']);
  expect(
    (await runPreflight(configuration, CALLER_NOT_ALLOWED)).targets.map(({ id, verdict }) => [id, verdict]),
  ).toEqual([
    ['aws_instance.web[0]', 'ok'],
    ['aws_instance.web[1]', 'ok'],
    ['aws_instance.jump', 'fail'],
  ]);
});

test('bastion_port falls back to port', async () => {
  const buildBastionSetup = (extraArguments: string) =>
    buildInstance('jump') +
    buildInstance('web', buildProvisioner('self.private_ip', `${VIA_BASTION}\nport = 2200\n${extraArguments}`));
  const bastionFindings = (await runPreflight(buildBastionSetup(''))).findings.filter(
    ({ target }) => target === 'aws_instance.jump',
  );
  expect(bastionFindings[0]).toMatchObject({
    code: 'bastion-port-inherited',
    severity: 'error',
    fix: { verified: true },
  });
  expect((await runPreflight(buildBastionSetup('bastion_port = 22'))).targets[1]?.verdict).toBe('ok');
});

test.each([CALLER_NOT_ALLOWED, buildVariableRequest('public=false')])(
  'reports a finding that 100 targets share once',
  async (request) => {
    const report = await runPreflight(buildInstance('web', `count = 100\n${buildProvisioner()}`), request);
    const errors = report.findings.filter(({ severity }) => severity === 'error');
    expect(errors.map(({ otherTargets }) => otherTargets?.length)).toEqual([99]);
    expect(report.targets.filter(({ verdict }) => verdict === 'fail')).toHaveLength(100);
  },
);

test('an instance without a provisioner fails only with requireSsh', async () => {
  const report = await runPreflight(buildInstance('web'), CALLER_NOT_ALLOWED);
  expect(summarizeReport(report)).toEqual(['ok']);
  expect(report.summary).toContain('no connection to check');
  expect(report.findings.map(({ layer }) => layer)).toContain('security-group');
  expect((await runPreflight(buildInstance('web'), { ...CALLER_NOT_ALLOWED, requireSsh: true })).verdict).toBe('fail');
});

test('on_failure = continue downgrades an error to a warning', async () => {
  const report = await runPreflight(
    buildInstance('web', buildProvisioner(undefined, '', 'on_failure = continue')),
    CALLER_NOT_ALLOWED,
  );
  expect([report.verdict, report.findings[0]?.severity]).toEqual(['ok', 'warning']);
  expect(report.summary).not.toContain('configuration allows');
});

test.each([
  ['provisioner "remote-exec" {\n inline = ["true"]\n}', ['fail', 'error connection-incomplete']],
  [buildProvisioner('""'), ['fail', 'error host-empty']],
  [buildProvisioner(undefined, 'timeout = 600'), ['ok', 'warning timeout-ignored']],
  [buildProvisioner(undefined, 'timeout = "1h30m"'), ['ok']],
  [buildProvisioner(undefined, 'type = "winrm"\nport = 5986'), ['ok']],
  [buildProvisioner(undefined, 'port = data.aws_ssm_parameter.port.value'), ['unknown', 'warning connection-unknown']],
])('validates the connection block of %s', async (body, expected) => {
  const report = await runPreflight(
    `data "aws_ssm_parameter" "port" {\n name = "port"\n}\n${buildInstance('web', body)}`,
  );
  expect(summarizeReport(report)).toEqual(expected);
  for (const { location } of report.findings) expect(location?.line).toBeGreaterThan(0);
});

test.each(['"build.example.com"', 'hcloud_server.a.ipv4_address', 'var.host'])(
  'does not check the path to %s, which is not an instance',
  async (host) => {
    const declarations = 'resource "hcloud_server" "a" {}\nvariable "host" {}\n';
    const report = await runPreflight(declarations + buildSetupResource(buildProvisioner(host)));
    expect(report.findings.map(({ code }) => code)).toContain('host-not-in-configuration');
    expect(report.summary).toMatch(/^The path of 1 connection was not checked/);
  },
);

test('an uninstalled module is unknown if it supplies the host or may contain provisioners', async () => {
  const buildModuleCall = (source: string) => `module "app" {\n source = "${source}"\n}\n`;
  expect(summarizeReport(await runPreflight(buildModuleCall('example/app/aws')))).toEqual([
    'unknown',
    'warning module-not-read',
  ]);
  const knownModule = buildModuleCall('terraform-aws-modules/ec2-instance/aws');
  expect(summarizeReport(await runPreflight(knownModule))).toEqual(['ok']);
  const moduleHostReport = await runPreflight(
    knownModule + buildSetupResource(buildProvisioner('module.app.public_ip')),
  );
  expect(summarizeReport(moduleHostReport)).toEqual(['unknown', 'warning connection-unknown']);
});

test('the hop from a bastion outside the configuration is unknown', async () => {
  const report = await runPreflight(
    buildInstance('web', buildProvisioner('self.private_ip', 'bastion_host = "jump.example.com"')),
  );
  expect(summarizeReport(report)).toEqual(['unknown', 'warning relay-address-unknown']);
});

test('masks a sensitive resource ID', async () => {
  const group = 'variable "group" {\n default = "sg-0123456789abcdef0"\n sensitive = true\n}\n';
  const report = await runPreflight(group + buildInstance('web', buildProvisioner(), '[var.group]'));
  expect(report.verdict).toBe('unknown');
  expect(JSON.stringify(report)).not.toContain('sg-0123');
});

test('reads a provisioner in JSON syntax, including on_failure', async () => {
  const connection = { host: `\${aws_instance.web.public_ip}`, user: 'ubuntu', password: 'open-sesame', port: 2200 };
  const setup = { provisioner: [{ 'remote-exec': { inline: ['true'], on_failure: 'continue' } }], connection };
  const files = { 'setup.tf.json': JSON.stringify({ resource: { terraform_data: { setup } } }) };
  const report = await runPreflight(buildInstance('web'), {}, files);
  expect(report.targets.map(({ id }) => id)).toEqual(['terraform_data.setup']);
  expect(summarizeReport(report)).toContain('warning security-group-blocks');
});

test('a blocked provisioner with an unknown count makes the verdict unknown', async () => {
  const configuration = `variable "size" {}\n${buildInstance('web', `count = var.size\n${buildProvisioner()}`)}`;
  expect((await runPreflight(configuration, CALLER_NOT_ALLOWED)).verdict).toBe('unknown');
  expect((await runPreflight(configuration)).verdict).toBe('ok');
});
