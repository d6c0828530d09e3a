import { memoizeByObject } from '../../../util/collections.ts';
import {
  createSetValue,
  createTypeMismatchError,
  findOrderUncertainty,
  toBoolValue,
  toNumberValue,
  toStringValue,
} from './operations.ts';
import {
  attachType,
  containsTypeKind,
  createCollectionType,
  getTypeKey,
  getValueType,
  type HclType,
  listMemberTypes,
  OPEN,
  unifyTypes,
} from './types.ts';
import {
  EvaluationError,
  getCollectionItems,
  isObjectValue,
  type ObjectValue,
  SetValue,
  Unknown,
  UntypedScalar,
  type Value,
} from './value.ts';

export function requireCommonType(types: HclType[]): HclType {
  const type = unifyTypes(types);
  if (!type) throw new EvaluationError('the values have no type in common');
  return type;
}

function hasOwnType(value: Value): boolean {
  return value !== null && !(value instanceof Unknown);
}

/** Converts `items` to `targetType`. If that contains `any`, unifies the elements to one type. Returns both. */
function convertElements(source: Value, items: Value[], targetType: HclType): [Value[], HclType] {
  const converted = items.map((item) => convertToType(item, targetType));
  if (!containsTypeKind(targetType, 'any')) return [converted, targetType];
  const types = converted.filter(hasOwnType).map(getValueType);
  const candidateTypes = targetType.kind === 'any' ? types.concat(listMemberTypes(getValueType(source))) : types;
  const element = candidateTypes.length > 0 ? requireCommonType(candidateTypes) : targetType;
  return [converted.map((item) => convertToType(item, element)), element];
}

function getConvertedType(value: Value, targetType: HclType): HclType {
  return hasOwnType(value) ? getValueType(value) : targetType.kind === 'any' ? OPEN : targetType;
}

function convertObject(object: ObjectValue, attributeTypes: Map<string, HclType>): Value {
  const result = new Map<string, Value>();
  const attributes = new Map<string, HclType>();
  for (const [name, type] of attributeTypes) {
    const inputValue = object.get(name);
    if (inputValue === undefined) throw new EvaluationError(`attribute "${name}" is required`);
    const value = convertToType(inputValue, type);
    result.set(name, value);
    attributes.set(name, getConvertedType(value, type));
  }
  return attachType(result, { kind: 'object', attributes });
}

/** Copies `value` with the open type at every depth. Returns a resource or module call unchanged, so it stays lazy. */
function copyWithOpenType(value: Value): Value {
  const toOpenType = (item: Value): Value => convertToType(item, OPEN);
  if (Array.isArray(value)) return attachType(value.map(toOpenType), OPEN);
  if (value instanceof SetValue) return new SetValue(value.items.map(toOpenType));
  return value instanceof Map
    ? attachType(new Map([...value].map(([key, item]) => [key, toOpenType(item)])), OPEN)
    : value;
}

function convertCompound(value: Value, type: HclType): Value {
  const items = getCollectionItems(value);
  switch (type.kind) {
    case 'list':
    case 'set': {
      if (!items) throw createTypeMismatchError(`a ${type.kind}`, value);
      const [converted, element] = convertElements(value, items, type.element);
      const result =
        type.kind === 'set'
          ? createSetValue(converted)
          : findOrderUncertainty(value)
            ? new SetValue(converted)
            : converted;
      return attachType(result, createCollectionType(type.kind, element));
    }
    case 'tuple': {
      const { elements } = type;
      if (items?.length !== elements.length) throw createTypeMismatchError(`a tuple of ${elements.length}`, value);
      const result = elements.map((element, index) => convertToType(items[index] ?? null, element));
      return attachType(result, {
        ...type,
        elements: elements.map((element, index) => getConvertedType(result[index] ?? null, element)),
      });
    }
    case 'map': {
      if (!isObjectValue(value)) throw createTypeMismatchError('a map', value);
      const keys = [...value.keys()];
      const inputValues = keys.map((key) => value.get(key) ?? null);
      const [converted, element] = convertElements(value, inputValues, type.element);
      return attachType(
        new Map(keys.map((key, index) => [key, converted[index] ?? null])),
        createCollectionType('map', element),
      );
    }
    case 'object':
      if (!isObjectValue(value)) throw createTypeMismatchError('an object', value);
      return convertObject(value, type.attributes);
    default:
      return copyWithOpenType(value);
  }
}

/** Caches conversions per value, because every instance of a block may convert the same long list. */
const getConversionCache = memoizeByObject((_: object): Map<string, Value> => new Map());

/** Converts `value` to `type`, or throws `EvaluationError`. Null and unknown values conform to every type. */
export function convertToType(value: Value, type: HclType): Value {
  if (value === null || type.kind === 'any') return value;
  if (type.kind === 'string') return toStringValue(value);
  if (type.kind === 'number') return toNumberValue(value);
  if (type.kind === 'bool') return toBoolValue(value);
  if (value instanceof Unknown) return value;
  if (type.kind === 'scalar' && (typeof value === 'number' || typeof value === 'boolean'))
    return new UntypedScalar(value);
  if (typeof value !== 'object') return convertCompound(value, type);
  return getConversionCache(value).getOrInsertComputed(getTypeKey(type), () => convertCompound(value, type));
}
