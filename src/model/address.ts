import ipaddr from 'ipaddr.js';
import { containsRanges, type Range, type RangeSet, subtractRanges, unionRanges } from './ranges.ts';

/** A set of IP addresses. IPv6 is offset above IPv4 in one integer range, so the two families never overlap. */
export type AddressSet = RangeSet<bigint>;
export type AddressFamily = 4 | 6;

const IPV6_START = 1n << 128n;
/** Bounds the cache in a long-lived process. Even a large fleet's rules have far fewer distinct CIDR blocks. */
const MAX_CACHED_CIDRS = 100_000;
const cidrCache = new Map<string, AddressSet>();

/** Checks for a standard IPv4 or IPv6 address. Unlike ipaddr.js, rejects shorthand (`10.1`) and octal notation. */
export function isIpAddress(text: string): boolean {
  if (!text.includes(':')) return ipaddr.IPv4.isValidFourPartDecimal(text);
  return !text.includes('%') && ipaddr.IPv6.isValid(text);
}

function parseCidr(text: string): AddressSet {
  const [, host = '', prefix] = /^([^/]+)(?:\/(\d{1,3}))?$/.exec(text) ?? [];
  if (!isIpAddress(host)) return [];
  const bytes = (prefix === undefined ? ipaddr.process(host) : ipaddr.parse(host)).toByteArray();
  const bitWidth = bytes.length * 8;
  const hostBits = BigInt(bitWidth - Number(prefix ?? bitWidth));
  if (hostBits < 0n) return [];
  const value = bytes.reduce((sum, byte) => (sum << 8n) | BigInt(byte), 0n);
  const from = ((value >> hostBits) << hostBits) + (bitWidth === 128 ? IPV6_START : 0n);
  return [{ from, to: from + (1n << hostBits) - 1n }];
}

/** Parses `text`, a CIDR block or an IP address, with caching. Returns an empty set if it is invalid. */
export function toAddressSet(text: string): AddressSet {
  let addresses = cidrCache.get(text);
  if (!addresses) {
    if (cidrCache.size >= MAX_CACHED_CIDRS) cidrCache.clear();
    addresses = parseCidr(text);
    cidrCache.set(text, addresses);
  }
  return addresses;
}

export function getAddressFamily(addresses: AddressSet): AddressFamily {
  return (addresses[0]?.from ?? 0n) >= IPV6_START ? 6 : 4;
}

export function countAddresses(addresses: AddressSet): bigint {
  return addresses.reduce((sum, { from, to }) => sum + to - from + 1n, 0n);
}

function* splitIntoCidrs({ from, to }: Range<bigint>): Generator<string> {
  const bitWidth = from >= IPV6_START ? 128 : 32;
  for (let start = from; start <= to;) {
    let bits = 0;
    while (bits < bitWidth && start % (2n << BigInt(bits)) === 0n && start + (2n << BigInt(bits)) - 1n <= to) bits++;
    const bytes = Array.from({ length: bitWidth / 8 }, (_, index) =>
      Number((start >> BigInt(bitWidth - 8 - index * 8)) & 255n),
    );
    yield `${ipaddr.fromByteArray(bytes).toString()}/${bitWidth - bits}`;
    start += 1n << BigInt(bits);
  }
}

/** Returns the shortest list of CIDR blocks that equals `addresses`. */
export function toCidrs(addresses: AddressSet): string[] {
  return addresses.flatMap((range) => [...splitIntoCidrs(range)]);
}

/** Converts `text`, an IP address or CIDR block, to AWS's canonical CIDR notation (no host bits), if it is valid. */
export function normalizeCidr(text: string): string | undefined {
  return toCidrs(toAddressSet(text.trim()))[0];
}

/** Formats `cidr` for display: a /32 or /128 becomes a plain IP address. */
export function formatCidr(cidr: string): string {
  return cidr.replace(cidr.includes(':') ? /\/128$/ : /\/32$/, '');
}

/** Checks whether `cidr` contains all of `inner`, which is an IP address or a CIDR block. */
export function containsCidr(cidr: string, inner: string): boolean {
  const addresses = toAddressSet(inner);
  return addresses.length > 0 && containsRanges(toAddressSet(cidr), addresses);
}

function unionCidrs(...cidrs: string[]): AddressSet {
  return unionRanges(...cidrs.map(toAddressSet));
}

export const PRIVATE_ADDRESSES: Record<AddressFamily, AddressSet> = {
  4: unionCidrs('10.0.0.0/8', '100.64.0.0/10', '172.16.0.0/12', '192.168.0.0/16'),
  6: unionCidrs('fc00::/7'),
};

/** The addresses that a caller on the internet can have, including the ranges reserved for documentation. */
export const PUBLIC_ADDRESSES: Record<AddressFamily, AddressSet> = {
  4: subtractRanges(
    unionCidrs('0.0.0.0/0'),
    unionRanges(
      PRIVATE_ADDRESSES[4],
      unionCidrs('0.0.0.0/8', '127.0.0.0/8', '169.254.0.0/16', '198.18.0.0/15', '224.0.0.0/3'),
    ),
  ),
  6: unionCidrs('2000::/3'),
};

/** Checks whether `text`, an IP address or CIDR block, is entirely public. */
export function isPublicAddress(text: string): boolean {
  const addresses = toAddressSet(text);
  return addresses.length > 0 && containsRanges(PUBLIC_ADDRESSES[getAddressFamily(addresses)], addresses);
}
