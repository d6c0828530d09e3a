import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, onTestFinished, test } from 'vitest';
import { runSubprocess } from '../../../src/util/subprocess.ts';
import { createScratchDirectory } from '../../support/cli.ts';
import { isRunning } from '../../support/processes.ts';

describe.skipIf(process.platform !== 'linux')('a subprocess', () => {
  test.for([true, false])(
    'is terminated along with a grandchild that ignores SIGTERM (canPrompt: %s)',
    async (canPrompt) => {
      const file = join(createScratchDirectory(), 'pid');
      const script = `sh -c 'trap "" TERM; sleep 50 & echo $! >$0.new; mv $0.new $0; wait' "$0"; true`;
      const abortController = new AbortController();
      const pendingResult = runSubprocess('sh', ['-c', script, file], { canPrompt, signal: abortController.signal });
      await expect.poll(() => existsSync(file)).toBe(true);
      abortController.abort();
      expect((await pendingResult).status).toBe('aborted');
      await expect.poll(() => isRunning(Number(readFileSync(file, 'utf8')))).toBe(false);
    },
  );

  test('that exits normally does not wait for or terminate its background processes', async () => {
    const { status, stdout } = await runSubprocess('sh', ['-c', 'sleep 500 & echo $!'], { canPrompt: true });
    onTestFinished(() => void process.kill(Number(stdout)));
    expect([status, isRunning(Number(stdout))]).toEqual([0, true]);
  });

  test.for([
    { command: 'cat', args: [], options: { input: 'x' }, expectedStatus: 0 },
    { command: 'sh', args: ['-c', 'exit 3'], options: {}, expectedStatus: 3 },
    { command: 'sh', args: ['-c', 'kill -9 $$'], options: {}, expectedStatus: 'failed' },
    { command: '/dev/null', args: [], options: {}, expectedStatus: 'failed' },
    { command: 'no-such-program', args: [], options: {}, expectedStatus: 'absent' },
    { command: 'sleep', args: ['500'], options: { timeoutMs: 1 }, expectedStatus: 'timeout' },
    { command: 'yes', args: [], options: {}, expectedStatus: 'too-long' },
  ] as const)(
    '$command $args with $options has the status $expectedStatus',
    async ({ command, args, options, expectedStatus }) => {
      expect((await runSubprocess(command, [...args], options)).status).toBe(expectedStatus);
    },
  );
});
