import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { beforeAll, describe, expect, test } from 'vitest';
import { convertValueToJson, findFirstUnknown } from '../../src/parsers/hcl/values/operations.ts';
import { createDirectoryWithFiles, evaluateTerraformFiles } from '../support/terraform.ts';
import { generateExpressions, TYPED_VARIABLES } from './support/expressions.ts';

const FAILED = 'failed';

const SHARED_FILES = {
  'shared.tf': `
    locals {
      servers  = [{ name = "a", ports = [22, 80] }, { name = "b", ports = [443] }]
      template = "hello $\${name}"
    }
    variable "rules" {
      type    = list(object({ port = number, cidrs = optional(set(string), ["b", "a"]), note = optional(string) }))
      default = [{ port = "22", extra = 1 }, { port = 80, cidrs = null, note = 5 }]
    }
    variable "ports" {
      type    = set(number)
      default = ["443", 22, 22]
    }
    variable "pair" {
      type    = tuple([string, bool])
      default = [1, "true"]
    }
    variable "anything" {
      type    = map(any)
      default = { a = 1, b = "x" }
    }
    variable "settings" {
      type    = object({ ssh = optional(object({ port = optional(number, 22) }), {}) })
      default = {}
    }`,
  'typed.tf': TYPED_VARIABLES,
  'files/old-mac.tftpl': '${1}\r${2}\r',
  'files/decomposed.txt': 'e\u0301',
  'files/a.txt': 'one\n',
  'files/windows.txt': '\ufeffone\r\ntwo\r\n',
  'files/.hidden.txt': '',
  'files/deep/b.txt': '',
  'files/list.tftpl': '%{ for name in names ~}\n- ${upper(name)}\n%{ endfor ~}\n',
};

const MULTILINE_EXPRESSIONS = [
  '<<EOT\n  a\\n ${1}\n"b"\nEOT',
  '<<-EOT\n    a\n      b\n\n    ${"c"}\n  EOT',
  '<<-EOT\n    a\n${"b"}\n  EOT',
  '<<-EOT\n\ta\n\t\tb\n\tEOT',
  '<<-EOT\n  %{ for x in [1, 2] ~}\n  n ${x}\n  %{ endfor ~}\n  EOT',
  '<<-EOT\n  a\n  %{~ if true }\n  b\n  %{~ endif }\n  EOT',
  '<<EOT\n$${a} %%{b} $a EOT\nEOT',
  '<<EOT\n${1}\nEOT',
  '<<EOT\nEOT',
  '{\n  a = 1\n  -1 = "b" # c\n  (2) = [3]\n  -4 = 5 /*\n  */ - 6\n}',
  '{ /* c */ for k in ["a"] :\n  (k) => 1\n  - 2 }',
  '(local.servers[ # all\n  *\n].name)',
  '"${1 # c\n}"',
  'join("", [<<A\n${<<B\nb\nB\n}\nA\n, <<é-1\nc\né-1\n])',
  '{\n  a = <<E\nb\nE\n  -1 = 2\n}',
  '[1\n- 2, local\n.servers\n[0]]',
  '<<-EOT\r\n  a\r\n  b\r\n  EOT\r',
];

function readExpressions(name: string) {
  const lines = readFileSync(`fixtures/expressions/${name}.txt`, 'utf8').split('\n');
  return lines.filter((line) => line && !line.startsWith('#'));
}

/** Builds one attribute per expression, named `e<index>`. Its value is `{ value }`, or `FAILED` if evaluation fails. */
const buildTryAttributes = (expressions: string[]) =>
  expressions.map((expression, index) => `e${index} = try({\nvalue = ${expression}\n}, "${FAILED}")\n`);

/** Evaluates all `attributes` as locals in one run of `program console`. */
function evaluateWithConsole(program: string, attributes: string[]): any[] {
  const output = execFileSync(program, ['console', '-no-color'], {
    cwd: createDirectoryWithFiles({ ...SHARED_FILES, 'main.tf': `locals {\n${attributes.join('')}}\n` }),
    input: `base64encode(jsonencode([${attributes.map((_, index) => `local.e${index}`)}]))`,
    encoding: 'utf8',
  });
  return JSON.parse(Buffer.from(/^"(.*)"$/m.exec(output)![1]!, 'base64').toString());
}

async function evaluateWithSshwhy(attributes: string[]) {
  const main = `resource "terraform_data" "it" {\n${attributes.join('')}}\n`;
  return (await evaluateTerraformFiles({ ...SHARED_FILES, 'main.tf': main })).findResource('terraform_data.it')!;
}

interface ExpressionCases {
  valid: string[];
  invalid: string[];
  /** Valid expressions that sshwhy evaluates to an unknown value. */
  unknown?: string[];
}

/** Defines one test per expression, which compares sshwhy's value with that of `program console`. */
function defineComparisonTests(program: string, { valid, invalid, unknown = [] }: ExpressionCases) {
  const expressions = [...valid, ...unknown, ...invalid];
  const attributes = buildTryAttributes(expressions);
  let expectedValues: unknown[];

  beforeAll(() => {
    expectedValues = evaluateWithConsole(program, attributes);
  });

  test.each(expressions.map((expression, index) => [expression, index] as const))('%s', async (expression, index) => {
    const actual = (await evaluateWithSshwhy([attributes[index]!])).get(`e${index}`);
    const expected = expectedValues[index];
    expect(expected === FAILED).toBe(invalid.includes(expression));
    expect(findFirstUnknown(actual) !== undefined).toBe(unknown.includes(expression));
    if (!findFirstUnknown(actual)) expect(JSON.parse(JSON.stringify(convertValueToJson(actual)))).toEqual(expected);
  });
}

describe('terraform console', () => {
  defineComparisonTests('terraform', {
    valid: [...readExpressions('succeed'), ...MULTILINE_EXPRESSIONS],
    invalid: readExpressions('fail'),
    unknown: readExpressions('unknown'),
  });

  test('returns the same value as sshwhy for every random expression that both can evaluate', async () => {
    const expressions = (await generateExpressions(1500, 1)).map((expression) => `jsonencode(${expression})`);
    const attributes = buildTryAttributes(expressions);
    const expectedValues = evaluateWithConsole('terraform', attributes);
    const resource = await evaluateWithSshwhy(attributes);
    const pairs = expressions
      .map((expression, index) => ({
        expression,
        actual: (convertValueToJson(resource.get(`e${index}`)) as any).value,
        expected: expectedValues[index].value,
      }))
      .filter(({ actual, expected }) => actual !== undefined && expected !== undefined);
    // Terraform writes the product of 0 and a negative number as -0.
    expect(pairs.filter(({ actual, expected }) => actual !== expected.replace(/\B-0(?![.\d])/g, '0'))).toEqual([]);
    expect(pairs.length).toBeGreaterThan(500);
  });
});

describe("tofu console, for OpenTofu's own functions", () => {
  defineComparisonTests('tofu', {
    valid: [
      '[cidrcontains("10.0.0.0/8", "10.1.2.3"), cidrcontains("10.0.0.0/16", "10.0.0.0/8")]',
      '[cidrcontains("fd00::/8", "fd00:1::/32"), cidrcontains("fd00::/8", "fe80::1")]',
      'urldecode("a+b%2F%C3%A9")',
      'base64gunzip(base64gzip("é"))',
    ],
    invalid: [
      'cidrcontains("10.0.0.0/8", "fd00::1")',
      'cidrcontains("10.0.0.0/8", "a")',
      'urldecode("%z")',
      'base64gunzip("YQ==")',
    ],
  });
});
