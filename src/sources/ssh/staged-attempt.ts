import { type EventLoopUtilization, performance } from 'node:perf_hooks';
import type { ConnectionAttempt, ConnectionStage, FailureKind } from '../../model/probe.ts';
import { MASK } from '../../model/secrets/patterns.ts';

/** A timeout after a shorter wait is inconclusive, because a distant host can take this long to respond. */
export const MIN_STAGE_WAIT_MS = 500;
/** Fits a server's error message while keeping the report short. */
export const MAX_DETAIL_LENGTH = 300;

/**
 * TCP retransmits a lost packet after about 3, 9 and 21 round trips. Each stage timeout is therefore extended by this
 * multiple of `networkWaitMs`, which is negligible for a nearby host and large on a slow network.
 */
const SLOW_PATH_FACTOR = 10;
const NETWORK_STAGES: ConnectionStage[] = ['tcp', 'banner', 'key-exchange'];

/** Node fires a timer with a longer delay immediately. */
const MAX_TIMER_MS = 2 ** 31 - 1;

/** A timer may fire this much early. */
const TIMER_TOLERANCE_MS = 20;

export const TIMEOUT_DETAIL = 'no answer in time';

type FinalOutcome = Exclude<ConnectionAttempt['outcome'], 'running'>;

interface AttemptContext {
  /** The probe's start time and, below, its deadline, in epoch milliseconds. */
  startedAt: number;
  deadline: number;
  /** The clock for `startedAt` and `deadline`, which may pause during prompts. */
  now?: () => number;
  onChange(): void;
}

/**
 * Tracks the stages and timeouts of one connection. The first call to `end` sets the outcome and releases all
 * resources.
 */
export class StagedAttempt {
  readonly record: ConnectionAttempt;
  /** The time that the handshake spent waiting for the network, excluding time in which this process was busy. */
  networkWaitMs = 0;
  private readonly context: AttemptContext;
  private readonly controller = new AbortController();
  private cleanups: (() => void)[] = [];
  private readonly now: () => number;
  private currentStage: ConnectionStage = 'dns';
  /** Unset between stages. */
  private enteredAt: number | undefined;
  private idleMsAtStageStart = 0;
  private expiresAt = 0;
  private onTimeout: ((detail: string) => void) | undefined;
  /** The time from which a timeout is attributed to the server. */
  private conclusiveAt = 0;
  /** The event loop utilization when `conclusiveAt` was set; unset for a stage that needs no minimum wait. */
  private utilizationAtStart: EventLoopUtilization | undefined;
  private readonly secrets = new Set<string>();
  private timer: NodeJS.Timeout | undefined;

  constructor(context: AttemptContext) {
    this.context = context;
    this.now = context.now ?? Date.now;
    this.record = { startMs: this.now() - context.startedAt, stages: [], outcome: 'running' };
  }

  get stage(): ConnectionStage {
    return this.currentStage;
  }

  /** Aborts when the attempt ends, with any outcome. */
  get signal(): AbortSignal {
    return this.controller.signal;
  }

  /** Masks the secrets passed to `addSecret`. Apply it to all host output before truncating or storing it. */
  readonly redactOutput = (text: string): string =>
    [...this.secrets].reduce((maskedText, secret) => maskedText.replaceAll(secret, MASK), text);

  addSecret(secret: string | undefined): void {
    if (secret) this.secrets.add(secret);
  }

  /**
   * Ends the current stage and starts `stage` with `timeoutMs`. `onTimeout` can end the attempt with a more specific
   * reason.
   */
  enterStage(
    stage: ConnectionStage,
    timeoutMs: number,
    onTimeout?: (detail: string) => void,
    minWaitMs?: number,
  ): void {
    if (this.signal.aborted) return;
    this.switchStage(stage, this.now());
    this.resetTimeout(timeoutMs, onTimeout, minWaitMs);
    this.context.onChange();
  }

  /**
   * Restarts the stage timeout. If the deadline leaves less than `minWaitMs`, a timeout ends the attempt as
   * `abandoned`; 0 disables that rule.
   */
  resetTimeout(timeoutMs: number, onTimeout?: (detail: string) => void, minWaitMs: number = MIN_STAGE_WAIT_MS): void {
    const now = this.now();
    const latencyAllowanceMs = Math.round(SLOW_PATH_FACTOR * this.networkWaitMs);
    this.onTimeout = onTimeout;
    this.conclusiveAt = minWaitMs === 0 ? now : now + minWaitMs + latencyAllowanceMs;
    this.utilizationAtStart = minWaitMs === 0 ? undefined : performance.eventLoopUtilization();
    this.scheduleTimeout(Math.min(now + timeoutMs + latencyAllowanceMs, this.context.deadline));
  }

