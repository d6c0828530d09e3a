// biome-ignore-all lint/suspicious/noTemplateCurlyInString: these strings are HCL
import { beforeAll, describe, expect, test } from 'vitest';
import type { HclExpression, TemplatePart } from '../../../../src/parsers/hcl/syntax/ast.ts';
import {
  loadHclParser,
  parseHclExpression,
  parseHclFile,
  parseHclTemplate,
} from '../../../../src/parsers/hcl/syntax/parse.ts';

beforeAll(loadHclParser);

function formatParts(parts: TemplatePart[]): string {
  const formatted = parts.map((part) => {
    if (part.kind === 'text') return part.text;
    if (part.kind === 'interpolation') return `‹${formatExpression(part.expression)}›`;
    if (part.kind === 'if')
      return `‹if ${formatExpression(part.condition)}|${formatParts(part.whenTrue)}|${formatParts(part.whenFalse)}›`;
    return `‹for ${part.valueName} ${formatExpression(part.collection)}|${formatParts(part.body)}›`;
  });
  return formatted.join('');
}

/** Formats `node` with explicit precedence. Template interpolations and directives are enclosed in ‹ and ›. */
function formatExpression(node: HclExpression): string {
  switch (node.kind) {
    case 'literal':
      return typeof node.value === 'string' ? `'${node.value}'` : String(node.value);
    case 'template':
      return `'${formatParts(node.parts)}'`;
    case 'variable':
      return node.name;
    case 'attribute':
      return `${formatExpression(node.target)}.${node.name}`;
    case 'index':
      return `${formatExpression(node.target)}[${formatExpression(node.key)}]`;
    case 'splat':
      return `each(${formatExpression(node.target)}, ${formatExpression(node.projection)})`;
    case 'splat-item':
      return '_';
    case 'call':
      return `${node.name}(${node.args.map(formatExpression).join(', ')}${node.shouldExpandLast ? '...' : ''})`;
    case 'unary':
      return `(${node.operator}${formatExpression(node.operand)})`;
    case 'binary':
      return `(${formatExpression(node.left)} ${node.operator} ${formatExpression(node.right)})`;
    case 'conditional':
      return `(${formatExpression(node.condition)} ? ${formatExpression(node.whenTrue)} : ${formatExpression(node.whenFalse)})`;
    case 'tuple':
      return `[${node.items.map(formatExpression).join(', ')}]`;
    case 'object':
      return `{${node.items.map(({ key, value }) => `${formatExpression(key)}=${formatExpression(value)}`).join(', ')}}`;
    case 'for': {
      const results = [node.collection, node.key, node.value, node.condition].map((part) =>
        part ? formatExpression(part) : '-',
      );
      return `for(${node.keyName ?? '-'} ${node.valueName} ${results.join(' ')}${node.isGrouped ? '...' : ''})`;
    }
  }
}

describe('expressions', () => {
  test.each([
    ['a || b && c == d < e + f * -g', '(a || (b && (c == (d < (e + (f * (-g)))))))'],
    ['a - b - c', '((a - b) - c)'],
    ['(a + b) * c.d[0]', '((a + b) * c.d[0])'],
    ['!a.b && c', '((!a.b) && c)'],
    ['a ? b : c ? d : e', '(a ? b : (c ? d : e))'],
    ['a ? b ? c : d : e', '(a ? (b ? c : d) : e)'],
    ['(a ? b : c).d', '(a ? b : c).d'],
    ['a[*].b[0]', 'each(a, _.b[0])'],
    ['a.*.b[0]', 'each(a, _.b)[0]'],
    ['a.*.b.0', 'each(a, _.b[0])'],
    ['a[ * ].b[*].c', 'each(a, each(_.b, _.c))'],
    ['a[ /* b */ * # c\n ].d', 'each(a, _.d)'],
    ['a. /* b */ *.c', 'each(a, _.c)'],
    ['[1.e3, core :: f(2 * 3)]', '[1000, core::f((2 * 3))]'],
    ['{\n  a = 1\n  -1 = "b"\n  (c) = 2 /*\n*/ - 3\n}', "{'a'=1, (-1)='b', c=(2 - 3)}"],
    ['{ /* c */ for v in l :\n (v) => 1\n - 2 }', 'for(- v l v (1 - 2) -)'],
    ['a.0.1.b', 'a[0][1].b'],
    ['provider::a::f(x, y...)', 'provider::a::f(x, y...)'],
    ['[1e3, 1.5E-1, true, null, null_resource.a]', '[1000, 0.15, true, null, null_resource.a]'],
    ['f(/* a */ 1, # b\n 2 /* c */ + 3)', 'f(1, (2 + 3))'],
    ['{\n  a    = "x y"\n  b = v\n  (k) = 1\n  "${j}" : 2\n}', "{'a'='x y', 'b'=v, k=1, j=2}"],
    ['{ for k, v in m : v => k... if v }', 'for(k v m v k v...)'],
    ['{\n  a = b# c\n  // "d\n(k) = 1\n}', "{'a'=b, k=1}"],
    ['{ # c\n for v in\n (l) : v => v if\n (v) }', 'for(- v l v v v)'],
    ['[for v in l : v]', 'for(- v l - v -)'],
    ['" a\\n\\"\\\\n\\u00e9\\U0001F600 # "', "' a\n\"\\né😀 # '"],
    ['"é😀 ${a} ${b}"', "'é😀 ‹a› ‹b›'"],
    ['"${a}"', 'a'],
    ['"$${a} %%{b} $$${c} $$ $%{ if d }e%{ endif }"', "'${a} %{b} $${c} $$ $‹if d|e|›'"],
    ['"a  ${~ b ~}  c"', "'a‹b›c'"],
    ['"%{ if a }b%{ else }%{ for c in d }${c}%{ endfor }%{ endif }!"', "'‹if a|b|‹for c d|‹c›››!'"],
    ['<<E\nE', "''"],
    ['<<E\n  a\\n "\nb   = "c"\n  E', '\'  a\\n "\nb   = "c"\n\''],
    ['<<E\nE${a}\nE ${b}\nE', "'E‹a›\nE ‹b›\n'"],
    ['<<-E\n    a\n\n \n      ${b}\n  E', "'a\n\n \n  ‹b›\n'"],
    ['<<-E\n  a\n${b}\n  E', "'  a\n‹b›\n'"],
    ['<<-E\n    a\n    ${~ b}\n    c\n  E', "'    a\n‹b›\n    c\n'"],
    ['<<-E\n  %{ for a in b ~}\n  c\n  %{ endfor ~}\n  E', "'‹for a b|  c\n›'"],
    ['<<-E\r\n  a\r\n\r\n  b\r\n  E\r', "'a\r\n\r\nb\r\n'"],
  ])('parses %j', (text, expected) => {
    expect(formatExpression(parseHclExpression(text, 'x'))).toBe(expected);
  });

  test.each(['', '1, 2', '1] + [2', '1]\nb = [2', 'a b'])('rejects %j, which is not a single expression', (text) => {
    expect(() => parseHclExpression(text, 'x')).toThrow(/^x:\d: /);
  });
});

