import { defineFinding, defineFindings, type RawFinding } from '../../engine/finding.ts';
import { matchKey } from '../../engine/login/key.ts';
import type { RuleContext } from '../../engine/rule-context.ts';
import { getKnownValue, isMissing } from '../../model/fact.ts';
import type { LoginAttempt } from '../../model/probe.ts';
import { SEND_PUBLIC_KEY_ACTION } from '../../model/tunnel.ts';
import { formatList } from '../../util/text.ts';
import { createPrivateKeyFix } from './fixes.ts';
import { checkExplicitKeyFiles } from './key-file.ts';

export const ephemeralKeyFindings = defineFindings({
  'own-key-refused': defineFinding<{ user: string; keys: string; untriedLabels?: string }>({
    layer: 'auth',
    severity: 'error',
    formatSummary: ({ user }) =>
      `Your key is the problem: ${user} can log in with an ephemeral key, but not with yours.`,
    formatMessage: ({ user, keys, untriedLabels }) =>
      `The host rejected ${keys}, then accepted a key pushed by EC2 Instance Connect for ${user}, so sshd and the user are correct. Either your key is missing from that user's authorized_keys, or sshd ignores the file because others can write to it or its directories.${untriedLabels ? ` Not offered, and possibly correct: ${untriedLabels}.` : ''}`,
  }),
  'throwaway-accepted': defineFinding<{ user: string }>({
    layer: 'auth',
    severity: 'note',
    formatSummary: ({ user }) => `${user} can log in with a key from EC2 Instance Connect.`,
    formatMessage: ({ user }) =>
      `None of your keys was offered, and an ephemeral key was accepted for ${user}. It expires after 60 seconds, so plain ssh still needs a key; aws ec2-instance-connect ssh pushes one for each login.`,
  }),
  'throwaway-refused': defineFinding<{ user: string }>({
    layer: 'auth',
    severity: 'error',
    formatSummary: ({ user }) => `The host rejects ${user} even with a key from EC2 Instance Connect.`,
    formatMessage: ({ user }) =>
      `AWS accepted an ephemeral key for ${user} but the host rejected it, so the cause could be your key or the host. ${user} may not exist or be allowed to log in, or the host may not use Instance Connect: its package is missing, another AuthorizedKeysCommand is set, or instance metadata is disabled.`,
  }),
  'throwaway-not-pushed': defineFinding<{ reason: string }>({
    layer: 'auth',
    severity: 'undecided',
    formatSummary: () => 'The ephemeral key could not be pushed.',
    formatMessage: ({ reason }) =>
      `--instance-connect could not push its key, because ${reason}. You need ${SEND_PUBLIC_KEY_ACTION} on the instance: see sshwhy iam-policy --instance-connect.`,
  }),
});

/** Explains a `login` that succeeded with the ephemeral key of `--instance-connect`. */
export function explainAcceptedEphemeralKey(context: RuleContext, login: LoginAttempt): RawFinding[] {
  const { target, instance } = context;
  const { user, offeredKeys, untriedKeys = [], unsupportedIdentities = [] } = login;
  if (offeredKeys.length === 0)
    return [ephemeralKeyFindings.create('throwaway-accepted', { user }), ...checkExplicitKeyFiles(context)];
  const getKeyLabel = (keyFingerprint: string): string =>
    getKnownValue(target.keys)?.find(({ fingerprint }) => fingerprint === keyFingerprint)?.label ?? keyFingerprint;
  const unreadableKeys = (getKnownValue(target.keys) ?? []).filter(
    ({ fingerprint, isSkipped, needsIdentityFlag }) => isMissing(fingerprint) && !isSkipped && !needsIdentityFlag,
  );
  const untriedLabels = [
    ...untriedKeys.map(getKeyLabel),
    ...unsupportedIdentities,
    ...unreadableKeys.map(({ label }) => label),
  ];
  const args = {
    user,
    keys: formatList(offeredKeys.map(getKeyLabel)),
    untriedLabels: untriedLabels.length > 0 ? formatList(untriedLabels) : '',
  };
  const match = matchKey(target.keys, instance);
  const fix = match.kind === 'mismatch' ? createPrivateKeyFix(target, user, match.pair.name) : undefined;
  const isCertain = untriedLabels.length === 0 && !login.ephemeralKey?.isSufficient;
  const details = { severity: isCertain ? 'error' : 'warning', ...(fix && { fix }) } as const;
  return [ephemeralKeyFindings.create('own-key-refused', args, details), ...checkExplicitKeyFiles(context)];
}

/** Explains a denied `login` that may include an ephemeral key. `explain` considers only the caller's own keys. */
export function explainDenialWithEphemeralKey(
  login: LoginAttempt,
  explain: (login: LoginAttempt) => RawFinding[],
): RawFinding[] {
  const { ephemeralKey, user, maxAuthTries, untriedKeys } = login;
  if (!ephemeralKey || ephemeralKey.outcome === 'accepted' || login.acceptedKey) return explain(login);
  // A disconnect at the extra, ephemeral key does not mean that the caller's keys exceed MaxAuthTries.
  const callerLogin =
    maxAuthTries !== undefined && !untriedKeys?.length ? { ...login, maxAuthTries: undefined } : login;
  const rawFindings = explain(callerLogin).filter(({ code }) => code !== 'no-key');
  const isExplained = rawFindings.some(({ severity }) => severity === 'error');
  const { outcome } = ephemeralKey;
  const rawFinding = isMissing(outcome)
    ? ephemeralKeyFindings.create(
        'throwaway-not-pushed',
        { reason: outcome.missing },
        isExplained ? { severity: 'warning' } : {},
      )
    : ephemeralKeyFindings.create('throwaway-refused', { user }, isExplained ? { severity: 'note' } : {});
  return [...rawFindings, rawFinding];
}
