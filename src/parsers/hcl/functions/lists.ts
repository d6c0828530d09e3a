import {
  accessUnknownMember,
  compareByCodePoint,
  deduplicateValues,
  deriveUnknown,
  findFirstUnknown,
  findOrderUncertainty,
  toBoolValue,
  toStringValue,
} from '../values/operations.ts';
import { convertToType } from '../values/type-conversion.ts';
import {
  ANY_LIST,
  attachType,
  createCollectionType,
  getValueType,
  inheritListType,
  STRING_LIST,
  unifyTypes,
} from '../values/types.ts';
import {
  getCollectionItems,
  isDefinitelyNonEmpty,
  isObjectValue,
  PartlyKnownList,
  PendingCoalesce,
  SetValue,
  Unknown,
  UntypedScalar,
  type Value,
} from '../values/value.ts';
import {
  abortAsUnknown,
  checkElementCount,
  createDerivedList,
  defineFunction,
  defineVariadic,
  expectElements,
  expectInteger,
  expectKnown,
  expectOrderedElements,
  type FunctionTable,
  splitGraphemes,
  throwEvaluationError,
} from './define.ts';
import { searchList } from './search.ts';
import { mayBeList } from './symbols.ts';

/** Rejects a set, as Terraform does. A set with unknown members is accepted, because it may represent a list. */
export function requireList(value: Value): Value {
  return value instanceof SetValue && !(findOrderUncertainty(value) ?? findFirstUnknown(value))
    ? throwEvaluationError('a list is required, but this is a set')
    : value;
}

function mayBeEmpty(item: Value): item is Unknown {
  return item instanceof Unknown && !(item instanceof UntypedScalar) && !isDefinitelyNonEmpty(item);
}

/**
 * Counts the elements of `value`. Aborts as unknown for a set whose unknown members may be duplicates or may have been
 * removed by `compact`. Resource IDs are always distinct and non-empty.
 */
function countElements(value: Value): number {
  if (value instanceof SetValue) expectKnown(value.items.find(mayBeEmpty));
  return expectElements(value).length;
}

function getLength(value: Value): number {
  if (typeof value === 'string') return splitGraphemes(value).length;
  return isObjectValue(value) ? [...value.keys()].length : countElements(value);
}

function getElement(list: Value, indexValue: Value): Value {
  if (list instanceof Unknown)
    return expectInteger(indexValue) < 0 ? deriveUnknown(list) : accessUnknownMember(list, expectInteger(indexValue));
  const items = expectOrderedElements(requireList(list));
  if (items.length === 0) throwEvaluationError('element cannot be used on an empty list');
  return (
    items.at(items.length === 1 && indexValue instanceof Unknown ? 0 : expectInteger(indexValue) % items.length) ?? null
  );
}

function sliceList(list: Value, fromValue: Value, toValue: Value): Value {
  const [from, to] = [expectInteger(fromValue), expectInteger(toValue)];
  if (from < 0 || to < from) throwEvaluationError('the bounds of the slice are invalid');
  if (list instanceof Unknown && list.reference) {
    checkElementCount(to - from);
    return inheritListType(
      list,
      Array.from({ length: to - from }, (_, index) => accessUnknownMember(list, from + index)),
    );
  }
  const items = expectOrderedElements(requireList(list));
  return to > items.length
    ? throwEvaluationError('the slice ends beyond the list')
    : inheritListType(list, items.slice(from, to));
}

function flattenList(list: Value): Value {
  const sources: Value[] = [];
  const result: Value[] = [];
  const visitList = (source: Value): void => {
    sources.push(source);
    for (const item of expectElements(source)) {
      if (item instanceof PartlyKnownList) visitList(item.members);
      else if (getCollectionItems(item)) visitList(item);
      else checkElementCount(result.push(item));
    }
  };
  visitList(list);
  // If an unknown element may itself be a list, the length of the result is unknown.
  const unknownList = result.find(mayBeList);
  if (!unknownList) return createDerivedList(sources, result);
  return result.length === 1 && unknownList.reference ? unknownList : new PartlyKnownList(unknownList, result);
}

function concatLists(lists: Value[]): Value {
  const nonEmptyLists = lists.filter((list) => !Array.isArray(list) || list.length > 0);
  if (nonEmptyLists.length === 1 && nonEmptyLists[0] instanceof Unknown) return nonEmptyLists[0];
  const unknownList = nonEmptyLists.find((list) => list instanceof Unknown);
  if (unknownList) {
    const groups = nonEmptyLists.map((list) =>
      list instanceof PartlyKnownList ? list.members : (getCollectionItems(list) ?? [list]),
    );
    checkElementCount(groups.reduce((sum, group) => sum + group.length, 0));
    return new PartlyKnownList(unknownList, groups.flat());
  }
  checkElementCount(lists.reduce<number>((sum, list) => sum + expectElements(requireList(list)).length, 0));
  const items = lists.flatMap(expectElements);
  const types = lists.map(getValueType);
  // Concatenating lists gives a list of the unified type. If any argument is a tuple, the result is a tuple.
  const type = types.some(({ kind }) => kind === 'tuple') ? undefined : unifyTypes(types);
  if (lists.some((list) => list instanceof SetValue)) return new SetValue(items);
  return type ? convertToType(items, type) : items;
}

