import { formatCidr } from '../../../model/address.ts';
import type { ApiCall } from '../../../model/api-call.ts';
import { NEW_INTERNET_GATEWAY } from '../../../model/change.ts';
import { getKnownValue } from '../../../model/fact.ts';
import { lookUpResource, type ResourceId, type RouteTargetKind } from '../../../model/network.ts';
import { formatHclBlock } from '../hcl.ts';
import { isIpv6Cidr } from '../protocols.ts';
import { formatHclComment, isAwsId, type TerraformWriter } from '../terraform-writer.ts';
import type { ChangeDefinition, ChangeOfKind } from './definition.ts';
import { NEW_GATEWAY_RESULT } from './internet-gateway.ts';
import { isRouteTo, updateItem, upsertRoute } from './network-updates.ts';

const ROUTE_TARGET_ARGUMENTS: Partial<Record<RouteTargetKind, string>> = {
  'nat-gateway': 'nat_gateway_id',
  'transit-gateway': 'transit_gateway_id',
  peering: 'vpc_peering_connection_id',
};

function formatRouteHcl(change: ChangeOfKind<'add-route' | 'replace-route'>, writer: TerraformWriter): string {
  const { routeTableId, cidr, target } = change;
  const family = isIpv6Cidr(cidr) ? 'ipv6_cidr_block' : 'cidr_block';
  const targetAttribute = {
    [ROUTE_TARGET_ARGUMENTS[target.kind] ?? 'gateway_id']:
      target.id === NEW_INTERNET_GATEWAY
        ? { hcl: `aws_internet_gateway.${writer.generateName('aws_internet_gateway', 'ssh')}.id` }
        : writer.formatReference(target.id, 'gateway_id'),
  };
  const block = formatHclBlock('route', { [family]: cidr, ...targetAttribute });
  const isReplacement = change.kind === 'replace-route';
  if (writer.usesInlineRules)
    return isReplacement
      ? writer.formatEdit(`Replace the route to ${cidr} in`, block)
      : writer.formatNestedBlock('route', block);
  const vpc = writer.implicitVpcAddress;
  if (vpc) {
    const defaultTableAttribute = { default_route_table_id: { hcl: `${vpc}.default_route_table_id` } };
    return writer.formatResource('aws_default_route_table', 'default', defaultTableAttribute, [block]);
  }
  const table = { route_table_id: writer.formatReference(routeTableId, 'route_table_id') };
  const text = writer.formatResource('aws_route', `ssh_to_${formatCidr(cidr)}`, {
    ...table,
    [`destination_${family}`]: cidr,
    ...targetAttribute,
  });
  return isReplacement ? `${formatHclComment(`Replaces the existing route to ${cidr}:`)}\n${text}` : text;
}

/** The API field for a route's target, by the prefix of the target's ID. */
const TARGET_FIELDS = new Map([
  ['igw', 'GatewayId'],
  ['vgw', 'GatewayId'],
  ['eigw', 'EgressOnlyInternetGatewayId'],
  ['nat', 'NatGatewayId'],
  ['tgw', 'TransitGatewayId'],
  ['pcx', 'VpcPeeringConnectionId'],
  ['vpce', 'VpcEndpointId'],
  ['eni', 'NetworkInterfaceId'],
  ['i', 'InstanceId'],
]);

type RouteChange = ChangeOfKind<'add-route' | 'replace-route'>;

function findTargetField(targetId: ResourceId): string | undefined {
  return TARGET_FIELDS.get(targetId.split('-', 1)[0] ?? '');
}

function buildRouteKey({ routeTableId, cidr }: RouteChange): ApiCall['input'] {
  return { RouteTableId: routeTableId, [isIpv6Cidr(cidr) ? 'DestinationIpv6CidrBlock' : 'DestinationCidrBlock']: cidr };
}

function buildRouteCall(operation: string, change: RouteChange, targetId: ResourceId = change.target.id): ApiCall {
  const target = targetId === NEW_INTERNET_GATEWAY ? NEW_GATEWAY_RESULT : targetId;
  return { operation, input: { ...buildRouteKey(change), [findTargetField(targetId) ?? 'GatewayId']: target } };
}

const route: ChangeDefinition<RouteChange['kind']> = {
  getResourceId: ({ routeTableId }) => routeTableId,
  simulate: (network, change) =>
    updateItem(network, 'routeTables', change.routeTableId, ({ routes }) => ({
      routes: upsertRoute(routes, change, { target: change.target, state: 'active' }),
    })),
  formatHcl: formatRouteHcl,
};

export const addRoute: ChangeDefinition<'add-route'> = {
  ...route,
  listCalls: (change) => [buildRouteCall('CreateRoute', change)],
  listUndoCalls: (change) => [{ operation: 'DeleteRoute', input: buildRouteKey(change) }],
};

export const replaceRoute: ChangeDefinition<'replace-route'> = {
  ...route,
  listCalls: (change) => [buildRouteCall('ReplaceRoute', change)],
  listUndoCalls(change, { network }): ApiCall[] | undefined {
    const routes = getKnownValue(lookUpResource(network.routeTables, change.routeTableId))?.routes;
    const oldRoute = routes?.find((candidate) => isRouteTo(candidate, change.cidr));
    // The target of a blackhole route may no longer exist.
    const targetId = oldRoute?.state === 'active' ? getKnownValue(oldRoute.target)?.id : undefined;
    return targetId && isAwsId(targetId) && findTargetField(targetId)
      ? [buildRouteCall('ReplaceRoute', change, targetId)]
      : undefined;
  },
};

export const associateRouteTable: ChangeDefinition<'associate-route-table'> = {
  getResourceId: ({ subnetId }) => subnetId,
  simulate: (network, { subnetId, routeTableId }) => updateItem(network, 'subnets', subnetId, () => ({ routeTableId })),
  formatHcl: ({ subnetId, routeTableId }, writer) =>
    writer.formatResource('aws_route_table_association', '', {
      subnet_id: writer.formatReference(subnetId, 'subnet_id'),
      route_table_id: writer.formatReference(routeTableId, 'route_table_id'),
    }),
};
