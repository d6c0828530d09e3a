import { isIpAddress } from '../../../model/address.ts';
import type { Destination } from '../../../model/evidence.ts';
import { getKnownValue, isMissing } from '../../../model/fact.ts';
import type { NetworkInterface, ResourceId } from '../../../model/network.ts';
import { PendingCoalesce, Unknown, type Value } from '../../../parsers/hcl/values/value.ts';
import { findReferencedResource, listResourcesByTypes, type ResourceInstance } from '../configuration.ts';
import { listSetElements, toLiteralString } from './arguments.ts';
import { findElasticIpOwner, resolveElasticIpId } from './elastic-ips.ts';
import { includeInstance } from './instances.ts';
import { getPrimaryInterface, type ResolvedHost } from './model.ts';
import { NetworkBuilder } from './network-builder.ts';
import { findPreexistingUncertainty } from './preexisting.ts';
import { INSTANCE_RESOURCE_TYPES } from './resource-types.ts';

const OTHER_HOST: ResolvedHost = { kind: 'other' };
/** A chain of CNAME records longer than this is treated as a cycle. */
const MAX_CNAME_DEPTH = 8;

const QUOTED_REFERENCE = /^(self|var|local|module|data|aws_\w+)\.\S*_(ip|dns)$/;

function buildInstanceHost(
  nic: NetworkInterface | undefined,
  kind: Destination['kind'],
  addressIndex = 0,
): ResolvedHost {
  if (!nic?.instanceId) return OTHER_HOST;
  return { kind: 'instance', instanceId: nic.instanceId, destination: { interfaceId: nic.id, kind, addressIndex } };
}

function getDestinationKind(attribute: string): Destination['kind'] | undefined {
  if (/^public_(ip|dns)$/.test(attribute)) return 'public';
  if (/^private_(ip|dns|dns_name|ips|ip_list)(\.\d+)?$/.test(attribute)) return 'private';
  return /^ipv6_address(es|_list)\.\d+$/.test(attribute) ? 'ipv6' : undefined;
}

/** Resolves the `host` argument of a connection block against the network as it is after apply. */
export class HostResolver {
  private readonly builder: NetworkBuilder;
  /** Indexed by IP address, DNS name and Elastic IP allocation ID. */
  private hostsByAddress?: Map<string, ResolvedHost[]>;
  private recordsByName?: Map<string, ResourceInstance>;

  constructor(builder: NetworkBuilder) {
    this.builder = builder;
  }

  resolve(value: Value, depth = 0): ResolvedHost {
    if (value instanceof Unknown) {
      const resource = findReferencedResource(this.builder.ids.configuration, value);
      const host = resource && value.reference && this.resolveAttribute(resource, value.reference.attribute, depth);
      return (
        host ?? this.resolveFirstPresent(value, depth) ?? { kind: 'unknown', reason: value.reason, input: value.input }
      );
    }
    if (value !== null && typeof value === 'object')
      return { kind: 'unknown', reason: 'it is a collection, not a string' };
    if (QUOTED_REFERENCE.test(`${value}`))
      return { kind: 'unknown', reason: 'it is a quoted reference, which Terraform treats as literal text' };
    const text = toLiteralString(value)
      ?.toLowerCase()
      .replace(/^\[(.*)\]$|\.$/, '$1');
    if (!text) return OTHER_HOST;
    const [matchedHost, conflictingHost] = this.listHostsByAddress(text);
    if (conflictingHost) return { kind: 'unknown', reason: 'multiple instances have that address' };
    const record = matchedHost || isIpAddress(text) ? undefined : this.findRecordByName(text);
    return matchedHost ?? (record ? this.resolveRecord(record, depth) : OTHER_HOST);
  }

  private resolveAttribute(resource: ResourceInstance, attribute: string, depth: number): ResolvedHost | undefined {
    const { network, ids } = this.builder;
    const { address, type, mode } = resource;
    if (type === 'aws_route53_record' && mode === 'managed') return this.resolveRecord(resource, depth);
    const kind = getDestinationKind(attribute);
    if (!kind) return undefined;
    const index = Number(attribute.split('.')[1] ?? 0);
    let host: ResolvedHost | undefined;
    if (type === 'aws_eip' || type === 'aws_eip_association') {
      const eipId = resolveElasticIpId(ids, resource);
      host = isMissing(eipId) ? undefined : this.resolveElasticIp(eipId, kind);
    } else if (INSTANCE_RESOURCE_TYPES.includes(type) && mode === 'managed') {
      host = buildInstanceHost(getPrimaryInterface(network, address), kind, index);
    } else if (type === 'aws_network_interface' && network.interfaces.items[address]) {
      host = buildInstanceHost(network.interfaces.items[address], kind, index);
    }
    return host?.kind === 'instance' ? { ...host, reference: { address, type, attribute } } : host;
  }

