import { containsCidr } from '../../../model/address.ts';
import { createMissingFact, type Fact, getKnownValue, isMissing, type Missing } from '../../../model/fact.ts';
import type { Peer, ResourceId, SecurityGroup, SecurityGroupRule, SourceLocation } from '../../../model/network.ts';
import { getValueIdentity } from '../../../parsers/hcl/values/operations.ts';
import { Unknown, type Value } from '../../../parsers/hcl/values/value.ts';
import { type BlockView, type ResourceInstance, UnknownBlocks } from '../configuration.ts';
import { listSetElements, toBooleanFact, toLiteralString, toMissingReason } from './arguments.ts';
import type { ResourceLink } from './link-index.ts';
import type { NetworkBuilder } from './network-builder.ts';
import { findPreexistingUncertainty, isNewResource } from './preexisting.ts';
import { type RuleOrigin, resolveRuleOrigin } from './rule-origin.ts';
import {
  ANY_IPV6,
  FULL_PORT_RANGE,
  isUnknown,
  parseInlineRuleTraffic,
  parseRuleTraffic,
  resolveCidrRef,
  resolvePrefixListRef,
  toUncertainProtocol,
} from './traffic.ts';

export type RuleDirection = 'ingress' | 'egress';

/** The arguments that specify a rule's source or destination, across all three Terraform rule syntaxes. */
export const IPV4_ARGUMENTS: string[] = ['cidr_blocks', 'cidr_ipv4'];
export const IPV6_ARGUMENTS: string[] = ['ipv6_cidr_blocks', 'cidr_ipv6'];
const PREFIX_LIST_ARGUMENTS = ['prefix_list_ids', 'prefix_list_id'];
const SECURITY_GROUP_ARGUMENTS = ['security_groups', 'source_security_group_id', 'referenced_security_group_id'];

function buildUnknownRule(missingReason: Missing, location?: SourceLocation): SecurityGroupRule {
  return { protocol: missingReason, ports: missingReason, peer: missingReason, location };
}

/** Marks `rules` as possibly absent. `possiblePeer` keeps each peer, so other peers are still known not to match. */
function markUncertain(rules: SecurityGroupRule[], uncertainty?: Missing): SecurityGroupRule[] {
  return uncertainty
    ? rules.map((rule) => ({ ...rule, peer: uncertainty, possiblePeer: getKnownValue(rule.peer) ?? rule.possiblePeer }))
    : rules;
}

/** Finds the managed security group that `value` references by name rather than by ID. */
export function findSecurityGroupByName({ ids }: NetworkBuilder, value: Value): ResourceInstance | undefined {
  if (value instanceof Unknown) {
    return value.reference?.attribute === 'name' ? ids.findManaged(value.reference.address) : undefined;
  }
  const [securityGroup, duplicate] = typeof value === 'string' ? ids.listByName('aws_security_group', value) : [];
  return duplicate ? undefined : securityGroup;
}

/** Resolves a CIDR block of a security group rule. The AWS provider accepts only the canonical form. */
function resolveCidrPeer(builder: NetworkBuilder, value: Value): Fact<Peer> {
  const peer = resolveCidrRef(builder, value);
  if (isMissing(peer) || peer.kind !== 'cidr') return peer;
  const stripPrefixLength = (cidr: string): string => cidr.replace(/\/.*/, '');
  if (containsCidr(stripPrefixLength(String(value)), stripPrefixLength(peer.cidr))) return peer;
  return createMissingFact('the AWS provider rejects a CIDR block that has host bits set');
}

