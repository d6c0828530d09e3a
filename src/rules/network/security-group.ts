import { defineFinding, defineFindings } from '../../engine/finding.ts';
import { type FilterResult, resolveRuleAddresses } from '../../engine/reachability/filter.ts';
import type { Flow } from '../../engine/reachability/flow.ts';
import { buildAttachGroupFix, findUnattachedSecurityGroup } from '../../engine/reachability/intent.ts';
import {
  describePeer,
  describeTraffic,
  getPeerCidr,
  getTcpPorts,
  listOpenFamilies,
} from '../../engine/reachability/rules.ts';
import {
  type AttachedRule,
  buildSecurityGroupTables,
  evaluateSecurityGroups,
  listAttachedRules,
  memoizeByRules,
  resolveRulePeers,
} from '../../engine/reachability/security-group-rules.ts';
import { collectTrafficAddresses } from '../../engine/reachability/traffic-set.ts';
import type { AddressSet } from '../../model/address.ts';
import { getKnownValue, isMissing, type Missing } from '../../model/fact.ts';
import { lookUpResource, type SecurityGroup } from '../../model/network.ts';
import { formatPorts } from '../../model/ports.ts';
import { hasOverlap } from '../../model/ranges.ts';
import { formatShortList } from '../../util/text.ts';
import {
  createMissingFactHop,
  createUndecidedHop,
  describeAddresses,
  describeDestination,
  type FindingLocation,
  getInterfaceLabel,
  getPartiallyAllowedAddresses,
  type Hop,
  locateInterface,
  locateResource,
} from './hop.ts';
import { buildSecurityGroupFix, hasEmptyRuleForPort, selectSecurityGroupToEdit } from './security-group-fix.ts';

interface SecurityGroupArgs {
  securityGroups: string;
  port: string;
  source: string;
  hint: string;
}

function formatMissingRule({ securityGroups, port, source, hint }: SecurityGroupArgs): string {
  return `No rule of ${securityGroups} allows TCP ${port} from ${source}. ${hint}`;
}

export const securityGroupFindings = defineFindings({
  'security-group-blocks': defineFinding<SecurityGroupArgs>({
    layer: 'security-group',
    severity: 'error',
    formatSummary: ({ port, source }) => `No security group allows port ${port} from ${source}.`,
    formatMessage: formatMissingRule,
  }),
  'security-group-blocks-egress': defineFinding<{
    securityGroups: string;
    port: string;
    caller: string;
    destination: string;
    isDefaultEgressRemoved: boolean;
  }>({
    layer: 'security-group',
    severity: 'error',
    formatSummary: ({ caller, port, destination }) =>
      `No security group allows outbound traffic from ${caller} to ${destination} on port ${port}.`,
    formatMessage: ({ securityGroups, port, caller, destination, isDefaultEgressRemoved }) =>
      `No outbound rule of ${securityGroups} allows TCP ${port} from ${caller} to ${destination}.${isDefaultEgressRemoved ? " Terraform removes AWS's default allow-all egress rule from a security group that it manages, and no egress rule is declared." : ''}`,
  }),
  'security-group-partial': defineFinding<SecurityGroupArgs>({
    layer: 'security-group',
    severity: 'warning',
    formatSummary: () => 'The security groups allow only part of the source CIDR block.',
    formatMessage: formatMissingRule,
  }),
});

function computeAddressDistance(left: AddressSet, right: AddressSet): number {
  const distances = left.flatMap((leftRange) =>
    right.map((rightRange) =>
      Number(leftRange.from > rightRange.to ? leftRange.from - rightRange.to : rightRange.from - leftRange.to),
    ),
  );
  return distances.reduce((minimum, rangeDistance) => Math.min(minimum, rangeDistance), Number.MAX_VALUE);
}

/**
 * Finds the rules that come closest to allowing the flow: those for the same port, ordered by address distance, or else
 * those for the same source on other ports.
 */
