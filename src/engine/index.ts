import type { AssignmentEditor } from '../model/assignment.ts';
import type { Evidence, Target } from '../model/evidence.ts';
import { type Report, SCHEMA_VERSION, type TargetReport } from '../model/report.ts';
import { computeVerdict } from '../model/verdict.ts';
import { formatQuantity } from '../util/text.ts';
import { appendAssumptionCount, extractAssumptions, listEvidenceAssumptions } from './assumptions.ts';
import { buildChecks } from './checks.ts';
import { omitFailedExpressionNotes } from './failed-expressions.ts';
import type { RawFinding } from './finding.ts';
import {
  addAssignmentEdit,
  compareByRootCause,
  type FindingEntry,
  toManualFix,
  toReportFinding,
} from './finding-entry.ts';
import { buildFixes } from './fix/index.ts';
import type { ConnectionResult } from './fleet/causes.ts';
import { evaluateGroup } from './fleet/group.ts';
import { evaluateFleet } from './fleet/index.ts';
import { attachJumpHosts } from './login/jump-hosts.ts';
import { formatUndecidedSummary, mergeMissingInputs } from './missing-inputs.ts';
import { classifySymptom } from './observation.ts';
import { mergeSharedFindings } from './provisioning/merge.ts';
import { formatPreflightSummary } from './provisioning/summary.ts';
import { buildReportContext } from './report-context.ts';
import { type Rule, selectRules } from './rule.ts';
import { applyProvisioningState, createRuleContext, type RuleContext } from './rule-context.ts';
import { runRules } from './runner.ts';
import { addValueOrigins } from './value-origins.ts';

/**
 * Concatenates the findings in `results`, which are ordered from the first jump host to the final target. Omits a
 * finding that only follows from an already reported failure at an earlier hop.
 */
function mergeHopFindings(results: { entries: FindingEntry[] }[], targets: Target[]): FindingEntry[] {
  const mergedEntries: FindingEntry[] = [];
  let depth = 0;
  for (const [index, { entries }] of results.entries()) {
    depth = targets[index]?.via ? depth + 1 : 0;
    const hasEarlierFailure = depth > 0 && computeVerdict(mergedEntries.map(({ finding }) => finding)) !== 'ok';
    for (const entry of entries)
      if (!hasEarlierFailure || !entry.rawFinding.isConsequence) mergedEntries.push({ ...entry, depth });
  }
  return mergedEntries;
}

function evaluateTarget(
  rules: Rule[],
  context: RuleContext,
  isFirstOfInstance: boolean,
): { report: TargetReport; entries: FindingEntry[] } {
  const { target, instance } = context;
  const connection = context.iac?.isPreflight ? target.connection : undefined;
  const { findings: rawFindings, steps } = runRules(
    rules,
    connection ? 'preflight' : 'live',
    context,
    isFirstOfInstance,
  );
  const fixes = buildFixes(rules, applyProvisioningState(context, connection?.provisioningState), rawFindings);
  const entries = rawFindings.map((rawFinding, index) => ({
    rawFinding,
    finding: toReportFinding(rawFinding, target.id, fixes[index]),
  }));
  const report: TargetReport = {
    id: target.id,
    verdict: computeVerdict(entries.map(({ finding }) => finding)),
    checks: buildChecks(context, rawFindings, steps),
    symptom: classifySymptom(target.probe),
    ...(instance?.name && { name: instance.name }),
    context: buildReportContext(context),
    path: steps,
    attempts: target.probe?.attempts ?? [],
  };
  return { report, entries };
}

function evaluateConfiguration(rules: Rule[], evidence: Evidence): FindingEntry[] {
  return selectRules(rules, 'configuration', 'preflight')
    .flatMap((rule) => rule.evaluate?.(evidence) ?? [])
    .map((rawFinding) => ({
      rawFinding,
      finding: toReportFinding(rawFinding, rawFinding.target, toManualFix(rawFinding)),
    }));
}

function formatReportSummary({ iac, targets }: Evidence, reports: TargetReport[], rawFindings: RawFinding[]): string {
  const [rootCause] = rawFindings;
  if (rootCause?.severity === 'error') {
    const otherBlockerCount = rawFindings
      .slice(1)
      .filter(({ severity, byDesign }) => severity === 'error' && !byDesign).length;
    return otherBlockerCount > 0
      ? `${rootCause.summary} ${formatQuantity(otherBlockerCount, 'more blocker')} after that.`
      : rootCause.summary;
  }
  if (rootCause?.severity === 'undecided') return formatUndecidedSummary(rootCause, rawFindings);
  const isConnected = reports.length > 0 && reports.every(({ symptom }) => symptom === 'connected');
  const liveSummary = isConnected ? 'SSH works.' : 'The configuration allows SSH; no connection was attempted.';
  const successSummary = iac?.isPreflight ? formatPreflightSummary(targets, reports, iac.tool?.terms) : liveSummary;
  return rootCause?.severity === 'warning' ? `${successSummary} ${rootCause.summary}` : successSummary;
}

function evaluateConnections(rules: Rule[], evidence: Evidence): ConnectionResult {
  const { network, collectedAt, iac } = evidence;
  const targets = attachJumpHosts(network, evidence.targets);
  const firstTargetByInstance = new Map(targets.toReversed().map((target) => [target.instanceId, target]));
  const results = targets.map((target) =>
    evaluateTarget(
      rules,
      createRuleContext(network, target, collectedAt, iac),
      firstTargetByInstance.get(target.instanceId) === target,
    ),
  );
  const reports = results.map(({ report }) => report);
  const targetEntries = results.flatMap((target) => target.entries);
  const unsortedEntries: FindingEntry[] = iac?.isPreflight
    ? mergeSharedFindings(
        addValueOrigins(
          [...evaluateConfiguration(rules, evidence), ...omitFailedExpressionNotes(targetEntries, evidence)],
          evidence,
        ),
        targets,
      )
    : mergeHopFindings(results, targets);
  const sortedEntries = unsortedEntries.sort((left, right) =>
    compareByRootCause(left.finding, right.finding, (left.depth ?? 0) - (right.depth ?? 0)),
  );
  const { entries, assumptions } = extractAssumptions(
    mergeMissingInputs(sortedEntries, evidence.ignoreComments),
    listEvidenceAssumptions(evidence),
  );
  return { reports, entries, assumptions };
}

/** Builds the report for `evidence` by running `rules`. */
export function evaluateEvidence(rules: Rule[], evidence: Evidence, createEdit?: AssignmentEditor): Report {
  const { fleet, fleetJump } = evidence;
  if (fleet) return evaluateFleet(rules, evidence, fleet, fleetJump && evaluateConnections(rules, fleetJump));
  if (evidence.group) return evaluateGroup(evidence, evidence.group, (member) => evaluateConnections(rules, member));
  const { reports, entries, assumptions } = evaluateConnections(rules, evidence);
  const findings = entries.map((entry) => addAssignmentEdit(entry, createEdit));
  const rawFindings = entries.map(({ rawFinding }) => rawFinding);
  return {
    schemaVersion: SCHEMA_VERSION,
    verdict: computeVerdict(findings),
    summary: appendAssumptionCount(formatReportSummary(evidence, reports, rawFindings), assumptions),
    targets: reports,
    findings,
    assumptions,
  };
}
