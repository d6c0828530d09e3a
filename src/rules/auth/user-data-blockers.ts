import {
  createManualFix,
  defineFinding,
  defineFindings,
  type FindingDefinition,
  type FixProposal,
  type RawFinding,
} from '../../engine/finding.ts';
import { type AccountCreationResult, mayListKey, type UserAccount } from '../../engine/login/accounts.ts';
import type { KeyMatch } from '../../engine/login/key.ts';
import type { SourceLocation } from '../../model/network.ts';
import type { LocalKey } from '../../model/probe.ts';
import type {
  DiscardedLogins,
  KeySet,
  LoginChange,
  PublicKeyIssue,
  UserDataLogins,
} from '../../model/user-data-logins.ts';
import { formatList } from '../../util/text.ts';

// Finds the user data settings that block a login.

const USE_PUB_FILE_FIX = "Use the single line from the key's .pub file.";

export const PUBLIC_KEY_ISSUES: Record<PublicKeyIssue, { description: string; manualFix: string }> = {
  wrapped: {
    description: 'is wrapped over several lines, which breaks the key apart',
    manualFix: 'Put the key on one line.',
  },
  truncated: { description: 'is truncated or corrupt', manualFix: USE_PUB_FILE_FIX },
  'private-key': {
    description: 'is a private key',
    manualFix: 'Use the public key, and rotate the key pair: anyone on the instance can read its user data.',
  },
  path: { description: 'is a file path, not a key', manualFix: USE_PUB_FILE_FIX },
  'no-type': { description: 'is missing the key type prefix, such as ssh-rsa', manualFix: USE_PUB_FILE_FIX },
  'other-format': {
    description: "is in PEM or PuTTY's format, not OpenSSH's",
    manualFix: 'Convert it with ssh-keygen -i, or use public_key_openssh in Terraform.',
  },
  'not-a-list-of-text': {
    description: 'is empty or is not a string, so cloud-init skips all top-level keys and the key pair',
    manualFix: 'List each key as a quoted string, or remove ssh_authorized_keys.',
  },
  'not-a-key': { description: 'is not a public key', manualFix: USE_PUB_FILE_FIX },
};

interface BlockedLoginArgs {
  user: string;
  /** A clause that follows "because". */
  reason: string;
  /** A clause that follows "unless". */
  unless?: string;
}

function defineBlockerFinding(predicate: string, outcome: string): FindingDefinition<BlockedLoginArgs> {
  const formatSummary = ({ user, reason }: BlockedLoginArgs): string => `User ${user} ${predicate}, because ${reason}.`;
  return defineFinding<BlockedLoginArgs>({
    layer: 'auth',
    severity: 'error',
    formatSummary,
    formatMessage: (args) => `${formatSummary(args)} ${outcome}${args.unless ? `, unless ${args.unless}` : ''}.`,
  });
}

export const loginBlockerFindings = defineFindings({
  'user-not-created': defineBlockerFinding('is never created', 'The login is denied'),
  'user-lacks-key': defineBlockerFinding('does not get the key', 'The login is denied'),
  'user-lacks-password': defineBlockerFinding('cannot log in with a password', 'The login is denied'),
  'user-cannot-run': defineBlockerFinding('cannot run commands', 'The login is accepted and every command fails'),
});

export interface LoginCaller {
  user: string;
  /** Empty if the caller's keys are unknown. */
  keys: LocalKey[];
  match: KeyMatch;
  authMethod: 'key' | 'password' | 'either';
}

export interface LoginBlocker {
  kind: 'blocker';
  code: 'user-not-created' | 'user-lacks-key' | 'user-lacks-password' | 'user-cannot-run';
  /** A clause that follows "because". */
  reason: string;
  manualFix: string;
  location?: SourceLocation;
  unless?: string;
  /** cloud-init drops the part that sets up the login, which a user data finding at `location` reports. */
  isPartDropped?: true;
}

