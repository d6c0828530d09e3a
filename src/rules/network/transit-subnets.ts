import { createManualFix, type RawFinding } from '../../engine/finding.ts';
import { listArrivalSubnetIds } from '../../engine/reachability/attachments.ts';
import { toFlowEndpoint } from '../../engine/reachability/caller.ts';
import { evaluateFilter } from '../../engine/reachability/filter.ts';
import { type Flow, type FlowLeg, isEgressLeg } from '../../engine/reachability/flow.ts';
import {
  buildRouteClauses,
  getReturnRouteAction,
  getSubnetRouteTable,
  isLocallyRouted,
} from '../../engine/reachability/routing.ts';
import { collectTrafficPorts } from '../../engine/reachability/traffic-set.ts';
import { getKnownValue, isMissing } from '../../model/fact.ts';
import { lookUpResource, type ResourceId, type Subnet } from '../../model/network.ts';
import { formatPorts } from '../../model/ports.ts';
import type { TransitAttachment } from '../../model/vpc-links.ts';
import { aclFindings, buildAclFix, buildAclTable, evaluateAcl, formatAclRuleNumbers } from './acl.ts';
import { createMissingFactHop, createUndecidedHop, type Hop, locateResource } from './hop.ts';
import { outboundFindings } from './outbound.ts';
import { describeRoute } from './route.ts';

/** The hops of the route step, and those of the ACL step. */
export interface CrossingHops {
  routes: Hop[];
  acls: Hop[];
}

export function createRouteCrossing(...routes: Hop[]): CrossingHops {
  return { routes, acls: [] };
}

/**
 * Converts `flow` to the flow at an attachment's `subnet`, whose rules match only the IP of the instance in the same
 * VPC.
 */
function toAttachmentSubnetFlow(flow: Flow, subnet: Subnet): Flow {
  const { target, kind, isOutbound } = flow;
  return {
    ...flow,
    source: toFlowEndpoint(target, kind, true),
    target: { ...target, subnet, nic: { ...target.nic, subnetId: subnet.id } },
    isOutbound: !isOutbound,
    isSameVpc: true,
    link: null,
  };
}

export function checkAttachmentAcl(
  endpointFlow: Flow,
  attachment: TransitAttachment,
  subnet: Subnet,
  leg: FlowLeg,
): Hop {
  const flow = toAttachmentSubnetFlow(endpointFlow, subnet);
  const condition = `the network ACL of ${subnet.id} allows the ${leg} through ${attachment.id}`;
  const acl = lookUpResource(flow.network.acls, subnet.aclId);
  if (isMissing(acl)) return createMissingFactHop('nacl-unknown', condition, acl, locateResource(subnet));
  const direction = isEgressLeg(flow, leg) ? 'outbound' : 'inbound';
  const filterResult = evaluateAcl(acl[direction], flow.source, flow.ports[leg], []);
  const { decision, denied, deniedBy, possiblyAllowed } = filterResult;
  if (decision === 'open') return { summary: 'attachment subnets allow', findings: [] };
  const tables = [buildAclTable(`${acl.id} ${direction}`, acl[direction], filterResult)];
  if (decision === 'undecided') {
    return {
      ...createUndecidedHop(flow, filterResult, 'nacl-unknown', condition, (rule) => locateResource(acl, rule)),
      tables,
    };
  }
  const args = {
    acl: acl.id,
    ports: formatPorts(collectTrafficPorts(denied)),
    source: flow.source.label,
    rules: formatAclRuleNumbers(deniedBy),
    isDeniedByDefault: filterResult.reachedDefaultDeny,
    direction,
    isReturnTraffic: leg === 'reply',
    subnet: subnet.id,
    attachment: attachment.id,
  } as const;
  const details = { ...locateResource(acl, deniedBy[0]), fix: buildAclFix(flow, acl, leg, filterResult) };
  const rawFinding = aclFindings.create('nacl-blocks-transit', args, {
    ...details,
    severity: decision === 'blocked' ? 'error' : 'warning',
  });
  const hasPartialReturn = decision === 'partial' && leg === 'reply';
  const summary = `${subnet.id} ${direction}: ${decision === 'blocked' ? 'denied' : 'partly allowed'}`;
  return {
    summary,
    findings: [rawFinding],
    tables,
    ...(hasPartialReturn && { replyPorts: collectTrafficPorts(possiblyAllowed) }),
  };
}

