import { isPublicAddress } from '../../model/address.ts';
import { getSourceCidr, type Target } from '../../model/evidence.ts';
import { createMissingFact, getKnownValue } from '../../model/fact.ts';
import { createAddressSource } from '../../model/source.ts';
import { findLocalRoute, findSourceAddress } from '../../sources/ssh/index.ts';

/** These VPNs apply source NAT, so AWS does not see the caller's address. */
const NAT_VPN_DEVICES = /^(tailscale|CloudflareWARP|nordlynx)/i;
/** A full-tunnel VPN installs /0 or /1 routes, which do not show which networks it reaches. */
const CATCH_ALL_CIDR = /\/[01]$/;

/**
 * Returns the source for IPv6 `address`. IPv6 is not translated, so AWS sees the local address of this machine's route.
 */
export async function findIpv6Source(
  address: string,
  publicSource: Promise<Target['source']>,
): Promise<Target['source']> {
  const localAddress = await findSourceAddress(address);
  if (localAddress && isPublicAddress(localAddress)) return createAddressSource(localAddress, { kind: 'local-ipv6' });
  const observedSource = await publicSource;
  return getSourceCidr(getKnownValue(observedSource)?.value)?.includes(':')
    ? observedSource
    : createMissingFact('this machine has no global IPv6 address');
}

/**
 * Returns a missing source if this machine routes `address` through a VPN, and otherwise `undefined`. AWS Client VPN
 * and many others apply source NAT, which cannot be detected locally, so the local address is only suggested.
 */
export async function findVpnSource(address: string): Promise<Target['source'] | undefined> {
  const [route, localAddress] = await Promise.all([findLocalRoute(address), findSourceAddress(address)]);
  if (route?.kind !== 'vpn' || !localAddress) return undefined;
  if (NAT_VPN_DEVICES.test(route.device))
    return createMissingFact(`the VPN on ${route.device} translates your address`);
  return createMissingFact(`the VPN on ${route.device} may translate your address, ${localAddress}`);
}

export async function isRoutedByVpn(address: string): Promise<boolean> {
  const route = await findLocalRoute(address);
  return route?.kind === 'vpn' && route.cidr !== undefined && !CATCH_ALL_CIDR.test(route.cidr);
}
