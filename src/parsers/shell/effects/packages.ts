import { posix } from 'node:path';
import { isIpAddress, isPublicAddress } from '../../../model/address.ts';
import type { EgressRequirement } from '../../../model/internet-egress.ts';
import { UNKNOWN_PLACEHOLDER } from '../../../model/located-text.ts';
import type { CommandPrompt, PackageManager, PackageUse } from '../../../model/user-data-commands.ts';
import { memoizeByObject } from '../../../util/collections.ts';
import { SHELLS } from '../wrappers.ts';
import { type CommandStep, hasRedirectedInput } from './steps.ts';
import { listReferencedPaths } from './writes.ts';

const PACKAGE_MANAGERS: ReadonlyMap<string, PackageManager> = new Map([
  ['apt', 'apt'],
  ['apt-get', 'apt'],
  ['add-apt-repository', 'apt'],
  ['apt-add-repository', 'apt'],
  ['yum', 'yum'],
  ['dnf', 'dnf'],
  ['zypper', 'zypper'],
  ['apk', 'apk'],
  ['amazon-linux-extras', 'amazon-linux-extras'],
]);

const DOWNLOAD_SUBCOMMANDS = /^(install|groupinstall|update|upgrade|(dist|full)-upgrade|makecache|refresh|add|in)$/;
const PROMPTING_SUBCOMMANDS = /^(install|groupinstall|upgrade|(dist|full)-upgrade|remove|purge|autoremove)$/;
const PROMPTING_MANAGERS: ReadonlyMap<string, 'apt' | 'rpm'> = new Map([
  ['apt', 'apt'],
  ['apt-get', 'apt'],
  ['yum', 'rpm'],
  ['dnf', 'rpm'],
]);
/** The flags that disable the confirmation prompt of each package manager. */
const NONINTERACTIVE_FLAGS = {
  apt: /^(-[a-zA-Z]*[ys][a-zA-Z]*|--(yes|assume-(yes|no)|dry-run|simulate|just-print|no-act|recon|print-uris|trivial-only))$/i,
  rpm: /^(-[a-zA-Z]*y[a-zA-Z]*|--assume(yes|no))$/,
};
/** Servers and toolchains that stock AMIs do not include, and that install dependencies. */
const LARGE_PACKAGES =
  /^(nginx|apache2|httpd|docker(\.io|-ce)?|postgresql|(mysql|mariadb|redis)-server|nodejs|npm|php|default-j(dk|re)|openjdk-\d+-[a-z-]+|build-essential)$/;
/**
 * Debian packages that have no dependency beyond a stock AMI. apt prompts only if it must add or upgrade another
 * package. That excludes curl and gpg, whose updates require the same version of libcurl4 and gpgconf.
 */
const SELF_CONTAINED_PACKAGES =
  /^(unzip|bzip2|xz-utils|zstd|tar|gzip|make|tree|pv|dos2unix|net-tools|rsync|wget|acl|less|nano|ca-certificates|apt-transport-https|lsb-release)$/;
const LOCAL_FILE = /^[./].*\.(deb|rpm|apk|whl)$/;
/** Excludes hostnames without a dot or with a private suffix, which may resolve inside the VPC. */
const PUBLIC_HOSTNAME =
  /^([a-z0-9-]+\.)+(?!(internal|local|localdomain|localhost|lan|corp|home|private|consul|test)$)[a-z]{2,}$/;
const DOWNLOAD_COMMANDS = ['curl', 'wget', 'git', 'rpm'];

export function findPackageManagerUse({ name, command, effect, isDefinitelyRun }: CommandStep): PackageUse[] {
  const manager = PACKAGE_MANAGERS.get(name);
  return manager
    ? [
        {
          ...effect,
          isCertain: isDefinitelyRun,
          manager,
          program: name,
          isFatal: command.errexit && !command.isInAndList,
        },
      ]
    : [];
}

/** Returns the entries of `names` that match `LARGE_PACKAGES`. */
export function filterLargePackages(names: unknown[]): string[] {
  return names.filter((name): name is string => typeof name === 'string' && LARGE_PACKAGES.test(name));
}

export function listInstalledPackages({ name, operands }: CommandStep): string[] {
  return PACKAGE_MANAGERS.has(name) && operands.includes('install') ? filterLargePackages(operands) : [];
}

/** Checks for quiet level 2, which implies -y for apt-get but not for apt. */
function isQuietAssumeYes(name: string, args: string[]): boolean {
  const quietFlags = args.filter((arg) => /^(-[a-zA-Z]*q|--quiet)/.test(arg));
  return name === 'apt-get' && (quietFlags.length > 1 || quietFlags.some((arg) => /qq|[2-9]$/.test(arg)));
}

/**
 * Finds the confirmation prompt of a package command. Reads earlier installs from `presentPackages`, and adds the
 * packages of a noninteractive install to it.
 */
