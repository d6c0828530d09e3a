import type { SecurityGroupRule } from '@aws-sdk/client-ec2';
import { parseRuleTags, RULE_TAG_KEYS } from '../../../model/addition.ts';
import { hasExpiredDescription } from '../../../model/addition-expiry.ts';
import { isMissing } from '../../../model/fact.ts';
import type { Network, TemporaryRule } from '../../../model/network.ts';
import type { AwsSession } from '../session.ts';
import { LARGE_PAGE } from './collector.ts';
import { iteratePages, mergePages } from './rate-limit.ts';

function toTemporaryRules({ SecurityGroupRuleId: id, CidrIpv4, CidrIpv6, Tags }: SecurityGroupRule): TemporaryRule[] {
  const { user, expiresAt } = parseRuleTags(Tags) ?? {};
  return id && user && expiresAt !== undefined ? [{ id, cidr: CidrIpv4 ?? CidrIpv6, user, expiresAt }] : [];
}

/** Sets `temporaryRules` on each security group of `network` with an expired description. Without one, makes no call. */
export async function addTemporaryRules(session: AwsSession, region: string, network: Network): Promise<void> {
  const now = Date.now();
  const groups = Object.values(network.securityGroups.items).filter((group) => hasExpiredDescription(group, now));
  if (groups.length === 0) return;
  const input = { ...LARGE_PAGE, Filters: [{ Name: `tag:${RULE_TAG_KEYS.expiresAt}`, Values: ['*'] }] };
  const response = await mergePages(iteratePages(session, region, 'DescribeSecurityGroupRules', input));
  const rulesByGroup = Map.groupBy(
    isMissing(response) ? [] : (response.SecurityGroupRules ?? []),
    (rule) => rule.GroupId,
  );
  for (const group of groups)
    group.temporaryRules = isMissing(response)
      ? response
      : (rulesByGroup.get(group.id) ?? []).flatMap(toTemporaryRules);
}
