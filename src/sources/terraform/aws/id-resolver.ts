import { createMissingFact, type Fact, getKnownValue, isMissing, type Missing } from '../../../model/fact.ts';
import type { ResourceId } from '../../../model/network.ts';
import { type Reference, Unknown, type Value } from '../../../parsers/hcl/values/value.ts';
import type { DefaultVpc } from '../../aws/index.ts';
import { type Configuration, listResourcesByTypes, type ResourceInstance, UnreadOutputs } from '../configuration.ts';
import {
  getNestedArgument,
  isArgumentSet,
  listSetElements,
  toBooleanFact,
  toLiteralString,
  toMissingReason,
} from './arguments.ts';
import type { LookupRequest, LookupResults } from './model.ts';
import { getResourceRegion } from './provider-scope.ts';
import {
  ACCEPTER_ID_ARGUMENTS,
  ADOPTING_TYPES,
  indexAwsIds,
  TRANSIT_TABLE_ATTRIBUTES,
  VPC_DEFAULT_ATTRIBUTES,
  type VpcDefaultAttribute,
} from './resource-types.ts';

export const DEFAULT_VPC_ID = 'default-vpc';

/** No AWS lookup supplies the result of such a data source. */
const OTHER_PROVIDER_DATA_SOURCE = /(?<=^|\.)data\.(?!aws_)\w+\.[\w-]+/;

const REMOTE_STATE_OUTPUT = /^(.*\bdata\.terraform_remote_state\..+?)\.outputs\b/;

const ID_ATTRIBUTE = /^(id|allocation_id|spot_instance_id)$/;

/** Checks whether `id` was assigned by AWS, such as `sg-0abc`, and is not a Terraform address. */
export function isAwsAssignedId(id: ResourceId): boolean {
  return /^([a-z]+|tgw-attach|tgw-rtb)-[0-9a-f]+$/.test(id);
}

/**
 * Maps every reference to an AWS resource to one canonical ID. In order of preference, that is the address of the
 * Terraform resource that manages it, its AWS ID, or the attribute that will contain the ID after apply.
 */
export class IdResolver {
  readonly configuration: Configuration;
  readonly existing: LookupResults;
  readonly lookupRequests = new Map<string, LookupRequest>();
  /** The default route tables, network ACLs and security groups whose IDs are derived from the ID of their VPC. */
  readonly vpcDefaults = new Map<ResourceId, { vpcId: ResourceId; part: VpcDefaultAttribute }>();
  readonly defaultVpcIds = new Set<ResourceId>();
  private readonly existingVpcDefaults = new Map<string, ResourceId | undefined>();
  private readonly isExternalByDataSource = new Map<ResourceInstance, boolean>();
  private referencesByAwsId?: Map<string, Reference>;
  private adopterById?: Map<ResourceId, ResourceId>;
  private readonly resourcesByTypeAndName = new Map<string, Map<string, ResourceInstance[]>>();

  constructor(configuration: Configuration, existing: LookupResults) {
    this.configuration = configuration;
    this.existing = existing;
  }

  /** Resolves `value`, an argument of `referrer`, to a canonical ID. */
  resolve(value: Value, referrer: ResourceInstance): Fact<ResourceId> {
    const id = this.resolveUnadopted(value, referrer);
    return isMissing(id) ? id : this.applyAdoption(id);
  }

  /** Converts an `id` returned by an AWS lookup to a canonical ID. */
  canonicalize(id: Fact<ResourceId>, referrer: ResourceInstance): Fact<ResourceId> {
    return isMissing(id) ? id : this.resolve(id, referrer);
  }

  /** Returns the ID of the default route table that AWS creates with transit gateway `gatewayId`. */
  getDefaultTransitTableId(gatewayId: ResourceId): ResourceId {
    const gateway = this.findManaged(gatewayId);
    const hasNoAssociation = gateway?.get('default_route_table_association') === 'disable';
    return `${gatewayId}.${TRANSIT_TABLE_ATTRIBUTES[Number(hasNoAssociation)]}`;
  }

