import { createMissingFact, type Fact, getKnownValue, isMissing, type Missing } from '../../../model/fact.ts';
import type { ResourceId, Subnet } from '../../../model/network.ts';
import { toFirewallConnectivity } from '../../aws/index.ts';
import type { ResourceInstance } from '../configuration.ts';
import { includeAcl } from './acls.ts';
import { toBooleanFact, toLiteralString, toResourceHeader, toStringFact } from './arguments.ts';
import { DEFAULT_VPC_ID } from './id-resolver.ts';
import type { NetworkBuilder } from './network-builder.ts';
import { findPreexistingUncertainty } from './preexisting.ts';
import { getResourceRegion } from './provider-scope.ts';
import { resolvePublicAccessBlock } from './public-access.ts';
import { includeGatewayRouteTables, includeRouteTable } from './routes.ts';
import { resolveCidrBlock } from './traffic.ts';
import { includeVpcInternetGateways } from './vpc.ts';

function findFirewallPolicy({ ids }: NetworkBuilder, owner: ResourceInstance): ResourceInstance | undefined {
  const region = getResourceRegion(owner);
  return ids.configuration.listResources('aws_networksecuritymanager_policy').find((policy) => {
    const type = toStringFact(policy.get('firewall_type'));
    return (
      (type === 'IGW_FIREWALL' || isMissing(type)) && (!region || (getResourceRegion(policy) ?? region) === region)
    );
  });
}

/**
 * Returns how an Automated Internet Firewall treats `subnet`, or `undefined` if there is no sign of one. The subnet's
 * attribute is read-only, so its value comes from a lookup, a plan or state; a policy in the configuration can change it.
 */
function getFirewallConnectivity(
  builder: NetworkBuilder,
  subnet: Pick<Subnet, 'id' | 'vpcId' | 'firewallConnectivity'>,
  owner: ResourceInstance,
): Subnet['firewallConnectivity'] {
  const { ids } = builder;
  const { id, vpcId, firewallConnectivity } = subnet;
  const policy = findFirewallPolicy(builder, owner);
  if (policy)
    return createMissingFact(`${policy.address} may apply it to ${id}, and its scope and rules are not evaluated`);
  if (firewallConnectivity) return firewallConnectivity;
  const type = toLiteralString(ids.findManaged(id)?.getAttribute('network_firewall_connectivity_type'));
  if (type) return toFirewallConnectivity(type, id);
  const hasFirewall = Object.values(ids.existing.network.subnets.items).some(
    (otherSubnet) => otherSubnet.firewallConnectivity && ids.canonicalize(otherSubnet.vpcId, owner) === vpcId,
  );
  return hasFirewall ? createMissingFact(`AWS has not assigned a firewall connectivity type to ${id} yet`) : undefined;
}

const ANY_DEFAULT_SUBNET = '.default_subnet';

/** Resolves the subnet of an instance that does not specify one. */
export function resolveDefaultSubnetId(builder: NetworkBuilder, referrer: ResourceInstance): Fact<ResourceId> {
  const { ids } = builder;
  if (ids.getDefaultVpc(referrer) === null)
    return createMissingFact(`${referrer.address} does not specify a subnet, and its region has no default VPC`);
  const [firstSubnet, secondSubnet] = listDefaultSubnets(builder, referrer);
  return firstSubnet && !secondSubnet ? firstSubnet.id : `${ids.getDefaultVpcId(referrer)}${ANY_DEFAULT_SUBNET}`;
}

function listDefaultSubnets({ ids }: NetworkBuilder, referrer: ResourceInstance): Subnet[] {
  const zone = toLiteralString(referrer.get('availability_zone'));
  return (getKnownValue(ids.getDefaultVpc(referrer))?.subnetIds ?? [])
    .flatMap((id) => ids.existing.network.subnets.items[id] ?? [])
    .filter((subnet) => !zone || subnet.zone === zone);
}

/** Lists the existing subnets that `id` may denote. There can be several if AWS selects the Availability Zone. */
function listExistingSubnets(builder: NetworkBuilder, id: ResourceId, referrer: ResourceInstance): Subnet[] {
  const resource = builder.ids.findManaged(id);
  if (resource) return resource.type === 'aws_default_subnet' ? listDefaultSubnets(builder, resource) : [];
  if (id.endsWith(ANY_DEFAULT_SUBNET)) return listDefaultSubnets(builder, referrer);
  const { items } = builder.ids.existing.network.subnets;
  return Object.hasOwn(items, id) ? [items[id] as Subnet] : [];
}

