import { createMissingFact, type Fact, getKnownValue, isMissing, type Missing } from '../../../model/fact.ts';
import type { ResourceId } from '../../../model/network.ts';
import type { TransitAttachment, TransitRoute } from '../../../model/vpc-links.ts';
import type { ResourceInstance } from '../configuration.ts';
import { toBooleanFact, toResourceHeader } from './arguments.ts';
import type { NetworkBuilder } from './network-builder.ts';
import { includeSubnet } from './subnets.ts';
import { ANY_IPV6, resolveCidrRef, resolvePrefixListRef } from './traffic.ts';
import {
  buildTransitAttachment,
  findAssociatedTransitTableId,
  getAttachmentDefaultTableId,
  isTransitOptionEnabled,
  TRANSIT_ATTACHMENT_TYPES,
  TRANSIT_GATEWAY_TYPE,
  VPC_ATTACHMENT_TYPE,
} from './transit-attachments.ts';
import { hasIpv6Cidr, listVpcCidrs, PRIVATE_IPV4_CIDRS } from './vpc.ts';

const TABLE_ARGUMENT = 'transit_gateway_route_table_id';
const ATTACHMENT_ARGUMENT = 'transit_gateway_attachment_id';

function buildUnknownRoute(missingReason: Missing): TransitRoute {
  return { destination: missingReason, attachmentId: missingReason };
}

function listStaticRoutes(builder: NetworkBuilder, tableId: ResourceId): TransitRoute[] {
  return [`${TRANSIT_GATEWAY_TYPE}_route`, `${TRANSIT_GATEWAY_TYPE}_prefix_list_reference`]
    .flatMap((type) => builder.listPresentLinks(tableId, type, TABLE_ARGUMENT, 'route'))
    .map(({ resource, uncertainty }) => {
      const blackhole = toBooleanFact(resource.get('blackhole'));
      const routeUncertainty = uncertainty ?? (isMissing(blackhole) ? blackhole : undefined);
      return {
        destination: resource.type.endsWith('_route')
          ? resolveCidrRef(builder, resource.get('destination_cidr_block'))
          : resolvePrefixListRef(builder, resource.get('prefix_list_id'), resource),
        attachmentId: routeUncertainty ?? (blackhole ? null : builder.resolveRequiredId(resource, ATTACHMENT_ARGUMENT)),
        location: resource.location,
      };
    });
}

/**
 * Lists the routes that `attachment` propagates. A VPC propagates its CIDR blocks, VPN and Direct Connect routes are
 * learned over BGP, and a peering attachment propagates nothing.
 */
function listAttachmentRoutes(
  builder: NetworkBuilder,
  attachment: TransitAttachment,
  referrer: ResourceInstance,
  uncertainty?: Missing,
): TransitRoute[] {
  const { id, kind, vpcId, location } = attachment;
  if (kind === 'peering' || toBooleanFact(builder.ids.findManaged(id)?.get('static_routes_only') ?? null) === true)
    return [];
  const vpcCidrs = vpcId
    ? listVpcCidrs(builder, vpcId, referrer)
    : createMissingFact(`the routes that ${id} propagates are unknown`);
  const attachmentId = isMissing(vpcCidrs) ? vpcCidrs : (uncertainty ?? id);
  const buildRoute = (cidr: string, targetId: Fact<ResourceId>): TransitRoute => {
    return { destination: { kind: 'cidr', cidr }, attachmentId: targetId, isPropagated: true, location };
  };
  const cidrs = getKnownValue(vpcCidrs) ?? PRIVATE_IPV4_CIDRS;
  const ipv4 = cidrs.filter((cidr) => !cidr.includes(':')).map((cidr) => buildRoute(cidr, attachmentId));
  const ipv6Support = attachment.propagatesIpv6 ?? createMissingFact(`the options of ${id} are unknown`);
  if (kind === 'vpc' && !ipv6Support) return ipv4;
  const ipv6 = cidrs
    .filter((cidr) => cidr.includes(':'))
    .map((cidr) => buildRoute(cidr, isMissing(ipv6Support) ? ipv6Support : attachmentId));
  const isIpv6Unknown = isMissing(vpcCidrs) || (vpcId !== null && ipv6.length === 0 && hasIpv6Cidr(builder, vpcId));
  return [
    ...ipv4,
    ...(isIpv6Unknown
      ? [buildRoute(ANY_IPV6, createMissingFact(`the IPv6 CIDR blocks that ${id} propagates are unknown`))]
      : ipv6),
  ];
}