  resolveArgument(resource: ResourceInstance, name: string): Fact<ResourceId> | null {
    const value = resource.get(name);
    return isArgumentSet(value) ? this.resolve(value, resource) : null;
  }

  /** Resolves the `vpc_id` of `resource`, falling back to the default VPC. */
  resolveVpcId(resource: ResourceInstance): Fact<ResourceId> {
    return this.resolveArgument(resource, 'vpc_id') ?? this.getDefaultVpcId(resource);
  }

  /**
   * Checks whether two IDs definitely denote different VPCs. A data source and a literal ID may denote the same one.
   */
  areDifferentVpcs(left: Fact<ResourceId>, right: Fact<ResourceId>): boolean {
    if (isMissing(left) || isMissing(right) || left === right) return false;
    const isManagedOrDefault = (id: ResourceId): boolean =>
      this.findManaged(id) !== undefined || this.defaultVpcIds.has(id);
    return (
      [left, right].every(isAwsAssignedId) ||
      ([left, right].every(isManagedOrDefault) && [left, right].some((id) => this.findManaged(id)))
    );
  }

  findManaged(id: Fact<ResourceId>): ResourceInstance | undefined {
    if (isMissing(id) || isAwsAssignedId(id) || this.vpcDefaults.has(id)) return undefined;
    const resource = this.configuration.findResource(id);
    return resource?.mode === 'managed' ? resource : undefined;
  }

  /** Finds the managed resource whose creation also creates `id`, if the configuration has one. */
  findCreator(id: ResourceId): ResourceInstance | undefined {
    const resource = this.findManaged(
      this.vpcDefaults.get(id)?.vpcId ??
        id.replace(/\.(primary_network_interface|(association|propagation)_default_route_table)_id$/, ''),
    );
    if (!resource?.type.startsWith('aws_default_')) return resource;
    const adoptedId = ADOPTING_TYPES.includes(resource.type)
      ? getKnownValue(this.resolveAdoptedId(resource))
      : undefined;
    return adoptedId && this.vpcDefaults.has(adoptedId) ? this.findCreator(adoptedId) : undefined;
  }

  listByName(type: string, name: string): ResourceInstance[] {
    const index = this.resourcesByTypeAndName.getOrInsertComputed(type, () =>
      Map.groupBy(
        this.configuration.listResources(type),
        (candidate) => toLiteralString(candidate.getAttribute('name')) ?? '',
      ),
    );
    return index.get(name) ?? [];
  }

  requestLookup(kind: LookupRequest['kind'], id: string, resource: ResourceInstance): void {
    const provider = resource.getProvider();
    const providerKey = provider instanceof Unknown ? [] : [provider.name, provider.block?.location];
    this.lookupRequests.getOrInsertComputed(
      JSON.stringify([kind, id, providerKey, getResourceRegion(resource)]),
      () => ({
        kind,
        id,
        resource,
      }),
    );
  }

  /** Requests an AWS lookup of `id`, which the configuration does not manage, and returns why it is unknown for now. */
  requestUnmanaged(kind: LookupRequest['kind'], id: ResourceId, referrer: ResourceInstance): Missing {
    const { missingReason } = this.existing;
    const vpcId = this.vpcDefaults.get(id)?.vpcId;
    if (isAwsAssignedId(id)) this.requestLookup(kind, id, referrer);
    else if (vpcId && isAwsAssignedId(vpcId)) this.requestLookup('vpc', vpcId, referrer);
    const label = id.startsWith(DEFAULT_VPC_ID) ? 'the default VPC' : (vpcId ?? id);
    const dataSource = OTHER_PROVIDER_DATA_SOURCE.exec(label)?.[0];
    const [, stateAddress = ''] = REMOTE_STATE_OUTPUT.exec(label) ?? [];
    const outputs = stateAddress && this.configuration.findResource(stateAddress)?.getAttribute('outputs');
    if (outputs instanceof UnreadOutputs) return outputs.toMissingFact();
    if (dataSource) return createMissingFact(`${label} has not been read`, { kind: 'plan', name: dataSource });
    return { ...missingReason, missing: `${label} is not managed by this configuration, and ${missingReason.missing}` };
  }

