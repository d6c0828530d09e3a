import { type Fact, getKnownValue, isMissing } from '../../../model/fact.ts';
import type { ResourceId } from '../../../model/network.ts';
import type { NetworkIssue } from '../../../model/terraform.ts';
import { Unknown, type Value } from '../../../parsers/hcl/values/value.ts';
import type { ResourceInstance } from '../configuration.ts';
import { listStandaloneAclRules } from './acls.ts';
import {
  findPossiblyZeroCount,
  hasInlineBlocks,
  isArgumentSet,
  listSetElements,
  toLiteralString,
} from './arguments.ts';
import { findDualStackLookups, findDuplicateCidrs } from './cidr-issues.ts';
import { findRegionalImageSource } from './images.ts';
import { resolveLaunchSettings } from './launch.ts';
import type { ResourceLink } from './link-index.ts';
import type { NetworkBuilder } from './network-builder.ts';
import { getResourceRegion } from './provider-scope.ts';
import { findSecurityGroupByName, listStandaloneSecurityGroupRules } from './security-groups.ts';

function ignoresChanges(resource: ResourceInstance, name: string): boolean {
  const lifecycle = resource.block.body.blocks.find(({ type }) => type === 'lifecycle');
  return new RegExp(`\\b(${name}|all)\\b`).test(lifecycle?.body.attributes.get('ignore_changes')?.source ?? '');
}

/**
 * Finds resources that mix inline and standalone rules or routes. Each direction is a separate list, so inline egress
 * rules do not conflict with a standalone ingress rule.
 */
function findMixedRuleStyles(builder: NetworkBuilder): NetworkIssue[] {
  const { network, ids, links } = builder;
  const findConflict = (
    owner: ResourceId,
    blockType: string,
    listStandaloneLinks: () => ResourceLink[],
  ): NetworkIssue[] => {
    const resource = ids.findManaged(owner);
    const hasInlineList =
      resource && (hasInlineBlocks(resource, blockType) || resource.type === 'aws_default_network_acl');
    const conflictingResource =
      hasInlineList &&
      !ignoresChanges(resource, blockType) &&
      listStandaloneLinks().find(({ uncertainty }) => !uncertainty)?.resource;
    const entryKind = blockType === 'route' ? 'routes' : 'rules';
    return conflictingResource
      ? [
          {
            code: 'inline-and-standalone-rules',
            resource: conflictingResource.address,
            location: conflictingResource.location,
            owner,
            entryKind,
          },
        ]
      : [];
  };
  return [
    ...(['ingress', 'egress'] as const).flatMap((direction) => [
      ...Object.keys(network.securityGroups.items).flatMap((id) =>
        findConflict(id, direction, () => listStandaloneSecurityGroupRules(builder, id, direction)),
      ),
      ...Object.keys(network.acls.items).flatMap((id) =>
        findConflict(id, direction, () => listStandaloneAclRules(builder, id, direction)),
      ),
    ]),
    ...Object.keys(network.routeTables.items).flatMap((id) =>
      findConflict(id, 'route', () => links.listLinks(id, 'aws_route', 'route_table_id')),
    ),
  ];
}

function classifyGroupReference(value: Value): 'id' | 'name' | undefined {
  if (!(value instanceof Unknown)) return /^sg-/.test(toLiteralString(value) ?? '') ? 'id' : 'name';
  const attribute = value.reference?.attribute ?? '';
  if (/^(id|default_security_group_id)$/.test(attribute)) return 'id';
  return attribute === 'name' ? 'name' : undefined;
}

/**
 * Finds security groups referenced by name where an ID is required, or the reverse. The provider sends
 * `security_groups` as IDs if the instance has a subnet, and as names otherwise.
 */
