import { memoizeByObject } from '../../../util/collections.ts';
import {
  accessUnknownMember,
  createTypeMismatchError,
  deriveUnknown,
  describeValueKind,
  findFirstUnknown,
  findOrderUncertainty,
  getValueIdentity,
  listSortedEntries,
  toNumberValue,
  toStringValue,
} from '../values/operations.ts';
import {
  EvaluationError,
  isAvailabilityZoneReference,
  isDefinitelyNonEmpty,
  isObjectValue,
  SetValue,
  Unknown,
  UnknownCount,
  type Value,
} from '../values/value.ts';
import type { EvaluationRun } from './run.ts';
import type { EvaluationScope } from './scope.ts';

/** The instances of a block whose `count` or `for_each` is unknown. `element` represents every instance. */
export class UnknownCollection extends Unknown {
  readonly element: Value;

  /** The unknown instance count. Blocks that share this object are known to be created together. */
  readonly size?: Unknown;

  constructor(cause: Unknown, element: Value, size?: Unknown) {
    super(cause);
    this.size = size;
    this.element = element;
  }
}

const getCountCache = memoizeByObject((_: EvaluationRun): Map<string, UnknownCount> => new Map());

/**
 * Returns the size of an unknown collection, or of a collection with `keys`. `unknown` supplies the reason. Equal keys
 * give the same object within a run.
 */
export function getUnknownSize(keys: Unknown | Value[], unknown: Unknown, { run }: EvaluationScope): Unknown {
  if (keys instanceof UnknownCollection && keys.size) return keys.size;
  const isPresent = (key: Value): boolean =>
    !(key instanceof Unknown) || isAvailabilityZoneReference(key) || isDefinitelyNonEmpty(key);
  const isPositive = Array.isArray(keys) ? keys.some(isPresent) : isAvailabilityZoneReference(keys);
  return getCountCache(run).getOrInsertComputed(getValueIdentity(keys), () => new UnknownCount(unknown, isPositive));
}

/** Returns a value that represents every element of the unknown `collection`. */
export function getRepresentativeElement(collection: Unknown): Value {
  return collection instanceof UnknownCollection ? collection.element : deriveUnknown(collection);
}

/** Creates the unknown that refers to `attribute` of the resource instance at `address`. */
export function createSymbolicReference(address: string, attribute: string): Unknown {
  const explanation = /(^|\.)data\.[\w-]+\.[\w-]+(\[.*\])?$/.test(address)
    ? 'has not been looked up'
    : 'is only known after apply';
  return new Unknown(`${address}.${attribute} ${explanation}`, { reference: { address, attribute } });
}

export function accessAttribute(value: Value, name: string): Value {
  if (value instanceof Unknown) return accessUnknownMember(value, name);
  if (!isObjectValue(value)) throw new EvaluationError(`${describeValueKind(value)} has no attribute "${name}"`);
  const result = value.get(name);
  if (result === undefined) throw new EvaluationError(`the object has no attribute "${name}"`);
  return result;
}

export function accessElement(collection: Value, key: Value, scope: EvaluationScope): Value {
  if (collection instanceof UnknownCollection) {
    scope.uncertainties?.push(collection);
    return collection.element;
  }
  // A set with unknown members may represent a list whose order or length depends on those members.
  const unknownMember =
    collection instanceof SetValue && (findOrderUncertainty(collection) ?? findFirstUnknown(collection));
  if (unknownMember) {
    const candidate = scope.run.options.selector?.selectUnorderedElement(collection, key);
    if (candidate !== undefined) return candidate;
    scope.uncertainties?.push(unknownMember);
    return collection.items.length === 1 && key === 0 ? (collection.items[0] ?? null) : deriveUnknown(unknownMember);
  }
  if (!(collection instanceof Unknown || Array.isArray(collection) || isObjectValue(collection))) {
    throw createTypeMismatchError('a list or a map', collection);
  }
  const step = Array.isArray(collection) ? toNumberValue(key) : toStringValue(key);
  if (step instanceof Unknown) return deriveUnknown(step);
  if (collection instanceof Unknown) return accessUnknownMember(collection, step);
  const result = Array.isArray(collection) ? collection[step as number] : collection.get(step as string);
  if (result === undefined) throw new EvaluationError('the collection has no element with that key');
  return result;
}

/** Lists the keys and values over which `for` and `dynamic` iterate, and counts them toward the iteration limit. */
export function listIterationEntries(collection: Value, scope: EvaluationScope): [Value, Value][] {
  let entries: [Value, Value][];
  if (Array.isArray(collection)) entries = [...collection.entries()];
  else if (collection instanceof SetValue) {
    // The set may represent a list of unknown order, in which case its indexes are unknown.
    const unknownIndex = findOrderUncertainty(collection);
    entries = collection.items.map((item) => [unknownIndex ?? item, item]);
  } else if (isObjectValue(collection)) entries = listSortedEntries(collection);
  else throw createTypeMismatchError('a collection', collection);
  scope.run.countIterations(entries.length);
  return entries;
}
