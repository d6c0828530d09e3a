import { createMissingFact, type Fact, getKnownValue, isMissing } from '../../../model/fact.ts';
import type { Instance } from '../../../model/instance.ts';
import { Unknown, type Value } from '../../../parsers/hcl/values/value.ts';
import type { ResourceInstance } from '../configuration.ts';
import { getRequiredInteger, isArgumentSet, toResourceHeader, toStringFact } from './arguments.ts';
import { resolveBootEnvironment } from './boot-environment.ts';
import { resolveInstanceImage } from './images.ts';
import { includeInterface } from './interfaces.ts';
import { resolveInstanceKeySettings } from './key-pairs.ts';
import { buildAttachedInterface, findLaunchTemplate, type LaunchInterface, resolveLaunchSettings } from './launch.ts';
import { includeRoutedNatGateways } from './nat-gateways.ts';
import type { NetworkBuilder } from './network-builder.ts';
import { isNewResource } from './preexisting.ts';
import { findScopeDifference } from './provider-scope.ts';

function listPostLaunchInterfaces(builder: NetworkBuilder, instance: ResourceInstance): LaunchInterface[] {
  const { ids } = builder;
  const standaloneAttachments = builder
    .listPresentLinks(instance.address, 'aws_network_interface_attachment', 'instance_id', 'address')
    .filter(({ uncertainty }) => !uncertainty)
    .map(({ resource }) =>
      buildAttachedInterface(
        resource.get('network_interface_id'),
        getKnownValue(getRequiredInteger(resource, 'device_index')) ?? 1,
      ),
    );
  const inlineAttachments = builder
    .listPresentLinks(instance.address, 'aws_network_interface', 'attachment.instance', 'address')
    .filter(({ uncertainty }) => !uncertainty)
    .map(({ resource }) => {
      const [block] = resource.listBlocks('attachment');
      const index =
        block && !(block instanceof Unknown) ? getKnownValue(getRequiredInteger(block, 'device_index')) : undefined;
      return buildAttachedInterface(resource.getAttribute('id'), index ?? 1);
    });
  return [...standaloneAttachments, ...inlineAttachments].filter(
    ({ existingId }) => !isMissing(ids.resolve(existingId, instance)),
  );
}

/** Checks whether `instance` has an instance profile, which the SSM Agent needs. Its policies are not evaluated. */
function hasInstanceProfile({ ids }: NetworkBuilder, instance: ResourceInstance): boolean | undefined {
  const profile = instance.get('iam_instance_profile');
  if (profile instanceof Unknown)
    return profile.reference && ids.findManaged(profile.reference.address) ? true : undefined;
  if (isArgumentSet(profile)) return true;
  const template = findLaunchTemplate(ids, instance);
  if (isMissing(template)) return undefined;
  return template?.listBlocks('iam_instance_profile').length ? undefined : false;
}

function hasNoSecurityGroup({ securityGroupIds, securityGroupNames, existingId }: LaunchInterface): boolean {
  return securityGroupIds.length + securityGroupNames.length === 0 && !isArgumentSet(existingId);
}

function predictInstanceState(builder: NetworkBuilder, { address }: ResourceInstance): Fact<string> {
  const stateLink = builder.links
    .listLinks(address, 'aws_ec2_instance_state', 'instance_id')
    .find(({ resource }) => resource.get('state') !== 'running' && builder.isApplied(resource));
  return stateLink
    ? createMissingFact(`${stateLink.resource.address} may have stopped the instance by then`)
    : 'running';
}

/** Returns the configured regional default of `http_endpoint`, if `instance` is new and has no `metadata_options`. */
function getRegionalMetadataEndpoint({ ids: { configuration } }: NetworkBuilder, instance: ResourceInstance): Value {
  if (instance.listBlocks('metadata_options').length > 0 || !isNewResource(instance)) return null;
  const defaults = configuration
    .listResources('aws_ec2_instance_metadata_defaults')
    .find(
      (candidate) =>
        !candidate.uncertainty &&
        !findScopeDifference(candidate, instance) &&
        !configuration.dependsOn(candidate, instance),
    );
  return defaults?.get('http_endpoint') ?? null;
}

export function includeInstance(builder: NetworkBuilder, resource: ResourceInstance): Instance {
  const { ids } = builder;
  return builder.include(builder.network.instances, resource.address, () => {
    const launch = resolveLaunchSettings(ids, resource);
    const interfaces = [
      ...launch.interfaces.map((settings) => ({ settings, isOnlyInterface: launch.interfaces.length === 1 })),
      ...listPostLaunchInterfaces(builder, resource).map((settings) => ({ settings, isOnlyInterface: false })),
    ].map((attachment) => includeInterface(builder, { ...attachment, instance: resource }));
    for (const nic of interfaces) includeRoutedNatGateways(builder, nic);
    const image = resolveInstanceImage(ids, launch.image, resource);
    const keySettings = resolveInstanceKeySettings(
      ids.configuration,
      launch.keyName,
      resource,
      getKnownValue(findLaunchTemplate(ids, resource)) ?? undefined,
    );
    if (
      typeof keySettings.keyName === 'string' &&
      launch.keyName === keySettings.keyName &&
      isMissing(keySettings.keyPair)
    ) {
      ids.requestLookup('key-pair', keySettings.keyName, resource);
    }
    const endpoint =
      toStringFact(launch.metadataEndpoint ?? getRegionalMetadataEndpoint(builder, resource)) ?? 'enabled';
    return {
      ...toResourceHeader(resource),
      state: predictInstanceState(builder, resource),
      isWindows: /^windows/i.test(getKnownValue(image)?.name ?? '') || undefined,
      metadataEndpoint: isMissing(endpoint) || endpoint === 'disabled' ? endpoint : 'enabled',
      interfaceIds: [...new Set(interfaces.map(({ id }) => id))],
      status: null,
      hasInstanceProfile: hasInstanceProfile(builder, resource),
      image,
      ...(launch.interfaces.every(hasNoSecurityGroup) && { hasImplicitSecurityGroup: true }),
      ...resolveBootEnvironment(ids, resource, image),
      ...keySettings,
    };
  });
}
