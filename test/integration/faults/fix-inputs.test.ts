// Damaged journals, forged tags, and secrets in the diff of `preflight --fix`.
import { execFileSync } from 'node:child_process';
import { mkdirSync, readFileSync, symlinkSync, truncateSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { listOutstandingFixes, undoExpired, undoFix } from '../../../src/actions/fix/undo.ts';
import { buildAccount, DEMO_IDS } from '../../../src/cli/demo/account.ts';
import { createTags } from '../../../src/cli/demo/ec2-rules.ts';
import { SCHEMA_VERSION } from '../../../src/model/report.ts';
import { formatDiffLines } from '../../../src/reporters/diff.ts';
import { renderJson } from '../../../src/reporters/json.ts';
import { renderUndoText } from '../../../src/reporters/undo.ts';
import { InputError } from '../../../src/util/input-error.ts';
import { createScratchDirectory } from '../../support/cli.ts';
import { FAILING_FAULTS, limitToAction, runWithAwsFault } from '../../support/faults/aws.ts';
import { findLeaks } from '../../support/faults/secrets.ts';
import { HEALTHY_INSTANCE, runFix, WRONG_USER_INSTANCE } from '../../support/fix-cases.ts';
import { createPreflightDirectory } from '../../support/preflight.ts';
import { startWritableAccount, UNATTENDED } from '../../support/transaction.ts';

const FIX_ID = 'fix-0123456789';
const ENTRY = readFileSync(`fixtures/journal/1/${FIX_ID}.json`, 'utf8');
const UNPRINTABLE = /[^\P{Cc}\n]|\p{Cf}|^\s*::error::/mu;

function createJournal(createFile: (path: string) => unknown) {
  const env = { XDG_STATE_HOME: createScratchDirectory() };
  const directory = join(env.XDG_STATE_HOME, 'sshwhy', 'journal');
  mkdirSync(directory, { recursive: true, mode: 0o700 });
  createFile(join(directory, `${FIX_ID}.json`));
  return { env };
}

describe.skipIf(process.platform === 'win32')('a journal file', () => {
  test.each<[string, (path: string) => unknown]>([
    ['empty', (path) => writeFileSync(path, '')],
    ['truncated', (path) => writeFileSync(path, ENTRY.slice(0, 300))],
    ['UTF-16', (path) => writeFileSync(path, `\ufeff${ENTRY}`, 'utf16le')],
    ['too large', (path) => [writeFileSync(path, ENTRY), truncateSync(path, 2 ** 21)]],
    ['too deep', (path) => writeFileSync(path, `{"steps":${'['.repeat(100_000)}${']'.repeat(100_000)}}`)],
    ['a directory', (path) => mkdirSync(path)],
    ['a FIFO', (path) => execFileSync('mkfifo', [path])],
    ['a device', (path) => symlinkSync('/dev/zero', path)],
    ['dated with an offset that Date rejects', (path) => writeFileSync(path, ENTRY.replace('.000Z', '.000+01'))],
  ])('that is %s is reported as damaged', async (_, createFile) => {
    const options = createJournal(createFile);
    expect(listOutstandingFixes(options)).toEqual({ fixes: [], warnings: [expect.stringContaining('is damaged')] });
    await expect(undoFix(undefined, { ...UNATTENDED, ...options })).rejects.toMatchObject({ code: 'bad-journal' });
  });

  test('may have CRLF and a BOM', () => {
    const listFixes = (text: string) => listOutstandingFixes(createJournal((path) => writeFileSync(path, text)));
    expect(listFixes(`\ufeff${ENTRY.replaceAll('\n', '\r\n')}`)).toEqual(listFixes(ENTRY));
  });

  test('has its control characters escaped', () => {
    const text = ENTRY.replace(/web-1|alice|123456789012|198\.51|igw-/g, '\\u001b[2J\\u009b\u202e\\n::error::');
    const listing = listOutstandingFixes(createJournal((path) => writeFileSync(path, text)));
    expect(listing.fixes).toHaveLength(1);
    const report = { schemaVersion: SCHEMA_VERSION, ...listing } as const;
    expect(renderUndoText(report) + renderJson(report)).not.toMatch(UNPRINTABLE);
  });
});

test.each([
  ['the default route', DEMO_IDS.routeTable, `0.0.0.0/0 internet-gateway ${DEMO_IDS.gateway}`],
  ['an ACL entry for a network', DEMO_IDS.acl, 'in 22-22 10.0.0.0/8 90'],
  ['an invalid address', DEMO_IDS.acl, 'in 22-22 $(x)/32 90'],
])('undo --expired ignores a forged lease on %s', async (_, resourceId, changeKey) => {
  const aws = await startWritableAccount();
  const entry = { RuleNumber: 90, Egress: false, Protocol: '6', RuleAction: 'allow', CidrBlock: '10.0.0.0/8' } as const;
  aws.account.NetworkAcls[0]!.Entries!.push({ ...entry, PortRange: { From: 22, To: 22 } });
  const tag = { Key: `sshwhy:lease:fix-1:${changeKey}`, Value: 'held until 2020-01-01T00:00:00Z' };
  createTags(aws.account, { Resources: [resourceId], Tags: [tag] });
  const contents = aws.readContents();
  expect(await undoExpired({ ...UNATTENDED, env: aws.env })).toEqual([]);
  expect(aws.readContents()).toBe(contents);
});

describe.each(['GetCallerIdentity', 'DescribeRouteTables'])('if %s returns', (action) => {
  test.each(['an empty body', 'an HTML page', 'XML truncated in a tag'])('%s, undo --expired fails', async (name) => {
    await runWithAwsFault(buildAccount(), limitToAction(action, FAILING_FAULTS[name]!), (env) =>
      expect(undoExpired({ ...UNATTENDED, env })).rejects.toThrow(InputError),
    );
  });
});

const withUser = (expression: string) => HEALTHY_INSTANCE.replace('"ubuntu"', expression);
const SENSITIVE_USER = `variable "user" {\n  sensitive = true\n  default = "zq1vx"\n}\n${withUser('var.user')}`;

test.each<[string, string, Record<string, string>?]>([
  ['a comment', withUser('"admin" # password: zq1vx')],
  ['an inline comment', withUser('/* zq1vx */ "admin"')],
  ['a control character', withUser('"adm\u202ein" # \x1b[2J')],
  ['an adjacent password', withUser('"admin"\n    password = "zq1vx"')],
  [
    'a realigned password',
    HEALTHY_INSTANCE.replace(/private_key .*\n.*\n.*\n/, 'password = "zq1vx"\n    host     = self.public_ip\n'),
  ],
  [
    'an object on one line',
    `locals {\n  login = { user = "admin", token = "zq1vx" }\n}\n${withUser('local.login.user')}`,
  ],
  ['a sensitive default', SENSITIVE_USER],
  ['a sensitive tfvars value', SENSITIVE_USER, { 'terraform.tfvars': 'user = "zq2vx"\n' }],
  [
    'realigned user data',
    WRONG_USER_INSTANCE.replace(
      / {2}ami[\s\S]*?key_name\n/,
      (text) => `${text.replace(/ {2}key_name.*\n/, '')}  user_data = "TOKEN=zq1vx"\n`,
    ),
  ],
])('the diff of --fix is safe with %s', async (_, mainHcl, files) => {
  const { edits, skipReasons, fixedFindings, report } = await runFix(createPreflightDirectory(mainHcl, files));
  expect(edits.length > 0 || report.verdict === 'fail').toBe(true);
  const diffLines = formatDiffLines(edits);
  const impacts = fixedFindings.map(({ fix }) => fix?.impact ?? '');
  expect(findLeaks([...diffLines, ...skipReasons, ...impacts, renderJson(report)])).toEqual([]);
  expect(diffLines.join('\n')).not.toMatch(UNPRINTABLE);
});
