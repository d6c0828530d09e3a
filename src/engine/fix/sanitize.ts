import type { Fix } from '../../model/report.ts';
import { escapeUnprintable } from '../../util/text.ts';

/** The AWS CLI reads a leading dash as an option, `file://` as a file, and commas and brackets as further fields. */
const SAFE_CLI_VALUE = /^(?!-|.*:\/\/)[\w .:/-]*$/;

/** The maximum length of a Windows command line. Truncated code would have a different effect. */
const MAX_CODE_LINE_LENGTH = 32_767;
const CODE_TOO_LONG_NOTE = 'No code is shown: a value in it is too long to paste.';

export const UNSAFE_COMMAND_NOTE =
  'No command is shown: a name or ID in it contains characters that are unsafe to paste.';

/** Checks that the AWS CLI would parse every string in `value` literally, as it does any real ID or CIDR block. */
export function isSafeForAwsCli(value: unknown): boolean {
  if (typeof value === 'string') return SAFE_CLI_VALUE.test(value);
  return typeof value !== 'object' || value === null || Object.values(value).every(isSafeForAwsCli);
}

function isPrintable(command: string): boolean {
  return escapeUnprintable(command) === command;
}

/**
 * Removes code from `fix` that is unsafe to paste: quoting does not stop a terminal from interpreting a control
 * character. The commands depend on each other, so one unsafe command removes them all.
 */
export function sanitizeFix(fix: Fix): Fix {
  const { undoCommands = [], applyCommand = '', ...fixWithoutExtras } = fix;
  const commands = [...fix.commands, ...undoCommands, applyCommand];
  const lines = [...commands, fix.terraform ?? ''].flatMap((code) => code.split('\n'));
  if (lines.some((line) => line.length > MAX_CODE_LINE_LENGTH)) {
    return {
      ...fixWithoutExtras,
      summary: `${fix.summary} ${CODE_TOO_LONG_NOTE}`,
      commands: [],
      terraform: undefined,
      edits: undefined,
    };
  }
  if (commands.every(isPrintable)) return fix;
  if (fix.commands.every(isPrintable)) return fixWithoutExtras;
  return { ...fixWithoutExtras, summary: `${fix.summary} ${UNSAFE_COMMAND_NOTE}`, commands: [] };
}
