import type { Filter } from '@aws-sdk/client-ec2';
import { MAX_FILTER_VALUES } from '../../../model/ec2-api.ts';

/** Builds an input with one filter. A filter omits nonexistent IDs, whereas one in an ID list fails the whole call. */
export function buildFilter(Name: string, Values: string[]): { Filters: Filter[] } {
  return { Filters: [{ Name, Values }] };
}

/** Splits `values` into inputs of at most `MAX_FILTER_VALUES` each. Returns no input if `values` is empty. */
export function buildFilterBatches(name: string, values: string[]): { Filters: Filter[] }[] {
  return Array.from({ length: Math.ceil(values.length / MAX_FILTER_VALUES) }, (_, index) =>
    buildFilter(name, values.slice(index * MAX_FILTER_VALUES, (index + 1) * MAX_FILTER_VALUES)),
  );
}

/** Escapes the wildcards in `text`, so that a filter matches it literally. */
export function escapeFilterValue(text: string): string {
  return text.replace(/[\\*?]/g, '\\$&');
}
