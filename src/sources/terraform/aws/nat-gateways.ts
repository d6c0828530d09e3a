import { createMissingFact, type Fact, getKnownValue, isMissing } from '../../../model/fact.ts';
import {
  lookUpResource,
  type NatGateway,
  type NetworkInterface,
  type ResourceId,
  type Route,
} from '../../../model/network.ts';
import { Unknown } from '../../../parsers/hcl/values/value.ts';
import { findReferencedResource, type ResourceInstance } from '../configuration.ts';
import { toResourceHeader, toStringFact } from './arguments.ts';
import { buildElasticIpAddress } from './elastic-ips.ts';
import type { NetworkBuilder } from './network-builder.ts';
import { resolvePublicAccessBlock } from './public-access.ts';
import { includeSubnet } from './subnets.ts';
import { listLocalRoutes } from './vpc.ts';

function resolvePublicAddress({ ids }: NetworkBuilder, nat: ResourceInstance): NatGateway['public'] {
  const connectivity = toStringFact(nat.get('connectivity_type')) ?? 'public';
  if (isMissing(connectivity)) return connectivity;
  if (connectivity === 'private') return null;
  const allocationId = getKnownValue(ids.resolveArgument(nat, 'allocation_id'));
  return allocationId
    ? buildElasticIpAddress(ids, allocationId, nat)
    : createMissingFact(`the public IP of ${nat.address} is unknown`);
}

/** Checks whether an `aws_route` changes the route table that AWS creates for the regional gateway `nat`. */
function hasCustomRoutes({ ids: { configuration } }: NetworkBuilder, nat: ResourceInstance): boolean {
  return configuration.listResources('aws_route').some((route) => {
    const tableId = route.get('route_table_id');
    return tableId instanceof Unknown
      ? findReferencedResource(configuration, tableId) === nat
      : tableId === nat.getAttribute('route_table_id');
  });
}

/** Adds the route table that AWS creates for the regional gateway `nat`, and returns its ID. */
function includeRegionalRouteTable(
  builder: NetworkBuilder,
  nat: ResourceInstance,
  vpcId: Fact<ResourceId>,
): Fact<ResourceId> {
  if (isMissing(vpcId)) return vpcId;
  if (hasCustomRoutes(builder, nat)) return createMissingFact(`an aws_route changes the route table of ${nat.address}`);
  const { internetGateways, routeTables } = builder.network;
  const gateway = Object.values(internetGateways.items).find((candidate) => candidate.vpcId === vpcId);
  if (!gateway)
    return (
      internetGateways.missingReason ?? createMissingFact(`no internet gateway is known to be attached to ${vpcId}`)
    );
  const id = `${nat.address}.route_table_id`;
  const defaultRoute: Route = {
    destination: { kind: 'cidr', cidr: '0.0.0.0/0' },
    target: { kind: 'internet-gateway', id: gateway.id },
    state: 'active',
  };
  builder.include(routeTables, id, () => ({
    id,
    location: nat.location,
    vpcId,
    isMain: false,
    subnetIds: [],
    gatewayIds: [],
    routes: [...listLocalRoutes(builder, vpcId, nat), defaultRoute],
  }));
  return id;
}

function buildRegionalNat(builder: NetworkBuilder, nat: ResourceInstance): NatGateway {
  const { address } = nat;
  const vpcId = builder.resolveRequiredId(nat, 'vpc_id');
  return {
    ...toResourceHeader(nat),
    subnetId: createMissingFact(`${address} is a regional NAT gateway, which has no subnet`),
    public: createMissingFact(`the public IP of ${address} depends on the Availability Zone`),
    regional: {
      routeTableId: includeRegionalRouteTable(builder, nat, vpcId),
      publicAccessBlock: resolvePublicAccessBlock(builder, { id: address, vpcId }, nat),
    },
  };
}

function includeNatGateway(builder: NetworkBuilder, id: ResourceId): void {
  const resource = builder.ids.findManaged(id);
  if (resource?.type !== 'aws_nat_gateway') {
    builder.network.natGateways.missingReason = createMissingFact('the NAT gateway is not in this configuration');
    return;
  }
  builder.include(builder.network.natGateways, id, () => {
    if (resource.get('availability_mode') === 'regional') return buildRegionalNat(builder, resource);
    const subnetId = builder.resolveRequiredId(resource, 'subnet_id');
    if (!isMissing(subnetId)) includeSubnet(builder, subnetId, resource);
    return { ...toResourceHeader(resource), subnetId, public: resolvePublicAddress(builder, resource) };
  });
}

/** Adds the NAT gateways that a network interface's routes target, along with their subnets. */
export function includeRoutedNatGateways(builder: NetworkBuilder, { subnetId }: NetworkInterface): void {
  const { subnets, routeTables } = builder.network;
  const subnet = getKnownValue(lookUpResource(subnets, subnetId));
  const table = subnet && getKnownValue(lookUpResource(routeTables, subnet.routeTableId));
  for (const route of table?.routes ?? []) {
    const target = getKnownValue(route.target);
    if (target?.kind === 'nat-gateway') includeNatGateway(builder, target.id);
  }
}
