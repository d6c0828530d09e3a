import type { Filter, Instance, Reservation } from '@aws-sdk/client-ec2';
import { type Fact, isMissing } from '../../../model/fact.ts';
import type { Network, ResourceId } from '../../../model/network.ts';
import { listDistinct } from '../../../util/collections.ts';
import { InputError } from '../../../util/input-error.ts';
import { buildFilterBatches } from '../api/filters.ts';
import { normalizeResponses } from '../normalize/index.ts';
import { getNameTag, listResponseInstances } from '../normalize/responses.ts';
import type { AwsSession } from '../session.ts';
import { Ec2Collector, INCLUDE_RETIRED_IMAGES, LARGE_PAGE, SMALL_PAGE } from './collector.ts';
import { iteratePages, mergePages } from './rate-limit.ts';
import { addTemporaryRules } from './temporary-rules.ts';

export interface RegionQuery {
  filters: Filter[];
  /** Selects the source instance, which is read even if `filters` exclude it. */
  source?: Filter;
  /** Reads peering connections and transit gateways, which may be on the path from a private source. */
  includeLinks: boolean;
  /** Reads AMIs and key pairs, which login attempts need. */
  includeLoginData: boolean;
  onInstances?: (count: number) => void;
}

interface RegionListing {
  network: Network;
  /** The instances that match the filters. */
  instanceIds: ResourceId[];
}

export interface ListedInstance {
  id: ResourceId;
  name?: string;
  state?: string;
  /** The public IP, or else the private IP. */
  address?: string;
}

function requireListing<T>(response: Fact<T>): T {
  if (isMissing(response)) throw new InputError('not-listed', `Cannot list the instances: ${response.missing}.`);
  return response;
}

/** Yields the instances of `region` one page at a time, so that a picker can show the first page immediately. */
export async function* listInstances(session: AwsSession, region: string): AsyncGenerator<ListedInstance[]> {
  for await (const page of iteratePages(session, region, 'DescribeInstances', LARGE_PAGE, true)) {
    yield listResponseInstances(requireListing(page)).map((instance) => ({
      id: instance.InstanceId ?? '',
      name: getNameTag(instance),
      state: instance.State?.Name,
      address: instance.PublicIpAddress ?? instance.PrivateIpAddress ?? instance.Ipv6Address,
    }));
  }
}

/** Reads `region` with a number of calls proportional to pages, not instances. Throws if DescribeInstances fails. */
export async function readRegion(session: AwsSession, region: string, query: RegionQuery): Promise<RegionListing> {
  const collector = new Ec2Collector((operation, input) => mergePages(iteratePages(session, region, operation, input)));
  const { responses } = collector;

  async function readImages(instances: Instance[]): Promise<void> {
    async function* iterateImagePages(): ReturnType<typeof iteratePages<'DescribeImages'>> {
      for (const batch of buildFilterBatches('image-id', listDistinct(instances.map(({ ImageId }) => ImageId)))) {
        yield* iteratePages(session, region, 'DescribeImages', { ...batch, ...INCLUDE_RETIRED_IMAGES });
      }
    }
    responses.DescribeImages = await mergePages(iterateImagePages());
  }

  async function readLinks(): Promise<void> {
    const [attachmentResponse] = await Promise.all([
      collector.read('DescribeTransitGatewayAttachments', LARGE_PAGE),
      collector.read('DescribeVpcPeeringConnections', LARGE_PAGE),
      collector.read('DescribeTransitGateways', LARGE_PAGE),
      collector.read('DescribeTransitGatewayVpcAttachments', LARGE_PAGE),
      collector.read('DescribeTransitGatewayRouteTables', LARGE_PAGE),
    ]);
    const attachments = attachmentResponse?.TransitGatewayAttachments ?? [];
    await collector.readTransitRoutes(attachments.map(({ Association }) => Association?.TransitGatewayRouteTableId));
  }

  const readNetwork = (): Promise<unknown> =>
    Promise.all([
      collector.read('DescribeSecurityGroups', LARGE_PAGE),
      collector.read('DescribeRouteTables', SMALL_PAGE),
      collector.read('DescribeNetworkAcls', LARGE_PAGE),
      collector.read('DescribeSubnets', LARGE_PAGE),
      collector.read('DescribeVpcs', LARGE_PAGE),
      collector.read('DescribeInternetGateways', LARGE_PAGE),
      collector.read('DescribeNatGateways', LARGE_PAGE),
      collector.read('DescribeInstanceStatus', LARGE_PAGE),
      collector.readPublicAccess(),
      query.includeLoginData && collector.read('DescribeKeyPairs', { IncludePublicKey: true }),
      query.includeLinks && readLinks(),
    ]);

  // Most regions of most accounts are empty, so the network is read only after the first instance is found.
  let network: Promise<unknown> | undefined;
  const listReservations = async (Filters: Filter[], onCount?: (count: number) => void): Promise<Reservation[]> => {
    const input = { ...LARGE_PAGE, ...(Filters.length > 0 && { Filters }) };
    const response = await mergePages(iteratePages(session, region, 'DescribeInstances', input, true), (page) => {
      const { length } = listResponseInstances(page);
      onCount?.(length);
      if (length > 0) network ??= readNetwork();
      // Prevent an unhandled rejection: this promise is never awaited if a later page fails.
      network?.catch(() => undefined);
    });
    return requireListing(response).Reservations ?? [];
  };
  const { filters } = query;
  const [matchingReservations, source] = await Promise.all([
    listReservations(filters, query.onInstances),
    query.source && filters.length > 0 ? listReservations([query.source]) : [],
  ]);
  responses.DescribeInstances = { Reservations: [...matchingReservations, ...source] };
  const instances = listResponseInstances({ Reservations: matchingReservations });
  await Promise.all([network, query.includeLoginData && readImages(instances)]);
  const regionNetwork = normalizeResponses(responses);
  await addTemporaryRules(session, region, regionNetwork);
  return {
    network: regionNetwork,
    instanceIds: listDistinct(instances.map(({ InstanceId }) => InstanceId)),
  };
}
