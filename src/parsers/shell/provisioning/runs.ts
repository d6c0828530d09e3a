import type { ScriptDelivery, ScriptIssue, ScriptIssueDetail } from '../../../model/scripts.ts';
import type { CommandEffect, ScriptEffects } from '../../../model/user-data-commands.ts';
import { filterPreferred, memoizeByObject } from '../../../util/collections.ts';
import { analyzeScriptEffects } from '../effects/index.ts';
import type { ShellDialect as KnownShell, ScriptInvocation, ShellCommand, ShellScript } from '../index.ts';
import { determinesExitStatus } from '../index.ts';

/** `other` is an interpreter whose behavior is not modeled. */
export type RunShell = KnownShell | 'other';

export interface ScriptCall {
  run: ScriptRun;
  command: ShellCommand;
  invocation: ScriptInvocation;
}

/** One execution of a script on a host. */
export interface ScriptRun {
  script: ShellScript;
  delivery: ScriptDelivery;
  /** The source text of the expression that names the local script file. */
  pathExpression?: string;
  /** The display name for messages. */
  name: string;
  shell: RunShell;
  chosenBy: Extract<ScriptIssueDetail, { code: 'script-bash-syntax' }>['chosenBy'];
  call?: ScriptCall;
  /** A failure of this run definitely fails the provisioner. */
  isFailureFatal: boolean;
  /** An earlier command may have edited the script on the host. */
  mayBeEdited: boolean;
}

const getCachedEffects = memoizeByObject((script: ShellScript): ScriptEffects => analyzeScriptEffects(script));

const indexCommandsByLocation = memoizeByObject(
  ({ commands }: ShellScript) => new Map(commands.toReversed().map((command) => [command.location, command])),
);

/** Returns the command at the effect's `location`. */
export function findEffectCommand(
  { script }: ScriptRun,
  { location }: Pick<CommandEffect, 'location'>,
): ShellCommand | undefined {
  return indexCommandsByLocation(script).get(location);
}

/** Checks whether the command definitely runs, provided that no earlier command fails. */
export function isDefinitelyReached({ isInBranch, functionName }: ShellCommand): boolean {
  return !isInBranch && !functionName;
}

/** Checks whether a failure of `command` definitely fails the provisioner. */
export function isCommandFailureFatal(run: ScriptRun, command: ShellCommand): boolean {
  return run.isFailureFatal && determinesExitStatus(run.script, command);
}

export function createScriptIssue(run: ScriptRun, command: ShellCommand, detail: ScriptIssueDetail): ScriptIssue {
  return { ...detail, location: command.location, isFatal: isCommandFailureFatal(run, command) };
}

/** Returns at most one of `issues`: the first fatal one, or else the first. */
export function selectMostSevereIssue(issues: ScriptIssue[]): ScriptIssue[] {
  return filterPreferred(issues, ({ isFatal }) => isFatal).slice(0, 1);
}

export function getRunEffects({ script }: ScriptRun): ScriptEffects {
  return getCachedEffects(script);
}

/** Checks whether the provisioner definitely waits for `command`, regardless of its exit status. */
export function isAwaited({ call }: ScriptRun, command: ShellCommand | undefined): boolean {
  if (!command || !isDefinitelyReached(command) || command.isBackground) return false;
  if (command.wrappers.some(({ name }) => name === 'timeout')) return false;
  return !call || isAwaited(call.run, call.command);
}

export function isSourceCommand({ program }: ShellCommand): boolean {
  return program?.value === '.' || program?.value === 'source';
}
