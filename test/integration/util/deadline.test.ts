import { expect, onTestFinished, test, vi } from 'vitest';
import { getWorkTimeoutMs } from '../../../src/util/deadline.ts';

test.for([
  { name: 'reserves time for shutdown', timeoutMs: 20_000, expectedMs: 19_700 },
  { name: 'subtracts the startup time', timeoutMs: 20_000, ageMs: 500, expectedMs: 19_200 },
  { name: 'limits the reserve for a short timeout', timeoutMs: 1000, ageMs: 0, expectedMs: 850 },
  { name: 'leaves time for one attempt after a very slow start', timeoutMs: 20_000, ageMs: 30_000, expectedMs: 2000 },
  { name: 'leaves half of a short timeout after a slow start', timeoutMs: 1000, ageMs: 900, expectedMs: 500 },
])('getWorkTimeoutMs $name', ({ timeoutMs, ageMs, expectedMs }) => {
  vi.setSystemTime(1_000_000);
  onTestFinished(() => void vi.useRealTimers());
  expect(getWorkTimeoutMs({ timeoutMs, startedAt: ageMs === undefined ? undefined : Date.now() - ageMs })).toBe(
    expectedMs,
  );
});
