import { type AddressSet, countAddresses } from '../../model/address.ts';
import { type Fact, getKnownValue, isMissing, type Missing } from '../../model/fact.ts';
import { isUnassignedAddress } from '../../model/network.ts';
import type { PortSet } from '../../model/ports.ts';
import { containsRanges, intersectRanges } from '../../model/ranges.ts';
import type { FlowEndpoint } from './flow.ts';
import { collectTrafficAddresses, partitionTraffic, type TrafficBox, type TrafficSet } from './traffic-set.ts';

/** An ACL rule, security group rule or route, as one entry of a first-match filter with a default deny. */
export interface FilterClause<Rule> {
  rule: Rule;
  /** The lowest value is evaluated first. The order of equal values is undefined. */
  order: Fact<number>;
  action: Fact<'allow' | 'deny'>;
  addresses: Fact<AddressSet>;
  ports: Fact<PortSet>;
}

interface FilterPass<Rule> {
  allowed: TrafficSet;
  denied: TrafficSet;
  /** The clauses that matched any traffic, in evaluation order. */
  hits: { clause: FilterClause<Rule>; allows: boolean }[];
  /** Whether any traffic reached the default deny. */
  reachedDefaultDeny: boolean;
}

type FilterDecision = 'open' | 'partial' | 'blocked' | 'undecided';

export interface FilterResult<Rule> {
  decision: FilterDecision;
  /** The traffic that is allowed for all values of the missing facts. */
  definitelyAllowed: TrafficSet;
  /** The traffic that is allowed in the best case. */
  possiblyAllowed: TrafficSet;
  /** The traffic that is denied for all values of the missing facts. */
  denied: TrafficSet;
  /** The traffic that is denied in the worst case. */
  possiblyDenied: TrafficSet;
  allowedBy: Rule[];
  deniedBy: Rule[];
  /** The rules that deny traffic in the worst case. */
  possiblyDeniedBy: Rule[];
  reachedDefaultDeny: boolean;
  /** The missing facts that affect this traffic, each with its rule. */
  missingFacts: { rule: Rule; missingReason: Missing }[];
  /** Whether the result differs among the peer's possible addresses. */
  dependsOnPeer: boolean;
}

/**
 * Applies `clauses` to `traffic`, resolving each missing fact to allow the most if `isOptimistic`, or else the least.
 */
function runFilterPass<Rule>(
  clauses: FilterClause<Rule>[],
  traffic: TrafficBox,
  isOptimistic: boolean,
): FilterPass<Rule> {
  const rankedClauses = [];
  for (const clause of clauses) {
    const allows = isMissing(clause.action) ? isOptimistic : clause.action === 'allow';
    const isFavored = allows === isOptimistic;
    const addresses = intersectRanges(
      traffic.addresses,
      getKnownValue(clause.addresses) ?? (isFavored ? traffic.addresses : []),
    );
    if (addresses.length === 0) continue;
    const ports = intersectRanges(traffic.ports, getKnownValue(clause.ports) ?? (isFavored ? traffic.ports : []));
    const order = getKnownValue(clause.order) ?? (isFavored ? -1 : 1) * Number.MAX_SAFE_INTEGER;
    if (ports.length > 0) rankedClauses.push({ clause, allows, isFavored, order, addresses, ports });
  }
  rankedClauses.sort((left, right) => left.order - right.order || Number(right.isFavored) - Number(left.isFavored));
  const { partitions, remainder } = partitionTraffic(traffic, rankedClauses);
  const hits = rankedClauses
    .map(({ clause, allows }, index) => ({ clause, allows, matchedRegion: partitions[index] ?? [] }))
    .filter(({ matchedRegion }) => matchedRegion.length > 0);
  return {
    allowed: hits.flatMap(({ allows, matchedRegion }) => (allows ? matchedRegion : [])),
    denied: [...hits.flatMap(({ allows, matchedRegion }) => (allows ? [] : matchedRegion)), ...remainder],
    hits,
    reachedDefaultDeny: remainder.length > 0,
  };
}

