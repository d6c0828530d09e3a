import { createManualFix, defineFinding, defineFindings, type FixProposal } from '../../engine/finding.ts';
import { evaluateFilter } from '../../engine/reachability/filter.ts';
import type { Flow } from '../../engine/reachability/flow.ts';
import { findNatLegs } from '../../engine/reachability/nat.ts';
import {
  buildRouteClauses,
  getOutboundRouteAction,
  getSubnetRouteTable,
  isLocallyRouted,
  VPC_EXIT_TARGETS,
} from '../../engine/reachability/routing.ts';
import { createMissingFact, getKnownValue, isMissing } from '../../model/fact.ts';
import type { Route, RouteTable } from '../../model/network.ts';
import { checkAcl } from './acl.ts';
import { checkEdgeRouteTables, checkInternetFirewall, checkPublicAccessBlock, mayUseFirewallNat } from './gateway.ts';
import {
  createMissingFactHop,
  createUndecidedHop,
  describeDestination,
  formatFixPeer,
  type Hop,
  locateInterface,
  locateResource,
} from './hop.ts';
import { buildRouteRuleTable, describeRoute } from './route.ts';
import { buildRouteFix, explainWrongRouteTarget } from './route-fix.ts';
import { checkSecurityGroups } from './security-group.ts';

// The flows in this file are `Flow.outboundFlow` values: `target` is the instance that opens the connection, and
// `source` is its destination.

export const outboundFindings = defineFindings({
  'no-route-from-source': defineFinding<{
    table: string;
    caller: string;
    destination: string;
    route?: string;
    isOtherVpc: boolean;
    explanation?: string;
  }>({
    layer: 'route',
    severity: 'error',
    formatSummary: ({ caller, destination }) => `${caller} has no route to ${destination}.`,
    formatMessage: ({ table, caller, destination, route, isOtherVpc, explanation }) =>
      `${table}, the route table of ${caller}, has no route to ${destination}${route ? `: ${route} does not lead there` : ''}.${explanation ? ` ${explanation}` : isOtherVpc ? ' The two are in different VPCs.' : ''}`,
  }),
  'source-without-address': defineFinding<{ caller: string; kind: string; destination: string }>({
    layer: 'address',
    severity: 'error',
    formatSummary: ({ caller, kind }) => `${caller} has no ${kind} address to connect from.`,
    formatMessage: ({ caller, kind, destination }) =>
      `${caller} connects to the ${kind} address of ${destination}, but has no ${kind} address itself, so its packets cannot leave the VPC.`,
  }),
});

function isPublicIpMissing({ kind, target: { nic, index } }: Flow): boolean {
  return kind === 'public' && (nic.addresses[index]?.public ?? null) === null;
}

function getCallerId({ target: { nic } }: Flow): string {
  return nic.instanceId ?? nic.id;
}

function buildPrivateIpFix(flow: Flow): FixProposal | undefined {
  if (flow.isSameVpc !== true) return undefined;
  return createManualFix(`Connect to the private IP of ${flow.source.label}: both are in the same VPC.`);
}

/** Suggests a NAT gateway, since an internet gateway drops traffic from an instance without a public IP. */
function buildNatRouteFix(flow: Flow, table: RouteTable): FixProposal | undefined {
  if (flow.isFromNat || !isPublicIpMissing(flow)) return undefined;
  const summary = `Route ${formatFixPeer(flow)} in ${table.id} to a NAT gateway in a public subnet: ${getCallerId(flow)} has no public IP.`;
  return createManualFix(summary);
}

function buildNoRouteHop(flow: Flow, table: RouteTable, denyingRoute: Route | undefined, fix: FixProposal): Hop {
  const args = {
    table: table.id,
    caller: getCallerId(flow),
    destination: describeDestination(flow),
    route: denyingRoute && describeRoute(denyingRoute),
    isOtherVpc: flow.kind === 'private' && flow.isSameVpc === false,
    explanation: explainWrongRouteTarget(flow, denyingRoute),
  };
  return {
    summary: `no route from ${args.caller}`,
    findings: [outboundFindings.create('no-route-from-source', args, { ...locateResource(table, denyingRoute), fix })],
  };
}

/** Checks that the caller has the kind of source address (public IPv4 or IPv6) that `flow` requires. */
function checkCallerAddress(flow: Flow): Hop[] {
  const { nic, subnet, index } = flow.target;
  const caller = getCallerId(flow);
  const buildNoAddressHops = (kind: 'public' | 'IPv6'): Hop[] => {
    const details = { ...locateInterface(flow, nic), fix: buildPrivateIpFix(flow) };
    const rawFinding = outboundFindings.create(
      'source-without-address',
      { caller, kind, destination: flow.source.label },
      details,
    );
    return [{ summary: `${caller} has no ${kind} address`, findings: [rawFinding] }];
  };
  if (flow.kind === 'ipv6') return nic.ipv6Addresses.length === 0 ? buildNoAddressHops('IPv6') : [];
  if (flow.kind === 'private') return [];
  const mapping = nic.addresses[index]?.public;
  if (isMissing(mapping))
    return [createMissingFactHop('address-unknown', `${caller} has a public IP`, mapping, locateResource(nic))];
  const table = getKnownValue(getSubnetRouteTable(flow.network, subnet));
  if (!table || !isPublicIpMissing(flow) || mayUseFirewallNat(flow, table)) return [];
  const clauses = buildRouteClauses(flow.network, table.routes, (route) => getOutboundRouteAction(flow, route));
  const { decision, allowedBy } = evaluateFilter(clauses, flow.source, flow.ports.request);
  return decision === 'open' && allowedBy.every((route) => getKnownValue(route.target)?.kind === 'internet-gateway')
    ? buildNoAddressHops('public')
    : [];
}

