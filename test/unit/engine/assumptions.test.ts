import { describe, expect, test } from 'vitest';
import { deduplicateAssumptions } from '../../../src/engine/assumptions.ts';
import { applyIgnores } from '../../../src/engine/ignore/index.ts';
import { createEmptyNetwork } from '../../../src/model/network.ts';
import { diagnose, FINDING_CODES } from '../../../src/rules/index.ts';
import { buildInstance, buildProvisioner, runPreflight, summarizeReport } from '../../support/preflight.ts';

const HEALTHY_INSTANCE = buildInstance('web', buildProvisioner());
const CUSTOM_AMI = `data "aws_ami" "custom" {
  owners = ["self"]
  filter {
    name   = "name"
    values = ["golden-1"]
  }
}\n`;
const useCustomAmi = (instance: string) => instance.replace('aws_ami.ubuntu', 'aws_ami.custom');

describe('assumptions', () => {
  test('a configuration whose facts are all known has none', async () => {
    const report = await runPreflight(HEALTHY_INSTANCE);
    expect(report).toMatchObject({ verdict: 'ok', assumptions: [] });
    expect(report.summary).not.toContain('assumption');
    expect(report.targets[0]?.checks).toEqual({ network: 'checked', login: 'checked', scripts: 'checked' });
  });

  test('the accounts of a custom AMI are one assumption for all its instances', async () => {
    const report = await runPreflight(
      CUSTOM_AMI + useCustomAmi(HEALTHY_INSTANCE) + useCustomAmi(buildInstance('db', buildProvisioner())),
    );
    expect(report).toMatchObject({
      verdict: 'ok',
      summary: expect.stringMatching(/1 assumption is unverified\.$/),
      assumptions: [{ code: 'user-not-compared', otherTargets: [expect.any(String)], location: { file: 'main.tf' } }],
    });
    expect(report.targets.map(({ checks }) => checks.login)).toEqual(['assumed', 'assumed']);
  });

  test('user data that is known only after apply is an assumption', async () => {
    const report = await runPreflight(
      `resource "random_string" "text" { length = 8 }\n${buildInstance('web', `user_data = random_string.text.result\n${buildProvisioner()}`)}`,
    );
    expect(report).toMatchObject({ verdict: 'ok', assumptions: [{ code: 'user-data-unread' }] });
    expect(report.targets[0]?.checks.scripts).toBe('assumed');
  });

  test.each([
    { command: 'curl -fsSL https://get.docker.com | sudo sh', expectedCount: 1 },
    { command: 'wget -qO- https://get.docker.com | bash -s stable', expectedCount: 1 },
    { command: 'bash -c "$(curl -fsSL https://get.docker.com)"', expectedCount: 1 },
    { command: 'curl https://get.docker.com -o get.sh && sh get.sh', expectedCount: 1 },
    { command: 'wget https://example.com/install; chmod +x install; sudo ./install auto', expectedCount: 1 },
    { command: 'aws s3 cp s3://bucket/boot.sh /tmp/ && bash /tmp/boot.sh', expectedCount: 1 },
    { command: 'curl -o /tmp/bin/jq https://example.com/jq; /tmp/bin/jq -V', expectedCount: 0 },
    { command: 'curl https://get.docker.com | sudo tee /tmp/page', expectedCount: 0 },
    { command: 'curl -o /tmp/page https://get.docker.com', expectedCount: 0 },
  ])('$command makes $expectedCount assumptions', async ({ command, expectedCount }) => {
    const reports = await Promise.all([
      runPreflight(HEALTHY_INSTANCE.replace('"true"', () => JSON.stringify(command))),
      runPreflight(
        buildInstance('web', `user_data = ${JSON.stringify(`#!/bin/sh\n${command}`)}\n${buildProvisioner()}`),
      ),
    ]);
    for (const { verdict, assumptions, findings } of reports) {
      expect({ verdict, findings }).toEqual({ verdict: 'ok', findings: [] });
      expect(assumptions.map(({ code }) => code)).toEqual(Array(expectedCount).fill('downloaded-script-assumed-safe'));
    }
  });

  test('a check that no provisioner depends on is not an assumption', async () => {
    const report = await runPreflight(
      CUSTOM_AMI + useCustomAmi(buildInstance('web', 'user_data = "#!/bin/sh\\ncurl https://get.docker.com | sh"')),
    );
    expect(report).toMatchObject({ verdict: 'ok', assumptions: [] });
  });

  test('the completeness of a capture directory is an assumption without a target', () => {
    const evidence = { collectedAt: 0, network: createEmptyNetwork(), targets: [] };
    expect(diagnose(evidence).assumptions).toEqual([]);
    expect(diagnose({ ...evidence, isCaptureDirectory: true }).assumptions).toEqual([
      { code: 'capture-assumed-complete', message: expect.any(String) },
    ]);
  });

  test('deduplicateAssumptions lists each target once, and keeps different messages apart', () => {
    expect(
      deduplicateAssumptions([
        { code: 'a', message: 'first', target: 'x' },
        { code: 'a', message: 'second', target: 'x' },
        { code: 'a', message: 'first', target: 'y', otherTargets: ['x', 'z'] },
      ]),
    ).toEqual([
      { code: 'a', message: 'first', target: 'x', otherTargets: ['y', 'z'] },
      { code: 'a', message: 'second', target: 'x' },
    ]);
  });
});

describe('missing inputs', () => {
  const EXISTING_KEY_PAIR = HEALTHY_INSTANCE.replace('aws_key_pair.deploy.key_name', '"existing"');
  const useExistingSubnet = (instance: string) => instance.replace('aws_subnet.front.id', '"subnet-0123456789abcdef0"');

  test.each([
    { name: 'the user', from: '"ubuntu"', expectedCode: 'user-not-compared' },
    { name: 'the AMI', from: 'data.aws_ami.ubuntu.id', expectedCode: 'user-not-compared' },
    { name: 'the key pair', from: 'aws_key_pair.deploy.key_name', expectedCode: 'key-not-compared' },
    { name: 'the private key', from: 'tls_private_key.deploy.private_key_openssh', expectedCode: 'key-not-compared' },
    { name: 'the host', from: 'self.public_ip', expectedCode: 'connection-unknown' },
    { name: 'the subnet', from: 'aws_subnet.front.id', expectedCode: 'address-unknown' },
    { name: 'the user data', from: '"#!/bin/sh"', expectedCode: 'user-data-unread' },
    { name: 'the metadata endpoint', from: '"enabled"', expectedCode: 'metadata-unknown' },
  ])('an unset variable for $name is one finding that names it', async ({ from, expectedCode }) => {
    const body = `user_data = "#!/bin/sh"\nmetadata_options { http_endpoint = "enabled" }\n${buildProvisioner()}`;
    const report = await runPreflight(
      `variable "input" {}\nlocals { input = trimspace(var.input) }\n${buildInstance('web', body).replace(from, 'local.input')}`,
    );
    expect(summarizeReport(report)).toEqual(['unknown', `warning ${expectedCode}`]);
    expect(report.summary).toBe('var.input is not set; pass --var or --var-file.');
  });

  test.each([
    { line: '${var.input}', expected: ['unknown', 'warning user-data-unread'] },
    { line: '  ${var.input} ', expected: ['unknown', 'warning user-data-unread'] },
    { line: 'echo ${var.input}', expected: ['ok'] },
  ])('an unset variable in the user data line "$line" gives $expected', async ({ line, expected }) => {
    const body = `user_data = "#!/bin/bash\\n${line}\\necho done"\n${buildProvisioner()}`;
    const report = await runPreflight(`variable "input" {}\n${buildInstance('web', body)}`);
    expect(summarizeReport(report)).toEqual(expected);
  });

  test('an unset variable that no check needs leaves the verdict ok', async () => {
    const report = await runPreflight(`variable "size" {}\n${HEALTHY_INSTANCE.replace('"t3.micro"', 'var.size')}`);
    expect(report).toMatchObject({ verdict: 'ok', assumptions: [] });
  });

  test('the summary counts further inputs, and all uninstalled modules are one', async () => {
    const modules = ['a', 'b'].map((name) => `module "${name}" { source = "example/${name}/aws" }\n`).join('');
    const report = await runPreflight(modules + EXISTING_KEY_PAIR);
    expect(summarizeReport(report)).toEqual(['unknown', 'warning module-not-read', 'warning key-not-compared']);
    expect(report.summary).toBe('Module "a" is not installed; run terraform init. 1 more input is missing.');
  });

  test('a key pair that --offline did not read makes the login incomplete', async () => {
    const report = await runPreflight(EXISTING_KEY_PAIR);
    expect(summarizeReport(report)).toEqual(['unknown', 'warning key-not-compared']);
    expect(report.summary).toMatch(/run without --offline\.$/);
    expect(report.targets[0]?.checks).toMatchObject({ network: 'checked', login: 'incomplete' });
  });

  test('a provisioner with on_failure = continue requires no input', async () => {
    const report = await runPreflight(EXISTING_KEY_PAIR.replace('inline =', 'on_failure = continue\ninline ='));
    expect(summarizeReport(report)).toEqual(['ok']);
  });

  test('one input is one finding for all layers and targets, and one code ignores it', async () => {
    const report = await runPreflight(
      useExistingSubnet(EXISTING_KEY_PAIR) + useExistingSubnet(buildInstance('db', buildProvisioner())),
    );
    expect(summarizeReport(report)).toEqual(['unknown', 'warning address-unknown']);
    expect(report.findings[0]).toMatchObject({
      message: expect.stringMatching(/also prevents checking .*the network ACL.* the login\./),
      otherTargets: [expect.any(String)],
    });
    const ignoredReport = applyIgnores(FINDING_CODES, report, { codes: ['address-unknown'] });
    expect(ignoredReport.targets.map(({ verdict }) => verdict)).toEqual(['ok', 'ok']);
  });

  test('a comment that ignores one location does not hide another with the same input', async () => {
    const otherInstance = buildInstance('db', buildProvisioner()).replace('aws_key_pair.deploy.key_name', '"existing"');
    const report = await runPreflight(`# sshwhy:ignore key-not-compared\n${EXISTING_KEY_PAIR}${otherInstance}`);
    expect(report.targets.map(({ verdict }) => verdict).sort()).toEqual(['ok', 'unknown']);
    expect(report.verdict).toBe('unknown');
  });

  test('a value derived from an AWS data source requires the AWS lookup', async () => {
    const { summary } = await runPreflight(
      `data "aws_subnets" "all" {}\n${HEALTHY_INSTANCE.replace('aws_subnet.front.id', 'sort(data.aws_subnets.all.ids)[0]')}`,
    );
    expect(summary).toMatch(/run without --offline\.$/);
  });

  test("another provider's data source requires a plan, not an AWS lookup", async () => {
    const { summary } = await runPreflight(
      `data "terraform_remote_state" "network" { backend = "gcs" }\n${HEALTHY_INSTANCE.replace('aws_subnet.front.id', 'data.terraform_remote_state.network.outputs.subnet_id')}`,
    );
    expect(summary).toMatch(/data\.terraform_remote_state\.network.*terraform plan -out/);
  });
});
