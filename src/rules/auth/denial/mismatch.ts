import { defineFinding, defineFindings, type RawFinding } from '../../../engine/finding.ts';
import { buildSshwhyCommand, getKeyFilePath } from '../../../engine/login/commands.ts';
import { isPairKey, listInstalledFingerprints, listUsersWithKey } from '../../../engine/login/key.ts';
import { getInstanceDefaultUser, getRequestedUser } from '../../../engine/login/user.ts';
import { formatMissingReason, getKnownValue, isMissing } from '../../../model/fact.ts';
import { formatList } from '../../../util/text.ts';
import { ADD_KEY_FIX, createInventoryUserFix, createLoginUserFix, createPrivateKeyFix } from '../fixes.ts';
import { buildKeyMismatchArgs, predictKeyIssues, predictUserIssues } from '../prediction.ts';
import { type LoginDenial, listOfferedKeys } from './context.ts';

export const mismatchFindings = defineFindings({
  'key-pair-recreated': defineFinding<{ key: string; pair: string; installedFingerprints: string[] }>({
    layer: 'auth',
    severity: 'error',
    formatSummary: ({ pair }) => `The login is denied, and key pair "${pair}" was recreated after launch.`,
    formatMessage: ({ key, pair, installedFingerprints }) =>
      `${key} matches the current key pair "${pair}", which is newer than the instance, and an instance keeps the key that it was launched with. ${installedFingerprints.length > 0 ? `The console output shows that it has ${formatList(installedFingerprints)} instead.` : 'That is the likely cause, unless the key pair was reimported from the same key.'}`,
  }),
  'key-not-installed': defineFinding<{ user: string; keys: string[]; installedFingerprints: string[] }>({
    layer: 'auth',
    severity: 'error',
    formatSummary: ({ user }) => `None of your keys was installed for ${user}.`,
    formatMessage: ({ user, keys, installedFingerprints }) =>
      `The login as ${user} with ${formatList(keys, 'or')} was denied. The console output shows that cloud-init installed ${installedFingerprints.length > 0 ? `only ${formatList(installedFingerprints)}` : 'no key'} for that user.`,
  }),
  'wrong-user': defineFinding<{ user: string; expected: string; evidence: string }>({
    layer: 'auth',
    severity: 'error',
    formatSummary: ({ user, expected }) => `The user is wrong: log in as ${expected}, not ${user}.`,
    formatMessage: ({ user, evidence }) => `The login as ${user} was denied. ${evidence}`,
  }),
  'wrong-key': defineFinding<{ user: string; pair: string; fingerprint: string; keys: string[] }>({
    layer: 'auth',
    severity: 'error',
    formatSummary: ({ pair }) => `The key is wrong: none of your keys matches key pair "${pair}".`,
    formatMessage: ({ user, pair, fingerprint, keys }) =>
      `The login as ${user} was denied. The instance was launched with key pair "${pair}" (${fingerprint}), which does not match ${formatList(keys, 'or')}.`,
  }),
  'user-unknown': defineFinding<{ user: string; reason: string }>({
    layer: 'auth',
    severity: 'undecided',
    formatSummary: ({ user }) => `The login user is unknown, and ${user} was only a guess.`,
    formatMessage: ({ user, reason }) =>
      `The login as ${user} was denied, but that user was only a guess, because ${reason}. Specify the user and run again.`,
  }),
});

/** Explains a denial where the console output shows an offered key installed for a different user. */
export function explainKeyInstalledForOtherUser(denial: LoginDenial): RawFinding[] | undefined {
  const { context, login } = denial;
  for (const key of listOfferedKeys(denial)) {
    const [expected] = listUsersWithKey(key.fingerprint, context.instance);
    if (expected === undefined) continue;
    const evidence = `The console output shows that cloud-init installed ${key.label} for ${expected}.`;
    const fix = createLoginUserFix(context.target, expected, key);
    return [mismatchFindings.create('wrong-user', { user: login.user, expected, evidence }, { fix })];
  }
  return undefined;
}

