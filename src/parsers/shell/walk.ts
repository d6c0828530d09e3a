import type * as Syntax from 'unbash';
import { getShellParser } from './library.ts';
import { applyShellFlags, DEFAULT_SHELL_OPTIONS } from './options.ts';
import type { ControlFlow, ShellCommand, ShellOptions, ShellRedirect, ShellScript, ShellWord } from './script.ts';
import { getProgramName, toShellRedirect, toShellWord } from './words.ts';
import { findNestedScriptWord, unwrapCommand } from './wrappers.ts';

/** The state that a command inherits from its enclosing constructs. */
export interface WalkContext extends ControlFlow, Pick<ShellCommand, 'redirects' | 'wrappers' | 'parent' | 'source'> {
  /** Shared by the commands of one shell process, so that `set` affects later commands. */
  shell: { options: ShellOptions };
  /** Returns the line number in the outermost script of `offset` in `source`. */
  lineAt(offset: number): number;
}

export interface ScriptWalk {
  commands: ShellCommand[];
  pipelineCount: number;
  locate: ShellCommand['source']['locateLine'];
  /** Called for every node, including those of nested scripts. */
  onNode?: (node: Syntax.SyntaxNode, context: WalkContext) => void;
  parseNestedScript(word: ShellWord, context: WalkContext): ShellScript | undefined;
}

/** Only the innermost redirections are kept: they determine where output goes, and each command stores a copy. */
const MAX_INHERITED_REDIRECTS = 16;

function enterSubshell(context: WalkContext): WalkContext {
  return { ...context, isInSubshell: true, shell: { ...context.shell } };
}

function enterBranch(context: WalkContext): WalkContext {
  return { ...context, isConditional: true, isInBranch: true, isInLocalBranch: true };
}

function visitChildren(node: Syntax.SyntaxNode, walk: ScriptWalk, context: WalkContext): void {
  getShellParser().forEachChild(node, (child) => visitShellNode(child, walk, context));
}

function visitCommand(node: Syntax.Command, walk: ScriptWalk, context: WalkContext): void {
  visitChildren(node, walk, context);
  const { shell } = context;
  const words = (node.name ? [node.name, ...node.args] : []).map(toShellWord);
  const { wrappers, rest } = unwrapCommand(words);
  const line = context.lineAt(node.pos);
  const ownRedirects: ShellRedirect[] = node.redirects.map(toShellRedirect);
  // Fields are copied individually: spreading `context` into a larger object is 20 times slower in V8.
  const command: ShellCommand = {
    isConditional: context.isConditional,
    isInBranch: context.isInBranch,
    isInLocalBranch: context.isInLocalBranch,
    isFailureHandled: context.isFailureHandled,
    isInAndList: context.isInAndList,
    isInLoop: context.isInLoop,
    functionName: context.functionName,
    isBackground: context.isBackground,
    isInSubstitution: context.isInSubstitution,
    isInSubshell: context.isInSubshell,
    pipeline: context.pipeline,
    statementIndex: context.statementIndex,
    parent: context.parent,
    source: context.source,
    errexit: shell.options.errexit,
    pipefail: shell.options.pipefail,
    name: getProgramName(rest[0]),
    program: rest[0],
    args: rest.slice(1),
    wrappers: [...context.wrappers, ...wrappers],
    words,
    assignments: node.prefix
      .filter((item) => item.type === 'Assignment')
      .map(({ name, value }) => ({ name, value: value.type === 'Word' ? toShellWord(value) : undefined })),
    redirects: [...context.redirects.slice(-MAX_INHERITED_REDIRECTS), ...ownRedirects],
    nestedScript: undefined,
    start: node.pos,
    end: node.end,
    line,
    location: walk.locate(line),
  };
  walk.commands.push(command);
  const flags = command.args.map((word) => word.partialValue);
  if (command.name === 'set') shell.options = applyShellFlags(shell.options, flags);
  const script = findNestedScriptWord(command, ownRedirects);
  if (!script) return;
  command.nestedScript = walk.parseNestedScript(script, {
    ...enterSubshell(context),
    shell: { options: applyShellFlags(DEFAULT_SHELL_OPTIONS, flags) },
    wrappers: [
      ...command.wrappers,
      { name: command.name ?? '', options: command.args.filter((word) => word !== script) },
    ],
    redirects: command.redirects.filter((redirect) => redirect.target !== script),
    parent: command,
  });
}

