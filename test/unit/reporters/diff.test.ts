import { expect, test } from 'vitest';
import { renderFixLines } from '../../../src/reporters/blocks.ts';
import { formatDiffLines } from '../../../src/reporters/diff.ts';
import { formatLine } from '../../../src/reporters/line.ts';
import { renderMarkdown } from '../../../src/reporters/markdown.ts';
import { buildVariable, LIST_GROUP } from '../../support/origin-cases.ts';
import { runPreflight } from '../../support/preflight.ts';

test('formats a replacement and an insertion in line order, without CR or control characters', () => {
  const lines = formatDiffLines([
    { file: 'a\n.tf', startLine: 9, endLine: 8, original: '', replacement: '\r\nc = 1\r\n' },
    { file: 'a\n.tf', startLine: 2, endLine: 2, original: 'a = []\r\n', replacement: 'a = [\r\n\u001b]\r\n' },
  ]);
  expect(lines.join('')).not.toMatch(/\p{Cc}/u);
  expect(lines.slice(2)).toEqual([
    '@@ -2 +2,2 @@',
    '-a = []',
    '+a = [',
    expect.stringMatching(/^\+.+\]$/),
    '@@ -8,0 +10,2 @@',
    '+',
    '+c = 1',
  ]);
});

test('the terminal and Markdown reports show the edits instead of the Terraform snippet', async () => {
  const report = await runPreflight(buildVariable('cidrs', 'default = []') + LIST_GROUP);
  const hunk = ['@@ -2 +2 @@', '-  default = []', '+  default = ["203.0.113.7/32"]'];
  const lines = renderFixLines(report.findings[0]!, 120).map((line) => formatLine(line, false).trimStart());
  expect(lines.slice(1)).toEqual(['--- main.tf', '+++ main.tf', ...hunk]);
  expect(renderMarkdown(report, { configuration: 'infra', root: '.' })).toContain(
    ['```diff', '--- infra/main.tf', '+++ infra/main.tf', ...hunk, '```'].join('\n'),
  );
});