function requireCommonValue<T>(values: Fact<T>[], description: string): Fact<T> {
  const [firstValue] = values;
  const isUniform =
    firstValue !== undefined && values.every((value) => JSON.stringify(value) === JSON.stringify(firstValue));
  return isUniform
    ? firstValue
    : createMissingFact(`AWS selects one of the default subnets, and they differ in ${description}`);
}

/** Returns whether subnet `id` auto-assigns a public IP or an IPv6 address, depending on `kind`. */
export function getAutoAssignSetting(
  builder: NetworkBuilder,
  id: Fact<ResourceId>,
  kind: 'publicIp' | 'ipv6',
  referrer: ResourceInstance,
): Fact<boolean> {
  if (isMissing(id)) return id;
  const { ids } = builder;
  const resource = ids.findManaged(id);
  const argument = kind === 'ipv6' ? 'assign_ipv6_address_on_creation' : 'map_public_ip_on_launch';
  // The provider also applies its own defaults to an adopted subnet.
  if (resource)
    return toBooleanFact(resource.get(argument)) ?? (resource.type === 'aws_default_subnet' && kind === 'publicIp');
  const settings = listExistingSubnets(builder, id, referrer).flatMap(
    (subnet) => ids.existing.launchDefaults[subnet.id]?.[kind] ?? [],
  );
  if (settings.length > 0) return requireCommonValue(settings, 'their auto-assign IP settings');
  return id.startsWith(DEFAULT_VPC_ID) ? kind === 'publicIp' : ids.requestUnmanaged('subnet', id, referrer);
}

/**
 * A subnet before configured associations are applied. The route table and network ACL are omitted if they are the VPC
 * defaults.
 */
type BaseSubnet = Omit<Subnet, 'aclId' | 'routeTableId' | 'publicAccessBlock'> & Partial<Subnet>;

function buildBaseSubnet(builder: NetworkBuilder, id: ResourceId, referrer: ResourceInstance): BaseSubnet {
  const { ids } = builder;
  const resource = ids.findManaged(id);
  if (resource?.type === 'aws_subnet') {
    return {
      ...toResourceHeader(resource),
      vpcId: builder.resolveRequiredId(resource, 'vpc_id'),
      cidr: resolveCidrBlock(builder, resource.getAttribute('cidr_block')),
      zone:
        toStringFact(resource.getAttribute('availability_zone')) ??
        createMissingFact('AWS selects the Availability Zone'),
      zoneId: toLiteralString(resource.getAttribute('availability_zone_id')),
    };
  }
  const header = { id, location: (ids.configuration.findResource(id) ?? referrer).location };
  const existingSubnets = listExistingSubnets(builder, id, referrer);
  const [firstSubnet] = existingSubnets;
  if (!firstSubnet) {
    const isDefault = resource?.type === 'aws_default_subnet' || id.endsWith(ANY_DEFAULT_SUBNET);
    const missingReason: Missing = ids.requestUnmanaged('subnet', isDefault ? DEFAULT_VPC_ID : id, referrer);
    const vpcId = isDefault ? ids.getDefaultVpcId(resource ?? referrer) : missingReason;
    return {
      ...header,
      vpcId,
      cidr: missingReason,
      zone: missingReason,
      aclId: missingReason,
      routeTableId: missingReason,
    };
  }
  const getCommonField = <K extends keyof Subnet>(key: K, description: string): Subnet[K] =>
    requireCommonValue(
      existingSubnets.map((subnet) => subnet[key]),
      description,
    ) as Subnet[K];
  const routeTableId = getCommonField('routeTableId', 'their route tables');
  const table = ids.existing.network.routeTables.items[getKnownValue(routeTableId) ?? ''];
  const isImplicit = table?.isMain && !existingSubnets.some((subnet) => table.subnetIds.includes(subnet.id));
  return {
    ...(existingSubnets.length === 1 && firstSubnet),
    ...header,
    vpcId: ids.canonicalize(firstSubnet.vpcId, referrer),
    cidr: getCommonField('cidr', 'their CIDR blocks'),
    zone: getCommonField('zone', 'their Availability Zones'),
    aclId: ids.canonicalize(getCommonField('aclId', 'their network ACLs'), referrer),
    routeTableId: isImplicit ? undefined : ids.canonicalize(routeTableId, referrer),
    ...(existingSubnets.some((subnet) => subnet.firewallConnectivity) && {
      firewallConnectivity: getCommonField('firewallConnectivity', 'their firewall connectivity types'),
    }),
    publicAccessBlock: getCommonField('publicAccessBlock', 'Block Public Access'),
  };
}

