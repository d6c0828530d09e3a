import { formatCidr } from '../../model/address.ts';
import { getSourceCidr } from '../../model/evidence.ts';
import { type Fact, getKnownValue } from '../../model/fact.ts';
import {
  lookUpResource,
  type Network,
  type NetworkInterface,
  type Resource,
  type ResourceId,
  type ResourceTable,
} from '../../model/network.ts';
import type { Fix } from '../../model/report.ts';
import { listChanges, type RawFinding } from '../finding.ts';
import { toManualFix } from '../finding-entry.ts';
import { buildFixes } from '../fix/index.ts';
import { listAddressOwners, listEdgeRouteTables, listVpcInternetGateways } from '../reachability/indexes.ts';
import { getSubnetRouteTable } from '../reachability/routing.ts';
import type { Rule } from '../rule.ts';
import type { RuleContext } from '../rule-context.ts';

function pickItems<T extends Resource>(table: ResourceTable<T>, ids: Fact<ResourceId>[]): ResourceTable<T> {
  const items = ids.flatMap((id) => getKnownValue(lookUpResource(table, id)) ?? []);
  return { ...table, items: Object.fromEntries(items.map((item) => [item.id, item])) };
}

/**
 * Selects what a connection from the internet traverses: the subnets of `nics` and their gateways' edge route tables.
 */
function selectSubnetResources(network: Network, nics: NetworkInterface[]): Partial<Network> {
  const subnets = pickItems(
    network.subnets,
    nics.map(({ subnetId }) => subnetId),
  );
  const interfaceSubnets = Object.values(subnets.items);
  const gateways = nics.flatMap(({ vpcId }) =>
    listVpcInternetGateways(network.internetGateways, getKnownValue(vpcId) ?? ''),
  );
  const routes = interfaceSubnets.flatMap(
    (subnet) => getKnownValue(getSubnetRouteTable(network, subnet))?.routes ?? [],
  );
  const gatewayIds = [
    ...gateways.map(({ id }) => id),
    ...routes.flatMap(({ target }) => getKnownValue(target)?.id ?? []),
  ];
  const edgeIds = gatewayIds.flatMap((id) => listEdgeRouteTables(network.routeTables, id)).map(({ id }) => id);
  return {
    subnets,
    acls: pickItems(
      network.acls,
      interfaceSubnets.map(({ aclId }) => aclId),
    ),
    routeTables: pickItems(network.routeTables, [
      ...interfaceSubnets.map(({ routeTableId }) => routeTableId),
      ...edgeIds,
    ]),
  };
}

/** Removes the resources that are not on the path from `context`, because a simulation copies each table it changes. */
function pruneNetwork(context: RuleContext): RuleContext {
  const { network, target } = context;
  const source = getKnownValue(target.source)?.value;
  const sourceInterfaces = listAddressOwners(network.interfaces, formatCidr(getSourceCidr(source) ?? ''));
  const callerIds =
    source?.kind === 'instance' ? [source.instanceId] : sourceInterfaces.flatMap((nic) => nic.instanceId ?? []);
  const instances = pickItems(network.instances, [target.id, ...callerIds]);
  const ids = [
    ...Object.values(instances.items).flatMap((instance) => instance.interfaceIds),
    ...sourceInterfaces.map(({ id }) => id),
  ];
  const interfaces = pickItems(network.interfaces, ids);
  const nics = Object.values(interfaces.items);
  const securityGroups = pickItems(
    network.securityGroups,
    nics.flatMap(({ securityGroupIds }) => getKnownValue(securityGroupIds) ?? []),
  );
  const isFromInternet = target.destination?.kind === 'public' && callerIds.length === 0;
  return {
    ...context,
    network: {
      ...network,
      instances,
      interfaces,
      securityGroups,
      ...(isFromInternet && selectSubnetResources(network, nics)),
    },
  };
}

/**
 * Builds a key that is equal wherever the fix of `rawFinding` meets the same rules, so that one simulation suffices.
 */
function buildSimulationKey(
  { network, target }: RuleContext,
  rawFinding: RawFinding,
  key: string,
  otherLayerKeys: string,
): string {
  // Security groups have no deny rules, so a new inbound rule works regardless of the other attached security groups.
  const isIngressOnlyFix = listChanges(rawFinding.fix).every(
    (change) => change.kind === 'add-group-rule' && !change.egress && change.peer.kind === 'cidr',
  );
  if (isIngressOnlyFix) return key;
  // From the internet, the other layers depend only on the subnet. A private path can be routed per IP address.
  const { id, destination, source } = target;
  const isShared =
    destination?.kind === 'public' &&
    getKnownValue(source)?.value.kind === 'cidr' &&
    rawFinding.layer !== 'security-group';
  const subnetId = isShared ? getKnownValue(network.interfaces.items[destination.interfaceId]?.subnetId) : undefined;
  return [key, subnetId ?? id, otherLayerKeys].join('\n');
}

/** Creates a `buildFixes` for one scan that simulates a fix once per distinct path. `keys` are the cause keys. */
export function createCachedFixBuilder(
  rules: Rule[],
): (context: RuleContext, rawFindings: RawFinding[], keys: string[]) => (Fix | undefined)[] {
  const fixCache = new Map<string, Fix | undefined>();
  return (context, rawFindings, keys) => {
    const otherLayerKeys = keys.filter((_, index) => rawFindings[index]?.layer !== 'security-group').join('\n');
    let simulatedFixes: (Fix | undefined)[] | undefined;
    return rawFindings.map((rawFinding, index) => {
      if (!rawFinding.fix || !('changes' in rawFinding.fix)) return toManualFix(rawFinding);
      const simulationKey = buildSimulationKey(context, rawFinding, keys[index] ?? '', otherLayerKeys);
      if (!fixCache.has(simulationKey)) {
        simulatedFixes ??= buildFixes(rules, pruneNetwork(context), rawFindings);
        fixCache.set(simulationKey, simulatedFixes[index]);
      }
      return fixCache.get(simulationKey);
    });
  };
}
