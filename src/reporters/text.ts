import type { MaskedReport } from '../model/masked-report.ts';
import type { Finding, Report, Severity, TargetReport } from '../model/report.ts';
import { formatSourceLocation } from '../model/value-origin.ts';
import { isIgnoredBlocker } from '../model/verdict.ts';
import { formatList, formatQuantity, formatShortList } from '../util/text.ts';
import {
  listFindingTables,
  renderAssumptionLines,
  renderContextLines,
  renderFindingLines,
  renderFixCommandLines,
  renderFixLines,
  renderPathLines,
  renderTableLines,
  renderVerdictLines,
} from './blocks.ts';
import { renderFleetBlocks } from './fleet.ts';
import { renderVerdictLabel, STATUS_LABELS } from './labels.ts';
import {
  createSpacer,
  createSpan,
  formatLine,
  indentLines,
  joinBlocks,
  type Line,
  measureLine,
  wrapText,
} from './line.ts';
import { rebaseLocations } from './locations.ts';
import { filterRelevantSettings, groupSimilarWarnings, omitDetails } from './verbosity.ts';
import { formatTargetName, VERDICTS_BY_SEVERITY } from './wording.ts';

/** Beyond this many, targets are counted instead of listed, so that the findings stay on the screen. */
const MAX_TARGETS_NAMED = 8;
const MAX_ASSUMPTIONS_LISTED = 3;

interface TextOptions {
  color: boolean;
  /** The wrap width. If absent, nothing is wrapped, so that a message in a log stays one searchable line. */
  width?: number;
  /** Formats the output for a screen reader. */
  plain?: boolean;
  /** Adds every setting with its origin, the passing targets and the notes. */
  verbose?: boolean;
  /** The directory that the report's locations are relative to. If set, they are printed relative to the working one. */
  configDirectory?: string;
  /** Replaces the next step that the findings imply. */
  nextCommand?: string;
}

interface Layout {
  width: number;
  verbose: boolean;
  /** The warnings that are only listed by location, under the first warning of their code. */
  similarWarnings: Map<Finding, Finding[]>;
  /** The command that the footer shows. */
  nextCommand?: string;
}

/** Renders `maskedReport` as text: the verdict first and the next step last, with a final newline. */
export function renderText(maskedReport: MaskedReport, options: TextOptions): string {
  const { verbose = false, configDirectory } = options;
  const fullReport = configDirectory === undefined ? maskedReport : rebaseLocations(maskedReport, configDirectory);
  const report = verbose ? fullReport : omitDetails(fullReport);
  const layout: Layout = {
    width: options.width || Number.POSITIVE_INFINITY,
    verbose,
    similarWarnings: verbose ? new Map() : groupSimilarWarnings(fullReport),
    nextCommand: options.nextCommand ?? findNextCommand(report),
  };
  return joinBlocks([
    renderVerdictLines(report, layout.width),
    ...(report.scanned ? renderFleetBlocks(report, layout.width) : renderTargets(report, fullReport, layout)),
    renderAssumptionLines(report.assumptions, layout.width, verbose ? undefined : MAX_ASSUMPTIONS_LISTED),
    [...renderOmissionLines(report, fullReport, layout.width), ...renderFooter(report, layout)],
  ])
    .map((line) => `${formatLine(options.plain ? toScreenReaderLine(line) : line, options.color).trimEnd()}\n`)
    .join('');
}

/** Counts the targets and findings of `fullReport` that `report` omits. */
function renderOmissionLines(report: Report, fullReport: Report, width: number): Line[] {
  const targetCount = fullReport.targets.length - report.targets.length;
  const countOmitted = (severity: Severity): number => {
    const hasSeverity = (finding: Finding): boolean => finding.severity === severity;
    return fullReport.findings.filter(hasSeverity).length - report.findings.filter(hasSeverity).length;
  };
  const [warningCount, noteCount] = [countOmitted('warning'), countOmitted('note')];
  const omissions = [
    ...(warningCount > 0 ? [formatQuantity(warningCount, 'similar warning')] : []),
    ...(targetCount > 0 ? [formatQuantity(targetCount, 'passing target')] : []),
    ...(noteCount > 0 ? [formatQuantity(noteCount, 'note')] : []),
  ];
  return omissions.length > 0 ? wrapText([], `Use -v to show ${formatList(omissions)}.`, width, 'dim') : [];
}

