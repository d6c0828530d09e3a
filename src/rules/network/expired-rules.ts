import { join } from 'shlex';
import { defineFinding, defineFindings, type RawFinding } from '../../engine/finding.ts';
import { buildAwsScopeFlags } from '../../engine/login/commands.ts';
import { defineRule } from '../../engine/rule.ts';
import type { RuleContext } from '../../engine/rule-context.ts';
import { hasExpiredDescription } from '../../model/addition-expiry.ts';
import { listInstanceInterfaces } from '../../model/destination.ts';
import { createMissingFact, formatMissingReason, getKnownValue, isMissing } from '../../model/fact.ts';
import { lookUpResource, type SecurityGroup, type TemporaryRule } from '../../model/network.ts';
import { listDistinct } from '../../util/collections.ts';
import { formatIsoTime } from '../../util/iso-time.ts';
import { formatQuantity } from '../../util/text.ts';

const MAX_LISTED_RULES = 3;

/** `reason` says why the tags, which record a renewal, are unknown. */
type ExpiryArgs = { securityGroup: string } & ({ rules: TemporaryRule[] } | { reason: string });

function formatRules(rules: TemporaryRule[]): string {
  const descriptions = rules.slice(0, MAX_LISTED_RULES).map(({ id, cidr, user, expiresAt }) => {
    return `${id}${cidr ? ` for ${cidr}` : ''}, added by ${user} until ${formatIsoTime(expiresAt)}`;
  });
  const omittedCount = rules.length - descriptions.length;
  return [...descriptions, ...(omittedCount > 0 ? [`and ${omittedCount} more`] : [])].join('; ');
}

const findings = defineFindings({
  'expired-rule': defineFinding<ExpiryArgs>({
    layer: 'security-group',
    severity: 'warning',
    getSeverity: (args) => ('rules' in args ? 'warning' : 'note'),
    formatSummary: (args) =>
      'rules' in args
        ? `${args.securityGroup} has ${formatQuantity(args.rules.length, 'expired rule')} from sshwhy fix.`
        : `${args.securityGroup} has a rule from sshwhy fix that may have expired.`,
    formatMessage: (args) =>
      'rules' in args
        ? `${args.securityGroup} still allows temporary access that has expired: ${formatRules(args.rules)}.`
        : `The description of a rule in ${args.securityGroup} says that it has expired. Whether it was renewed is unknown, because ${args.reason}.`,
  }),
});

function findExpiredRules({ now, target }: RuleContext, group: SecurityGroup): RawFinding[] {
  if (!hasExpiredDescription(group, now)) return [];
  const { id: securityGroup, temporaryRules = createMissingFact("the evidence does not contain the rule's tags") } =
    group;
  const args = isMissing(temporaryRules)
    ? { securityGroup, reason: formatMissingReason(temporaryRules) }
    : { securityGroup, rules: temporaryRules.filter(({ expiresAt }) => expiresAt <= now) };
  if (args.rules?.length === 0) return [];
  const scopeFlags = buildAwsScopeFlags(target);
  const fix = {
    summary: 'Remove the expired rules.',
    commands: [join(['sshwhy', 'undo', '--expired', ...scopeFlags])],
  };
  return [findings.create('expired-rule', args, { resource: securityGroup, fix })];
}

function checkExpiredRules(context: RuleContext): RawFinding[] {
  const { network, instance } = context;
  if (!instance) return [];
  const ids = listInstanceInterfaces(network, instance).flatMap((nic) => getKnownValue(nic.securityGroupIds) ?? []);
  return listDistinct(ids)
    .flatMap((id) => getKnownValue(lookUpResource(network.securityGroups, id)) ?? [])
    .flatMap((group) => findExpiredRules(context, group));
}

export const expiredRulesRule = defineRule({
  scope: 'instance',
  modes: ['scan'],
  findings: [findings],
  evaluate: (context) => ({ findings: checkExpiredRules(context), steps: [] }),
});
