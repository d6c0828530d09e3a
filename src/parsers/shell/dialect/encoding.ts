import type { ShellConstruct, ShellDialect } from '../../../model/shell-dialect.ts';
import type { ShellScript } from '../script.ts';

/** UTF-16 text decoded as UTF-8: an optional BOM, then a NUL byte next to each character. Executables do not match. */
const UTF_16 = /^(\uFFFD\uFFFD)?(\0[\t-~]|[\t-~]\0){4}/;

/**
 * Detects a BOM, CR line endings or UTF-16. `rejectsBinary` is false for a sourced script, which no shell checks for
 * binary content.
 */
export function findEncodingIssue(
  { source: { text } }: ShellScript,
  shell: ShellDialect,
  rejectsBinary: boolean,
): ShellConstruct | undefined {
  if (text.startsWith('\uFEFF')) {
    const consequence = `the shell cannot find the command on the first line${text.startsWith('#!', 1) ? ', and the #! there has no effect' : ''}`;
    return { construct: 'a byte order mark (BOM)', effect: 'fails', consequence };
  }
  if (/^[^\r\n]*\r[^\n]+$/.test(text)) {
    return {
      construct: 'CR line endings',
      effect: 'misbehaves',
      consequence: 'the shell reads the whole file as one line',
    };
  }
  if (!UTF_16.test(text)) return undefined;
  // Bash treats a file as binary if its first line contains a NUL byte.
  return shell.startsWith('bash') && rejectsBinary && /^[^\n]*\0/.test(text)
    ? { construct: 'UTF-16 encoding', effect: 'stops', consequence: 'bash says "cannot execute binary file"' }
    : {
        construct: 'UTF-16 encoding',
        effect: 'misbehaves',
        consequence: 'bash rejects such a file, and dash misreads it',
      };
}
