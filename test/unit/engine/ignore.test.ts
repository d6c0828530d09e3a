import { expect, test } from 'vitest';
import { applyIgnores } from '../../../src/engine/ignore/index.ts';
import { renderText } from '../../../src/reporters/text.ts';
import { FINDING_CODES } from '../../../src/rules/index.ts';
import { buildBlockedReport } from '../../support/sample-report.ts';

const IGNORED_CODES = ['nacl-blocks-return'];

test.each([
  { was: 'error', overrides: {} },
  { was: 'undecided', overrides: { severity: 'warning', undecided: true } },
])('passes with a caveat when the only $was finding is ignored', ({ was, overrides }) => {
  const report = buildBlockedReport();
  Object.assign(report.findings[0]!, overrides);
  const original = structuredClone(report);
  const result = applyIgnores(FINDING_CODES, report, { codes: IGNORED_CODES });
  expect(report).toEqual(original);
  expect(result).toMatchObject({
    verdict: 'ok',
    targets: [{ verdict: 'ok', symptom: 'timeout' }],
    findings: [{ severity: 'note', ignored: { by: 'flag', was } }],
  });
  expect(result.findings[0]?.undecided).toBeUndefined();
  expect(result.summary).toContain('the connection may still fail');
  expect(renderText(result, { color: false })).not.toContain('Nothing to fix');
  expect(applyIgnores(FINDING_CODES, result, { codes: IGNORED_CODES })).toEqual(result);
});

test('makes the next blocker the root cause of its own targets only', () => {
  const report = buildBlockedReport();
  const [target, firstFinding] = [report.targets[0]!, report.findings[0]!];
  report.targets.push({ ...target, id: 'second' }, { ...target, id: 'third' });
  firstFinding.otherTargets = ['second', 'third'];
  report.findings.push({
    ...firstFinding,
    code: 'host-empty',
    otherTargets: ['third'],
    message: 'No host. So it stops.',
  });
  const result = applyIgnores(FINDING_CODES, report, { codes: IGNORED_CODES });
  expect(result.summary).toBe('No host. 1 finding is ignored.');
  expect(result.targets.map(({ verdict }) => verdict)).toEqual(['fail', 'ok', 'fail']);
  expect(result.findings.map(({ code }) => code)).toEqual(['host-empty', 'nacl-blocks-return']);
});

test('ignores a code that was not reported, and rejects an unknown code', () => {
  expect(applyIgnores(FINDING_CODES, buildBlockedReport(), { codes: ['host-empty'] })).toEqual(buildBlockedReport());
  expect(() => applyIgnores(FINDING_CODES, buildBlockedReport(), { codes: ['host-emty'] })).toThrow(
    'Did you mean host-empty?',
  );
  expect(() => applyIgnores(FINDING_CODES, buildBlockedReport(), { codes: ['constructor'] })).toThrow(
    'There is no finding',
  );
});

test("recounts a scan's summary and keeps the skipped regions", () => {
  const summary = '1 instance: 1 fail, 0 unknown, 0 ok. The scan left out us-east-1.';
  expect(
    applyIgnores(FINDING_CODES, { ...buildBlockedReport(), scanned: [], summary }, { codes: IGNORED_CODES }).summary,
  ).toBe(
    '1 instance: 0 fail, 0 unknown, 0 ok, 1 ignored. The scan left out us-east-1. 1 finding is ignored (nacl-blocks-return), so the connection may still fail.',
  );
});
