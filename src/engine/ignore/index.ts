import { type IgnoreComment, isIgnoredByComment } from '../../model/ignore.ts';
import type { Finding, Ignored, Report, Step, TargetReport } from '../../model/report.ts';
import {
  computeVerdict,
  formatVerdictCounts,
  getFleetStatus,
  groupFindingsByTarget,
  isIgnoredBlocker,
  pickWorseVerdict,
} from '../../model/verdict.ts';
import { formatList, formatQuantity } from '../../util/text.ts';
import { appendAssumptionCount } from '../assumptions.ts';
import { getSeverityRank } from '../finding-entry.ts';
import { checkIgnoreComments, validateFindingCodes } from './codes.ts';

interface IgnoreOptions {
  /** The codes to ignore at every location. */
  codes?: readonly string[];
  comments?: readonly IgnoreComment[];
}

function findIgnoreSource(
  { code, location }: Finding,
  { codes = [], comments = [] }: IgnoreOptions,
): Ignored['by'] | undefined {
  if (isIgnoredByComment({ code, location }, comments)) return 'comment';
  return codes.includes(code) ? 'flag' : undefined;
}

function markIgnored(finding: Finding, options: IgnoreOptions): Finding {
  const by = finding.ignored ? undefined : findIgnoreSource(finding, options);
  if (!by) return finding;
  const { undecided, ...rest } = finding;
  return { ...rest, severity: 'note', ignored: { by, was: undecided ? 'undecided' : finding.severity } };
}

function reevaluateTarget(target: TargetReport, findings: Finding[]): TargetReport {
  if (!findings.some(isIgnoredBlocker)) return target;
  const downgradeStep = (step: Step): Step => {
    const layerFindings = findings.filter(({ layer }) => layer === step.layer);
    const isDowngraded =
      step.status === 'fail' && layerFindings.some(isIgnoredBlocker) && computeVerdict(layerFindings) !== 'fail';
    return isDowngraded ? { ...step, status: 'warn' } : step;
  };
  // A configuration finding can have a target's address without counting toward its verdict, so never worsen it.
  const remainingVerdict = computeVerdict(findings);
  const verdict =
    pickWorseVerdict(remainingVerdict, target.verdict) === remainingVerdict ? target.verdict : remainingVerdict;
  return { ...target, verdict, path: target.path.map(downgradeStep) };
}

function summarizeRemainingBlockers({ findings }: Report): string {
  const [rootCause] = findings;
  if (!rootCause || computeVerdict(findings) === 'ok') return 'No other blocker was found.';
  const [sentence = ''] = rootCause.message.split(/(?<=\.) (?=[A-Z])/);
  const otherBlockerCount = findings.filter(({ severity }) => severity === 'error').length - 1;
  return otherBlockerCount > 0
    ? `${sentence} ${formatQuantity(otherBlockerCount, 'more blocker')} after that.`
    : sentence;
}

function formatScanCounts({ targets, findings }: Report): string {
  const byTarget = groupFindingsByTarget(findings);
  return formatVerdictCounts(targets.map(({ id, verdict }) => getFleetStatus(verdict, byTarget.get(id))));
}

/** Formats the sentence that counts the ignored findings of `report`. An ignored blocker still blocks SSH. */
function formatIgnoredCount({ findings, scanned, verdict }: Report): string {
  const formatCount = ({ length }: Finding[]): string =>
    `${formatQuantity(length, 'finding is', 'findings are')} ignored`;
  const blockers = findings.filter(isIgnoredBlocker);
  if (blockers.length === 0 || (!scanned && verdict !== 'ok')) {
    return `${formatCount(findings.filter(({ ignored }) => ignored))}.`;
  }
  const codes = formatList([...new Set(blockers.map(({ code }) => code))]);
  return `${formatCount(blockers)} (${codes}), so the connection may still fail.`;
}

/** Formats the summary of `report`, which is `original` with at least one finding ignored. */
function formatSummary(report: Report, original: Report): string {
  const ignoredCount = formatIgnoredCount(report);
  if (!report.findings.some(isIgnoredBlocker)) return `${original.summary} ${ignoredCount}`;
  // A scan's summary also has notes that cannot be derived from the report, so only its counts are replaced.
  if (report.scanned)
    return `${original.summary.replace(formatScanCounts(original), formatScanCounts(report))} ${ignoredCount}`;
  const remainingBlockers = summarizeRemainingBlockers(report);
  const summary =
    report.verdict === 'ok' ? `${ignoredCount} ${remainingBlockers}` : `${remainingBlockers} ${ignoredCount}`;
  return appendAssumptionCount(summary, report.assumptions);
}

/** Sorts `findings` by severity, with the ignored ones last. Findings of equal rank keep their order. */
function sortFindings(findings: Finding[]): Finding[] {
  const getIgnoreRank = ({ ignored }: Finding): number => [undefined, 'flag', 'comment'].indexOf(ignored?.by);
  return findings.toSorted(
    (left, right) => getIgnoreRank(left) - getIgnoreRank(right) || getSeverityRank(left) - getSeverityRank(right),
  );
}

/** Adds a warning to `report` for each of `comments` that has no code, or a code that is not in `knownCodes`. */
export function addCommentWarnings(knownCodes: string[], report: Report, comments: readonly IgnoreComment[]): Report {
  const warnings = checkIgnoreComments(knownCodes, comments);
  return warnings.length > 0 ? { ...report, findings: sortFindings([...report.findings, ...warnings]) } : report;
}

/**
 * Downgrades the findings of `report` that match `options` to notes, and recomputes its verdicts and summary. Pass all
 * codes and comments in one call. An unknown code in `options.codes` throws an `InputError`.
 */
export function applyIgnores(knownCodes: string[], report: Report, options: IgnoreOptions): Report {
  validateFindingCodes(knownCodes, options.codes ?? []);
  const markedFindings = report.findings.map((finding) => markIgnored(finding, options));
  if (markedFindings.every((finding, index) => finding === report.findings[index])) return report;
  const findings = sortFindings(markedFindings);
  const byTarget = groupFindingsByTarget(findings);
  const targets = report.targets.map((target) => reevaluateTarget(target, byTarget.get(target.id) ?? []));
  const updatedReport = { ...report, verdict: computeVerdict(findings), targets, findings };
  return { ...updatedReport, summary: formatSummary(updatedReport, report) };
}
