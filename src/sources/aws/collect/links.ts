import { createMissingFact, getKnownValue } from '../../../model/fact.ts';
import type { Network, ResourceId } from '../../../model/network.ts';
import { listDistinct } from '../../../util/collections.ts';
import { buildFilter } from '../api/filters.ts';
import { normalizeResponses } from '../normalize/index.ts';
import type { AwsSession } from '../session.ts';
import { Ec2Collector } from './collector.ts';

/** Selects the peering connections and transit gateways that may connect VPCs in one region. */
export interface LinksQuery {
  region: string;
  vpcIds: ResourceId[];
  includePeerings: boolean;
  /** The transit gateways that routes reference, or `attached` for all those that the VPCs are attached to. */
  gateways: ResourceId[] | 'attached';
  /** True if only the IP address of the remote end is known, so that it may be behind any attachment. */
  includeAllAttachments: boolean;
}

/** The default quota of route tables per transit gateway. Each table needs one call. */
const MAX_SEARCHED_TABLES = 20;

/** Reads the peering connections and transit gateways of `query.vpcIds`, with the subnets of the attachments. */
export async function readLinks(session: AwsSession, query: LinksQuery): Promise<Network> {
  const { region, vpcIds, gateways } = query;
  const collector = new Ec2Collector((operation, input) => session.call(region, operation, input));
  const { responses } = collector;

  const readPeerings = (): Promise<unknown> =>
    Promise.all([
      collector.list('DescribeVpcPeeringConnections', 'requester-vpc-info.vpc-id', vpcIds),
      collector.list('DescribeVpcPeeringConnections', 'accepter-vpc-info.vpc-id', vpcIds),
    ]);

  async function listAttachedGatewayIds(): Promise<ResourceId[]> {
    const response = await collector.read('DescribeTransitGatewayAttachments', buildFilter('resource-id', vpcIds));
    const attachments = response?.TransitGatewayAttachments ?? [];
    return listDistinct(attachments.map((attachment) => attachment.TransitGatewayId));
  }

  async function readTransit(): Promise<void> {
    const gatewayIds = gateways === 'attached' ? await listAttachedGatewayIds() : gateways;
    if (gatewayIds.length === 0) return;
    await collector.readTransitGateways(gatewayIds);
    const allAttachments = Object.values(normalizeResponses(responses).transitAttachments.items);
    const vpcAttachments = allAttachments.filter(({ vpcId }) => vpcIds.some((id) => id === vpcId));
    const relevantAttachments = query.includeAllAttachments ? [...vpcAttachments, ...allAttachments] : vpcAttachments;
    const tableIds = listDistinct(
      relevantAttachments.map(({ routeTableId }) => getKnownValue(routeTableId) ?? undefined),
    );
    const subnetIds = vpcAttachments.flatMap((attachment) => getKnownValue(attachment.subnetIds) ?? []);
    await Promise.all([
      collector.readTransitRoutes(tableIds.slice(0, MAX_SEARCHED_TABLES)),
      subnetIds.length > 0 && collector.readVpcs({ vpcIds, subnetIds, securityGroupIds: [] }),
    ]);
  }

  await Promise.all([
    collector.list('DescribeVpcs', 'vpc-id', vpcIds),
    query.includePeerings && readPeerings(),
    readTransit(),
  ]);
  const network = normalizeResponses(responses);
  // In a VPC that is shared with this account, a route can reference a gateway that is visible only to the owner.
  const invisibleGatewayId =
    gateways === 'attached' ? undefined : gateways.find((id) => !network.transitGateways.items[id]);
  const hasAttachment = Object.values(network.transitAttachments.items).some(
    ({ gatewayId }) => gatewayId === invisibleGatewayId,
  );
  if (invisibleGatewayId && !hasAttachment)
    network.transitAttachments.missingReason ??= createMissingFact(
      `${invisibleGatewayId} is not visible to this account`,
    );
  return network;
}
