import { checkOptionConflicts } from '../../actions/diagnose/conflicts.ts';
import type { LiveRequest } from '../../actions/diagnose/request.ts';
import { InputError } from '../../util/input-error.ts';
import type { LiveFlags } from '../flags.ts';

/** Builds a live request from `flags`, without the target. */
export function buildLiveRequest(flags: LiveFlags): Omit<LiveRequest, 'target'> {
  const { region, profile, user, port, source, client, jump, via, instanceConnect, sshConfig, hostKey, scriptPath } =
    flags;
  checkOptionConflicts(flags);
  return {
    ...{ region, profile, user, port, source, client, jump, via, instanceConnect, sshConfig, hostKey, scriptPath },
    variables: flags.variables,
    identities: flags.identity ?? [],
    inventory: flags.inventory,
    timeoutMs: flags.timeout,
    probe: flags.probe ?? true,
    env: process.env,
  };
}

/** Escaping can multiply a command's size, and Linux limits one argument to 128 KiB. */
const MAX_COMMAND_BYTES = 16 * 1024;

export function validateRemoteCommand(command: string): string {
  if (command.trim() === '') throw new InputError('bad-usage', 'The command is empty.');
  if (command.includes('\0')) throw new InputError('bad-usage', 'The command contains a NUL character.');
  if (Buffer.byteLength(command) > MAX_COMMAND_BYTES) {
    throw new InputError('bad-usage', `The command is longer than ${MAX_COMMAND_BYTES} bytes: put it in a script.`);
  }
  // A heredoc in a file saved on Windows has CRLF line endings.
  return command.replaceAll('\r\n', '\n');
}
