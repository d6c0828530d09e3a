import { setMaxListeners } from 'node:events';
import type { AwsSession } from '../../sources/aws/index.ts';
import { TimeBudget } from '../../util/deadline.ts';
import { memoizePrompter, type Prompter } from '../../util/prompt.ts';
import { JumpHostPool } from './jump-host-pool.ts';
import type { LiveHooks, LiveRequest } from './request.ts';
import { createLazySession } from './run-context.ts';

/** Callers poll these operations, so each call must reach AWS. */
const UNCACHED_OPERATIONS: string[] = ['DescribeInstances', 'GetConsoleOutput'];
/** Shorter than the refresh interval of `wait`, so that each refresh sees a new response. */
const REPEATED_READ_TTL_MS = 1500;

/** The state that the targets of one run share: the clock, prompts, AWS sessions and reads, and jump host logins. */
export class SharedRun {
  readonly budget: TimeBudget;
  readonly signal: AbortSignal;
  readonly jumpHosts: JumpHostPool;
  /** Pauses `budget`, and asks each question once. */
  readonly ask: Prompter | undefined;
  private readonly abortController = new AbortController();
  private readonly values = new Map<string, unknown>();
  private readonly isRepeated: boolean;

  /** @param isRepeated Whether targets are checked repeatedly, so that responses and failed logins must expire. */
  constructor(timeoutMs: number, { signal, ask }: Pick<LiveHooks, 'signal' | 'ask'>, isRepeated: boolean = false) {
    this.budget = new TimeBudget(timeoutMs);
    this.signal = AbortSignal.any([this.abortController.signal, ...(signal ? [signal] : [])]);
    setMaxListeners(0, this.signal);
    this.ask = ask && memoizePrompter(this.budget.pauseDuringPrompts(ask));
    this.jumpHosts = new JumpHostPool(this.signal, isRepeated);
    this.isRepeated = isRepeated;
  }

  /** Returns the result of the first `computeValue` that was passed for `key`. */
  getOrCompute<T>(key: unknown[], computeValue: () => T): T {
    return this.values.getOrInsertComputed(JSON.stringify(key), computeValue) as T;
  }

  /** Returns the session for the region, profile and roles of `request`. The first call opens it, with `openSession` if given. */
  getAwsSession(request: LiveRequest, openSession?: () => Promise<AwsSession>): Promise<AwsSession> {
    return this.getOrCompute(['session', request.region, request.profile, request.declared?.roles], () => {
      const { budget, signal, ask } = this;
      const sessionPromise = (openSession ?? createLazySession({ request, budget, signal, ask }))().then((session) =>
        this.cacheReads(session),
      );
      // Prevents an unhandled rejection: for a host outside AWS, the session may never be awaited.
      sessionPromise.catch(() => undefined);
      return sessionPromise;
    });
  }

  close(): Promise<void> {
    this.abortController.abort();
    return this.jumpHosts.waitUntilClosed();
  }

  /** Makes identical calls of `session` share one response. */
  private cacheReads(session: AwsSession): AwsSession {
    const responses = new Map<string, Promise<unknown>>();
    const callAws = session.call;
    const callOnce = (...callArguments: Parameters<AwsSession['call']>): Promise<unknown> => {
      if (UNCACHED_OPERATIONS.includes(callArguments[1])) return callAws(...callArguments);
      return responses.getOrInsertComputed(JSON.stringify(callArguments), (key) => {
        if (this.isRepeated) setTimeout(() => responses.delete(key), REPEATED_READ_TTL_MS).unref();
        return callAws(...callArguments);
      });
    };
    return Object.assign(session, { call: callOnce as AwsSession['call'] });
  }
}
