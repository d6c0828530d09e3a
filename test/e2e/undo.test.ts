import { expect, test } from 'vitest';
import { runSshwhy } from '../support/cli.ts';
import { ALL_CHANGES, CHANGES, setClockAhead, startWritableAccount } from '../support/transaction.ts';

test('lists a fix, needs --yes without a terminal, and reverts it once', async () => {
  const aws = await startWritableAccount();
  const { id } = await aws.apply(ALL_CHANGES, { lifetime: 'permanent', target: 'web\u001b[2J' });
  const { stdout } = await runSshwhy(['undo', '--list'], aws);
  expect(stdout).toMatch(new RegExp(`^${id}  web.*, by alice at .*, permanent\n  Allow inbound TCP 2222`));
  expect(stdout).not.toContain('\u001b');

  expect(await runSshwhy(['undo'], aws)).toMatchObject({ status: 2, stderr: expect.stringContaining('pass --yes') });
  expect(aws.countChanges()).toBe(3);

  const { status, json } = await runSshwhy(['undo', '--yes', '--json'], aws);
  expect(status).toBe(0);
  expect(json.results).toMatchObject(ALL_CHANGES.toReversed().map(({ kind }) => ({ kind, outcome: 'removed' })));
  expect(aws.readContents()).toBe(aws.initialContents);
  expect(await runSshwhy(['undo', id], aws)).toMatchObject({ status: 0, stdout: 'Nothing to undo.\n' });
});

test("--expired removes another machine's changes, and with --list only shows them", async () => {
  const aws = await startWritableAccount();
  setClockAhead(-3_600_000);
  await aws.apply([CHANGES.rule, CHANGES.route]);
  const env = aws.createMachineEnv();
  expect((await runSshwhy(['undo', '--expired', '--list', '--yes', '--json'], { env })).json.expired).toHaveLength(2);
  expect(aws.countChanges()).toBe(2);
  expect((await runSshwhy(['undo', '--expired', '--yes'], { env })).stdout).toMatch(
    /^Removed: Allow .*\nRemoved: Route /,
  );
  expect(aws.readContents()).toBe(aws.initialContents);
});

test.each([
  { args: ['../missing'], code: 'unknown-fix' },
  { args: ['fix-1', '--expired'], code: 'bad-usage' },
  { args: ['--region', 'us-east-1'], code: 'bad-usage' },
])('rejects $args', async ({ args, code }) => {
  const { status, json } = await runSshwhy(['undo', '--json', ...args]);
  expect([status, json.error.code]).toEqual([2, code]);
});
