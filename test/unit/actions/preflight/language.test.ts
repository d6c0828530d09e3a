import { expect, test } from 'vitest';
import { Unknown } from '../../../../src/parsers/hcl/values/value.ts';
import { buildProvisioner, runPreflight } from '../../../support/preflight.ts';
import { evaluateTerraformFiles } from '../../../support/terraform.ts';

const buildRemovedBlock = (lifecycle = '') => `removed {
  from = aws_instance.old
  ${lifecycle}
  ${buildProvisioner('self.public_ip', '', 'when = destroy')}
}`;

test('the provisioner of a removed block is a target whose host is only in the state', async () => {
  const { verdict, targets, findings } = await runPreflight(buildRemovedBlock());
  expect([verdict, targets.map(({ id }) => id)]).toEqual(['unknown', ['aws_instance.old']]);
  expect(findings[0]?.message).toContain('only the state');
});

test('a removed block with destroy = false runs no provisioner', async () => {
  expect((await runPreflight(buildRemovedBlock('lifecycle { destroy = false }'))).targets).toEqual([]);
});

test('a resource depends on the references of its provider, also in a module', async () => {
  const configuration = await evaluateTerraformFiles({
    'main.tf': `resource "aws_instance" "a" {}
      provider "docker" { host = aws_instance.a.public_ip }
      provider "docker" { alias = "local" }
      resource "docker_image" "remote" {}
      resource "docker_image" "local" { provider = docker.local }
      module "inherits" { source = "./m" }
      module "passed" {
        source    = "./m"
        providers = { docker = docker.local }
      }`,
    'm/main.tf': 'resource "docker_image" "i" {}',
  });
  const hasInstanceDependency = (address) =>
    configuration.dependsOn(configuration.findResource(address)!, configuration.findResource('aws_instance.a')!);
  const addresses = [
    'docker_image.remote',
    'docker_image.local',
    'module.inherits.docker_image.i',
    'module.passed.docker_image.i',
  ];
  expect(addresses.map(hasInstanceDependency)).toEqual([true, false, true, false]);
});

test.each([
  ['issensitive(var.secret)', true],
  ['issensitive(local.secret)', true],
  ['issensitive(var.plain)', false],
  ['issensitive(sensitive("a"))', true],
  ['issensitive(nonsensitive(var.secret))', false],
  ['issensitive(aws_instance.a.id)', expect.any(Unknown)],
  ['ephemeralasnull(var.temporary)', null],
  ['ephemeralasnull(var.plain)', 'same'],
  ['ephemeralasnull([var.temporary])', expect.any(Unknown)],
])('evaluates %s', async (expression, value) => {
  const configuration = await evaluateTerraformFiles({
    'main.tf': `variable "secret" {\ndefault = "same"\nsensitive = true\n}
      variable "temporary" {\ndefault = "same"\nephemeral = true\n}
      variable "plain" { default = "same" }
      locals { secret = var.secret }
      resource "aws_instance" "a" {}
      resource "x" "b" { it = ${expression} }`,
  });
  expect(configuration.findResource('x.b')!.get('it')).toEqual(value);
});
