import { toAddressSet } from '../../model/address.ts';
import { getKnownValue, isMissing } from '../../model/fact.ts';
import { lookUpResource, type Network, type ResourceId, type ResourceTable } from '../../model/network.ts';
import { hasOverlap } from '../../model/ranges.ts';
import type { Layer } from '../../model/report.ts';
import type { NetworkRule } from '../../model/rule-lists.ts';
import type { TransitRoute } from '../../model/vpc-links.ts';
import { formatList } from '../../util/text.ts';
import { describePeer, describeTraffic, formatRuleCell, getTcpPorts } from '../reachability/rules.ts';
import { type ConnectionState, type PathComparison, revertFields } from './change.ts';
import { overlapsTraffic, type PathNode, type PathTraffic, type RuleListName } from './path.ts';

type AnyRule = NetworkRule | TransitRoute;

export const RULE_LISTS: Record<RuleListName, { layer: Layer; noun: string; preposition: string }> = {
  ingress: { layer: 'security-group', noun: 'inbound rule', preposition: 'from' },
  egress: { layer: 'security-group', noun: 'outbound rule', preposition: 'to' },
  inbound: { layer: 'nacl', noun: 'inbound rule', preposition: 'from' },
  outbound: { layer: 'nacl', noun: 'outbound rule', preposition: 'to' },
  routes: { layer: 'route', noun: 'route', preposition: 'to' },
};

export function describeRule(rule: AnyRule, preposition: string): string {
  if ('peer' in rule) return `${describeTraffic(rule)} ${preposition} ${describePeer(rule.peer)}`;
  if ('number' in rule) {
    return `${formatRuleCell(rule.number)} (${formatRuleCell(rule.action)} ${describeTraffic(rule)} ${preposition} ${formatRuleCell(rule.cidr)})`;
  }
  const destination = describePeer(rule.destination);
  if ('attachmentId' in rule) return `${destination} → ${formatRuleCell(rule.attachmentId ?? 'blackhole')}`;
  return `${destination} → ${getKnownValue(rule.target)?.id ?? '?'}${rule.state === 'blackhole' ? ' (blackhole)' : ''}`;
}

export function affectsTraffic(network: Network, rule: AnyRule, traffic: PathTraffic): boolean {
  if ('destination' in rule) return overlapsTraffic(network, rule.destination, traffic);
  const ports = getKnownValue(getTcpPorts(rule));
  if (ports && traffic.ports && !hasOverlap(ports, traffic.ports)) return false;
  if ('cidr' in rule) return isMissing(rule.cidr) || hasOverlap(toAddressSet(rule.cidr), traffic.addresses);
  const { peer } = rule;
  if (isMissing(peer)) return true;
  return peer.kind === 'group' ? (traffic.groupIds ?? []).includes(peer.id) : overlapsTraffic(network, peer, traffic);
}

function listPrefixListIds(rule: AnyRule): ResourceId[] {
  const reference = 'number' in rule ? undefined : getKnownValue('peer' in rule ? rule.peer : rule.destination);
  return reference?.kind === 'prefix-list' ? [reference.id] : [];
}

function comparePrefixList(
  previous: ConnectionState,
  current: ConnectionState,
  id: ResourceId,
  layer: Layer,
  traffic: PathTraffic[],
  comparison: PathComparison,
): void {
  const [before, after] = [previous, current].map(({ network }) =>
    getKnownValue(getKnownValue(lookUpResource(network.prefixLists, id))?.cidrs),
  );
  if (!before || !after) return void comparison.uncompared.push(id);
  const listRelevantDifference = (candidates: string[], excludedCidrs: Set<string>): string[] =>
    candidates.filter(
      (cidr) => !excludedCidrs.has(cidr) && traffic.some(({ addresses }) => hasOverlap(toAddressSet(cidr), addresses)),
    );
  const revert = (): ConnectionState => revertFields(previous, current, 'prefixLists', id, { cidrs: before });
  for (const [verb, cidrs] of Object.entries({
    lost: listRelevantDifference(before, new Set(after)),
    gained: listRelevantDifference(after, new Set(before)),
  })) {
    if (cidrs.length === 0) continue;
    comparison.changes.push({
      layer,
      resource: id,
      key: [id, ...cidrs].join(),
      text: `${id} ${verb} ${formatList(cidrs)}`,
      revert,
    });
  }
}

/** Records in `comparison` the added and removed rules of list `name` that affect the previous or current `traffic`. */
export function compareRuleList(
  previous: ConnectionState,
  current: ConnectionState,
  node: PathNode,
  name: RuleListName,
  traffic: PathTraffic[],
  comparison: PathComparison,
): void {
  const { table, id } = node;
  const [before, after] = [previous, current].map(
    ({ network }) =>
      getKnownValue(lookUpResource(network[table] as ResourceTable<Partial<Record<RuleListName, AnyRule[]>>>, id))?.[
        name
      ],
  );
  if (!before || !after || [...before, ...after].some((rule) => Object.values(rule).some(isMissing))) {
    return void comparison.uncompared.push(id);
  }
  const { layer, noun, preposition } = RULE_LISTS[name];
  const isRelevant = (rule: AnyRule): boolean =>
    [previous, current].some(({ network }) => traffic.some((flow) => affectsTraffic(network, rule, flow)));
  const [previousRules, currentRules] = [before, after].map(
    (rules) => new Map(rules.map((rule) => [describeRule(rule, preposition), rule])),
  );
  if (!previousRules || !currentRules) return;
  const getRuleKey = (rule: AnyRule): string | undefined =>
    'number' in rule ? formatRuleCell(rule.number) : 'destination' in rule ? describePeer(rule.destination) : undefined;
  const addedRules = new Map([...currentRules].filter(([text]) => !previousRules.has(text)));
  const addedByKey = new Map([...addedRules].map((entry) => [getRuleKey(entry[1]), entry]));
  const recordChange = (text: string, removedRule?: AnyRule, addedRule?: AnyRule): void => {
    if (![removedRule, addedRule].some((rule) => rule && isRelevant(rule))) return;
    const revert = (): ConnectionState =>
      revertFields(previous, current, table, id, {
        [name]: [...after.filter((rule) => rule !== addedRule), ...(removedRule ? [removedRule] : [])],
      });
    comparison.changes.push({ layer, resource: id, text, revert });
  };
  for (const [text, rule] of previousRules) {
    if (currentRules.has(text)) continue;
    const ruleKey = getRuleKey(rule);
    const replacement = ruleKey && addedByKey.get(ruleKey);
    if (replacement && addedRules.delete(replacement[0])) {
      recordChange(`in ${id} the ${noun} ${text} changed to ${replacement[0]}`, rule, replacement[1]);
    } else recordChange(`${id} lost the ${noun} ${text}`, rule);
  }
  for (const [text, rule] of addedRules) recordChange(`${id} gained the ${noun} ${text}`, undefined, rule);
  for (const prefixListId of new Set(after.filter(isRelevant).flatMap(listPrefixListIds))) {
    comparePrefixList(previous, current, prefixListId, layer, traffic, comparison);
  }
}
