// The topology that all generated accounts share, so that one virtual network can serve them all.

export const VPCS = ['a', 'b', 'c'].map((name, index) => ({
  id: `vpc-0${name}`,
  name,
  cidr: `10.${index}.0.0/16`,
  cidr6: `2001:db8:${name}::/56`,
}));
export type Vpc = (typeof VPCS)[number];

/** In each VPC, subnet 0 contains the NAT gateway, and subnet 9 contains only the transit gateway attachment. */
export const SUBNETS = VPCS.flatMap((vpc, index) =>
  (index === 2 ? [0, 9] : [0, 1, 2, 9]).map((subnetNumber) => ({
    id: `subnet-0${vpc.name}${subnetNumber}`,
    name: `${vpc.name}${subnetNumber}`,
    vpc,
    prefix: `10.${index}.${subnetNumber}.`,
    prefix6: `2001:db8:${vpc.name}:${subnetNumber || ''}${subnetNumber ? '::' : ':'}`,
    reservedFor: subnetNumber === 0 ? 'nat' : subnetNumber === 9 ? 'attachment' : undefined,
  })),
);

export const INSTANCES = ['a0.10', 'a1.10', 'a1.200', 'a2.77', 'b0.31', 'b1.128', 'b1.127', 'b2.9', 'c0.64'].map(
  (placement, index) => {
    const [name, host] = placement.split('.');
    const subnet = SUBNETS.find((candidate) => candidate.name === name)!;
    return {
      id: `i-0000000${index}`,
      subnet,
      address: `${subnet.prefix}${host}`,
      address6: `${subnet.prefix6}${host}`,
      publicAddress: `198.51.100.${20 * index + 11}`,
    };
  },
);

export const PEERINGS = [
  { id: 'pcx-0ab', sides: [VPCS[0]!, VPCS[1]!] },
  { id: 'pcx-0bc', sides: [VPCS[1]!, VPCS[2]!] },
];

export const INTERNET_CALLERS = ['203.0.113.7', '203.0.113.130', '192.0.2.255'];
export const INTERNET_CALLERS_IPV6 = ['2001:db8:ffff::7', '2001:db8:8000:1::1'];
/**
 * The address of a newly allocated Elastic IP. It is outside every generated CIDR block, so no rule can refer to it.
 */
export const UNMATCHED_PUBLIC_IP = '52.0.0.1';
export const SSH_PORTS = [22, 2222];

export const isIpv6 = (text: string) => text.includes(':');
