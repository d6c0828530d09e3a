import type * as ec2 from '@aws-sdk/client-ec2';
import type { Ec2Operation } from '../../../model/ec2-api.ts';
import { createMissingFact, type Fact, getKnownValue, isMissing } from '../../../model/fact.ts';
import { re2 } from '../../../parsers/hcl/functions/libraries.cjs';
import type { Ec2Input, Ec2Output, ResourceLookup } from '../../aws/index.ts';
import type { DataSourceQuery } from './query.ts';

/** Attribute values as JSON. An `undefined` attribute stays unknown. */
type Attributes = Record<string, unknown>;
export type DataSourceResult = Fact<{ attributes: Attributes }>;

export type DataSourceReader = (query: DataSourceQuery, lookup: ResourceLookup) => Promise<DataSourceResult>;
type AttributeMapper<T> = (raw: T, lookup: ResourceLookup) => Attributes | Promise<Attributes>;

/**
 * Describes the single element of `items`. Terraform fails unless exactly one resource matches, but the resource may be
 * created before the apply, so any other count is a missing fact rather than a failure.
 */
async function describeSingleMatch<T>(
  items: T[],
  describe: AttributeMapper<T>,
  lookup: ResourceLookup,
): Promise<DataSourceResult> {
  const [item] = items;
  if (item === undefined) return createMissingFact(`no resource in ${lookup.region} matches it`);
  if (items.length > 1) return createMissingFact(`${items.length} resources in ${lookup.region} match it`);
  return { attributes: await describe(item, lookup) };
}

/** Creates the reader for a data source that returns a single resource. */
export function createSingleReader<O extends Ec2Operation, T>(
  operation: O,
  getItems: (response: Ec2Output<O>) => T[] | undefined,
  describe: AttributeMapper<T>,
  extraInput: Ec2Input<O> | object = {},
): DataSourceReader {
  return async ({ Filters }, lookup) => {
    const response = await lookup.call(operation, { Filters, ...extraInput } as Ec2Input<O>);
    return isMissing(response)
      ? response
      : describeSingleMatch(getItems(response as Ec2Output<O>) ?? [], describe, lookup);
  };
}

/** Creates the reader for a data source that lists all matching resources. */
export function createListReader<O extends Ec2Operation>(
  operation: O,
  describe: (response: Ec2Output<O>) => Attributes,
): DataSourceReader {
  return async ({ Filters }, lookup) => {
    const response = await lookup.call(operation, { Filters } as Ec2Input<O>);
    return isMissing(response) ? response : { attributes: describe(response as Ec2Output<O>) };
  };
}

export function toCommonAttributes(
  id: string | undefined,
  raw: { Tags?: ec2.Tag[]; OwnerId?: string; VpcId?: string },
): Attributes {
  const tags = Object.fromEntries((raw.Tags ?? []).map(({ Key, Value }) => [Key, Value]));
  return { id, tags, owner_id: raw.OwnerId, vpc_id: raw.VpcId };
}

export async function toVpcAttributes(raw: ec2.Vpc, lookup: ResourceLookup): Promise<Attributes> {
  return {
    ...toCommonAttributes(raw.VpcId, raw),
    cidr_block: raw.CidrBlock,
    cidr_block_associations: raw.CidrBlockAssociationSet?.map(({ CidrBlock }) => ({ cidr_block: CidrBlock })),
    ipv6_cidr_block: raw.Ipv6CidrBlockAssociationSet?.[0]?.Ipv6CidrBlock ?? '',
    default: raw.IsDefault,
    main_route_table_id: await lookup.findMainRouteTableId(raw.VpcId ?? ''),
  };
}

export function toSubnetAttributes(raw: ec2.Subnet): Attributes {
  return {
    ...toCommonAttributes(raw.SubnetId, raw),
    cidr_block: raw.CidrBlock,
    ipv6_cidr_block: raw.Ipv6CidrBlockAssociationSet?.[0]?.Ipv6CidrBlock ?? '',
    availability_zone: raw.AvailabilityZone,
    availability_zone_id: raw.AvailabilityZoneId,
    default_for_az: raw.DefaultForAz,
    map_public_ip_on_launch: raw.MapPublicIpOnLaunch,
  };
}

