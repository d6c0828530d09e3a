import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { convertValueToJson } from '../../src/parsers/hcl/values/operations.ts';
import { listProvisioners } from '../../src/sources/terraform/connection-settings.ts';
import { parsePlan } from '../../src/sources/terraform/plan/json.ts';
import { createDirectoryWithFiles, evaluateTerraformFiles } from '../support/terraform.ts';
import { runLabCommand } from './support/lab.ts';

/** Builds a local-exec provisioner that appends `word` to provisioners.log. */
const buildLoggingProvisioner = (word: string, extraArguments = '') =>
  `provisioner "local-exec" {\n${extraArguments}\ncommand = "echo ${word} >> provisioners.log"\n}`;

const FILES_WITH_OVERRIDES = {
  'main.tf': `
    variable "port" {
      type    = number
      default = 22
    }
    locals {
      user = "base"
      kept = "base"
    }
    module "child" {
      source = "./child"
      a      = "base"
      b      = "base"
    }
    resource "terraform_data" "it" {
      count = 1
      input = [var.port, local.user, local.kept, module.child.both]
      ${buildLoggingProvisioner('first')}
      ${buildLoggingProvisioner('second')}
    }`,
  'a_override.tf': `
    variable "port" { type = string }
    locals { user = "a" }
    module "child" { b = "a" }
    resource "terraform_data" "it" {
      ${buildLoggingProvisioner('third')}
    }`,
  'override.tf.json': JSON.stringify({ locals: { user: 'json' }, resource: { terraform_data: { it: { count: 2 } } } }),
  'child/main.tf': 'variable "a" {}\nvariable "b" {}\noutput "both" { value = null }\n',
  'child/override.tf': 'output "both" { value = [var.a, var.b] }\n',
};

function createWorkspace(program: string, files: Record<string, string>) {
  const cwd = createDirectoryWithFiles(files);
  const runCommand = (...args: string[]) => runLabCommand(program, args, { cwd, env: { CHECKPOINT_DISABLE: '1' } });
  const logPath = join(cwd, 'provisioners.log');
  const readProvisionerLog = () => (existsSync(logPath) ? readFileSync(logPath, 'utf8').trim().split('\n') : []);
  return { cwd, runCommand, readProvisionerLog };
}

test.each(['terraform', 'tofu'])('override files are merged as %s merges them', async (program) => {
  const { cwd, runCommand, readProvisionerLog } = createWorkspace(program, FILES_WITH_OVERRIDES);
  await runCommand('init');
  await runCommand('apply', '-auto-approve');
  const { resources } = JSON.parse(readFileSync(join(cwd, 'terraform.tfstate'), 'utf8'));
  const evaluatedResources = (await evaluateTerraformFiles(FILES_WITH_OVERRIDES)).listResources('terraform_data');
  expect(evaluatedResources.map((resource) => convertValueToJson(resource.get('input')))).toEqual(
    resources[0].instances.map((instance: any) => instance.attributes.input.value),
  );
  const commands = evaluatedResources
    .flatMap((resource) => listProvisioners(resource, 'local-exec'))
    .map((provisioner) => provisioner.get('command'));
  expect(commands).toEqual(readProvisionerLog().map((word) => `echo ${word} >> provisioners.log`));
  expect(commands).toHaveLength(2);
});

const buildProvisionedResource = (version: number, lifecycle = '') => `resource "terraform_data" "it" {
  triggers_replace = ${version}
  lifecycle { ${lifecycle} }
  ${buildLoggingProvisioner('create')}
  ${buildLoggingProvisioner('destroy', 'when = destroy')}
}`;

test.each([
  { name: 'a replacement', configuration: buildProvisionedResource(2), expected: ['create', 'destroy'] },
  { name: 'no change', configuration: buildProvisionedResource(1), expected: [] },
  {
    name: 'a removal without destroy',
    configuration: 'removed {\nfrom = terraform_data.it\nlifecycle { destroy = false }\n}',
    expected: [],
  },
  {
    name: 'create_before_destroy',
    configuration: buildProvisionedResource(2, 'create_before_destroy = true'),
    expected: ['create'],
  },
  { name: 'a tainted resource', configuration: buildProvisionedResource(1), isTainted: true, expected: ['create'] },
])('predicts from the plan which provisioners run for $name', async ({ configuration, isTainted, expected }) => {
  const { cwd, runCommand, readProvisionerLog } = createWorkspace('terraform', {
    'main.tf': buildProvisionedResource(1),
  });
  await runCommand('apply', '-auto-approve');
  if (isTainted) await runCommand('taint', 'terraform_data.it');
  writeFileSync(join(cwd, 'main.tf'), configuration);
  await runCommand('plan', '-out=tfplan');
  const plan = parsePlan(await runCommand('show', '-json', 'tfplan'), 'tfplan');
  await runCommand('apply', 'tfplan');
  const predictedTriggers = (['create', 'destroy'] as const).filter((when) =>
    plan.runsProvisioners('terraform_data.it', when),
  );
  expect(predictedTriggers).toEqual(readProvisionerLog().slice(1).sort());
  expect(predictedTriggers).toEqual(expected);
});