test('parses a template file with its text and line numbers', () => {
  const template = parseHclTemplate('\ufeff#!/bin/sh\\n\nZ_END\n"${a}" $${b}', 't.tpl');
  expect(formatExpression(template)).toBe('\'#!/bin/sh\\n\nZ_END\n"‹a›" ${b}\'');
  expect(template).toMatchObject({ parts: [{ line: 1 }, { line: 3 }, { line: 3 }] });
  expect(() => parseHclTemplate('a\nb\n${c d}\n', 't.tpl')).toThrow('t.tpl:3: ');
});

test('parses a file into blocks and arguments with line numbers', () => {
  const [block] = parseHclFile(
    '\ufeff# é\r\nresource "a" b {\r\n  c   = "d" # e\r\n  f { g = 1 }\r\n}\r\n',
    'm.tf',
  ).blocks;
  expect(block).toMatchObject({ type: 'resource', labels: ['a', 'b'], location: { file: 'm.tf', line: 2 } });
  expect(block?.body.attributes.get('c')).toMatchObject({ source: '"d"', location: { line: 3 } });
  expect(block?.body.blocks[0]?.body.attributes.get('g')?.expression).toEqual({ kind: 'literal', value: 1 });
});

const VALID_BLOCK = 'locals {\n  a = "b"\n}\n';

test.each([
  ['x {\n  a = "hunter2\n  b = "c"\n}\n', /:5: a quoted string is not closed/],
  ['x {\n  a = "hunter2\n  b"\n}\n', /:5: a quoted string is not closed/],
  ['x {\n  a = "C:\\hunter2"\n}\n', /:5: .*escape/],
  ['x {\n  a = 1\n', /:4: this block is not closed/],
  ['x {\n  a = 1\n  b = ["hunter2" "c"]\n}\n', /:6: /],
  ['x {\n  a = 1\n  b = @hunter2\n}\n', /:6: /],
  ["x {\n  a = 1\n  b = 'hunter2'\n}\n", /:6: /],
  ['x {\n  a =\n  b = 1\n}\n', /:5: /],
  ['x {\n  a =\n  1\n}\n', /:5: /],
  ['x {\n  a = <<E\nhunter2\n}\n', /:5: .*heredoc/],
  ['x {\n}\n}\n', /:6: /],
  ['x {\n  a = 1 b = 2\n}\n', /:5: each argument/],
  ['x {\n  a = "${}"\n}\n', /:5: an interpolation/],
  ['x {\n  a = "hunter2"\n  a = 2\n}\n', /:6: the argument "a" is already defined at m.tf:5/],
  [`a = ${'['.repeat(5000)}${']'.repeat(5000)}\n`, /:4: nested more than 100/],
  ['x {\n  a = ["hunter2"\n}\n', /:5: this bracket is not closed/],
  ['x {\n  /* hunter2\n}\n', /:5: this comment is not closed/],
  ['x {\n  a = 0x16\n}\n', /:5: .*hexadecimal/],
])('reports the line of a syntax error without quoting values (%#)', (text, expected) => {
  const parseFile = () => parseHclFile(`${VALID_BLOCK}${text}${VALID_BLOCK}`, 'm.tf');
  expect(parseFile).toThrow(expected);
  expect(parseFile).not.toThrow(/hunter2/);
});

test('parses whitespace, comments and heredocs of any length', () => {
  const padding = ' '.repeat(2 ** 20);
  const { attributes } = parseHclFile(`a = [${padding}1 /*${padding}*/]\nb = <<E\n${padding}é\nE\n`, 'm.tf');
  expect([...attributes.values()].map(({ expression }) => formatExpression(expression))).toEqual([
    '[1]',
    `'${padding}é\n'`,
  ]);
});

test('rejects an operator chain that is too long to evaluate', () => {
  expect(() => parseHclExpression(`${'1 + '.repeat(5000)}1`, 'x')).toThrow('x:1: an expression chains more than 1000');
});
