import { expect, test } from 'vitest';
import { diagnose } from '../../../../src/rules/index.ts';
import { buildProbe, buildSuccessfulAttempt } from '../../../support/attempts.ts';
import { buildHealthyEvidence } from '../../../support/evidence.ts';

test('notes that the instance is in another region than the requested one', () => {
  const evidence = buildHealthyEvidence((_, { scope }) => {
    scope!.region.value = 'eu-west-1';
    scope!.requestedRegion = { value: 'us-east-2', origin: { kind: 'flag', name: '--region' } };
  });
  const { verdict, findings } = diagnose(evidence);
  expect(verdict).toBe('ok');
  expect(findings).toMatchObject([{ code: 'instance-in-other-region', severity: 'note', resource: 'i-1' }]);
  expect(findings[0]!.message).toMatch(/eu-west-1.*us-east-2/);
});

test.each([
  { name: 'without a probe', probe: null, expectedCode: 'nothing-to-judge', expectedVerdict: 'unknown' },
  {
    name: 'with a probe',
    probe: buildProbe(buildSuccessfulAttempt()),
    expectedCode: 'instance-not-identified',
    expectedVerdict: 'ok',
  },
])('reports $expectedCode for a host that is not an instance, $name', ({ probe, expectedCode, expectedVerdict }) => {
  const { verdict, findings } = diagnose(
    buildHealthyEvidence((_, target) => Object.assign(target, { instanceId: null, destination: null, probe })),
  );
  expect(findings.map(({ code }) => code)).toEqual([expectedCode]);
  expect(verdict).toBe(expectedVerdict);
});
