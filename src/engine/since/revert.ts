import { createMissingFact, getKnownValue } from '../../model/fact.ts';
import type { ResourceWrite } from '../../model/history.ts';
import { lookUpResource, type Network, type ResourceId, type ResourceTable, type Route } from '../../model/network.ts';
import type { NetworkRule } from '../../model/rule-lists.ts';
import { describeRule } from './rules.ts';

const TABLE_BY_FIELD = {
  ingress: 'securityGroups',
  egress: 'securityGroups',
  inbound: 'acls',
  outbound: 'acls',
  routes: 'routeTables',
  securityGroupIds: 'interfaces',
  allocationId: 'interfaces',
  routeTableId: 'subnets',
  aclId: 'subnets',
  vpcId: 'internetGateways',
  state: 'instances',
} as const;
const FINAL_STATES = new Map([
  ['stopping', 'stopped'],
  ['shutting-down', 'terminated'],
]);

function updateResource(network: Network, table: keyof Network, id: ResourceId, fields: object): Network {
  const { items } = network[table];
  return { ...network, [table]: { ...network[table], items: { ...items, [id]: { ...items[id], id, ...fields } } } };
}

/** Identifies `rule` by its content. A route's state is not part of it, because no call sets that. */
export function buildRuleKey(rule: NetworkRule): string {
  return describeRule('destination' in rule ? { ...rule, state: 'active' } : rule, '');
}

/** Attaches `gatewayId` to `vpcId`, which also activates the routes to it. */
function attachGateway(network: Network, gatewayId: ResourceId, vpcId: ResourceId): Network {
  const activateRoute = (route: Route): Route =>
    getKnownValue(route.target)?.id === gatewayId ? { ...route, state: 'active' } : route;
  return Object.values(network.routeTables.items).reduce(
    (result, { id, routes }) => updateResource(result, 'routeTables', id, { routes: routes.map(activateRoute) }),
    updateResource(network, 'internetGateways', gatewayId, { vpcId }),
  );
}

/**
 * Returns `network` as it was before `write`. Returns `undefined` if the previous value is unknown, or if `network`
 * does not have the written value, which means that a later change is missing from the history.
 */
export function revertWrite(network: Network, write: ResourceWrite): Network | undefined {
  if (write.field === 'unknown' || write.previous === undefined) return undefined;
  const { resourceId: id } = write;
  const table = TABLE_BY_FIELD[write.field];
  const resource = getKnownValue(lookUpResource(network[table] as ResourceTable<object>, id));
  const current: unknown = resource && Reflect.get(resource, write.field);
  const setField = (value: unknown): Network => updateResource(network, table, id, { [write.field]: value });
  // A detached internet gateway is not collected with the VPC.
  if (write.field === 'vpcId')
    return write.previous && !current ? attachGateway(network, id, write.previous) : undefined;
  if (!resource) return undefined;
  switch (write.field) {
    case 'state':
      return (FINAL_STATES.get(current as string) ?? current) === write.value ? setField(write.previous) : undefined;
    case 'securityGroupIds':
      return Array.isArray(current) && current.toSorted().join() === write.value?.toSorted().join()
        ? setField(write.previous)
        : undefined;
    case 'allocationId': {
      const [primary, ...others] = network.interfaces.items[id]?.addresses ?? [];
      if (write.value !== null || primary?.public !== null) return undefined;
      const address = { ip: createMissingFact('CloudTrail does not record the address'), isElastic: true };
      return updateResource(network, table, id, { addresses: [{ ...primary, public: address }, ...others] });
    }
    case 'aclId':
    case 'routeTableId': {
      const { vpcId } = network.subnets.items[id] ?? {};
      const mainId = Object.values(network.routeTables.items).find((item) => item.isMain && item.vpcId === vpcId)?.id;
      const previousId = write.previous ?? mainId;
      return previousId && current === (write.value ?? mainId) ? setField(previousId) : undefined;
    }
    default: {
      const { value, previous } = write as { value: NetworkRule | null; previous: NetworkRule | null };
      const rules = current as NetworkRule[];
      const otherRules = rules.filter((rule) => !value || buildRuleKey(rule) !== buildRuleKey(value));
      if (value && otherRules.length === rules.length) return undefined;
      if (!previous) return setField(otherRules);
      return otherRules.some((rule) => buildSlotKey(rule) === buildSlotKey(previous))
        ? undefined
        : setField([...otherRules, previous]);
    }
  }
}

/** Two items of one list cannot have the same slot key. */
function buildSlotKey(rule: NetworkRule): string {
  return 'peer' in rule ? buildRuleKey(rule) : JSON.stringify('number' in rule ? rule.number : rule.destination);
}
