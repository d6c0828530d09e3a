import { basename } from 'node:path';
import { createMissingFact, type Missing } from '../../../model/fact.ts';
import { isRecord } from '../../../util/collections.ts';
import { createSnapshotError } from '../json.ts';
import type { Capture } from './files.ts';
import type { ResponseKind } from './response-kinds.ts';

type Item = Record<string, unknown>;

/** If two captures of one resource differed in these keys, the verdict would depend on the order of the files. */
const SIGNIFICANT_KEYS = [
  ...['IpPermissions', 'IpPermissionsEgress', 'Entries', 'Routes', 'Associations', 'Association', 'Attachments'],
  ...['State', 'Status', 'SecurityGroups', 'PublicIpAddress', 'SubnetIds'],
];

interface MergedList {
  items: Item[];
  /** A file that has a `NextToken`. A page does not record its request token, so no file can be proven to follow it. */
  truncatedFile?: string;
}

export function createTruncatedFact(path: string, listName: string): Missing {
  return createMissingFact(
    `${basename(path)} has a NextToken, so it is only one page of ${listName} (replace the pages with one file)`,
  );
}

/**
 * Serializes `value` with arrays and keys sorted: AWS orders rules arbitrarily, and key order varies by CLI release.
 */
function toCanonicalString(value: unknown): string {
  if (Array.isArray(value)) return `[${value.map(toCanonicalString).sort()}]`;
  if (!isRecord(value)) return String(JSON.stringify(value));
  return `{${Object.entries(value)
    .map(([key, child]) => `${key}:${toCanonicalString(child)}`)
    .sort()}}`;
}

function checkConsistency(
  itemsById: Map<unknown, { item: Item; path: string }>,
  id: unknown,
  item: Item,
  path: string,
): void {
  const previous = itemsById.get(id);
  if (
    previous &&
    SIGNIFICANT_KEYS.some((key) => toCanonicalString(previous.item[key]) !== toCanonicalString(item[key]))
  ) {
    throw createSnapshotError(
      `${previous.path} and ${path} disagree about ${id}: keep only the newer capture in the directory.`,
    );
  }
  itemsById.set(id, { item, path });
}

/** Merges the lists at `key` of all `captures`, deduplicated by `id`. Returns `undefined` if no capture has one. */
export function mergeCapturedLists(
  captures: Capture[],
  { key, id }: Pick<ResponseKind, 'key' | 'id'>,
): MergedList | undefined {
  const itemsById = new Map<unknown, { item: Item; path: string }>();
  let merged: MergedList | undefined;
  for (const { json, path } of captures) {
    const list = json[key];
    if (!Array.isArray(list)) continue;
    const items = list.filter((item): item is Item => isRecord(item) && id in item);
    if (items.length === 0 && list.length > 0) continue;
    if (items.length < list.length) throw createSnapshotError(`${path} has an entry of ${key} without its ${id}.`);
    merged ??= { items: [] };
    if (json.NextToken) merged.truncatedFile = path;
    for (const item of items) {
      const idOrInstances = item[id];
      const isDuplicate = itemsById.has(idOrInstances);
      if (!Array.isArray(idOrInstances)) checkConsistency(itemsById, idOrInstances, item, path);
      else for (const instance of idOrInstances) checkConsistency(itemsById, instance.InstanceId, instance, path);
      if (!isDuplicate) merged.items.push(item);
    }
  }
  return merged;
}
