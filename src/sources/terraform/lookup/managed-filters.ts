import { getValueIdentity } from '../../../parsers/hcl/values/operations.ts';
import {
  getCollectionItems,
  isObjectValue,
  Unknown,
  unwrapUntypedScalar,
  type Value,
} from '../../../parsers/hcl/values/value.ts';
import { matchWildcard } from '../../../util/wildcard.ts';
import { getNestedArgument, isArgumentSet } from '../aws/arguments.ts';
import { isNewResource } from '../aws/preexisting.ts';
import { type Configuration, findReferencedResource, type ResourceInstance } from '../configuration.ts';
import type { DataSourceSchema } from './query.ts';

/** An EC2 filter whose values may be references. A resource matches if any value does. */
export interface SymbolicFilter {
  name: string;
  values: Value[];
}

/** `undefined` if the configuration does not determine the result. */
export type FilterResult = boolean | undefined;

/** By resource type, the filter that selects by ID and the attribute that contains that ID. */
export const ID_FILTERS: Record<string, { name: string; attribute: string }> = {
  aws_vpc: { name: 'vpc-id', attribute: 'id' },
  aws_subnet: { name: 'subnet-id', attribute: 'id' },
  aws_security_group: { name: 'group-id', attribute: 'id' },
  aws_route_table: { name: 'route-table-id', attribute: 'id' },
  aws_internet_gateway: { name: 'internet-gateway-id', attribute: 'id' },
  aws_instance: { name: 'instance-id', attribute: 'id' },
  aws_eip: { name: 'allocation-id', attribute: 'id' },
  aws_key_pair: { name: 'key-pair-id', attribute: 'key_pair_id' },
};

/** By filter name, the attribute of the managed resource that it compares. */
const FILTER_ATTRIBUTES = new Map([
  ['vpc-id', 'vpc_id'],
  ['attachment.vpc-id', 'vpc_id'],
  ['subnet-id', 'subnet_id'],
  ['cidr', 'cidr_block'],
  ['cidr-block', 'cidr_block'],
  ['availability-zone', 'availability_zone'],
  ['availability-zone-id', 'availability_zone_id'],
  ['group-name', 'name'],
  ['description', 'description'],
  ['key-name', 'key_name'],
  ['public-ip', 'public_ip'],
  ['private-ip-address', 'private_ip'],
  ['instance-type', 'instance_type'],
  ['image-id', 'ami'],
]);

/** The filters that have the same value for every resource that Terraform has just created. */
const CONSTANT_FILTERS = new Map([
  ['state', 'available'],
  ['instance-state-name', 'running'],
  ['is-default', 'false'],
  ['default-for-az', 'false'],
]);

function listFilterValues(value: Value): Value[] {
  return (getCollectionItems(value) ?? [value]).map(unwrapUntypedScalar);
}

/** Lists the filters of `dataSource`, or returns `undefined` if their names or number are unknown. */
export function listSymbolicFilters(
  dataSource: ResourceInstance,
  { filters, tagsArgument = 'tags' }: DataSourceSchema,
): SymbolicFilter[] | undefined {
  const result = Object.entries(filters).flatMap(([argument, name]): SymbolicFilter[] => {
    const value = dataSource.get(argument);
    return isArgumentSet(value) && value !== false ? [{ name, values: listFilterValues(value) }] : [];
  });
  for (const block of dataSource.listBlocks('filter')) {
    const name = block instanceof Unknown ? null : block.get('name');
    if (block instanceof Unknown || typeof name !== 'string') return undefined;
    // EC2 also accepts names such as `vpcId`.
    const normalizedName = name.startsWith('tag:') ? name : name.replace(/[A-Z]/g, '-$&').toLowerCase();
    result.push({ name: normalizedName, values: listFilterValues(block.get('values')) });
  }
  const tags = dataSource.get(tagsArgument);
  if (tags === null) return result;
  if (!isObjectValue(tags)) return undefined;
  return result.concat(
    [...tags.keys()].map((key) => ({ name: `tag:${key}`, values: listFilterValues(tags.get(key) ?? null) })),
  );
}

