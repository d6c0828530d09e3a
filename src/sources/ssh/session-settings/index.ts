import type { SettingIssue } from '../../../model/setting-issue.ts';
import type { Environment } from '../../../util/environment.ts';
import type { ClientSettings } from '../client.ts';
import type { AfterLogin } from '../probe.ts';
import { EXIT_GRACE_MS, parseScriptValues, type RemoteRunner } from '../remote-command.ts';
import { inspectControlPath } from './control-path.ts';
import { checkLocalForwards, checkRemoteForwards } from './forwards.ts';

const QUOTED_TEXT = /'[^']*'|"(?:[^"\\]|\\.)*"|\\./g;
const LEADING_CD = /^\s*cd\s[^;&|]*(?:&&|;)/;
/** Safe as a bare word in any shell. A relative path depends on the working directory, and is left out. */
const COMMAND_NAME = /^\s*(?:exec\s+)?(~?\/[\w./+-]+|\w[\w.+-]*)(?=\s|$)/;

/**
 * Lists the first command of each `||` alternative; `remoteCommand` fails if all are missing. Returns an empty list for
 * other shell syntax, where a missing command may not matter.
 */
export function listEntryCommands(remoteCommand: string): string[] {
  const script = remoteCommand.replace(QUOTED_TEXT, '?').replace(LEADING_CD, '');
  if (/[;&|()`#]/.test(script.replace(/\|\||&&|>&/g, ''))) return [];
  const names = script.split('||').map((alternative) => COMMAND_NAME.exec(alternative)?.[1]);
  return names.every((name) => name !== undefined) ? names : [];
}

/** Looks the commands up in the login shell, which knows the user's PATH and functions. It never runs them. */
export async function checkRemoteCommand(commandNames: string[], runCommand: RemoteRunner): Promise<SettingIssue[]> {
  if (commandNames.length === 0) return [];
  const lookups = commandNames.map((name) => `type ${name}`).join(' || ');
  const script = `type sh && echo sshwhy:type works; ${lookups} || echo sshwhy:command missing`;
  const { stdout, stopReason, rejection, exitStatus } = await runCommand(script, { exitGraceMs: EXIT_GRACE_MS });
  if (rejection || stopReason === 'too-long' || exitStatus === null)
    return [{ code: 'ssh-setting-unheeded', keyword: 'RemoteCommand' }];
  // csh, cmd and PowerShell have no such `type`.
  const isMissing =
    parseScriptValues(stdout, 'type').includes('works') && parseScriptValues(stdout, 'command').includes('missing');
  return isMissing ? [{ code: 'remote-command-not-found', missingCommands: [...new Set(commandNames)] }] : [];
}

/** `checksForwards` is false for a jump host, since `ssh -W` clears them, and for a login that failed. */
export async function checkLocalSettings(
  settings: ClientSettings,
  { env, loginUser, checksForwards }: { env: Environment; loginUser?: string; checksForwards: boolean },
): Promise<SettingIssue[]> {
  const { issue, hasMaster } = await inspectControlPath(settings, env, loginUser);
  return [...(issue ? [issue] : []), ...(checksForwards && !hasMaster ? await checkLocalForwards(settings) : [])];
}

/**
 * Extends `afterLogin` with the checks of RemoteForward and RemoteCommand. They come last, since `afterLogin` may wait
 * for the cloud-init run that installs the command.
 */
export function addRemoteSettingChecks(
  afterLogin: AfterLogin | undefined,
  settings: ClientSettings,
  env: Environment,
  onIssues: (issues: SettingIssue[]) => void,
): AfterLogin | undefined {
  const { requiredForwards = [], remoteCommand = '' } = settings.session ?? {};
  const forwards = requiredForwards.filter(({ keyword }) => keyword === 'RemoteForward');
  const commandNames = listEntryCommands(remoteCommand);
  if (forwards.length + commandNames.length === 0) return afterLogin;
  return async (attempt, runCommand, client) => {
    await afterLogin?.(attempt, runCommand, client);
    attempt.signal.throwIfAborted();
    // This result is kept if the attempt ends during the checks. The login and the shell have already succeeded.
    onIssues([{ code: 'ssh-setting-unheeded', keyword: forwards.length > 0 ? 'RemoteForward' : 'RemoteCommand' }]);
    attempt.onEnd(() => {
      attempt.record.outcome = 'succeeded';
    });
    const { hasMaster } = await inspectControlPath(settings, env, attempt.record.login?.user);
    const forwardIssues = hasMaster ? [] : await attempt.waitFor(checkRemoteForwards(forwards, client));
    onIssues([...forwardIssues, ...(await checkRemoteCommand(commandNames, runCommand))]);
  };
}
