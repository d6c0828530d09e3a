import { deduplicateBy, memoizeByObject } from '../../../util/collections.ts';
import {
  EvaluationError,
  getCollectionItems,
  isObjectValue,
  type ObjectValue,
  SetValue,
  Unknown,
  unwrapUntypedScalar,
  type Value,
} from './value.ts';

/** Describes the kind of `value` for error messages, which must never quote the value itself. */
export function describeValueKind(value: Value): string {
  if (value === null) return 'null';
  if (value instanceof Unknown) return 'an unknown value';
  if (value instanceof SetValue) return 'a set';
  if (Array.isArray(value)) return 'a list';
  if (isObjectValue(value)) return 'an object';
  return typeof value === 'boolean' ? 'a bool' : `a ${typeof value}`;
}

export function createTypeMismatchError(expected: string, value: Value): EvaluationError {
  return new EvaluationError(`${expected} is required, but this is ${describeValueKind(value)}`);
}

/** Normalizes `text` to Unicode NFC, as Terraform does for every string. */
export function normalizeUnicode(text: string): string {
  return /[\u0300-\uffff]/.test(text) ? text.normalize().replace(/\p{Surrogate}/gu, '\ufffd') : text;
}

/** The decimal digits that a double represents without loss. Terraform's numbers have about 150. */
const EXACT_DIGITS = 15;
export const PRECISION_LOSS_REASON = 'a number has more digits than sshwhy can represent exactly';

/** Returns `number`, or an unknown if it is finite but outside the safe integer range. */
export function checkPrecision(number: number): number | Unknown {
  return Number.isFinite(number) && Math.abs(number) > Number.MAX_SAFE_INTEGER
    ? new Unknown(PRECISION_LOSS_REASON)
    : number;
}

/** Rounds away floating-point error in the last digit of `number`, so that `0.1 + 0.2` is `0.3`, as in Terraform. */
export function roundFloatError(number: number): number {
  if (Number.isNaN(number)) throw new EvaluationError('the result is not a number');
  const rounded = Number(number.toPrecision(EXACT_DIGITS));
  return (Number.isInteger(number) || String(rounded).length >= EXACT_DIGITS ? number : rounded) + 0;
}

/** Formats `number` without an exponent, as Terraform does. */
function formatNumber(number: number): string | Unknown {
  if (Number.isSafeInteger(number)) return String(number);
  if (!Number.isFinite(number)) return number > 0 ? '+Inf' : '-Inf';
  if (Number(number.toPrecision(EXACT_DIGITS - 1)) !== number) return new Unknown(PRECISION_LOSS_REASON);
  const [mantissa = '', exponent] = String(Math.abs(number)).split('e');
  if (exponent === undefined) return String(number);
  const digits = mantissa.replace('.', '');
  const power = Number(exponent);
  return (number < 0 ? '-' : '') + (power > 0 ? digits.padEnd(power + 1, '0') : `0.${'0'.repeat(-power - 1)}${digits}`);
}

export function toStringValue(input: Value): string | Unknown {
  const value = unwrapUntypedScalar(input);
  if (typeof value === 'string' || value instanceof Unknown) return value;
  if (typeof value === 'number') return formatNumber(value);
  if (typeof value === 'boolean') return String(value);
  throw createTypeMismatchError('a string', value);
}

const DECIMAL = /^[+-]?(\d+(\.\d*)?|\.\d+)([eE][+-]?\d+)?$/;

export function toNumberValue(input: Value): number | Unknown {
  const value = unwrapUntypedScalar(input);
  if (typeof value === 'number' || value instanceof Unknown) return value;
  if (typeof value === 'string' && DECIMAL.test(value)) return checkPrecision(Number(value));
  throw createTypeMismatchError('a number', value);
}

export function toBoolValue(input: Value): boolean | Unknown {
  const value = unwrapUntypedScalar(input);
  if (typeof value === 'boolean' || value instanceof Unknown) return value;
  if (value === 'true' || value === '1') return true;
  if (value === 'false' || value === '0') return false;
  throw createTypeMismatchError('a bool', value);
}

/** Compares strings by code point, as Go orders UTF-8. JavaScript's default order differs above U+FFFF. */
export function compareByCodePoint(left: string, right: string): number {
  let index = 0;
  while (index < left.length && left.charCodeAt(index) === right.charCodeAt(index)) index++;
  return (left.codePointAt(index) ?? -1) - (right.codePointAt(index) ?? -1);
}

/** Lists the keys of `object` in Terraform's iteration order. */
export function listSortedKeys(object: ObjectValue): string[] {
  return [...object.keys()].sort(compareByCodePoint);
}

export function listSortedEntries(object: ObjectValue): [string, Value][] {
  return listSortedKeys(object).map((key) => [key, object.get(key) ?? null]);
}

/** Returns the first unknown in `value`, at any depth. */
export function findFirstUnknown(value: Value): Unknown | undefined {
  if (value instanceof Unknown) return value;
  if (isObjectValue(value)) {
    for (const key of value.keys()) {
      const unknown = findFirstUnknown(value.get(key) ?? null);
      if (unknown) return unknown;
    }
  }
  for (const item of getCollectionItems(value) ?? []) {
    const unknown = findFirstUnknown(item);
    if (unknown) return unknown;
  }
  return undefined;
}