  /** Ends the current stage and waits for local work before `stage`. That time is not counted in any stage. */
  pauseBeforeStage(stage: ConnectionStage): void {
    if (this.signal.aborted) return;
    this.switchStage(stage, undefined);
    this.resetTimeout(Number.POSITIVE_INFINITY, () => this.end('abandoned'));
    this.context.onChange();
  }

  /** Moves the stage timeout forward to `deadline`, but not before `conclusiveAt`. */
  shortenTimeout(deadline: number): void {
    if (this.signal.aborted || this.enteredAt === undefined) return;
    const time = deadline - Date.now() + this.now();
    this.scheduleTimeout(Math.min(this.expiresAt, Math.max(time, this.conclusiveAt)));
  }

  fail(kind: FailureKind, detail: string): void {
    this.end({ stage: this.currentStage, kind, detail: detail.slice(0, MAX_DETAIL_LENGTH) });
  }

  end(outcome: FinalOutcome): void {
    if (this.signal.aborted) return;
    this.recordOutcome(outcome);
    this.controller.abort();
    for (const cleanup of this.cleanups) cleanup();
    this.context.onChange();
  }

  /** Records `outcome` but keeps the connection open until `end`, as a jump host requires. */
  recordOutcome(outcome: FinalOutcome): void {
    if (this.record.outcome !== 'running') return;
    clearTimeout(this.timer);
    if (outcome !== 'abandoned') this.closeStage();
    this.record.outcome = outcome;
  }

  /** Registers `cleanup`. Cleanups run in reverse order, so that a session disconnects before its socket closes. */
  onEnd(cleanup: () => void): void {
    if (this.signal.aborted) cleanup();
    else this.cleanups.unshift(cleanup);
  }

  /** Waits for `promise`, but throws as soon as the attempt ends. */
  async waitFor<T>(promise: Promise<T>): Promise<T> {
    const result = await new Promise<T>((resolve, reject) => {
      const cleanup = (): void => reject(this.signal.reason);
      this.onEnd(cleanup);
      // An attempt may last for hours, and a leftover cleanup would keep the result in memory.
      promise.then(resolve, reject).then(() => {
        this.cleanups = this.cleanups.filter((pendingCleanup) => pendingCleanup !== cleanup);
      });
    });
    this.signal.throwIfAborted();
    return result;
  }

  private switchStage(stage: ConnectionStage, enteredAt: number | undefined): void {
    this.closeStage();
    this.currentStage = stage;
    this.enteredAt = enteredAt;
    this.idleMsAtStageStart = performance.nodeTiming.idleTime;
  }

  private closeStage(): void {
    if (this.enteredAt === undefined) return;
    const ms = this.now() - this.enteredAt;
    this.record.stages.push({ stage: this.currentStage, ms });
    if (NETWORK_STAGES.includes(this.currentStage)) {
      this.networkWaitMs += Math.min(ms, performance.nodeTiming.idleTime - this.idleMsAtStageStart);
    }
  }

  /**
   * Returns the time in which this process could not read a response. It counts only if the deadline ends the stage.
   */
  private getBusyMs(expiresAt: number): number {
    if (!this.utilizationAtStart || expiresAt < this.context.deadline) return 0;
    return performance.eventLoopUtilization(this.utilizationAtStart).active;
  }

  private scheduleTimeout(time: number): void {
    if (this.signal.aborted) return;
    clearTimeout(this.timer);
    this.expiresAt = time;
    const onExpired = (): void => {
      if (this.expiresAt !== time || this.record.outcome !== 'running') return;
      // The clock was paused during a prompt.
      if (time - this.now() > TIMER_TOLERANCE_MS) this.scheduleTimeout(time);
      else if (time < this.conclusiveAt + this.getBusyMs(time)) this.end('abandoned');
      else if (this.onTimeout) this.onTimeout(TIMEOUT_DETAIL);
      else this.fail('timeout', TIMEOUT_DETAIL);
    };
    // On a busy machine, a response may be waiting unread when the timer fires.
    this.timer = setTimeout(() => setImmediate(onExpired), Math.min(Math.max(0, time - this.now()), MAX_TIMER_MS));
  }
}