export function explainNonDefaultUser({ context, login, match }: LoginDenial): RawFinding[] | undefined {
  const image = getInstanceDefaultUser(context.instance);
  if (match.kind !== 'match' || isMissing(image) || login.user === image.user) return undefined;
  const evidence = `${image.family} AMIs install the key for ${image.user}. The key is correct: ${match.key.label} matches key pair "${match.pair.name}".`;
  const fix = createLoginUserFix(context.target, image.user, match.key);
  return [mismatchFindings.create('wrong-user', { user: login.user, expected: image.user, evidence }, { fix })];
}

export function explainGuessedUser({ context, login, match }: LoginDenial): RawFinding[] | undefined {
  const image = getInstanceDefaultUser(context.instance);
  if (getRequestedUser(context.target) || !isMissing(image)) return undefined;
  const identity = match.kind === 'match' ? getKeyFilePath(match.key) : undefined;
  const fix = createInventoryUserFix(context.target, 'the login user') ?? {
    summary: 'Replace USER with the login user.',
    commands: [buildSshwhyCommand(context.target, 'USER', identity)],
  };
  return [
    mismatchFindings.create('user-unknown', { user: login.user, reason: formatMissingReason(image) }, { fix }),
    ...predictKeyIssues(context, match),
  ];
}

export function explainMissingKeyPair({ context, match }: LoginDenial): RawFinding[] | undefined {
  if (match.kind !== 'no-key-pair') return undefined;
  const rawFindings = predictKeyIssues(context, match).map(
    (rawFinding): RawFinding => ({ ...rawFinding, severity: 'error', fix: ADD_KEY_FIX }),
  );
  return [...rawFindings, ...predictUserIssues(context, match)];
}

export function explainWrongKey({ context, login, match }: LoginDenial): RawFinding[] | undefined {
  if (match.kind !== 'mismatch') return undefined;
  const fix = createPrivateKeyFix(
    context.target,
    getKnownValue(getInstanceDefaultUser(context.instance))?.user ?? login.user,
    match.pair.name,
  );
  const args = { user: login.user, ...buildKeyMismatchArgs(match.pair, match.keys) };
  // The key alone explains the denial, so an unusual user stays a warning.
  return [
    mismatchFindings.create('wrong-key', args, { resource: match.pair.name, fix }),
    ...predictUserIssues(context, match),
  ];
}

/**
 * Explains a denial by a key pair that is newer than the instance. Its age alone is not proof, because a key pair can
 * be reimported from the same key.
 */
export function explainRecreatedKeyPair(denial: LoginDenial): RawFinding[] | undefined {
  const { context, login, match } = denial;
  if (match.kind !== 'recreated') return undefined;
  const key = listOfferedKeys(denial).find((offeredKey) => isPairKey(offeredKey, match.pair));
  const installedFingerprints = listInstalledFingerprints(login.user, context.instance) ?? [];
  if (
    !key ||
    (installedFingerprints.length === 0 && getKnownValue(getInstanceDefaultUser(context.instance))?.user !== login.user)
  )
    return undefined;
  const fix = {
    summary: `Use the private key of the original "${match.pair.name}". ${ADD_KEY_FIX.summary}`,
    commands: [],
  };
  const args = { key: key.label, pair: match.pair.name, installedFingerprints };
  return [mismatchFindings.create('key-pair-recreated', args, { resource: match.pair.name, fix })];
}

/** Explains a denial where the console output lists the user's keys and none of them was offered. */
export function explainKeyNotInstalled(denial: LoginDenial): RawFinding[] | undefined {
  const { context, login } = denial;
  const installedFingerprints = listInstalledFingerprints(login.user, context.instance);
  const keys = listOfferedKeys(denial).map(({ label }) => label);
  if (!installedFingerprints || keys.length === 0) return undefined;
  const fix =
    installedFingerprints.length > 0 ? createPrivateKeyFix(context.target, login.user, undefined) : ADD_KEY_FIX;
  return [mismatchFindings.create('key-not-installed', { user: login.user, keys, installedFingerprints }, { fix })];
}
