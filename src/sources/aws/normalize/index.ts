import type * as ec2 from '@aws-sdk/client-ec2';
import { createMissingFact, type Fact, getKnownValue, isMissing } from '../../../model/fact.ts';
import type { Network, PrefixList, ResourceId, ResourceTable, Subnet } from '../../../model/network.ts';
import { normalizeConnectEndpoints } from './connect-endpoints.ts';
import { toFirewallConnectivity } from './firewall.ts';
import { normalizeInstances } from './instances.ts';
import { indexResponseItems } from './lists.ts';
import { normalizeNatGateways } from './nat.ts';
import { createPublicAccessResolver } from './public-access.ts';
import { type Ec2Responses, toFieldFact, toResource, toResourceTable } from './responses.ts';
import { findPendingAssociations, toInternetGateway, toRouteTable } from './routes.ts';
import { toNetworkAcl, toSecurityGroup } from './rules.ts';
import { normalizeTransitResources } from './transit.ts';
import { listPrivateIpv6Cidrs, normalizePeerings, normalizeVpcs } from './vpcs.ts';

export type { Ec2Responses } from './responses.ts';

/** Converts `responses` to the network model, in linear time. A missing response makes only its own facts missing. */
export function normalizeResponses(responses: Ec2Responses): Network {
  const securityGroups = indexResponseItems(responses, 'DescribeSecurityGroups');
  const acls = indexResponseItems(responses, 'DescribeNetworkAcls');
  const routeTables = indexResponseItems(responses, 'DescribeRouteTables');
  const gateways = indexResponseItems(responses, 'DescribeInternetGateways');
  const vpcs = normalizeVpcs(responses);
  const network = {
    ...normalizeInstances(responses),
    securityGroups: toResourceTable(securityGroups, toSecurityGroup),
    acls: toResourceTable(acls, toNetworkAcl),
    routeTables: toResourceTable(routeTables, toRouteTable),
    internetGateways: toResourceTable(gateways, toInternetGateway),
    natGateways: normalizeNatGateways(responses),
    prefixLists: normalizePrefixLists(responses),
    vpcs,
    peerings: normalizePeerings(responses),
    ...normalizeTransitResources(responses, vpcs),
    connectEndpoints: normalizeConnectEndpoints(responses),
  };
  return { ...network, subnets: normalizeSubnets(responses, network) };
}

function normalizePrefixLists(responses: Ec2Responses): ResourceTable<PrefixList> {
  const items = new Map(Object.entries(responses.GetManagedPrefixListEntries ?? {}));
  return toResourceTable({ items }, (response, id) => ({
    id,
    cidrs: isMissing(response)
      ? response
      : toFieldFact(
          response.Entries?.flatMap((entry) => entry.Cidr ?? []),
          `the entries of ${id}`,
        ),
  }));
}

interface SubnetPlacement {
  vpcId: Fact<ResourceId>;
  /** The account of an instance in the subnet. */
  account?: string;
}

/** Lists the subnets that any response references, so that a denied DescribeSubnets hides only its own fields. */
function listReferencedSubnets(
  responses: Ec2Responses,
  network: Omit<Network, 'subnets'>,
  describedSubnets: Map<ResourceId, ec2.Subnet>,
): Map<ResourceId, SubnetPlacement> {
  const items = new Map<ResourceId, SubnetPlacement>();
  for (const { SubnetId, VpcId } of getKnownValue(responses.DescribeNatGateways)?.NatGateways ?? []) {
    if (SubnetId) items.set(SubnetId, { vpcId: toFieldFact(VpcId, "the NAT gateway's VPC") });
  }
  for (const { subnetIds, vpcId } of Object.values(network.transitAttachments.items)) {
    if (vpcId) for (const id of getKnownValue(subnetIds) ?? []) items.set(id, { vpcId });
  }
  for (const [id, rawSubnet] of describedSubnets)
    items.set(id, { vpcId: toFieldFact(rawSubnet.VpcId, "the subnet's VPC") });
  for (const { subnetId, vpcId, instanceId } of Object.values(network.interfaces.items)) {
    if (isMissing(subnetId)) continue;
    const account = network.instances.items[instanceId ?? '']?.ownerId ?? items.get(subnetId)?.account;
    items.set(subnetId, { vpcId, account });
  }
  return items;
}

function normalizeSubnets(responses: Ec2Responses, network: Omit<Network, 'subnets'>): ResourceTable<Subnet> {
  const rawSubnets = indexResponseItems(responses, 'DescribeSubnets');
  const resolvePublicAccess = createPublicAccessResolver(responses);
  const aclIds = indexIdsBySubnet(network.acls);
  const tableIds = indexIdsBySubnet(network.routeTables);
  const pendingAssociations = findPendingAssociations(getKnownValue(responses.DescribeRouteTables)?.RouteTables);
  const mainTables = Object.values(network.routeTables.items).filter((table) => table.isMain);
  const mainTableIds = new Map(mainTables.map((table) => [table.vpcId, table.id]));

  const items = listReferencedSubnets(responses, network, rawSubnets.items);
  return toResourceTable({ items, missingReason: rawSubnets.missingReason }, ({ vpcId, account }, id): Subnet => {
    const rawSubnet = rawSubnets.items.get(id);
    const missingReason = rawSubnets.missingReason ?? createMissingFact(`${id} was not found`);
    const aclId = aclIds.get(id);
    const firewall = rawSubnet?.NetworkFirewallConnectivityType;
    // A subnet and its network ACL have the same owner, which reveals sharing even if the subnet cannot be read.
    const owner = rawSubnet?.OwnerId ?? network.acls.items[aclId ?? '']?.ownerId;
    return {
      ...toResource(id, rawSubnet ?? {}),
      vpcId,
      cidr: rawSubnet ? toFieldFact(rawSubnet.CidrBlock, "the subnet's IPv4 CIDR block") : missingReason,
      zone: rawSubnet ? toFieldFact(rawSubnet.AvailabilityZone, "the subnet's Availability Zone") : missingReason,
      zoneId: rawSubnet?.AvailabilityZoneId,
      privateIpv6Cidrs: rawSubnet ? listPrivateIpv6Cidrs(rawSubnet.Ipv6CidrBlockAssociationSet) : missingReason,
      ...(firewall && { firewallConnectivity: toFirewallConnectivity(firewall, id) }),
      aclId: aclId ?? network.acls.missingReason ?? createMissingFact(`no network ACL of ${id} is visible`),
      routeTableId:
        tableIds.get(id) ??
        pendingAssociations.get(id) ??
        mainTableIds.get(getKnownValue(vpcId) ?? '') ??
        network.routeTables.missingReason ??
        createMissingFact(`no route table of ${id} is visible`),
      publicAccessBlock: resolvePublicAccess({
        subnetId: id,
        vpcId,
        raw: rawSubnet,
        isShared: Boolean(owner && account && owner !== account),
      }),
    };
  });
}

function indexIdsBySubnet(
  table: ResourceTable<{ id: ResourceId; subnetIds: ResourceId[] }>,
): Map<ResourceId, ResourceId> {
  return new Map(
    Object.values(table.items).flatMap(({ id, subnetIds }) => subnetIds.map((subnetId) => [subnetId, id])),
  );
}
