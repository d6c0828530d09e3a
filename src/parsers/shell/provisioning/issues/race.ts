import type { ScriptIssue } from '../../../../model/scripts.ts';
import { formatCommandLine, type ShellCommand } from '../../index.ts';
import type { ExecutedCommand } from '../execute.ts';
import type { ProvisionedHost } from '../provisioned-host.ts';
import type { ScriptRun } from '../runs.ts';

const BOOT_WAIT_PATTERN =
  /cloud-init\s+status.*\s-(w|-wait)|boot-finished|cloud-final|\/(var\/lib|run)\/cloud|Lock::Timeout|(dpkg|apt\/\w+)\/lock|\b(pgrep|pidof|fuser|lsof)\b|is-system-running|aptdcon/i;
/** yum and dnf wait for their locks themselves. */
const APT_LOCKING_COMMAND = /^(apt|apt-get|add-apt-repository|apt-add-repository|dpkg (-i|--install|--configure))( |$)/;

function isBootWait({ name, isInLoop, words, redirects }: ShellCommand): boolean {
  if (isInLoop && name === 'sleep') return true;
  // Printing a message about a lock, or deleting it, is not a wait. An echo into a file may set apt's lock timeout.
  if (name === 'rm' || (name === 'echo' && redirects.length === 0 && !/::/.test(words.at(-1)?.text ?? '')))
    return false;
  return BOOT_WAIT_PATTERN.test(words.map(({ text }) => text).join(' '));
}

/** Returns the entry of `packages` that the command runs or starts as a service. */
function findRequiredPackage({ name, args, isFailureHandled }: ShellCommand, packages: string[]): string | undefined {
  const usedNames = name === 'systemctl' || name === 'service' ? args.map(({ partialValue }) => partialValue) : [name];
  const names = packages.map((packageName) => packageName.replace(/(\.io|-ce)$/, ''));
  return isFailureHandled ? undefined : names.find((packageName) => usedNames.includes(packageName));
}

/**
 * Finds the first command that needs the apt lock or a package from user data, unless an earlier command waits for
 * cloud-init.
 */
export function findPackageRace(
  history: ExecutedCommand[],
  { bootInstall, packageManagers }: ProvisionedHost,
): [ScriptRun, ScriptIssue][] {
  if (!bootInstall) return [];
  const { location: userData, packages } = bootInstall;
  for (const { run, command } of history) {
    if (isBootWait(command)) return [];
    const { name = '', location, isInLoop, args } = command;
    // The script installs the packages itself, with a package manager that waits for the lock.
    if (/^(yum|dnf)$/.test(name) && args.some(({ partialValue }) => packages.includes(partialValue))) return [];
    const requiredPackage = findRequiredPackage(command, packages);
    if (
      !requiredPackage &&
      !(APT_LOCKING_COMMAND.test(formatCommandLine(command)) && packageManagers?.includes('apt') !== false)
    )
      continue;
    const race = { manager: requiredPackage ?? name, userData, isInstalledByUserData: requiredPackage !== undefined };
    return isInLoop ? [] : [[run, { code: 'script-races-cloud-init', ...race, location, isFatal: false }]];
  }
  return [];
}

/**
 * Reports that a reboot in user data can interrupt the first provisioner, unless that provisioner tolerates failure or
 * is delayed.
 */
export function findRebootRace({ bootRebootLocation, steps: [firstStep] }: ProvisionedHost): ScriptIssue[] {
  if (!bootRebootLocation || firstStep?.when !== 'create' || firstStep.continuesOnFailure || firstStep.isDelayed)
    return [];
  return [
    {
      code: 'script-reboots',
      hasLaterSteps: false,
      isFromUserData: true,
      location: bootRebootLocation,
      isFatal: false,
    },
  ];
}