function listPropagatedRoutes(
  builder: NetworkBuilder,
  tableId: ResourceId,
  gatewayId: ResourceId,
  referrer: ResourceInstance,
): TransitRoute[] {
  const { items, missingReason } = builder.network.transitAttachments;
  const explicitRoutes = builder
    .listPresentLinks(tableId, `${TRANSIT_GATEWAY_TYPE}_route_table_propagation`, TABLE_ARGUMENT, 'route')
    .flatMap(({ resource, uncertainty }) => {
      const id = builder.resolveRequiredId(resource, ATTACHMENT_ARGUMENT);
      const attachment = isMissing(id)
        ? id
        : (items[id] ?? missingReason ?? createMissingFact(`the resource attached by ${id} is unknown`));
      return isMissing(attachment)
        ? buildUnknownRoute(attachment)
        : listAttachmentRoutes(builder, attachment, resource, uncertainty);
    });
  const defaultRoutes = Object.values(items).flatMap((attachment) => {
    const resource = attachment.gatewayId === gatewayId ? builder.ids.findManaged(attachment.id) : undefined;
    const table = resource ? getAttachmentDefaultTableId(builder, resource, gatewayId, 'propagation') : null;
    if (isMissing(table)) return listAttachmentRoutes(builder, attachment, referrer, table);
    return table === tableId ? listAttachmentRoutes(builder, attachment, referrer) : [];
  });
  return [...explicitRoutes, ...defaultRoutes];
}

/** Removes each propagated route that a static route to the same destination overrides. */
function removeShadowedRoutes(routes: TransitRoute[]): TransitRoute[] {
  const getDestinationKey = ({ destination }: TransitRoute): string => JSON.stringify(destination);
  const isDefinite = ({ destination, attachmentId }: TransitRoute): boolean =>
    !isMissing(destination) && !isMissing(attachmentId);
  const staticDestinations = new Set(
    routes.filter((route) => !route.isPropagated && isDefinite(route)).map(getDestinationKey),
  );
  return routes.filter((route) => !route.isPropagated || !staticDestinations.has(getDestinationKey(route)));
}

/**
 * Builds catch-all unknown routes for an existing route table, because other configurations may have attached to its
 * transit gateway.
 */
function buildExternalRoutes(creator: ResourceInstance | undefined): TransitRoute[] {
  if (typeof creator?.getAttribute('id') !== 'string') return [];
  const attachmentId = createMissingFact(
    `${creator.address} already exists and may have routes that are not in this configuration`,
  );
  return ['0.0.0.0/0', ANY_IPV6].map((cidr) => ({
    destination: { kind: 'cidr', cidr },
    attachmentId,
    isPropagated: true,
  }));
}

function includeTransitRouteTable(
  builder: NetworkBuilder,
  id: ResourceId,
  gatewayId: ResourceId,
  referrer: ResourceInstance,
): void {
  const { ids, network } = builder;
  builder.include(network.transitRouteTables, id, () => {
    const resource = ids.findManaged(id);
    const creator = ids.findCreator(id);
    const existingTable = ids.existing.network.transitRouteTables.items[id];
    const existingRoutes = existingTable?.routes.map((route) => {
      const { attachmentId } = route;
      return { ...route, attachmentId: attachmentId && ids.canonicalize(attachmentId, referrer) };
    });
    const uncertainty =
      builder.findMutatorUncertainty('links', id) ??
      builder.findMutatorUncertainty('links', gatewayId) ??
      findAttachmentUncertainty(builder, gatewayId);
    const routes = [
      ...(creator
        ? []
        : (existingRoutes ?? [buildUnknownRoute(ids.requestUnmanaged('transit-gateway', gatewayId, referrer))])),
      ...listStaticRoutes(builder, id),
      ...listPropagatedRoutes(builder, id, gatewayId, referrer),
      ...(uncertainty ? [buildUnknownRoute(uncertainty)] : []),
      ...buildExternalRoutes(creator),
    ];
    const header = resource
      ? toResourceHeader(resource)
      : { id, name: existingTable?.name, location: (creator ?? referrer).location };
    return { ...header, gatewayId, routes: removeShadowedRoutes(routes) };
  });
}

