import { formatCidr } from '../../../model/address.ts';
import type { ApiCall, ApiValue } from '../../../model/api-call.ts';
import { getKnownValue } from '../../../model/fact.ts';
import {
  lookUpResource,
  type Network,
  type Peer,
  type ResourceId,
  type SecurityGroupRule,
} from '../../../model/network.ts';
import { memoizeByObject } from '../../../util/collections.ts';
import { describePeer, describeTraffic } from '../../reachability/rules.ts';
import { createHclList, formatHclBlock, type HclAttributeValues } from '../hcl.ts';
import { isIpv6Cidr } from '../protocols.ts';
import type { TerraformWriter } from '../terraform-writer.ts';
import type { ChangeDefinition, ChangeOfKind } from './definition.ts';
import { updateItem } from './network-updates.ts';

type RuleChange = ChangeOfKind<'add-group-rule' | 'remove-group-rule'>;

const getLastAppend = memoizeByObject((_: SecurityGroupRule[]): { key?: string; rules?: SecurityGroupRule[] } => ({}));

/** Returns the same array when the same `rule` is appended again, so that a group's members share one simulation. */
function appendRule(rules: SecurityGroupRule[], rule: SecurityGroupRule): SecurityGroupRule[] {
  const [lastAppend, key] = [getLastAppend(rules), JSON.stringify(rule)];
  if (lastAppend.key !== key || !lastAppend.rules) {
    lastAppend.key = key;
    lastAppend.rules = [...rules, rule];
  }
  return lastAppend.rules;
}

function isSameRule(rule: SecurityGroupRule, { ports, peer }: RuleChange): boolean {
  return (
    describeTraffic(rule) === describeTraffic({ protocol: 'tcp', ports }) &&
    describePeer(rule.peer) === describePeer(peer)
  );
}

function buildPeerInput(peer: Peer, description: string | undefined): Record<string, ApiValue> {
  const label: Record<string, string> = description ? { Description: description } : {};
  if (peer.kind === 'group') return { UserIdGroupPairs: [{ GroupId: peer.id, ...label }] };
  if (peer.kind === 'prefix-list') return { PrefixListIds: [{ PrefixListId: peer.id, ...label }] };
  return isIpv6Cidr(peer.cidr)
    ? { Ipv6Ranges: [{ CidrIpv6: peer.cidr, ...label }] }
    : { IpRanges: [{ CidrIp: peer.cidr, ...label }] };
}

function buildRuleCall(
  verb: 'Authorize' | 'Revoke',
  { securityGroupId, egress, ports, peer }: RuleChange,
  description?: string,
): ApiCall {
  return {
    operation: `${verb}SecurityGroup${egress ? 'Egress' : 'Ingress'}`,
    input: {
      GroupId: securityGroupId,
      IpPermissions: [
        { IpProtocol: 'tcp', FromPort: ports.from, ToPort: ports.to, ...buildPeerInput(peer, description) },
      ],
    },
  };
}

