// Decides from the evidence of one path what `connect` does next.
import { getInstanceLogins, simulateAccountCreation } from '../../engine/login/accounts.ts';
import { listUsersWithKey, matchKey } from '../../engine/login/key.ts';
import { getInstanceDefaultUser } from '../../engine/login/user.ts';
import {
  findDecisiveAttempt,
  getAttemptFailure,
  hasPassedStage,
  parseRedirectedUser,
} from '../../engine/observation.ts';
import { createRuleContext } from '../../engine/rule-context.ts';
import type { Evidence, Target } from '../../model/evidence.ts';
import { getKnownValue } from '../../model/fact.ts';
import type { ConnectionAttempt } from '../../model/probe.ts';

function hasLoggedIn({ probe }: Target): boolean {
  const attempt = findDecisiveAttempt(probe);
  return attempt?.outcome === 'succeeded' && !parseRedirectedUser(attempt);
}

/** Returns the first hop without a successful login. */
export function findFailedHop({ targets }: Evidence): Target | undefined {
  return targets.find((target) => !hasLoggedIn(target));
}

/** Checks whether the target's sshd responded, in which case another path would fail in the same way. */
export function hasReachedTarget({ targets }: Evidence): boolean {
  return targets.at(-1)?.probe?.attempts.some((attempt) => hasPassedStage(attempt, 'banner')) ?? false;
}

/** Checks whether `ssh` may succeed where the probe, which never prompts and supports fewer features, did not. */
function maySshSucceed(target: Target, attempt: ConnectionAttempt, canPrompt: boolean): boolean {
  const { login, hostTrust } = attempt;
  const failure = getAttemptFailure(attempt);
  if (login?.skippedToAvoidLockout || parseRedirectedUser(attempt)) return false;
  if (!failure) return hasPassedStage(attempt, 'banner') || attempt.unsupportedKeyword !== undefined;
  // A forced command or a restricted shell may accept the user's command, although it rejects the probe's.
  if (failure.kind === 'unsupported' || failure.stage === 'command') return true;
  if (failure.kind === 'untrusted') {
    const { status, strict } = hostTrust?.knownHosts ?? {};
    return status !== 'revoked' && (status !== 'changed' || strict === 'no');
  }
  if (!canPrompt || failure.stage !== 'login' || !login) return false;
  const hasLockedKey = getKnownValue(target.keys)?.some(
    ({ problem, fingerprint, needsIdentityFlag }) =>
      problem?.kind === 'encrypted' && !needsIdentityFlag && !getKnownValue(fingerprint),
  );
  const needsPrompt = ['none', 'unvouched', 'other-prompt'].includes(login.password ?? '');
  return Boolean(hasLockedKey || needsPrompt || login.partial || login.passwordChange);
}

/** @param canPrompt Whether `ssh` can ask for a password or a passphrase. */
export function shouldStartSsh(evidence: Evidence, canPrompt: boolean): boolean {
  const failedHop = findFailedHop(evidence);
  if (!failedHop) return true;
  const attempt = findDecisiveAttempt(failedHop.probe);
  return attempt !== undefined && maySshSucceed(failedHop, attempt, canPrompt);
}

/** Returns the user that `target` is known to accept instead of the one that it rejected. It never guesses. */
export function findCorrectUser({ network }: Evidence, target: Target): string | undefined {
  const attempt = findDecisiveAttempt(target.probe);
  if (!attempt?.login) return undefined;
  const redirectedUser = parseRedirectedUser(attempt);
  if (redirectedUser) return redirectedUser;
  const { user, offeredKeys, acceptedKey, ephemeralKey } = attempt.login;
  if (acceptedKey || getAttemptFailure(attempt)?.stage !== 'login') return undefined;
  const { instance } = createRuleContext(network, target, 0);
  const imageUser = getKnownValue(getInstanceDefaultUser(instance))?.user;
  const logins = getInstanceLogins(instance);
  const accounts = logins ? simulateAccountCreation(logins, imageUser).created : [];
  const hasDefaultUserKey = matchKey(target.keys, instance).kind === 'match' || ephemeralKey?.outcome === 'refused';
  const candidates = [
    ...offeredKeys.flatMap((fingerprint) => listUsersWithKey(fingerprint, instance)),
    ...accounts
      .filter(({ keys }) => keys.fingerprints.some((key) => offeredKeys.includes(key)))
      .map(({ name }) => name),
    hasDefaultUserKey ? (accounts.find(({ isDefault }) => isDefault)?.name ?? imageUser) : undefined,
  ];
  // The console output and the user data are untrusted text.
  return candidates.find((candidate) => candidate !== user && /^\w[\w.-]*$/.test(candidate ?? ''));
}
