import type { DemoAccount } from './account.ts';
import type { Ec2QuerySpec } from './ec2-query.ts';

const TRANSIT_GATEWAY_FILTER = 'transit-gateway-id';

/** The query specifications of the account's lists that a `Describe*` action returns unchanged. */
export const QUERY_SPECS = {
  Addresses: {
    ids: { PublicIp: 'InvalidAddress.NotFound', AllocationId: 'InvalidAllocationID.NotFound' },
    filters: ['allocation-id', 'instance-id', 'network-interface-id', 'public-ip'],
    maxResults: 0,
  },
  AvailabilityZones: { filters: ['state', 'zone-name', 'opt-in-status'], maxResults: 0 },
  Images: { ids: { ImageId: 'InvalidAMIID.NotFound' }, filters: ['image-id', 'name', 'owner-id'] },
  InstanceConnectEndpoints: { filters: ['vpc-id'], maxResults: 50 },
  InternetGateways: {
    ids: { InternetGatewayId: 'InvalidInternetGatewayID.NotFound' },
    filters: ['internet-gateway-id'],
    paths: { 'attachment.vpc-id': 'Attachments.VpcId', 'attachment.state': 'Attachments.State' },
  },
  NatGateways: { ids: { NatGatewayId: 'NatGatewayNotFound' } },
  NetworkAcls: {
    ids: { NetworkAclId: 'InvalidNetworkAclID.NotFound' },
    filters: ['network-acl-id', 'vpc-id'],
    paths: { 'association.subnet-id': 'Associations.SubnetId', default: 'IsDefault' },
  },
  NetworkInterfaces: {
    ids: { NetworkInterfaceId: 'InvalidNetworkInterfaceID.NotFound' },
    filters: ['network-interface-id', 'attachment.instance-id', 'vpc-id', 'subnet-id'],
  },
  PrefixLists: {
    ids: { PrefixListId: 'InvalidPrefixListID.NotFound' },
    filters: ['prefix-list-id', 'prefix-list-name'],
    maxResults: 100,
  },
  RouteTables: {
    ids: { RouteTableId: 'InvalidRouteTableID.NotFound' },
    filters: ['route-table-id', 'vpc-id'],
    paths: {
      'association.subnet-id': 'Associations.SubnetId',
      'association.gateway-id': 'Associations.GatewayId',
      'association.main': 'Associations.Main',
    },
    maxResults: 100,
  },
  SecurityGroups: {
    ids: { GroupId: 'InvalidGroup.NotFound', GroupName: 'InvalidGroup.NotFound' },
    filters: ['group-id', 'group-name', 'vpc-id'],
  },
  Subnets: {
    ids: { SubnetId: 'InvalidSubnetID.NotFound' },
    filters: ['subnet-id', 'vpc-id', 'default-for-az', 'availability-zone', 'cidr-block'],
  },
  TransitGatewayAttachments: { filters: [TRANSIT_GATEWAY_FILTER, 'resource-id'] },
  TransitGatewayRouteTables: { filters: [TRANSIT_GATEWAY_FILTER] },
  TransitGatewayVpcAttachments: { filters: [TRANSIT_GATEWAY_FILTER, 'vpc-id'] },
  TransitGateways: { filters: [TRANSIT_GATEWAY_FILTER] },
  VpcBlockPublicAccessExclusions: { filters: ['resource-arn', 'state', 'internet-gateway-exclusion-mode'] },
  VpcPeeringConnections: {
    filters: ['vpc-peering-connection-id', 'requester-vpc-info.vpc-id', 'accepter-vpc-info.vpc-id'],
  },
  Vpcs: { ids: { VpcId: 'InvalidVpcID.NotFound' }, filters: ['vpc-id', 'is-default'], paths: { cidr: 'CidrBlock' } },
} satisfies { [List in keyof DemoAccount]?: Ec2QuerySpec };

export const INSTANCE_QUERY_SPEC: Ec2QuerySpec = {
  ids: { InstanceId: 'InvalidInstanceID.NotFound' },
  filters: ['instance-id', 'image-id', 'key-name', 'vpc-id', 'subnet-id', 'private-ip-address', 'ipv6-address'],
  paths: {
    'instance-state-name': 'State.Name',
    'instance.group-id': 'SecurityGroups.GroupId',
    'ip-address': 'PublicIpAddress',
    'network-interface.addresses.association.public-ip': 'NetworkInterfaces.PrivateIpAddresses.Association.PublicIp',
    'network-interface.addresses.private-ip-address': 'NetworkInterfaces.PrivateIpAddresses.PrivateIpAddress',
    'network-interface.ipv6-addresses.ipv6-address': 'NetworkInterfaces.Ipv6Addresses.Ipv6Address',
  },
};
