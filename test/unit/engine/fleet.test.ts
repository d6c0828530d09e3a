import { expect, test } from 'vitest';
import { diagnose } from '../../../src/rules/index.ts';
import { buildHealthyEvidence } from '../../support/evidence.ts';

test('a region that could not be listed makes the verdict of a scan unknown', () => {
  const fleet = { regions: [], skippedScopes: [{ scopeLabel: 'us-east-2', reason: 'access was denied' }] };
  expect(diagnose({ ...buildHealthyEvidence(), fleet })).toMatchObject({
    verdict: 'unknown',
    targets: [{ id: 'i-1', verdict: 'ok' }],
    findings: [{ code: 'scan-incomplete', target: 'us-east-2', undecided: true }],
  });
});
