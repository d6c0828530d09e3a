import type { MaskedReport } from '../model/masked-report.ts';
import type { Assumption, Finding, TargetReport } from '../model/report.ts';
import { escapeUnprintable, formatQuantity, splitPrintableLines } from '../util/text.ts';
import { formatDiffLines } from './diff.ts';
import { formatFindingLocation, type ReportDirectories, rebaseEdits } from './locations.ts';
import {
  formatFixStatus,
  formatSeverity,
  formatTargetName,
  listFixCommandBlocks,
  listFixSnippets,
  VERDICTS_BY_SEVERITY,
} from './wording.ts';
import { escapeWorkflowCommands } from './workflow-commands.ts';

/** A GitHub comment is limited to 65,536 characters. This leaves room for the heading and the target list. */
const MAX_FINDINGS_LENGTH = 45_000;
/** Further targets are only counted, to keep the comment readable. */
const MAX_TARGETS_LISTED = 30;
const MAX_ASSUMPTIONS_LISTED = 10;

/** Matches text in backticks, or else a word, each with its trailing punctuation. */
const WORD = /`([^`]+)`([.,;:!?]?)(?= |$)|([^ ]+?)([.,;:?]?)(?= |$)/g;
/** Excludes `GH-1`, which GitHub links to an issue. */
const PLAIN_WORD = /^(?!.*gh-\d)[("']{0,2}[\p{L}\p{N}]+(?:['-][\p{L}\p{N}]+)*[.,]?[)"']{0,2}$/iu;

function createFence(text: string, minLength: number): string {
  const longestRun = (text.match(/`+/g) ?? []).reduce((maxLength, run) => Math.max(maxLength, run.length), 0);
  return '`'.repeat(Math.max(minLength, longestRun + 1));
}

function formatInlineCode(text: string): string {
  const fence = createFence(text, 1);
  const padding = text.includes('`') ? ' ' : '';
  return `${fence}${padding}${escapeUnprintable(text) || ' '}${padding}${fence}`;
}

/** Formats all but plain words as code, because on GitHub a backslash does not prevent mentions or autolinks. */
function escapeMarkdown(text: string): string {
  return escapeUnprintable(text).replace(
    WORD,
    (match, codeText?: string, codeSuffix?: string, word = '', wordSuffix = '') => {
      if (codeText !== undefined) return `${formatInlineCode(codeText)}${codeSuffix}`;
      return PLAIN_WORD.test(word) ? match : `${formatInlineCode(word)}${wordSuffix}`;
    },
  );
}

function formatCodeBlock(text: string, language: string): string {
  const fence = createFence(text, 3);
  return [`${fence}${language}`, ...splitPrintableLines(text.trimEnd()), fence].join('\n');
}

function renderFinding(finding: Finding, directories: ReportDirectories): string {
  const { target, otherTargets, resource, message, fix } = finding;
  const references = [...new Set([target, resource, formatFindingLocation(finding, directories)])].flatMap(
    (reference) => (reference ? formatInlineCode(reference) : []),
  );
  if (otherTargets) references[0] += ` and ${formatQuantity(otherTargets.length, 'other')}`;
  return [
    `### ${formatSeverity(finding)}: ${formatInlineCode(finding.code)}`,
    `${references.join(' · ')}: ${escapeMarkdown(message)}`,
    fix && `**Fix** (${formatFixStatus(fix)}): ${escapeMarkdown(fix.summary)}`,
    fix?.impact && `**Impact:** ${escapeMarkdown(fix.impact)}`,
    listFixSnippets(finding)
      .map((snippet, index) =>
        index === 0 && fix?.edits
          ? formatCodeBlock(formatDiffLines(rebaseEdits(fix.edits, directories)).join('\n'), 'diff')
          : formatCodeBlock(snippet, snippet === fix?.terraform ? 'hcl' : 'sh'),
      )
      .join('\n\nor:\n\n'),
    ...listFixCommandBlocks(fix).map(({ title, code }) => `${title}:\n\n${formatCodeBlock(code, 'sh')}`),
  ]
    .filter(Boolean)
    .join('\n\n');
}

function renderFindings(findings: Finding[], directories: ReportDirectories): string[] {
  const blocks: string[] = [];
  let length = 0;
  for (const finding of findings) {
    const block = renderFinding(finding, directories);
    length += block.length;
    if (length > MAX_FINDINGS_LENGTH) {
      return [
        ...blocks,
        `Omitted for length: ${formatQuantity(findings.length - blocks.length, 'finding')}. Use \`--json\` for the full list.`,
      ];
    }
    blocks.push(block);
  }
  return blocks;
}

function renderTargetList(targets: TargetReport[]): string {
  const rows = VERDICTS_BY_SEVERITY.flatMap((verdict) => targets.filter((target) => target.verdict === verdict))
    .slice(0, MAX_TARGETS_LISTED)
    .map((target) => `- **${target.verdict.toUpperCase()}** ${formatInlineCode(formatTargetName(target))}`);
  const omittedCount = targets.length - rows.length;
  return [...rows, ...(omittedCount > 0 ? [`- and ${omittedCount} more`] : [])].join('\n');
}

function renderAssumptions(assumptions: Assumption[], directories: ReportDirectories): string[] {
  if (assumptions.length === 0) return [];
  const rows = assumptions.slice(0, MAX_ASSUMPTIONS_LISTED).map((assumption) => {
    const reference = formatFindingLocation(assumption, directories) ?? assumption.target;
    return `- ${reference ? formatInlineCode(reference) : 'All targets'}: ${escapeMarkdown(assumption.message)}`;
  });
  const omittedCount = assumptions.length - rows.length;
  return ['### Assumptions', [...rows, ...(omittedCount > 0 ? [`- and ${omittedCount} more`] : [])].join('\n')];
}

/** Renders Markdown for a pull request or job summary. Text from the report never starts a line, except in a fence. */
export function renderMarkdown(
  { verdict, summary, targets, findings, assumptions }: MaskedReport,
  directories: ReportDirectories,
): string {
  const blocks = [
    '## sshwhy',
    `**${verdict.toUpperCase()}**: ${escapeMarkdown(summary)}`,
    renderTargetList(targets),
    ...renderFindings(findings, directories),
    ...renderAssumptions(assumptions, directories),
  ];
  return escapeWorkflowCommands(`${blocks.filter(Boolean).join('\n\n')}\n`);
}
