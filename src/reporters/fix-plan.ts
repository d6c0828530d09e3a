import type { ManualFix, PlannedChange, PlanReport } from '../model/fix-plan.ts';
import type { MaskedReport } from '../model/masked-report.ts';
import { FIX_MARGIN, renderSnippetLines } from './blocks.ts';
import { createSpacer, createSpan, formatLine, joinBlocks, type Line, wrapText } from './line.ts';

const UNCHANGED_HEADINGS: Partial<Record<PlanReport['status'], string>> = {
  'not-needed': 'Nothing to change: no security group, network ACL or route blocks the connection.',
  'not-possible': 'Nothing is changed: no new rule or host route is known to open the path.',
};

function formatScope({ account, region, profile }: PlannedChange): string {
  return `${account ? `account ${account}` : 'an unidentified account'}, ${region}${profile ? ` (profile ${profile})` : ''}`;
}

function renderChangeLines({ summary, impact, owner, shared }: PlannedChange, width: number): Line[] {
  const renderNote = (label: string, text: string | undefined): Line[] =>
    text ? wrapText([createSpacer(FIX_MARGIN), createSpan(label, 'bold', 'yellow'), createSpacer(1)], text, width) : [];
  return [
    ...wrapText([createSpan(shared ? '  = ' : '  + ', 'green')], summary, width),
    ...renderNote('Shared:', shared && 'Another run added this temporarily. It is kept when that run ends.'),
    ...renderNote('Impact:', impact),
    ...renderNote('Owner:', owner?.message),
  ];
}

function renderManualFixLines({ code, summary, message, reason, commands }: ManualFix, width: number): Line[] {
  return [
    ...wrapText([createSpan('  - ', 'dim')], `${code} (${reason}): ${summary ?? message}`, width),
    ...commands.flatMap((command) => renderSnippetLines(command, FIX_MARGIN)),
  ];
}

/**
 * Renders `report.plan`: the changes by account and region, then the fixes that are only printed.
 * `omitsManualDetails` reduces those to their codes and reasons, for when the full report follows.
 */
export function renderPlanLines({ plan }: MaskedReport, width: number, omitsManualDetails = false): Line[] {
  if (!plan) return [];
  const heading = UNCHANGED_HEADINGS[plan.status];
  const manualLines = plan.manualFixes.flatMap((manualFix) =>
    omitsManualDetails
      ? wrapText([createSpan('  - ', 'dim')], `${manualFix.code}: ${manualFix.reason}`, width)
      : renderManualFixLines(manualFix, width),
  );
  return joinBlocks([
    heading ? wrapText([], heading, width, 'bold') : [],
    ...[...Map.groupBy(plan.changes, formatScope)].map(([scope, changes]) => [
      ...wrapText([], `Plan for ${scope}:`, width, 'bold'),
      ...changes.flatMap((change) => renderChangeLines(change, width)),
    ]),
    manualLines.length > 0 ? [[createSpan('Not applied by sshwhy:', 'bold')], ...manualLines] : [],
  ]);
}

export function renderPlanText(report: MaskedReport, { color, width }: { color: boolean; width?: number }): string {
  return renderPlanLines(report, width || Number.POSITIVE_INFINITY, report.plan?.status !== 'planned')
    .map((line) => `${formatLine(line, color)}\n`)
    .join('');
}