function renderTargets(report: Report, fullReport: Report, layout: Layout): Line[][] {
  const [firstTarget] = report.targets;
  if (firstTarget && !report.configurations && fullReport.targets.length === 1)
    return renderSingleTarget(report, firstTarget, layout);
  const { sections, remainingTargets } = groupIntoSections(report);
  // A finding already names or counts its other targets.
  const reportedIds = new Set(layout.verbose ? [] : report.findings.flatMap(({ otherTargets = [] }) => otherTargets));
  return [
    ...sections.flatMap((section) => renderSection(section, layout)),
    renderRemainingTargets(
      remainingTargets.filter(({ id }) => !reportedIds.has(id)),
      layout.width,
    ),
  ];
}

function formatNames(ids: string[]): string {
  return ids.length <= MAX_TARGETS_NAMED ? formatList(ids) : formatShortList(ids);
}

function renderSettings({ context }: TargetReport, findings: Finding[], { width, verbose }: Layout): Line[] {
  return indentLines(renderContextLines(verbose ? context : filterRelevantSettings(context, findings), width - 2), 2);
}

function renderSingleTarget({ findings }: Report, target: TargetReport, layout: Layout): Line[][] {
  return [
    [[createSpan(formatTargetName(target), 'bold')], ...renderSettings(target, findings, layout)],
    indentLines(renderPathLines(target.path, layout.width - 2), 2),
    ...renderFindings(findings, target, layout),
  ];
}

function renderSection({ id, target, findings }: Section, layout: Layout): Line[][] {
  if (!target)
    return [[[createSpan('── ', 'dim'), createSpan(id, 'bold')]], ...renderFindings(findings, target, layout)];
  return [
    [renderTargetHeading(target), ...renderSettings(target, findings, layout)],
    layout.verbose ? indentLines(renderPathLines(target.path, layout.width - 2), 2) : [],
    ...renderFindings(findings, target, layout),
  ];
}

function renderRemainingTargets(remainingTargets: TargetReport[], width: number): Line[] {
  if (remainingTargets.length <= MAX_TARGETS_NAMED) return remainingTargets.map(renderTargetHeading);
  return VERDICTS_BY_SEVERITY.flatMap((verdict) => {
    const names = remainingTargets.filter((target) => target.verdict === verdict).map(formatTargetName);
    const prefix = [
      createSpan('── ', 'dim'),
      createSpan(formatQuantity(names.length, 'target'), 'bold'),
      createSpacer(2),
      renderVerdictLabel(verdict),
      createSpacer(2),
    ];
    return names.length > 0 ? wrapText(prefix, formatNames(names), width) : [];
  });
}

function renderTargetHeading(target: TargetReport): Line {
  return [
    createSpan('── ', 'dim'),
    createSpan(formatTargetName(target), 'bold'),
    createSpacer(2),
    renderVerdictLabel(target.verdict),
  ];
}

/** Lists the other targets of a finding, unless there are too many: its message already counts them. */
function renderOtherTargets({ otherTargets }: Finding, width: number): Line[] {
  if (!otherTargets || otherTargets.length > MAX_TARGETS_NAMED) return [];
  return wrapText([createSpacer(2), createSpan('Also:', 'dim'), createSpacer(1)], formatList(otherTargets), width);
}

function renderSimilarWarnings(warnings: Finding[], width: number): Line[] {
  if (warnings.length === 0) return [];
  const references = warnings.map(({ location, target }) => (location ? formatSourceLocation(location) : target));
  const prefix = [createSpacer(2), createSpan('Similar:', 'dim'), createSpacer(1)];
  return wrapText(prefix, formatShortList([...new Set(references)]), width);
}

function renderFindings(
  findings: Finding[],
  target: TargetReport | undefined,
  { width, verbose, similarWarnings, nextCommand }: Layout,
): Line[][] {
  return findings.flatMap((finding) => {
    const hasTables = verbose ? finding.severity !== 'note' : finding.severity === 'error';
    const tables = hasTables ? listFindingTables(target?.path ?? [], finding, findings) : [];
    const blocks = [
      [
        ...renderFindingLines(finding, width),
        ...renderOtherTargets(finding, width),
        ...renderSimilarWarnings(similarWarnings.get(finding) ?? [], width),
      ],
      ...tables.map((table) => indentLines(renderTableLines(table), 2)),
      [...renderFixLines(finding, width), ...renderFixCommandLines(finding, nextCommand)],
    ];
    return tables.length > 0 ? blocks : [blocks.flat()];
  });
}

