import { chooseDestination } from '../../model/destination.ts';
import { type AwsScope, getSourceCidr, type Target } from '../../model/evidence.ts';
import { createMissingFact, getKnownValue, isMissing } from '../../model/fact.ts';
import type { ListedRegion } from '../../model/fleet.ts';
import { createEmptyNetwork, type Network, type ResourceId, type ResourceTable } from '../../model/network.ts';
import { isFromFlag } from '../../model/setting-origin.ts';

/** The instances and network of one region, as read with one profile. */
export interface RegionListing {
  scope: AwsScope;
  network: Network;
  instanceIds: ResourceId[];
}

function listTables(network: Network): [keyof Network, ResourceTable<object>][] {
  return Object.entries(network) as [keyof Network, ResourceTable<object>][];
}

function countMissingFields(item: object): number {
  return Object.values(item).filter(isMissing).length;
}

/**
 * Merges the networks of `listings`. If two profiles return the same resource, the one with fewer missing fields is
 * kept.
 */
export function mergeListings(listings: RegionListing[]): Network {
  const merged = createEmptyNetwork();
  for (const { network, instanceIds } of listings) {
    for (const [name, { items, missingReason }] of listTables(network)) {
      const table: ResourceTable<object> = merged[name];
      if (missingReason && instanceIds.length > 0) table.missingReason ??= missingReason;
      for (const [id, item] of Object.entries(items)) {
        const existingItem = table.items[id];
        if (!existingItem || countMissingFields(item) < countMissingFields(existingItem)) table.items[id] = item;
      }
    }
  }
  return merged;
}

export function toListedRegion({ scope, network }: RegionListing): ListedRegion {
  const missingReasons = listTables(network).flatMap(([name, { missingReason }]) =>
    missingReason ? [[name, missingReason]] : [],
  );
  return {
    region: scope.region.value,
    profile: scope.profile?.value,
    missingReasons: Object.fromEntries(missingReasons),
  };
}

/**
 * Selects the address to evaluate for instance `id`. As in a single diagnosis, only an explicit `source` affects the
 * choice.
 */
function selectConnectionEndpoints(
  network: Network,
  id: ResourceId,
  { source, via }: Pick<Target, 'source' | 'via'>,
): Pick<Target, 'host' | 'destination' | 'source'> {
  const knownSource = getKnownValue(source);
  const cidr = isFromFlag(knownSource) ? getSourceCidr(knownSource?.value) : undefined;
  return {
    source,
    ...chooseDestination(network, id, {
      source: cidr,
      indirect: via !== undefined || knownSource?.value.kind === 'instance',
    }),
  };
}

/**
 * Builds one target per instance. If several profiles list an instance, the one with the fewest unreadable tables is
 * used.
 */
export function buildScanTargets(
  listings: RegionListing[],
  network: Network,
  { port, source, via }: Pick<Target, 'port' | 'source' | 'via'>,
): Target[] {
  const countMissingTables = (listing: RegionListing): number =>
    Object.keys(toListedRegion(listing).missingReasons).length;
  const scopes = new Map<ResourceId, AwsScope>();
  for (const { instanceIds, scope } of listings.toSorted(
    (left, right) => countMissingTables(left) - countMissingTables(right),
  )) {
    for (const id of instanceIds) if (!scopes.has(id)) scopes.set(id, scope);
  }
  const keys = createMissingFact('a scan reads no keys unless it connects');
  const toSortKey = ({ profile, region }: AwsScope, id: ResourceId): string =>
    `${profile?.value} ${region.value} ${id}`;
  return [...scopes]
    .map(([id, scope]) => ({ id, scope, sortKey: toSortKey(scope, id) }))
    .sort((left, right) => (left.sortKey < right.sortKey ? -1 : 1))
    .map(({ id, scope }) => ({
      id,
      instanceId: id,
      scope,
      port,
      ...selectConnectionEndpoints(network, id, { source, via }),
      ...(via !== undefined && { via }),
      user: null,
      localUser: '',
      keys,
      probe: null,
    }));
}
