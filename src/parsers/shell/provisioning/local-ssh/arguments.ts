import { UNKNOWN_PLACEHOLDER } from '../../../../model/located-text.ts';
import type { LocalSshDetail, SshFlagProblem } from '../../../../model/scripts.ts';
import { SSH_VALUE_FLAGS } from '../../../../model/ssh-client.ts';
import { findClosestName } from '../../../../util/spelling.ts';
import type { ShellWord } from '../../index.ts';

type BadFlag = Extract<LocalSshDetail, { code: 'local-ssh-bad-flag' }>;

export interface LocalSshArguments {
  /** The `partialValue` of the last argument given to each flag. */
  flagValues: Map<string, string>;
  destination?: ShellWord;
  remoteCommand: ShellWord[];
  badFlag?: BadFlag;
}

/** Every flag without a value that any OpenSSH version accepts. */
const BOOLEAN_FLAGS = '246afgknqstvxyACGKMNTVXYZ';

/** Options that scripts often set. No other valid option is within `MAX_EDIT_DISTANCE` of any of them. */
export const COMMON_SSH_OPTIONS = [
  'StrictHostKeyChecking',
  'UserKnownHostsFile',
  'ConnectTimeout',
  'ConnectionAttempts',
  'IdentitiesOnly',
  'ServerAliveInterval',
  'PasswordAuthentication',
  'ProxyCommand',
];
const MAX_EDIT_DISTANCE = 3;

function createBadFlag(flag: string, problem: SshFlagProblem, isFatal = true): BadFlag {
  return { code: 'local-ssh-bad-flag', flag, problem, isFatal };
}

function checkOption(option: string): BadFlag | undefined {
  const [, name, rest] = /^\s*([A-Za-z0-9]{1,40})($|[\s=].*)/s.exec(option) ?? [];
  if (!name) return undefined;
  const suggestion = findClosestName(name, COMMON_SSH_OPTIONS, (text) => text.toLowerCase());
  if (suggestion.editDistance > 0 && suggestion.editDistance <= MAX_EDIT_DISTANCE) {
    return { ...createBadFlag(`-o ${name}`, 'misspelled-option'), suggestion: suggestion.name };
  }
  return rest ? undefined : createBadFlag(`-o ${name}`, 'missing-value');
}

function checkFlagValue(letter: string, value: string): BadFlag | undefined {
  if (letter === 'o') return checkOption(value);
  if (letter === 'P' && /^\d+$/.test(value)) return createBadFlag('-P', 'scp-port', false);
  if (letter === 'i' && value.startsWith(' ')) return createBadFlag('-i', 'leading-space', false);
  return undefined;
}

function describeUnknownFlag(partialValue: string, letter: string): BadFlag {
  if (letter === '-') {
    const flag = /^-[A-Za-z]*-[a-z-]{0,30}/.exec(partialValue)?.[0] ?? '--';
    return createBadFlag(flag, 'long-option');
  }
  return createBadFlag(`-${letter}`, 'unknown-flag');
}

/** Checks whether `word` is a variable such as `$OPTIONS` that expands to flags, rather than the destination. */
function isFlagsVariable(word: ShellWord, nextWord: ShellWord | undefined): boolean {
  const isExpansion =
    word.segments.length === 1 && word.partialValue.startsWith(UNKNOWN_PLACEHOLDER) && !word.partialValue.includes('@');
  return (
    isExpansion && nextWord !== undefined && (/opt|arg|flag/i.test(word.text) || /^-|^\S*@/.test(nextWord.partialValue))
  );
}

/** Parses `args` as OpenSSH does: flags may also appear between the destination and the command. */
export function parseLocalSshArguments(args: ShellWord[]): LocalSshArguments {
  const parsed: LocalSshArguments = { flagValues: new Map(), remoteCommand: [] };
  let isDefinite = true;
  let acceptsFlags = true;
  for (let index = 0; index < args.length; index++) {
    const word = args[index] as ShellWord;
    const { partialValue } = word;
    if (acceptsFlags && partialValue === '--') acceptsFlags = false;
    else if (acceptsFlags && /^-./s.test(partialValue)) {
      const letterIndex = partialValue
        .split('')
        .findIndex((letter, position) => position > 0 && !BOOLEAN_FLAGS.includes(letter));
      const letter = partialValue[letterIndex];
      if (!letter) continue;
      if (partialValue.startsWith(UNKNOWN_PLACEHOLDER, letterIndex)) isDefinite = false;
      else if (SSH_VALUE_FLAGS.includes(letter)) {
        const value = partialValue.slice(letterIndex + 1) || (args[++index]?.partialValue ?? '');
        parsed.flagValues.set(letter, value);
        if (isDefinite) parsed.badFlag ??= checkFlagValue(letter, value);
      } else if (isDefinite) return { ...parsed, badFlag: describeUnknownFlag(partialValue, letter) };
    } else if (parsed.destination) return { ...parsed, remoteCommand: args.slice(index) };
    else {
      if (!isFlagsVariable(word, args[index + 1])) parsed.destination = word;
      // The expansion may produce any number of words.
      if (partialValue.startsWith(UNKNOWN_PLACEHOLDER) && !partialValue.includes('@')) isDefinite = false;
    }
  }
  return parsed;
}
