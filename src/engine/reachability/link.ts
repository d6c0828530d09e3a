import { toAddressSet } from '../../model/address.ts';
import { createMissingFact, type Fact, getKnownValue, isMissing } from '../../model/fact.ts';
import { lookUpResource, type Route, type RouteTable, type RouteTarget } from '../../model/network.ts';
import { findTransitAttachment, isAttachmentActive, listArrivalSubnetIds, listVpcAttachments } from './attachments.ts';
import { evaluateFilter } from './filter.ts';
import type { Flow, FlowEndpoint } from './flow.ts';
import { listSortedById } from './indexes.ts';
import { connectsFlowVpcs, isIntraRegionPeering, isPeeringInactive } from './peering.ts';
import {
  buildRouteClauses,
  getOutboundRouteAction,
  getReturnRouteAction,
  getSubnetRouteTable,
  VPC_EXIT_TARGETS,
} from './routing.ts';
import { evaluateTransitTable, findExitAttachment, isOnPremises, toVpcRouteTable } from './transit-routing.ts';

// A link is the peering connection or gateway between two networks. Each direction resolves its own, from the routes of
// `flow.target` to `flow.source`.

type Link = Fact<RouteTarget | null>;

/** The only zone without security group referencing, according to the transit gateway guide. */
const ZONE_WITHOUT_REFERENCES = 'use1-az3';

/** Returns the target of `matchedRoute` if it leaves the VPC and the table definitely routes the whole flow to it. */
function findRoutedLink(
  { network, source, ports }: Flow,
  { routes }: RouteTable,
  matchedRoute?: Route,
): RouteTarget | undefined {
  const exit = getKnownValue(matchedRoute?.target);
  if (!exit || !(VPC_EXIT_TARGETS.includes(exit.kind) || exit.kind === 'nat-gateway')) return undefined;
  const getAction = (route: Route): 'allow' | 'deny' =>
    getKnownValue(route.target)?.id === exit.id && route.state === 'active' ? 'allow' : 'deny';
  return evaluateFilter(buildRouteClauses(network, routes, getAction), source, ports.request).decision === 'open'
    ? exit
    : undefined;
}

/** Lists the transit gateways that connect both sides, those with working routes and attachments first. */
function listSharedGateways({ network, source, target }: Flow): RouteTarget[] {
  const remoteBinding = source.instanceRef?.binding;
  const rankedGateways = listVpcAttachments(network, target.nic.vpcId).flatMap((localAttachment) => {
    const id = getKnownValue(localAttachment.gatewayId);
    if (!id || findTransitAttachment(network, id, target) !== localAttachment || localAttachment.state === 'deleted')
      return [];
    const table = getKnownValue(lookUpResource(network.transitRouteTables, localAttachment.routeTableId ?? ''));
    const filterResult = table && evaluateTransitTable(network, toVpcRouteTable(table), source);
    const exit = filterResult && findExitAttachment(network, filterResult);
    const remoteAttachment = remoteBinding && getKnownValue(findTransitAttachment(network, id, remoteBinding));
    if (remoteBinding ? !remoteAttachment || remoteAttachment.state === 'deleted' : !(exit && isOnPremises(exit)))
      return [];
    const failedChecks = [
      filterResult?.decision === 'open',
      isAttachmentActive(localAttachment),
      !remoteAttachment || isAttachmentActive(remoteAttachment),
    ].filter((checkResult) => checkResult !== true);
    return [{ id, issueCount: failedChecks.length }];
  });
  return rankedGateways
    .sort((left, right) => left.issueCount - right.issueCount)
    .map(({ id }) => ({ kind: 'transit-gateway', id }));
}

/**
 * Finds the link that a missing route should target. The rest of that path is also checked, so that one run reports
 * every blocker.
 */
function findIntendedLink(flow: Flow, { routes }: RouteTable): RouteTarget | undefined {
  const peerings = listSortedById(flow.network.peerings).filter((peering) => connectsFlowVpcs(flow, peering) === true);
  const activePeering = peerings.find((peering) => !isPeeringInactive(peering));
  if (activePeering) return { kind: 'peering', id: activePeering.id };
  const intendedPeering =
    peerings.find(({ state }) => state === 'pending-acceptance') ??
    peerings.find(({ id }) => routes.some((route) => getKnownValue(route.target)?.id === id));
  return listSharedGateways(flow)[0] ?? (intendedPeering && { kind: 'peering', id: intendedPeering.id });
}

