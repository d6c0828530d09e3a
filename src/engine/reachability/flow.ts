import {
  type AddressFamily,
  type AddressSet,
  countAddresses,
  formatCidr,
  getAddressFamily,
  PRIVATE_ADDRESSES,
  PUBLIC_ADDRESSES,
  toAddressSet,
} from '../../model/address.ts';
import type { Destination, Target } from '../../model/evidence.ts';
import { createMissingFact, type Fact, getKnownValue, isMissing, type Missing } from '../../model/fact.ts';
import type { IacEvidence } from '../../model/iac.ts';
import type { Network, NetworkInterface, ResourceId, RouteTarget, Subnet } from '../../model/network.ts';
import type { PortSet } from '../../model/ports.ts';
import { EPHEMERAL_PORTS } from '../../model/ports.ts';
import { containsRanges, intersectRanges } from '../../model/ranges.ts';
import type { RuleContext } from '../rule-context.ts';
import {
  type Caller,
  createInterfaceBinding,
  findCallerByAddress,
  findSecurityGroupIdsByAddress,
  getVpcAddresses,
  isInSameSubnet,
  isInSameVpc,
  resolveCaller,
  toFlowEndpoint,
} from './caller.ts';
import { addFlowLinks } from './link.ts';
import { findNatLegs } from './nat.ts';

/** One side of a connection, as matched by the rules on the other side. */
export interface FlowEndpoint {
  /** All of these addresses connect. If `missingReason` is set, only one of them does, and it is unknown which. */
  addresses: AddressSet;
  missingReason?: Missing;
  /** The security groups through which a rule can reference this endpoint. */
  groupIds: Fact<ResourceId[]>;
  /** Set when the link between the two VPCs does not support security group references. */
  isGroupReferenceUnsupported?: true;
  /** Whether the traffic uses a private path rather than an internet gateway. */
  isInternal: boolean;
  label: string;
  /** The CIDR block that a fix may allow. Absent when the address is unknown or the range is too wide. */
  cidr?: string;
  /**
   * Set when the endpoint is an instance. `ownerIds` are the resources through which a rule can reference its address.
   */
  instanceRef?: { binding?: InterfaceBinding; kind: Flow['kind']; ownerIds: ResourceId[] };
  /** Whether AWS has yet to allocate its public IP, in which case no literal rule can be meant for it. */
  isUnallocated?: boolean;
}

/** A network interface, with its subnet and the address that a flow uses. */
export interface InterfaceBinding {
  nic: NetworkInterface;
  subnet: Fact<Subnet>;
  /** The address assigned to the interface, before any NAT. */
  address: Fact<string>;
  /** The index of `address` among the interface's addresses. */
  index: number;
}

export interface Flow {
  network: Network;
  source: FlowEndpoint;
  target: InterfaceBinding;
  kind: Destination['kind'];
  /** Peers in the target's subnet, whose traffic bypasses its network ACL and route table. */
  subnetPeers: Fact<AddressSet>;
  ports: Record<FlowLeg, PortSet>;
  iac?: IacEvidence;
  /** For two instances: whether they are in the same VPC, and whether the traffic stays within one subnet. */
  isSameVpc?: Fact<boolean>;
  isSameSubnet?: boolean;
  /** When the source is an instance: the same connection at that instance, with `source` and `target` swapped. */
  outboundFlow?: Fact<Flow>;
  /** True for an `outboundFlow`: `target` sends the request and receives the return traffic. */
  isOutbound: boolean;
  /** Set when the `target` of an outbound flow is a NAT gateway. */
  isFromNat?: true;
  /**
   * The peering connection or gateway through which `target` reaches another network, or would after its route is
   * fixed.
   */
  link?: Fact<RouteTarget | null>;
  /** Whether a transit gateway delivers within the subnet of `target`, where no network ACL applies. */
  isDeliveredInSubnet?: Fact<boolean>;
}

export type FlowLeg = 'request' | 'reply';

/** Checks whether `leg` leaves the subnet of the flow's `target`. */
export function isEgressLeg({ isOutbound }: Flow, leg: FlowLeg): boolean {
  return isOutbound === (leg === 'request');
}

/** A fix allows at most a public IPv4 /16 or IPv6 /32. A wider range is unlikely to belong to one organization. */
const MAX_PUBLIC_FIX_SIZE: Record<AddressFamily, bigint> = { 4: 1n << 16n, 6: 1n << 96n };
const IPV4 = toAddressSet('0.0.0.0/0');

