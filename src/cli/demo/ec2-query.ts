import { compileFilterPattern, MAX_FILTER_VALUES } from '../../model/ec2-api.ts';

/** An error response of the EC2 API. */
export class Ec2ApiError extends Error {
  readonly code: string;
  readonly status: number;

  constructor(code: string, message: string, status: number = 400) {
    super(message);
    this.code = code;
    this.status = status;
  }
}

/** The ID parameters, filters and page size that one resource type supports. */
export interface Ec2QuerySpec {
  /** Maps each ID parameter, which has the name of its field, to the error code for an unknown ID. */
  ids?: Record<string, string>;
  /** The filters whose field name follows from the filter name, such as `vpc-id` for `VpcId`. */
  filters?: string[];
  /** Maps the other filters to field paths. A path such as `Groups.GroupId` descends through objects and lists. */
  paths?: Record<string, string>;
  /** The largest `MaxResults` that EC2 accepts, or 0 for an action without pagination. */
  maxResults?: number;
}

const DEFAULT_MAX_RESULTS = 1000;
const MIN_RESULTS = 5;

function listValuesAtPath(value: unknown, path: string[]): string[] {
  if (Array.isArray(value)) return value.flatMap((item) => listValuesAtPath(item, path));
  if (value === undefined || value === null) return [];
  const [field, ...rest] = path;
  return field === undefined ? [String(value)] : listValuesAtPath((value as Record<string, unknown>)[field], rest);
}

function readListParameter(params: URLSearchParams, name: string): string[] {
  const values: string[] = [];
  for (let index = 1; params.has(`${name}.${index}`); index++) values.push(params.get(`${name}.${index}`) ?? '');
  return values;
}

function createFilterReader(name: string, { filters = [], paths = {} }: Ec2QuerySpec): (item: object) => string[] {
  type Tagged = { Tags?: { Key?: string }[]; TagSet?: { Key?: string }[] };
  const listTags = (item: Tagged): { Key?: string }[] => item.Tags ?? item.TagSet ?? [];
  if (name === 'tag-key') return (item) => listValuesAtPath(listTags(item), ['Key']);
  if (name.startsWith('tag:')) {
    return (item) =>
      listTags(item).flatMap((tag) => (`tag:${tag.Key}` === name ? listValuesAtPath(tag, ['Value']) : []));
  }
  const fieldPath = name.replace(
    /(^|\.|-)(\w)/g,
    (_, separator, letter) => separator.replace('-', '') + letter.toUpperCase(),
  );
  const path = filters.includes(name) ? fieldPath : new Map(Object.entries(paths)).get(name);
  if (path === undefined) throw new Ec2ApiError('InvalidParameterValue', `The filter '${name}' is invalid`);
  return (item) => listValuesAtPath(item, path.split('.'));
}

function applyFilters<T extends object>(items: T[], querySpec: Ec2QuerySpec, params: URLSearchParams): T[] {
  let selected = items;
  let valueCount = 0;
  for (let index = 1; params.has(`Filter.${index}.Name`); index++) {
    const readField = createFilterReader(params.get(`Filter.${index}.Name`) ?? '', querySpec);
    const patterns = readListParameter(params, `Filter.${index}.Value`).map(compileFilterPattern);
    valueCount += patterns.length;
    selected = selected.filter((item) =>
      readField(item).some((value) => patterns.some((pattern) => pattern.test(value))),
    );
  }
  if (valueCount > MAX_FILTER_VALUES) {
    throw new Ec2ApiError('FilterLimitExceeded', `The maximum number of filter values is ${MAX_FILTER_VALUES}`);
  }
  return selected;
}

/** Selects the `items` that match the IDs and filters in `params`. As in EC2, one unknown ID fails the whole call. */
export function selectResources<T extends object>(items: T[], querySpec: Ec2QuerySpec, params: URLSearchParams): T[] {
  let selected = items;
  for (const [parameter, notFoundCode] of Object.entries(querySpec.ids ?? {})) {
    const ids = readListParameter(params, parameter);
    if (ids.length === 0) continue;
    if (params.has('MaxResults')) {
      throw new Ec2ApiError('InvalidParameterCombination', `The parameter ${parameter} cannot be used with MaxResults`);
    }
    const listIds = (item: T): string[] => listValuesAtPath(item, [parameter]);
    const existingIds = new Set(items.flatMap(listIds));
    const missingIds = ids.filter((id) => !existingIds.has(id));
    if (missingIds.length > 0) throw new Ec2ApiError(notFoundCode, `The ID '${missingIds.join(', ')}' does not exist`);
    selected = selected.filter((item) => listIds(item).some((id) => ids.includes(id)));
  }
  return applyFilters(selected, querySpec, params);
}

export function paginateResources<T>(
  items: T[],
  { maxResults = DEFAULT_MAX_RESULTS }: Ec2QuerySpec,
  params: URLSearchParams,
  pageSize: number,
): { items: T[]; NextToken?: string } {
  if (maxResults === 0) return { items };
  const requestedCount = Number(params.get('MaxResults') ?? maxResults);
  if (!(requestedCount >= MIN_RESULTS && requestedCount <= maxResults)) {
    throw new Ec2ApiError('InvalidParameterValue', `MaxResults must be between ${MIN_RESULTS} and ${maxResults}`);
  }
  const start = Number(params.get('NextToken') ?? 0);
  if (!Number.isInteger(start)) throw new Ec2ApiError('InvalidPaginationToken', 'The pagination token is invalid');
  const end = start + Math.min(requestedCount, pageSize);
  return { items: items.slice(start, end), NextToken: end < items.length ? String(end) : undefined };
}
