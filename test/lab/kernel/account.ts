import type * as ec2 from '@aws-sdk/client-ec2';

/** The lists that `aws ec2 describe-*` prints. This is the only input that sshwhy and the kernel translation share. */
export interface LabAccount {
  Instances: ec2.Instance[];
  Vpcs: ec2.Vpc[];
  Subnets: ec2.Subnet[];
  SecurityGroups: ec2.SecurityGroup[];
  NetworkAcls: ec2.NetworkAcl[];
  RouteTables: ec2.RouteTable[];
  InternetGateways: ec2.InternetGateway[];
  NatGateways: ec2.NatGateway[];
  VpcPeeringConnections: ec2.VpcPeeringConnection[];
  TransitGateways: ec2.TransitGateway[];
  TransitGatewayAttachments: ec2.TransitGatewayAttachment[];
  TransitGatewayVpcAttachments: ec2.TransitGatewayVpcAttachment[];
  /** Keyed by transit gateway route table ID. */
  transitRoutes: Record<string, ec2.TransitGatewayRoute[]>;
  /** Keyed by prefix list ID. */
  prefixLists: Record<string, string[]>;
}

export const listInterfaces = (account: LabAccount) =>
  account.Instances.flatMap((instance) => instance.NetworkInterfaces!);

export const findInternetGateway = (account: LabAccount, vpcId: string) =>
  account.InternetGateways.find(({ Attachments }) => Attachments!.some(({ VpcId }) => VpcId === vpcId));
