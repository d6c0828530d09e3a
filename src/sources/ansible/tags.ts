import { type DataMap, getField, toList, toText } from './data.ts';
import type { AnsibleCommand } from './types.ts';

function splitTags(text: string | undefined): string[] {
  return (text ?? '').split(',').flatMap((tag) => tag.trim() || []);
}

export function listTags(node: DataMap): string[] {
  return toList(getField(node, 'tags')).flatMap((tag) => splitTags(toText(tag)));
}

/** Creates a predicate that checks whether `--tags` and `--skip-tags` run a task with `tags`. */
export function createTagFilter({ options }: AnsibleCommand): (tags: string[]) => boolean {
  const selectedTags = new Set(splitTags(options?.['--tags']?.value ?? 'all'));
  const skippedTags = new Set(splitTags(options?.['--skip-tags']?.value));
  return (tags) => {
    const implicitTags = tags.includes('never') ? [] : ['all', tags.length > 0 ? 'tagged' : 'untagged'];
    const isAlways = tags.includes('always');
    const isSelected = isAlways || [...tags, ...implicitTags].some((tag) => selectedTags.has(tag));
    return isSelected && ![...tags, ...(isAlways ? [] : implicitTags)].some((tag) => skippedTags.has(tag));
  };
}
