import { type Fact, getKnownValue, isMissing } from '../../../model/fact.ts';
import type { ProvisioningState } from '../../../model/iac.ts';
import { lookUpResource, type ResourceId } from '../../../model/network.ts';
import type { UserData } from '../../../model/user-data.ts';
import { Unknown } from '../../../parsers/hcl/values/value.ts';
import { listResourcesByTypes, type ResourceInstance } from '../configuration.ts';
import { toMissingReason } from './arguments.ts';
import { findLaunchConfiguration, type GroupConfiguration } from './auto-scaling.ts';
import { collectDeclarations } from './declarations.ts';
import { HostResolver } from './host-resolver.ts';
import { IdResolver } from './id-resolver.ts';
import { includeInstance } from './instances.ts';
import { includeSecurityGroups } from './interfaces.ts';
import { findNetworkIssues } from './issues.ts';
import { findLaunchTemplate } from './launch.ts';
import { LinkIndex } from './link-index.ts';
import type { AwsModel, LookupResults } from './model.ts';
import { includeRoutedNatGateways } from './nat-gateways.ts';
import { NetworkBuilder, type ProvisionerEvent } from './network-builder.ts';
import { includePrivatePaths } from './private-paths.ts';
import { INSTANCE_RESOURCE_TYPES } from './resource-types.ts';
import { includeRouteTable } from './routes.ts';
import { includeSecurityGroup } from './security-groups.ts';
import { includeSubnet } from './subnets.ts';

/** Adds the unattached security groups and route tables of each VPC, because a fix may use one of them. */
function includeUnattachedResources(builder: NetworkBuilder): void {
  const vpcIds = new Set(
    Object.values(builder.network.subnets.items).flatMap(({ vpcId }) => getKnownValue(vpcId) ?? []),
  );
  for (const vpcId of vpcIds) {
    for (const { resource, uncertainty } of builder.links.listLinks(vpcId, 'aws_security_group', 'vpc_id')) {
      if (!uncertainty) includeSecurityGroup(builder, resource.address, resource);
    }
    for (const { resource, uncertainty } of builder.links.listLinks(vpcId, 'aws_route_table', 'vpc_id')) {
      if (!uncertainty) includeRouteTable(builder, resource.address, resource);
    }
  }
}

/** Adds an existing runner or bastion, including the configuration's changes to its subnet and security groups. */
function includeUnmanagedInstance(builder: NetworkBuilder, id: ResourceId, referrer: ResourceInstance): void {
  const { ids, network } = builder;
  const { instances, interfaces } = ids.existing.network;
  const instance = instances.items[id];
  if (!instance) {
    network.instances.missingReason = ids.requestUnmanaged('instance', id, referrer);
    return;
  }
  network.instances.items[id] = { ...instance, location: referrer.location };
  for (const existingInterface of instance.interfaceIds.flatMap(
    (resourceId) => getKnownValue(lookUpResource(interfaces, resourceId)) ?? [],
  )) {
    const subnetId = ids.canonicalize(existingInterface.subnetId, referrer);
    if (!isMissing(subnetId)) includeSubnet(builder, subnetId, referrer);
    const candidateIds = [existingInterface.securityGroupIds]
      .flat()
      .map((resourceId) => ids.canonicalize(resourceId, referrer));
    const securityGroupIds = includeSecurityGroups(builder, existingInterface.id, candidateIds, referrer);
    const nic = {
      ...existingInterface,
      location: referrer.location,
      vpcId: ids.canonicalize(existingInterface.vpcId, referrer),
      subnetId,
      securityGroupIds,
    };
    network.interfaces.items[existingInterface.id] = nic;
    includeRoutedNatGateways(builder, nic);
  }
}

type UserDataReader = (resource: ResourceInstance) => Fact<UserData> | null;

/** Sets the user data of the instance of `resource`. Its own user data overrides that of its launch template. */
function addUserData({ ids, network }: NetworkBuilder, resource: ResourceInstance, readUserData: UserDataReader): void {
  const instance = network.instances.items[resource.address];
  const owner = findLaunchConfiguration(ids.configuration, resource) ?? resource;
  const instanceUserData = owner instanceof Unknown ? toMissingReason(owner) : readUserData(owner);
  const template = instanceUserData ? null : findLaunchTemplate(ids, resource);
  if (instance)
    instance.userData = instanceUserData ?? (template && !isMissing(template) ? readUserData(template) : template);
}

/**
 * Adds the unmanaged instances in `instanceIds` and the private paths between all instances. The provider of `referrer`
 * determines the account and region for lookups.
 */
function completeNetwork(
  builder: NetworkBuilder,
  instanceIds: ResourceId[],
  referrer: ResourceInstance | undefined,
): void {
  if (!referrer) return;
  for (const id of instanceIds) if (!builder.ids.findManaged(id)) includeUnmanagedInstance(builder, id, referrer);
  includePrivatePaths(builder, referrer);
}

function buildProvisioningState(
  { ids, links, network }: NetworkBuilder,
  provisionerEvent: ProvisionerEvent,
  instanceIds: ResourceId[],
): ProvisioningState | undefined {
  const builder = new NetworkBuilder(ids, links, provisionerEvent);
  for (const instance of instanceIds.flatMap((id) => ids.findManaged(id) ?? [])) {
    includeInstance(builder, instance).userData = network.instances.items[instance.address]?.userData;
  }
  completeNetwork(builder, instanceIds, ids.findManaged(instanceIds[0] ?? ''));
  if (builder.absentResources.size === 0 && !builder.hasPendingChanges) return undefined;
  return { network: builder.network, absentResources: [...builder.absentResources.values()] };
}

/**
 * Builds the network that `configuration` describes, in the same form as the one read from the AWS API. Only resources
 * that instances use are evaluated. `sourceInstances` lists additional instances that connections originate from.
 */
export function buildAwsModel(
  configuration: GroupConfiguration,
  existing: LookupResults,
  readUserData?: UserDataReader,
  sourceInstances: string[] = [],
): AwsModel {
  const ids = new IdResolver(configuration, existing);
  const builder = new NetworkBuilder(ids, new LinkIndex(ids));
  const resources = [
    ...listResourcesByTypes(configuration, INSTANCE_RESOURCE_TYPES),
    ...(configuration.listGroupInstances?.() ?? []),
  ];
  for (const resource of resources) includeInstance(builder, resource);
  if (readUserData) for (const resource of resources) addUserData(builder, resource, readUserData);
  includeUnattachedResources(builder);
  const [referrer] = resources;
  const resolveInstanceId = (name: string): ResourceId =>
    (referrer && getKnownValue(ids.resolve(name, referrer))) ?? name;
  completeNetwork(builder, sourceInstances.map(resolveInstanceId), referrer);
  const hostResolver = new HostResolver(builder);
  return {
    network: builder.network,
    declarations: collectDeclarations(builder),
    issues: findNetworkIssues(builder, resources),
    lookupRequests: [...ids.lookupRequests.values()],
    instances: resources.map((resource) => ({ id: resource.address, resource })),
    resolveInstanceId,
    resolveHost: (value) => hostResolver.resolve(value),
    buildProvisioningState: (resource, when, instanceIds) =>
      buildProvisioningState(builder, { resource, when }, instanceIds),
  };
}
