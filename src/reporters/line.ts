import { styleText } from 'node:util';
import stringWidth from 'fast-string-width';
import { wrapAnsi } from 'fast-wrap-ansi';
import { escapeUnprintable, splitPrintableLines, truncateMiddle } from '../util/text.ts';
import { escapeWorkflowCommands } from './workflow-commands.ts';

/** Uses only the terminal's palette, so that both light and dark themes work. */
export type Style = 'bold' | 'dim' | 'inverse' | 'red' | 'green' | 'yellow' | 'cyan';

/** Styled text that is safe to print. Create it with `createSpan`. */
export interface Span {
  readonly text: string;
  readonly styles: Style[];
}

/** One terminal row, as used by both the text reporter and the TUI. */
export type Line = Span[];

const BLANK_LINE: Line = [];

/** Keeps room for a word or two per row, regardless of the indent and the terminal's width. */
const MIN_WRAP_WIDTH = 12;

function sanitizeText(text: string): string {
  return escapeUnprintable(truncateMiddle(text));
}

export function createSpan(text: string, ...styles: Style[]): Span {
  return { text: sanitizeText(text), styles };
}

export function createSpacer(width: number): Span {
  return createSpan(' '.repeat(Math.max(0, width)));
}

export function measureLine(line: Line): number {
  return line.reduce((sum, span) => sum + stringWidth(span.text), 0);
}

export function formatLine(line: Line, useColor: boolean): string {
  const styledText = line
    .map(({ text, styles }) =>
      useColor && styles.length > 0 ? styleText(styles, text, { validateStream: false }) : text,
    )
    .join('');
  return escapeWorkflowCommands(styledText);
}

export function indentLines(lines: Line[], width: number): Line[] {
  return lines.map((line) => (line.length === 0 ? line : [createSpacer(width), ...line]));
}

/** Joins the non-empty `blocks` with one blank line between them. */
export function joinBlocks(blocks: Line[][]): Line[] {
  return blocks.filter((block) => block.length > 0).flatMap((block, index) => (index ? [BLANK_LINE, ...block] : block));
}

/** Wraps `text` to `width` after `prefix`, with a hanging indent. Long words, such as paths, are not broken. */
export function wrapText(prefix: Line, text: string, width: number, ...styles: Style[]): Line[] {
  const hangingIndent = measureLine(prefix);
  return wrapAnsi(sanitizeText(text), Math.max(MIN_WRAP_WIDTH, width - hangingIndent))
    .split('\n')
    .map((row, index) => [...(index === 0 ? prefix : [createSpacer(hangingIndent)]), createSpan(row, ...styles)]);
}

/** Renders `text` as code, without truncating or wrapping it, so that it can be pasted. */
export function renderCode(text: string): Line[] {
  return splitPrintableLines(text.trimEnd()).map((row) =>
    row === '' ? BLANK_LINE : [{ text: row, styles: ['cyan'] }],
  );
}

/** Pads each cell of `rows` to the width of its column, and joins each row without trailing spaces. */
export function alignColumns(rows: string[][]): string[] {
  const cells = rows.map((row) => row.map(sanitizeText));
  const widths: number[] = [];
  for (const row of cells) {
    for (const [index, cell] of row.entries()) widths[index] = Math.max(widths[index] ?? 0, stringWidth(cell));
  }
  return cells.map((row) =>
    row
      .map((cell, index) => cell + ' '.repeat((widths[index] ?? 0) - stringWidth(cell)))
      .join('  ')
      .trimEnd(),
  );
}

export function padCell(text: string, width: number, ...styles: Style[]): Line {
  const cell = createSpan(text, ...styles);
  return [cell, createSpacer(width - measureLine([cell]))];
}

export function measureMaxWidth(texts: string[]): number {
  return texts.reduce((maxWidth, text) => Math.max(maxWidth, measureLine([createSpan(text)])), 0);
}
