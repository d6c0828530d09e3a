import type { ConnectionAttempt } from '../model/probe.ts';
import type { Assumption, Context, Finding, Fix, Report, RuleTable, Step } from '../model/report.ts';
import { formatSourceLocation } from '../model/value-origin.ts';
import { renderDiffLines } from './diff.ts';
import { renderSeverityLabel, renderStatusMark, renderVerdictLabel } from './labels.ts';
import {
  alignColumns,
  createSpacer,
  createSpan,
  indentLines,
  type Line,
  measureMaxWidth,
  padCell,
  renderCode,
  wrapText,
} from './line.ts';
import { formatFixStatus, listFixCommandBlocks, listFixSnippets } from './wording.ts';

const CONTEXT_ORDER: (keyof Context)[] = [
  'account',
  'region',
  'profile',
  'credentials',
  'host',
  'port',
  'user',
  'key',
  'source',
];

/** A longer value, such as a key path, does not widen the column. Its origin goes on the next line instead. */
const MAX_VALUE_WIDTH = 44;
/** The width reserved for the name before a value, and a short origin after it. */
const RESERVED_WIDTH = 34;

export const FIX_MARGIN = 4;

export function renderVerdictLines(report: Report, width: number): Line[] {
  return wrapText([renderVerdictLabel(report.verdict), createSpacer(2)], report.summary, width, 'bold');
}

/** Renders the first `maxCount` of `assumptions` as a list, and counts the rest. */
export function renderAssumptionLines(assumptions: Assumption[], width: number, maxCount?: number): Line[] {
  if (assumptions.length === 0) return [];
  const items = assumptions
    .slice(0, maxCount)
    .map(({ message, location }) => (location ? `${formatSourceLocation(location)}: ${message}` : message));
  const omittedCount = assumptions.length - items.length;
  return [
    [createSpan('Assumptions', 'bold')],
    ...items.flatMap((item) => wrapText([createSpan('  - ', 'dim')], item, width)),
    ...(omittedCount > 0 ? [[createSpan(`  and ${omittedCount} more; use -v to list them`, 'dim')]] : []),
  ];
}

/** Renders each setting of `context` with its value and origin. */
export function renderContextLines(context: Context, width: number): Line[] {
  // Settings that are not in `CONTEXT_ORDER` come last.
  const names = new Set([...CONTEXT_ORDER, ...(Object.keys(context) as (keyof Context)[])]);
  const settings = [...names].flatMap((name) => (context[name] ? [{ name, ...context[name] }] : []));
  const nameWidth = measureMaxWidth(settings.map(({ name }) => name)) + 2;
  const valueWidth = measureMaxWidth(
    settings
      .map(({ value }) => value)
      .filter(
        (value) => measureMaxWidth([value]) <= Math.min(MAX_VALUE_WIDTH, Math.max(width / 3, width - RESERVED_WIDTH)),
      ),
  );
  return settings.flatMap(({ name, value, origin }) => {
    const prefix = [...padCell(name, nameWidth, 'dim'), ...padCell(value, valueWidth), createSpacer(2)];
    if (measureMaxWidth([value]) <= valueWidth) return wrapText(prefix, origin, width, 'dim');
    return [
      ...wrapText(padCell(name, nameWidth, 'dim'), value, width),
      ...wrapText([createSpacer(nameWidth + valueWidth + 2)], origin, width, 'dim'),
    ];
  });
}

/** Renders the status mark and title of `step`, padded to align with the other steps of `path`. */
export function renderStepPrefix(step: Step, path: Step[]): Line {
  return [
    renderStatusMark(step.status),
    createSpacer(1),
    ...padCell(step.title, measureMaxWidth(path.map(({ title }) => title)) + 2),
  ];
}

/** Returns the `tables` that have a deciding rule. If none has, returns all of them to show that no rule matched. */
export function filterDecidingTables(tables: RuleTable[]): RuleTable[] {
  const matchingTables = tables.filter(({ rows }) => rows.some((row) => row.deciding));
  return matchingTables.length > 0 ? matchingTables : tables;
}

