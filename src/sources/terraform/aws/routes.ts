import { createMissingFact, type Fact, getKnownValue, isMissing, type Missing } from '../../../model/fact.ts';
import type {
  AddressRef,
  ResourceId,
  Route,
  RouteTable,
  RouteTarget,
  RouteTargetKind,
} from '../../../model/network.ts';
import { Unknown } from '../../../parsers/hcl/values/value.ts';
import { type BlockView, type ResourceInstance, UnknownBlocks } from '../configuration.ts';
import { isArgumentSet, listSetElements, toBooleanFact, toMissingReason } from './arguments.ts';
import type { NetworkBuilder } from './network-builder.ts';
import { findPreexistingUncertainty } from './preexisting.ts';
import { type RuleOrigin, resolveRuleOrigin } from './rule-origin.ts';
import { IPV6_HALF_CIDRS, isUnknown, resolveCidrRef, resolvePrefixListRef } from './traffic.ts';
import { buildUnknownPrivateRoutes, includeInternetGateway, listLocalRoutes } from './vpc.ts';

/**
 * Lists the routes that VPN gateway `gatewayId` propagates: its connections' static routes and any learned over BGP.
 */
function listVpnRoutes(builder: NetworkBuilder, gatewayId: Fact<ResourceId>): Route[] {
  const target: RouteTarget = { kind: 'vpn-gateway', id: getKnownValue(gatewayId) ?? 'a VPN gateway' };
  const connections = builder.listPresentLinks(gatewayId, 'aws_vpn_connection', 'vpn_gateway_id', 'route');
  const staticRoutes = connections.flatMap((connection) =>
    builder
      .listPresentLinks(connection.resource.address, 'aws_vpn_connection_route', 'vpn_connection_id', 'route')
      .map(({ resource, uncertainty }): Route => {
        const destination = resolveCidrRef(builder, resource.get('destination_cidr_block'));
        return {
          destination,
          target,
          state: uncertainty ?? connection.uncertainty ?? 'active',
          location: resource.location,
        };
      }),
  );
  const isAllStatic =
    !isMissing(gatewayId) &&
    builder.ids.findManaged(gatewayId) !== undefined &&
    connections.length > 0 &&
    connections.every(({ resource }) => toBooleanFact(resource.get('static_routes_only')) === true) &&
    builder.links.listLinks(gatewayId, 'aws_dx_gateway_association', 'associated_gateway_id').length === 0 &&
    builder.links.listLinks(gatewayId, 'aws_dx_private_virtual_interface', 'vpn_gateway_id').length === 0 &&
    builder.ids.configuration.listUnreadModules().length === 0;
  const bgpRoutes = isAllStatic
    ? []
    : buildUnknownPrivateRoutes(target, createMissingFact(`the routes that ${target.id} propagates are unknown`));
  return [...staticRoutes, ...bgpRoutes].map((route) => ({ ...route, isPropagated: true }));
}

const CIDR_ARGUMENTS = ['cidr_block', 'ipv6_cidr_block', 'destination_cidr_block', 'destination_ipv6_cidr_block'];

const TARGET_ARGUMENTS: [string, RouteTargetKind][] = [
  ['nat_gateway_id', 'nat-gateway'],
  ['egress_only_gateway_id', 'egress-only-gateway'],
  ['transit_gateway_id', 'transit-gateway'],
  ['vpc_peering_connection_id', 'peering'],
  ['vpc_endpoint_id', 'endpoint'],
  ['network_interface_id', 'appliance'],
  ['instance_id', 'appliance'],
  ['carrier_gateway_id', 'other'],
  ['local_gateway_id', 'other'],
  ['core_network_arn', 'other'],
];

/** AWS accepts several gateway types in `gateway_id`, so the kind is inferred from the ID prefix or resource type. */
const GATEWAY_KINDS: [RegExp, RouteTargetKind][] = [
  [/^local$/, 'local'],
  [/^igw-|^aws_internet_gateway$/, 'internet-gateway'],
  [/^nat-|^aws_nat_gateway$/, 'nat-gateway'],
  [/^vgw-|^aws_vpn_gateway$/, 'vpn-gateway'],
  [/^eigw-|^aws_egress_only_internet_gateway$/, 'egress-only-gateway'],
  [/^tgw-|^aws_ec2_transit_gateway$/, 'transit-gateway'],
  [/^pcx-|^aws_vpc_peering_connection$/, 'peering'],
  [/^vpce-|^aws_vpc_endpoint$/, 'endpoint'],
];

