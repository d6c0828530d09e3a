import { escapeUnprintable, truncateEnd } from '../../util/text.ts';
import { UNKNOWN_PLACEHOLDER } from '../located-text.ts';
import { maskSecretPatterns } from './patterns.ts';

/** Long enough to identify a command, and short enough to omit most arguments. */
const MAX_SCRIPT_EXCERPT_LENGTH = 60;
/** Long enough for the reason of a kernel panic. */
const MAX_CONSOLE_EXCERPT_LENGTH = 120;

/** Returns the first line of `text`, from user data or a script, truncated and with its secrets masked. */
export function maskScriptExcerpt(text: string): string {
  const [line = ''] = text.trim().split(/\r?\n/, 1);
  return escapeUnprintable(
    truncateEnd(maskSecretPatterns(line.replaceAll(UNKNOWN_PLACEHOLDER, '…'), 'script'), MAX_SCRIPT_EXCERPT_LENGTH),
  );
}

/** Returns the console output `text`, truncated and with its secrets masked. */
export function maskConsoleExcerpt(text: string): string {
  return escapeUnprintable(truncateEnd(maskSecretPatterns(text, 'console'), MAX_CONSOLE_EXCERPT_LENGTH));
}
