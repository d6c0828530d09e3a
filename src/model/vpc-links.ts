import type { Fact } from './fact.ts';
import type { AddressRef, Resource, ResourceId, SourceLocation } from './network.ts';

export interface Vpc extends Resource {
  /** IPv4 and IPv6 CIDR blocks. */
  cidrs: Fact<string[]>;
  /** IPv6 CIDR blocks in the public range that AWS does not advertise. */
  privateIpv6Cidrs?: string[];
}

export interface PeeringSide {
  vpcId: Fact<ResourceId>;
  cidrs: Fact<string[]>;
  /** Absent on both sides when they share a Region that is not known. */
  region?: Fact<string>;
  ownerId?: string;
}

export interface Peering extends Resource {
  /** Only `active` carries traffic. */
  state: Fact<string>;
  sides: [PeeringSide, PeeringSide];
}

export interface TransitGateway extends Resource {
  supportsSecurityGroupReferences: Fact<boolean>;
}

export interface TransitAttachment extends Resource {
  gatewayId: Fact<ResourceId>;
  kind: 'vpc' | 'vpn' | 'direct-connect' | 'peering' | 'other';
  /** `null` unless it attaches a VPC. */
  vpcId: Fact<ResourceId | null>;
  /** Only `available` and `modifying` carry traffic. */
  state: Fact<string>;
  /** One subnet per Availability Zone. Their network ACLs and routes apply to the attachment's traffic. */
  subnetIds: Fact<ResourceId[]>;
  /** The route table for traffic from this attachment; `null` when none is associated. */
  routeTableId: Fact<ResourceId | null>;
  supportsSecurityGroupReferences: Fact<boolean>;
  /** In appliance mode, the gateway may deliver traffic through any of the attachment's subnets. */
  applianceMode?: Fact<boolean>;
  /** Whether it propagates the VPC's IPv6 CIDR blocks. The option does not filter traffic. */
  propagatesIpv6?: Fact<boolean>;
}

export interface TransitRoute {
  destination: Fact<AddressRef>;
  /** `null` for a blackhole. */
  attachmentId: Fact<ResourceId | null>;
  isPropagated?: boolean;
  location?: SourceLocation;
}

/** If `routes` is incomplete, it includes a route whose fields are missing facts. */
export interface TransitRouteTable extends Resource {
  gatewayId: Fact<ResourceId>;
  routes: TransitRoute[];
}

/** An EC2 Instance Connect Endpoint. */
export interface ConnectEndpoint extends Resource {
  vpcId: Fact<ResourceId>;
  subnetId: Fact<ResourceId>;
  state: Fact<string>;
  securityGroupIds: Fact<ResourceId[]>;
  /** The target then sees the caller's public address, not the endpoint's. */
  preservesClientIp: Fact<boolean>;
  dnsName?: string;
  fipsDnsName?: string;
  /** The private IP of its network interface; absent when only its subnet is known. */
  privateIp?: string;
  isIpv6Only?: true;
}
