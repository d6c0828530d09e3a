import type { FixProposal } from '../../engine/finding.ts';
import { findOriginFix } from '../../engine/fix/peer-origin.ts';
import type { Flow } from '../../engine/reachability/flow.ts';
import { listSecurityGroupMembers } from '../../engine/reachability/indexes.ts';
import { describePeer, getPeerCidr, getTcpPorts } from '../../engine/reachability/rules.ts';
import type { AttachedRule } from '../../engine/reachability/security-group-rules.ts';
import { countAddresses } from '../../model/address.ts';
import { getKnownValue } from '../../model/fact.ts';
import {
  lookUpResource,
  type Network,
  type Peer,
  type ResourceId,
  type SecurityGroup,
  type SecurityGroupRule,
} from '../../model/network.ts';
import { formatPorts } from '../../model/ports.ts';
import { hasOverlap } from '../../model/ranges.ts';
import { coversTcpPorts } from '../../model/value-origin.ts';
import { memoizeByObject } from '../../util/collections.ts';
import { formatQuantity } from '../../util/text.ts';
import { createUnknownSourceFix, formatFixImpact, formatFixPeer, formatQuotaWarning } from './hop.ts';

/** AWS's default quota per direction and address family. A security group reference counts in both families. */
const RULE_QUOTA = 60;

/** Counts the `rules` that use the quota of each address family. */
const countRulesByFamily = memoizeByObject((rules: SecurityGroupRule[]): Record<4 | 6, number> => {
  const cidrs = rules.flatMap(({ peer }) => getPeerCidr(peer) ?? []);
  const ipv6Count = cidrs.filter((cidr) => cidr.includes(':')).length;
  return { 4: rules.length - ipv6Count, 6: rules.length - (cidrs.length - ipv6Count) };
});

/** Selects the security group for a new rule: prefers one that the user can edit, then the closest rule's group. */
export function selectSecurityGroupToEdit(
  { iac }: Flow,
  securityGroups: SecurityGroup[],
  closestRules: AttachedRule[],
): SecurityGroup | undefined {
  const candidates = [...closestRules.slice(0, 1).map(({ securityGroup }) => securityGroup), ...securityGroups];
  const editableGroup = candidates.find(({ id }) => {
    const declaration = iac?.declarations[id];
    return declaration && !declaration.isReadOnly && !declaration.isImplicit;
  });
  return editableGroup ?? candidates[0];
}

/** Checks whether security group `from` references `to`, directly or transitively. */
function hasReferenceChain(network: Network, from: ResourceId, to: ResourceId): boolean {
  const visitedIds = new Set([from]);
  for (const id of visitedIds) {
    const securityGroup = getKnownValue(lookUpResource(network.securityGroups, id));
    for (const rule of [...(securityGroup?.ingress ?? []), ...(securityGroup?.egress ?? [])]) {
      const peer = getKnownValue(rule.peer);
      if (peer?.kind === 'group') visitedIds.add(peer.id);
    }
  }
  return visitedIds.has(to);
}

/**
 * Checks whether a rule of `groupId` can reference `peerId`. Terraform cannot reference a security group of another
 * module, and rejects two groups whose inline blocks reference each other.
 */
function canReferenceGroup({ network, iac, isOutbound }: Flow, groupId: ResourceId, peerId: ResourceId): boolean {
  if (groupId === peerId) return true;
  const [securityGroup, peer] = [iac?.declarations[groupId], iac?.declarations[peerId]];
  if (!securityGroup) return !peer;
  if (peer ? peer.module !== securityGroup.module : !peerId.startsWith('sg-')) return false;
  const hasStandaloneRules = securityGroup.ruleStyle !== undefined && securityGroup.ruleStyle !== 'inline';
  // The same report may add a block to the peer's group, so only `ingress` blocks use references, to avoid a cycle.
  return hasStandaloneRules || (!isOutbound && !hasReferenceChain(network, peerId, groupId));
}

/** Lists the security groups by which a rule can match the source, with the fewest members first. */
function listSourceGroups({
  network,
  source,
  isSameVpc,
}: Flow): { id: ResourceId; memberCount: number; isDefault: boolean }[] {
  return (isSameVpc === true ? (getKnownValue(source.groupIds) ?? []) : [])
    .map((id) => ({
      id,
      memberCount: listSecurityGroupMembers(network.interfaces, id).length,
      // Not all members are read, and every instance that specifies no security group joins the default one.
      isDefault: getKnownValue(lookUpResource(network.securityGroups, id))?.name === 'default',
    }))
    .sort((left, right) => left.memberCount - right.memberCount);
}

/** Checks whether the configuration's rules for the port already use security group references. */
function hasGroupReferences({ iac, isOutbound, ports }: Flow, securityGroup: SecurityGroup): boolean {
  if (!iac?.declarations[securityGroup.id]) return false;
  return (isOutbound ? securityGroup.egress : securityGroup.ingress).some((rule) => {
    const peer = getKnownValue(rule.peer);
    const isOtherGroup = peer?.kind === 'group' && peer.id !== securityGroup.id;
    return isOtherGroup && hasOverlap(getKnownValue(getTcpPorts(rule)) ?? [], ports.request);
  });
}

