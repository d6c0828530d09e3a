import { useStdout } from 'ink';
import { useEffect, useEffectEvent, useReducer, useRef } from 'react';
import type { LiveDiagnosis } from '../../actions/diagnose/live-check.ts';
import type { Diagnosis } from '../../actions/pipeline/index.ts';
import type { RetryBackoff } from '../../actions/wait/backoff.ts';
import type { MaskedReport } from '../../model/masked-report.ts';
import { InputError } from '../../util/input-error.ts';
import { isYes, type Prompter } from '../../util/prompt.ts';
import { getErrorMessage } from '../../util/text.ts';
import { useNotice } from '../hooks/app-state.ts';
import type { FixEntry } from '../hooks/fix-store.ts';
import { type TaskHooks, useOnMount, useTask } from '../hooks/use-task.ts';

/** Values entered in the TUI, which take precedence over the flags. */
export type Overrides = { user?: string; key?: string; source?: string };

/** `inspectHost` applies to one check: it is not kept with the overrides, so watch mode never repeats it. */
type CheckOptions = Overrides & { inspectHost?: true };

export interface PreparedFix {
  /** A report with `plan`. */
  report: MaskedReport;
  /** Resolves with `undefined` if nothing is left to change. */
  apply(options: { durationMs?: number; ask: Prompter }): Promise<FixEntry['fix'] | undefined>;
}

/** The functions are absent for saved evidence. They reject with an `InputError`. */
export interface CheckResult extends Diagnosis, Partial<Pick<LiveDiagnosis, 'prepareSsh'>> {
  prepareFix?(hooks: TaskHooks): Promise<PreparedFix>;
  /** As `prepareSsh`, but searches for a path, user and key that work. */
  findSsh?(hooks: TaskHooks): Promise<() => Promise<number>>;
}

export interface DiagnosisOutcome {
  /** The report of the last completed check. */
  report?: MaskedReport;
  /** The exit status of `ssh`, if the user started it. */
  sshStatus?: number;
}

/** A live target or saved evidence. */
export interface DiagnosisSource {
  name: string;
  /** The formatted collection time. Set only for saved evidence. */
  collectedAt?: string;
  runCheck(
    options: CheckOptions,
    hooks: TaskHooks & { onReport(partialReport: MaskedReport): void; isRepeat?: boolean },
    isAfterFix?: boolean,
  ): Promise<CheckResult>;
}

export interface DiagnosisProps {
  source: DiagnosisSource;
  /** Called when a check completes, and when `ssh` exits. */
  onOutcome?(outcome: DiagnosisOutcome): void;
  onBack?(): void;
}

export interface HistoryEntry {
  completedAt: number;
  report: MaskedReport;
}

export interface ChecksState {
  isRunning: boolean;
  isWatching: boolean;
  /** The latest successful result. It stays on screen while the next check runs. */
  result?: CheckResult;
  /** The overrides that produced `result`. */
  overrides: Overrides;
  /** The running check's report so far. Its verdict is meaningless. */
  partialReport?: MaskedReport;
  /** Why the latest check failed. */
  error?: string;
  /** Newest first. */
  history: HistoryEntry[];
  /** The earliest time of the next check in watch mode, in epoch milliseconds. */
  nextCheckAt: number;
}

export interface Checks extends ChecksState {
  /** Starts a check, and aborts the running one. With `isAfterFix`, it waits for a change to take effect. */
  startCheck(options?: CheckOptions, isAfterFix?: boolean): void;
  setWatching(isWatching: boolean): void;
  /** Aborts the running check and leaves watch mode. */
  stopChecks(): void;
}

type ChecksAction =
  | { type: 'start' }
  | { type: 'progress'; partialReport: MaskedReport }
  | { type: 'complete'; result: CheckResult; overrides: Overrides; now: number; delayMs: number }
  | { type: 'fail'; error: string; now: number }
  | { type: 'setWatching'; isWatching: boolean };

/** A check makes about twelve AWS API calls, and the whole account shares the rate limit. */
const MIN_WATCH_DELAY_MS = 5000;
/** An error that stops a whole check, such as expired credentials, needs manual action, so retries are slow. */
const ERROR_DELAY_MS = 30_000;
const MAX_HISTORY_LENGTH = 100;
const INITIAL_STATE: ChecksState = { isRunning: true, isWatching: false, overrides: {}, history: [], nextCheckAt: 0 };

