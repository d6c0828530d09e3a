import type { Evidence, Target } from '../../model/evidence.ts';
import { getKnownValue } from '../../model/fact.ts';
import { type FleetEvidence, formatScopeLabel } from '../../model/fleet.ts';
import type { Network, ResourceTable } from '../../model/network.ts';
import { type Assumption, type Report, SCHEMA_VERSION, type TargetReport } from '../../model/report.ts';
import { computeVerdict, formatVerdictCounts, pickWorseVerdict } from '../../model/verdict.ts';
import { formatQuantity } from '../../util/text.ts';
import { appendAssumptionCount, deduplicateAssumptions, isAssumed, listEvidenceAssumptions } from '../assumptions.ts';
import { getCheckStatus, NO_CHECKS } from '../checks.ts';
import { defineFinding, defineFindings, getStepStatus, type RawFinding } from '../finding.ts';
import { type FindingEntry, toReportFinding } from '../finding-entry.ts';
import { attachJumpHosts } from '../login/jump-hosts.ts';
import { classifySymptom } from '../observation.ts';
import { toSetting } from '../report-context.ts';
import type { Rule } from '../rule.ts';
import type { RuleContext } from '../rule-context.ts';
import { createRuleContext } from '../rule-context.ts';
import { runRules } from '../runner.ts';
import { attributeToJumpHost, type ConnectionResult, createCauseCollector } from './causes.ts';
import { createCachedFixBuilder } from './fixes.ts';

export const fleetFindings = defineFindings({
  'scan-incomplete': defineFinding<{ scopeLabel: string; reason: string; isGroupMember?: boolean }>({
    layer: 'aws',
    severity: 'undecided',
    formatSummary: ({ scopeLabel }) => `The scan skipped ${scopeLabel}.`,
    formatMessage: ({ scopeLabel, reason, isGroupMember }) =>
      `${isGroupMember ? `${scopeLabel} was not checked` : `The scan skipped ${scopeLabel}`}: ${reason.replace(/\.$/, '')}.`,
  }),
});

/**
 * Creates a function that returns `network` with the missing reasons of a target's region. The items are not copied.
 */
function createNetworkSelector(network: Network, { regions }: FleetEvidence): (target: Target) => Network {
  const tables = Object.entries<ResourceTable<unknown>>({ ...network });
  const views = new Map(
    regions.map(({ region, profile, missingReasons }) => {
      const regionTables = tables.map(([name, { items }]) => [
        name,
        { items, missingReason: missingReasons[name as keyof Network] },
      ]);
      return [formatScopeLabel(region, profile), Object.fromEntries(regionTables) as Network];
    }),
  );
  return ({ scope }) => views.get(formatScopeLabel(scope?.region.value, scope?.profile?.value)) ?? network;
}

function buildTargetReport({ target, instance }: RuleContext, rawFindings: RawFinding[]): TargetReport {
  const { id, scope, probe } = target;
  const host = getKnownValue(target.host);
  const status = getStepStatus(rawFindings);
  return {
    id,
    verdict: status === 'fail' || status === 'unknown' ? status : 'ok',
    checks: {
      ...NO_CHECKS,
      network: getCheckStatus('network', rawFindings),
      ...(['connected', 'auth'].includes(classifySymptom(probe) ?? '') && {
        login: getCheckStatus('login', rawFindings),
      }),
    },
    symptom: classifySymptom(probe),
    ...(instance?.name && { name: instance.name }),
    context: {
      region: toSetting(scope?.region),
      ...(scope?.profile && { profile: toSetting(scope.profile) }),
      ...(host && { host: toSetting(host) }),
    },
    path: [],
    attempts: probe?.attempts ?? [],
  };
}

