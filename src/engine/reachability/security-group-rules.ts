import type { AddressSet } from '../../model/address.ts';
import { type Fact, getKnownValue, isMissing } from '../../model/fact.ts';
import type { Network, SecurityGroup, SecurityGroupRule } from '../../model/network.ts';
import type { PortSet } from '../../model/ports.ts';
import { hasOverlap } from '../../model/ranges.ts';
import type { RuleTable } from '../../model/report.ts';
import { memoizeByObject } from '../../util/collections.ts';
import { formatQuantity } from '../../util/text.ts';
import { evaluateFilter, type FilterClause, type FilterResult } from './filter.ts';
import type { Flow, FlowEndpoint } from './flow.ts';
import { describePeer, describeTraffic, getTcpPorts, resolveAddressRef } from './rules.ts';

const MAX_DECIDING_ROWS = 20;
const MAX_OTHER_ROWS = 10;
/** Below this, evaluating the rules is faster than building a cache key. */
const MIN_MEMOIZED_RULE_COUNT = 32;
/** Bounds the memory when every flow has a different source. */
const MAX_MEMOIZED_RESULTS = 16;

/** A security group rule, with the group that contains it. */
export interface AttachedRule {
  securityGroup: SecurityGroup;
  rule: SecurityGroupRule;
}

export function resolveRulePeers(
  network: Network,
  { peer: rulePeer, possiblePeer }: Pick<SecurityGroupRule, 'peer' | 'possiblePeer'>,
  peer: FlowEndpoint,
): Fact<AddressSet> {
  const upperBound = possiblePeer && getKnownValue(resolveRulePeers(network, { peer: possiblePeer }, peer));
  if (upperBound && !hasOverlap(upperBound, peer.addresses)) return [];
  if (isMissing(rulePeer) || rulePeer.kind !== 'group') return resolveAddressRef(network, rulePeer);
  if (isMissing(peer.groupIds)) return peer.groupIds;
  return peer.groupIds.includes(rulePeer.id) ? peer.addresses : [];
}

/**
 * Evaluates the union of `attachedRules`; security groups have no deny rules. An unread group may allow any traffic.
 */
export function evaluateSecurityGroups(
  network: Network,
  attachedRules: Fact<AttachedRule>[],
  peer: FlowEndpoint,
  ports: PortSet,
): FilterResult<AttachedRule | undefined> {
  const clauses = attachedRules.map((attachedRule): FilterClause<AttachedRule | undefined> => {
    if (isMissing(attachedRule)) return { rule: undefined, order: 1, action: 'allow', addresses: attachedRule, ports };
    const addresses = resolveRulePeers(network, attachedRule.rule, peer);
    return { rule: attachedRule, order: 0, action: 'allow', addresses, ports: getTcpPorts(attachedRule.rule) };
  });
  return evaluateFilter(clauses, peer, ports);
}

function getDirectionRules({ isOutbound }: Flow, securityGroup: SecurityGroup): SecurityGroupRule[] {
  return isOutbound ? securityGroup.egress : securityGroup.ingress;
}

/** Sorts `rules`, so that the reported rule does not depend on the order of the API response. */
const sortRules = memoizeByObject((rules: SecurityGroupRule[]): SecurityGroupRule[] =>
  rules
    .map((rule) => ({ rule, text: `${describePeer(rule.peer)} ${describeTraffic(rule)}` }))
    .sort((left, right) => (left.text < right.text ? -1 : 1))
    .map(({ rule }) => rule),
);

export function listAttachedRules(flow: Flow, securityGroups: SecurityGroup[]): AttachedRule[] {
  return securityGroups.flatMap((securityGroup) =>
    sortRules(getDirectionRules(flow, securityGroup)).map((rule) => ({ securityGroup, rule })),
  );
}

function formatFlowKey({ source, ports, isOutbound }: Flow, securityGroups: SecurityGroup[]): string {
  const { instanceRef } = source;
  const endpoint = { ...source, instanceRef: instanceRef && [instanceRef.kind, instanceRef.ownerIds] };
  return JSON.stringify([endpoint, ports.request, isOutbound, securityGroups.map(({ id }) => id)], (_, value) =>
    typeof value === 'bigint' ? String(value) : value,
  );
}

