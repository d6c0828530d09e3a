import type { ReactNode } from 'react';
import type { MaskedReport } from '../model/masked-report.ts';
import type { Finding, Report, StepStatus } from '../model/report.ts';
import {
  FIX_MARGIN,
  renderAssumptionLines,
  renderFindingLines,
  renderFixLines,
  renderVerdictLines,
} from '../reporters/blocks.ts';
import { renderStatusMark } from '../reporters/labels.ts';
import { createSpan, indentLines, type Line, wrapText } from '../reporters/line.ts';
import { listFixSnippets } from '../reporters/wording.ts';
import { formatList, splitPrintableLines } from '../util/text.ts';
import { type Binding, bindKey } from './components/keymap.tsx';
import { ClampedLines } from './components/text.tsx';
import { useClipboard, useNotice } from './hooks/app-state.ts';
import { wrapCommands } from './wrap-command.ts';

function formatAssumptionSummary({ assumptions }: MaskedReport, width: number): Line[] {
  const label = assumptions.length === 1 ? 'Assumption:' : `Assumption 1 of ${assumptions.length}:`;
  return wrapText([createSpan(`${label} `, 'dim')], assumptions[0]?.message ?? '', width, 'dim');
}

/** The verdict and summary of `report` in at most two rows, and a row for its assumptions, if it has any. */
export function Summary({ report }: { report: MaskedReport }): ReactNode {
  return (
    <>
      <ClampedLines maxRows={2} format={(width) => renderVerdictLines(report, width)} />
      {report.assumptions.length > 0 && (
        <ClampedLines maxRows={1} format={(width) => formatAssumptionSummary(report, width)} />
      )}
    </>
  );
}

/** Formats the assumptions of `report` that apply to the target `targetId`. */
export function formatTargetAssumptions({ assumptions }: Report, targetId: string | undefined, width: number): Line[] {
  const targetAssumptions = assumptions.filter(
    ({ target, otherTargets = [] }) => !target || [target, ...otherTargets].some((id) => id === targetId),
  );
  return renderAssumptionLines(targetAssumptions, width);
}

export function getWorstStatus(findings: Finding[]): StepStatus {
  if (findings.some(({ severity }) => severity === 'error')) return 'fail';
  if (findings.some(({ undecided }) => undecided)) return 'unknown';
  return findings.some(({ severity }) => severity === 'warning') ? 'warn' : 'skipped';
}

export function formatFindingMark(finding: Finding): Line {
  return [renderStatusMark(getWorstStatus([finding])), createSpan(' ')];
}

/** Formats `finding` and its fix. `sourceLines` replace the finding's one-line excerpt. */
export function formatFindingWithFix(finding: Finding, width: number, sourceLines: Line[] = []): Line[] {
  const [heading = [], ...message] = renderFindingLines(
    sourceLines.length > 0 ? { ...finding, excerpt: undefined } : finding,
    width,
  );
  const snippets = listFixSnippets(finding).map((snippet) => wrapCommands(snippet, width - FIX_MARGIN));
  return [heading, ...indentLines(sourceLines, 2), ...message, ...renderFixLines(finding, width, snippets)];
}

/** Binds `c` to copy the fix snippets of `findings`. */
export function useCopyBinding(
  findings: Finding[],
  getSnippet: (finding: Finding) => string | undefined = (finding) => listFixSnippets(finding)[0],
): Binding {
  const copyText = useClipboard();
  const showNotice = useNotice();
  const fixableFindings = findings.filter((finding) => getSnippet(finding));
  const copyFixes = (): void => {
    const snippets = new Set(fixableFindings.flatMap((finding) => getSnippet(finding) ?? []));
    const codes = new Set(fixableFindings.map(({ code }) => code));
    if (snippets.size > 0) copyText([...snippets].flatMap(splitPrintableLines).join('\n'));
    showNotice(snippets.size > 0 ? `Sent to the clipboard: the fix for ${formatList([...codes])}` : 'No fix to copy.');
  };
  const description = 'Copy the fix, if the terminal supports OSC 52 (works over SSH)';
  return bindKey('c', fixableFindings.length > 0 && 'copy fix', description, copyFixes);
}
