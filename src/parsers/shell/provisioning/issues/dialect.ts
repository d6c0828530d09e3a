import type { ScriptIssue, ScriptIssueDetail } from '../../../../model/scripts.ts';
import { memoizeByObject } from '../../../../util/collections.ts';
import { findUnrenderedVariable } from '../../dialect/substitutions.ts';
import { type DialectIssue, findDialectIssues, type ShellScript } from '../../index.ts';
import { isCommandFailureFatal, isDefinitelyReached, type ScriptRun } from '../runs.ts';

/** The number of example constructs listed in one finding. */
const MAX_LISTED_CONSTRUCTS = 4;
/** An alias with one of these names usually shadows an installed program, so the command still runs. */
export const COMMONLY_INSTALLED_COMMAND = /^(python|pip|vi|ls|rm|cp|mv|grep|cat|apt|apt-get|yum|docker|sudo|curl)$/;

const groupCommandsByLine = memoizeByObject(({ commands }: ShellScript) => Map.groupBy(commands, ({ line }) => line));

/**
 * Checks whether an error with `effect` fails the provisioner. An exit in a sourced script also terminates its caller.
 */
function isFatalToProvisioner({ isFailureFatal, call }: ScriptRun, effect: DialectIssue['effect']): boolean {
  if (isFailureFatal || call?.invocation !== 'sourced' || effect === 'fails') return isFailureFatal;
  const { run, command } = call;
  return (
    run.shell !== 'bash' && isDefinitelyReached(command) && !command.isInSubshell && isFatalToProvisioner(run, effect)
  );
}

/**
 * Checks whether a trailing carriage return terminates the script: it makes the argument of `exit 0` non-numeric, and
 * that of `set -e` an invalid option, which is fatal in a POSIX shell.
 */
function exitsOnCarriageReturn({ script, shell }: ScriptRun): boolean {
  const crlfLines = new Set(script.crlfLines);
  return script.commands.some((command) => {
    const lastArgument = command.args.at(-1)?.partialValue ?? '';
    const rejectsArgument =
      command.name === 'exit' || (command.name === 'set' && shell !== 'bash' && /^-\w+$/.test(lastArgument));
    const endsLine = crlfLines.has(command.line) && script.source.text[command.end] === '\n';
    return rejectsArgument && endsLine && isDefinitelyReached(command) && !command.isInSubshell;
  });
}

function isFatalToRun(run: ScriptRun, { kind, isFatal, isCertain, effect, line, construct }: DialectIssue): boolean {
  if (isFatal) return isFatalToProvisioner(run, effect);
  if (kind === 'crlf') return run.isFailureFatal && exitsOnCarriageReturn(run);
  const lineCommands = groupCommandsByLine(run.script).get(line) ?? [];
  if (kind === 'alias')
    return lineCommands.some((command) => command.name === construct && isCommandFailureFatal(run, command));
  return (
    isCertain &&
    effect === 'fails' &&
    lineCommands.length > 0 &&
    lineCommands.every((command) => isCommandFailureFatal(run, command))
  );
}

function buildIssueDetail(run: ScriptRun, issue: DialectIssue, sameKindIssues: DialectIssue[]): ScriptIssueDetail {
  const { name: file, delivery, pathExpression = '', chosenBy, shell } = run;
  const { construct, consequence } = issue;
  const constructs = [...new Set([construct, ...sameKindIssues.map((sameKindIssue) => sameKindIssue.construct)])].slice(
    0,
    MAX_LISTED_CONSTRUCTS,
  );
  switch (issue.kind) {
    case 'bad-substitution':
      return { code: 'script-terraform-reference', references: constructs, file, delivery, path: pathExpression };
    case 'template':
      return {
        code: 'script-terraform-reference',
        references: constructs,
        file,
        delivery,
        path: pathExpression,
        consequence,
      };
    case 'syntax':
      return { code: 'script-syntax-error', file, construct, consequence, manualFix: issue.manualFix ?? '' };
    case 'bashism':
      return { code: 'script-bash-syntax', constructs, consequence, isDefinitelyDash: shell === 'dash', chosenBy };
    case 'alias':
      return { code: 'script-alias-ignored', name: construct, blocker: consequence };
    case 'encoding':
      return { code: 'script-encoding', file, form: construct, consequence };
    case 'crlf':
      return { code: 'script-crlf', file, consequence };
  }
}

/** Merges a bashism into the encoding issue that causes it: a BOM hides `#!/bin/bash`, so /bin/sh runs the script. */
function mergeBashismIntoBomIssue(issues: ScriptIssue[]): ScriptIssue[] {
  const bashism = issues.find((issue) => issue.code === 'script-bash-syntax');
  const bomIssue = issues.find((issue) => issue.code === 'script-encoding');
  if (!bashism || !bomIssue) return issues;
  const consequence = `${bomIssue.consequence}. So /bin/sh runs it, and at ${bashism.constructs[0]} on line ${bashism.location.line}, ${bashism.consequence}`;
  return [
    { ...bomIssue, consequence, isFatal: bomIssue.isFatal || bashism.isFatal },
    ...issues.filter((issue) => issue !== bomIssue && issue !== bashism),
  ];
}

/**
 * Reports one issue of each kind for `run`, since one change fixes them all: the first fatal one, or else the first.
 */
export function findShellIssues(run: ScriptRun): ScriptIssue[] {
  const { script, shell, call, mayBeEdited } = run;
  const isUnrendered = run.delivery === 'source' || run.delivery === 'script';
  // The calling script may supply the variables.
  const unrenderedVariables =
    isUnrendered && !/\b[a-z_]+=/.test(call?.run.script.source.text ?? '') ? findUnrenderedVariable(script) : [];
  const dialectIssues = [
    ...findDialectIssues(script, shell === 'other' ? 'bash' : shell, call?.invocation),
    ...unrenderedVariables,
  ];
  const hasReference = dialectIssues.some(({ kind }) => kind === 'bad-substitution');
  const isApplicable = ({ kind, construct }: DialectIssue): boolean => {
    if (kind === 'alias') return !COMMONLY_INSTALLED_COMMAND.test(construct);
    // A bad substitution already reports the same mistake.
    if (kind === 'template' && hasReference) return false;
    if (kind === 'bashism') return shell !== 'other';
    return !mayBeEdited && (kind === 'crlf' || shell !== 'other');
  };
  const issues = [...Map.groupBy(dialectIssues.filter(isApplicable), ({ kind }) => kind).values()].flatMap(
    (sameKindIssues): ScriptIssue[] => {
      const fatalIssue = sameKindIssues.find((issue) => isFatalToRun(run, issue));
      const reportedIssue = fatalIssue ?? sameKindIssues[0];
      return reportedIssue
        ? [
            {
              ...buildIssueDetail(run, reportedIssue, sameKindIssues),
              location: reportedIssue.location,
              isFatal: fatalIssue !== undefined,
            },
          ]
        : [];
    },
  );
  return run.chosenBy === 'no-shebang' && /^\uFEFF#!.*bash/.test(script.source.text)
    ? mergeBashismIntoBomIssue(issues)
    : issues;
}