/** Renders the next step as the last line. The `explain` hint goes above it if both do not fit in `width`. */
function renderFooter(report: Report, { width, nextCommand }: Layout): Line[] {
  const { instruction, relatedFinding } = chooseNextStep(report, nextCommand);
  const instructionSpan = createSpan(instruction, 'bold');
  if (!relatedFinding) return [[instructionSpan]];
  const explainSpan = createSpan(`More: sshwhy explain ${relatedFinding.code}`);
  const combinedLine = [instructionSpan, createSpacer(1), explainSpan];
  // A command ends its line, so that it can be copied.
  return measureLine(combinedLine) <= width && !nextCommand ? [combinedLine] : [[explainSpan], [instructionSpan]];
}

/**
 * Returns the command that takes another open path, the one that finds the root cause inside the host, or the one
 * `sshwhy fix` command that resolves every error.
 */
function findNextCommand({ findings, scanned, targets }: Report): string | undefined {
  if (scanned) return undefined;
  const openPathNote = findings.find(({ code }) => code === 'other-way-open');
  if (openPathNote) return targets.length === 1 ? openPathNote.connectCommand : undefined;
  if (findings[0]?.severity === 'error' && findings[0].inspectCommand) return findings[0].inspectCommand;
  const commands = new Set(findings.filter(({ severity }) => severity === 'error').map(({ fix }) => fix?.applyCommand));
  return commands.size === 1 ? [...commands][0] : undefined;
}

function chooseNextStep(report: Report, nextCommand?: string): { instruction: string; relatedFinding?: Finding } {
  const { findings, verdict, targets } = report;
  const errors = findings.filter(({ severity, byDesign, fix }) => severity === 'error' && (fix || !byDesign));
  const undecidedFinding = findings.find((finding) => finding.undecided);
  const warning = findings.find(({ severity }) => severity === 'warning');
  if (nextCommand) return { instruction: `Next: ${nextCommand}`, relatedFinding: errors[0] ?? undecidedFinding };
  if (errors[0]) {
    const action = errors.every(({ fix }) => fix)
      ? `apply ${errors.length === 1 ? 'the fix' : `the ${errors.length} fixes`}`
      : `resolve ${errors.length === 1 ? 'the error' : `the ${errors.length} errors`}`;
    const hasAlternativePath = targets.length === 1 && findings.some(({ code }) => code === 'other-way-open');
    const instructionText = hasAlternativePath
      ? `connect by the open path above${errors[0].byDesign ? '' : `, or ${action}`}`
      : `${action}, then run again`;
    return { instruction: `Next: ${instructionText}.`, relatedFinding: errors[0] };
  }
  if (undecidedFinding)
    return {
      instruction: 'Next: provide the missing input or resolve the cause described above, then run again.',
      relatedFinding: undecidedFinding,
    };
  if (warning) return { instruction: 'Next: no errors were found, but review the warnings.', relatedFinding: warning };
  const ignoredFinding = findings.find(isIgnoredBlocker);
  if (ignoredFinding)
    return { instruction: 'Next: confirm that the ignored findings do not apply.', relatedFinding: ignoredFinding };
  return { instruction: verdict === 'ok' ? 'Nothing to fix.' : 'Next: run again.' };
}

interface Section {
  id: string;
  /** Absent for findings about a whole configuration. */
  target?: TargetReport;
  findings: Finding[];
}

/** Groups the findings by target, in order, so the root cause stays first. `remainingTargets` have no findings. */
function groupIntoSections(report: Report): { sections: Section[]; remainingTargets: TargetReport[] } {
  const targets = new Map(report.targets.map((target) => [target.id, target]));
  const findingsByTargetId = Map.groupBy(report.findings, ({ target }) => target);
  return {
    sections: [...findingsByTargetId].map(([id, findings]) => ({ id, target: targets.get(id), findings })),
    remainingTargets: report.targets.filter(({ id }) => !findingsByTargetId.has(id)),
  };
}

/** Replaces the symbols in `line` with words and removes decoration. Code is unchanged, so that it can be pasted. */
function toScreenReaderLine(line: Line): Line {
  return line.map((lineSpan) => {
    const { text, styles } = lineSpan;
    const status = Object.values(STATUS_LABELS).find(({ mark, style }) => mark === text && styles.includes(style));
    if (status) return createSpan(`${status.meaning}:`);
    if (styles.includes('cyan')) return lineSpan;
    const row = styles.includes('bold') ? text.replace(/^> /, 'deciding: ') : text;
    return createSpan(row.replace(/^── $/, '').replaceAll(' → ', ' to ').replaceAll(' · ', '; '));
  });
}
