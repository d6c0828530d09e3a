import { expect, test } from 'vitest';
import type { Finding, Report } from '../../../src/model/report.ts';
import { createPrivateKeyFix } from '../../../src/rules/auth/fixes.ts';
import { downgradeMissingKeyFindings } from '../../../src/rules/log/follow-up.ts';
import { buildHealthyEvidence } from '../../support/evidence.ts';
import { buildInstance, buildProvisioner, runPreflight, summarizeReport } from '../../support/preflight.ts';

test('keeps the host of a provisioner that connects to the Elastic IP when moving it', async () => {
  const elasticIp = `resource "aws_eip" "web" {}
    resource "aws_eip_association" "web" {
      instance_id   = aws_instance.web.id
      allocation_id = aws_eip.web.id
    }`;
  const { findings } = await runPreflight(buildInstance('web', buildProvisioner('aws_eip.web.public_ip')) + elasticIp);
  expect(findings[0]?.fix?.terraform).toContain('go here, with aws_instance.web instead of self.');
});

test('reports a dropped part and the user that it would create as one blocker', async () => {
  const userData = 'user_data = "users:\\n  - name: deploy\\n"\n';
  const report = await runPreflight(
    buildInstance('web', userData + buildProvisioner().replace('"ubuntu"', '"deploy"')),
  );
  expect(summarizeReport(report)).toEqual(['fail', 'error user-data-no-header']);
  expect(report.summary).not.toContain('more blocker');
  expect(report.findings[0]?.message).toContain('User deploy is never created');
});

test("suggests ssh-add instead of -i for a jump host's key", () => {
  const jumpTarget = { ...buildHealthyEvidence().targets[0]!, isJump: true as const, unusedIdentity: 'my key.pem' };
  expect(createPrivateKeyFix(jumpTarget, 'ubuntu', 'deploy').summary).toMatch(/agent.*: ssh-add 'my key.pem'$/);
});

function buildLiveReport(...codes: string[]): Report {
  const findings = codes.map(
    (code): Finding => ({ code, severity: 'error', layer: 'auth', target: 'web', message: code }),
  );
  const target = { id: 'web', verdict: 'fail', symptom: 'auth', context: [], path: [], attempts: [] };
  return { schemaVersion: 1, verdict: 'fail', summary: '', targets: [target], findings } as unknown as Report;
}

test('downgrades a missing key in the live check of a log', () => {
  const report = downgradeMissingKeyFindings(buildLiveReport('no-key'));
  expect(summarizeReport(report)).toEqual(['unknown']);
  expect(report).toMatchObject({ summary: expect.stringContaining('-i'), targets: [{ verdict: 'unknown' }] });
  expect(summarizeReport(downgradeMissingKeyFindings(buildLiveReport('no-key', 'wrong-user')))).toEqual([
    'fail',
    'error wrong-user',
  ]);
  expect(downgradeMissingKeyFindings(buildLiveReport('wrong-user'))).toEqual(buildLiveReport('wrong-user'));
});

test.each(['wrong-key', 'login-denied'])(
  "downgrades %s in the live check unless the logged run's key was given",
  (code) => {
    expect(summarizeReport(downgradeMissingKeyFindings(buildLiveReport(code)))).toEqual(['unknown']);
    expect(downgradeMissingKeyFindings(buildLiveReport(code), true)).toEqual(buildLiveReport(code));
  },
);
