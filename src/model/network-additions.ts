// Converts existing rules and routes to the additions that would create them.
import { type AdditionChange, getAdditionResourceId, parseRuleDescription } from './addition.ts';
import { isMissing } from './fact.ts';
import { formatChangeKey } from './lease.ts';
import type { Acl, Network, RouteTable, SecurityGroup } from './network.ts';

export function listAclChanges({ id: aclId, inbound, outbound }: Acl): AdditionChange[] {
  return [false, true].flatMap((egress) =>
    (egress ? outbound : inbound).flatMap(({ number, action, protocol, ports, cidr }): AdditionChange[] => {
      if (action !== 'allow' || protocol !== 'tcp' || isMissing(number) || isMissing(ports) || isMissing(cidr))
        return [];
      return [{ kind: 'add-acl-rule', aclId, egress, number, ports, cidr }];
    }),
  );
}

export function listRouteChanges({ id: routeTableId, routes }: RouteTable): AdditionChange[] {
  return routes.flatMap(({ destination, target, isPropagated }): AdditionChange[] => {
    if (isPropagated || isMissing(destination) || destination.kind !== 'cidr' || isMissing(target)) return [];
    return [{ kind: 'add-route', routeTableId, cidr: destination.cidr, target }];
  });
}

/** Lists only the rules whose description says that sshwhy created them. */
function listLabeledRuleChanges({
  id: securityGroupId,
  ingress,
  egress: egressRules,
}: SecurityGroup): AdditionChange[] {
  return [false, true].flatMap((egress) =>
    (egress ? egressRules : ingress).flatMap(({ protocol, ports, peer, description }): AdditionChange[] => {
      if (protocol !== 'tcp' || isMissing(ports) || isMissing(peer) || peer.kind !== 'cidr') return [];
      return parseRuleDescription(description)
        ? [{ kind: 'add-group-rule', securityGroupId, egress, ports, peer }]
        : [];
    }),
  );
}

/** Lists the rules and routes in `network` that `fix` may have created. */
export function listHostChanges({ securityGroups, acls, routeTables }: Network): AdditionChange[] {
  return [
    ...Object.values(securityGroups.items).flatMap(listLabeledRuleChanges),
    ...Object.values(acls.items).flatMap(listAclChanges),
    ...Object.values(routeTables.items).flatMap(listRouteChanges),
  ].filter((change) => change.kind === 'add-group-rule' || /^[\d.]+\/32$|\/128$/.test(change.cidr));
}

/** Returns a copy of `network` without the rule or route that `change` created. */
export function removeChange(network: Network, change: AdditionChange): Network {
  const id = getAdditionResourceId(change);
  const isKept = ([other]: AdditionChange[]): boolean => !other || formatChangeKey(other) !== formatChangeKey(change);
  const { securityGroups, acls, routeTables } = network;
  const [group, acl, table] = [securityGroups.items[id], acls.items[id], routeTables.items[id]];
  if (group && change.kind === 'add-group-rule') {
    const key = change.egress ? 'egress' : 'ingress';
    const rules = group[key].filter((rule) =>
      isKept(listLabeledRuleChanges({ ...group, ingress: [], egress: [], [key]: [rule] })),
    );
    return {
      ...network,
      securityGroups: { ...securityGroups, items: { ...securityGroups.items, [id]: { ...group, [key]: rules } } },
    };
  }
  if (acl && change.kind === 'add-acl-rule') {
    const key = change.egress ? 'outbound' : 'inbound';
    const rules = acl[key].filter((rule) =>
      isKept(listAclChanges({ ...acl, inbound: [], outbound: [], [key]: [rule] })),
    );
    return { ...network, acls: { ...acls, items: { ...acls.items, [id]: { ...acl, [key]: rules } } } };
  }
  if (!table) return network;
  const routes = table.routes.filter((route) => isKept(listRouteChanges({ ...table, routes: [route] })));
  return { ...network, routeTables: { ...routeTables, items: { ...routeTables.items, [id]: { ...table, routes } } } };
}
