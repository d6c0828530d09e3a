import { getKnownValue, isMissing } from '../../../model/fact.ts';
import type { ConnectionBlockIssue, ProvisionerConnection, ProvisioningState } from '../../../model/iac.ts';
import { findImageUser } from '../../../model/images.ts';
import {
  lookUpResource,
  type Network,
  type NetworkInterface,
  type PublicAddress,
  type ResourceId,
  type RouteTargetKind,
} from '../../../model/network.ts';
import { Unknown, type Value } from '../../../parsers/hcl/values/value.ts';
import { memoizeByObject } from '../../../util/collections.ts';
import { isArgumentSet, stripCommentLines, toBooleanFact } from '../aws/arguments.ts';
import type { AwsModel, ResolvedHost } from '../aws/model.ts';
import { isNewResource } from '../aws/preexisting.ts';
import { INSTANCE_RESOURCE_TYPES } from '../aws/resource-types.ts';
import { type Configuration, findReferencedResource, type ResourceInstance } from '../configuration.ts';
import type { ConnectionSettings } from '../connection-settings.ts';
import { getArgumentText } from '../text/index.ts';
import { findUserDataArgument } from '../user-data/delivery.ts';

export type InstanceHost = Extract<ResolvedHost, { kind: 'instance' }>;

export interface ModelContext {
  configuration: Configuration;
  model: AwsModel;
}

/** A connection hop whose host is an instance in the configuration. */
export interface ConnectionEndpoint extends ModelContext {
  settings: ConnectionSettings;
  host: InstanceHost;
  argument: string;
  provisioningState: ProvisioningState | undefined;
}

const NON_PRIVATE_ROUTE_KINDS: RouteTargetKind[] = ['local', 'internet-gateway', 'nat-gateway', 'egress-only-gateway'];
/** These resource types give access to a VPC without a route in its route tables. */
const PRIVATE_ACCESS_TYPES = ['aws_ec2_client_vpn_endpoint', 'aws_vpn_gateway'];
/** An instance that runs one of these overlay networks also gives access to its VPC. */
const OVERLAY_NETWORK = /tailscale|wireguard|openvpn|zerotier|netbird|twingate|cloudflared|pritunl/i;

/** Resources of these providers can return any value, including the address of an instance. */
const PASS_THROUGH_PROVIDERS =
  /^(aws|awscc|terraform|null|random|time|local|external|http|tfe|template|dns|cloudflare)(_|$)/;

/**
 * Resolves the host in `value`. A machine of another provider, or one named by an unset variable, is classified as
 * `other` rather than `unknown`, because it is outside this configuration.
 */
export function resolveConnectionHost({ configuration, model }: ModelContext, value: Value): ResolvedHost {
  const host = model.resolveHost(value);
  if (host.kind !== 'unknown' || !(value instanceof Unknown)) return host;
  const sourceResource = findReferencedResource(configuration, value);
  if (sourceResource) return PASS_THROUGH_PROVIDERS.test(sourceResource.type) ? host : { kind: 'other' };
  // If the configuration has instances, an unset variable may select one of them.
  return value.input?.kind === 'variable' && model.instances.length === 0 ? { kind: 'other' } : host;
}

export function getHostInterface(network: Network, { destination }: InstanceHost): NetworkInterface | undefined {
  return getKnownValue(lookUpResource(network.interfaces, destination.interfaceId));
}

export function getHostPublicAddress(network: Network, host: InstanceHost): PublicAddress | null | undefined {
  return getKnownValue(getHostInterface(network, host)?.addresses[host.destination.addressIndex]?.public);
}

/** Returns the VPC of `host` if the apply will create it. */
export function findNewVpc({ configuration, model }: ModelContext, host: InstanceHost): ResourceInstance | undefined {
  const vpc = configuration.findResource(getKnownValue(getHostInterface(model.network, host)?.vpcId) ?? '');
  return vpc?.mode === 'managed' && vpc.type === 'aws_vpc' && isNewResource(vpc) ? vpc : undefined;
}

const hasPrivateAccess = memoizeByObject(
  (configuration: Configuration): boolean =>
    configuration.listUnreadModules().length > 0 ||
    PRIVATE_ACCESS_TYPES.some((type) => configuration.listResources(type).length > 0) ||
    configuration.filterResources(({ labels }) => OVERLAY_NETWORK.test(labels.join())).length > 0 ||
    configuration
      .listResources('aws_instance')
      .some((instance) => OVERLAY_NETWORK.test(stripCommentLines(getArgumentText(instance, 'user_data')?.text ?? ''))),
);

/** Returns the new VPC of a host that is addressed by private IP, if no private path leads into that VPC. */
export function findIsolatedVpc(endpoint: ConnectionEndpoint): ResourceId | undefined {
  const { configuration, model, host } = endpoint;
  const vpc = host.destination.kind === 'private' ? findNewVpc(endpoint, host) : undefined;
  if (!vpc || hasPrivateAccess(configuration)) return undefined;
  const { subnets, routeTables } = model.network;
  const nic = getHostInterface(model.network, host);
  const subnet = nic && getKnownValue(lookUpResource(subnets, nic.subnetId));
  const table = subnet && getKnownValue(lookUpResource(routeTables, subnet.routeTableId));
  const isIsolated = table?.routes.every(
    ({ target }) => !isMissing(target) && NON_PRIVATE_ROUTE_KINDS.includes(target.kind),
  );
  return isIsolated ? vpc.address : undefined;
}

