import { expect, test } from 'vitest';
import type { Finding, Report } from '../../../../src/model/report.ts';
import { diagnose } from '../../../../src/rules/index.ts';
import { diagnoseLog } from '../../../../src/rules/log/index.ts';
import { buildHealthyEvidence } from '../../../support/evidence.ts';

function createLiveReport(user: string, messages: string[]): Report {
  const report = diagnose(buildHealthyEvidence());
  const target = { ...report.targets[0]!, id: 'bastion', context: { user: { value: user, origin: 'the log' } } };
  const findings = messages.map(
    (message): Finding => ({ code: 'key-unusable', severity: 'warning', layer: 'local', target: 'bastion', message }),
  );
  return { ...report, targets: [target], findings };
}

function listMergedMessages(reports: Report[]): string[] {
  const liveChecks = reports.map((report) => ({ failures: [], host: '192.0.2.1', report }));
  const { findings } = diagnoseLog(
    { file: 'apply.log', failures: [], providerErrors: [] },
    { liveChecks, skippedChecks: [] },
  );
  return findings.map(({ message }) => message);
}

test('reports each finding of a shared bastion once', () => {
  const report = createLiveReport('ubuntu', ['first key', 'second key']);
  expect(listMergedMessages([report, report])).toEqual(['first key', 'second key']);
});

test('keeps the findings of each user on a shared bastion', () => {
  const reports = [createLiveReport('ubuntu', ['as ubuntu']), createLiveReport('admin', ['as admin'])];
  expect(listMergedMessages(reports)).toEqual(['as ubuntu', 'as admin']);
});
