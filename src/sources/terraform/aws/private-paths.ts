import { createMissingFact, getKnownValue, isMissing } from '../../../model/fact.ts';
import type { ResourceId, RouteTargetKind } from '../../../model/network.ts';
import type { ResourceInstance } from '../configuration.ts';
import { findExistenceUncertainty, listSetElements, toBooleanFact, toResourceHeader } from './arguments.ts';
import { includeSecurityGroups } from './interfaces.ts';
import type { NetworkBuilder } from './network-builder.ts';
import { includePeering, includeVpcPeerings } from './peering.ts';
import { includeSubnet } from './subnets.ts';
import { includeTransitGateway, listAttachedTransitGatewayIds } from './transit-gateways.ts';
import { listVpcCidrs } from './vpc.ts';

/** Adds the EC2 Instance Connect Endpoints that are, or may be, in `vpcIds`. */
function includeConnectEndpoints(builder: NetworkBuilder, vpcIds: Set<ResourceId>): void {
  const { ids, network } = builder;
  for (const resource of ids.configuration.listResources('aws_ec2_instance_connect_endpoint')) {
    const subnetId = builder.resolveRequiredId(resource, 'subnet_id');
    const vpcId = isMissing(subnetId) ? subnetId : includeSubnet(builder, subnetId, resource).vpcId;
    if (!isMissing(vpcId) && !vpcIds.has(vpcId)) continue;
    const explicitGroupIds = listSetElements(resource.get('security_group_ids')).map((value) =>
      ids.resolve(value, resource),
    );
    const candidateIds =
      explicitGroupIds.length > 0 ? explicitGroupIds : [ids.resolveVpcDefault(vpcId, 'default_security_group_id')];
    const { address } = resource;
    network.connectEndpoints.items[address] = {
      ...toResourceHeader(resource),
      vpcId,
      subnetId,
      state: findExistenceUncertainty(resource) ?? 'create-complete',
      securityGroupIds: includeSecurityGroups(builder, address, candidateIds, resource),
      // The provider defaults to true, although the API defaults to false.
      preservesClientIp: toBooleanFact(resource.get('preserve_client_ip')) ?? true,
    };
  }
}

function listRouteTargetIds({ network }: NetworkBuilder, kind: RouteTargetKind): ResourceId[] {
  const routes = Object.values(network.routeTables.items).flatMap((table) => table.routes);
  const targets = routes.flatMap(({ target }) => getKnownValue(target) ?? []);
  return [...new Set(targets.filter((target) => target.kind === kind).map(({ id }) => id))];
}

function includeVpc(builder: NetworkBuilder, id: ResourceId, referrer: ResourceInstance): void {
  const { ids, network } = builder;
  const resource = ids.findManaged(id);
  const header = resource ? toResourceHeader(resource) : { id, location: referrer.location };
  network.vpcs.items[id] = { ...header, cidrs: listVpcCidrs(builder, id, referrer) };
  const incompleteReason = resource
    ? builder.findMutatorUncertainty('links', id)
    : createMissingFact(`${id} may have resources that are not in this configuration`);
  for (const table of [network.peerings, network.transitAttachments, network.connectEndpoints])
    table.missingReason ??= incompleteReason;
}

/** Adds the resources that connect the instances' VPCs to each other and to external networks. */
export function includePrivatePaths(builder: NetworkBuilder, referrer: ResourceInstance): void {
  const vpcIds = new Set(
    Object.values(builder.network.interfaces.items).flatMap(({ vpcId }) => getKnownValue(vpcId) ?? []),
  );
  // Provisioners never connect through an endpoint, so endpoints matter only after the apply.
  if (!builder.provisionerEvent) includeConnectEndpoints(builder, vpcIds);
  const attachedGatewayIds = [...vpcIds].flatMap((id) => listAttachedTransitGatewayIds(builder, id));
  for (const id of [...attachedGatewayIds, ...listRouteTargetIds(builder, 'transit-gateway')])
    includeTransitGateway(builder, id, vpcIds, referrer);
  for (const id of listRouteTargetIds(builder, 'peering')) includePeering(builder, id, referrer);
  for (const id of vpcIds) {
    includeVpcPeerings(builder, id);
    includeVpc(builder, id, referrer);
  }
}
