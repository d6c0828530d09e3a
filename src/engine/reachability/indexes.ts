import { listInterfaceAddresses } from '../../model/destination.ts';
import { type Fact, getKnownValue } from '../../model/fact.ts';
import type {
  InternetGateway,
  NetworkInterface,
  Resource,
  ResourceId,
  ResourceTable,
  RouteTable,
  SecurityGroup,
} from '../../model/network.ts';
import { memoizeByObject } from '../../util/collections.ts';

/**
 * Creates a lookup whose index is built once per table, so that a scan does not search the table for each instance.
 * Evidence is immutable, so the index stays valid.
 */
function createIndex<T>(getKeys: (item: T) => ResourceId[]): (table: ResourceTable<T>, key: ResourceId) => T[] {
  const getIndex = memoizeByObject((table: ResourceTable<T>): Map<ResourceId, T[]> => {
    const index = new Map<ResourceId, T[]>();
    for (const item of Object.values(table.items)) {
      for (const key of getKeys(item)) index.getOrInsert(key, []).push(item);
    }
    return index;
  });
  return (table, key) => getIndex(table).get(key) ?? [];
}

function getVpcKeys({ vpcId }: { vpcId: Fact<ResourceId | null> }): ResourceId[] {
  return typeof vpcId === 'string' ? [vpcId] : [];
}

export const listVpcInternetGateways = createIndex<InternetGateway>(getVpcKeys);
export const listEdgeRouteTables = createIndex<RouteTable>(({ gatewayIds }) => gatewayIds);
export const listSecurityGroupMembers = createIndex<NetworkInterface>(
  ({ securityGroupIds }) => getKnownValue(securityGroupIds) ?? [],
);
export const listVpcRouteTables = createIndex<RouteTable>(getVpcKeys);
export const listVpcSecurityGroups = createIndex<SecurityGroup>(getVpcKeys);
export const listAddressOwners = createIndex<NetworkInterface>((nic) =>
  listInterfaceAddresses(nic).map(({ ip }) => ip),
);

const sortResources = memoizeByObject((table: ResourceTable<Resource>) =>
  Object.values(table.items).sort((left, right) => (left.id < right.id ? -1 : 1)),
);

/** Lists the items of `table` by ID, so that results do not depend on the order of the API response. */
export function listSortedById<T extends Resource>(table: ResourceTable<T>): readonly T[] {
  return sortResources(table) as T[];
}
