import type { Finding, Report, TargetReport, Verdict } from '../../model/report.ts';
import { listTargetIds } from '../../model/verdict.ts';
import { formatQuantity } from '../../util/text.ts';
import { appendAssumptionCount, deduplicateAssumptions } from '../assumptions.ts';
import { defineAssumption, defineFindings } from '../finding.ts';
import { compareByRootCause } from '../finding-entry.ts';

export const candidateAssumptions = defineFindings({
  'combinations-not-checked': defineAssumption<undefined>({
    layer: 'terraform',
    formatMessage: () =>
      'Each candidate of each random or unordered value was checked, but not each combination. The others are assumed to give the same result.',
  }),
});

export interface CandidateReport {
  report: Report;
  /** A clause that completes "when …" for each selected value. */
  conditions: string[];
}

const VERDICT_RANKS: Record<Verdict, number> = { fail: 0, unknown: 1, ok: 2 };
const MAX_NAMED_CONDITIONS = 3;

/** Returns a key that ignores the wording and the target, which may name the selected candidate. */
function getFindingKey({ code, severity, undecided, location, resource }: Finding): string {
  return JSON.stringify([code, severity, undecided, location, resource]);
}

function getTargetKey({ code, severity, undecided }: Finding, target: string): string {
  return JSON.stringify([code, severity, undecided, target]);
}

function listTargetKeys({ findings }: Report): Set<string> {
  return new Set(findings.flatMap((finding) => listTargetIds(finding).map((id) => getTargetKey(finding, id))));
}

/**
 * Formats the `conditions` of a report with a finding about `resource`. Prefers those that no report in `unaffected`
 * shares, and then those that name `resource`.
 */
function formatConditions(conditions: string[], unaffected: CandidateReport[], resource: string | undefined): string {
  const harmlessConditions = new Set(unaffected.flatMap((candidate) => candidate.conditions));
  const decisiveConditions = conditions.filter((condition) => !harmlessConditions.has(condition));
  const resourceConditions = conditions.filter((condition) => condition.endsWith(` ${resource}`));
  const clauses = [decisiveConditions, resourceConditions].find(({ length }) => length > 0) ?? conditions;
  const omittedCount = clauses.length - MAX_NAMED_CONDITIONS;
  const suffix = omittedCount > 0 ? `, with ${formatQuantity(omittedCount, 'more selection')}` : '';
  return `This applies when ${clauses.slice(0, MAX_NAMED_CONDITIONS).join(' and ')}${suffix}.`;
}

/**
 * Merges the reports of the `candidates` of one configuration: each target has its worst result, and a finding that
 * does not apply to every candidate names its own. Returns `undefined` if there are no candidates.
 */
export function mergeCandidateReports(
  candidates: CandidateReport[],
  hasUncheckedCombinations: boolean = false,
): Report | undefined {
  const sortedCandidates = candidates
    .map((candidate) => ({ ...candidate, targetKeys: listTargetKeys(candidate.report) }))
    .sort((left, right) => VERDICT_RANKS[left.report.verdict] - VERDICT_RANKS[right.report.verdict]);
  const [worst] = sortedCandidates;
  if (!worst) return undefined;
  const findings: Finding[] = [];
  const targets = new Map<string, TargetReport>();
  const findingsByKey = new Map<string, Finding>();
  const mergedTargetKeys = new Set<string>();
  let summarySuffix = '';
  for (const { report, conditions, targetKeys } of sortedCandidates) {
    const previousFindings = report.findings.map((finding) => findingsByKey.get(getFindingKey(finding)));
    for (const [index, finding] of report.findings.entries()) {
      const previousFinding = previousFindings[index];
      if (previousFinding) {
        const newTargets = listTargetIds(finding).filter((id) => !mergedTargetKeys.has(getTargetKey(finding, id)));
        if (newTargets.length > 0)
          previousFinding.otherTargets = [...new Set([...(previousFinding.otherTargets ?? []), ...newTargets])];
        continue;
      }
      const key = getTargetKey(finding, finding.target);
      const unaffected = sortedCandidates.filter((candidate) => !candidate.targetKeys.has(key));
      const isConditional = unaffected.length > 0 && conditions.length > 0;
      const suffix = isConditional ? ` ${formatConditions(conditions, unaffected, finding.resource)}` : '';
      const mergedFinding = { ...finding, message: finding.message + suffix };
      findings.push(mergedFinding);
      findingsByKey.getOrInsert(getFindingKey(finding), mergedFinding);
      if (finding === worst.report.findings[0] && report.verdict !== 'ok') summarySuffix = suffix;
    }
    for (const key of targetKeys) mergedTargetKeys.add(key);
    for (const target of report.targets) {
      const previous = targets.get(target.id);
      if (!previous || VERDICT_RANKS[target.verdict] < VERDICT_RANKS[previous.verdict]) targets.set(target.id, target);
    }
  }
  findings.sort((left, right) => compareByRootCause(left, right));
  const assumptions = deduplicateAssumptions([
    ...sortedCandidates.flatMap(({ report }) => report.assumptions),
    ...(hasUncheckedCombinations ? [candidateAssumptions.create('combinations-not-checked', undefined)] : []),
  ]);
  const previousCount = appendAssumptionCount('', worst.report.assumptions);
  const summary = appendAssumptionCount(worst.report.summary.replace(previousCount, '') + summarySuffix, assumptions);
  return { ...worst.report, summary, targets: [...targets.values()], findings, assumptions };
}
