import { expect, onTestFinished, test, vi } from 'vitest';
import { StagedAttempt } from '../../../src/sources/ssh/staged-attempt.ts';
import { TimeBudget } from '../../../src/util/deadline.ts';

test('time spent at a prompt does not count toward the timeout', async () => {
  vi.useFakeTimers();
  onTestFinished(() => void vi.useRealTimers());
  const budget = new TimeBudget(600);
  const attempt = new StagedAttempt({
    startedAt: budget.now(),
    deadline: budget.endsAt,
    now: budget.now,
    onChange() {},
  });
  attempt.enterStage('login', 600);
  const promptSlowly = async () => {
    await vi.advanceTimersByTimeAsync(900);
    return 'secret';
  };
  await budget.pauseDuringPrompts(promptSlowly)({ text: 'Password:', isSecret: true });
  expect(attempt.record.outcome).toBe('running');
  await vi.runAllTimersAsync();
  expect(attempt.signal.aborted).toBe(true);
});
