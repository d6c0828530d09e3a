import { defineFinding, defineFindings, type FindingDefinition, type RawFinding } from '../../engine/finding.ts';
import { evaluateFilter, type FilterResult } from '../../engine/reachability/filter.ts';
import type { Flow } from '../../engine/reachability/flow.ts';
import { buildAssociationFix, findUnassociatedSubnet } from '../../engine/reachability/intent.ts';
import {
  buildRouteClauses,
  findRouteGateway,
  getReturnRouteAction,
  getSubnetRouteTable,
  isLocallyRouted,
  MIDDLEBOXES,
  VPC_EXIT_TARGETS,
} from '../../engine/reachability/routing.ts';
import { describePeer, formatRuleCell } from '../../engine/reachability/rules.ts';
import { collectTrafficAddresses } from '../../engine/reachability/traffic-set.ts';
import { getKnownValue, isMissing } from '../../model/fact.ts';
import type { Route, RouteTable } from '../../model/network.ts';
import { containsRanges } from '../../model/ranges.ts';
import type { RuleTable } from '../../model/report.ts';
import { checkEdgeRouteTables, checkInternetFirewall, checkPublicAccessBlock } from './gateway.ts';
import {
  createMissingFactHop,
  createUndecidedHop,
  describeAddresses,
  getPartiallyAllowedAddresses,
  type Hop,
  locateResource,
} from './hop.ts';
import { buildRouteFix, explainWrongRouteTarget } from './route-fix.ts';

interface RouteArgs {
  table: string;
  route: string;
  target: string;
}

type ReturnRouteArgs = RouteArgs & { source: string };

function defineReturnRouteFinding<Extra = unknown>(
  summarySuffix: string,
  formatReason: (args: ReturnRouteArgs & Extra) => string,
): FindingDefinition<ReturnRouteArgs & NoInfer<Extra>> {
  return defineFinding<ReturnRouteArgs & Extra>({
    layer: 'route',
    severity: 'error',
    formatSummary: ({ source }) => `Return traffic to ${source} ${summarySuffix}.`,
    formatMessage: (args) =>
      `${args.table} routes return traffic to ${args.source} by ${args.route}. ${formatReason(args)}`,
  });
}

export const routeFindings = defineFindings({
  'no-return-route': defineFinding<{ table: string; source: string; isMain: boolean; subnet?: string }>({
    layer: 'route',
    severity: 'error',
    formatSummary: ({ source }) => `The subnet has no route back to ${source}.`,
    formatMessage: ({ table, source, isMain, subnet }) =>
      subnet
        ? `No route table is associated with ${subnet}, so it uses the VPC's main route table. That has no route to ${source}, so return traffic is dropped.`
        : `${table}${isMain ? ", the VPC's main route table," : ''} has no route to ${source}, so return traffic is dropped.`,
  }),
  'route-via-nat': defineReturnRouteFinding(
    'goes to a NAT gateway',
    () => 'A NAT gateway carries only outbound connections, so this is a private subnet.',
  ),
  'route-egress-only': defineReturnRouteFinding(
    'goes to an egress-only internet gateway',
    () => 'An egress-only internet gateway carries only outbound connections.',
  ),
  'route-blackhole': defineReturnRouteFinding(
    'matches a blackhole route',
    ({ target }) => `That route is a blackhole: ${target} is deleted, detached or stopped.`,
  ),
  'gateway-detached': defineReturnRouteFinding(
    'goes to a detached internet gateway',
    ({ target }) => `${target} is not attached to the VPC.`,
  ),
  'route-steals-return': defineReturnRouteFinding<{ overriddenRoute: string }>(
    'matches a higher-priority route',
    ({ overriddenRoute }) =>
      `That route takes priority over ${overriddenRoute}, so return traffic takes a different path than the request.`,
  ),
  'route-wrong-target': defineReturnRouteFinding<{ isPrivate: boolean; isOtherVpc: boolean; explanation?: string }>(
    'goes to the wrong route target',
    (args) =>
      args.explanation
        ? args.explanation
        : args.isPrivate
          ? `That does not lead to ${args.isOtherVpc ? 'the other VPC' : 'a private network'}.`
          : 'Return traffic from a public IP must use an internet gateway.',
  ),
  'route-via-appliance': defineFinding<RouteArgs>({
    layer: 'route',
    severity: 'undecided',
    formatSummary: ({ target }) => `Return traffic passes through ${target}, whose rules are unknown.`,
    formatMessage: ({ table, route, target }) =>
      `${table} routes return traffic by ${route}. A firewall or appliance may forward or drop it: check the rules of ${target}.`,
  }),
  'route-leaves-view': defineFinding<RouteArgs & { request?: boolean }>({
    layer: 'route',
    severity: 'undecided',
    formatSummary: ({ target }) => `Cannot check the path beyond ${target}.`,
    formatMessage: ({ table, route, target, request }) =>
      `${table} routes the ${request ? 'connection' : 'return traffic'} by ${route}, and sshwhy cannot check the rest of the path. Check the routes and firewalls beyond ${target}.`,
  }),
});

