import { createManualFix } from '../../engine/finding.ts';
import {
  findAttachmentSubnet,
  findTransitAttachment,
  isAttachmentActive,
} from '../../engine/reachability/attachments.ts';
import { toFlowEndpoint } from '../../engine/reachability/caller.ts';
import type { Flow } from '../../engine/reachability/flow.ts';
import { listSortedById } from '../../engine/reachability/indexes.ts';
import { isOnPremises } from '../../engine/reachability/transit-routing.ts';
import { createMissingFact, getKnownValue, isMissing } from '../../model/fact.ts';
import type { ResourceId } from '../../model/network.ts';
import type { TransitAttachment } from '../../model/vpc-links.ts';
import { createMissingFactHop, type Hop, locateResource } from './hop.ts';
import { checkPeering } from './peering.ts';
import { transitFindings } from './transit-findings.ts';
import { buildAttachmentSubnetFix } from './transit-fix.ts';
import {
  type CrossingHops,
  checkAttachmentAcl,
  checkTransitArrival,
  createRouteCrossing,
  joinCrossings,
  markCrossingUncertain,
} from './transit-subnets.ts';
import { buildNotAttachedHop, checkTransitRouting, createUnknownTransitHop, type TransitLeg } from './transit-table.ts';

function checkAttachmentState(transit: TransitLeg, attachment: TransitAttachment): Hop[] {
  const isActive = isAttachmentActive(attachment);
  if (isActive === true) return [];
  if (isMissing(isActive)) return [createUnknownTransitHop(transit, isActive, attachment)];
  const { id } = attachment;
  const state = String(attachment.state);
  const fixByState: Record<string, string> = {
    pendingAcceptance: `Have the owner of ${transit.gatewayId} accept ${id}.`,
    pending: `Wait for ${id}.`,
  };
  const fix = createManualFix(fixByState[state] ?? `Replace ${id} with a new attachment.`);
  const rawFinding = transitFindings.create(
    'transit-attachment-down',
    { attachment: id, state },
    { ...locateResource(attachment), fix },
  );
  return [{ summary: `${id} is ${state}`, findings: [rawFinding] }];
}

/**
 * Checks the path from `flow.target` to the gateway, which requires an attachment subnet in the same Availability Zone.
 */
function checkDeparture(transit: TransitLeg, attachment: TransitAttachment): CrossingHops {
  const { flow, leg } = transit;
  const { nic, subnet: senderSubnet } = flow.target;
  const subnet = findAttachmentSubnet(flow.network, attachment, flow.target);
  if (isMissing(subnet)) return createRouteCrossing(createUnknownTransitHop(transit, subnet, attachment));
  if (subnet) return { routes: [], acls: [checkAttachmentAcl(flow, attachment, subnet, leg)] };
  if (isMissing(senderSubnet)) return createRouteCrossing(createUnknownTransitHop(transit, senderSubnet, attachment));
  const zone = String(senderSubnet.zone);
  const args = { attachment: attachment.id, zone, sender: nic.instanceId ?? nic.id, isReturnTraffic: leg === 'reply' };
  const rawFinding = transitFindings.create('transit-zone-unserved', args, {
    ...locateResource(attachment),
    fix: buildAttachmentSubnetFix(flow, attachment, senderSubnet),
  });
  return {
    routes: [{ summary: `${attachment.id} has no subnet in ${zone}`, findings: [rawFinding] }],
    acls: [checkAttachmentAcl(flow, attachment, senderSubnet, leg)],
  };
}

/**
 * Checks the request from a caller outside the modeled network, assuming that it enters through `entry`, the attachment
 * that its return traffic uses.
 */
function checkExternalRequest(
  reply: TransitLeg,
  entry: TransitAttachment,
  egressAttachment: TransitAttachment,
): CrossingHops {
  const { flow, gatewayId } = reply;
  const request: TransitLeg = {
    ...reply,
    leg: 'request',
    receiver: toFlowEndpoint(flow.target, flow.kind, true),
    egressAttachment,
  };
  const requestCrossing = createRouteCrossing(...checkTransitRouting(request, entry).hops);
  const { transitAttachments } = flow.network;
  const otherAttachments = listSortedById(transitAttachments).filter(
    (attachment) =>
      attachment !== entry &&
      attachment.kind !== 'vpc' &&
      getKnownValue(attachment.gatewayId) === gatewayId &&
      isAttachmentActive(attachment) !== false,
  );
  const isDefinite = entry.kind === 'vpc' || (otherAttachments.length === 0 && !transitAttachments.missingReason);
  return isDefinite
    ? requestCrossing
    : markCrossingUncertain(requestCrossing, `The connection may enter through an attachment other than ${entry.id}.`);
}

