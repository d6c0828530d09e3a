import type { NetworkChange } from '../../model/change.ts';
import { getKnownValue } from '../../model/fact.ts';
import { lookUpResource, type Network } from '../../model/network.ts';
import { listChanges, type RawFinding } from '../finding.ts';

// Each fix in a report is computed independently, but the user runs them in sequence.

type NewAclRule = Extract<NetworkChange, { kind: 'add-acl-rule' }>;

/** The part of the sequence that belongs to one finding. */
interface FixStep {
  rawFinding: RawFinding;
  /** The changes that this step's commands apply. */
  changes: NetworkChange[];
  /** The changes that earlier steps have applied. */
  previousChanges: NetworkChange[];
}

function findNewAclRule({ fix }: RawFinding): NewAclRule | undefined {
  return listChanges(fix).find((change) => change.kind === 'add-acl-rule');
}

function isInSameRuleList(rule: NewAclRule, change: NetworkChange | undefined): change is NewAclRule {
  return change?.kind === 'add-acl-rule' && change.aclId === rule.aclId && change.egress === rule.egress;
}

/**
 * Recomputes the fix of `rawFinding` after `previousChanges` if both add a rule to the same network ACL and direction,
 * because the two rules would otherwise get the same number.
 */
function replanAclFix(
  rawFinding: RawFinding,
  previousChanges: NetworkChange[],
  simulateChanges: (changes: NetworkChange[]) => RawFinding[],
): RawFinding {
  const rule = findNewAclRule(rawFinding);
  if (!rule || !previousChanges.some((change) => isInSameRuleList(rule, change))) return rawFinding;
  const remainingFinding = simulateChanges(previousChanges).find((simulatedFinding) => {
    const otherRule = findNewAclRule(simulatedFinding);
    if (!isInSameRuleList(rule, otherRule) || otherRule.cidr !== rule.cidr) return false;
    return otherRule.ports.from <= rule.ports.to && rule.ports.from <= otherRule.ports.to;
  });
  const redundantFix = { summary: `The change to ${rule.aclId} above also fixes this.`, changes: [] };
  return { ...rawFinding, fix: remainingFinding?.fix ?? redundantFix };
}

/**
 * Lists the changes that must precede `change`. AWS cannot associate an Elastic IP in a VPC with no internet gateway.
 */
function listPrerequisites(change: NetworkChange, allChanges: NetworkChange[], network: Network): NetworkChange[] {
  if (change.kind !== 'add-elastic-ip') return [];
  const vpcId = getKnownValue(lookUpResource(network.interfaces, change.interfaceId))?.vpcId;
  return allChanges.filter(
    (candidate) =>
      (candidate.kind === 'create-internet-gateway' || candidate.kind === 'attach-internet-gateway') &&
      candidate.vpcId === vpcId,
  );
}

/**
 * Returns one step for each of `rawFindings`, in the same order, and all changes in execution order, which is errors
 * first as in the report.
 */
export function sequenceFixes(
  rawFindings: RawFinding[],
  network: Network,
  simulateChanges: (changes: NetworkChange[]) => RawFinding[],
): { fixSteps: FixStep[]; allChanges: NetworkChange[] } {
  const proposedChanges = rawFindings.flatMap(({ fix }) => listChanges(fix));
  const getErrorRank = ({ severity }: RawFinding): number => Number(severity === 'error');
  const orderedChanges: NetworkChange[] = [];
  const seenKeys = new Set<string>();
  const fixSteps: FixStep[] = [];
  for (const [index, originalFinding] of [...rawFindings.entries()].sort(
    ([, left], [, right]) => getErrorRank(right) - getErrorRank(left),
  )) {
    const previousChanges = [...orderedChanges];
    const rawFinding = replanAclFix(originalFinding, previousChanges, simulateChanges);
    for (const change of listChanges(rawFinding.fix).flatMap((proposedChange) => [
      ...listPrerequisites(proposedChange, proposedChanges, network),
      proposedChange,
    ])) {
      const key = JSON.stringify(change);
      // The same renumbering can be needed twice, for two different rules.
      if (!seenKeys.has(key) || change.kind === 'renumber-acl-rule') orderedChanges.push(change);
      seenKeys.add(key);
    }
    fixSteps[index] = { rawFinding, changes: orderedChanges.slice(previousChanges.length), previousChanges };
  }
  return { fixSteps, allChanges: orderedChanges };
}
