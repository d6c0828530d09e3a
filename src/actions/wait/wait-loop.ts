import { setTimeout as sleep } from 'node:timers/promises';
import type { Evidence } from '../../model/evidence.ts';
import type { ConnectionFailure } from '../../model/probe.ts';
import type { Report, Symptom } from '../../model/report.ts';
import type { WaitStatus } from '../../model/wait-condition.ts';
import { hasConditionFailed, isConditionMet } from '../../model/wait-condition.ts';
import type { AwsSession } from '../../sources/aws/index.ts';
import type { AfterLogin, Transport } from '../../sources/ssh/index.ts';
import { TimeBudget } from '../../util/deadline.ts';
import { InputError } from '../../util/input-error.ts';
import { memoizePrompter, type Prompter } from '../../util/prompt.ts';
import { collectLiveEvidence } from '../diagnose/collect.ts';
import type { HopConnectionInfo, LiveRequest } from '../diagnose/request.ts';
import { createLazySession } from '../diagnose/run-context.ts';
import type { SharedRun } from '../diagnose/shared-run.ts';
import { AwsMonitor, type RoundObservations } from './aws-monitor.ts';
import { RetryBackoff } from './backoff.ts';
import { GoalTracker } from './goals.ts';
import { formatTargetAddresses, hasInstanceState } from './refresh.ts';
import { createRetryingTransport } from './retry-transport.ts';
import {
  getConnectFailureStatus,
  getGoalStatus,
  getReportStatus,
  isPermanentFailure,
  isProvenDenied,
} from './status.ts';

/** The time reserved after the retries, so that the last attempt ends with its own result instead of being aborted. */
const FINAL_ATTEMPT_MS = 1500;
/** The largest fraction of a short timeout that is reserved for the final attempt. */
const MAX_FINAL_ATTEMPT_FRACTION = 0.25;
/** With less time, a final attempt cannot distinguish an unresponsive host from a slow one. */
const MIN_FINAL_ATTEMPT_MS = 1000;
/** Each round logs in to the jump host again, which detects a connection to it that was silently lost. */
const MAX_ROUND_MS = 60_000;
/** These errors are retried, because EC2 is eventually consistent and a network outage may end. */
const TRANSIENT_ERROR_CODES = ['no-such-instance', 'aws-unreachable'];
const LOOKUP_RETRY_MS = 2000;
/**
 * The delay after another run takes the shared retry. It doubles each time, with jitter, because both runs can lose the
 * race.
 */
const CONTENTION_DELAY_MS = 2000;
const NO_RESPONSE_SYMPTOMS: (Symptom | null)[] = [null, 'timeout', 'unreachable'];
const CONNECT_FAILURE_SYMPTOMS: (Symptom | null)[] = ['timeout', 'unreachable', 'refused'];

export interface WaitOptions {
  cloudInit?: boolean;
  command?: string;
  graceMs: number;
  ask?: Prompter;
  /** Aborts the wait with an error, after the connection has cleaned up. */
  signal?: AbortSignal;
  onStatus?: (status: WaitStatus) => void;
  /** The state to share with the waits for the other members of a group. */
  shared?: SharedRun;
}

/** Runs rounds of one connection attempt each, while an `AwsMonitor` refreshes the AWS evidence. */
export class WaitLoop {
  readonly goalTracker: GoalTracker;
  /** Returns the session for lookups and refreshes, which the first call opens. */
  readonly getAwsSession: () => Promise<AwsSession>;
  /** Whether the timeout ended the wait. */
  hasTimedOut = false;
  private readonly request: LiveRequest;
  private readonly evaluate: (evidence: Evidence) => Report;
  private readonly options: WaitOptions;
  private readonly budget: TimeBudget;
  private readonly finalAttemptMs: number;
  private readonly ask: Prompter | undefined;
  private readonly startedAt = Date.now();
  private readonly observations: RoundObservations = { hasResponded: false, hasLoggedIn: false };
  private readonly awsMonitor: AwsMonitor;
  /** The refreshed AWS evidence that the latest round used. */
  private roundBaseEvidence: Evidence | undefined;
  /** Aborts the current round's connection retries and the delay after it. */
  private roundController = new AbortController();
  private deniedSince: number | undefined;

