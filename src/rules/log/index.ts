import { deduplicateAssumptions } from '../../engine/assumptions.ts';
import { NO_CHECKS } from '../../engine/checks.ts';
import type { RawFinding } from '../../engine/finding.ts';
import { compareByRootCause, toReportFinding } from '../../engine/finding-entry.ts';
import type { Rule } from '../../engine/rule.ts';
import type { LogEvidence, LogFollowUp } from '../../model/log.ts';
import { type Finding, LAYERS, type Report, SCHEMA_VERSION, type TargetReport } from '../../model/report.ts';
import { computeVerdict } from '../../model/verdict.ts';
import { deduplicateBy } from '../../util/collections.ts';
import { formatQuantity } from '../../util/text.ts';
import { buildLogTargetContext, getLogTargetId } from './connection.ts';
import { getLogFailureSymptom, logFailureRule } from './failure.ts';
import { downgradeMissingKeyFindings, logFollowUpRule } from './follow-up.ts';
import { logOtherErrorsRule } from './other-errors.ts';

export const LOG_RULES: Rule<'log'>[] = [logFailureRule, logOtherErrorsRule, logFollowUpRule];

type LiveResult = Pick<Report, 'targets' | 'findings'>;

/** Appends "(now)" or "(while waiting)" to the target IDs of a live check, to separate its results from those of the log. */
function toLiveResult({ report: { targets, findings }, isEarly }: LogFollowUp['liveChecks'][number]): LiveResult {
  const suffix = isEarly ? '(while waiting)' : '(now)';
  return {
    targets: targets.map((target) => ({ ...target, id: `${target.id} ${suffix}` })),
    findings: findings.map((finding) => ({ ...finding, target: `${finding.target} ${suffix}` })),
  };
}

/** Concatenates the findings of `results`. A bastion that several hosts share is reported only in the first result. */
function mergeLiveFindings(results: LiveResult[]): Finding[] {
  const firstResultByKey = new Map<string, LiveResult>();
  return results.flatMap((result) =>
    result.findings.filter(({ target, code, severity, resource }) => {
      const { user, port } = result.targets.find(({ id }) => id === target)?.context ?? {};
      const key = JSON.stringify([target, user?.value, port?.value, code, severity, resource]);
      return firstResultByKey.getOrInsert(key, result) === result;
    }),
  );
}

function formatSummary(rawFindings: RawFinding[], { liveChecks }: LogFollowUp): string {
  const errors = rawFindings.filter(({ severity }) => severity === 'error');
  const rootCause = errors[0] ?? rawFindings.find(({ severity }) => severity === 'undecided') ?? rawFindings[0];
  if (!rootCause) return 'The log shows no SSH failure, and no other error.';
  const remainingCountText =
    errors.length > 1 ? ` The log has ${formatQuantity(errors.length - 1, 'more failure')}.` : '';
  const [liveCheck] = liveChecks;
  const liveSummary =
    liveCheck && errors.length <= 1
      ? ` ${liveCheck.isEarly ? 'While waiting' : 'Now'}: ${liveCheck.report.summary}`
      : '';
  return `${rootCause.summary}${remainingCountText}${liveSummary}`;
}

/** Builds the report for the log in `evidence`, including the live checks and the preflight in `rawFollowUp`. */
export function diagnoseLog(
  evidence: LogEvidence,
  rawFollowUp: LogFollowUp = { liveChecks: [], skippedChecks: [] },
): Report {
  const followUp = {
    ...rawFollowUp,
    liveChecks: rawFollowUp.liveChecks.map((liveCheck) => ({
      ...liveCheck,
      report: downgradeMissingKeyFindings(liveCheck.report, liveCheck.hasKey),
    })),
  };
  const { failures, providerErrors } = evidence;
  const rawFindings = LOG_RULES.flatMap((rule) => rule.evaluate?.(evidence, followUp) ?? []);
  const logFindings = rawFindings.map((rawFinding) => toReportFinding(rawFinding, rawFinding.target, undefined));
  const targets = failures.map(
    (failure): TargetReport => ({
      id: getLogTargetId(failure),
      verdict: computeVerdict(logFindings.filter(({ target }) => target === getLogTargetId(failure))),
      checks: NO_CHECKS,
      symptom: getLogFailureSymptom(failure),
      context: buildLogTargetContext(failure),
      path: [],
      attempts: [],
    }),
  );
  const liveResults = followUp.liveChecks.map(toLiveResult);
  const codes = providerErrors.flatMap((error) => error.codes);
  const causes = followUp.preflight?.findings.filter(({ code }) => codes.includes(code)) ?? [];
  const findings = [...causes, ...logFindings, ...mergeLiveFindings(liveResults)].sort(compareByRootCause);
  return {
    schemaVersion: SCHEMA_VERSION,
    verdict: computeVerdict(findings),
    summary: formatSummary(
      rawFindings.toSorted((left, right) => LAYERS.indexOf(left.layer) - LAYERS.indexOf(right.layer)),
      followUp,
    ),
    targets: deduplicateBy([...targets, ...liveResults.flatMap((liveCheck) => liveCheck.targets)], ({ id }) => id),
    findings,
    assumptions: deduplicateAssumptions(followUp.liveChecks.flatMap(({ report }) => report.assumptions)),
  };
}
