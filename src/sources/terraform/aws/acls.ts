import { createMissingFact, isMissing, type Missing } from '../../../model/fact.ts';
import type { Acl, AclRule, ResourceId, SourceLocation } from '../../../model/network.ts';
import { Unknown } from '../../../parsers/hcl/values/value.ts';
import { type BlockView, type ResourceInstance, UnknownBlocks } from '../configuration.ts';
import { getRequiredInteger, getRequiredString, isArgumentSet, toBooleanFact, toMissingReason } from './arguments.ts';
import type { ResourceLink } from './link-index.ts';
import type { NetworkBuilder } from './network-builder.ts';
import { findPreexistingUncertainty } from './preexisting.ts';
import { type RuleOrigin, resolveRuleOrigin } from './rule-origin.ts';
import type { RuleDirection } from './security-groups.ts';
import {
  ANY_IPV6,
  FULL_PORT_RANGE,
  isUnknown,
  parseInlineRuleTraffic,
  parseRuleTraffic,
  resolveCidrBlock,
  toUncertainProtocol,
} from './traffic.ts';
import { hasIpv6Cidr } from './vpc.ts';

/** The highest network ACL rule number that AWS accepts. */
const MAX_RULE_NUMBER = 32766;

function buildUnknownRule(missingReason: Missing, location?: SourceLocation): AclRule {
  return {
    number: missingReason,
    action: missingReason,
    protocol: missingReason,
    ports: missingReason,
    cidr: missingReason,
    location,
  };
}

/**
 * Builds a placeholder for preexisting rules. It is evaluated last, so configured rules take precedence and only the
 * remaining traffic is uncertain.
 */
function buildPreexistingRules(missingReason: Missing | undefined, location?: SourceLocation): AclRule[] {
  return missingReason
    ? [{ ...buildUnknownRule(missingReason, location), number: MAX_RULE_NUMBER, action: 'allow' }]
    : [];
}

function parseAclRule(builder: NetworkBuilder, rule: BlockView, isInline: boolean): AclRule {
  const [numberArgument, actionArgument] = isInline ? ['rule_no', 'action'] : ['rule_number', 'rule_action'];
  const actionText = getRequiredString(rule, actionArgument);
  const action = isMissing(actionText)
    ? actionText
    : (['allow', 'deny'] as const).find((candidate) => candidate === actionText.toLowerCase());
  const traffic = isInline ? parseInlineRuleTraffic(rule) : parseRuleTraffic(rule, 'protocol');
  const ipv6 = isArgumentSet(rule.get('cidr_block')) ? null : rule.get('ipv6_cidr_block');
  return {
    number: getRequiredInteger(rule, numberArgument),
    action: action ?? createMissingFact(`${actionArgument} is neither allow nor deny`),
    ...traffic,
    cidr: resolveCidrBlock(builder, [rule.get('cidr_block'), rule.get('ipv6_cidr_block')].find(isArgumentSet) ?? null),
    ...(isUnknown(ipv6) && { protocol: toUncertainProtocol(traffic.protocol, ipv6), cidr: ANY_IPV6 }),
    location: rule.location,
  };
}

/** Lists the `aws_network_acl_rule` resources that add a rule in `direction` to network ACL `id`. */
export function listStandaloneAclRules(
  builder: NetworkBuilder,
  id: ResourceId,
  direction: RuleDirection,
): ResourceLink[] {
  return builder.links.listLinks(id, 'aws_network_acl_rule', 'network_acl_id').flatMap((link) => {
    const isEgress = toBooleanFact(link.resource.get('egress')) ?? false;
    if (isEgress === (direction === 'ingress') || !builder.isPresent(link.resource, 'nacl')) return [];
    return isMissing(isEgress) ? { ...link, uncertainty: isEgress } : link;
  });
}

function listInitialRules(builder: NetworkBuilder, origin: RuleOrigin<Acl>, direction: RuleDirection): AclRule[] {
  const { location } = origin.header;
  switch (origin.kind) {
    case 'unknown':
      return [buildUnknownRule(origin.missingReason, location)];
    case 'existing':
      return origin.item[direction === 'ingress' ? 'inbound' : 'outbound'].map((rule) => ({ ...rule, location }));
    case 'pristine':
      return ['0.0.0.0/0', ...(hasIpv6Cidr(builder, origin.vpcId) ? ['::/0'] : [])].map((cidr, index) => {
        return { number: 100 + index, action: 'allow', protocol: 'all', ports: FULL_PORT_RANGE, cidr, location };
      });
    case 'configured':
      return origin.resource.listBlocks(direction).map((rule) => {
        if (rule instanceof UnknownBlocks)
          return { ...parseAclRule(builder, rule.representative, true), cidr: toMissingReason(rule) };
        return rule instanceof Unknown
          ? buildUnknownRule(toMissingReason(rule), location)
          : parseAclRule(builder, rule, true);
      });
  }
}

export function includeAcl(builder: NetworkBuilder, id: ResourceId, referrer: ResourceInstance): Acl {
  return builder.include(builder.network.acls, id, () => {
    const origin = resolveRuleOrigin(builder, id, referrer, {
      existing: builder.ids.existing.network.acls,
      lookupKind: 'acl',
      part: 'nacl',
    });
    const { header, vpcId } = origin;
    const existingAcl = origin.kind === 'existing' ? origin.item : undefined;
    const mutatorUncertainty = builder.findMutatorUncertainty('nacl', id);
    const listRules = (direction: RuleDirection): AclRule[] => [
      ...listInitialRules(builder, origin, direction),
      ...listStandaloneAclRules(builder, id, direction).map(({ resource, uncertainty }) => {
        const rule = parseAclRule(builder, resource, false);
        return { ...rule, cidr: uncertainty ?? rule.cidr };
      }),
      ...(mutatorUncertainty ? [buildUnknownRule(mutatorUncertainty, header.location)] : []),
      ...buildPreexistingRules(findPreexistingUncertainty(builder.ids, id, 'nacl', direction), header.location),
    ];
    return {
      ...header,
      vpcId,
      isDefault: existingAcl?.isDefault ?? origin.isDefault,
      subnetIds: [...(existingAcl?.subnetIds ?? [])],
      inbound: listRules('ingress'),
      outbound: listRules('egress'),
    };
  });
}