function resolveGatewayTarget(builder: NetworkBuilder, id: Fact<ResourceId>): Fact<RouteTarget> {
  if (isMissing(id)) return id;
  const type = builder.ids.configuration.findResource(id.replace(/\.internet_gateway_id$/, ''))?.type ?? id;
  const kind = GATEWAY_KINDS.find(([pattern]) => pattern.test(type))?.[1];
  if (kind === 'internet-gateway') includeInternetGateway(builder, id);
  return kind ? { kind, id } : createMissingFact(`the gateway type of ${id} is unknown`);
}

function resolveRouteTarget(builder: NetworkBuilder, route: BlockView, referrer: ResourceInstance): Fact<RouteTarget> {
  const setArguments = [['gateway_id', undefined] as const, ...TARGET_ARGUMENTS].filter(([name]) =>
    isArgumentSet(route.get(name)),
  );
  const targets = setArguments.map(([name, kind]) => ({
    name,
    kind,
    id: builder.ids.resolve(route.get(name), referrer),
  }));
  // A route has exactly one target, so if one argument is definitely set, the unknown ones must be empty.
  const target = targets.find(({ id }) => !isMissing(id)) ?? targets[0];
  if (!target) return createMissingFact('a route has no target');
  const { name, kind, id } = target;
  if (!kind || (isMissing(id) && targets.length > 1)) return resolveGatewayTarget(builder, id);
  return { kind, id: getKnownValue(id) ?? name };
}

function resolveRouteDestination(
  builder: NetworkBuilder,
  route: BlockView,
  referrer: ResourceInstance,
): Fact<AddressRef> {
  const prefixList = route.get('destination_prefix_list_id');
  const cidr = CIDR_ARGUMENTS.map((name) => route.get(name)).find(isArgumentSet);
  return cidr === undefined && isArgumentSet(prefixList)
    ? resolvePrefixListRef(builder, prefixList, referrer)
    : resolveCidrRef(builder, cidr ?? null);
}

function parseRoutes(
  builder: NetworkBuilder,
  route: BlockView,
  referrer: ResourceInstance,
  uncertainty?: Missing,
): Route[] {
  const { location } = route;
  const target = uncertainty ?? resolveRouteTarget(builder, route, referrer);
  const argument = CIDR_ARGUMENTS.find((name) => isArgumentSet(route.get(name)));
  const ipv6 = argument?.includes('ipv6') ? route.get(argument) : null;
  if (!isUnknown(ipv6))
    return [{ destination: resolveRouteDestination(builder, route, referrer), target, state: 'active', location }];
  return IPV6_HALF_CIDRS.map((cidr) => ({
    destination: { kind: 'cidr', cidr },
    target,
    state: toMissingReason(ipv6),
    location,
  }));
}

function buildUnknownRoute(missingReason: Missing): Route {
  return { destination: missingReason, target: missingReason, state: missingReason };
}

function listInitialRoutes(
  builder: NetworkBuilder,
  origin: RuleOrigin<RouteTable>,
  referrer: ResourceInstance,
): Route[] {
  switch (origin.kind) {
    case 'unknown':
      return [buildUnknownRoute(origin.missingReason)];
    case 'existing':
      return origin.item.routes.map((route) => {
        const [destination, target] = [getKnownValue(route.destination), getKnownValue(route.target)];
        return {
          ...route,
          ...(destination?.kind === 'prefix-list' && {
            destination: resolvePrefixListRef(builder, destination.id, referrer),
          }),
          ...(target && {
            target: { ...target, id: getKnownValue(builder.ids.resolve(target.id, referrer)) ?? target.id },
          }),
          ...(target?.kind === 'internet-gateway' && {
            target: resolveGatewayTarget(builder, builder.ids.resolve(target.id, referrer)),
          }),
        };
      });
    case 'pristine':
      return listLocalRoutes(builder, origin.vpcId, referrer);
    case 'configured': {
      const { resource } = origin;
      const inlineRoutes = resource.listBlocks('route').flatMap((route) => {
        if (route instanceof UnknownBlocks)
          return parseRoutes(builder, route.representative, resource, toMissingReason(route));
        return route instanceof Unknown
          ? buildUnknownRoute(toMissingReason(route))
          : parseRoutes(builder, route, resource);
      });
      return mergeRoutes(listLocalRoutes(builder, origin.vpcId, referrer), inlineRoutes);
    }
  }
}

