/** Both bounds are inclusive. */
export interface Range<T extends number | bigint> {
  from: T;
  to: T;
}

/** A set of integers, stored as sorted ranges that are neither overlapping nor adjacent. */
export type RangeSet<T extends number | bigint> = readonly Range<T>[];

function addOffset<T extends number | bigint>(value: T, offset: 1 | -1): T {
  return (typeof value === 'bigint' ? value + BigInt(offset) : Number(value) + offset) as T;
}

export function unionRanges<T extends number | bigint>(...sets: RangeSet<T>[]): RangeSet<T> {
  const sortedRanges = ([] as Range<T>[]).concat(...sets).sort((left, right) => (left.from < right.from ? -1 : 1));
  const mergedRanges: Range<T>[] = [];
  for (const { from, to } of sortedRanges) {
    if (from > to) continue;
    const lastRange = mergedRanges.at(-1);
    if (!lastRange || from > addOffset(lastRange.to, 1)) mergedRanges.push({ from, to });
    else if (to > lastRange.to) lastRange.to = to;
  }
  return mergedRanges;
}

export function subtractRanges<T extends number | bigint>(set: RangeSet<T>, excludedSet: RangeSet<T>): RangeSet<T> {
  const remainder: Range<T>[] = [];
  let excludedIndex = 0;
  for (const range of set) {
    let from = range.from;
    for (
      let excludedRange = excludedSet[excludedIndex];
      excludedRange && excludedRange.from <= range.to;
      excludedRange = excludedSet[++excludedIndex]
    ) {
      if (excludedRange.from > from) remainder.push({ from, to: addOffset(excludedRange.from, -1) });
      if (excludedRange.to >= from) from = addOffset(excludedRange.to, 1);
      // This excluded range may also overlap the next range of `set`.
      if (excludedRange.to > range.to) break;
    }
    if (from <= range.to) remainder.push({ from, to: range.to });
  }
  return remainder;
}

export function intersectRanges<T extends number | bigint>(left: RangeSet<T>, right: RangeSet<T>): RangeSet<T> {
  return containsRanges(right, left) ? left : subtractRanges(left, subtractRanges(left, right));
}

export function containsRanges<T extends number | bigint>(set: RangeSet<T>, subset: RangeSet<T>): boolean {
  if (subset.length !== 1) return subtractRanges(subset, set).length === 0;
  return subset.every(({ from, to }) => set.some((range) => range.from <= from && to <= range.to));
}

export function hasOverlap<T extends number | bigint>(left: RangeSet<T>, right: RangeSet<T>): boolean {
  return left.some((leftRange) =>
    right.some((rightRange) => leftRange.from <= rightRange.to && rightRange.from <= leftRange.to),
  );
}
