import { spawnSync } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { findDialectIssues, type ShellDialect } from '../../src/parsers/shell/index.ts';
import { createScratchDirectory } from '../support/cli.ts';
import {
  ALIAS_CASES,
  BAD_SUBSTITUTIONS,
  BASHISMS,
  CRLF_CASES,
  PORTABLE_SCRIPTS,
} from '../support/shell-dialect-cases.ts';
import { parseTestScript } from '../support/shell-parser.ts';

const SHELL_COMMANDS = { dash: ['dash'], bash: ['bash'], 'bash-as-sh': ['bash', '--posix'] };
const SHELLS = Object.keys(SHELL_COMMANDS) as (keyof typeof SHELL_COMMANDS)[];

function runScript(script: string, shellCommand: string[]) {
  const cwd = createScratchDirectory();
  writeFileSync(join(cwd, 'script'), script, { mode: 0o755 });
  const { status, stdout, stderr } = spawnSync('env', [...shellCommand, './script'], {
    cwd,
    encoding: 'utf8',
    input: '',
  });
  return { status, stdout: stdout.replaceAll(cwd, ''), stderr };
}

const hasFatalIssue = (script: string, shell: ShellDialect) =>
  findDialectIssues(parseTestScript(script), shell).some((issue) => issue.isFatal);

test.each(BASHISMS)('dash and bash differ on $script', ({ script: body, effect }) => {
  const script = `${body}\necho end`;
  const [dash, bash] = [runScript(script, ['dash']), runScript(script, ['bash'])];
  expect(bash).toMatchObject({ status: 0, stderr: '' });
  expect(dash).not.toEqual(bash);
  expect(dash.status !== 0).toBe(hasFatalIssue(script, 'dash'));
  if (effect === 'fails') expect(runScript(body, ['dash']).status !== 0).toBe(hasFatalIssue(body, 'dash'));
  const quotedError = /dash (?:says|stops with) "(.*)"/.exec(
    findDialectIssues(parseTestScript(script), 'dash').at(-1)?.consequence ?? '',
  );
  if (quotedError) expect(dash.stderr).toContain(quotedError[1]);
  if (!body.includes('alias')) expect(runScript(script, ['dash', '-n']).status !== 0).toBe(effect === 'syntax-error');
});

test.each(PORTABLE_SCRIPTS)('dash and bash agree on %j', (script) => {
  const dash = runScript(script, ['dash']);
  expect(dash).toMatchObject({ status: 0, stderr: '' });
  expect(runScript(script, ['bash'])).toEqual(dash);
});

test.each(BAD_SUBSTITUTIONS)('every shell reports a bad substitution in %j', (body) => {
  for (const shell of SHELLS) {
    const script = `${body}\necho end`;
    const { status, stderr } = runScript(script, SHELL_COMMANDS[shell]);
    expect(stderr).toMatch(/bad substitution/i);
    expect(status !== 0, shell).toBe(hasFatalIssue(script, shell));
  }
});

test.each(ALIAS_CASES)('the alias in %j is ignored by %j', (script, ignoredBy) => {
  for (const shell of SHELLS)
    expect(runScript(script, SHELL_COMMANDS[shell]).stdout, shell).toBe(ignoredBy.includes(shell) ? '' : 'hi\n');
});

test.each(CRLF_CASES)('CRLF line endings change the output of %j', (script) => {
  const { status, stdout } = runScript(script, []);
  expect(stdout).not.toBe('hi\n');
  expect(status !== 0).toBe(hasFatalIssue(script, 'dash'));
});

test('dash either supports pipefail or rejects it with the error that sshwhy quotes', () => {
  const { status, stderr } = runScript('set -o pipefail', ['dash']);
  expect(stderr).toMatch(status === 0 ? /^$/ : /Illegal option -o pipefail/);
});
