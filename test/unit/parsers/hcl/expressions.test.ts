import { describe, expect, it } from 'vitest';
import { convertValueToJson } from '../../../../src/parsers/hcl/values/operations.ts';
import { Unknown } from '../../../../src/parsers/hcl/values/value.ts';
import { evaluateTerraformFiles } from '../../../support/terraform.ts';

const BASE_CONFIGURATION = `
variable "open" {}
variable "none" {
  type    = list(string)
  default = []
}
variable "text" { type = string }
resource "aws_subnet" "a" {
  count      = 3
  cidr_block = "10.0.\${count.index}.0/24"
}
resource "aws_subnet" "none" { count = 0 }
resource "aws_subnet" "maybe" { count = var.open }
resource "aws_instance" "web" {
  key_name = "deploy"
  security_groups = ["a"]
  root_block_device { volume_size = 20 }
}
data "aws_availability_zones" "all" {}
data "aws_subnets" "found" {}
`;

async function evaluateExpression(expression: string): Promise<any> {
  const main = `${BASE_CONFIGURATION}\nresource "terraform_data" "it" {\n input = ${expression}\n}\n`;
  return (await evaluateTerraformFiles({ 'main.tf': main })).findResource('terraform_data.it')!.get('input');
}

describe('known values', () => {
  it.each([
    ['1 + 2 * 3 - 8 / 4 % 3', 5],
    ['0.1 + 0.2', 0.3],
    ['"2" + 1', 3],
    ['-(1 - 1)', 0],
    ['1 == "1"', false],
    ['true ? 1 : "a"', '1'],
    ['true ? [1] : ["a"]', ['1']],
    ['true ? 1 : [][0]', 1],
    ['[true ? 1 : var.text, true ? 1 : aws_instance.web.id, coalesce(tostring(null), 1)]', ['1', '1', '1']],
    ['[var.none == [], var.none != [], var.none == tolist(["a"]), [] == []]', [false, true, false, true]],
    ['true ? ["b", "a", "a"] : toset(["a"])', ['a', 'b']],
    ['"e\\u0301" == "\\u00e9"', true],
    ['false && var.open', false],
    ['var.open && false', false],
    ['var.open || true', true],
    ['var.open ? 22 : 22', 22],
    ['(var.open ? { port = 22, a = 1 } : { port = 22, a = 2 }).port', 22],
    ['[22, var.open][0]', 22],
    ['aws_instance.web.id != "" && aws_instance.web.id != null', true],
    ['[for i, v in ["a", "b"] : "${i}${v}" if v != "a"]', ['1b']],
    ['[for k, v in { b = 1, a = 2 } : k]', ['a', 'b']],
    ['{ for v in ["a", "b", "a"] : v => 1... }', { a: [1, 1], b: [1] }],
    ['aws_subnet.a[*].cidr_block', ['10.0.0.0/24', '10.0.1.0/24', '10.0.2.0/24']],
    ['[null[*], "a"[*]]', [[], ['a']]],
    ['"%{ for v in [1, 2] }${v}%{ if v < 2 },%{ endif }%{ endfor }"', '1,2'],
    ['try(aws_subnet.none[0].id, {}.a, "fallback")', 'fallback'],
    ['[can({}.a), can(aws_subnet.a[0].id), can(aws_subnet.a[0])]', [false, true, true]],
    ['max([1, 5, 2]...)', 5],
    ['aws_instance.web.key_name', 'deploy'],
    ['aws_instance.web.root_block_device[0].volume_size', 20],
    ['length(slice(data.aws_availability_zones.all.names, 0, 2))', 2],
    ['[path.module, terraform.workspace]', ['.', 'default']],
  ])('evaluates %s', async (expression, expected) => {
    expect(convertValueToJson(await evaluateExpression(expression))).toEqual(expected);
  });
});

describe('symbolic references', () => {
  it.each([
    { expression: 'element(aws_subnet.a[*].id, 4)', address: 'aws_subnet.a[1]', attribute: 'id' },
    { expression: 'try(aws_subnet.none[0].id, aws_subnet.a[2].id)', address: 'aws_subnet.a[2]', attribute: 'id' },
    {
      expression: 'var.open ? aws_instance.web.id : aws_instance.web.id',
      address: 'aws_instance.web',
      attribute: 'id',
    },
    { expression: 'merge(aws_instance.web, {}).public_ip', address: 'aws_instance.web', attribute: 'public_ip' },
    { expression: 'data.aws_subnets.found.ids[0]', address: 'data.aws_subnets.found', attribute: 'ids.0' },
    {
      expression: 'aws_instance.web.root_block_device[0].volume_id',
      address: 'aws_instance.web',
      attribute: 'root_block_device.0.volume_id',
    },
    { expression: 'aws_subnet.maybe[0].id', address: 'aws_subnet.maybe', attribute: 'id' },
    { expression: 'element(aws_subnet.maybe[*].id, 1)', address: 'aws_subnet.maybe', attribute: 'id' },
    {
      expression: 'slice(data.aws_availability_zones.all.names, 1, 3)[1]',
      address: 'data.aws_availability_zones.all',
      attribute: 'names.2',
    },
  ])('$expression refers to $attribute of $address', async ({ expression, address, attribute }) => {
    expect((await evaluateExpression(expression)).reference).toEqual({ address, attribute });
  });

  it('keeps the known text around an unknown interpolation', async () => {
    const { parts } = await evaluateExpression('"${aws_instance.web.public_ip}/32"');
    expect(parts).toMatchObject([{ reference: { attribute: 'public_ip' } }, '/32']);
  });
});

describe('unknown values', () => {
  it.each([
    ['try(sort(aws_subnet.a[*].id)[0], "other")', /order/],
    ['[for id in toset(aws_subnet.a[*].id) : id][0]', /order/],
    ['true && var.open', /TF_VAR_open/],
    ['var.open ? 22 : 23', /var.open/],
    ['(true ? [] : var.open) == []', /types/],
    ['aws_instance.web.security_groups == ["a"]', /types/],
    ['9007199254740992 + 1', /digits/],
    ['tostring(1 / 3)', /digits/],
    ['try(var.open.port, 22)', /var.open/],
    ['can(var.open.port)', /var.open/],
    ['length(aws_subnet.maybe)', /var.open/],
    ['try(aws_subnet.maybe[0].id, "other")', /var.open/],
    ['concat(aws_subnet.maybe[*].id, ["other"])[0]', /var.open/],
    ['aws_instance.web.public_ip != ""', /after apply/],
    ['[for v in [1] : v if var.open]', /var.open/],
    ['provider::aws::arn_parse("x")', /provider::aws::arn_parse/],
    ['local.nowhere', /main.tf:\d+ fails: local.nowhere is not declared/],
    ['{ for v in [1, 1] : v => v }', /duplicate key/],
  ])('explains why %s is unknown', async (expression, reason) => {
    const value = await evaluateExpression(expression);
    expect(value).toBeInstanceOf(Unknown);
    expect(value.reference).toBeUndefined();
    expect(value.reason).toMatch(reason);
  });

  it.each(['{}["hunter2"]', '"hunter2" + 1', '{ for v in ["hunter2", "hunter2"] : v => 1 }'])(
    'does not quote the value in %s',
    async (expression) => {
      expect((await evaluateExpression(expression)).reason).not.toContain('hunter2');
    },
  );
});
