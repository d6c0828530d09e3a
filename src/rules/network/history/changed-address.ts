import { defineFinding, defineFindings, type RawFinding } from '../../../engine/finding.ts';
import { formatChangeCommands } from '../../../engine/fix/commands.ts';
import { coversPort, getPeerCidr } from '../../../engine/reachability/rules.ts';
import type { TargetContext } from '../../../engine/rule.ts';
import { parseRuleDescription, toLabelUser } from '../../../model/addition.ts';
import { countAddresses, formatCidr, getAddressFamily, isPublicAddress, toAddressSet } from '../../../model/address.ts';
import type { NetworkChange } from '../../../model/change.ts';
import { findDestinationInterface } from '../../../model/destination.ts';
import { getSourceCidr } from '../../../model/evidence.ts';
import { getKnownValue } from '../../../model/fact.ts';
import { lookUpResource } from '../../../model/network.ts';

interface AddressChangeArgs {
  securityGroupId: string;
  user: string;
  previousIp: string;
  currentIp: string;
  /** The source was given instead of detected, so it may be another machine's. */
  isExplicit: boolean;
}

export const addressChangeFindings = defineFindings({
  'source-ip-changed': defineFinding<AddressChangeArgs>({
    layer: 'security-group',
    severity: 'note',
    formatSummary: () => 'Your IP has changed.',
    formatMessage: ({ securityGroupId, user, previousIp, currentIp, isExplicit }) =>
      `${isExplicit ? `If ${currentIp} is your IP, it` : 'Your IP'} has changed from ${previousIp} to ${currentIp}: ${securityGroupId} still has a rule for ${previousIp} that user ${user} added with sshwhy.`,
  }),
});

/** Checks whether both CIDR blocks are one IP address of the same family, and both public or both private. */
function isSameKindOfHost(left: string, right: string): boolean {
  const [leftSet, rightSet] = [toAddressSet(left), toAddressSet(right)];
  return (
    [leftSet, rightSet].every((addresses) => countAddresses(addresses) === 1n) &&
    getAddressFamily(leftSet) === getAddressFamily(rightSet) &&
    isPublicAddress(left) === isPublicAddress(right)
  );
}

/** Finds the newest rule that sshwhy added for this user at another IP, if the security groups block the current one. */
export function findAddressChange(context: TargetContext): RawFinding[] {
  const { network, target, prediction } = context;
  const source = getKnownValue(target.source);
  const cidr = getSourceCidr(source?.value);
  if (!cidr || !prediction.findings.some(({ code }) => code === 'security-group-blocks')) return [];
  const user = toLabelUser(target.localUser);
  const groupIds = getKnownValue(findDestinationInterface(network, target.destination)?.securityGroupIds) ?? [];
  const ownRules = groupIds.flatMap((securityGroupId) =>
    (getKnownValue(lookUpResource(network.securityGroups, securityGroupId))?.ingress ?? []).flatMap((rule) => {
      const label = parseRuleDescription(rule.description);
      const [previousCidr, ports] = [getPeerCidr(rule.peer), getKnownValue(rule.ports)];
      if (label?.user !== user || !previousCidr || !ports || rule.protocol !== 'tcp') return [];
      if (!coversPort(rule, target.port.value) || !isSameKindOfHost(previousCidr, cidr)) return [];
      return { securityGroupId, previousCidr, ports, createdAt: label.createdAt ?? 0 };
    }),
  );
  const [newestRule] = ownRules.sort((left, right) => right.createdAt - left.createdAt);
  if (!newestRule) return [];
  const { securityGroupId, previousCidr, ports } = newestRule;
  const [previousIp, currentIp] = [formatCidr(previousCidr), formatCidr(cidr)];
  const changes: NetworkChange[] = [
    { kind: 'add-group-rule', securityGroupId, egress: false, ports, peer: { kind: 'cidr', cidr } },
    { kind: 'remove-group-rule', securityGroupId, egress: false, ports, peer: { kind: 'cidr', cidr: previousCidr } },
  ];
  const fix = {
    summary: `Replace the rule for ${previousIp} with one for ${currentIp}.`,
    commands: target.scope ? formatChangeCommands(changes, context, target.scope, network).commands : [],
  };
  const args = { securityGroupId, user, previousIp, currentIp, isExplicit: source?.origin.kind === 'flag' };
  return [addressChangeFindings.create('source-ip-changed', args, { resource: securityGroupId, fix })];
}
