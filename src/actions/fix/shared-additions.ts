import { describeAddition } from '../../engine/fix/additions.ts';
import { resolveChangeScope } from '../../engine/fix/scope.ts';
import { createRuleContext } from '../../engine/rule-context.ts';
import { type Addition, type AdditionChange, getAdditionResourceId } from '../../model/addition.ts';
import type { Evidence, Target } from '../../model/evidence.ts';
import type { Network } from '../../model/network.ts';
import { listHostChanges, removeChange } from '../../model/network-additions.ts';
import { selectAdditions } from '../../rules/index.ts';
import type { TaggedResource } from '../../sources/aws/index.ts';
import { LeasedChange } from './leases.ts';
import { type WriterOptions, WriterPool } from './writer-pool.ts';

export type SharedAddition = Omit<Addition, 'findingCode'>;

/** Finds the hop in the VPC of the resource that `change` modifies. Hops may be in different regions. */
function findOwningTarget({ network, targets }: Evidence, change: AdditionChange): Target | undefined {
  const { securityGroups, acls, routeTables, interfaces } = network;
  const id = getAdditionResourceId(change);
  const vpcId = (securityGroups.items[id] ?? acls.items[id] ?? routeTables.items[id])?.vpcId;
  return targets.find(
    ({ scope, destination }) => scope && interfaces.items[destination?.interfaceId ?? '']?.vpcId === vpcId,
  );
}

/** Summarizes what blocks the paths of `evidence` in `network`, by simulation alone. */
function summarizeBlockers(evidence: Evidence, network: Network): string {
  const targets = evidence.targets.map((target) => ({ ...target, probe: null }));
  const { additions, printed, isPathOpen } = selectAdditions({ ...evidence, network, targets });
  return `${isPathOpen} ${additions.length} ${printed.length}`;
}

/** Returns those of `changes` that the paths need. Of two that are interchangeable, it returns the later one. */
function selectNeededChanges(evidence: Evidence, changes: AdditionChange[]): AdditionChange[] {
  if (changes.length === 0) return [];
  let { network } = evidence;
  const baseline = summarizeBlockers(evidence, network);
  return changes.filter((change) => {
    const reducedNetwork = removeChange(network, change);
    const isNeeded = summarizeBlockers(evidence, reducedNetwork) !== baseline;
    if (!isNeeded) network = reducedNetwork;
    return isNeeded;
  });
}

/**
 * Finds the temporary changes of other runs that the paths of `evidence` need, including those that were reverted since
 * it was collected. Pass them to `applyAdditions`, which leases them or creates them again. It only reads.
 */
export async function findSharedAdditions(evidence: Evidence, options: WriterOptions): Promise<SharedAddition[]> {
  const { network, targets, collectedAt } = evidence;
  const pool = new WriterPool(options);
  const temporaryAdditions = new Map<AdditionChange, SharedAddition>();
  const reads = new Map<string, TaggedResource[]>();
  try {
    for (const change of listHostChanges(network)) {
      const target = findOwningTarget(evidence, change) ?? targets.findLast(({ scope }) => scope);
      if (!target?.scope) continue;
      const scope = resolveChangeScope(change, createRuleContext(network, target, collectedAt), target.scope);
      if (scope.profile?.origin.kind === 'placeholder') continue;
      const writer = await pool.getWriter({ region: scope.region.value, profile: scope.profile?.value });
      const leased = new LeasedChange(writer, change, '', pool.retryDelayMs);
      const resourceId = getAdditionResourceId(change);
      const resources = reads.get(resourceId) ?? (await leased.readResources());
      reads.set(resourceId, resources);
      const { resource, isPresent, otherLeases } = leased.toState(resources);
      const isTemporary = isPresent
        ? otherLeases.length > 0 && otherLeases.every(({ state }) => state !== 'permanent')
        : resource !== undefined || leased.hasOwnTags;
      if (!isTemporary) continue;
      const summary = describeAddition(change);
      temporaryAdditions.set(change, { change, scope, target: target.id, summary });
    }
  } finally {
    pool.closeWriters();
  }
  return selectNeededChanges(evidence, [...temporaryAdditions.keys()]).flatMap(
    (change) => temporaryAdditions.get(change) ?? [],
  );
}
