import { type AddressFamily, type AddressSet, PUBLIC_ADDRESSES, toAddressSet } from '../../model/address.ts';
import { createMissingFact, type Fact, getKnownValue, isMissing } from '../../model/fact.ts';
import {
  type AddressRef,
  isUnassignedAddress,
  lookUpResource,
  type Network,
  type Peer,
  type PortRange,
  type ResourceId,
  type SecurityGroup,
} from '../../model/network.ts';
import { ALL_PORTS, formatPorts, type PortSet } from '../../model/ports.ts';
import { containsRanges, unionRanges } from '../../model/ranges.ts';
import { memoizeByObject } from '../../util/collections.ts';

interface PortRule {
  protocol: Fact<string>;
  ports: Fact<PortRange>;
}

export function getTcpPorts({ protocol, ports }: PortRule): Fact<PortSet> {
  if (isMissing(protocol)) return protocol;
  if (protocol === 'all') return ALL_PORTS;
  if (protocol !== 'tcp') return [];
  return isMissing(ports) ? ports : [ports];
}

export function coversPort(rule: PortRule, port: number): boolean {
  return containsRanges(getKnownValue(getTcpPorts(rule)) ?? [], [{ from: port, to: port }]);
}

/**
 * Parses `cidr`. An invalid value becomes a missing fact rather than an empty range, so that its rule is not ignored.
 */
export function parseCidrFact(cidr: Fact<string>): Fact<AddressSet> {
  if (isMissing(cidr)) return cidr;
  const addresses = toAddressSet(cidr);
  return addresses.length > 0 ? addresses : createMissingFact(`"${cidr}" is not a CIDR block`);
}

/** Memoized, since a prefix list can have 1,000 entries and many rules can reference it. */
const parsePrefixList = memoizeByObject((cidrs: string[]): Fact<AddressSet> => {
  const ranges = cidrs.map(parseCidrFact);
  return ranges.find(isMissing) ?? unionRanges(ranges.flatMap((range) => getKnownValue(range) ?? []));
});

function getPrefixListCidrs(network: Network, id: ResourceId): Fact<string[]> {
  const list = lookUpResource(network.prefixLists, id);
  return isMissing(list) ? list : list.cidrs;
}

export function resolveAddressRef(network: Network, reference: Fact<AddressRef>): Fact<AddressSet> {
  if (isMissing(reference)) return reference;
  if (reference.kind === 'cidr') return parseCidrFact(reference.cidr);
  const cidrs = getPrefixListCidrs(network, reference.id);
  return isMissing(cidrs) ? cidrs : parsePrefixList(cidrs);
}

export function resolveCidrs(network: Network, reference: Fact<AddressRef>): Fact<string[]> {
  if (isMissing(reference)) return reference;
  const addresses = resolveAddressRef(network, reference);
  if (isMissing(addresses)) return addresses;
  return reference.kind === 'cidr' ? [reference.cidr] : getPrefixListCidrs(network, reference.id);
}

/** Memoized, so that a scan evaluates each security group once per port. */
const getOpenFamilyCache = memoizeByObject((_: SecurityGroup) => new Map<number, AddressFamily[]>());

/**
 * Lists the address families in which `securityGroup` allows `port` from every public address. Rules are combined, so
 * two /1 blocks or a prefix list also count.
 */
export function listOpenFamilies(network: Network, securityGroup: SecurityGroup, port: number): AddressFamily[] {
  return getOpenFamilyCache(securityGroup).getOrInsertComputed(port, () => {
    const allowedAddresses = unionRanges(
      ...securityGroup.ingress.map((rule) => {
        const peer = coversPort(rule, port) && getKnownValue(rule.peer);
        return peer && peer.kind !== 'group' ? (getKnownValue(resolveAddressRef(network, peer)) ?? []) : [];
      }),
    );
    return ([4, 6] as const).filter((family) => containsRanges(allowedAddresses, PUBLIC_ADDRESSES[family]));
  });
}

export function formatRuleCell(fact: Fact<string | number>): string {
  if (isUnassignedAddress(fact)) return `${fact.owner}.${fact.kind}_ip`;
  return String(getKnownValue(fact) ?? '?');
}

export function describeTraffic({ protocol, ports }: PortRule): string {
  // A bare protocol number would be mistaken for a port.
  if (/^\d+$/.test(formatRuleCell(protocol))) return `IP protocol ${protocol}`;
  if (protocol !== 'tcp' && protocol !== 'udp') return formatRuleCell(protocol);
  return `${protocol} ${isMissing(ports) ? '?' : formatPorts([ports])}`;
}

export function describePeer(peer: Fact<Peer>): string {
  if (isMissing(peer)) return formatRuleCell(peer);
  return peer.kind === 'cidr' ? peer.cidr : peer.id;
}

/** Returns the CIDR block of `peer`, unless it is unknown or refers to a security group or prefix list. */
export function getPeerCidr(peer: Fact<Peer>): string | undefined {
  return !isMissing(peer) && peer.kind === 'cidr' ? peer.cidr : undefined;
}
