import { describeAddition } from '../../engine/fix/additions.ts';
import { type AdditionChange, getAdditionResourceId } from '../../model/addition.ts';
import { formatChangeKey } from '../../model/lease.ts';
import type { OutstandingFix, UndoChange } from '../../model/undo-report.ts';
import { Journal, type JournalEntry } from '../../sources/journal/index.ts';
import { InputError } from '../../util/input-error.ts';
import { formatIsoTime } from '../../util/iso-time.ts';
import { escapeUnprintable } from '../../util/text.ts';
import { type ChangeState, isLive, LeasedChange } from './leases.ts';
import { type ReleaseOutcome, releaseChange } from './release.ts';
import { isOutstanding, type RevertResult, revertEntry, toRevertResult } from './revert.ts';
import { createFixId } from './transaction.ts';
import { type WriterOptions, WriterPool } from './writer-pool.ts';

const CHANGE_KINDS = ['add-group-rule', 'add-acl-rule', 'add-route'] as const;

export interface UndoOptions extends WriterOptions {
  /** Replaces the profile in the journal. The account must still match. */
  profile?: string;
  /** Receives the changes before any write. Unless it returns true, nothing is changed. */
  confirm(changes: UndoChange[]): Promise<boolean>;
}

function toUndoChange(change: AdditionChange, scope: { account: string; region: string }): UndoChange {
  const { account, region } = scope;
  return {
    kind: change.kind,
    resource: getAdditionResourceId(change),
    summary: describeAddition(change),
    account,
    region,
  };
}

function toOutstandingFix({ id, target, user, createdAt, expiresAt, steps }: JournalEntry): OutstandingFix {
  const changes = steps.filter(isOutstanding).map((step) => toUndoChange(step.change, step));
  const formatTime = (text: string): string => formatIsoTime(Date.parse(text));
  return {
    id,
    target,
    user,
    createdAt: formatTime(createdAt),
    expiresAt: expiresAt ? formatTime(expiresAt) : null,
    changes,
  };
}

/** Lists the fixes that have something to revert, oldest first, without calling AWS. */
export function listOutstandingFixes({ env }: WriterOptions): { fixes: OutstandingFix[]; warnings: string[] } {
  const { entries, unreadable } = new Journal(env).listEntries();
  return {
    fixes: entries.map(toOutstandingFix).filter(({ changes }) => changes.length > 0),
    warnings: unreadable.map(({ error }) => error.message),
  };
}

function findEntry(journal: Journal, id: string | undefined): JournalEntry | undefined {
  const { entries, unreadable } = journal.listEntries();
  // Without an ID, the unreadable entry may be the last fix.
  const [blocker] = unreadable.filter((file) => id === undefined || file.id === id);
  if (blocker && id !== undefined) throw blocker.error;
  if (blocker) throw new InputError(blocker.error.code, `${blocker.error.message} To revert another fix, pass its ID.`);
  if (id === undefined) return entries.findLast(({ steps }) => steps.some(isOutstanding));
  const entry = entries.find((candidate) => candidate.id === id);
  if (entry) return entry;
  const message = `The journal has no fix with the ID "${id}": \`sshwhy undo --list\` shows the IDs.`;
  throw new InputError('unknown-fix', escapeUnprintable(message));
}

/** Reverts the fix `id`, or else the last outstanding one. Returns `undefined` if the user declines. */
export async function undoFix(id: string | undefined, options: UndoOptions): Promise<RevertResult[] | undefined> {
  const journal = new Journal(options.env);
  const entry = findEntry(journal, id);
  if (!entry?.steps.some(isOutstanding)) return [];
  if (!(await options.confirm(toOutstandingFix(entry).changes))) return undefined;
  const pool = new WriterPool(options);
  try {
    // The run that holds the fix may have changed its entry during the prompt.
    return await revertEntry(findEntry(journal, entry.id) ?? entry, journal, pool, options.profile);
  } finally {
    pool.closeWriters();
  }
}

/** A live `revoking` lease does not count: its run may have been killed, and revoking twice is harmless. */
function isExpired({ otherLeases }: ChangeState): boolean {
  return otherLeases.length > 0 && otherLeases.every((lease) => !isLive(lease) || lease.state === 'revoking');
}

async function releaseIfExpired(leased: LeasedChange): Promise<ReleaseOutcome> {
  const state = await leased.readState();
  if (isExpired(state)) return releaseChange(leased, state);
  return state.isPresent ? 'shared' : 'absent';
}

/** Marks the temporary changes in `scope` that no longer exist as reverted, so that `--list` omits them. */
async function closeExpiredEntries(
  scope: { account: string; region: string },
  options: UndoOptions,
  pool: WriterPool,
): Promise<void> {
  try {
    const journal = new Journal(options.env);
    for (const entry of journal.listEntries().entries) {
      if (entry.expiresAt === undefined) continue;
      const hasExpired = Date.parse(entry.expiresAt) <= Date.now();
      const writer = await pool.getWriter({ region: scope.region, profile: options.profile });
      for (const step of entry.steps.filter(isOutstanding)) {
        if (step.account !== scope.account || step.region !== scope.region) continue;
        // The step's run may be about to create the change.
        if (!hasExpired && (step.state === 'pending' || step.state === 'checking')) continue;
        const { isPresent, ownLease } = await new LeasedChange(writer, step.change, entry.id, 0).readState();
        if (isPresent || ownLease) continue;
        step.state = 'reverted';
        journal.writeEntry(entry);
      }
    }
  } catch (error) {
    // `--expired` works from the tags alone, even on a machine without a usable journal.
    if (!(error instanceof InputError)) throw error;
  }
}

/**
 * Removes the changes in one account and region whose leases have all expired, whichever machine made them. Returns
 * `undefined` if the user declines.
 */
export async function undoExpired(options: UndoOptions & { region?: string }): Promise<RevertResult[] | undefined> {
  const pool = new WriterPool(options);
  try {
    const writer = await pool.getWriter(options);
    const scope = { account: await writer.getAccountId(), region: writer.region };
    const fixId = createFixId();
    const expiredChanges = new Map<string, LeasedChange>();
    for (const kind of CHANGE_KINDS) {
      for (const resource of await writer.listResources(kind)) {
        for (const { change } of resource.leases) {
          const leased = new LeasedChange(writer, change, fixId, pool.retryDelayMs);
          if (isExpired(leased.toState([resource])))
            expiredChanges.set(`${resource.id} ${formatChangeKey(change)}`, leased);
        }
      }
    }
    const changes = [...expiredChanges.values()].map(({ change }) => toUndoChange(change, scope));
    if (changes.length > 0 && !(await options.confirm(changes))) return undefined;
    const results: RevertResult[] = [];
    for (const leased of expiredChanges.values())
      results.push(await toRevertResult(leased.change, releaseIfExpired(leased)));
    await closeExpiredEntries(scope, options, pool);
    return results;
  } finally {
    pool.closeWriters();
  }
}
