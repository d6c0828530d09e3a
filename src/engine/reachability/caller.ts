import { type AddressSet, formatCidr, PUBLIC_ADDRESSES, toAddressSet } from '../../model/address.ts';
import { createMissingFact, type Fact, getKnownValue, isMissing } from '../../model/fact.ts';
import type { Instance } from '../../model/instance.ts';
import { lookUpResource, type Network, type NetworkInterface, type ResourceId } from '../../model/network.ts';
import type { PortSet } from '../../model/ports.ts';
import { EPHEMERAL_PORTS } from '../../model/ports.ts';
import { unionRanges } from '../../model/ranges.ts';
import type { Flow, FlowEndpoint, InterfaceBinding } from './flow.ts';
import { listAddressOwners } from './indexes.ts';
import { getSubnetRouteTable } from './routing.ts';
import { resolveCidrs } from './rules.ts';

/** An instance's source port is not translated, so return traffic needs only its operating system's ephemeral range. */
const LINUX_CLIENT_PORTS: PortSet = [{ from: 32768, to: 60999 }];
const WINDOWS_CLIENT_PORTS: PortSet = [{ from: 49152, to: 65535 }];
/** Matches the AMI names of operating systems with other ephemeral port ranges. */
const OTHER_SYSTEMS = /macos|bsd/i;

/** An instance that opens the connection. */
export interface Caller {
  binding: InterfaceBinding;
  replyPorts: PortSet;
}

export function createInterfaceBinding(
  network: Network,
  nic: NetworkInterface,
  kind: Flow['kind'],
  index: number,
): InterfaceBinding {
  const address = kind === 'ipv6' ? nic.ipv6Addresses[index] : nic.addresses[index]?.privateIp;
  const subnet = lookUpResource(network.subnets, nic.subnetId);
  return { nic, subnet, index, address: address ?? createMissingFact(`${nic.id} has no such address`) };
}

function getEphemeralPorts({ isWindows, image }: Instance): PortSet {
  if (OTHER_SYSTEMS.test(getKnownValue(image)?.name ?? '')) return EPHEMERAL_PORTS;
  return isWindows ? WINDOWS_CLIENT_PORTS : LINUX_CLIENT_PORTS;
}

/** Resolves the source interface of `instanceId`: the one in the subnet of `destination`, or else the primary one. */
export function resolveCaller(
  network: Network,
  instanceId: ResourceId,
  kind: Flow['kind'],
  destination?: InterfaceBinding,
): Fact<Caller> {
  const instance = lookUpResource(network.instances, instanceId);
  if (isMissing(instance)) return instance;
  const subnetId = kind === 'public' ? undefined : getKnownValue(destination?.nic.subnetId);
  const sameSubnetInterfaceId =
    subnetId &&
    instance.interfaceIds.find((id) => getKnownValue(lookUpResource(network.interfaces, id))?.subnetId === subnetId);
  const nic = lookUpResource(
    network.interfaces,
    (sameSubnetInterfaceId || instance.interfaceIds[0]) ?? createMissingFact(`no interface of ${instanceId} is known`),
  );
  if (isMissing(nic)) return nic;
  const primaryIndex = kind === 'ipv6' ? 0 : nic.addresses.findIndex((address) => address.isPrimary);
  return {
    binding: createInterfaceBinding(network, nic, kind, Math.max(0, primaryIndex)),
    // AWS documents no narrower port range for an Instance Connect Endpoint.
    replyPorts: Object.hasOwn(network.connectEndpoints.items, instanceId)
      ? EPHEMERAL_PORTS
      : getEphemeralPorts(instance),
  };
}

/**
 * Finds the instance that owns the single address `cidr`. VPC CIDR blocks may overlap, so the VPC of `destination`
 * takes priority.
 */
export function findCallerByAddress(
  network: Network,
  cidr: string,
  kind: Flow['kind'],
  destination: InterfaceBinding,
): Caller | undefined {
  const address = formatCidr(cidr);
  const owners = listAddressOwners(network.interfaces, address);
  const sameVpcOwners = owners.filter(({ vpcId }) => vpcId === destination.nic.vpcId);
  const [nic, conflictingInterface] = sameVpcOwners.length > 0 ? sameVpcOwners : owners;
  const instance = nic?.instanceId ? getKnownValue(lookUpResource(network.instances, nic.instanceId)) : undefined;
  if (!nic || conflictingInterface || !instance || nic === destination.nic) return undefined;
  const interfaceAddresses =
    kind === 'ipv6'
      ? nic.ipv6Addresses
      : nic.addresses.map((entry) => (kind === 'public' ? getKnownValue(entry.public)?.ip : entry.privateIp));
  const index = interfaceAddresses.indexOf(address);
  return index < 0
    ? undefined
    : { binding: createInterfaceBinding(network, nic, kind, index), replyPorts: getEphemeralPorts(instance) };
}

