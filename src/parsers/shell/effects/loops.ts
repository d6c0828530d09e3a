import type * as Syntax from 'unbash';
import { walkScript } from '../parse.ts';
import type { ControlFlow, ShellCommand, ShellScript } from '../script.ts';
import { toShellWord } from '../words.ts';

/** Each command is compared with every loop, so later loops are not unrolled. */
const MAX_LOOPS = 100;
/** In characters. Bounds the text that unrolling adds to one script. */
const MAX_UNROLLED_LENGTH = 64 * 1024;
/** A word that is not subject to globbing or brace expansion, and stays one word when it is expanded. */
const LITERAL_WORD = /^[\w./:,@=+-]+$/;
/** Stays unexpanded as the only value of its loop, because path analysis reads it as every home directory. */
const HOME_GLOB = /^\/home\/\*[\w./]*$/;

type BranchFlags = Pick<ControlFlow, 'isConditional' | 'isInBranch' | 'isInLocalBranch'>;

const SKIPPABLE: BranchFlags = { isConditional: true, isInBranch: true, isInLocalBranch: true };

/** A `for` loop over literal words. */
interface LiteralLoop {
  node: Syntax.For;
  sourceText: string;
  values: string[];
  /** The control flow of the top-level statements of the body. */
  context: BranchFlags;
}

interface WordList {
  words: string[];
  isArray: boolean;
}

/** One execution of a command. */
export interface UnrolledCommand {
  command: ShellCommand;
  /** The values of the enclosing loops' variables, by name. */
  bindings?: ReadonlyMap<string, string>;
}

/** Maps each variable whose only assignment is a quoted list or an array to the words of that list. */
function findLiteralLists(text: string): Map<string, WordList> {
  const occurrences = Map.groupBy(text.replace(/\$\{?\w+/g, '').match(/\w+/g) ?? [], (word) => word);
  const lists = new Map<string, WordList>();
  for (const [, name = '', value = ''] of text.matchAll(/^(\w+)=("[^"]{1,500}"|'[^']{1,500}'|\([^()]{1,500}\))$/gm)) {
    const words = value.slice(1, -1).trim().split(/\s+/);
    const isArray = value.startsWith('(');
    if (occurrences.get(name)?.length === 1)
      lists.set(name, { isArray, words: isArray ? words.map((word) => word.replace(/^(["'])(.*)\1$/, '$2')) : words });
  }
  return lists;
}

/** Returns the values of a `word` in a loop's word list. An unknown value is an empty string. */
function expandListWord(word: Syntax.Word, lists: Map<string, WordList>): string[] {
  const [, stringName, arrayName] = /^\$\{?(\w+)\}?$|^"?\$\{(\w+)\[@\]\}"?$/.exec(word.text) ?? [];
  const list = lists.get(stringName ?? arrayName ?? '');
  return list?.isArray === (arrayName !== undefined) ? list.words : [toShellWord(word).value ?? ''];
}

function findLiteralLoops(script: ShellScript): LiteralLoop[] {
  const loops: LiteralLoop[] = [];
  if (!script.commands.some(({ isInLoop }) => isInLoop)) return loops;
  const lists = findLiteralLists(script.source.text);
  walkScript(script, (node, context) => {
    if (node.type !== 'For' || loops.length >= MAX_LOOPS || !/^\w+$/.test(node.name.value)) return;
    const values = (node.wordlist ?? []).flatMap((word) => expandListWord(word, lists));
    const sourceText = context.source.text;
    const isReassigned = new RegExp(`\\b${node.name.value}\\+?=|\\bread\\b`).test(
      sourceText.slice(node.body.pos, node.body.end),
    );
    if (
      values.length === 0 ||
      !values.every((value) => LITERAL_WORD.test(value) || HOME_GLOB.test(value)) ||
      isReassigned
    )
      return;
    const outerLoop = loops.find((loop) => loop.node.body.commands.some(({ command }) => command === node));
    const canSkip = /\b(break|continue)\b/.test(sourceText.slice(node.body.pos, node.body.end));
    const outerContext = (outerLoop ?? { context }).context;
    loops.push({ node, sourceText, values, context: canSkip ? SKIPPABLE : outerContext });
  });
  return loops;
}

function isInRange(command: ShellCommand, sourceText: string, range: { pos: number; end: number }): boolean {
  if (command.start >= range.pos && command.start < range.end && command.source.text === sourceText) return true;
  return command.parent !== undefined && isInRange(command.parent, sourceText, range);
}

/** Gives the top-level commands of the loop's `body` the control flow in `context`. */
function inheritControlFlow(body: ShellCommand[], { node, sourceText, context }: LiteralLoop): ShellCommand[] {
  const { isConditional, isInBranch, isInLocalBranch } = context;
  const statements = node.body.commands.filter(({ command }) => /^(Command|Pipeline)$/.test(command.type));
  return body.map((command) =>
    !command.parent && statements.some((statement) => isInRange(command, sourceText, statement))
      ? { ...command, isConditional, isInBranch, isInLocalBranch }
      : command,
  );
}

function getUnrolledLength({ node, values }: LiteralLoop): number {
  return (node.end - node.pos) * values.length;
}

/** Lists the commands of `script`, with the body of each loop over literal words repeated for each word. */
export function unrollLoops(script: ShellScript): UnrolledCommand[] {
  const result: UnrolledCommand[] = [];
  let remainingLength = MAX_UNROLLED_LENGTH;
  const appendCommands = (commands: ShellCommand[], loops: LiteralLoop[], bindings?: Map<string, string>): void => {
    const commandsByLoop = Map.groupBy(
      commands,
      (command) => loops.find(({ sourceText, node }) => isInRange(command, sourceText, node.body)) ?? command,
    );
    for (const [loop, body] of commandsByLoop) {
      if (!('values' in loop) || getUnrolledLength(loop) > remainingLength) {
        for (const command of body) result.push({ command, bindings });
        continue;
      }
      remainingLength -= getUnrolledLength(loop);
      const iteration = inheritControlFlow(body, loop);
      const otherLoops = loops.filter((candidate) => candidate !== loop);
      for (const value of loop.values)
        appendCommands(iteration, otherLoops, new Map(bindings).set(loop.node.name.value, value));
    }
  };
  appendCommands(script.commands, findLiteralLoops(script));
  return result;
}
