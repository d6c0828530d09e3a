import { createManualFix, defineFinding, defineFindings, type FixProposal } from '../../engine/finding.ts';
import type { Flow } from '../../engine/reachability/flow.ts';
import { buildLaunchPublicIpFix, isAutoScalingGroup } from '../../engine/reachability/intent.ts';
import { getKnownValue, isMissing } from '../../model/fact.ts';
import type { Instance } from '../../model/instance.ts';
import { getInstanceLabel } from '../../model/instance.ts';
import { lookUpResource } from '../../model/network.ts';
import { createMissingFactHop, getInterfaceLabel, type Hop, locateInterface, locateResource } from './hop.ts';

export const addressFindings = defineFindings({
  'no-public-address': defineFinding<{ instance: string; nic: string; isPreflight: boolean }>({
    layer: 'address',
    severity: 'error',
    formatSummary: ({ instance }) => `${instance} has no public IP.`,
    formatMessage: ({ instance, nic, isPreflight }, tool) =>
      `${nic === instance ? instance : `${nic} of ${instance}`} has no public IPv4 address, so it cannot be reached from the internet. If you are on a VPN or inside the VPC, use its private IP as the ${isPreflight ? `${tool.hostArgument}. Otherwise connect through ${tool.bastion} that has a public IP` : 'target. Otherwise connect through a jump host with -J, or a tunnel with --via eice or --via ssm'}.`,
  }),
  'no-public-address-yet': defineFinding<{ instance: string; nic: string }>({
    layer: 'address',
    severity: 'note',
    // The simulation starts the instance without assigning it a public IP.
    metadata: { simulatedCode: 'no-public-address' },
    formatSummary: ({ instance }) => `${instance} has no public IP while it is not running.`,
    formatMessage: ({ instance }) =>
      `${instance} has no public IP now. If it was launched with an auto-assigned public IP, it gets a new one when it starts; otherwise it needs an Elastic IP.`,
  }),
  'no-ipv6-address': defineFinding<{ instance: string; source: string }>({
    layer: 'address',
    severity: 'error',
    formatSummary: ({ instance }) => `${instance} has no IPv6 address.`,
    formatMessage: ({ instance, source }) =>
      `${instance} has no IPv6 address, so ${source} cannot reach it. Connect over IPv4, and pass your IPv4 address as --source.`,
  }),
  'address-on-other-interface': defineFinding<{ instance: string; nic: string; ip: string; otherInterfaceId: string }>({
    layer: 'address',
    severity: 'error',
    formatSummary: ({ instance }) => `The public IP of ${instance} is on another network interface.`,
    formatMessage: ({ nic, ip, otherInterfaceId: otherInterface }) =>
      `${nic} has no public IP: ${ip} is on ${otherInterface}, which has its own subnet and security groups.`,
  }),
  'private-address': defineFinding<{ address: string; reason: string; publicIp?: string }>({
    layer: 'address',
    severity: 'undecided',
    metadata: { namesMissingInput: true },
    formatSummary: ({ address }) =>
      `Only a VPN or another private path reaches ${address}; pass your private IP with --source.`,
    formatMessage: ({ address, reason, publicIp }) =>
      `${address} is private and cannot be reached from the internet${publicIp ? `; from there, connect to ${publicIp}` : ''}. Cannot determine whether a VPN or another private path reaches it: ${reason}. Pass your private IP with --source.`,
  }),
  'secondary-interface': defineFinding<{ nic: string }>({
    layer: 'address',
    severity: 'note',
    formatSummary: ({ nic }) => `The IP address is on a secondary network interface, ${nic}.`,
    formatMessage: ({ nic }) =>
      `The IP address is on ${nic}, a secondary network interface. Its subnet and security groups apply instead of the primary interface's, and the operating system must route return traffic through it.`,
  }),
});

export function buildPublicIpFix(flow: Flow, instance: Instance): FixProposal {
  const { id } = flow.target.nic;
  if (isAutoScalingGroup(flow, instance.id)) {
    return createManualFix(
      `Set associate_public_ip_address = true in the launch template's network_interfaces, or the launch configuration, of ${instance.id}.`,
    );
  }
  return (
    buildLaunchPublicIpFix(flow, instance) ?? {
      summary: `Associate an Elastic IP with ${id}.`,
      changes: [{ kind: 'add-elastic-ip', interfaceId: id }],
      impact: 'AWS charges for a public IPv4 address by the hour.',
    }
  );
}

