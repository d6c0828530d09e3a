import { deduplicateBy, memoizeByObject } from '../../../util/collections.ts';
import { isDefinitelyNonEmpty, type ObjectValue, type SetValue, Unknown, type Value } from './value.ts';

/**
 * A Terraform type. `any` is Terraform's dynamic type, which a literal `null` has. `open` is a type that Terraform
 * knows but sshwhy does not. `scalar` unifies a number or bool with an open type: either the original type or string.
 */
export type HclType =
  | { kind: 'any' | 'open' | 'scalar' | 'string' | 'number' | 'bool' }
  | { kind: 'list' | 'set' | 'map'; element: HclType }
  | { kind: 'tuple'; elements: HclType[] }
  /** `defaults` contains the defaults of a variable's `optional()` attributes. */
  | { kind: 'object'; attributes: Map<string, HclType>; defaults?: Map<string, Value> };

export const ANY: HclType = { kind: 'any' };
export const OPEN: HclType = { kind: 'open' };
export const STRING: HclType = { kind: 'string' };
export const NUMBER: HclType = { kind: 'number' };
export const BOOL: HclType = { kind: 'bool' };

export function createCollectionType(kind: 'list' | 'set' | 'map', element: HclType = ANY): HclType {
  return { kind, element };
}

export const ANY_LIST: HclType = createCollectionType('list');
export const STRING_LIST: HclType = createCollectionType('list', STRING);
export const STRING_MAP: HclType = createCollectionType('map', STRING);

/** Types are stored apart from values, so that consumers can ignore them. An array with no entry is a tuple. */
const typeByValue = new WeakMap<object, HclType>();

/** Records `type` as the type of the newly created collection `value`, and returns `value`. */
export function attachType<T extends Value[] | SetValue | ObjectValue>(value: T, type: HclType): T {
  typeByValue.set(value, type);
  return value;
}

/**
 * Returns the type of `value`. It is open for a null, which its container types, and a resource, which its provider
 * types.
 */
export function getValueType(value: Value): HclType {
  if (typeof value === 'string') return STRING;
  if (typeof value === 'number') return NUMBER;
  if (typeof value === 'boolean') return BOOL;
  if (value === null) return OPEN;
  if (value instanceof Unknown) return value.parts || isDefinitelyNonEmpty(value) ? STRING : OPEN;
  const attachedType = typeByValue.get(value);
  if (attachedType) return attachedType;
  if (Array.isArray(value))
    return getValueType(attachType(value, { kind: 'tuple', elements: value.map(getValueType) }));
  if (!(value instanceof Map)) return OPEN;
  return getValueType(
    attachType(value, {
      kind: 'object',
      attributes: new Map([...value].map(([key, item]) => [key, getValueType(item)])),
    }),
  );
}

/**
 * Types `items`, derived from `source`, as a list if `source` is a list, set or map, or a tuple if it is a tuple or
 * object.
 */
export function inheritListType<T extends Value[] | SetValue>(source: Value, items: T, element?: HclType): T {
  const type = getValueType(source);
  if ('element' in type) return attachType(items, createCollectionType('list', element ?? type.element));
  return type.kind === 'open' ? attachType(items, OPEN) : items;
}

/** Returns a canonical string for `type`, so that equal types have equal keys. */
export const getTypeKey: (type: HclType) => string = memoizeByObject((type: HclType): string => {
  if ('element' in type) return `${type.kind}(${getTypeKey(type.element)})`;
  if (type.kind === 'tuple') return `[${type.elements.map(getTypeKey)}]`;
  if (type.kind !== 'object') return type.kind;
  return `{${[...type.attributes].map(([name, attributeType]) => JSON.stringify(name) + getTypeKey(attributeType)).sort()}}`;
});

/** Lists the distinct types of the elements or attributes of `type`. */
export const listMemberTypes: (type: HclType) => HclType[] = memoizeByObject((type: HclType): HclType[] => {
  if ('element' in type) return [type.element];
  if (type.kind === 'tuple') return deduplicateBy(type.elements, getTypeKey);
  return type.kind === 'object' ? deduplicateBy([...type.attributes.values()], getTypeKey) : [OPEN];
});