function buildSourceEndpoint(
  network: Network,
  source: Target['source'],
  kind: Flow['kind'],
  subnet: Fact<Subnet>,
): FlowEndpoint {
  const family = kind === 'ipv6' ? 6 : 4;
  const groupsUnknown = createMissingFact('the security groups of the source are not known');
  const createUnknownEndpoint = (reason: Missing): FlowEndpoint => ({
    addresses: kind === 'private' ? IPV4 : PUBLIC_ADDRESSES[family],
    missingReason: reason,
    groupIds: kind === 'private' ? groupsUnknown : [],
    isInternal: kind === 'private',
    label: 'your IP',
  });
  if (isMissing(source)) return createUnknownEndpoint(source);

  if (source.value.kind === 'instance') {
    const { instanceId } = source.value;
    return {
      ...createUnknownEndpoint(createMissingFact(`${instanceId} could not be read`)),
      label: instanceId,
      instanceRef: { kind, ownerIds: [instanceId] },
    };
  }
  const { cidr } = source.value;
  const label = formatCidr(cidr);
  const sourceAddresses = toAddressSet(cidr);
  if (sourceAddresses.length === 0 || getAddressFamily(sourceAddresses) !== family)
    return createUnknownEndpoint(createMissingFact(`${label} is not an IPv${family} address`));
  const isPrivate = containsRanges(PRIVATE_ADDRESSES[family], sourceAddresses);
  if (kind === 'public' && isPrivate) {
    return createUnknownEndpoint(
      createMissingFact(`${label} is a private IP, and a public IP is reached only from a public source`),
    );
  }
  const isInternal =
    kind !== 'public' && (isPrivate || containsRanges(getVpcAddresses(network, subnet), sourceAddresses));
  if (kind === 'private' && !isInternal) {
    return createUnknownEndpoint(createMissingFact(`${label} is your public IP, not your IP on a private path`));
  }
  // Of a range such as 0.0.0.0/0, only the public part can arrive from the internet.
  const publicAddresses = intersectRanges(sourceAddresses, PUBLIC_ADDRESSES[family]);
  return {
    addresses: isInternal || publicAddresses.length === 0 ? sourceAddresses : publicAddresses,
    groupIds: isInternal ? (findSecurityGroupIdsByAddress(network, cidr, subnet) ?? groupsUnknown) : [],
    isInternal,
    label,
    cidr: isPrivate || countAddresses(sourceAddresses) <= MAX_PUBLIC_FIX_SIZE[family] ? cidr : undefined,
  };
}

function getSubnetPeers(kind: Flow['kind'], { subnet, address }: InterfaceBinding): Fact<AddressSet> {
  if (kind === 'public') return [];
  // No IPv6 subnet is narrower than a /64.
  if (kind === 'ipv6') return isMissing(address) ? [] : toAddressSet(`${address}/64`);
  const cidr = isMissing(subnet) ? subnet : subnet.cidr;
  return isMissing(cidr) ? cidr : toAddressSet(cidr);
}

function addCallerInstance(flow: Flow, caller: Fact<Caller>): Flow {
  const { kind, target } = flow;
  if (isMissing(caller)) return { ...flow, outboundFlow: caller };
  const isSameVpc = isInSameVpc(caller.binding, target);
  const oneSubnet = kind !== 'public' && isInSameSubnet(caller.binding, target);
  const buildFlowAt = (localBinding: InterfaceBinding, remoteBinding: InterfaceBinding): Flow => {
    const source = toFlowEndpoint(remoteBinding, kind, isSameVpc);
    const subnetPeers = isMissing(oneSubnet) ? oneSubnet : oneSubnet ? source.addresses : [];
    const ports = { ...flow.ports, reply: caller.replyPorts };
    return { ...flow, source, target: localBinding, subnetPeers, ports, isSameVpc, isSameSubnet: oneSubnet === true };
  };
  const outboundFlow = { ...buildFlowAt(caller.binding, target), isOutbound: true };
  const nat = findNatLegs(outboundFlow)?.natToInternet.target;
  const inboundFlow = buildFlowAt(target, nat ?? caller.binding);
  // A caller without a public IP can connect only through NAT, which uses a different source port range.
  const isTranslated =
    nat || (kind === 'public' && caller.binding.nic.addresses[caller.binding.index]?.public === null);
  return {
    ...inboundFlow,
    ...(isTranslated && { ports: flow.ports }),
    outboundFlow,
  };
}

export function buildFlow(
  { network, target, iac }: RuleContext,
  destination: Destination,
  nic: NetworkInterface,
): Flow {
  const { kind, addressIndex } = destination;
  const binding = createInterfaceBinding(network, nic, kind, addressIndex);
  const port = target.port.value;
  const flow: Flow = {
    network,
    iac,
    source: buildSourceEndpoint(network, target.source, kind, binding.subnet),
    target: binding,
    kind,
    subnetPeers: getSubnetPeers(kind, binding),
    ports: { request: [{ from: port, to: port }], reply: EPHEMERAL_PORTS },
    isOutbound: false,
  };
  const source = getKnownValue(target.source)?.value;
  const caller =
    source?.kind === 'instance'
      ? resolveCaller(network, source.instanceId, kind, binding)
      : source && findCallerByAddress(network, source.cidr, kind, binding);
  return addFlowLinks(caller ? addCallerInstance(flow, caller) : flow);
}
