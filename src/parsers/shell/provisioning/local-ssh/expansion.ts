import { dirname, join, resolve } from 'node:path';
import { createLocatedText, UNKNOWN_PLACEHOLDER } from '../../../../model/located-text.ts';
import { parseShell, type ShellWord, type WordSegment } from '../../index.ts';

/** In characters. Bounds a value that repeated assignments double. */
const MAX_VALUE_LENGTH = 256 * 1024;
/** Separates the elements of an array in its variable's value. */
const ELEMENT_SEPARATOR = '\n';
const DEFAULT_EXPANSION = /^\$\{\w+:?[-=](["']?)([^$`"']*)\1\}$/;
const PLAIN_EXPANSION = /^\$(\w+|[@*]|\{(\w+|[@*])(\[[@*]\]|:?\?[^}]*)?\})$/;
/** Reads one key of the `query` that an `external` data source writes to stdin. */
const QUERY_SUBSTITUTION = /\bjq (?:-\w+ )*["']?\.(\w+)["']?\s*(?:<<<\s*\S+\s*)?[)`]$/;

/** Matches `$(dirname "$0")`, and the same inside `$(cd … && pwd)`. It captures a suffix such as `/..`. */
const SCRIPT_DIRECTORY = /\bdirname [^)]{0,30}\$\{?(?:0|BASH_SOURCE)[^)]{0,10}\)+"?((?:\/[\w.-]+)*)/;

/** Matches `$(realpath FILE)` and `$(readlink -f FILE)` with a literal path. */
const ABSOLUTE_PATH_SUBSTITUTION = /^(?:\$\(|`)(?:realpath|readlink -f) (["']?)([\w./][\w./-]*)\1[)`]$/;

/** The state of one shell process. An unknown part of a value is a placeholder. */
export interface ShellState {
  variables: Map<string, string>;
  exportedNames: Set<string>;
  /** `$0`, `$1` and so on. */
  parameters: string[];
  /** An absolute path. */
  cwd: string;
  previousCwd?: string;
  query?: ReadonlyMap<string, string>;
}

function expandSegment({ kind, value, start, end }: WordSegment, source: string, state: ShellState): string {
  if (kind === 'text') return value;
  const expansion = source.slice(start, end);
  if (/^(\$\(pwd\)|`pwd`|\$PWD|\$\{PWD\})$/.test(expansion)) return state.cwd;
  const scriptDirectory = kind === 'substitution' && SCRIPT_DIRECTORY.exec(expansion);
  if (scriptDirectory) return join(dirname(state.parameters[0] ?? UNKNOWN_PLACEHOLDER), scriptDirectory[1] ?? '');
  const path = ABSOLUTE_PATH_SUBSTITUTION.exec(expansion)?.[2];
  if (path) return resolve(state.cwd, path);
  if (kind !== 'variable')
    return state.query?.get(QUERY_SUBSTITUTION.exec(expansion)?.[1] ?? '') ?? UNKNOWN_PLACEHOLDER;
  if (value === '@' || value === '*') return state.parameters.slice(1).join(' ');
  const isParameter = /^\d+$/.test(value);
  const currentValue = isParameter ? (state.parameters[Number(value)] ?? '') : state.variables.get(value);
  if (PLAIN_EXPANSION.test(expansion)) return currentValue ?? UNKNOWN_PLACEHOLDER;
  const defaultValue = DEFAULT_EXPANSION.exec(expansion)?.[2];
  // The caller's environment may set a variable that the configuration does not.
  if (defaultValue === undefined || currentValue === undefined) return UNKNOWN_PLACEHOLDER;
  return currentValue || defaultValue;
}

/** Expands `word` without field splitting, as in an assignment. `source` is the text that its offsets refer to. */
export function expandText(word: ShellWord, source: string, state: ShellState): string {
  const text = word.segments.map((segment) => expandSegment(segment, source, state)).join('');
  return text.length > MAX_VALUE_LENGTH ? UNKNOWN_PLACEHOLDER : text;
}

/** Expands `word` into the arguments that a program receives. Globs and `~` are not expanded. */
export function expandFields(word: ShellWord, source: string, state: ShellState): string[] {
  if (/^"\$(@|\{@\})"$/.test(word.text)) return state.parameters.slice(1);
  const fields = [''];
  for (const segment of word.segments) {
    const text = expandSegment(segment, source, state);
    const isArray = segment.kind === 'variable' && source.slice(segment.start, segment.end).endsWith('[@]}');
    const isUnquoted = segment.kind !== 'text' && segment.quoting === 'none';
    const separator = isUnquoted ? /\s+/ : isArray && ELEMENT_SEPARATOR;
    const [firstField = '', ...otherFields] = separator ? text.split(separator) : [text];
    fields[fields.length - 1] += firstField;
    for (const field of otherFields) fields.push(field);
  }
  const isQuoted = word.segments.some(({ quoting }) => quoting !== 'none');
  return isQuoted && fields.length === 1 ? fields : fields.filter(Boolean);
}

/** Expands `list`, the text between the parentheses of an array assignment, and appends it to `previousValue`. */
export function expandArray(list: string, previousValue: string, state: ShellState): string {
  // As a command's arguments, the elements must be on one line and without comments.
  const text = `: ${list.replace(/(^|\s)#[^\n]*/g, '$1').replace(/\\?\r?\n/g, ' ')}`;
  const { isParsed, commands } = parseShell(createLocatedText(text, ''));
  const command = isParsed && commands.find(({ name }) => name === ':');
  if (!command) return UNKNOWN_PLACEHOLDER;
  const elements = command.args.flatMap((word) => expandFields(word, command.source.text, state));
  const value = [...(previousValue ? [previousValue] : []), ...elements].join(ELEMENT_SEPARATOR);
  return value.length > MAX_VALUE_LENGTH ? UNKNOWN_PLACEHOLDER : value;
}