function formatRouteTarget(route: Route): string {
  return getKnownValue(route.target)?.id ?? '?';
}

export function describeRoute(route: Route): string {
  return `${describePeer(route.destination)} → ${formatRouteTarget(route)}`;
}

export function buildRouteRuleTable({ id, isMain, routes }: RouteTable, decidingRoutes: Route[]): RuleTable {
  const decidingSet = new Set(decidingRoutes);
  return {
    title: isMain ? `${id} (main)` : id,
    rows: routes.map((route) => ({
      cells: [describePeer(route.destination), formatRouteTarget(route), formatRuleCell(route.state)],
      deciding: decidingSet.has(route),
    })),
  };
}

function buildReturnRouteFinding(flow: Flow, table: RouteTable, filterResult: FilterResult<Route>): RawFinding {
  const { network, source } = flow;
  // When the caller's IP is unknown, most of the possible addresses match the least specific route.
  const route = source.missingReason && filterResult.reachedDefaultDeny ? undefined : filterResult.deniedBy.at(-1);
  const details = {
    ...locateResource(table, route),
    fix: buildAssociationFix(flow, table) ?? buildRouteFix(flow, table, filterResult, route),
  };
  const baseArgs = { table: table.id, source: describeAddresses(collectTrafficAddresses(filterResult.denied), source) };
  if (!route) {
    const subnetDeclaration = findUnassociatedSubnet(flow, table);
    const subnet = subnetDeclaration && getKnownValue(flow.target.subnet)?.id;
    const findingLocation = subnetDeclaration && { resource: subnet, location: subnetDeclaration.location };
    return routeFindings.create(
      'no-return-route',
      { ...baseArgs, isMain: table.isMain, subnet },
      { ...details, ...findingLocation },
    );
  }

  const args = { ...baseArgs, route: describeRoute(route), target: formatRouteTarget(route) };
  const gateway = getKnownValue(findRouteGateway(network, route));
  if (gateway?.vpcId === null)
    return routeFindings.create('gateway-detached', args, { ...details, ...locateResource(gateway) });
  if (route.state === 'blackhole') return routeFindings.create('route-blackhole', args, details);
  const allClauses = buildRouteClauses(network, table.routes, (candidate) => getReturnRouteAction(flow, candidate));
  const allowingClauses = allClauses.filter(({ action }) => action === 'allow');
  const [overriddenRoute] = evaluateFilter(
    allowingClauses,
    { ...source, addresses: collectTrafficAddresses(filterResult.denied) },
    flow.ports.reply,
  ).allowedBy;
  if (overriddenRoute)
    return routeFindings.create(
      'route-steals-return',
      { ...args, overriddenRoute: describeRoute(overriddenRoute) },
      details,
    );
  const kind = getKnownValue(route.target)?.kind;
  if (kind === 'nat-gateway' && !source.isInternal) return routeFindings.create('route-via-nat', args, details);
  if (kind === 'egress-only-gateway') return routeFindings.create('route-egress-only', args, details);
  return routeFindings.create(
    'route-wrong-target',
    {
      ...args,
      isPrivate: flow.kind === 'private',
      isOtherVpc: flow.isSameVpc === false,
      explanation: explainWrongRouteTarget(flow, route),
    },
    details,
  );
}