/** The kinds of user data change that could resolve each blocker. */
export const RESOLVING_CHANGE_KINDS: Record<LoginBlocker['code'], LoginChange['kind'][]> = {
  'user-not-created': ['user', 'anything'],
  'user-lacks-key': ['user', 'keys', 'anything'],
  'user-lacks-password': ['password', 'server', 'anything'],
  'user-cannot-run': ['user', 'password', 'anything'],
};

/** Checks whether the key set may contain one of the caller's keys. An unknown key on either side may match. */
export function mayContainCallerKey({ fingerprints, isPartial }: KeySet, { keys }: LoginCaller): boolean {
  return isPartial || mayListKey(fingerprints, keys);
}

function isIntendedForCallerKey(keySet: KeySet, caller: LoginCaller): boolean {
  const fingerprints = [
    ...keySet.fingerprints,
    ...keySet.invalidKeys.flatMap(({ intendedFingerprint }) => intendedFingerprint ?? []),
  ];
  return mayContainCallerKey({ ...keySet, fingerprints }, caller);
}

function createBlocker(
  code: LoginBlocker['code'],
  reason: string,
  manualFix: string,
  location: SourceLocation | undefined,
): LoginBlocker {
  return { kind: 'blocker', code, reason, manualFix, location };
}

function createDroppedPartBlocker(code: LoginBlocker['code'], { reason, location }: DiscardedLogins): LoginBlocker {
  return { ...createBlocker(code, reason, 'Fix the user data at that line.', location), isPartDropped: true };
}

function createNoDefaultUserBlocker(code: LoginBlocker['code'], { usersLocation }: UserDataLogins): LoginBlocker {
  const reason =
    'users has no "default" entry, and only that entry creates the AMI\'s default user and installs the key pair';
  return createBlocker(code, reason, 'Add "- default" as the first entry of users.', usersLocation);
}

/** Explains why the user data creates no account for the caller's user. `imageUser` is the AMI's default user. */
export function explainMissingAccount(
  logins: UserDataLogins,
  accounts: AccountCreationResult,
  { user }: LoginCaller,
  imageUser?: string,
): LoginBlocker | undefined {
  const code = 'user-not-created';
  const { error, skipped, created } = accounts;
  if (error && skipped.some(({ name }) => name === user)) {
    const reason = [undefined, user].includes(error.user)
      ? error.reason
      : `cloud-init stops at the earlier user ${error.user}: ${error.reason}`;
    const unless = error.unless ?? (user === 'ec2-user' ? `the AMI already has ${user}` : undefined);
    return { ...createBlocker(code, reason, error.manualFix, error.location), unless };
  }
  const droppedPart = logins.discardedLogins.find(({ users }) => users.includes(user));
  if (droppedPart) return createDroppedPartBlocker(code, droppedPart);
  const customDefaultUser = logins.defaultUser;
  if (user === imageUser && !customDefaultUser) return createNoDefaultUserBlocker('user-lacks-key', logins);
  if (customDefaultUser?.name) {
    const reason = `the user data makes ${customDefaultUser.name} the default user`;
    return createBlocker(
      user === imageUser ? 'user-lacks-key' : code,
      reason,
      `Log in as ${customDefaultUser.name}.`,
      customDefaultUser.location,
    );
  }
  if (customDefaultUser || !imageUser) return undefined;
  const reason = `users lists ${created.length > 0 ? `only ${formatList(created.map(({ name }) => name))}` : 'no user'}`;
  return createBlocker(code, reason, `Add ${user} to users, with the public key.`, logins.usersLocation);
}

