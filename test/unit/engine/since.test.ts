import { expect, test } from 'vitest';
import { createTcpPermission, DEMO_IDS } from '../../../src/cli/demo/account.ts';
import { addPathChanges } from '../../../src/engine/since/index.ts';
import type { Evidence } from '../../../src/model/evidence.ts';
import { diagnose, RULES } from '../../../src/rules/index.ts';
import { readSnapshot } from '../../../src/sources/snapshot/read.ts';
import { createSnapshotDirectory, loadSnapshotEvidence } from '../../support/snapshots.ts';

type SnapshotFiles = Record<string, any>;
const getSecurityGroup = (files: SnapshotFiles) =>
  files.SecurityGroups.SecurityGroups.find((resource: any) => resource.GroupId === DEMO_IDS.securityGroup);
const getRouteTable = (files: SnapshotFiles) =>
  files.RouteTables.RouteTables.find((resource: any) => resource.RouteTableId === DEMO_IDS.routeTable);
const getNetworkAcl = (files: SnapshotFiles) =>
  files.NetworkAcls.NetworkAcls.find((resource: any) => resource.NetworkAclId === DEMO_IDS.acl);
const buildDenyEntry = (RuleNumber: number, CidrBlock: string) => ({
  RuleNumber,
  CidrBlock,
  Egress: false,
  Protocol: '-1',
  RuleAction: 'deny',
});

function compareEvidence(current: Evidence, previous: Evidence) {
  const { findings } = addPathChanges(RULES, diagnose(current), current, previous, 'noon');
  return { findings, changes: findings.filter(({ code }) => code === 'path-changed').map(({ message }) => message) };
}

const compareAfterChange = async (change: (files: SnapshotFiles) => unknown, source = '203.0.113.7') =>
  compareEvidence(
    await loadSnapshotEvidence(createSnapshotDirectory(change), { source }),
    await loadSnapshotEvidence(createSnapshotDirectory()),
  );

test.each<[string, (files: SnapshotFiles) => unknown]>([
  ['lost the inbound rule tcp 22 from 203.0.113.0/24', (files) => getSecurityGroup(files).IpPermissions.splice(0)],
  [
    'gained the inbound rule 5 (deny all',
    (files) => getNetworkAcl(files).Entries.push(buildDenyEntry(5, '203.0.113.0/28')),
  ],
  ['lost the route 0.0.0.0/0', (files) => getRouteTable(files).Routes.pop()],
  [
    'from running to stopped',
    (files) => Object.assign(files.Reservations.Reservations[0].Instances[0].State, { Name: 'stopped' }),
  ],
  [`from ${DEMO_IDS.vpc} to none`, (files) => files.InternetGateways.InternetGateways[0].Attachments.pop()],
  [
    `from ${DEMO_IDS.acl} to acl-1`,
    (files) => Object.assign(getNetworkAcl(files), { NetworkAclId: 'acl-1', Entries: [] }),
  ],
])('links a change to its finding: %s', async (text, change) => {
  const { findings, changes } = await compareAfterChange(change);
  expect(findings[0]).toMatchObject({ severity: 'error', message: expect.stringMatching(/new since noon\.$/) });
  expect(changes).toEqual([expect.stringContaining(text)]);
  expect(changes).toEqual([expect.stringContaining(`That is the cause of ${findings[0]?.code}`)]);
});

test('attributes the failure to a new source IP, and not to a harmless rule change', async () => {
  const { changes } = await compareAfterChange(
    (files) => getSecurityGroup(files).IpPermissions.push(createTcpPermission(22, '203.0.113.7/32')),
    '192.0.2.1',
  );
  expect(changes).toEqual([
    expect.stringMatching(/source address.*cause of/),
    expect.stringMatching(/gained.*\/32\.$/),
  ]);
});

test('omits changes that are not on the path', async () => {
  const { findings, changes } = await compareAfterChange((files) => {
    getSecurityGroup(files).IpPermissions.push(
      createTcpPermission(443, '0.0.0.0/0'),
      createTcpPermission(22, '192.0.2.0/24'),
    );
    getSecurityGroup(files).IpPermissionsEgress = [];
    getNetworkAcl(files).Entries.push(buildDenyEntry(5, '192.0.2.0/24'));
    getRouteTable(files).Routes.push({ DestinationCidrBlock: '172.16.0.0/12', GatewayId: 'vgw-1', State: 'active' });
  });
  expect(changes).toEqual([]);
  expect(findings.map(({ code }) => code)).toContain('path-unchanged');
});

test('reports a new edge route table', async () => {
  const { changes } = await compareAfterChange((files) =>
    files.RouteTables.RouteTables.push({ RouteTableId: 'rtb-e', Associations: [{ GatewayId: DEMO_IDS.gateway }] }),
  );
  expect(changes).toEqual([expect.stringMatching(/edge route table .* from none to rtb-e/)]);
});

test('does not report a missing fact as a change', async () => {
  const { findings, changes } = await compareAfterChange((files) => delete files.SecurityGroups);
  expect(changes).toEqual([]);
  expect(findings.find(({ code }) => code === 'path-not-compared')?.message).toContain(DEMO_IDS.securityGroup);
});

test('reports a changed host key', async () => {
  const { evidence } = await readSnapshot('fixtures/evidence/v1/healthy.json');
  const current = structuredClone(evidence);
  current.targets[0]!.probe!.attempts[0]!.hostKey!.fingerprint = 'SHA256:new';
  expect(compareEvidence(current, evidence).changes).toEqual([
    expect.stringMatching(/host key changed .* to SHA256:new/),
  ]);
});
