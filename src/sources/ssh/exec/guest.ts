import type { Client } from 'ssh2';
import { DIRECTORY_ISSUES, DIRECTORY_ROLES, type GuestDirectory, type GuestInspection } from '../../../model/shell.ts';
import { EXIT_GRACE_MS, parseScriptValues, runRemoteCommand } from '../remote-command.ts';
import type { StagedAttempt } from '../staged-attempt.ts';
import { parseCloudInitOutput } from './cloud-init.ts';
import { GUEST_SCRIPT } from './guest-script.ts';

/** The inspection takes about 0.1 s. An unresponsive mount or a slow profile must not delay the verdict for long. */
const INSPECTION_TIMEOUT_MS = 3000;
/** Limits the size of the report. */
const MAX_VARIABLES = 50;

const SUDO_MODES = ['free', 'password', 'password-or-no-rights', 'tty'] as const;
/** Matches variables that shells and the default profiles of common AMIs set for interactive use. */
const STANDARD_VARIABLE = new RegExp(
  `^(${[
    '_.*|SHLVL|(OLD)?PWD|PS[0-4]|PROMPT.*|ENV|BASH.*|HIST.*|HOSTNAME|LOGNAME|USER(NAME)?|MAIL|TMOUT|INPUTRC|COLUMNS|LINES',
    'LANG(UAGE)?|LC_.*|CHARSET|TERM|COLORTERM|LS_.*|LESS.*|(MAN)?PAGER|EDITOR|VISUAL|MANPATH|S_COLORS|GPG_TTY|which_declare',
    'XDG_.*|DBUS_.*|SYSTEMD_.*|DEBUGINFOD_.*|MOTD_SHOWN|SELINUX_.*|IM_CONFIG_.*|GTK_MODULES|QT_ACCESSIBILITY|VTE_.*',
    'AWS_(PATH|AUTO_SCALING_HOME|CLOUDWATCH_HOME|ELB_HOME)|EC2_(AMITOOL_)?HOME',
  ].join('|')})$`,
);

/**
 * Records a read-only inspection of the guest in `attempt.record.guest`. `scriptDirectory` must be safe unquoted in any
 * shell.
 */
export async function inspectGuest(
  attempt: StagedAttempt,
  client: Client,
  scriptDirectory: string = '',
): Promise<void> {
  const updateInspection = (update: Partial<GuestInspection>): void => {
    attempt.record.guest = { directories: [], ...attempt.record.guest, ...update };
  };
  const limits = { timeoutMs: INSPECTION_TIMEOUT_MS, exitGraceMs: EXIT_GRACE_MS };
  const inspectionPromise = runRemoteCommand(attempt, client, `sh -s look ${scriptDirectory}`, {
    ...limits,
    stdin: GUEST_SCRIPT,
    onOutput({ stdout }, control): void {
      updateInspection(parseGuestInspection(stdout, attempt.redactOutput));
      if (parseScriptValues(stdout, 'end').length > 0) control.stop();
    },
  });
  const ptyCheckPromise = runRemoteCommand(attempt, client, 'exit', { ...limits, pty: true }).then(
    ({ rejection, exitStatus }) => {
      if (rejection?.request === 'pty') updateInspection({ grantsPty: false });
      else if (exitStatus !== null) updateInspection({ grantsPty: true });
    },
  );
  await Promise.all([inspectionPromise, ptyCheckPromise]);
}

export function parseGuestInspection(stdout: string, maskText?: (text: string) => string): GuestInspection {
  const [scp] = parseScriptValues(stdout, 'scp');
  const sudo = SUDO_MODES.find((mode) => parseScriptValues(stdout, 'sudo').includes(mode));
  const [nonLoginVariables, loginVariables] = ['plain', 'login'].map((key) =>
    parseScriptValues(stdout, key)[0]?.split(' '),
  );
  const maxAuthTries = Number(parseScriptValues(stdout, 'tries')[0]);
  const freeKeyQueries = Number(parseScriptValues(stdout, 'queries')[0]);
  const cloudInit = parseCloudInitOutput(stdout, maskText);
  return {
    ...(cloudInit && { cloudInit }),
    directories: parseScriptValues(stdout, 'folder').flatMap(parseDirectoryLine).slice(0, DIRECTORY_ROLES.length),
    ...(scp && { hasScp: scp === 'yes' }),
    ...(sudo && { sudo }),
    ...(Number.isSafeInteger(maxAuthTries) && { maxAuthTries }),
    ...(Number.isSafeInteger(freeKeyQueries) && { freeKeyQueries }),
    ...(nonLoginVariables &&
      loginVariables && { loginOnlyVariables: listLoginOnlyVariables(new Set(nonLoginVariables), loginVariables) }),
  };
}

function parseDirectoryLine(line: string): GuestDirectory[] {
  const [name, issueList = '', ...path] = line.split(' ');
  const role = DIRECTORY_ROLES.find((knownRole) => knownRole === name);
  if (!role) return [];
  return [
    { role, path: path.join(' '), issues: DIRECTORY_ISSUES.filter((issue) => issueList.split(',').includes(issue)) },
  ];
}

/** Lists the variables that only a login shell sets. `+PATH` means that it extends PATH. */
function listLoginOnlyVariables(nonLoginVariables: Set<string>, loginVariables: string[]): string[] {
  return loginVariables
    .filter((name) => !nonLoginVariables.has(name) && !STANDARD_VARIABLE.test(name))
    .map((name) => name.replace(/^\+/, ''))
    .sort()
    .slice(0, MAX_VARIABLES);
}
