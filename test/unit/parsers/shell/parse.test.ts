// biome-ignore-all lint/suspicious/noTemplateCurlyInString: these are shell scripts
import { expect, test } from 'vitest';
import { UNKNOWN_PLACEHOLDER } from '../../../../src/model/located-text.ts';
import {
  determinesExitStatus,
  MAX_SCRIPT_LENGTH,
  parseShell,
  parseShellAssignment,
} from '../../../../src/parsers/shell/index.ts';
import { parseTestScript } from '../../../support/shell-parser.ts';

const findTargetCommand = (text: string) => parseTestScript(text).commands.find(({ name }) => name === 'target');

test.each([
  ['a && target', { isConditional: true, isInBranch: false }],
  ['[ -f a ] && target', { isInBranch: true }],
  ['a || target', { isInBranch: true, isFailureHandled: false }],
  ['target && a || b', { isFailureHandled: true, isInAndList: true }],
  ['until target; do :; done', { isFailureHandled: true, isInLoop: true, isConditional: false }],
  ['f() { target & }', { functionName: 'f', isBackground: true }],
  ['a=$(target | b)', { isInSubstitution: true, pipeline: { index: 0, length: 2 } }],
  ['#!/bin/bash -e\nset -o pipefail\ntarget', { errexit: true, pipefail: true, line: 3 }],
  ['set -eu; set +e; (set -e); target', { errexit: false }],
  ["set -e\nsudo sh -c '\ntarget'", { errexit: false, line: 3, wrappers: [{ name: 'sudo' }, { name: 'sh' }] }],
  ['su - app <<E\na\ntarget\nE', { line: 3, parent: { name: 'su' } }],
  ['sudo -Eu app A=1 timeout -k 1 5 /usr/bin/target x', { args: [{ value: 'x' }] }],
  ['{ target; } > log', { redirects: [{ operator: '>', target: { value: 'log' } }] }],
])('records the context of the target command in %j', (text, expected) => {
  expect(findTargetCommand(text)).toMatchObject(expected);
});

test('a word has a value only when all of its segments are known', () => {
  const args = findTargetCommand(`target a\\ 'b'"c" "x$A\${B:-c}" ${UNKNOWN_PLACEHOLDER} K="$V"`)?.args ?? [];
  expect(args.map((word) => word.value)).toEqual(['a bc', undefined, undefined, undefined]);
  const variables = args.map(({ segments }) =>
    segments.filter(({ kind }) => kind === 'variable').map(({ value }) => value),
  );
  expect(variables).toEqual([[], ['A', 'B'], [], ['V']]);
  expect(args.map(parseShellAssignment).at(-1)).toMatchObject({
    name: 'K',
    value: { text: '"$V"', partialValue: UNKNOWN_PLACEHOLDER },
  });
});

test('parses CRLF like LF, and adjusts the offsets of interpolations', () => {
  const interpolations = [{ start: 8, end: 9, expression: 'var.b' }];
  const { source, commands, crlfLines } = parseShell({
    text: 'a \\\r\n \t b\r\n',
    locateLine: (line) => ({ file: 'f', line }),
    interpolations,
  });
  expect(crlfLines).toEqual([1, 2]);
  expect(commands[0]?.args).toMatchObject([{ value: 'b', start: source.interpolations?.[0]?.start }]);
});

test.each([
  ['target && a', true],
  ['target; a', false],
  ['set -e; target; a', true],
  ['target | a', false],
  ["sh -c 'target && a; b'", false],
  ["sh -c 'a; target'", true],
])('the target command determines the exit status of %j: %s', (text, expected) => {
  const script = parseTestScript(text);
  expect(script.commands.some((command) => command.name === 'target' && determinesExitStatus(script, command))).toBe(
    expected,
  );
});

test.each([
  ['a syntax error', 'a\nif b'],
  ['a syntax error in a substitution', 'a $(if b)'],
  ['another language', '#!/usr/bin/env python3\nprint'],
  ['a script that is too long', 'a\n'.repeat(MAX_SCRIPT_LENGTH)],
  ['a script that is nested too deeply', `${'( '.repeat(20_000)}a${' )'.repeat(20_000)}`],
])('does not parse %s', (_name, text) => {
  expect(parseTestScript(text)).toMatchObject({ isParsed: false, commands: [] });
});
