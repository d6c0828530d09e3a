import { createMissingFact, type Fact, isMissing, type Missing } from './fact.ts';
import type { Instance } from './instance.ts';
import type {
  ConnectEndpoint,
  Peering,
  TransitAttachment,
  TransitGateway,
  TransitRouteTable,
  Vpc,
} from './vpc-links.ts';

/** An AWS ID, or the Terraform address of a resource that does not exist yet. */
export type ResourceId = string;

export interface SourceLocation {
  file: string;
  line: number;
}

export interface Resource {
  id: ResourceId;
  /** The Name tag, or a security group's name. Untrusted text. */
  name?: string;
  ownerId?: string;
  /** The CloudFormation stack that created it. */
  stackName?: string;
  /** Its name, description or tags suggest that Terraform manages it. Only a state proves that. */
  hasTerraformHint?: true;
  location?: SourceLocation;
}

/** Resources by ID. `missingReason` explains why a referenced resource may not be in `items`. */
export interface ResourceTable<T> {
  items: Record<ResourceId, T>;
  missingReason?: Missing;
}

/** The known AWS resources, from any source: the API, a configuration or a snapshot. */
export interface Network {
  instances: ResourceTable<Instance>;
  interfaces: ResourceTable<NetworkInterface>;
  subnets: ResourceTable<Subnet>;
  securityGroups: ResourceTable<SecurityGroup>;
  acls: ResourceTable<Acl>;
  routeTables: ResourceTable<RouteTable>;
  internetGateways: ResourceTable<InternetGateway>;
  natGateways: ResourceTable<NatGateway>;
  prefixLists: ResourceTable<PrefixList>;
  vpcs: ResourceTable<Vpc>;
  peerings: ResourceTable<Peering>;
  transitGateways: ResourceTable<TransitGateway>;
  transitAttachments: ResourceTable<TransitAttachment>;
  transitRouteTables: ResourceTable<TransitRouteTable>;
  connectEndpoints: ResourceTable<ConnectEndpoint>;
}

export interface PublicAddress {
  /** Missing when one will be assigned but its value is not known. */
  ip: Fact<string>;
  isElastic: boolean;
  allocationId?: ResourceId;
}

export interface InterfaceAddress {
  privateIp: Fact<string>;
  isPrimary: boolean;
  public: Fact<PublicAddress | null>;
}

export interface NetworkInterface extends Resource {
  instanceId: ResourceId | null;
  deviceIndex: number | null;
  vpcId: Fact<ResourceId>;
  subnetId: Fact<ResourceId>;
  securityGroupIds: Fact<ResourceId[]>;
  addresses: InterfaceAddress[];
  ipv6Addresses: Fact<string>[];
}

export interface PublicAccessBlock {
  /** The effective mode for this subnet, after exclusions. */
  mode: 'off' | 'block-ingress' | 'block-bidirectional';
  /** An organization policy sets the mode, so the account cannot change it. */
  isManagedByPolicy?: boolean;
}

/** How the VPC's Automated Internet Firewall treats a subnet. `exclude` also covers an unsupported Availability Zone. */
export type FirewallConnectivity = 'bidirectional' | 'flexible' | 'outbound-only' | 'exclude';

/** Every subnet that an interface references has an entry, so a denied API call affects only the fields it returns. */
export interface Subnet extends Resource {
  vpcId: Fact<ResourceId>;
  cidr: Fact<string>;
  zone: Fact<string>;
  /** Such as `use1-az3`. Unlike the name, it identifies the same Availability Zone in every account. */
  zoneId?: Fact<string>;
  aclId: Fact<ResourceId>;
  /** The associated route table, or else the VPC's main route table. */
  routeTableId: Fact<ResourceId>;
  publicAccessBlock: Fact<PublicAccessBlock>;
  /** The IPv6 CIDR blocks that AWS does not advertise on the internet. */
  privateIpv6Cidrs?: Fact<string[]>;
  /** Absent when the VPC has no Automated Internet Firewall, or the subnet was not read. */
  firewallConnectivity?: Fact<FirewallConnectivity>;
}

/** Both bounds are inclusive. */
export interface PortRange {
  from: number;
  to: number;
}

/** `tcp`, `udp`, `icmp`, `icmpv6`, `all`, or another protocol's number. */
export type Protocol = string;

/**
 * The /32 of an IP address that is not assigned yet, as in `"${aws_instance.bastion.private_ip}/32"`. It is a missing
 * fact, so it can be a security group rule's `peer`, a network ACL rule's `cidr` or a route's `destination`.
 */
interface UnassignedAddress extends Missing {
  /** The instance or network interface that will get the address. */
  owner: ResourceId;
  kind: 'private' | 'public';
}

export function createUnassignedAddress(owner: ResourceId, kind: UnassignedAddress['kind']): UnassignedAddress {
  return { missing: `the ${kind} address of ${owner} is not assigned yet`, owner, kind };
}

