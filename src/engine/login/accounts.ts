import { type Fact, getKnownValue, isMissing } from '../../model/fact.ts';
import { isAmazonLinux2 } from '../../model/images.ts';
import type { Image, Instance } from '../../model/instance.ts';
import type { SourceLocation } from '../../model/network.ts';
import type { LocalKey } from '../../model/probe.ts';
import type { UserData } from '../../model/user-data.ts';
import type { LoginChange, UserDataLogins, UserEntry } from '../../model/user-data-logins.ts';

export interface UserAccount extends UserEntry {
  name: string;
  isDefault: boolean;
  /** An entry with the default user's name unlocks its password, which takes effect in cloud-init 26.2 and later. */
  mayHavePassword?: boolean;
}

/** The error that stops cloud-init from creating further users. */
interface AccountCreationError {
  /** Absent if the error occurs before the first user. */
  user?: string;
  /** A clause that follows "because". */
  reason: string;
  manualFix: string;
  location?: SourceLocation;
  /** A clause that follows "unless", for cases in which even stock AMIs differ. */
  unless?: string;
}

export interface AccountCreationResult {
  created: UserAccount[];
  /** The account that fails, and all accounts after it. */
  skipped: UserAccount[];
  error?: AccountCreationError;
}

/** Linux groups that exist in at least one stock AMI. A reference to one is never reported as an error. */
const STANDARD_GROUPS = new Set(
  `root adm admin wheel sudo users staff operator daemon bin sys tty disk lp mail news uucp man proxy kmem dialout fax
  voice cdrom floppy tape audio dip www-data backup list irc src shadow utmp video sasl plugdev games nogroup nobody
  netdev lxd docker input kvm render syslog crontab ftp lock systemd-journal`.split(/\s+/),
);
/** Groups that exist without a user of the same name, keyed by the AMI's default user. */
const IMAGE_GROUPS: Record<string, string[]> = { ubuntu: ['admin', 'operator', 'staff'], admin: ['operator', 'staff'] };

/**
 * Lists the accounts in creation order. cloud-init merges an entry with the default user's name into the default user,
 * and creates that user last.
 */
function listAccountsInCreationOrder(
  { users, defaultUser }: UserDataLogins,
  imageUser: string | undefined,
): UserAccount[] {
  const name = defaultUser && (defaultUser.name ?? imageUser);
  const otherAccounts = users
    .filter((entry) => entry.name !== name)
    .map((entry): UserAccount => ({ ...entry, name: entry.name ?? '', isDefault: false }));
  if (!defaultUser || !name) return otherAccounts;
  const sameNameEntry = users.find((entry) => entry.name === name);
  if (!sameNameEntry) return [...otherAccounts, { ...defaultUser, name, isDefault: true }];
  const { nologinLocation: _, ...mergedFields } = sameNameEntry;
  const keys = defaultUser.keys.location ? defaultUser.keys : sameNameEntry.keys;
  const account: UserAccount = {
    ...mergedFields,
    ...defaultUser,
    name,
    isDefault: true,
    mayHavePassword: sameNameEntry.hasPassword,
    keys: { ...keys, isPartial: sameNameEntry.keys.isPartial || defaultUser.keys.isPartial },
    groups: [...sameNameEntry.groups, ...defaultUser.groups],
    hasUserGroup: sameNameEntry.hasUserGroup && defaultUser.hasUserGroup,
  };
  return [...otherAccounts, account];
}

/**
 * Simulates cloud-init and useradd for `account`, and returns the error if they fail. `groups` maps the groups created
 * so far to their source locations, and is updated in place.
 */
function simulateUserCreation(
  account: UserAccount,
  groups: Map<string, SourceLocation | undefined>,
  imageUser?: string,
): AccountCreationError | undefined {
  const { name: user, location, primaryGroup, rejectionReason } = account;
  if (rejectionReason) return { user, reason: rejectionReason, manualFix: 'Remove one of the two.', location };
  if (/\s/.test(user)) {
    const reason = 'a name in users contains a space, which useradd rejects';
    return {
      user,
      reason,
      manualFix: 'List each user as a separate entry.',
      location,
      unless: 'this release trims names',
    };
  }
  if (user === 'root') return undefined;
  const requiredGroups = [...account.groups, ...(primaryGroup ? [primaryGroup] : [])];
  // The primary group is created only if there are supplementary groups, which the default user always has.
  if (account.createsGroups && (account.groups.length > 0 || account.isDefault)) {
    for (const group of requiredGroups) if (!groups.has(group)) groups.set(group, location);
  }
  const missingGroup = requiredGroups.find(
    (group) => !groups.has(group) && !STANDARD_GROUPS.has(group) && /^[a-z_]/.test(group),
  );
  if (missingGroup) {
    const manualFix = `List ${missingGroup} under the top-level groups.`;
    return { user, reason: `useradd is given the group ${missingGroup}, which nothing creates`, manualFix, location };
  }
  if (!account.hasUserGroup) return undefined;
  const isImageGroup = IMAGE_GROUPS[imageUser ?? '']?.includes(user);
  if (!groups.has(user) && !isImageGroup) {
    groups.set(user, location);
    return undefined;
  }
  return {
    user,
    reason: `${isImageGroup ? 'the AMI has' : 'the user data first creates'} a group ${user}, and useradd then fails to create the user's own group of that name`,
    manualFix: isImageGroup ? `Give the user primary_group: ${user}.` : `Remove the group ${user}: useradd creates it.`,
    location: groups.get(user) ?? location,
    // useradd is not run for an existing user, as on AMIs that were booted during their build.
    ...(user === 'ec2-user' && { unless: `the AMI already has ${user}` }),
  };
}