/**
 * Memoizes `compute`, so that the members of a large security group share one evaluation. `compute` may read only the
 * rules of `securityGroups`, and the prefix lists, source, request ports and direction of `flow`.
 */
export function memoizeByRules<Result>(
  compute: (flow: Flow, securityGroups: SecurityGroup[]) => Result,
): (flow: Flow, securityGroups: SecurityGroup[]) => Result {
  const getCache = memoizeByObject(
    (_: SecurityGroupRule[]) => new Map<string, { inputs: unknown[]; result: Result }>(),
  );
  return (flow, securityGroups) => {
    const ruleLists = securityGroups.map((securityGroup) => getDirectionRules(flow, securityGroup));
    const longList = ruleLists.find(({ length }) => length >= MIN_MEMOIZED_RULE_COUNT);
    if (!longList) return compute(flow, securityGroups);
    const { items, missingReason } = flow.network.prefixLists;
    const inputs = [...ruleLists, missingReason, ...Object.values(items)];
    const [cache, key] = [getCache(longList), formatFlowKey(flow, securityGroups)];
    const entry = cache.get(key);
    if (entry?.inputs.length === inputs.length && entry.inputs.every((input, index) => input === inputs[index]))
      return entry.result;
    if (cache.size >= MAX_MEMOIZED_RESULTS) cache.clear();
    const result = compute(flow, securityGroups);
    cache.set(key, { inputs, result });
    return result;
  };
}

function formatRuleCells(rule: SecurityGroupRule): string[] {
  // This is a placeholder for rules that could not be read, and may not exist.
  if (isMissing(rule.protocol) && isMissing(rule.peer)) return ['rules not known', '', '', rule.peer.missing];
  return ['allow', describeTraffic(rule), describePeer(rule.peer), rule.description ?? ''];
}

const indexRules = memoizeByObject((rules: SecurityGroupRule[]) => new Map(rules.map((rule, index) => [rule, index])));

/** Builds the rows of `rules` in their order: the first deciding rules, a few others, and a row that counts the rest. */
function buildRuleRows(rules: SecurityGroupRule[], decidingRules: Set<SecurityGroupRule>): RuleTable['rows'] {
  const ruleIndexes = indexRules(rules);
  const decidingIndexes = new Set(
    decidingRules
      .values()
      .map((rule) => ruleIndexes.get(rule))
      .filter((index) => index !== undefined)
      .take(MAX_DECIDING_ROWS),
  );
  const otherIndexes = rules
    .keys()
    .filter((index) => !decidingIndexes.has(index))
    .take(MAX_OTHER_ROWS);
  const rows = [...decidingIndexes, ...otherIndexes]
    .sort((left, right) => left - right)
    .map((index) => {
      const rule = rules[index] as SecurityGroupRule;
      return { cells: formatRuleCells(rule), deciding: decidingRules.has(rule) };
    });
  const omittedCount = rules.length - rows.length;
  if (omittedCount === 0) return rows;
  return [
    ...rows,
    { cells: ['...', '', '', `${formatQuantity(omittedCount, 'more rule')} not listed`], deciding: false },
  ];
}

/** Builds a table for each of `securityGroups`. Each target has its own tables, so their size is bounded. */
export function buildSecurityGroupTables(
  flow: Flow,
  securityGroups: SecurityGroup[],
  decidingRules: (AttachedRule | undefined)[],
): RuleTable[] {
  const rules = new Set(decidingRules.map((attachedRule) => attachedRule?.rule).filter((rule) => rule !== undefined));
  return securityGroups.map((securityGroup) => ({
    title: `${securityGroup.id}${securityGroup.name ? ` (${securityGroup.name})` : ''} ${flow.isOutbound ? 'outbound' : 'inbound'}`,
    rows: buildRuleRows(getDirectionRules(flow, securityGroup), rules),
  }));
}