export function findPackagePrompt(
  { name, args, operands, command, effect }: CommandStep,
  presentPackages: Set<string>,
): CommandPrompt[] {
  const kind = PROMPTING_MANAGERS.get(name);
  const subcommand = operands.find((word) => PROMPTING_SUBCOMMANDS.test(word) || (kind === 'rpm' && word === 'update'));
  if (!kind || !subcommand) return [];
  if (
    isQuietAssumeYes(name, args) ||
    hasRedirectedInput(command) ||
    args.some((arg) => NONINTERACTIVE_FLAGS[kind].test(arg) || arg.startsWith(UNKNOWN_PLACEHOLDER))
  ) {
    if (subcommand === 'install') for (const word of operands) presentPackages.add(word);
    return [];
  }
  const packages = operands.filter((word) => word !== subcommand);
  if (kind === 'apt' && subcommand === 'install' && packages.every((word) => SELF_CONTAINED_PACKAGES.test(word)))
    return [];
  const promptsOnStockImage =
    subcommand === 'install' && operands.some((word) => LARGE_PACKAGES.test(word) && !presentPackages.has(word));
  return [{ ...effect, kind, label: `${name} ${subcommand}`, promptsOnStockImage }];
}

function parseUrlRequirement(word: string): Pick<EgressRequirement, 'port' | 'isAwsService'> | undefined {
  const [, scheme, host = ''] = /^(https?):\/\/(?:[^/@]*@)?([^/:?#]+)(?:[/?#]|$)/.exec(word) ?? [];
  if (!scheme || host.includes(UNKNOWN_PLACEHOLDER)) return undefined;
  if (!(isIpAddress(host) ? isPublicAddress(host) : PUBLIC_HOSTNAME.test(host.toLowerCase()))) return undefined;
  return { port: scheme === 'http' ? 80 : 443, ...(/\.(amazonaws\.com|aws)$/.test(host) && { isAwsService: true }) };
}

function findEgressRequirement({ name, args, operands }: CommandStep): Omit<EgressRequirement, 'location'> | undefined {
  const [subcommand = '', ...rest] = operands;
  if (PACKAGE_MANAGERS.has(name)) {
    const downloadSubcommand = operands.find((word) => DOWNLOAD_SUBCOMMANDS.test(word));
    const isLocal = operands.some((word) => LOCAL_FILE.test(word));
    return downloadSubcommand && !isLocal
      ? { label: `${name} ${downloadSubcommand}`, usesPackageRepository: true }
      : undefined;
  }
  if (DOWNLOAD_COMMANDS.includes(name)) {
    if (name === 'git' && subcommand !== 'clone') return undefined;
    if (name === 'curl' && args.some((arg) => /^(-x|--resolve|--connect-to|--unix-socket)/.test(arg))) return undefined;
    const url = operands.map(parseUrlRequirement).find(Boolean);
    return url && { label: name === 'git' ? 'git clone' : name, ...url };
  }
  const isRegistryInstall = /^(pip3?|npm|gem|snap)$/.test(name) && subcommand === 'install' && rest.length > 0;
  if (isRegistryInstall && args.every((arg) => /^(-[gU]|--(upgrade|classic|global)|[a-z][a-z0-9=@_-]*)$/.test(arg))) {
    return { label: `${name} install`, port: 443 };
  }
  return name === 'aws' && subcommand === 's3' ? { label: 'aws s3', port: 443, isAwsService: true } : undefined;
}

/** Checks whether `nextStep` runs the output of `step` as a script, through a pipe or a substitution. */
function isOutputExecuted(step: CommandStep, nextStep: CommandStep | undefined): boolean {
  if (!nextStep) return false;
  const { name, args, operands, pipedFrom } = nextStep;
  if (pipedFrom === step) return SHELLS.has(name) && (operands.length === 0 || args.includes('-s'));
  const isInterpreter = SHELLS.has(name) || ['eval', 'source', '.'].includes(name);
  return step.command.isInSubstitution && isInterpreter && operands[0] === UNKNOWN_PLACEHOLDER;
}

/** Maps the base name of each file that `steps` run as a script to the index of the last step that does. */
const indexExecutedFiles = memoizeByObject(
  (steps: CommandStep[]): Map<string, number> =>
    new Map(
      steps.flatMap(({ name, operands, command }, index): [string, number][] => {
        const isInterpreter = SHELLS.has(name) || name === 'source' || name === '.';
        const program = command.program?.partialValue ?? '';
        // A program in a bin directory is an installed tool, not an installer.
        const path = isInterpreter ? operands[0] : /^(?!.*bin\/).*\//.test(program) ? program : undefined;
        return path && !path.includes(UNKNOWN_PLACEHOLDER) ? [[posix.basename(path), index]] : [];
      }),
    ),
);

/** Checks whether a later step runs a file that `step`, which is `steps[index]`, downloads. */
function isFileExecuted(step: CommandStep, index: number, steps: CommandStep[]): boolean {
  if (!/^(curl|wget|aws)$/.test(step.name)) return false;
  const executedFiles = indexExecutedFiles(steps);
  return listReferencedPaths(step).some((path) => (executedFiles.get(posix.basename(path)) ?? -1) > index);
}

/** Finds the download of `step`, which is `steps[index]`. */
export function findStepDownload(step: CommandStep, index: number, steps: CommandStep[]): EgressRequirement[] {
  const requirement = findEgressRequirement(step);
  const { location, isCertain } = step.effect;
  if (!requirement) return [];
  const isExecuted = isOutputExecuted(step, steps[index + 1]) || isFileExecuted(step, index, steps);
  return [{ ...requirement, location, ...(!isCertain && { isOptional: true }), ...(isExecuted && { isExecuted }) }];
}
