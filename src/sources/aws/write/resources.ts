import type * as ec2 from '@aws-sdk/client-ec2';
import { type AdditionChange, parseRuleDescription, parseRuleTags, type RuleLabel } from '../../../model/addition.ts';
import { formatUniqueKey, type Lease, parseLeases } from '../../../model/lease.ts';
import type { ResourceId } from '../../../model/network.ts';
import { listAclChanges, listRouteChanges } from '../../../model/network-additions.ts';
import { toRouteTable } from '../normalize/routes.ts';
import { toNetworkAcl } from '../normalize/rules.ts';

/** A resource that carries leases: a security group rule, a network ACL or a route table. */
export interface TaggedResource {
  id: ResourceId;
  /** Its contents, as far as an addition can express them. */
  changes: AdditionChange[];
  /** The `formatUniqueKey` of every entry, including those that are not in `changes`. */
  uniqueKeys: string[];
  leases: Lease[];
  /** From the tags of a security group rule. */
  label?: RuleLabel;
  description?: string;
}

function toTaggedRule(raw: ec2.SecurityGroupRule): TaggedResource {
  const { GroupId: securityGroupId = '', FromPort: from = 0, ToPort: to = 0, Description: description } = raw;
  const cidr = raw.CidrIpv4 || raw.CidrIpv6;
  const traffic = { securityGroupId, egress: raw.IsEgress === true, ports: { from, to } };
  const isTcp = raw.IpProtocol === 'tcp' || raw.IpProtocol === '6';
  const changes: AdditionChange[] =
    cidr && isTcp ? [{ kind: 'add-group-rule', ...traffic, peer: { kind: 'cidr', cidr } }] : [];
  const label = parseRuleTags(raw.Tags);
  const leases = parseLeases('add-group-rule', securityGroupId, raw.Tags ?? []);
  // An expiry without a lease, as on a rule that was created with the AWS CLI, counts as one lease.
  if (leases.length === 0 && changes[0] && label?.expiresAt !== undefined && parseRuleDescription(description)) {
    leases.push({ fixId: label.fixId ?? 'label', change: changes[0], state: 'held', expiresAt: label.expiresAt });
  }
  const uniqueKeys = changes.map(formatUniqueKey);
  return { id: raw.SecurityGroupRuleId ?? '', changes, uniqueKeys, leases, label, description };
}

function toTaggedAcl(raw: ec2.NetworkAcl): TaggedResource {
  const id = raw.NetworkAclId ?? '';
  return {
    id,
    changes: listAclChanges(toNetworkAcl(raw, id)),
    uniqueKeys: (raw.Entries ?? []).map(({ Egress, RuleNumber }) => `${Egress === true} ${RuleNumber}`),
    leases: parseLeases('add-acl-rule', id, raw.Tags ?? []),
  };
}

function toTaggedRouteTable(raw: ec2.RouteTable): TaggedResource {
  const id = raw.RouteTableId ?? '';
  // A static route may have the same destination as a propagated one.
  const staticRoutes = (raw.Routes ?? []).filter(({ Origin }) => Origin !== 'EnableVgwRoutePropagation');
  return {
    id,
    changes: listRouteChanges(toRouteTable(raw, id)),
    uniqueKeys: staticRoutes.flatMap((route) => route.DestinationCidrBlock ?? route.DestinationIpv6CidrBlock ?? []),
    leases: parseLeases('add-route', id, raw.Tags ?? []),
  };
}

export type ResourcePage = ec2.DescribeSecurityGroupRulesResult &
  ec2.DescribeNetworkAclsResult &
  ec2.DescribeRouteTablesResult;

/** Builds the query for changes of `kind`: those of the group, ACL or route table `parentId`, or else all. */
export function buildResourceQuery(
  kind: AdditionChange['kind'],
  parentId?: string,
): { operation: string; input: object } {
  if (kind === 'add-group-rule') {
    const Filters = parentId ? [{ Name: 'group-id', Values: [parentId] }] : undefined;
    return { operation: 'DescribeSecurityGroupRules', input: { Filters, MaxResults: 1000 } };
  }
  return kind === 'add-acl-rule'
    ? { operation: 'DescribeNetworkAcls', input: parentId ? { NetworkAclIds: [parentId] } : { MaxResults: 1000 } }
    : { operation: 'DescribeRouteTables', input: parentId ? { RouteTableIds: [parentId] } : { MaxResults: 100 } };
}

export function toTaggedResources(page: ResourcePage): TaggedResource[] {
  const { SecurityGroupRules = [], NetworkAcls = [], RouteTables = [] } = page;
  return [
    ...SecurityGroupRules.map(toTaggedRule),
    ...NetworkAcls.map(toTaggedAcl),
    ...RouteTables.map(toTaggedRouteTable),
  ];
}
