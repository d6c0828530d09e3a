import type { Filter } from '@aws-sdk/client-ec2';
import { getCollectionItems, isObjectValue, Unknown, type Value } from '../../../parsers/hcl/values/value.ts';
import type { BlockView } from '../configuration.ts';

/** The evaluated arguments of a data source. An unset argument is `undefined`. */
export interface DataSourceQuery {
  /** Built from `filter` blocks, tags, and the arguments that map to an EC2 filter. */
  Filters?: Filter[];
  getArgument(name: string): string[] | undefined;
}

/** The arguments that a data source type accepts. */
export interface DataSourceSchema {
  /** Maps each argument name to the equivalent EC2 filter name. */
  filters: Record<string, string>;
  otherArguments?: string[];
  tagsArgument?: string;
}

/**
 * Builds the query for data source `view`, or returns `undefined` if any argument is unknown. All arguments are
 * evaluated regardless, so that their dependencies are requested in one round.
 */
export function buildDataSourceQuery(
  view: BlockView,
  { filters, otherArguments = [], tagsArgument = 'tags' }: DataSourceSchema,
): DataSourceQuery | undefined {
  let isComplete = true;
  const toStrings = (value: Value): string[] => {
    const items = (getCollectionItems(value) ?? [value]).filter((item) => item !== null);
    isComplete &&= items.every((item) => typeof item !== 'object');
    return items.map(String);
  };
  // The provider omits an empty or false argument from its request.
  const readIfSet = (name: string): string[] =>
    view.get(name) === '' || view.get(name) === false ? [] : toStrings(view.get(name));

  const argumentFilters = Object.entries(filters).map(([argument, Name]) => ({ Name, Values: readIfSet(argument) }));
  const blockFilters = view.listBlocks('filter').map((block): Filter => {
    if (block instanceof Unknown) return { Values: toStrings(block) };
    return { Name: toStrings(block.get('name'))[0], Values: toStrings(block.get('values')) };
  });
  const tagValues = view.get(tagsArgument);
  const tagFilters = isObjectValue(tagValues)
    ? [...tagValues.keys()].map((key) => ({ Name: `tag:${key}`, Values: toStrings(tagValues.get(key) ?? null) }))
    : [];
  const otherValues = new Map(otherArguments.map((name) => [name, readIfSet(name)]));
  if (!isComplete || tagValues instanceof Unknown) return undefined;
  const Filters = [...argumentFilters.filter(({ Values }) => Values.length > 0), ...blockFilters, ...tagFilters];
  const getArgument = (name: string): string[] | undefined =>
    otherValues.get(name)?.length ? otherValues.get(name) : undefined;
  return { Filters: Filters.length > 0 ? Filters : undefined, getArgument };
}
