import type { Target } from '../../model/evidence.ts';
import type { Finding } from '../../model/report.ts';
import { formatQuantity } from '../../util/text.ts';

/**
 * Returns a key that is equal for the findings of the instances of one block. The merged finding shows one message for
 * all of them, so the key includes the message, without the addresses of `target`.
 */
function buildMergeKey({ code, severity, location, message }: Finding, target: Target | undefined): string {
  const targetAddresses = [target?.instanceId, target?.connection?.resource].filter((id) => typeof id === 'string');
  return JSON.stringify([
    code,
    severity,
    location,
    targetAddresses.reduce((text, id) => text.replaceAll(id, ''), message),
  ]);
}

/** Merges the `entries` that several `targets` share into the first one, which lists the others in `otherTargets`. */
export function mergeSharedFindings<T extends { finding: Finding }>(entries: T[], targets: Target[]): T[] {
  const byId = new Map(targets.map((target) => [target.id, target]));
  const groups = new Map<string, { firstEntry: T; otherTargetIds: Set<string> }>();
  for (const entry of entries) {
    const { target } = entry.finding;
    const key = buildMergeKey(entry.finding, byId.get(target));
    const group = groups.get(key);
    if (!group) groups.set(key, { firstEntry: entry, otherTargetIds: new Set() });
    else if (target !== group.firstEntry.finding.target) group.otherTargetIds.add(target);
  }
  return [...groups.values()].map(({ firstEntry, otherTargetIds }) => {
    if (otherTargetIds.size === 0) return firstEntry;
    const message = `${firstEntry.finding.message} The same applies to ${formatQuantity(otherTargetIds.size, 'other target')}.`;
    return { ...firstEntry, finding: { ...firstEntry.finding, message, otherTargets: [...otherTargetIds] } };
  });
}
