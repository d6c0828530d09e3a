import type { Fact } from '../../../model/fact.ts';
import type { FirewallConnectivity, ResourceId } from '../../../model/network.ts';
import { toEnumFact } from './responses.ts';

const CONNECTIVITY_TYPES = ['bidirectional', 'flexible', 'outbound-only', 'exclude'] as const;

/** Converts a subnet's `NetworkFirewallConnectivityType`. An unrecognized `type` is missing. */
export function toFirewallConnectivity(type: string, subnetId: ResourceId): Fact<FirewallConnectivity> {
  if (type === 'az-unsupported') return 'exclude';
  return toEnumFact(type, CONNECTIVITY_TYPES, `the firewall connectivity type of ${subnetId}`);
}
