import { chmodSync, cpSync, mkdirSync, readdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { listOutstandingFixes, undoFix } from '../../../src/actions/fix/undo.ts';
import { Journal } from '../../../src/sources/journal/index.ts';
import { createScratchDirectory } from '../../support/cli.ts';
import { ALL_CHANGES, CHANGES, setClockAhead, startWritableAccount, UNATTENDED } from '../../support/transaction.ts';

const FIXTURE_PATH = 'fixtures/journal/1/fix-0123456789.json';

function createJournal() {
  const env = { HOME: createScratchDirectory() };
  const { directory } = new Journal(env);
  mkdirSync(directory, { recursive: true, mode: 0o700 });
  cpSync(FIXTURE_PATH, join(directory, 'fix-0123456789.json'));
  return { env, directory };
}

test('opens format 1', () => {
  const { fixes, warnings } = listOutstandingFixes(createJournal());
  expect(warnings).toEqual([]);
  expect(fixes).toMatchObject([{ id: 'fix-0123456789', user: 'alice', expiresAt: '2027-01-04T10:00:00Z' }]);
  expect(fixes[0]!.changes.map(({ kind }) => kind)).toEqual(['add-group-rule', 'add-acl-rule', 'add-route']);
});

test.each([
  { name: 'a newer format', text: '{ "format": 2 }', message: /has format 2.*upgrade sshwhy/ },
  { name: 'a truncated file', text: readFileSync(FIXTURE_PATH, 'utf8').slice(0, 200), message: /is damaged/ },
])('refuses $name, keeps it, and lists the other entries', async ({ text, message }) => {
  const { env, directory } = createJournal();
  writeFileSync(join(directory, 'fix-other.json'), text);
  await expect(undoFix('fix-other', { ...UNATTENDED, env })).rejects.toThrow(message);
  await expect(undoFix(undefined, { ...UNATTENDED, env })).rejects.toThrow(message);
  expect(readFileSync(join(directory, 'fix-other.json'), 'utf8')).toBe(text);
  expect(listOutstandingFixes({ env })).toMatchObject({ fixes: [{}], warnings: [expect.stringMatching(message)] });
});

test('ignores the temporary file of an interrupted write', () => {
  const { env, directory } = createJournal();
  writeFileSync(join(directory, '.fix-0123456789.1234.tmp'), '{ "form');
  expect(listOutstandingFixes({ env })).toMatchObject({ fixes: [{}], warnings: [] });
});

test('refuses a directory that other users can write to', () => {
  const { env, directory } = createJournal();
  chmodSync(directory, 0o777);
  expect(() => listOutstandingFixes({ env })).toThrow(/only you can write to/);
});

test('writes a private file without credentials', async () => {
  const aws = await startWritableAccount();
  const { id } = await aws.apply(ALL_CHANGES, { env: { ...aws.env, AWS_SECRET_ACCESS_KEY: 'secret-value' } });
  const path = join(new Journal(aws.env).directory, `${id}.json`);
  expect(statSync(path).mode & 0o777).toBe(0o600);
  expect(readFileSync(path, 'utf8')).not.toContain('secret-value');
});

test('deletes an old entry only if it has nothing to revert', async () => {
  const aws = await startWritableAccount();
  const outstanding = await aws.apply([CHANGES.rule], { lifetime: 'permanent' });
  await (await aws.apply([CHANGES.acl])).revert();
  setClockAhead(31 * 86_400_000);
  const latest = await aws.apply([CHANGES.route]);
  expect(readdirSync(new Journal(aws.env).directory).sort()).toEqual(
    [`${outstanding.id}.json`, `${latest.id}.json`].sort(),
  );
});
