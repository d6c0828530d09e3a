import { type Assumption, type Finding, type Report, SCHEMA_VERSION, type TargetReport } from '../../model/report.ts';
import { computeVerdict, formatVerdictCounts, getFleetStatus, isIgnoredBlocker } from '../../model/verdict.ts';
import { formatQuantity } from '../../util/text.ts';
import { appendAssumptionCount, deduplicateAssumptions } from '../assumptions.ts';
import { createManualFix, defineFinding, defineFindings, type RawFinding } from '../finding.ts';
import { compareByRootCause, toManualFix, toReportFinding } from '../finding-entry.ts';

export const configurationFindings = defineFindings({
  'configuration-not-checked': defineFinding<{ path: string; reason: string }>({
    layer: 'terraform',
    severity: 'undecided',
    formatSummary: ({ reason }) => `Not checked: ${reason}`,
    formatMessage: ({ path, reason }) => `The configuration in ${path} was not checked: ${reason}`,
    createFix: () => createManualFix('Correct the configuration, or skip it with --exclude.'),
  }),
  'nothing-to-check': defineFinding<undefined>({
    layer: 'terraform',
    severity: 'error',
    formatSummary: () => '--require-ssh found nothing to check.',
    formatMessage: () =>
      '--require-ssh found nothing to check: there is no EC2 instance, Auto Scaling group or SSH connection.',
    createFix: () =>
      createManualFix('Check the path, and the variables that set count or for_each; or remove --require-ssh.'),
  }),
});

/** The report of one of several configurations. */
export interface ConfigurationReport {
  /** The configuration's unique name: its path relative to the base directory of the merged report. */
  path: string;
  /** Makes the file of a location or an edit in `report` relative to that base directory. */
  rebaseFile<Item extends { file: string }>(item: Item): Item;
  /** Does the same for each `FILE:LINE` that the text of a message cites. */
  rebaseText(text: string): string;
  report: Report;
}

/** Builds a report whose only finding is `rawFinding`, about `target`. */
export function buildFindingReport(rawFinding: RawFinding, target: string): Report {
  const findings = [toReportFinding(rawFinding, target, toManualFix(rawFinding))];
  const verdict = computeVerdict(findings);
  return {
    schemaVersion: SCHEMA_VERSION,
    verdict,
    summary: rawFinding.summary,
    targets: [],
    findings,
    assumptions: [],
  };
}

/** Prefixes the target IDs of `report` with `path`, and rebases its files. */
function qualifyReport({ path, rebaseFile, rebaseText, report }: ConfigurationReport): Report {
  const qualifyId = (id: string): string => (id === '' ? path : path === '.' ? id : `${path}:${id}`);
  const qualifyItem = <Item extends Finding | Assumption>(item: Item): Item => ({
    ...item,
    message: rebaseText(item.message),
    ...(item.target !== undefined && { target: qualifyId(item.target) }),
    ...(item.otherTargets && { otherTargets: item.otherTargets.map(qualifyId) }),
    ...(item.location && { location: rebaseFile(item.location) }),
  });
  const qualifyFinding = (finding: Finding): Finding => {
    const fix = finding.fix && {
      ...finding.fix,
      summary: rebaseText(finding.fix.summary),
      ...(finding.fix.terraform && { terraform: finding.fix.terraform.replace(/^#.*/gm, rebaseText) }),
      ...(finding.fix.edits && { edits: finding.fix.edits.map(rebaseFile) }),
    };
    return qualifyItem({ ...finding, ...(fix && { fix }) });
  };
  const rebaseContext = (context: TargetReport['context']): TargetReport['context'] =>
    Object.fromEntries(
      Object.entries(context).map(([name, setting]) => [
        name,
        setting && { ...setting, origin: rebaseText(setting.origin) },
      ]),
    );
  return {
    ...report,
    targets: report.targets.map((target) => ({
      ...target,
      id: qualifyId(target.id),
      context: rebaseContext(target.context),
    })),
    findings: report.findings.map(qualifyFinding),
    assumptions: report.assumptions.map(qualifyItem),
  };
}

/** Merges the reports of several `configurations`. The summary counts their verdicts and quotes the worst one. */
export function mergeConfigurationReports(configurations: ConfigurationReport[]): Report {
  const results = configurations.map((configuration) => ({ ...configuration, report: qualifyReport(configuration) }));
  const reports = results.map(({ report }) => report);
  const findings = reports.flatMap((report) => report.findings).sort((left, right) => compareByRootCause(left, right));
  const targets = reports.flatMap((report) => report.targets);
  const assumptions = deduplicateAssumptions(reports.flatMap((report) => report.assumptions));
  const cause = findings.find((finding) => finding.severity !== 'note') ?? findings.find(isIgnoredBlocker);
  const worst = cause && results.find(({ report }) => report.findings.includes(cause));
  const statuses = reports.map(({ verdict, findings: ownFindings }) => getFleetStatus(verdict, ownFindings));
  const detail = worst
    ? `In ${worst.path}: ${worst.report.summary.replace(appendAssumptionCount('', worst.report.assumptions), '')}`
    : `No blocker was found for ${formatQuantity(targets.length, 'target')}; no connection was attempted.`;
  const counts = `${formatQuantity(reports.length, 'configuration')}: ${formatVerdictCounts(statuses)}.`;
  return {
    schemaVersion: SCHEMA_VERSION,
    verdict: computeVerdict(findings),
    summary: appendAssumptionCount(`${counts} ${detail}`, assumptions),
    configurations: results.map(({ path, report: { verdict, summary } }) => ({ path, verdict, summary })),
    targets,
    findings,
    assumptions,
  };
}