function findGroupReferenceIssues(builder: NetworkBuilder, instance: ResourceInstance): NetworkIssue[] {
  const subnet = instance.get('subnet_id');
  const hasSubnet = isArgumentSet(subnet) && instance.getSyntax('subnet_id') !== undefined;
  return ['security_groups', 'vpc_security_group_ids'].flatMap((argument): NetworkIssue[] => {
    const location = instance.getSyntax(argument)?.location;
    if (!location) return [];
    const values = listSetElements(instance.get(argument));
    const commonFields = { resource: instance.address, location };
    const name = values.find((value) => classifyGroupReference(value) === 'name');
    if (name !== undefined && (hasSubnet || argument === 'vpc_security_group_ids')) {
      const group = findSecurityGroupByName(builder, name);
      const relativeAddress =
        group?.module === instance.module
          ? group.address.slice(group.module.address.length).replace(/^\./, '')
          : undefined;
      const label =
        group?.address ??
        (name instanceof Unknown ? name.reference?.address : toLiteralString(name)) ??
        'a security group';
      return [
        {
          ...commonFields,
          code: 'group-name-for-id',
          argument,
          securityGroup: label,
          idExpression: relativeAddress && `${relativeAddress}.id`,
          hasSubnet,
        },
      ];
    }
    const id =
      argument === 'security_groups' ? values.find((value) => classifyGroupReference(value) === 'id') : undefined;
    if (id === undefined) return [];
    return [
      {
        ...commonFields,
        code: 'group-id-for-name',
        securityGroup: getKnownValue(builder.ids.resolve(id, instance)) ?? 'a security group',
        hasSubnet,
      },
    ];
  });
}

/** Finds the subnets, security groups and AMI of `instance` that are in another region or VPC. */
function findScopeMismatches(builder: NetworkBuilder, instance: ResourceInstance): NetworkIssue[] {
  const { network, ids } = builder;
  const commonFields = { resource: instance.address, location: instance.location };
  const region = getResourceRegion(instance);
  const formatVpc = (vpcId: ResourceId): string => (ids.defaultVpcIds.has(vpcId) ? 'the default VPC' : vpcId);
  const findRegionMismatch = (resourceId: Fact<ResourceId>): NetworkIssue[] => {
    const resource = isMissing(resourceId) ? undefined : ids.configuration.findResource(resourceId);
    const otherRegion = resource && getResourceRegion(resource);
    if (!resource || !region || !otherRegion || otherRegion === region) return [];
    return [
      { ...commonFields, code: 'resource-in-other-region', otherResource: resource.address, region, otherRegion },
    ];
  };
  const image = findRegionalImageSource(ids, resolveLaunchSettings(ids, instance).image);
  const interfaceIssues = (network.instances.items[instance.address]?.interfaceIds ?? []).flatMap((nicId) => {
    const nic = network.interfaces.items[nicId];
    if (!nic) return [];
    const groupIds = getKnownValue(nic.securityGroupIds) ?? [];
    const regionIssues = [nic.subnetId, ...groupIds].flatMap(findRegionMismatch);
    const vpcId = getKnownValue(nic.vpcId);
    if (regionIssues.length > 0 || !vpcId) return regionIssues;
    return groupIds.flatMap((securityGroup): NetworkIssue[] => {
      const groupVpcId = getKnownValue(network.securityGroups.items[securityGroup]?.vpcId);
      const isShared =
        builder.links.listLinks(securityGroup, 'aws_vpc_security_group_vpc_association', 'security_group_id').length >
        0;
      if (!groupVpcId || isShared || !ids.areDifferentVpcs(vpcId, groupVpcId)) return [];
      return [
        {
          ...commonFields,
          code: 'group-in-other-vpc',
          securityGroup,
          securityGroupVpc: formatVpc(groupVpcId),
          subnetVpc: formatVpc(vpcId),
        },
      ];
    });
  });
  return [...interfaceIssues, ...(image ? findRegionMismatch(image.address) : [])];
}

export function findNetworkIssues(builder: NetworkBuilder, instances: ResourceInstance[]): NetworkIssue[] {
  const definiteInstances = instances.filter((instance) => !findPossiblyZeroCount(instance));
  return [
    ...definiteInstances.flatMap((instance) => [
      ...findGroupReferenceIssues(builder, instance),
      ...findScopeMismatches(builder, instance),
    ]),
    ...findMixedRuleStyles(builder),
    ...findDuplicateCidrs(builder.ids.configuration),
    ...findDualStackLookups(builder.ids.configuration),
  ];
}
