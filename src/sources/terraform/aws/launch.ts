import { createMissingFact, type Fact, isMissing, type Missing } from '../../../model/fact.ts';
import { Unknown, type Value } from '../../../parsers/hcl/values/value.ts';
import type { BlockView, ResourceInstance } from '../configuration.ts';
import {
  findFirstNonEmptyList,
  getNestedArgument,
  isArgumentSet,
  listSetElements,
  toLiteralString,
  toMissingReason,
  toStringFact,
} from './arguments.ts';
import type { IdResolver } from './id-resolver.ts';
import { isNewResource } from './preexisting.ts';

/** A network interface at launch: either an existing one or the settings of a new one. */
export interface LaunchInterface {
  deviceIndex: number;
  existingId: Value;
  subnetId: Value;
  securityGroupIds: Value[];
  securityGroupNames: Value[];
  publicIp: Value;
  privateIp: Value;
  secondaryIps: Value[];
  ipv6Count: Value;
  ipv6Addresses: Value[];
}

/** The arguments of an instance merged over those of its launch template. */
export interface LaunchSettings {
  image: Value;
  keyName: Value;
  metadataEndpoint: Value;
  /** The primary network interface is first. */
  interfaces: LaunchInterface[];
}

/** Reads an argument by name. Every argument of an unreadable launch template is unknown. */
type ArgumentReader = (name: string) => Value;

/**
 * Checks whether `requestedVersion` is the latest version of `template`. Each change creates a version, and the
 * configuration describes only the latest.
 */
function isConfiguredVersion(template: ResourceInstance, requestedVersion: Value): boolean {
  if (isNewResource(template) || requestedVersion === '$Latest') return true;
  const version =
    isArgumentSet(requestedVersion) && requestedVersion !== '$Default'
      ? requestedVersion
      : template.getAttribute('default_version');
  if (version instanceof Unknown) return version.reference?.address === template.address;
  return String(version) === String(template.getAttribute('latest_version'));
}

export function findLaunchTemplate(ids: IdResolver, instance: ResourceInstance): Fact<ResourceInstance> | null {
  const [block] = instance.listBlocks('launch_template');
  if (!block) return null;
  if (block instanceof Unknown) return toMissingReason(block);
  const name = block.get('name');
  const namedTemplate =
    name instanceof Unknown
      ? ids.findManaged(name.reference?.address ?? '')
      : ids.listByName('aws_launch_template', toLiteralString(name) ?? '-')[0];
  const template = isArgumentSet(block.get('id'))
    ? ids.findManaged(ids.resolve(block.get('id'), instance))
    : namedTemplate;
  if (template?.type !== 'aws_launch_template') {
    return createMissingFact(`the launch template of ${instance.address} is not in this configuration`);
  }
  return isConfiguredVersion(template, block.get('version'))
    ? template
    : createMissingFact(`${instance.address} may use an earlier version of ${template.address}`);
}

function createArgumentReader(block: BlockView | Unknown | Missing | null | undefined): ArgumentReader {
  if (isMissing(block)) return () => new Unknown(block);
  return (name) => (block instanceof Unknown ? block : (block?.get(name) ?? null));
}

function findFirstSet(...values: Value[]): Value {
  return values.find(isArgumentSet) ?? null;
}

function parseDeviceIndex(readArgument: ArgumentReader): number {
  return Number(toStringFact(readArgument('device_index'))) || 0;
}

function parseLaunchInterface(readArgument: ArgumentReader): LaunchInterface {
  return {
    deviceIndex: parseDeviceIndex(readArgument),
    existingId: readArgument('network_interface_id'),
    subnetId: readArgument('subnet_id'),
    securityGroupIds: listSetElements(readArgument('security_groups')),
    securityGroupNames: [],
    publicIp: readArgument('associate_public_ip_address'),
    privateIp: readArgument('private_ip_address'),
    secondaryIps: [],
    ipv6Count: readArgument('ipv6_address_count'),
    ipv6Addresses: listSetElements(readArgument('ipv6_addresses')),
  };
}

