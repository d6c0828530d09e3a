import {
  createSetValue,
  deriveUnknown,
  findFirstUnknown,
  getValueIdentity,
  listSortedKeys,
  listStringSegments,
  toStringValue,
} from './operations.ts';
import { containsTypeKind, getTypeKey, getValueType } from './types.ts';
import {
  getCollectionItems,
  isDefinitelyNonEmpty,
  isObjectValue,
  type ObjectValue,
  Unknown,
  UntypedScalar,
  type Value,
} from './value.ts';

function compareWithUnknown(unknown: Unknown, otherValue: Value): boolean | Unknown {
  if (unknown instanceof UntypedScalar) {
    return (
      [unknown.value, toStringValue(unknown)].some((form) => areValuesEqual(form, otherValue)) && deriveUnknown(unknown)
    );
  }
  if (otherValue instanceof Unknown) {
    const isSymbolic = (segment: string | Unknown): boolean =>
      typeof segment === 'string' || segment.reference !== undefined;
    return (
      (listStringSegments(unknown).every(isSymbolic) && getValueIdentity(unknown) === getValueIdentity(otherValue)) ||
      deriveUnknown(unknown)
    );
  }
  const { parts } = unknown;
  if (typeof otherValue !== 'string') return parts || isDefinitelyNonEmpty(unknown) ? false : deriveUnknown(unknown);
  if (otherValue === '' && isDefinitelyNonEmpty(unknown)) return false;
  if (parts?.some((part) => typeof part === 'string' && !otherValue.includes(part))) return false;
  return deriveUnknown(unknown);
}

function areListsEqual(left: Value[], right: Value[]): boolean | Unknown {
  if (left.length !== right.length) return false;
  let result: true | Unknown = true;
  for (const [index, item] of left.entries()) {
    const isEqual = areValuesEqual(item, right[index] ?? null);
    if (isEqual === false) return false;
    if (result === true) result = isEqual;
  }
  return result;
}

function hasSameMembers(left: Value, right: Value): boolean | Unknown {
  if (isObjectValue(left) && isObjectValue(right)) {
    if (left instanceof Map && right instanceof Map && left.size !== right.size) return false;
    const [leftKeys, rightMembers] = [listSortedKeys(left), listSortedKeys(right)];
    const listValues = (object: ObjectValue): Value[] => leftKeys.map((key) => object.get(key) ?? null);
    return areListsEqual(leftKeys, rightMembers) && areListsEqual(listValues(left), listValues(right));
  }
  const [leftItems, rightMembers] = [getCollectionItems(left), getCollectionItems(right)];
  if (!leftItems || !rightMembers) return false;
  if (Array.isArray(left) && Array.isArray(right)) return areListsEqual(left, right);
  if ((leftItems.length === 0) !== (rightMembers.length === 0)) return false;
  const unknown = findFirstUnknown([left, right]);
  return unknown
    ? deriveUnknown(unknown)
    : getValueIdentity(createSetValue(leftItems)) === getValueIdentity(createSetValue(rightMembers));
}

/** Implements Terraform's `==`, which does not convert types: a list never equals `[]`, which is a tuple. */
export function areValuesEqual(left: Value, right: Value): boolean | Unknown {
  if (left instanceof Unknown) return compareWithUnknown(left, right);
  if (right instanceof Unknown) return compareWithUnknown(right, left);
  if (typeof left !== 'object' || typeof right !== 'object' || left === null || right === null) return left === right;
  const [leftType, rightType] = [getValueType(left), getValueType(right)];
  if (leftType.kind !== rightType.kind && leftType.kind !== 'open' && rightType.kind !== 'open') return false;
  const isEqual = hasSameMembers(left, right);
  if (isEqual !== true) return isEqual;
  if (!containsTypeKind(leftType, 'open') && !containsTypeKind(rightType, 'open'))
    return getTypeKey(leftType) === getTypeKey(rightType);
  return new Unknown(
    'two collections are equal only if their types match, and sshwhy cannot determine one of the types',
  );
}
