import type { Readable, Writable } from 'node:stream';
import type { Prompter, Question } from '../util/prompt.ts';
import { tryReadTextFile } from '../util/read-file.ts';
import { escapeUnprintable } from '../util/text.ts';
import type { OutputFlags } from './flags.ts';

const PROCESS_STAT_PATH = '/proc/self/stat';

export function canUseTui({ format }: OutputFlags): boolean {
  return !format && process.stdin.isTTY === true && process.stdout.isTTY === true && process.env.TERM !== 'dumb';
}

/**
 * Checks whether this is a background job, as under `timeout`, which is stopped if it reads the terminal. Detected only
 * on Linux.
 */
function isInBackground(): boolean {
  const status = tryReadTextFile(PROCESS_STAT_PATH) ?? '';
  const [, , processGroup, , , foregroundGroup] = status.slice(status.lastIndexOf(')') + 2).split(' ');
  return Number(foregroundGroup) > 0 && processGroup !== foregroundGroup;
}

/** Like `canUseTui`, but false in CI and in background jobs, so that a scripted command never waits for a key press. */
export function canUseForegroundTui(flags: OutputFlags): boolean {
  return canUseTui(flags) && !process.env.CI && !isInBackground();
}

/** Prompts for one line. End of input, as with Ctrl-D, returns an empty response, which declines the question. */
async function promptLine(input: Readable, output: Writable, { text, isSecret }: Question): Promise<string> {
  const { createInterface } = await import('node:readline');
  if (!input.readable) return '';
  // Only a secret needs echo turned off. Otherwise the terminal's own line editing is used, which emits no cursor
  // movement.
  const reader = createInterface({ input, terminal: isSecret });
  output.write(`${escapeUnprintable(text.trim())} `);
  const line = await new Promise<string | undefined>((resolve) => {
    const handleEnd = (): void => resolve(undefined);
    reader.once('line', resolve).once('close', handleEnd).once('error', handleEnd);
    reader.once('SIGINT', () => {
      reader.off('close', handleEnd).close();
      process.kill(process.pid, 'SIGINT');
    });
  });
  reader.close();
  if (isSecret || line === undefined) output.write('\n');
  return line ?? '';
}

/**
 * Creates a prompt that writes to stderr, so that stdout contains only the report. Returns `undefined` if `input` is
 * not a terminal.
 */
export function createTerminalPrompt(
  input: Readable & { isTTY?: boolean } = process.stdin,
  output: Writable = process.stderr,
): Prompter | undefined {
  return input.isTTY ? (question) => promptLine(input, output, question) : undefined;
}
