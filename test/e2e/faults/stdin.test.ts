import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { text } from 'node:stream/consumers';
import { describe, expect, test } from 'vitest';
import { buildIsolatedEnv, LAUNCHER_PATH } from '../../support/cli.ts';

const REFUSED_LOG_LINE = 'ssh: connect to host 127.0.0.1 port 9: Connection refused\n';
/** Larger than a pipe's buffer, so the write completes only after the command has started reading. */
const PADDING = `${' '.repeat(1023)}\n`.repeat(900);

async function startReadingCommand(args: string[], input = PADDING) {
  const child = spawn(process.execPath, [LAUNCHER_PATH, ...args], {
    env: buildIsolatedEnv({ AWS_ACCESS_KEY_ID: undefined }),
  });
  const [exit, stdout] = [once(child, 'exit'), text(child.stdout).catch(() => '')];
  child.stdin.on('error', () => {});
  await new Promise((resolve) => child.stdin.write(input, resolve));
  return { child, exit, stdout };
}

describe.concurrent.skipIf(process.platform === 'win32')('while stdin is being read', () => {
  test.for<{ args: string[]; signal: NodeJS.Signals }>([
    { args: ['external'], signal: 'SIGINT' },
    { args: ['external'], signal: 'SIGTERM' },
    { args: ['log'], signal: 'SIGTERM' },
    { args: ['log', '--tee'], signal: 'SIGTERM' },
  ])('$args is terminated by $signal', async ({ args, signal }) => {
    const { child, exit, stdout } = await startReadingCommand(args);
    child.kill(signal);
    expect([await exit, (await stdout).trim(), await text(child.stderr)]).toEqual([[null, signal], '', '']);
  });

  test.for([1, 2])('log keeps reading after one Ctrl-C and exits after two (%i)', async (interruptCount) => {
    const { child, exit } = await startReadingCommand(['log', '--tee', '--offline']);
    child.kill('SIGINT');
    expect(String(await once(child.stderr, 'data'))).toContain('Ctrl-C again');
    if (interruptCount === 2) child.kill('SIGINT');
    else child.stdin.end(REFUSED_LOG_LINE);
    expect(await exit).toEqual(interruptCount === 2 ? [null, 'SIGINT'] : [1, null]);
  });

  test.for([
    { args: ['log', '--tee', '--offline'], input: PADDING + REFUSED_LOG_LINE, status: 1 },
    { args: ['external'], input: '{"target": "127.0.0.1", "port": "9", "timeout": "1s"}', status: 0 },
  ])('$args completes after its stdout is closed', async ({ args, input, status }) => {
    const { child, exit } = await startReadingCommand(args);
    child.stdout.destroy();
    child.stdin.end(input);
    expect([await text(child.stderr), await exit]).toEqual(['', [status, null]]);
  });
});