/**
 * Lists the tables of `path` to show under `finding`. A table belongs to the first of `findings` that has its
 * `findingCode`, or else to the first in its layer.
 */
export function listFindingTables(path: Step[], finding: Finding, findings: Finding[]): RuleTable[] {
  const layerFindings = findings.filter(({ layer }) => layer === finding.layer);
  const belongsToFinding = ({ findingCode }: RuleTable): boolean =>
    finding === (layerFindings.find(({ code }) => code === findingCode) ?? layerFindings[0]);
  return path.flatMap(({ layer, tables = [] }) =>
    layer === finding.layer ? filterDecidingTables(tables.filter(belongsToFinding)) : [],
  );
}

/** Renders each step of `path` with its summary. */
export function renderPathLines(path: Step[], width: number): Line[] {
  return path.flatMap((step) => wrapText(renderStepPrefix(step, path), step.summary, width));
}

export function renderTableLines(table: RuleTable): Line[] {
  const rows = alignColumns(table.rows.map(({ cells }) => cells)).map(
    (row, index): Line => (table.rows[index]?.deciding ? [createSpan(`> ${row}`, 'bold')] : [createSpan(`  ${row}`)]),
  );
  return [[createSpan(table.title, 'dim')], ...(rows.length > 0 ? rows : [[createSpan('  (none)', 'dim')]])];
}

export function renderFindingLines(finding: Finding, width: number): Line[] {
  const { resource, location, excerpt } = finding;
  const referenceSpans = [resource, location && formatSourceLocation(location)].flatMap((reference) =>
    reference ? [createSpacer(2), createSpan(reference)] : [],
  );
  return [
    [renderSeverityLabel(finding), createSpacer(1), createSpan(finding.code, 'bold'), ...referenceSpans],
    ...(location && excerpt ? [[createSpacer(2), createSpan(`${location.line} | `, 'dim'), createSpan(excerpt)]] : []),
    ...wrapText([createSpacer(2)], finding.message, width),
  ];
}

/** Renders the summary and the impact of `fix`, without its code. */
export function renderFixDescription(fix: Fix, width: number): { summary: Line[]; impact: Line[] } {
  return {
    summary: wrapText(
      [createSpan('Fix', 'bold', 'green'), createSpacer(1)],
      `(${formatFixStatus(fix)}): ${fix.summary}`,
      width,
    ),
    impact: fix.impact ? wrapText([createSpan('Impact:', 'bold', 'yellow'), createSpacer(1)], fix.impact, width) : [],
  };
}

export function renderFixLines(finding: Finding, width: number, snippets: string[] = listFixSnippets(finding)): Line[] {
  if (!finding.fix) return [];
  const { edits } = finding.fix;
  const { summary, impact } = renderFixDescription(finding.fix, width - 2);
  return [
    ...indentLines([...summary, ...impact], 2),
    // A fix for Packer has edits but no snippet.
    ...(edits && snippets.length === 0 ? [''] : snippets).flatMap((text, index) => [
      ...(index ? [[createSpan('  or:', 'dim')]] : []),
      ...(index === 0 && edits
        ? indentLines(renderDiffLines(edits), FIX_MARGIN)
        : renderSnippetLines(text, FIX_MARGIN)),
    ]),
  ];
}

/** Renders the commands that revert and apply the fix of `finding`. Omits `nextCommand`, which the footer shows. */
export function renderFixCommandLines({ fix }: Finding, nextCommand?: string): Line[] {
  return listFixCommandBlocks(fix)
    .filter(({ code }) => code !== nextCommand)
    .flatMap(({ title, code }) => [[createSpan(`  ${title}:`, 'dim')], ...renderSnippetLines(code, FIX_MARGIN)]);
}

/** Renders `snippet` indented by `margin`, unless it has a heredoc, whose terminator must start its line. */
export function renderSnippetLines(snippet: string, margin: number): Line[] {
  return indentLines(renderCode(snippet), snippet.includes('<<') ? 0 : margin);
}

export function formatAttemptOutcome({ outcome }: ConnectionAttempt): string {
  return typeof outcome === 'string' ? outcome : `${outcome.stage} ${outcome.kind}`;
}
