import { expect, test } from 'vitest';
import type { WaitCondition } from '../../../../src/model/wait-condition.ts';
import { diagnose } from '../../../../src/rules/index.ts';
import { buildProbe, buildSuccessfulAttempt } from '../../../support/attempts.ts';
import { buildHealthyEvidence } from '../../../support/evidence.ts';

const RUNNING = { state: 'running', stage: 'modules:final' } as const;

function diagnoseRunningHost(waitConditions?: WaitCondition[]) {
  const probe = buildProbe({ ...buildSuccessfulAttempt(), guest: { directories: [], cloudInit: RUNNING } });
  return diagnose(buildHealthyEvidence((_, target) => Object.assign(target, { probe, waitConditions })));
}

test('warns when the host reports that cloud-init is running', () => {
  expect(diagnoseRunningHost()).toMatchObject({
    verdict: 'ok',
    findings: [{ code: 'cloud-init-running', severity: 'warning' }],
  });
});

test('only notes a running cloud-init that is known from the console output', () => {
  const evidence = buildHealthyEvidence((network) => {
    network.instances.items['i-1']!.console = {
      hostKeys: [],
      hasCompleteHostKeys: false,
      authorizedKeys: [],
      issues: [],
      cloudInit: { stage: 'init', isFinished: false, problems: [] },
    };
  });
  expect(diagnose(evidence).findings).toMatchObject([{ code: 'cloud-init-running', severity: 'note' }]);
});

test('reports only the unmet condition when `wait` timed out on cloud-init', () => {
  const condition: WaitCondition = { kind: 'cloud-init', state: 'unmet', detail: 'running', output: '', run: RUNNING };
  expect(diagnoseRunningHost([condition])).toMatchObject({
    verdict: 'fail',
    findings: [{ code: 'cloud-init-unfinished', severity: 'error' }],
  });
});
