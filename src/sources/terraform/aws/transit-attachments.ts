import { createMissingFact, type Fact, getKnownValue, isMissing } from '../../../model/fact.ts';
import type { ResourceId } from '../../../model/network.ts';
import type { TransitAttachment } from '../../../model/vpc-links.ts';
import { Unknown } from '../../../parsers/hcl/values/value.ts';
import type { TransitDefaults } from '../../aws/index.ts';
import type { ResourceInstance } from '../configuration.ts';
import { listSetElements, toBooleanFact, toResourceHeader, toStringFact } from './arguments.ts';
import type { NetworkBuilder } from './network-builder.ts';

export const TRANSIT_GATEWAY_TYPE = 'aws_ec2_transit_gateway';
export const VPC_ATTACHMENT_TYPE = `${TRANSIT_GATEWAY_TYPE}_vpc_attachment`;

/** The resource types that create a transit gateway attachment, each with the argument that references the gateway. */
export const TRANSIT_ATTACHMENT_TYPES: [type: string, argument: string, kind: TransitAttachment['kind']][] = [
  [VPC_ATTACHMENT_TYPE, 'transit_gateway_id', 'vpc'],
  ['aws_vpn_connection', 'transit_gateway_id', 'vpn'],
  ['aws_dx_gateway_association', 'associated_gateway_id', 'direct-connect'],
  [`${TRANSIT_GATEWAY_TYPE}_peering_attachment`, 'transit_gateway_id', 'peering'],
  [`${TRANSIT_GATEWAY_TYPE}_peering_attachment`, 'peer_transit_gateway_id', 'peering'],
  [`${TRANSIT_GATEWAY_TYPE}_connect`, 'transit_gateway_id', 'other'],
];

type TablePurpose = keyof TransitDefaults;

export function isTransitOptionEnabled(resource: ResourceInstance, name: string, fallback: boolean): Fact<boolean> {
  const text = toStringFact(resource.get(name));
  return typeof text === 'string' ? text === 'enable' : (text ?? fallback);
}

/** Returns the default route table that `gatewayId` assigns to new attachments, or `null` if it has none. */
function getGatewayDefaultTableId(
  { ids }: NetworkBuilder,
  gatewayId: ResourceId,
  purpose: TablePurpose,
  referrer: ResourceInstance,
): Fact<ResourceId | null> {
  const gateway = ids.findManaged(gatewayId);
  if (!gateway) {
    const id = ids.existing.transitDefaults?.[gatewayId]?.[purpose];
    return id === undefined
      ? ids.requestUnmanaged('transit-gateway', gatewayId, referrer)
      : id && ids.resolve(id, referrer);
  }
  const [overrideResource] = ids.configuration.listResources(`${TRANSIT_GATEWAY_TYPE}_default_route_table_${purpose}`);
  if (overrideResource)
    return createMissingFact(
      `${overrideResource.address} changes a default route table, either before or after attachments are created`,
    );
  const isEnabled = isTransitOptionEnabled(gateway, `default_route_table_${purpose}`, true);
  return isEnabled === true ? ids.getDefaultTransitTableId(gatewayId) : isEnabled || null;
}

function listAccepters(builder: NetworkBuilder, { address }: ResourceInstance): ResourceInstance[] {
  const links = builder.listPresentLinks(
    address,
    `${VPC_ATTACHMENT_TYPE}_accepter`,
    'transit_gateway_attachment_id',
    'route',
  );
  return links.flatMap(({ resource, uncertainty }) => (uncertainty ? [] : resource));
}

/**
 * Returns the gateway's default route table for attachment `resource`, or `null` if the attachment opts out. For a
 * cross-account attachment, only the accepter can opt out.
 */
export function getAttachmentDefaultTableId(
  builder: NetworkBuilder,
  resource: ResourceInstance,
  gatewayId: ResourceId,
  purpose: TablePurpose,
): Fact<ResourceId | null> {
  const [controllingResource = resource] = listAccepters(builder, resource);
  const usesDefaultTable =
    toBooleanFact(controllingResource.get(`transit_gateway_default_route_table_${purpose}`)) ?? true;
  const tableId = usesDefaultTable && getGatewayDefaultTableId(builder, gatewayId, purpose, resource);
  return tableId && isMissing(usesDefaultTable) ? usesDefaultTable : tableId || null;
}

function isSameProvider(left: ResourceInstance, right: ResourceInstance): boolean {
  const [leftProvider, rightProvider] = [left.getProvider(), right.getProvider()];
  if (leftProvider instanceof Unknown || rightProvider instanceof Unknown) return false;
  return leftProvider.name === rightProvider.name && leftProvider.block === rightProvider.block;
}

function predictAttachmentState(
  builder: NetworkBuilder,
  resource: ResourceInstance,
  gatewayId: ResourceId,
): Fact<string> {
  const gateway = builder.ids.findManaged(gatewayId);
  const isAccepted = gateway
    ? isSameProvider(gateway, resource) ||
      isTransitOptionEnabled(gateway, 'auto_accept_shared_attachments', false) === true
    : // Only the owner of a transit gateway can list its route tables.
      Object.values(builder.ids.existing.network.transitRouteTables.items).some(
        (table) => table.gatewayId === gatewayId,
      );
  const isAutoAccepted =
    resource.type === 'aws_vpn_connection' || (isAccepted && resource.type === VPC_ATTACHMENT_TYPE);
  if (isAutoAccepted || listAccepters(builder, resource).length > 0) return 'available';
  return createMissingFact(`${resource.address} may require acceptance, and this configuration has no accepter for it`);
}

export function findAssociatedTransitTableId(builder: NetworkBuilder, id: ResourceId): Fact<ResourceId> | undefined {
  const links = builder.listPresentLinks(
    id,
    `${TRANSIT_GATEWAY_TYPE}_route_table_association`,
    'transit_gateway_attachment_id',
    'route',
  );
  return builder.resolveUniqueLink(links, (association) =>
    builder.resolveRequiredId(association, 'transit_gateway_route_table_id'),
  );
}

export function buildTransitAttachment(
  builder: NetworkBuilder,
  resource: ResourceInstance,
  gatewayId: ResourceId,
  kind: TransitAttachment['kind'],
): TransitAttachment {
  const { ids } = builder;
  const { address } = resource;
  const subnetIds = listSetElements(resource.get('subnet_ids')).map((value) => ids.resolve(value, resource));
  const externalAssociationReason = ids.findManaged(gatewayId)
    ? null
    : createMissingFact(`the owner of ${gatewayId} may associate ${address} with a route table`);
  return {
    ...toResourceHeader(resource),
    gatewayId,
    kind,
    vpcId: kind === 'vpc' ? builder.resolveRequiredId(resource, 'vpc_id') : null,
    state: predictAttachmentState(builder, resource, gatewayId),
    subnetIds: subnetIds.find(isMissing) ?? subnetIds.flatMap((id) => getKnownValue(id) ?? []),
    routeTableId:
      findAssociatedTransitTableId(builder, address) ??
      builder.findMutatorUncertainty('links', address) ??
      getAttachmentDefaultTableId(builder, resource, gatewayId, 'association') ??
      externalAssociationReason,
    // AWS enables this by default on an attachment, but not on a transit gateway.
    supportsSecurityGroupReferences:
      kind === 'vpc' && isTransitOptionEnabled(resource, 'security_group_referencing_support', true),
    applianceMode: kind === 'vpc' && isTransitOptionEnabled(resource, 'appliance_mode_support', false),
    propagatesIpv6: kind === 'vpc' && isTransitOptionEnabled(resource, 'ipv6_support', false),
  };
}