/** Creates an unknown that depends on `unknown`. It keeps the reason, but not the reference or the known segments. */
export function deriveUnknown(unknown: Unknown): Unknown {
  return new Unknown(unknown);
}

/** Returns the element or attribute `step` of the unknown `container`, extending its reference if it has one. */
export function accessUnknownMember(container: Unknown, step: string | number): Unknown {
  const { reference } = container;
  if (!reference) return deriveUnknown(container);
  return new Unknown(container, { reference: { ...reference, attribute: `${reference.attribute}.${step}` } });
}

/** Splits `text` into its known strings and the unknowns between them. */
export function listStringSegments(text: string | Unknown): (string | Unknown)[] {
  return typeof text === 'string' ? [text] : (text.parts ?? [text]);
}

/** Concatenates `parts` as a template does. A single symbolic reference is returned unchanged. */
export function concatenateValues(parts: readonly Value[]): string | Unknown {
  const segments: (string | Unknown)[] = [];
  for (const segment of parts.flatMap((part) => listStringSegments(toStringValue(part)))) {
    const last = segments.at(-1);
    if (typeof segment === 'string' && typeof last === 'string') segments[segments.length - 1] = last + segment;
    else if (segment !== '') segments.push(segment);
  }
  const unknown = segments.find((segment) => segment instanceof Unknown);
  if (!unknown) return normalizeUnicode(segments.join(''));
  return segments.length > 1 ? new Unknown(unknown, { parts: segments }) : unknown;
}

let anonymousCount = 0;
const getAnonymousIdentity = memoizeByObject((_: Unknown): string => `?${anonymousCount++}`);

/** Returns a key shared by values that are definitely equal. An unknown without a reference matches only itself. */
export function getValueIdentity(value: Value): string {
  if (value instanceof Unknown) {
    if (value.reference) return `&${JSON.stringify([value.reference.address, value.reference.attribute])}`;
    if (value.parts) return `+${getValueIdentity(value.parts)}`;
    return getAnonymousIdentity(value);
  }
  if (value instanceof SetValue) return `<${value.items.map(getValueIdentity).sort()}>`;
  if (Array.isArray(value)) return `[${value.map(getValueIdentity)}]`;
  if (isObjectValue(value)) return `{${listSortedEntries(value).map(getValueIdentity)}}`;
  return typeof value === 'string' ? JSON.stringify(value) : String(value);
}

export function deduplicateValues(items: Value[]): Value[] {
  return deduplicateBy(items, getValueIdentity);
}

/** Returns the key by which Terraform sorts collections within a set. */
function getSortKey(value: Value): string {
  const joinSortKeys = (members: Value[]): string => members.map((member) => `${getSortKey(member)};`).join('');
  const items = getCollectionItems(value);
  if (items) return `[${joinSortKeys(items)}]`;
  if (isObjectValue(value)) return `<${joinSortKeys(listSortedEntries(value).map(([, item]) => item))}>`;
  if (typeof value === 'boolean') return value ? 'T' : 'F';
  if (value instanceof Unknown) return '?';
  return value === null ? '~' : JSON.stringify(value);
}

function compareSetMembers(left: Value, right: Value): number {
  const getRank = (value: Value): number => (value === null ? 2 : Number(value instanceof Unknown));
  if (getRank(left) || getRank(right)) return getRank(left) - getRank(right);
  if (typeof left === 'string' && typeof right === 'string') return compareByCodePoint(left, right);
  if (typeof left === 'number' && typeof right === 'number') return left - right;
  return compareByCodePoint(getSortKey(left), getSortKey(right));
}

/** Creates a sorted set of `items`. Unknown members come last, in input order, since their real index is unknown. */
export function createSetValue(items: Value[]): SetValue {
  return new SetValue(deduplicateValues(items).sort(compareSetMembers));
}

const findUnknownMember = memoizeByObject((set: SetValue): Unknown | undefined => findFirstUnknown(set));

/**
 * Returns an unknown if `value` is a set whose order depends on an unknown member. `tolist` and `sort` keep such a set
 * as a `SetValue` to preserve its references, so indexing it must return this unknown instead of failing.
 */
export function findOrderUncertainty(value: Value): Unknown | undefined {
  const unknown = value instanceof SetValue && value.items.length > 1 && findUnknownMember(value);
  if (!unknown) return undefined;
  return new Unknown(`the order of a list depends on a value that is unknown because ${unknown.reason}`);
}

export function convertJsonToValue(json: unknown): Value {
  if (Array.isArray(json)) return json.map(convertJsonToValue);
  if (typeof json === 'string') return normalizeUnicode(json);
  if (typeof json === 'number') return checkPrecision(json);
  if (typeof json !== 'object' || json === null) return (json ?? null) as Value;
  return new Map(Object.entries(json).map(([key, item]) => [normalizeUnicode(key), convertJsonToValue(item)]));
}

/** Converts `value` to plain JSON data. An unknown becomes `undefined`. */
export function convertValueToJson(value: Value): unknown {
  if (value instanceof Unknown) return undefined;
  if (isObjectValue(value))
    return Object.fromEntries(listSortedEntries(value).map(([key, item]) => [key, convertValueToJson(item)]));
  return getCollectionItems(value)?.map(convertValueToJson) ?? value;
}
