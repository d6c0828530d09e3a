import { createManualFix, defineFinding, defineFindings, type FixProposal } from '../../engine/finding.ts';
import { evaluateFilter, type FilterClause, type FilterResult } from '../../engine/reachability/filter.ts';
import { type Flow, type FlowEndpoint, type FlowLeg, isEgressLeg } from '../../engine/reachability/flow.ts';
import { describeTraffic, formatRuleCell, getTcpPorts, parseCidrFact } from '../../engine/reachability/rules.ts';
import { collectTrafficAddresses, collectTrafficPorts } from '../../engine/reachability/traffic-set.ts';
import type { AddressSet } from '../../model/address.ts';
import type { NetworkChange } from '../../model/change.ts';
import { type Fact, getKnownValue, isMissing } from '../../model/fact.ts';
import { type Acl, type AclRule, lookUpResource } from '../../model/network.ts';
import { ALL_PORTS, formatPorts, type PortSet } from '../../model/ports.ts';
import { containsRanges } from '../../model/ranges.ts';
import type { RuleTable } from '../../model/report.ts';
import { formatShortList } from '../../util/text.ts';
import {
  createMissingFactHop,
  createUndecidedHop,
  createUnknownSourceFix,
  describeAddresses,
  formatFixImpact,
  formatFixPeer,
  formatQuotaWarning,
  getPartiallyAllowedAddresses,
  type Hop,
  listOtherSubnetIds,
  locateResource,
} from './hop.ts';

interface AclArgs {
  acl: string;
  ports: string;
  source: string;
  /** The numbered rules that deny the traffic, excluding the default `*` rule. */
  rules?: string;
  isDeniedByDefault: boolean;
}

function formatDenial(
  { acl, ports, source, rules, isDeniedByDefault }: AclArgs,
  direction: 'inbound' | 'outbound',
  isReturnTraffic = direction === 'outbound',
): string {
  const traffic = `TCP ${ports} ${direction === 'inbound' ? 'from' : 'to'} ${source}`;
  if (rules)
    return `${acl} denies ${traffic} by ${direction} ${rules}${isDeniedByDefault ? ' and its default (*) rule' : ''}.`;
  return `${acl} has no ${direction} rule for ${traffic}, so its default (*) rule denies the ${isReturnTraffic ? 'return traffic' : 'connection'}.`;
}

type SourceAclArgs = AclArgs & { caller: string; isReturnTraffic: boolean };

function formatSourceDenial(args: SourceAclArgs): string {
  return `${formatDenial(args, args.isReturnTraffic ? 'inbound' : 'outbound', args.isReturnTraffic)} It applies to the subnet of the source, ${args.caller}.`;
}

export const aclFindings = defineFindings({
  'nacl-blocks-inbound': defineFinding<AclArgs>({
    layer: 'nacl',
    severity: 'error',
    formatSummary: ({ source }) => `The network ACL drops connections from ${source}.`,
    formatMessage: (args) => formatDenial(args, 'inbound'),
  }),
  'nacl-blocks-return': defineFinding<AclArgs>({
    layer: 'nacl',
    severity: 'error',
    formatSummary: ({ source }) => `The network ACL drops return traffic to ${source}.`,
    formatMessage: (args) =>
      `${formatDenial(args, 'outbound')} Network ACLs are stateless: return traffic needs an outbound rule for the ephemeral ports.`,
  }),
  'nacl-partial-inbound': defineFinding<AclArgs>({
    layer: 'nacl',
    severity: 'warning',
    formatSummary: () => 'The network ACL allows only part of the source CIDR block.',
    formatMessage: (args) => formatDenial(args, 'inbound'),
  }),
  'nacl-partial-return': defineFinding<AclArgs & { openPorts: string }>({
    layer: 'nacl',
    severity: 'warning',
    formatSummary: ({ source }) =>
      `The network ACL drops some return traffic to ${source}, so SSH can fail intermittently.`,
    formatMessage: (args) =>
      `${formatDenial(args, 'outbound')} Return traffic is allowed on ${args.openPorts}. Failures are intermittent: they depend on the source IP and ephemeral port of each connection.`,
  }),
  'nacl-blocks-source': defineFinding<SourceAclArgs>({
    layer: 'nacl',
    severity: 'error',
    formatSummary: ({ caller, source, isReturnTraffic }) =>
      `The network ACL of ${caller} drops ${isReturnTraffic ? 'return traffic from' : 'its connections to'} ${source}.`,
    formatMessage: formatSourceDenial,
  }),
  'nacl-partial-source': defineFinding<SourceAclArgs>({
    layer: 'nacl',
    severity: 'warning',
    formatSummary: ({ caller, source }) =>
      `The network ACL of ${caller} drops some return traffic from ${source}, so SSH can fail intermittently.`,
    formatMessage: formatSourceDenial,
  }),
  'nacl-blocks-transit': defineFinding<
    AclArgs & { direction: 'inbound' | 'outbound'; isReturnTraffic: boolean; subnet: string; attachment: string }
  >({
    layer: 'nacl',
    severity: 'error',
    formatSummary: ({ isReturnTraffic }) =>
      `The network ACL of the transit gateway's subnet drops ${isReturnTraffic ? 'return traffic' : 'the connection'}.`,
    formatMessage: (args) =>
      `${formatDenial(args, args.direction, args.isReturnTraffic)} It applies to ${args.subnet}, which ${args.attachment} uses.`,
  }),
});