function compactList(list: Value): Value {
  // Consumers of a partly known list already skip empty members.
  if (list instanceof PartlyKnownList) return list;
  const items = expectElements(list)
    .filter((item) => item !== null && item !== '')
    .map(toStringValue);
  return attachType(items.some(mayBeEmpty) ? new SetValue(items) : createDerivedList([list], items), STRING_LIST);
}

function coalesceValues(args: Value[]): Value {
  const [first = throwEvaluationError('all arguments of coalesce are null or empty'), ...rest] = args.filter(
    (arg) => arg !== null && arg !== '',
  );
  // An empty last argument would be an error, so a sole remaining argument must be the result.
  return first instanceof Unknown && mayBeEmpty(first) && rest.length > 0 ? new PendingCoalesce(first, rest) : first;
}

function coalesceList(lists: Value[]): Value {
  for (const list of lists) requireList(list);
  return (
    lists.find((list) => list !== null && countElements(list) > 0) ?? throwEvaluationError('all the lists are empty')
  );
}

/** Returns `shortCircuitValue` if any of `conditions` equals it, regardless of unknowns, and otherwise its negation. */
function reduceBooleans(conditions: (boolean | Unknown)[], shortCircuitValue: boolean): boolean {
  if (conditions.includes(shortCircuitValue)) return shortCircuitValue;
  return expectKnown(conditions.find((condition) => condition instanceof Unknown) ?? !shortCircuitValue);
}

function toBooleans(list: Value): (boolean | Unknown)[] {
  const type = getValueType(list);
  if ('element' in type && /number|list|set|tuple|map|object/.test(type.element.kind))
    throwEvaluationError('a list of bools is required');
  return expectElements(list).map((item) => item !== null && toBoolValue(item));
}

function chunkList(list: Value, sizeValue: Value): Value {
  const source = convertToType(list, ANY_LIST);
  const [items, size] = [expectOrderedElements(source), expectInteger(sizeValue)];
  if (size < 0) throwEvaluationError('the size of a chunk cannot be negative');
  const step = size || items.length || 1;
  const chunks = Array.from({ length: Math.ceil(items.length / step) }, (_, index) =>
    items.slice(index * step, (index + 1) * step),
  );
  return convertToType(chunks, createCollectionType('list', getValueType(source)));
}

function sortList(list: Value): Value {
  const items = expectElements(list).map(toStringValue);
  if (items.every((item) => typeof item === 'string')) return attachType(items.sort(compareByCodePoint), STRING_LIST);
  return attachType(items.length > 1 || list instanceof SetValue ? new SetValue(items) : items, STRING_LIST);
}

export const LIST_FUNCTIONS: FunctionTable = {
  alltrue: defineFunction((list) => reduceBooleans(toBooleans(list), false)),
  anytrue: defineFunction((list) => reduceBooleans(toBooleans(list), true)),
  chunklist: defineFunction(chunkList),
  coalesce: defineVariadic(1, Infinity, coalesceValues),
  coalescelist: defineVariadic(1, Infinity, coalesceList),
  compact: defineFunction(compactList),
  concat: defineVariadic(1, Infinity, concatLists),
  contains: defineFunction((list, searchValue) => {
    if (searchValue === null) throwEvaluationError('contains cannot search for null');
    const { index, possibleMatch: uncertainty } = searchList(expectElements(list), searchValue);
    return index >= 0 || expectKnown(uncertainty?.unknown ?? false);
  }),
  distinct: defineFunction((list) => {
    if (list instanceof Unknown) return list;
    const source = convertToType(list, ANY_LIST);
    const items = deduplicateValues(expectElements(source));
    return inheritListType(
      source,
      items.length > 1 && items.some(mayBeEmpty) ? new SetValue(items) : createDerivedList([list], items),
    );
  }),
  element: defineFunction(getElement),
  flatten: defineFunction((list) => (list instanceof Unknown ? flattenList([list]) : flattenList(list))),
  index: defineFunction((list, searchValue) => {
    const { index, possibleMatch: uncertainty } = searchList(expectOrderedElements(requireList(list)), searchValue);
    if (uncertainty && (index < 0 || uncertainty.index < index)) abortAsUnknown(uncertainty.unknown);
    return index < 0 ? throwEvaluationError('the item is not in the list') : index;
  }),
  length: defineFunction(getLength),
  one: defineFunction((list) => {
    if (list instanceof Unknown) return accessUnknownMember(list, 0);
    return countElements(list) > 1
      ? throwEvaluationError('the argument of one() has more than one element')
      : (expectElements(list)[0] ?? null);
  }),
  reverse: defineFunction((list) =>
    findOrderUncertainty(list) ? list : inheritListType(list, expectElements(list).toReversed()),
  ),
  slice: defineFunction(sliceList),
  sort: defineFunction(sortList),
};
