import { Box } from 'ink';
import { type ReactNode, useMemo } from 'react';
import { readFindingPage } from '../../reporters/finding-pages.ts';
import { createSpan, indentLines, joinBlocks, type Line, renderCode, wrapText } from '../../reporters/line.ts';
import { Lines } from '../components/text.tsx';

/** Supports only the Markdown that the finding pages use: headings, paragraphs, lists and fenced code. */
function formatMarkdown(markdown: string, width: number): Line[] {
  const blocks = markdown.split(/^```.*$/m).flatMap((section, index) => {
    if (index % 2 === 1) return [indentLines(renderCode(section.replace(/^\n/, '')), 2)];
    const texts = section.trim().split(/\n{2,}/);
    return texts.filter(Boolean).map((paragraph) => formatParagraph(paragraph, width));
  });
  return joinBlocks(blocks);
}

function formatParagraph(paragraph: string, width: number): Line[] {
  if (paragraph.startsWith('#')) return [[createSpan(paragraph.replace(/^#+ /, ''), 'bold')]];
  return paragraph.split(/\n(?=- |\d+\. |\|)/).flatMap((item) => {
    const bullet = /^(- |\d+\. )/.exec(item)?.[0] ?? '';
    const text = item.slice(bullet.length).replace(/\s*\n\s*/g, ' ');
    return wrapText([createSpan(bullet)], text.replace(/\[([^\]]+)\]\([^)]+\)/g, '$1'), width);
  });
}

/** The documentation page of `findingCode`. */
export function FindingPage({ findingCode, width }: { findingCode: string; width: number }): ReactNode {
  const lines = useMemo(() => formatMarkdown(readFindingPage(findingCode) ?? '', width), [findingCode, width]);
  return (
    <Box flexDirection="column" marginBottom={1}>
      <Lines lines={lines} />
    </Box>
  );
}
