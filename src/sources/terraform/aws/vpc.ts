import { PRIVATE_ADDRESSES, toCidrs } from '../../../model/address.ts';
import { createMissingFact, type Fact, getKnownValue, isMissing, type Missing } from '../../../model/fact.ts';
import type { ResourceId, Route, RouteTarget } from '../../../model/network.ts';
import type { ResourceInstance } from '../configuration.ts';
import { isArgumentSet, toBooleanFact, toLiteralString, toResourceHeader } from './arguments.ts';
import type { NetworkBuilder } from './network-builder.ts';
import { resolveCidrBlock } from './traffic.ts';

const LOCAL_TARGET: RouteTarget = { kind: 'local', id: 'local' };

export const PRIVATE_IPV4_CIDRS: string[] = toCidrs(PRIVATE_ADDRESSES[4]);

/** Builds placeholders for unknown routes to private CIDR blocks. They do not affect routes to the internet. */
export function buildUnknownPrivateRoutes(target: RouteTarget, missingReason: Missing): Route[] {
  return PRIVATE_IPV4_CIDRS.map((cidr) => ({ destination: { kind: 'cidr', cidr }, target, state: missingReason }));
}

export function hasIpv6Cidr({ ids, links }: NetworkBuilder, vpcId: Fact<ResourceId>): boolean {
  const vpc = ids.findManaged(vpcId);
  if (!vpc) return false;
  return (
    Boolean(toBooleanFact(vpc.get('assign_generated_ipv6_cidr_block'))) ||
    ['ipv6_cidr_block', 'ipv6_ipam_pool_id'].some((name) => isArgumentSet(vpc.get(name))) ||
    links.listLinks(vpc.address, 'aws_vpc_ipv6_cidr_block_association', 'vpc_id').length > 0
  );
}

/** Lists the local routes that every route table of `vpcId` has. */
export function listLocalRoutes(builder: NetworkBuilder, vpcId: Fact<ResourceId>, referrer: ResourceInstance): Route[] {
  const { ids } = builder;
  if (isMissing(vpcId)) return buildUnknownPrivateRoutes(LOCAL_TARGET, vpcId);
  const vpc = ids.findManaged(vpcId);
  if (!vpc) {
    const mainTable =
      ids.existing.network.routeTables.items[ids.resolveUnadoptedVpcDefault(vpcId, 'main_route_table_id')];
    const routes = mainTable?.routes.filter(({ target }) => getKnownValue(target)?.kind === 'local');
    return routes ?? buildUnknownPrivateRoutes(LOCAL_TARGET, ids.requestUnmanaged('vpc', vpcId, referrer));
  }
  const ipv4Associations = builder.links.listLinks(vpcId, 'aws_vpc_ipv4_cidr_block_association', 'vpc_id');
  const ipv6Associations = builder.links
    .listLinks(vpcId, 'aws_vpc_ipv6_cidr_block_association', 'vpc_id')
    .map((link) => link.resource);
  return [
    resolveCidrBlock(builder, vpc.getAttribute('cidr_block')),
    ...ipv4Associations.map(
      ({ resource, uncertainty }) => uncertainty ?? resolveCidrBlock(builder, resource.getAttribute('cidr_block')),
    ),
    ...[vpc, ...ipv6Associations].flatMap(
      (resource) => toLiteralString(resource.getAttribute('ipv6_cidr_block')) ?? [],
    ),
  ].flatMap((cidr): Route[] =>
    isMissing(cidr)
      ? buildUnknownPrivateRoutes(LOCAL_TARGET, cidr)
      : [{ destination: { kind: 'cidr', cidr }, target: LOCAL_TARGET, state: 'active' }],
  );
}

/** Lists the CIDR blocks of `vpcId`, except an IPv6 block that AWS has not assigned yet. */
export function listVpcCidrs(
  builder: NetworkBuilder,
  vpcId: Fact<ResourceId>,
  referrer: ResourceInstance,
): Fact<string[]> {
  const routes = listLocalRoutes(builder, vpcId, referrer);
  return (
    routes.map(({ state }) => state).find(isMissing) ??
    routes.flatMap(({ destination }) =>
      !isMissing(destination) && destination.kind === 'cidr' ? destination.cidr : [],
    )
  );
}

function findEncryptionUncertainty(builder: NetworkBuilder, vpcId: Fact<ResourceId>): Missing | undefined {
  const control = builder
    .listPresentLinks(vpcId, 'aws_vpc_encryption_control', 'vpc_id', 'route')
    .map(({ resource }) => resource)
    .find(
      (candidate) => candidate.get('mode') !== 'monitor' && candidate.get('internet_gateway_exclusion') !== 'enable',
    );
  return (
    control && createMissingFact(`${control.address} may enforce encryption, and does not exclude the internet gateway`)
  );
}

export function includeInternetGateway(builder: NetworkBuilder, id: ResourceId): void {
  const { ids, network } = builder;
  const resource = ids.findManaged(id);
  const existingGateway = ids.existing.network.internetGateways.items[id];
  if (existingGateway) builder.include(network.internetGateways, id, () => existingGateway);
  if (!resource) return;
  builder.include(network.internetGateways, id, () => {
    const attachments = builder.listPresentLinks(id, 'aws_internet_gateway_attachment', 'internet_gateway_id', 'route');
    const vpcId = builder.isPresent(resource, 'route')
      ? (ids.resolveArgument(resource, 'vpc_id') ??
        builder.resolveUniqueLink(attachments, (attachment) => builder.resolveRequiredId(attachment, 'vpc_id')))
      : null;
    const uncertainty = vpcId ? findEncryptionUncertainty(builder, vpcId) : builder.findMutatorUncertainty('route', id);
    return { ...toResourceHeader(resource), vpcId: uncertainty ?? vpcId ?? null };
  });
}

/** Adds the internet gateways of `vpcId`, even those that no route targets, because a fix may route to one. */
export function includeVpcInternetGateways(builder: NetworkBuilder, vpcId: ResourceId): void {
  const { ids, links } = builder;
  const gatewayIds = [
    ...links.listLinks(vpcId, 'aws_internet_gateway', 'vpc_id').map(({ resource }) => resource.address),
    ...links
      .listLinks(vpcId, 'aws_internet_gateway_attachment', 'vpc_id')
      .flatMap(({ resource }) => getKnownValue(builder.resolveRequiredId(resource, 'internet_gateway_id')) ?? []),
    ...Object.values(ids.existing.network.internetGateways.items).flatMap((gateway) =>
      gateway.vpcId === vpcId ? gateway.id : [],
    ),
  ];
  for (const id of gatewayIds) includeInternetGateway(builder, id);
  if (
    !ids.findManaged(vpcId) &&
    gatewayIds.length === 0 &&
    !ids.existing.network.routeTables.items[ids.resolveUnadoptedVpcDefault(vpcId, 'main_route_table_id')]
  ) {
    builder.network.internetGateways.missingReason = createMissingFact(
      `the internet gateway of ${vpcId} is not in this configuration`,
    );
  }
}
