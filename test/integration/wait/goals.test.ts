import { spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { text as readText } from 'node:stream/consumers';
import * as fc from 'fast-check';
import { quote } from 'shlex';
import { describe, expect, test } from 'vitest';
import { evaluateCloudInitGoal, evaluateCommandGoal } from '../../../src/actions/wait/goals.ts';
import { buildFramedCommand, MAX_OUTPUT_LENGTH, parseFramedResult } from '../../../src/actions/wait/login-shell.ts';
import { createScratchDirectory } from '../../support/cli.ts';

describe.skipIf(spawnSync('bash', ['-c', 'true']).status !== 0)('a command in a login shell', () => {
  async function runInLoginShell(command: string, profile = '') {
    const HOME = createScratchDirectory();
    writeFileSync(join(HOME, '.profile'), profile);
    const line = `printf before; ${buildFramedCommand(command, 'MARK', true)}; printf after`;
    const env = { HOME, PATH: process.env.PATH };
    // stdin stays open, as on the SSH channel: closing it terminates the command.
    const child = spawn('sh', ['-c', line], { env, detached: true });
    const [stdout, stderr, [status]] = await Promise.all([
      readText(child.stdout),
      readText(child.stderr),
      once(child, 'exit'),
    ]);
    return parseFramedResult({ stdout, stderr, exitStatus: status }, 'MARK');
  }

  test("inherits the profile's environment, but not its output", async () => {
    const profile =
      'set -ex; export A=1; echo hi; echo oops >&2; trap "echo bye; exit 3" EXIT; (sleep 0.1; echo late) &';
    expect(await runInLoginShell('sleep 0.3; echo $A; echo own >&2', profile)).toEqual({
      stdout: '1\n',
      stderr: 'own\n',
      status: 0,
    });
  });

  test.each([
    ['false | cat', 1],
    ['exit 7 # comment', 7],
    ['set -e; false; true', 1],
  ])('%s exits with status %i', async (command, status) =>
    expect((await runInLoginShell(command)).status).toBe(status),
  );

  test('does not succeed if the profile exits', async () => {
    expect(evaluateCommandGoal(await runInLoginShell('true', 'exit 0'))).toMatchObject({
      state: 'unmet',
      detail: expect.stringContaining('did not start'),
    });
  });

  test('preserves arbitrary text through quoting', async () => {
    const texts = fc.string({ unit: fc.constantFrom(...'\'"\\%!$`\n a1é😀*#') });
    for (const text of await fc.sample(texts, { seed: 1, numRuns: 15 })) {
      expect((await runInLoginShell(`printf %s ${quote(text)}`)).stdout).toBe(text);
    }
  });
});

test('fails a command whose output exceeds the limit, instead of truncating it', () => {
  const stdout = `MB${'x'.repeat(MAX_OUTPUT_LENGTH + 1)}ME0.`;
  expect(evaluateCommandGoal(parseFramedResult({ stdout, stderr: '', exitStatus: 0 }, 'M')).state).toBe('failed');
});

test.each([
  ['sshwhy:ci-status status: not run', 'unmet'],
  ['sshwhy:ci-status status: running', 'unmet'],
  ['sshwhy:ci-status status: done', 'met'],
  ['sshwhy:ci-status status: degraded done', 'degraded'],
  ['sshwhy:ci-status status: error', 'failed'],
  ['sshwhy:ci-mark disabled', 'absent'],
  ['sshwhy:ci-mark not-installed', 'absent'],
  ['sshwhy:ci-status Traceback', 'unreadable'],
])('evaluates the cloud-init output %j as %s', (output, state) => {
  expect(evaluateCloudInitGoal({ stdout: `${output}\n`, stderr: '', status: 0 }).state).toBe(state);
});
