import type { TextEdit } from '../model/text-edit.ts';
import { escapeUnprintable, splitPrintableLines } from '../util/text.ts';
import type { Line, Style } from './line.ts';

function listLines(text: string): string[] {
  return text === '' ? [] : splitPrintableLines(text.replaceAll('\r\n', '\n').replace(/\n$/, ''));
}

function formatRange(startLine: number, lineCount: number): string {
  return lineCount === 1 ? `${startLine}` : `${lineCount === 0 ? startLine - 1 : startLine},${lineCount}`;
}

/** Formats `edits` as the lines of a unified diff. It has no context lines, because they could contain secrets. */
export function formatDiffLines(edits: TextEdit[]): string[] {
  return [...Map.groupBy(edits, ({ file }) => escapeUnprintable(file))].flatMap(([file, fileEdits]) => {
    const lines = [`--- ${file}`, `+++ ${file}`];
    let lineOffset = 0;
    for (const { startLine, original, replacement } of fileEdits.toSorted(
      (left, right) => left.startLine - right.startLine,
    )) {
      const [removed, added] = [listLines(original), listLines(replacement)];
      lines.push(
        `@@ -${formatRange(startLine, removed.length)} +${formatRange(startLine + lineOffset, added.length)} @@`,
        ...removed.map((line) => `-${line}`),
        ...added.map((line) => `+${line}`),
      );
      lineOffset += added.length - removed.length;
    }
    return lines;
  });
}

function getDiffStyle(line: string): Style {
  if (/^(---|\+\+\+|@@) /.test(line)) return 'dim';
  return line.startsWith('-') ? 'red' : 'green';
}

export function renderDiffLines(edits: TextEdit[]): Line[] {
  return formatDiffLines(edits).map((text) => [{ text, styles: [getDiffStyle(text)] }]);
}