/**
 * Checks whether the best and worst cases are equal: no fact is missing, and clauses of equal order have the same
 * action.
 */
function isDeterministic<Rule>(clauses: FilterClause<Rule>[]): boolean {
  const actions = new Map<unknown, unknown>();
  return clauses.every(({ order, action, addresses, ports }) => {
    if (!actions.has(order)) actions.set(order, action);
    return actions.get(order) === action && ![order, action, addresses, ports].some(isMissing);
  });
}

function listMatchedRules<Rule>({ hits }: FilterPass<Rule>, allows: boolean): Rule[] {
  return [...new Set(hits.filter((hit) => hit.allows === allows).map(({ clause }) => clause.rule))];
}

function listMissingFacts<Rule>(hits: FilterPass<Rule>['hits']): FilterResult<Rule>['missingFacts'] {
  return [...new Set(hits.map(({ clause }) => clause))].flatMap(({ rule, action, addresses, ports, order }) =>
    [action, addresses, ports, order].filter(isMissing).map((missingReason) => ({ rule, missingReason })),
  );
}

/** AWS allocates public IPs from much larger pools, so a rule of this size or less is not meant for a new address. */
const MAX_UNRELATED_RANGE_SIZE = 256n;

/** Resolves a rule's `addresses` for a `peer` whose own address may not be allocated yet. */
export function resolveRuleAddresses(addresses: Fact<AddressSet>, peer: FlowEndpoint): Fact<AddressSet> {
  if (isUnassignedAddress(addresses)) {
    const { instanceRef } = peer;
    return instanceRef?.kind === addresses.kind && instanceRef.ownerIds.includes(addresses.owner) ? peer.addresses : [];
  }
  if (isMissing(addresses) || !peer.isUnallocated) return addresses;
  return addresses.filter((range) => countAddresses([range]) > MAX_UNRELATED_RANGE_SIZE);
}

/** Evaluates `declaredClauses` for traffic with `peer` on `ports`, in the best and worst cases of the missing facts. */
export function evaluateFilter<Rule>(
  declaredClauses: FilterClause<Rule>[],
  peer: FlowEndpoint,
  ports: PortSet,
): FilterResult<Rule> {
  const clauses = declaredClauses.map((clause) => {
    const addresses = resolveRuleAddresses(clause.addresses, peer);
    return addresses === clause.addresses ? clause : { ...clause, addresses };
  });
  const traffic = { addresses: peer.addresses, ports };
  const worstCase = runFilterPass(clauses, traffic, false);
  const bestCase = isDeterministic(clauses) ? worstCase : runFilterPass(clauses, traffic, true);
  const { denied } = bestCase;
  // `partial` requires the allowed addresses to be certain, since another hop may block exactly those.
  const hasDefiniteAddresses = containsRanges(
    collectTrafficAddresses(worstCase.allowed),
    peer.missingReason ? peer.addresses : collectTrafficAddresses(bestCase.allowed),
  );

  let decision: FilterDecision = 'undecided';
  if (bestCase.allowed.length === 0) decision = 'blocked';
  else if (worstCase.denied.length === 0) decision = 'open';
  else if (hasDefiniteAddresses && denied.length > 0) decision = 'partial';

  return {
    decision,
    definitelyAllowed: worstCase.allowed,
    possiblyAllowed: bestCase.allowed,
    denied,
    possiblyDenied: worstCase.denied,
    allowedBy: listMatchedRules(worstCase, true),
    deniedBy: listMatchedRules(bestCase, false),
    possiblyDeniedBy: listMatchedRules(worstCase, false),
    reachedDefaultDeny: bestCase.reachedDefaultDeny,
    missingFacts: bestCase === worstCase ? [] : listMissingFacts([...bestCase.hits, ...worstCase.hits]),
    dependsOnPeer:
      peer.missingReason !== undefined &&
      [bestCase, worstCase].some(
        ({ allowed }) => allowed.length > 0 && !containsRanges(collectTrafficAddresses(allowed), peer.addresses),
      ),
  };
}
