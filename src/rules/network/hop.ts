import {
  createManualFix,
  defineFinding,
  defineFindings,
  type FindingDefinition,
  type FixProposal,
  type RawFinding,
} from '../../engine/finding.ts';
import type { FilterResult } from '../../engine/reachability/filter.ts';
import type { Flow, FlowEndpoint } from '../../engine/reachability/flow.ts';
import { collectTrafficAddresses } from '../../engine/reachability/traffic-set.ts';
import { type AddressSet, formatCidr, toCidrs } from '../../model/address.ts';
import { createMissingFact, isMissing, type Missing } from '../../model/fact.ts';
import type { NetworkInterface, Resource, ResourceId, SourceLocation } from '../../model/network.ts';
import type { PortSet } from '../../model/ports.ts';
import { containsRanges } from '../../model/ranges.ts';
import type { Layer, RuleTable } from '../../model/report.ts';
import { formatShortList } from '../../util/text.ts';

interface MissingFactArgs {
  /** A clause that completes "Cannot determine whether …". */
  condition: string;
  reason: string;
  iamAction?: string;
  needsSource?: boolean;
}

function defineMissingFactFinding(layer: Layer): FindingDefinition<MissingFactArgs> {
  return defineFinding<MissingFactArgs>({
    layer,
    severity: 'undecided',
    formatSummary: ({ condition }) => `Cannot determine whether ${condition}.`,
    formatMessage: ({ condition, reason, iamAction, needsSource }) =>
      [
        `Cannot determine whether ${condition}: ${reason}.`,
        iamAction && `Allow ${iamAction} and run again.`,
        needsSource && 'It depends on your source IP: pass it with --source.',
      ]
        .filter(Boolean)
        .join(' '),
  });
}

export const missingFactFindings = defineFindings({
  'instance-unknown': defineMissingFactFinding('instance'),
  'address-unknown': defineMissingFactFinding('address'),
  'route-unknown': defineMissingFactFinding('route'),
  'nacl-unknown': defineMissingFactFinding('nacl'),
  'security-group-unknown': defineMissingFactFinding('security-group'),
  'way-unknown': defineMissingFactFinding('route'),
});

/** The result of one check on the path of a flow. */
export interface Hop {
  summary: string;
  findings: RawFinding[];
  tables?: RuleTable[];
  /**
   * The status of a hop without a finding: the fact is still being collected, or another step reports it as missing.
   */
  statusOverride?: 'pending' | 'unknown' | 'skipped';
  /** The allowed source addresses. Set only when some are denied. */
  allowedAddresses?: AddressSet;
  /** The caller's ephemeral ports on which return traffic is allowed. Set only when some are denied. */
  replyPorts?: PortSet;
}

type MissingFactCode = `${'instance' | 'address' | 'route' | 'nacl' | 'security-group'}-unknown`;
export type FindingLocation = Pick<RawFinding, 'resource' | 'location'>;

export function locateResource(resource: Resource, rule?: { location?: SourceLocation }): FindingLocation {
  return { resource: resource.id, location: rule?.location ?? resource.location };
}

/** Returns the ID to display for `nic`. In a configuration, an implicit interface is shown as its instance. */
export function getInterfaceLabel({ iac }: Flow, nic: NetworkInterface): ResourceId {
  const isDeclaredInterface = iac?.declarations[nic.id]?.type === 'aws_network_interface';
  return !isDeclaredInterface && nic.instanceId && iac?.declarations[nic.instanceId] ? nic.instanceId : nic.id;
}

export function locateInterface(flow: Flow, nic: NetworkInterface): FindingLocation {
  const resource = getInterfaceLabel(flow, nic);
  return { resource, location: nic.location ?? flow.iac?.declarations[resource]?.location };
}

export function describeAddresses(addresses: AddressSet, peer: FlowEndpoint): string {
  return containsRanges(addresses, peer.addresses) ? peer.label : formatShortList(toCidrs(addresses).map(formatCidr));
}

/** Describes the destination of an outbound flow. */
export function describeDestination({ kind, source }: Flow): string {
  return kind === 'public' && source.instanceRef ? `the public IP of ${source.label}` : source.label;
}