export function containsTypeKind(type: HclType, kind: 'any' | 'open'): boolean {
  return (
    type.kind === kind || (isCompound(type) && listMemberTypes(type).some((member) => containsTypeKind(member, kind)))
  );
}

function isCompound({ kind }: HclType): boolean {
  return ['list', 'set', 'map', 'tuple', 'object'].includes(kind);
}

/** Returns the type of the member of `type` at the index or attribute name `key`. */
export function getMemberType(type: HclType, key: string | number): HclType {
  if ('element' in type) return type.element;
  if (type.kind === 'tuple') return type.elements[Number(key)] ?? OPEN;
  return (type.kind === 'object' && type.attributes.get(String(key))) || OPEN;
}

/**
 * Unifies equal-length tuples, or objects with the same attributes, member by member. Returns `'unlike'` for other
 * shapes.
 */
function unifyMemberwise([first, ...rest]: HclType[]): HclType | undefined | 'unlike' {
  const unifyMember = (key: string | number): HclType | undefined =>
    unifyTypes([first as HclType, ...rest].map((type) => getMemberType(type, key)));
  if (first?.kind === 'tuple') {
    if (!rest.every((type) => type.kind === 'tuple' && type.elements.length === first.elements.length)) return 'unlike';
    const elements = first.elements.map((_, index) => unifyMember(index));
    return elements.every((element) => element !== undefined) ? { kind: 'tuple', elements } : undefined;
  }
  if (first?.kind !== 'object') return 'unlike';
  const hasSameAttributes = (type: HclType): boolean =>
    type.kind === 'object' &&
    type.attributes.size === first.attributes.size &&
    first.attributes.keys().every((name) => type.attributes.has(name));
  if (!rest.every(hasSameAttributes)) return 'unlike';
  const attributes = new Map<string, HclType>();
  for (const name of first.attributes.keys()) {
    const type = unifyMember(name);
    if (!type) return undefined;
    attributes.set(name, type);
  }
  return { kind: 'object', attributes };
}

function unifyCompounds(distinctTypes: HclType[]): HclType | undefined {
  const memberwiseType = unifyMemberwise(distinctTypes);
  if (memberwiseType !== 'unlike') return memberwiseType;
  const filterByKind = (...kinds: string[]): HclType[] => distinctTypes.filter(({ kind }) => kinds.includes(kind));
  const isMapping = filterByKind('map', 'object').length === distinctTypes.length;
  if (!isMapping && filterByKind('list', 'set', 'tuple').length < distinctTypes.length) return undefined;
  const [lists, sets] = [filterByKind('list'), filterByKind('set')];
  // If any type is a set, the element type comes from the lists, or else from the sets, never from the tuples.
  const dominantTypes = sets.length === 0 ? distinctTypes : lists.length > 0 ? lists : sets;
  const element = unifyTypes(dominantTypes.flatMap(listMemberTypes));
  return element && createCollectionType(isMapping ? 'map' : dominantTypes === sets ? 'set' : 'list', element);
}

/**
 * Returns the type to which conditional branches or list elements of `types` convert, or `undefined` if there is none.
 */
export function unifyTypes(types: HclType[]): HclType | undefined {
  const distinctTypes = deduplicateBy(types, getTypeKey);
  if (distinctTypes.length < 2) return distinctTypes[0] ?? ANY;
  const indeterminateType =
    distinctTypes.find(({ kind }) => kind === 'open') ?? distinctTypes.find(({ kind }) => kind === 'any');
  const concreteTypes = distinctTypes.filter(({ kind }) => kind !== 'open' && kind !== 'any');
  if (concreteTypes.some(isCompound)) return indeterminateType ?? unifyCompounds(distinctTypes);
  if (concreteTypes.some(({ kind }) => kind === 'string')) return STRING;
  if (concreteTypes.length > 0 && distinctTypes.some(({ kind }) => kind === 'open' || kind === 'scalar'))
    return { kind: 'scalar' };
  return concreteTypes.length === 1 ? concreteTypes[0] : indeterminateType;
}
