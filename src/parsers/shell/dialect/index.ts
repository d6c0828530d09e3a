import type { DialectIssue, ShellConstruct, ShellDialect } from '../../../model/shell-dialect.ts';
import { memoizeByObject } from '../../../util/collections.ts';
import { parseShell, walkScript } from '../parse.ts';
import type { ScriptInvocation, ShellCommand, ShellScript } from '../script.ts';
import { listAliasUses } from './aliases.ts';
import { findCommandBashism, findSyntaxBashism } from './bashisms.ts';
import { findCrlfIssue } from './crlf.ts';
import { findEncodingIssue } from './encoding.ts';
import { findBadSubstitution, findTemplateSyntax } from './substitutions.ts';
import { findBuiltinUnderSudo, findShebangIssue, findShellSyntaxError, findUnterminatedHeredoc } from './syntax.ts';

/** The position of a construct in the script and its control flow. */
type ConstructPosition = Pick<
  ShellCommand,
  'line' | 'errexit' | 'parent' | 'statementIndex' | 'isInBranch' | 'isFailureHandled' | 'isInAndList' | 'isInSubshell'
>;

/** The function names and potentially problematic constructs of a script, independent of the shell that runs it. */
interface SyntaxScan {
  functions: Set<string>;
  occurrences: {
    position: ConstructPosition;
    substitution?: string;
    bashism?: ShellConstruct;
    template?: ShellConstruct;
    syntax?: ShellConstruct;
  }[];
}

const scanSyntax = memoizeByObject((script: ShellScript): SyntaxScan => {
  const scan: SyntaxScan = { functions: new Set(), occurrences: [] };
  walkScript(
    script,
    (
      node,
      { source, shell, lineAt, parent, statementIndex, isInBranch, isFailureHandled, isInAndList, isInSubshell },
    ) => {
      if (node.type === 'Function') scan.functions.add(node.name.value);
      const substitution = findBadSubstitution(node);
      const bashism = substitution ? undefined : findSyntaxBashism(node, source.text);
      const [template, syntax] = [findTemplateSyntax(node, source.text), findUnterminatedHeredoc(node)];
      if (!substitution && !bashism && !template && !syntax) return;
      const { errexit } = shell.options;
      const position = {
        line: lineAt(node.pos),
        errexit,
        parent,
        statementIndex,
        isInBranch,
        isFailureHandled,
        isInAndList,
        isInSubshell,
      };
      scan.occurrences.push({ position, substitution, bashism, template, syntax });
    },
  );
  return scan;
});

/**
 * Returns the shell that the script's shebang selects. `systemShell` is /bin/sh, which also runs a script without a
 * shebang.
 */
export function resolveScriptShell({ shebang }: ShellScript, systemShell: ShellDialect): ShellDialect {
  if (shebang?.program === 'dash') return 'dash';
  return !shebang || shebang.program === 'sh' ? systemShell : 'bash';
}

/** Returns the shell that runs a construct, or `undefined` inside a nested shell of unknown type. */
function resolveNestedShell({ parent }: ConstructPosition, outerShell: ShellDialect): ShellDialect | undefined {
  if (!parent) return outerShell;
  if (parent.name === 'bash' || parent.name === 'dash') return parent.name;
  return parent.name === 'sh' && outerShell !== 'bash' ? outerShell : undefined;
}

function canBeDash(shell: ShellDialect | undefined): boolean {
  return shell === 'dash' || shell === 'unknown';
}

/**
 * Checks whether the script tests for bash or re-executes itself under bash, in which case its bashisms are deliberate.
 */
