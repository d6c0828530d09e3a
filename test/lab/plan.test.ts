import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { createScratchDirectory, runSshwhy } from '../support/cli.ts';
import { startAws } from './support/aws.ts';
import { startHost } from './support/host.ts';
import { syncHostWithInstance } from './support/instance.ts';
import { runLabCommand } from './support/lab.ts';

const MAIN_HCL = `${readFileSync('fixtures/plan/main.tf', 'utf8').replace(/\}\n$/, '  key_name = aws_key_pair.deploy.key_name\n}\n')}
resource "tls_private_key" "deploy" {
  algorithm = "ED25519"
}

resource "aws_key_pair" "deploy" {
  key_name   = "deploy"
  public_key = tls_private_key.deploy.public_key_openssh
}
`;
const PROVISIONER_HCL = `
resource "terraform_data" "setup" {
  connection {
    host        = aws_instance.web.public_ip
    user        = "ubuntu"
    private_key = tls_private_key.deploy.private_key_openssh
  }
  provisioner "remote-exec" {
    inline = ["true"]
  }
}
`;

test('logs in using a real state file, and reports a saved plan that closes the SSH port', async ({
  onTestFinished,
}) => {
  const aws = await startAws();
  onTestFinished(aws.close);
  const cwd = createScratchDirectory();
  const options = { cwd, env: { ...aws.env, CHECKPOINT_DISABLE: '1' } };
  const runTerraform = (...args: string[]) => runLabCommand('terraform', args, options);
  writeFileSync(join(cwd, 'main.tf'), MAIN_HCL);
  await runTerraform('init', `-plugin-dir=${process.env.SSHWHY_LAB_TOOLS}/plugins`);
  await runTerraform('apply', '-auto-approve');
  writeFileSync(join(cwd, 'setup.tf'), PROVISIONER_HCL);

  const { resources } = JSON.parse(readFileSync(join(cwd, 'terraform.tfstate'), 'utf8'));
  const getAttributes = (type: string) =>
    resources.find((resource: any) => resource.type === type).instances[0].attributes;
  const key = getAttributes('tls_private_key');
  const host = await startHost({ users: { ubuntu: [{ path: '', publicKey: key.public_key_openssh.trim() }] } });
  onTestFinished(host.close);
  await syncHostWithInstance(aws, getAttributes('aws_instance').id, host);

  const liveRun = await runSshwhy(['aws_instance.web', '--json'], options);
  expect(liveRun.json).toMatchObject({ verdict: 'ok', targets: [{ symptom: 'connected' }] });
  expect(liveRun.stdout).not.toContain(key.private_key_openssh.split('\n')[1]);

  await runTerraform('plan', '-out=tfplan', '-var', 'office=198.51.100.0/24');
  // Empty the file to prove that preflight reads the copy of the configuration inside the plan.
  writeFileSync(join(cwd, 'setup.tf'), '');
  const { status, json } = await runSshwhy(['preflight', 'tfplan', '--json', '--timeout', '2m'], options);
  const errors = json.findings.filter((finding: any) => finding.severity === 'error');
  expect(errors.map((finding: any) => [finding.code, finding.target]).sort()).toEqual([
    ['plan-cuts-off-ssh', 'terraform_data.setup'],
    ['security-group-blocks', 'terraform_data.setup'],
  ]);
  expect(status).toBe(1);
});