  getDefaultVpc(referrer: ResourceInstance): Fact<DefaultVpc | null> | undefined {
    const vpc = this.existing.getRegionDefaults(referrer)?.defaultVpc;
    if (vpc === undefined) this.requestLookup('default-vpc', '', referrer);
    return vpc;
  }

  getDefaultVpcId(referrer: ResourceInstance): ResourceId {
    const id =
      getKnownValue(this.getDefaultVpc(referrer))?.id ??
      [DEFAULT_VPC_ID, getResourceRegion(referrer) ?? []].flat().join('.');
    this.defaultVpcIds.add(id);
    return id;
  }

  resolveVpcDefault(vpcId: Fact<ResourceId>, part: VpcDefaultAttribute): Fact<ResourceId> {
    return isMissing(vpcId) ? vpcId : this.applyAdoption(this.resolveUnadoptedVpcDefault(vpcId, part));
  }

  /** Returns the ID of the route table, network ACL or security group that an `aws_default_*` `resource` adopts. */
  resolveAdoptedId(resource: ResourceInstance): Fact<ResourceId> {
    if (resource.type !== 'aws_default_security_group') {
      return this.resolveUnadopted(resource.get(`${resource.type.slice('aws_'.length)}_id`), resource);
    }
    const vpcArgument = resource.get('vpc_id');
    const vpcId = isArgumentSet(vpcArgument)
      ? this.resolveUnadopted(vpcArgument, resource)
      : this.getDefaultVpcId(resource);
    return isMissing(vpcId) ? vpcId : this.resolveUnadoptedVpcDefault(vpcId, 'default_security_group_id');
  }

  private applyAdoption(id: ResourceId): ResourceId {
    if (!this.adopterById) {
      this.adopterById = new Map();
      for (const resource of listResourcesByTypes(this.configuration, ADOPTING_TYPES)) {
        for (const aliasId of [
          getKnownValue(this.resolveAdoptedId(resource)),
          toLiteralString(resource.getAttribute('id')),
        ]) {
          if (aliasId) this.adopterById.set(aliasId, resource.address);
        }
      }
    }
    return this.adopterById.get(id) ?? id;
  }

  resolveUnadoptedVpcDefault(vpcId: ResourceId, part: VpcDefaultAttribute): ResourceId {
    const id = `${vpcId}.${part}`;
    const awsId =
      isAwsAssignedId(vpcId) &&
      this.existingVpcDefaults.getOrInsertComputed(id, () => this.findExistingVpcDefault(vpcId, part));
    if (awsId) return awsId;
    this.vpcDefaults.set(id, { vpcId, part });
    return id;
  }

  private findExistingVpcDefault(vpcId: ResourceId, part: VpcDefaultAttribute): ResourceId | undefined {
    const { routeTables, acls, securityGroups } = this.existing.network;
    const candidates = {
      main_route_table_id: () => Object.values(routeTables.items).filter((table) => table.isMain),
      default_network_acl_id: () => Object.values(acls.items).filter((acl) => acl.isDefault),
      default_security_group_id: () => Object.values(securityGroups.items).filter(({ name }) => name === 'default'),
    };
    return candidates[part]().find((candidate) => candidate.vpcId === vpcId)?.id;
  }

  private resolveUnadopted(value: Value, referrer: ResourceInstance): Fact<ResourceId> {
    if (value instanceof Unknown)
      return (value.reference && this.resolveReference(value.reference)) ?? toMissingReason(value);
    const literal = toLiteralString(value);
    if (!literal) return createMissingFact(`${referrer.address} is missing a required ID`);
    const reference = this.getAwsIdIndex().get(literal);
    return (reference && this.resolveReference(reference)) ?? literal;
  }

  private getAwsIdIndex(): Map<string, Reference> {
    this.referencesByAwsId ??= indexAwsIds(this.configuration);
    return this.referencesByAwsId;
  }

