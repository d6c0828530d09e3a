import { join } from 'node:path';
import { expect, test } from 'vitest';
import { runPipeline } from '../../../src/actions/pipeline/index.ts';
import { maskErrors } from '../../../src/actions/pipeline/mask.ts';
import type { Report } from '../../../src/model/report.ts';
import { InputError } from '../../../src/util/input-error.ts';
import { createScratchDirectory } from '../../support/cli.ts';
import { buildHealthyEvidence } from '../../support/evidence.ts';

const SECRET = 'zq-secret-value-vx';
const secrets = { sensitive: [SECRET] };

test('masks text that the action adds, before truncation can cut a secret in two', async () => {
  const summary = `${'a'.repeat(490)} ${SECRET} ${'b'.repeat(5000)}`;
  const amend = (report: Report) => ({ ...report, summary });
  const { report } = await runPipeline({ evidence: buildHealthyEvidence(), secrets, amend }, {});
  expect(report.summary).toBe(`${'a'.repeat(490)} (sensitiv … ${'b'.repeat(500)}`);
});

test('returns the report with an error if the evidence cannot be saved', async () => {
  const save = join(createScratchDirectory(), 'absent', 'evidence.json');
  const { report } = await runPipeline({ evidence: buildHealthyEvidence(), secrets }, { save });
  expect(report).toMatchObject({ verdict: 'ok', error: { code: 'not-saved' } });
});

test('masks the message of an InputError and keeps its code', async () => {
  const work = Promise.reject(new InputError('no-such-instance', `No instance is named ${SECRET}.`));
  await expect(maskErrors(work, secrets)).rejects.toMatchObject({
    code: 'no-such-instance',
    message: 'No instance is named (sensitive).',
  });
});