function findClosestRules(
  { network, source, ports }: Flow,
  attachedRules: AttachedRule[],
): { closestRules: AttachedRule[]; hint: string } {
  const resolvePeers = ({ rule }: AttachedRule): AddressSet =>
    getKnownValue(resolveRuleAddresses(resolveRulePeers(network, rule, source), source)) ?? [];
  const port = formatPorts(ports.request);
  const portMatches = attachedRules
    .filter(({ rule }) => hasOverlap(getKnownValue(getTcpPorts(rule)) ?? [], ports.request))
    .map((attachedRule) => ({
      attachedRule,
      distance: computeAddressDistance(resolvePeers(attachedRule), source.addresses),
    }))
    .sort((left, right) => left.distance - right.distance)
    .map(({ attachedRule }) => attachedRule);
  if (portMatches.length > 0) {
    const allowedPeers = formatShortList([...new Set(portMatches.map(({ rule }) => describePeer(rule.peer)))]);
    const hasGroupReference =
      (!source.isInternal || source.isGroupReferenceUnsupported) &&
      portMatches.some(({ rule }) => getKnownValue(rule.peer)?.kind === 'group');
    const sourceHint = source.missingReason || source.instanceRef ? '' : `; your IP is ${source.label}`;
    const limitation = source.isGroupReferenceUnsupported
      ? 'only within a VPC, over same-region VPC peering, or over a transit gateway with security group referencing enabled'
      : 'only the private IPs of its members';
    const caveat = hasGroupReference ? ` A security group as the source matches ${limitation}.` : '';
    return { closestRules: portMatches, hint: `Port ${port} allows ${allowedPeers}${sourceHint}.${caveat}` };
  }
  const peerMatches =
    source.missingReason && !source.instanceRef
      ? []
      : attachedRules.filter((attachedRule) => hasOverlap(resolvePeers(attachedRule), source.addresses));
  const allowedTraffic = formatShortList([...new Set(peerMatches.map(({ rule }) => describeTraffic(rule)))]);
  const hasPortAsProtocol = peerMatches.some(({ rule }) => rule.protocol === port);
  const protocolHint = hasPortAsProtocol ? ` Protocol number ${port} is not TCP port ${port}.` : '';
  return {
    closestRules: peerMatches,
    hint: allowedTraffic
      ? `Only ${allowedTraffic} is open to ${source.instanceRef ? source.label : 'you'}.${protocolHint}`
      : `No inbound rule covers TCP ${port}.`,
  };
}

const analyzeBlockingRules = memoizeByRules((flow, securityGroups) => {
  const attachedRules = listAttachedRules(flow, securityGroups);
  return { attachedRules, ...findClosestRules(flow, attachedRules) };
});

/** Evaluates `securityGroups`. A group in `unreadGroups` may allow any traffic. */
function evaluateFlow(
  flow: Flow,
  securityGroups: SecurityGroup[],
  unreadGroups: Missing[] = [],
): FilterResult<AttachedRule | undefined> {
  const rules = [...listAttachedRules(flow, securityGroups), ...unreadGroups];
  return evaluateSecurityGroups(flow.network, rules, flow.source, flow.ports.request);
}

const evaluateReadGroups = memoizeByRules(evaluateFlow);

/** A rule with unknown ports counts as covering the requested port. */
function mayAllowAnySource({ network, ports }: Flow, securityGroup: SecurityGroup): boolean {
  return (
    ports.request.some(({ from }) => listOpenFamilies(network, securityGroup, from).length > 0) ||
    securityGroup.ingress.some((rule) => getPeerCidr(rule.peer)?.endsWith('/0') && isMissing(getTcpPorts(rule)))
  );
}

function buildEgressBlockedHop(flow: Flow, securityGroups: SecurityGroup[], port: string): Hop {
  const { nic } = flow.target;
  const securityGroup = selectSecurityGroupToEdit(flow, securityGroups, []);
  const declaration = securityGroup && flow.iac?.declarations[securityGroup.id];
  const args = {
    securityGroups: formatShortList(securityGroups.map(({ id }) => id)) || nic.id,
    port,
    caller: nic.instanceId ?? nic.id,
    destination: describeDestination(flow),
    isDefaultEgressRemoved: !!declaration && securityGroups.every(({ egress }) => egress.length === 0),
  };
  const details = {
    ...locateResource(securityGroup ?? nic),
    fix: securityGroup && buildSecurityGroupFix(flow, securityGroup),
  };
  return {
    summary: `no outbound rule allows ${port} from ${args.caller}`,
    findings: [securityGroupFindings.create('security-group-blocks-egress', args, details)],
    tables: buildSecurityGroupTables(flow, securityGroups, []),
  };
}

/**
 * Finds an unattached security group that allows the flow, unless `closestRules` show that an attached group is already
 * intended for SSH.
 */
function findIntendedSecurityGroup(flow: Flow, closestRules: AttachedRule[]): SecurityGroup | undefined {
  const { ports } = flow;
  const isForSsh = ({ rule }: AttachedRule): boolean =>
    getKnownValue(rule.peer)?.kind !== 'group' &&
    rule.protocol === 'tcp' &&
    hasOverlap(getKnownValue(getTcpPorts(rule)) ?? [], ports.request);
  const allowsFlow = (securityGroup: SecurityGroup): boolean =>
    evaluateReadGroups(flow, [securityGroup]).decision === 'open';
  return closestRules.some(isForSsh) || hasEmptyRuleForPort(flow)
    ? undefined
    : findUnattachedSecurityGroup(flow, allowsFlow);
}

