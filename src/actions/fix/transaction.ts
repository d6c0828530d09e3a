import { randomBytes } from 'node:crypto';
import { type Addition, getAdditionResourceId, type RuleLabel, toLabelUser } from '../../model/addition.ts';
import { formatChangeKey } from '../../model/lease.ts';
import { AwsCallError } from '../../sources/aws/index.ts';
import { JOURNAL_FORMAT, Journal, type JournalEntry, type JournalStep } from '../../sources/journal/index.ts';
import { deduplicateBy } from '../../util/collections.ts';
import { InputError } from '../../util/input-error.ts';
import { getErrorMessage } from '../../util/text.ts';
import { type AcquireContext, acquireChange, checkChange, renewChange } from './acquire.ts';
import { LeasedChange } from './leases.ts';
import { isOutstanding, type RevertResult, revertEntry } from './revert.ts';
import { type WriterOptions, WriterPool } from './writer-pool.ts';

/** A renewed lease survives two failed renewals. */
const RENEWED_LEASE_MS = 15 * 60_000;
const RENEWAL_INTERVAL_MS = 4 * 60_000;
/** How long the journal keeps a fix that has nothing to revert. */
const RETENTION_MS = 30 * 86_400_000;

export interface ApplyOptions extends WriterOptions {
  /** Include the result of `findSharedAdditions`, so that another run's changes are not reverted under this one. */
  additions: Pick<Addition, 'change' | 'scope'>[];
  /** Shown by `undo --list`. */
  target: string;
  /** The local user name, for the rules' labels. */
  user: string;
  /** `renewed` lasts until `revert()`, or for at most 15 minutes after this process dies. */
  lifetime: 'permanent' | 'renewed' | { durationMs: number };
  /** Aborting it before `applyAdditions` returns reverts everything, and throws its reason. */
  signal?: AbortSignal;
  /** Called when a renewal fails. */
  onWarning?: (message: string) => void;
  renewalIntervalMs?: number;
}

export interface FixHandle {
  /** The argument of `sshwhy undo`. */
  id: string;
  /** Each step's state is `created`, `joined` or `preexisting`. */
  steps: readonly JournalStep[];
  /** Milliseconds since the epoch. Absent for a permanent fix. */
  expiresAt?: number;
  /** Renews a temporary fix now and until `revert()`, also past a fixed expiry. A failure goes to `onWarning`. */
  startRenewal(): Promise<void>;
  /** Idempotent. A change that cannot be reverted has the outcome `failed`, and stays in the journal. */
  revert(): Promise<RevertResult[]>;
}

export function createFixId(): string {
  return `fix-${randomBytes(5).toString('hex')}`;
}

function pruneJournal(journal: Journal): void {
  for (const { id, steps, createdAt } of journal.listEntries().entries) {
    if (!steps.some(isOutstanding) && Date.parse(createdAt) + RETENTION_MS < Date.now()) journal.removeEntry(id);
  }
}

async function buildSteps({ additions }: ApplyOptions, pool: WriterPool): Promise<JournalStep[]> {
  const steps: JournalStep[] = [];
  for (const { change, scope } of additions) {
    const [region, profile] = [scope.region.value, scope.profile?.value];
    const account = await (await pool.getWriter({ region, profile })).getAccountId();
    steps.push({ change, account, region, profile, state: 'planned' });
  }
  return deduplicateBy(steps, ({ change }) => `${getAdditionResourceId(change)} ${formatChangeKey(change)}`);
}

function isUnconfirmedWrite(error: unknown): boolean {
  return error instanceof InputError && error.code === 'write-not-confirmed';
}

/** Reverts what `entry` has applied before `cause`, and returns the error to throw. */
async function rollBack(cause: unknown, entry: JournalEntry, journal: Journal, pool: WriterPool): Promise<unknown> {
  const pendingStep = entry.steps.find(({ state }) => state === 'pending');
  const results = await revertEntry(entry, journal, pool);
  const failure = results.find(({ outcome }) => outcome === 'failed');
  if (failure) {
    const message = `${getErrorMessage(cause)} The rollback failed too: ${failure.error} Run \`sshwhy undo ${entry.id}\`.`;
    return new InputError('rollback-failed', message);
  }
  const isUnconfirmed = cause instanceof AwsCallError ? cause.mayHaveApplied : isUnconfirmedWrite(cause);
  if (isUnconfirmed && pendingStep && results[0]?.outcome === 'absent') {
    pendingStep.state = 'checking';
    journal.writeEntry(entry);
    const message = `${getErrorMessage(cause)} It may still take effect: run \`sshwhy undo ${entry.id}\` in a minute.`;
    return new InputError('write-not-confirmed', message);
  }
  return cause instanceof InputError ? new InputError(cause.code, `${cause.message} Nothing was changed.`) : cause;
}

