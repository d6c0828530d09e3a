import { createHash } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { type ConnectionAttempt, DEFAULT_MAX_AUTH_TRIES, type LoginAttempt } from '../../../model/probe.ts';
import type { StagedAttempt } from '../staged-attempt.ts';
import { type DenialEntry, DenialStore, type ServerIdentity, WINDOW_MS } from './denial-store.ts';

/** By default, fail2ban bans a client at the fifth matching log line (strike) in ten minutes. */
const MAX_STRIKES = 4;
/**
 * Exceeding `MaxAuthTries` logs two strikes: "maximum authentication attempts" and "Too many authentication failures".
 */
const MAX_AUTH_TRIES_STRIKES = 2;
/** Since OpenSSH 9.8, sshd adds this penalty for each denied connection. The accrued penalty expires in real time. */
const PENALTY_MS = 5000;
/** sshd blocks a client above 15 s. The margin covers its 1 s penalty for a connection without a login attempt. */
const MAX_ACCRUED_PENALTY_MS = 13_000;

export const TOO_MANY_AUTH_FAILURES = /too many authentication failures/i;

const STILL_BOOTING = /system is booting up|pam_nologin/i;
const VERSION_WITH_PENALTIES = /-OpenSSH_(for_Windows_)?(9\.[89]|[1-9]\d)/;

/** Checks whether pam_nologin showed its message and sshd closed the connection. */
function isStillBooting({ outcome, loginBanner = '' }: ConnectionAttempt): boolean {
  if (typeof outcome === 'string') return false;
  return outcome.stage === 'login' && outcome.kind === 'closed' && STILL_BOOTING.test(loginBanner);
}

/**
 * Checks whether pam_nologin rejected a valid key. sshd then logs "Access denied for user … by PAM account
 * configuration" and possibly "Failed publickey", and fail2ban's filter counts neither. It does count "Failed
 * password".
 */
export function isIgnoredByFail2ban(attempt: ConnectionAttempt): boolean {
  const { acceptedKey, password } = attempt.login ?? {};
  return isStillBooting(attempt) && acceptedKey !== undefined && password !== 'denied' && password !== 'accepted';
}

/** Checks whether neither fail2ban nor sshd's `PerSourcePenalties` counts this denial. */
export function isPenaltyFree(attempt: ConnectionAttempt): boolean {
  const { serverVersion } = attempt;
  return isIgnoredByFail2ban(attempt) && serverVersion !== undefined && !VERSION_WITH_PENALTIES.test(serverVersion);
}

/** The credentials that a login will offer. */
export interface LoginOffer {
  keyCount: number;
  hasPassword: boolean;
}

/**
 * Returns `undefined` if neither fail2ban nor sshd counts `attempt`. An attempt abandoned during login counts as a
 * denial.
 */
function toDenialEntry(attempt: ConnectionAttempt): DenialEntry | undefined {
  const { login, outcome } = attempt;
  if (
    !login ||
    login.skippedToAvoidLockout ||
    login.requiresSystemSsh ||
    login.acceptedMethod ||
    isPenaltyFree(attempt)
  )
    return undefined;
  const hasExceededMaxTries = typeof outcome === 'object' && TOO_MANY_AUTH_FAILURES.test(outcome.detail);
  const strikeCount = isIgnoredByFail2ban(attempt)
    ? 0
    : 1 + Number(login.password === 'denied') + (hasExceededMaxTries ? MAX_AUTH_TRIES_STRIKES : 0);
  return { time: Date.now(), strikeCount, state: 'denied' };
}

/** Returns the delay until `strikeCount` more strikes fit within fail2ban's limit. `entries` are oldest first. */
function getBanDelayMs(entries: DenialEntry[], strikeCount: number): number {
  const strikeTimes = entries.flatMap((entry) => Array<number>(entry.strikeCount).fill(entry.time));
  const blockingStrikeTime = strikeTimes.at(-(MAX_STRIKES - strikeCount + 1)) ?? Number.NEGATIVE_INFINITY;
  return Math.max(0, blockingStrikeTime + WINDOW_MS - Date.now());
}

/** Returns the delay until one more denial fits within sshd's penalty limit. `entries` are oldest first. */
function getPenaltyDelayMs(entries: DenialEntry[]): number {
  const penaltyEndsAt = entries.reduce((endsAt, { time }) => Math.max(endsAt, time) + PENALTY_MS, 0);
  return Math.max(0, penaltyEndsAt + PENALTY_MS - MAX_ACCRUED_PENALTY_MS - Date.now());
}

/** Tracks this run's denied logins at one server, counted as fail2ban and sshd count them. */
export class DenialTracker {
  private entries: DenialEntry[] = [];
  private readonly rejectedPasswords = new Map<string, number>();
  /** The server's `MaxAuthTries`, or the default until it is observed. */
  maxTries = DEFAULT_MAX_AUTH_TRIES;