function buildIngressBlockedHop(
  flow: Flow,
  securityGroups: SecurityGroup[],
  filterResult: FilterResult<AttachedRule | undefined>,
): Hop {
  const { source } = flow;
  const { nic } = flow.target;
  const port = formatPorts(flow.ports.request);
  const { attachedRules, closestRules, hint } = analyzeBlockingRules(flow, securityGroups);
  const securityGroup = selectSecurityGroupToEdit(flow, securityGroups, closestRules);
  const unattachedGroup = findIntendedSecurityGroup(flow, closestRules);
  // A fix never exposes SSH to the internet, even by attaching a security group that the user declared.
  const isOpenToInternet = unattachedGroup !== undefined && mayAllowAnySource(flow, unattachedGroup);
  const fix =
    (unattachedGroup && !isOpenToInternet ? buildAttachGroupFix(flow, unattachedGroup) : undefined) ??
    (securityGroup && buildSecurityGroupFix(flow, securityGroup));
  const onlyGroup = securityGroups.length === 1 ? flow.iac?.declarations[securityGroups[0]?.id ?? ''] : undefined;
  const usesDefaultGroup = onlyGroup?.isImplicit === true;
  const causes = [
    usesDefaultGroup
      ? `${getInterfaceLabel(flow, nic)} specifies no security group, so it gets the VPC's default security group.`
      : '',
    usesDefaultGroup && attachedRules.every(({ rule }) => getKnownValue(rule.peer)?.kind === 'group')
      ? 'That group allows traffic only from its own members.'
      : hint,
    unattachedGroup
      ? `${unattachedGroup.id} allows the port${isOpenToInternet ? ' from anywhere' : ''}, but is not attached.`
      : '',
  ];
  const findingLocation = usesDefaultGroup
    ? locateInterface(flow, nic)
    : locateResource(closestRules[0]?.securityGroup ?? securityGroups[0] ?? nic, closestRules[0]?.rule);
  const args = {
    securityGroups: formatShortList(getKnownValue(nic.securityGroupIds)?.toSorted() ?? []) || nic.id,
    port,
    source: describeAddresses(collectTrafficAddresses(filterResult.denied), source),
    hint: causes.filter(Boolean).join(' '),
  };
  const code = filterResult.decision === 'blocked' ? 'security-group-blocks' : 'security-group-partial';
  const isGroupBlocking = filterResult.decision === 'blocked' && findingLocation.resource?.startsWith('sg-');
  const fleetSummary = isGroupBlocking ? `${findingLocation.resource} does not allow your IP.` : undefined;
  return {
    summary: `no rule allows ${port} from ${args.source}`,
    findings: [securityGroupFindings.create(code, args, { ...findingLocation, fix, fleetSummary })],
    tables: buildSecurityGroupTables(flow, securityGroups, closestRules.slice(0, 1)),
    allowedAddresses: getPartiallyAllowedAddresses(filterResult),
  };
}

/** Checks the security groups of `flow.target`: outbound rules if `flow.isOutbound`, otherwise inbound rules. */
export function checkSecurityGroups(flow: Flow): Hop[] {
  const { network, target } = flow;
  const { nic } = target;
  const port = formatPorts(flow.ports.request);
  const condition = `a security group of ${getInterfaceLabel(flow, nic)} allows ${flow.isOutbound ? 'outbound ' : ''}TCP ${port}`;
  if (isMissing(nic.securityGroupIds))
    return [createMissingFactHop('security-group-unknown', condition, nic.securityGroupIds, locateResource(nic))];

  const groupFacts = nic.securityGroupIds.toSorted().map((id) => lookUpResource(network.securityGroups, id));
  const securityGroups = groupFacts.flatMap((securityGroup) => getKnownValue(securityGroup) ?? []);
  const unreadGroups: Missing[] = groupFacts.filter(isMissing);
  const filterResult =
    unreadGroups.length > 0
      ? evaluateFlow(flow, securityGroups, unreadGroups)
      : evaluateReadGroups(flow, securityGroups);
  const locateRule = (attachedRule?: AttachedRule): FindingLocation =>
    locateResource(attachedRule?.securityGroup ?? securityGroups[0] ?? nic, attachedRule?.rule);

  const [allowingRule] = filterResult.allowedBy;
  if (filterResult.decision === 'open' && allowingRule) {
    const summary = `${allowingRule.securityGroup.id} allows ${port} ${flow.isOutbound ? 'outbound to' : 'from'} ${describePeer(allowingRule.rule.peer)}`;
    return [{ summary, findings: [], tables: buildSecurityGroupTables(flow, securityGroups, filterResult.allowedBy) }];
  }
  if (filterResult.decision === 'undecided') {
    const hop = createUndecidedHop<AttachedRule | undefined>(
      flow,
      filterResult,
      'security-group-unknown',
      condition,
      locateRule,
    );
    const uncertainRules = filterResult.missingFacts.map(({ rule }) => rule);
    return [{ ...hop, tables: buildSecurityGroupTables(flow, securityGroups, uncertainRules) }];
  }
  return [
    flow.isOutbound
      ? buildEgressBlockedHop(flow, securityGroups, port)
      : buildIngressBlockedHop(flow, securityGroups, filterResult),
  ];
}
