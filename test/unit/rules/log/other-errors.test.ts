import { expect, test } from 'vitest';
import type { LoggedFailure } from '../../../../src/model/log.ts';
import { diagnoseLog } from '../../../../src/rules/log/index.ts';

const EMPTY_LOG = { file: 'apply.log', failures: [], providerErrors: [] };

test.for([{ otherErrorLine: 7 }, { unfinishedRunLine: 7 }])('reports log-unrecognised for %o', (lines) => {
  expect(diagnoseLog({ ...EMPTY_LOG, ...lines })).toMatchObject({
    verdict: 'unknown',
    findings: [{ code: 'log-unrecognised', location: { file: 'apply.log', line: 7 } }],
  });
});

test('downgrades log-unrecognised to a note when the log has an SSH failure', () => {
  const failure: LoggedFailure = { tool: 'ssh', line: 1, parsedError: { cause: 'log-timeout' } };
  expect(diagnoseLog({ ...EMPTY_LOG, failures: [failure], otherErrorLine: 7 }).findings).toMatchObject([
    { code: 'log-timeout', severity: 'error' },
    { code: 'log-unrecognised', severity: 'note' },
  ]);
});
