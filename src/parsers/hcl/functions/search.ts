import { memoizeByObject } from '../../../util/collections.ts';
import { areValuesEqual } from '../values/equality.ts';
import { findFirstUnknown, getValueIdentity, listSortedEntries } from '../values/operations.ts';
import { getCollectionItems, isObjectValue, Unknown, type Value } from '../values/value.ts';

interface ListIndex {
  indexesByDigest: Map<string, number[]>;
  /** Indexes of the items that contain an unknown, and so may equal a value with a different digest. */
  unknownIndexes: number[];
}

interface ListSearchResult {
  /** The index of the first definite match, or -1. */
  index: number;
  /** The first item whose comparison is unknown. */
  possibleMatch?: { index: number; unknown: Unknown };
}

/** Returns a key shared by values that may be equal. Ignores element order, so that lists and sets match. */
function computeDigest(value: Value): string {
  if (isObjectValue(value)) return `{${listSortedEntries(value).map(([key, item]) => key + computeDigest(item))}}`;
  const items = getCollectionItems(value);
  return items ? `[${[...new Set(items.map(computeDigest))].sort()}]` : getValueIdentity(value);
}

/** Indexes `items` once, because every instance of a block may search the same long list. */
const getListIndex = memoizeByObject((items: Value[]): ListIndex => {
  const listIndex: ListIndex = { indexesByDigest: new Map(), unknownIndexes: [] };
  for (const [index, item] of items.entries()) {
    listIndex.indexesByDigest.getOrInsert(computeDigest(item), []).push(index);
    if (findFirstUnknown(item)) listIndex.unknownIndexes.push(index);
  }
  return listIndex;
});

export function searchList(items: Value[], searchValue: Value): ListSearchResult {
  const { indexesByDigest, unknownIndexes } = getListIndex(items);
  const candidateIndexes = indexesByDigest.get(computeDigest(searchValue)) ?? [];
  const compareItem = (index: number): boolean | Unknown => areValuesEqual(items[index] ?? null, searchValue);
  const index = candidateIndexes.find((itemIndex) => compareItem(itemIndex) === true) ?? -1;
  const findPossibleMatch = (indexes: Iterable<number>): ListSearchResult['possibleMatch'] => {
    for (const itemIndex of indexes) {
      const unknown = compareItem(itemIndex);
      if (unknown instanceof Unknown) return { index: itemIndex, unknown };
      if (unknown) break;
    }
    return undefined;
  };
  const possibleMatches = (findFirstUnknown(searchValue) ? [items.keys()] : [candidateIndexes, unknownIndexes]).flatMap(
    (indexes) => findPossibleMatch(indexes) ?? [],
  );
  return { index, possibleMatch: possibleMatches.sort((left, right) => left.index - right.index)[0] };
}
