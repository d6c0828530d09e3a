import { isRecord } from '../../util/collections.ts';

export type JsonObject = Record<string, unknown>;

/** Edits parsed evidence in place. Its shape is not validated yet, so a step must tolerate any JSON. */
export type MigrationStep = (evidence: JsonObject) => void;

function listChildren(value: unknown): unknown[] {
  return typeof value === 'object' && value !== null ? Object.values(value) : [];
}

function selectSegment(value: unknown, segment: string): unknown[] {
  if (segment === '*') return listChildren(value);
  if (segment === '**') return [value, ...listChildren(value).flatMap((child) => selectSegment(child, segment))];
  return isRecord(value) ? segment.split('|').map((key) => value[key]) : [];
}

/**
 * Calls `update` with each object at `path`, which is a list of keys separated by dots; `''` is the root.
 * `[]` and `*` select every item of an array or a record, `a|b` either key, and `**` any depth.
 */
export function updateObjects(path: string, update: (object: JsonObject, evidence: JsonObject) => void): MigrationStep {
  const segments = path.replaceAll('[]', '.*').split('.').filter(Boolean);
  return (evidence) => {
    let values: unknown[] = [evidence];
    for (const segment of segments) values = values.flatMap((value) => selectSegment(value, segment));
    for (const object of values.filter(isRecord)) update(object, evidence);
  };
}

/** Renames the keys of each object at `path`. `newKeys` maps an old key to its new name. */
export function renameKeys(path: string, newKeys: Record<string, string>): MigrationStep {
  return updateObjects(path, (object) => {
    const entries = Object.entries(newKeys).filter(([oldKey]) => Object.hasOwn(object, oldKey));
    const renamed = Object.fromEntries(entries.map(([oldKey, newKey]) => [newKey, object[oldKey]]));
    for (const [oldKey] of entries) delete object[oldKey];
    Object.assign(object, renamed);
  });
}

/** Replaces the string, or each string of the array, at `key` of each object at `path`. Unlisted values stay. */
export function mapValues(path: string, key: string, newValues: Record<string, string>): MigrationStep {
  const table = new Map<unknown, string>(Object.entries(newValues));
  const mapValue = (value: unknown): unknown =>
    Array.isArray(value) ? value.map(mapValue) : (table.get(value) ?? value);
  return updateObjects(path, (object) => {
    if (Object.hasOwn(object, key)) object[key] = mapValue(object[key]);
  });
}

/** Adds each entry of `defaults` that an object at `path` does not have. */
export function addDefaults(path: string, defaults: JsonObject): MigrationStep {
  return updateObjects(path, (object) => {
    for (const [key, value] of Object.entries(defaults)) object[key] ??= structuredClone(value);
  });
}
