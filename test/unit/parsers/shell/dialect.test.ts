// biome-ignore-all lint/suspicious/noTemplateCurlyInString: these are shell scripts
import { expect, test } from 'vitest';
import { UNKNOWN_PLACEHOLDER } from '../../../../src/model/located-text.ts';
import { findDialectIssues, resolveScriptShell, type ShellDialect } from '../../../../src/parsers/shell/index.ts';
import {
  ALIAS_CASES,
  BAD_SUBSTITUTIONS,
  BASHISMS,
  CRLF_CASES,
  PORTABLE_SCRIPTS,
} from '../../../support/shell-dialect-cases.ts';
import { parseTestScript } from '../../../support/shell-parser.ts';

const SHELLS: ShellDialect[] = ['dash', 'bash', 'bash-as-sh'];
const findIssues = (script: string, shell: ShellDialect) => findDialectIssues(parseTestScript(script), shell);

test.each(BASHISMS)('$script is a bashism', ({ script, construct, effect }) => {
  expect(findIssues(script, 'dash').at(-1)).toMatchObject({ kind: 'bashism', construct, effect, isCertain: true });
  expect(findIssues(script, 'unknown').at(-1)).toMatchObject({ construct, isCertain: false, isFatal: false });
  expect(findIssues(script, 'bash')).toEqual([]);
  expect(findIssues(script, 'bash-as-sh')).toEqual([]);
});

test.each(PORTABLE_SCRIPTS)('%j is portable', (script) => {
  expect(parseTestScript(script).isParsed).toBe(true);
  expect(SHELLS.flatMap((shell) => findIssues(script, shell))).toEqual([]);
});

test.each(BAD_SUBSTITUTIONS)('%j is a bad substitution in any shell', (script, construct) => {
  for (const shell of SHELLS)
    expect(findIssues(script, shell)).toMatchObject([{ kind: 'bad-substitution', construct }]);
});

test.each(ALIAS_CASES)('the alias in %j is ignored by %j', (script, ignoredBy) => {
  const ignoringShells = SHELLS.filter((shell) => findIssues(script, shell).some((issue) => issue.kind === 'alias'));
  expect(ignoringShells.sort()).toEqual([...ignoredBy].sort());
});

test.each(CRLF_CASES)('CRLF in %j has the effect %s', (script, effect) => {
  expect(findIssues(script, 'bash')).toMatchObject([{ kind: 'crlf', effect }]);
});

test('ignores the shebang line of a script that is passed to a shell as an argument', () => {
  expect(findDialectIssues(parseTestScript('#!/bin/sh\r\necho hi'), 'dash', 'shell')).toEqual([]);
});

test('an issue that depends on the shell version or on a branch is not certain', () => {
  expect(findIssues('set -euo pipefail', 'dash')).toMatchObject([{ isVersionDependent: true, isCertain: false }]);
  expect(findIssues('[ -f a ] && echo ${var.x}', 'dash')).toMatchObject([{ isCertain: false, line: 1 }]);
});

test('reports no issue for an unknown value, which may even close a block', () => {
  expect(findIssues(`echo \${${UNKNOWN_PLACEHOLDER}.x} >&${UNKNOWN_PLACEHOLDER}`, 'dash')).toEqual([]);
  expect(findIssues(`if cat <<< a\n${UNKNOWN_PLACEHOLDER}`, 'dash')).toEqual([]);
});

test('the shebang line selects the shell', () => {
  const firstLines = ['', '#!/bin/sh -e', '#!/usr/bin/env bash', '#! /bin/dash'];
  expect(firstLines.map((line) => resolveScriptShell(parseTestScript(line), 'unknown'))).toEqual([
    'unknown',
    'unknown',
    'bash',
    'dash',
  ]);
});