  /** @param sessionSignal Closes the session of `getAwsSession`, which a group's wait may use after this one ends. */
  constructor(
    request: LiveRequest,
    evaluate: (evidence: Evidence) => Report,
    options: WaitOptions,
    sessionSignal: AbortSignal,
  ) {
    this.request = request;
    this.evaluate = evaluate;
    this.options = options;
    this.goalTracker = new GoalTracker(options);
    this.finalAttemptMs = Math.min(FINAL_ATTEMPT_MS, Math.round(request.timeoutMs * MAX_FINAL_ATTEMPT_FRACTION));
    this.budget = new TimeBudget(request.timeoutMs - this.finalAttemptMs, options.shared?.budget);
    this.ask = options.ask && memoizePrompter(this.budget.pauseDuringPrompts(options.ask));
    const { shared } = options;
    this.getAwsSession = shared
      ? () => shared.getAwsSession(request)
      : createLazySession({ request, signal: sessionSignal, budget: new TimeBudget(request.timeoutMs), ask: this.ask });
    const { observations, getAwsSession } = this;
    this.awsMonitor = new AwsMonitor({
      request,
      evaluate,
      observations,
      graceMs: options.graceMs,
      shared,
      getAwsSession,
      onRoundOutdated: () => this.roundController.abort(),
    });
  }

  async run(): Promise<Evidence> {
    const abortController = new AbortController();
    const monitoring = this.awsMonitor.run(abortController.signal);
    try {
      const rounds = this.runRounds();
      return await Promise.race([rounds, monitoring.then(() => rounds)]);
    } finally {
      abortController.abort();
    }
  }

  private reportStatus(status: WaitStatus): void {
    this.options.onStatus?.(status);
  }

  private async runRounds(): Promise<Evidence> {
    const backoff = new RetryBackoff();
    let lastEvidence: Evidence | undefined;
    let contentionCount = 0;
    for (;;) {
      this.roundController = new AbortController();
      const roundStartedAt = Date.now();
      const evidence = await this.runRound(lastEvidence);
      if (!evidence) continue;
      // Another run took the retry. The previous denial is still the best evidence.
      if (lastEvidence && evidence.targets.some(({ probe }) => probe?.attempts.at(-1)?.login?.skippedToAvoidLockout)) {
        if (
          await this.waitForRetry(backoff, lastEvidence, CONTENTION_DELAY_MS * (2 ** contentionCount++ + Math.random()))
        )
          continue;
        return lastEvidence;
      }
      const report = this.evaluate(evidence);
      const symptoms = report.targets.map(({ symptom }) => symptom);
      const symptom = symptoms.at(-1) ?? null;
      // A round that the deadline interrupted is less informative than the previous one.
      this.hasTimedOut = this.budget.remainingMs === 0;
      if (lastEvidence && this.hasTimedOut && report.verdict === 'unknown' && !symptom)
        return this.runFinalAttempt(lastEvidence);
      lastEvidence = evidence;
      if (symptom === 'connected') {
        if (report.verdict !== 'fail' && this.goalTracker.goals.every(isConditionMet))
          this.reportStatus({ phase: 'ready', detail: report.summary });
        return evidence;
      }
      this.observations.hasResponded = !NO_RESPONSE_SYMPTOMS.includes(symptom);
      const wasRetryingConnect =
        !this.request.via && symptoms.some((hopSymptom) => CONNECT_FAILURE_SYMPTOMS.includes(hopSymptom));
      if (!wasRetryingConnect) this.reportStatus(getReportStatus(report));
      if (isPermanentFailure(report) || this.goalTracker.goals.some(hasConditionFailed)) return evidence;
      if (this.awsMonitor.hasGivenUp && this.awsMonitor.latestRefresh?.evidence === this.roundBaseEvidence)
        return evidence;
      if (this.awsMonitor.hasGivenUp) continue;

      const isDenied = isProvenDenied(report, evidence);
      this.deniedSince = isDenied ? (this.deniedSince ?? Date.now()) : undefined;
      const graceLeftMs = (this.deniedSince ?? Infinity) + this.options.graceMs - Date.now();
      const delayMs = backoff.computeNextDelayMs(evidence, Math.min(this.budget.remainingMs, graceLeftMs));
      this.hasTimedOut = delayMs === undefined && !isDenied;
      if (delayMs === undefined) return this.runFinalAttempt(evidence);
      const hasProbedAllHops = evidence.targets.every(({ probe }) => probe);
      // Time spent on connection retries counts toward the delay. A further delay would only postpone the login.
      if (wasRetryingConnect) await this.sleepUnlessOutdated(Math.max(0, roundStartedAt + delayMs - Date.now()));
      // An AWS refresh must not shorten the delay before the next login.
      else if (this.observations.hasResponded) await sleep(delayMs, undefined, { signal: this.options.signal });
      else
        await this.sleepUnlessOutdated(hasProbedAllHops ? delayMs : Math.min(LOOKUP_RETRY_MS, this.budget.remainingMs));
      if (!(await this.waitForRetry(backoff, evidence))) return evidence;
    }
  }