  /** Returns the delay until a login with `keyCount` keys, and a password if `hasPassword`, cannot cause a lockout. */
  getDelayMs(keyCount: number = 1, hasPassword: boolean = false): number {
    const strikeCount = this.getMaxStrikeCount({ keyCount, hasPassword });
    return Math.max(getBanDelayMs(this.entries, strikeCount), getPenaltyDelayMs(this.entries));
  }

  /** Returns the delay that the denials of all runs at `server` impose on a retry. A run's first login has none. */
  getSharedDelayMs(server: ServerIdentity, offer: LoginOffer): number {
    if (this.listRecentEntries().length === 0) return 0;
    const entries = new DenialStore(server).listEntries().filter(({ state }) => state === 'denied');
    return Math.max(
      this.hasStrike() ? getBanDelayMs(entries, this.getMaxStrikeCount(offer)) : 0,
      getPenaltyDelayMs(entries),
    );
  }

  /**
   * Reserves a retry's strikes in the shared limit, and returns the function that releases them, or `undefined` if they
   * do not fit. Each process writes before it reads, so of two that race, at least one sees the other.
   */
  reserveLogin(server: ServerIdentity, offer: LoginOffer): (() => void) | undefined {
    if (!this.hasStrike()) return () => undefined;
    const store = new DenialStore(server);
    const strikeCount = this.getMaxStrikeCount(offer);
    const id = store.addEntry({ time: Date.now(), strikeCount, state: 'reserved' });
    const release = (): void => store.removeEntry(id);
    const otherEntries = store.listEntries().filter((entry) => entry.id !== id);
    if (getBanDelayMs(otherEntries, strikeCount) === 0) return release;
    release();
    return undefined;
  }

  /** Records `attempt` if it counts as a denial. Call it once for each attempt that has ended. */
  recordAttempt(attempt: ConnectionAttempt): void {
    const entry = toDenialEntry(attempt);
    if (!entry) return;
    this.entries = [...this.listRecentEntries(), entry];
    this.maxTries = attempt.login?.maxAuthTries ?? this.maxTries;
  }

  private listRecentEntries(): DenialEntry[] {
    return this.entries.filter(({ time }) => Date.now() - time < WINDOW_MS);
  }

  private hasStrike(): boolean {
    return this.listRecentEntries().some(({ strikeCount }) => strikeCount > 0);
  }

  private getMaxStrikeCount({ keyCount, hasPassword }: LoginOffer): number {
    const passwordCount = Number(hasPassword);
    return 1 + passwordCount + (keyCount + passwordCount >= this.maxTries ? MAX_AUTH_TRIES_STRIKES : 0);
  }

  recordRejectedPassword(user: string, password: string): void {
    this.rejectedPasswords.set(hashCredentials(user, password), Date.now());
  }

  wasPasswordRejected(user: string, password: string): boolean {
    return (
      Date.now() - (this.rejectedPasswords.get(hashCredentials(user, password)) ?? Number.NEGATIVE_INFINITY) < WINDOW_MS
    );
  }
}

function hashCredentials(user: string, password: string): string {
  return createHash('sha256').update(`${user}\0${password}`).digest('base64');
}

const trackersByServer = new Map<string, DenialTracker>();

/**
 * Returns the process-wide tracker for a server, so that retries, `wait` and "check again" share one limit. Each login
 * updates it.
 */
export function getDenialTracker(host: string, port: number): DenialTracker {
  return trackersByServer.getOrInsertComputed(`${host.toLowerCase()} ${port}`, () => new DenialTracker());
}

/**
 * Records `login` once it cannot cause a lockout. Waits for sshd's penalty to expire; if a longer wait is needed, ends
 * `attempt` and throws. Returns a function that releases the reservation, to be called when the server accepts the
 * login.
 */
export async function acquireLoginPermit(
  attempt: StagedAttempt,
  login: LoginAttempt,
  denials: DenialTracker,
  offer: LoginOffer,
  server: ServerIdentity = attempt.record,
): Promise<() => void> {
  const delayMs = Math.max(
    denials.getDelayMs(offer.keyCount, offer.hasPassword),
    denials.getSharedDelayMs(server, offer),
  );
  if (delayMs > 0 && delayMs <= PENALTY_MS) {
    attempt.pauseBeforeStage('login');
    await attempt.waitFor(sleep(delayMs, undefined, { signal: attempt.signal }));
  }
  attempt.record.login = login;
  const release = delayMs <= PENALTY_MS ? denials.reserveLogin(server, offer) : undefined;
  if (!release) {
    login.skippedToAvoidLockout = true;
    attempt.end('abandoned');
    throw attempt.signal.reason;
  }
  attempt.onEnd(() => {
    const entry = toDenialEntry(attempt.record);
    // Added before the release, so that the strikes are never uncounted.
    if (entry) new DenialStore(server).addEntry(entry);
    release();
  });
  return release;
}