/**
 * Selects the peer for a new rule. A security group reference survives IP changes, so it is preferred unless it allows
 * more sources than a single IP would and the configuration does not use references.
 */
function findNarrowestPeer(flow: Flow, securityGroup: SecurityGroup): Peer | undefined {
  const { source } = flow;
  const group = listSourceGroups(flow).find(({ id }) => canReferenceGroup(flow, securityGroup.id, id));
  const isShared = group && (group.isDefault || (group.memberCount > 1 && !hasGroupReferences(flow, securityGroup)));
  if (group && !(isShared && countAddresses(source.addresses) === 1n)) return { kind: 'group', id: group.id };
  return source.cidr ? { kind: 'cidr', cidr: source.cidr } : undefined;
}

/** Checks whether an attached security group has an inbound rule for the port, whose variable lists no source. */
export function hasEmptyRuleForPort({ iac, target, ports }: Flow): boolean {
  return (getKnownValue(target.nic.securityGroupIds) ?? [])
    .flatMap((id) => iac?.declarations[id]?.ruleOrigins ?? [])
    .some((rule) => rule.isEmpty && !rule.isEgress && ports.request.every((range) => coversTcpPorts(rule, range)));
}

/** Changes the variable that supplies the peers of an existing rule, if one of the attached groups has such a rule. */
function findVariableFix(flow: Flow, preferredGroup: SecurityGroup): ReturnType<typeof findOriginFix> {
  const { iac, network, source, target, isOutbound } = flow;
  const [ports, otherPorts] = flow.ports.request;
  if (!iac || !ports || otherPorts) return undefined;
  const securityGroupIds = [...new Set([preferredGroup.id, ...(getKnownValue(target.nic.securityGroupIds) ?? [])])];
  const groupPeers = listSourceGroups(flow)
    // A reference from an inline rule to a group that references it back is a cycle.
    .filter(
      ({ id, isDefault }) =>
        !isDefault && !isOutbound && !securityGroupIds.some((ownId) => hasReferenceChain(network, id, ownId)),
    )
    .map(({ id }): Peer => ({ kind: 'group', id }));
  const newRulePeer = findNarrowestPeer(flow, preferredGroup);
  const isLocalReference = newRulePeer?.kind === 'group' && !iac.declarations[preferredGroup.id]?.sharedModule;
  const cidrPeers: Peer[] = source.cidr && !isLocalReference ? [{ kind: 'cidr', cidr: source.cidr }] : [];
  const canReplace = !isOutbound && !source.instanceRef;
  return findOriginFix(iac, {
    securityGroupIds,
    isEgress: isOutbound,
    ports,
    peers: [...groupPeers, ...cidrPeers],
    canReplace,
  });
}

export function buildSecurityGroupFix(flow: Flow, preferredGroup: SecurityGroup): FixProposal {
  const { network, target, isOutbound } = flow;
  const variableFix = findVariableFix(flow, preferredGroup);
  const securityGroup = network.securityGroups.items[variableFix?.securityGroupId ?? ''] ?? preferredGroup;
  const peer = variableFix?.peer ?? findNarrowestPeer(flow, securityGroup);
  const peerLabel = peer ? describePeer(peer) : formatFixPeer(flow);
  const action = `Allow TCP ${formatPorts(flow.ports.request)} ${isOutbound ? 'outbound to' : 'from'} ${peerLabel} in ${securityGroup.id}`;
  if (!peer) return createUnknownSourceFix(flow, action);
  const members = listSecurityGroupMembers(network.interfaces, securityGroup.id);
  const otherMemberCount = members.length - Number(members.includes(target.nic));
  // A single diagnosis reads only the target's interfaces, so a count of 0 does not rule out other members.
  const unreadMembers = flow.iac?.declarations[securityGroup.id] ? undefined : 'any other instance';
  const affectedMembers =
    otherMemberCount > 0 ? `at least ${formatQuantity(otherMemberCount, 'other interface')}` : unreadMembers;
  const ruleCount = countRulesByFamily(isOutbound ? securityGroup.egress : securityGroup.ingress)[
    flow.kind === 'ipv6' ? 6 : 4
  ];
  return {
    summary: variableFix?.summary ?? `${action}.`,
    changes: flow.ports.request.map((ports) => ({
      kind: 'add-group-rule',
      securityGroupId: securityGroup.id,
      egress: isOutbound,
      ports,
      peer,
      ...(variableFix && { origin: variableFix.change }),
    })),
    impact: formatFixImpact(
      flow,
      securityGroup,
      affectedMembers && `The rule also applies to ${affectedMembers} in ${securityGroup.id}.`,
      variableFix?.impact,
      formatQuotaWarning(securityGroup, ruleCount, RULE_QUOTA),
    ),
  };
}
