import type { FixProposal } from '../../engine/finding.ts';
import { createManualFix } from '../../engine/finding.ts';
import type { FilterResult } from '../../engine/reachability/filter.ts';
import type { Flow } from '../../engine/reachability/flow.ts';
import { listVpcInternetGateways } from '../../engine/reachability/indexes.ts';
import { findRouteGateway, getReturnRouteAction, isPrivateIpv6 } from '../../engine/reachability/routing.ts';
import { describePeer, resolveCidrs } from '../../engine/reachability/rules.ts';
import { collectTrafficAddresses } from '../../engine/reachability/traffic-set.ts';
import { containsCidr, toAddressSet } from '../../model/address.ts';
import { NEW_INTERNET_GATEWAY, type NetworkChange } from '../../model/change.ts';
import { getKnownValue } from '../../model/fact.ts';
import type { ResourceId, Route, RouteTable, RouteTarget } from '../../model/network.ts';
import { containsRanges, unionRanges } from '../../model/ranges.ts';
import { formatShortList } from '../../util/text.ts';
import { createUnknownSourceFix, formatFixImpact, formatFixPeer, listOtherSubnetIds } from './hop.ts';
import { describePeeringIssue } from './peering.ts';

function findAttachedGatewayId(flow: Flow, table: RouteTable, vpcId: ResourceId): ResourceId | undefined {
  const gatewayRoute = table.routes.find(
    (route) => findRouteGateway(flow.network, route) && getReturnRouteAction(flow, route) === 'allow',
  );
  return (
    listVpcInternetGateways(flow.network.internetGateways, vpcId)[0]?.id ?? getKnownValue(gatewayRoute?.target)?.id
  );
}

function describeOtherSubnets(flow: Flow, table: RouteTable): string | undefined {
  const otherSubnetIds = listOtherSubnetIds(flow, table.subnetIds);
  if (table.isMain) otherSubnetIds.unshift('every subnet without an explicit association');
  return otherSubnetIds.length > 0 ? `${table.id} is also used by ${formatShortList(otherSubnetIds)}.` : undefined;
}

/**
 * Lists the destinations that need a route so that all of `cidr` is routed. The longest prefix wins, so each overriding
 * route inside `cidr` needs a route with the same prefix.
 */
export function listRouteDestinations(
  { network }: Flow,
  cidr: string,
  { deniedBy, denied }: FilterResult<Route>,
): string[] {
  const overridingCidrs = deniedBy.flatMap((route) => getKnownValue(resolveCidrs(network, route.destination)) ?? []);
  const containedCidrs = [...new Set(overridingCidrs.filter((overridingCidr) => containsCidr(cidr, overridingCidr)))];
  return containsRanges(unionRanges(...containedCidrs.map(toAddressSet)), collectTrafficAddresses(denied))
    ? containedCidrs
    : [cidr, ...containedCidrs];
}

export function hasStaticRoute({ routes }: RouteTable, cidr: string): boolean {
  return routes.some((route) => !route.isPropagated && describePeer(route.destination) === cidr);
}

function buildRouteChanges(table: RouteTable, destinations: string[], target: RouteTarget): NetworkChange[] {
  return destinations.map((cidr) => ({
    kind: hasStaticRoute(table, cidr) ? 'replace-route' : 'add-route',
    routeTableId: table.id,
    cidr,
    target,
  }));
}

/** Explains why `route` cannot reach another private network, when its target does not make that obvious. */
export function explainWrongRouteTarget(flow: Flow, route: Route | undefined): string | undefined {
  const target = getKnownValue(route?.target);
  if (target?.kind === 'peering' && flow.kind !== 'public') return describePeeringIssue(flow, target.id);
  if (target?.kind === 'local' && flow.isSameVpc === false) {
    return `${flow.source.label} is in another VPC with an overlapping CIDR block, so the packets never leave this VPC.`;
  }
  const isInternetRoute = target?.kind === 'internet-gateway' || target?.kind === 'egress-only-gateway';
  return isInternetRoute && isPrivateIpv6(flow) ? 'A private IPv6 address is not routable on the internet.' : undefined;
}

