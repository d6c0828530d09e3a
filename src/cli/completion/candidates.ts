import type { Command, Option } from 'commander';
import { listFindingCodes } from '../../reporters/finding-pages.ts';
import { escapeUnprintable } from '../../util/text.ts';
import { SCENARIO_DESCRIPTIONS } from '../demo/scenario-names.ts';

type Candidate = readonly [word: string, description?: string];
type Completions = Candidate[] | 'files' | 'folders';

/** The completer for each value placeholder in the help text, such as `file` for `--save <file>`. */
const VALUE_COMPLETERS: Record<string, (prefix: string) => Completions | Promise<Completions>> = {
  file: () => 'files',
  path: () => 'files',
  directory: () => 'folders',
  scenario: () => Object.entries(SCENARIO_DESCRIPTIONS),
  code: () => toCandidates(listFindingCodes()),
  codes: (prefix) => toCandidates(listFindingCodes().map((code) => prefix.replace(/[^,]*$/, code))),
  profile: async () =>
    toCandidates(await (await import('../../actions/list-instances.ts')).listProfileNames(process.env)),
};

function toCandidates(words: readonly string[]): Candidate[] {
  return words.map((word) => [word]);
}

async function completeValue(prefix: string, name = '', choices: readonly string[] = []): Promise<Completions> {
  return (await VALUE_COMPLETERS[name]?.(prefix)) ?? toCandidates(choices);
}

/** Finds the option that `word` names, if it takes the next word as its value. */
function findValueOption(command: Command, word: string): Option | undefined {
  return command.options.find(({ long, short, required }) => required && (word === long || word === short));
}

async function findCompletions(program: Command, previousWords: string[], currentWord: string): Promise<Completions> {
  // The words after `--` belong to another command.
  if (previousWords.includes('--')) return 'files';
  let command = program;
  let pendingOption: Option | undefined;
  let position = 0;
  for (const word of previousWords) {
    const subcommand = position === 0 ? command.commands.find((child) => child.name() === word) : undefined;
    if (pendingOption) pendingOption = undefined;
    else if (/^-./.test(word)) pendingOption = findValueOption(command, word);
    else if (subcommand) command = subcommand;
    else position++;
  }
  if (pendingOption)
    return completeValue(currentWord, /<(.+?)>/.exec(pendingOption.flags)?.[1], pendingOption.argChoices);
  const help = command.createHelp();
  if (currentWord.startsWith('-')) {
    return help
      .visibleOptions(command)
      .flatMap(({ long, description }): Candidate[] => (long ? [[long, description]] : []));
  }
  if (position === 0 && command.commands.length > 0) {
    return help.visibleCommands(command).map((child) => [child.name(), child.description()]);
  }
  const argument = command.registeredArguments[position];
  return completeValue(currentWord, argument?.name(), argument?.argChoices);
}

/** Splits `--flag=value` into two words. Bash passes it as three words, or as two while the value is empty. */
function splitFlagValues(words: string[]): string[] {
  const splitWords = words.flatMap((word) => /^(--[^=]+)=(.*)$/s.exec(word)?.slice(1) ?? [word]);
  if (splitWords.at(-1) === '=') splitWords.push('');
  return splitWords.filter((word) => word !== '=');
}

/** Builds the response to a completion script. The last of `words` is the one being completed. */
export async function formatCompletions(program: Command, words: string[]): Promise<string> {
  const previousWords = splitFlagValues(words);
  const currentWord = previousWords.pop() ?? '';
  const completions = await findCompletions(program, previousWords, currentWord);
  if (typeof completions === 'string') return `${completions}\n`;
  const lines = completions
    .filter(([word]) => word.startsWith(currentWord) && word === escapeUnprintable(word))
    .map((parts) => `${parts.join('\t')}\n`);
  return `words\n${lines.join('')}`;
}
