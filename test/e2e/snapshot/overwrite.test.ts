import { spawnSync } from 'node:child_process';
import { lstatSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { devNull } from 'node:os';
import { join, resolve } from 'node:path';
import { describe, expect, onTestFinished, test } from 'vitest';
import { buildAccount, REGION } from '../../../src/cli/demo/account.ts';
import { startEc2Endpoint } from '../../../src/cli/demo/ec2-endpoint.ts';
import { writeAtomically } from '../../../src/sources/snapshot/write.ts';
import { buildIsolatedEnv, createScratchDirectory, LAUNCHER_PATH, runSshwhy } from '../../support/cli.ts';

const EVIDENCE_PATH = resolve('fixtures/evidence/v1/healthy.json');
const EVIDENCE = readFileSync(EVIDENCE_PATH, 'utf8');
const NOT_SAVED = { code: 'not-saved' };

function createFile(content: string | Buffer): string {
  const path = join(createScratchDirectory(), 'existing');
  writeFileSync(path, content);
  return path;
}

function createSymlink(target: string): string {
  const path = join(createScratchDirectory(), 'link');
  symlinkSync(target, path);
  return path;
}

test.for([
  { name: 'a private key', content: '-----BEGIN OPENSSH PRIVATE KEY-----\n' },
  { name: 'Terraform state that mentions the format', content: '{"outputs":{"format":"sshwhy-evidence"}}' },
  { name: 'a report', content: '{"schemaVersion":1}' },
  { name: 'binary data', content: Buffer.from([0, 255, 0, 1]) },
  { name: 'a lone byte order mark and a blank line', content: '\uFEFF\n' },
  { name: 'evidence followed by other text', content: `${EVIDENCE}notes` },
])('keeps $name', async ({ content }) => {
  const path = createFile(content);
  await expect(writeAtomically(path, 'new')).rejects.toMatchObject(NOT_SAVED);
  expect(readFileSync(path)).toEqual(Buffer.from(content));
  expect(readdirSync(join(path, '..'))).toEqual(['existing']);
});

test.for([
  { name: 'an empty file', content: '' },
  { name: 'evidence', content: EVIDENCE },
  { name: 'evidence in UTF-16', content: Buffer.from(`\uFEFF${EVIDENCE}`, 'utf16le') },
])('replaces $name', async ({ content }) => {
  const path = createFile(content);
  await writeAtomically(path, 'new');
  expect(readFileSync(path, 'utf8')).toBe('new');
});

test.for([
  { args: ['web-1', '--no-probe'] },
  { args: ['demo', 'healthy'] },
  { args: ['--snapshot', EVIDENCE_PATH] },
  { args: ['scan'] },
  { args: ['scan', '--snapshot', EVIDENCE_PATH] },
])('$args rejects --save before the run', async ({ args }) => {
  const endpoint = await startEc2Endpoint({ regions: { [REGION]: buildAccount() } });
  onTestFinished(endpoint.close);
  const path = createFile('private key');
  const { status, json } = await runSshwhy([...args, '--json', '--save', path], { env: endpoint.env });
  expect(status).toBe(2);
  expect(json).toEqual({ schemaVersion: 1, error: expect.objectContaining(NOT_SAVED) });
  expect(endpoint.calls).toEqual([]);
  expect(readFileSync(path, 'utf8')).toBe('private key');
});

describe.skipIf(process.platform === 'win32')('special files', () => {
  test('writes through a symbolic link to evidence', async () => {
    const target = createFile(EVIDENCE);
    const link = createSymlink(target);
    await writeAtomically(link, 'new');
    expect([lstatSync(link).isSymbolicLink(), readFileSync(target, 'utf8')]).toEqual([true, 'new']);
  });

  test.for([
    { name: 'another file', getTarget: () => createFile('private key') },
    { name: 'a directory', getTarget: createScratchDirectory },
    { name: 'a device', getTarget: () => devNull },
    { name: 'nothing', getTarget: () => 'absent' },
    { name: 'itself', getTarget: () => 'link' },
  ])('rejects a symbolic link to $name', async ({ getTarget }) => {
    const link = createSymlink(getTarget());
    await expect(writeAtomically(link, 'new')).rejects.toMatchObject(NOT_SAVED);
    expect(lstatSync(link).isSymbolicLink()).toBe(true);
  });

  test.for([{ args: [] }, { args: ['scan'] }])('$args keeps a --snapshot that --save links to', async ({ args }) => {
    const path = createFile(EVIDENCE);
    const { status, stderr } = await runSshwhy([...args, '--snapshot', path, '--save', createSymlink(path)]);
    expect([status, stderr]).toEqual([2, expect.stringContaining('that --snapshot reads')]);
  });

  test('rejects the file that stdout is redirected to', () => {
    const command = [process.execPath, LAUNCHER_PATH, '--snapshot', EVIDENCE_PATH, '--save', 'output'];
    const options = { env: buildIsolatedEnv(), cwd: createScratchDirectory(), encoding: 'utf8' } as const;
    const { status, stderr } = spawnSync('sh', ['-c', 'exec "$@" >output', 'sh', ...command], options);
    expect([status, stderr]).toEqual([2, expect.stringContaining('redirected')]);
  });
});
