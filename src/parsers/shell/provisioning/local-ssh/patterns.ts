import type { LocalSshDetail } from '../../../../model/scripts.ts';
import { formatCommandLine, isStdoutToFile, type ShellCommand, type ShellScript } from '../../index.ts';

/** A shorter sleep only separates commands, and is not an estimate of the boot time. */
const MIN_BOOT_SLEEP_SECONDS = 5;

/** Returns the duration argument of an unconditional `sleep` that is long enough to be a wait for boot. */
export function findFixedSleep(command: ShellCommand): string | undefined {
  if (command.name !== 'sleep' || command.isInLoop || command.isInBranch || command.isBackground) return undefined;
  const [duration, count, unit] = /^(\d{1,6})([smh]?)$/.exec(command.args[0]?.partialValue ?? '') ?? [];
  return Number(count) >= MIN_BOOT_SLEEP_SECONDS || unit === 'm' || unit === 'h' ? duration : undefined;
}

/** Checks whether `command` is in a retry loop, or waits for an actual condition. */
export function isReadinessWait(command: ShellCommand): boolean {
  return (
    command.isInLoop ||
    /^sshwhy |^wait[-_]|^(aws|kubectl|cloud-init) .*\bwait\b|ConnectionAttempts/i.test(formatCommandLine(command))
  );
}

/** Checks for a program other than ssh that makes a single SSH connection attempt. */
export function isSshBasedCommand({ name = '', args }: ShellCommand): boolean {
  const words = args.map(({ partialValue }) => partialValue);
  if (/^(scp|rsync)$/.test(name)) return words.some((word) => /^[^-/][^/\s]*:(?![:]|\/\/)/.test(word));
  // A playbook can wait for SSH itself, but a preceding sleep suggests that it does not.
  return /^ansible(-playbook)?$/.test(name) && !words.some((word) => /\blocal(host)?\b|wait_for|winrm|ssm/.test(word));
}

/** Commands that succeed on empty input. */
const FILTER_COMMAND = /^(head|tail|cut|tr|sed|awk|base64|tee|cat|sort|uniq|xargs|jq(?!.* (-\w*e|--exit-status)))( |$)/;
const HOST_QUERY_COMMANDS = new Set(
  'cat curl wget docker kubeadm kubectl k0s k3s microk8s vault consul nomad wg'.split(' '),
);

/** Checks for a remote command that fails until the host is configured. */
export function isHostQuery({ name = '', args, wrappers }: ShellCommand): boolean {
  return (
    (HOST_QUERY_COMMANDS.has(name) && args.length > 0) ||
    (wrappers.at(-1)?.name === 'sudo' && !/^(ba)?sh$|^su$/.test(name))
  );
}

/** Checks whether the script tests an exit status, or tests a value for emptiness. */
export function hasResultCheck({ source }: ShellScript): boolean {
  return /\$\?|PIPESTATUS|:\?|(\[|\btest)\s+(!\s+)?(-[nzs]\s|"?\$)/.test(source.text);
}

function isFileWrite({ redirects, name }: ShellCommand): boolean {
  return name === 'tee' || redirects.some((redirect) => redirect.operator === '>' && isStdoutToFile(redirect));
}

/** Detects that a failure of `command` is discarded, and its empty output is then used. */
export function findLostFailure(command: ShellCommand, { commands }: ShellScript): LocalSshDetail | undefined {
  if (command.isFailureHandled || command.isInLoop || command.isBackground || command.functionName) return undefined;
  const { pipeline, name: program = '' } = command;
  const laterCommands = commands.slice(commands.indexOf(command) + 1);
  const downstream = laterCommands.filter((laterCommand) => pipeline && laterCommand.pipeline?.id === pipeline.id);
  if (!downstream.every((laterCommand) => FILTER_COMMAND.test(formatCommandLine(laterCommand)))) return undefined;
  if (downstream.length > 0 && !command.pipefail) {
    const isOutputCaptured = downstream.some(
      (laterCommand) => isFileWrite(laterCommand) || /^jq.* (-\w*[sn]|--slurp)/.test(formatCommandLine(laterCommand)),
    );
    return command.isInSubstitution || isOutputCaptured
      ? { code: 'local-ssh-failure-lost', program, through: 'pipeline' }
      : undefined;
  }
  const enclosingCommand = laterCommands.find(
    ({ source, start, end }) => source === command.source && start < command.start && command.end < end,
  );
  // `set -e` detects a failed substitution only in a plain assignment.
  if (
    !enclosingCommand ||
    (enclosingCommand.words.length === 0 && (enclosingCommand.errexit || enclosingCommand.isInAndList))
  )
    return undefined;
  const isValue = enclosingCommand.words.length === 0 || /^(echo|printf|jq|export)$/.test(enclosingCommand.name ?? '');
  return isValue ? { code: 'local-ssh-failure-lost', program, through: 'substitution' } : undefined;
}

/** The matched text appears in the finding, so it must not include user-supplied arguments. */
const SIDE_EFFECTS = [
  /^(kubeadm|k0s|k3s|vault) token create\b/,
  /^kubeadm (init|join|reset)\b/,
  /^docker swarm (init|join|leave)(?= |$)/,
  /^docker swarm join-token(?=.* --rotate)/,
  /^docker run(?!.* --rm)/,
  /^microk8s add-node\b/,
  /^vault operator init\b(?!.* -status)/,
  /^(consul|nomad) acl (bootstrap|token create)\b/,
  /^(apt-get|apt|yum|dnf)(?= (.* )?(install|upgrade|remove)\b)/,
  /^(systemctl|service)(?= (.* )?(restart|stop|reboot)\b)/,
  /^(useradd|adduser|reboot|shutdown)(?= |$)/,
  /^tee (-a|--append)\b/,
  /^wg genkey\b/,
  /^ssh-keygen(?=.* -[tN] )/,
];

/** Returns a label for the state change that a remote `command` makes on every run. */
export function findSideEffect(command: ShellCommand): string | undefined {
  if (command.isInBranch) return undefined;
  const line = formatCommandLine(command);
  const action = SIDE_EFFECTS.map((pattern) => pattern.exec(line)?.[0]).find(Boolean);
  const isAppend = command.redirects.some(
    ({ operator, target }) => operator === '>>' && !/^\/dev\/|log\b/.test(target?.partialValue ?? ''),
  );
  return action ?? (isAppend ? '>>' : undefined);
}
