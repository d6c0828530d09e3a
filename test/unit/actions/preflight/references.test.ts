import { expect, test } from 'vitest';
import { getCollectionItems } from '../../../../src/parsers/hcl/values/value.ts';
import { buildInstance, buildProvisioner, buildSetupResource, runPreflight } from '../../../support/preflight.ts';
import { evaluateTerraformFiles } from '../../../support/terraform.ts';

test('an egress fix uses a standalone rule if the existing egress rules are standalone', async () => {
  const { findings } = await runPreflight(`
resource "aws_security_group" "jump" {
  vpc_id = aws_subnet.front.vpc_id
  ingress {
    from_port   = 22
    to_port     = 22
    protocol    = "tcp"
    cidr_blocks = ["0.0.0.0/0"]
  }
}
resource "aws_vpc_security_group_egress_rule" "https" {
  security_group_id = aws_security_group.jump.id
  ip_protocol       = "tcp"
  from_port         = 443
  to_port           = 443
  cidr_ipv4         = "0.0.0.0/0"
}
${buildInstance('jump', '', '[aws_security_group.jump.id]')}
${buildInstance('app', '', '[aws_security_group.jump.id]')}
${buildSetupResource(buildProvisioner('aws_instance.app.private_ip', 'bastion_host = aws_instance.jump.public_ip'))}`);
  expect(findings[0]!.fix!.terraform).toContain('resource "aws_vpc_security_group_egress_rule"');
});

test('passes an aliased null provider to a module', async () => {
  const configuration = await evaluateTerraformFiles({
    'main.tf':
      'provider "null" {\n  alias = "b"\n}\nmodule "m" {\n  source = "./m"\n  providers = { null = null.b }\n}\n',
    'm/main.tf': 'resource "null_resource" "a" {}\n',
  });
  expect(configuration.listResources('null_resource')[0]!.getProvider()).toMatchObject({ name: 'null.b' });
});

test('an index in a list of unknown order is unknown', async () => {
  const configuration = await evaluateTerraformFiles({
    'main.tf': `resource "aws_subnet" "a" {\n  count = 2\n}
resource "terraform_data" "x" {\n  input = [for index, id in sort(aws_subnet.a[*].id) : index]\n}\n`,
  });
  const [index] = getCollectionItems(configuration.findResource('terraform_data.x')!.get('input')) as any[];
  expect(index.reason).toContain('order');
  expect(index.reference).toBeUndefined();
});

test('resolves coalesce of the public and private IP in a local value', async () => {
  const host = 'locals {\n  host = coalesce(aws_instance.web.public_ip, aws_instance.web.private_ip)\n}\n';
  const getVerdict = async (body: string) =>
    (await runPreflight(`${host}${buildInstance('web', body)}${buildSetupResource(buildProvisioner('local.host'))}`))
      .verdict;
  expect(await getVerdict('')).toBe('ok');
  expect(await getVerdict('associate_public_ip_address = false')).toBe('fail');
});
