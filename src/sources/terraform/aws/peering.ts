import { createMissingFact, type Fact, getKnownValue, isMissing } from '../../../model/fact.ts';
import type { ResourceId } from '../../../model/network.ts';
import type { Peering, PeeringSide } from '../../../model/vpc-links.ts';
import type { ResourceInstance } from '../configuration.ts';
import { isArgumentSet, toBooleanFact, toResourceHeader, toStringFact } from './arguments.ts';
import type { NetworkBuilder } from './network-builder.ts';
import { getResourceRegion } from './provider-scope.ts';
import { listVpcCidrs } from './vpc.ts';

const PEERING_TYPE = 'aws_vpc_peering_connection';
const PENDING_STATE = 'pending-acceptance';

/** Checks whether peering connection `id` is accepted, which requires `auto_accept` on it or on its accepter. */
function isPeeringAccepted(builder: NetworkBuilder, id: ResourceId, requesters: ResourceInstance[]): Fact<boolean> {
  const accepters = builder.listPresentLinks(id, `${PEERING_TYPE}_accepter`, 'vpc_peering_connection_id', 'route');
  const autoAcceptFlags = [
    ...requesters.map((resource) => toBooleanFact(resource.get('auto_accept'))),
    ...accepters.map(({ resource, uncertainty }) => {
      const autoAccept = toBooleanFact(resource.get('auto_accept'));
      return autoAccept && (uncertainty ?? autoAccept);
    }),
  ];
  return (
    autoAcceptFlags.includes(true) ||
    (autoAcceptFlags.find(isMissing) ?? builder.findMutatorUncertainty('links', id) ?? false)
  );
}

function predictPeeringState(
  builder: NetworkBuilder,
  resource: ResourceInstance,
  peerVpcId: Fact<ResourceId>,
): Fact<string> {
  if (resource.getAttribute('accept_status') === 'active') return 'active';
  const isAccepted = isPeeringAccepted(builder, resource.address, [resource]);
  if (isAccepted) return isAccepted === true ? 'active' : isAccepted;
  const isRemote = ['peer_owner_id', 'peer_region'].some((name) => isArgumentSet(resource.get(name)));
  return isRemote && !builder.ids.findManaged(peerVpcId)
    ? createMissingFact(
        `${resource.address} must be accepted by the owner of the peer VPC, possibly outside this configuration`,
      )
    : PENDING_STATE;
}

function buildManagedPeering(builder: NetworkBuilder, resource: ResourceInstance): Peering {
  const buildSide = (argument: string, region: PeeringSide['region']): PeeringSide => {
    const vpcId = builder.resolveRequiredId(resource, argument);
    return { vpcId, cidrs: listVpcCidrs(builder, vpcId, resource), region };
  };
  const region = getResourceRegion(resource);
  const peer = buildSide('peer_vpc_id', toStringFact(resource.get('peer_region')) || region);
  return {
    ...toResourceHeader(resource),
    state: predictPeeringState(builder, resource, peer.vpcId),
    sides: [buildSide('vpc_id', region), peer],
  };
}

function buildExistingPeering(builder: NetworkBuilder, existingPeering: Peering, referrer: ResourceInstance): Peering {
  const resolveSide = (side: PeeringSide): PeeringSide => {
    const vpcId = builder.ids.canonicalize(side.vpcId, referrer);
    return { ...side, vpcId, cidrs: getKnownValue(side.cidrs) ?? listVpcCidrs(builder, vpcId, referrer) };
  };
  const isAccepted = existingPeering.state === PENDING_STATE && isPeeringAccepted(builder, existingPeering.id, []);
  const state = isAccepted === true ? 'active' : isAccepted || existingPeering.state;
  return {
    ...existingPeering,
    location: referrer.location,
    state,
    sides: [resolveSide(existingPeering.sides[0]), resolveSide(existingPeering.sides[1])],
  };
}

export function includePeering(builder: NetworkBuilder, id: ResourceId, referrer: ResourceInstance): void {
  const { ids, network } = builder;
  const resource = ids.findManaged(id);
  const existingPeering = ids.existing.network.peerings.items[id];
  if (resource?.type === PEERING_TYPE) {
    if (builder.isPresent(resource, 'route'))
      builder.include(network.peerings, id, () => buildManagedPeering(builder, resource));
  } else if (existingPeering)
    builder.include(network.peerings, id, () => buildExistingPeering(builder, existingPeering, referrer));
  else network.peerings.missingReason = ids.requestUnmanaged('peering', id, referrer);
}

/** Adds all peering connections of `vpcId`, even those that no route targets, because a fix may route to one. */
export function includeVpcPeerings(builder: NetworkBuilder, vpcId: ResourceId): void {
  for (const { resource, uncertainty } of ['vpc_id', 'peer_vpc_id'].flatMap((argument) =>
    builder.links.listLinks(vpcId, PEERING_TYPE, argument),
  )) {
    if (uncertainty) builder.network.peerings.missingReason ??= uncertainty;
    else includePeering(builder, resource.address, resource);
  }
}
