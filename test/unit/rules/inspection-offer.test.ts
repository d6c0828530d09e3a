import { expect, test } from 'vitest';
import type { Target } from '../../../src/model/evidence.ts';
import type { Instance } from '../../../src/model/instance.ts';
import type { MaskedReport } from '../../../src/model/masked-report.ts';
import { renderText } from '../../../src/reporters/text.ts';
import { diagnose } from '../../../src/rules/index.ts';
import { buildDeniedAttempt, buildFailedAttempt, buildProbe, buildSuccessfulAttempt } from '../../support/attempts.ts';
import { buildHealthyEvidence } from '../../support/evidence.ts';

const REFUSED_PROBE = buildProbe(buildFailedAttempt('tcp', 'refused'));

function getNextStep(targetFacts: Partial<Target>, instanceFacts: Partial<Instance> = {}) {
  const evidence = buildHealthyEvidence((network, target) => {
    Object.assign(target, targetFacts);
    Object.assign(Object.values(network.instances.items)[0]!, instanceFacts);
  });
  const text = renderText(diagnose(evidence) as MaskedReport, { color: false, width: 200, verbose: false });
  return text.trimEnd().split('\n').at(-1);
}

test.for([
  { name: 'a timeout', attempt: buildFailedAttempt('tcp', 'timeout') },
  { name: 'a refused connection', attempt: buildFailedAttempt('tcp', 'refused') },
  { name: 'a rejected key of the key pair', attempt: buildDeniedAttempt('ubuntu') },
])('offers --inspect-host after $name', ({ attempt }) => {
  expect(getNextStep({ probe: buildProbe(attempt) })).toMatch(/^Next: sshwhy --inspect-host (?!.*--print).*i-\w+$/);
});

test('names the instance, and not the ID of the target', () => {
  expect(getNextStep({ probe: REFUSED_PROBE, id: 'web01' })).toMatch(/[ @]i-\w+$/);
});

test('offers --print if the instance is known not to be registered', () => {
  expect(getNextStep({ probe: REFUSED_PROBE }, { systemsManager: null })).toContain('--inspect-host --print');
});

test.for<{ name: string; target: Partial<Target>; instance?: Partial<Instance> }>([
  { name: 'a successful login', target: { probe: buildProbe(buildSuccessfulAttempt()) } },
  { name: 'Windows', target: { probe: REFUSED_PROBE }, instance: { isWindows: true } },
  { name: 'a host outside EC2', target: { probe: REFUSED_PROBE, instanceId: null, destination: null } },
  { name: 'a failed inspection', target: { probe: REFUSED_PROBE, inspectionFailure: { kind: 'denied', detail: 'x' } } },
])('does not offer it for $name', ({ target, instance }) => {
  expect(getNextStep(target, instance)).not.toContain('--inspect-host');
});
