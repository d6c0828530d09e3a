import { type LocatedText, UNKNOWN_PLACEHOLDER } from '../../../../model/located-text.ts';
import type { ScriptIssue } from '../../../../model/scripts.ts';
import {
  listCommandWords,
  parseShell,
  parseShellAssignment,
  type Quoting,
  type ShellCommand,
  type ShellWord,
} from '../../index.ts';
import { isCommandFailureFatal, type ScriptRun } from '../runs.ts';
import type { SecretAlphabetLookup } from '../steps.ts';

type Insertion = NonNullable<LocatedText['interpolations']>[number];

const FREE_FORM_SECRET = /(pass(word|wd|phrase)?|pwd)$/i;
/** Other expressions, such as `join(" ", …)`, deliberately generate shell syntax or quote the value themselves. */
const PLAIN_REFERENCE = /^[\w.-]+(\[[^\]]*\][\w.-]*)*$/;
const SHELL_FRAGMENT_NAME = /(s|list|cmd|command|script|opt|option|flag|arg|extra|env|line|content|rendered)$/i;
const SPECIAL_BY_QUOTING: Record<Quoting, RegExp> = {
  none: /[\s;&|<>()$`"'\\]/,
  double: /[$`"]/,
  heredoc: /[$`]/,
  single: /'/,
};
const SPACE = 'a space';
const SPECIAL_CHARACTERS = 'a special character';

/** Replaces each interpolated value with a placeholder, so that the script parses as its author intended. */
function maskInsertions({ text, interpolations = [], locateLine }: LocatedText): {
  source: LocatedText;
  holes: [number, Insertion][];
} {
  let maskedText = '';
  let copiedOffset = 0;
  const placeholders: [number, Insertion][] = [];
  for (const insertion of interpolations.toSorted((left, right) => left.start - right.start)) {
    if (insertion.start < copiedOffset) continue;
    maskedText += text.slice(copiedOffset, insertion.start);
    placeholders.push([maskedText.length, insertion]);
    maskedText += UNKNOWN_PLACEHOLDER;
    copiedOffset = insertion.end;
  }
  return { source: { text: maskedText + text.slice(copiedOffset), locateLine }, holes: placeholders };
}

function findQuotingHazard(
  value: string,
  expression: string,
  quoting: Quoting,
  command: ShellCommand,
  word: ShellWord,
): string | undefined {
  if (!SPECIAL_BY_QUOTING[quoting].test(value)) return undefined;
  if (FREE_FORM_SECRET.test(expression)) return SPECIAL_CHARACTERS;
  if (SHELL_FRAGMENT_NAME.test(expression) || value.includes('\n')) return undefined;
  const quotes: Record<Quoting, string[]> = { none: ["'", '"'], single: ["'"], double: ['"'], heredoc: [] };
  if (quotes[quoting].some((quote) => value.split(quote).length % 2 === 0)) return 'an unmatched quote';
  if (quoting !== 'none' || /["'$`]/.test(value)) return undefined;
  if (/\w[&;]\w|(^|[\w ])\(.*\)/.test(value)) return SPECIAL_CHARACTERS;
  const isAssigned =
    command.assignments.some((assignment) => assignment.value === word) ||
    parseShellAssignment(word) ||
    /^--[\w-]+=/.test(word.partialValue);
  const isScriptArgument = [command.program, command.args[0]].some((candidate) =>
    candidate?.partialValue.endsWith('.sh'),
  );
  return /\S\s+\S/.test(value) && !value.startsWith('-') && (isAssigned || isScriptArgument) ? SPACE : undefined;
}

export function findUnquotedValues(run: ScriptRun, getAlphabet: SecretAlphabetLookup): ScriptIssue[] {
  const { script } = run;
  const { source, holes: placeholders } = maskInsertions(script.source);
  const isCandidate = ([, { start, end, expression }]: [number, Insertion]): boolean => {
    const value = script.source.text.slice(start, end);
    return PLAIN_REFERENCE.test(expression) && (value === UNKNOWN_PLACEHOLDER || SPECIAL_BY_QUOTING.none.test(value));
  };
  const candidates = placeholders.filter(isCandidate);
  if (candidates.length === 0) return [];
  const maskedScript = parseShell(source);
  const words = maskedScript.commands
    .filter((command) => command.source === maskedScript.source)
    .flatMap((command) => listCommandWords(command).map((word) => ({ command, word })));
  return candidates.flatMap(([offset, { start, end, expression }]): ScriptIssue[] => {
    const containsOffset = (span: { start: number; end: number }): boolean => span.start <= offset && offset < span.end;
    const { command, word } = words.find((entry) => containsOffset(entry.word)) ?? {};
    const segment = word?.segments.find(containsOffset);
    if (!command || !word || segment?.kind !== 'text' || word === command.program) return [];
    const isInHeredoc = command.redirects.some(({ operator, target }) => target === word && /^<<-?$/.test(operator));
    if (isInHeredoc && segment.quoting === 'single') return [];
    const value = script.source.text.slice(start, end);
    const isKnown = value !== UNKNOWN_PLACEHOLDER;
    const possibleCharacters = getAlphabet(expression) ?? (FREE_FORM_SECRET.test(expression) ? ';' : '');
    const unknownHazard = SPECIAL_BY_QUOTING[segment.quoting].test(possibleCharacters) ? SPECIAL_CHARACTERS : undefined;
    const hazard = isKnown ? findQuotingHazard(value, expression, segment.quoting, command, word) : unknownHazard;
    if (!hazard) return [];
    const location = script.source.locateLine(script.getLineNumber(start));
    // In `NAME=two words`, the second word is run as a command.
    const runsSecondWord =
      hazard === SPACE && !command.program && isCommandFailureFatal({ ...run, script: maskedScript }, command);
    const causesSyntaxError = isKnown && !script.isParsed && run.isFailureFatal;
    const isFatal = runsSecondWord || causesSyntaxError;
    return [{ code: 'script-unquoted-value', expression, hazard, isKnown, location, isFatal }];
  });
}