/**
 * Merges `addedRoutes` into `routes`. A table has one route per destination, so an added route replaces the old one.
 */
function mergeRoutes(routes: Route[], addedRoutes: Route[]): Route[] {
  const getDestinationKey = ({ destination }: Route): string => JSON.stringify(getKnownValue(destination) ?? null);
  const replacedDestinations = new Set(
    addedRoutes
      .filter(({ destination, target }) => getKnownValue(destination) && getKnownValue(target))
      .map(getDestinationKey),
  );
  return [
    ...routes.filter((route) => isMissing(route.state) || !replacedDestinations.has(getDestinationKey(route))),
    ...addedRoutes,
  ];
}

function listPropagatedRoutes(builder: NetworkBuilder, id: ResourceId): Route[] {
  const table = builder.ids.findManaged(id);
  const propagations = builder.listPresentLinks(id, 'aws_vpn_gateway_route_propagation', 'route_table_id', 'route');
  const gateways = [
    ...(table ? listSetElements(table.get('propagating_vgws')).map((value) => builder.ids.resolve(value, table)) : []),
    ...propagations.map(({ resource }) => builder.resolveRequiredId(resource, 'vpn_gateway_id')),
  ];
  return gateways.flatMap((gateway) => listVpnRoutes(builder, gateway));
}

export function includeRouteTable(builder: NetworkBuilder, id: ResourceId, referrer: ResourceInstance): RouteTable {
  return builder.include(builder.network.routeTables, id, () => {
    const existing = builder.ids.existing.network.routeTables;
    const origin = resolveRuleOrigin(builder, id, referrer, { existing, lookupKind: 'route-table', part: 'route' });
    const { header, vpcId } = origin;
    const existingTable = origin.kind === 'existing' ? origin.item : undefined;
    const mutatorUncertainty = builder.findMutatorUncertainty('route', id);
    const standaloneRoutes = builder
      .listPresentLinks(id, 'aws_route', 'route_table_id', 'route')
      .flatMap(({ resource, uncertainty }) => parseRoutes(builder, resource, resource, uncertainty));
    // Configured routes take precedence. Preexisting routes may handle the remaining traffic.
    const missingReason = findPreexistingUncertainty(builder.ids, id, 'route', 'route');
    const preexistingRoutes: Route[] = missingReason
      ? [{ destination: { kind: 'cidr', cidr: '0.0.0.0/0' }, target: missingReason, state: 'active' }]
      : [];
    const routes = [
      ...mergeRoutes(mergeRoutes(preexistingRoutes, listInitialRoutes(builder, origin, referrer)), standaloneRoutes),
      ...listPropagatedRoutes(builder, id),
      ...(mutatorUncertainty ? [buildUnknownRoute(mutatorUncertainty)] : []),
    ];
    return {
      ...header,
      vpcId,
      isMain: existingTable?.isMain ?? origin.isDefault,
      subnetIds: [...(existingTable?.subnetIds ?? [])],
      gatewayIds: [...(existingTable?.gatewayIds ?? [])],
      routes: routes.map((route) => {
        const gateway = builder.network.internetGateways.items[getKnownValue(route.target)?.id ?? ''];
        const rejection = gateway && builder.findVpcMismatch({ id, vpcId }, gateway);
        return { ...route, target: rejection ?? route.target, location: route.location ?? header.location };
      }),
    };
  });
}

/** Adds the gateway route tables that control inbound traffic through the gateways targeted by `routes`. */
export function includeGatewayRouteTables(
  builder: NetworkBuilder,
  { routes }: RouteTable,
  referrer: ResourceInstance,
): void {
  for (const target of routes.flatMap((route) => getKnownValue(route.target) ?? [])) {
    if (target.kind !== 'internet-gateway' && target.kind !== 'vpn-gateway') continue;
    const tableIds = [
      ...builder
        .listPresentLinks(target.id, 'aws_route_table_association', 'gateway_id', 'route')
        .flatMap(({ resource }) => getKnownValue(builder.resolveRequiredId(resource, 'route_table_id')) ?? []),
      ...Object.values(builder.ids.existing.network.routeTables.items).flatMap(({ id, gatewayIds }) =>
        gatewayIds.includes(target.id) ? id : [],
      ),
    ];
    for (const id of tableIds) {
      const { gatewayIds } = includeRouteTable(builder, id, referrer);
      if (!gatewayIds.includes(target.id)) gatewayIds.push(target.id);
    }
  }
}