/** Explains why none of the `caller`'s keys is in the `keySets` that cloud-init installs for `account`. */
export function explainMissingAuthorizedKey(
  logins: UserDataLogins,
  account: UserAccount,
  keySets: KeySet[],
  caller: LoginCaller,
  imageUser?: string,
): LoginBlocker | undefined {
  const code = 'user-lacks-key';
  const invalidKey = keySets
    .flatMap((keySet) => keySet.invalidKeys)
    .find(
      ({ intendedFingerprint }) =>
        !intendedFingerprint ||
        mayContainCallerKey({ fingerprints: [intendedFingerprint], isPartial: false, invalidKeys: [] }, caller),
    );
  if (invalidKey) {
    const { description, manualFix } = PUBLIC_KEY_ISSUES[invalidKey.issue];
    return createBlocker(code, `its entry in ssh_authorized_keys ${description}`, manualFix, invalidKey.location);
  }
  const droppedPart = logins.discardedLogins.find(({ keys }) => isIntendedForCallerKey(keys, caller));
  if (droppedPart) return createDroppedPartBlocker(code, droppedPart);
  if (account.redirectLocation) {
    return createBlocker(
      code,
      'ssh_redirect_user rejects its logins',
      'Log in as the default user.',
      account.redirectLocation,
    );
  }
  if (account.isDefault) {
    if (!logins.keyPairDisabledLocation) return undefined;
    const reason = 'allow_public_ssh_keys is disabled, so the key pair is not installed';
    return createBlocker(
      code,
      reason,
      'Remove allow_public_ssh_keys, or list the public key.',
      logins.keyPairDisabledLocation,
    );
  }
  if (account.name === imageUser && !logins.defaultUser) return createNoDefaultUserBlocker(code, logins);
  const { keys, location } = account;
  const keyListing = keys.fingerprints.length > 0 ? 'lists only other keys for it' : 'lists no key for it';
  const reason = `the user data ${keyListing}, and the key pair and the top-level keys go only to the default user`;
  return createBlocker(
    code,
    reason,
    `Add the public key to the ssh_authorized_keys of ${account.name}.`,
    keys.location ?? location,
  );
}

export function listAccountPasswords(
  logins: UserDataLogins,
  { name, isDefault }: UserAccount,
): UserDataLogins['passwords'] {
  return logins.passwords.filter(({ user }) => user === name || (user === null && isDefault));
}

export function explainPasswordLoginBlocker(
  logins: UserDataLogins,
  account: UserAccount,
  hasPassword: boolean,
): LoginBlocker | undefined {
  const code = 'user-lacks-password';
  const droppedPart = logins.discardedLogins.find(({ allowsPasswordLogin }) => allowsPasswordLogin);
  if (droppedPart) return createDroppedPartBlocker(code, droppedPart);
  const location = listAccountPasswords(logins, account)[0]?.location ?? account.location;
  if (hasPassword)
    return createBlocker(code, 'ssh_pwauth is not enabled', 'Add "ssh_pwauth: true", or use a key.', location);
  if (!location) return undefined;
  const manualFix = 'Give the user a password and "lock_passwd: false", or use a key.';
  const unless = account.mayHavePassword ? 'the AMI has cloud-init 26.2 or later' : undefined;
  return { ...createBlocker(code, 'its password is locked or not set', manualFix, location), unless };
}

/** Finds a setting that lets `account` authenticate but prevents it from running commands. */
export function findPostLoginBlocker(logins: UserDataLogins, account: UserAccount): LoginBlocker | undefined {
  const code = 'user-cannot-run';
  if (account.nologinLocation)
    return createBlocker(code, 'its shell rejects logins', 'Set "shell: /bin/bash".', account.nologinLocation);
  const expiredPassword = listAccountPasswords(logins, account).find((password) => password.isExpired);
  const reason = 'cloud-init expires the password that it sets, which also blocks key logins';
  return expiredPassword && createBlocker(code, reason, 'Add "chpasswd: { expire: false }".', expiredPassword.location);
}

export function createLoginBlockerFinding(
  { code, reason, manualFix, location, isPartDropped }: LoginBlocker,
  user: string,
  unless: string | undefined,
): RawFinding {
  const createFix = (summary: string): FixProposal =>
    createManualFix(`${summary} An instance that has already booted must be replaced to apply new user data.`);
  const finding = loginBlockerFindings.create(code, { user, reason, unless }, { location, fix: createFix(manualFix) });
  return isPartDropped ? { ...finding, deriveFix: ({ summary }) => createFix(summary) } : finding;
}
