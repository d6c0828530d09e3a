import { findDecisiveAttempt, getAttemptFailure } from '../../engine/observation.ts';
import type { Evidence } from '../../model/evidence.ts';
import { getKnownValue } from '../../model/fact.ts';
import type { ConnectionAttempt } from '../../model/probe.ts';
import { DenialTracker, getDenialTracker, isIgnoredByFail2ban } from '../../sources/ssh/index.ts';

/** No connection has reached sshd, so no penalty applies. */
const NO_RESPONSE_DELAY_MS = 250;
/**
 * Used while sshd is not yet behind the port, or the boot still blocks logins. It is half of the one-second detection
 * target.
 */
const BOOTING_DELAY_MS = 500;
/** Each tunnel costs an AWS API call and an entry in the account's audit log. */
const TUNNEL_DELAY_MS = 2000;
/** sshd applies a 1 s penalty to a connection without a login, which expires in this time. */
const NO_LOGIN_DELAY_MS = 1000;
/** sshd may also penalize a session that it rejected after authentication. */
const SHELL_FAILURE_DELAY_MS = 3000;
/** Only four denied logins are safe in ten minutes, so the delays cover both a fast and a slow boot. */
const DENIED_DELAYS_MS = [4000, 15_000, 60_000];
/**
 * sshd blocks a penalized source for at least 15 s. Rejected connections do not extend that, but fail2ban may count
 * them.
 */
const THROTTLED_DELAYS_MS = [2000, 5000, 10_000, 20_000];
/** The time reserved for one complete login before the deadline. */
const LAST_ATTEMPT_MS = 2000;

/** Returns `delaysMs[index]`, or the last delay if `index` is out of range. */
function selectDelayMs(delaysMs: number[], index: number): number {
  return delaysMs[Math.min(index, delaysMs.length - 1)] ?? 0;
}

/** Returns the delay that this process's denied logins impose on the next check of `evidence.targets`. */
export function getLockoutDelayMs({ targets }: Evidence): number {
  const delaysMs = targets.map(({ host, port, probe }) => {
    const login = probe?.attempts.findLast((attempt) => attempt.login)?.login;
    const denials = getDenialTracker(getKnownValue(host)?.value ?? '', port.value);
    return login ? denials.getDelayMs(login.offeredKeys.length, login.password === 'denied') : 0;
  });
  return Math.max(0, ...delaysMs);
}

/** Computes the delay between rounds, so that neither sshd's penalties nor fail2ban block the caller. */
export class RetryBackoff {
  private readonly denials = new DenialTracker();
  private deniedCount = 0;
  private throttledCount = 0;

  private getSharedDelayMs(attempt: ConnectionAttempt): number {
    const { login, outcome } = attempt;
    if (!login || login.acceptedMethod || outcome === 'succeeded') return 0;
    const offer = { keyCount: login.offeredKeys.length, hasPassword: login.password === 'denied' };
    return this.denials.getSharedDelayMs(attempt, offer);
  }

  /**
   * Returns the delay that the shared limit currently imposes on a retry. Other runs can increase it in the meantime.
   */
  getRetryDelayMs({ targets }: Evidence): number {
    const attempts = targets.flatMap(({ probe }) => findDecisiveAttempt(probe) ?? []);
    return Math.max(0, ...attempts.map((attempt) => this.getSharedDelayMs(attempt)));
  }

  /**
   * Records a round's failures and returns the delay before the next, or `undefined` if no attempt fits in
   * `remainingMs`.
   */
  computeNextDelayMs({ targets }: Evidence, remainingMs: number): number | undefined {
    let minDelayMs = NO_RESPONSE_DELAY_MS;
    let preferredDelayMs = 0;
    for (const { probe, tunnelType } of targets) {
      if (tunnelType) minDelayMs = TUNNEL_DELAY_MS;
      const attempt = findDecisiveAttempt(probe);
      if (!attempt || attempt.outcome === 'succeeded') continue;
      const { stage, kind } = getAttemptFailure(attempt) ?? {};
      const isBooting = (stage === 'banner' && kind === 'closed') || isIgnoredByFail2ban(attempt);
      if (stage !== 'tcp') minDelayMs = Math.max(minDelayMs, isBooting ? BOOTING_DELAY_MS : NO_LOGIN_DELAY_MS);
      if (stage === 'command') preferredDelayMs = kind === 'closed' ? 0 : SHELL_FAILURE_DELAY_MS;
      else if (kind === 'throttled') preferredDelayMs = selectDelayMs(THROTTLED_DELAYS_MS, this.throttledCount++);
      else if (attempt.login) {
        const { offeredKeys, password } = attempt.login;
        this.denials.recordAttempt(attempt);
        minDelayMs = Math.max(minDelayMs, this.denials.getDelayMs(offeredKeys.length, password === 'denied'));
        minDelayMs = Math.max(minDelayMs, this.getSharedDelayMs(attempt));
        preferredDelayMs = isBooting ? BOOTING_DELAY_MS : selectDelayMs(DENIED_DELAYS_MS, this.deniedCount++);
      }
    }
    const maxDelayMs = remainingMs - (preferredDelayMs > 0 ? LAST_ATTEMPT_MS : 0);
    return minDelayMs < maxDelayMs ? Math.min(Math.max(minDelayMs, preferredDelayMs), maxDelayMs) : undefined;
  }
}