function parseSecurityGroupRules(
  builder: NetworkBuilder,
  securityGroupId: ResourceId,
  rule: BlockView,
  referrer: ResourceInstance,
): SecurityGroupRule[] {
  const listValues = (names: string[]): Value[] => names.flatMap((name) => listSetElements(rule.get(name)));
  const resolveSecurityGroupPeer = (value: Value): Fact<Peer> => {
    // A security group in another account is written as `ACCOUNT/ID`.
    const idWithoutAccount = toLiteralString(value)?.replace(/^\d{12}\//, '') ?? value;
    const id = findSecurityGroupByName(builder, value)?.address ?? builder.ids.resolve(idWithoutAccount, referrer);
    return isMissing(id) ? id : { kind: 'group', id };
  };
  const ipv6 = listValues(IPV6_ARGUMENTS);
  const self = toBooleanFact(rule.get('self'));
  const peers: Fact<Peer>[] = [
    ...[...listValues(IPV4_ARGUMENTS), ...ipv6.filter((value) => !isUnknown(value))].map((value) =>
      resolveCidrPeer(builder, value),
    ),
    ...listValues(PREFIX_LIST_ARGUMENTS).map((value) => resolvePrefixListRef(builder, value, referrer)),
    ...listValues(SECURITY_GROUP_ARGUMENTS).map(resolveSecurityGroupPeer),
    ...(self ? [isMissing(self) ? self : ({ kind: 'group', id: securityGroupId } as const)] : []),
  ];
  const traffic =
    rule === referrer
      ? parseRuleTraffic(rule, referrer.type.startsWith('aws_vpc_') ? 'ip_protocol' : 'protocol')
      : parseInlineRuleTraffic(rule);
  const description = toLiteralString(rule.get('description'));
  const commonFields = { ...traffic, description, location: rule.location };
  const unassignedIpv6Rules = ipv6.filter(isUnknown).map((unknownCidr): SecurityGroupRule => {
    return {
      ...commonFields,
      protocol: toUncertainProtocol(traffic.protocol, unknownCidr),
      peer: { kind: 'cidr', cidr: ANY_IPV6 },
    };
  });
  return [...peers.map((peer) => ({ ...commonFields, peer })), ...unassignedIpv6Rules];
}

/** Lists the standalone rule resources that add a rule in `direction` to security group `id`. */
export function listStandaloneSecurityGroupRules(
  builder: NetworkBuilder,
  id: ResourceId,
  direction: RuleDirection,
): ResourceLink[] {
  const legacyRules = builder.links.listLinks(id, 'aws_security_group_rule', 'security_group_id').flatMap((link) => {
    const type = link.resource.get('type');
    if (type instanceof Unknown) return { ...link, uncertainty: toMissingReason(type) };
    return type === direction ? link : [];
  });
  const vpcRules = builder.links.listLinks(id, `aws_vpc_security_group_${direction}_rule`, 'security_group_id');
  return [...legacyRules, ...vpcRules].filter(({ resource }) => builder.isPresent(resource, 'security-group'));
}

function listInitialRules(
  builder: NetworkBuilder,
  origin: RuleOrigin<SecurityGroup>,
  direction: RuleDirection,
  referrer: ResourceInstance,
): SecurityGroupRule[] {
  const { id, location } = origin.header;
  switch (origin.kind) {
    case 'unknown':
      return [buildUnknownRule(origin.missingReason, location)];
    case 'existing':
      return origin.item[direction].map(({ peer, ...rule }) => {
        if (isMissing(peer) || peer.kind === 'cidr') return { ...rule, peer, location };
        if (peer.kind === 'prefix-list')
          return { ...rule, peer: resolvePrefixListRef(builder, peer.id, referrer), location };
        const peerId = builder.ids.resolve(peer.id, referrer);
        return { ...rule, peer: isMissing(peerId) ? peerId : { kind: 'group', id: peerId }, location };
      });
    case 'pristine': {
      const peer: Peer = direction === 'ingress' ? { kind: 'group', id } : { kind: 'cidr', cidr: '0.0.0.0/0' };
      return [{ protocol: 'all', ports: FULL_PORT_RANGE, peer, location }];
    }
    case 'configured':
      // Terraform removes the allow-all egress rule that AWS adds to a new security group.
      return origin.resource.listBlocks(direction).flatMap((rule) => {
        if (rule instanceof UnknownBlocks)
          return markUncertain(
            parseSecurityGroupRules(builder, id, rule.representative, origin.resource),
            toMissingReason(rule),
          );
        return rule instanceof Unknown
          ? buildUnknownRule(toMissingReason(rule), location)
          : parseSecurityGroupRules(builder, id, rule, origin.resource);
      });
  }
}

/**
 * Detects a race between `rule` and `aws_default_security_group`, which deletes all existing rules when it adopts the
 * group. Both can start as soon as the VPC exists.
 */
function findAdoptionRace(builder: NetworkBuilder, id: ResourceId, rule: ResourceInstance): Missing | undefined {
  const securityGroup = builder.ids.findManaged(id);
  if (securityGroup?.type !== 'aws_default_security_group' || !isNewResource(securityGroup)) return undefined;
  if (builder.ids.configuration.dependsOn(rule, securityGroup) || !builder.isApplied(securityGroup)) return undefined;
  return createMissingFact(`${id} deletes existing rules, and ${rule.address} does not depend on it`);
}

export function listExclusiveRuleLists({ links }: NetworkBuilder, id: ResourceId): ResourceLink[] {
  return links.listLinks(id, 'aws_vpc_security_group_rules_exclusive', 'security_group_id');
}

/**
 * Returns why a rule may be removed after it is created. `rule` is absent for inline rules, which have no ID that an
 * exclusive list can reference.
 */
function findRemovalUncertainty(
  builder: NetworkBuilder,
  id: ResourceId,
  direction: RuleDirection,
  rule?: ResourceInstance,
): Missing | undefined {
  const omitsRule = ({ resource }: ResourceLink): boolean => {
    const listedRuleIds = listSetElements(resource.get(`${direction}_rule_ids`)).map(getValueIdentity);
    const ruleIds = rule
      ? ['id', 'security_group_rule_id'].map((name) => getValueIdentity(rule.getAttribute(name)))
      : [];
    return !ruleIds.some((ruleId) => listedRuleIds.includes(ruleId)) && builder.isApplied(resource);
  };
  const exclusiveList = listExclusiveRuleLists(builder, id).find(omitsRule);
  if (!exclusiveList)
    return builder.findMutatorUncertainty(`remove-${direction}`, id) ?? (rule && findAdoptionRace(builder, id, rule));
  return createMissingFact(
    `${exclusiveList.resource.address} removes every rule that it does not list, which may include this one`,
  );
}

export function includeSecurityGroup(
  networkBuilder: NetworkBuilder,
  id: ResourceId,
  referrer: ResourceInstance,
): SecurityGroup {
  return networkBuilder.includeShared(networkBuilder.network.securityGroups, id, referrer, (builder) => {
    const existing = builder.ids.existing.network.securityGroups;
    const origin = resolveRuleOrigin(builder, id, referrer, {
      existing,
      lookupKind: 'security-group',
      part: 'security-group',
    });
    const { header, vpcId } = origin;
    const listRules = (direction: RuleDirection): SecurityGroupRule[] => {
      const extraRulesUncertainty =
        builder.findMutatorUncertainty(`add-${direction}`, id) ??
        findPreexistingUncertainty(builder.ids, id, direction, direction);
      return [
        ...markUncertain(
          listInitialRules(builder, origin, direction, referrer),
          findRemovalUncertainty(builder, id, direction),
        ),
        ...listStandaloneSecurityGroupRules(builder, id, direction).flatMap(({ resource, uncertainty }) =>
          markUncertain(
            parseSecurityGroupRules(builder, id, resource, resource),
            uncertainty ?? findRemovalUncertainty(builder, id, direction, resource),
          ),
        ),
        ...(extraRulesUncertainty ? [buildUnknownRule(extraRulesUncertainty, header.location)] : []),
      ];
    };
    const configuredName = origin.kind === 'configured' ? toLiteralString(origin.resource.get('name')) : header.name;
    const name = origin.isDefault ? 'default' : configuredName;
    return { ...header, name, vpcId, ingress: listRules('ingress'), egress: listRules('egress') };
  });
}
