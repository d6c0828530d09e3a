import type * as Ec2 from '@aws-sdk/client-ec2';
import type { DemoKey } from './keys.ts';
import { LOOPBACK } from './loopback.ts';

export const ACCOUNT_ID = '123456789012';
export const REGION = 'eu-west-1';
export const CALLER_IP = '203.0.113.7';
export const OFFICE_CIDR = '203.0.113.0/24';
export const INSTANCE_NAME = 'web-1';
export const PRIVATE_IP = '10.0.1.24';
export const IMAGE_USER = 'ubuntu';
export const KEY_NAME = 'deploy';

export const DEMO_IDS = {
  instance: 'i-0abc123def4567890',
  interface: 'eni-07f3a9c2d41b5e860',
  vpc: 'vpc-0d4e8b1a7c2f39560',
  subnet: 'subnet-05c1f7e93a8d2b640',
  securityGroup: 'sg-0b2d6f8a1c3e57940',
  acl: 'acl-0c3a5e7b9d1f24680',
  routeTable: 'rtb-09e2c4a6f8b1d3570',
  gateway: 'igw-0a1c3e5f7b9d24680',
  image: 'ami-0e6b2d8f4a1c37590',
} as const;

const ZONE = `${REGION}a`;
const VPC_CIDR = '10.0.0.0/16';
const ANY_IPV4_CIDR = '0.0.0.0/0';
const FINAL_ACL_RULE = 32767;
const HOUR_MS = 3_600_000;

/** The resources in one region of an account, in the AWS SDK's types. */
export interface DemoAccount {
  OwnerId: string;
  Instances: Ec2.Instance[];
  /** An instance without an entry passes its status checks. */
  InstanceStatuses: Ec2.InstanceStatus[];
  NetworkInterfaces: Ec2.NetworkInterface[];
  Addresses: Ec2.Address[];
  Vpcs: Ec2.Vpc[];
  Subnets: Ec2.Subnet[];
  SecurityGroups: Ec2.SecurityGroup[];
  /** The most rules that a security group can have in each direction. Default: 60. */
  RuleQuota?: number;
  NetworkAcls: Ec2.NetworkAcl[];
  RouteTables: Ec2.RouteTable[];
  InternetGateways: Ec2.InternetGateway[];
  InstanceConnectEndpoints: Ec2.Ec2InstanceConnectEndpoint[];
  /** The SSM Agent status that Systems Manager reports. */
  InstanceInformationList: { InstanceId: string; PingStatus: string; AgentVersion: string }[];
  NatGateways: Ec2.NatGateway[];
  VpcPeeringConnections?: Ec2.VpcPeeringConnection[];
  TransitGateways?: Ec2.TransitGateway[];
  TransitGatewayAttachments?: Ec2.TransitGatewayAttachment[];
  TransitGatewayVpcAttachments?: Ec2.TransitGatewayVpcAttachment[];
  TransitGatewayRouteTables?: Ec2.TransitGatewayRouteTable[];
  /** Keyed by route table ID. */
  TransitGatewayRoutes?: Record<string, Ec2.TransitGatewayRoute[]>;
  Images: Ec2.Image[];
  /** Returned only by DescribeInstanceImageMetadata. */
  DeregisteredImages: Ec2.Image[];
  KeyPairs: Ec2.KeyPairInfo[];
  AvailabilityZones: Ec2.AvailabilityZone[];
  PrefixLists: Ec2.ManagedPrefixList[];
  PrefixListEntries: Record<string, Ec2.PrefixListEntry[]>;
  /**
   * Plain-text console output, keyed by instance ID. With `postedAt`, it is buffered output, and the instance does not
   * support `Latest`.
   */
  Consoles: Record<string, { text: string; postedAt?: Date }>;
  /** Keyed by instance ID. Not base64-encoded. */
  UserData: Record<string, string | Uint8Array | undefined>;
  VpcBlockPublicAccessOptions: Ec2.VpcBlockPublicAccessOptions;
  VpcBlockPublicAccessExclusions: Ec2.VpcBlockPublicAccessExclusion[];
}

/** Overrides of the default account, whose one instance the caller can log in to. */
export interface DemoAccountOptions {
  /** The port that the default security group rule allows. */
  port?: number;
  key?: DemoKey;
  publicIp?: string | null;
  state?: 'pending' | 'running' | 'stopped';
  uptimeMs?: number;
  consoleOutput?: string;
  userData?: string | Uint8Array;
  ingress?: Ec2.IpPermission[];
  /** Excludes the final deny rules. If set, the network ACL is not the default one. */
  aclEntries?: Ec2.NetworkAclEntry[];
  /** Excludes the local route. */
  routes?: Ec2.Route[];
  connectEndpoints?: Ec2.Ec2InstanceConnectEndpoint[];
  publicAccessBlock?: Ec2.InternetGatewayBlockMode;
}

