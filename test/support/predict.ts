import type { Evidence } from '../../src/model/evidence.ts';
import { predictPath } from '../../src/rules/network/index.ts';

export function predictFirstTarget({ network, targets, collectedAt }: Evidence) {
  return predictPath({ network, target: targets[0]!, instance: network.instances.items['i-1'], now: collectedAt });
}
