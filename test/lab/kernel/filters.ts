import type * as ec2 from '@aws-sdk/client-ec2';
import { type LabAccount, listInterfaces } from './account.ts';
import { isIpv6 } from './layout.ts';

/** Marks a packet that has crossed a gateway beyond which security group references to its sender do not match. */
export const NO_SECURITY_GROUP_MARK = 1;
/** Marks a packet that was allowed outbound only by a security group reference. */
export const EGRESS_BY_REFERENCE_MARK = 2;

export const formatAddressMatch = (field: 'saddr' | 'daddr', cidr: string) =>
  `${isIpv6(cidr) ? 'ip6' : 'ip'} ${field} ${cidr}`;

function formatServiceMatch(protocol: string, from?: number, to?: number) {
  if (protocol === '-1') return '';
  const ports = ['6', 'tcp', '17', 'udp'].includes(protocol) ? ` th dport ${from === to ? from : `${from}-${to}`}` : '';
  return `meta l4proto ${protocol}${ports}`;
}

/** Translates the network ACL of `subnetId` to nftables rules. They are stateless, and the first match applies. */
export function translateAcl(account: LabAccount, subnetId: string, isEgress: boolean) {
  const acl = account.NetworkAcls.find(({ Associations }) =>
    Associations!.some((association) => association.SubnetId === subnetId),
  )!;
  return acl
    .Entries!.filter(({ Egress }) => Egress === isEgress)
    .sort((left, right) => left.RuleNumber! - right.RuleNumber!)
    .map(({ CidrBlock, Ipv6CidrBlock, Protocol, PortRange, RuleAction }) =>
      [
        formatAddressMatch(isEgress ? 'daddr' : 'saddr', CidrBlock ?? Ipv6CidrBlock!),
        formatServiceMatch(Protocol!, PortRange?.From, PortRange?.To),
        RuleAction === 'allow' ? 'accept' : 'drop',
      ].join(' '),
    );
}

export const listLocalAddresses = (networkInterface: ec2.InstanceNetworkInterface) => [
  networkInterface.PrivateIpAddress!,
  ...networkInterface.Ipv6Addresses!.map(({ Ipv6Address }) => Ipv6Address!),
];

const isMember = (networkInterface: ec2.InstanceNetworkInterface, id?: string) =>
  networkInterface.Groups!.some(({ GroupId }) => GroupId === id);

/** Translates the union of the security groups of `networkInterface` to stateful nftables rules. */
export function translateSecurityGroups(
  account: LabAccount,
  networkInterface: ec2.InstanceNetworkInterface,
  isEgress: boolean,
) {
  const permissions = account.SecurityGroups.filter(({ GroupId }) => isMember(networkInterface, GroupId)).flatMap(
    (securityGroup) => (isEgress ? securityGroup.IpPermissionsEgress! : securityGroup.IpPermissions!),
  );
  const buildRules = (listPeers: (permission: ec2.IpPermission) => string[], action: string) =>
    permissions.flatMap((permission) =>
      listPeers(permission).map(
        (peer) =>
          `${formatAddressMatch(isEgress ? 'daddr' : 'saddr', peer)} ${formatServiceMatch(permission.IpProtocol!, permission.FromPort, permission.ToPort)} ${action}`,
      ),
    );
  const listCidrs = ({ IpRanges = [], Ipv6Ranges = [], PrefixListIds = [] }: ec2.IpPermission) => [
    ...IpRanges.map(({ CidrIp }) => CidrIp!),
    ...Ipv6Ranges.map(({ CidrIpv6 }) => CidrIpv6!),
    ...PrefixListIds.flatMap(({ PrefixListId }) => account.prefixLists[PrefixListId!]!),
  ];
  const listMemberAddresses = ({ UserIdGroupPairs = [] }: ec2.IpPermission) =>
    listInterfaces(account)
      .filter((otherInterface) => UserIdGroupPairs.some(({ GroupId }) => isMember(otherInterface, GroupId)))
      .flatMap(listLocalAddresses);
  return [
    'ct state established accept',
    'ct state invalid drop',
    ...buildRules(listCidrs, 'accept'),
    ...buildRules(
      listMemberAddresses,
      isEgress ? `meta mark set ${EGRESS_BY_REFERENCE_MARK} accept` : `meta mark != ${NO_SECURITY_GROUP_MARK} accept`,
    ),
  ];
}
