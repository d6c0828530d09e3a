import { UNKNOWN_PLACEHOLDER } from '../../model/located-text.ts';
import type { SourceLocation } from '../../model/network.ts';
import type { BootDependency } from '../../model/user-data-commands.ts';
import { canSetAnyVariable } from '../shell/command.ts';
import { type CommandStep, listCommandSteps } from '../shell/effects/steps.ts';
import { listFileWrites } from '../shell/effects/writes.ts';
import { determinesExitStatus, listCommandWords, type ShellCommand, type ShellScript } from '../shell/index.ts';
import type { WrittenFile } from './commands-script.ts';
import type { CloudConfig } from './parsed.ts';

/** These programs set HOME for the command that they run. */
const LOGIN_WRAPPERS = ['sudo', 'doas', 'su', 'runuser'];
const COMMAND_THAT_NEEDS_HOME = /^git config (?=.*--global)/;
const METADATA_URL =
  /^(http:\/\/)?(169\.254\.169\.254|instance-data|\[fd00:ec2::254\])(:80)?\/(latest|[\d-]+)\/(?!api\/)/;
const HEADER_FLAG = /^(-[a-zA-Z]*[HK]|--(header|config))/;
const FSTAB_PATH = '/etc/fstab';
const DISK_FILE_SYSTEM = /^(ext[234]|xfs|btrfs|auto)$/;
const OPTIONAL_MOUNT = /\b(nofail|noauto|x-systemd\.automount)\b/;

function readsHome(command: ShellCommand): boolean {
  return listCommandWords(command).some(({ segments }) =>
    segments.some(({ kind, value, hasDefault }) => kind === 'variable' && value === 'HOME' && !hasDefault),
  );
}

/** Returns the state of `set -u` after a shell or `set` receives `args`. */
function applyNounsetFlags(isEnabled: boolean, args: string[]): boolean {
  const flags = /.*(?:^| )([-+])(?:[a-z]*u[a-z]*|[a-z]*o nounset)(?: |$)/i.exec(args.join(' '));
  return flags ? flags[1] === '-' : isEnabled;
}

function hasLoginWrapper(command: ShellCommand | undefined): boolean {
  if (!command) return false;
  return [command, ...command.wrappers].some(({ name = '' }) => LOGIN_WRAPPERS.includes(name));
}

/** Finds the most severe use of HOME in `script`. cloud-init runs as a system service, which has no such variable. */
function findHomeDependency(script: ShellScript): BootDependency[] {
  if (/\bHOME:?=/.test(script.source.text)) return [];
  let isNounset = applyNounsetFlags(false, script.shebang?.args ?? []);
  let firstUse: BootDependency | undefined;
  for (const { command, name, args, effect } of listCommandSteps(script)) {
    const { location, parent, isInSubshell, redirects, pipeline } = command;
    if (name === 'set' && !isInSubshell) isNounset = effect.isCertain && applyNounsetFlags(isNounset, args);
    if (hasLoginWrapper(parent)) continue;
    if (readsHome(command)) {
      const isFatal = isNounset && effect.isCertain && !isInSubshell;
      if (isFatal) return [{ kind: 'home', label: '$HOME', isFatal, location }];
      const isOutputOrTest = /^(echo|printf|test|\[)$/.test(name) && redirects.length === 0 && !pipeline;
      // A nonexistent directory in PATH has no effect.
      const isPathUpdate = /^(export )?PATH=/.test(command.source.text.slice(command.start, command.end));
      if (!isOutputOrTest && !isPathUpdate) firstUse ??= { kind: 'home', label: '$HOME', isFatal, location };
    } else if (COMMAND_THAT_NEEDS_HOME.test([name, ...args].join(' ')) && !hasLoginWrapper(command)) {
      const isFatal = effect.isCertain && command.errexit && determinesExitStatus(script, command);
      const use = { kind: 'home', label: 'git config --global', isFatal, location } as const;
      if (isFatal) return [use];
      firstUse ??= use;
    }
    if (canSetAnyVariable(command)) break;
  }
  return firstUse ? [firstUse] : [];
}

/** Finds the first metadata request without a header. In a script that requests a token, a conditional one is a fallback. */
function findImdsv1Dependency(script: ShellScript): BootDependency[] {
  const requestsToken = script.source.text.includes('api/token');
  const isImdsv1Request = ({ name, args, effect }: CommandStep): boolean =>
    (name === 'curl' || name === 'wget') &&
    args.some((arg) => METADATA_URL.test(arg)) &&
    !args.some((arg) => HEADER_FLAG.test(arg) || arg.startsWith(UNKNOWN_PLACEHOLDER)) &&
    (effect.isCertain || !requestsToken);
  const step = listCommandSteps(script).find(isImdsv1Request);
  return step ? [{ kind: 'imdsv1', program: step.name, location: step.command.location }] : [];
}

/** Converts the `fields` of an fstab entry, if the boot fails without its file system. */
function toRequiredMount(fields: string[], location: SourceLocation): BootDependency[] {
  const [device = '', mountPoint = '', type = '', options] = fields;
  if (device.startsWith('#') || mountPoint === '/' || !DISK_FILE_SYSTEM.test(type)) return [];
  if (!options || OPTIONAL_MOUNT.test(options) || options.includes(UNKNOWN_PLACEHOLDER)) return [];
  return [{ kind: 'required-mount', location, ...(!mountPoint.includes(UNKNOWN_PLACEHOLDER) && { mountPoint }) }];
}

function parseFstab(text: string, locateLine: (line: number) => SourceLocation): BootDependency[] {
  return text
    .split('\n')
    .flatMap((line, index) => toRequiredMount(line.trim().split(/(?:\s|\\t)+/), locateLine(index + 1)));
}

function listRequiredMounts(scripts: ShellScript[], config: CloudConfig, files: WrittenFile[]): BootDependency[] {
  const { mounts } = config.data;
  return [
    ...(Array.isArray(mounts) ? mounts : []).flatMap((entry, index) =>
      Array.isArray(entry)
        ? toRequiredMount(
            entry.map((field) => String(field ?? '')),
            config.locate(['mounts', index]),
          )
        : [],
    ),
    ...files.flatMap(({ path, content }) => (path === FSTAB_PATH ? parseFstab(content.text, content.locateLine) : [])),
    ...scripts
      .flatMap((script) => listCommandSteps(script))
      .flatMap((step) =>
        listFileWrites(step).flatMap(({ path, text }) =>
          path === FSTAB_PATH ? parseFstab(text, () => step.command.location) : [],
        ),
      ),
  ];
}

/** Lists what the `scripts` that cloud-init starts, and the mounts in `config` and `files`, need from the instance. */
export function listBootDependencies(
  scripts: ShellScript[],
  config: CloudConfig,
  files: WrittenFile[],
): BootDependency[] {
  return [
    ...scripts.flatMap((script) => [...findHomeDependency(script), ...findImdsv1Dependency(script)]),
    ...listRequiredMounts(scripts, config, files),
  ];
}