function formatFleetSummary(
  targetReports: TargetReport[],
  { skippedScopes, filter }: FleetEvidence,
  exposedCount: number,
): string {
  const skippedNote =
    skippedScopes.length > 0
      ? ` The scan skipped ${skippedScopes.map(({ scopeLabel }) => scopeLabel).join('; ')}.`
      : '';
  if (targetReports.length === 0)
    return `${filter ? `No instance matches ${filter}` : 'No instance was found'}.${skippedNote}`;
  const counts = `${formatQuantity(targetReports.length, 'instance')}: ${formatVerdictCounts(targetReports.map(({ verdict }) => verdict))}.`;
  const exposureNote = exposedCount > 0 ? ` SSH is open to the internet on ${exposedCount}.` : '';
  const probeNote = targetReports.some(({ symptom }) => symptom) ? '' : ' No connection was attempted.';
  return `${counts}${exposureNote}${probeNote}${skippedNote}`;
}

/** Evaluates each instance in `evidence` separately, and reports each cause once. `jumpResult` is that of `evidence.fleetJump`. */
export function evaluateFleet(
  rules: Rule[],
  evidence: Evidence,
  fleet: FleetEvidence,
  jumpResult?: ConnectionResult,
): Report {
  const selectNetwork = createNetworkSelector(evidence.network, fleet);
  const causeCollector = createCauseCollector();
  const buildCachedFixes = createCachedFixBuilder(rules);
  const exposedIds = new Set<string>();
  const targetAssumptions: Assumption[] = [...(jumpResult?.assumptions ?? [])];

  const { network: jumpNetwork = evidence.network, targets: jumpTargets = [] } = evidence.fleetJump ?? {};
  const jumpEntries = jumpResult?.entries ?? [];
  const addJumpCauses = (entries: FindingEntry[], rowId?: string): void => {
    for (const entry of entries) {
      const jumpTarget = jumpTargets.find(({ id }) => id === entry.finding.target);
      const context = jumpTarget && createRuleContext(jumpNetwork, jumpTarget, evidence.collectedAt);
      if (context) causeCollector.add(context, [attributeToJumpHost(entry)], () => [entry.finding.fix], rowId);
    }
  };
  addJumpCauses(jumpEntries);
  // What blocks a jump host blocks every instance behind it.
  const jumpBlockers = jumpEntries.filter(({ finding }) => computeVerdict([finding]) !== 'ok');
  const jumpVerdict = computeVerdict(jumpBlockers.map(({ finding }) => finding));
  const targets = evidence.fleetJump
    ? attachJumpHosts(jumpNetwork, [...jumpTargets, ...evidence.targets]).slice(jumpTargets.length)
    : evidence.targets;

  const instanceReports = targets.map((target) => {
    const context = createRuleContext(selectNetwork(target), target, evidence.collectedAt);
    const rawFindings = runRules(rules, 'scan', context).findings.filter(
      ({ isConsequence }) => jumpVerdict === 'ok' || !isConsequence,
    );
    addJumpCauses(jumpBlockers, target.id);
    const causes = rawFindings.filter(({ isAssumption, severity }) => !(isAssumption && severity === 'note'));
    if (causes.length > 0) causeCollector.add(context, causes, (keys) => buildCachedFixes(context, causes, keys));
    for (const rawFinding of rawFindings.filter(isAssumed))
      targetAssumptions.push({ ...rawFinding, target: target.id });
    if (rawFindings.some(({ isExposure }) => isExposure)) exposedIds.add(target.id);
    const targetReport = buildTargetReport(context, rawFindings);
    return { ...targetReport, verdict: pickWorseVerdict(targetReport.verdict, jumpVerdict) };
  });
  const targetReports = [...(jumpResult?.reports ?? []), ...instanceReports];

  const findings = causeCollector.listFindings(
    fleet.skippedScopes.map((skippedScope) =>
      toReportFinding(fleetFindings.create('scan-incomplete', skippedScope), skippedScope.scopeLabel, undefined),
    ),
  );
  const assumptions = deduplicateAssumptions([...listEvidenceAssumptions(evidence), ...targetAssumptions]);
  return {
    schemaVersion: SCHEMA_VERSION,
    verdict: computeVerdict(findings),
    summary: appendAssumptionCount(formatFleetSummary(targetReports, fleet, exposedIds.size), assumptions),
    scanned: fleet.regions.map(({ region, profile }) => ({ region, profile })),
    targets: targetReports,
    findings,
    assumptions,
  };
}