  private resolveFirstPresent(value: Unknown, depth: number): ResolvedHost | undefined {
    const { ids, links } = this.builder;
    for (const candidate of value instanceof PendingCoalesce ? value.candidates : []) {
      const host = this.resolve(candidate, depth);
      if (host.kind !== 'instance') return undefined;
      const resource = host.reference && ids.configuration.findResource(host.reference.address);
      if (!host.reference || !resource) return host;
      const { attribute } = host.reference;
      if (!INSTANCE_RESOURCE_TYPES.includes(resource.type) || host.destination.kind === 'private') return host;
      if (attribute !== 'public_ip') return undefined;
      // The attribute contains the public IP that the instance had at launch.
      const launchBuilder = new NetworkBuilder(ids, links, { resource, when: 'create' });
      includeInstance(launchBuilder, resource);
      const address = launchBuilder.network.interfaces.items[host.destination.interfaceId]?.addresses[0]?.public;
      if (address !== null)
        return isMissing(address) ? { kind: 'unknown', reason: address.missing, input: address.input } : host;
    }
    return undefined;
  }

  private resolveElasticIp(eipId: ResourceId, kind: Destination['kind']): ResolvedHost | undefined {
    const { ids, links, network } = this.builder;
    const [matchedHost, conflictingHost] = this.listHostsByAddress(eipId);
    if (conflictingHost)
      return { kind: 'unknown', reason: `${eipId} has multiple associations, and only one takes effect` };
    if (matchedHost?.kind === 'instance') return { ...matchedHost, destination: { ...matchedHost.destination, kind } };
    const eip = ids.findManaged(eipId);
    const owner =
      findElasticIpOwner(ids, links, eipId) ??
      this.builder.findMutatorUncertainty('address', eipId) ??
      findPreexistingUncertainty(ids, eipId, 'address');
    if (isMissing(owner)) return { kind: 'unknown', reason: owner.missing, input: owner.input };
    if (owner) {
      const address = getPrimaryInterface(network, owner.id)?.addresses[0]?.public;
      const unmanagedOwnerReason = `${eipId} is associated with ${owner.id}, which is not an instance in this configuration`;
      return { kind: 'unknown', reason: isMissing(address) ? address.missing : unmanagedOwnerReason };
    }
    if (!eip) return undefined;
    // A load balancer or NAT gateway may use the Elastic IP, or instances of a launch template may associate it at
    // boot.
    const consumers = listResourcesByTypes(ids.configuration, [
      'aws_lb',
      'aws_alb',
      'aws_nat_gateway',
      'aws_launch_template',
    ]);
    const consumer = consumers.find((candidate) => ids.configuration.dependsOn(candidate, eip));
    if (consumer) return { kind: 'unknown', reason: `${eipId} is used by ${consumer.address}, not by an instance` };
    return { kind: 'unassociated', address: eipId, location: eip.location };
  }

  private resolveRecord(record: ResourceInstance, depth: number): ResolvedHost {
    const [value, secondValue] = listSetElements(record.get('records'));
    if (value === undefined || secondValue !== undefined || depth >= MAX_CNAME_DEPTH) {
      return { kind: 'unknown', reason: `${record.address} does not resolve to a single address` };
    }
    const host = this.resolve(value, depth + 1);
    return host.kind === 'instance' ? { ...host, records: [record, ...(host.records ?? [])] } : host;
  }

  private findRecordByName(name: string): ResourceInstance | undefined {
    this.recordsByName ??= new Map(
      this.builder.ids.configuration
        .listResources('aws_route53_record')
        .filter((record) => ['A', 'AAAA', 'CNAME'].includes(toLiteralString(record.get('type')) ?? ''))
        .sort((left, right) => Number(left.get('type') === 'A') - Number(right.get('type') === 'A'))
        .flatMap((record) =>
          [record.get('name'), record.getAttribute('fqdn')].map(
            (recordName) => [toLiteralString(recordName)?.toLowerCase().replace(/\.$/, '') ?? '', record] as const,
          ),
        ),
    );
    return this.recordsByName.get(name);
  }

  private listHostsByAddress(key: string): ResolvedHost[] {
    if (!this.hostsByAddress) {
      const hostsByAddress = new Map<string, ResolvedHost[]>();
      const addHost = (text: string | undefined, host: ResolvedHost): void => {
        if (text) hostsByAddress.getOrInsert(text, []).push(host);
      };
      for (const nic of Object.values(this.builder.network.interfaces.items)) {
        if (!this.builder.ids.findManaged(nic.instanceId ?? '')) continue;
        for (const [index, address] of nic.addresses.entries()) {
          const publicAddress = getKnownValue(address.public);
          addHost(getKnownValue(address.privateIp), buildInstanceHost(nic, 'private', index));
          for (const text of new Set([publicAddress && getKnownValue(publicAddress.ip), publicAddress?.allocationId]))
            addHost(text ?? undefined, buildInstanceHost(nic, 'public', index));
        }
        for (const [index, address] of nic.ipv6Addresses.entries())
          addHost(getKnownValue(address), buildInstanceHost(nic, 'ipv6', index));
        const instance = nic.deviceIndex === 0 ? this.builder.ids.findManaged(nic.instanceId ?? '') : undefined;
        for (const kind of ['public', 'private'] as const)
          addHost(toLiteralString(instance?.getAttribute(`${kind}_dns`)), buildInstanceHost(nic, kind));
      }
      this.hostsByAddress = hostsByAddress;
    }
    return this.hostsByAddress.get(key) ?? [];
  }
}
