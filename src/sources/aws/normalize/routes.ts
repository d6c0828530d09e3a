import type * as ec2 from '@aws-sdk/client-ec2';
import { createMissingFact, type Fact, type Missing } from '../../../model/fact.ts';
import type {
  AddressRef,
  InternetGateway,
  ResourceId,
  Route,
  RouteTable,
  RouteTarget,
  RouteTargetKind,
} from '../../../model/network.ts';
import { toEnumFact, toFieldFact, toResource } from './responses.ts';

const GATEWAY_PREFIXES: [string, RouteTargetKind][] = [
  ['local', 'local'],
  ['igw-', 'internet-gateway'],
  ['vgw-', 'vpn-gateway'],
  ['vpce-', 'endpoint'],
  ['eigw-', 'egress-only-gateway'],
  ['nat-', 'nat-gateway'],
];

const TARGET_FIELDS = [
  ['NatGatewayId', 'nat-gateway'],
  ['EgressOnlyInternetGatewayId', 'egress-only-gateway'],
  ['TransitGatewayId', 'transit-gateway'],
  ['VpcPeeringConnectionId', 'peering'],
  ['NetworkInterfaceId', 'appliance'],
  ['InstanceId', 'appliance'],
  // The next hop of a VPC Route Server route.
  ['IpAddress', 'appliance'],
  ['CarrierGatewayId', 'other'],
  ['LocalGatewayId', 'other'],
  ['CoreNetworkArn', 'other'],
  ['OdbNetworkArn', 'other'],
] as const;

export function toRouteTable(raw: ec2.RouteTable, id: ResourceId): RouteTable {
  const associations = (raw.Associations ?? []).filter(
    (association) => (association.AssociationState?.State ?? 'associated') === 'associated',
  );
  return {
    ...toResource(id, raw),
    vpcId: toFieldFact(raw.VpcId, "the route table's VPC"),
    isMain: associations.some((association) => association.Main),
    subnetIds: associations.flatMap((association) => association.SubnetId ?? []),
    gatewayIds: associations.flatMap((association) => association.GatewayId ?? []),
    routes: (raw.Routes ?? []).map(toRoute),
  };
}

/**
 * Finds the subnets whose association is in transition, so that they may use either their own or the main route table.
 */
export function findPendingAssociations(tables: ec2.RouteTable[] = []): Map<ResourceId, Missing> {
  const pendingAssociations = new Map<ResourceId, Missing>();
  for (const { SubnetId, AssociationState } of tables.flatMap((table) => table.Associations ?? [])) {
    const state = AssociationState?.State ?? 'associated';
    if (!SubnetId || ['associated', 'disassociated', 'failed'].includes(state)) continue;
    pendingAssociations.set(
      SubnetId,
      createMissingFact(`the route table association of ${SubnetId} is in the state "${state}"`),
    );
  }
  return pendingAssociations;
}

export function toInternetGateway(raw: ec2.InternetGateway, id: ResourceId): InternetGateway {
  const attachment = raw.Attachments?.find(({ State }) => State !== 'detached' && State !== 'detaching');
  const resource = toResource(id, raw);
  if (!attachment) return { ...resource, vpcId: null };
  // AWS reports an attached gateway as "available", which the SDK's type omits.
  const state: string | undefined = attachment.State;
  if (state === 'available' || state === 'attached')
    return { ...resource, vpcId: toFieldFact(attachment.VpcId, "the gateway's VPC") };
  return { ...resource, vpcId: createMissingFact(`the attachment of ${id} is in the state "${state}"`) };
}

function toRoute(raw: ec2.Route): Route {
  return {
    destination: toRouteDestination(raw),
    target: toRouteTarget(raw),
    state: toEnumFact(raw.State, ['active', 'blackhole'], "the route's state"),
    isPropagated: raw.Origin === 'EnableVgwRoutePropagation' || raw.Origin === 'Advertisement',
    ...(raw.IgwFirewall && { firewallStatus: raw.IgwFirewall.Status ?? 'unknown' }),
  };
}

function toRouteDestination(raw: ec2.Route): Fact<AddressRef> {
  const cidr = raw.DestinationCidrBlock || raw.DestinationIpv6CidrBlock;
  if (cidr) return { kind: 'cidr', cidr };
  const id = raw.DestinationPrefixListId;
  return id ? { kind: 'prefix-list', id } : createMissingFact("AWS did not return the route's destination");
}

function toRouteTarget(raw: ec2.Route): Fact<RouteTarget> {
  const id = raw.GatewayId;
  if (id) return { kind: GATEWAY_PREFIXES.find(([prefix]) => id.startsWith(prefix))?.[1] ?? 'other', id };
  for (const [field, kind] of TARGET_FIELDS) {
    const value = raw[field];
    if (value) return { kind, id: value };
  }
  return createMissingFact("sshwhy does not recognize the route's target type");
}
