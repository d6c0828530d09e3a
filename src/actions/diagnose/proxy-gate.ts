import { findDecisiveAttempt, getAttemptFailure } from '../../engine/observation.ts';
import type { Probe } from '../../model/probe.ts';
import { raceWithAbort } from '../../util/deadline.ts';

/** OpenSSH's messages when the jump host that a ProxyCommand logs in to denies the login. */
const DENIAL_OUTPUT = /Permission denied \(|Too many authentication failures/;
/** A denial takes less time than this, so a longer wait is for the host behind the proxy. */
const FIRST_CONNECTION_WAIT_MS = 3000;
/** fail2ban's defaults allow four denials in ten minutes. */
const DENIAL_REUSE_MS = 150_000;

/**
 * Keeps the targets that share a ProxyCommand from being denied at its jump host once each. They connect one at a time
 * until one gets through, and share a denial instead of repeating it.
 */
export class ProxyGate {
  private queue: Promise<unknown> = Promise.resolve();
  private isOpen = false;
  private denial: { probe: Probe; expiresAt: number } | undefined;

  /** Returns the result of `runProbe`, or a recent denial. `bannerReceived` resolves once the target has responded. */
  async runProbe(runProbe: () => Promise<Probe>, bannerReceived: Promise<unknown>): Promise<Probe> {
    const previousTurn = this.queue;
    const turn = Promise.withResolvers<void>();
    this.queue = turn.promise;
    try {
      await previousTurn;
      if (this.denial && this.denial.expiresAt > Date.now()) return this.denial.probe;
      const result = runProbe().then((probe) => this.recordDenial(probe));
      if (this.isOpen) turn.resolve();
      else {
        const hasPassedProxy = Promise.race([bannerReceived.then(() => true), result.then(() => false)]);
        this.isOpen = await raceWithAbort(hasPassedProxy, AbortSignal.timeout(FIRST_CONNECTION_WAIT_MS), true);
        turn.resolve();
      }
      return await result;
    } finally {
      turn.resolve();
    }
  }

  private recordDenial(probe: Probe): Probe {
    const failure = getAttemptFailure(findDecisiveAttempt(probe));
    if (failure?.stage !== 'tcp' || !DENIAL_OUTPUT.test(failure.detail)) return probe;
    this.denial = { probe, expiresAt: Date.now() + DENIAL_REUSE_MS };
    this.isOpen = false;
    return probe;
  }
}

/** Removes `hostNames` from `proxyCommand`, so that the result is equal for all the targets that share it. */
export function buildProxyKey(proxyCommand: string, hostNames: string[]): string {
  const alternatives = hostNames.map((name) => RegExp.escape(name)).join('|');
  return proxyCommand.replace(new RegExp(`(?<![\\w.@-])(?:${alternatives})(?![\\w.-])`, 'g'), '');
}
