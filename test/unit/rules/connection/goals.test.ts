import { expect, test } from 'vitest';
import type { WaitCondition } from '../../../../src/model/wait-condition.ts';
import { buildProbe, buildSuccessfulAttempt } from '../../../support/attempts.ts';
import { getLiveFindings } from '../../../support/live-findings.ts';

const probe = buildProbe(buildSuccessfulAttempt());

test.for([
  { kind: 'command', state: 'not-tried', expectedLayer: 'script' },
  { kind: 'cloud-init', state: 'unreadable', expectedLayer: 'user-data' },
] as const)('is undecided when the $kind wait condition is $state', ({ kind, state, expectedLayer }) => {
  const condition: WaitCondition = { kind, state, detail: 'printed no status', output: '' };
  expect(getLiveFindings({ probe, waitConditions: [condition] })).toMatchObject([
    { code: 'wait-goal-unknown', layer: expectedLayer, undecided: true },
  ]);
});

test('fails when cloud-init is still running at the timeout', () => {
  const condition: WaitCondition = { kind: 'cloud-init', state: 'unmet', detail: 'running', output: '' };
  expect(getLiveFindings({ probe, waitConditions: [condition] })).toMatchObject([
    { code: 'cloud-init-unfinished', severity: 'error' },
  ]);
});

test('fails when the command exits with a nonzero status', () => {
  const condition: WaitCondition = { kind: 'command', state: 'unmet', detail: 'exited with 1', output: 'not ready' };
  expect(getLiveFindings({ probe, waitConditions: [condition] })).toMatchObject([
    { code: 'wait-command-failed', severity: 'error', message: expect.stringContaining('not ready') },
  ]);
});
