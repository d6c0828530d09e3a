import { InputError } from '../../util/input-error.ts';
import { escapeUnprintable } from '../../util/text.ts';
import type { InstanceFilter } from './request.ts';

/** Parses the AWS CLI's `Name=N,Values=A,B`, or the shorter `N=A,B`. */
function parseFilter(text: string): InstanceFilter {
  const [, name, values] =
    /^\s*Name=(.+?),\s*Values=(.+)$/s.exec(text) ?? /^(?!\s*Name=)([^=]+)=(.+)$/s.exec(text) ?? [];
  if (name && values) return { Name: name.trim(), Values: values.split(',').map((value) => value.trim()) };
  const example = 'Name=vpc-id,Values=vpc-1,vpc-2 or vpc-id=vpc-1 (for the Name tag, use --tag)';
  throw new InputError('bad-filter', escapeUnprintable(`--filter must be like ${example}; received "${text}".`));
}

/** Parses `--filter` and `--tag` values. All filters must match; several values for one tag key are alternatives. */
export function parseInstanceFilters(filters: string[], tags: string[]): InstanceFilter[] {
  const tagFilters = new Map<string, InstanceFilter>();
  for (const text of tags) {
    const [, key, value] = /^([^=]+)(?:=(.*))?$/s.exec(text) ?? [];
    if (!key)
      throw new InputError('bad-filter', escapeUnprintable(`--tag must be KEY=VALUE or KEY; received "${text}".`));
    const Name = `tag:${key}`;
    if (value === undefined) tagFilters.set(`key ${key}`, { Name: 'tag-key', Values: [key] });
    else tagFilters.set(Name, { Name, Values: [...(tagFilters.get(Name)?.Values ?? []), value] });
  }
  return [...filters.map(parseFilter), ...tagFilters.values()];
}

export function describeFilters(filters: InstanceFilter[]): string | undefined {
  return filters.map(({ Name, Values }) => `${Name}=${Values.join(',')}`).join(' and ') || undefined;
}
