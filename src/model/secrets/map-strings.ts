/**
 * Applies `transform` to every string in `data`, except under `skippedKeys`. `key` is the property name of the string
 * or of its array. Unchanged objects are not copied, so `===` detects whether anything changed.
 */
export function mapStrings<T>(
  data: T,
  transform: (text: string, key: string) => string,
  skippedKeys?: ReadonlySet<string>,
  key: string = '',
): T {
  if (typeof data === 'string') return transform(data, key) as T;
  if (typeof data !== 'object' || data === null) return data;
  const isArray = Array.isArray(data);
  let result = data;
  // `Object.entries` would allocate a pair for each field, and a large scan has about a million.
  for (const name of Object.keys(data)) {
    const value = (data as Record<string, unknown>)[name];
    const newValue = skippedKeys?.has(name) ? value : mapStrings(value, transform, skippedKeys, isArray ? key : name);
    if (newValue === value) continue;
    if (result === data) result = (isArray ? [...data] : { ...data }) as typeof data;
    (result as Record<string, unknown>)[name] = newValue;
  }
  return result;
}

export function collectStrings(data: unknown, skippedKeys?: ReadonlySet<string>): Set<string> {
  const strings = new Set<string>();
  const recordString = (text: string): string => {
    strings.add(text);
    return text;
  };
  mapStrings(data, recordString, skippedKeys);
  return strings;
}