/** The descriptions that AWS accepts. Saved evidence can contain any text. */
const VALID_DESCRIPTION = /^[\w .:/()#,@[\]+=&;{}!$*-]{1,255}$/;

/** The initial rules of a VPC's default security group. `aws_default_security_group` deletes any that it omits. */
const DEFAULT_SECURITY_GROUP_RULES = [
  formatHclBlock('ingress', { from_port: 0, to_port: 0, protocol: '-1', self: true }),
  formatHclBlock('egress', { from_port: 0, to_port: 0, protocol: '-1', cidr_blocks: createHclList(['0.0.0.0/0']) }),
];

/**
 * Builds the `peer` arguments of an inline block or an `aws_security_group_rule`. Only a security group peer differs.
 */
function buildListPeerAttributes(
  writer: TerraformWriter,
  groupId: ResourceId,
  peer: Peer,
  isInline: boolean,
): HclAttributeValues {
  if (peer.kind === 'cidr')
    return { [isIpv6Cidr(peer.cidr) ? 'ipv6_cidr_blocks' : 'cidr_blocks']: createHclList([peer.cidr]) };
  if (peer.kind === 'prefix-list')
    return { prefix_list_ids: createHclList([writer.formatReference(peer.id, 'prefix_list_id')]) };
  if (peer.id === groupId) return { self: true };
  const peerReference = writer.formatReference(peer.id, 'peer_group_id');
  return isInline ? { security_groups: createHclList([peerReference]) } : { source_security_group_id: peerReference };
}

function buildSinglePeerAttributes(writer: TerraformWriter, peer: Peer): HclAttributeValues {
  if (peer.kind === 'group') return { referenced_security_group_id: writer.formatReference(peer.id, 'peer_group_id') };
  if (peer.kind === 'prefix-list') return { prefix_list_id: writer.formatReference(peer.id, 'prefix_list_id') };
  return { [isIpv6Cidr(peer.cidr) ? 'cidr_ipv6' : 'cidr_ipv4']: peer.cidr };
}

function formatSecurityGroupRuleHcl(
  { securityGroupId, egress, ports, peer, origin }: ChangeOfKind<'add-group-rule'>,
  writer: TerraformWriter,
): string {
  if (origin) return writer.formatOriginChange(origin);
  const direction = egress ? 'egress' : 'ingress';
  const portRange = { from_port: ports.from, to_port: ports.to };
  const formatInlineBlock = (): string =>
    formatHclBlock(direction, {
      ...portRange,
      protocol: 'tcp',
      ...buildListPeerAttributes(writer, securityGroupId, peer, true),
    });
  if (writer.usesInlineRules) return writer.formatNestedBlock(direction, formatInlineBlock());
  const vpc = writer.implicitVpcAddress;
  if (vpc) {
    const blocks = [formatInlineBlock(), ...DEFAULT_SECURITY_GROUP_RULES];
    return writer.formatResource('aws_default_security_group', 'default', { vpc_id: { hcl: `${vpc}.id` } }, blocks);
  }
  const peerName = peer.kind === 'cidr' ? formatCidr(peer.cidr) : peer.id.replace(/^.*aws_\w*security_group\./, '');
  const purpose = peerName.endsWith('/0') ? `out_${ports.from}` : `ssh_${egress ? 'to' : 'from'}_${peerName}`;
  const owner = { security_group_id: writer.formatReference(securityGroupId, 'security_group_id') };
  if (writer.declaration?.ruleStyle === 'aws_security_group_rule') {
    const rule = {
      type: direction,
      ...owner,
      protocol: 'tcp',
      ...portRange,
      ...buildListPeerAttributes(writer, securityGroupId, peer, false),
    };
    return writer.formatResource('aws_security_group_rule', purpose, rule);
  }
  const rule = { ...owner, ip_protocol: 'tcp', ...portRange, ...buildSinglePeerAttributes(writer, peer) };
  const type = `aws_vpc_security_group_${direction}_rule`;
  const exclusiveList = writer.declaration?.exclusiveList;
  if (exclusiveList)
    writer.manualSteps.push(
      `add ${type}.${writer.generateName(type, purpose)}.id to ${direction}_rule_ids of ${exclusiveList}, which otherwise removes the rule`,
    );
  return writer.formatResource(type, purpose, rule);
}

export const addGroupRule: ChangeDefinition<'add-group-rule'> = {
  getResourceId: ({ securityGroupId }) => securityGroupId,
  simulate(network, { securityGroupId, egress, ports, peer }): Network {
    const direction = egress ? 'egress' : 'ingress';
    return updateItem(network, 'securityGroups', securityGroupId, (group) => ({
      [direction]: appendRule(group[direction], { protocol: 'tcp', ports, peer }),
    }));
  },
  listCalls: (change, { description }) => [buildRuleCall('Authorize', change, description)],
  listUndoCalls: (change) => [buildRuleCall('Revoke', change)],
  formatHcl: formatSecurityGroupRuleHcl,
};

export const removeGroupRule: ChangeDefinition<'remove-group-rule'> = {
  getResourceId: ({ securityGroupId }) => securityGroupId,
  simulate(network, change): Network {
    const direction = change.egress ? 'egress' : 'ingress';
    return updateItem(network, 'securityGroups', change.securityGroupId, (group) => ({
      [direction]: group[direction].filter((rule) => !isSameRule(rule, change)),
    }));
  },
  listCalls: (change) => [buildRuleCall('Revoke', change)],
  listUndoCalls(change, { network }): ApiCall[] | undefined {
    const group = getKnownValue(lookUpResource(network.securityGroups, change.securityGroupId));
    const description = group?.[change.egress ? 'egress' : 'ingress'].find((rule) =>
      isSameRule(rule, change),
    )?.description;
    return [buildRuleCall('Authorize', change, VALID_DESCRIPTION.test(description ?? '') ? description : undefined)];
  },
  formatHcl: ({ ports, peer, location }, writer) =>
    writer.formatRemoval(`${describePeer(peer)} from the rule for port ${ports.from}`, location),
};