/** Returns the tag `key` of `resource`, including its provider's `default_tags`, or `null` if it has none. */
function readTag(resource: ResourceInstance, key: string): Value {
  const provider = resource.getProvider();
  const defaultTags =
    provider instanceof Unknown
      ? provider
      : provider.block && getNestedArgument(provider.block, 'default_tags', 'tags');
  for (const tags of [resource.get('tags'), defaultTags]) {
    if (tags instanceof Unknown) return new Unknown(tags);
    const value = isObjectValue(tags) ? tags.get(key) : undefined;
    if (value !== undefined && value !== null) return value;
  }
  return null;
}

/** Returns the value of `resource` that filter `name` compares, or `undefined` if that filter is not modeled. */
export function readFilteredValue(
  configuration: Configuration,
  resource: ResourceInstance,
  name: string,
): Value | undefined {
  const idFilter = ID_FILTERS[resource.type];
  if (name === idFilter?.name) return resource.getAttribute(idFilter.attribute);
  if (name.startsWith('tag:')) return readTag(resource, name.slice('tag:'.length));
  if (name === 'map-public-ip-on-launch') return resource.get('map_public_ip_on_launch') ?? false;
  if (name === 'vpc-id' && resource.type === 'aws_instance')
    return findReferencedResource(configuration, resource.get('subnet_id'))?.getAttribute('vpc_id');
  const attribute = FILTER_ATTRIBUTES.get(name);
  return attribute ? resource.getAttribute(attribute) : CONSTANT_FILTERS.get(name);
}

/** Returns the resource that this apply creates and whose ID `value` is, if any. */
export function findNewResourceById(configuration: Configuration, value: Value): ResourceInstance | undefined {
  const isId = value instanceof Unknown && value.reference?.attribute === 'id';
  const resource = isId ? findReferencedResource(configuration, value) : undefined;
  return resource?.mode === 'managed' && Object.hasOwn(ID_FILTERS, resource.type) && isNewResource(resource)
    ? resource
    : undefined;
}

function matchValue(configuration: Configuration, expected: Value, actual: Value): FilterResult {
  if (actual === null) return false;
  if (typeof expected !== 'object' && typeof actual !== 'object')
    // EC2 documents `?` both as exactly one character and as at most one.
    return /[?\\]/.test(String(expected)) ? undefined : matchWildcard(String(expected), String(actual));
  if (getValueIdentity(expected) === getValueIdentity(actual)) return true;
  const isDistinctId = (value: Value): boolean =>
    findNewResourceById(configuration, value) !== undefined || (typeof value === 'string' && !/[*?]/.test(value));
  return isDistinctId(expected) && isDistinctId(actual) ? false : undefined;
}

/** Combines `results`: `dominant` if any equals it, else `undefined` if any is, else the negation of `dominant`. */
function combineResults(results: Iterable<FilterResult>, dominant: boolean): FilterResult {
  let combinedResult: FilterResult = !dominant;
  for (const result of results) {
    if (result === dominant) return dominant;
    if (result === undefined) combinedResult = undefined;
  }
  return combinedResult;
}

/** Checks whether the managed `resource` matches all `filters`. */
export function matchFilters(
  configuration: Configuration,
  resource: ResourceInstance,
  filters: SymbolicFilter[],
): FilterResult {
  const matchFilter = ({ name, values }: SymbolicFilter): FilterResult => {
    const actual = readFilteredValue(configuration, resource, name);
    if (actual === undefined) return undefined;
    return combineResults(
      values.values().map((expected) => matchValue(configuration, expected, unwrapUntypedScalar(actual))),
      true,
    );
  };
  return combineResults(filters.values().map(matchFilter), false);
}
