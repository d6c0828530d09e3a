import { closeSync, openSync } from 'node:fs';
import { isatty } from 'node:tty';
import { isDeepStrictEqual } from 'node:util';
import type { Command } from 'commander';
import { type ConnectionResult, findConnection } from '../../actions/connect/index.ts';
import { InputError } from '../../util/input-error.ts';
import type { LiveFlags } from '../flags.ts';
import { runInterruptible } from '../interrupt.ts';
import { printErrorLine } from '../streams.ts';
import { createTerminalPrompt } from '../terminal.ts';
import { buildLiveRequest } from './request.ts';

interface Flags extends LiveFlags {
  print?: boolean;
  printConfig?: boolean;
  tty?: boolean;
}

/** ssh's exit code for a failed connection. A verdict's code could be mistaken for the remote command's. */
const NO_PATH_EXIT_CODE = 255;

/** ssh prompts on the controlling terminal, even if stdin is a pipe. */
function canSshPrompt(): boolean {
  if (isatty(0) || process.env.SSH_ASKPASS) return true;
  try {
    closeSync(openSync('/dev/tty', 'r'));
    return true;
  } catch {
    return false;
  }
}

/** Rejects a command line in which a flag of sshwhy and a word of the remote `command` may have been confused. */
function checkRemoteCommand(command: string[], subcommand: Command): void {
  const [firstWord] = command;
  if (firstWord === undefined) return;
  if (firstWord.startsWith('-'))
    throw new InputError('bad-usage', `The remote command starts with ${firstWord}: put sshwhy's flags before --.`);
  const { rawArgs } = subcommand.parent as Command & { rawArgs: string[] };
  if (!isDeepStrictEqual(rawArgs.slice(-command.length), command))
    throw new InputError(
      'bad-usage',
      'A flag follows the remote command. Put -- before the command, as in `sshwhy connect web-1 -i KEY -- ls -la`.',
    );
}

export async function run(target: string, command: string[], flags: Flags, subcommand: Command): Promise<number> {
  checkRemoteCommand(command, subcommand);
  if (flags.printConfig && command.length > 0)
    throw new InputError('bad-usage', '--print-config cannot be used with a command.');
  const request = { ...buildLiveRequest(flags), target, startedAt: performance.timeOrigin };
  const isPrintOnly = flags.print || flags.printConfig;
  const ask = isatty(0) ? createTerminalPrompt() : undefined;
  let result: ConnectionResult | undefined;
  const interruptCode = await runInterruptible(async (signal) => {
    result = await findConnection(request, { signal, ask, isPrintOnly, canPrompt: canSshPrompt() });
    return 0;
  });
  if (interruptCode || !result) return interruptCode;

  if (!result.connection) {
    const { renderText } = await import('../../reporters/text.ts');
    const { stderr } = process;
    const color = stderr.isTTY === true && stderr.hasColors();
    const { report, nextCommand } = result;
    stderr.write(renderText(report, { color, width: stderr.columns || undefined, nextCommand }));
    return NO_PATH_EXIT_CODE;
  }
  const { connection } = result;
  const sshFlags = flags.tty ? ['-t'] : [];
  if (!isPrintOnly) return connection.runSsh(command, sshFlags);
  const text = await (flags.print ? connection.formatCommand(command, sshFlags) : connection.formatConfig());
  printErrorLine(`selected ${connection.description}`);
  process.stdout.write(`${text}\n`);
  return 0;
}