function includeSubnetAcl(
  builder: NetworkBuilder,
  { id, vpcId, aclId: originalAclId }: BaseSubnet,
  referrer: ResourceInstance,
): Fact<ResourceId> {
  const links = [
    ...builder.listPresentLinks(id, 'aws_network_acl_association', 'subnet_id', 'nacl'),
    ...builder.listPresentLinks(id, 'aws_network_acl', 'subnet_ids', 'nacl'),
    ...builder.listPresentLinks(id, 'aws_default_network_acl', 'subnet_ids', 'nacl'),
  ];
  const explicitId = builder.resolveUniqueLink(links, (resource) =>
    resource.type.endsWith('_association') ? builder.resolveRequiredId(resource, 'network_acl_id') : resource.address,
  );
  const aclId =
    explicitId ??
    builder.findMutatorUncertainty('nacl', id, vpcId) ??
    originalAclId ??
    builder.ids.resolveVpcDefault(vpcId, 'default_network_acl_id');
  if (isMissing(aclId)) return aclId;
  const acl = includeAcl(builder, aclId, referrer);
  if (aclId !== originalAclId) acl.subnetIds.push(id);
  return builder.findVpcMismatch({ id, vpcId }, acl) ?? aclId;
}

function includeSubnetRouteTable(
  builder: NetworkBuilder,
  { id, vpcId, routeTableId }: BaseSubnet,
  referrer: ResourceInstance,
): Fact<ResourceId> {
  const findAssociatedTableId = (
    owner: Fact<ResourceId>,
    type: string,
    argument: string,
  ): Fact<ResourceId> | undefined =>
    builder.resolveUniqueLink(builder.listPresentLinks(owner, type, argument, 'route'), (association) =>
      builder.resolveRequiredId(association, 'route_table_id'),
    );
  const associatedId = findAssociatedTableId(id, 'aws_route_table_association', 'subnet_id');
  const explicitId =
    associatedId ??
    builder.findMutatorUncertainty('route', id, vpcId) ??
    findPreexistingUncertainty(builder.ids, id, 'association') ??
    routeTableId;
  const tableId =
    explicitId ??
    findAssociatedTableId(vpcId, 'aws_main_route_table_association', 'vpc_id') ??
    builder.ids.resolveVpcDefault(vpcId, 'main_route_table_id');
  if (isMissing(tableId)) return tableId;
  const isFirstUse = !Object.hasOwn(builder.network.routeTables.items, tableId);
  const table = includeRouteTable(builder, tableId, referrer);
  const rejection = builder.findVpcMismatch({ id, vpcId }, table);
  if (rejection) return rejection;
  if (isFirstUse) includeGatewayRouteTables(builder, table, referrer);
  if (associatedId) table.subnetIds.push(id);
  if (!explicitId) table.isMain = true;
  return tableId;
}

export function includeSubnet(builder: NetworkBuilder, id: ResourceId, referrer: ResourceInstance): Subnet {
  return builder.include(builder.network.subnets, id, () => {
    const base = buildBaseSubnet(builder, id, referrer);
    const { vpcId, publicAccessBlock } = base;
    const aclId = includeSubnetAcl(builder, base, referrer);
    if (!isMissing(vpcId)) includeVpcInternetGateways(builder, vpcId);
    const owner = builder.ids.findManaged(id) ?? referrer;
    const firewallConnectivity = getFirewallConnectivity(builder, base, owner);
    return {
      ...base,
      ...(firewallConnectivity && { firewallConnectivity }),
      aclId,
      routeTableId: includeSubnetRouteTable(builder, base, referrer),
      publicAccessBlock: resolvePublicAccessBlock(builder, { id, vpcId, existing: publicAccessBlock }, owner),
    };
  });
}