/** The rule is `undefined` for a peer in the same subnet, to which no ACL rule applies. */
export type AclFilterResult = FilterResult<AclRule | undefined>;

/** Evaluates `rules` for traffic with `peer` on `ports`. Addresses in `subnetPeers` bypass the ACL. */
export function evaluateAcl(
  rules: AclRule[],
  peer: FlowEndpoint,
  ports: PortSet,
  subnetPeers: Fact<AddressSet>,
): AclFilterResult {
  const exemption = { rule: undefined, order: 0, action: 'allow', addresses: subnetPeers, ports: ALL_PORTS } as const;
  const clauses = rules.map(
    (rule): FilterClause<AclRule | undefined> => ({
      rule,
      order: rule.number,
      action: rule.action,
      addresses: parseCidrFact(rule.cidr),
      ports: getTcpPorts(rule),
    }),
  );
  return evaluateFilter([exemption, ...clauses], peer, ports);
}

export function buildAclTable(title: string, rules: AclRule[], filterResult: AclFilterResult): RuleTable {
  const { decision, allowedBy, deniedBy, missingFacts, reachedDefaultDeny } = filterResult;
  const isUndecided = decision === 'undecided';
  const decidingRules = new Set(
    decision === 'open' ? allowedBy : isUndecided ? missingFacts.map(({ rule }) => rule) : deniedBy,
  );
  const getSortKey = (rule: AclRule): number => getKnownValue(rule.number) ?? Number.MAX_SAFE_INTEGER;
  const rows = rules
    .toSorted((left, right) => getSortKey(left) - getSortKey(right))
    .map((rule) => ({
      cells: [
        formatRuleCell(rule.number),
        formatRuleCell(rule.action),
        describeTraffic(rule),
        formatRuleCell(rule.cidr),
      ],
      deciding: decidingRules.has(rule),
    }));
  return {
    title,
    rows: [...rows, { cells: ['*', 'deny', 'all', 'anywhere'], deciding: reachedDefaultDeny && !isUndecided }],
  };
}

export function formatAclRuleNumbers(rules: (AclRule | undefined)[]): string | undefined {
  const numbers = rules.flatMap((rule) => (rule ? [formatRuleCell(rule.number)] : []));
  return numbers.length > 0 ? `${numbers.length > 1 ? 'rules' : 'rule'} ${formatShortList(numbers)}` : undefined;
}

