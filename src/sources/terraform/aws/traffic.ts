import { normalizeCidr } from '../../../model/address.ts';
import { createMissingFact, type Fact, getKnownValue, isMissing } from '../../../model/fact.ts';
import { type AddressRef, createUnassignedAddress, type PortRange, type Protocol } from '../../../model/network.ts';
import { Unknown, type Value } from '../../../parsers/hcl/values/value.ts';
import type { BlockView, ResourceInstance } from '../configuration.ts';
import {
  getRequiredInteger,
  getRequiredString,
  toLiteralString,
  toMissingReason,
  toResourceHeader,
} from './arguments.ts';
import { findElasticIpOwner } from './elastic-ips.ts';
import type { NetworkBuilder } from './network-builder.ts';
import { isNewResource } from './preexisting.ts';
import { INSTANCE_RESOURCE_TYPES } from './resource-types.ts';

export const FULL_PORT_RANGE: PortRange = { from: 0, to: 65535 };
const PROTOCOLS: Record<string, Protocol> = { '-1': 'all', 1: 'icmp', 6: 'tcp', 17: 'udp', 58: 'icmpv6' };

interface Traffic {
  protocol: Fact<Protocol>;
  ports: Fact<PortRange>;
}

export function parseRuleTraffic(rule: BlockView, protocolArgument: string): Traffic {
  const text = getRequiredString(rule, protocolArgument);
  const protocol = isMissing(text) ? text : Object.hasOwn(PROTOCOLS, text) ? `${PROTOCOLS[text]}` : text.toLowerCase();
  if (isMissing(protocol)) return { protocol, ports: protocol };
  if (protocol !== 'tcp' && protocol !== 'udp') return { protocol, ports: FULL_PORT_RANGE };
  const from = getRequiredInteger(rule, 'from_port');
  const to = getRequiredInteger(rule, 'to_port');
  if (isMissing(from)) return { protocol, ports: from };
  if (isMissing(to)) return { protocol, ports: to };
  return {
    protocol,
    ports: from < 0 || to < from ? createMissingFact('from_port and to_port are not a valid port range') : { from, to },
  };
}

/** Parses the protocol and ports of `rule`, an inline block of a security group or network ACL. */
export function parseInlineRuleTraffic(rule: BlockView): Traffic {
  const traffic = parseRuleTraffic(rule, 'protocol');
  const hasPorts = ['from_port', 'to_port'].some((name) => getKnownValue(getRequiredInteger(rule, name)));
  if (traffic.protocol !== 'all' || !hasPorts) return traffic;
  const missingReason = createMissingFact(
    'the AWS provider rejects a rule for all protocols unless from_port and to_port are 0',
  );
  return { protocol: missingReason, ports: missingReason };
}

function resolvePendingCidr({ ids, links }: NetworkBuilder, value: Unknown): Fact<string> {
  const [address, suffix, ...rest] = value.parts ?? [];
  const reference = address instanceof Unknown && suffix === '/32' && rest.length === 0 ? address.reference : undefined;
  const resource = reference && ids.findManaged(reference.address);
  const kind = /^(private|public)_ip$/.exec(reference?.attribute ?? '')?.[1] as 'private' | 'public' | undefined;
  if (!resource || !kind) return toMissingReason(value);
  if ([...INSTANCE_RESOURCE_TYPES, 'aws_network_interface'].includes(resource.type))
    return createUnassignedAddress(resource.address, kind);
  const owner =
    resource.type === 'aws_eip' ? getKnownValue(findElasticIpOwner(ids, links, resource.address)) : undefined;
  // An Elastic IP that is not allocated yet, such as one for a NAT gateway, cannot be the source IP of the apply.
  if (owner === null && kind === 'public' && isNewResource(resource))
    return createUnassignedAddress(resource.address, kind);
  return owner ? createUnassignedAddress(owner.id, kind) : toMissingReason(value);
}

export function resolveCidrBlock(builder: NetworkBuilder, value: Value): Fact<string> {
  if (value instanceof Unknown) return resolvePendingCidr(builder, value);
  const text = toLiteralString(value);
  if (text?.includes('\n')) return createMissingFact('a CIDR block may contain a newline, which chomp() would remove');
  return (text?.includes('/') && normalizeCidr(text)) || createMissingFact('a value is not a valid CIDR block');
}

export function resolveCidrRef(builder: NetworkBuilder, value: Value): Fact<AddressRef> {
  const cidr = resolveCidrBlock(builder, value);
  return isMissing(cidr) ? cidr : { kind: 'cidr', cidr };
}

export function resolvePrefixListRef(
  builder: NetworkBuilder,
  value: Value,
  referrer: ResourceInstance,
): Fact<AddressRef> {
  const { ids, network } = builder;
  const id = ids.resolve(value, referrer);
  if (isMissing(id)) return id;
  builder.include(network.prefixLists, id, () => {
    const resource = ids.findManaged(id);
    const base = resource ? toResourceHeader(resource) : ids.existing.network.prefixLists.items[id];
    const initialEntries: Fact<string>[] = resource
      ? resource
          .listBlocks('entry')
          .map((entry) => resolveCidrBlock(builder, entry instanceof Unknown ? entry : entry.get('cidr')))
      : [ids.existing.network.prefixLists.items[id]?.cidrs ?? ids.requestUnmanaged('prefix-list', id, referrer)].flat();
    const standaloneEntries = builder
      .listPresentLinks(id, 'aws_ec2_managed_prefix_list_entry', 'prefix_list_id', 'security-group')
      .map(({ resource: entry, uncertainty }) => uncertainty ?? resolveCidrBlock(builder, entry.get('cidr')));
    const entries = [...initialEntries, ...standaloneEntries];
    const missingReason = entries.find(isMissing) ?? builder.findMutatorUncertainty('links', id);
    const cidrs = missingReason
      ? { missing: missingReason.missing, iamAction: missingReason.iamAction, input: missingReason.input }
      : entries.flatMap((cidr) => getKnownValue(cidr) ?? []);
    return { id, location: referrer.location, ...base, cidrs };
  });
  return { kind: 'prefix-list', id };
}

// An IPv6 CIDR block that AWS has not assigned yet is still known to be IPv6, so it cannot affect an IPv4 connection.

export const ANY_IPV6 = '::/0';
/** Each half is more specific than a route to `::/0`, like the unknown CIDR block that they represent. */
export const IPV6_HALF_CIDRS = ['::/1', '8000::/1'];

/**
 * Returns the protocol for an `ANY_IPV6` rule that represents `unknownCidr`. It is missing if the rule could match TCP,
 * so the rule neither definitely applies nor is ruled out.
 */
export function toUncertainProtocol(protocol: Fact<Protocol>, unknownCidr: Unknown): Fact<Protocol> {
  return protocol === 'tcp' || protocol === 'all' ? toMissingReason(unknownCidr) : protocol;
}

export function isUnknown(value: Value): value is Unknown {
  return value instanceof Unknown;
}
