import { expect, test } from 'vitest';
import type { ConnectionAttempt } from '../../../../src/model/probe.ts';
import type { Report } from '../../../../src/model/report.ts';
import { maskEvidence } from '../../../../src/model/secrets/evidence.ts';
import { serializeReport } from '../../../../src/model/wire/serialize.ts';
import { renderJson } from '../../../../src/reporters/json.ts';
import { expectSchemaMatch } from '../../../support/schema.ts';

const ATTEMPT: ConnectionAttempt = {
  startMs: 0,
  stages: [],
  outcome: 'succeeded',
  command: { exitStatus: 0, otherOutput: '', leadingOutput: 'echo hunter2' },
  remoteExec: { path: '/tmp/a.sh', steps: [{ step: 'upload', output: 'bad hunter2' }] },
};

const REPORT: Report = {
  schemaVersion: 1,
  verdict: 'ok',
  summary: 'SSH works.',
  targets: [
    {
      id: 'i-1',
      verdict: 'ok',
      checks: { network: 'checked', login: 'checked', scripts: 'not-checked' },
      symptom: 'connected',
      context: {},
      path: [],
      attempts: [ATTEMPT],
    },
  ],
  findings: [],
  assumptions: [],
};

test('serializeReport writes the released keys and does not modify its argument', () => {
  const original = structuredClone(REPORT);
  const serialized = serializeReport(REPORT);
  expect(serialized.targets[0]?.attempts[0]).toMatchObject({
    command: { printedFirst: 'echo hunter2' },
    remoteExec: { steps: [{ said: 'bad hunter2' }] },
  });
  expectSchemaMatch(serialized);
  expect(REPORT).toEqual(original);
});

test('renderJson prints the serialized report', () => {
  expect(JSON.parse(renderJson(REPORT))).toEqual(serializeReport(REPORT));
});

test('secret masking covers the remote output fields that the serializer renames', () => {
  expect(renderJson(maskEvidence(REPORT, ['hunter2']))).not.toContain('hunter2');
});