/** Checks whether the receiver is neither attached to this transit gateway nor reachable through its routes. */
function isReceiverUnreachable({ network, source, target }: Flow, { kind, id }: RouteTarget): boolean {
  const remoteBinding = source.instanceRef?.binding;
  if (kind !== 'transit-gateway' || !remoteBinding || findTransitAttachment(network, id, remoteBinding) !== null)
    return false;
  const localAttachment = getKnownValue(findTransitAttachment(network, id, target));
  const table = getKnownValue(lookUpResource(network.transitRouteTables, localAttachment?.routeTableId ?? ''));
  return !!table && evaluateTransitTable(network, toVpcRouteTable(table), source).decision === 'blocked';
}

/**
 * Resolves the link of `flow`, or `null` if it uses none. `usesInternet` means that the opposite direction crosses the
 * internet, so a missing route should too.
 */
function resolveLink(flow: Flow, usesInternet = false): Link {
  const { network, source, target, kind, isSameVpc } = flow;
  if (kind === 'public' || isSameVpc === true) return null;
  if (!source.instanceRef?.binding && (source.missingReason || !source.isInternal)) return null;
  if (isMissing(isSameVpc)) return isSameVpc;
  const table = getSubnetRouteTable(network, target.subnet);
  if (isMissing(table)) return table;
  const getAction = flow.isOutbound ? getOutboundRouteAction : getReturnRouteAction;
  const clauses = buildRouteClauses(network, table.routes, (route) => getAction(flow, route));
  const { decision, deniedBy, allowedBy, missingFacts } = evaluateFilter(clauses, source, flow.ports.request);
  if (decision === 'blocked') {
    const hasCidrOverlap = deniedBy.some((route) => getKnownValue(route.target)?.kind === 'local');
    return hasCidrOverlap || usesInternet ? null : (findIntendedLink(flow, table) ?? null);
  }
  const isDirect = decision === 'open' && allowedBy.every((route) => getKnownValue(route.target)?.kind !== 'peering');
  if (isDirect) return null;
  const routedLink = findRoutedLink(flow, table, allowedBy[0] ?? missingFacts[0]?.rule);
  if (!routedLink) return createMissingFact(`the path to ${source.label} is not known`);
  return (isReceiverUnreachable(flow, routedLink) && findIntendedLink(flow, table)) || routedLink;
}

/** Checks whether security group references work across the flow's link, for the rules on `side`. */
function supportsGroupReferences(
  { network, link = null, target, source }: Flow,
  side: 'caller' | 'target',
): Fact<boolean> {
  if (link === null || isMissing(link)) return link ?? true;
  if (link.kind === 'peering') {
    const peering = lookUpResource(network.peerings, link.id);
    return isMissing(peering) ? peering : isIntraRegionPeering(peering);
  }
  if (link.kind !== 'transit-gateway' || side === 'caller' || !source.instanceRef?.binding) return false;
  const attachments = [target, source.instanceRef.binding].map((binding) =>
    findTransitAttachment(network, link.id, binding),
  );
  const settings = [lookUpResource(network.transitGateways, link.id), ...attachments].map((resource) =>
    isMissing(resource) ? resource : (resource?.supportsSecurityGroupReferences ?? true),
  );
  if (settings.includes(false)) return false;
  const subnetIds = attachments.flatMap((attachment) => getKnownValue(getKnownValue(attachment)?.subnetIds) ?? []);
  const zoneIds = subnetIds.map((id) => getKnownValue(lookUpResource(network.subnets, id))?.zoneId);
  if (zoneIds.includes(ZONE_WITHOUT_REFERENCES)) {
    return createMissingFact(
      `AWS does not support security group references for an attachment in ${ZONE_WITHOUT_REFERENCES}`,
    );
  }
  return settings.find(isMissing) ?? zoneIds.find(isMissing) ?? true;
}

