import { containsCidr, countAddresses, PRIVATE_ADDRESSES, toAddressSet } from '../../model/address.ts';
import { createMissingFact, type Fact, getKnownValue, isMissing } from '../../model/fact.ts';
import {
  type InternetGateway,
  isUnassignedAddress,
  lookUpResource,
  type Network,
  type ResourceId,
  type Route,
  type RouteTable,
  type RouteTargetKind,
  type Subnet,
} from '../../model/network.ts';
import { ALL_PORTS } from '../../model/ports.ts';
import { containsRanges, unionRanges } from '../../model/ranges.ts';
import { evaluateFilter, type FilterClause } from './filter.ts';
import type { Flow, FlowEndpoint, InterfaceBinding } from './flow.ts';
import { findInactivePeering, getPeeringAction } from './peering.ts';
import { describePeer, resolveCidrs } from './rules.ts';

type Action = FilterClause<Route>['action'];

export const VPC_EXIT_TARGETS: RouteTargetKind[] = ['transit-gateway', 'peering', 'vpn-gateway'];
export const MIDDLEBOXES: RouteTargetKind[] = ['endpoint', 'appliance', 'other'];

/** The number of route kinds that can share a prefix length. Each gets its own `order` value. */
const TIE_RANKS = 3;
/** Greater than the `order` of any other route. */
const AFTER_STATIC_ROUTES = 1000;

/**
 * Converts `routes` to clauses, longest prefix first. Ties go to a static CIDR block, then a prefix list, then a
 * propagated route.
 */
export function buildRouteClauses(
  network: Network,
  routes: Route[],
  getAction: (route: Route) => Action,
): FilterClause<Route>[] {
  const localCidrs = routes.flatMap((route) =>
    getKnownValue(route.target)?.kind === 'local'
      ? (getKnownValue(resolveCidrs(network, route.destination)) ?? [])
      : [],
  );
  const sortedRoutes = routes.toSorted((left, right) =>
    describePeer(left.destination) < describePeer(right.destination) ? -1 : 1,
  );
  return sortedRoutes.flatMap((rule): FilterClause<Route>[] => {
    const isPrefixList = getKnownValue(rule.destination)?.kind === 'prefix-list';
    // The only VPC endpoints routed by prefix list are gateway endpoints, and no caller has an S3 or DynamoDB address.
    if (isPrefixList && getKnownValue(rule.target)?.kind === 'endpoint') return [];
    const [action, ports] = [getAction(rule), ALL_PORTS];
    const cidrs = resolveCidrs(network, rule.destination);
    if (isMissing(cidrs))
      return [{ rule, order: isUnassignedAddress(cidrs) ? 0 : cidrs, action, addresses: cidrs, ports }];
    return cidrs.map((cidr) => {
      const addresses = toAddressSet(cidr);
      const order =
        countAddresses(addresses).toString(2).length * TIE_RANKS + (rule.isPropagated ? 2 : Number(isPrefixList));
      // The local route takes priority even over a more specific propagated route. AWS does not document that for VPC
      // Route Server routes.
      const isFromGateway = rule.isPropagated && getKnownValue(rule.target)?.kind !== 'appliance';
      const isOverriddenByLocal = isFromGateway && localCidrs.some((range) => containsCidr(range, cidr));
      return { rule, order: isOverriddenByLocal ? order + AFTER_STATIC_ROUTES : order, action, addresses, ports };
    });
  });
}

export function findRouteGateway(network: Network, route: Route): Fact<InternetGateway> | undefined {
  const target = getKnownValue(route.target);
  return target?.kind === 'internet-gateway' ? lookUpResource(network.internetGateways, target.id) : undefined;
}

export function getSubnetRouteTable(network: Network, subnet: Fact<Subnet>): Fact<RouteTable> {
  return isMissing(subnet) ? subnet : lookUpResource(network.routeTables, subnet.routeTableId);
}

/** Checks whether the routes of `subnetId` may forward transit traffic to the private `destination`. */
export function mayForwardTraffic(
  network: Network,
  subnetId: Fact<ResourceId>,
  destination: FlowEndpoint,
  extraTargetKinds: RouteTargetKind[] = [],
): boolean {
  const table = getSubnetRouteTable(network, lookUpResource(network.subnets, subnetId));
  if (isMissing(table)) return true;
  const forwardingKinds = [...MIDDLEBOXES, 'transit-gateway', 'nat-gateway', ...extraTargetKinds];
  const getAction = ({ target, state }: Route): Action =>
    state !== 'blackhole' && (isMissing(target) || forwardingKinds.includes(target.kind)) ? 'allow' : 'deny';
  return (
    evaluateFilter(buildRouteClauses(network, table.routes, getAction), destination, ALL_PORTS).decision !== 'blocked'
  );
}

function hasPrivateIpv6(network: Network, { nic, subnet, address }: InterfaceBinding): boolean {
  const owners = [getKnownValue(subnet), getKnownValue(lookUpResource(network.vpcs, nic.vpcId))];
  const unadvertisedCidrs = owners.flatMap((owner) => getKnownValue(owner?.privateIpv6Cidrs) ?? []);
  return (
    !isMissing(address) &&
    containsRanges(unionRanges(PRIVATE_ADDRESSES[6], ...unadvertisedCidrs.map(toAddressSet)), toAddressSet(address))
  );
}

