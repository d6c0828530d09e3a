import type { AppliedFix } from '../../actions/fix/index.ts';
import { getErrorMessage } from '../../util/text.ts';

/** A timer stops while the machine sleeps, so the expiry is compared with the system clock at this interval. */
const EXPIRY_POLL_MS = 500;

export interface FixEntry {
  fix: AppliedFix;
  /** The name of the diagnosis that applied it. */
  sourceName: string;
  /** Why the latest revert failed. */
  error?: string;
}

/** The fixes that the TUI has applied and not reverted. It outlives the screens, and Ink itself. */
export class FixStore {
  /** Oldest first. Each change replaces the array. */
  private entries: FixEntry[] = [];
  private readonly listeners = new Set<() => void>();
  /** Settles after the last queued write. */
  private writeQueue: Promise<unknown> = Promise.resolve();
  private pendingWriteCount = 0;
  private isExpiryPaused = false;
  private expiryTimer: NodeJS.Timeout | undefined;
  /** What the reverts reported, for printing after the TUI has closed. */
  private readonly messages: string[] = [];
  private readonly errors: string[] = [];
  /** The number of fixes that have been applied or reverted, after each of which a report is out of date. */
  revision = 0;

  readonly listEntries = (): FixEntry[] => this.entries;

  readonly subscribe = (listener: () => void): (() => void) => {
    this.listeners.add(listener);
    return () => this.listeners.delete(listener);
  };

  /** Runs `applyFix` and records its fix. Resolves with `undefined` if there was nothing to change. */
  apply(
    sourceName: string,
    applyFix: () => Promise<FixEntry['fix'] | undefined>,
  ): Promise<FixEntry['fix'] | undefined> {
    return this.enqueueWrite(async () => {
      const fix = await applyFix().catch((error) => {
        // The screen may close before it shows the error, which can name changes that were not rolled back.
        this.messages.push(`The fix for ${sourceName} failed: ${getErrorMessage(error)}`);
        throw error;
      });
      this.revision++;
      this.setEntries(fix ? [...this.entries, { fix, sourceName }] : [...this.entries]);
      if (fix?.expiresAt !== undefined)
        this.expiryTimer ??= setInterval(() => this.revertExpired(), EXPIRY_POLL_MS).unref();
      return fix;
    });
  }

  /** Reverts `fix`, and resolves with the messages of that. After a failure its entry stays, with `error`. */
  revert(fix: FixEntry['fix']): Promise<string[] | undefined> {
    return this.enqueueWrite(async () => {
      if (!this.entries.some((entry) => entry.fix === fix)) return [];
      try {
        const messages = await fix.revert();
        this.messages.push(...messages);
        this.revision++;
        this.setEntries(this.entries.filter((entry) => entry.fix !== fix));
        return messages;
      } catch (error) {
        this.setEntries(
          this.entries.map((entry) => (entry.fix === fix ? { ...entry, error: getErrorMessage(error) } : entry)),
        );
        return undefined;
      }
    });
  }

  /** Keeps and renews every temporary fix until `close`: a network ACL or a route would cut off an established session. */
  pauseExpiry(): void {
    this.isExpiryPaused = true;
    // Otherwise `undo --expired` would remove the changes during the session.
    void this.writeQueue.then(() => Promise.all(this.entries.map(({ fix }) => fix.startRenewal())));
  }

  /** Waits for pending writes, and reverts every temporary fix. `errors` describe those that could not be reverted. */
  async close(): Promise<{ messages: string[]; errors: string[] }> {
    this.isExpiryPaused = true;
    await this.writeQueue;
    clearInterval(this.expiryTimer);
    for (const { fix } of this.entries.toReversed()) if (fix.expiresAt !== undefined) await this.revert(fix);
    for (const { fix, sourceName, error } of this.entries) {
      const command = `sshwhy undo ${fix.id}`;
      if (error) this.errors.push(`The fix for ${sourceName} was NOT reverted: run \`${command}\`. ${error}`);
      else this.messages.push(`The fix for ${sourceName} stays. To revert it: ${command}`);
    }
    return { messages: this.messages, errors: this.errors };
  }

  private revertExpired(): void {
    if (this.isExpiryPaused || this.pendingWriteCount > 0) return;
    // A failed revert is retried by the undo key and by `close`.
    const expiredEntries = this.entries.filter(({ fix, error }) => !error && (fix.expiresAt ?? Infinity) <= Date.now());
    for (const { fix } of expiredEntries) void this.revert(fix);
  }

  private enqueueWrite<T>(write: () => Promise<T>): Promise<T> {
    this.pendingWriteCount++;
    const result = this.writeQueue.then(write).finally(() => this.pendingWriteCount--);
    this.writeQueue = result.catch(() => undefined);
    return result;
  }

  private setEntries(entries: FixEntry[]): void {
    this.entries = entries;
    for (const listener of this.listeners) listener();
  }
}
