import { listSortedEntries, listSortedKeys } from '../values/operations.ts';
import { convertToType } from '../values/type-conversion.ts';
import {
  attachType,
  createCollectionType,
  getTypeKey,
  getValueType,
  inheritListType,
  OPEN,
  STRING,
  STRING_LIST,
} from '../values/types.ts';
import type { Value } from '../values/value.ts';
import {
  defineFunction,
  defineVariadic,
  expectElements,
  expectObject,
  expectOrderedElements,
  expectString,
  type FunctionTable,
  throwEvaluationError,
} from './define.ts';
import { requireList } from './lists.ts';

function lookUpKey([map = null, key = null, fallback]: Value[]): Value {
  const value = expectObject(map).get(expectString(key));
  if (value !== undefined) return value;
  if (fallback === undefined) throwEvaluationError('the map has no such key, and lookup has no default');
  const type = getValueType(map);
  return type.kind === 'object' ? fallback : convertToType(fallback, type.kind === 'map' ? type.element : OPEN);
}

function mergeMaps(args: Value[]): Value {
  const merged = new Map<string, Value>();
  for (const map of args.filter((arg) => arg !== null).map(expectObject)) {
    for (const key of map.keys()) merged.set(key, map.get(key) ?? null);
  }
  // Merging maps of the same type gives a map. Any other combination gives an object.
  const types = args.map(getValueType);
  const mapTypes = new Set(types.filter(({ kind }) => kind === 'map').map(getTypeKey));
  if (!types[0] || mapTypes.size > 1 || types.some(({ kind }) => kind === 'object')) return merged;
  return attachType(merged, types.some(({ kind }) => kind === 'open') ? OPEN : types[0]);
}

function transposeMap(map: Value): Value {
  const type = getValueType(map);
  if (type.kind === 'map' && type.element.kind === 'string') throwEvaluationError('a map of lists is required');
  const result = new Map<string, Value[]>();
  for (const [key, list] of listSortedEntries(expectObject(map))) {
    for (const item of expectElements(list).map(expectString)) result.getOrInsert(item, []).push(key);
  }
  return convertToType(result, createCollectionType('map', STRING_LIST));
}

function zipMap(keyList: Value, valueList: Value): Value {
  const [keys, values] = [expectOrderedElements(keyList), expectOrderedElements(requireList(valueList))];
  if (keys.length !== values.length) throwEvaluationError('the keys and the values differ in length');
  const zipped = new Map(keys.map((key, index) => [expectString(key), values[index] ?? null]));
  const type = getValueType(valueList);
  return type.kind === 'tuple'
    ? zipped
    : attachType(zipped, type.kind === 'list' ? createCollectionType('map', type.element) : OPEN);
}

export const MAP_FUNCTIONS: FunctionTable = {
  keys: defineFunction((map) => inheritListType(map, listSortedKeys(expectObject(map)), STRING)),
  lookup: defineVariadic(2, 3, lookUpKey),
  merge: defineVariadic(0, Infinity, mergeMaps),
  transpose: defineFunction(transposeMap),
  values: defineFunction((map) =>
    inheritListType(
      map,
      listSortedEntries(expectObject(map)).map(([, value]) => value),
    ),
  ),
  zipmap: defineFunction(zipMap),
};
