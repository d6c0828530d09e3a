import { createMissingFact, type Fact, getKnownValue, isMissing, type Missing } from '../../../model/fact.ts';
import type { InterfaceAddress, NetworkInterface, PublicAddress, ResourceId } from '../../../model/network.ts';
import { Unknown, type Value } from '../../../parsers/hcl/values/value.ts';
import type { ResourceInstance } from '../configuration.ts';
import {
  findFirstNonEmptyList,
  isArgumentSet,
  listSetElements,
  toBooleanFact,
  toResourceHeader,
  toStringFact,
} from './arguments.ts';
import { applyElasticIps, listElasticIpAssociations } from './elastic-ips.ts';
import { isAwsAssignedId } from './id-resolver.ts';
import type { LaunchInterface } from './launch.ts';
import type { NetworkBuilder } from './network-builder.ts';
import { findPreexistingUncertainty } from './preexisting.ts';
import { findSecurityGroupByName, includeSecurityGroup } from './security-groups.ts';
import { getAutoAssignSetting, includeSubnet, resolveDefaultSubnetId } from './subnets.ts';
import type { MutationKind } from './unmodeled-mutators.ts';

/** The attachment of a network interface to an instance. */
interface InterfaceAttachment {
  instance: ResourceInstance;
  settings: LaunchInterface;
  /** AWS auto-assigns a public IP only to an instance that is launched with a single network interface. */
  isOnlyInterface: boolean;
}

/** A network interface before Elastic IP associations and security group attachments are applied. */
interface BaseInterface extends Omit<NetworkInterface, 'instanceId' | 'deviceIndex' | 'vpcId' | 'securityGroupIds'> {
  securityGroups: Value[];
}

function resolveSecurityGroupId(
  builder: NetworkBuilder,
  value: Value,
  vpcId: Fact<ResourceId>,
  referrer: ResourceInstance,
): Fact<ResourceId> {
  const { ids } = builder;
  const namedSecurityGroup = findSecurityGroupByName(builder, value);
  if (namedSecurityGroup) return namedSecurityGroup.address;
  if (value === 'default') return ids.resolveVpcDefault(vpcId, 'default_security_group_id');
  const id = ids.resolve(value, referrer);
  if (typeof value !== 'string' || id !== value || isAwsAssignedId(value)) return id;
  const securityGroups = Object.values(ids.existing.network.securityGroups.items);
  return (
    securityGroups.find((securityGroup) => securityGroup.name === value && securityGroup.vpcId === vpcId)?.id ?? value
  );
}

/**
 * Adds the security groups of network interface `nicId` and returns their IDs. An unknown security group cannot
 * restrict what the others allow, so it is replaced by a placeholder that may allow any traffic.
 */
export function includeSecurityGroups(
  builder: NetworkBuilder,
  nicId: ResourceId,
  groupIds: Fact<ResourceId>[],
  referrer: ResourceInstance,
): Fact<ResourceId[]> {
  const knownIds = [...new Set(groupIds.flatMap((id) => getKnownValue(id) ?? []))];
  const missingReason = groupIds.find(isMissing);
  for (const id of knownIds) includeSecurityGroup(builder, id, referrer);
  if (!missingReason || knownIds.length === 0) return missingReason ?? knownIds;
  const id = `${nicId}.other_groups`;
  const rules = [{ protocol: missingReason, ports: missingReason, peer: missingReason, location: referrer.location }];
  builder.network.securityGroups.items[id] = {
    id,
    location: referrer.location,
    vpcId: missingReason,
    ingress: rules,
    egress: rules,
  };
  return [...knownIds, id];
}

function toIpAddress(value: Value, owner: ResourceInstance): Fact<string> {
  return toStringFact(value) ?? createMissingFact(`${owner.address} has no IP address until it is created`);
}

