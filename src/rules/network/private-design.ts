import { getVpcAddresses } from '../../engine/reachability/caller.ts';
import { getSubnetRouteTable } from '../../engine/reachability/routing.ts';
import { coversPort, getPeerCidr, getTcpPorts, resolveAddressRef } from '../../engine/reachability/rules.ts';
import type { RuleContext } from '../../engine/rule-context.ts';
import { getAddressFamily, PRIVATE_ADDRESSES } from '../../model/address.ts';
import { listInstanceInterfaces } from '../../model/destination.ts';
import { getKnownValue, isMissing } from '../../model/fact.ts';
import type { Instance } from '../../model/instance.ts';
import {
  lookUpResource,
  type Network,
  type NetworkInterface,
  type Route,
  type SecurityGroupRule,
} from '../../model/network.ts';
import { containsRanges } from '../../model/ranges.ts';

/** Why an instance without a public IPv4 address is considered private by design. */
export type PrivateReason = 'private-subnet' | 'private-sources';

interface PrivateDesignQuery extends Pick<RuleContext, 'network' | 'iac'> {
  instance: Instance;
  /** The interface that receives the connection. */
  nic: NetworkInterface;
  port: number;
  /** Whether an IPv6 route to an internet gateway makes the subnet public too. */
  isIpv6?: boolean;
  /**
   * Requires a NAT gateway route or a declared rule for `port`. In a configuration that needs internet access, a
   * missing route or rule is more likely an omission than a design.
   */
  requireExplicit?: boolean;
}

function isInPrivateSubnet({ network, nic, isIpv6, requireExplicit }: PrivateDesignQuery): boolean {
  const routes = getKnownValue(getSubnetRouteTable(network, lookUpResource(network.subnets, nic.subnetId)))?.routes;
  if (!routes) return false;
  // A blackhole route to a detached gateway still shows that the subnet is meant to be public.
  const mayBePublic = ({ target, destination }: Route): boolean =>
    isMissing(target) || (target.kind === 'internet-gateway' && (isIpv6 || !getPeerCidr(destination)?.includes(':')));
  if (routes.some(mayBePublic)) return false;
  return !requireExplicit || routes.some(({ target }) => getKnownValue(target)?.kind === 'nat-gateway');
}

function hasPrivateSource(network: Network, nic: NetworkInterface, { peer }: SecurityGroupRule): boolean {
  if (isMissing(peer)) return false;
  if (peer.kind === 'group') return true;
  const addresses = getKnownValue(resolveAddressRef(network, peer));
  if (!addresses) return false;
  const vpcAddresses = getVpcAddresses(network, lookUpResource(network.subnets, nic.subnetId));
  return (
    containsRanges(PRIVATE_ADDRESSES[getAddressFamily(addresses)], addresses) || containsRanges(vpcAddresses, addresses)
  );
}

/** Checks the inbound rules for `port`, or all inbound rules when none covers `port`. */
function allowsOnlyPrivateSources({ network, iac, nic, port, requireExplicit }: PrivateDesignQuery): boolean {
  if (isMissing(nic.securityGroupIds)) return false;
  const rules: SecurityGroupRule[] = [];
  for (const groupId of nic.securityGroupIds) {
    const group = lookUpResource(network.securityGroups, groupId);
    if (isMissing(group)) return false;
    const declaration = iac?.declarations[groupId];
    if (!requireExplicit || !declaration?.isImplicit) rules.push(...group.ingress);
  }
  const portRules = rules.filter((rule) => coversPort(rule, port) || isMissing(getTcpPorts(rule)));
  if (requireExplicit && portRules.length === 0) return false;
  return (portRules.length > 0 ? portRules : rules).every((rule) => hasPrivateSource(network, nic, rule));
}

/** Returns `undefined` when `query.instance` is not private by design, or when a fact that decides it is missing. */
export function findPrivateReason(query: PrivateDesignQuery): PrivateReason | undefined {
  const { network, instance } = query;
  const interfaces = listInstanceInterfaces(network, instance);
  const mayHavePublicIp = interfaces.some(({ addresses }) => addresses.some((address) => address.public !== null));
  if (mayHavePublicIp || interfaces.length < instance.interfaceIds.length) return undefined;
  const explicitQuery = { ...query, requireExplicit: true };
  if (instance.state !== 'running') {
    // It may get a public IP when it starts, so a missing route alone proves nothing.
    const isPrivate = isInPrivateSubnet(allowsOnlyPrivateSources(explicitQuery) ? query : explicitQuery);
    return isPrivate ? 'private-subnet' : undefined;
  }
  if (isInPrivateSubnet(query)) return 'private-subnet';
  // An IPv6 address in a public subnet is a public IP, so a missing rule alone proves nothing.
  return allowsOnlyPrivateSources(query.isIpv6 ? explicitQuery : query) ? 'private-sources' : undefined;
}
