import { Box } from 'ink';
import type { ReactNode } from 'react';
import type { Finding, Layer, RuleTable } from '../../model/report.ts';
import {
  filterDecidingTables,
  listFindingTables,
  renderFindingLines,
  renderFixDescription,
  renderSnippetLines,
  renderTableLines,
} from '../../reporters/blocks.ts';
import { createSpan, indentLines, joinBlocks, type Line, measureLine, wrapText } from '../../reporters/line.ts';
import { listFixSnippets } from '../../reporters/wording.ts';
import { Divider, Lines } from '../components/text.tsx';
import { wrapCommands } from '../wrap-command.ts';
import type { StepRow } from './steps.ts';
import { formatAttempts, formatTimeline } from './timeline.ts';
import type { HistoryEntry } from './use-checks.ts';

export type FixFormat = 'command' | 'terraform';

const CONNECTION_LAYERS: Layer[] = ['tcp', 'handshake', 'host-key', 'auth', 'shell'];
/** The timeline follows the detail if at least this many rows are free. */
const MIN_TIMELINE_ROWS = 8;

/** Returns the fix of `finding` in `format`. If it has no such snippet, returns the text report's first snippet. */
export function getFixSnippet(finding: Finding, format: FixFormat | undefined): string | undefined {
  const { terraform, commands = [] } = finding.fix ?? {};
  return (format && (format === 'terraform' ? terraform : commands.join('\n'))) || listFixSnippets(finding)[0];
}

function formatFix(finding: Finding, format: FixFormat | undefined, width: number): { fix: Line[]; impact: Line[] } {
  if (!finding.fix) return { fix: [], impact: [] };
  const snippet = getFixSnippet(finding, format);
  const { summary, impact } = renderFixDescription(finding.fix, width);
  return { fix: [...summary, ...(snippet ? renderSnippetLines(wrapCommands(snippet, width - 2), 2) : [])], impact };
}

function filterDecidingRows({ title, rows }: RuleTable): RuleTable[] {
  const decidingRows = rows.filter((row) => row.deciding);
  if (decidingRows.length === 0) return [];
  return [{ title: `${title}, ${decidingRows.length} of ${rows.length} rules`, rows: decidingRows }];
}

function formatTables(tables: RuleTable[]): Line[] {
  return indentLines(tables.flatMap(renderTableLines), 2);
}

/** Estimates the height of `lines` once they are wrapped to `width`. */
function countRows(lines: Line[], width: number): number {
  return lines.reduce((sum, line) => sum + Math.max(1, Math.ceil(measureLine(line) / width)), 0);
}

/**
 * Formats the findings of `row`, each with its deciding rules and its fix, then the remaining evidence. If the rules
 * would push the first fix below `height`, only the deciding rows precede it, and the full tables follow it.
 */
export function formatStepDetail(row: StepRow, format: FixFormat | undefined, width: number, height: number): Line[] {
  const { findings, tables = [], target } = row;
  const findingTables = findings.map((finding) => listFindingTables([row], finding, findings));
  const [primaryTables = filterDecidingTables(tables), ...otherTables] = findingTables;
  const evidence = tables
    .filter((table) => ![primaryTables, ...otherTables].flat().includes(table))
    .map((table) => formatTables([table]));
  if (CONNECTION_LAYERS.includes(row.layer) && target.attempts.length > 0) {
    evidence.push(indentLines([[createSpan('Attempts', 'dim')], ...formatAttempts(target.attempts, width - 2)], 2));
  }
  const rules = formatTables(primaryTables);
  const [primary, ...secondary] = findings.map((finding) => ({
    message: renderFindingLines(finding, width),
    ...formatFix(finding, format, width),
  }));
  if (!primary) return joinBlocks([wrapText([createSpan('  ')], row.summary, width), rules, ...evidence]);

  const otherFindings = secondary.map(({ message, fix, impact }, index) => [
    ...message,
    ...formatTables(otherTables[index] ?? []),
    ...fix,
    ...impact,
  ]);
  const { message, fix, impact } = primary;
  const freeRows = height - countRows([...message, ...fix], width);
  if (freeRows >= rules.length + impact.length + 2) {
    return joinBlocks([message, rules, [...fix, ...impact], ...otherFindings, ...evidence]);
  }
  const decidingRules = formatTables(primaryTables.flatMap(filterDecidingRows));
  const hasRoomForRules = rules.length <= Math.max(freeRows, decidingRules.length);
  const compactFinding = [...message, ...(hasRoomForRules ? rules : decidingRules), ...fix, ...impact];
  return joinBlocks([compactFinding, hasRoomForRules ? [] : rules, ...otherFindings, ...evidence]);
}

interface StepDetailProps {
  row: StepRow;
  fixFormat: FixFormat | undefined;
  history: HistoryEntry[];
  width: number;
  height: number;
}

/** The detail of `row` and, if there is room, the start of the timeline. */
export function StepDetail({ row, fixFormat, history, width, height }: StepDetailProps): ReactNode {
  const lines = formatStepDetail(row, fixFormat, width, height);
  const freeRows = height - countRows(lines, width) - 2;
  return (
    <>
      <Lines lines={lines} />
      {freeRows >= MIN_TIMELINE_ROWS && history.length > 0 && (
        <Box flexDirection="column" marginTop={1}>
          <Divider title="Timeline" />
          <Lines lines={formatTimeline(history, width).slice(0, freeRows)} />
        </Box>
      )}
    </>
  );
}
