import { type AddressSet, containsCidr, PUBLIC_ADDRESSES, toAddressSet } from '../../model/address.ts';
import { findDestinationInterface, findPrimaryInterface, listInterfaceAddresses } from '../../model/destination.ts';
import type { Destination, Target } from '../../model/evidence.ts';
import { type Fact, getKnownValue, isMissing } from '../../model/fact.ts';
import {
  type AddressRef,
  lookUpResource,
  type Network,
  type NetworkInterface,
  type ResourceId,
} from '../../model/network.ts';
import type { PortSet } from '../../model/ports.ts';
import { EPHEMERAL_PORTS } from '../../model/ports.ts';
import { hasOverlap, unionRanges } from '../../model/ranges.ts';
import { listEdgeRouteTables } from '../reachability/indexes.ts';
import { resolveAddressRef } from '../reachability/rules.ts';

const ALL_ADDRESSES = unionRanges(toAddressSet('0.0.0.0/0'), toAddressSet('::/0'));

/** The traffic that a list of rules or routes is evaluated against. */
export interface PathTraffic {
  addresses: AddressSet;
  ports?: PortSet;
  /** The security groups of the remote end. */
  groupIds?: ResourceId[];
}

export type RuleListName = 'ingress' | 'egress' | 'inbound' | 'outbound' | 'routes';

/** A resource that the connection depends on. */
export interface PathNode {
  table: keyof Network;
  id: ResourceId;
  /** The relevant rule or route list. If absent, the node refers to the resource's own settings. */
  list?: { name: RuleListName; traffic: PathTraffic };
}

export function overlapsTraffic(network: Network, reference: Fact<AddressRef>, { addresses }: PathTraffic): boolean {
  const referencedAddresses = resolveAddressRef(network, reference);
  return isMissing(referencedAddresses) || hasOverlap(referencedAddresses, addresses);
}

function listInterfaceIps(nic: NetworkInterface, kind: Destination['kind'], index: number): string[] {
  const assignedAddresses = listInterfaceAddresses(nic).filter(
    ({ destination }) => destination.kind === kind && destination.addressIndex === index,
  );
  return assignedAddresses.map(({ ip }) => ip);
}

