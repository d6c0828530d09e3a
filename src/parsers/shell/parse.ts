import type { ParsedScript, SyntaxNode } from 'unbash';
import type { LocatedText } from '../../model/located-text.ts';
import { memoizeByObject } from '../../util/collections.ts';
import { hasInvalidEncoding } from '../../util/decode.ts';
import { getShellParser } from './library.ts';
import { applyShellFlags, DEFAULT_SHELL_OPTIONS } from './options.ts';
import type { ShellCommand, ShellScript, ShellWord } from './script.ts';
import { createLineFinder, normalizeCrlf, parseShebang } from './source.ts';
import { type ScriptWalk, visitShellNode, type WalkContext } from './walk.ts';
import { SHELLS } from './wrappers.ts';

/** In characters. A larger script is usually an installer with an embedded payload, and is not parsed. */
export const MAX_SCRIPT_LENGTH = 256 * 1024;
/** Maximum syntax tree depth, which prevents stack overflow in recursive traversals. */
const MAX_DEPTH = 200;
/** Maximum nesting of `sh -c`. Each level parses its text again. */
const MAX_NESTED_SCRIPTS = 4;

function isValidTree(node: SyntaxNode, depth: number): boolean {
  if (depth > MAX_DEPTH || (node.type === 'Script' && node.errors?.length)) return false;
  let isValid = true;
  getShellParser().forEachChild(node, (child) => {
    isValid &&= isValidTree(child, depth + 1);
  });
  return isValid;
}

/** Checks the nesting depth before parsing, because the parser rescans the content of `$(` at each level. */
function exceedsParenthesisDepth(text: string): boolean {
  let depth = 0;
  for (const [bracket] of text.matchAll(/[()]/g)) {
    depth = bracket === '(' ? depth + 1 : Math.max(0, depth - 1);
    if (depth > MAX_DEPTH) return true;
  }
  return false;
}

/**
 * Parses `text` into a tree that may contain errors. Returns `undefined` if it is too long, binary or nested too
 * deeply.
 */
export function parseUncheckedShellTree(text: string): ParsedScript | undefined {
  return text.length > MAX_SCRIPT_LENGTH || hasInvalidEncoding(text) || exceedsParenthesisDepth(text)
    ? undefined
    : getShellParser().parse(text);
}

export function parseShellTree(text: string): ParsedScript | undefined {
  const tree = parseUncheckedShellTree(text);
  return tree && isValidTree(tree, 0) ? tree : undefined;
}

function createScript(source: LocatedText, tree: ParsedScript | undefined): ShellScript {
  return {
    isParsed: tree !== undefined,
    shebang: undefined,
    commands: [],
    statementCount: tree?.commands.length ?? 0,
    source,
    crlfLines: [],
    getLineNumber: createLineFinder(source.text),
    tree,
  };
}

function parseNestedScript(word: ShellWord, context: WalkContext, walk: ScriptWalk): ShellScript | undefined {
  let depth = 0;
  for (let parent = context.parent; parent; parent = parent.parent) depth++;
  if (depth > MAX_NESTED_SCRIPTS) return undefined;
  const [firstLine, lastLine] = [context.lineAt(word.start), context.lineAt(word.end)];
  const toOuterLine = (line: number): number => Math.min(firstLine + line - 1, lastLine);
  const source: LocatedText = { text: word.partialValue, locateLine: (line) => walk.locate(toOuterLine(line)) };
  const script = createScript(source, parseShellTree(source.text));
  const startIndex = walk.commands.length;
  const nestedContext = {
    ...context,
    source,
    lineAt: (offset: number): number => toOuterLine(script.getLineNumber(offset)),
  };
  for (const statement of script.tree?.commands ?? []) visitShellNode(statement, walk, nestedContext);
  return { ...script, commands: walk.commands.slice(startIndex) };
}

/** Lists the commands in the syntax tree of `script`, and calls `onNode` for every node. */
export function walkScript(script: ShellScript, onNode?: ScriptWalk['onNode']): ShellCommand[] {
  const { source, shebang } = script;
  const walk: ScriptWalk = {
    commands: [],
    pipelineCount: 0,
    locate: (line) => source.locateLine(line),
    onNode,
    parseNestedScript: (word, context) => parseNestedScript(word, context, walk),
  };
  const shell = { options: applyShellFlags(DEFAULT_SHELL_OPTIONS, shebang?.args ?? []) };
  script.tree?.commands.forEach((node, statementIndex) => {
    visitShellNode(node, walk, {
      isConditional: false,
      isInBranch: false,
      isInLocalBranch: false,
      isFailureHandled: false,
      isInAndList: false,
      isInLoop: false,
      functionName: undefined,
      isBackground: false,
      isInSubstitution: false,
      isInSubshell: false,
      pipeline: undefined,
      statementIndex,
      redirects: [],
      wrappers: [],
      parent: undefined,
      source,
      shell,
      lineAt: script.getLineNumber,
    });
  });
  return walk.commands;
}

/** Parses a shell script, memoized per `text` object. Requires `loadShellParser()`. */
export const parseShell = memoizeByObject((text: LocatedText): ShellScript => {
  const { source, crlfLines } = normalizeCrlf(text);
  const shebang = parseShebang(source.text);
  const isShell = !shebang || SHELLS.has(shebang.program);
  const script = { ...createScript(source, isShell ? parseShellTree(source.text) : undefined), shebang, crlfLines };
  return { ...script, commands: walkScript(script) };
});
