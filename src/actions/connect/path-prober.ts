import type { Evidence } from '../../model/evidence.ts';
import type { AwsSession } from '../../sources/aws/index.ts';
import type { Prompter } from '../../util/prompt.ts';
import { collectLiveEvidence } from '../diagnose/collect.ts';
import type { LiveHooks, LiveRequest } from '../diagnose/request.ts';
import { SharedRun } from '../diagnose/shared-run.ts';
import { findFailedHop } from './outcome.ts';

/** The limit on the connections that one search tries, including retries with another user. */
export const MAX_PROBE_COUNT = 10;

/**
 * Probes paths one at a time, each with its own timeout. They share one AWS session, because an MFA code is valid only
 * once. Only that session prompts: `ssh` asks for passphrases and passwords itself.
 */
export class PathProber implements AsyncDisposable {
  private readonly request: LiveRequest;
  private readonly awsRun: SharedRun;
  private currentRun: SharedRun | undefined;

  constructor(request: LiveRequest, { signal, ask }: Pick<LiveHooks, 'signal' | 'ask'>) {
    this.request = request;
    const askWithPause: Prompter | undefined =
      ask && ((question) => (this.currentRun?.budget.pauseDuringPrompts(ask) ?? ask)(question));
    this.awsRun = new SharedRun(request.timeoutMs * (MAX_PROBE_COUNT + 1), { signal, ask: askWithPause });
  }

  get signal(): AbortSignal {
    return this.awsRun.signal;
  }

  getAwsSession(): Promise<AwsSession> {
    return this.awsRun.getAwsSession(this.request);
  }

  /** Collects the evidence of `request`. It is incomplete after a successful login, which needs no explanation. */
  async probePath(request: LiveRequest): Promise<Evidence> {
    const abortController = new AbortController();
    const signal = AbortSignal.any([abortController.signal, this.signal]);
    const shared = new SharedRun(request.timeoutMs, { signal });
    shared.getAwsSession = (): Promise<AwsSession> => this.getAwsSession();
    this.currentRun = shared;
    let successfulEvidence: Evidence | undefined;
    const onProgress = (evidence: Evidence): void => {
      if (findFailedHop(evidence) || !evidence.targets.at(-1)?.probe?.finished) return;
      successfulEvidence = evidence;
      abortController.abort();
    };
    try {
      return await collectLiveEvidence(request, { signal, shared, onProgress });
    } catch (error) {
      if (!successfulEvidence || this.signal.aborted) throw error;
      return successfulEvidence;
    } finally {
      await shared.close();
    }
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.awsRun.close();
  }
}
