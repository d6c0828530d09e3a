import type { RuleContext } from '../../engine/rule-context.ts';
import { containsCidr, formatCidr, getAddressFamily, isIpAddress, toAddressSet } from '../../model/address.ts';
import { findDestinationInterface } from '../../model/destination.ts';
import { getSourceCidr } from '../../model/evidence.ts';
import { getKnownValue } from '../../model/fact.ts';
import type { HostInspection } from '../../model/host.ts';
import { matchAddress, type Packet } from './packet.ts';
import { listBanningJails } from './repair.ts';
import { evaluateFirewall, type FirewallResult } from './traversal.ts';

/** Returns the target's SYN and the inspection that covers it, or `undefined` if none does. */
export function findInspectedPacket({
  network,
  target,
}: RuleContext): { inspection: HostInspection; packet: Packet } | undefined {
  const inspection = getKnownValue(target.inspection);
  // Through a tunnel or a ProxyCommand, the source and the inbound interface are unknown.
  if (!inspection || target.tunnelType || target.proxy) return undefined;
  const host = getKnownValue(target.host)?.value ?? '';
  const family = target.destination?.kind === 'ipv6' || host.includes(':') ? 6 : 4;
  const cidr = getSourceCidr(getKnownValue(target.source)?.value);
  const inspectedSource = inspection.request.source;
  // The script omits the ban entries of other addresses.
  if (inspectedSource && (!isIpAddress(inspectedSource) || (cidr && !containsCidr(cidr, inspectedSource))))
    return undefined;
  const source = inspectedSource ?? (cidr && formatCidr(cidr));
  if (source && getAddressFamily(toAddressSet(source)) !== family) return undefined;

  const interfaces = (getKnownValue(inspection.firewall)?.interfaces ?? []).filter(
    ({ address }) => getAddressFamily(toAddressSet(address)) === family,
  );
  // The internet gateway translates a public IP to the private IP.
  const { addresses } = findDestinationInterface(network, target.destination) ?? {};
  const privateIp = getKnownValue(addresses?.[target.destination?.addressIndex ?? 0]?.privateIp) ?? '';
  const receivers = interfaces.filter(({ address }) => matchAddress([host, privateIp], address));
  const packet: Packet = {
    family,
    port: target.port.value,
    source,
    interfaces: receivers.length > 0 ? receivers : interfaces,
  };
  return { inspection, packet };
}

export function evaluateInspectedFirewall(inspection: HostInspection, packet: Packet): FirewallResult | undefined {
  const firewall = getKnownValue(inspection.firewall);
  if (!firewall) return undefined;
  return evaluateFirewall(firewall.tables, packet, (blocker) => listBanningJails(firewall, blocker, packet).length > 0);
}

/** Checks whether the host's complete ruleset definitely accepts the target's SYN. */
export function isAcceptedByHostFirewall(context: RuleContext): boolean {
  const inspected = findInspectedPacket(context);
  if (!inspected || getKnownValue(inspected.inspection.firewall)?.isPartial) return false;
  const result = evaluateInspectedFirewall(inspected.inspection, inspected.packet);
  return result?.blockers.length === 0 && result.undecidedRule === undefined;
}