/** An EC2 Instance Connect Endpoint in the instance's subnet and security group. */
export const CONNECT_ENDPOINT: Ec2.Ec2InstanceConnectEndpoint = {
  InstanceConnectEndpointId: 'eice-04d7b1e9a3c5f2680',
  VpcId: DEMO_IDS.vpc,
  SubnetId: DEMO_IDS.subnet,
  SecurityGroupIds: [DEMO_IDS.securityGroup],
  PreserveClientIp: false,
  State: 'create-complete',
};

export function createTcpPermission(port: number, cidr: string, description?: string): Ec2.IpPermission {
  return { IpProtocol: 'tcp', FromPort: port, ToPort: port, IpRanges: [{ CidrIp: cidr, Description: description }] };
}

/** Creates a network ACL entry for 0.0.0.0/0. It matches the TCP `ports` if given, and otherwise all traffic. */
export function createAclEntry(
  direction: 'in' | 'out',
  ruleNumber: number,
  action: Ec2.RuleAction,
  ports?: [from: number, to: number],
): Ec2.NetworkAclEntry {
  return {
    Egress: direction === 'out',
    RuleNumber: ruleNumber,
    RuleAction: action,
    CidrBlock: ANY_IPV4_CIDR,
    Protocol: ports ? '6' : '-1',
    PortRange: ports && { From: ports[0], To: ports[1] },
  };
}

export function createRoute(cidr: string, target: Ec2.Route): Ec2.Route {
  return { DestinationCidrBlock: cidr, State: 'active', Origin: 'CreateRoute', ...target };
}

function buildInstanceResources(
  options: DemoAccountOptions,
  launchedAt: Date,
): Pick<DemoAccount, 'Instances' | 'NetworkInterfaces'> {
  const { state = 'running', publicIp = state === 'stopped' ? null : LOOPBACK } = options;
  const PublicDnsName = publicIp ? `ec2-${publicIp.replaceAll('.', '-')}.${REGION}.compute.amazonaws.com` : '';
  const Association = publicIp ? { PublicIp: publicIp, PublicDnsName, IpOwnerId: 'amazon' } : undefined;
  const Groups = [{ GroupId: DEMO_IDS.securityGroup, GroupName: 'web' }];
  const networkFields = {
    VpcId: DEMO_IDS.vpc,
    SubnetId: DEMO_IDS.subnet,
    PrivateIpAddress: PRIVATE_IP,
    PrivateDnsName: `ip-${PRIVATE_IP.replaceAll('.', '-')}.${REGION}.compute.internal`,
  };
  const networkInterface = {
    ...networkFields,
    NetworkInterfaceId: DEMO_IDS.interface,
    OwnerId: ACCOUNT_ID,
    Status: 'in-use',
    Association,
    Groups,
    Attachment: { InstanceId: DEMO_IDS.instance, DeviceIndex: 0, Status: 'attached', AttachTime: launchedAt },
    PrivateIpAddresses: [{ PrivateIpAddress: PRIVATE_IP, Primary: true, Association }],
    Ipv6Addresses: [],
  } satisfies Ec2.NetworkInterface;
  const instance: Ec2.Instance = {
    ...networkFields,
    InstanceId: DEMO_IDS.instance,
    InstanceType: 't3.micro',
    ImageId: DEMO_IDS.image,
    KeyName: KEY_NAME,
    LaunchTime: launchedAt,
    State: { Name: state, Code: { pending: 0, running: 16, stopped: 80 }[state] },
    Placement: { AvailabilityZone: ZONE },
    PublicIpAddress: publicIp ?? undefined,
    PublicDnsName,
    MetadataOptions: { HttpEndpoint: 'enabled', HttpTokens: 'required' },
    SecurityGroups: Groups,
    NetworkInterfaces: [networkInterface],
    Tags: [{ Key: 'Name', Value: INSTANCE_NAME }],
  };
  return { Instances: [instance], NetworkInterfaces: [networkInterface] };
}