export function isUnassignedAddress(fact: unknown): fact is UnassignedAddress {
  return isMissing(fact) && 'owner' in fact;
}

export type AddressRef = { kind: 'cidr'; cidr: string } | { kind: 'prefix-list'; id: ResourceId };
export type Peer = AddressRef | { kind: 'group'; id: ResourceId };

/** A rule has exactly one peer: an EC2 permission with three CIDR blocks becomes three rules. */
export interface SecurityGroupRule {
  /** The peer of a rule that may not exist. `peer` is then a missing fact. */
  possiblePeer?: Peer;
  protocol: Fact<Protocol>;
  /** 0-65535 for protocols without ports. */
  ports: Fact<PortRange>;
  peer: Fact<Peer>;
  description?: string;
  location?: SourceLocation;
}

/** If `ingress` or `egress` is incomplete, it includes a rule whose fields are all missing facts. */
export interface SecurityGroup extends Resource {
  vpcId: Fact<ResourceId>;
  ingress: SecurityGroupRule[];
  egress: SecurityGroupRule[];
  /** Read only by `scan`, and only if the description of a rule says that it has expired. */
  temporaryRules?: Fact<TemporaryRule[]>;
}

/** A rule that `fix` added with an expiry, as its tags describe it. */
export interface TemporaryRule {
  id: ResourceId;
  cidr?: string;
  user: string;
  /** Milliseconds since the epoch. */
  expiresAt: number;
}

export interface AclRule {
  number: Fact<number>;
  action: Fact<'allow' | 'deny'>;
  protocol: Fact<Protocol>;
  ports: Fact<PortRange>;
  cidr: Fact<string>;
  location?: SourceLocation;
}

/** A network ACL. Its rules are unordered, and the final deny rules are implicit. */
export interface Acl extends Resource {
  vpcId: Fact<ResourceId>;
  isDefault: boolean;
  /** Every associated subnet, so that a fix can report its impact. */
  subnetIds: ResourceId[];
  inbound: AclRule[];
  outbound: AclRule[];
}

export type RouteTargetKind =
  | 'local'
  | 'internet-gateway'
  | 'nat-gateway'
  | 'egress-only-gateway'
  | 'transit-gateway'
  | 'peering'
  | 'vpn-gateway'
  | 'endpoint'
  | 'appliance'
  | 'other';

export interface RouteTarget {
  kind: RouteTargetKind;
  id: ResourceId;
}

export interface Route {
  destination: Fact<AddressRef>;
  target: Fact<RouteTarget>;
  state: Fact<'active' | 'blackhole'>;
  isPropagated?: boolean;
  /** The status of the Automated Internet Firewall at the target: `active`, `pending` or `disabling`. */
  firewallStatus?: string;
  location?: SourceLocation;
}

export interface RouteTable extends Resource {
  vpcId: Fact<ResourceId>;
  isMain: boolean;
  /** Explicit associations only. */
  subnetIds: ResourceId[];
  /** The gateways that have an edge association with this table. */
  gatewayIds: ResourceId[];
  routes: Route[];
}

export interface InternetGateway extends Resource {
  /** `null` when detached. */
  vpcId: Fact<ResourceId | null>;
}

export interface NatGateway extends Resource {
  subnetId: Fact<ResourceId>;
  /** `null` for a private NAT gateway. */
  public: Fact<PublicAddress | null>;
  /** Set for a regional NAT gateway, which has its own route table and no subnet or network ACL. */
  regional?: Pick<Subnet, 'routeTableId' | 'publicAccessBlock'>;
}

export interface PrefixList extends Resource {
  cidrs: Fact<string[]>;
}

/** Returns the Region prefix of the Availability Zone name `zone`. */
export function parseZoneRegion(zone: string | undefined): string | undefined {
  return /^[a-z]+(-[a-z]+)+-\d+/.exec(zone ?? '')?.[0];
}

export function createEmptyNetwork(): Network {
  return {
    instances: { items: {} },
    interfaces: { items: {} },
    subnets: { items: {} },
    securityGroups: { items: {} },
    acls: { items: {} },
    routeTables: { items: {} },
    internetGateways: { items: {} },
    natGateways: { items: {} },
    prefixLists: { items: {} },
    vpcs: { items: {} },
    peerings: { items: {} },
    transitGateways: { items: {} },
    transitAttachments: { items: {} },
    transitRouteTables: { items: {} },
    connectEndpoints: { items: {} },
  };
}

/** Returns the resource `id` from `table`, or the reason why it is missing. */
export function lookUpResource<T>(table: ResourceTable<T>, id: Fact<ResourceId>): Fact<T> {
  if (isMissing(id)) return id;
  const item = Object.hasOwn(table.items, id) ? table.items[id] : undefined;
  return item ?? table.missingReason ?? createMissingFact(`${id} was not found`);
}
