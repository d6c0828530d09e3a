import { describeAddition } from '../../engine/fix/additions.ts';
import type { AdditionChange } from '../../model/addition.ts';
import { formatChangeKey } from '../../model/lease.ts';
import type { TaggedResource } from '../../sources/aws/index.ts';
import type { Journal, JournalEntry, JournalStep } from '../../sources/journal/index.ts';
import { InputError } from '../../util/input-error.ts';
import { type ChangeState, LeasedChange, TRANSITION_TTL_MS } from './leases.ts';
import { type ReleaseOutcome, releaseChange } from './release.ts';
import type { WriterPool } from './writer-pool.ts';

export interface RevertResult {
  change: AdditionChange;
  summary: string;
  outcome: ReleaseOutcome | 'failed';
  /** Why the outcome is `failed`. */
  error?: string;
}

export function isOutstanding({ state }: JournalStep): boolean {
  return state !== 'planned' && state !== 'preexisting' && state !== 'reverted';
}

/** Checks whether the change in `state` is the one that `step` created or joined, and not an equal one of others. */
function isOwnChange(entry: JournalEntry, step: JournalStep, state: ChangeState): boolean {
  if (state.ownLease) return true;
  if (step.change.kind === 'add-group-rule') return state.resource?.label?.fixId === entry.id;
  if (step.state === 'checking' || entry.expiresAt === undefined) {
    return step.state !== 'joined' && state.otherLeases.length === 0;
  }
  // Before its expiry, the lease was deleted as a foreign tag, as Terraform does. After it, `undo --expired` may have
  // removed the entry, so that this is a new one.
  return step.state !== 'pending' && Date.parse(entry.expiresAt) + TRANSITION_TTL_MS > Date.now();
}

function isEditedRule({ id, steps }: JournalEntry, { label, changes: [change] }: TaggedResource): boolean {
  const key = change && formatChangeKey(change);
  return label?.fixId === id && steps.every((step) => formatChangeKey(step.change) !== key);
}

/** Converts an `InputError` of `release` to the outcome `failed`, so that the other changes are still reverted. */
export async function toRevertResult(change: AdditionChange, release: Promise<ReleaseOutcome>): Promise<RevertResult> {
  const summary = describeAddition(change);
  try {
    return { change, summary, outcome: await release };
  } catch (error) {
    if (!(error instanceof InputError)) throw error;
    return { change, summary, outcome: 'failed', error: error.message };
  }
}

/**
 * Reverts the outstanding steps of `entry`, last first, and records each in `journal`. It throws before any write if the
 * credentials are unusable or belong to another account. `profile` replaces the profiles of the steps.
 */
export async function revertEntry(
  entry: JournalEntry,
  journal: Journal,
  pool: WriterPool,
  profile?: string,
): Promise<RevertResult[]> {
  const leasedChanges = new Map<JournalStep, LeasedChange>();
  for (const step of entry.steps.filter(isOutstanding).reverse()) {
    const writer = await pool.getWriter({ ...step, profile: profile ?? step.profile });
    leasedChanges.set(step, new LeasedChange(writer, step.change, entry.id, pool.retryDelayMs));
  }
  const releaseStep = async (step: JournalStep, leased: LeasedChange): Promise<ReleaseOutcome> => {
    const resources = await leased.readResources();
    const state = leased.toState(resources);
    if (!state.resource && resources.some((rule) => isEditedRule(entry, rule))) return 'changed';
    if (isOwnChange(entry, step, state)) return releaseChange(leased, state);
    if (state.isPresent && state.otherLeases.length > 0) return 'shared';
    return state.isPresent || state.isOccupied ? 'changed' : 'absent';
  };
  const results: RevertResult[] = [];
  for (const [step, leased] of leasedChanges) {
    const result = await toRevertResult(step.change, releaseStep(step, leased));
    results.push(result);
    if (result.outcome === 'failed') continue;
    step.state = 'reverted';
    try {
      journal.writeEntry(entry);
    } catch {
      // A full disk must not keep access open. The step stays outstanding on disk, and reverting is idempotent.
    }
  }
  return results;
}