export function toInstanceAttributes(raw: ec2.Instance): Attributes {
  return {
    ...toCommonAttributes(raw.InstanceId, raw),
    ami: raw.ImageId,
    key_name: raw.KeyName ?? '',
    subnet_id: raw.SubnetId,
    availability_zone: raw.Placement?.AvailabilityZone,
    public_ip: raw.PublicIpAddress ?? '',
    public_dns: raw.PublicDnsName ?? '',
    private_ip: raw.PrivateIpAddress,
    private_dns: raw.PrivateDnsName,
    vpc_security_group_ids: raw.SecurityGroups?.map(({ GroupId }) => GroupId),
  };
}

export async function toPrefixListAttributes(raw: ec2.ManagedPrefixList, lookup: ResourceLookup): Promise<Attributes> {
  const response = await lookup.call('GetManagedPrefixListEntries', { PrefixListId: raw.PrefixListId });
  const entries = getKnownValue(response)?.Entries?.map(({ Cidr, Description = '' }) => ({
    cidr: Cidr,
    description: Description,
  }));
  const cidrs = entries?.map(({ cidr }) => cidr);
  return { ...toCommonAttributes(raw.PrefixListId, raw), name: raw.PrefixListName, entries, cidr_blocks: cidrs };
}

function compileNameMatcher(regex: string | undefined): Fact<(name: string) => boolean> {
  if (regex === undefined) return () => true;
  try {
    const pattern = re2().RE2JS.compile(regex);
    return (name) => pattern.matcher(name).find();
  } catch {
    return createMissingFact('its name_regex is not a valid regular expression');
  }
}

export async function readAmiDataSource(
  { Filters, getArgument }: DataSourceQuery,
  lookup: ResourceLookup,
): Promise<DataSourceResult> {
  const [Owners, ExecutableUsers] = [getArgument('owners'), getArgument('executable_users')];
  if (!Filters && !Owners && !ExecutableUsers)
    return createMissingFact('it has no filters or owners and would list every public AMI');
  const matchesName = compileNameMatcher(getArgument('name_regex')?.[0]);
  if (isMissing(matchesName)) return matchesName;
  const IncludeDeprecated = getArgument('include_deprecated')?.[0] === 'true';
  const response = await lookup.searchImages({ Filters, Owners, ExecutableUsers, IncludeDeprecated });
  if (isMissing(response)) return response;
  const images = (response.Images ?? [])
    .filter(({ Name = '' }) => matchesName(Name))
    .sort((left, right) => ((left.CreationDate ?? '') < (right.CreationDate ?? '') ? 1 : -1));
  const describe = (raw: ec2.Image): Attributes => {
    const { ImageId: id = '', Name: name = '', ImageOwnerAlias: alias = '' } = raw;
    lookup.addImage(id, raw);
    return {
      ...toCommonAttributes(id, raw),
      image_id: id,
      image_owner_alias: alias,
      name,
      architecture: raw.Architecture,
    };
  };
  return describeSingleMatch(
    getArgument('most_recent')?.[0] === 'true' ? images.slice(0, 1) : images,
    describe,
    lookup,
  );
}

export async function readZonesDataSource(
  { Filters, getArgument }: DataSourceQuery,
  lookup: ResourceLookup,
): Promise<DataSourceResult> {
  const AllAvailabilityZones = getArgument('all_availability_zones')?.[0] === 'true' || undefined;
  const response = await lookup.call('DescribeAvailabilityZones', { Filters, AllAvailabilityZones });
  if (isMissing(response)) return response;
  const zones = (response.AvailabilityZones ?? [])
    .filter(({ ZoneName = '' }) => !getArgument('exclude_names')?.includes(ZoneName))
    .filter(({ ZoneId = '' }) => !getArgument('exclude_zone_ids')?.includes(ZoneId))
    .sort((left, right) => ((left.ZoneName ?? '') < (right.ZoneName ?? '') ? -1 : 1));
  const names = zones.map(({ ZoneName }) => ZoneName);
  return { attributes: { id: lookup.region, names, zone_ids: zones.map(({ ZoneId }) => ZoneId) } };
}