/** Extends the leases of the journal entry `id`. `undo` may have reverted it, so the entry is read again. */
async function renewEntry(
  id: string,
  journal: Journal,
  pool: WriterPool,
  options: Pick<ApplyOptions, 'lifetime' | 'onWarning'>,
): Promise<void> {
  const entry = journal.readEntry(id);
  if (entry instanceof InputError) throw entry;
  // A fixed expiry is written again too, in case its tag was deleted.
  const minExpiresAt = options.lifetime === 'renewed' ? Date.now() + RENEWED_LEASE_MS : 0;
  const expiresAt = Math.max(minExpiresAt, Date.parse(entry.expiresAt ?? ''));
  const steps = entry.steps.filter(isOutstanding);
  if (steps.length === 0) return;
  if (Date.parse(entry.expiresAt ?? '') < Date.now()) {
    // After a suspension, `undo --expired` may have removed a change, and an equal one would not be this fix's.
    for (const step of steps) {
      const leased = new LeasedChange(await pool.getWriter(step), step.change, id, pool.retryDelayMs);
      if (!(await leased.readState()).ownLease) step.state = 'reverted';
    }
  }
  journal.writeEntry({ ...entry, expiresAt: new Date(expiresAt).toISOString() });
  for (const step of steps) {
    const leased = new LeasedChange(await pool.getWriter(step), step.change, id, pool.retryDelayMs);
    if (isOutstanding(step) && (await renewChange(leased, expiresAt))) continue;
    options.onWarning?.(`The temporary change to ${getAdditionResourceId(step.change)} was removed or edited.`);
  }
}

function createHandle(entry: JournalEntry, journal: Journal, options: ApplyOptions, pool: WriterPool): FixHandle {
  const { id } = entry;
  // Renewals and reverts run one at a time, so that no renewal follows the revert.
  let queue: Promise<unknown> = Promise.resolve();
  const enqueue = <T>(task: () => Promise<T>): Promise<T> => {
    const result = queue.then(task).finally(() => pool.closeWriters());
    queue = result.catch(() => undefined);
    return result;
  };
  let { lifetime, renewalIntervalMs = RENEWAL_INTERVAL_MS } = options;
  const renew = (): Promise<void> =>
    enqueue(() => renewEntry(id, journal, pool, { ...options, lifetime })).catch((error: unknown) =>
      options.onWarning?.(`Cannot renew the temporary access: ${getErrorMessage(error)}`),
    );
  const timer = lifetime === 'permanent' ? undefined : setInterval(renew, renewalIntervalMs).unref();
  return {
    id,
    steps: structuredClone(entry.steps),
    expiresAt: entry.expiresAt === undefined ? undefined : Date.parse(entry.expiresAt),
    startRenewal: async () => {
      if (lifetime === 'permanent') return;
      lifetime = 'renewed';
      await renew();
    },
    revert: () => {
      clearInterval(timer);
      return enqueue(() => {
        const storedEntry = journal.readEntry(id);
        return revertEntry(storedEntry instanceof InputError ? entry : storedEntry, journal, pool);
      });
    },
  };
}

/**
 * Applies all of `options.additions` or none. It rereads the state and checks every permission before the first change,
 * journals each write before sending it, and reads each change back. Throws an `InputError` after rolling back.
 */
export async function applyAdditions(options: ApplyOptions): Promise<FixHandle> {
  const { target, lifetime, signal } = options;
  const journal = new Journal(options.env);
  const pool = new WriterPool(options);
  try {
    const steps = await buildSteps(options, pool);
    const [id, user, createdAt] = [createFixId(), toLabelUser(options.user), Date.now()];
    const durationMs = typeof lifetime === 'object' ? lifetime.durationMs : RENEWED_LEASE_MS;
    const expiresAt = lifetime === 'permanent' ? undefined : createdAt + durationMs;
    const label: RuleLabel = { user, createdAt, expiresAt, fixId: id };
    const entry: JournalEntry = {
      format: JOURNAL_FORMAT,
      id,
      target,
      user,
      createdAt: new Date(createdAt).toISOString(),
      expiresAt: expiresAt === undefined ? undefined : new Date(expiresAt).toISOString(),
      steps,
    };
    journal.writeEntry(entry);
    pruneJournal(journal);
    try {
      for (const runPhase of [checkChange, acquireChange]) {
        for (const step of steps) {
          signal?.throwIfAborted();
          const leased = new LeasedChange(await pool.getWriter(step), step.change, id, pool.retryDelayMs);
          const saveState: AcquireContext['saveState'] = (state) => {
            step.state = state;
            journal.writeEntry(entry);
          };
          await runPhase({ leased, label, saveState, signal });
        }
      }
      signal?.throwIfAborted();
    } catch (error) {
      throw await rollBack(error, entry, journal, pool);
    }
    return createHandle(entry, journal, options, pool);
  } finally {
    pool.closeWriters();
  }
}
