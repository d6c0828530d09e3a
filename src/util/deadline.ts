import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Prompter } from './prompt.ts';

/** Time reserved for closing connections, evaluating rules, printing and exiting. */
const SHUTDOWN_RESERVE_MS = 300;
/** The largest fraction of a short timeout that is reserved for shutdown. */
const MAX_SHUTDOWN_FRACTION = 0.15;
/** The minimum time for one attempt after a slow start-up; capped at half of the timeout. */
const MIN_WORK_MS = 2000;

export interface TimeoutOptions {
  /** The time allowed from `startedAt` to the result. */
  timeoutMs: number;
  /** In epoch milliseconds; defaults to now. CLI commands pass the process start time. */
  startedAt?: number;
}

/** Returns what remains of `timeoutMs` after subtracting the time since `startedAt` and the shutdown reserve. */
export function getWorkTimeoutMs({ timeoutMs, startedAt = Date.now() }: TimeoutOptions): number {
  const shutdownReserveMs = Math.min(SHUTDOWN_RESERVE_MS, timeoutMs * MAX_SHUTDOWN_FRACTION);
  const remainingMs = startedAt + timeoutMs - shutdownReserveMs - Date.now();
  return Math.ceil(Math.max(remainingMs, Math.min(MIN_WORK_MS, timeoutMs / 2)));
}

/** The time limit of a run. Its clock is paused while the user answers a prompt. */
export class TimeBudget {
  /** The expiry time on the pausable `now` clock. */
  readonly endsAt: number;
  private readonly clock: { pausedMs: number; promptStartedAt?: number; promptQueue: Promise<unknown> };

  /** With `parent`, the two budgets share one clock, so that a prompt of either pauses both. */
  constructor(ms: number, parent?: TimeBudget) {
    this.clock = parent?.clock ?? { pausedMs: 0, promptQueue: Promise.resolve() };
    this.endsAt = this.now() + ms;
  }

  readonly now = (): number => (this.clock.promptStartedAt ?? Date.now()) - this.clock.pausedMs;

  /** An integer, as `AbortSignal.timeout` requires. */
  get remainingMs(): number {
    return Math.max(0, Math.ceil(this.endsAt - this.now()));
  }

  /** The expiry time on the system clock, in epoch milliseconds. */
  get deadline(): number {
    return Date.now() + this.endsAt - this.now();
  }

  /** Wraps `ask` to pause the clock during each prompt. Prompts are serialized because they share a terminal. */
  pauseDuringPrompts(ask: Prompter): Prompter {
    return (question) => {
      const answer = this.clock.promptQueue.then(async () => {
        const promptStartedAt = Date.now();
        this.clock.promptStartedAt = promptStartedAt;
        try {
          return await ask(question);
        } finally {
          this.clock.pausedMs += Date.now() - promptStartedAt;
          this.clock.promptStartedAt = undefined;
        }
      });
      this.clock.promptQueue = answer.catch(() => undefined);
      return answer;
    };
  }

  /** Waits `ms` on the pausable clock. Resolves early, without an error, if `signal` aborts. */
  async wait(ms: number, signal: AbortSignal): Promise<void> {
    const wakeAt = this.now() + ms;
    do await sleep(ms, undefined, { signal }).catch(() => undefined);
    while (!signal.aborted && (this.clock.promptStartedAt !== undefined || this.now() + 1 < wakeAt));
  }
}

/** Resolves with the result of `promise`, or with `fallback` if `signal` aborts first. Does not cancel `promise`. */
export function raceWithAbort<T>(promise: Promise<T>, signal: AbortSignal, fallback: T): Promise<T> {
  const abortPromise = signal.aborted ? Promise.resolve() : once(signal, 'abort');
  return Promise.race([promise, abortPromise.then(() => fallback)]);
}
