import { parseRuleDescription, RULE_TAG_KEYS } from '../../model/addition.ts';
import { formatLeaseKey } from '../../model/lease.ts';
import { buildDeleteCall } from './calls.ts';
import {
  buildTagCall,
  type ChangeState,
  ignoreCallError,
  isHolding,
  isLive,
  type LeasedChange,
  TRANSITION_TTL_MS,
} from './leases.ts';

/**
 * - `removed`: the change was deleted.
 * - `absent`: it no longer existed.
 * - `shared`: it stays, because another fix holds a lease on it.
 * - `changed`: it stays, because someone has edited or replaced it.
 */
export type ReleaseOutcome = 'removed' | 'absent' | 'shared' | 'changed';

function isIntact({ hasOwnTags }: LeasedChange, { isPresent, resource }: ChangeState): boolean {
  return isPresent && (!hasOwnTags || parseRuleDescription(resource?.description) !== undefined);
}

/** Deletes the tags of a change that is absent or edited, so that no later run removes what is there now. */
async function abandonChange(leased: LeasedChange, state: ChangeState): Promise<ReleaseOutcome> {
  const { resource, ownLease, otherLeases, isOccupied } = state;
  const staleLeases = otherLeases.filter((lease) => !isLive(lease));
  if (resource && leased.hasOwnTags) {
    const leaseKeys = [leased, ...staleLeases].map(({ fixId }) => formatLeaseKey(fixId, leased.change));
    const tags = [RULE_TAG_KEYS.expiresAt, ...leaseKeys].map((Key) => ({ Key }));
    await leased.sendIfExists(buildTagCall('DeleteTags', resource.id, tags));
    return 'changed';
  }
  if (resource && (ownLease || staleLeases.length > 0)) await leased.deleteLeases(resource.id, staleLeases);
  return isOccupied ? 'changed' : 'absent';
}

/** Gives up this fix's claim on the change in `initialState`, and deletes the change unless another fix holds it. */
export async function releaseChange(leased: LeasedChange, initialState: ChangeState): Promise<ReleaseOutcome> {
  const { resource, ownLease, otherLeases } = initialState;
  if (!resource || !isIntact(leased, initialState)) return abandonChange(leased, initialState);

  // A change without leases cannot be joined. If tagging fails, revoking without the announcement is safer than a leak.
  let state = initialState;
  if (ownLease || otherLeases.length > 0) {
    const announcement = leased.writeLease(resource.id, 'revoking', Date.now() + TRANSITION_TTL_MS);
    state = (await announcement.catch(ignoreCallError)) ?? (await leased.readState());
    if (state.resource?.id !== resource.id) return 'absent';
    if (!isIntact(leased, state)) return abandonChange(leased, state);
  }
  if (state.otherLeases.some(isHolding)) {
    await leased.deleteLeases(resource.id);
    await leased.updateLabel(state, state.otherLeases).catch(ignoreCallError);
    return 'shared';
  }

  try {
    await leased.sendIfExists(buildDeleteCall(leased.change, resource.id));
  } catch (error) {
    // An expired lease blocks no other run, and lets `undo --expired` finish the job.
    if (state.otherLeases.some((lease) => !isLive(lease)))
      await leased.deleteLeases(resource.id).catch(ignoreCallError);
    else if (state.ownLease) await leased.writeLease(resource.id, 'held', Date.now() - 1000).catch(ignoreCallError);
    throw error;
  }
  const finalState = await leased.waitForState(
    (next) => !next.isPresent || next.resource?.id !== resource.id || next.otherLeases.some(isLive),
  );
  if (!leased.hasOwnTags) await abandonChange(leased, finalState);
  return 'removed';
}
