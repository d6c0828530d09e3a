import { readdirSync, readFileSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { getExitCode } from '../../../src/cli/exit-code.ts';
import { parseDurationFlag } from '../../../src/cli/flags.ts';
import { FINDING_DEFINITIONS } from '../../../src/rules/index.ts';
import { runSshwhy } from '../../support/cli.ts';

describe('a usage error', () => {
  test.each([
    [[], 'Name a target'],
    [['conect', 'web'], 'Did you mean `sshwhy connect`?'],
    [['web', 'db'], 'Expected one target; received web, db.'],
    [['web', '--', '-i', 'key.pem'], '-i follows --'],
    [['.'], '`sshwhy preflight`'],
    [['undo', 'fix-1', 'fix-2'], 'Too many arguments'],
    [['fix', 'web', '--for', '10'], 'Expected a unit'],
    [['connect', 'web', '--', '-i', 'key.pem'], "put sshwhy's flags before --"],
    [['connect', 'web', 'ls', '-la'], 'Put -- before the command'],
    [['web', '--prot', '22'], "Unknown option '--prot'"],
    [['web', '-p', '70000'], 'from 1 to 65535'],
    [['web', '--timeout', 'soon'], 'such as 20s'],
    [['web', '--source', '10.0.0.300'], '--source must be'],
    [['web', '-i', 'absent.pem'], 'absent.pem'],
    [['demo', 'nonsense'], 'healthy'],
    [['explain', '../../README'], 'There is no finding'],
    [['explain', 'NACL-block-return'], 'Did you mean nacl-blocks-return?'],
    [['--region', 'eu-west-1', 'explain'], '--region'],
  ])('%j prints one line and exits 2', async (args, expectedMessage) => {
    const { status, stdout, stderr } = await runSshwhy(args);
    expect([status, stdout]).toEqual([2, '']);
    expect(stderr).toMatch(/^sshwhy: .*\n$/);
    expect(stderr).toContain(expectedMessage);
  });

  test.each([['--json'], ['--format=json']])('is JSON with %s, even after the bad flag', async (flag) => {
    const { status, json, stderr } = await runSshwhy(['--nonsense', flag]);
    expect([status, stderr]).toEqual([2, '']);
    expect(json).toEqual({ schemaVersion: 1, error: { code: 'bad-usage', message: expect.any(String) } });
  });
});

test.each([
  ['prefligt', 'preflight'],
  ['userdata', 'user-data'],
  ['dev', undefined],
])('the target %s, which cannot be looked up, suggests %s', async (target, suggestion) => {
  const { status, stderr } = await runSshwhy([target], { env: { AWS_REGION: undefined } });
  expect([status, /Did you mean `sshwhy (.*)`/.exec(stderr)?.[1]]).toEqual([2, suggestion]);
});

test('help starts with examples, which include fix and connect', async () => {
  const examples = /^Examples:(\n.+)*\n {2}sshwhy fix .*\n {2}sshwhy connect /;
  expect(await runSshwhy(['--help'])).toMatchObject({ status: 0, stdout: expect.stringMatching(examples) });
});

test('applies a flag that precedes the command', async () => {
  expect((await runSshwhy(['--json', 'demo', 'healthy'])).json.verdict).toBe('ok');
});

test('finding codes and documentation pages match one to one', () => {
  const pages = readdirSync('docs/findings').map((file) => file.replace('.md', ''));
  expect(pages.sort()).toEqual(Object.keys(FINDING_DEFINITIONS).sort());
});

test('explain prints the page from the docs', async () => {
  const { stdout } = await runSshwhy(['explain', ' NACL-blocks-return']);
  expect(stdout).toBe(readFileSync('docs/findings/nacl-blocks-return.md', 'utf8'));
});

test('parses durations and rejects invalid ones', () => {
  expect(['20', '1.5', '20s', '5m', '1m30s', '500ms'].map(parseDurationFlag)).toEqual([
    20e3, 1500, 20e3, 300e3, 90e3, 500,
  ]);
  for (const invalidText of ['', '0', '-5', '5 parsecs', '25h']) expect(() => parseDurationFlag(invalidText)).toThrow();
});

test.for([
  { verdict: 'ok', severity: 'note', exitCodes: [0, 0, 0] },
  { verdict: 'ok', severity: 'warning', exitCodes: [0, 0, 1] },
  { verdict: 'unknown', severity: 'warning', exitCodes: [0, 3, 3] },
  { verdict: 'fail', severity: 'error', exitCodes: [1, 1, 1] },
])(
  'maps the verdict $verdict with a $severity to an exit code for each --fail-on level',
  ({ verdict, severity, exitCodes }) => {
    const report: any = { verdict, findings: [{ severity }] };
    expect((['error', 'unknown', 'warning'] as const).map((level) => getExitCode(report, level))).toEqual(exitCodes);
  },
);