/** Lists every resource on the path to `target` and on the return path, whether or not it allows the traffic. */
export function listPathNodes(network: Network, target: Target): PathNode[] {
  const { instanceId, destination, port } = target;
  const nodes: PathNode[] = [];
  const addNode = (
    table: keyof Network,
    id: Fact<ResourceId | null>,
    name?: RuleListName,
    traffic?: PathTraffic,
  ): void => {
    if (typeof id === 'string') nodes.push({ table, id, ...(name && traffic && { list: { name, traffic } }) });
  };
  addNode('instances', instanceId);
  const nic = findDestinationInterface(network, destination);
  if (!destination || !nic || target.proxy) return nodes;

  const source = getKnownValue(target.source)?.value;
  const caller =
    source?.kind === 'instance' ? getKnownValue(lookUpResource(network.instances, source.instanceId)) : undefined;
  const callerNic = findPrimaryInterface(network, caller);
  const { kind, addressIndex } = destination;
  const getCidrAddresses = (ips: string[]): AddressSet =>
    ips.length > 0 ? unionRanges(...ips.map(toAddressSet)) : kind === 'public' ? PUBLIC_ADDRESSES[4] : ALL_ADDRESSES;
  const sourceAddresses = getCidrAddresses(
    source?.kind === 'cidr' ? [source.cidr] : callerNic ? listInterfaceIps(callerNic, kind, 0) : [],
  );
  const targetAddresses = getCidrAddresses(listInterfaceIps(nic, kind, addressIndex));
  const sshPorts: PortSet = [{ from: port.value, to: port.value }];
  const visited = new Set<string>();

  const visitTransitGateway = (
    gatewayId: ResourceId,
    vpcId: Fact<ResourceId>,
    destinationAddresses: AddressSet,
  ): void => {
    addNode('transitGateways', gatewayId);
    for (const attachment of Object.values(network.transitAttachments.items)) {
      if (attachment.gatewayId !== gatewayId || attachment.vpcId !== vpcId) continue;
      addNode('transitAttachments', attachment.id);
      addNode('transitRouteTables', attachment.routeTableId, 'routes', { addresses: destinationAddresses });
      for (const subnetId of getKnownValue(attachment.subnetIds) ?? [])
        visitIntermediateSubnet(subnetId, destinationAddresses);
    }
  };
  const visitRouteTable = (
    tableId: Fact<ResourceId>,
    vpcId: Fact<ResourceId>,
    destinationAddresses: AddressSet,
  ): void => {
    const key = `${getKnownValue(tableId)} ${destinationAddresses === targetAddresses}`;
    if (visited.has(key)) return;
    visited.add(key);
    addNode('routeTables', tableId, 'routes', { addresses: destinationAddresses });
    for (const route of getKnownValue(lookUpResource(network.routeTables, tableId))?.routes ?? []) {
      const nextHop = getKnownValue(route.target);
      if (!nextHop || !overlapsTraffic(network, route.destination, { addresses: destinationAddresses })) continue;
      if (nextHop.kind === 'peering') addNode('peerings', nextHop.id);
      if (nextHop.kind === 'transit-gateway') visitTransitGateway(nextHop.id, vpcId, destinationAddresses);
      for (const { id } of listEdgeRouteTables(network.routeTables, nextHop.id))
        addNode('routeTables', id, 'routes', { addresses: ALL_ADDRESSES });
      if (kind === 'private') continue;
      if (nextHop.kind === 'internet-gateway') addNode('internetGateways', nextHop.id);
      const nat =
        nextHop.kind === 'nat-gateway' &&
        destinationAddresses === targetAddresses &&
        getKnownValue(lookUpResource(network.natGateways, nextHop.id));
      if (nat) addNode('natGateways', nat.id);
      if (nat) visitIntermediateSubnet(nat.subnetId, destinationAddresses);
    }
  };
  const visitIntermediateSubnet = (subnetId: Fact<ResourceId>, destinationAddresses: AddressSet): void => {
    const subnet = getKnownValue(lookUpResource(network.subnets, subnetId));
    if (!subnet) return;
    addNode('subnets', subnet.id);
    const traffic = {
      addresses: unionRanges(sourceAddresses, targetAddresses),
      ports: unionRanges(sshPorts, EPHEMERAL_PORTS),
    };
    addNode('acls', subnet.aclId, 'inbound', traffic);
    addNode('acls', subnet.aclId, 'outbound', traffic);
    visitRouteTable(subnet.routeTableId, subnet.vpcId, destinationAddresses);
  };
  const visitEndpoint = (
    localNic: NetworkInterface,
    remoteNic: NetworkInterface | undefined,
    addresses: AddressSet,
  ): void => {
    const isClient = localNic !== nic;
    addNode('interfaces', localNic.id);
    const traffic = {
      addresses,
      ports: sshPorts,
      groupIds: remoteNic ? (getKnownValue(remoteNic.securityGroupIds) ?? []) : [],
    };
    for (const id of getKnownValue(localNic.securityGroupIds) ?? [])
      addNode('securityGroups', id, isClient ? 'egress' : 'ingress', traffic);
    const subnet = getKnownValue(lookUpResource(network.subnets, localNic.subnetId));
    if (!subnet) return;
    const subnetCidr = getKnownValue(subnet.cidr);
    const isSameSubnet =
      source?.kind === 'cidr' ? subnetCidr && containsCidr(subnetCidr, source.cidr) : remoteNic?.subnetId === subnet.id;
    if (isSameSubnet && kind !== 'public') return;
    addNode('subnets', subnet.id);
    addNode('acls', subnet.aclId, 'inbound', { addresses, ports: isClient ? EPHEMERAL_PORTS : sshPorts });
    addNode('acls', subnet.aclId, 'outbound', { addresses, ports: isClient ? sshPorts : EPHEMERAL_PORTS });
    visitRouteTable(subnet.routeTableId, subnet.vpcId, addresses);
  };

  visitEndpoint(nic, callerNic, sourceAddresses);
  if (caller) addNode('instances', caller.id);
  if (callerNic && callerNic !== nic) visitEndpoint(callerNic, nic, targetAddresses);
  return nodes;
}
