import type { FirewallCondition } from '../../../model/host-firewall.ts';

export const UNMODELED_CONDITION: FirewallCondition = { field: 'unmodeled', values: [] };

/** Returns the constant condition that a SYN's flags, masked with `mask`, equal `expectedFlags`. */
export function createFlagsCondition(mask: string, expectedFlags: string, isNegated: boolean): FirewallCondition {
  // The client decides whether its SYN has the ECN flags.
  if (/ecn|cwr|0x[1-9a-f]/i.test(`${mask} ${expectedFlags}`)) return UNMODELED_CONDITION;
  const isEqual = (/syn|all/i.test(mask) ? /^syn$/i : /^(none|0x0)$/i).test(expectedFlags);
  return { field: 'protocol', values: isEqual === isNegated ? [] : ['tcp'] };
}