function findSoleOnPremisesAttachment({ network }: Flow, gatewayId: ResourceId): TransitAttachment | undefined {
  const attachments = listSortedById(network.transitAttachments).filter(
    (attachment) =>
      attachment.gatewayId === gatewayId && isOnPremises(attachment) && isAttachmentActive(attachment) === true,
  );
  return attachments.length === 1 ? attachments[0] : undefined;
}

/**
 * Checks the traffic that `flow.target` sends to the other network. `remoteFlow` is the flow at the receiving instance,
 * if there is one.
 */
function checkLegCrossing(flow: Flow, remoteFlow: Flow | undefined): CrossingHops {
  const link = getKnownValue(flow.link);
  if (link?.kind !== 'transit-gateway') return createRouteCrossing(...checkPeering(flow));
  const { network, source: receiver, target } = flow;
  const remoteSide = remoteFlow && findTransitAttachment(network, link.id, remoteFlow.target);
  const egressAttachment = remoteFlow
    ? (getKnownValue(remoteSide) ?? undefined)
    : findSoleOnPremisesAttachment(flow, link.id);
  const transit: TransitLeg = {
    flow,
    gatewayId: link.id,
    leg: flow.isOutbound ? 'request' : 'reply',
    receiver,
    egressAttachment,
  };
  const localAttachment = findTransitAttachment(network, link.id, target);
  if (isMissing(localAttachment)) return createRouteCrossing(createUnknownTransitHop(transit, localAttachment));
  if (!localAttachment) return createRouteCrossing(buildNotAttachedHop(transit, target.nic.vpcId));

  const departureCrossing = checkDeparture(transit, localAttachment);
  const { hops, exit } = checkTransitRouting(transit, localAttachment);
  const crossings = [
    createRouteCrossing(...checkAttachmentState(transit, localAttachment)),
    departureCrossing,
    createRouteCrossing(...hops),
  ];
  if (!remoteFlow) {
    const entry = exit ?? egressAttachment;
    return joinCrossings([
      ...crossings,
      entry ? checkExternalRequest(transit, entry, localAttachment) : createRouteCrossing(),
      checkTransitArrival(flow, localAttachment, 'request'),
    ]);
  }
  if (isMissing(remoteSide))
    return joinCrossings([...crossings, createRouteCrossing(createUnknownTransitHop(transit, remoteSide))]);
  if (!egressAttachment || exit) return joinCrossings(crossings);
  return joinCrossings([
    ...crossings,
    createRouteCrossing(...checkAttachmentState(transit, egressAttachment)),
    checkTransitArrival(remoteFlow, egressAttachment, transit.leg),
  ]);
}

function checkAsymmetry(request: Flow, reply: Flow): Hop[] {
  const [requestLinkId, replyLinkId] = [getKnownValue(request.link)?.id, getKnownValue(reply.link)?.id];
  const linkId = requestLinkId ?? replyLinkId;
  if (request.kind === 'ipv6' && linkId && (request.link === null || reply.link === null)) {
    const missingReason = createMissingFact(`one direction uses ${linkId} and the other uses the internet`);
    return [
      createMissingFactHop('route-unknown', 'return traffic reaches the source', missingReason, { resource: linkId }),
    ];
  }
  if (!requestLinkId || !replyLinkId || requestLinkId === replyLinkId) return [];
  return [
    {
      summary: `return traffic through ${replyLinkId}`,
      findings: [transitFindings.create('route-asymmetric', { requestLinkId, replyLinkId }, { resource: replyLinkId })],
    },
  ];
}

/** Checks the peering connections and transit gateways between the source and target subnets, in both directions. */
export function checkCrossing(flow: Flow): CrossingHops {
  const caller = getKnownValue(flow.outboundFlow);
  if (!caller) return checkLegCrossing(flow, undefined);
  return joinCrossings([
    checkLegCrossing(caller, flow),
    checkLegCrossing(flow, caller),
    createRouteCrossing(...checkAsymmetry(caller, flow)),
  ]);
}
