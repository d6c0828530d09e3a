import type { Addition, AdditionChange, AdditionSelection, PrintedFix } from '../../model/addition.ts';
import { formatCidr } from '../../model/address.ts';
import type { Evidence, Target } from '../../model/evidence.ts';
import type { Network } from '../../model/network.ts';
import { formatPorts } from '../../model/ports.ts';
import { FILTER_LAYERS } from '../../model/report.ts';
import { toReportFinding } from '../finding-entry.ts';
import { attachJumpHosts } from '../login/jump-hosts.ts';
import { classifySymptom, reconcilePrediction } from '../observation.ts';
import type { Rule } from '../rule.ts';
import { createRuleContext, type RuleContext } from '../rule-context.ts';
import { runPathRule, runRules } from '../runner.ts';
import { applyChanges } from './apply.ts';
import { confineFix } from './confine.ts';
import { buildFixes } from './index.ts';
import { resolveChangeScope } from './scope.ts';

/** Bounds the fixes for one hop. The longest path has fewer filters than this. */
const MAX_FIXES_PER_HOP = 32;

export function describeAddition(change: AdditionChange): string {
  if (change.kind === 'add-route')
    return `Route ${formatCidr(change.cidr)} to ${change.target.id} in ${change.routeTableId}.`;
  const direction = change.egress ? 'outbound' : 'inbound';
  const traffic = `Allow ${direction} TCP ${formatPorts([change.ports])} ${change.egress ? 'to' : 'from'}`;
  return change.kind === 'add-acl-rule'
    ? `${traffic} ${formatCidr(change.cidr)} in ${change.aclId}, as rule ${change.number}.`
    : `${traffic} ${formatCidr(change.peer.cidr)} in ${change.securityGroupId}.`;
}

/** Returns the additions for the first finding that has any, unless `appliedKeys` shows that they had no effect. */
function findNextAdditions(rules: Rule[], context: RuleContext, appliedKeys: Set<string>): Addition[] {
  const { id, scope } = context.target;
  if (!scope) return [];
  for (const rawFinding of runRules(rules, 'live', context).findings) {
    const { fix, code } = rawFinding;
    const changes = confineFix(rawFinding, context);
    if (typeof changes === 'string' || changes.some((change) => appliedKeys.has(JSON.stringify(change)))) continue;
    return changes.map((change) => ({
      change,
      scope: resolveChangeScope(change, context, scope),
      target: id,
      findingCode: code,
      summary: describeAddition(change),
      ...(fix && 'impact' in fix && fix.impact && { impact: fix.impact }),
    }));
  }
  return [];
}

function listPrintedFixes(rules: Rule[], context: RuleContext): PrintedFix[] {
  const { findings } = runRules(rules, 'live', context);
  const fixes = buildFixes(rules, context, findings);
  return findings.flatMap((rawFinding, index): PrintedFix[] => {
    const { severity, layer, isConsequence, byDesign, fix } = rawFinding;
    const isBlocker = severity === 'warning' ? FILTER_LAYERS.includes(layer) : severity !== 'note';
    if (!isBlocker || isConsequence || (byDesign && !fix)) return [];
    const reason = confineFix(rawFinding, context);
    const finding = toReportFinding(rawFinding, context.target.id, fixes[index]);
    return [{ finding, reason: typeof reason === 'string' ? reason : 'not-an-addition' }];
  });
}

/** Drops the probe of `target` if no packet arrived: it says nothing about the changed network. */
function dropBlockedProbe(target: Target): Target {
  const symptom = classifySymptom(target.probe);
  return symptom === null || symptom === 'timeout' || symptom === 'unreachable' ? { ...target, probe: null } : target;
}

/**
 * Selects the changes that `fix` applies. Each is planned on the network with the earlier ones applied, so that two
 * hops never choose the same network ACL rule number.
 */
export function selectEvidenceAdditions(rules: Rule[], evidence: Evidence): AdditionSelection {
  const targets = attachJumpHosts(evidence.network, evidence.targets);
  const additions: Addition[] = [];
  const appliedKeys = new Set<string>();
  let network: Network = evidence.network;
  for (const target of targets) {
    for (let fixCount = 0; fixCount < MAX_FIXES_PER_HOP; fixCount++) {
      // With `evidence.iac`, the rules would propose edits of the configuration instead of new rules.
      const nextAdditions = findNextAdditions(
        rules,
        createRuleContext(network, target, evidence.collectedAt),
        appliedKeys,
      );
      if (nextAdditions.length === 0) break;
      const changes = nextAdditions.map(({ change }) => change);
      for (const change of changes) appliedKeys.add(JSON.stringify(change));
      additions.push(...nextAdditions);
      network = applyChanges(network, changes);
    }
  }
  const contexts = targets.map((target) =>
    createRuleContext(
      network,
      additions.length > 0 ? dropBlockedProbe(target) : target,
      evidence.collectedAt,
      evidence.iac,
    ),
  );
  const outcomes = contexts
    .map((context) => reconcilePrediction(context, runPathRule(rules, 'live', context)).outcome)
    .filter((outcome) => outcome !== 'none');
  return {
    additions,
    printed: contexts.flatMap((context) => listPrintedFixes(rules, context)),
    isPathOpen: outcomes.length > 0 && outcomes.every((outcome) => outcome === 'allows'),
    isPathBlocked: outcomes.some((outcome) => outcome === 'blocks' || outcome === 'partial'),
  };
}
