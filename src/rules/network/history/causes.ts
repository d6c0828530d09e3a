import type { RawFinding } from '../../../engine/finding.ts';
import { createRuleContext, type Prediction, type RuleContext } from '../../../engine/rule-context.ts';
import { buildRuleKey, revertWrite } from '../../../engine/since/revert.ts';
import type { ChangeEvent, ChangeHistory, ResourceWrite } from '../../../model/history.ts';
import type { Network } from '../../../model/network.ts';
import { AWS_LAYERS } from '../../../model/report.ts';
import { predictLive } from '../tunnels/index.ts';

const MAX_SIMULATIONS = 200;

export interface BlockerCause {
  event: ChangeEvent;
  write: ResourceWrite;
  blockers: RawFinding[];
  /** Reverting `write` leaves no blocker. */
  isOnlyCause: boolean;
}

/** Lists the blockers of `prediction` that an API call can have caused. */
export function listBlockers({ findings }: Prediction): RawFinding[] {
  return findings.filter(({ severity, layer }) => severity === 'error' && AWS_LAYERS.includes(layer));
}

function buildFindingKey({ code, severity, resource }: RawFinding): string {
  return `${code} ${severity} ${resource}`;
}

/** Checks that `blocker` is gone in `after`, and was not replaced by another issue or an unknown in its layer. */
function isRemoved(blocker: RawFinding, before: Prediction, after: Prediction): boolean {
  const otherKeys = new Set(before.findings.map(buildFindingKey));
  otherKeys.delete(buildFindingKey(blocker));
  return after.findings.every(
    (finding) =>
      finding.layer !== blocker.layer || finding.severity === 'note' || otherKeys.has(buildFindingKey(finding)),
  );
}

/**
 * Finds for each blocker the newest write in `events` whose reversal removes it. The writes to one rule or setting are
 * reverted cumulatively, so that a route that was deleted and then recreated is attributed to the deletion.
 */
export function findBlockerCauses(
  context: RuleContext,
  { events, detachedGroups = [] }: ChangeHistory,
): BlockerCause[] {
  const { target, now, iac } = context;
  const { securityGroups } = context.network;
  const items = { ...Object.fromEntries(detachedGroups.map((group) => [group.id, group])), ...securityGroups.items };
  const network = { ...context.network, securityGroups: { ...securityGroups, items } };
  const before = predictLive(context);
  const unexplained = new Set(listBlockers(before));
  const networkBySlot = new Map<string, Network | undefined>();
  /** Security group rules that were removed by a call that is not in `events`. */
  const staleRuleKeys = new Set<string>();
  const causes: BlockerCause[] = [];
  let simulationCount = 0;
  for (const event of events) {
    for (const write of event.writes) {
      if (unexplained.size === 0 || simulationCount >= MAX_SIMULATIONS) return causes;
      const [valueKey, previousKey] =
        write.field === 'ingress' || write.field === 'egress'
          ? [write.value, write.previous].map(
              (rule) => rule && `${write.resourceId} ${write.field} ${buildRuleKey(rule)}`,
            )
          : [];
      const slot = `${write.resourceId} ${write.field} ${write.key ?? valueKey ?? previousKey}`;
      const laterNetwork = networkBySlot.getOrInsert(slot, network);
      const isStale = previousKey && staleRuleKeys.has(previousKey);
      const reverted = laterNetwork && !isStale ? revertWrite(laterNetwork, write) : undefined;
      networkBySlot.set(slot, reverted);
      if (!reverted) {
        if (valueKey) staleRuleKeys.add(valueKey);
        continue;
      }
      simulationCount += 1;
      const after = predictLive(createRuleContext(reverted, target, now, iac));
      const blockers = [...unexplained].filter((blocker) => isRemoved(blocker, before, after));
      for (const blocker of blockers) unexplained.delete(blocker);
      if (blockers.length > 0) causes.push({ event, write, blockers, isOnlyCause: after.outcome === 'allows' });
    }
  }
  return causes;
}
