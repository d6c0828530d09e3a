import { createManualFix, listChanges, type RawFinding } from '../../../engine/finding.ts';
import { getVpcAddresses } from '../../../engine/reachability/caller.ts';
import { buildFlow } from '../../../engine/reachability/flow.ts';
import { coversPort, describePeer, describeTraffic, listOpenFamilies } from '../../../engine/reachability/rules.ts';
import { defineRule } from '../../../engine/rule.ts';
import { applyProvisioningState, type RuleContext } from '../../../engine/rule-context.ts';
import { getAddressFamily, toAddressSet, toCidrs } from '../../../model/address.ts';
import type { NetworkChange } from '../../../model/change.ts';
import { findDestinationInterface, listInstanceInterfaces } from '../../../model/destination.ts';
import { getKnownValue } from '../../../model/fact.ts';
import { lookUpResource, type Network, type ResourceId } from '../../../model/network.ts';
import { containsRanges } from '../../../model/ranges.ts';
import { formatList, formatShortList } from '../../../util/text.ts';
import { ANYWHERE_CIDRS, type PublicIngress } from './index.ts';
import { allowsInternetTraffic, listNewlyExposedIngresses, mayExpose } from './new-exposure.ts';
import { listWorstCaseExposedGroupIds } from './worst-case.ts';

// A security group rule that allows any source is harmless while something else blocks internet traffic. A fix that
// removes that blocker must narrow the rule first.

/**
 * Lists the CIDR blocks that keep access: the caller's and the VPC's. Returns `undefined` if the caller's is unknown.
 */
function listCidrsToKeep(context: RuleContext): string[] | undefined {
  const { network, target } = context;
  const { destination } = target;
  const nic = findDestinationInterface(network, destination);
  if (!destination || !nic) return undefined;
  const { source, isSameVpc } = buildFlow(context, destination, nic);
  const vpcAddresses = getVpcAddresses(network, lookUpResource(network.subnets, nic.subnetId));
  if (source.isInternal && isSameVpc === true && vpcAddresses.length > 0) return toCidrs(vpcAddresses);
  if (!source.cidr) return undefined;
  return containsRanges(vpcAddresses, toAddressSet(source.cidr))
    ? toCidrs(vpcAddresses)
    : [source.cidr, ...toCidrs(vpcAddresses)];
}

/**
 * Builds the changes that replace the public rule with rules for `keptCidrs`. Returns `undefined` if `port` would stay
 * open to the internet, or if the rule also covers other ports.
 */
function buildNarrowingChanges(
  network: Network,
  { securityGroup, family }: PublicIngress,
  port: number,
  keptCidrs: string[],
): NetworkChange[] | undefined {
  const portRules = securityGroup.ingress.filter((rule) => coversPort(rule, port));
  const publicRule = portRules.find(
    (rule) => describePeer(rule.peer) === ANYWHERE_CIDRS[family] && describeTraffic(rule) === `tcp ${port}`,
  );
  const remainingGroup = { ...securityGroup, ingress: portRules.filter((rule) => rule !== publicRule) };
  if (!publicRule || listOpenFamilies(network, remainingGroup, port).includes(family)) return undefined;
  const allowedPeers = portRules.map(({ peer }) => describePeer(peer));
  const addedCidrs = keptCidrs.filter(
    (cidr) => getAddressFamily(toAddressSet(cidr)) === family && !allowedPeers.includes(cidr),
  );
  const rule = { securityGroupId: securityGroup.id, egress: false, ports: { from: port, to: port } };
  return [
    ...addedCidrs.map((cidr): NetworkChange => ({ kind: 'add-group-rule', ...rule, peer: { kind: 'cidr', cidr } })),
    {
      kind: 'remove-group-rule',
      ...rule,
      peer: { kind: 'cidr', cidr: ANYWHERE_CIDRS[family] },
      location: publicRule.location,
    },
  ];
}

/** Builds the changes that close all `ingresses`. Returns `undefined` if one of them needs a manual fix. */
function buildAllNarrowingChanges(
  { network, instance, target }: RuleContext,
  ingresses: PublicIngress[],
  keptCidrs: string[],
): NetworkChange[] | undefined {
  // The CIDR blocks that need the port in another VPC are unknown.
  const vpcIds = listInstanceInterfaces(network, instance).map(({ vpcId }) => getKnownValue(vpcId));
  if (ingresses.some(({ nic }) => !vpcIds.includes(getKnownValue(nic.vpcId)))) return undefined;
  const narrowingChanges = ingresses.map((ingress) =>
    buildNarrowingChanges(network, ingress, target.port.value, keptCidrs),
  );
  return narrowingChanges.every((changes) => changes !== undefined) ? narrowingChanges.flat() : undefined;
}

