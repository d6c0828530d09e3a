import { isMissing } from '../../model/fact.ts';
import type { Network, ResourceTable } from '../../model/network.ts';

export const INTERCONNECT_TABLES = [
  'vpcs',
  'peerings',
  'transitGateways',
  'transitAttachments',
  'transitRouteTables',
] as const;

/** Merges two networks. Items of `overlay` take precedence, except for subnets that it references but has not read. */
export function mergeNetworks(base: Network, overlay: Network): Network {
  const tables = Object.entries<ResourceTable<unknown>>({ ...overlay }).map(([name, { items, missingReason }]) => {
    const baseTable = base[name as keyof Network];
    const reason = baseTable.missingReason?.pending
      ? baseTable.missingReason
      : (missingReason ?? baseTable.missingReason);
    return [name, { items: { ...baseTable.items, ...items }, ...(reason && { missingReason: reason }) }];
  });
  const network: Network = Object.fromEntries(tables);
  for (const subnet of Object.values(base.subnets.items)) {
    const isStub = isMissing(overlay.subnets.items[subnet.id]?.zone);
    if (isStub && !isMissing(subnet.zone)) network.subnets.items[subnet.id] = subnet;
  }
  return network;
}

/**
 * Merges `interconnects` into `network`. It determines the missing reasons of `INTERCONNECT_TABLES`, and only adds
 * items to other tables.
 */
export function addInterconnects(network: Network, interconnects: Network): Network {
  const mergedNetwork = mergeNetworks(interconnects, network);
  for (const name of Object.keys(mergedNetwork) as (keyof Network)[]) {
    const { missingReason } = INTERCONNECT_TABLES.some((tableName) => tableName === name)
      ? interconnects[name]
      : network[name];
    if (missingReason) mergedNetwork[name].missingReason = missingReason;
    else delete mergedNetwork[name].missingReason;
  }
  return mergedNetwork;
}