/** Returns why `gatewayId` may have an attachment that is not listed. */
function findAttachmentUncertainty({ links }: NetworkBuilder, gatewayId: ResourceId): Missing | undefined {
  return TRANSIT_ATTACHMENT_TYPES.flatMap(([type, argument]) => links.listLinks(gatewayId, type, argument)).find(
    ({ uncertainty }) => uncertainty,
  )?.uncertainty;
}

function listAttachments(
  builder: NetworkBuilder,
  gatewayId: ResourceId,
  referrer: ResourceInstance,
): TransitAttachment[] {
  const { ids } = builder;
  const managedAttachments = TRANSIT_ATTACHMENT_TYPES.flatMap(([type, argument, kind]) =>
    builder
      .listPresentLinks(gatewayId, type, argument, 'route')
      .flatMap(({ resource, uncertainty }) =>
        uncertainty ? [] : buildTransitAttachment(builder, resource, gatewayId, kind),
      ),
  );
  const existingAttachments = Object.values(ids.existing.network.transitAttachments.items)
    .filter(
      (attachment) => attachment.gatewayId === gatewayId && !ids.findManaged(ids.resolve(attachment.id, referrer)),
    )
    .map((attachment) => ({
      ...attachment,
      location: referrer.location,
      vpcId: attachment.vpcId && ids.canonicalize(attachment.vpcId, referrer),
      subnetIds: isMissing(attachment.subnetIds)
        ? attachment.subnetIds
        : attachment.subnetIds.map((id) => getKnownValue(ids.resolve(id, referrer)) ?? id),
      routeTableId:
        findAssociatedTransitTableId(builder, attachment.id) ??
        (attachment.routeTableId && ids.canonicalize(attachment.routeTableId, referrer)),
    }));
  return [...managedAttachments, ...existingAttachments];
}

/** Adds transit gateway `id`, its attachments, their route tables, and the subnets of the attachments in `vpcIds`. */
export function includeTransitGateway(
  builder: NetworkBuilder,
  id: ResourceId,
  vpcIds: Set<ResourceId>,
  referrer: ResourceInstance,
): void {
  const { ids, network } = builder;
  if (Object.hasOwn(network.transitGateways.items, id)) return;
  const resource = ids.findManaged(id);
  const existingGateway = ids.existing.network.transitGateways.items[id];
  const unmanagedReason: Fact<false> =
    !resource && !existingGateway && ids.requestUnmanaged('transit-gateway', id, referrer);
  network.transitGateways.items[id] = resource
    ? {
        ...toResourceHeader(resource),
        supportsSecurityGroupReferences: isTransitOptionEnabled(resource, 'security_group_referencing_support', false),
      }
    : { id, supportsSecurityGroupReferences: unmanagedReason, ...existingGateway, location: referrer.location };
  const incompleteReason = resource
    ? undefined
    : unmanagedReason || ids.existing.network.transitAttachments.missingReason;
  network.transitAttachments.missingReason ??=
    incompleteReason ?? findAttachmentUncertainty(builder, id) ?? builder.findMutatorUncertainty('links', id);

  const attachments = listAttachments(builder, id, referrer);
  for (const attachment of attachments) network.transitAttachments.items[attachment.id] = attachment;
  for (const { vpcId, subnetIds, routeTableId } of attachments) {
    if (typeof routeTableId === 'string') includeTransitRouteTable(builder, routeTableId, id, referrer);
    if (typeof vpcId !== 'string' || !vpcIds.has(vpcId)) continue;
    for (const subnetId of getKnownValue(subnetIds) ?? []) includeSubnet(builder, subnetId, referrer);
  }
}

/** Lists the transit gateways that the configuration attaches `vpcId` to, even those that no route targets. */
export function listAttachedTransitGatewayIds(builder: NetworkBuilder, vpcId: ResourceId): ResourceId[] {
  return builder.links.listLinks(vpcId, VPC_ATTACHMENT_TYPE, 'vpc_id').flatMap(({ resource, uncertainty }) => {
    const id = uncertainty ?? builder.resolveRequiredId(resource, 'transit_gateway_id');
    if (isMissing(id)) builder.network.transitAttachments.missingReason ??= id;
    return getKnownValue(id) ?? [];
  });
}
