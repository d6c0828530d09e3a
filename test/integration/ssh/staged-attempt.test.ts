import { performance } from 'node:perf_hooks';
import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { StagedAttempt } from '../../../src/sources/ssh/staged-attempt.ts';

function mockBusyTime(activeMs: number) {
  vi.spyOn(performance, 'eventLoopUtilization').mockReturnValue({ active: activeMs, idle: 0, utilization: 1 });
}

beforeEach(() => {
  vi.useFakeTimers();
  mockBusyTime(0);
});
afterEach(() => {
  vi.restoreAllMocks();
  vi.useRealTimers();
});

test.for([
  { deadlineMs: 1000, busyMs: 400, expected: { kind: 'timeout' } },
  { deadlineMs: 1000, busyMs: 600, expected: 'abandoned' },
  { deadlineMs: 20_000, busyMs: 600, expected: { kind: 'timeout' } },
])('with a deadline in $deadlineMs ms and a process busy for $busyMs ms, silence is $expected', (testCase) => {
  mockBusyTime(testCase.busyMs);
  const deadline = Date.now() + testCase.deadlineMs;
  const attempt = new StagedAttempt({ startedAt: Date.now(), deadline, onChange() {} });
  attempt.enterStage('key-exchange', 1000);
  vi.runAllTimers();
  expect(attempt.record).toMatchObject({ outcome: testCase.expected });
});

test.each([
  [1500, 'abandoned'],
  [2500, { stage: 'key-exchange', kind: 'timeout', detail: 'no answer in time' }],
])('with %i ms until the deadline and a minimum wait of 2000 ms, silence is %j', (remainingMs, outcome) => {
  const attempt = new StagedAttempt({
    startedAt: Date.now(),
    deadline: Date.now() + 3000 + remainingMs,
    onChange() {},
  });
  attempt.enterStage('key-exchange', 8000);
  vi.advanceTimersByTime(3000);
  attempt.resetTimeout(4000, undefined, 2000);
  vi.runAllTimers();
  expect(attempt.record.outcome).toEqual(outcome);
});

test.each([
  { distance: 'near', tcpWaitMs: 0, remainingMs: 20_000, expectedOutcome: 'timeout', expectedMs: 8000 },
  { distance: 'far', tcpWaitMs: 600, remainingMs: 20_000, expectedOutcome: 'timeout', expectedMs: 14_000 },
  { distance: 'far', tcpWaitMs: 600, remainingMs: 5000, expectedOutcome: 'abandoned', expectedMs: 5000 },
])(
  'a $distance host with a TCP wait of $tcpWaitMs ms and $remainingMs ms left is $expectedOutcome after $expectedMs ms',
  ({ tcpWaitMs, remainingMs, expectedOutcome, expectedMs }) => {
    let idleTime = 0;
    vi.spyOn(performance, 'nodeTiming', 'get').mockImplementation(() => ({ idleTime }) as never);
    const connectedAt = Date.now() + 600;
    const attempt = new StagedAttempt({ startedAt: Date.now(), deadline: connectedAt + remainingMs, onChange() {} });
    attempt.enterStage('tcp', 5000);
    vi.advanceTimersByTime(600);
    idleTime = tcpWaitMs;
    attempt.enterStage('key-exchange', 8000);
    vi.runAllTimers();
    const { outcome } = attempt.record;
    expect(typeof outcome === 'string' ? outcome : outcome.kind).toBe(expectedOutcome);
    expect(Date.now() - connectedAt).toBeCloseTo(expectedMs, -1);
  },
);

test('a stage with no minimum wait times out at the deadline, regardless of network latency', () => {
  const attempt = new StagedAttempt({ startedAt: Date.now(), deadline: Date.now() + 100, onChange() {} });
  attempt.networkWaitMs = 3000;
  attempt.enterStage('command', 8000);
  attempt.resetTimeout(8000, undefined, 0);
  vi.runAllTimers();
  expect(attempt.record.outcome).toMatchObject({ stage: 'command', kind: 'timeout' });
});
