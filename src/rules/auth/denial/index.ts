import { defineFinding, defineFindings, type RawFinding } from '../../../engine/finding.ts';
import { findLoginChange, getInstanceLogins } from '../../../engine/login/accounts.ts';
import { listInstalledFingerprints } from '../../../engine/login/key.ts';
import { getInstanceDefaultUser, isImageLoginUser } from '../../../engine/login/user.ts';
import { formatMissingReason, getKnownValue, isMissing } from '../../../model/fact.ts';
import { createLoginUserFix, createPrivateKeyFix } from '../fixes.ts';
import { checkExplicitKeyFiles, type KeyFinding } from '../key-file.ts';
import { describeKeyMatch } from '../prediction.ts';
import { evaluateUserDataAccess } from '../user-data.ts';
import { createLoginBlockerFinding, RESOLVING_CHANGE_KINDS } from '../user-data-blockers.ts';
import { type DenialExplainer, isPublicKeyAuthUnavailable, type LoginDenial, listOfferedKeys } from './context.ts';
import {
  explainBootInProgress,
  explainMetadataDisabled,
  explainRejectedInstalledKey,
  explainRejectedMatchingKey,
} from './matching-key.ts';
import {
  explainDenialAfterAcceptedKey,
  explainPasswordResult,
  explainPossiblePasswordLogin,
  explainPublicKeyAuthUnavailable,
} from './methods.ts';
import {
  explainGuessedUser,
  explainKeyInstalledForOtherUser,
  explainKeyNotInstalled,
  explainMissingKeyPair,
  explainNonDefaultUser,
  explainRecreatedKeyPair,
  explainWrongKey,
} from './mismatch.ts';
import {
  explainClientKeyAuthDisabled,
  explainKeyNotOffered,
  explainMaxAuthTriesExceeded,
  explainNoUsableKey,
  explainSkippedMatchingKey,
  explainUnusableKeyFile,
} from './not-offered.ts';

const USER_DATA_EDITED_CAVEAT = 'the user data was different at first boot, when cloud-init read it';

export const denialFindings = defineFindings({
  'login-denied': defineFinding<{ user: string; hints: string[] }>({
    layer: 'auth',
    severity: 'error',
    formatSummary: ({ user }) => `The login as ${user} is denied.`,
    formatMessage: ({ user, hints }) =>
      `The login as ${user} was denied. Either the user or the key is wrong; the server does not report which. ${hints.join(' ')}`,
  }),
});

/** Explains `denial` from the users and keys in the user data, which take precedence over the AMI and key pair. */
function explainByUserData(denial: LoginDenial): RawFinding[] | undefined {
  const { context, login, match } = denial;
  const { instance } = context;
  const { user } = login;
  const logins = getInstanceLogins(instance);
  const access = evaluateUserDataAccess(instance, { user, keys: listOfferedKeys(denial), match, authMethod: 'key' });
  if (!logins || !access) return undefined;
  const installedFingerprints = listInstalledFingerprints(user, instance);
  const createDeniedFindings = (...hints: string[]): RawFinding[] => [
    denialFindings.create('login-denied', { user, hints }),
  ];
  if (access.kind === 'allowed') {
    const isImageDefault =
      user === (getKnownValue(getInstanceDefaultUser(instance))?.user ?? user) || match.kind !== 'match';
    if (installedFingerprints || (access.keySource === 'key-pair' && isImageDefault)) return undefined;
    return createDeniedFindings(
      `The user data sets up logins as ${user}. It may not have finished, a step may have failed, or ${USER_DATA_EDITED_CAVEAT}.`,
    );
  }
  // A nologin shell or an expired password does not cause a key rejection, and the console output shows whether the
  // user was created.
  if (access.code === 'user-cannot-run' || (access.code === 'user-not-created' && installedFingerprints))
    return undefined;
  const change = findLoginChange(logins, user, RESOLVING_CHANGE_KINDS[access.code]);
  if (!change) return [createLoginBlockerFinding(access, user, access.unless ?? USER_DATA_EDITED_CAVEAT)];
  const { summary, location, fix, deriveFix } = createLoginBlockerFinding(access, user, undefined);
  const hint = 'That is the likely cause, although a command in the user data may correct it.';
  return createDeniedFindings(summary, hint).map((rawFinding) => ({ ...rawFinding, location, fix, deriveFix }));
}

