// Decides whether an edited configuration passes.

import type { Finding, Report } from '../../../model/report.ts';
import { listTargetIds } from '../../../model/verdict.ts';

/** Lists a key for each target of `finding`. It has no line number or text, since an edit changes both. */
function listFindingKeys(finding: Finding): string[] {
  const { code, severity, undecided, resource } = finding;
  // An edit can renumber the connections of one resource.
  return listTargetIds(finding).map((id) =>
    JSON.stringify([code, severity, undecided, resource, id.replace(/#\d+$/, '')]),
  );
}

/** Returns the entry of `report.configurations` that `finding` belongs to, or `.`. */
export function getConfigurationPath({ configurations = [] }: Report, { target }: Finding): string {
  const paths = configurations.map(({ path }) => path);
  return paths.find((path) => target === path || target.startsWith(`${path}:`)) ?? '.';
}

/**
 * Lists the findings of `editedReport` that forbid writing the fixes of `fixedFindings`:
 * - an error or undecided finding that `originalReport` does not have, in any configuration;
 * - any error in a configuration that has a fixed finding;
 * - a fixed finding that is still reported.
 *
 * An undecided finding of `originalReport` may remain: the fixed findings were certain despite it.
 */
export function listBlockers(originalReport: Report, editedReport: Report, fixedFindings: Finding[]): Finding[] {
  const originalKeys = new Set(originalReport.findings.flatMap(listFindingKeys));
  const fixedKeys = new Set(fixedFindings.flatMap(listFindingKeys));
  const fixedPaths = new Set(fixedFindings.map((finding) => getConfigurationPath(originalReport, finding)));
  return editedReport.findings.filter((finding) => {
    const keys = listFindingKeys(finding);
    if (finding.severity !== 'error' && !finding.undecided) return keys.some((key) => fixedKeys.has(key));
    if (!keys.every((key) => originalKeys.has(key))) return true;
    return !finding.undecided && fixedPaths.has(getConfigurationPath(editedReport, finding));
  });
}
