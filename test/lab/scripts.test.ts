import { afterAll, beforeAll, expect, test } from 'vitest';
import { buildInlineProvisioner, LOCALS_HCL, SCRIPT_CASES } from '../support/script-cases.ts';
import { createDirectoryWithFiles } from '../support/terraform.ts';
import { type LabHost, startHost } from './support/host.ts';
import { createKey, type LabKey, tryLabCommand } from './support/lab.ts';

const ADDRESS = '192.0.2.10';
let host: LabHost;
let key: LabKey;

beforeAll(async () => {
  key = await createKey();
  const users = Object.fromEntries(SCRIPT_CASES.map((_, index) => [`user${index}`, [key]]));
  host = await startHost({ address: ADDRESS, users });
}, 60_000);

afterAll(() => host.close());

test("the host's /bin/sh is dash", async () => {
  expect(await host.exec('readlink /bin/sh')).toContain('dash');
});

function applyProvisioners(user: string, body: string, files: Record<string, string | Buffer> = {}) {
  const main = `${LOCALS_HCL}resource "terraform_data" "a" {
    connection {
      host        = "${ADDRESS}"
      user        = "${user}"
      private_key = file("${key.path}")
      timeout     = "30s"
    }
    ${body}
  }`;
  const options = { cwd: createDirectoryWithFiles({ ...files, 'main.tf': main }), env: { CHECKPOINT_DISABLE: '1' } };
  return tryLabCommand('terraform', ['apply', '-auto-approve', '-no-color'], options);
}

test.concurrent.for(SCRIPT_CASES)(
  'terraform apply confirms that preflight $name',
  { timeout: 60_000 },
  async (testCase, { expect }) => {
    const { provisioners, expectedFindings, files } = testCase;
    const { stdout, stderr } = await applyProvisioners(`user${SCRIPT_CASES.indexOf(testCase)}`, provisioners, files);
    if (expectedFindings.some((finding) => finding.startsWith('error'))) expect(stderr).toMatch(/provisioner error/);
    else expect(stdout + stderr).toContain('Apply complete!');
  },
);

test('a background job is killed when its script exits, unless nohup has already started it', async () => {
  const buildBackgroundJob = (name: string) => `sh -c 'sleep 3; touch ${name}' >/dev/null 2>&1 &`;
  const body =
    buildInlineProvisioner(buildBackgroundJob('plain'), `nohup ${buildBackgroundJob('detached')}`, 'sleep 1') +
    buildInlineProvisioner('until [ -f detached ]; do sleep 1; done', 'sleep 1', '[ ! -f plain ]');
  expect((await applyProvisioners('user1', body)).stdout).toContain('Apply complete!');
}, 60_000);

test('a command that reads stdin blocks', async () => {
  // timeout(1) exits with status 124 when it kills the command.
  const { stdout } = await applyProvisioners(
    'user0',
    buildInlineProvisioner("timeout --foreground 1 sh -c 'read answer'", 'test $? -eq 124'),
  );
  expect(stdout).toContain('Apply complete!');
}, 60_000);
