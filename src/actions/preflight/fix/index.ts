import { existsSync } from 'node:fs';
import type { PreflightRunRequest } from '../../../model/preflight.ts';
import type { Finding } from '../../../model/report.ts';
import { HIDDEN_COMMENT, type TextEdit } from '../../../model/text-edit.ts';
import { terraformAdapter } from '../../../sources/terraform/index.ts';
import { withFileOverlay } from '../../../util/file-overlay.ts';
import { InputError } from '../../../util/input-error.ts';
import { isDirectory } from '../../../util/paths.ts';
import { selectAdapter } from '../adapters.ts';
import { checkPaths, type PathsResult } from '../paths.ts';
import { getConfigurationPath, listBlockers } from './acceptance.ts';
import { writeFiles } from './files.ts';
import { PendingEdits } from './pending-edits.ts';

/** The report is that of the files as they are after the run. */
export interface FixPathsResult extends PathsResult {
  /** What was written. Files are relative to the working directory. */
  edits: TextEdit[];
  fixedFindings: Finding[];
  /** Why a fix was not written, as sentences. */
  skipReasons: string[];
}

function rejectPlans({ paths }: PreflightRunRequest): void {
  const plan = paths.find(
    (path) => path === '-' || (existsSync(path) && !isDirectory(path) && selectAdapter(path) === terraformAdapter),
  );
  if (plan === undefined) return;
  const name = plan === '-' ? 'the plan on stdin' : plan;
  throw new InputError('bad-usage', `--fix cannot edit ${name}: pass the configuration's directory, then plan again.`);
}

/** An ignored finding is a note. */
function isFixable({ severity, undecided }: Finding): boolean {
  return severity !== 'note' && !undecided;
}

function describeBlocker(pendingEdits: PendingEdits, finding: Finding): string {
  const findingLabel = `${finding.code} for ${finding.target}`;
  if (finding.undecided) return `The edits cannot be verified, because of ${findingLabel}: ${finding.message}`;
  const reason = pendingEdits.findSkipReason(finding) ?? 'its fix conflicts with another, or does not remove it';
  return `The edited configuration would still report ${findingLabel}: ${reason}.`;
}

/**
 * Finds the edits after which each edited configuration passes. A configuration that does not pass is retried without
 * the fixes of its warnings, and then left unchanged.
 */
async function findPassingEdits(
  createPendingEdits: () => PendingEdits,
  skipReasons: Set<string>,
): Promise<PendingEdits> {
  const failureCounts = new Map<string, number>();
  for (;;) {
    const pendingEdits = createPendingEdits();
    const { report } = pendingEdits.result;
    const getPath = (finding: Finding): string => getConfigurationPath(report, finding);
    try {
      await pendingEdits.applyFixes(
        (finding) =>
          isFixable(finding) && (failureCounts.get(getPath(finding)) ?? 0) < (finding.severity === 'error' ? 2 : 1),
      );
    } catch (error) {
      if (!(error instanceof InputError)) throw error;
      skipReasons.add(`The edited configuration would be invalid (${error.code}).`);
      return createPendingEdits();
    }
    const blockers = listBlockers(report, pendingEdits.result.report, pendingEdits.fixedFindings);
    if (blockers.length === 0) return pendingEdits;
    const fixedByPath = Map.groupBy(pendingEdits.fixedFindings, getPath);
    const failedPaths = new Set(blockers.map(getPath)).intersection(fixedByPath);
    for (const blocker of blockers) {
      if (fixedByPath.has(getPath(blocker))) skipReasons.add(describeBlocker(pendingEdits, blocker));
      else skipReasons.add(`An edit of a shared file would cause ${blocker.code} for ${blocker.target}.`);
    }
    if (failedPaths.size === 0) return createPendingEdits();
    for (const path of failedPaths) {
      const hasWarningFix = fixedByPath.get(path)?.some(({ severity }) => severity === 'warning');
      failureCounts.set(path, hasWarningFix ? 1 : 2);
    }
  }
}

/** Lists the remaining errors whose edits could be applied. */
function listWithheldFindings(pendingEdits: PendingEdits): Finding[] {
  return pendingEdits.result.report.findings.filter(
    (finding) => finding.severity === 'error' && isFixable(finding) && !pendingEdits.findSkipReason(finding),
  );
}

/** Another consumer of `fix.edits` would write `HIDDEN_COMMENT` into the file. */
function removeHiddenCommentEdits(finding: Finding): Finding {
  if (!finding.fix?.edits?.some(({ original }) => original.includes(HIDDEN_COMMENT))) return finding;
  const { edits: _edits, ...fix } = finding.fix;
  return { ...finding, fix };
}

/** Checks `request.paths`, and writes the text edits of their fixes if the edited configurations pass. */
export async function fixPaths(request: PreflightRunRequest): Promise<FixPathsResult> {
  rejectPlans(request);
  const originals = new Map<string, Buffer>();
  const originalResult = await withFileOverlay({ originals, edited: new Map() }, () => checkPaths(request));
  const skipReasons = new Set<string>();
  const pendingEdits = await findPassingEdits(() => new PendingEdits(request, originals, originalResult), skipReasons);
  for (const finding of pendingEdits.result.report.findings) {
    const isExpected = finding.severity === 'error' || (isFixable(finding) && finding.fix?.edits);
    const reason = isExpected && pendingEdits.findSkipReason(finding);
    if (!reason) continue;
    skipReasons.delete(describeBlocker(pendingEdits, finding));
    skipReasons.add(`Cannot fix ${finding.code} for ${finding.target}: ${reason}.`);
  }
  for (const path of new Set(
    listWithheldFindings(pendingEdits).map((finding) => getConfigurationPath(pendingEdits.result.report, finding)),
  ))
    skipReasons.add(
      `The edits${path === '.' ? '' : ` for ${path}`} were not written, because the edited configuration must pass.`,
    );
  writeFiles(pendingEdits.listUpdates());
  const { result, fixedFindings } = pendingEdits;
  const report = { ...result.report, findings: result.report.findings.map(removeHiddenCommentEdits) };
  return { ...result, report, edits: pendingEdits.listNetEdits(), fixedFindings, skipReasons: [...skipReasons] };
}
