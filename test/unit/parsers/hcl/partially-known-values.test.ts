import { expect, test } from 'vitest';
import { convertValueToJson } from '../../../../src/parsers/hcl/values/operations.ts';
import { evaluateTerraformFiles } from '../../../support/terraform.ts';

const UNKNOWN = undefined;

test.each([
  ['(true ? 22 : t_a.b.name) == 22', UNKNOWN],
  ['(true ? 22 : t_a.b.name) == "22"', UNKNOWN],
  ['(true ? 22 : t_a.b.name) == 23', false],
  ['(true ? 22 : t_a.b.name) != null', true],
  ['(true ? 22 : t_a.b.name) + 1', 23],
  ['tostring(true ? 22 : t_a.b.name)', '22'],
  ['!(true ? false : t_a.b.name)', true],
  ['jsonencode(tolist([1, t_a.b.name])[0])', UNKNOWN],
  ['true ? 22 : t_a.b.id', '22'],
  ['true ? 22 : null', 22],
  ['true ? 22 : length(t_a.b.names) + 1', 22],
  ['contains([t_a.b.name, "a"], "a")', true],
  ['contains([t_a.b.name, "a"], "b")', UNKNOWN],
  ['contains(["a", t_a.b.id], t_a.b.id)', true],
  ['index(["a", t_a.b.name], "a")', 0],
  ['index([t_a.b.name, "a"], "a")', UNKNOWN],
  ['index(["a", t_a.b.id], t_a.b.id)', UNKNOWN],
  ['length(concat(["a"], t_a.b.names))', UNKNOWN],
  ['[for name in t_a.b.names : { port = 22 }][0].port', 22],
  ['try([for name in t_a.b.names : 22][0], 23)', UNKNOWN],
  ['values({ for at, name in slice(t_a.b.names, 0, 2) : name => at })[0]', UNKNOWN],
])('evaluates %s as %j', async (expression, expected) => {
  const main = `resource "t_a" "b" {}\nresource "t_a" "it" {\nvalue = ${expression}\n}\n`;
  const configuration = await evaluateTerraformFiles({ 'main.tf': main });
  expect(convertValueToJson(configuration.findResource('t_a.it')!.get('value'))).toEqual(expected);
});
