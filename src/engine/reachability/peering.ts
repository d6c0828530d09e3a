import { toAddressSet } from '../../model/address.ts';
import { createMissingFact, type Fact, getKnownValue, isMissing } from '../../model/fact.ts';
import { lookUpResource, type ResourceId } from '../../model/network.ts';
import { hasOverlap, unionRanges } from '../../model/ranges.ts';
import type { Peering } from '../../model/vpc-links.ts';
import type { Flow } from './flow.ts';

const INACTIVE_STATES = /^(initiating-request|pending-acceptance|provisioning|delet(ing|ed)|rejected|failed|expired)$/;

export function isPeeringInactive({ state }: Peering): boolean {
  return !isMissing(state) && INACTIVE_STATES.test(state);
}

/** Checks whether the peering connection directly connects the two sides of the flow. Peering is not transitive. */
export function connectsFlowVpcs({ network, source, target }: Flow, { id, sides }: Peering): Fact<boolean> {
  const remoteVpcId = source.instanceRef?.binding?.nic.vpcId;
  const peeredVpcIds = sides.map(({ vpcId }) => vpcId);
  const expectedVpcIds = remoteVpcId === undefined ? [target.nic.vpcId] : [target.nic.vpcId, remoteVpcId];
  const missingPeeredVpc = peeredVpcIds.find(isMissing);
  if (missingPeeredVpc) return missingPeeredVpc;
  if (expectedVpcIds.some((vpcId) => !isMissing(vpcId) && !peeredVpcIds.includes(vpcId))) return false;
  const missingFlowVpc = expectedVpcIds.find(isMissing);
  if (missingFlowVpc || remoteVpcId !== undefined) return missingFlowVpc ?? true;
  const remoteSide = sides[peeredVpcIds[0] === target.nic.vpcId ? 1 : 0];
  const cidrs =
    getKnownValue(getKnownValue(lookUpResource(network.vpcs, remoteSide.vpcId))?.cidrs) ??
    getKnownValue(remoteSide.cidrs);
  if (cidrs?.length && !hasOverlap(unionRanges(...cidrs.map(toAddressSet)), source.addresses)) return false;
  return createMissingFact(`the network beyond ${id} is not checked`);
}

export function isIntraRegionPeering({ id, sides: [left, right] }: Peering): Fact<boolean> {
  const regions = [left.region, right.region];
  const isHalfKnown = regions.filter((region) => region === undefined).length === 1;
  if (isHalfKnown) return createMissingFact(`it is not known whether ${id} leads to another region`);
  return regions.find(isMissing) ?? left.region === right.region;
}

export function getPeeringAction(flow: Flow, id: ResourceId, activeAction: Fact<'allow'>): Fact<'allow' | 'deny'> {
  const peering = lookUpResource(flow.network.peerings, id);
  if (isMissing(peering)) return peering;
  const isConnected = connectsFlowVpcs(flow, peering);
  if (isConnected === false || isPeeringInactive(peering)) return 'deny';
  if (isMissing(isConnected)) return isConnected;
  const { state } = peering;
  if (isMissing(state)) return state;
  return state === 'active' ? activeAction : createMissingFact(`${id} is in the state "${state}"`);
}

/** Returns the peering connection that `flow` is intended to use, if it is inactive. */
export function findInactivePeering(flow: Flow): Peering | undefined {
  const link = getKnownValue(flow.link);
  const peering = link?.kind === 'peering' ? getKnownValue(lookUpResource(flow.network.peerings, link.id)) : undefined;
  return peering && isPeeringInactive(peering) ? peering : undefined;
}
