import type { NetworkIssue } from '../../../model/terraform.ts';
import { getCollectionItems, Unknown } from '../../../parsers/hcl/values/value.ts';
import { type BlockView, type Configuration, listResourcesByTypes, type ResourceInstance } from '../configuration.ts';
import { findPossiblyZeroCount, listSetElements, toLiteralString } from './arguments.ts';
import { IPV4_ARGUMENTS, IPV6_ARGUMENTS } from './security-groups.ts';

/** IP lookup services with an AAAA record, which return an IPv6 address to a caller that has one. */
const DUAL_STACK_HOST =
  /^(icanhazip\.com|ifconfig\.(me|co|io)|api64\.ipify\.org|ident\.me|checkip\.global\.api\.aws|myexternalip\.com|wtfismyip\.com|myip\.wtf|ipapi\.co|api\.(seeip\.org|ip\.sb))$/;
const RULE_OWNER_TYPES = [
  'aws_security_group',
  'aws_default_security_group',
  'aws_security_group_rule',
  'aws_vpc_security_group_ingress_rule',
];

/** Finds the standalone rules that list a CIDR block twice. The provider sends each list to EC2 unchanged. */
export function findDuplicateCidrs(configuration: Configuration): NetworkIssue[] {
  const rules = configuration.listResources('aws_security_group_rule').filter((rule) => !findPossiblyZeroCount(rule));
  return rules.flatMap((rule) =>
    ['cidr_blocks', 'ipv6_cidr_blocks'].flatMap((argument): NetworkIssue[] => {
      const cidrs = (getCollectionItems(rule.get(argument)) ?? []).flatMap((item) => toLiteralString(item) || []);
      const [cidr] =
        Map.groupBy(cidrs, (item) => item)
          .values()
          .find(({ length }) => length > 1) ?? [];
      const { location } = rule.getSyntax(argument) ?? rule;
      return cidr ? [{ code: 'rule-duplicate-cidr', resource: rule.address, location, argument, cidr }] : [];
    }),
  );
}

/** Checks whether the ingress rules of `resource` have a /32 CIDR block, and no IPv6 alternative. */
function hasOnlyIpv4HostRule(resource: ResourceInstance): boolean {
  const rules = [resource, ...resource.listBlocks('ingress')].filter(
    (block): block is BlockView => !(block instanceof Unknown),
  );
  const hasHostCidr = (rule: BlockView): boolean =>
    IPV4_ARGUMENTS.flatMap((name) => listSetElements(rule.get(name))).some((cidr) =>
      toLiteralString(cidr)?.endsWith('/32'),
    );
  return rules.some((rule) => hasHostCidr(rule) && !IPV6_ARGUMENTS.some((name) => rule.getSyntax(name)));
}

/** Finds the lookups of the caller's IP at a dual-stack service from which a rule builds an IPv4 CIDR block. */
export function findDualStackLookups(configuration: Configuration): NetworkIssue[] {
  return configuration.listResources('data.http').flatMap((lookup): NetworkIssue[] => {
    const host = URL.parse(toLiteralString(lookup.get('url')) ?? '')?.hostname ?? '';
    if (!DUAL_STACK_HOST.test(host)) return [];
    const ruleOwner = listResourcesByTypes(configuration, RULE_OWNER_TYPES).find(
      (resource) => configuration.dependsOn(resource, lookup) && hasOnlyIpv4HostRule(resource),
    );
    const { location } = lookup.getSyntax('url') ?? lookup;
    return ruleOwner
      ? [{ code: 'ip-lookup-dual-stack', resource: lookup.address, location, host, ruleOwner: ruleOwner.address }]
      : [];
  });
}
