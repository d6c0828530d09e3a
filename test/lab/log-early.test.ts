import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, onTestFailed, onTestFinished, type TestContext, test } from 'vitest';
import type { Report } from '../../src/model/report.ts';
import { buildIsolatedEnv, LAUNCHER_PATH } from '../support/cli.ts';
import { createDirectoryWithFiles } from '../support/terraform.ts';
import { IMAGES, REGION } from './support/aws.ts';
import { type LabInstance, startLabInstance } from './support/instance.ts';

const NOTICE = 'but cannot connect';
/** Long enough for the checks that would print a notice. */
const BOOT_DURATION_MS = 6000;
const OTHER_CIDR = '192.0.2.0/24';

/** Pipes `command` into `sshwhy log --tee --json`, whose stderr has the copy and the notices in their real order. */
function startPipeline(command: string, args: string[], files: Record<string, string>, { aws }: LabInstance) {
  const env = buildIsolatedEnv({ ...aws.env, TMPDIR: process.env.TMPDIR, CHECKPOINT_DISABLE: '1' });
  const cwd = createDirectoryWithFiles(files);
  const tool = spawn('sh', ['-c', 'exec "$@" 2>&1', 'sh', command, ...args], { env, cwd, detached: true });
  // Like Ctrl-C, this signals the tool's process group: Packer's parent process ignores SIGINT.
  const sendSignal = (signal: NodeJS.Signals) => void (tool.exitCode === null && process.kill(-tool.pid!, signal));
  const sshwhy = spawn('node', [LAUNCHER_PATH, 'log', '--tee', '--json', '--timeout', '10s'], { env, cwd });
  onTestFinished(() => {
    sendSignal('SIGKILL');
    sshwhy.kill('SIGKILL');
  });
  const output = { tool: '', stderr: '', stdout: '' };
  onTestFailed(() => console.error(output.stderr));
  tool.stdout.pipe(sshwhy.stdin);
  tool.stdout.on('data', (chunk) => (output.tool += chunk));
  sshwhy.stderr.on('data', (chunk) => (output.stderr += chunk));
  sshwhy.stdout.on('data', (chunk) => (output.stdout += chunk));
  const closed = once(sshwhy, 'close');
  return {
    output,
    interruptTool: () => sendSignal('SIGINT'),
    async waitForText(text: string) {
      while (!output.stderr.includes(text)) {
        if (sshwhy.exitCode !== null) throw new Error(`Expected "${text}" in:\n${output.stderr}`);
        await Promise.race([once(sshwhy.stderr, 'data'), closed]);
      }
    },
    async waitForReport(): Promise<Report> {
      await closed;
      expect(output.stderr.replace(/^sshwhy: .*\n/gm, '')).toBe(output.tool);
      return JSON.parse(output.stdout);
    },
  };
}

function startPacker(instance: LabInstance, settings: object) {
  const builder = {
    type: 'amazon-ebs',
    region: REGION,
    access_key: 'lab',
    secret_key: 'lab',
    custom_endpoint_ec2: instance.aws.env.AWS_ENDPOINT_URL,
    skip_metadata_api_check: true,
    source_ami: IMAGES.ubuntu,
    instance_type: 't3.micro',
    ami_name: 'lab',
    subnet_id: instance.ids.SubnetId,
    ssh_username: 'ubuntu',
    ssh_timeout: '10m',
    ...settings,
  };
  const files = { 'template.json': JSON.stringify({ builders: [builder] }) };
  return startPipeline(
    `${process.env.SSHWHY_LAB_PACKER}/usr/bin/packer`,
    ['build', '-color=false', 'template.json'],
    files,
    instance,
  );
}

function startTerraform(instance: LabInstance) {
  const configuration = `resource "terraform_data" "web" {
    connection {
      host        = "${instance.host.address}"
      user        = "ubuntu"
      timeout     = "10m"
      private_key = file("${instance.key.path}")
    }
    provisioner "remote-exec" { inline = ["true"] }
  }`;
  return startPipeline('terraform', ['apply', '-auto-approve', '-no-color'], { 'main.tf': configuration }, instance);
}

async function expectEarlyPackerCause(context: TestContext, settings: object, expectedCode: string) {
  const instance = await startLabInstance(context);
  // Without another instance, the VPC has no possible bastion.
  await instance.ec2.terminateInstances({ InstanceIds: [instance.id] });
  const pipeline = startPacker(instance, settings);
  await pipeline.waitForText(NOTICE);
  expect(pipeline.output.tool).not.toContain('Terminating');
  pipeline.interruptTool();
  const report = await pipeline.waitForReport();
  expect(pipeline.output.tool).toContain('Terminating the source AWS instance');
  expect(report.verdict).toBe('fail');
  expect(report.findings.filter(({ code }) => code === expectedCode)).toMatchObject([
    { severity: 'error', target: expect.stringContaining('(while waiting)') },
  ]);
}

test('reports a blocking security group while Packer waits, and after it deletes the instance', (context) =>
  expectEarlyPackerCause(
    context,
    { associate_public_ip_address: true, temporary_security_group_source_cidrs: [OTHER_CIDR] },
    'security-group-blocks',
  ));

test('reports a missing public IP while Packer waits', (context) =>
  expectEarlyPackerCause(context, {}, 'no-public-address'));

test('prints nothing during a Packer build whose instance is slow to boot', async (context) => {
  const instance = await startLabInstance(context, { host: { isListening: false } });
  const pipeline = startPacker(instance, {
    associate_public_ip_address: true,
    ssh_keypair_name: 'deploy',
    ssh_private_key_file: instance.key.path,
  });
  await pipeline.waitForText('Waiting for SSH');
  await instance.host.setAddress(/to connect: ([\d.]+)/.exec(pipeline.output.stderr)![1]);
  await sleep(BOOT_DURATION_MS);
  await instance.host.startSshd();
  expect(await pipeline.waitForReport()).toMatchObject({ verdict: 'ok', findings: [] });
  expect(pipeline.output.stderr).toBe(pipeline.output.tool);
});

test('reports a blocking security group while Terraform retries, and passes once it is fixed', async (context) => {
  const instance = await startLabInstance(context, { allowedCidr: OTHER_CIDR });
  const pipeline = startTerraform(instance);
  await pipeline.waitForText('authorize-security-group-ingress');
  expect(pipeline.output.stderr).toContain(NOTICE);
  expect(await instance.host.readSshdLog()).not.toContain('Connection from');
  await instance.aws.runShell([/aws ec2 authorize.*/.exec(pipeline.output.stderr)![0]]);
  await instance.syncHost();
  expect(await pipeline.waitForReport()).toMatchObject({ verdict: 'ok', findings: [] });
});

test('prints nothing and does not connect while Terraform waits for a host that is booting', async (context) => {
  const instance = await startLabInstance(context, { host: { isListening: false } });
  const pipeline = startTerraform(instance);
  await pipeline.waitForText('Still creating');
  await instance.host.startSshd();
  expect(await pipeline.waitForReport()).toMatchObject({ verdict: 'ok', findings: [] });
  expect(pipeline.output.stderr).toBe(pipeline.output.tool);
  expect((await instance.host.readSshdLog()).match(/Connection from/g)).toHaveLength(1);
});
