import { resolveAddressRef } from '../../../engine/reachability/rules.ts';
import type { RuleContext } from '../../../engine/rule-context.ts';
import type { NetworkChange } from '../../../model/change.ts';
import { getKnownValue, isMissing } from '../../../model/fact.ts';
import {
  isUnassignedAddress,
  lookUpResource,
  type Network,
  type NetworkInterface,
  type ResourceId,
  type SecurityGroup,
  type SecurityGroupRule,
} from '../../../model/network.ts';
import { ALL_PORTS } from '../../../model/ports.ts';
import { memoizeByObject } from '../../../util/collections.ts';
import { ANYWHERE_CIDRS } from './index.ts';
import { listNewlyExposedIngresses } from './new-exposure.ts';

// A security group or rule that could not be read may allow any source.

const ANYWHERE_PEERS = Object.values(ANYWHERE_CIDRS).map((cidr) => ({ kind: 'cidr', cidr }) as const);

function mayAllowAnySource(network: Network, { peer }: SecurityGroupRule): boolean {
  if (isMissing(peer)) return !isUnassignedAddress(peer);
  return peer.kind !== 'group' && isMissing(resolveAddressRef(network, peer));
}

function isPartlyUnread(network: Network, rule: SecurityGroupRule): boolean {
  return isMissing(rule.protocol) || isMissing(rule.ports) || mayAllowAnySource(network, rule);
}

function widenRule(network: Network, rule: SecurityGroupRule): SecurityGroupRule[] {
  const protocol = getKnownValue(rule.protocol) ?? 'tcp';
  const ports = isMissing(rule.ports) ? ALL_PORTS : [rule.ports];
  const peers = mayAllowAnySource(network, rule) ? ANYWHERE_PEERS : [rule.peer];
  return ports.flatMap((range) => peers.map((peer) => ({ protocol, ports: range, peer })));
}

function createOpenSecurityGroup(id: ResourceId, { vpcId }: NetworkInterface): SecurityGroup {
  const ingress = ALL_PORTS.flatMap((ports) => ANYWHERE_PEERS.map((peer) => ({ protocol: 'tcp', ports, peer })));
  return { id, vpcId, ingress, egress: [] };
}

/**
 * Builds a copy of `network` in which unread groups and rules allow everything. Returns `undefined` if all were read.
 */
const buildWorstCaseNetwork = memoizeByObject((network: Network): Network | undefined => {
  const securityGroups: Record<ResourceId, SecurityGroup> = {};
  const interfaces: Record<ResourceId, NetworkInterface> = {};
  for (const securityGroup of Object.values(network.securityGroups.items)) {
    if (!securityGroup.ingress.some((rule) => isPartlyUnread(network, rule))) continue;
    securityGroups[securityGroup.id] = {
      ...securityGroup,
      ingress: securityGroup.ingress.flatMap((rule) => widenRule(network, rule)),
    };
  }
  for (const nic of Object.values(network.interfaces.items)) {
    const securityGroupIds = getKnownValue(nic.securityGroupIds) ?? [`the security groups of ${nic.id}`];
    if (isMissing(nic.securityGroupIds)) interfaces[nic.id] = { ...nic, securityGroupIds };
    for (const id of securityGroupIds)
      if (isMissing(lookUpResource(network.securityGroups, id)))
        securityGroups[id] ??= createOpenSecurityGroup(id, nic);
  }
  if (Object.keys(securityGroups).length === 0) return undefined;
  return {
    ...network,
    securityGroups: { items: { ...network.securityGroups.items, ...securityGroups } },
    interfaces: { ...network.interfaces, items: { ...network.interfaces.items, ...interfaces } },
  };
});

/** Lists the security groups through which `changes` would expose SSH if every unread rule allowed any source. */
export function listWorstCaseExposedGroupIds(context: RuleContext, changes: NetworkChange[]): ResourceId[] {
  const network = buildWorstCaseNetwork(context.network);
  return network
    ? listNewlyExposedIngresses({ ...context, network }, changes).map(({ securityGroup }) => securityGroup.id)
    : [];
}
