import type { Network } from '../../../model/network.ts';

/** A kind of EC2 API response that contains a list. */
export interface ResponseKind {
  operation: string;
  /** The key of the list, which identifies a file as this kind. */
  key: string;
  /** A key that every item has. It distinguishes this response from another service's with the same `key`. */
  id: string;
  /** The tables that a truncated list makes incomplete. If absent, a truncated list is discarded. */
  tables?: (keyof Network)[];
  flags?: string;
}

function defineKind(
  operation: string,
  id: string,
  tables?: ResponseKind['tables'],
  overrides?: Partial<ResponseKind>,
): ResponseKind {
  return { operation, key: operation.replace(/^Describe/, ''), id, tables, ...overrides };
}

export const RESPONSE_KINDS: ResponseKind[] = [
  defineKind('DescribeInstances', 'Instances', ['instances', 'interfaces'], { key: 'Reservations' }),
  defineKind('DescribeNetworkInterfaces', 'NetworkInterfaceId', ['interfaces']),
  defineKind('DescribeSubnets', 'SubnetId', ['subnets']),
  defineKind('DescribeSecurityGroups', 'GroupId', ['securityGroups']),
  defineKind('DescribeNetworkAcls', 'NetworkAclId', ['acls']),
  defineKind('DescribeRouteTables', 'RouteTableId', ['routeTables']),
  defineKind('DescribeInternetGateways', 'InternetGatewayId', ['internetGateways']),
  defineKind('DescribeNatGateways', 'NatGatewayId', ['natGateways']),
  defineKind('DescribeVpcs', 'VpcId', ['vpcs']),
  defineKind('DescribeVpcPeeringConnections', 'VpcPeeringConnectionId', ['peerings']),
  defineKind('DescribeTransitGateways', 'TransitGatewayId', ['transitGateways']),
  defineKind('DescribeTransitGatewayAttachments', 'TransitGatewayAttachmentId', ['transitAttachments']),
  defineKind('DescribeTransitGatewayVpcAttachments', 'TransitGatewayAttachmentId', ['transitAttachments']),
  defineKind('DescribeTransitGatewayRouteTables', 'TransitGatewayRouteTableId', ['transitRouteTables']),
  defineKind('DescribeInstanceConnectEndpoints', 'InstanceConnectEndpointId', ['connectEndpoints']),
  defineKind('DescribeInstanceStatus', 'InstanceId', undefined, {
    key: 'InstanceStatuses',
    flags: '--include-all-instances',
  }),
  defineKind('DescribeImages', 'ImageId', undefined, { flags: '--image-ids AMI' }),
  defineKind('DescribeInstanceImageMetadata', 'InstanceId'),
  defineKind('DescribeKeyPairs', 'KeyName', undefined, { flags: '--include-public-key' }),
  defineKind('DescribeAddresses', 'PublicIp'),
  defineKind('DescribeVpcBlockPublicAccessExclusions', 'ExclusionId', undefined, { flags: '--max-results 1000' }),
];

export function formatCaptureCommand({ operation, flags }: Pick<ResponseKind, 'operation' | 'flags'>): string {
  const name = operation.replace(/(?<=.)[A-Z]/g, '-$&').toLowerCase();
  return `\`aws ec2 ${name}${flags ? ` ${flags}` : ''}\``;
}
