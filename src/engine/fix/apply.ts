import type { NetworkChange } from '../../model/change.ts';
import type { Network } from '../../model/network.ts';
import { getChangeDefinition } from './changes/index.ts';

/** Returns a copy of `network` with `changes` applied in order. */
export function applyChanges(network: Network, changes: NetworkChange[]): Network {
  return changes.reduce((result, change) => getChangeDefinition(change).simulate(result, change), network);
}
