import { describeAddition } from '../../engine/fix/additions.ts';
import { getAdditionResourceId, type RuleLabel } from '../../model/addition.ts';
import type { Lease } from '../../model/lease.ts';
import { AwsCallError } from '../../sources/aws/index.ts';
import type { StepState } from '../../sources/journal/index.ts';
import { InputError } from '../../util/input-error.ts';
import { buildCreateCall, buildDeleteCall } from './calls.ts';
import {
  buildTagCall,
  type ChangeState,
  ignoreCallError,
  isLive,
  type LeasedChange,
  TRANSITION_TTL_MS,
} from './leases.ts';

/** Each further attempt follows a lost race with another run. */
const MAX_WRITE_ROUNDS = 8;

export interface AcquireContext {
  leased: LeasedChange;
  /** Its `expiresAt` is that of the lease, and is absent for a permanent fix. */
  label: RuleLabel;
  /** Returns once `state` is durable in the journal. */
  saveState(state: StepState): void;
  signal?: AbortSignal;
}

function createConflictError({ leased: { change } }: AcquireContext, cause: string): InputError {
  const action = describeAddition(change).replace(/\.$/, '');
  return new InputError('state-changed', `Cannot apply "${action}": ${cause}. Run \`sshwhy fix\` again.`);
}

function checkNoConflict(context: AcquireContext, { resource, isOccupied }: ChangeState): void {
  if (isOccupied) throw createConflictError(context, 'another entry now has that rule number or destination');
  if (!resource && !context.leased.hasOwnTags) throw createConflictError(context, 'the resource no longer exists');
}

/** True if the change exists and no fix will remove it by itself. */
function isPreexisting({ isPresent, otherLeases }: ChangeState): boolean {
  return isPresent && (otherLeases.length === 0 || otherLeases.some(({ state }) => state === 'permanent'));
}

function isInTransition(lease: Lease, { isPresent }: ChangeState, isCreator: boolean): boolean {
  // Until the other run's create call has returned, an existing entry may belong to a third party.
  return isLive(lease) && (lease.state === 'revoking' || (lease.state === 'creating' && isPresent && !isCreator));
}

/** Rereads the change, and throws if it conflicts or if a call that applies or reverts it would be denied. */
export async function checkChange(context: AcquireContext): Promise<void> {
  const { leased, label, saveState } = context;
  const { writer, change, hasOwnTags } = leased;
  const state = await leased.readState();
  checkNoConflict(context, state);
  if (isPreexisting(state)) return;
  const { resource, isPresent } = state;
  saveState(isPresent ? 'pending' : 'checking');
  if (resource && (isPresent || (!hasOwnTags && label.expiresAt !== undefined))) {
    const tags = [leased.buildLeaseTag('held', 0)];
    await writer.checkPermission(buildTagCall('CreateTags', resource.id, tags));
    await writer.checkPermission(buildTagCall('DeleteTags', resource.id, tags));
  }
  // An emulator may perform a dry run of an ACL entry or a route, so that of deleting a shared one is not sent.
  const wasCreated = !isPresent && (await writer.checkPermission(buildCreateCall(change, label, [])));
  const wasDeleted = (!isPresent || hasOwnTags) && (await writer.checkPermission(buildDeleteCall(change)));
  if (wasCreated && !wasDeleted) await leased.sendIfExists(buildDeleteCall(change));
  saveState('planned');
}

/** Sends the create call. Returns false if the change already existed. */
async function createChange({ leased, label, saveState }: AcquireContext, state: ChangeState): Promise<boolean> {
  const { writer, change, hasOwnTags } = leased;
  const { expiresAt } = label;
  const parentId = getAdditionResourceId(change);
  const isParentTagged = !hasOwnTags && expiresAt !== undefined;
  saveState('pending');
  // Leases on an entry that was deleted would otherwise apply to the new one.
  const staleLeases = state.otherLeases.filter((lease) => !isLive(lease) || lease.state === 'permanent');
  if (!hasOwnTags && (staleLeases.length > 0 || state.ownLease)) await leased.deleteLeases(parentId, staleLeases);
  // The lease precedes the entry, so that `undo --expired` finds the entry whenever this process is killed.
  if (isParentTagged) await leased.writeLease(parentId, 'creating', Date.now() + TRANSITION_TTL_MS);
  try {
    await writer.send(buildCreateCall(change, label, expiresAt ? [leased.buildLeaseTag('held', expiresAt)] : []));
  } catch (error) {
    if (!(error instanceof AwsCallError)) throw error;
    if (!error.mayHaveApplied) {
      if (isParentTagged) await leased.deleteLeases(parentId);
      saveState('planned');
    }
    if (error.reason !== 'duplicate') throw error;
    return error.mayHaveApplied;
  }
  return true;
}

/** Creates the change, or takes a lease on another fix's. Returns once it has been read back. */
export async function acquireChange(context: AcquireContext): Promise<void> {
  const { leased, label, saveState, signal } = context;
  const leaseState = label.expiresAt === undefined ? 'permanent' : 'held';
  const waitDeadline = Date.now() + 2 * TRANSITION_TTL_MS;
  let state = await leased.readState();
  let hasCreated = false;
  for (let roundCount = 0, pollIndex = 0; roundCount < MAX_WRITE_ROUNDS && Date.now() < waitDeadline;) {
    signal?.throwIfAborted();
    const { resource, isPresent, ownLease, otherLeases } = state;
    // A rule's tags prove who created it, even after a lost response.
    const isCreator = isPresent && (leased.hasOwnTags ? resource?.label?.fixId === leased.fixId : hasCreated);
    if (otherLeases.some((lease) => isInTransition(lease, state, isCreator))) {
      await leased.delayPoll(pollIndex++);
      state = await leased.readState();
      continue;
    }
    roundCount++;
    if (!isPresent || !resource) {
      checkNoConflict(context, state);
      hasCreated = await createChange(context, state);
      state = await leased.waitForState((next) => next.isPresent || next.isOccupied || !hasCreated);
      if (!hasCreated && !state.isPresent) await leased.delayPoll(pollIndex++);
    } else if (!isCreator && !ownLease && isPreexisting(state)) {
      return saveState('preexisting');
    } else if (
      ownLease?.state === leaseState ||
      (isCreator && leaseState === 'permanent' && otherLeases.length === 0)
    ) {
      saveState(isCreator ? 'created' : 'joined');
      // The leases decide when the rule is removed, so a label that cannot be updated is only out of date.
      return leased.updateLabel(state, [...otherLeases, ...(ownLease ? [ownLease] : [])]).catch(ignoreCallError);
    } else {
      saveState('pending');
      state = await leased.writeLease(resource.id, leaseState, label.expiresAt ?? Infinity);
    }
  }
  throw createConflictError(context, 'other runs keep changing it');
}

/** Extends this fix's lease to `expiresAt`. A change that was removed is not created again. */
export async function renewChange(leased: LeasedChange, expiresAt: number): Promise<boolean> {
  const { resource, isPresent, ownLease } = await leased.readState();
  // Terraform deletes tags that it does not manage from an ACL or a route table, so those are written again.
  if (!resource || !isPresent || (leased.hasOwnTags && !ownLease)) return false;
  const state = await leased.writeLease(resource.id, 'held', expiresAt);
  const renewedLease: Lease = { fixId: leased.fixId, change: leased.change, state: 'held', expiresAt };
  await leased.updateLabel(state, [...state.otherLeases, renewedLease]).catch(ignoreCallError);
  return true;
}
