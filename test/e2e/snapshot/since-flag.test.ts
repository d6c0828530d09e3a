import { expect, test } from 'vitest';
import { runSshwhy } from '../../support/cli.ts';
import { createSnapshotDirectory } from '../../support/snapshots.ts';

test('--since compares two snapshot directories', async () => {
  const previous = createSnapshotDirectory();
  const current = createSnapshotDirectory((files) => {
    for (const securityGroup of files.SecurityGroups.SecurityGroups) securityGroup.IpPermissions = [];
  });
  const { status, json } = await runSshwhy([
    '--snapshot',
    current,
    '--since',
    previous,
    '--source',
    '203.0.113.7',
    '--json',
  ]);
  expect([status, json.findings[0].message]).toEqual([1, expect.stringContaining('This is new since')]);
});
