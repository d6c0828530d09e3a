import type * as ec2 from '@aws-sdk/client-ec2';
import { createMissingFact, type Fact, getKnownValue, isMissing, type Missing } from '../../../model/fact.ts';
import {
  type AddressRef,
  lookUpResource,
  type Network,
  type ResourceId,
  type ResourceTable,
} from '../../../model/network.ts';
import type { TransitRoute, TransitRouteTable } from '../../../model/vpc-links.ts';
import { indexResponseItems } from './lists.ts';
import { type Ec2Responses, toFieldFact, toResource, toResourceTable } from './responses.ts';

type TransitContext = Pick<Network, 'vpcs' | 'transitAttachments'>;

export function normalizeTransitRouteTables(
  responses: Ec2Responses,
  context: TransitContext,
): ResourceTable<TransitRouteTable> {
  const rawTables = indexResponseItems(responses, 'DescribeTransitGatewayRouteTables');
  // Associations also identify route tables, so one denied call hides only its own fields.
  const items = new Map<ResourceId, Fact<ResourceId>>();
  for (const { routeTableId, gatewayId } of Object.values(context.transitAttachments.items)) {
    if (typeof routeTableId === 'string') items.set(routeTableId, gatewayId);
  }
  for (const [id, raw] of rawTables.items) items.set(id, toFieldFact(raw.TransitGatewayId, `the gateway of ${id}`));
  return toResourceTable({ items, missingReason: rawTables.missingReason }, (gatewayId, id) => ({
    ...toResource(id, rawTables.items.get(id) ?? {}),
    gatewayId,
    routes: listTableRoutes(id, responses, context),
  }));
}

function createUnknownRoute(reason: Missing): TransitRoute {
  return { destination: reason, attachmentId: reason };
}

function listTableRoutes(id: ResourceId, responses: Ec2Responses, context: TransitContext): TransitRoute[] {
  const allRoutes = responses.SearchTransitGatewayRoutes?.[id];
  const staticRoutes = responses.TransitGatewayStaticRoutes?.[id];
  const propagations = responses.GetTransitGatewayRouteTablePropagations?.[id];
  if (getKnownValue(allRoutes) || !(staticRoutes || propagations))
    return normalizeSearchedRoutes(id, allRoutes ?? createMissingFact(`the routes of ${id} were not read`));
  return [
    ...normalizeSearchedRoutes(id, staticRoutes ?? createMissingFact(`the static routes of ${id} were not read`)),
    ...derivePropagatedRoutes(propagations ?? createMissingFact(`the propagations of ${id} were not read`), context),
  ];
}

function normalizeSearchedRoutes(id: ResourceId, response: Fact<ec2.SearchTransitGatewayRoutesResult>): TransitRoute[] {
  if (isMissing(response)) return [createUnknownRoute(response)];
  if (!response.Routes) return [createUnknownRoute(createMissingFact(`AWS did not return the routes of ${id}`))];
  const routes = response.Routes.filter(({ State }) => State !== 'deleted').map(toTransitRoute);
  const isPartial = response.AdditionalRoutesAvailable || response.NextToken;
  return isPartial
    ? [...routes, createUnknownRoute(createMissingFact(`${id} has more routes than AWS listed`))]
    : routes;
}

function toRouteDestination({
  DestinationCidrBlock: cidr,
  PrefixListId: id,
}: ec2.TransitGatewayRoute): Fact<AddressRef> {
  if (cidr) return { kind: 'cidr', cidr };
  return id ? { kind: 'prefix-list', id } : createMissingFact("AWS did not return the route's destination");
}

function toNextHop({ State, TransitGatewayAttachments = [] }: ec2.TransitGatewayRoute): Fact<ResourceId | null> {
  if (State === 'blackhole') return null;
  if (State !== 'active') return createMissingFact(`a transit gateway route is in the state "${State}"`);
  // Several attachments share a route only as equal-cost paths out of AWS, so any one of them is representative.
  const ids = TransitGatewayAttachments.flatMap((attachment) => attachment.TransitGatewayAttachmentId ?? []);
  return toFieldFact(ids.sort()[0], "the route's attachment");
}

function toTransitRoute(raw: ec2.TransitGatewayRoute): TransitRoute {
  return {
    destination: toRouteDestination(raw),
    attachmentId: toNextHop(raw),
    isPropagated: raw.Type === 'propagated',
  };
}

/**
 * Derives routes from propagations. A VPC propagates its CIDR blocks. VPN and Direct Connect routes are learned through
 * BGP and are not in `response`.
 */
function derivePropagatedRoutes(
  response: Fact<ec2.GetTransitGatewayRouteTablePropagationsResult>,
  { vpcs, transitAttachments }: TransitContext,
): TransitRoute[] {
  if (isMissing(response)) return [{ ...createUnknownRoute(response), isPropagated: true }];
  const uncertainRoutes: TransitRoute[] = [];
  const attachmentByCidr = new Map<string, Fact<ResourceId>>();
  for (const raw of response.TransitGatewayRouteTablePropagations ?? []) {
    const { State, ResourceId, ResourceType, TransitGatewayAttachmentId: id } = raw;
    if (State === 'disabled') continue;
    const attachmentId =
      State === 'enabled'
        ? toFieldFact(id, "the propagation's attachment")
        : createMissingFact(`the propagation of ${id} is in the state "${State}"`);
    const vpc =
      ResourceType === 'vpc'
        ? lookUpResource(vpcs, toFieldFact(ResourceId, `the VPC of ${id}`))
        : createMissingFact(`the routes that ${id} propagates were not read`);
    const cidrs = isMissing(vpc) ? vpc : vpc.cidrs;
    if (isMissing(cidrs)) uncertainRoutes.push({ destination: cidrs, attachmentId, isPropagated: true });
    const ipv6 =
      transitAttachments.items[id ?? '']?.propagatesIpv6 ?? createMissingFact(`the options of ${id} were not read`);
    for (const cidr of getKnownValue(cidrs) ?? []) {
      const isAnnounced = !cidr.includes(':') || ipv6;
      if (!isAnnounced) continue;
      const nextHop = isMissing(isAnnounced) ? isAnnounced : attachmentId;
      attachmentByCidr.set(
        cidr,
        attachmentByCidr.has(cidr)
          ? createMissingFact(`several VPCs propagate ${cidr}, and only one route is used`)
          : nextHop,
      );
    }
  }
  const routes = [...attachmentByCidr].map(
    ([cidr, attachmentId]): TransitRoute => ({ destination: { kind: 'cidr', cidr }, attachmentId, isPropagated: true }),
  );
  return [...routes, ...uncertainRoutes];
}
