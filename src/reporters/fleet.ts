import type { Finding, Report, TargetReport } from '../model/report.ts';
import { getFleetStatus, groupFindingsByTarget, isIgnoredBlocker } from '../model/verdict.ts';
import { truncateEnd } from '../util/text.ts';
import { renderFindingLines, renderFixCommandLines, renderFixLines } from './blocks.ts';
import { renderVerdictCell, VERDICT_WIDTH } from './labels.ts';
import { alignColumns, createSpacer, createSpan, type Line, wrapText } from './line.ts';

/** A Name tag can have 256 characters, which would make every row wider than the screen. */
const MAX_NAME_LENGTH = 32;

/** Formats an instance's WHY column: its symptom, and the codes of its errors, warnings and ignored blockers. */
export function formatWhyColumn({ symptom }: TargetReport, findings: Finding[] = []): string {
  const codes = findings.flatMap((finding) =>
    finding.severity !== 'note' || isIgnoredBlocker(finding) ? finding.code : [],
  );
  return [...new Set([symptom ?? [], codes].flat())].join(', ');
}

function renderInstanceTable({ targets, findings }: Report): Line[] {
  if (targets.length === 0) return [];
  const byTarget = groupFindingsByTarget(findings);
  const varyingSettings = (['profile', 'region'] as const).filter(
    (name) => new Set(targets.map(({ context }) => context[name]?.value)).size > 1,
  );
  const [heading = '', ...rows] = alignColumns([
    ['INSTANCE', 'NAME', ...varyingSettings.map((name) => name.toUpperCase()), 'ADDRESS', 'WHY'],
    ...targets.map((target) => [
      target.id,
      truncateEnd(target.name ?? '', MAX_NAME_LENGTH),
      ...varyingSettings.map((name) => target.context[name]?.value ?? ''),
      target.context.host?.value ?? '-',
      formatWhyColumn(target, byTarget.get(target.id)),
    ]),
  ]);
  return [
    [createSpacer(VERDICT_WIDTH), createSpan(heading, 'dim')],
    ...targets.map(({ id, verdict }, index) => [
      ...renderVerdictCell(getFleetStatus(verdict, byTarget.get(id))),
      createSpan(rows[index] ?? ''),
    ]),
  ];
}

function renderCauseLines(finding: Finding, width: number): Line[] {
  return [
    ...(finding.cause ? wrapText([createSpan('── ', 'dim')], finding.cause, width, 'bold') : []),
    ...renderFindingLines(finding, width),
    ...renderFixLines(finding, width),
    ...renderFixCommandLines(finding),
  ];
}

/** Renders a scan: a row per instance, then each cause with its fix. */
export function renderFleetBlocks(report: Report, width: number): Line[][] {
  return [renderInstanceTable(report), ...report.findings.map((finding) => renderCauseLines(finding, width))];
}
