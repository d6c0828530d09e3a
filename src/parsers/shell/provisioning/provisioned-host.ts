import { getKnownValue } from '../../../model/fact.ts';
import { detectOperatingSystem, findImageUser } from '../../../model/images.ts';
import { lookUpResource, type Network, type ResourceId, type SourceLocation } from '../../../model/network.ts';
import type { UserData } from '../../../model/user-data.ts';
import type { PackageManager } from '../../../model/user-data-commands.ts';
import type { UserDataLogins } from '../../../model/user-data-logins.ts';
import { PROXY_OR_MIRROR } from '../effects/index.ts';
import type { RunShell } from './runs.ts';
import type { RemoteStep } from './steps.ts';

/** A host and its provisioning steps, in a valid execution order. */
export interface ProvisionedHost {
  /** Present for an EC2 instance. */
  instanceId?: ResourceId;
  /** The OS family. Present only for a stock AMI. */
  family?: string;
  /** The instance is not launched yet, and uses a stock AMI. */
  isNewFromStockImage?: boolean;
  /** The users that user data creates without a sudoers rule. Absent when user data may add a rule for any user. */
  usersWithoutSudo?: string[];
  /** The default package manager comes first. */
  packageManagers?: PackageManager[];
  /** The shell that implements /bin/sh. */
  systemShell: RunShell;
  /**
   * The location of the first package installation in user data, and the well-known packages that user data installs.
   */
  bootInstall?: { location: SourceLocation; packages: string[] };
  /** The location of the reboot in user data. */
  bootRebootLocation?: SourceLocation;
  /** Each configured user data value. An unknown or encoded value is an empty string. */
  userDataTexts: string[];
  steps: RemoteStep[];
  /** Checks whether step `earlier` definitely ends before step `later` connects. */
  precedes(earlier: RemoteStep, later: RemoteStep): boolean;
}

const SH_IS_DASH = /^(Ubuntu|Debian)/;
const SH_IS_BASH = /^(Amazon Linux|RHEL|SUSE|Fedora|CentOS|Rocky|AlmaLinux|Oracle|Flatcar)/;
const PERMISSION_CHANGE_PATTERN =
  /chown|chmod|setfacl|usermod|owner|homedir|useradd|mkdir .*-p?m|install .*-[dom]|mount|\|\s*(sudo )?(ba)?sh|\.sh\b|ansible|#include/;

function resolveSystemShell(family: string = ''): RunShell {
  if (SH_IS_DASH.test(family)) return 'dash';
  return SH_IS_BASH.test(family) ? 'bash-as-sh' : 'unknown';
}

/**
 * Finds the package installation and the reboot in `userData`. `packages:` uses the system package manager, which is
 * apt on every host where a provisioner's apt can race with it.
 */
export function summarizeBootActions(
  userData: UserData | null | undefined,
): Pick<ProvisionedHost, 'bootInstall' | 'bootRebootLocation'> {
  const { packages = [], downloads = [], installedPackages = [], reboots = [] } = userData?.commands ?? {};
  const firstInstall =
    packages.find(({ manager }) => manager === 'apt') ??
    downloads.find(({ usesPackageRepository }) => usesPackageRepository);
  return {
    bootInstall: firstInstall && { location: firstInstall.location, packages: installedPackages },
    bootRebootLocation: reboots.find(({ isDeferred }) => !isDeferred)?.location,
  };
}

function listUsersWithoutSudo(logins: UserDataLogins | undefined): ProvisionedHost['usersWithoutSudo'] {
  const { users = [], changes = [], defaultUser } = logins ?? {};
  if (changes.some(({ kind }) => kind === 'anything')) return undefined;
  const privilegedNames = [defaultUser, ...users.filter(({ isSudoMissing }) => !isSudoMissing)].map(
    (entry) => entry?.name,
  );
  const createdNames = [...users.map(({ name }) => name), ...changes.map(({ kind, user }) => kind === 'user' && user)];
  return createdNames.flatMap((name) => (name && !privilegedNames.includes(name) ? [name] : []));
}

/** What is known about a host apart from its steps and the text of its user data. */
export type HostFacts = Omit<ProvisionedHost, 'userDataTexts' | 'steps' | 'precedes'>;

/** Derives the facts of instance `instanceId` from its AMI and its parsed user data in `network`. */
export function deriveHostFacts(network: Network, instanceId: ResourceId): HostFacts {
  const instance = getKnownValue(lookUpResource(network.instances, instanceId));
  const family = instance && getKnownValue(findImageUser(instance.image))?.family;
  const userData = getKnownValue(instance?.userData);
  return {
    instanceId,
    family,
    isNewFromStockImage: family !== undefined && instance?.launch?.isNew,
    usersWithoutSudo: listUsersWithoutSudo(userData?.logins),
    packageManagers: detectOperatingSystem(getKnownValue(instance?.image))?.packageManagers,
    systemShell: userData?.commands?.replacesSystemShell ? 'bash-as-sh' : resolveSystemShell(family),
    ...(instance?.launch?.isNew !== false && summarizeBootActions(userData)),
  };
}

/** Checks whether user data may match `pattern`. User data that is not plain text always may. */
function canUserDataMatch({ userDataTexts }: ProvisionedHost, pattern: Pick<RegExp, 'test'>): boolean {
  return userDataTexts.some((text) => !/^\s*#/.test(text) || pattern.test(text));
}

/** Checks whether user data may change file ownership or permissions. */
export function canUserDataChangePermissions(host: ProvisionedHost): boolean {
  return canUserDataMatch(host, PERMISSION_CHANGE_PATTERN);
}

export function canUserDataContain(host: ProvisionedHost, word: string): boolean {
  return canUserDataMatch(host, { test: (text) => text.includes(word) });
}

/**
 * Checks for user data on a non-EC2 host. The rules evaluate only EC2 user data, so it may undo the provisioners'
 * restrictions unnoticed.
 */
export function hasUnevaluatedUserData(host: ProvisionedHost): boolean {
  return !host.instanceId && canUserDataMatch(host, /./);
}

export function canUserDataSetProxy(host: ProvisionedHost): boolean {
  return canUserDataMatch(host, PROXY_OR_MIRROR) || canUserDataMatch(host, /proxy|mirror/i);
}
