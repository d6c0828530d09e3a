import { execFileSync } from 'node:child_process';
import { expect, test } from 'vitest';
import { FailedValue } from '../../src/parsers/hcl/eval/failures.ts';
import { findFirstUnknown } from '../../src/parsers/hcl/values/operations.ts';
import { runPreflight } from '../support/preflight.ts';
import { createDirectoryWithFiles, evaluateTerraformFiles } from '../support/terraform.ts';
import { generateExpressions, TYPED_VARIABLES } from './support/expressions.ts';
import { tryLabCommand } from './support/lab.ts';

function runTerraform(cwd: string, ...args: string[]) {
  return tryLabCommand('terraform', args, { cwd, env: { CHECKPOINT_DISABLE: '1' } });
}

async function hasFinding(mainHcl: string, files: Record<string, string>, expectedCodes: string[]) {
  const { findings } = await runPreflight(mainHcl, { localExecution: true }, files);
  return findings.some(({ code, severity }) => severity === 'error' && expectedCodes.includes(code));
}

/** Returns the outcome of each of `expressions` in sshwhy, given the declarations in `variablesHcl`. */
async function classifyExpressions(expressions: string[], variablesHcl: string) {
  const attributes = expressions.map((expression, index) => `e${index} = ${expression}\n`).join('');
  const files = { 'variables.tf': variablesHcl, 'main.tf': `resource "terraform_data" "it" {\n${attributes}}\n` };
  const resource = (await evaluateTerraformFiles(files)).findResource('terraform_data.it')!;
  return expressions.map((_, index) => {
    const value = resource.get(`e${index}`);
    if (value instanceof FailedValue) return value.error.isUncertain ? 'unknown' : 'error';
    return findFirstUnknown(value) ? 'unknown' : 'value';
  });
}

test.each([5, 6, 7])('a random expression is an error only if terraform console rejects it (seed %i)', async (seed) => {
  const expressions = await generateExpressions(6000, seed);
  const checks = expressions.map((expression) => `can(${expression}),\n`).join('');
  const output = execFileSync('terraform', ['console', '-no-color'], {
    cwd: createDirectoryWithFiles({ 'variables.tf': TYPED_VARIABLES, 'main.tf': `locals {\nvalid = [${checks}]\n}` }),
    input: 'jsonencode(local.valid)',
    encoding: 'utf8',
  });
  const validity: boolean[] = JSON.parse(/^"(.*)"$/m.exec(output)![1]!);
  const outcomes = await classifyExpressions(expressions, TYPED_VARIABLES);
  const unsetOutcomes = await classifyExpressions(expressions, TYPED_VARIABLES.replace(/ default = .*\n/g, ''));
  expect.soft(expressions.filter((_, index) => validity[index] && outcomes[index] === 'error')).toEqual([]);
  expect.soft(expressions.filter((_, index) => validity[index] && unsetOutcomes[index] === 'error')).toEqual([]);
  // The rest depend on the type of a null or of an unused argument.
  const missedErrors = expressions.filter((_, index) => !validity[index] && outcomes[index] === 'value');
  expect(missedErrors.length / expressions.length).toBeLessThan(0.006);
  expect(outcomes.filter((outcome) => outcome === 'error').length).toBeGreaterThan(500);
});

test.each([
  { body: 'command = "echo ${var.names}"', isValid: false },
  { body: 'command = "echo ${var.no_string}"', isValid: false },
  { body: 'command = var.tags["b"]\non_failure = continue', isValid: false },
  { body: 'command = var.names', isValid: false },
  { body: 'command = "true"\nenvironment = var.groups', isValid: false },
  { body: 'command = "true"\nconnection {\nhost = "127.0.0.1"\nuser = var.tags["b"]\n}', isValid: false },
  { body: 'command = "true"\nconnection {\nhost = "127.0.0.1"\nport = var.names[0]\n}', isValid: false },
  { body: 'command = file(var.names[0])', isValid: false },
  { body: 'command = "echo ${self.input.b}"', isValid: false },
  { body: 'command = "echo ${self.input.a}"', isValid: true },
  { body: 'command = "true"\nconnection {\nhost = "127.0.0.1"\nport = var.tags.a\n}', isValid: true },
  { body: 'command = try(var.tags["b"], "true")', isValid: true },
  { body: 'command = length(var.no_names) > 0 ? var.no_names[0] : "true"', isValid: true },
])('a provisioner fails the apply exactly when sshwhy reports it: $body', async ({ body, isValid }) => {
  const mainHcl = `resource "terraform_data" "it" {\ninput = { a = 1 }\nprovisioner "local-exec" {\n${body}\n}\n}`;
  const cwd = createDirectoryWithFiles({ 'main.tf': mainHcl, 'typed.tf': TYPED_VARIABLES });
  const { status } = await runTerraform(cwd, 'apply', '-auto-approve');
  const codes = ['expression-invalid', 'configuration-file-absent'];
  expect([status === 0, await hasFinding(mainHcl, { 'typed.tf': TYPED_VARIABLES }, codes)]).toEqual([
    isValid,
    !isValid,
  ]);
});

test('a saved plan that Terraform creates has the error of its provisioner', async () => {
  const mainHcl = 'resource "terraform_data" "it" {\nprovisioner "local-exec" { command = var.tags["b"] }\n}';
  const cwd = createDirectoryWithFiles({ 'main.tf': mainHcl, 'typed.tf': TYPED_VARIABLES });
  expect((await runTerraform(cwd, 'plan', '-out', 'tfplan')).status).toBe(0);
  const report = await runPreflight('', { path: `${cwd}/tfplan`, config: cwd, env: process.env });
  expect(report.findings).toMatchObject([{ code: 'expression-invalid', severity: 'error', location: { line: 2 } }]);
});

test('a block is misplaced exactly when terraform validate rejects it', async () => {
  const outerBlocks = [
    '@',
    'resource "terraform_data" "it" {\n@\n}',
    'resource "terraform_data" "it" {\nlifecycle {\n@\n}\n}',
    'resource "terraform_data" "it" {\nconnection {\nhost = "127.0.0.1"\n@\n}\n}',
    'resource "terraform_data" "it" {\nprovisioner "local-exec" {\ncommand = "true"\n@\n}\n}',
    'resource "terraform_data" "it" {\nconnection {\nhost = "127.0.0.1"\n@\n}\nprovisioner "local-exec" { command = "true" }\n}',
    'data "terraform_remote_state" "it" {\nbackend = "local"\n@\n}',
    'locals {\n@\n}',
    'variable "it" {\n@\n}',
    'output "it" {\nvalue = 1\n@\n}',
  ];
  const innerBlocks = [
    'connection { host = "127.0.0.1" }',
    'provisioner "local-exec" { command = "true" }',
    'dynamic "connection" {\nfor_each = [1]\ncontent { host = "127.0.0.1" }\n}',
  ];
  const configurations = outerBlocks.flatMap((outer) => innerBlocks.map((inner) => outer.replace('@', inner)));
  for (const mainHcl of configurations) {
    const { status } = await runTerraform(createDirectoryWithFiles({ 'main.tf': mainHcl }), 'validate');
    expect.soft(await hasFinding(mainHcl, {}, ['block-misplaced']), mainHcl).toBe(status !== 0);
  }
});