function buildAclHop(flow: Flow, acl: Acl, leg: FlowLeg, filterResult: AclFilterResult): Hop {
  const { source } = flow;
  const { decision, allowedBy, deniedBy, denied, definitelyAllowed } = filterResult;
  if (decision === 'open') {
    return {
      summary: `${formatAclRuleNumbers(allowedBy)} ${allowedBy.filter(Boolean).length > 1 ? 'allow' : 'allows'}`,
      findings: [],
    };
  }
  if (decision === 'undecided') {
    const condition = `${acl.id} allows the ${isEgressLeg(flow, leg) ? 'outbound' : 'inbound'} ${leg === 'request' ? 'connection' : 'return traffic'}`;
    return createUndecidedHop(flow, filterResult, 'nacl-unknown', condition, (rule) => locateResource(acl, rule));
  }
  const args = {
    acl: acl.id,
    ports: formatPorts(collectTrafficPorts(denied)),
    source: describeAddresses(collectTrafficAddresses(denied), source),
    rules: formatAclRuleNumbers(deniedBy),
    isDeniedByDefault: filterResult.reachedDefaultDeny,
  };
  const details = { ...locateResource(acl, deniedBy[0]), fix: buildAclFix(flow, acl, leg, filterResult) };
  if (flow.isOutbound) {
    const caller = flow.target.nic.instanceId ?? flow.target.nic.id;
    const sourceArgs = { ...args, caller, isReturnTraffic: leg === 'reply' };
    const rawFinding = aclFindings.create(
      decision === 'blocked' ? 'nacl-blocks-source' : 'nacl-partial-source',
      sourceArgs,
      details,
    );
    return { summary: decision === 'blocked' ? 'denied' : 'partly allowed', findings: [rawFinding] };
  }
  if (decision === 'blocked') {
    const code = leg === 'request' ? 'nacl-blocks-inbound' : 'nacl-blocks-return';
    return {
      summary: args.rules ? `denied by ${args.rules}` : 'denied',
      findings: [aclFindings.create(code, args, details)],
    };
  }
  const rawFinding =
    leg === 'request'
      ? aclFindings.create('nacl-partial-inbound', args, details)
      : {
          ...aclFindings.create(
            'nacl-partial-return',
            { ...args, openPorts: formatPorts(collectTrafficPorts(definitelyAllowed)) },
            details,
          ),
          closedPorts: collectTrafficPorts(denied),
        };
  return {
    summary: 'partly allowed',
    findings: [rawFinding],
    allowedAddresses: getPartiallyAllowedAddresses(filterResult),
  };
}

/** Checks the network ACL of the subnet of `flow.target` for the request and for the return traffic. */
export function checkAcl(flow: Flow): Hop[] {
  const { network, source, target, subnetPeers } = flow;
  if (containsRanges(getKnownValue(subnetPeers) ?? [], source.addresses)) {
    return [{ summary: 'not applied inside one subnet', findings: [] }];
  }
  const acl = isMissing(target.subnet) ? target.subnet : lookUpResource(network.acls, target.subnet.aclId);
  if (isMissing(acl)) {
    const findingLocation = locateResource(getKnownValue(target.subnet) ?? target.nic);
    return [createMissingFactHop('nacl-unknown', 'the network ACL allows the connection', acl, findingLocation)];
  }
  return (['request', 'reply'] as const).map((leg) => {
    const [direction, rules] = isEgressLeg(flow, leg) ? ['outbound', acl.outbound] : ['inbound', acl.inbound];
    const isDeliveredLocally = !isEgressLeg(flow, leg) && (flow.isDeliveredInSubnet ?? false);
    if (isDeliveredLocally === true)
      return {
        summary: `${flow.isOutbound ? 'source subnet ' : ''}inbound: not applied in the attachment's subnet`,
        findings: [],
      };
    const filterResult = evaluateAcl(rules, source, flow.ports[leg], isDeliveredLocally || subnetPeers);
    const hop = buildAclHop(flow, acl, leg, filterResult);
    const hasPartialReturn = leg === 'reply' && filterResult.decision === 'partial' && flow.kind !== 'public';
    return {
      ...hop,
      ...(hasPartialReturn && { replyPorts: collectTrafficPorts(filterResult.possiblyAllowed) }),
      summary: `${flow.isOutbound ? 'source subnet ' : ''}${direction}: ${hop.summary}`,
      tables: [buildAclTable(`${acl.id} ${direction}`, rules, filterResult)],
    };
  });
}

/** AWS reserves higher numbers for the default deny rules. */
const MAX_RULE_NUMBER = 32766;
/** Leaves unused numbers so that a rule can be inserted later. */
const RULE_SPACING = 10;
const DEFAULT_RULE_NUMBER = 100;
/** AWS's default quota per direction and address family. It includes the default deny rule. */
const RULE_QUOTA = 20;