export function buildRouteFix(
  flow: Flow,
  table: RouteTable,
  filterResult: FilterResult<Route>,
  denyingRoute: Route | undefined,
): FixProposal {
  const { network, source, target } = flow;
  const { cidr } = source;
  const formatAction = (targetLabel: string, destinationLabel = formatFixPeer(flow)): string =>
    `Route ${destinationLabel} to ${targetLabel} in ${table.id}`;
  const link = getKnownValue(flow.link);
  if (link && cidr && filterResult.decision === 'blocked') {
    const destinations = listRouteDestinations(flow, cidr, filterResult);
    return {
      summary: `${formatAction(link.id, formatShortList(destinations))}.`,
      changes: buildRouteChanges(table, destinations, link),
      impact: formatFixImpact(flow, table, describeOtherSubnets(flow, table)),
    };
  }
  if (isPrivateIpv6(flow) && !source.isInternal) {
    return createManualFix('Connect over a private path, or to a public IP.');
  }
  if (flow.isSameVpc === false && source.isInternal) {
    const hasCidrOverlap = getKnownValue(denyingRoute?.target)?.kind === 'local';
    const summary = hasCidrOverlap
      ? 'Put both instances in one VPC: VPCs with overlapping CIDR blocks cannot be peered.'
      : `${formatAction('a peering connection or transit gateway')}, or put both instances in one VPC.`;
    return createManualFix(summary);
  }
  if (source.isInternal) {
    const targetLabel = source.instanceRef
      ? 'local'
      : 'the VPN, transit gateway or peering connection that you connect through';
    return createManualFix(`${formatAction(targetLabel)}.`);
  }
  const vpcId = getKnownValue(table.vpcId) ?? getKnownValue(target.nic.vpcId);
  const attachedGatewayId = vpcId && findAttachedGatewayId(flow, table, vpcId);

  const detachedGateway = denyingRoute && getKnownValue(findRouteGateway(network, denyingRoute));
  if (vpcId && !attachedGatewayId && detachedGateway?.vpcId === null) {
    return {
      summary: `Attach ${detachedGateway.id} to ${vpcId}.`,
      changes: [{ kind: 'attach-internet-gateway', gatewayId: detachedGateway.id, vpcId }],
      impact: formatFixImpact(
        flow,
        table,
        `Every subnet with a route to ${detachedGateway.id} regains internet connectivity.`,
      ),
    };
  }
  if (!cidr) return createUnknownSourceFix(flow, formatAction('an internet gateway'));
  // A VPC can have only one internet gateway, so the fix creates one only if the VPC is known to have none.
  if (
    !vpcId ||
    (!attachedGatewayId && network.internetGateways.missingReason) ||
    getKnownValue(denyingRoute?.target)?.kind === 'local'
  ) {
    return createManualFix(`${formatAction("the VPC's internet gateway")}.`);
  }

  const destinations = listRouteDestinations(flow, cidr, filterResult);
  const creationChanges: NetworkChange[] = attachedGatewayId ? [] : [{ kind: 'create-internet-gateway', vpcId }];
  const gateway = { kind: 'internet-gateway', id: attachedGatewayId ?? NEW_INTERNET_GATEWAY } as const;
  const rerouteImpact =
    denyingRoute?.state === 'active' &&
    `Traffic to ${source.label} stops using ${getKnownValue(denyingRoute.target)?.id}, and needs a public IP.`;
  return {
    summary: `${formatAction(attachedGatewayId ?? 'a new internet gateway', formatShortList(destinations))}.`,
    changes: [...creationChanges, ...buildRouteChanges(table, destinations, gateway)],
    impact: formatFixImpact(flow, table, describeOtherSubnets(flow, table), rerouteImpact || undefined),
  };
}
