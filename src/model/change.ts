import type { Peer, PortRange, ResourceId, RouteTarget, SourceLocation } from './network.ts';
import type { EditTemplate } from './text-edit.ts';

/** The placeholder ID of the gateway that a `create-internet-gateway` change in the same report creates. */
export const NEW_INTERNET_GATEWAY: ResourceId = 'new-internet-gateway';

/** One step of a fix. It can be simulated, and rendered as AWS CLI commands or as Terraform code. */
export type NetworkChange =
  | { kind: 'start-instance'; instanceId: ResourceId }
  | { kind: 'add-elastic-ip'; interfaceId: ResourceId }
  | { kind: 'create-internet-gateway'; vpcId: ResourceId }
  | { kind: 'attach-internet-gateway'; gatewayId: ResourceId; vpcId: ResourceId }
  | { kind: 'add-route' | 'replace-route'; routeTableId: ResourceId; cidr: string; target: RouteTarget }
  | { kind: 'exclude-from-public-access-block'; subnetId: ResourceId; mode: 'allow-bidirectional' | 'allow-egress' }
  | { kind: 'add-acl-rule'; aclId: ResourceId; egress: boolean; number: number; ports: PortRange; cidr: string }
  | { kind: 'renumber-acl-rule'; aclId: ResourceId; egress: boolean; from: number; to: number }
  | {
      kind: 'add-group-rule';
      securityGroupId: ResourceId;
      egress: boolean;
      ports: PortRange;
      peer: Peer;
      origin?: OriginChange;
    }
  | {
      kind: 'remove-group-rule';
      securityGroupId: ResourceId;
      egress: boolean;
      ports: PortRange;
      peer: Peer;
      location?: SourceLocation;
    }
  | LinkChange
  | AssociationChange;

/** How a configuration gets a new rule: `expression` is written into the value that an existing rule block reads. */
export interface OriginChange {
  instruction: string;
  expression: string;
  /** Absent if the value is not in a file, or if its lines may contain a secret. */
  template?: EditTemplate;
}

/** A change to a VPC peering connection or a transit gateway. */
type LinkChange =
  | { kind: 'accept-peering'; peeringId: ResourceId }
  | { kind: 'add-transit-route'; transitTableId: ResourceId; cidr: string; attachmentId: ResourceId }
  | { kind: 'replace-transit-route'; transitTableId: ResourceId; cidr: string; attachmentId: ResourceId }
  | { kind: 'associate-transit-table'; attachmentId: ResourceId; transitTableId: ResourceId }
  | { kind: 'add-attachment-subnet'; attachmentId: ResourceId; subnetId: ResourceId; retainedIds: ResourceId[] };

/** A change to the associations between a configuration's resources. It is rendered only as Terraform code. */
type AssociationChange =
  | { kind: 'associate-route-table'; subnetId: ResourceId; routeTableId: ResourceId }
  | {
      kind: 'attach-group';
      interfaceId: ResourceId;
      ownerResourceId: ResourceId;
      securityGroupId: ResourceId;
      retainedIds: ResourceId[];
    }
  | { kind: 'assign-public-address'; interfaceId: ResourceId; instanceId: ResourceId };