function buildUndecidedRouteHop(flow: Flow, table: RouteTable, filterResult: FilterResult<Route>): Hop {
  const route = filterResult.missingFacts[0]?.rule;
  const kind = route && getKnownValue(route.target)?.kind;
  const isSourceIndependent =
    !filterResult.dependsOnPeer && !(flow.kind === 'private' && flow.source.missingReason && !flow.source.instanceRef);
  if (route && kind && isSourceIndependent && filterResult.missingFacts.length === 1) {
    const args = { table: table.id, route: describeRoute(route), target: formatRouteTarget(route) };
    const buildHop = (code: 'route-via-appliance' | 'route-leaves-view', summary: string): Hop => ({
      summary: `${args.route}, ${summary}`,
      findings: [routeFindings.create(code, args, locateResource(table, route))],
    });
    if (MIDDLEBOXES.includes(kind)) return buildHop('route-via-appliance', 'which may forward or drop');
    if (VPC_EXIT_TARGETS.includes(kind)) return buildHop('route-leaves-view', 'not checked beyond it');
  }
  const condition = `${table.id} routes the return traffic`;
  return createUndecidedHop(flow, filterResult, 'route-unknown', condition, (rule) => locateResource(table, rule));
}

function buildRouteHop(flow: Flow, table: RouteTable, filterResult: FilterResult<Route>): Hop {
  const { decision, allowedBy, deniedBy, missingFacts } = filterResult;
  if (decision === 'open') {
    return {
      summary: allowedBy.map(describeRoute).join(', '),
      findings: [],
      tables: [buildRouteRuleTable(table, allowedBy)],
    };
  }
  if (decision === 'undecided') {
    const uncertainRoutes = missingFacts.map(({ rule }) => rule);
    return {
      ...buildUndecidedRouteHop(flow, table, filterResult),
      tables: [buildRouteRuleTable(table, uncertainRoutes)],
    };
  }
  const rawFinding = buildReturnRouteFinding(flow, table, filterResult);
  const denyingRoute = deniedBy.at(-1);
  return {
    summary: denyingRoute ? `${describeRoute(denyingRoute)} drops return traffic` : `no route to ${flow.source.label}`,
    findings: [decision === 'partial' ? { ...rawFinding, severity: 'warning' } : rawFinding],
    tables: [buildRouteRuleTable(table, deniedBy)],
    allowedAddresses: getPartiallyAllowedAddresses(filterResult),
  };
}

/** Checks that return traffic from the subnet of `flow.target` is routed back to `flow.source`. */
export function checkRoutes(flow: Flow): Hop[] {
  const { network, source, target } = flow;
  if (containsRanges(getKnownValue(flow.subnetPeers) ?? [], source.addresses))
    return [{ summary: 'same subnet', findings: [] }];
  const table = getSubnetRouteTable(network, target.subnet);
  const publicAccessBlockHops = source.isInternal ? [] : checkPublicAccessBlock(flow);
  if (isMissing(table)) {
    const findingLocation = locateResource(getKnownValue(target.subnet) ?? target.nic);
    const hop = createMissingFactHop('route-unknown', 'return traffic has a route', table, findingLocation);
    return isMissing(target.subnet) ? [hop] : [hop, ...publicAccessBlockHops];
  }
  if (isLocallyRouted(flow, table)) return [{ summary: 'local, inside one VPC', findings: [] }];
  const clauses = buildRouteClauses(network, table.routes, (route) => getReturnRouteAction(flow, route));
  const filterResult = evaluateFilter(clauses, source, flow.ports.reply);
  const routes = [...filterResult.allowedBy, ...filterResult.missingFacts.map(({ rule }) => rule)];
  return [
    buildRouteHop(flow, table, filterResult),
    ...publicAccessBlockHops,
    ...checkInternetFirewall(flow, routes),
    ...checkEdgeRouteTables(flow, routes),
  ];
}
