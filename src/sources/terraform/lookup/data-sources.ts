import { listResponseInstances } from '../../aws/index.ts';
import type { DataSourceSchema } from './query.ts';
import {
  createListReader,
  createSingleReader,
  type DataSourceReader,
  readAmiDataSource,
  readZonesDataSource,
  toCommonAttributes,
  toInstanceAttributes,
  toPrefixListAttributes,
  toSubnetAttributes,
  toVpcAttributes,
} from './readers.ts';

interface DataSourceDefinition extends DataSourceSchema {
  read: DataSourceReader;
}

const readSubnetIds = createListReader('DescribeSubnets', ({ Subnets = [] }) => ({
  ids: Subnets.map(({ SubnetId }) => SubnetId),
}));
const readPrefixList = createSingleReader(
  'DescribeManagedPrefixLists',
  (response) => response.PrefixLists,
  toPrefixListAttributes,
);

export const DATA_SOURCES: Record<string, DataSourceDefinition> = {
  aws_vpc: {
    filters: {
      id: 'vpc-id',
      cidr_block: 'cidr',
      default: 'is-default',
      state: 'state',
      dhcp_options_id: 'dhcp-options-id',
    },
    read: createSingleReader('DescribeVpcs', (response) => response.Vpcs, toVpcAttributes),
  },
  aws_vpcs: {
    filters: {},
    read: createListReader('DescribeVpcs', ({ Vpcs = [] }) => ({ ids: Vpcs.map(({ VpcId }) => VpcId) })),
  },
  aws_subnet: {
    filters: {
      id: 'subnet-id',
      vpc_id: 'vpc-id',
      cidr_block: 'cidr-block',
      ipv6_cidr_block: 'ipv6-cidr-block-association.ipv6-cidr-block',
      availability_zone: 'availability-zone',
      availability_zone_id: 'availability-zone-id',
      default_for_az: 'default-for-az',
      state: 'state',
    },
    read: createSingleReader('DescribeSubnets', (response) => response.Subnets, toSubnetAttributes),
  },
  aws_subnets: { filters: {}, read: readSubnetIds },
  aws_subnet_ids: { filters: { vpc_id: 'vpc-id' }, read: readSubnetIds },
  aws_security_group: {
    filters: { id: 'group-id', name: 'group-name', vpc_id: 'vpc-id' },
    read: createSingleReader(
      'DescribeSecurityGroups',
      (response) => response.SecurityGroups,
      (raw) => ({ ...toCommonAttributes(raw.GroupId, raw), name: raw.GroupName }),
    ),
  },
  aws_security_groups: {
    filters: {},
    read: createListReader('DescribeSecurityGroups', ({ SecurityGroups: securityGroups = [] }) => ({
      ids: securityGroups.map(({ GroupId }) => GroupId),
      vpc_ids: securityGroups.map(({ VpcId }) => VpcId),
    })),
  },
  aws_route_table: {
    filters: {
      route_table_id: 'route-table-id',
      vpc_id: 'vpc-id',
      subnet_id: 'association.subnet-id',
      gateway_id: 'association.gateway-id',
    },
    read: createSingleReader(
      'DescribeRouteTables',
      (response) => response.RouteTables,
      (raw) => ({ ...toCommonAttributes(raw.RouteTableId, raw), route_table_id: raw.RouteTableId }),
    ),
  },
  aws_internet_gateway: {
    filters: { internet_gateway_id: 'internet-gateway-id' },
    read: createSingleReader(
      'DescribeInternetGateways',
      (response) => response.InternetGateways,
      (raw) => ({
        ...toCommonAttributes(raw.InternetGatewayId, raw),
        internet_gateway_id: raw.InternetGatewayId,
        attachments: raw.Attachments?.map(({ State, VpcId }) => ({ state: State, vpc_id: VpcId })),
      }),
    ),
  },
  aws_vpc_peering_connection: {
    filters: {
      id: 'vpc-peering-connection-id',
      status: 'status-code',
      vpc_id: 'requester-vpc-info.vpc-id',
      owner_id: 'requester-vpc-info.owner-id',
      cidr_block: 'requester-vpc-info.cidr-block',
      peer_vpc_id: 'accepter-vpc-info.vpc-id',
      peer_owner_id: 'accepter-vpc-info.owner-id',
      peer_cidr_block: 'accepter-vpc-info.cidr-block',
    },
    read: createSingleReader(
      'DescribeVpcPeeringConnections',
      (response) => response.VpcPeeringConnections,
      ({ VpcPeeringConnectionId: id, Tags, RequesterVpcInfo: requester, AccepterVpcInfo: accepter }) => ({
        ...toCommonAttributes(id, { Tags, ...requester }),
        cidr_block: requester?.CidrBlock,
        peer_vpc_id: accepter?.VpcId,
        peer_cidr_block: accepter?.CidrBlock,
      }),
    ),
  },
  aws_ec2_transit_gateway: {
    filters: { id: 'transit-gateway-id' },
    read: createSingleReader(
      'DescribeTransitGateways',
      (response) => response.TransitGateways,
      (raw) => ({
        ...toCommonAttributes(raw.TransitGatewayId, raw),
        association_default_route_table_id: raw.Options?.AssociationDefaultRouteTableId,
        propagation_default_route_table_id: raw.Options?.PropagationDefaultRouteTableId,
      }),
    ),
  },
  aws_ami: {
    filters: {},
    otherArguments: ['owners', 'executable_users', 'name_regex', 'most_recent', 'include_deprecated'],
    read: readAmiDataSource,
  },
  aws_key_pair: {
    filters: { key_name: 'key-name', key_pair_id: 'key-pair-id' },
    read: createSingleReader(
      'DescribeKeyPairs',
      (response) => response.KeyPairs,
      (raw) => ({ ...toCommonAttributes(raw.KeyPairId, raw), key_name: raw.KeyName, public_key: raw.PublicKey }),
      { IncludePublicKey: true },
    ),
  },
  aws_eip: {
    filters: { id: 'allocation-id', public_ip: 'public-ip' },
    read: createSingleReader(
      'DescribeAddresses',
      (response) => response.Addresses,
      (raw) => ({
        ...toCommonAttributes(raw.AllocationId, raw),
        public_ip: raw.PublicIp,
        instance_id: raw.InstanceId ?? '',
        network_interface_id: raw.NetworkInterfaceId ?? '',
      }),
    ),
  },
  aws_instance: {
    filters: { instance_id: 'instance-id' },
    tagsArgument: 'instance_tags',
    read: createSingleReader(
      'DescribeInstances',
      (response) => listResponseInstances(response).filter(({ State }) => State?.Name !== 'terminated'),
      toInstanceAttributes,
    ),
  },
  aws_ec2_managed_prefix_list: { filters: { id: 'prefix-list-id', name: 'prefix-list-name' }, read: readPrefixList },
  aws_prefix_list: { filters: { prefix_list_id: 'prefix-list-id', name: 'prefix-list-name' }, read: readPrefixList },
  aws_availability_zones: {
    filters: { state: 'state' },
    otherArguments: ['all_availability_zones', 'exclude_names', 'exclude_zone_ids'],
    read: readZonesDataSource,
  },
  aws_region: {
    filters: {},
    read: async (_, { region }) => ({ attributes: { id: region, name: region, region } }),
  },
};
