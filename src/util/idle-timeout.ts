import { performance } from 'node:perf_hooks';

/** Bounds the wait in a process whose event loop is never idle. */
const MAX_TIMER_RESTARTS = 5;

/**
 * Returns a signal that aborts after the event loop has been idle for `timeoutMs`. Use it for a short timeout that is
 * attributed to the peer: time in which this process was too busy to send or read does not count.
 */
export function createIdleTimeout(timeoutMs: number): AbortSignal {
  const controller = new AbortController();
  const expiresAtIdleMs = performance.nodeTiming.idleTime + timeoutMs;
  const checkIdleTime = (restartCount: number): void => {
    if (performance.nodeTiming.idleTime >= expiresAtIdleMs || restartCount > MAX_TIMER_RESTARTS) {
      controller.abort(new DOMException(`No response within ${timeoutMs} ms`, 'TimeoutError'));
    } else {
      const remainingMs = expiresAtIdleMs - performance.nodeTiming.idleTime;
      setTimeout(checkIdleTime, Math.ceil(remainingMs), restartCount + 1).unref();
    }
  };
  checkIdleTime(0);
  return controller.signal;
}
