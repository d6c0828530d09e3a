import { expect, test, vi } from 'vitest';
import { runRefreshLoop } from '../../../src/actions/wait/refresh.ts';
import { InputError } from '../../../src/util/input-error.ts';
import { buildHealthyEvidence } from '../../support/evidence.ts';

// Vitest's fake timers do not replace the setTimeout of node:timers/promises.
vi.mock('node:timers/promises', () => ({
  setTimeout: async (ms: number) => void vi.setSystemTime(Date.now() + ms),
}));

/** Simulates a one-hour wait, and returns the time of each refresh in seconds. */
async function listRefreshTimes(
  dueMs = Infinity,
  hasChanged = async (): Promise<boolean | undefined> => undefined,
  evidence = buildHealthyEvidence(),
) {
  vi.setSystemTime(0);
  const abortController = new AbortController();
  const seconds: number[] = [];
  await runRefreshLoop({
    getCurrentEvidence: () => evidence,
    collectEvidence: async () => evidence,
    hasChanged,
    getDueTime: () => dueMs,
    onRefresh: () => (Date.now() > 3_600_000 ? abortController.abort() : seconds.push(Date.now() / 1000)),
    signal: abortController.signal,
  });
  return seconds;
}

test('refreshes often during the first minute, then backs off to once a minute', async () => {
  const seconds = await listRefreshTimes();
  expect(seconds.filter((time) => time <= 60)).toHaveLength(12);
  expect(seconds.length).toBeLessThan(100);
  expect(seconds.at(-1)! - seconds.at(-2)!).toBe(60);
});

test('does not delay a refresh past its due time', async () => {
  expect(await listRefreshTimes(1_000_000)).toContain(1000);
});

test.for([
  { name: 'the first IP', hasHost: false, maxDelaySeconds: 1 },
  { name: 'a changed IP', hasHost: true, maxDelaySeconds: 2 },
])('detects $name within $maxDelaySeconds s, even late in the wait', async ({ hasHost, maxDelaySeconds }) => {
  const evidence = buildHealthyEvidence();
  if (!hasHost) evidence.targets[0]!.host = null;
  let pollCount = 0;
  let hasReportedChange = false;
  const seconds = await listRefreshTimes(
    Infinity,
    async () => {
      pollCount++;
      const isChanged = !hasReportedChange && Date.now() >= 1_800_100;
      hasReportedChange ||= isChanged;
      return isChanged;
    },
    evidence,
  );
  expect(pollCount).toBeLessThan(3660 / maxDelaySeconds);
  expect(seconds.find((time) => time >= 1800.1)).toBeLessThanOrEqual(1800.1 + maxDelaySeconds);
  expect(seconds.length).toBeLessThan(100);
});

test('does not repeat a failed poll before the next refresh', async () => {
  const hasChanged = vi.fn(() => Promise.reject(new InputError('aws-unreachable', 'Throttled.')));
  expect(await listRefreshTimes(Infinity, hasChanged)).toEqual(await listRefreshTimes());
  expect(hasChanged.mock.calls.length).toBeLessThan(100);
});
