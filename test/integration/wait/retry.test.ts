import { expect, onTestFinished, test, vi } from 'vitest';
import { RetryBackoff } from '../../../src/actions/wait/backoff.ts';
import { createRetryingTransport } from '../../../src/actions/wait/retry-transport.ts';
import { StagedAttempt } from '../../../src/sources/ssh/staged-attempt.ts';
import type { Transport } from '../../../src/sources/ssh/transport/direct.ts';

function useFakeClock() {
  vi.useFakeTimers();
  onTestFinished(() => void vi.useRealTimers());
}

test.each([600_000, 20_000])('causes fewer than five denials in a wait of %i ms', (timeoutMs) => {
  useFakeClock();
  const login = { user: 'a', methods: [], offeredKeys: ['k'] };
  const attempt = { startMs: 0, stages: [], login, outcome: { stage: 'login', kind: 'denied', detail: '' } };
  const evidence: any = { targets: [{ probe: { attempts: [attempt] } }] };
  const backoff = new RetryBackoff();
  const deadline = Date.now() + timeoutMs;
  let denialCount = 0;
  for (let delayMs: number | undefined = 0; delayMs !== undefined; denialCount++) {
    vi.advanceTimersByTime(delayMs);
    delayMs = backoff.computeNextDelayMs(evidence, deadline - Date.now());
  }
  expect(denialCount).toBe(timeoutMs > 60_000 ? 4 : 3);
});

test.each([
  { version: '9.6p1', loginFields: { acceptedKey: 'k' }, expectedDelayMs: 500, shouldStop: false },
  { version: '9.9p1', loginFields: { acceptedKey: 'k' }, expectedDelayMs: 5000, shouldStop: false },
  { version: '10.0p2', loginFields: { acceptedKey: 'k' }, expectedDelayMs: 5000, shouldStop: false },
  { version: '9.6p1', loginFields: { password: 'denied' }, expectedDelayMs: undefined, shouldStop: true },
])(
  'retries pam_nologin on OpenSSH $version with $loginFields every $expectedDelayMs ms',
  ({ version, loginFields, expectedDelayMs, shouldStop }) => {
    useFakeClock();
    const attempt = {
      startMs: 0,
      stages: [],
      serverVersion: `SSH-2.0-OpenSSH_${version}`,
      loginBanner: 'System is booting up.',
      login: { user: 'a', methods: [], offeredKeys: ['k'], ...loginFields },
      outcome: { stage: 'login', kind: 'closed', detail: '' },
    };
    const evidence: any = { targets: [{ probe: { attempts: [attempt] } }] };
    const backoff = new RetryBackoff();
    const delays = Array.from({ length: 40 }, () => {
      const delayMs = backoff.computeNextDelayMs(evidence, 300_000);
      vi.advanceTimersByTime(delayMs ?? 0);
      return delayMs;
    });
    expect([delays.at(-1), delays.includes(undefined)]).toEqual([expectedDelayMs, shouldStop]);
  },
);

test.each([
  { isRelayed: false, expectedCount: 200, expectedOutcome: 'running' },
  { isRelayed: true, expectedCount: 8, expectedOutcome: { stage: 'tcp', kind: 'timeout' } },
])(
  'limits unanswered connection attempts (isRelayed: $isRelayed)',
  async ({ isRelayed, expectedCount, expectedOutcome }) => {
    useFakeClock();
    const counts = { total: 0, open: 0, maxOpen: 0 };
    const dropPackets: Transport = (connectAttempt) => {
      connectAttempt.enterStage('tcp', 5000);
      counts.total++;
      counts.maxOpen = Math.max(counts.maxOpen, ++counts.open);
      connectAttempt.onEnd(() => counts.open--);
      return connectAttempt.waitFor(new Promise(() => {}));
    };
    const attempt = new StagedAttempt({ startedAt: Date.now(), deadline: Infinity, onChange() {} });
    createRetryingTransport(dropPackets, { isRelayed, stopSignal: new AbortController().signal, onFailure() {} })(
      attempt,
    ).catch(() => {});
    await vi.advanceTimersByTimeAsync(59_900);
    expect({ count: counts.total, outcome: attempt.record.outcome }).toMatchObject({
      count: expectedCount,
      outcome: expectedOutcome,
    });
    attempt.end('abandoned');
    expect([counts.open, counts.maxOpen <= 8]).toEqual([0, true]);
  },
);
