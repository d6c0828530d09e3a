import { type AdditionChange, getAdditionResourceId, type PrintedFix } from '../../model/addition.ts';
import { containsCidr } from '../../model/address.ts';
import type { NetworkChange } from '../../model/change.ts';
import { findDestinationInterface } from '../../model/destination.ts';
import { getKnownValue } from '../../model/fact.ts';
import { isHostCidr } from '../../model/lease.ts';
import { FILTER_LAYERS } from '../../model/report.ts';
import { listChanges, type RawFinding } from '../finding.ts';
import { buildFlow, type FlowEndpoint } from '../reachability/flow.ts';
import type { RuleContext } from '../rule-context.ts';
import { findCrossAccountOwner } from './scope.ts';
import { isAwsId } from './terraform-writer.ts';

type PrintReason = PrintedFix['reason'];

/** Returns the source as the target sees it, and the target as a source instance sees it. */
function getEndpoints(context: RuleContext): { source?: FlowEndpoint; remote?: FlowEndpoint } {
  const { network, target } = context;
  const nic = findDestinationInterface(network, target.destination);
  if (!target.destination || !nic) return {};
  const flow = buildFlow(context, target.destination, nic);
  return { source: flow.source, remote: getKnownValue(flow.outboundFlow)?.source };
}

/** Narrows `change` to the address of one end of the connection. Returns `undefined` if it is not an addition. */
function confineChange(change: NetworkChange, sourceCidr: string, remoteCidr?: string): AdditionChange | undefined {
  if (change.kind === 'add-group-rule') {
    // A security group reference would also allow the group's other members.
    const cidr = change.egress ? remoteCidr : sourceCidr;
    const { kind, securityGroupId, egress, ports, peer } = change;
    if (!isHostCidr(cidr) || (peer.kind === 'cidr' && !containsCidr(peer.cidr, cidr))) return undefined;
    return { kind, securityGroupId, egress, ports, peer: { kind: 'cidr', cidr } };
  }
  if (change.kind === 'add-acl-rule') return isHostCidr(change.cidr) ? change : undefined;
  if (change.kind !== 'add-route' && change.kind !== 'replace-route') return undefined;
  if (isHostCidr(change.cidr)) return change.kind === 'add-route' ? { ...change, kind: 'add-route' } : undefined;
  // The longest prefix wins, so a host route overrides a wider route without replacing it.
  const cidr = [remoteCidr, sourceCidr].filter(isHostCidr).find((hostCidr) => containsCidr(change.cidr, hostCidr));
  return cidr ? { ...change, kind: 'add-route', cidr } : undefined;
}

/**
 * Converts the whole fix of `rawFinding` to additions, or returns why it is only printed. Each addition names one
 * address of the connection, so it exposes nothing to any other address.
 */
export function confineFix(rawFinding: RawFinding, context: RuleContext): AdditionChange[] | PrintReason {
  const { target } = context;
  if (rawFinding.byDesign) return 'private-by-design';
  if (rawFinding.severity === 'undecided') return 'undecided';
  if (rawFinding.severity === 'note' || !FILTER_LAYERS.includes(rawFinding.layer)) return 'not-an-addition';
  const { source, remote } = getEndpoints(context);
  const sourceCidr = source?.cidr;
  if (!isHostCidr(sourceCidr) || getKnownValue(target.source)?.origin.kind === 'placeholder')
    return 'unconfined-source';
  const changes = listChanges(rawFinding.fix).map((change) => confineChange(change, sourceCidr, remote?.cidr));
  if (changes.length === 0 || !changes.every((change) => change !== undefined)) return 'not-an-addition';
  if (changes.some((change) => change.kind === 'add-route' && !isAwsId(change.target.id))) return 'not-an-addition';
  if (!target.scope || !changes.map(getAdditionResourceId).every(isAwsId)) return 'unknown-resource';
  return changes.some((change) => findCrossAccountOwner(change, context)) ? 'other-account' : changes;
}
