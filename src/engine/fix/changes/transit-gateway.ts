import { formatCidr } from '../../../model/address.ts';
import type { ApiCall } from '../../../model/api-call.ts';
import { getKnownValue } from '../../../model/fact.ts';
import { lookUpResource } from '../../../model/network.ts';
import { createHclList, type HclAttributeValues } from '../hcl.ts';
import { formatHclComment, isAwsId, type TerraformWriter } from '../terraform-writer.ts';
import type { ChangeDefinition, ChangeOfKind } from './definition.ts';
import { isRouteTo, updateItem, upsertRoute } from './network-updates.ts';

type TransitRouteChange = ChangeOfKind<'add-transit-route' | 'replace-transit-route'>;
type AssociationChange = ChangeOfKind<'associate-transit-table'>;

function buildReferences(change: TransitRouteChange | AssociationChange, writer: TerraformWriter): HclAttributeValues {
  return {
    transit_gateway_attachment_id: writer.formatReference(change.attachmentId, 'attachment_id'),
    transit_gateway_route_table_id: writer.formatReference(change.transitTableId, 'transit_route_table_id'),
  };
}

function buildRouteCall(
  verb: string,
  { transitTableId, cidr }: TransitRouteChange,
  target: ApiCall['input'] = {},
): ApiCall {
  return {
    operation: `${verb}TransitGatewayRoute`,
    input: { TransitGatewayRouteTableId: transitTableId, DestinationCidrBlock: cidr, ...target },
  };
}

function buildAssociationInput({ transitTableId, attachmentId }: AssociationChange): ApiCall['input'] {
  return { TransitGatewayRouteTableId: transitTableId, TransitGatewayAttachmentId: attachmentId };
}

function buildSubnetCall(
  field: 'AddSubnetIds' | 'RemoveSubnetIds',
  { attachmentId, subnetId }: ChangeOfKind<'add-attachment-subnet'>,
): ApiCall {
  return {
    operation: 'ModifyTransitGatewayVpcAttachment',
    input: { TransitGatewayAttachmentId: attachmentId, [field]: [subnetId] },
  };
}

const transitRoute: ChangeDefinition<TransitRouteChange['kind']> = {
  getResourceId: ({ transitTableId }) => transitTableId,
  simulate: (network, change) =>
    updateItem(network, 'transitRouteTables', change.transitTableId, ({ routes }) => ({
      routes: upsertRoute(routes, change, { attachmentId: change.attachmentId }),
    })),
  formatHcl(change, writer): string {
    const { kind, cidr } = change;
    const text = writer.formatResource('aws_ec2_transit_gateway_route', `ssh_to_${formatCidr(cidr)}`, {
      destination_cidr_block: cidr,
      ...buildReferences(change, writer),
    });
    return kind === 'add-transit-route'
      ? text
      : `${formatHclComment(`Replaces the existing route to ${cidr}:`)}\n${text}`;
  },
};

export const addTransitRoute: ChangeDefinition<'add-transit-route'> = {
  ...transitRoute,
  listCalls: (change) => [buildRouteCall('Create', change, { TransitGatewayAttachmentId: change.attachmentId })],
  listUndoCalls: (change) => [buildRouteCall('Delete', change)],
};

export const replaceTransitRoute: ChangeDefinition<'replace-transit-route'> = {
  ...transitRoute,
  listCalls: (change) => [buildRouteCall('Replace', change, { TransitGatewayAttachmentId: change.attachmentId })],
  listUndoCalls(change, { network }): ApiCall[] | undefined {
    const routes = getKnownValue(lookUpResource(network.transitRouteTables, change.transitTableId))?.routes;
    const attachmentId = getKnownValue(routes?.find((route) => isRouteTo(route, change.cidr))?.attachmentId);
    if (attachmentId === null) return [buildRouteCall('Replace', change, { Blackhole: true })];
    return attachmentId && isAwsId(attachmentId)
      ? [buildRouteCall('Replace', change, { TransitGatewayAttachmentId: attachmentId })]
      : undefined;
  },
};

export const associateTransitTable: ChangeDefinition<'associate-transit-table'> = {
  getResourceId: ({ transitTableId }) => transitTableId,
  simulate: (network, { attachmentId, transitTableId }) =>
    updateItem(network, 'transitAttachments', attachmentId, ({ routeTableId }) => ({
      routeTableId: routeTableId ?? transitTableId,
    })),
  listCalls: (change) => [{ operation: 'AssociateTransitGatewayRouteTable', input: buildAssociationInput(change) }],
  listUndoCalls: (change) => [
    { operation: 'DisassociateTransitGatewayRouteTable', input: buildAssociationInput(change) },
  ],
  formatHcl: (change, writer) =>
    writer.formatResource(
      'aws_ec2_transit_gateway_route_table_association',
      `ssh_${change.attachmentId}`,
      buildReferences(change, writer),
    ),
};

export const addAttachmentSubnet: ChangeDefinition<'add-attachment-subnet'> = {
  getResourceId: ({ attachmentId }) => attachmentId,
  simulate: (network, { attachmentId, retainedIds, subnetId }) =>
    updateItem(network, 'transitAttachments', attachmentId, () => ({ subnetIds: [...retainedIds, subnetId] })),
  listCalls: (change) => [buildSubnetCall('AddSubnetIds', change)],
  listUndoCalls: (change) => [buildSubnetCall('RemoveSubnetIds', change)],
  formatHcl({ retainedIds, subnetId }, writer): string {
    const subnets = [...retainedIds, subnetId].map((id, index) => writer.formatReference(id, `subnet_id_${index + 1}`));
    return writer.formatArgument('subnet_ids', createHclList(subnets));
  },
};
