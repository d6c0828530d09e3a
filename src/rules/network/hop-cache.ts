import type { Flow } from '../../engine/reachability/flow.ts';
import { listEdgeRouteTables } from '../../engine/reachability/indexes.ts';
import { getSubnetRouteTable } from '../../engine/reachability/routing.ts';
import { getKnownValue, isMissing } from '../../model/fact.ts';
import type { Network } from '../../model/network.ts';
import type { Hop } from './hop.ts';

type HopCheck = (flow: Flow) => Hop[];

/**
 * Creates a memoizer that runs a check once per network and `getKey` value, so that the cost of a scan depends on the
 * number of distinct rule sets. Only flows from the internet are cached: a private path depends on both addresses. A
 * flow whose key is `undefined` is not cached.
 */
function createHopMemoizer(
  getKey: (flow: Flow) => string | undefined,
  isInterfaceSpecific?: (flow: Flow) => boolean,
): (checkFlow: HopCheck) => HopCheck {
  return (checkFlow) => {
    const cache = new WeakMap<Network, Map<string, Hop[]>>();
    return (flow) => {
      const { network, source, target, ports } = flow;
      const isCacheable = flow.kind === 'public' && !source.instanceRef && !flow.outboundFlow && !flow.iac;
      const resourceKey = isCacheable ? getKey(flow) : undefined;
      if (resourceKey === undefined) return checkFlow(flow);
      const { missingReason } = source;
      const caller = missingReason ? JSON.stringify(missingReason) : source.label;
      const key = `${resourceKey} ${target.nic.ownerId} ${ports.request[0]?.from} ${caller}`;
      const cachedHops = cache.get(network)?.get(key);
      if (cachedHops) return cachedHops;
      const hops = checkFlow(flow);
      if (referencesInterface(hops, flow) || isInterfaceSpecific?.(flow)) return hops;
      cache.set(network, (cache.get(network) ?? new Map()).set(key, hops));
      return hops;
    };
  };
}

/** Checks whether `hops` apply only to the interface of the flow, which `security-group-unknown` always names. */
function referencesInterface(hops: Hop[], { target: { nic } }: Flow): boolean {
  return hops.some(({ findings }) =>
    findings.some(({ code, resource }) => resource === nic.id || code === 'security-group-unknown'),
  );
}

function getSubnetKey({ target: { subnet, nic } }: Flow): string | undefined {
  return isMissing(subnet) || isMissing(nic.vpcId) ? undefined : `${subnet.id} ${nic.vpcId}`;
}

/** An edge route table routes by destination IP, so its result cannot be shared within a subnet. */
function hasEdgeRouteTable({ network, target }: Flow): boolean {
  const routes = getKnownValue(getSubnetRouteTable(network, target.subnet))?.routes ?? [];
  return routes.some(
    (route) => listEdgeRouteTables(network.routeTables, getKnownValue(route.target)?.id ?? '').length > 0,
  );
}

export const memoizeBySubnet = createHopMemoizer(getSubnetKey);
export const memoizeBySubnetRouting = createHopMemoizer(getSubnetKey, hasEdgeRouteTable);
export const memoizeBySecurityGroups = createHopMemoizer(({ target }) =>
  getKnownValue(target.nic.securityGroupIds)?.toSorted().join(),
);
