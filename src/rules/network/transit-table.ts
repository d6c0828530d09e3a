import { createManualFix } from '../../engine/finding.ts';
import { findTransitAttachment, isAttachmentActive } from '../../engine/reachability/attachments.ts';
import type { FilterResult } from '../../engine/reachability/filter.ts';
import type { Flow, FlowEndpoint, FlowLeg } from '../../engine/reachability/flow.ts';
import { listSortedById } from '../../engine/reachability/indexes.ts';
import {
  evaluateTransitTable,
  findExitAttachment,
  toVpcRouteTable,
} from '../../engine/reachability/transit-routing.ts';
import { type Fact, getKnownValue, isMissing, type Missing } from '../../model/fact.ts';
import { lookUpResource, type Resource, type ResourceId, type Route, type RouteTable } from '../../model/network.ts';
import type { TransitAttachment, TransitRouteTable } from '../../model/vpc-links.ts';
import { createMissingFactHop, createUndecidedHop, type Hop, locateResource } from './hop.ts';
import { buildRouteRuleTable, describeRoute, routeFindings } from './route.ts';
import { transitFindings } from './transit-findings.ts';
import { buildTransitAssociationFix, buildTransitRouteFix } from './transit-fix.ts';

/** The path of the request or of the reply through a transit gateway. */
export interface TransitLeg {
  flow: Flow;
  gatewayId: ResourceId;
  leg: FlowLeg;
  receiver: FlowEndpoint;
  /** The attachment through which the traffic should leave the gateway. */
  egressAttachment?: TransitAttachment;
}

/** `exit` is the attachment through which the traffic leaves the modeled network. */
type RoutingResult = { hops: Hop[]; exit?: TransitAttachment };

export function createUnknownTransitHop(
  { gatewayId, leg }: TransitLeg,
  missingReason: Missing,
  resource: Resource = { id: gatewayId },
): Hop {
  return createMissingFactHop(
    'route-unknown',
    `${gatewayId} carries the ${leg}`,
    missingReason,
    locateResource(resource),
  );
}

export function buildNotAttachedHop({ gatewayId }: TransitLeg, vpcId: Fact<ResourceId>): Hop {
  const vpc = getKnownValue(vpcId) ?? 'the VPC';
  const fix = createManualFix(
    `Attach ${vpc} to ${gatewayId}, or route through a peering connection or gateway that connects the two VPCs.`,
  );
  const rawFinding = transitFindings.create(
    'transit-not-attached',
    { vpc, gateway: gatewayId },
    { resource: vpc, fix },
  );
  return { summary: `${vpc} is not attached to ${gatewayId}`, findings: [rawFinding] };
}

function buildUndecidedResult(
  { flow, receiver, leg }: TransitLeg,
  table: RouteTable,
  filterResult: FilterResult<Route>,
): RoutingResult {
  const uncertainRoutes = filterResult.missingFacts.map(({ rule }) => rule);
  const tables = [buildRouteRuleTable(table, uncertainRoutes)];
  const exit = findExitAttachment(flow.network, filterResult);
  const [route] = uncertainRoutes;
  if (!exit || !route) {
    const condition = `${table.id} routes the ${leg} to ${receiver.label}`;
    const hop = createUndecidedHop(flow, filterResult, 'route-unknown', condition, (rule) =>
      locateResource(table, rule),
    );
    return { hops: [{ ...hop, tables }] };
  }
  const exitLabel =
    exit.kind === 'vpc' ? String(exit.vpcId) : `${exit.kind === 'other' ? 'an' : `a ${exit.kind}`} attachment`;
  const args = {
    table: table.id,
    route: describeRoute(route),
    target: `${exit.id} (${exitLabel})`,
    request: leg === 'request',
  };
  const rawFinding = routeFindings.create('route-leaves-view', args, locateResource(table, route));
  return { exit, hops: [{ summary: `${args.route}, not checked beyond it`, findings: [rawFinding], tables }] };
}

function checkTransitTable(transit: TransitLeg, transitTable: TransitRouteTable): RoutingResult {
  const { flow, receiver, leg, egressAttachment, gatewayId } = transit;
  const table = toVpcRouteTable(transitTable);
  const filterResult = evaluateTransitTable(flow.network, table, receiver, egressAttachment);
  const { decision, allowedBy, deniedBy } = filterResult;
  if (decision === 'open')
    return { hops: [{ summary: `${table.id}: ${allowedBy.map(describeRoute).join(', ')}`, findings: [] }] };
  if (decision === 'undecided') return buildUndecidedResult(transit, table, filterResult);
  const remoteSide = receiver.instanceRef?.binding;
  if (remoteSide && findTransitAttachment(flow.network, gatewayId, remoteSide) === null)
    return { hops: [buildNotAttachedHop(transit, remoteSide.nic.vpcId)] };
  const route = deniedBy.at(-1);
  const args = {
    table: table.id,
    destination: receiver.label,
    isReturnTraffic: leg === 'reply',
    route: route && describeRoute(route),
  };
  const wrongRouteCode = route?.state === 'blackhole' ? 'transit-blackhole' : 'transit-wrong-attachment';
  const fix = buildTransitRouteFix(flow, table, filterResult, receiver, egressAttachment);
  const rawFinding = transitFindings.create(route ? wrongRouteCode : 'transit-no-route', args, {
    ...locateResource(table, route),
    fix,
  });
  return {
    hops: [
      {
        summary: `${table.id} drops the ${leg}`,
        findings: [rawFinding],
        tables: [buildRouteRuleTable(table, deniedBy)],
      },
    ],
  };
}

/**
 * Selects the route table to associate: one that has the route, or else the one that the receiver's attachment uses.
 */
function selectTableToAssociate({
  flow: { network },
  gatewayId,
  receiver,
  egressAttachment,
}: TransitLeg): TransitRouteTable | undefined {
  const tables = listSortedById(network.transitRouteTables).filter((table) => table.gatewayId === gatewayId);
  const [matchingTable] = tables
    .filter(
      (table) => evaluateTransitTable(network, toVpcRouteTable(table), receiver, egressAttachment).decision === 'open',
    )
    .sort((left, right) => left.routes.length - right.routes.length);
  return matchingTable ?? tables.find(({ id }) => id === egressAttachment?.routeTableId) ?? tables[0];
}

/** Checks routing inside the gateway, which uses the route table associated with `ingressAttachment`. */
export function checkTransitRouting(transit: TransitLeg, ingressAttachment: TransitAttachment): RoutingResult {
  const { flow } = transit;
  if (ingressAttachment.routeTableId !== null) {
    const table = lookUpResource(flow.network.transitRouteTables, ingressAttachment.routeTableId);
    return isMissing(table)
      ? { hops: [createUnknownTransitHop(transit, table, ingressAttachment)] }
      : checkTransitTable(transit, table);
  }
  // An inactive attachment has no association, and gets the default one when it becomes available.
  if (isAttachmentActive(ingressAttachment) === false) return { hops: [] };
  const table = selectTableToAssociate(transit);
  const details = {
    ...locateResource(ingressAttachment),
    fix: buildTransitAssociationFix(flow, ingressAttachment, table),
  };
  const rawFinding = transitFindings.create(
    'transit-no-association',
    { attachment: ingressAttachment.id, gateway: transit.gatewayId },
    details,
  );
  const tableResult = table && checkTransitTable(transit, table);
  return {
    ...tableResult,
    hops: [
      { summary: `${ingressAttachment.id} has no route table`, findings: [rawFinding] },
      ...(tableResult?.hops ?? []),
    ],
  };
}
