import { defineFinding, defineFindings, type RawFinding } from '../../engine/finding.ts';
import { buildSshCommand } from '../../engine/login/commands.ts';
import { findAcceptedKey, isKeyRejectedByClient, listUsersWithKey } from '../../engine/login/key.ts';
import { getInstanceDefaultUser } from '../../engine/login/user.ts';
import type { RuleContext } from '../../engine/rule-context.ts';
import { isMissing } from '../../model/fact.ts';
import { getKeyOfferLimit } from '../../model/openssh-version.ts';
import { DEFAULT_MAX_AUTH_TRIES, type LocalKey, type LoginAttempt } from '../../model/probe.ts';
import { usesConnectionBlock } from '../../model/ssh-client.ts';
import { formatQuantity } from '../../util/text.ts';
import { createConnectionBlockFix, createInventoryKeyFix, createSingleKeyFix } from './fixes.ts';
import { checkExplicitKeyFiles, createUnusableKeyFinding } from './key-file.ts';

export const acceptedLoginFindings = defineFindings({
  'too-many-keys': defineFinding<{ key: string; precedingKeyCount: number; limit: number; isLimitObserved: boolean }>({
    layer: 'auth',
    severity: 'error',
    formatSummary: () => 'Your client offers too many other keys before the correct one.',
    formatMessage: ({ key, precedingKeyCount, limit, isLimitObserved }) =>
      `sshwhy logged in by offering ${key} early. Your client offers ${formatQuantity(precedingKeyCount, 'other key')} first, and ${isLimitObserved ? `this server disconnects after ${limit}` : `sshd by default disconnects after ${limit}`} with "Too many authentication failures"${isLimitObserved ? '' : ', unless it also accepts one of those'}.`,
  }),
  'agent-unreachable': defineFinding<Record<string, never>>({
    layer: 'auth',
    severity: 'warning',
    formatSummary: () => 'SSH_AUTH_SOCK points to an agent that is not running, so Terraform fails.',
    formatMessage: () =>
      'Nothing listens at SSH_AUTH_SOCK. Unless the connection block sets agent = false, Terraform fails with "Error connecting to SSH_AUTH_SOCK" before it connects, regardless of its key or password.',
  }),
  'key-needs-naming': defineFinding<{ key: string }>({
    layer: 'auth',
    severity: 'warning',
    formatSummary: ({ key }) => `The login works with ${key}, which ssh does not try by default.`,
    formatMessage: ({ key }) =>
      `The login worked with ${key}, which sshwhy found in ~/.ssh. ssh tries that file only if -i or IdentityFile specifies it.`,
  }),
});

/**
 * Reports `key` if the user's client would exceed MaxAuthTries before offering it. The probe offers the most likely key
 * first, whereas the real client uses its own order.
 */
function checkKeyOfferOrder(context: RuleContext, login: LoginAttempt, key: LocalKey): RawFinding | undefined {
  const { target, instance } = context;
  const { clientOrder = [], offeredKeys, acceptedKey = '', user } = login;
  const keyIndex = clientOrder.indexOf(acceptedKey);
  const attempts = target.probe?.attempts ?? [];
  const raisedAuthTries = attempts
    .map(({ guest }) => guest?.maxAuthTries)
    .findLast((tries = 0) => tries > DEFAULT_MAX_AUTH_TRIES);
  const serverVersion = attempts.map((attempt) => attempt.serverVersion).findLast(Boolean);
  const freeKeyQueries = attempts.findLast(({ guest }) => guest)?.guest?.freeKeyQueries;
  const expectedLimit = getKeyOfferLimit(serverVersion, raisedAuthTries, freeKeyQueries);
  const observedLimit =
    attempts.map((attempt) => attempt.login?.maxAuthTries).findLast(Boolean) ?? (raisedAuthTries && expectedLimit);
  // A server that allowed more key offers than the default has a higher limit.
  const limit = Math.max(observedLimit ?? expectedLimit, offeredKeys.length);
  if (keyIndex < limit) return undefined;
  if (clientOrder.slice(0, limit).some((fingerprint) => listUsersWithKey(fingerprint, instance).includes(user)))
    return undefined;
  const severity = observedLimit !== undefined || !isMissing(getInstanceDefaultUser(instance)) ? 'error' : 'warning';
  const args = { key: key.label, precedingKeyCount: keyIndex, limit, isLimitObserved: observedLimit !== undefined };
  return acceptedLoginFindings.create('too-many-keys', args, { severity, fix: createSingleKeyFix(target, user, key) });
}

function checkAcceptedKey(context: RuleContext, login: LoginAttempt): RawFinding[] {
  const { target } = context;
  const key = login.password === 'accepted' && !login.partial ? undefined : findAcceptedKey(target, login);
  if (!key) return checkExplicitKeyFiles(context);
  if (isKeyRejectedByClient(key, target)) return [createUnusableKeyFinding(context, key, 'error')];
  if (key.needsIdentityFlag) {
    const fix = usesConnectionBlock(target)
      ? createSingleKeyFix(target, login.user, key)
      : (createInventoryKeyFix(target, key.label) ?? {
          summary: 'Specify the key with -i.',
          commands: [buildSshCommand(target, login.user, key.label)],
        });
    return [
      acceptedLoginFindings.create('key-needs-naming', { key: key.label }, { fix }),
      ...checkExplicitKeyFiles(context),
    ];
  }
  const orderFinding = checkKeyOfferOrder(context, login, key);
  return [...(orderFinding ? [orderFinding] : []), ...checkExplicitKeyFiles(context)];
}

/** Reports why the user's own client may fail although the probe's `login` succeeded. */
export function checkAcceptedLogin(context: RuleContext, login: LoginAttempt): RawFinding[] {
  const fix = createConnectionBlockFix('Unset SSH_AUTH_SOCK, or disable the agent.', { agent: false });
  return [
    ...checkAcceptedKey(context, login),
    ...(login.agentUnreachable ? [acceptedLoginFindings.create('agent-unreachable', {}, { fix })] : []),
  ];
}
