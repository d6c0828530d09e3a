import type { NetworkChange } from '../../../model/change.ts';
import { getKnownValue } from '../../../model/fact.ts';
import {
  lookUpResource,
  type Network,
  type ResourceId,
  type ResourceTable,
  type Route,
} from '../../../model/network.ts';

type TableItem<Name extends keyof Network> = Network[Name] extends ResourceTable<infer Item> ? Item : never;

export function putItem<Name extends keyof Network>(
  network: Network,
  name: Name,
  id: ResourceId,
  item: TableItem<Name>,
): Network {
  return { ...network, [name]: { ...network[name], items: { ...network[name].items, [id]: item } } };
}

export function updateItem<Name extends keyof Network>(
  network: Network,
  name: Name,
  id: ResourceId,
  getUpdatedFields: (item: TableItem<Name>) => Partial<TableItem<Name>>,
): Network {
  const item = getKnownValue(lookUpResource(network[name] as ResourceTable<TableItem<Name>>, id));
  return item ? putItem(network, name, id, { ...item, ...getUpdatedFields(item) }) : network;
}

export function isRouteTo(route: Pick<Route, 'destination' | 'isPropagated'>, cidr: string): boolean {
  const destination = getKnownValue(route.destination);
  return destination?.kind === 'cidr' && destination.cidr === cidr && !route.isPropagated;
}

export function upsertRoute<RouteType extends Pick<Route, 'destination' | 'isPropagated'>>(
  routes: RouteType[],
  { kind, cidr }: { kind: NetworkChange['kind']; cidr: string },
  getUpdatedFields: Omit<RouteType, 'destination'>,
): RouteType[] {
  const otherRoutes = routes.filter((route) => !isRouteTo(route, cidr));
  const hasRoute = otherRoutes.length < routes.length;
  if (hasRoute !== kind.startsWith('replace-')) return routes;
  return [...otherRoutes, { destination: { kind: 'cidr', cidr }, ...getUpdatedFields } as RouteType];
}

/** Activates the routes to `targetId`, which are blackholes while a gateway is detached or a peering is pending. */
export function activateRoutes(network: Network, targetId: ResourceId): Network {
  const activateRoute = (route: Route): Route =>
    getKnownValue(route.target)?.id === targetId ? { ...route, state: 'active' } : route;
  return Object.values(network.routeTables.items)
    .filter(({ routes }) => routes.some((route) => getKnownValue(route.target)?.id === targetId))
    .reduce(
      (result, table) =>
        putItem(result, 'routeTables', table.id, { ...table, routes: table.routes.map(activateRoute) }),
      network,
    );
}
