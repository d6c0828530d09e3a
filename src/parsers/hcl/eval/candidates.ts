import { toHclString } from '../../../model/hcl-string.ts';
import { deriveUnknown, getValueIdentity } from '../values/operations.ts';
import { isDefinitelyNonEmpty, SetValue, Unknown, type Value } from '../values/value.ts';

/** A value with more candidates stays unknown. */
export const MAX_CANDIDATES = 32;

/** A value that is one of `count` candidates, and the candidate that one evaluation used. */
export interface CandidateSelection {
  count: number;
  index: number;
  /** A clause that completes "when …". */
  condition: string;
}

/** Returns the candidate index for `key`, modulo the count. `isDependent` marks later elements of a permutation. */
export type CandidateStrategy = (key: string, isDependent: boolean) => number;

/** An unknown element of a list that is neither empty nor equal to another element, as a resource ID is. */
export class DistinctElement extends Unknown {}

interface Permutation {
  indexByPosition: Map<number, number>;
  remainingIndexes: number[];
}

function describeCandidate(item: Value, index: number): string {
  if (typeof item === 'string' || typeof item === 'number') return toHclString(String(item));
  return item instanceof Unknown && item.reference ? item.reference.address : `candidate ${index + 1}`;
}

/** Selects, for one evaluation, a candidate of each value that is one of a known set. Other evaluations select others. */
export class CandidateSelector {
  readonly selections: Map<string, CandidateSelection> = new Map();
  private readonly permutations = new Map<string, Permutation>();
  private readonly strategy: CandidateStrategy;
  private isClosed = false;

  constructor(strategy: CandidateStrategy) {
    this.strategy = strategy;
  }

  /** Leaves values that are first read after this call unknown, because no evaluation selects their other candidates. */
  close(): void {
    this.isClosed = true;
  }

  /** Selects an integer from 0 to `count` - 1, which is the same for each call with `key`. */
  selectIndex(
    key: string,
    count: number,
    formatCondition: (index: number) => string,
    isDependent: boolean = false,
  ): number | undefined {
    const selection = this.selections.get(key);
    if (selection) return selection.index;
    if (count === 1 && this.isClosed) return 0;
    if (this.isClosed || !Number.isInteger(count) || count < 1 || count > MAX_CANDIDATES) return undefined;
    const index = this.strategy(key, isDependent) % count;
    this.selections.set(key, { count, index, condition: formatCondition(index) });
    return index;
  }

  /** Selects the element at `position` of the permutation `key` of `items`. `label` names that element in messages. */
  selectElement(key: string, items: Value[], position: number, label: string): Value | undefined {
    const { indexByPosition, remainingIndexes } = this.permutations.getOrInsertComputed(key, () => ({
      indexByPosition: new Map(),
      remainingIndexes: [...items.keys()],
    }));
    if (!indexByPosition.has(position)) {
      const formatCondition = (offset: number): string => {
        const index = remainingIndexes[offset] ?? 0;
        return `${label} is ${describeCandidate(items[index] ?? null, index)}`;
      };
      const ordinal = indexByPosition.size;
      const offset = this.selectIndex(`${key}#${ordinal}`, remainingIndexes.length, formatCondition, ordinal > 0);
      if (offset === undefined) return undefined;
      // With this rotation, varying only the first selection puts every item at every position.
      remainingIndexes.push(...remainingIndexes.splice(0, offset));
      indexByPosition.set(position, remainingIndexes.shift() ?? 0);
    }
    return items[indexByPosition.get(position) ?? 0];
  }

  /** Selects the element at `position` of `list`, if its order is unknown and its elements are distinct. */
  selectUnorderedElement(list: Value, position: Value): Value | undefined {
    if (!(list instanceof SetValue) || list.items.length > MAX_CANDIDATES) return undefined;
    const { items } = list;
    if (typeof position !== 'number' || items[position] === undefined) return undefined;
    const isDistinct = (item: Value): boolean =>
      item instanceof DistinctElement || (item instanceof Unknown && !item.parts && isDefinitelyNonEmpty(item));
    if (!items.every(isDistinct)) return undefined;
    return this.selectElement(getValueIdentity(list), items, position, `element ${position} of the unordered list`);
  }
}

/** A random non-negative integer with too many candidates to select one. Its remainder has fewer. */
export class RandomInteger extends Unknown {
  /** The attribute that generates the integer, such as `random_id.a.dec`. */
  private readonly origin: string;
  private readonly offset: number;

  constructor(cause: Unknown, origin: string, offset: number = 0) {
    super(cause, offset === 0 ? { reference: cause.reference } : {});
    this.origin = origin;
    this.offset = offset;
  }

  addOffset(offset: number): RandomInteger {
    return new RandomInteger(this, this.origin, this.offset + offset);
  }

  selectRemainder(selector: CandidateSelector | undefined, modulus: number): number | undefined {
    const key = `${this.origin} % ${modulus}`;
    const index = selector?.selectIndex(key, modulus, (remainder) => `${key} is ${remainder}`);
    return index === undefined ? undefined : (index + this.offset) % modulus;
  }
}

/** Evaluates `%` and `+` of a random integer and a known one. Returns `undefined` for any other operation. */
export function evaluateRandomArithmetic(
  selector: CandidateSelector | undefined,
  operator: string,
  left: Value,
  right: Value,
): Value | undefined {
  const [random, operand] = operator === '+' && right instanceof RandomInteger ? [right, left] : [left, right];
  if (!(random instanceof RandomInteger)) return undefined;
  // The other operand is the one that a lookup or a variable can supply.
  if (operand instanceof Unknown) return deriveUnknown(operand);
  if (typeof operand !== 'number' || !Number.isInteger(operand) || operand < 0) return undefined;
  if (operator === '+') return random.addOffset(operand);
  return operator === '%' ? random.selectRemainder(selector, operand) : undefined;
}

/** Evaluates `slice(list, from, to)` for a `list` of unknown order; otherwise returns `undefined`. */
function selectSlice(selector: CandidateSelector | undefined, [list = null, from, to]: Value[]): Value | undefined {
  if (!(list instanceof SetValue) || typeof from !== 'number' || typeof to !== 'number') return undefined;
  if (to <= from || to - from > list.items.length) return undefined;
  const items = Array.from({ length: to - from }, (_, index) => selector?.selectUnorderedElement(list, from + index));
  return items.every((item) => item !== undefined) ? items : undefined;
}

/** Evaluates a call whose result is one of a known set. Returns `undefined` for any other call. */
export function selectCallResult(
  selector: CandidateSelector | undefined,
  name: string,
  args: Value[],
): Value | undefined {
  if (name === 'slice' && args.length === 3) return selectSlice(selector, args);
  return name === 'element' && args.length === 2
    ? selectWrappedElement(selector, args[0] ?? null, args[1] ?? null)
    : undefined;
}

/** Evaluates `element(list, index)` for a random `index` or a `list` of unknown order; otherwise returns `undefined`. */
function selectWrappedElement(selector: CandidateSelector | undefined, list: Value, index: Value): Value | undefined {
  const length = list instanceof SetValue ? list.items.length : Array.isArray(list) ? list.length : 0;
  if (list instanceof Unknown && index instanceof RandomInteger) return deriveUnknown(list);
  if (length === 0) return undefined;
  if (typeof index === 'number') return selector?.selectUnorderedElement(list, index % length);
  const position = index instanceof RandomInteger ? index.selectRemainder(selector, length) : undefined;
  if (position === undefined) return undefined;
  return Array.isArray(list) ? list[position] : selector?.selectUnorderedElement(list, position);
}