/** Checks whether a transit gateway delivers within the target's subnet, in which case AWS applies no network ACL. */
function checkSubnetDelivery({ network, source, target }: Flow, link: Link): Fact<boolean> {
  const { subnetId, vpcId } = target.nic;
  if (isMissing(link)) {
    const mayHaveAttachment = listVpcAttachments(network, vpcId).some(
      ({ subnetIds }) => isMissing(subnetIds) || isMissing(subnetId) || subnetIds.includes(subnetId),
    );
    return mayHaveAttachment || network.transitAttachments.missingReason ? link : false;
  }
  if (link?.kind !== 'transit-gateway') return false;
  const attachment = findTransitAttachment(network, link.id, target);
  if (attachment === null || isMissing(attachment)) return attachment ?? false;
  const subnetIds = listArrivalSubnetIds(network, attachment, target, source.instanceRef?.binding);
  if (isMissing(subnetIds)) return subnetIds;
  if (isMissing(subnetId)) return subnetId;
  if (!subnetIds.includes(subnetId)) return false;
  return subnetIds.length === 1 || createMissingFact(`${link.id} may deliver through any subnet of ${attachment.id}`);
}

function buildLinkedEndpoint(
  flow: Flow,
  link: Link,
  hasGroupReferences: Fact<boolean>,
  usesInternet: boolean,
): FlowEndpoint {
  const { source } = flow;
  const sourceGroupIds = source.instanceRef?.binding?.nic.securityGroupIds ?? source.groupIds;
  const groupIds =
    usesInternet || hasGroupReferences === false
      ? []
      : hasGroupReferences === true
        ? sourceGroupIds
        : hasGroupReferences;
  return {
    ...source,
    isInternal: source.isInternal || link !== null,
    groupIds,
    ...(hasGroupReferences === false && { isGroupReferenceUnsupported: true }),
  };
}

/** Returns `caller` after source translation by the NAT gateway `natId` on a private path. */
function translateCaller({ network }: Flow, caller: FlowEndpoint, natId: string): FlowEndpoint {
  const subnet = getKnownValue(
    lookUpResource(network.subnets, getKnownValue(lookUpResource(network.natGateways, natId))?.subnetId ?? ''),
  );
  const cidr = getKnownValue(subnet?.cidr);
  const missingReason = createMissingFact(`${natId} replaces the source IP with its own`);
  return { ...caller, addresses: toAddressSet(cidr ?? '0.0.0.0/0'), cidr, missingReason };
}

/** Adds the link between the two networks to `flow` and to its `outboundFlow`. */
export function addFlowLinks(flow: Flow): Flow {
  if (flow.kind === 'public' || flow.isSameVpc === true) return flow;
  const caller = getKnownValue(flow.outboundFlow);
  if (!caller) {
    const link = resolveLink(flow);
    // Hosts behind a VPN or Direct Connect have no security groups.
    const source = getKnownValue(link)?.kind === 'vpn-gateway' ? { ...flow.source, groupIds: [] } : flow.source;
    return link === null ? flow : { ...flow, source, link, isDeliveredInSubnet: checkSubnetDelivery(flow, link) };
  }
  const request = resolveLink(caller, flow.kind === 'ipv6' && resolveLink(flow) === null);
  const nat = getKnownValue(request)?.kind === 'nat-gateway' ? getKnownValue(request)?.id : undefined;
  const inboundFlow =
    nat && flow.kind === 'private' ? { ...flow, source: translateCaller(flow, flow.source, nat) } : flow;
  const usesInternet = flow.kind === 'ipv6' && request === null;
  const reply = resolveLink(inboundFlow, usesInternet);
  const requestFlow = { ...caller, link: request };
  return {
    ...inboundFlow,
    link: reply,
    isDeliveredInSubnet: checkSubnetDelivery(inboundFlow, request),
    source: buildLinkedEndpoint(inboundFlow, reply, supportsGroupReferences(requestFlow, 'target'), usesInternet),
    outboundFlow: {
      ...requestFlow,
      isDeliveredInSubnet: checkSubnetDelivery(caller, reply),
      source: buildLinkedEndpoint(caller, request, supportsGroupReferences(requestFlow, 'caller'), usesInternet),
    },
  };
}
