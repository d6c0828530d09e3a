import type { SourceLocation } from '../../model/network.ts';
import type { OutlineRow } from '../../model/preflight.ts';
import { createSpan, type Line } from '../../reporters/line.ts';

/** Enough to identify the block, while the fix stays visible in 24 rows. */
const CONTEXT_ROWS = 2;

/** Formats the row of `outline` that contains `location`, with its neighbors in the same top-level block. */
export function formatExcerpt(outline: OutlineRow[], { file, line }: SourceLocation): Line[] {
  const rows = outline.filter(({ location }) => location.file === file);
  const matchIndex = rows.findIndex(({ location, lastLine }) => location.line <= line && line <= lastLine);
  if (matchIndex === -1) return [];
  const blockStart = rows.findLastIndex(({ depth }, index) => depth === 0 && index <= matchIndex);
  const blockEnd = rows.findIndex(({ depth }, index) => depth === 0 && index > matchIndex);
  const visibleRows = rows.slice(
    Math.max(0, blockStart, matchIndex - CONTEXT_ROWS),
    Math.min(matchIndex + CONTEXT_ROWS + 1, blockEnd === -1 ? rows.length : blockEnd),
  );
  const gutterWidth = String(visibleRows.at(-1)?.location.line).length;
  return visibleRows.map((row) => {
    const gutter = `${String(row.location.line).padStart(gutterWidth)} │ `;
    const code = '  '.repeat(row.depth) + row.text;
    return row === rows[matchIndex]
      ? [createSpan(`> ${gutter}${code}`, 'bold')]
      : [createSpan(`  ${gutter}`, 'dim'), createSpan(code)];
  });
}
