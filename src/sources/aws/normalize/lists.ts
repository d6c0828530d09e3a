import type { Ec2Output } from '../api/operations.ts';
import { type Ec2Responses, indexResponse, type ListOperation, type ResponseIndex } from './responses.ts';

type ElementType<List> = List extends (infer Item)[] ? Item : never;
type Fields<Response> = {
  [List in keyof Response]-?: readonly [List, keyof ElementType<Response[List]>];
}[keyof Response];

/** For each operation, the response field that contains the list and the item field that identifies an item. */
const LIST_FIELDS = {
  DescribeImages: ['Images', 'ImageId'],
  DescribeInstanceConnectEndpoints: ['InstanceConnectEndpoints', 'InstanceConnectEndpointId'],
  DescribeInstanceImageMetadata: ['InstanceImageMetadata', 'InstanceId'],
  DescribeInstanceStatus: ['InstanceStatuses', 'InstanceId'],
  DescribeInternetGateways: ['InternetGateways', 'InternetGatewayId'],
  DescribeKeyPairs: ['KeyPairs', 'KeyName'],
  DescribeNatGateways: ['NatGateways', 'NatGatewayId'],
  DescribeNetworkAcls: ['NetworkAcls', 'NetworkAclId'],
  DescribeRouteTables: ['RouteTables', 'RouteTableId'],
  DescribeSecurityGroups: ['SecurityGroups', 'GroupId'],
  DescribeSubnets: ['Subnets', 'SubnetId'],
  DescribeTransitGatewayAttachments: ['TransitGatewayAttachments', 'TransitGatewayAttachmentId'],
  DescribeTransitGatewayRouteTables: ['TransitGatewayRouteTables', 'TransitGatewayRouteTableId'],
  DescribeTransitGatewayVpcAttachments: ['TransitGatewayVpcAttachments', 'TransitGatewayAttachmentId'],
  DescribeTransitGateways: ['TransitGateways', 'TransitGatewayId'],
  DescribeVpcPeeringConnections: ['VpcPeeringConnections', 'VpcPeeringConnectionId'],
  DescribeVpcs: ['Vpcs', 'VpcId'],
} as const satisfies { [O in ListOperation]?: Fields<Ec2Output<O>> };

type Listing = keyof typeof LIST_FIELDS;
type Item<O extends Listing> = ElementType<Ec2Output<O>[(typeof LIST_FIELDS)[O][0] & keyof Ec2Output<O>]>;

/** Indexes the items in the response to `operation` by their ID. */
export function indexResponseItems<O extends Listing>(responses: Ec2Responses, operation: O): ResponseIndex<Item<O>> {
  // TypeScript cannot correlate a generic key with its row. `satisfies` checks the table at its declaration.
  const [listField, keyField] = LIST_FIELDS[operation];
  return indexResponse(
    responses,
    operation,
    (response) => (response as Record<string, Item<O>[] | undefined>)[listField],
    (item) => (item as Record<string, string | undefined>)[keyField],
  );
}
