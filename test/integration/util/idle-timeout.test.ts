import { performance } from 'node:perf_hooks';
import { expect, onTestFinished, test, vi } from 'vitest';
import { createIdleTimeout } from '../../../src/util/idle-timeout.ts';

test.for([
  { busyMs: 0, expectedMs: 1000 },
  { busyMs: 2500, expectedMs: 3500 },
  { busyMs: Infinity, expectedMs: 6000 },
])('aborts after $expectedMs ms if the process is busy for the first $busyMs ms', ({ busyMs, expectedMs }) => {
  vi.useFakeTimers({ now: 0 });
  const getNodeTiming = () => ({ idleTime: Math.max(0, Date.now() - busyMs) }) as never;
  const spy = vi.spyOn(performance, 'nodeTiming', 'get').mockImplementation(getNodeTiming);
  onTestFinished(() => {
    spy.mockRestore();
    vi.useRealTimers();
  });
  const signal = createIdleTimeout(1000);
  vi.advanceTimersByTime(expectedMs - 1);
  expect(signal.aborted).toBe(false);
  vi.advanceTimersByTime(1);
  expect(signal.reason.name).toBe('TimeoutError');
});
