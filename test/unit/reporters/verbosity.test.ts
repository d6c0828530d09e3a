import { describe, expect, it } from 'vitest';
import type { Finding } from '../../../src/model/report.ts';
import { renderMarkdown } from '../../../src/reporters/markdown.ts';
import { renderText } from '../../../src/reporters/text.ts';
import { buildBlockedReport } from '../../support/sample-report.ts';

const BRIEF = { color: false };
const VERBOSE = { color: false, verbose: true };

function buildReportWithNote(overrides: Partial<Finding>) {
  const report = buildBlockedReport();
  const { target } = report.findings[0]!;
  report.findings.push({
    code: 'key-not-compared',
    severity: 'note',
    layer: 'auth',
    target,
    message: 'NOTE',
    ...overrides,
  });
  return report;
}

function buildReportWithPassingTargets(count: number) {
  const report = buildBlockedReport();
  for (let index = 0; index < count; index++)
    report.targets.push({ ...report.targets[0]!, id: `i-passing${index}`, name: undefined, verdict: 'ok' });
  return report;
}

describe('text without --verbose', () => {
  it('shows only the settings that a finding is about', () => {
    expect(renderText(buildBlockedReport(), BRIEF)).toMatch(/port +22 +the default/);
    expect(renderText(buildBlockedReport(), BRIEF)).not.toContain('AWS_REGION');
    expect(renderText(buildBlockedReport(), VERBOSE)).toMatch(/region +eu-west-1 +AWS_REGION/);
  });

  it('counts a note above the next step', () => {
    const report = buildReportWithNote({});
    expect(renderText(report, BRIEF)).not.toContain('NOTE');
    expect(renderText(report, BRIEF)).toMatch(/\nUse -v to show 1 note\.\nNext: .*\n$/);
    expect(renderText(report, VERBOSE)).toContain('NOTE');
    expect(renderText(report, VERBOSE)).not.toContain('Use -v');
  });

  it.each<Partial<Finding>>([
    { code: 'path-changed' },
    { code: 'other-way-open' },
    { ignored: { by: 'flag', was: 'error' } },
  ])('keeps the note %j', (overrides) => {
    expect(renderText(buildReportWithNote(overrides), BRIEF)).toContain('NOTE');
  });

  it.each([{ scanned: undefined }, { scanned: [{ region: 'eu-west-1' }] }])(
    'counts passing targets in %j',
    (fields) => {
      const report = { ...buildReportWithPassingTargets(2), ...fields };
      expect(renderText(report, BRIEF)).toMatch(/^FAIL .*web-1.*2 passing targets\.\nNext: /s);
      expect(renderText(report, BRIEF)).not.toContain('i-passing');
      expect(renderText(report, VERBOSE)).toContain('i-passing1');
    },
  );

  it.each([
    { fields: { severity: 'warning' }, expectedCount: 1 },
    { fields: { severity: 'warning', undecided: true }, expectedCount: 3 },
    { fields: { severity: 'error' }, expectedCount: 3 },
  ] as const)('prints $expectedCount of three findings with one code and $fields', ({ fields, expectedCount }) => {
    const report = buildBlockedReport();
    report.findings = [1, 2, 3].map((line) => ({
      ...report.findings[0]!,
      ...fields,
      location: { file: 'a.tf', line },
    }));
    const text = renderText(report, BRIEF);
    expect(text.match(/Fix \(/g)).toHaveLength(expectedCount);
    expect(/Similar: a\.tf:2 and a\.tf:3.*2 similar warnings/s.test(text)).toBe(expectedCount === 1);
    expect(renderText(report, VERBOSE).match(/Fix \(/g)).toHaveLength(3);
  });

  it('prints four lines for any number of passing targets', () => {
    const report = buildReportWithPassingTargets(500);
    const text = renderText({ ...report, verdict: 'ok', targets: report.targets.slice(1), findings: [] }, BRIEF);
    expect(text.trimEnd().split('\n')).toHaveLength(4);
  });
});

it('prints locations relative to the working directory, and does not change the report', () => {
  const report = buildBlockedReport();
  report.findings[0]!.location = { file: '../modules/network.tf', line: 41 };
  report.assumptions = [{ code: 'opaque', message: 'Opaque.', location: { file: 'boot.sh', line: 3 } }];
  const text = renderText(report, { ...BRIEF, configDirectory: `${process.cwd()}/infra/prod` });
  expect(text).toContain('  infra/modules/network.tf:41\n');
  expect(text).toContain('  - infra/prod/boot.sh:3: Opaque.\n');
  expect(report.findings[0]!.location.file).toBe('../modules/network.tf');
});

describe('assumptions', () => {
  const assumptions = Array.from({ length: 12 }, (_, index) => ({
    code: 'opaque',
    message: `Fact ${index} @team\x07`,
  }));
  const report = { ...buildBlockedReport(), assumptions };

  it('are limited to three in text, unless it is verbose', () => {
    expect(renderText(report, BRIEF)).toContain('  - Fact 2 @team\\x07\n  and 9 more');
    expect(renderText(report, VERBOSE)).toContain('Fact 11');
  });

  it('are limited to ten and escaped in Markdown', () => {
    expect(renderMarkdown(report, { configuration: '.', root: '.' })).toContain('Fact 9 `@team\\x07`\n- and 2 more');
  });

  it('have no heading if there are none', () => {
    expect(renderText(buildBlockedReport(), VERBOSE)).not.toContain('Assumptions');
  });
});
