import type { AclRule, Network, Resource, ResourceId, Route, SecurityGroupRule } from './network.ts';

export type NetworkRule = AclRule | SecurityGroupRule | Route;

export interface RuleList {
  owner: Resource;
  /** The name of the nested Terraform block for these rules. */
  block: 'ingress' | 'egress' | 'route';
  /** The array in the network itself, not a copy. */
  rules: NetworkRule[];
}

/** Indexes every rule list and route list of `network` by its owner's ID, mapped through `mapId`, and block name. */
export function indexRuleLists(
  network: Network,
  mapId: (id: ResourceId) => ResourceId = (id) => id,
): Map<string, RuleList> {
  const createEntry = (owner: Resource, block: RuleList['block'], rules: NetworkRule[]): [string, RuleList] => [
    `${mapId(owner.id)} ${block}`,
    { owner, block, rules },
  ];
  return new Map([
    ...Object.values(network.securityGroups.items).flatMap((securityGroup) => [
      createEntry(securityGroup, 'ingress', securityGroup.ingress),
      createEntry(securityGroup, 'egress', securityGroup.egress),
    ]),
    ...Object.values(network.acls.items).flatMap((acl) => [
      createEntry(acl, 'ingress', acl.inbound),
      createEntry(acl, 'egress', acl.outbound),
    ]),
    ...Object.values(network.routeTables.items).map((table) => createEntry(table, 'route', table.routes)),
  ]);
}

/** Returns the key by which AWS identifies `rule` within its list. */
export function getRuleKey(rule: NetworkRule): string {
  if ('number' in rule) return JSON.stringify(rule.number);
  if ('destination' in rule) return JSON.stringify(rule.destination);
  return JSON.stringify([rule.protocol, rule.ports, rule.peer]);
}