/** Checks whether either side has a private IPv6 address, which no internet or egress-only gateway carries. */
export function isPrivateIpv6({ network, kind, source, target }: Flow): boolean {
  if (kind !== 'ipv6') return false;
  const remoteBinding = source.instanceRef?.binding;
  return (
    hasPrivateIpv6(network, target) ||
    (remoteBinding ? hasPrivateIpv6(network, remoteBinding) : containsRanges(PRIVATE_ADDRESSES[6], source.addresses))
  );
}

/** Returns `allow` if return traffic that matches `route` reaches the caller. */
export function getReturnRouteAction(flow: Flow, route: Route): Action {
  const { network, kind, isSameVpc } = flow;
  const { target, state } = route;
  // The inactive peering connection is reported separately, and the route becomes active with it.
  if (!isMissing(target) && target.id === findInactivePeering(flow)?.id) return 'allow';
  if (state === 'blackhole') return 'deny';
  if (isMissing(target)) return target;
  if (MIDDLEBOXES.includes(target.kind)) return createMissingFact(`${target.id} may forward or drop the traffic`);
  const activeAction = isMissing(state) ? state : 'allow';
  if (target.kind === 'internet-gateway' && kind !== 'private') {
    if (isPrivateIpv6(flow)) return 'deny';
    const unadvertisedCidrs = kind === 'ipv6' && getKnownValue(flow.target.subnet)?.privateIpv6Cidrs;
    if (isMissing(unadvertisedCidrs)) return unadvertisedCidrs;
    // If the gateway cannot be read, the route state is sufficient: AWS marks the route as a blackhole on detachment.
    const attachedTo = getKnownValue(findRouteGateway(network, route))?.vpcId;
    if (attachedTo === null) return 'deny';
    return isMissing(attachedTo) ? attachedTo : activeAction;
  }
  // Only the internet gateway translates the source of return traffic back to the public IPv4 address.
  if (kind === 'public') return 'deny';
  // Another VPC may use the same CIDR block, but the local route never leads there.
  if (target.kind === 'local') return isMissing(isSameVpc) ? isSameVpc : isSameVpc === false ? 'deny' : activeAction;
  if (target.kind === 'peering') return getPeeringAction(flow, target.id, activeAction);
  // The transit gateway checks evaluate the rest of the path.
  const link = getKnownValue(flow.link);
  if (target.kind === 'transit-gateway' && link) return target.id === link.id ? activeAction : 'deny';
  return VPC_EXIT_TARGETS.includes(target.kind)
    ? createMissingFact(`the network beyond ${target.id} is not checked`)
    : 'deny';
}

/** Returns `allow` if `route` forwards an outbound request. NAT and egress-only gateways allow this direction. */
export function getOutboundRouteAction(flow: Flow, route: Route): Action {
  const target = getKnownValue(route.target);
  if (route.state === 'blackhole') return 'deny';
  const activeAction = isMissing(route.state) ? route.state : 'allow';
  if (target?.kind === 'nat-gateway') {
    if (flow.kind !== 'public') {
      const subnetId = getKnownValue(lookUpResource(flow.network.natGateways, target.id))?.subnetId;
      const isUnroutable =
        subnetId &&
        flow.isSameVpc === false &&
        !mayForwardTraffic(flow.network, subnetId, flow.source, VPC_EXIT_TARGETS);
      return isUnroutable ? 'deny' : createMissingFact(`the network beyond ${target.id} is not checked`);
    }
    if (flow.isFromNat && target.id === flow.target.nic.id) return 'deny';
    if (flow.isFromNat) return createMissingFact(`the network beyond ${target.id} is not checked`);
    const nat = lookUpResource(flow.network.natGateways, target.id);
    return isMissing(nat) ? nat : activeAction;
  }
  // A central egress VPC behind the gateway may provide internet access. VPC peering cannot.
  if (flow.kind === 'public' && (target?.kind === 'transit-gateway' || target?.kind === 'vpn-gateway')) {
    return createMissingFact(`the network beyond ${target.id} is not checked`);
  }
  if (target?.kind === 'egress-only-gateway' && flow.kind === 'ipv6')
    return isPrivateIpv6(flow) ? 'deny' : activeAction;
  return getReturnRouteAction(flow, route);
}

/**
 * Checks whether the local route carries the flow: both sides are in one VPC, and no more specific route targets a
 * middlebox.
 */
export function isLocallyRouted({ source, isSameVpc }: Flow, { routes }: RouteTable): boolean {
  const mayDivert = ({ target, destination }: Route): boolean =>
    !['0.0.0.0/0', '::/0'].includes(describePeer(destination)) &&
    (isMissing(target) || target.kind === 'nat-gateway' || MIDDLEBOXES.includes(target.kind));
  return source.isInternal && isSameVpc === true && !routes.some(mayDivert);
}
