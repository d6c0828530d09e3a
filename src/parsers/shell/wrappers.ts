import type { CommandWrapper, ShellCommand, ShellRedirect, ShellWord } from './script.ts';
import { findHeredoc, getProgramName, parseShellAssignment } from './words.ts';

interface WrapperSyntax {
  /** The short flags that take a value. */
  valueFlags?: string;
  longValueFlags?: string[];
  /** The short flags with which the wrapper does not execute its operands. */
  nonExecutingFlags?: string;
  /** The number of operands before the wrapped command. */
  operandCount?: number;
  takesAssignments?: boolean;
}

const WRAPPERS = new Map<string, WrapperSyntax>([
  [
    'sudo',
    {
      valueFlags: 'CDRTUghprtu',
      longValueFlags: ['user', 'group', 'chdir', 'prompt', 'host', 'role', 'type'],
      nonExecutingFlags: 'elvV',
      takesAssignments: true,
    },
  ],
  ['doas', { valueFlags: 'uC' }],
  ['env', { valueFlags: 'uC', longValueFlags: ['unset', 'chdir'], nonExecutingFlags: 'S', takesAssignments: true }],
  ['nohup', {}],
  ['setsid', {}],
  ['exec', { valueFlags: 'a' }],
  ['command', { nonExecutingFlags: 'vV' }],
  ['time', { valueFlags: 'fo' }],
  ['nice', { valueFlags: 'n', longValueFlags: ['adjustment'] }],
  ['stdbuf', { valueFlags: 'ioe' }],
  ['timeout', { valueFlags: 'sk', longValueFlags: ['signal', 'kill-after'], operandCount: 1 }],
  ['sshpass', { valueFlags: 'pfdP' }],
]);

export const SHELLS = new Set(['sh', 'bash', 'dash', 'ash', 'ksh']);

/** Returns the index of the wrapped command in `words`, whose first element is the wrapper's name. */
function findWrappedCommandIndex(words: ShellWord[], syntax: WrapperSyntax): number | undefined {
  let remainingOperands = syntax.operandCount ?? 0;
  let takesValue = false;
  for (const [index, word] of words.entries()) {
    if (index === 0 || takesValue) {
      takesValue = false;
    } else if (word.partialValue.startsWith('--')) {
      takesValue = syntax.longValueFlags?.includes(word.partialValue.slice(2)) ?? false;
    } else if (word.partialValue.startsWith('-')) {
      const letters = [...word.partialValue.slice(1)];
      const valueFlagIndex = letters.findIndex((letter) => syntax.valueFlags?.includes(letter));
      const flags = valueFlagIndex < 0 ? letters : letters.slice(0, valueFlagIndex);
      if (flags.some((letter) => syntax.nonExecutingFlags?.includes(letter))) return undefined;
      takesValue = valueFlagIndex >= 0 && valueFlagIndex === letters.length - 1;
    } else if (!(syntax.takesAssignments && parseShellAssignment(word)) && remainingOperands-- === 0) {
      return index;
    }
  }
  return undefined;
}

/** Bounds the cost of a line that contains only wrappers. Real commands have far fewer. */
const MAX_WRAPPERS = 16;

export function unwrapCommand(words: ShellWord[]): { wrappers: CommandWrapper[]; rest: ShellWord[] } {
  const wrappers: CommandWrapper[] = [];
  let rest = words;
  while (wrappers.length < MAX_WRAPPERS) {
    const name = getProgramName(rest[0]) ?? '';
    const syntax = WRAPPERS.get(name);
    const index = syntax && findWrappedCommandIndex(rest, syntax);
    if (index === undefined) break;
    wrappers.push({ name, options: rest.slice(1, index) });
    rest = rest.slice(index);
  }
  return { wrappers, rest };
}

/** Returns a shell's `args` from the first operand on: the script and its arguments. */
export function listShellOperands(args: ShellWord[]): ShellWord[] {
  const firstOperandIndex = args.findIndex(
    (word, index) => !/^[-+]/.test(word.partialValue) && !/^[-+][a-z]*[oO]$/.test(args[index - 1]?.partialValue ?? ''),
  );
  return firstOperandIndex < 0 ? [] : args.slice(firstOperandIndex);
}

/** Returns the word that contains the script passed to a shell or `su`, as an argument or on stdin. */
export function findNestedScriptWord(
  { name = '', args }: ShellCommand,
  redirects: ShellRedirect[],
): ShellWord | undefined {
  const input = findHeredoc(redirects);
  if (name === 'su' || name === 'runuser') {
    const flagIndex = args.findIndex((word) => /^(-[lmp]*c|--command)$/.test(word.partialValue));
    return flagIndex < 0 ? input : args[flagIndex + 1];
  }
  if (name === 'sudo') return args.some((word) => /^-[A-Za-z]*[is]/.test(word.partialValue)) ? input : undefined;
  if (!SHELLS.has(name)) return undefined;
  const operands = listShellOperands(args);
  const flags = args.slice(0, args.length - operands.length);
  const hasFlag = (letter: string): boolean =>
    flags.some(({ partialValue }) => /^-[a-zA-Z]+$/.test(partialValue) && partialValue.includes(letter));
  if (hasFlag('c')) return operands[0];
  return operands.length === 0 || hasFlag('s') ? input : undefined;
}
