import { type AddressFamily, type AddressSet, toAddressSet } from '../../model/address.ts';
import type { FirewallCondition } from '../../model/host-firewall.ts';
import { containsRanges, hasOverlap, unionRanges } from '../../model/ranges.ts';

/** The first TCP SYN of a connection, as the host receives it. */
export interface Packet {
  family: AddressFamily;
  port: number;
  /** An IP address or a CIDR block; absent if unknown. */
  source?: string;
  /** The host's interfaces at which the packet can arrive; empty if unknown. */
  interfaces: { name: string; address: string }[];
}

/** `undefined` means that the result is unknown. */
export type MatchResult = boolean | undefined;

export function matchAny(results: MatchResult[]): MatchResult {
  return results.includes(true) || (results.includes(undefined) ? undefined : false);
}

export function matchAll(results: MatchResult[]): MatchResult {
  return !results.includes(false) && (results.includes(undefined) ? undefined : true);
}

export function negateMatch(result: MatchResult): MatchResult {
  return result === undefined ? undefined : !result;
}

function getCommonResult(results: MatchResult[]): MatchResult {
  return new Set(results).size === 1 ? results[0] : undefined;
}

function parseAddressRange(text: string): AddressSet {
  const [first, last = first] = text.split('-').map((address) => toAddressSet(address)[0]);
  return first && last ? [{ from: first.from, to: last.to }] : [];
}

/** Matches `address`, an IP address or a CIDR block, against `values`. A partial overlap is unknown. */
export function matchAddress(values: string[], address: string | undefined): MatchResult {
  const addresses = toAddressSet(address ?? '');
  if (addresses.length === 0) return values.length > 0 ? undefined : false;
  const ranges = values.map(parseAddressRange);
  const union = unionRanges(ranges.flat());
  if (containsRanges(union, addresses)) return true;
  return hasOverlap(union, addresses) || ranges.some(({ length }) => length === 0) ? undefined : false;
}

function matchPort(value: string, port: number): MatchResult {
  const [, from, to = from] = /^(\d+)(?:-(\d+))?$/.exec(value) ?? [];
  return from === undefined ? undefined : Number(from) <= port && port <= Number(to);
}

function matchInterface(pattern: string, { interfaces }: Packet): MatchResult {
  if (pattern === 'lo') return false;
  return getCommonResult(
    interfaces.map(({ name }) => (pattern.endsWith('*') ? name.startsWith(pattern.slice(0, -1)) : name === pattern)),
  );
}

function matchField({ field, values }: FirewallCondition, packet: Packet): MatchResult {
  switch (field) {
    case 'family':
      return values.includes(`ipv${packet.family}`);
    case 'protocol':
      return values.includes('tcp') || values.includes('6');
    case 'state':
      return values.includes('new');
    case 'destination-type':
      return values.includes('local');
    case 'source':
      return matchAddress(values, packet.source);
    case 'destination':
      return getCommonResult(packet.interfaces.map(({ address }) => matchAddress(values, address)));
    case 'port':
      return matchAny(values.map((value) => matchPort(value, packet.port)));
    case 'interface':
      return matchAny(values.map((value) => matchInterface(value, packet)));
    default:
      return undefined;
  }
}

export function matchCondition(condition: FirewallCondition, packet: Packet): MatchResult {
  const result = matchField(condition, packet);
  return condition.isNegated ? negateMatch(result) : result;
}