/** Detects a launch that AWS rejects: security groups may be set on the instance or its interfaces, but not both. */
function findSecurityGroupConflict(instance: ResourceInstance, template: ResourceInstance): Unknown | undefined {
  const hasAnyArgument = (block: BlockView, ...names: string[]): boolean =>
    names.some((name) => listSetElements(block.get(name)).length > 0);
  // With these arguments the provider creates a network interface and moves the instance's security groups to it.
  const createsInterface =
    hasAnyArgument(instance, 'subnet_id') &&
    hasAnyArgument(instance, 'associate_public_ip_address', 'private_ip', 'secondary_private_ips');
  const hasInstanceLevelGroups =
    hasAnyArgument(template, 'vpc_security_group_ids', 'security_group_names') ||
    (!createsInterface && hasAnyArgument(instance, 'vpc_security_group_ids', 'security_groups'));
  const hasInterface = createsInterface || template.listBlocks('network_interfaces').length > 0;
  if (!isNewResource(instance) || !hasInstanceLevelGroups || !hasInterface) return undefined;
  return new Unknown(
    `AWS may reject ${instance.address}: it specifies both a network interface and instance-level security groups`,
  );
}

function listLaunchInterfaces(instance: ResourceInstance, template: Fact<ResourceInstance> | null): LaunchInterface[] {
  const instanceBlocks = [
    ...instance.listBlocks('primary_network_interface'),
    ...instance.listBlocks('network_interface'),
  ];
  const blocks =
    instanceBlocks.length > 0 || !template
      ? instanceBlocks
      : isMissing(template)
        ? [template]
        : template.listBlocks('network_interfaces');
  const interfaces = blocks.map((block) => parseLaunchInterface(createArgumentReader(block)));
  const secondaryInterfaces = interfaces
    .filter(({ deviceIndex }) => deviceIndex !== 0)
    .sort((left, right) => left.deviceIndex - right.deviceIndex);
  const base =
    interfaces.find(({ deviceIndex }) => deviceIndex === 0) ?? parseLaunchInterface(createArgumentReader(null));
  const readTemplateArgument = createArgumentReader(template);
  const instanceGroupIds = listSetElements(instance.get('vpc_security_group_ids'));
  const instanceGroupNames = listSetElements(instance.get('security_groups'));
  const hasInstanceGroups = instanceGroupIds.length + instanceGroupNames.length > 0;
  const primary: LaunchInterface = {
    ...base,
    // An instance that sets `subnet_id` gets a new network interface in that subnet.
    existingId: instanceBlocks.length === 0 && isArgumentSet(instance.get('subnet_id')) ? null : base.existingId,
    subnetId: findFirstSet(instance.get('subnet_id'), base.subnetId),
    securityGroupIds: hasInstanceGroups
      ? instanceGroupIds
      : findFirstNonEmptyList(base.securityGroupIds, readTemplateArgument('vpc_security_group_ids')),
    securityGroupNames: hasInstanceGroups
      ? instanceGroupNames
      : listSetElements(readTemplateArgument('security_group_names')),
    publicIp: findFirstSet(instance.get('associate_public_ip_address'), base.publicIp),
    privateIp: findFirstSet(instance.get('private_ip'), base.privateIp),
    secondaryIps: listSetElements(instance.get('secondary_private_ips')),
    ipv6Count: findFirstSet(instance.get('ipv6_address_count'), base.ipv6Count),
    ipv6Addresses: findFirstNonEmptyList(instance.get('ipv6_addresses'), base.ipv6Addresses),
  };
  const rejection = template && !isMissing(template) && findSecurityGroupConflict(instance, template);
  return [
    rejection ? { ...primary, securityGroupIds: [rejection], securityGroupNames: [] } : primary,
    ...secondaryInterfaces,
  ];
}

export function resolveLaunchSettings(ids: IdResolver, instance: ResourceInstance): LaunchSettings {
  const template = findLaunchTemplate(ids, instance);
  const readTemplateArgument = createArgumentReader(template);
  const getMetadataEndpoint = (block: BlockView): Value =>
    getNestedArgument(block, 'metadata_options', 'http_endpoint');
  return {
    image: findFirstSet(instance.get('ami'), readTemplateArgument('image_id')),
    keyName: findFirstSet(instance.get('key_name'), readTemplateArgument('key_name')),
    metadataEndpoint: findFirstSet(
      getMetadataEndpoint(instance),
      template && !isMissing(template) ? getMetadataEndpoint(template) : readTemplateArgument(''),
    ),
    interfaces: listLaunchInterfaces(instance, template),
  };
}

/** Builds the settings of a network interface that is attached after launch. */
export function buildAttachedInterface(existingId: Value, deviceIndex: number): LaunchInterface {
  return { ...parseLaunchInterface(createArgumentReader(null)), existingId, deviceIndex };
}
