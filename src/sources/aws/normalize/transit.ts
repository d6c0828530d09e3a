import type * as ec2 from '@aws-sdk/client-ec2';
import { createMissingFact, type Fact, isMissing } from '../../../model/fact.ts';
import type { Network, ResourceId, ResourceTable } from '../../../model/network.ts';
import type { TransitAttachment, TransitGateway, Vpc } from '../../../model/vpc-links.ts';
import { indexResponseItems } from './lists.ts';
import {
  type Ec2Responses,
  type ResponseIndex,
  toEnumFact,
  toFieldFact,
  toResource,
  toResourceTable,
} from './responses.ts';
import { normalizeTransitRouteTables } from './transit-routes.ts';

const ATTACHMENT_KINDS = new Map<string | undefined, TransitAttachment['kind']>([
  ['vpc', 'vpc'],
  ['vpn', 'vpn'],
  ['vpn-concentrator', 'vpn'],
  ['direct-connect-gateway', 'direct-connect'],
  ['peering', 'peering'],
  ['tgw-peering', 'peering'],
]);

export function normalizeTransitResources(
  responses: Ec2Responses,
  vpcs: ResourceTable<Vpc>,
): Pick<Network, 'transitGateways' | 'transitAttachments' | 'transitRouteTables'> {
  const attachments = indexResponseItems(responses, 'DescribeTransitGatewayAttachments');
  const vpcAttachments = indexResponseItems(responses, 'DescribeTransitGatewayVpcAttachments');
  const items = new Map<ResourceId, unknown>([...attachments.items, ...vpcAttachments.items]);
  const transitAttachments = toResourceTable({ items, missingReason: attachments.missingReason }, (_, id) =>
    toTransitAttachment(id, attachments, vpcAttachments),
  );
  return {
    transitGateways: normalizeTransitGateways(responses),
    transitAttachments,
    transitRouteTables: normalizeTransitRouteTables(responses, { vpcs, transitAttachments }),
  };
}

/**
 * Parses an enable/disable option. An absent `value` means that the response predates it, so `defaultValue` applies.
 */
function isEnabled(value: string | undefined, defaultValue: boolean, description: string): Fact<boolean> {
  if (value === undefined) return defaultValue;
  const setting = toEnumFact(value, ['enable', 'disable'], description);
  return isMissing(setting) ? setting : setting === 'enable';
}

function normalizeTransitGateways(responses: Ec2Responses): ResourceTable<TransitGateway> {
  const index = indexResponseItems(responses, 'DescribeTransitGateways');
  return toResourceTable(index, (raw, id) => ({
    ...toResource(id, raw),
    supportsSecurityGroupReferences: isEnabled(
      raw.Options?.SecurityGroupReferencingSupport,
      false,
      `security group referencing on ${id}`,
    ),
  }));
}

function getAssociatedTableId(id: ResourceId, raw: ec2.TransitGatewayAttachment): Fact<ResourceId | null> {
  const { State = 'disassociated', TransitGatewayRouteTableId } = raw.Association ?? {};
  if (State === 'associated') return toFieldFact(TransitGatewayRouteTableId, `the route table of ${id}`);
  if (State !== 'disassociated')
    return createMissingFact(`the route table association of ${id} is in the state "${State}"`);
  const isShared = raw.TransitGatewayOwnerId !== raw.ResourceOwnerId;
  return isShared
    ? createMissingFact(`only the owner of ${raw.TransitGatewayId} can see which route table ${id} uses`)
    : null;
}

/**
 * Combines `attachments`, which has all types and their associations, with `vpcAttachments`, which has subnets and
 * options.
 */
function toTransitAttachment(
  id: ResourceId,
  attachments: ResponseIndex<ec2.TransitGatewayAttachment>,
  vpcAttachments: ResponseIndex<ec2.TransitGatewayVpcAttachment>,
): TransitAttachment {
  const raw = attachments.items.get(id);
  const vpcAttachment = vpcAttachments.items.get(id);
  const kind = vpcAttachment ? 'vpc' : (ATTACHMENT_KINDS.get(raw?.ResourceType) ?? 'other');
  const commonFields = {
    ...toResource(id, { ...vpcAttachment, ...raw, OwnerId: raw?.ResourceOwnerId ?? vpcAttachment?.VpcOwnerId }),
    kind,
    gatewayId: toFieldFact((raw ?? vpcAttachment)?.TransitGatewayId, `the gateway of ${id}`),
    state: toFieldFact((raw ?? vpcAttachment)?.State, `the state of ${id}`),
    routeTableId: raw
      ? getAssociatedTableId(id, raw)
      : (attachments.missingReason ?? createMissingFact(`AWS did not return the route table of ${id}`)),
  };
  if (kind !== 'vpc') return { ...commonFields, vpcId: null, subnetIds: [], supportsSecurityGroupReferences: false };
  const missingReason =
    vpcAttachments.missingReason ?? createMissingFact(`AWS did not return the subnets and options of ${id}`);
  const readOption = (name: keyof ec2.TransitGatewayVpcAttachmentOptions, defaultValue: boolean): Fact<boolean> =>
    vpcAttachment ? isEnabled(vpcAttachment.Options?.[name], defaultValue, `${name} of ${id}`) : missingReason;
  return {
    ...commonFields,
    vpcId: toFieldFact(vpcAttachment?.VpcId ?? raw?.ResourceId, `the VPC of ${id}`),
    subnetIds: vpcAttachment?.SubnetIds ?? missingReason,
    supportsSecurityGroupReferences: readOption('SecurityGroupReferencingSupport', true),
    applianceMode: readOption('ApplianceModeSupport', false),
    propagatesIpv6: readOption('Ipv6Support', false),
  };
}
