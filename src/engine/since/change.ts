import type { Target } from '../../model/evidence.ts';
import type { Network, ResourceId } from '../../model/network.ts';
import type { Layer } from '../../model/report.ts';

/** The state of one connection at one point in time. */
export interface ConnectionState {
  network: Network;
  target: Target;
}

export interface PathChange {
  layer: Layer;
  resource?: ResourceId;
  /** A clause: "sg-0b2 lost the inbound rule tcp 22 from 203.0.113.0/24". */
  text: string;
  /** Identifies a change that several resources on the path can lead to, so that it is reported once. */
  key?: string;
  /** Returns the current state with this change reverted. Absent for a change that was only observed. */
  revert?: () => ConnectionState;
}

export interface PathComparison {
  changes: PathChange[];
  /** The facts that could not be compared because either state is missing them. */
  uncompared: string[];
}

/** Returns `current` with `fields` of resource `id` reverted, and with the deleted resources of `previous` restored. */
export function revertFields(
  previous: ConnectionState,
  current: ConnectionState,
  table: keyof Network,
  id: ResourceId,
  fields: object,
): ConnectionState {
  const tables = Object.entries(current.network).map(([name, currentTable]) => {
    const items = { ...previous.network[name as keyof Network].items, ...currentTable.items };
    return [name, { ...currentTable, items: name === table ? { ...items, [id]: { ...items[id], ...fields } } : items }];
  });
  return { ...current, network: Object.fromEntries(tables) };
}
