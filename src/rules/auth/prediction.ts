import { defineFinding, defineFindings, type RawFinding } from '../../engine/finding.ts';
import type { KeyMatch } from '../../engine/login/key.ts';
import {
  getInstanceDefaultUser,
  getRequestedUser,
  isImageLoginUser,
  resolveLoginUser,
} from '../../engine/login/user.ts';
import type { RuleContext } from '../../engine/rule-context.ts';
import { formatMissingReason, getKnownValue, isMissing } from '../../model/fact.ts';
import type { KeyPair } from '../../model/instance.ts';
import { getInstanceLabel } from '../../model/instance.ts';
import type { LocalKey } from '../../model/probe.ts';
import { usesConnectionBlock } from '../../model/ssh-client.ts';
import { formatList } from '../../util/text.ts';
import { createLoginUserFix, createPrivateKeyFix } from './fixes.ts';
import { evaluateUserDataAccess } from './user-data.ts';
import { createLoginBlockerFinding } from './user-data-blockers.ts';

// Predicts login problems from the user and the keys when no login attempt has confirmed them. Users and keys may have
// been added since launch, so a prediction is never an error.

export const loginPredictionFindings = defineFindings({
  'no-key': defineFinding<{ pair?: string; isTerraform: boolean; isJumpHost?: boolean; canPushKey?: boolean }>({
    layer: 'auth',
    severity: 'error',
    formatSummary: () => 'There is no key to log in with.',
    formatMessage: ({ pair, isTerraform, isJumpHost, canPushKey }) =>
      `No usable key was found in ${isTerraform ? 'private_key (-i) or the agent, and Terraform never reads ~/.ssh' : `${isJumpHost ? '' : '-i, '}the agent or ~/.ssh`}.${pair ? ` The instance was launched with key pair "${pair}".` : ''}${canPushKey && !isTerraform ? ' If the instance runs EC2 Instance Connect, `sshwhy connect --instance-connect` logs in without a key.' : ''}`,
  }),
  'no-key-pair': defineFinding<{ instance: string }>({
    layer: 'auth',
    severity: 'warning',
    formatSummary: ({ instance }) => `${instance} was launched without a key pair.`,
    formatMessage: ({ instance }) =>
      `${instance} was launched without a key pair, so it accepts only keys from its AMI or user data, or keys added since launch.`,
  }),
  'user-mismatch': defineFinding<{ user: string; expected: string; family: string }>({
    layer: 'auth',
    severity: 'warning',
    formatSummary: ({ user, expected }) => `The AMI's default user is ${expected}, not ${user}.`,
    formatMessage: ({ user, expected, family }) =>
      `${family} AMIs install the key for ${expected}. The login as ${user} will be denied, unless that user has been set up since launch.`,
  }),
  'key-mismatch': defineFinding<{ pair: string; fingerprint: string; keys: string[] }>({
    layer: 'auth',
    severity: 'warning',
    formatSummary: ({ pair }) => `None of your keys matches key pair "${pair}".`,
    formatMessage: ({ pair, fingerprint, keys }) =>
      `Key pair "${pair}" (${fingerprint}) does not match ${formatList(keys, 'or')}. The login will be denied, unless one of your keys has been installed since launch.`,
  }),
  'key-not-compared': defineFinding<{ reason: string }>({
    layer: 'auth',
    severity: 'note',
    metadata: { isSkippedCheck: true },
    formatSummary: () => 'Your keys were not compared with the key pair.',
    formatMessage: ({ reason }) => `Cannot compare your keys with the instance's key pair: ${reason}.`,
  }),
  'user-not-compared': defineFinding<{ reason: string; isConnectionUser?: boolean }>({
    layer: 'auth',
    severity: 'note',
    metadata: { isSkippedCheck: true },
    formatSummary: ({ isConnectionUser }) =>
      `The ${isConnectionUser ? "connection's" : "AMI's default"} user is unknown.`,
    formatMessage: ({ reason, isConnectionUser }) =>
      `Cannot determine the ${isConnectionUser ? "connection's" : "instance's login"} user: ${reason}.`,
  }),
});

