import type * as ec2 from '@aws-sdk/client-ec2';
import ipaddr from 'ipaddr.js';
import { INSTANCES, INTERNET_CALLERS, INTERNET_CALLERS_IPV6, isIpv6, VPCS } from './layout.ts';
import type { SeededRandom } from './random.ts';

export const DEFAULT_CIDRS = ['0.0.0.0/0', '::/0'];
export const PREFIX_LISTS = { 'pl-04': false, 'pl-14': false, 'pl-06': true };

/** Port ranges end at or next to these ports, and source ports are chosen near them, to expose off-by-one errors. */
export const BOUNDARY_PORTS = [1024, 5000, 32768, 40000, 49152, 60999, 65535];

export const PUBLIC_IPV4 = [...INTERNET_CALLERS, ...INSTANCES.map(({ publicAddress }) => publicAddress)];

export function generateEnclosingCidr(random: SeededRandom, address: string) {
  const prefixLength = random.pick(
    isIpv6(address) ? [33, 47, 48, 56, 63, 64, 120, 127, 128] : [5, 8, 15, 16, 23, 24, 25, 31, 32],
  );
  return `${(isIpv6(address) ? ipaddr.IPv6 : ipaddr.IPv4).networkAddressFromCIDR(`${address}/${prefixLength}`)}/${prefixLength}`;
}

/** Generates a CIDR block around an IP address that is in use, so that rules often match or narrowly miss. */
export function generateCidr(random: SeededRandom, useIpv6 = random.pickBoolean(0.25)) {
  const { address, address6 } = random.pick(INSTANCES);
  const publicAddress = random.pick(useIpv6 ? INTERNET_CALLERS_IPV6 : [...PUBLIC_IPV4, ...INTERNET_CALLERS]);
  return generateEnclosingCidr(random, random.pickBoolean(0.5) ? publicAddress : useIpv6 ? address6 : address);
}

function generateEphemeralPortRange(random: SeededRandom) {
  const pickBoundaryPort = () => Math.min(65535, random.pick(BOUNDARY_PORTS) + random.pickInteger(-1, 1));
  return [pickBoundaryPort(), pickBoundaryPort()].sort((left, right) => left - right);
}

const generateSshPortRange = (random: SeededRandom) =>
  random.pick([
    [22, 22],
    [22, 22],
    [0, 22],
    [22, 2222],
    [0, 21],
    [23, 2221],
    [2222, 2222],
    [0, 65535],
  ]);

export function generateAclEntries(random: SeededRandom, Egress: boolean): ec2.NetworkAclEntry[] {
  const buildEntry = (RuleAction: ec2.RuleAction, cidr: string, Protocol: string, [From, To]: number[] = []) => ({
    Egress,
    RuleAction,
    Protocol,
    [isIpv6(cidr) ? 'Ipv6CidrBlock' : 'CidrBlock']: cidr,
    ...(Protocol !== '-1' && { PortRange: { From, To } }),
  });
  const specificRules = random.generateList(0, 4, () =>
    buildEntry(
      random.pick(['allow', 'deny']),
      random.pickBoolean(0.2) ? random.pick(DEFAULT_CIDRS) : generateCidr(random),
      random.pick(['6', '6', '6', '6', '17', '-1']),
      random.pickBoolean(0.6) ? generateEphemeralPortRange(random) : generateSshPortRange(random),
    ),
  );
  const catchAllRules = DEFAULT_CIDRS.flatMap((defaultCidr) => {
    if (random.pickBoolean(0.8)) return [buildEntry('allow', defaultCidr, '-1')];
    const ranges = [[22, 2222], random.pick([[1024, 65535], [32768, 60999], generateEphemeralPortRange(random)])];
    return ranges.filter(() => random.pickBoolean(0.85)).map((ports) => buildEntry('allow', defaultCidr, '6', ports));
  });
  const orderedRules = random.pickBoolean(0.8)
    ? [...specificRules, ...catchAllRules]
    : random.shuffle([...specificRules, ...catchAllRules]);
  // Consecutive rule numbers from 1 force a fix to renumber rules.
  const step = random.pick([1, 10, 100]);
  return [
    ...orderedRules.map((rule, index) => ({ ...rule, RuleNumber: (index + 1) * step })),
    ...DEFAULT_CIDRS.map((defaultCidr, index) => ({
      ...buildEntry('deny', defaultCidr, '-1'),
      RuleNumber: 32767 + index,
    })),
  ];
}

export const buildIpRanges = (cidrs: string[]): ec2.IpPermission => ({
  IpRanges: cidrs.filter((cidr) => !isIpv6(cidr)).map((CidrIp) => ({ CidrIp })),
  Ipv6Ranges: cidrs.filter(isIpv6).map((CidrIpv6) => ({ CidrIpv6 })),
});

export function generatePermissions(
  random: SeededRandom,
  groupIds: string[],
  openProbability: number,
): ec2.IpPermission[] {
  const specificRules = random.generateList(1, 4, () => {
    const IpProtocol = random.pick(['tcp', 'tcp', 'tcp', '6', '-1', 'udp']);
    const [FromPort, ToPort] = generateSshPortRange(random);
    return {
      IpProtocol,
      ...(IpProtocol !== '-1' && { FromPort, ToPort }),
      ...buildIpRanges(
        random.generateList(0, 2, () => (random.pickBoolean(0.2) ? random.pick(VPCS).cidr : generateCidr(random))),
      ),
      PrefixListIds: random.generateList(0, 1, () => ({ PrefixListId: random.pick(Object.keys(PREFIX_LISTS)) })),
      UserIdGroupPairs: random.generateList(0, 2, () => ({ GroupId: random.pick(groupIds) })),
    };
  });
  const openRanges = buildIpRanges(DEFAULT_CIDRS.filter(() => random.pickBoolean(openProbability)));
  // AWS does not store a permission that has no source or destination.
  const hasPeer = (permission: object) =>
    Object.values(permission).some((peers) => Array.isArray(peers) && peers.length > 0);
  return random.shuffle([...specificRules, { IpProtocol: '-1', ...openRanges }]).filter(hasPeer);
}
