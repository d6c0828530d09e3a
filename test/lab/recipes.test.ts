import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, globSync, mkdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, test } from 'vitest';
import { parse } from 'yaml';
import { files, version } from '../../package.json';
import { buildIsolatedEnv, createScratchDirectory, LAUNCHER_PATH } from '../support/cli.ts';
import { listCodeBlocks, readSection } from '../support/markdown.ts';
import { createDirectoryWithFiles } from '../support/terraform.ts';
import { deleteRoute, FAKE_CLOUD_INIT } from './support/faults.ts';
import { startHost } from './support/host.ts';
import { type LabInstance, startLabInstance } from './support/instance.ts';
import { createKey, runLabCommand, tryLabCommand } from './support/lab.ts';
import { SCENARIOS } from './support/terraform-scenarios.ts';

const readRecipe = (heading: string) => listCodeBlocks(readSection('docs/pipelines.md', heading))[0]!.text;
const getCiToolPath = (name: string) => `${process.env.SSHWHY_LAB_CI_TOOLS}/bin/${name}`;

const binDirectory = createScratchDirectory();
symlinkSync(LAUNCHER_PATH, join(binDirectory, 'sshwhy'));
const ENV_WITH_SSHWHY = { PATH: `${binDirectory}:${process.env.PATH}`, CHECKPOINT_DISABLE: '1' };
const INIT_ARGS = ['init', `-plugin-dir=${process.env.SSHWHY_LAB_TOOLS}/plugins`];
const APPLY_ARGS = ['apply', '-auto-approve', '-no-color'];

/**
 * Initializes the recipe under `heading` and returns the options for running Terraform on it. The instance is created
 * through the API, because the AWS provider would take most of the test's time.
 */
async function initializeRecipe(heading: string, { id, key, aws }: LabInstance) {
  const cwd = createDirectoryWithFiles({
    'main.tf': readRecipe(heading).replaceAll('aws_instance.web.id', `"${id}"`),
    'variables.tf': `variable "key_file" { default = "${key.path}" }\n`,
  });
  const options = { cwd, env: { ...aws.env, ...ENV_WITH_SSHWHY } };
  await runLabCommand('terraform', INIT_ARGS, options);
  return options;
}

const buildConfiguration = (scenario: string) =>
  SCENARIOS[scenario]!.text.replace('variable "provision" {}', 'variable "provision" { default = true }');
const BROKEN_HCL = buildConfiguration('vpc_defaults');
const HEALTHY_HCL = buildConfiguration('healthy');

/**
 * Simulates a fresh checkout on a CI runner without sshwhy installed. The tarball is built with tar, because `npm pack`
 * would rebuild dist/ while other tests use it.
 */
async function createCiRunner(main: string, env: Record<string, string> = {}) {
  const cwd = createDirectoryWithFiles({ 'infra/main.tf': main });
  mkdirSync(join(cwd, 'tools'));
  const tarball = join(cwd, `tools/sshwhy-${version}.tgz`);
  await runLabCommand('tar', ['-czf', tarball, '--transform=s,^,package/,', 'package.json', ...globSync(files)]);
  const prefix = createScratchDirectory();
  const npmEnv = { npm_config_prefix: prefix, npm_config_offline: 'true', PATH: `${prefix}/bin:${process.env.PATH}` };
  return {
    runStep: (script: string) => tryLabCommand('bash', ['-e', '-c', script], { cwd, env: { ...npmEnv, ...env } }),
    readOutput: (file: string) => readFileSync(join(cwd, file), 'utf8'),
  };
}