function buildNoPublicIpHop(flow: Flow, instance: Instance): Hop {
  const { network } = flow;
  const { nic } = flow.target;
  const args = { instance: getInstanceLabel(instance), nic: getInterfaceLabel(flow, nic) };
  for (const id of instance.interfaceIds.filter((entry) => entry !== nic.id)) {
    const otherInterface = getKnownValue(lookUpResource(network.interfaces, id));
    const address = otherInterface?.addresses.map((entry) => getKnownValue(entry.public)).find(Boolean);
    if (!address) continue;
    const ip = getKnownValue(address.ip) ?? 'the public IP';
    const fix = createManualFix(`Connect to ${ip}, on ${id}.`);
    const rawFinding = addressFindings.create(
      'address-on-other-interface',
      { ...args, ip, otherInterfaceId: id },
      { ...locateResource(nic), fix },
    );
    return { summary: `${ip} is on ${id}, not ${nic.id}`, findings: [rawFinding] };
  }
  const fix = buildPublicIpFix(flow, instance);
  // AWS auto-assigns a public IP at start, but never to an instance with multiple network interfaces.
  const mayGetPublicIp =
    instance.state !== 'running' && !isMissing(instance.state) && instance.interfaceIds.length === 1;
  if (mayGetPublicIp) {
    return {
      summary: 'none until it starts',
      findings: [addressFindings.create('no-public-address-yet', args, locateResource(nic))],
      statusOverride: 'skipped',
    };
  }
  const isPreflight = Boolean(flow.iac?.isPreflight);
  return {
    summary: 'no public IP',
    findings: [
      addressFindings.create(
        'no-public-address',
        { ...args, isPreflight },
        { ...locateInterface(flow, nic), fix, terms: flow.iac?.tool?.terms },
      ),
    ],
  };
}

function checkPublicAddress(flow: Flow, instance: Instance, index: number): Hop {
  const { nic } = flow.target;
  const address = nic.addresses[index]?.public ?? null;
  if (isMissing(address))
    return createMissingFactHop(
      'address-unknown',
      `${getInterfaceLabel(flow, nic)} has a public IP`,
      address,
      locateInterface(flow, nic),
    );
  if (!address) return buildNoPublicIpHop(flow, instance);
  const kind = address.isElastic ? 'Elastic IP' : 'auto-assigned';
  return {
    summary: `${getKnownValue(address.ip) ?? 'not yet known'}, ${kind} on ${getInterfaceLabel(flow, nic)}`,
    findings: [],
  };
}

function checkDirectAddress(flow: Flow): Hop {
  const { kind, source } = flow;
  const { nic, address } = flow.target;
  const label = getKnownValue(address) ?? `the address of ${getInterfaceLabel(flow, nic)}`;
  const summary = `${getKnownValue(address) ?? 'not yet known'}, ${kind === 'ipv6' ? 'IPv6' : 'private'} on ${getInterfaceLabel(flow, nic)}`;
  if (kind === 'ipv6' && isMissing(address) && nic.ipv6Addresses.length === 0) {
    return createMissingFactHop('address-unknown', `${nic.id} can be reached over IPv6`, address, locateResource(nic));
  }
  if (kind === 'ipv6' || !source.missingReason || source.instanceRef) return { summary, findings: [] };
  if (source.missingReason.pending) return { summary, findings: [], statusOverride: 'pending' };
  const publicIp = getKnownValue(nic.addresses.map((entry) => getKnownValue(entry.public)).find(Boolean)?.ip);
  const args = { address: label, reason: source.missingReason.missing, publicIp };
  const details = { ...locateInterface(flow, nic), missingFact: source.missingReason };
  return { summary, findings: [addressFindings.create('private-address', args, details)] };
}

/**
 * Returns a failing hop when an IPv6 source targets an `instance` that has no IPv6 address; the remaining steps are
 * then irrelevant. Skipped in preflight, where the address may not be assigned yet.
 */
export function checkIpv6Address({ kind, source, target, iac }: Flow, instance: Instance): Hop | undefined {
  if (kind !== 'ipv6' || target.nic.ipv6Addresses.length > 0 || source.missingReason || iac?.isPreflight)
    return undefined;
  const rawFinding = addressFindings.create(
    'no-ipv6-address',
    { instance: getInstanceLabel(instance), source: source.label },
    locateResource(target.nic),
  );
  return { summary: 'no IPv6 address', findings: [rawFinding] };
}

export function checkAddress(flow: Flow, instance: Instance, index: number): Hop {
  const { nic } = flow.target;
  const hop = flow.kind === 'public' ? checkPublicAddress(flow, instance, index) : checkDirectAddress(flow);
  if (!nic.deviceIndex) return hop;
  return {
    ...hop,
    findings: [...hop.findings, addressFindings.create('secondary-interface', { nic: nic.id }, locateResource(nic))],
  };
}
