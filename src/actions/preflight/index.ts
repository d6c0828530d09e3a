import { addCommentWarnings, applyIgnores } from '../../engine/ignore/index.ts';
import { mergeCandidateReports } from '../../engine/provisioning/candidates.ts';
import type { MaskedReport } from '../../model/masked-report.ts';
import type { OutlineRow, PreflightRequest } from '../../model/preflight.ts';
import type { PreflightAdapter } from '../../model/preflight-adapter.ts';
import type { Report } from '../../model/report.ts';
import { expandSecrets } from '../../model/secrets/fragments.ts';
import { replaceInReport } from '../../model/secrets/report.ts';
import { formatSourceLocation } from '../../model/value-origin.ts';
import { diagnose, FINDING_CODES } from '../../rules/index.ts';
import { maskReport, maskValues } from '../pipeline/mask.ts';
import { selectAdapter } from './adapters.ts';

export interface PreflightResult {
  report: MaskedReport;
  /** The masked outline of the files that have a finding. */
  outline: OutlineRow[];
}

/** Gives each finding of `report` the row of `outline` that starts on its line. */
function addExcerpts(report: Report, outline: OutlineRow[]): Report {
  const excerpts = new Map(outline.map(({ location, text }) => [formatSourceLocation(location), text]));
  const findings = report.findings.map((finding) => {
    const excerpt = finding.location && excerpts.get(formatSourceLocation(finding.location));
    return excerpt ? { ...finding, excerpt } : finding;
  });
  return { ...report, findings };
}

/** Checks the SSH connections of a configuration's provisioners. Nothing in the configuration is executed or fetched. */
export async function runPreflight(
  request: PreflightRequest,
  adapter: PreflightAdapter = selectAdapter(request.path),
): Promise<PreflightResult> {
  const collection = await adapter.collect(request);
  const { evidence, ignoreComments, secrets, sensitiveValues, placeholderIp } = collection;
  const candidateReports = collection.candidates?.map((candidate) => ({
    conditions: candidate.conditions,
    report: diagnose({ ...candidate.evidence, ignoreComments }, collection.createEdit),
  }));
  const mergedReport =
    mergeCandidateReports(candidateReports ?? [], collection.hasUncheckedCombinations) ??
    diagnose({ ...evidence, ignoreComments }, collection.createEdit);
  const evaluatedReport = addCommentWarnings(FINDING_CODES, mergedReport, ignoreComments);
  const files = new Set(evaluatedReport.findings.flatMap(({ location }) => location?.file ?? []));
  const outline = maskValues(collection.getOutline(files), { sensitive: secrets });
  const placeholders = placeholderIp ? [`${placeholderIp}/32`, placeholderIp] : [];
  const report = replaceInReport(addExcerpts(evaluatedReport, outline), placeholders, 'the looked-up address');
  const sensitive = [
    ...new Set(
      (collection.candidates ?? [{ evidence }]).flatMap((candidate) =>
        expandSecrets(secrets, candidate.evidence, sensitiveValues),
      ),
    ),
  ];
  const ignores = { codes: request.ignore, comments: ignoreComments };
  return {
    report: maskReport(report, { sensitive }, (masked) => applyIgnores(FINDING_CODES, masked, ignores)),
    outline,
  };
}
