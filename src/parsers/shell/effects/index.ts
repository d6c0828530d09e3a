import { UNKNOWN_PLACEHOLDER } from '../../../model/located-text.ts';
import type { CommandPrompt, HostChanges, ScriptEffects, UserSwitch } from '../../../model/user-data-commands.ts';
import type { ShellScript } from '../script.ts';
import { listStepAccessChanges } from './access.ts';
import { trackFileChanges } from './files.ts';
import { listFirewallChanges } from './firewall/index.ts';
import { findPackageManagerUse, findPackagePrompt, findStepDownload, listInstalledPackages } from './packages.ts';
import { listSshdChanges } from './sshd.ts';
import {
  type CommandStep,
  findFlagValue,
  hasRedirectedInput,
  isInteractiveShell,
  listCommandSteps,
  listUnrolledSteps,
} from './steps.ts';
import { listUnmodeledChanges } from './unmodeled/index.ts';

/** Matches the configuration of a proxy or private mirror, which may be reachable without internet access. */
export const PROXY_OR_MIRROR =
  /https?_proxy|::proxy|\bproxy\s*=|--proxy|index-url|\bset registry|(sources\.list|\.sources)(?<=(sed|tee|>).{0,212})(?!\.d\/\S*list)/i;
/** Matches a setting or alias that disables the package manager's confirmation prompts. */
export const ASSUMES_YES = /assume-?yes|\balias (apt|yum|dnf)/i;

function isReboot({ name, args }: CommandStep): boolean {
  return (
    name === 'reboot' ||
    (name === 'shutdown' && args.some((arg) => arg === '-r' || arg === '--reboot')) ||
    ((name === 'init' || name === 'telinit') && args[0] === '6') ||
    (name === 'systemctl' && args.includes('reboot'))
  );
}

function isCloudInitWait({ name, args, command: { isBackground, wrappers } }: CommandStep): boolean {
  const isBounded = isBackground || wrappers.some((wrapper) => wrapper.name === 'timeout' || wrapper.name === 'setsid');
  return (
    name === 'cloud-init' && args[0] === 'status' && args.some((arg) => arg === '--wait' || arg === '-w') && !isBounded
  );
}

/** Checks for the condition of a loop that polls for the file which cloud-init writes after the user data has ended. */
function isBootFinishedPoll({ name, args, command }: CommandStep): boolean {
  const { isInLoop, isBackground, parent, source, start } = command;
  if (!isInLoop || isBackground || parent || !/^(\[\[?|test)$/.test(name)) return false;
  if (!args.some((arg) => arg.endsWith('/boot-finished')) || args.includes('-a')) return false;
  const [, keyword, negation] =
    /\b(while|until) +(! +)?$/.exec(source.text.slice(Math.max(0, start - 20), start)) ?? [];
  const isNegated = Boolean(negation) !== args.includes('!');
  return (
    keyword === (isNegated ? 'while' : 'until') &&
    /^ *[;\n]/.test(source.text.slice(command.end, command.end + 9)) &&
    !/\bbreak\b/.test(source.text)
  );
}

function findGeneralPrompt({ name, args, operands, command, effect }: CommandStep): CommandPrompt[] {
  if (hasRedirectedInput(command) || command.isFailureHandled) return [];
  if (name === 'read' && !command.isInLoop && !command.functionName && !args.some((arg) => /^-[a-z]*[tu]/.test(arg))) {
    return [{ ...effect, kind: 'read', label: name }];
  }
  if (name === 'passwd' && operands.length === args.length) return [{ ...effect, kind: 'passwd', label: name }];
  const line = `${name} ${args.join(' ')}`;
  return /^ufw (enable|reset)$/.test(line) ? [{ ...effect, kind: 'ufw', label: line }] : [];
}

function findUserSwitch({ name, args, command, effect }: CommandStep): UserSwitch[] {
  const operands = args.filter((arg, index) => !arg.startsWith('-') && args[index - 1] !== '-s');
  const isSu = name === 'su' && operands.length <= 1 && args.every((arg) => /^(-[lmps]?|--login|[^-].*)$/.test(arg));
  const wrapper = command.wrappers.at(-1);
  const isSudoShell = wrapper?.name === 'sudo' && isInteractiveShell({ name, args, command });
  const isSudo = name === 'sudo' && args.some((arg) => /^(-[EH]*[is]u?|--login|--shell)$/.test(arg));
  if ((!isSu && !isSudo && !isSudoShell) || hasRedirectedInput(command)) return [];
  const options = isSudoShell ? wrapper.options.map(({ partialValue }) => partialValue) : args;
  const user = (isSu ? operands[0] : findFlagValue(options, '-u', '-iu', '-su', '--user')) ?? 'root';
  const commandLabel = isSudo ? 'sudo -i' : wrapper?.name === 'sudo' ? `sudo ${name}` : name;
  return [{ ...effect, label: commandLabel, ...(!user.includes(UNKNOWN_PLACEHOLDER) && { user }) }];
}

/** The host state before a script starts. */
interface InitialState {
  packages?: string[];
  /** File contents by path. */
  files?: ReadonlyMap<string, string>;
}

/** Lists the changes of `script` to the firewall, sshd and logins. `files` maps the paths of existing files to content. */
export function analyzeAccessChanges(script: ShellScript, files?: InitialState['files']): Omit<HostChanges, 'reboots'> {
  const steps = trackFileChanges(listUnrolledSteps(script), files);
  const functionNames = new Set(script.commands.map(({ functionName }) => functionName));
  const programSteps = steps.filter(({ name }) => !functionNames.has(name));
  const firewall = listFirewallChanges(programSteps, files);
  return {
    firewall,
    access: [...programSteps.flatMap(listStepAccessChanges), ...listUnmodeledChanges(programSteps, firewall)],
    sshd: listSshdChanges(steps),
  };
}

export function analyzeScriptEffects(script: ShellScript, initialState: InitialState = {}): ScriptEffects {
  const { text } = script.source;
  const steps = listCommandSteps(script);
  const functionNames = new Set(script.commands.map(({ functionName }) => functionName));
  const programSteps = steps.filter(({ name }) => !functionNames.has(name));
  // One package manager can install another.
  const installedPackages = new Set(
    programSteps.flatMap((step) => (step.operands.includes('install') ? step.operands : [])),
  );
  const assumesYes = ASSUMES_YES.test(text);
  const presentPackages = new Set(initialState.packages);
  return {
    packages: programSteps.flatMap(findPackageManagerUse).filter(({ program }) => !installedPackages.has(program)),
    downloads: PROXY_OR_MIRROR.test(text) ? [] : programSteps.flatMap(findStepDownload),
    installedPackages: programSteps.flatMap(listInstalledPackages),
    reboots: programSteps
      .filter(isReboot)
      .map(({ effect, args }) => ({ ...effect, isDeferred: args.some((arg) => /^\+[1-9]|^\d+:/.test(arg)) })),
    bootWaits: programSteps
      .filter((step) => (isCloudInitWait(step) || isBootFinishedPoll(step)) && !step.command.functionName)
      .map(({ effect, command, name }) => ({ ...effect, isCertain: !command.isInBranch && name === 'cloud-init' })),
    prompts: programSteps.flatMap((step) => [
      ...(assumesYes ? [] : findPackagePrompt(step, presentPackages)),
      ...findGeneralPrompt(step),
    ]),
    userSwitches: programSteps.flatMap(findUserSwitch),
    ...analyzeAccessChanges(script, initialState.files),
  };
}
