import type { ApiCall } from '../../../model/api-call.ts';
import { getKnownValue } from '../../../model/fact.ts';
import { type AclRule, lookUpResource, type Network } from '../../../model/network.ts';
import { formatHclBlock } from '../hcl.ts';
import { isIpv6Cidr, toProtocolNumber } from '../protocols.ts';
import { formatHclComment, type TerraformWriter } from '../terraform-writer.ts';
import type { ChangeDefinition, ChangeOfKind } from './definition.ts';
import { updateItem } from './network-updates.ts';

type AclChange = ChangeOfKind<'add-acl-rule' | 'renumber-acl-rule'>;

/** Sets the rules in the direction of `change`, unless one of them already has `newNumber`. */
function updateAclRules(
  network: Network,
  { aclId, egress }: AclChange,
  newNumber: number,
  transformRules: (rules: AclRule[]) => AclRule[],
): Network {
  const direction = egress ? 'outbound' : 'inbound';
  return updateItem(network, 'acls', aclId, (acl) =>
    acl[direction].some(({ number }) => number === newNumber) ? {} : { [direction]: transformRules(acl[direction]) },
  );
}

function toAclRule({ number, ports, cidr }: ChangeOfKind<'add-acl-rule'>): AclRule {
  return { number, action: 'allow', protocol: 'tcp', ports, cidr };
}

function buildEntryKey({ aclId, egress }: AclChange, number: number): ApiCall['input'] {
  return { NetworkAclId: aclId, Egress: egress, RuleNumber: number };
}

function buildCreateCall(change: AclChange, number: number, rule: AclRule): ApiCall {
  const protocol = getKnownValue(rule.protocol) ?? 'all';
  const ports = getKnownValue(rule.ports);
  const cidr = getKnownValue(rule.cidr) ?? '';
  return {
    operation: 'CreateNetworkAclEntry',
    input: {
      ...buildEntryKey(change, number),
      Protocol: toProtocolNumber(protocol),
      ...(ports && (protocol === 'tcp' || protocol === 'udp') && { PortRange: { From: ports.from, To: ports.to } }),
      [isIpv6Cidr(cidr) ? 'Ipv6CidrBlock' : 'CidrBlock']: cidr,
      RuleAction: getKnownValue(rule.action) ?? 'deny',
    },
  };
}

function buildDeleteCall(change: AclChange, number: number): ApiCall {
  return { operation: 'DeleteNetworkAclEntry', input: buildEntryKey(change, number) };
}

/** Moves the rule that has `change.from` in `network` from number `from` to `to`. */
function listMoveCalls(
  change: ChangeOfKind<'renumber-acl-rule'>,
  network: Network,
  from: number,
  to: number,
): ApiCall[] {
  const acl = getKnownValue(lookUpResource(network.acls, change.aclId));
  const rule = (change.egress ? acl?.outbound : acl?.inbound)?.find(({ number }) => number === change.from);
  // Delete the old entry only after the new one is created, so that the rule is always in effect.
  return rule ? [buildCreateCall(change, to, rule), { ...buildDeleteCall(change, from), requiresPrevious: true }] : [];
}

function formatAclRuleHcl(
  { aclId, egress, number, ports, cidr }: ChangeOfKind<'add-acl-rule'>,
  writer: TerraformWriter,
): string {
  const traffic = {
    [isIpv6Cidr(cidr) ? 'ipv6_cidr_block' : 'cidr_block']: cidr,
    from_port: ports.from,
    to_port: ports.to,
  };
  if (writer.usesInlineRules) {
    const rule = { rule_no: number, protocol: 'tcp', action: 'allow', ...traffic };
    const direction = egress ? 'egress' : 'ingress';
    return writer.formatNestedBlock(direction, formatHclBlock(direction, rule));
  }
  return writer.formatResource('aws_network_acl_rule', `ssh_${egress ? 'out' : 'in'}_${number}`, {
    network_acl_id: writer.formatReference(aclId, 'network_acl_id'),
    rule_number: number,
    egress,
    protocol: 'tcp',
    rule_action: 'allow',
    ...traffic,
  });
}

export const addAclRule: ChangeDefinition<'add-acl-rule'> = {
  getResourceId: ({ aclId }) => aclId,
  simulate: (network, change) =>
    updateAclRules(network, change, change.number, (rules) => [...rules, toAclRule(change)]),
  listCalls: (change) => [buildCreateCall(change, change.number, toAclRule(change))],
  listUndoCalls: (change) => [buildDeleteCall(change, change.number)],
  formatHcl: formatAclRuleHcl,
};

export const renumberAclRule: ChangeDefinition<'renumber-acl-rule'> = {
  getResourceId: ({ aclId }) => aclId,
  simulate: (network, change) =>
    updateAclRules(network, change, change.to, (rules) =>
      rules.map((rule) => (rule.number === change.from ? { ...rule, number: change.to } : rule)),
    ),
  listCalls: (change, { network }) => listMoveCalls(change, network, change.from, change.to),
  listUndoCalls: (change, { network }) => listMoveCalls(change, network, change.to, change.from),
  formatHcl: ({ aclId, egress, from, to }) =>
    formatHclComment(`Renumber ${egress ? 'outbound' : 'inbound'} rule ${from} of ${aclId} to ${to}.`),
};
