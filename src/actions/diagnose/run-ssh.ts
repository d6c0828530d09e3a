import { isatty } from 'node:tty';
import { join } from 'shlex';
import type { Environment } from '../../util/environment.ts';
import { runInForeground } from '../../util/foreground.ts';
import { InputError } from '../../util/input-error.ts';
import { escapeUnprintable } from '../../util/text.ts';

/**
 * If the home directory differs from ssh's, every setting is passed as an option, and the command can fill a screen.
 */
const MAX_DISPLAYED_COMMAND_LENGTH = 600;

function formatStartLine(sshArguments: string[]): string {
  const command = join(['ssh', ...sshArguments]);
  return command.length <= MAX_DISPLAYED_COMMAND_LENGTH ? command : 'Starting ssh…';
}

/** Prints `startLine` on stderr, runs `ssh` with `sshArguments` in the foreground, and resolves with its exit status. */
export async function runSsh(
  sshArguments: string[],
  env: Environment,
  startLine: string = formatStartLine(sshArguments),
): Promise<number> {
  // Otherwise Node would keep reading the terminal and consume keystrokes meant for ssh.
  if (isatty(0)) process.stdin.destroy();
  process.stderr.write(`${escapeUnprintable(startLine)}\n`);
  const { PATH, TERM } = process.env;
  return runInForeground('ssh', sshArguments, { PATH, TERM, ...env }).catch(({ message }: Error) => {
    throw new InputError('bad-usage', `ssh could not be started: ${message}`);
  });
}