function isExposing({ fix }: RawFinding): boolean {
  return listChanges(fix).some(mayExpose);
}

function narrowFixes(context: RuleContext, rawFindings: RawFinding[], ingresses: PublicIngress[]): RawFinding[] {
  const exposingFindings = rawFindings.filter(isExposing);
  // The report lists errors first, and users apply its fixes in order.
  const firstFinding = exposingFindings.find(({ severity }) => severity === 'error') ?? exposingFindings[0];
  if (!firstFinding || ingresses.length === 0) return rawFindings;

  const port = context.target.port.value;
  const groupList = formatList([...new Set(ingresses.map(({ securityGroup }) => securityGroup.id))].sort());
  const keptCidrs = listCidrsToKeep(context);
  const narrowingChanges = buildAllNarrowingChanges(context, ingresses, keptCidrs ?? []);
  return rawFindings.map((rawFinding) => {
    const { fix } = rawFinding;
    if (!fix || !('changes' in fix) || !exposingFindings.includes(rawFinding)) return rawFinding;
    if (!keptCidrs || !narrowingChanges) {
      const sourceHint = narrowingChanges ? ', or pass --source YOUR_ADDRESS' : '';
      const summary = `${fix.summary} That would expose SSH to the internet, since port ${port} of ${groupList} allows any source. For the exact change, narrow that rule first and run again${sourceHint}.`;
      return { ...rawFinding, fix: createManualFix(summary) };
    }
    if (rawFinding !== firstFinding) {
      const summary = `${fix.summary} To avoid exposing SSH to the internet, first narrow port ${port} of ${groupList}, as the fix for ${firstFinding.code} does.`;
      return { ...rawFinding, fix: { ...fix, summary } };
    }
    const summary = `${fix.summary} To avoid exposing SSH to the internet, port ${port} of ${groupList} is first narrowed from any source to ${formatList(keptCidrs)}.`;
    const impact =
      `Other sources lose access to port ${port} on every instance in ${groupList}. ${fix.impact ?? ''}`.trim();
    return { ...rawFinding, fix: { summary, changes: [...narrowingChanges, ...fix.changes], impact } };
  });
}

/**
 * Adds warnings about exposure that could not be checked: instances that were not read, and `unreadGroupIds`. An unread
 * security group also turns the fix into a manual fix, without commands.
 */
function addExposureWarnings(rawFinding: RawFinding, port: number, unreadGroupIds: ResourceId[]): RawFinding {
  const { fix } = rawFinding;
  if (!fix || !isExposing(rawFinding)) return rawFinding;
  const warnings = [
    unreadGroupIds.length > 0 &&
      `Check ${formatShortList(unreadGroupIds)} first: some rules could not be read, and one that allows port ${port} from anywhere would expose SSH to the internet.`,
    listChanges(fix).some((change) => allowsInternetTraffic(change, port)) &&
      `This affects other instances: it exposes SSH to the internet on any public instance there that sshwhy did not read and that allows port ${port} from anywhere.`,
  ];
  const summary = [fix.summary, ...warnings].filter(Boolean).join(' ');
  return { ...rawFinding, fix: unreadGroupIds.length > 0 ? createManualFix(summary) : { ...fix, summary } };
}

/**
 * Rewrites the fixes of `rawFindings` so that none exposes a known public rule to the internet, and adds a warning
 * where exposure cannot be ruled out.
 */
export function applyNarrowing(context: RuleContext, rawFindings: RawFinding[]): RawFinding[] {
  if (!rawFindings.some(isExposing)) return rawFindings;
  const proposedChanges = rawFindings.flatMap(({ fix }) => listChanges(fix));
  const ingresses = listNewlyExposedIngresses(context, proposedChanges);
  const exposedGroupIds = ingresses.map(({ securityGroup }) => securityGroup.id);
  const unreadGroupIds = [...new Set(listWorstCaseExposedGroupIds(context, proposedChanges))]
    .filter((id) => !exposedGroupIds.includes(id))
    .sort();
  return narrowFixes(context, rawFindings, ingresses).map((rawFinding) =>
    addExposureWarnings(rawFinding, context.target.port.value, unreadGroupIds),
  );
}

export const narrowingRule = defineRule({
  scope: 'instance',
  modes: ['live', 'preflight', 'scan'],
  findings: [],
  postprocess: (rawFindings, context) =>
    applyNarrowing(applyProvisioningState(context, context.target.connection?.provisioningState), rawFindings),
});
