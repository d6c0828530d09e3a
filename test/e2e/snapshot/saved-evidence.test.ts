import { readdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { saveEvidence } from '../../../src/actions/pipeline/save.ts';
import { diagnose } from '../../../src/rules/index.ts';
import { computeChecksum, decodeEvidence } from '../../../src/sources/snapshot/format.ts';
import { readSnapshot } from '../../../src/sources/snapshot/read.ts';
import { createScratchDirectory, runSshwhy } from '../../support/cli.ts';
import { startScenario } from '../../support/scenarios.ts';
import { listReportCodes } from '../../support/wait.ts';

const EVIDENCE_PATH = 'fixtures/evidence/v1/healthy.json';
const EVIDENCE_TEXT = readFileSync(EVIDENCE_PATH, 'utf8');
const createEvidencePath = () => join(createScratchDirectory(), 'evidence.json');

/** Applies `change` to the fixture's evidence, and returns the file content with an updated checksum. */
function editEvidence(change: (evidence: any) => void) {
  const file = JSON.parse(EVIDENCE_TEXT);
  change(file.evidence);
  return JSON.stringify({ ...file, sha256: computeChecksum(file.evidence) });
}

test('saved evidence gives the same report without AWS calls', async () => {
  const { run, endpoint } = await startScenario('wrong-key');
  const file = createEvidencePath();
  const liveRun = await run(['web-1', '--json', '--save', file]);
  const callCount = endpoint.calls.length;
  const snapshotRun = await runSshwhy(['--snapshot', file, '--json'], { env: endpoint.env });
  expect([snapshotRun.status, snapshotRun.stdout]).toEqual([1, liveRun.stdout]);
  expect(endpoint.calls).toHaveLength(callCount);
  expect(statSync(file).mode & 0o777).toBe(0o600);
  expect(readdirSync(join(file, '..'))).toEqual(['evidence.json']);
  expect(readFileSync(file, 'utf8')).not.toMatch(/PRIVATE KEY/);
});

test('prints the report although the evidence file cannot be written', async () => {
  const { status, json, stderr } = await runSshwhy([
    'demo',
    'healthy',
    '--json',
    '--save',
    join(createEvidencePath(), 'x.json'),
  ]);
  expect([status, json.verdict, json.error.code]).toEqual([2, 'ok', 'not-saved']);
  expect(stderr).toContain('its directory does not exist');
});

test.each([
  ['DB_PASSWORD=PLANTED', 'PLANTED'],
  ['{"TokenValue": "PLANTED x"}', 'PLANTED'],
  ['connect to https://me:PLANTED@proxy.test failed', 'PLANTED'],
  ['GET wss://tunnel.test/open?X-Amz-Signature=PLANTED', 'PLANTED'],
  ['Authorization: Bearer PLANTED', 'PLANTED'],
  ['sshpass -p PLANTED ssh', 'PLANTED'],
  ['the password is hunter2', 'hunter2'],
  ['-----BEGIN OPENSSH PRIVATE KEY-----\nPLANTED', 'PLANTED'],
  ['use ghp_0123456789abcdefghijPLANTED', 'PLANTED'],
  ['you typed open sesame', 'sesame'],
])('does not save a secret in host or proxy output: %s', async (remoteOutput, secret) => {
  const evidence = decodeEvidence(EVIDENCE_TEXT, EVIDENCE_PATH);
  const attempt = evidence.targets[0]!.probe!.attempts[0]!;
  Object.assign(attempt, { loginBanner: remoteOutput, proxyOutput: remoteOutput });
  Object.assign(attempt.command!, { otherOutput: remoteOutput, leadingOutput: remoteOutput });
  const file = createEvidencePath();
  await saveEvidence(file, evidence, { typed: ['open sesame'] });
  expect(readFileSync(file, 'utf8')).not.toContain(secret);
});

test('does not mask text that the rules depend on', async () => {
  const evidence = decodeEvidence(EVIDENCE_TEXT, EVIDENCE_PATH);
  const remoteOutput =
    'Your password has expired. sudo: a password is required; eice-0123456789abcdef0 diffie-hellman-group14-sha1';
  evidence.targets[0]!.probe!.attempts[0]!.loginBanner = remoteOutput;
  expect(await saveEvidence(createEvidencePath(), evidence)).toEqual(evidence);
});

test('saves nothing when the findings depend on a sensitive value', async () => {
  const { evidence } = await readSnapshot('fixtures/evidence/v1/acl.json');
  const file = createEvidencePath();
  writeFileSync(file, 'old');
  await expect(saveEvidence(file, evidence, { sensitive: ['203.0.113.0/24'] })).rejects.toThrow(
    'depend on a secret value',
  );
  expect(readFileSync(file, 'utf8')).toBe('old');
});

test.each([
  ['', 'is empty'],
  [EVIDENCE_TEXT.slice(0, 900), 'is truncated'],
  ['{"schemaVersion":1,"verdict":"ok"}', 'is a report'],
  ['{"Reservations":[]}', 'pass the directory'],
  [EVIDENCE_TEXT.replace(/"version": \d+/, '"version": 999'), 'upgrade'],
  [EVIDENCE_TEXT.replace('"running"', '"stopped"'), 'was changed'],
  [`{"format":"sshwhy-evidence","version":1,"evidence":${'['.repeat(9999)}${']'.repeat(9999)}}`, 'nests'],
  [editEvidence((evidence) => evidence.targets.pop()), 'no target'],
  [editEvidence((evidence) => delete evidence.targets[0].probe), 'targets.0.probe'],
])('rejects invalid evidence file %#', (content, message) => {
  expect(() => decodeEvidence(content, 'file')).toThrow(message);
});

test('accepts changed line endings, indentation and encoding', async () => {
  const file = createEvidencePath();
  writeFileSync(
    file,
    `\ufeff${JSON.stringify(JSON.parse(EVIDENCE_TEXT), null, '\t').replaceAll('\n', '\r\n')}`,
    'utf16le',
  );
  expect((await readSnapshot(file)).evidence).toEqual(decodeEvidence(EVIDENCE_TEXT, EVIDENCE_PATH));
});

test('an absent table is a missing fact', () => {
  const olderEvidence = editEvidence((evidence) => {
    delete evidence.network.acls;
    evidence.targets[0].probe = null;
  });
  expect(diagnose(decodeEvidence(olderEvidence, 'file')).verdict).toBe('unknown');
});

test('applies supported flags to saved evidence and rejects the others', async () => {
  const run = async (...args: string[]) => (await runSshwhy(['--snapshot', EVIDENCE_PATH, '--json', ...args])).json;
  const otherSourceReport = await run('--source', '198.51.100.9');
  expect([otherSourceReport.verdict, otherSourceReport.targets[0].symptom]).toEqual(['fail', null]);
  expect(listReportCodes(otherSourceReport)).toContain('evidence-rejudged');
  expect((await run('ubuntu@web-1', '--source', '203.0.113.7')).targets[0].symptom).toBe('connected');
  expect((await run('web-2')).error.code).toBe('no-such-instance');
  expect((await run('-i', 'key.pem')).error.code).toBe('bad-usage');
  expect((await run('--region', 'us-east-1')).error.code).toBe('bad-usage');
});