function hasShellDetection({ commands, source }: ShellScript): boolean {
  const isBashReexec = ({ name, args }: ShellCommand): boolean =>
    name === 'bash' && args.some((word) => /^"?\$\{?0/.test(word.text));
  return /\$\{?BASH(_VERSION)?\b/.test(source.text) || commands.some(isBashReexec);
}

/** Returns the index of the last top-level statement that the shell parses before it exits. */
function findLastParsedStatement({ commands, statementCount }: ShellScript): number {
  const isUnconditionalExit = (command: ShellCommand): boolean =>
    !command.isConditional &&
    !command.isInSubshell &&
    (command.name === 'exit' || command.wrappers[0]?.name === 'exec');
  return commands.find(isUnconditionalExit)?.statementIndex ?? statementCount - 1;
}

function isFatal({ effect }: ShellConstruct, position: ConstructPosition, isLast: boolean): boolean {
  if (effect === 'syntax-error' && !position.parent) return true;
  if (effect === 'stops' && !position.isInSubshell) return true;
  // The effect of a failure in a subshell depends on too much context to be called fatal.
  if (effect === 'misbehaves' || position.isInSubshell || position.isFailureHandled) return false;
  return isLast || (position.errexit && !position.isInAndList);
}

function findConstructIssues(script: ShellScript, shell: ShellDialect): DialectIssue[] {
  const issues: DialectIssue[] = [];
  const lastStatement = findLastParsedStatement(script);
  const detectsShell = hasShellDetection(script);
  const { functions, occurrences } = scanSyntax(script);
  const addIssue = (
    kind: DialectIssue['kind'],
    construct: ShellConstruct | undefined,
    position: ConstructPosition,
    isDefinite = true,
  ): void => {
    if (!construct || position.statementIndex > lastStatement || (kind === 'bashism' && detectsShell)) return;
    const isReached = !position.isInBranch || (construct.effect === 'syntax-error' && !position.parent);
    const isCertain = isDefinite && isReached && !construct.isVersionDependent;
    const fatal =
      isCertain &&
      isFatal(
        construct,
        position,
        position.statementIndex === script.statementCount - 1 && isSimpleStatement(position),
      );
    issues.push({
      kind,
      ...construct,
      isCertain,
      isFatal: fatal,
      line: position.line,
      location: script.source.locateLine(position.line),
    });
  };
  const isSimpleStatement = ({ statementIndex }: ConstructPosition): boolean =>
    /^(Command|TestCommand)$/.test(script.tree?.commands[statementIndex]?.command.type ?? '');

  for (const { position, substitution: construct, bashism, template, syntax } of occurrences) {
    addIssue('template', template, position);
    addIssue('syntax', syntax, position);
    const effectiveShell = resolveNestedShell(position, shell);
    if (construct) {
      // Bash aborts only the current line, and exits only under `set -e`. Other shells always exit.
      const effect = effectiveShell === 'bash' && !position.errexit ? 'fails' : 'stops';
      addIssue('bad-substitution', { construct, effect, consequence: 'the shell says "bad substitution"' }, position);
    } else if (canBeDash(effectiveShell)) addIssue('bashism', bashism, position, effectiveShell === 'dash');
  }

  const aliasUses = listAliasUses(script, shell);
  const aliasedCommands = new Set(aliasUses.map((use) => use.command));
  for (const command of script.commands) {
    addIssue('syntax', findBuiltinUnderSudo(command), command);
    const effectiveShell = resolveNestedShell(command, shell);
    if (!canBeDash(effectiveShell) || aliasedCommands.has(command) || functions.has(command.name ?? '')) continue;
    addIssue('bashism', findCommandBashism(command), command, effectiveShell === 'dash');
  }
  const checkedAliasTexts = new Set<string>();
  for (const { name, text, command, ignoredReason } of aliasUses) {
    // A program of the same name may exist, so the command need not fail.
    if (ignoredReason)
      addIssue('alias', { construct: name, effect: 'misbehaves', consequence: ignoredReason }, command);
    else if (canBeDash(shell) && !checkedAliasTexts.has(text)) {
      checkedAliasTexts.add(text);
      walkScript(parseShell({ text: `${text} word`, locateLine: () => command.location }), (node, context) => {
        if (!context.parent)
          addIssue('bashism', findSyntaxBashism(node, context.source.text), command, shell === 'dash');
      });
    }
  }
  return issues;
}

/**
 * Lists the issues that occur when `shell` (see `resolveScriptShell`) runs `script`, sorted by line. The shebang
 * applies only when `invocation` is `direct`: `sh script` and `. script` ignore it.
 */
export function findDialectIssues(
  script: ShellScript,
  shell: ShellDialect,
  invocation: ScriptInvocation = 'direct',
): DialectIssue[] {
  const toFileIssues = (
    kind: DialectIssue['kind'],
    construct: ShellConstruct | undefined,
    line: number = 1,
  ): DialectIssue[] => {
    const isFatal = construct?.effect === 'stops' || construct?.effect === 'syntax-error';
    return construct
      ? [{ kind, ...construct, isCertain: true, isFatal, line, location: script.source.locateLine(line) }]
      : [];
  };
  const crlfIssue = findCrlfIssue(script, invocation === 'direct');
  const encodingIssue = findEncodingIssue(script, shell, invocation !== 'sourced');
  const syntaxError = encodingIssue ? undefined : findShellSyntaxError(script);
  return [
    ...toFileIssues('encoding', encodingIssue),
    ...toFileIssues('syntax', invocation === 'direct' && !encodingIssue ? findShebangIssue(script) : undefined),
    ...toFileIssues('syntax', syntaxError, syntaxError?.line),
    ...toFileIssues('crlf', crlfIssue, crlfIssue?.line),
    ...findConstructIssues(script, shell),
  ].sort((left, right) => left.line - right.line);
}
