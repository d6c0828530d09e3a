/** Memoizes `compute` by the identity of its argument, without keeping the argument alive. */
export function memoizeByObject<Key extends object, Result>(compute: (key: Key) => Result): (key: Key) => Result {
  const results = new WeakMap<Key, Result>();
  return (key) => results.getOrInsertComputed(key, () => compute(key));
}

/** Keeps the last item for each key, at the index of that key's first item. */
export function deduplicateBy<Item>(items: Item[], getKey: (item: Item) => string): Item[] {
  return [...new Map(items.map((item) => [getKey(item), item])).values()];
}

/** Removes duplicates, empty strings and `undefined` from `values`, and keeps their order. */
export function listDistinct(values: (string | undefined)[]): string[] {
  return [...new Set(values.filter((value): value is string => Boolean(value)))];
}

/** Returns the items that satisfy `isPreferred`, or all `items` if none does. */
export function filterPreferred<Item>(items: Item[], isPreferred: (item: Item) => boolean): Item[] {
  return items.some(isPreferred) ? items.filter(isPreferred) : items;
}

/** Checks whether `value` is a JSON object or a YAML mapping. */
export function isRecord(value: unknown): value is Record<string, unknown> {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}
