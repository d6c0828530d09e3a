import { setTimeout as sleep } from 'node:timers/promises';
import type { Evidence } from '../../model/evidence.ts';
import { getKnownValue } from '../../model/fact.ts';
import { lookUpResource } from '../../model/network.ts';
import { ignoreInputError } from '../../util/input-error.ts';

/** A refresh makes about ten calls, and EC2 refills an account's rate limit at twenty calls a second. */
const REFRESH_INTERVAL_MS = 5000;
/** Resources that are created together with an instance often appear shortly after it. */
const FIRST_REFRESH_DELAY_MS = 2000;
/** Used until every target has an IP address. Terraform's ten parallel waits then use half of the EC2 rate limit. */
const POLL_INTERVAL_MS = 1000;
/** Used once the addresses are known. They seldom change, and polling may continue for the whole wait. */
const SLOW_POLL_INTERVAL_MS = 2000;
/**
 * A launch is complete by this time. Intervals then grow with the elapsed time, so an hour costs 90 refreshes instead
 * of 720.
 */
const SLOWDOWN_START_MS = 60_000;
/** Caps the interval so that a terminated instance is detected within a minute. */
const MAX_SLOWDOWN = 12;

export function formatTargetAddresses({ targets }: Evidence): string {
  return targets.map(({ host }) => getKnownValue(host)?.value ?? '?').join(' ');
}

/** Checks whether AWS returned the state of any instance in `targets`. A refresh without one is of no use. */
export function hasInstanceState({ targets, network }: Evidence): boolean {
  return targets.some(
    ({ instanceId }) =>
      typeof instanceId === 'string' &&
      getKnownValue(getKnownValue(lookUpResource(network.instances, instanceId))?.state),
  );
}

interface RefreshOptions {
  /** Returns the latest evidence, or `undefined` while no refresh is needed. */
  getCurrentEvidence(): Evidence | undefined;
  collectEvidence(): Promise<Evidence>;
  /** Polls cheaply for a new IP address or state. Resolves to `undefined` if AWS does not respond. */
  hasChanged(previous: Evidence): Promise<boolean | undefined>;
  onRefresh(evidence: Evidence): void;
  /** Returns the time at which a refresh would decide the outcome, in epoch milliseconds. */
  getDueTime(): number;
  signal: AbortSignal;
}

/**
 * Polls until `refreshAt` or until a change is detected. Polling stops after a failure, so as not to worsen throttling.
 */
async function pollUntil(refreshAt: number, { getCurrentEvidence, hasChanged, signal }: RefreshOptions): Promise<void> {
  const intervalMs = getCurrentEvidence()?.targets.every(({ host }) => getKnownValue(host))
    ? SLOW_POLL_INTERVAL_MS
    : POLL_INTERVAL_MS;
  while (refreshAt - Date.now() > intervalMs) {
    await sleep(intervalMs, undefined, { signal });
    const previous = getCurrentEvidence();
    const didChange = previous && (await hasChanged(previous).catch(ignoreInputError));
    if (didChange) return;
    if (didChange === undefined) break;
  }
  await sleep(Math.max(0, refreshAt - Date.now()), undefined, { signal });
}

/** Refreshes the AWS evidence until `options.signal` aborts. A throttled or failed refresh is skipped. */
export async function runRefreshLoop(options: RefreshOptions): Promise<void> {
  const { getCurrentEvidence, collectEvidence, onRefresh, getDueTime, signal } = options;
  const startedAt = Date.now();
  let intervalMs = FIRST_REFRESH_DELAY_MS;
  let hasFailed = false;
  try {
    for (;;) {
      const now = Date.now();
      const slowdown = Math.min(Math.max(1, (now - startedAt) / SLOWDOWN_START_MS), MAX_SLOWDOWN);
      const refreshAt = Math.min(now + intervalMs * slowdown, getDueTime() > now ? getDueTime() : Infinity);
      await (hasFailed ? sleep(refreshAt - now, undefined, { signal }) : pollUntil(refreshAt, options));
      const previous = getCurrentEvidence();
      if (!previous || !hasInstanceState(previous)) continue;
      const evidence = await collectEvidence().catch(ignoreInputError);
      signal.throwIfAborted();
      intervalMs = REFRESH_INTERVAL_MS;
      hasFailed = !evidence || !hasInstanceState(evidence);
      if (evidence && !hasFailed) onRefresh(evidence);
    }
  } catch (error) {
    if (!signal.aborted) throw error;
  }
}