export function findTargetElasticIp({
  model,
  host,
  settings,
}: ConnectionEndpoint): ProvisionerConnection['targetElasticIp'] {
  const { reference, destination } = host;
  if (!reference || destination.kind !== 'public') return undefined;
  // By destroy time, a refresh has copied the Elastic IP to the instance's own attributes.
  const isRefreshed = settings.when === 'destroy' && getHostPublicAddress(model.network, host)?.isElastic;
  if (isRefreshed) return { address: `${reference.address}.${reference.attribute}` };
  return reference.type.endsWith('aws_eip') || reference.type === 'aws_eip_association'
    ? { address: reference.address }
    : undefined;
}

/** Detects a stale `public_ip`. It is read once at launch, so it omits an Elastic IP that is associated later. */
function findStaleAddressIssue(
  endpoint: ConnectionEndpoint,
  instance: ResourceInstance,
  reference: string,
): ConnectionBlockIssue | undefined {
  const { configuration, model, settings, host, provisioningState, argument } = endpoint;
  if (
    settings.when === 'destroy' ||
    !getHostPublicAddress(provisioningState?.network ?? model.network, host)?.isElastic
  )
    return undefined;
  const launchState = model.buildProvisioningState(instance, 'create', [host.instanceId]);
  const pendingAssociations = (launchState?.absentResources ?? [])
    .filter(({ layer }) => layer === 'address')
    .map(({ address }) => address);
  const [elasticIp] = pendingAssociations;
  const launchAddress = launchState && getHostPublicAddress(launchState.network, host);
  if (!elasticIp || launchAddress?.isElastic) return undefined;
  const location = settings.getLocation(argument);
  if (launchAddress === null) {
    return {
      code: 'host-empty',
      location,
      cause: { kind: 'late-elastic-ip', argument, attribute: reference, elasticIp },
    };
  }
  const isCertain = pendingAssociations.some((address) => {
    const attachment = configuration.findResource(address);
    return attachment !== undefined && configuration.dependsOn(settings.resource, attachment);
  });
  return { code: 'host-stale', location, attribute: reference, elasticIp, isCertain };
}

/** Detects a host attribute that is empty or stale even though the instance has an IP address. */
export function findHostAddressIssue(endpoint: ConnectionEndpoint): ConnectionBlockIssue | undefined {
  const { configuration, model, settings, host, argument } = endpoint;
  const instance = host.reference && configuration.findResource(host.reference.address);
  if (!host.reference || instance?.mode !== 'managed' || !INSTANCE_RESOURCE_TYPES.includes(instance.type))
    return undefined;
  const reference = `${instance.address}.${host.reference.attribute}`;
  const location = settings.getLocation(argument);
  const buildEmptyHostIssue = (resource: ResourceInstance, setting: string): ConnectionBlockIssue => ({
    code: 'host-empty',
    location,
    cause: { kind: 'setting-disabled', attribute: reference, setting, resource: resource.address },
  });
  const subnet = configuration.findResource(getKnownValue(getHostInterface(model.network, host)?.subnetId) ?? '');
  if (host.reference.attribute === 'private_ip' && subnet && toBooleanFact(subnet.get('ipv6_native')) === true) {
    return {
      code: 'host-empty',
      location,
      cause: { kind: 'ipv6-only', argument, attribute: reference, subnet: subnet.address },
    };
  }
  if (host.destination.kind === 'public' && getHostPublicAddress(model.network, host) === null) return undefined;
  const isSpotCreation = instance.type === 'aws_spot_instance_request' && settings.when === 'create';
  if (isSpotCreation && !toBooleanFact(instance.get('wait_for_fulfillment')))
    return buildEmptyHostIssue(instance, 'wait_for_fulfillment');
  const vpc = host.reference.attribute === 'public_dns' ? findNewVpc(endpoint, host) : undefined;
  if (vpc && !toBooleanFact(vpc.get('enable_dns_hostnames'))) return buildEmptyHostIssue(vpc, 'enable_dns_hostnames');
  return host.destination.kind === 'public' ? findStaleAddressIssue(endpoint, instance, reference) : undefined;
}

/** Checks whether the user data of `instance` may start sshd. Encoded user data and launch templates count. */
function mayStartSshd(instance: ResourceInstance): boolean {
  const argument = findUserDataArgument(instance);
  if (!argument) return instance.listBlocks('launch_template').length > 0;
  const text = getArgumentText(instance, argument)?.text ?? '';
  return !/<(powershell|script)>/.test(text) || /ssh/i.test(text);
}

/** Detects a Linux connection block for a stock Windows AMI, or the reverse. */
export function findPlatformIssue({
  configuration,
  model,
  settings,
  host,
  argument,
}: ConnectionEndpoint): ConnectionBlockIssue | undefined {
  const instance = getKnownValue(lookUpResource(model.network.instances, host.instanceId));
  const resource = configuration.findResource(host.instanceId);
  if (!instance?.launch?.isNew || !resource) return undefined;
  const commonFields = { code: 'connection-other-platform', instance: instance.id } as const;
  if (getKnownValue(instance.image)?.name.startsWith('Windows_Server-') && !mayStartSshd(resource)) {
    return { ...commonFields, isWindows: true, location: settings.getLocation('type') };
  }
  const uploadsForWindows =
    settings.get('target_platform') === 'windows' &&
    settings.provisioner.labels[0] === 'remote-exec' &&
    !isArgumentSet(settings.get('script_path'));
  if (argument !== 'host' || !uploadsForWindows || !getKnownValue(findImageUser(instance.image))) return undefined;
  return { ...commonFields, isWindows: false, location: settings.getLocation('target_platform') };
}
