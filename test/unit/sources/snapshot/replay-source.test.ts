import { expect, test } from 'vitest';
import { buildAccount, createRoute, DEMO_IDS } from '../../../../src/cli/demo/account.ts';
import { addRunnerVpc, RUNNER_IDS } from '../../../../src/cli/demo/two-vpcs.ts';
import { diagnose } from '../../../../src/rules/index.ts';
import { createSnapshotDirectory, loadSnapshotEvidence } from '../../../support/snapshots.ts';

type Mutation = (files: any) => unknown;

const getBastion = (files: any) => files.Reservations.Reservations[0].Instances[1];

/** Adds an instance to the target's subnet, and allows ingress to the target only from that instance's security group. */
const addBastion: Mutation = (files) => {
  const { Instances, SecurityGroups } = JSON.parse(
    JSON.stringify(addRunnerVpc(buildAccount(), []))
      .replaceAll(RUNNER_IDS.vpc, DEMO_IDS.vpc)
      .replaceAll(RUNNER_IDS.subnet, DEMO_IDS.subnet)
      .replaceAll('10.1.1.24', '10.0.1.99'),
  );
  files.Reservations.Reservations[0].Instances.push(Instances[1]);
  SecurityGroups[0].IpPermissions = [{ IpProtocol: '-1', UserIdGroupPairs: [{ GroupId: RUNNER_IDS.securityGroup }] }];
  files.SecurityGroups = { SecurityGroups };
};

const createInterfaceMutation =
  (GroupId: string): Mutation =>
  (files) => {
    const nic = {
      NetworkInterfaceId: 'eni-07',
      VpcId: DEMO_IDS.vpc,
      PrivateIpAddress: '10.0.1.7',
      Groups: [{ GroupId }],
    };
    files.interfaces = { NetworkInterfaces: [nic] };
  };

const addVpnRoute: Mutation = (files) =>
  files.RouteTables.RouteTables[0].Routes.push(createRoute('192.168.0.0/16', { GatewayId: 'vgw-01' }));

const addReorderedAcls: Mutation = (files) => {
  files.duplicate = structuredClone(files.NetworkAcls);
  files.duplicate.NetworkAcls[0].Entries.reverse();
};

test.each<{
  name: string;
  source: string;
  target?: string;
  mutate?: Mutation;
  expectedVerdict: string;
  expectedCode?: string;
}>([
  { name: 'a Name tag', source: 'ci-runner', expectedVerdict: 'ok' },
  {
    name: 'a stopped instance',
    source: 'ci-runner',
    mutate: (files) => (getBastion(files).State.Name = 'stopped'),
    expectedVerdict: 'fail',
    expectedCode: 'instance-stopped',
  },
  { name: 'the target itself', source: DEMO_IDS.instance, expectedVerdict: 'ok' },
  { name: 'an IPv6 address', source: '2001:db8::7', expectedVerdict: 'fail', expectedCode: 'no-ipv6-address' },
  {
    name: 'an interface in the allowed security group',
    source: '10.0.1.7',
    mutate: createInterfaceMutation(RUNNER_IDS.securityGroup),
    expectedVerdict: 'ok',
  },
  {
    name: 'an interface in another security group',
    source: '10.0.1.7',
    mutate: createInterfaceMutation('sg-07'),
    expectedVerdict: 'fail',
    expectedCode: 'security-group-blocks',
  },
  { name: 'a private IP whose owner is unknown', source: '10.0.1.7', expectedVerdict: 'unknown' },
  {
    name: 'a private IP behind a VPN',
    source: '192.168.1.5',
    mutate: addVpnRoute,
    expectedVerdict: 'fail',
    expectedCode: 'security-group-blocks',
  },
  {
    name: 'the same subnet to the public DNS name',
    source: 'ci-runner',
    target: 'ec2-198-51-100-24.eu-west-1.compute.amazonaws.com',
    expectedVerdict: 'ok',
  },
  {
    name: 'the same subnet to the public IP',
    source: 'ci-runner',
    target: '198.51.100.24',
    expectedVerdict: 'fail',
    expectedCode: 'source-without-address',
  },
  {
    name: 'the same subnet, with network ACLs captured twice in different orders',
    source: 'ci-runner',
    mutate: addReorderedAcls,
    expectedVerdict: 'ok',
  },
])(
  'checks the path from $name',
  async ({ source, target = DEMO_IDS.instance, mutate, expectedVerdict, expectedCode }) => {
    const directory = createSnapshotDirectory((files) => {
      addBastion(files);
      mutate?.(files);
    });
    const { verdict, findings } = diagnose(await loadSnapshotEvidence(directory, { source, target }));
    expect(verdict).toBe(expectedVerdict);
    expect(findings.find(({ severity }) => severity === 'error')?.code).toBe(expectedCode);
  },
);

test('does not report private-address for a stopped instance when no source is given', async () => {
  const { Instances } = buildAccount({ state: 'stopped' });
  const directory = createSnapshotDirectory((files) => (files.Reservations.Reservations[0].Instances = Instances));
  const { findings } = diagnose(await loadSnapshotEvidence(directory, { source: undefined }));
  expect(findings.map(({ code }) => code)).not.toContain('private-address');
});
