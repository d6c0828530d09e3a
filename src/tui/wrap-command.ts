import { measureMaxWidth } from '../reporters/line.ts';

const COMMAND_PATTERN = /^(\w+=\$\()?(aws|ssh|sshwhy) /;
const SHELL_WORD_PATTERN = /(?:'[^']*'|"(?:\\.|[^"\\])*"|\\.|\S)+/g;

function splitCommand(command: string, width: number): string[] {
  const words = command.match(SHELL_WORD_PATTERN) ?? [];
  if (!COMMAND_PATTERN.test(command) || words.some((word) => word.startsWith('#'))) return [command];
  const options: string[] = [];
  for (const word of words)
    options.push(word.startsWith('-') || options.length === 0 ? word : `${options.pop()} ${word}`);
  const rows: string[] = [];
  for (const option of options) {
    const fits = rows.length > 0 && measureMaxWidth([`${rows.at(-1)} ${option} \\`]) <= width;
    rows.push(fits ? `${rows.pop()} ${option}` : option);
  }
  return rows;
}

/** Wraps each command in `snippet` to `width` with line continuations, so that it still runs when copied by mouse. */
export function wrapCommands(snippet: string, width: number): string {
  if (snippet.includes('<<')) return snippet;
  return snippet.replace(/.+/g, (command) => splitCommand(command, width).join(' \\\n'));
}