function resolveAutoAssignedAddress(
  builder: NetworkBuilder,
  { instance, settings, isOnlyInterface }: InterfaceAttachment,
  subnetId: Fact<ResourceId>,
): Fact<PublicAddress | null> {
  if (!isOnlyInterface) return null;
  const isRequested = isArgumentSet(settings.existingId) ? null : toBooleanFact(settings.publicIp);
  if (isRequested === false && !isArgumentSet(settings.subnetId)) {
    return createMissingFact('without a subnet_id, the AWS provider may ignore associate_public_ip_address');
  }
  const isAssigned = isRequested ?? getAutoAssignSetting(builder, subnetId, 'publicIp', instance);
  // An existing instance keeps the public IP assignment from its launch, regardless of the subnet's current setting.
  const recordedIp = instance.getAttribute('public_ip');
  if (recordedIp === '' && !(instance.getAttribute('id') instanceof Unknown)) return null;
  if (isMissing(isAssigned)) return isAssigned;
  const isRetained =
    typeof recordedIp === 'string' &&
    builder.ids.configuration.listResources('aws_eip').length === 0 &&
    instance.getAttribute('associate_public_ip_address') === true;
  return isAssigned || isRetained
    ? { ip: toIpAddress(instance.getAttribute('public_ip'), instance), isElastic: false }
    : null;
}

function listIpv6Addresses(
  builder: NetworkBuilder,
  explicitAddresses: Value[],
  count: Value,
  subnetId: Fact<ResourceId>,
  owner: ResourceInstance,
): Fact<string>[] {
  if (explicitAddresses.length > 0) return explicitAddresses.map((value) => toIpAddress(value, owner));
  if (count instanceof Unknown) return [];
  const isAssigned = Number(count) > 0 || getAutoAssignSetting(builder, subnetId, 'ipv6', owner) === true;
  return isAssigned ? [toIpAddress(listSetElements(owner.getAttribute('ipv6_addresses'))[0] ?? null, owner)] : [];
}

function buildInterfaceAddresses(
  builder: NetworkBuilder,
  attachment: InterfaceAttachment,
  owner: ResourceInstance,
  ips: Value[],
  subnetId: Fact<ResourceId>,
): InterfaceAddress[] {
  return ips.map((ip, index) => ({
    privateIp: toIpAddress(ip, owner),
    isPrimary: index === 0,
    public: index === 0 ? resolveAutoAssignedAddress(builder, attachment, subnetId) : null,
  }));
}

function buildLaunchInterface(builder: NetworkBuilder, id: ResourceId, attachment: InterfaceAttachment): BaseInterface {
  const { instance, settings } = attachment;
  const subnetId = isArgumentSet(settings.subnetId)
    ? builder.ids.resolve(settings.subnetId, instance)
    : resolveDefaultSubnetId(builder, instance);
  const privateIp =
    settings.deviceIndex === 0 && !isArgumentSet(settings.privateIp)
      ? instance.getAttribute('private_ip')
      : settings.privateIp;
  return {
    id,
    location: instance.location,
    subnetId,
    securityGroups: [...settings.securityGroupIds, ...settings.securityGroupNames],
    addresses: buildInterfaceAddresses(builder, attachment, instance, [privateIp, ...settings.secondaryIps], subnetId),
    ipv6Addresses: listIpv6Addresses(builder, settings.ipv6Addresses, settings.ipv6Count, subnetId, instance),
  };
}

function buildManagedInterface(
  builder: NetworkBuilder,
  resource: ResourceInstance,
  attachment: InterfaceAttachment,
): BaseInterface {
  const subnetId = builder.resolveRequiredId(resource, 'subnet_id');
  const explicitIps = findFirstNonEmptyList(resource.get('private_ip_list'), resource.get('private_ips'));
  const ips = explicitIps.length > 0 ? explicitIps : [resource.getAttribute('private_ip')];
  const ipv6 = findFirstNonEmptyList(resource.get('ipv6_address_list'), resource.get('ipv6_addresses'));
  return {
    ...toResourceHeader(resource),
    subnetId,
    securityGroups: listSetElements(resource.get('security_groups')),
    addresses: buildInterfaceAddresses(builder, attachment, resource, ips, subnetId),
    ipv6Addresses: listIpv6Addresses(builder, ipv6, resource.get('ipv6_address_count'), subnetId, resource),
  };
}

