import { toPlainValue, type YamlMapping, type YamlNode } from './tree.ts';

/** The options of each active cloud-init merger: `dict`, `list` and `str`. */
type Mergers = Map<string, string[]>;

export const DEFAULT_MERGERS: Mergers = new Map([['dict', ['replace']]]);

function parseMergers(mergeSpec: unknown): [string, string[]][] {
  if (typeof mergeSpec === 'string') {
    return mergeSpec
      .toLowerCase()
      .split('+')
      .filter((merger) => merger.trim())
      .map((merger) => {
        const [, name = '', options = ''] = /^(\w+)\((.*)\)$/.exec(merger.trim().replaceAll('-', '_')) ?? [];
        return [name, options.split(',').map((option) => option.trim())];
      });
  }
  if (!Array.isArray(mergeSpec)) return [];
  return mergeSpec.map((merger) =>
    Array.isArray(merger)
      ? [merger[0], merger.slice(1)]
      : [merger?.settings ? merger.name : '', [merger?.settings].flat()],
  );
}

/**
 * Removes `merge_how` or `merge_type` from `entries`, and parses it together with `header`. Returns `undefined` when it
 * is invalid, in which case cloud-init drops the part.
 */
export function extractMergers({ entries }: YamlMapping, header: string | undefined): Mergers | undefined {
  const key = entries.has('merge_how') ? 'merge_how' : 'merge_type';
  const mergers = [...parseMergers(toPlainValue(entries.get(key))), ...parseMergers(header)];
  entries.delete(key);
  if (mergers.some(([name]) => !['dict', 'list', 'str'].includes(name))) return undefined;
  // The first merger with a given name takes precedence.
  return mergers.length > 0 ? new Map(mergers.reverse()) : DEFAULT_MERGERS;
}

function shouldRecurse(options: string[], tree: YamlNode, intoMappings: boolean): boolean {
  if (tree.kind === 'list') return options.includes('recurse_array') || options.includes('recurse_list');
  if (tree.kind === 'mapping') return intoMappings;
  return typeof tree.value === 'string' && options.includes('recurse_str');
}

export function mergeMappings(earlier: YamlMapping, later: YamlMapping, mergers: Mergers): YamlMapping {
  const options = mergers.get('dict');
  if (!options) return earlier;
  const entries = new Map(earlier.entries);
  for (const [key, value] of later.entries) {
    const earlierValue = entries.get(key);
    if (earlierValue && options.includes('allow_delete') && toPlainValue(value) === null) entries.delete(key);
    else if (!earlierValue || options.includes('replace')) entries.set(key, value);
    else if (shouldRecurse(options, value, true)) entries.set(key, mergeTrees(earlierValue, value, mergers));
  }
  return { ...earlier, entries };
}

function mergeItems(earlier: YamlNode[], later: YamlNode[], mergers: Mergers): YamlNode[] {
  const options = mergers.get('list');
  if (options?.includes('append')) return [...earlier, ...later];
  if (options?.includes('prepend')) return [...later, ...earlier];
  if (!options || (options.includes('no_replace') && !options.includes('replace'))) return earlier;
  return earlier.map((earlierValue, index) => {
    const value = later[index];
    if (!value) return earlierValue;
    return shouldRecurse(options, value, options.includes('recurse_dict'))
      ? mergeTrees(earlierValue, value, mergers)
      : value;
  });
}

function mergeTrees(earlier: YamlNode, later: YamlNode, mergers: Mergers): YamlNode {
  if (earlier.kind === 'mapping' && later.kind === 'mapping') return mergeMappings(earlier, later, mergers);
  if (earlier.kind === 'list' && later.kind === 'list') {
    return { ...earlier, items: mergeItems(earlier.items, later.items, mergers) };
  }
  const options = mergers.get('str');
  if (!options || earlier.kind !== 'scalar' || typeof earlier.value !== 'string') return earlier;
  return options.includes('append') ? { ...earlier, value: `${earlier.value}${toPlainValue(later)}` } : later;
}