function visitAndOr({ commands, operators }: Syntax.AndOr, walk: ScriptWalk, context: WalkContext): void {
  const firstOrIndex = operators.indexOf('||');
  const lastOrIndex = operators.lastIndexOf('||');
  let isAfterTest = false;
  commands.forEach((command, index) => {
    const isTestCommand = isTest(command);
    const isBranch = isAfterTest || (firstOrIndex >= 0 && index > firstOrIndex);
    visitShellNode(command, walk, {
      ...context,
      isConditional: context.isConditional || index > 0,
      isInBranch: context.isInBranch || isBranch,
      isInLocalBranch: context.isInLocalBranch || isBranch,
      isFailureHandled: context.isFailureHandled || index <= lastOrIndex || (isTestCommand && index < operators.length),
      isInAndList: context.isInAndList || operators[index] === '&&',
    });
    isAfterTest ||= isTestCommand;
  });
}

/** Commands that are run for their exit status, as in `[ -f x ] && …`. */
const TEST_COMMANDS = new Set([
  '[',
  'test',
  'command',
  'which',
  'type',
  'hash',
  'grep',
  'egrep',
  'id',
  'getent',
  'pgrep',
]);

function isTest(node: Syntax.PipelineNode): boolean {
  if (node.type === 'Pipeline') {
    return node.prefixes.some((prefix) => prefix.type === 'Negation') || node.commands.slice(-1).some(isTest);
  }
  if (node.type === 'Command') return TEST_COMMANDS.has(node.name?.value ?? '');
  return node.type === 'TestCommand' || node.type === 'ArithmeticCommand';
}

function visitPipeline({ commands, prefixes }: Syntax.Pipeline, walk: ScriptWalk, context: WalkContext): void {
  const pipelineContext = {
    ...context,
    isFailureHandled: context.isFailureHandled || prefixes.some((prefix) => prefix.type === 'Negation'),
  };
  const id = walk.pipelineCount++;
  const { length } = commands;
  commands.forEach((command, index) => {
    visitShellNode(
      command,
      walk,
      length === 1 ? pipelineContext : { ...enterSubshell(pipelineContext), pipeline: { id, index, length } },
    );
  });
}

function visitClause(node: Syntax.If | Syntax.Elif | Syntax.While, walk: ScriptWalk, context: WalkContext): void {
  getShellParser().forEachChild(node, (child) =>
    visitShellNode(child, walk, child === node.clause ? { ...context, isFailureHandled: true } : enterBranch(context)),
  );
}

function visitSubstitution(node: Syntax.ParsedScript, walk: ScriptWalk, context: WalkContext): void {
  const substitutionContext = { ...enterSubshell(context), isInSubstitution: true, pipeline: undefined, redirects: [] };
  visitChildren(node, walk, substitutionContext);
}

/** Appends the simple commands under `node` to `walk.commands`. */
export function visitShellNode(node: Syntax.SyntaxNode, walk: ScriptWalk, context: WalkContext): void {
  walk.onNode?.(node, context);
  switch (node.type) {
    case 'Command':
      visitCommand(node, walk, context);
      break;
    case 'AndOr':
      visitAndOr(node, walk, context);
      break;
    case 'Pipeline':
      visitPipeline(node, walk, context);
      break;
    case 'If':
    case 'Elif':
      visitClause(node, walk, context);
      break;
    case 'While':
      visitClause(node, walk, { ...context, isInLoop: true });
      break;
    case 'CommandExpansion':
    case 'ArithmeticCommandExpansion':
    case 'ProcessSubstitution': {
      const { script } = node;
      if (!script) break;
      // A backtick substitution that contains escapes is parsed from a separate source text.
      const line = context.lineAt(node.pos);
      const sourceOverride = script.source !== undefined && {
        source: { text: script.source, locateLine: () => walk.locate(line) },
        lineAt: () => line,
      };
      visitSubstitution(script, walk, { ...context, ...sourceOverride });
      break;
    }
    case 'Redirected':
      for (const redirect of node.redirects) visitShellNode(redirect, walk, context);
      visitShellNode(node.command, walk, {
        ...context,
        redirects: [...context.redirects.slice(-MAX_INHERITED_REDIRECTS), ...node.redirects.map(toShellRedirect)],
      });
      break;
    default:
      visitChildren(node, walk, getChildContext(node, context));
  }
}

function getChildContext(node: Syntax.SyntaxNode, context: WalkContext): WalkContext {
  switch (node.type) {
    case 'Statement':
      return node.background ? { ...enterSubshell(context), isBackground: true } : context;
    case 'Subshell':
    // Shells treat an expansion error in a here-document like an error in a subshell.
    case 'HereDocBody':
      return enterSubshell(context);
    case 'Function':
      return {
        ...enterBranch(context),
        isInLocalBranch: context.isInLocalBranch,
        functionName: node.name.value,
        shell: { ...context.shell },
      };
    case 'For':
    case 'ArithmeticFor':
    case 'Select':
      return { ...enterBranch(context), isInLoop: true };
    case 'CaseItem':
    case 'Default':
      return enterBranch(context);
    default:
      return context;
  }
}
