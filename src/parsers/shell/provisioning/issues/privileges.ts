import { isDefaultImageUser } from '../../../../model/images.ts';
import type { ScriptIssue } from '../../../../model/scripts.ts';
import { memoizeByObject } from '../../../../util/collections.ts';
import { listCommandWords, type ShellCommand, type ShellScript } from '../../index.ts';
import type { ExecutedCommand, ProvisionerSession } from '../execute.ts';
import { canUserDataContain, type ProvisionedHost } from '../provisioned-host.ts';
import { createScriptIssue, isDefinitelyReached, type ScriptRun, selectMostSevereIssue } from '../runs.ts';
import { isRootOnlyPath } from '../upload.ts';

/** Bounds the cost: each file is checked against every command that the host has run. */
const MAX_CHECKED_ISSUES = 20;
const USER_SWITCH_COMMAND = /^(sudo|doas|su|runuser)$/;
/** The subcommands that require root, by program. */
const ROOT_ONLY_COMMANDS: [program: RegExp, verb: RegExp][] = [
  [/^(apt|apt-get)$/, /^(install|update|upgrade|dist-upgrade|full-upgrade|remove|purge|autoremove)$/],
  [/^(yum|dnf|amazon-linux-extras)$/, /^(install|groupinstall|update|upgrade|remove)$/],
  [/^systemctl$/, /^(start|stop|restart|reload|enable|disable|daemon-reload)$/],
  [/^(useradd|usermod|groupadd)$/, /^/],
];
/** With these flags, the command changes nothing, or only the user's own resources. */
const UNPRIVILEGED_FLAG = /^(--(user|help|simulate|dry-run|just-print|print-uris)|-h|-o|-[a-z]*s[a-z]*)$/;

/** Checks whether the script may re-execute itself as root, exit early for other users, or redefine commands. */
const hasOwnPrivilegeHandling = memoizeByObject(({ source }: ShellScript): boolean =>
  /\$\{?(E?UID|BASH_SOURCE)\b|\$\{?USER\b.{0,20}\broot\b|\bid -u|\bwhoami\b|\bsudo\b.{0,80}\$\{?0|\balias |^\s*(source|\.) /m.test(
    source.text,
  ),
);
const listFunctionNames = memoizeByObject(
  ({ commands }: ShellScript) => new Set(commands.map(({ functionName }) => functionName)),
);

function hasUserSwitch({ wrappers }: ShellCommand): boolean {
  return wrappers.some(({ name }) => USER_SWITCH_COMMAND.test(name));
}

function isLoginUserRun({ script, call }: ScriptRun): boolean {
  return (
    !hasOwnPrivilegeHandling(script) &&
    (!call || (isDefinitelyReached(call.command) && !hasUserSwitch(call.command) && isLoginUserRun(call.run)))
  );
}

export function isRunAsLoginUser(run: ScriptRun, command: ShellCommand): boolean {
  return isLoginUserRun(run) && !hasUserSwitch(command);
}

function findRootOnlyProgram(command: ShellCommand): string | undefined {
  const args = command.args.map(({ partialValue }) => partialValue);
  const subcommand = args.find((arg) => !arg.startsWith('-')) ?? '';
  const requiresRoot = ROOT_ONLY_COMMANDS.some(
    ([program, subcommands]) => program.test(command.name ?? '') && subcommands.test(subcommand),
  );
  return requiresRoot && !hasUserSwitch(command) && !args.some((arg) => UNPRIVILEGED_FLAG.test(arg))
    ? command.name
    : undefined;
}

function findRootOnlyFile({ parent, redirects }: ShellCommand): string | undefined {
  const outputRedirects = parent ? [] : redirects.filter(({ operator }) => /^>>?$/.test(operator));
  return outputRedirects.map(({ target }) => target?.value).find((path) => path && isRootOnlyPath(path));
}

/**
 * Finds a command that requires root but runs as `user`. `canWrite` checks whether a path may have been made writable.
 */
export function findMissingSudo(
  run: ScriptRun,
  user: string | undefined,
  canWrite: (path: string) => boolean,
): ScriptIssue[] {
  if (!user || user === 'root' || !isLoginUserRun(run)) return [];
  const issues = run.script.commands.flatMap((command): ScriptIssue[] => {
    if (
      !isDefinitelyReached(command) ||
      command.isFailureHandled ||
      listFunctionNames(run.script).has(command.name ?? '')
    )
      return [];
    const file = findRootOnlyFile(command);
    const label = file ?? findRootOnlyProgram(command);
    return label
      ? [
          createScriptIssue(run, command, {
            code: 'script-needs-root',
            missingItem: 'sudo',
            label,
            user,
            isRedirect: file !== undefined,
          }),
        ]
      : [];
  });
  return selectMostSevereIssue(
    issues
      .slice(0, MAX_CHECKED_ISSUES)
      .filter(
        (issue) =>
          issue.code === 'script-needs-root' &&
          !(issue.missingItem === 'sudo' && issue.isRedirect && canWrite(issue.label)),
      ),
  );
}

function isPlainSudo({ command }: ExecutedCommand): boolean {
  const [firstWrapper] = command.wrappers;
  const readsPassword = firstWrapper?.options.some(({ partialValue }) =>
    /^-[A-Za-z]*[SA]|^--(stdin|askpass)/.test(partialValue),
  );
  return firstWrapper?.name === 'sudo' && !readsPassword && isDefinitelyReached(command) && !command.isFailureHandled;
}

/** Finds the first sudo command of a `user` that user data or an earlier provisioner creates without a sudoers rule. */
export function findMissingSudoersRule(
  { hostState, history }: ProvisionerSession,
  user: string | undefined,
  host: ProvisionedHost,
): ScriptIssue[] {
  if (!user || user === 'root' || isDefaultImageUser(user) || !host.isNewFromStockImage || hostState.hasRunUnknownCode)
    return [];
  const sudo = history.find(isPlainSudo);
  if (!sudo) return [];
  const earlierCommands = hostState.history.slice(0, hostState.history.indexOf(sudo)).map(({ command }) => command);
  const createsUser = ({ name = '', args }: ShellCommand): boolean =>
    /^(useradd|adduser)$/.test(name) && args.some(({ value }) => value === user);
  const editsSudoers = (command: ShellCommand): boolean =>
    listCommandWords(command).some(({ partialValue }) => /sudoers|visudo/.test(partialValue));
  const isCreated = host.usersWithoutSudo?.includes(user) || earlierCommands.some(createsUser);
  if (!isCreated || !host.usersWithoutSudo || earlierCommands.some(editsSudoers) || canUserDataContain(host, 'sudoers'))
    return [];
  return [
    { code: 'script-needs-root', missingItem: 'sudoers-rule', user, location: sudo.command.location, isFatal: false },
  ];
}