/** Checks the route table of the attachment's `subnet`, which routes the last hop and can redirect it to a firewall. */
function checkDeliveryRoutes(endpointFlow: Flow, subnet: Subnet): Hop[] {
  const flow = toAttachmentSubnetFlow(endpointFlow, subnet);
  const condition = `${subnet.id} has a route to ${flow.source.label}`;
  const table = getSubnetRouteTable(flow.network, subnet);
  if (isMissing(table)) return [createMissingFactHop('route-unknown', condition, table, locateResource(subnet))];
  if (isLocallyRouted(flow, table)) return [];
  const clauses = buildRouteClauses(flow.network, table.routes, (route) => getReturnRouteAction(flow, route));
  const filterResult = evaluateFilter(clauses, flow.source, flow.ports.request);
  if (filterResult.decision === 'open') return [];
  if (filterResult.decision === 'undecided') {
    return [createUndecidedHop(flow, filterResult, 'route-unknown', condition, (rule) => locateResource(table, rule))];
  }
  const route = filterResult.deniedBy.at(-1);
  const destination = flow.source.label;
  const args = {
    table: table.id,
    caller: subnet.id,
    destination,
    route: route && describeRoute(route),
    isOtherVpc: false,
  };
  const fix = createManualFix(`Route ${destination} to local in ${table.id}.`);
  const severity = route?.state === 'blackhole' ? 'error' : 'undecided';
  const rawFinding = outboundFindings.create('no-route-from-source', args, {
    ...locateResource(table, route),
    fix,
    severity,
  });
  return [{ summary: `no route from ${subnet.id}`, findings: [rawFinding] }];
}

/** Downgrades errors and warnings to `undecided` and appends `reason`. Used when the traffic may take another path. */
export function markCrossingUncertain({ routes, acls }: CrossingHops, reason: string): CrossingHops {
  const downgradeFinding = (rawFinding: RawFinding): RawFinding =>
    rawFinding.severity === 'error' || rawFinding.severity === 'warning'
      ? { ...rawFinding, severity: 'undecided', message: `${rawFinding.message} ${reason}` }
      : rawFinding;
  const downgradeHop = ({ replyPorts: _, ...hop }: Hop): Hop => ({
    ...hop,
    findings: hop.findings.map(downgradeFinding),
  });
  return { routes: routes.map(downgradeHop), acls: acls.map(downgradeHop) };
}

export function joinCrossings(crossings: CrossingHops[]): CrossingHops {
  return { routes: crossings.flatMap(({ routes }) => routes), acls: crossings.flatMap(({ acls }) => acls) };
}

/** Checks the path from the transit gateway to `flow.target`. */
export function checkTransitArrival(flow: Flow, attachment: TransitAttachment, leg: FlowLeg): CrossingHops {
  const { network, target, source } = flow;
  const condition = `${attachment.id} delivers the ${leg}`;
  const subnetIds = listArrivalSubnetIds(network, attachment, target, source.instanceRef?.binding);
  if (isMissing(subnetIds))
    return createRouteCrossing(createMissingFactHop('route-unknown', condition, subnetIds, locateResource(attachment)));
  const checkSubnet = (id: ResourceId): CrossingHops => {
    if (id === getKnownValue(target.subnet)?.id) return createRouteCrossing();
    const subnet = lookUpResource(network.subnets, id);
    if (isMissing(subnet))
      return createRouteCrossing(createMissingFactHop('route-unknown', condition, subnet, locateResource(attachment)));
    return { routes: checkDeliveryRoutes(flow, subnet), acls: [checkAttachmentAcl(flow, attachment, subnet, leg)] };
  };
  const crossings = subnetIds.map(checkSubnet);
  const isBlocked = ({ routes, acls }: CrossingHops): boolean =>
    [...routes, ...acls].some(({ findings }) => findings.some(({ severity }) => severity === 'error'));
  const joinedCrossing = joinCrossings(crossings);
  if (crossings.length === 1 || crossings.every(isBlocked)) return joinedCrossing;
  return markCrossingUncertain(
    joinedCrossing,
    `The transit gateway may deliver through another subnet of ${attachment.id}.`,
  );
}
