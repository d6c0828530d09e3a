import { expect, test } from 'vitest';
import { buildAccount, DEMO_IDS } from '../../../../src/cli/demo/account.ts';
import { diagnose } from '../../../../src/rules/index.ts';
import { createSnapshotDirectory, loadSnapshotEvidence } from '../../../support/snapshots.ts';

const diagnoseSnapshot = async (...args: Parameters<typeof loadSnapshotEvidence>) =>
  diagnose(await loadSnapshotEvidence(...args));

test.each([
  undefined,
  DEMO_IDS.instance,
  'ubuntu@WEB-1',
  '198.51.100.24',
  'ec2-198-51-100-24.eu-west-1.compute.amazonaws.com',
  `arn:aws:ec2:eu-west-1:123456789012:instance/${DEMO_IDS.instance}`,
])('finds the instance by the target %s', async (target) => {
  expect((await diagnoseSnapshot(createSnapshotDirectory(), { target })).targets).toMatchObject([
    { id: DEMO_IDS.instance, verdict: 'ok' },
  ]);
});

test('the verdict depends on the source, and is unknown without one', async () => {
  expect((await diagnoseSnapshot(createSnapshotDirectory(), { source: '192.0.2.1' })).verdict).toBe('fail');
  expect((await diagnoseSnapshot(createSnapshotDirectory(), { source: undefined })).verdict).toBe('unknown');
});

test.each([
  ['SecurityGroups', 'describe-security-groups'],
  ['NetworkAcls', 'describe-network-acls'],
  ['RouteTables', 'describe-route-tables'],
])('without %s, the verdict is unknown and the finding names the AWS CLI command', async (key, command) => {
  const { verdict, findings } = await diagnoseSnapshot(createSnapshotDirectory((files) => delete files[key]));
  expect([verdict, findings[0]?.message]).toEqual(['unknown', expect.stringContaining(`aws ec2 ${command}`)]);
});

test('merges and decodes response files, and ignores other files', async () => {
  const directory = createSnapshotDirectory((files) => {
    files.moreSecurityGroups = {
      SecurityGroups: [{ GroupId: 'sg-1', IpPermissions: [], IpPermissionsEgress: [] }],
      NextToken: null,
    };
    files.duplicate = files.Reservations;
    files.NetworkAcls = Buffer.from(`\ufeff${JSON.stringify(files.NetworkAcls)}`, 'utf16le');
    files.RouteTables = `\ufeff${JSON.stringify(files.RouteTables)}`;
    Object.assign(files, { 'notes.txt': 'hello', 'denied.json': '', 'package.json': { name: 'x' } });
  });
  const evidence = await loadSnapshotEvidence(directory);
  expect(Object.keys(evidence.network.securityGroups.items)).toEqual(
    expect.arrayContaining([DEMO_IDS.securityGroup, 'sg-1']),
  );
  expect(diagnose(evidence).verdict).toBe('ok');
});

test('does not assume the main route table while a page of route tables is missing', async () => {
  const createMainTableSnapshot = (NextToken?: string) =>
    createSnapshotDirectory(({ RouteTables: file }) => {
      Object.assign(file, { NextToken, RouteTables: [{ ...file.RouteTables.at(-1), Associations: [{ Main: true }] }] });
    });
  expect((await diagnoseSnapshot(createMainTableSnapshot())).verdict).not.toBe('unknown');
  expect((await diagnoseSnapshot(createMainTableSnapshot('more'))).verdict).toBe('unknown');
});

test('does not assume that a first and a last page are the complete list', async () => {
  const { verdict, findings } = await diagnoseSnapshot(
    createSnapshotDirectory((files) => {
      const main = { ...files.RouteTables.RouteTables.at(-1), Associations: [{ Main: true }] };
      files.RouteTables = { RouteTables: [main], NextToken: 'second' };
      files.third = { RouteTables: [{ ...main, RouteTableId: 'rtb-3', Associations: [] }] };
    }),
  );
  expect([verdict, findings[0]?.message]).toEqual(['unknown', expect.stringContaining('replace the pages with one')]);
});

test('identifies a prefix list by its file name', async () => {
  const createPrefixListSnapshot = (extraFiles: object) =>
    createSnapshotDirectory((files) => {
      const rule = { IpProtocol: '-1', PrefixListIds: [{ PrefixListId: 'pl-0a1' }] };
      for (const securityGroup of files.SecurityGroups.SecurityGroups) securityGroup.IpPermissions = [rule];
      Object.assign(files, extraFiles);
    });
  expect((await diagnoseSnapshot(createPrefixListSnapshot({}))).verdict).toBe('unknown');
  expect(
    (await diagnoseSnapshot(createPrefixListSnapshot({ 'pl-0a1.json': { Entries: [{ Cidr: '203.0.113.0/24' }] } })))
      .verdict,
  ).toBe('ok');
});

test.each<[string, (files: Record<string, any>) => unknown]>([
  ['cut.json is not a single complete JSON object', (files) => Object.assign(files, { 'cut.json': '{"Subnets": [' })],
  ['describe-instances', (files) => delete files.Reservations],
  [
    'disagree about',
    (files) => Object.assign(files, { old: { SecurityGroups: [{ GroupId: DEMO_IDS.securityGroup }] } }),
  ],
  ['no valid value', (files) => Object.assign(files.Subnets.Subnets[0], { CidrBlock: 'wide' })],
])('rejects a directory with the error "%s"', async (message, mutate) => {
  await expect(loadSnapshotEvidence(createSnapshotDirectory(mutate))).rejects.toThrow(message);
});

test('reports a missing public IP only when the source is known to be public', async () => {
  const { Instances } = buildAccount({ publicIp: null });
  const directory = createSnapshotDirectory((files) =>
    Object.assign(files.Reservations.Reservations[0], { Instances }),
  );
  expect((await diagnoseSnapshot(directory, { source: undefined })).verdict).toBe('unknown');
  expect((await diagnoseSnapshot(directory)).findings[0]?.code).toBe('no-public-address');
});

test('without Block Public Access data, only private paths are known, even for old instances', async () => {
  const directory = createSnapshotDirectory((files) => {
    delete files.options;
    delete files.Subnets.Subnets[0].BlockPublicAccessStates;
    files.Reservations.Reservations[0].Instances[0].LaunchTime = '2019-11-29T00:00:00Z';
    files.SecurityGroups.SecurityGroups[0].IpPermissions = [{ IpProtocol: '-1', IpRanges: [{ CidrIp: '0.0.0.0/0' }] }];
  });
  const { verdict, findings } = await diagnoseSnapshot(directory);
  expect([verdict, findings[0]?.message]).toEqual(['unknown', expect.stringContaining('block-public-access-options')]);
  expect((await diagnoseSnapshot(directory, { source: '10.0.1.99' })).verdict).toBe('ok');
});
