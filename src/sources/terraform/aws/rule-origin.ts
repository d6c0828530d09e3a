import { createMissingFact, type Fact, isMissing, type Missing } from '../../../model/fact.ts';
import type { Resource, ResourceId, ResourceTable } from '../../../model/network.ts';
import type { ResourceInstance } from '../configuration.ts';
import { findExistenceUncertainty, toResourceHeader } from './arguments.ts';
import type { LookupRequest } from './model.ts';
import type { NetworkBuilder } from './network-builder.ts';
import { describeImportUncertainty, isImported } from './preexisting.ts';

/**
 * The source of the initial rules of a security group, network ACL or route table, before standalone resources add
 * theirs.
 */
export type RuleOrigin<T> = { header: Resource; vpcId: Fact<ResourceId>; isDefault: boolean } & (
  | { kind: 'configured'; resource: ResourceInstance }
  /** The defaults that AWS creates with a new VPC. */
  | { kind: 'pristine' }
  | { kind: 'existing'; item: T }
  | { kind: 'unknown'; missingReason: Missing }
);

/** Resource type suffixes, as in `aws_network_acl` and `aws_default_network_acl`. */
const TYPE_SUFFIXES = { 'security-group': 'security_group', nacl: 'network_acl', route: 'route_table' };

interface OriginOptions<T> {
  existing: ResourceTable<T>;
  lookupKind: LookupRequest['kind'];
  part: keyof typeof TYPE_SUFFIXES;
}

function resolveUnmanagedOrigin<T extends Resource & { vpcId: Fact<ResourceId> }>(
  { ids }: NetworkBuilder,
  id: ResourceId,
  referrer: ResourceInstance,
  { existing, lookupKind, part }: OriginOptions<T>,
): RuleOrigin<T> {
  const vpcId = ids.vpcDefaults.get(id)?.vpcId;
  const vpc = vpcId === undefined ? undefined : ids.findManaged(vpcId);
  if (vpc) {
    const commonFields = { header: { id, location: vpc.location }, vpcId: vpc.address, isDefault: true };
    // The default rules of an imported VPC may have been deleted, but its local route cannot be.
    return isImported(vpc) && part !== 'route'
      ? { kind: 'unknown', missingReason: describeImportUncertainty(vpc), ...commonFields }
      : { kind: 'pristine', ...commonFields };
  }
  const item = Object.hasOwn(existing.items, id) ? existing.items[id] : undefined;
  const { location } = (vpcId === undefined && ids.configuration.findResource(id)) || referrer;
  const header = { id, name: item?.name, ownerId: item?.ownerId, location };
  const isDefault = vpcId !== undefined;
  if (item) {
    return { kind: 'existing', item, header, vpcId: ids.canonicalize(item.vpcId, referrer), isDefault };
  }
  const missingReason = ids.requestUnmanaged(lookupKind, id, referrer);
  return { kind: 'unknown', missingReason, header, vpcId: vpcId ?? missingReason, isDefault };
}

export function resolveRuleOrigin<T extends Resource & { vpcId: Fact<ResourceId> }>(
  builder: NetworkBuilder,
  id: ResourceId,
  referrer: ResourceInstance,
  options: OriginOptions<T>,
): RuleOrigin<T> {
  const { ids } = builder;
  const resource = ids.findManaged(id);
  if (!resource) return resolveUnmanagedOrigin(builder, id, referrer, options);
  const header = toResourceHeader(resource);
  const buildUnknownOrigin = (missingReason: Missing): RuleOrigin<T> => ({
    kind: 'unknown',
    missingReason,
    header,
    vpcId: missingReason,
    isDefault: false,
  });
  const type = TYPE_SUFFIXES[options.part];
  if (resource.type === `aws_${type}`) {
    return { kind: 'configured', resource, header, vpcId: ids.resolveVpcId(resource), isDefault: false };
  }
  if (resource.type !== `aws_default_${type}`)
    return buildUnknownOrigin(createMissingFact(`${id} is not an aws_${type}`));

  const adoptedId = ids.resolveAdoptedId(resource);
  const originalOrigin = isMissing(adoptedId)
    ? buildUnknownOrigin(adoptedId)
    : resolveUnmanagedOrigin(builder, adoptedId, referrer, options);
  const commonFields = { header, vpcId: originalOrigin.vpcId, isDefault: true };
  if (!builder.isPresent(resource, options.part)) return { ...originalOrigin, ...commonFields };
  const uncertainty = findExistenceUncertainty(resource, ids.findCreator(id));
  return uncertainty
    ? { ...buildUnknownOrigin(uncertainty), ...commonFields }
    : { kind: 'configured', resource, ...commonFields };
}
