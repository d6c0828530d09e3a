import {
  type AccountCreationResult,
  getInstanceLogins,
  mayInstallKey,
  simulateAccountCreation,
  type UserAccount,
} from '../../engine/login/accounts.ts';
import { getInstanceDefaultUser } from '../../engine/login/user.ts';
import { getKnownValue } from '../../model/fact.ts';
import { isDefaultImageUser } from '../../model/images.ts';
import type { Instance } from '../../model/instance.ts';
import type { LoginChange, UserDataLogins } from '../../model/user-data-logins.ts';
import {
  explainMissingAccount,
  explainMissingAuthorizedKey,
  explainPasswordLoginBlocker,
  findPostLoginBlocker,
  type LoginBlocker,
  type LoginCaller,
  listAccountPasswords,
  mayContainCallerKey,
} from './user-data-blockers.ts';

/** The effect of the user data on one login. `keySource` identifies the credential that may admit the caller. */
export type UserDataAccess = LoginBlocker | { kind: 'allowed'; keySource: 'key-pair' | 'user-data' };

/**
 * Checks whether a user data script sets up the caller's login. Scripts run after sshd starts, but Terraform and `wait`
 * retry until they finish.
 */
function isScripted(
  { changes: allChanges, allowsPasswordLogin }: UserDataLogins,
  { user, authMethod, keys }: LoginCaller,
  userExists: boolean,
): boolean {
  const changes = allChanges.filter((change) => change.kind !== 'keys' || mayInstallKey(change, keys));
  const hasExplicitChange = (kind: LoginChange['kind']): boolean =>
    changes.some((change) => change.kind === kind && change.user === user);
  const hasPossibleChange = (kind: LoginChange['kind']): boolean =>
    changes.some((change) => change.kind === kind && (change.user ?? user) === user);
  if (!userExists && !hasExplicitChange('user')) return false;
  const allowsKey = hasExplicitChange('keys') || (hasExplicitChange('user') && hasPossibleChange('keys'));
  const allowsPassword = hasPossibleChange('password') && (allowsPasswordLogin || hasPossibleChange('server'));
  return (authMethod !== 'password' && allowsKey) || (authMethod !== 'key' && allowsPassword);
}

function resolveRootAccount(
  logins: UserDataLogins,
  { created, skipped }: AccountCreationResult,
): UserAccount | undefined {
  const listedAccount = created.find(({ name }) => name === 'root');
  // cloud-init installs keys for the default user first, and root gets none if that fails.
  const isDefault = logins.isRootEnabled && !skipped.some((account) => account.isDefault);
  if (listedAccount) return { ...listedAccount, isDefault: isDefault || listedAccount.isDefault };
  const keys = { fingerprints: [], isPartial: false, invalidKeys: [] };
  const accountDefaults = { keys, groups: [], createsGroups: true, hasUserGroup: true, hasPassword: false };
  return isDefault || logins.passwords.some(({ user }) => user === 'root')
    ? { ...accountDefaults, name: 'root', isDefault }
    : undefined;
}

/** Evaluates the keys of an Ignition config. Ignition also creates each user that it lists. */
function evaluateIgnitionAccess(instance: Instance, caller: LoginCaller): UserDataAccess | undefined {
  const ignition = instance.launch?.ignition;
  if (!ignition || caller.authMethod === 'password' || !mayContainCallerKey(ignition.keys, caller)) return undefined;
  // `core` is the default user of every AMI that runs Ignition.
  const hasUser = caller.user === 'core' || ignition.names.includes(caller.user);
  return hasUser ? { kind: 'allowed', keySource: 'user-data' } : undefined;
}

/**
 * Evaluates whether the user data of `instance` allows or blocks the login of `caller`. Returns `undefined` if it does
 * not affect this login, in which case the AMI and the key pair determine the result.
 */
export function evaluateUserDataAccess(
  instance: Instance | undefined,
  caller: LoginCaller,
): UserDataAccess | undefined {
  const logins = getInstanceLogins(instance);
  // User data comes through the metadata endpoint.
  if (!instance || instance.metadataEndpoint === 'disabled') return undefined;
  if (!logins) return evaluateIgnitionAccess(instance, caller);
  const { user, match, authMethod } = caller;
  const imageUser =
    getKnownValue(getInstanceDefaultUser(instance))?.user ?? (isDefaultImageUser(user) ? user : undefined);
  const accounts = simulateAccountCreation(logins, imageUser);
  const account =
    user === 'root' ? resolveRootAccount(logins, accounts) : accounts.created.find(({ name }) => name === user);
  const userExists = account !== undefined || user === 'root' || user === imageUser;
  const scriptedAccess: UserDataAccess | undefined = isScripted(logins, caller, userExists)
    ? { kind: 'allowed', keySource: 'user-data' }
    : undefined;
  if (!account)
    return (
      scriptedAccess ??
      (logins.isPartial || user === 'root' ? undefined : explainMissingAccount(logins, accounts, caller, imageUser))
    );

  const keySets = [account.keys, ...(account.isDefault ? [logins.sharedKeys] : [])];
  const hasPassword = account.hasPassword || listAccountPasswords(logins, account).length > 0;
  const isAllowedByUserData =
    (authMethod !== 'password' && keySets.some((keySet) => mayContainCallerKey(keySet, caller))) ||
    (authMethod !== 'key' && hasPassword && logins.allowsPasswordLogin);
  const mayMatchKeyPair = authMethod !== 'password' && match.kind !== 'mismatch' && match.kind !== 'no-key-pair';
  const isAllowedByKeyPair = mayMatchKeyPair && account.isDefault && !logins.keyPairDisabledLocation;
  if (isAllowedByUserData || isAllowedByKeyPair) {
    const keySource = isAllowedByUserData && !(isAllowedByKeyPair && match.kind === 'match') ? 'user-data' : 'key-pair';
    return findPostLoginBlocker(logins, account) ?? { kind: 'allowed', keySource };
  }
  if (scriptedAccess || logins.isPartial) return scriptedAccess;
  const blocker =
    authMethod === 'password'
      ? explainPasswordLoginBlocker(logins, account, hasPassword)
      : explainMissingAuthorizedKey(logins, account, keySets, caller, imageUser);
  return blocker ?? { kind: 'allowed', keySource: 'key-pair' };
}