/**
 * Finds the security groups of the interface that owns `cidr` in the VPC of `subnet`, such as a Client VPN or container
 * interface.
 */
export function findSecurityGroupIdsByAddress(
  network: Network,
  cidr: string,
  subnet: InterfaceBinding['subnet'],
): ResourceId[] | undefined {
  const vpcId = getKnownValue(getKnownValue(subnet)?.vpcId);
  return getKnownValue(
    listAddressOwners(network.interfaces, formatCidr(cidr)).find((nic) => nic.vpcId === vpcId)?.securityGroupIds,
  );
}

function isSameId(left: Fact<ResourceId>, right: Fact<ResourceId>): Fact<boolean> {
  if (isMissing(left)) return left;
  return isMissing(right) ? right : left === right;
}

export function isInSameSubnet(left: InterfaceBinding, right: InterfaceBinding): Fact<boolean> {
  return isSameId(left.nic.subnetId, right.nic.subnetId);
}

export function isInSameVpc(left: InterfaceBinding, right: InterfaceBinding): Fact<boolean> {
  return isInSameSubnet(left, right) === true || isSameId(left.nic.vpcId, right.nic.vpcId);
}

/** Returns the addresses of the VPC of `subnet`, derived from its local routes. */
export function getVpcAddresses(network: Network, subnet: InterfaceBinding['subnet']): AddressSet {
  const table = getKnownValue(getSubnetRouteTable(network, subnet));
  const localRoutes = (table?.routes ?? []).filter((route) => getKnownValue(route.target)?.kind === 'local');
  return unionRanges(
    ...localRoutes.flatMap((route) => getKnownValue(resolveCidrs(network, route.destination)) ?? []).map(toAddressSet),
  );
}

/** Converts `binding` to the endpoint that the rules on the other side of the connection match. */
export function toFlowEndpoint(binding: InterfaceBinding, kind: Flow['kind'], isSameVpc: Fact<boolean>): FlowEndpoint {
  const { nic, subnet, index } = binding;
  const label = nic.instanceId ?? nic.id;
  const isInternal = kind === 'private' || (kind === 'ipv6' && isSameVpc !== false);
  const isTranslated = getKnownValue(subnet)?.firewallConnectivity === 'outbound-only';
  const publicMapping = isTranslated
    ? createMissingFact('the internet firewall translates its IP address')
    : nic.addresses[index]?.public;
  const mapping = kind === 'public' ? (publicMapping ?? null) : null;
  const knownMapping = getKnownValue(mapping);
  const ownerIds = [nic.id, nic.instanceId ?? [], knownMapping?.allocationId ?? []].flat();
  // A security group reference matches its members' interface addresses, and the gateway translates a public caller's.
  const commonFields = {
    label,
    isInternal,
    groupIds: isInternal ? nic.securityGroupIds : [],
    instanceRef: { binding, kind, ownerIds },
  };

  const publicIp = isMissing(mapping) ? mapping : (mapping?.ip ?? createMissingFact(`${label} has no public IP`));
  const address = kind === 'public' ? publicIp : binding.address;
  if (!isMissing(address)) {
    return { ...commonFields, addresses: toAddressSet(address), cidr: `${address}/${kind === 'ipv6' ? 128 : 32}` };
  }
  const missingReason = address.pending ? address : createMissingFact(`the exact IP of ${label} is not known`);
  if (kind !== 'private') {
    const isUnallocated = !!knownMapping && !knownMapping.allocationId?.startsWith('eipalloc-');
    return { ...commonFields, missingReason, isUnallocated, addresses: PUBLIC_ADDRESSES[kind === 'ipv6' ? 6 : 4] };
  }
  const cidr = getKnownValue(getKnownValue(subnet)?.cidr);
  return { ...commonFields, missingReason, cidr, addresses: toAddressSet(cidr ?? '0.0.0.0/0') };
}