export function buildKeyMismatchArgs(
  pair: KeyPair,
  keys: LocalKey[],
): { pair: string; fingerprint: string; keys: string[] } {
  return {
    pair: pair.name,
    fingerprint: getKnownValue(pair.fingerprint) ?? pair.awsFingerprint ?? 'no fingerprint',
    keys: keys.map(({ label }) => label),
  };
}

/** Describes `match` as one lower-case clause, for a step summary or a message. */
export function describeKeyMatch(match: KeyMatch): string {
  switch (match.kind) {
    case 'match':
      return `the key matches key pair "${match.pair.name}"`;
    case 'mismatch':
      return `none of your keys matches key pair "${match.pair.name}"`;
    case 'no-keys':
      return `no key is available to compare with key pair "${match.pairName}"`;
    case 'no-key-pair':
      return 'the instance has no key pair';
    case 'recreated':
      return `key pair "${match.pair.name}" was recreated after launch, which leaves the old key installed`;
    case 'unknown':
      return formatMissingReason(match.missingReason);
  }
}

export function predictUserIssues({ target, instance }: RuleContext, match: KeyMatch): RawFinding[] {
  if (!instance) return [];
  const image = getInstanceDefaultUser(instance);
  if (isMissing(image)) {
    const shouldReport = !image.pending && (!target.user || image.iamAction !== undefined);
    return shouldReport
      ? [
          loginPredictionFindings.create(
            'user-not-compared',
            { reason: formatMissingReason(image) },
            { missingFact: image },
          ),
        ]
      : [];
  }
  const user = getRequestedUser(target)?.value;
  if (!user || isImageLoginUser(user, image)) return [];
  const fix = createLoginUserFix(target, image.user, match.kind === 'match' ? match.key : undefined);
  const args = { user, expected: image.user, family: image.family };
  return [loginPredictionFindings.create('user-mismatch', args, { fix })];
}

export function predictKeyIssues({ target, instance }: RuleContext, match: KeyMatch): RawFinding[] {
  if (!instance || match.kind === 'match' || (match.kind === 'unknown' && match.missingReason.pending)) return [];
  const user = target.user?.value;
  if (match.kind === 'no-key-pair')
    return [
      loginPredictionFindings.create(
        'no-key-pair',
        { instance: getInstanceLabel(instance) },
        { resource: instance.id },
      ),
    ];
  if (match.kind === 'mismatch') {
    const details = { resource: match.pair.name, fix: createPrivateKeyFix(target, user, match.pair.name) };
    return [loginPredictionFindings.create('key-mismatch', buildKeyMismatchArgs(match.pair, match.keys), details)];
  }
  // A user who only reviews the configuration, without a probe, does not need the key.
  if (match.kind === 'no-keys' && target.probe) {
    const fix = createPrivateKeyFix(target, user, match.pairName);
    return [
      loginPredictionFindings.create(
        'no-key',
        { pair: match.pairName, isTerraform: usesConnectionBlock(target), isJumpHost: target.isJump, canPushKey: true },
        { severity: 'warning', fix },
      ),
    ];
  }
  return [
    loginPredictionFindings.create(
      'key-not-compared',
      { reason: describeKeyMatch(match) },
      { missingFact: match.kind === 'unknown' ? match.missingReason : undefined },
    ),
  ];
}

/** Predicts user and key problems from the user data if it affects this login, otherwise from the AMI and key pair. */
export function predictLoginIssues(context: RuleContext, match: KeyMatch): RawFinding[] {
  const { target, instance } = context;
  const user = getKnownValue(resolveLoginUser(target, instance))?.value;
  const access =
    user &&
    evaluateUserDataAccess(instance, { user, keys: getKnownValue(target.keys) ?? [], match, authMethod: 'key' });
  if (!access) return [...predictUserIssues(context, match), ...predictKeyIssues(context, match)];
  if (access.kind === 'blocker')
    return [
      { ...createLoginBlockerFinding(access, user, 'someone has changed that since first boot'), severity: 'warning' },
    ];
  return access.keySource === 'key-pair' ? predictKeyIssues(context, match) : [];
}
