import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { diagnoseLive } from '../../../src/actions/diagnose/index.ts';
import { scanFleet } from '../../../src/actions/scan/index.ts';
import { openSnapshot } from '../../../src/actions/snapshot.ts';
import { readSnapshot } from '../../../src/sources/snapshot/index.ts';
import { GROUP_NAME, getInstanceId, startInstanceGroup } from '../../support/instance-group.ts';

const SCAN_REQUEST = { regions: [], profiles: [], filters: [], identities: [], probe: false, timeoutMs: 50_000 };

async function saveGroup() {
  const group = await startInstanceGroup(3);
  const path = join(group.home, 'group.json');
  const { report } = await diagnoseLive(group.request, {}, { save: path });
  return { ...group, path, report, snapshot: await openSnapshot(path) };
}

test('saved evidence reproduces the report, with or without the name of the group', async () => {
  const { snapshot, report } = await saveGroup();
  expect((await snapshot.diagnose({ probe: true })).report).toEqual(report);
  expect((await snapshot.diagnose({ probe: true, target: GROUP_NAME })).report).toEqual(report);
});

test('a row of saved evidence is a single target', async () => {
  const { snapshot } = await saveGroup();
  const { report } = await snapshot.diagnose({ probe: true, target: getInstanceId(1) });
  expect([report.group, ...report.targets.map(({ id }) => id)]).toEqual([undefined, getInstanceId(1)]);
  await expect(snapshot.diagnose({ probe: true, target: 'db' })).rejects.toMatchObject({ code: 'no-such-instance' });
});

test('--source applies to every saved member', async () => {
  const { snapshot } = await saveGroup();
  const { report } = await snapshot.diagnose({ probe: true, source: '198.51.100.9' });
  expect(report.targets.map(({ verdict }) => verdict)).toEqual(['fail', 'fail', 'fail']);
});

test('--since states a change that the members share once', async () => {
  const { path, account, request } = await saveGroup();
  account.SecurityGroups[0]!.IpPermissions = [];
  const { report } = await diagnoseLive({ ...request, probe: false }, {}, { baseline: await readSnapshot(path) });
  expect(report.findings.filter(({ code }) => code === 'path-changed')).toMatchObject([
    { otherTargets: { length: 2 } },
  ]);
});

test('scan rejects the evidence of a group instead of passing it as empty', async () => {
  const { path } = await saveGroup();
  await expect(scanFleet({ ...SCAN_REQUEST, env: {}, snapshot: path })).rejects.toMatchObject({ code: 'bad-usage' });
});

test('a saved scan can be queried by Auto Scaling group', async () => {
  const { request, home, addInstance } = await startInstanceGroup(2);
  addInstance({ Tags: [] });
  const save = join(home, 'scan.json');
  await scanFleet({ ...SCAN_REQUEST, env: request.env, save });
  const { report } = await (await openSnapshot(save)).diagnose({ probe: true, target: GROUP_NAME });
  expect(report.targets.map(({ id }) => id)).toEqual([0, 1].map(getInstanceId));
});

test('a directory of AWS CLI output accepts a group, and suggests the nearest name', async () => {
  const { account, home } = await startInstanceGroup(2);
  const directory = join(home, 'capture');
  mkdirSync(directory);
  writeFileSync(
    join(directory, 'instances.json'),
    JSON.stringify({ Reservations: [{ Instances: account.Instances }] }),
  );
  const snapshot = await openSnapshot(directory);
  const { report } = await snapshot.diagnose({ probe: true, target: GROUP_NAME });
  expect(report).toMatchObject({ verdict: 'unknown', group: GROUP_NAME, targets: { length: 2 } });
  await expect(snapshot.diagnose({ probe: true, target: 'web-ags' })).rejects.toThrow(`Did you mean "${GROUP_NAME}"?`);
});
