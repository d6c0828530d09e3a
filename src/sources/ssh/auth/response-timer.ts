import { type StagedAttempt, TIMEOUT_DETAIL } from '../staged-attempt.ts';

/**
 * sshd with `UseDNS yes` and an unresponsive resolver stalls for 10 s or 20 s, and an agent may ask for confirmation.
 */
const RESPONSE_TIMEOUT_MS = 30_000;

/**
 * Limits the wait for each response during login. Only the deadline limits the whole stage, since the user may be
 * typing.
 */
export class ResponseTimer {
  private readonly attempt: StagedAttempt;
  private readonly isInteractive: boolean;
  private isWaitingLocally = false;
  private timer: NodeJS.Timeout | undefined;

  constructor(attempt: StagedAttempt, isInteractive: boolean) {
    this.attempt = attempt;
    this.isInteractive = isInteractive;
  }

  restart(): void {
    this.stop();
    if (!this.attempt.signal.aborted) this.timer = setTimeout(() => this.handleTimeout(), RESPONSE_TIMEOUT_MS);
  }

  stop(): void {
    clearTimeout(this.timer);
  }

  /** Waits for `task`, which depends on the agent, AWS or the user. The timer is stopped in an interactive run. */
  async waitForLocalTask<T>(task: Promise<T>): Promise<T> {
    this.isWaitingLocally = true;
    if (this.isInteractive) this.stop();
    try {
      return await this.attempt.waitFor(task);
    } finally {
      this.isWaitingLocally = false;
      this.restart();
    }
  }

  /** Ends the attempt. A timeout during a local task is not attributed to the server. */
  handleTimeout(): void {
    if (this.isWaitingLocally) this.attempt.end('abandoned');
    else this.attempt.fail('timeout', TIMEOUT_DETAIL);
  }
}
