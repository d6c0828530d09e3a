import { type FixPathsResult, fixPaths } from '../../actions/preflight/fix/index.ts';
import type { PreflightRunRequest } from '../../model/preflight.ts';
import { formatDiffLines } from '../../reporters/diff.ts';
import { escapeUnprintable, formatQuantity } from '../../util/text.ts';
import type { OutputFlags } from '../flags.ts';
import { printReport } from '../output.ts';

function formatOutcomeLines({ edits, fixedFindings, skipReasons, report }: FixPathsResult): string[] {
  const fileCount = new Set(edits.map(({ file }) => file)).size;
  const fixLines = fixedFindings.map(({ code, target, fix }) =>
    [`Fixed ${code} for ${target}.`, fix?.impact].filter(Boolean).join(' '),
  );
  const reason = report.verdict === 'unknown' ? 'no blocker is certain' : 'there is nothing to fix';
  const summary =
    fileCount > 0
      ? `Edited ${formatQuantity(fileCount, 'file')}.`
      : `No file was edited${skipReasons.length > 0 ? '' : `: ${reason}`}.`;
  return [...formatDiffLines(edits), ...[...new Set(fixLines), ...skipReasons, summary].map(escapeUnprintable)];
}

/** Runs `preflight --fix`. The diff precedes a text report; with any other format it goes to stderr. */
export async function runFix(request: PreflightRunRequest, flags: OutputFlags): Promise<number> {
  const result = await fixPaths(request);
  const text = formatOutcomeLines(result).join('\n');
  if ((flags.format ?? 'text') === 'text') process.stdout.write(`${text}\n\n`);
  else process.stderr.write(`${text}\n`);
  return printReport(result.report, flags, result.baseDirectory);
}
