import { readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import Ajv from 'ajv-draft-04';
import addFormats from 'ajv-formats';
import * as fc from 'fast-check';
import { marked } from 'marked';
import { SaxesParser } from 'saxes';
import { describe, expect, test } from 'vitest';
import { maskReport } from '../../../src/actions/pipeline/mask.ts';
import { sanitizeFix } from '../../../src/engine/fix/sanitize.ts';
import { applyIgnores } from '../../../src/engine/ignore/index.ts';
import type { Report } from '../../../src/model/report.ts';
import { renderAnnotations } from '../../../src/reporters/annotations.ts';
import { renderJson } from '../../../src/reporters/json.ts';
import { renderJunit } from '../../../src/reporters/junit.ts';
import { findRepositoryRoot } from '../../../src/reporters/locations.ts';
import { renderMarkdown } from '../../../src/reporters/markdown.ts';
import { renderSarif } from '../../../src/reporters/sarif.ts';
import { renderText } from '../../../src/reporters/text.ts';
import { escapeWorkflowCommands } from '../../../src/reporters/workflow-commands.ts';
import { FINDING_CODES } from '../../../src/rules/index.ts';
import { buildBlockedReport, buildControlSequenceReport, FIX_COMMAND } from '../../support/sample-report.ts';
import { createDirectoryWithFiles } from '../../support/terraform.ts';

const directories = { configuration: 'my infra', root: '.' };
const readFindingPage = (code: string) => readFileSync(`docs/findings/${code}.md`, 'utf8');
const buildIgnoredReport = () => applyIgnores(FINDING_CODES, buildBlockedReport(), { codes: ['nacl-blocks-return'] });
const emptyReport: Report = {
  schemaVersion: 1,
  verdict: 'Nothing to check.',
  summary: 'Nothing to judge.',
  targets: [],
  findings: [],
  assumptions: [],
};

function buildLocatedReport(file: string, line = 41) {
  const report = buildBlockedReport();
  report.findings[0]!.location = { file, line };
  return report;
}

function buildReportWithText(text: string) {
  const report = buildLocatedReport(`${text}.tf`);
  report.summary = text;
  report.targets[0]!.name = text;
  const fix = { summary: text, commands: [text], terraform: `${text}\n${text}`, impact: text, verified: false };
  Object.assign(report.findings[0]!, { message: text, resource: text, fix });
  return report;
}

const SPECIAL_TOKENS = [
  ...'` `` ``` ~~~ <img> </testcase> ]]> &amp; " \\ | * _ # [a](b) ![a](b) @octocat #1 GH-1 www.a.example'.split(' '),
  ...'http://a.example a@b.example :x: ::error:: ##[error] $a$ 1. - > word , . % {0}'.split(' '),
  ...[' ', ' ', ' ', '\n', '\r', '\0', '\x1b', '\ud800', '\uffff', '\u00a0', '\u0085'],
];
/** Calls `assertReport` with reports whose text fields are random sequences of `SPECIAL_TOKENS`. */
async function checkWithSpecialText(assertReport: (report: Report) => void) {
  const textArbitrary = fc.array(fc.constantFrom(...SPECIAL_TOKENS), { maxLength: 8 }).map((tokens) => tokens.join(''));
  await fc.assert(
    fc.property(textArbitrary, (text) => void assertReport(buildReportWithText(text))),
    { seed: 7, numRuns: 400 },
  );
}

describe('sarif', () => {
  const ajv = new Ajv.default({ strict: false, unicodeRegExp: false });
  addFormats.default(ajv);
  const validate = ajv.compile(
    createRequire(import.meta.url)('@microsoft/jest-sarif/lib/schemas/sarif-2.1.0-rtm.5.json'),
  );
  const renderSarifRun = (report: Report) => JSON.parse(renderSarif(report, directories, readFindingPage)).runs[0];

  test('follows the official schema', () => {
    for (const report of [
      emptyReport,
      buildBlockedReport(),
      buildIgnoredReport(),
      buildLocatedReport('é #1.tf'),
      buildLocatedReport('../../a.tf'),
      buildControlSequenceReport(),
    ]) {
      validate(JSON.parse(renderSarif(report, directories, () => readFindingPage('nacl-blocks-return'))));
      expect(validate.errors).toBeNull();
    }
    expect(validate({ version: '2.1.0', runs: [{}] })).toBe(false);
  });

  test('uses paths relative to the root directory, and logical locations for findings without a file', () => {
    const getLocation = (report: Report) => renderSarifRun(report).results[0].locations[0];
    expect(getLocation(buildLocatedReport('a#.tf')).physicalLocation).toEqual({
      artifactLocation: { uri: 'my%20infra/a%23.tf', uriBaseId: '%SRCROOT%' },
      region: { startLine: 41 },
    });
    expect(getLocation(buildLocatedReport('../../a.tf')).physicalLocation.artifactLocation.uri).toMatch(
      /^file:\/\/\/(?!.*\.\.)/,
    );
    expect(getLocation(buildLocatedReport('stdin')).physicalLocation).toBeUndefined();
    expect(getLocation(buildBlockedReport()).logicalLocations[0].fullyQualifiedName).toBe('acl-0c3');
  });

  test('a fingerprint does not depend on the line, and differs between duplicate findings', () => {
    const listFingerprints = (report: Report) =>
      renderSarifRun(report).results.map((result: any) => result.partialFingerprints);
    const duplicates = buildLocatedReport('a.tf', 90);
    duplicates.findings.push(duplicates.findings[0]!);
    expect(listFingerprints(duplicates)[0]).toEqual(listFingerprints(buildLocatedReport('a.tf'))[0]);
    expect(listFingerprints(duplicates)[1]).not.toEqual(listFingerprints(duplicates)[0]);
  });

  test('includes help text and suppressions', () => {
    const { tool, results } = renderSarifRun(buildIgnoredReport());
    expect(tool.driver.rules[0].help.markdown).toBe(readFindingPage('nacl-blocks-return'));
    expect(results[0]).toMatchObject({ level: 'note', suppressions: [{ kind: 'external' }] });
  });
});

describe('junit', () => {
  function listElementNames(report: Report, failOn: 'error' | 'unknown' | 'warning' = 'unknown') {
    const names: string[] = [];
    const parser = new SaxesParser();
    parser.on('opentag', ({ name }) => void names.push(name));
    parser.write(renderJunit(report, { directories, failOn })).close();
    return names.filter((name) => !/^(testsuite|system-out)/.test(name));
  }

  test('does not report an unknown or ignored result as passed', () => {
    const unknownReport = buildBlockedReport();
    unknownReport.targets[0]!.verdict = 'unknown';
    Object.assign(unknownReport.findings[0]!, { severity: 'warning', undecided: true });
    expect(listElementNames(buildBlockedReport())).toEqual(['testcase', 'failure']);
    expect(listElementNames(unknownReport)).toEqual(['testcase', 'error']);
    expect(listElementNames(unknownReport, 'error')).toEqual(['testcase', 'skipped']);
    expect(listElementNames(buildIgnoredReport())).toEqual(['testcase', 'skipped']);
    expect(listElementNames(emptyReport)).toEqual(['testcase']);
  });

  test('reports a finding without a target as its own failed test case', () => {
    expect(listElementNames({ ...buildBlockedReport(), targets: [] })).toEqual(['testcase', 'failure']);
  });

  test('is well-formed XML for any text', async () => {
    await checkWithSpecialText((report) => expect(listElementNames(report)).toEqual(['testcase', 'failure']));
  });
});

describe('markdown', () => {
  test('includes the verdict, the location and the fix', () => {
    const text = renderMarkdown(buildLocatedReport('a.tf'), directories);
    expect(text).toContain('**FAIL**: The network ACL drops the replies to `203.0.113.7`.');
    expect(text).toContain('`my infra/a.tf:41`');
    expect(text).toContain(`\`\`\`sh\n${FIX_COMMAND}\n\`\`\``);
  });

  test('escapes markup, mentions and links in any text', async () => {
    await checkWithSpecialText((report) => {
      const html = marked.parse(`${renderMarkdown(report, directories)}\nEND`, { async: false });
      const outsideCode = html.replace(/<code[^>]*>.*?<\/code>/gs, '').replace(/&(quot|#39);/g, '');
      expect(outsideCode.replace(/<\/?(h2|h3|p|strong|ul|li|pre)>/g, '')).not.toMatch(/[<@#`$]|GH-1|:x:|www\./);
      expect(html.match(/<h\d>/g)).toEqual(['<h2>', '<h3>']);
      expect(html).toMatch(/<p>END<\/p>\n$/);
    });
  });

  test('stays within the size limit of a GitHub comment', () => {
    const report = buildBlockedReport();
    const text = renderMarkdown({ ...report, findings: Array(2000).fill(report.findings[0]) }, directories);
    expect(text.length).toBeLessThan(65_536);
    expect(text).toMatch(/Omitted for length: \d+ findings/);
  });
});

describe('workflow commands', () => {
  test('an annotation is one escaped line', () => {
    const report = buildLocatedReport('a,b:c.tf');
    Object.assign(report.findings[0]!, { message: '100%\n::add-mask::x', fix: undefined });
    expect(renderAnnotations(report, directories)).toBe(
      '::error file=my infra/a%2Cb%3Ac.tf,line=41,title=sshwhy nacl-blocks-return%3A i-0abc123def4567890::100%25\\x0a::add-mask::x\n',
    );
    expect(renderAnnotations(buildIgnoredReport(), directories)).toBe('');
  });

  test('no output format allows text to inject a workflow command', async () => {
    await checkWithSpecialText((report) => {
      const outputs = [
        renderText(report, { color: false }),
        renderText(report, { color: false, width: 20 }),
        renderJson(report),
        renderJunit(report, { directories, failOn: 'unknown' }),
        renderMarkdown(report, directories),
      ];
      for (const output of outputs) expect(output).not.toMatch(/^\s*::error::|##\[error/m);
      expect(JSON.parse(renderJson(report))).toEqual(report);
    });
  });

  test.each(['  ::/0  allow  ::/0', '::1 and ::2', 'echo ${name##[a-z]}'])('does not escape %s', (text) => {
    expect(escapeWorkflowCommands(text)).toBe(text);
  });
});

test("annotations list errors first, and count the findings over the runner's limit", () => {
  const report = buildBlockedReport();
  const [error] = report.findings;
  report.findings = [...Array(12).fill({ ...error, severity: 'warning' }), error];
  const lines = renderAnnotations(report, directories).trimEnd().split('\n');
  expect(lines.map((line) => line.split(' ')[0])).toEqual(['::error', ...Array(10).fill('::warning'), '::notice']);
  expect(lines.at(-1)).toContain('2 more findings');
});

test('findRepositoryRoot falls back to the working directory outside a repository', () => {
  const repositoryRoot = createDirectoryWithFiles({ '.git': 'gitdir: elsewhere', 'infra/prod/main.tf': '' });
  expect(findRepositoryRoot(join(repositoryRoot, 'infra/prod'))).toBe(repositoryRoot);
  expect(findRepositoryRoot(createDirectoryWithFiles({}))).toBe('.');
});

describe('a huge value', () => {
  const hugeText = 'a😀 '.repeat(100_000);
  const report = buildBlockedReport();
  report.targets[0]!.context.host = { value: hugeText, origin: 'main.tf' };
  report.findings[0]!.message = `The host ${hugeText} is no address.`;

  test('is truncated in the middle, in JSON and in text', () => {
    for (const text of [renderJson(maskReport(report, {})), renderText(report, { color: false })]) {
      expect(text.length).toBeLessThan(10_000);
      expect(text).toMatch(/The host a😀 .* … .* is no address\./);
      expect(text).not.toMatch(/\p{Cs}|\\ud/u);
    }
  });

  test('is never truncated in the code of a fix; oversized code is omitted instead', () => {
    const fix = { summary: 'Connect.', commands: [`ssh ${'a'.repeat(5000)}`], verified: false };
    const findings = [{ ...report.findings[0]!, fix: sanitizeFix(fix) }];
    expect(renderText(maskReport({ ...report, findings }, {}), { color: false })).toContain(fix.commands[0]);
    expect(sanitizeFix({ ...fix, terraform: hugeText })).toMatchObject({ commands: [], terraform: undefined });
  });
});