  /** Waits until the limit that all runs share allows a login. Returns false if the timeout or `--grace` would end first. */
  private async waitForRetry(backoff: RetryBackoff, evidence: Evidence, minDelayMs: number = 0): Promise<boolean> {
    let delayMs = Math.max(minDelayMs, backoff.getRetryDelayMs(evidence));
    while (delayMs > 0) {
      const graceLeftMs = (this.deniedSince ?? Infinity) + this.options.graceMs - Date.now();
      if (delayMs >= Math.min(this.budget.remainingMs, graceLeftMs)) return false;
      await sleep(delayMs, undefined, { signal: this.options.signal });
      delayMs = backoff.getRetryDelayMs(evidence);
    }
    return true;
  }

  private async sleepUnlessOutdated(delayMs: number): Promise<void> {
    const signals = [this.roundController.signal, this.options.signal].filter((signal) => signal !== undefined);
    await sleep(delayMs, undefined, { signal: AbortSignal.any(signals) }).catch(() => undefined);
    this.options.signal?.throwIfAborted();
  }

  /** Runs one round. Returns `undefined` if the target lookup failed with a transient error. */
  private async runRound(lastEvidence: Evidence | undefined): Promise<Evidence | undefined> {
    this.roundBaseEvidence = this.awsMonitor.latestRefresh?.evidence;
    // The lookup is repeated only if the last round found neither an instance nor a host to connect to.
    const previousEvidence =
      this.roundBaseEvidence ??
      (lastEvidence && (hasInstanceState(lastEvidence) || lastEvidence.targets.at(-1)?.probe)
        ? lastEvidence
        : undefined);
    const { roundController } = this;
    const request = { ...this.request, singleAttempt: true, timeoutMs: this.budget.remainingMs + this.finalAttemptMs };
    if (this.awsMonitor.hasGivenUp) roundController.abort();
    const roundTimer = setTimeout(() => roundController.abort(), Math.min(this.budget.remainingMs, MAX_ROUND_MS));
    try {
      return await this.runAttempt(request, previousEvidence, roundController.signal);
    } catch (error) {
      const retryBudgetMs = Math.min(this.startedAt + this.options.graceMs - Date.now(), this.budget.remainingMs);
      if (!(error instanceof InputError) || !TRANSIENT_ERROR_CODES.includes(error.code)) throw error;
      if (retryBudgetMs < LOOKUP_RETRY_MS) throw error;
      this.reportStatus({ phase: 'not found', detail: error.message });
      await sleep(LOOKUP_RETRY_MS, undefined, { signal: this.options.signal });
      return undefined;
    } finally {
      clearTimeout(roundTimer);
    }
  }