/** Checks that the route table of the caller's subnet routes the request to its destination. */
function checkOutboundRoutes(flow: Flow): Hop[] {
  const { network, source: destination, target: caller } = flow;
  if (flow.isSameSubnet) return [];
  const condition = `${getCallerId(flow)} has a route to ${destination.label}`;
  const table = getSubnetRouteTable(network, caller.subnet);
  if (isMissing(table))
    return [
      createMissingFactHop(
        'route-unknown',
        condition,
        table,
        locateResource(getKnownValue(caller.subnet) ?? caller.nic),
      ),
    ];
  if (isLocallyRouted(flow, table)) return [];

  const clauses = buildRouteClauses(network, table.routes, (route) => getOutboundRouteAction(flow, route));
  const filterResult = evaluateFilter(clauses, destination, flow.ports.request);
  const { decision, allowedBy, deniedBy, missingFacts, reachedDefaultDeny } = filterResult;
  if (decision === 'open') {
    if (destination.isInternal && !flow.link) return [];
    // An unknown destination may match any of these routes, and a NAT gateway is evaluated only if it is certain to be
    // used.
    const nat = allowedBy
      .map((route) => getKnownValue(route.target))
      .find((routeTarget) => routeTarget?.kind === 'nat-gateway');
    if (nat && flow.kind === 'public' && !findNatLegs(flow)) {
      const missingReason = createMissingFact(
        `its IP address determines whether the connection goes through ${nat.id}`,
      );
      return [createMissingFactHop('route-unknown', condition, missingReason, locateResource(table))];
    }
    const summary = `from ${getCallerId(flow)}: ${allowedBy.map(describeRoute).join(', ')}`;
    if (destination.isInternal) return [{ summary, findings: [] }];
    const usesOnlyTargetKind = (kind: string): boolean =>
      allowedBy.every((route) => getKnownValue(route.target)?.kind === kind);
    // With a NAT gateway, Block Public Access applies to the gateway's subnet instead.
    const publicAccessBlockHops = usesOnlyTargetKind('nat-gateway')
      ? []
      : checkPublicAccessBlock(flow, flow.isFromNat || usesOnlyTargetKind('egress-only-gateway'));
    return [
      { summary, findings: [] },
      ...publicAccessBlockHops,
      ...checkInternetFirewall(flow, allowedBy),
      ...checkEdgeRouteTables(flow, allowedBy),
    ];
  }
  if (decision === 'blocked') {
    const denyingRoute = reachedDefaultDeny ? undefined : deniedBy.at(-1);
    const fix =
      (!destination.isInternal && buildPrivateIpFix(flow)) ||
      buildNatRouteFix(flow, table) ||
      buildRouteFix(flow, table, filterResult, denyingRoute);
    return [
      {
        ...buildNoRouteHop(flow, table, denyingRoute, fix),
        tables: [buildRouteRuleTable(table, denyingRoute ? [denyingRoute] : [])],
      },
    ];
  }
  const decidingRoutes = missingFacts.map(({ rule }) => rule);
  const hop = createUndecidedHop(flow, filterResult, 'route-unknown', condition, (rule) => locateResource(table, rule));
  const exitTarget = decidingRoutes
    .map((route) => getKnownValue(route.target))
    .find((routeTarget) => routeTarget && VPC_EXIT_TARGETS.includes(routeTarget.kind));
  return [
    {
      ...hop,
      ...(exitTarget && { summary: `outbound through ${exitTarget.id}` }),
      tables: [buildRouteRuleTable(table, decidingRoutes)],
    },
  ];
}

/** Returns the hops of the address, route, ACL and security group steps at the caller and at its NAT gateway. */
export function checkOutboundPath(flow: Flow): Hop[][] {
  const nat = findNatLegs(flow);
  const outboundFlows = nat ? [flow, nat.natToInternet] : [flow];
  const isZonal = nat && !nat.isRegional;
  const aclFlows = isZonal ? [flow, nat.instanceToNat, nat.natToInternet] : [flow];
  return [
    // A regional NAT gateway is always public.
    (isZonal ? outboundFlows : [flow]).flatMap(checkCallerAddress),
    outboundFlows.flatMap(checkOutboundRoutes),
    // These hops filter on different addresses than the target's hops, so their allowed addresses cannot be
    // intersected.
    aclFlows.flatMap(checkAcl).map(({ allowedAddresses: _, ...hop }) => hop),
    checkSecurityGroups(flow),
  ];
}
