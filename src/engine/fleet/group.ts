import type { Evidence } from '../../model/evidence.ts';
import { type GroupEvidence, listMemberEvidence } from '../../model/group.ts';
import { type Assumption, type Finding, type Report, SCHEMA_VERSION, type TargetReport } from '../../model/report.ts';
import { computeVerdict, formatVerdictCounts } from '../../model/verdict.ts';
import { deduplicateBy } from '../../util/collections.ts';
import { formatQuantity } from '../../util/text.ts';
import { appendAssumptionCount, deduplicateAssumptions } from '../assumptions.ts';
import { NO_CHECKS } from '../checks.ts';
import { toReportFinding } from '../finding-entry.ts';
import { createRuleContext } from '../rule-context.ts';
import { attributeToJumpHost, type ConnectionResult, createCauseCollector } from './causes.ts';
import { fleetFindings } from './index.ts';

/** Reports one row for each member of `group`, and each cause once. A member's verdict is that of its own diagnosis. */
export function evaluateGroup(
  groupEvidence: Evidence,
  { name, members }: GroupEvidence,
  evaluateMember: (evidence: Evidence) => ConnectionResult,
): Report {
  const finalTargets = listMemberEvidence(groupEvidence).flatMap(({ targets }) => targets.slice(-1));
  const noun = finalTargets.every(({ instanceId }) => typeof instanceId === 'string') ? 'instance' : 'host';
  const causeCollector = createCauseCollector(noun);
  const skipFindings: Finding[] = [];
  const memberAssumptions: Assumption[] = [];
  let hasAttempt = false;

  const rows = members.map(({ label, evidence, skipReason = 'it has no evidence' }): TargetReport => {
    const target = evidence?.targets.at(-1);
    const result = evidence && target && evaluateMember(evidence);
    const row = result?.reports.at(-1);
    if (!evidence || !target || !result || !row) {
      const rawFinding = fleetFindings.create('scan-incomplete', {
        scopeLabel: label,
        reason: skipReason,
        isGroupMember: true,
      });
      skipFindings.push(toReportFinding(rawFinding, label, undefined));
      return { id: label, verdict: 'unknown', checks: NO_CHECKS, symptom: null, context: {}, path: [], attempts: [] };
    }
    const { entries, assumptions, reports } = result;
    hasAttempt ||= reports.some(({ attempts }) => attempts.length > 0);
    causeCollector.add(
      createRuleContext(evidence.network, target, evidence.collectedAt),
      entries.map((entry) => (entry.finding.target === row.id ? entry.rawFinding : attributeToJumpHost(entry))),
      () => entries.map(({ finding }) => finding.fix),
      label,
    );
    memberAssumptions.push(...assumptions.map(({ otherTargets, ...assumption }) => ({ ...assumption, target: label })));
    return { ...row, id: label, verdict: computeVerdict(entries.map(({ finding }) => finding)) };
  });

  const findings = causeCollector.listFindings(skipFindings);
  const assumptions = deduplicateAssumptions(memberAssumptions);
  const counts = formatVerdictCounts(rows.map(({ verdict }) => verdict));
  const summary = `${name} has ${formatQuantity(rows.length, noun)}: ${counts}.${hasAttempt ? '' : ' No connection was attempted.'}`;
  const scopes = finalTargets.flatMap(({ scope }) =>
    scope ? [{ region: scope.region.value, profile: scope.profile?.value }] : [],
  );
  return {
    schemaVersion: SCHEMA_VERSION,
    verdict: computeVerdict(findings),
    summary: appendAssumptionCount(summary, assumptions),
    scanned: deduplicateBy(scopes, (scope) => JSON.stringify(scope)),
    group: name,
    targets: rows,
    findings,
    assumptions,
  };
}