/** Simulates cloud-init's `users_groups` module, which stops at the first user that fails. */
export function simulateAccountCreation(logins: UserDataLogins, imageUser: string | undefined): AccountCreationResult {
  const accounts = listAccountsInCreationOrder(logins, imageUser);
  if (logins.parseError)
    return { created: [], skipped: accounts, error: { ...logins.parseError, manualFix: 'Remove the entry.' } };
  const groups = new Map<string, SourceLocation | undefined>(
    logins.groups.map(({ name, location }) => [name, location]),
  );
  for (const [index, account] of logins.isPartial ? [] : accounts.entries()) {
    const error = simulateUserCreation(account, groups, imageUser);
    if (error) return { created: accounts.slice(0, index), skipped: accounts.slice(index), error };
  }
  return { created: accounts, skipped: [] };
}

/**
 * Adjusts `logins` for `image`. Amazon Linux 2 runs some user data parts that other AMIs drop, so those parts may
 * change any login.
 */
function adjustLoginsToImage(image: Fact<Image>, logins: UserDataLogins): UserDataLogins {
  if (!isAmazonLinux2(image)) return logins;
  const runnableParts = logins.discardedLogins.filter(({ isToleratedByAmazonLinux2 }) => isToleratedByAmazonLinux2);
  const changes = [
    ...logins.changes,
    ...runnableParts.flatMap(({ location, users }): LoginChange[] => [
      { kind: 'anything', location },
      ...users.map((user): LoginChange => ({ kind: 'user', user, location })),
    ]),
  ];
  return {
    ...logins,
    changes,
    discardedLogins: logins.discardedLogins.filter(({ isToleratedByAmazonLinux2 }) => !isToleratedByAmazonLinux2),
  };
}

/** Matches AMIs that use their own agent instead of cloud-init. */
const NON_CLOUD_INIT_IMAGE_PATTERN = /windows|bottlerocket|flatcar|coreos|rhcos|talos|nixos|macos|^alpine-.*-tiny/i;

/** Returns the name of the agent that processes the user data on `instance`, if it is not cloud-init. */
export function findAlternateUserDataAgent({ otherConsumer }: UserData, instance: Instance): string | undefined {
  const hasOwnAgent =
    instance.isWindows || NON_CLOUD_INIT_IMAGE_PATTERN.test(getKnownValue(instance.image)?.name ?? '');
  return otherConsumer ?? (hasOwnAgent ? "the AMI's own agent" : undefined);
}

/** Returns the login settings in the user data of `instance`, if they are known and cloud-init processes them. */
export function getInstanceLogins(instance: Instance | undefined): UserDataLogins | undefined {
  const userData = getKnownValue(instance?.userData);
  if (!instance || !userData?.logins || findAlternateUserDataAgent(userData, instance)) return undefined;
  return adjustLoginsToImage(instance.image, userData.logins);
}

/** Checks whether `change` may install one of `keys`. An empty `keys` stands for keys that are unknown. */
export function mayInstallKey({ kind, fingerprints }: LoginChange, keys: LocalKey[]): boolean {
  return kind === 'keys' && (!fingerprints || mayListKey(fingerprints, keys));
}

/** Checks whether `fingerprints` may list one of `keys`. An unknown key, or an empty `keys`, may match. */
export function mayListKey(fingerprints: string[], keys: LocalKey[]): boolean {
  const mayBeListed = ({ fingerprint, generatedKey }: LocalKey): boolean =>
    isMissing(fingerprint) ? !generatedKey : fingerprints.includes(fingerprint);
  return fingerprints.length > 0 && (keys.length === 0 || keys.some(mayBeListed));
}

/** Finds the first scripted change of one of `kinds` that may affect `user`. An omitted filter matches any change. */
export function findLoginChange(
  logins: UserDataLogins,
  user: string | undefined,
  kinds?: LoginChange['kind'][],
): LoginChange | undefined {
  return logins.changes.find(
    (change) => (!kinds || kinds.includes(change.kind)) && (!user || !change.user || change.user === user),
  );
}