/** Reports a denial that could be caused by either the user or the key, with hints about which is more likely. */
function explainAmbiguousDenial({ context, login, match }: LoginDenial): RawFinding[] {
  const { user } = login;
  const image = getInstanceDefaultUser(context.instance);
  const keyHint =
    match.kind === 'match'
      ? `The user is probably wrong, because ${describeKeyMatch(match)}.`
      : `Cannot check the key: ${describeKeyMatch(match)}.`;
  if (isMissing(image)) {
    const userHint = `Cannot check the user: ${formatMissingReason(image)}.`;
    const rootHint = user === 'root' ? ' Many hosts do not allow root logins.' : '';
    const hostHint = `A correct key is also rejected if the home directory's permissions are too open, or AllowUsers excludes the user. The sshd log on the host shows the reason.${rootHint}`;
    return context.instance
      ? [denialFindings.create('login-denied', { user, hints: [userHint, keyHint] })]
      : [denialFindings.create('login-denied', { user, hints: [hostHint] })];
  }
  if (isImageLoginUser(user, image)) {
    const userHint = `The key is probably wrong, because ${user} is the default user of ${image.family} AMIs.`;
    const fix = createPrivateKeyFix(context.target, user, getKnownValue(context.instance?.keyName) ?? undefined);
    return [denialFindings.create('login-denied', { user, hints: [userHint, keyHint] }, { fix })];
  }
  const userHint = `The user is probably wrong, because ${image.family} AMIs install the key for ${image.user}.`;
  const identity = getKnownValue(context.target.keys)?.find(({ origin }) => origin === 'identity');
  const fix = createLoginUserFix(context.target, image.user, identity);
  return [denialFindings.create('login-denied', { user, hints: [userHint, keyHint] }, { fix })];
}

/** In priority order: the first explainer that returns findings is used. */
const EXPLAINERS: DenialExplainer[] = [
  // Causes that the server reported explicitly.
  explainDenialAfterAcceptedKey,
  explainPublicKeyAuthUnavailable,
  // Credentials that never reached the server, so that local files and probe limits are not blamed on it.
  explainClientKeyAuthDisabled,
  explainUnusableKeyFile,
  explainSkippedMatchingKey,
  explainMaxAuthTriesExceeded,
  explainKeyNotOffered,
  explainPasswordResult,
  explainPossiblePasswordLogin,
  explainNoUsableKey,
  // The console output takes precedence over what the AMI and the key pair suggest.
  explainRejectedInstalledKey,
  explainByUserData,
  explainKeyInstalledForOtherUser,
  explainGuessedUser,
  explainMissingKeyPair,
  explainWrongKey,
  explainRecreatedKeyPair,
  explainMetadataDisabled,
  explainKeyNotInstalled,
  explainBootInProgress,
  explainNonDefaultUser,
  explainRejectedMatchingKey,
];

function findFirstExplanation(denial: LoginDenial): RawFinding[] {
  for (const explain of EXPLAINERS) {
    const rawFindings = explain(denial);
    if (rawFindings) return rawFindings;
  }
  return explainAmbiguousDenial(denial);
}

/** Appends key findings to `passwordFindings`, downgraded to warnings because the untried password may still work. */
function appendKeyWarnings(passwordFindings: RawFinding[], denial: LoginDenial): RawFinding[] {
  const { login } = denial;
  const methods = ['publickey'];
  const keyFindings = findFirstExplanation({ ...denial, login: { ...login, methods, password: undefined } });
  const confirmedFindings = keyFindings.filter(
    ({ code }) => !['no-key', 'login-denied', 'user-unknown'].includes(code),
  );
  return [
    ...passwordFindings,
    ...confirmedFindings.map(
      (rawFinding): RawFinding =>
        rawFinding.severity === 'error' ? { ...rawFinding, severity: 'warning' } : rawFinding,
    ),
  ];
}

export function explainDenial(denial: LoginDenial): RawFinding[] {
  const { context, login } = denial;
  const hasKeyAuthFailed = !isPublicKeyAuthUnavailable(login) && !login.partial;
  const passwordFindings =
    login.password === 'unvouched' && hasKeyAuthFailed ? explainPasswordResult(denial) : undefined;
  const rawFindings: KeyFinding[] = passwordFindings
    ? appendKeyWarnings(passwordFindings, denial)
    : findFirstExplanation(denial);
  const reportedKeyLabels = new Set(rawFindings.map(({ keyLabel }) => keyLabel));
  return [...rawFindings, ...checkExplicitKeyFiles(context).filter(({ keyLabel }) => !reportedKeyLabels.has(keyLabel))];
}