function reduceChecks(state: ChecksState, action: ChecksAction): ChecksState {
  switch (action.type) {
    case 'start':
      return { ...state, isRunning: true, partialReport: undefined, error: undefined };
    case 'progress':
      return { ...state, partialReport: action.partialReport };
    case 'complete': {
      const { result, overrides, now, delayMs } = action;
      const history = [{ completedAt: now, report: result.report }, ...state.history].slice(0, MAX_HISTORY_LENGTH);
      const isWatching = state.isWatching && result.report.verdict !== 'ok';
      return { isRunning: false, isWatching, result, overrides, history, nextCheckAt: now + delayMs };
    }
    case 'fail': {
      const nextCheckAt = Math.max(state.nextCheckAt, action.now + ERROR_DELAY_MS);
      return { ...state, isRunning: false, partialReport: undefined, error: action.error, nextCheckAt };
    }
    case 'setWatching':
      return { ...state, isWatching: action.isWatching };
  }
}

export function hasLoggedIn(report: MaskedReport | undefined): boolean {
  return report?.targets.at(-1)?.symptom === 'connected';
}

/**
 * Checks `source` on mount, on request, and repeatedly in watch mode. An error in the first check exits the app, unless
 * it is an `InputError` and there is a parent screen.
 */
export function useChecks({ source, onOutcome, onBack }: DiagnosisProps): Checks {
  const [state, dispatch] = useReducer(reduceChecks, INITIAL_STATE);
  const { stdout } = useStdout();
  const showNotice = useNotice();
  const runTask = useTask();
  const backoffRef = useRef<RetryBackoff>(undefined);
  const responsesRef = useRef(new Map<string, string>());
  // A running check needs the current value, not the one from the render that started it.
  const isWatchingRef = useRef(false);
  useEffect(() => {
    isWatchingRef.current = state.isWatching;
  });

  /** Reuses a confirmed host key and, in watch mode, a declined prompt. Secrets are never cached. */
  const cacheResponses =
    (ask: Prompter): Prompter =>
    async (question) => {
      const responses = responsesRef.current;
      const cachedResponse = responses.get(question.text);
      if (cachedResponse !== undefined && (isWatchingRef.current || isYes(cachedResponse))) return cachedResponse;
      const response = await ask(question);
      if (question.isSecret && response !== '') responses.delete(question.text);
      else responses.set(question.text, response.trim());
      return response;
    };

  const startCheck = (options: CheckOptions = state.overrides, isAfterFix?: boolean): void =>
    runTask(async ({ signal, ask }) => {
      const { inspectHost: _inspectHost, ...overrides } = options;
      dispatch({ type: 'start' });
      const onReport = (partialReport: MaskedReport): void => {
        if (!signal.aborted) dispatch({ type: 'progress', partialReport });
      };
      try {
        const hooks = { signal, ask: cacheResponses(ask), onReport, isRepeat: isWatchingRef.current };
        const result = await source.runCheck(options, hooks, isAfterFix);
        const { RetryBackoff, getLockoutDelayMs } = await import('../../actions/wait/backoff.ts');
        if (signal.aborted) return;
        onOutcome?.({ report: result.report });
        if (isWatchingRef.current && result.report.verdict === 'ok') {
          stdout.write('\x07');
          showNotice(hasLoggedIn(result.report) ? 'SSH works now. Press s to start ssh.' : 'No blockers remain.');
        }
        backoffRef.current ??= new RetryBackoff();
        const backoffMs = backoffRef.current.computeNextDelayMs(result.evidence, Infinity) ?? 0;
        // The lockout delay also counts the failed logins of aborted checks.
        const delayMs = Math.max(MIN_WATCH_DELAY_MS, backoffMs, getLockoutDelayMs(result.evidence));
        dispatch({ type: 'complete', result, overrides, now: Date.now(), delayMs });
      } catch (error) {
        const isRecoverable = state.result !== undefined || (onBack !== undefined && error instanceof InputError);
        if (signal.aborted || !isRecoverable) throw error;
        dispatch({ type: 'fail', error: getErrorMessage(error), now: Date.now() });
      }
    });

  useOnMount(startCheck);
  const onWatchTimeout = useEffectEvent(() => startCheck());
  const { isWatching, isRunning, nextCheckAt } = state;
  useEffect(() => {
    if (!isWatching || isRunning) return;
    const timer = setTimeout(() => onWatchTimeout(), Math.max(0, nextCheckAt - Date.now()));
    return () => clearTimeout(timer);
  }, [isWatching, isRunning, nextCheckAt]);

  const setWatching = (value: boolean): void => dispatch({ type: 'setWatching', isWatching: value });
  const stopChecks = (): void => runTask(async () => setWatching(false));
  return { ...state, startCheck, setWatching, stopChecks };
}
