import { hash } from 'node:crypto';
import type * as Ec2 from '@aws-sdk/client-ec2';
import {
  ACCOUNT_ID,
  buildAccount,
  createAclEntry,
  createRoute,
  createTcpPermission,
  type DemoAccount,
} from '../../src/cli/demo/account.ts';

const INSTANCES_PER_SUBNET = 50;
const INSTANCES_PER_GROUP = 20;
const SUBNETS_PER_VPC = 10;

/**
 * Builds a region of `size` instances, some stopped, with public and private subnets and both strict and open rules.
 * Never connect to its IP addresses.
 */
export function buildFleet(size: number, seed: number, tag = 'a'): DemoAccount {
  let drawCount = 0;
  const pickInteger = (count: number) => hash('sha256', `${seed}:${drawCount++}`, 'buffer').readUInt32BE() % count;
  const formatId = (kind: string, index: number) => `${kind}-0${tag}${index.toString(16).padStart(15, '0')}`;
  const baseAccount = buildAccount();
  const [templateInstance] = baseAccount.Instances as [Ec2.Instance];
  const subnetCount = Math.max(5, Math.ceil(size / INSTANCES_PER_SUBNET));
  const vpcCount = Math.ceil(subnetCount / SUBNETS_PER_VPC);
  const groupsPerVpc = Math.max(6, Math.ceil(size / INSTANCES_PER_GROUP / vpcCount));
  const fleet: DemoAccount = {
    ...baseAccount,
    ...{ Instances: [], NetworkInterfaces: [], Vpcs: [], Subnets: [], SecurityGroups: [], NetworkAcls: [] },
    ...{ RouteTables: [], InternetGateways: [], UserData: {}, Consoles: {} },
    PrefixListEntries: { [formatId('pl', 0)]: [{ Cidr: '203.0.113.0/24' }] },
  };

  for (let vpcIndex = 0; vpcIndex < vpcCount; vpcIndex++) {
    const VpcId = formatId('vpc', vpcIndex);
    fleet.Vpcs.push({ ...baseAccount.Vpcs[0], VpcId, CidrBlock: `10.${vpcIndex}.0.0/16` });
    const Attachments = [{ ...baseAccount.InternetGateways[0]!.Attachments![0], VpcId }];
    fleet.InternetGateways.push({ InternetGatewayId: formatId('igw', vpcIndex), Attachments });
    for (let groupIndex = 0; groupIndex < groupsPerVpc; groupIndex++) {
      const sshRule = [
        createTcpPermission(22, '203.0.113.0/24'),
        createTcpPermission(22, '0.0.0.0/0'),
        createTcpPermission(22, `192.0.2.${pickInteger(256)}/32`),
        { IpProtocol: 'tcp', FromPort: 22, ToPort: 22, PrefixListIds: [{ PrefixListId: formatId('pl', 0) }] },
        createTcpPermission(22, '10.0.0.0/8'),
        createTcpPermission(5432, '10.0.0.0/8'),
      ][groupIndex % 6]!;
      const IpPermissions = [
        sshRule,
        createTcpPermission(443, '0.0.0.0/0'),
        createTcpPermission(8000 + pickInteger(999), `10.${vpcIndex}.0.0/16`),
      ];
      const GroupId = formatId('sg', vpcIndex * groupsPerVpc + groupIndex);
      fleet.SecurityGroups.push({ ...baseAccount.SecurityGroups[0], VpcId, GroupId, IpPermissions });
    }
  }

  const getVpcIndex = (subnetIndex: number) => Math.floor(subnetIndex / SUBNETS_PER_VPC);
  const getSubnetPrefix = (subnetIndex: number) => `10.${getVpcIndex(subnetIndex)}.${subnetIndex % SUBNETS_PER_VPC}`;
  for (let subnetIndex = 0; subnetIndex < subnetCount; subnetIndex++) {
    const vpcIndex = getVpcIndex(subnetIndex);
    const [VpcId, SubnetId] = [formatId('vpc', vpcIndex), formatId('subnet', subnetIndex)];
    fleet.Subnets.push({
      ...baseAccount.Subnets[0],
      VpcId,
      SubnetId,
      CidrBlock: `${getSubnetPrefix(subnetIndex)}.0/24`,
    });
    const defaultRoutes =
      subnetIndex % 5 === 4 ? [] : [createRoute('0.0.0.0/0', { GatewayId: formatId('igw', vpcIndex) })];
    const Routes = [createRoute(`10.${vpcIndex}.0.0/16`, { GatewayId: 'local' }), ...defaultRoutes];
    fleet.RouteTables.push({ VpcId, RouteTableId: formatId('rtb', subnetIndex), Routes, Associations: [{ SubnetId }] });
    const Entries = [
      createAclEntry('in', 100, 'allow'),
      createAclEntry('out', 100, 'allow', subnetIndex % 5 === 3 ? [443, 443] : undefined),
    ];
    fleet.NetworkAcls.push({
      VpcId,
      NetworkAclId: formatId('acl', subnetIndex),
      Entries,
      Associations: [{ SubnetId }],
    });
  }

  for (let index = 0; index < size; index++) {
    const subnetIndex = index % subnetCount;
    const isStopped = pickInteger(10) === 0;
    const PrivateIpAddress = `${getSubnetPrefix(subnetIndex)}.${4 + Math.floor(index / subnetCount)}`;
    const PublicIp = isStopped || pickInteger(5) === 0 ? undefined : `198.51.${index >> 8}.${index & 255}`;
    const Association = PublicIp ? { PublicIp, IpOwnerId: 'amazon' } : undefined;
    const groupIndexes = new Set(
      Array.from(
        { length: 1 + pickInteger(2) },
        () => getVpcIndex(subnetIndex) * groupsPerVpc + pickInteger(groupsPerVpc),
      ),
    );
    const Groups = [...groupIndexes].map((groupIndex) => ({
      GroupId: formatId('sg', groupIndex),
      GroupName: `group-${groupIndex}`,
    }));
    const placement = {
      VpcId: formatId('vpc', getVpcIndex(subnetIndex)),
      SubnetId: formatId('subnet', subnetIndex),
      PrivateIpAddress,
    };
    const PrivateIpAddresses = [{ PrivateIpAddress, Primary: true, Association }];
    const networkInterface = {
      ...templateInstance.NetworkInterfaces![0],
      ...placement,
      Association,
      Groups,
      PrivateIpAddresses,
      OwnerId: ACCOUNT_ID,
    };
    const Ebs = {
      VolumeId: formatId('vol', index),
      Status: 'attached' as const,
      AttachTime: templateInstance.LaunchTime,
    };
    fleet.Instances.push({
      ...templateInstance,
      ...placement,
      InstanceId: formatId('i', index),
      State: isStopped ? { Name: 'stopped', Code: 80 } : templateInstance.State,
      PublicIpAddress: PublicIp,
      PublicDnsName: undefined,
      SecurityGroups: Groups,
      NetworkInterfaces: [{ ...networkInterface, NetworkInterfaceId: formatId('eni', index) }],
      BlockDeviceMappings: [{ DeviceName: '/dev/sda1', Ebs }],
      Tags: [
        { Key: 'Name', Value: `host-${index}` },
        { Key: 'env', Value: ['prod', 'dev', 'test'][pickInteger(3)] },
      ],
    });
  }
  return fleet;
}