  private resolveReference({ address, attribute }: Reference): ResourceId | undefined {
    const resource = this.configuration.findResource(address);
    if (!resource) return undefined;
    const { type, mode } = resource;
    const part = VPC_DEFAULT_ATTRIBUTES.get(attribute);
    if (type === 'aws_vpc' || type === 'aws_default_vpc') {
      const isDefault =
        type === 'aws_default_vpc' || (mode === 'data' && toBooleanFact(resource.get('default')) === true);
      const vpcId = isDefault ? this.getDefaultVpcId(resource) : this.getResourceId(resource);
      if (part) return vpcId && this.resolveUnadoptedVpcDefault(vpcId, part);
      if (ID_ATTRIBUTE.test(attribute)) return vpcId;
    }
    if (mode === 'managed') {
      const acceptedIdArgument = attribute === 'id' ? ACCEPTER_ID_ARGUMENTS[type] : undefined;
      if (acceptedIdArgument) return getKnownValue(this.resolveUnadopted(resource.get(acceptedIdArgument), resource));
      if (type === 'aws_ec2_transit_gateway' && TRANSIT_TABLE_ATTRIBUTES.includes(attribute))
        return this.getDefaultTransitTableId(address);
      if (attribute === 'transit_gateway_attachment_id') return address;
    }
    if (attribute === 'vpc_id' && type.startsWith('aws_default_')) return this.resolveDefaultResourceVpcId(resource);
    if (attribute === 'primary_network_interface_id' && mode === 'managed') return `${address}.${attribute}`;
    // The ID of a Spot Instance request is not the ID of its instance.
    if (type === 'aws_spot_instance_request' && attribute === 'id') return undefined;
    if (ID_ATTRIBUTE.test(attribute) || (type === 'aws_eip' && attribute === 'public_ip'))
      return this.getResourceId(resource);
    return mode === 'data' && this.isExternalDataSource(resource) ? `${address}.${attribute}` : undefined;
  }

  private resolveDefaultResourceVpcId(resource: ResourceInstance): ResourceId | undefined {
    if (!/_(route_table|network_acl)$/.test(resource.type)) return this.getDefaultVpcId(resource);
    return this.vpcDefaults.get(getKnownValue(this.resolveAdoptedId(resource)) ?? '')?.vpcId;
  }

  private getResourceId(resource: ResourceInstance): ResourceId | undefined {
    if (resource.mode === 'managed') return resource.address;
    const vpcId = isArgumentSet(resource.get('vpc_id'))
      ? getKnownValue(this.resolveUnadopted(resource.get('vpc_id'), resource))
      : undefined;
    if (vpcId && resource.type === 'aws_security_group' && resource.get('name') === 'default') {
      return this.resolveUnadoptedVpcDefault(vpcId, 'default_security_group_id');
    }
    const hasMainFilter = getNestedArgument(resource, 'filter', 'name') === 'association.main';
    const [isMain] = hasMainFilter ? listSetElements(getNestedArgument(resource, 'filter', 'values')) : [];
    if (vpcId && resource.type === 'aws_route_table' && String(isMain) === 'true') {
      return this.resolveUnadoptedVpcDefault(vpcId, 'main_route_table_id');
    }
    return this.isExternalDataSource(resource) ? resource.address : undefined;
  }

  /**
   * Checks whether `dataSource` reads a resource outside this configuration. If it depends on a managed VPC or on a
   * managed resource of its own type, it may be reading that one.
   */
  private isExternalDataSource(dataSource: ResourceInstance): boolean {
    const { configuration } = this;
    const types = ['aws_vpc', dataSource.type.replace(/s$|_ids$/, '')];
    const dependsOnType = (type: string): boolean =>
      configuration.listResources(type).some((candidate) => configuration.dependsOn(dataSource, candidate));
    return this.isExternalByDataSource.getOrInsertComputed(dataSource, () => !types.some(dependsOnType));
  }
}