function buildExistingInterface(
  builder: NetworkBuilder,
  existingInterface: NetworkInterface,
  attachment: InterfaceAttachment,
): BaseInterface {
  const { instance } = attachment;
  const subnetId = builder.ids.canonicalize(existingInterface.subnetId, instance);
  const securityGroups = isMissing(existingInterface.securityGroupIds)
    ? [new Unknown(existingInterface.securityGroupIds)]
    : existingInterface.securityGroupIds;
  const addresses = existingInterface.addresses.map((address) => ({
    ...address,
    public: address.public ?? (address.isPrimary ? resolveAutoAssignedAddress(builder, attachment, subnetId) : null),
  }));
  return { ...existingInterface, location: instance.location, subnetId, securityGroups, addresses };
}

function buildBaseInterface(builder: NetworkBuilder, id: ResourceId, attachment: InterfaceAttachment): BaseInterface {
  const { ids } = builder;
  const { instance, settings } = attachment;
  if (!isArgumentSet(settings.existingId)) return buildLaunchInterface(builder, id, attachment);
  const resource = ids.findManaged(id);
  if (resource) return buildManagedInterface(builder, resource, attachment);
  const existingInterface = ids.existing.network.interfaces.items[id];
  if (existingInterface) return buildExistingInterface(builder, existingInterface, attachment);
  const resolvedId = ids.resolve(settings.existingId, instance);
  const missingReason = isMissing(resolvedId) ? resolvedId : ids.requestUnmanaged('interface', id, instance);
  return {
    id,
    location: instance.location,
    subnetId: missingReason,
    securityGroups: [new Unknown(missingReason)],
    addresses: [{ privateIp: missingReason, isPrimary: true, public: missingReason }],
    ipv6Addresses: [],
  };
}

export function includeInterface(builder: NetworkBuilder, attachment: InterfaceAttachment): NetworkInterface {
  const { ids } = builder;
  const { instance, settings } = attachment;
  const { deviceIndex } = settings;
  const derivedId = `${instance.address}.${deviceIndex === 0 ? 'primary_network_interface_id' : `network_interface.${deviceIndex}`}`;
  const id =
    (isArgumentSet(settings.existingId) && getKnownValue(ids.resolve(settings.existingId, instance))) || derivedId;
  return builder.include(builder.network.interfaces, id, () => {
    const { securityGroups, ...base } = buildBaseInterface(builder, id, attachment);
    const vpcId = isMissing(base.subnetId) ? base.subnetId : includeSubnet(builder, base.subnetId, instance).vpcId;
    const aliases = [...new Set([id, derivedId])];
    const findUncertainty = (kind: MutationKind): Missing | undefined =>
      aliases.map((alias) => builder.findMutatorUncertainty(kind, alias)).find(Boolean);
    const mutatorUncertainty = findUncertainty('groups');

    const explicitGroupIds = securityGroups.map((value) => resolveSecurityGroupId(builder, value, vpcId, instance));
    const attachedGroupIds = aliases
      .flatMap((alias) =>
        builder.listPresentLinks(
          alias,
          'aws_network_interface_sg_attachment',
          'network_interface_id',
          'security-group',
        ),
      )
      .map(({ resource, uncertainty }) => uncertainty ?? builder.resolveRequiredId(resource, 'security_group_id'));
    const launchGroupIds =
      explicitGroupIds.length > 0 ? explicitGroupIds : [ids.resolveVpcDefault(vpcId, 'default_security_group_id')];
    const securityGroupIds = includeSecurityGroups(
      builder,
      id,
      [...launchGroupIds, ...attachedGroupIds, ...(mutatorUncertainty ? [mutatorUncertainty] : [])],
      instance,
    );

    const primaryInstanceId = deviceIndex === 0 ? instance.address : undefined;
    const associations = listElasticIpAssociations(builder, aliases, primaryInstanceId, !attachment.isOnlyInterface);
    const addressUncertainty =
      findUncertainty('address') ??
      (primaryInstanceId
        ? (builder.findMutatorUncertainty('address', primaryInstanceId) ??
          findPreexistingUncertainty(ids, primaryInstanceId, 'address'))
        : undefined);
    const addresses = applyElasticIps(base.addresses, associations, addressUncertainty);
    return { ...base, instanceId: instance.address, deviceIndex, vpcId, securityGroupIds, addresses };
  });
}