function buildFirewallResources(options: DemoAccountOptions): Pick<DemoAccount, 'SecurityGroups' | 'NetworkAcls'> {
  const { port = 22, aclEntries = [createAclEntry('in', 100, 'allow'), createAclEntry('out', 100, 'allow')] } = options;
  const vpcFields = { VpcId: DEMO_IDS.vpc, OwnerId: ACCOUNT_ID };
  return {
    SecurityGroups: [
      {
        ...vpcFields,
        GroupId: DEMO_IDS.securityGroup,
        GroupName: 'web',
        IpPermissions: options.ingress ?? [createTcpPermission(port, OFFICE_CIDR, 'office')],
        IpPermissionsEgress: [{ IpProtocol: '-1', IpRanges: [{ CidrIp: ANY_IPV4_CIDR }] }],
      },
    ],
    NetworkAcls: [
      {
        ...vpcFields,
        NetworkAclId: DEMO_IDS.acl,
        IsDefault: options.aclEntries === undefined,
        Associations: [{ NetworkAclId: DEMO_IDS.acl, SubnetId: DEMO_IDS.subnet }],
        Entries: [
          ...aclEntries,
          createAclEntry('in', FINAL_ACL_RULE, 'deny'),
          createAclEntry('out', FINAL_ACL_RULE, 'deny'),
        ],
      },
    ],
  };
}

function buildVpcResources(
  options: DemoAccountOptions,
): Pick<DemoAccount, 'Vpcs' | 'Subnets' | 'RouteTables' | 'InternetGateways'> {
  const { routes = [createRoute(ANY_IPV4_CIDR, { GatewayId: DEMO_IDS.gateway })], publicAccessBlock = 'off' } = options;
  const vpcFields = { VpcId: DEMO_IDS.vpc, OwnerId: ACCOUNT_ID };
  const BlockPublicAccessStates = { InternetGatewayBlockMode: publicAccessBlock };
  // EC2 reports an attached gateway as `available`, which is missing from the SDK's type.
  const attachedState = 'available' as Ec2.AttachmentStatus;
  return {
    Vpcs: [{ ...vpcFields, CidrBlock: VPC_CIDR, State: 'available', IsDefault: false, BlockPublicAccessStates }],
    Subnets: [
      {
        ...vpcFields,
        SubnetId: DEMO_IDS.subnet,
        CidrBlock: '10.0.1.0/24',
        AvailabilityZone: ZONE,
        BlockPublicAccessStates,
      },
    ],
    RouteTables: [
      {
        ...vpcFields,
        RouteTableId: DEMO_IDS.routeTable,
        Associations: [{ RouteTableId: DEMO_IDS.routeTable, Main: true, AssociationState: { State: 'associated' } }],
        Routes: [createRoute(VPC_CIDR, { GatewayId: 'local', Origin: 'CreateRouteTable' }), ...routes],
      },
    ],
    InternetGateways: [
      {
        InternetGatewayId: DEMO_IDS.gateway,
        OwnerId: ACCOUNT_ID,
        Attachments: [{ VpcId: DEMO_IDS.vpc, State: attachedState }],
      },
    ],
  };
}

/** Builds an account with one Ubuntu instance in a public subnet. By default, it allows SSH from `CALLER_IP`. */
export function buildAccount(options: DemoAccountOptions = {}): DemoAccount {
  const launchedAt = new Date(Date.now() - (options.uptimeMs ?? 3 * HOUR_MS));
  return {
    OwnerId: ACCOUNT_ID,
    NatGateways: [],
    InstanceConnectEndpoints: options.connectEndpoints ?? [],
    InstanceInformationList: [],
    ...buildInstanceResources(options, launchedAt),
    ...buildFirewallResources(options),
    ...buildVpcResources(options),
    InstanceStatuses: [],
    Addresses: [],
    Images: [
      {
        ImageId: DEMO_IDS.image,
        Name: 'ubuntu/images/hvm-ssd-gp3/ubuntu-noble-24.04-amd64-server-20250115',
        OwnerId: '099720109477',
        State: 'available',
      },
    ],
    DeregisteredImages: [],
    KeyPairs: [
      {
        KeyName: KEY_NAME,
        KeyType: 'ed25519',
        PublicKey: options.key?.publicKey,
        KeyFingerprint: options.key?.awsFingerprint,
        CreateTime: new Date(launchedAt.getTime() - HOUR_MS),
      },
    ],
    AvailabilityZones: [{ ZoneName: ZONE, ZoneId: 'euw1-az1', State: 'available', OptInStatus: 'opt-in-not-required' }],
    PrefixLists: [],
    PrefixListEntries: {},
    UserData: { [DEMO_IDS.instance]: options.userData },
    Consoles: { [DEMO_IDS.instance]: { text: options.consoleOutput ?? '' } },
    VpcBlockPublicAccessOptions: { InternetGatewayBlockMode: options.publicAccessBlock ?? 'off', ManagedBy: 'account' },
    VpcBlockPublicAccessExclusions: [],
  };
}
