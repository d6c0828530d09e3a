import type { ScriptIssue, UnreadScript } from '../../../model/scripts.ts';
import { MAX_SCRIPT_LENGTH, SHELLS } from '../index.ts';
import { type HostState, type ProvisionerSession, simulateScripts } from './execute.ts';
import { findOutOfScopeAliases } from './issues/aliases.ts';
import { findTerminatedBackgroundJob } from './issues/background.ts';
import { findDebconfPrompt } from './issues/debconf.ts';
import { findShellIssues } from './issues/dialect.ts';
import { findRebootIssues, findWrongPackageManager } from './issues/effects.ts';
import { findHiddenFailure } from './issues/hidden-failure.ts';
import { findMissingParent } from './issues/missing-parent.ts';
import { findMissingSudo, findMissingSudoersRule } from './issues/privileges.ts';
import { findAbortingPrompts, findBlockingPrompts } from './issues/prompts.ts';
import { findUnquotedValues } from './issues/quoting.ts';
import { findPackageRace, findRebootRace } from './issues/race.ts';
import { findRunBeforeUpload } from './issues/run-before-upload.ts';
import { findVariablesDroppedBySudo } from './issues/sudo.ts';
import { canUserDataChangePermissions, type ProvisionedHost } from './provisioned-host.ts';
import { RemoteFiles } from './remote-files.ts';
import type { ScriptRun } from './runs.ts';
import { applyUpload, canPathBeWritable, type PermissionContext } from './upload.ts';

type ScriptCheck = (run: ScriptRun, host: ProvisionedHost, hostState: HostState) => ScriptIssue[];

const SCRIPT_CHECKS: ScriptCheck[] = [
  findShellIssues,
  findVariablesDroppedBySudo,
  findHiddenFailure,
  findWrongPackageManager,
];
/** Checks that apply only when the script has a pseudo-terminal. */
const TERMINAL_CHECKS: ScriptCheck[] = [findBlockingPrompts, findDebconfPrompt, findTerminatedBackgroundJob];

/** Removes the `issues` of one script that another issue causes or makes irrelevant. */
function filterRootCauses(issues: ScriptIssue[]): ScriptIssue[] {
  const hasQuotingSyntaxError = issues.some(({ code, isFatal }) => code === 'script-unquoted-value' && isFatal);
  const neverRuns = issues.some(
    (issue) =>
      issue.code === 'script-wrong-package-manager' ||
      (issue.code === 'script-waits-for-input' && issue.promptKind === 'shell'),
  );
  return issues.filter(
    (issue) =>
      !(issue.code === 'script-syntax-error' && hasQuotingSyntaxError) &&
      !(issue.code === 'script-needs-root' && issue.missingItem === 'sudo' && neverRuns) &&
      !(issue.code === 'script-waits-for-input' && issue.aborts && neverRuns),
  );
}

/** Reports a shell script that could not be parsed, unless one of its `issues` already explains why. */
function findUnparsedScript({ script, name }: ScriptRun, issues: ScriptIssue[]): UnreadScript[] {
  const { isParsed, shebang, source } = script;
  if (isParsed || !SHELLS.has(shebang?.program ?? 'sh')) return [];
  const location = source.locateLine(1);
  if (source.text.length > MAX_SCRIPT_LENGTH) return [{ name, cause: 'size', location }];
  const isExplained = issues.some(({ code }) => code === 'script-syntax-error' || code === 'script-encoding');
  return isExplained ? [] : [{ name, cause: 'syntax', location }];
}

function evaluateRuns(session: ProvisionerSession, host: ProvisionedHost, context: PermissionContext): void {
  const { step, runs, issues } = session;
  const { user, getAlphabet, execution } = step;
  const checks = execution.allocatesTerminal
    ? [...SCRIPT_CHECKS, ...TERMINAL_CHECKS]
    : [...SCRIPT_CHECKS, findAbortingPrompts];
  for (const run of runs) {
    const runIssues = [
      ...checks.flatMap((check) => check(run, host, session.hostState)),
      ...findUnquotedValues(run, getAlphabet),
      ...findMissingSudo(run, user, (path) => canPathBeWritable(path, context)),
    ];
    issues.push(...filterRootCauses(runIssues));
    session.unanalyzedScripts.push(...findUnparsedScript(run, runIssues));
    // Tolerating the dropped connection is the usual way to reboot deliberately.
    if (!step.continuesOnFailure) issues.push(...findRebootIssues(run));
  }
  issues.push(...findMissingSudoersRule(session, user, host));
}

/** After an upload, reports the earlier command that tried to run the uploaded file. */
function evaluateMissingScript({ hostState, step }: ProvisionerSession, host: ProvisionedHost): void {
  const { missingScript } = hostState;
  if (!missingScript || !hostState.files.findFile(missingScript.path)) return;
  const isOrdered = host.precedes(missingScript.session.step, step);
  missingScript.session.issues.push(...findRunBeforeUpload(missingScript, hostState.history, host, isOrdered));
  hostState.missingScript = undefined;
}

/** Simulates the provisioners of `host` in order. */
export function simulateSessions(host: ProvisionedHost): ProvisionerSession[] {
  const hostState: HostState = {
    systemShell: host.systemShell,
    files: new RemoteFiles(),
    history: [],
    hasRunUnknownCode: false,
  };
  const context = {
    hostState,
    isStockImage: host.family !== undefined,
    canUserDataGrantAccess: canUserDataChangePermissions(host),
  };
  const sessions = host.steps.map((step): ProvisionerSession => {
    const session: ProvisionerSession = {
      step,
      hostState,
      runs: [],
      history: [],
      issues: [...step.issues],
      unanalyzedScripts: [],
    };
    if (step.action.kind === 'upload') {
      const missingParentIssues = findMissingParent(session, step.action, host);
      applyUpload(session, step.action, context);
      if (session.issues.length === 0) session.issues.push(...missingParentIssues);
      evaluateMissingScript(session, host);
    } else {
      simulateScripts(session, step.action);
      evaluateRuns(session, host, context);
    }
    session.isFullyAnalyzed = !hostState.hasRunUnknownCode;
    return session;
  });
  const sessionByRun = new Map(sessions.flatMap((session) => session.runs.map((run) => [run, session] as const)));
  const crossScriptIssues = [...findOutOfScopeAliases(hostState.history), ...findPackageRace(hostState.history, host)];
  for (const [run, issue] of crossScriptIssues) sessionByRun.get(run)?.issues.push(issue);
  sessions[0]?.issues.push(...findRebootRace(host));
  return sessions;
}
