import type { FixProposal } from '../../engine/finding.ts';
import { createManualFix } from '../../engine/finding.ts';
import type { FilterResult } from '../../engine/reachability/filter.ts';
import type { Flow, FlowEndpoint } from '../../engine/reachability/flow.ts';
import { getKnownValue } from '../../model/fact.ts';
import type { Route, RouteTable, Subnet } from '../../model/network.ts';
import type { TransitAttachment, TransitRouteTable } from '../../model/vpc-links.ts';
import { formatShortList } from '../../util/text.ts';
import { formatFixImpact } from './hop.ts';
import { hasStaticRoute, listRouteDestinations } from './route-fix.ts';

export function buildAttachmentSubnetFix(flow: Flow, attachment: TransitAttachment, subnet: Subnet): FixProposal {
  const retainedIds = (getKnownValue(attachment.subnetIds) ?? []).toSorted();
  const impactText = `Every subnet in ${getKnownValue(subnet.zone)} with a route to the gateway can then use it.`;
  return {
    summary: `Add ${subnet.id} to ${attachment.id}.`,
    changes: [{ kind: 'add-attachment-subnet', attachmentId: attachment.id, subnetId: subnet.id, retainedIds }],
    impact: formatFixImpact(flow, attachment, impactText),
  };
}

export function buildTransitAssociationFix(
  flow: Flow,
  attachment: TransitAttachment,
  table: TransitRouteTable | undefined,
): FixProposal {
  if (!table) return createManualFix(`Associate ${attachment.id} with a route table of its gateway.`);
  return {
    summary: `Associate ${attachment.id} with ${table.id}.`,
    changes: [{ kind: 'associate-transit-table', attachmentId: attachment.id, transitTableId: table.id }],
    impact: formatFixImpact(flow, table, `All traffic from ${attachment.id} then follows the routes of ${table.id}.`),
  };
}

export function buildTransitRouteFix(
  flow: Flow,
  table: RouteTable,
  filterResult: FilterResult<Route>,
  { cidr, label }: FlowEndpoint,
  egressAttachment: TransitAttachment | undefined,
): FixProposal {
  if (!egressAttachment || !cidr) {
    return createManualFix(
      `Route ${cidr ?? label} to ${egressAttachment?.id ?? 'the attachment that leads there'} in ${table.id}.`,
    );
  }
  const destinations = listRouteDestinations(flow, cidr, filterResult);
  const hasBlackhole = filterResult.deniedBy.some(({ state }) => state === 'blackhole');
  const impactText = `Every attachment associated with ${table.id} gets this route.`;
  return {
    summary: `Route ${formatShortList(destinations)} to ${egressAttachment.id} in ${table.id}.`,
    changes: destinations.map((destination) => ({
      kind: hasStaticRoute(table, destination) ? 'replace-transit-route' : 'add-transit-route',
      transitTableId: table.id,
      cidr: destination,
      attachmentId: egressAttachment.id,
    })),
    impact: formatFixImpact(
      flow,
      table,
      hasBlackhole ? `${impactText} The blackhole route may be intended to isolate the two networks.` : impactText,
    ),
  };
}
