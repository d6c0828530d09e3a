import { toAddressSet } from '../../model/address.ts';
import { createMissingFact, type Fact, getKnownValue, isMissing } from '../../model/fact.ts';
import { lookUpResource, type Network, type Route, type RouteTable } from '../../model/network.ts';
import { ALL_PORTS } from '../../model/ports.ts';
import { hasOverlap, unionRanges } from '../../model/ranges.ts';
import type { TransitAttachment, TransitRouteTable } from '../../model/vpc-links.ts';
import { isAttachmentActive } from './attachments.ts';
import { evaluateFilter, type FilterResult } from './filter.ts';
import type { FlowEndpoint } from './flow.ts';
import { buildRouteClauses, mayForwardTraffic } from './routing.ts';

/** AWS's priority order for propagated routes of equal prefix length. */
const PREFERENCE: TransitAttachment['kind'][] = ['vpc', 'direct-connect', 'other', 'vpn', 'peering'];

export function isOnPremises({ kind }: TransitAttachment): boolean {
  return kind === 'vpn' || kind === 'direct-connect';
}

/** Converts a transit gateway route table to the shape of a VPC route table, with attachments as targets. */
export function toVpcRouteTable({ routes, gatewayId: _, ...resource }: TransitRouteTable): RouteTable {
  const vpcRoutes = routes.map(
    ({ attachmentId: id, ...route }): Route => ({
      ...route,
      target: isMissing(id) ? id : { kind: 'other', id: id ?? 'blackhole' },
      state: id === null ? 'blackhole' : 'active',
    }),
  );
  return {
    ...resource,
    vpcId: createMissingFact('a transit gateway route table has no VPC'),
    isMain: false,
    subnetIds: [],
    gatewayIds: [],
    routes: vpcRoutes,
  };
}

function getRouteAttachment(network: Network, { target }: Route): Fact<TransitAttachment> {
  return lookUpResource(network.transitAttachments, isMissing(target) ? target : target.id);
}

function containsReceiver(network: Network, { vpcId }: TransitAttachment, receiver: FlowEndpoint): boolean | undefined {
  const cidrs = getKnownValue(getKnownValue(lookUpResource(network.vpcs, vpcId ?? ''))?.cidrs);
  return cidrs && hasOverlap(unionRanges(...cidrs.map(toAddressSet)), receiver.addresses);
}

/**
 * Checks whether the VPC of `attachment` drops traffic for `receiver` instead of forwarding it, as an inspection VPC
 * would.
 */
function dropsTransitTraffic(network: Network, attachment: TransitAttachment, receiver: FlowEndpoint): boolean {
  const hasReceiverCidr = containsReceiver(network, attachment, receiver);
  if (hasReceiverCidr && receiver.instanceRef?.binding) return true;
  if (!receiver.instanceRef?.binding && hasReceiverCidr !== false) return false;
  const { subnetIds } = attachment;
  return !isMissing(subnetIds) && subnetIds.every((id) => !mayForwardTraffic(network, id, receiver));
}

function getTransitAction(network: Network, route: Route, receiver: FlowEndpoint): Fact<'allow' | 'deny'> {
  if (route.state === 'blackhole') return 'deny';
  const attachment = getRouteAttachment(network, route);
  if (isMissing(attachment)) return attachment;
  const { id, kind, vpcId } = attachment;
  const isActive = isAttachmentActive(attachment);
  if (isActive === false) return 'deny';
  const receiverVpcId = receiver.instanceRef?.binding?.nic.vpcId;
  if (kind === 'vpc') {
    if (isMissing(vpcId)) return vpcId;
    if (isMissing(receiverVpcId)) return receiverVpcId;
    if (vpcId === receiverVpcId) return isMissing(isActive) ? isActive : 'allow';
    if (dropsTransitTraffic(network, attachment, receiver)) return 'deny';
  }
  return createMissingFact(`the network beyond ${id} is not checked`);
}

/**
 * Evaluates `table` for traffic to `receiver`. A route to `assumedActive` counts as allowed even if that attachment is
 * inactive, since its state is reported separately.
 */
export function evaluateTransitTable(
  network: Network,
  table: RouteTable,
  receiver: FlowEndpoint,
  assumedActive?: TransitAttachment,
): FilterResult<Route> {
  const getAction = (route: Route): Fact<'allow' | 'deny'> =>
    assumedActive && isAttachmentActive(assumedActive) === false && getKnownValue(route.target)?.id === assumedActive.id
      ? 'allow'
      : getTransitAction(network, route, receiver);
  const clauses = buildRouteClauses(network, table.routes, getAction).map((clause) => {
    const kind = getKnownValue(getRouteAttachment(network, clause.rule))?.kind;
    if (!clause.rule.isPropagated || isMissing(clause.order)) return clause;
    return { ...clause, order: clause.order + (kind ? PREFERENCE.indexOf(kind) / PREFERENCE.length : 0) };
  });
  return evaluateFilter(clauses, receiver, ALL_PORTS);
}

/** Finds the single attachment through which all the traffic leaves the modeled network. */
export function findExitAttachment(network: Network, filterResult: FilterResult<Route>): TransitAttachment | undefined {
  const [firstMissing, ...otherMissing] = filterResult.missingFacts;
  if (
    !firstMissing ||
    otherMissing.length > 0 ||
    filterResult.denied.length > 0 ||
    filterResult.definitelyAllowed.length > 0
  )
    return undefined;
  const attachment = getKnownValue(getRouteAttachment(network, firstMissing.rule));
  return attachment && isAttachmentActive(attachment) === true && !isMissing(attachment.vpcId) ? attachment : undefined;
}
