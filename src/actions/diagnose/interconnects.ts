import { type AddressSet, countAddresses, toAddressSet } from '../../model/address.ts';
import { getSourceCidr } from '../../model/evidence.ts';
import { getKnownValue, PENDING } from '../../model/fact.ts';
import {
  createEmptyNetwork,
  lookUpResource,
  type Network,
  type NetworkInterface,
  type ResourceId,
  type RouteTarget,
} from '../../model/network.ts';
import { containsRanges, intersectRanges } from '../../model/ranges.ts';
import type { LinksQuery } from '../../sources/aws/index.ts';
import { importLinkCollector } from '../../sources/aws/index.ts';
import { type EvidenceBuilder, isPending } from './evidence-builder.ts';
import { INTERCONNECT_TABLES, mergeNetworks } from './networks.ts';
import type { RunContext } from './run-context.ts';

interface PathEndpoint {
  networkInterface: NetworkInterface;
  region: string;
  /** The other endpoint's IP address or CIDR block, if known. */
  peerAddress?: string;
}

/** Lists the route targets that this endpoint's route table may select for `peerAddress`. */
function listNextHops(network: Network, { networkInterface, peerAddress }: PathEndpoint): RouteTarget[] {
  const subnet = getKnownValue(lookUpResource(network.subnets, networkInterface.subnetId));
  const routes = (subnet && getKnownValue(lookUpResource(network.routeTables, subnet.routeTableId))?.routes) ?? [];
  const peerRange: AddressSet | undefined = peerAddress === undefined ? undefined : toAddressSet(peerAddress);
  const routeRanges = routes.map(({ destination }) => {
    const reference = getKnownValue(destination);
    return reference?.kind === 'cidr' ? toAddressSet(reference.cidr) : undefined;
  });
  const coveringSizes = routeRanges.flatMap((range) =>
    range && peerRange && containsRanges(range, peerRange) ? [countAddresses(range)] : [],
  );
  return routes.flatMap(({ target }, index) => {
    const range = routeRanges[index];
    const isExcluded =
      range &&
      peerRange &&
      (!intersectRanges(range, peerRange).length || coveringSizes.some((size) => size < countAddresses(range)));
    return (!isExcluded && getKnownValue(target)) || [];
  });
}

function listPathEndpoints({ network, target, sourceRegion }: EvidenceBuilder): PathEndpoint[] {
  const { destination, scope } = target;
  const networkInterface = destination && getKnownValue(lookUpResource(network.interfaces, destination.interfaceId));
  if (!networkInterface || !scope || destination.kind === 'public' || target.proxy || target.tunnelType) return [];
  const region = scope.region.value;
  const source = getKnownValue(target.source)?.value;
  const getInterfaceAddress = ({ addresses, ipv6Addresses }: NetworkInterface, index: number): string | undefined =>
    getKnownValue(destination.kind === 'ipv6' ? ipv6Addresses[index] : addresses[index]?.privateIp);
  const [callerInterfaceId] =
    (source?.kind === 'instance' &&
      getKnownValue(lookUpResource(network.instances, source.instanceId))?.interfaceIds) ||
    [];
  const callerInterface = callerInterfaceId && getKnownValue(lookUpResource(network.interfaces, callerInterfaceId));
  if (!callerInterface) return [{ networkInterface, region, peerAddress: getSourceCidr(source) }];
  if (callerInterface.vpcId === networkInterface.vpcId) return [];
  return [
    { networkInterface, region, peerAddress: getInterfaceAddress(callerInterface, 0) },
    {
      networkInterface: callerInterface,
      region: sourceRegion ?? region,
      peerAddress: getInterfaceAddress(networkInterface, destination.addressIndex),
    },
  ];
}

/** Builds one query per region, or none if the path uses no VPC peering connection or transit gateway. */
function buildInterconnectQueries(builder: EvidenceBuilder): LinksQuery[] {
  const endpoints = listPathEndpoints(builder);
  const listNextHopIds = (selectedEndpoints: PathEndpoint[], kind: RouteTarget['kind']): ResourceId[] =>
    selectedEndpoints
      .flatMap((endpoint) => listNextHops(builder.network, endpoint))
      .flatMap((hop) => (hop.kind === kind ? hop.id : []));
  const hasPeeringRoute = listNextHopIds(endpoints, 'peering').length > 0;
  const hasInterconnectRoute = hasPeeringRoute || listNextHopIds(endpoints, 'transit-gateway').length > 0;
  // If neither of two VPCs has a route to the other, the fix depends on what already connects them.
  if (!hasInterconnectRoute && (endpoints.length < 2 || builder.target.destination?.kind !== 'private')) return [];
  return [...new Set(endpoints.map(({ region }) => region))].map((region) => {
    const regionEndpoints = endpoints.filter((endpoint) => endpoint.region === region);
    return {
      region,
      vpcIds: regionEndpoints.flatMap(({ networkInterface }) => getKnownValue(networkInterface.vpcId) ?? []),
      includePeerings: hasPeeringRoute || !hasInterconnectRoute,
      gateways: hasInterconnectRoute ? [...new Set(listNextHopIds(regionEndpoints, 'transit-gateway'))] : 'attached',
      includeAllAttachments: endpoints.length < 2,
    };
  });
}

/**
 * Collects the peering connections and transit gateways between the source and the hop, once the routes of both are
 * known.
 */
export async function collectHopInterconnects({ getAwsSession }: RunContext, builder: EvidenceBuilder): Promise<void> {
  const queries = await builder.waitUntil(({ network, target }) =>
    isPending(target.source) || isPending(network.routeTables.missingReason)
      ? undefined
      : buildInterconnectQueries(builder),
  );
  if (queries.length === 0) return;
  const pendingTables = Object.fromEntries(
    INTERCONNECT_TABLES.map((name) => [name, { items: {}, missingReason: PENDING }]),
  );
  builder.setInterconnects({ ...createEmptyNetwork(), ...pendingTables });
  const [session, { readLinks }] = await Promise.all([getAwsSession(), importLinkCollector()]);
  const networks = await Promise.all(queries.map((query) => readLinks(session, query)));
  builder.setInterconnects(networks.reduce(mergeNetworks));
}
