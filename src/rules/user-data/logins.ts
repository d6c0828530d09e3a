import { createManualFix, defineFinding, defineFindings, type RawFinding } from '../../engine/finding.ts';
import { findLoginChange, simulateAccountCreation } from '../../engine/login/accounts.ts';
import { getInstanceDefaultUser } from '../../engine/login/user.ts';
import { getKnownValue } from '../../model/fact.ts';
import type { Instance } from '../../model/instance.ts';
import type { KeySet, PublicKeyIssue, UserDataLogins } from '../../model/user-data-logins.ts';
import { PUBLIC_KEY_ISSUES } from '../auth/user-data-blockers.ts';

const DEFAULT_USER_LABEL = 'the default user';

export const userDataLoginFindings = defineFindings({
  'user-data-bad-key': defineFinding<{ issue: PublicKeyIssue; user: string }>({
    layer: 'user-data',
    severity: 'warning',
    formatSummary: ({ user, issue }) => `A key for ${user} ${PUBLIC_KEY_ISSUES[issue].description}.`,
    formatMessage: ({ user, issue }) =>
      `An entry in ssh_authorized_keys ${PUBLIC_KEY_ISSUES[issue].description}. Nobody can log in as ${user} with it.`,
    createFix: ({ issue }) => createManualFix(PUBLIC_KEY_ISSUES[issue].manualFix),
  }),
  'user-data-users-fail': defineFinding<{ users: string[]; reason: string; unless?: string }>({
    layer: 'user-data',
    severity: 'warning',
    formatSummary: () => 'cloud-init fails while it creates the users.',
    formatMessage: ({ users, reason, unless }) =>
      `cloud-init stops creating users, because ${reason}. It skips ${users.join(', ') || 'all of them'}${unless ? `, unless ${unless}` : ''}.`,
  }),
  'user-data-no-default-user': defineFinding<Record<string, never>>({
    layer: 'user-data',
    severity: 'note',
    formatSummary: () => "The users list omits the AMI's default user.",
    formatMessage: () =>
      'users has no "default" entry, so the AMI\'s default user, such as ubuntu or ec2-user, gets neither the key pair nor the top-level ssh_authorized_keys.',
  }),
  'user-data-password-expires': defineFinding<{ user: string; isDefinite: boolean }>({
    layer: 'user-data',
    severity: 'warning',
    formatSummary: ({ user, isDefinite }) =>
      `The password of ${user} ${isDefinite ? 'expires' : 'may expire'} immediately.`,
    formatMessage: ({ user, isDefinite }) =>
      `${isDefinite ? 'cloud-init expires the' : 'Most releases of cloud-init since 22.3 expire even the hashed'} password set for ${user}. Until someone changes it at a terminal, no command runs over SSH as that user, even with a key.`,
    createFix: () => createManualFix('If that user runs commands over SSH, add "chpasswd: { expire: false }".'),
  }),
});

function reportInvalidKeys({ invalidKeys }: KeySet, name: string | null | undefined): RawFinding[] {
  const user = name ?? DEFAULT_USER_LABEL;
  return invalidKeys.map(({ issue, location }) =>
    userDataLoginFindings.create('user-data-bad-key', { issue, user }, { location }),
  );
}

function checkUserCreation(logins: UserDataLogins, instance: Instance | undefined): RawFinding[] {
  const imageUser = getKnownValue(getInstanceDefaultUser(instance))?.user;
  const { error, skipped } = simulateAccountCreation(logins, imageUser);
  if (!error || (error.user && findLoginChange(logins, error.user, ['user']))) return [];
  const hasUnnamedDefaultUser = logins.defaultUser && !logins.defaultUser.name && !imageUser;
  const users = [...skipped.map(({ name }) => name), ...(hasUnnamedDefaultUser ? [DEFAULT_USER_LABEL] : [])];
  const details = { location: error.location, fix: createManualFix(error.manualFix) };
  return [
    userDataLoginFindings.create(
      'user-data-users-fail',
      { users, reason: error.reason, unless: error.unless },
      details,
    ),
  ];
}

/**
 * Reports the issues in `logins` that are independent of the connecting user. The auth rules check a specific login.
 */
export function checkUserDataLogins(logins: UserDataLogins, instance?: Instance): RawFinding[] {
  const { users, defaultUser: defaultAccount, sharedKeys, passwords, usersLocation, isPartial, parseError } = logins;
  const isDefaultUserOmitted = !defaultAccount && !isPartial && !parseError;
  return [
    ...checkUserCreation(logins, instance),
    ...[...users, ...(defaultAccount ? [defaultAccount] : [])].flatMap(({ keys, name }) =>
      reportInvalidKeys(keys, name),
    ),
    ...reportInvalidKeys(sharedKeys, defaultAccount?.name),
    ...(isDefaultUserOmitted
      ? [userDataLoginFindings.create('user-data-no-default-user', {}, { location: usersLocation })]
      : []),
    ...passwords
      .filter(({ isExpired, mayExpire, user }) => (isExpired || mayExpire) && (user || defaultAccount) && !isPartial)
      .map(({ user, isExpired, location }) =>
        userDataLoginFindings.create(
          'user-data-password-expires',
          { user: user ?? defaultAccount?.name ?? DEFAULT_USER_LABEL, isDefinite: isExpired },
          { location },
        ),
      ),
  ];
}

function isOnSameLine({ location: left }: RawFinding, { location: right }: RawFinding): boolean {
  return left?.file === right?.file && left?.line === right?.line;
}

/**
 * Merges each login failure into the user data error on the same line that causes it. If the cause is not an error, as
 * after boot, keeps the login finding and derives its fix from the cause's fix.
 */
function mergeLoginsWithCauses(rawFindings: RawFinding[]): RawFinding[] {
  const replacements = new Map<RawFinding, RawFinding | undefined>(
    rawFindings.map((rawFinding) => [rawFinding, rawFinding]),
  );
  for (const login of rawFindings) {
    if (!login.deriveFix) continue;
    const cause = rawFindings.find(
      (candidate) => candidate.layer === 'user-data' && candidate.fix && isOnSameLine(candidate, login),
    );
    if (!cause?.fix) continue;
    if (cause.severity === 'error') {
      replacements
        .set(cause, { ...cause, summary: login.summary, message: `${cause.message} ${login.message}` })
        .set(login, undefined);
    } else replacements.set(login, { ...login, fix: login.deriveFix(cause.fix) });
  }
  return [...replacements.values()].filter((rawFinding) => rawFinding !== undefined);
}

/** Removes each generic login finding for a line that an auth rule already reports for the connecting user. */
export function deduplicateLoginFindings(rawFindings: RawFinding[]): RawFinding[] {
  const isReportedByAuthRule = (rawFinding: RawFinding): boolean =>
    rawFindings.some((candidate) => candidate.layer === 'auth' && isOnSameLine(candidate, rawFinding));
  return mergeLoginsWithCauses(
    rawFindings.filter(
      (rawFinding) => !(rawFinding.code in userDataLoginFindings.definitions) || !isReportedByAuthRule(rawFinding),
    ),
  );
}
