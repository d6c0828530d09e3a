import { expect, onTestFinished, test } from 'vitest';
import { LAUNCHER_PATH, runSshwhy } from '../support/cli.ts';
import { createDirectoryWithFiles } from '../support/terraform.ts';
import { startHost } from './support/host.ts';
import { startLabInstance } from './support/instance.ts';
import { createKey, tryLabCommand } from './support/lab.ts';

test('reads a failed terraform apply from a pipe, and reports that the login now works', async () => {
  const [key, wrongKey] = await Promise.all([createKey(), createKey()]);
  const host = await startHost({ address: '198.51.100.77', users: { deploy: [key] }, sshdConfig: ['Port 2222'] });
  onTestFinished(() => host.close());
  const cwd = createDirectoryWithFiles({
    'main.tf': `resource "terraform_data" "web" {
      connection {
        host        = "${host.address}"
        port        = 2222
        user        = "deploy"
        timeout     = "3s"
        private_key = file("${wrongKey.path}")
      }
      provisioner "remote-exec" { inline = ["true"] }
    }`,
  });
  const pipeline = `terraform apply -auto-approve 2>&1 | node ${LAUNCHER_PATH} log --json --tee --allow-host ${host.address} -i ${key.path}`;
  const { status, stdout, stderr } = await tryLabCommand('bash', ['-c', pipeline], {
    cwd,
    env: { CHECKPOINT_DISABLE: '1' },
  });
  const { targets, findings } = JSON.parse(stdout);
  expect(status).toBe(1);
  expect(stderr).toContain('Connecting to remote host via SSH');
  expect(targets).toMatchObject([{ id: 'terraform_data.web', symptom: 'auth' }, { symptom: 'connected' }]);
  expect(findings[0]).toMatchObject({ code: 'log-denied', layer: 'auth' });
  expect(findings).toContainEqual(expect.objectContaining({ code: 'log-works-now' }));
});

test('logs in to an instance of the account, and opens no connection to any other host', async (context) => {
  const instance = await startLabInstance(context);
  const otherHost = await startHost({ address: '198.51.100.78', users: { ubuntu: [instance.key] } });
  onTestFinished(() => otherHost.close());
  const { Reservations } = await instance.ec2.describeInstances({ InstanceIds: [instance.id] });
  const addresses = [Reservations![0]!.Instances![0]!.PublicIpAddress, otherHost.address];
  const stdin = addresses.map((address) => `ubuntu@${address}: Permission denied (publickey).\n`).join('');
  const { json } = await runSshwhy(['log', '--json', '-i', instance.key.path], { stdin, env: instance.aws.env });
  expect(json.targets.at(-1)).toMatchObject({ id: `${instance.id} (now)`, symptom: 'connected' });
  expect(JSON.stringify(json.findings)).toContain(`--allow-host ${otherHost.address}`);
  expect(await otherHost.readSshdLog()).not.toContain('Connection from');
});