  private createRetryWrapper(
    { jumpHost, isRelayed }: HopConnectionInfo,
    stopSignal: AbortSignal,
  ): (transport: Transport) => Transport {
    const onFailure = (failure: ConnectionFailure): void => {
      this.observations.hasResponded = jumpHost === undefined && failure.kind === 'refused';
      const { phase, detail } = getConnectFailureStatus(
        failure,
        this.awsMonitor.latestRefresh?.report ??
          (this.observations.currentEvidence && this.evaluate(this.observations.currentEvidence)),
      );
      this.reportStatus({ phase, detail: jumpHost === undefined ? detail : `at the jump host ${jumpHost}, ${detail}` });
    };
    // Tunnels are not retried here, because each one is an AWS API call that counts against rate limits.
    return (transport) =>
      this.request.via ? transport : createRetryingTransport(transport, { stopSignal, isRelayed, onFailure });
  }

  private readonly runGoals: AfterLogin = async (attempt, runRemote) => {
    this.observations.hasResponded = true;
    this.observations.hasLoggedIn = true;
    try {
      await this.goalTracker.runUntilMet(attempt, runRemote, {
        getRemainingMs: () => this.budget.remainingMs,
        onChange: (goal) => isConditionMet(goal) || this.reportStatus(getGoalStatus(goal)),
      });
    } finally {
      this.observations.hasLoggedIn = false;
    }
  };

  private async runAttempt(
    request: LiveRequest,
    previousEvidence: Evidence | undefined,
    stopSignal?: AbortSignal,
  ): Promise<Evidence> {
    const { goalTracker } = this;
    const evidence = await collectLiveEvidence(request, {
      previousEvidence,
      ask: this.ask,
      shared: this.options.shared,
      // The final attempt and a later round's tunnel need a session with their own deadline.
      getAwsSession: previousEvidence ? undefined : this.getAwsSession,
      isGroupWatched: true,
      signal: this.options.signal,
      onProgress: (currentEvidence) => {
        this.observations.currentEvidence = currentEvidence;
      },
      createTransportWrapper: stopSignal && ((hop) => this.createRetryWrapper(hop, stopSignal)),
      afterLogin: goalTracker.goals.length > 0 ? this.runGoals : undefined,
    });
    // The AWS evidence may have been refreshed during the round.
    const refreshedEvidence = this.awsMonitor.latestRefresh?.evidence;
    const isCurrent =
      refreshedEvidence &&
      refreshedEvidence !== this.roundBaseEvidence &&
      formatTargetAddresses(refreshedEvidence) === formatTargetAddresses(evidence);
    if (isCurrent) this.roundBaseEvidence = refreshedEvidence;
    const targets = evidence.targets.map((target, index, allTargets) =>
      index === allTargets.length - 1 && goalTracker.goals.length > 0
        ? { ...target, waitConditions: structuredClone(goalTracker.goals) }
        : target,
    );
    return { ...evidence, targets, network: isCurrent ? refreshedEvidence.network : evidence.network };
  }

  /**
   * Runs a full diagnosis if time allows. Unlike a round, it reads the console output, which may show a boot failure.
   */
  private async runFinalAttempt(evidence: Evidence): Promise<Evidence> {
    const { symptom } = this.evaluate(evidence).targets.at(-1) ?? {};
    if (!hasInstanceState(evidence) || (symptom !== 'timeout' && symptom !== 'refused')) return evidence;
    const timeoutMs = this.finalAttemptMs - Math.max(0, Date.now() - this.budget.deadline);
    return timeoutMs < MIN_FINAL_ATTEMPT_MS ? evidence : this.runAttempt({ ...this.request, timeoutMs }, evidence);
  }
}
