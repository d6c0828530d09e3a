import { findFirstUnknown, getValueIdentity } from '../values/operations.ts';
import { convertToType, requireCommonType } from '../values/type-conversion.ts';
import {
  ANY_LIST,
  createCollectionType,
  getMemberType,
  getValueType,
  type HclType,
  inheritListType,
} from '../values/types.ts';
import { SetValue, type Value } from '../values/value.ts';
import {
  checkElementCount,
  defineFunction,
  defineVariadic,
  expectElements,
  expectKnown,
  expectOrderedElements,
  type FunctionTable,
  throwEvaluationError,
} from './define.ts';

function getElementType(collection: Value): HclType {
  return getMemberType(getValueType(collection), 0);
}

/** Converts the elements of all `collections` to their common type. Returns the element lists and that type. */
function convertToCommonType(collections: Value[]): [Value[][], HclType] {
  const lists = collections.map((collection) => convertToType(collection, ANY_LIST));
  // As in Terraform, `[]` does not affect the common type.
  const types = lists
    .filter((list) => expectElements(list).length > 0 || getElementType(list).kind !== 'any')
    .map(getElementType);
  const element = requireCommonType(types);
  return [lists.map((list) => expectElements(list).map((item) => convertToType(item, element))), element];
}

function filterSet(sets: Value[], shouldKeepShared: boolean): Value {
  expectKnown(findFirstUnknown(sets));
  const [[firstSet = [], ...otherSets], element] = convertToCommonType(sets);
  const identities = otherSets.map((otherSet) => new Set(otherSet.map(getValueIdentity)));
  const keptItems = firstSet.filter((item) =>
    identities.every((otherSet) => otherSet.has(getValueIdentity(item)) === shouldKeepShared),
  );
  return convertToType(keptItems, createCollectionType('set', element));
}

function computeSetProduct(sets: Value[]): Value {
  const lists = sets.map((set) => convertToType(set, ANY_LIST));
  const groups = lists.map(expectElements);
  checkElementCount(groups.reduce((count, group) => count * group.length, 1));
  if (groups.some((group) => group.length === 0)) groups.splice(0, groups.length, []);
  const rows = groups.reduce<Value[][]>(
    (partialRows, group) => partialRows.flatMap((row) => group.map((item) => [...row, item])),
    [[]],
  );
  const kind = sets.some((set) => set instanceof SetValue) ? 'set' : 'list';
  return convertToType(rows, createCollectionType(kind, { kind: 'tuple', elements: lists.map(getElementType) }));
}

function matchKeys(values: Value, keyList: Value, searchList: Value): Value {
  const source = convertToType(values, ANY_LIST);
  const items = expectOrderedElements(source);
  expectKnown(findFirstUnknown([keyList, searchList]));
  const [[keys = [], searchKeys = []]] = convertToCommonType([keyList, searchList]);
  if (keys.length !== items.length) throwEvaluationError('the keys and the values differ in length');
  const searchIdentities = new Set(searchKeys.map(getValueIdentity));
  return inheritListType(
    source,
    items.filter((_, index) => searchIdentities.has(getValueIdentity(keys[index] ?? null))),
  );
}

export const SET_FUNCTIONS: FunctionTable = {
  matchkeys: defineFunction(matchKeys),
  setintersection: defineVariadic(1, Infinity, (sets) => filterSet(sets, true)),
  setproduct: defineVariadic(2, Infinity, computeSetProduct),
  setsubtract: defineFunction((set, subtrahend) => filterSet([set, subtrahend], false)),
  setunion: defineVariadic(1, Infinity, (sets) => {
    const [groups, element] = convertToCommonType(sets);
    return convertToType(groups.flat(), createCollectionType('set', element));
  }),
};
