import type { MaskedReport } from '../model/masked-report.ts';
import type { Finding, Report, Verdict } from '../model/report.ts';
import { computeVerdict, groupFindingsByTarget, isIgnoredBlocker, pickWorseVerdict } from '../model/verdict.ts';
import { escapeUnprintable } from '../util/text.ts';
import { formatFindingLocation, type ReportDirectories } from './locations.ts';
import { formatSeverity, formatTargetName, listFindingSentences, listFixSnippets } from './wording.ts';
import { escapeWorkflowCommands } from './workflow-commands.ts';

type Outcome = 'failure' | 'error' | 'skipped';

interface TestCase {
  id: string;
  name: string;
  verdict: Verdict;
  findings: Finding[];
}

interface JunitOptions {
  directories: ReportDirectories;
  failOn: 'error' | 'unknown' | 'warning';
}

/** Escapes `text` for XML, which cannot represent control characters, lone surrogates, U+FFFE or U+FFFF. */
function escapeXml(text: string): string {
  return escapeUnprintable(text)
    .replace(/[\p{Cs}\ufffe\uffff]/gu, '\ufffd')
    .replace(/[&<>"]/g, (character) => `&#${character.charCodeAt(0)};`);
}

/** Builds a test case for each target, and for anything else that has findings, such as a provider. */
function buildTestCases({ targets, findings, verdict, summary }: Report): TestCase[] {
  const byTarget = groupFindingsByTarget(findings);
  const byId = new Map(targets.map((target) => [target.id, target]));
  const cases = [...new Set([...byId.keys(), ...byTarget.keys()])].map((id) => {
    const [target, targetFindings = []] = [byId.get(id), byTarget.get(id)];
    const name = target ? formatTargetName(target) : id;
    return {
      id,
      name,
      verdict: pickWorseVerdict(target?.verdict ?? 'ok', computeVerdict(targetFindings)),
      findings: targetFindings,
    };
  });
  // CI servers treat a file without test cases as a broken run.
  return cases.length > 0 ? cases : [{ id: '', name: summary, verdict, findings: [] }];
}

function getOutcome({ verdict, findings }: TestCase, { failOn }: JunitOptions): Outcome | undefined {
  if (verdict === 'fail') return 'failure';
  if (verdict === 'unknown') return failOn === 'error' ? 'skipped' : 'error';
  if (failOn === 'warning' && findings.some(({ severity }) => severity === 'warning')) return 'failure';
  return findings.some(isIgnoredBlocker) ? 'skipped' : undefined;
}

function formatDetail({ id, findings }: TestCase, { directories }: JunitOptions): string {
  const blocks = findings.map((finding) => [
    [formatSeverity(finding), finding.code, finding.resource, formatFindingLocation(finding, directories)]
      .filter(Boolean)
      .join(' '),
    ...listFindingSentences(finding),
    // A shared fix can list every target, so its code is included only once.
    ...(finding.target === id ? listFixSnippets(finding).flatMap((snippet) => snippet.trimEnd().split('\n')) : []),
  ]);
  return blocks.map((lines) => lines.map(escapeXml).join('\n')).join('\n\n');
}

/** Finds the finding that explains `outcome`. A passing test case is skipped only because of an ignored blocker. */
function findCause({ verdict, findings }: TestCase, outcome: Outcome): Finding | undefined {
  return outcome === 'skipped' && verdict === 'ok' ? findings.find(isIgnoredBlocker) : findings[0];
}

function renderChildElements(testCase: TestCase, options: JunitOptions): string[] {
  const outcome = getOutcome(testCase, options);
  const detail = formatDetail(testCase, options);
  const output = detail ? [`<system-out>${detail}</system-out>`] : [];
  if (!outcome) return output;
  const cause = findCause(testCase, outcome);
  const message = escapeXml(cause ? `${formatSeverity(cause)}: ${cause.message}` : testCase.verdict);
  if (outcome === 'skipped') return [`<skipped message="${message}"/>`, ...output];
  return [
    `<${outcome} type="${escapeXml(cause?.code ?? testCase.verdict)}" message="${message}">${detail}</${outcome}>`,
  ];
}

function renderTestCase(testCase: TestCase, options: JunitOptions): string[] {
  return [
    `    <testcase classname="sshwhy" name="${escapeXml(testCase.name)}">`,
    ...renderChildElements(testCase, options).map((element) => `      ${element}`),
    '    </testcase>',
  ];
}

export function renderJunit(report: MaskedReport, options: JunitOptions): string {
  const cases = buildTestCases(report);
  const countOutcome = (outcome: Outcome): number =>
    cases.filter((testCase) => getOutcome(testCase, options) === outcome).length;
  const totals = `name="sshwhy" tests="${cases.length}" failures="${countOutcome('failure')}" errors="${countOutcome('error')}"`;
  const lines = [
    '<?xml version="1.0" encoding="UTF-8"?>',
    `<testsuites ${totals}>`,
    `  <testsuite ${totals} skipped="${countOutcome('skipped')}">`,
    ...cases.flatMap((testCase) => renderTestCase(testCase, options)),
    `    <system-out>${escapeXml(report.summary)}</system-out>`,
    '  </testsuite>',
    '</testsuites>',
  ];
  return escapeWorkflowCommands(`${lines.join('\n')}\n`, (hex) => `&#x${hex};`);
}