export function createMissingFactHop(
  code: MissingFactCode,
  condition: string,
  missingReason: Missing,
  findingLocation: FindingLocation,
  needsSource = false,
): Hop {
  if (missingReason.pending) return { summary: 'checking', findings: [], statusOverride: 'pending' };
  const args = { condition, reason: missingReason.missing, iamAction: missingReason.iamAction, needsSource };
  return {
    summary: needsSource ? 'depends on your IP' : `unknown: ${missingReason.missing}`,
    findings: [missingFactFindings.create(code, args, { ...findingLocation, missingFact: missingReason })],
  };
}

/** Creates the hop for an undecided `filterResult`, attributed to the missing fact that would decide it. */
export function createUndecidedHop<Rule>(
  flow: Flow,
  filterResult: FilterResult<Rule>,
  code: MissingFactCode,
  condition: string,
  locateRule: (rule?: Rule) => FindingLocation,
): Hop {
  const { missingReason: unknown } = flow.source;
  const firstMissing =
    filterResult.missingFacts.find(({ missingReason }) => missingReason.pending) ?? filterResult.missingFacts[0];
  if (flow.source.instanceRef || flow.isOutbound) {
    // The address step already reports that the source instance could not be read.
    if (isMissing(flow.outboundFlow))
      return { summary: `depends on ${flow.source.label}`, findings: [], statusOverride: 'unknown' };
    const missingReason =
      firstMissing?.missingReason ?? unknown ?? createMissingFact('rules of equal priority conflict');
    return createMissingFactHop(code, condition, missingReason, locateRule(firstMissing?.rule));
  }
  // The address step already asks for `--source` on a private path.
  const isSourceRequested = flow.kind === 'private' && unknown && !unknown.pending;
  if (isSourceRequested && !firstMissing?.missingReason.pending && !firstMissing?.missingReason.iamAction) {
    return { summary: 'depends on your private IP', findings: [], statusOverride: 'unknown' };
  }
  if (unknown && filterResult.dependsOnPeer && (!firstMissing || unknown.pending)) {
    return createMissingFactHop(code, condition, unknown, locateRule(), true);
  }
  const missingReason = firstMissing?.missingReason ?? createMissingFact('rules of equal priority conflict');
  return createMissingFactHop(
    code,
    condition,
    missingReason,
    locateRule(firstMissing?.rule),
    filterResult.dependsOnPeer,
  );
}

export function getPartiallyAllowedAddresses<Rule>(filterResult: FilterResult<Rule>): AddressSet | undefined {
  return filterResult.decision === 'partial' ? collectTrafficAddresses(filterResult.possiblyAllowed) : undefined;
}

/** Creates a manual fix for `action` when no source CIDR block is narrow enough to put in a change. */
export function createUnknownSourceFix({ source, kind, isSameVpc }: Flow, action: string): FixProposal {
  let nextStep = 'Run again with --source YOUR_ADDRESS for the exact change.';
  if (source.instanceRef) nextStep = `The IP of ${source.label} is unknown, so the exact change cannot be generated.`;
  if (kind === 'public' && isSameVpc === true)
    nextStep = 'Preferably, connect to the private IP: both instances are in the same VPC.';
  return createManualFix(`${action}. ${nextStep}`);
}

/** Formats the peer that a fix allows or routes to. */
export function formatFixPeer({ source }: Flow): string {
  return source.cidr ?? (source.instanceRef ? source.label : 'your IP');
}

/** Joins `effects` into the impact text of a fix, and names the owner of `resource` if it is another account. */
export function formatFixImpact(
  { target }: Flow,
  resource: Resource,
  ...effects: (string | undefined)[]
): string | undefined {
  const owner = resource.ownerId;
  const isOtherAccount = owner && target.nic.ownerId && owner !== target.nic.ownerId;
  const sentences = [...effects, isOtherAccount && `Only its owner, account ${owner}, can change ${resource.id}.`];
  return sentences.filter(Boolean).join(' ') || undefined;
}

/** Returns a warning if `ruleCount` reaches `quota`. The account's quota may be higher, so the fix is still shown. */
export function formatQuotaWarning({ id }: Resource, ruleCount: number, quota: number): string | undefined {
  return ruleCount < quota
    ? undefined
    : `${id} has ${ruleCount} such rules, and AWS's default quota is ${quota}: you may need to request an increase or remove a rule.`;
}

export function listOtherSubnetIds({ target }: Flow, subnetIds: string[]): string[] {
  return subnetIds.filter((id) => id !== target.nic.subnetId).sort();
}