describe.concurrent('the recipes of docs/pipelines.md', () => {
  test('the gate stops a plan whose provisioner would fail, and applies the fixed plan', async (context) => {
    const key = await createKey();
    const host = await startHost({ address: '198.51.100.1', users: { ubuntu: [key] } });
    context.onTestFinished(host.close);
    const options = { cwd: createScratchDirectory(), env: ENV_WITH_SSHWHY };
    const runGate = (privateKey: string) => {
      const main = `resource "terraform_data" "setup" {
        connection {
          host        = "${host.address}"
          user        = "ubuntu"
          private_key = ${privateKey}
        }
        provisioner "remote-exec" {
          inline = ["touch /tmp/provisioned"]
        }
      }\n`;
      writeFileSync(join(options.cwd, 'main.tf'), main);
      return tryLabCommand('sh', ['-c', readRecipe('A gate between plan and apply')], options);
    };

    const blockedRun = await runGate(`"${key.path}"`);
    context
      .expect([blockedRun.status, blockedRun.stdout])
      .toEqual([1, context.expect.stringContaining('connection-key-')]);
    context.expect(existsSync(join(options.cwd, 'terraform.tfstate'))).toBe(false);
    context.expect(await runGate(`file("${key.path}")`)).toMatchObject({ status: 0 });
    await host.exec('test -e /tmp/provisioned');
  });

  test('local-exec blocks the apply until sshd is up and cloud-init is done', async (context) => {
    const instance = await startLabInstance(context, { host: { isListening: false, setup: FAKE_CLOUD_INIT } });
    const { cwd, env } = await initializeRecipe('Waiting in `local-exec`', instance);
    const apply = spawn('terraform', APPLY_ARGS, { cwd, env: buildIsolatedEnv(env) });
    const closed = once(apply, 'close');
    let log = '';
    apply.stdout.on('data', (chunk) => {
      log += chunk;
    });
    const waitForOutput = (text: string) => context.expect.poll(() => log, { timeout: 60_000 }).toContain(text);

    await waitForOutput('refused');
    await instance.host.startSshd();
    await waitForOutput('cloud-init: running');
    context.expect(log).not.toContain('Creation complete');
    await instance.host.exec("echo 'echo status: done' >/run/cloud-status");
    context.expect(await closed).toEqual([0, null]);
  });

  test('the postcondition passes for a reachable instance, and fails with the cause after its route is deleted', async (context) => {
    const instance = await startLabInstance(context);
    const options = await initializeRecipe('`external` with a postcondition', instance);
    await runLabCommand('terraform', APPLY_ARGS, options);
    await deleteRoute(instance);
    await instance.syncHost();
    const { status, stderr } = await tryLabCommand('terraform', APPLY_ARGS, options);
    context.expect([status, stderr]).toEqual([1, context.expect.stringMatching(/postcondition failed.*route/s)]);
  });

  test('the pre-commit hook rejects a broken configuration and accepts a healthy one', async ({ expect }) => {
    const cwd = createDirectoryWithFiles({
      '.pre-commit-config.yaml': readRecipe('A pre-commit hook'),
      'infra/main.tf': BROKEN_HCL,
    });
    const options = { cwd, env: { ...ENV_WITH_SSHWHY, HOME: createScratchDirectory() } };
    const commitAll = () =>
      tryLabCommand(
        'sh',
        ['-c', 'git add . && git -c user.name=lab -c user.email=lab@example.com commit -m infra'],
        options,
      );
    await runLabCommand('git', ['init'], options);
    await runLabCommand(getCiToolPath('pre-commit'), ['install'], options);
    expect(await commitAll()).toMatchObject({ status: 1, stderr: expect.stringContaining('no-return-route') });
    writeFileSync(join(cwd, 'infra/main.tf'), HEALTHY_HCL);
    expect(await commitAll()).toMatchObject({ status: 0, stderr: expect.stringContaining('Passed') });
  });

  test('the workflow for temporary access passes actionlint', async ({ expect }) => {
    const stdin = readRecipe('Temporary access for a CI runner');
    expect(await tryLabCommand(getCiToolPath('actionlint'), ['-'], { stdin })).toMatchObject({ status: 0 });
  });

  test('the GitHub job is valid, fails in one step, and writes annotations, a summary and SARIF', async ({
    expect,
  }) => {
    const workflow = readRecipe('GitHub Actions');
    await runLabCommand(getCiToolPath('actionlint'), ['-'], { stdin: workflow });
    const steps: any[] = parse(workflow).jobs.preflight.steps;
    const { runStep, readOutput } = await createCiRunner(BROKEN_HCL, {
      GITHUB_ACTIONS: 'true',
      GITHUB_STEP_SUMMARY: 'summary.md',
    });
    const results = [];
    for (const { run: script } of steps) if (script) results.push(await runStep(script));

    expect(results.map(({ status }) => status)).toEqual([0, 1, 0]);
    const [, checkOutput, sarifStepOutput] = results.map(({ stdout, stderr }) => stdout + stderr);
    expect(checkOutput).toMatch(/^::error .*file=infra\/main\.tf/m);
    expect(sarifStepOutput).not.toContain('::error');
    expect(readOutput('summary.md')).toContain('no-return-route');
    const [result] = JSON.parse(readOutput(steps.at(-1).with.sarif_file)).runs[0].results;
    expect(result.locations[0].physicalLocation.artifactLocation.uri).toBe('infra/main.tf');
  });

  test.for([
    { name: 'broken', main: BROKEN_HCL, status: 1 },
    { name: 'healthy', main: HEALTHY_HCL, status: 0 },
  ])('the GitLab job writes a JUnit report for a $name configuration', async ({ main, status }, { expect }) => {
    const { script, artifacts } = parse(readRecipe('GitLab CI')).sshwhy;
    const { runStep, readOutput } = await createCiRunner(main);
    expect(await runStep(script.join('\n'))).toMatchObject({ status });
    const junit = readOutput(artifacts.reports.junit);
    expect([junit.includes('<testsuite'), /<failure[^>]*no-return-route/.test(junit)]).toEqual([true, status === 1]);
  });
});
