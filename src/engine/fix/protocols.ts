import type { Protocol } from '../../model/network.ts';

const PROTOCOL_NUMBERS: Record<string, string> = { all: '-1', icmp: '1', tcp: '6', udp: '17', icmpv6: '58' };

export function toProtocolNumber(protocol: Protocol): string {
  return PROTOCOL_NUMBERS[protocol] ?? protocol;
}

export function isIpv6Cidr(cidr: string): boolean {
  return cidr.includes(':');
}