/** Renumbering copies a rule, which is impossible for ICMP: the model does not store its type and code. */
function canCopy(rule: AclRule): boolean {
  return !Object.values(rule).some(isMissing) && rule.protocol !== 'icmp' && rule.protocol !== 'icmpv6';
}

/**
 * Returns a rule number that is evaluated before the deny rule `denyNumber`, and the numbers of the rules that must be
 * incremented to free it, highest first.
 */
function allocateRuleNumber(
  usedNumbers: Set<number>,
  denyNumber: number,
): { number: number; shiftedNumbers: number[] } | undefined {
  const lowerNumbers = [...usedNumbers].filter((number) => number < denyNumber);
  const preferredNumber =
    lowerNumbers.length > 0
      ? Math.max(...lowerNumbers) + RULE_SPACING
      : Math.min(DEFAULT_RULE_NUMBER, denyNumber - RULE_SPACING);
  if (preferredNumber >= 1 && preferredNumber < denyNumber) return { number: preferredNumber, shiftedNumbers: [] };
  for (let number = denyNumber - 1; number >= 1; number--)
    if (!usedNumbers.has(number)) return { number, shiftedNumbers: [] };
  const shiftedNumbers: number[] = [];
  for (let number = denyNumber; usedNumbers.has(number); number++) shiftedNumbers.unshift(number);
  return denyNumber + shiftedNumbers.length > MAX_RULE_NUMBER ? undefined : { number: denyNumber, shiftedNumbers };
}

export function buildAclFix(flow: Flow, acl: Acl, leg: FlowLeg, filterResult: AclFilterResult): FixProposal {
  const egress = isEgressLeg(flow, leg);
  const rules = egress ? acl.outbound : acl.inbound;
  const { cidr } = flow.source;
  const requiredPorts = collectTrafficPorts(filterResult.possiblyDenied);
  const ports = {
    from: Math.min(...requiredPorts.map(({ from }) => from)),
    to: Math.max(...requiredPorts.map(({ to }) => to)),
  };
  const action = `Allow ${egress ? 'outbound' : 'inbound'} TCP ${formatPorts([ports])} ${egress ? 'to' : 'from'} ${formatFixPeer(flow)} in ${acl.id}`;
  if (!cidr) return createUnknownSourceFix(flow, action);

  const denyNumbers = filterResult.possiblyDeniedBy.flatMap((rule) => getKnownValue(rule?.number) ?? []);
  const usedNumbers = new Set(rules.flatMap(({ number }) => getKnownValue(number) ?? []));
  const allocation = allocateRuleNumber(usedNumbers, Math.min(MAX_RULE_NUMBER + 1, ...denyNumbers));
  const preventsRenumbering = (rule: AclRule): boolean =>
    isMissing(rule.number) || (!canCopy(rule) && !!allocation?.shiftedNumbers.includes(rule.number));
  if (!allocation || rules.some(preventsRenumbering)) {
    return createManualFix(`${action}, with an unused rule number lower than any rule that denies it.`);
  }

  const ruleScope = { aclId: acl.id, egress };
  const renumberChanges = allocation.shiftedNumbers.map(
    (from): NetworkChange => ({ kind: 'renumber-acl-rule', ...ruleScope, from, to: from + 1 }),
  );
  const otherSubnetIds = listOtherSubnetIds(flow, acl.subnetIds);
  const ruleCount = rules.filter((rule) => getKnownValue(rule.cidr)?.includes(':') === cidr.includes(':')).length + 1;
  return {
    summary: `${action}, as rule ${allocation.number}${renumberChanges.length > 0 ? ', after renumbering existing rules' : ''}.`,
    changes: [...renumberChanges, { kind: 'add-acl-rule', ...ruleScope, number: allocation.number, ports, cidr }],
    impact: formatFixImpact(
      flow,
      acl,
      otherSubnetIds.length > 0 ? `${acl.id} also applies to ${formatShortList(otherSubnetIds)}.` : undefined,
      formatQuotaWarning(acl, ruleCount, RULE_QUOTA),
    ),
  };
}
