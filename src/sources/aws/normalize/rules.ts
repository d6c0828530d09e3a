import type * as ec2 from '@aws-sdk/client-ec2';
import { createMissingFact, type Fact, isMissing } from '../../../model/fact.ts';
import type {
  Acl,
  AclRule,
  Peer,
  PortRange,
  Protocol,
  ResourceId,
  SecurityGroup,
  SecurityGroupRule,
} from '../../../model/network.ts';
import { toEnumFact, toFieldFact, toResource, toToolMarks } from './responses.ts';

const PROTOCOL_NAMES = new Map([
  ['-1', 'all'],
  ['1', 'icmp'],
  ['6', 'tcp'],
  ['17', 'udp'],
  ['58', 'icmpv6'],
]);
/** Higher numbers belong to the default deny rules, which are implicit in the model. */
const MAX_USER_RULE_NUMBER = 32766;

export function toSecurityGroup(raw: ec2.SecurityGroup, id: ResourceId): SecurityGroup {
  return {
    id,
    name: raw.GroupName,
    ownerId: raw.OwnerId,
    ...toToolMarks(raw.Tags, [raw.GroupName, raw.Description]),
    vpcId: toFieldFact(raw.VpcId, "the security group's VPC"),
    ingress: (raw.IpPermissions ?? []).flatMap(toSecurityGroupRules),
    egress: (raw.IpPermissionsEgress ?? []).flatMap(toSecurityGroupRules),
  };
}

export function toNetworkAcl(raw: ec2.NetworkAcl, id: ResourceId): Acl {
  const entries = (raw.Entries ?? []).filter((entry) => (entry.RuleNumber ?? 0) <= MAX_USER_RULE_NUMBER);
  return {
    ...toResource(id, raw),
    vpcId: toFieldFact(raw.VpcId, "the network ACL's VPC"),
    isDefault: raw.IsDefault ?? false,
    subnetIds: (raw.Associations ?? []).flatMap((association) => association.SubnetId ?? []),
    inbound: entries.filter((entry) => !entry.Egress).map(toAclRule),
    outbound: entries.filter((entry) => entry.Egress).map(toAclRule),
  };
}

function toSecurityGroupRules(raw: ec2.IpPermission): SecurityGroupRule[] {
  const protocol = toProtocol(raw.IpProtocol);
  const ports = toPortRange(protocol, raw.FromPort, raw.ToPort);
  const createRule = (
    kind: Peer['kind'],
    value: string | undefined,
    description: string | undefined,
  ): SecurityGroupRule => {
    if (!value)
      return { protocol, ports, peer: createMissingFact("AWS did not return the rule's source or destination") };
    return { protocol, ports, peer: kind === 'cidr' ? { kind, cidr: value } : { kind, id: value }, description };
  };
  const rules = [
    ...(raw.IpRanges ?? []).map((rawPeer) => createRule('cidr', rawPeer.CidrIp, rawPeer.Description)),
    ...(raw.Ipv6Ranges ?? []).map((rawPeer) => createRule('cidr', rawPeer.CidrIpv6, rawPeer.Description)),
    ...(raw.PrefixListIds ?? []).map((rawPeer) => createRule('prefix-list', rawPeer.PrefixListId, rawPeer.Description)),
    ...(raw.UserIdGroupPairs ?? []).map((rawPeer) => createRule('group', rawPeer.GroupId, rawPeer.Description)),
  ];
  // Every AWS permission has a peer, so an empty list means that the SDK dropped an unrecognized type.
  return rules.length > 0
    ? rules
    : [{ protocol, ports, peer: createMissingFact("sshwhy does not recognize a rule's source or destination type") }];
}

function toAclRule(raw: ec2.NetworkAclEntry): AclRule {
  const protocol = toProtocol(raw.Protocol);
  return {
    number: toFieldFact(raw.RuleNumber, "the rule's number"),
    action: toEnumFact(raw.RuleAction, ['allow', 'deny'], "the rule's action"),
    protocol,
    ports: toPortRange(protocol, raw.PortRange?.From, raw.PortRange?.To),
    cidr: toFieldFact(raw.CidrBlock || raw.Ipv6CidrBlock, "the rule's CIDR block"),
  };
}

function toProtocol(raw: string | undefined): Fact<Protocol> {
  const text = raw?.toLowerCase() ?? '';
  if (/^(-1|\d+)$/.test(text)) return PROTOCOL_NAMES.get(text) ?? text;
  return toEnumFact(raw?.toLowerCase(), [...PROTOCOL_NAMES.values()], "the rule's protocol");
}

function toPortRange(protocol: Fact<Protocol>, from: number | undefined, to: number | undefined): Fact<PortRange> {
  if (isMissing(protocol)) return protocol;
  // For ICMP the two numbers are a type and a code.
  if (protocol !== 'tcp' && protocol !== 'udp') return { from: 0, to: 65535 };
  if (from === undefined || to === undefined || from < 0 || to < 0)
    return createMissingFact("AWS did not return the rule's ports");
  return { from, to };
}
