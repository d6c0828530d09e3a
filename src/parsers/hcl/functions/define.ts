import { isUtf8 } from 'node:buffer';
import { createTextDecoder } from '../../../util/decode.ts';
import {
  createTypeMismatchError,
  deriveUnknown,
  findOrderUncertainty,
  normalizeUnicode,
  toNumberValue,
  toStringValue,
} from '../values/operations.ts';
import type { Value } from '../values/value.ts';
import {
  EvaluationError,
  getCollectionItems,
  isObjectValue,
  type ObjectValue,
  SetValue,
  Unknown,
} from '../values/value.ts';

/** The environment available to a built-in function. */
export interface FunctionContext {
  /** The root module's directory, against which relative paths are resolved. */
  rootDir: string;
  /** Supplies the files that `rootDir` does not have. */
  lowerDir?: string;
  home?: string;
  /** Called when a function reads a missing file outside `rootDir`. It may throw `error`. */
  reportMissingExternalFile?(error: EvaluationError): void;
  /** Evaluates `template` with `variables`. `file` is the name used in source locations. */
  renderTemplate(template: string, variables: Value, file: string): Value;
}

/**
 * Throws `EvaluationError` where Terraform would fail. Only the parts of the result that depend on unknowns are
 * unknown.
 */
export type BuiltInFunction = (args: Value[], context: FunctionContext) => Value;

export type FunctionTable = Record<string, BuiltInFunction>;

/** Maximum elements in a result: far above any real list of rules or hosts, yet built in milliseconds. */
const MAX_ITEMS = 100_000;
/** Maximum length of a result: far above any real script or data file. User data itself is limited to 16 KB. */
export const MAX_TEXT_LENGTH = 16 * 1024 * 1024;

/** Thrown to end a call whose result is unknown. Not an `Error`, because this is frequent and stack traces are slow. */
class UnknownResultSignal {
  readonly unknown: Unknown;

  constructor(unknown: Unknown) {
    this.unknown = unknown;
  }
}

/** Ends the running function with an unknown result caused by `cause`. Unlike an error, `try` does not catch it. */
export function abortAsUnknown(cause: Unknown | string): never {
  throw new UnknownResultSignal(typeof cause === 'string' ? new Unknown(cause) : deriveUnknown(cause));
}

export function throwEvaluationError(message: string): never {
  throw new EvaluationError(message);
}

/** Runs `operation`, replacing any error with `message`, because a library's error could quote a secret value. */
export function callOrThrow<T>(message: string, operation: () => T): T {
  try {
    return operation();
  } catch {
    return throwEvaluationError(message);
  }
}

export function checkElementCount(count: number): void {
  if (count > MAX_ITEMS) abortAsUnknown(`a function result would have more than ${MAX_ITEMS} elements`);
}

export function checkStringLength(length: number): void {
  if (length > MAX_TEXT_LENGTH) abortAsUnknown(`a function result would have more than ${MAX_TEXT_LENGTH} characters`);
}

/**
 * Defines a function of `minArgs` to `maxArgs` arguments. The `expect*` helpers and `abortAsUnknown` may be called only
 * from within `implementation`.
 */
export function defineVariadic(minArgs: number, maxArgs: number, implementation: BuiltInFunction): BuiltInFunction {
  return (args, context) => {
    if (args.length < minArgs) throwEvaluationError('a function call has too few arguments');
    if (args.length > maxArgs) throwEvaluationError('a function call has too many arguments');
    try {
      return implementation(args, context);
    } catch (thrown) {
      if (thrown instanceof UnknownResultSignal) return thrown.unknown;
      throw thrown;
    }
  };
}

/** Defines a function that takes exactly as many arguments as `implementation` declares. */
export function defineFunction(implementation: (...args: Value[]) => Value): BuiltInFunction {
  return defineVariadic(implementation.length, implementation.length, (args) => implementation(...args));
}

export function defineContextFunction(
  implementation: (context: FunctionContext, ...args: Value[]) => Value,
): BuiltInFunction {
  return defineVariadic(implementation.length - 1, implementation.length - 1, (args, context) =>
    implementation(context, ...args),
  );
}

/** Defines a function whose arguments must all be known strings. */
export function defineStringFunction(implementation: (...args: string[]) => Value): BuiltInFunction {
  return defineVariadic(implementation.length, implementation.length, (args) =>
    implementation(...args.map(expectString)),
  );
}

export function expectKnown<T>(value: T | Unknown): T {
  return value instanceof Unknown ? abortAsUnknown(value) : value;
}

export function expectString(value: Value): string {
  return expectKnown(toStringValue(value));
}

export function expectNumber(value: Value): number {
  return expectKnown(toNumberValue(value));
}

export function expectInteger(value: Value): number {
  const result = expectNumber(value);
  return Number.isInteger(result) ? result : throwEvaluationError('an integer is required');
}

export function expectObject(value: Value): ObjectValue {
  const result = expectKnown(value);
  if (!isObjectValue(result)) throw createTypeMismatchError('a map', value);
  return result;
}

/** Returns the elements of a list or set, for callers that do not depend on their order. */
export function expectElements(value: Value): Value[] {
  const items = getCollectionItems(expectKnown(value));
  if (!items) throw createTypeMismatchError('a list or set', value);
  return items;
}

/** Returns the elements of a list or set in order. Aborts as unknown if the order is unknown. */
export function expectOrderedElements(value: Value): Value[] {
  expectKnown(findOrderUncertainty(value));
  return expectElements(value);
}

/** Returns `items` as a list, or as a set if the order of any of `sources` is unknown. */
export function createDerivedList(sources: Value[], items: Value[]): Value[] | SetValue {
  return sources.some(findOrderUncertainty) ? new SetValue(items) : items;
}

/** `Intl.Segmenter` takes quadratic time in its input length, so the input is split into chunks of this length. */
const SEGMENTER_CHUNK_LENGTH = 256;

/** Splits `source` into grapheme clusters, which Terraform counts as characters. */
export function splitGraphemes(source: string): string[] {
  if (!/\r|[\u0300-\uffff]/.test(source)) return source.split('');
  const segmenter = new Intl.Segmenter('en');
  const graphemes: string[] = [];
  for (let offset = 0; offset < source.length;) {
    const end = offset + SEGMENTER_CHUNK_LENGTH;
    const chunkGraphemes = Array.from(segmenter.segment(source.slice(offset, end)), ({ segment }) => segment);
    // The chunk boundary may have split the last grapheme, or a surrogate pair that belongs to the previous one.
    const completeGraphemes = end < source.length ? chunkGraphemes.slice(0, -2) : chunkGraphemes;
    if (completeGraphemes.length === 0) abortAsUnknown('a string contains a grapheme cluster that is too long');
    for (const grapheme of completeGraphemes) offset += grapheme.length;
    graphemes.push(...completeGraphemes);
  }
  return graphemes;
}

/** Decodes `bytes`, keeping any byte order mark as Terraform does. Throws `EvaluationError` unless they are UTF-8. */
export function decodeStrictUtf8(bytes: Buffer): string {
  if (isUtf8(bytes)) return normalizeUnicode(bytes.toString());
  const isUtf16 = createTextDecoder(bytes).encoding !== 'utf-8';
  return throwEvaluationError(
    isUtf16 ? 'the text is UTF-16, and Terraform reads only UTF-8' : 'the bytes are not UTF-8 text',
  );
}
