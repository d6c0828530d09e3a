import { setTimeout as sleep } from 'node:timers/promises';
import type { Ec2Operation } from '../../../model/ec2-api.ts';
import { createMissingFact, type Fact, isMissing } from '../../../model/fact.ts';
import { createThrottledFact } from '../api/errors.ts';
import type { Ec2Input, Ec2Output } from '../api/operations.ts';
import { toIamAction } from '../api/operations.ts';
import { mergePage } from '../api/pagination.ts';
import type { AwsSession } from '../session.ts';

/** A full page of instances is several megabytes, and may be delayed while other regions' pages are parsed. */
const PAGE_TIMEOUT_MS = 60_000;
/** Half of EC2's limit per action and region (a burst of 100, then 20 per second), which other clients share. */
const BURST_SIZE = 50;
const REFILL_MS = 100;
/** The delays after the SDK's own three attempts. An empty token bucket refills in five seconds. */
const THROTTLE_BACKOFF_MS = [1000, 2000, 4000];

/**
 * Creates a token bucket limiter. The returned function reserves one call for `key` and returns its delay in
 * milliseconds. Keys omit the profile, because two profiles may use the same account.
 */
export function createRateLimiter(getNow: () => number = Date.now): (key: string) => number {
  const fullTimeByKey = new Map<string, number>();
  return (key) => {
    const fullTime = Math.max(fullTimeByKey.get(key) ?? 0, getNow()) + REFILL_MS;
    fullTimeByKey.set(key, fullTime);
    return Math.max(0, fullTime - BURST_SIZE * REFILL_MS - getNow());
  };
}

const reserveDelay = createRateLimiter();

async function readPage<O extends Ec2Operation>(
  session: AwsSession,
  region: string,
  operation: O,
  input: Ec2Input<O>,
  isEssential: boolean,
): Promise<Fact<Ec2Output<O>>> {
  const throttledFact = createThrottledFact(toIamAction(operation));
  for (const backoffMs of [0, ...THROTTLE_BACKOFF_MS]) {
    const delayMs = Math.min(backoffMs + reserveDelay(`${region} ${operation}`), session.deadline - Date.now());
    if (delayMs > 0) await sleep(delayMs, undefined, { signal: session.signal });
    const page = await session.call(region, operation, input, {
      isEssential,
      isSinglePage: true,
      timeoutMs: PAGE_TIMEOUT_MS,
    });
    if (!isMissing(page) || page.missing !== throttledFact.missing) return page;
  }
  return throttledFact;
}

/** Yields the pages of `operation`, rate-limited. Stops after a page that is missing. */
export async function* iteratePages<O extends Ec2Operation>(
  session: AwsSession,
  region: string,
  operation: O,
  input: Ec2Input<O>,
  isEssential: boolean = false,
): AsyncGenerator<Fact<Ec2Output<O>>> {
  const seenTokens = new Set<string>();
  for (let token: string | undefined; ;) {
    const page = await readPage(session, region, operation, { ...input, NextToken: token }, isEssential);
    yield page;
    token = (page as { NextToken?: string }).NextToken;
    if (!token) return;
    if (seenTokens.has(token))
      return yield createMissingFact(`${toIamAction(operation)} returned the same NextToken twice`);
    seenTokens.add(token);
  }
}

/**
 * Merges `pages` into one response. The result is missing if any page is, because a partial list would look complete.
 */
export async function mergePages<T extends object>(
  pages: AsyncIterable<Fact<T>>,
  onPage?: (page: T) => void,
): Promise<Fact<T>> {
  const mergedResponse: Record<string, unknown> = {};
  for await (const page of pages) {
    if (isMissing(page)) return page;
    onPage?.(page);
    mergePage(mergedResponse, page);
  }
  return mergedResponse as T;
}
