import {
  concatenateValues,
  convertJsonToValue,
  deriveUnknown,
  findOrderUncertainty,
  listSortedEntries,
} from '../values/operations.ts';
import { getCollectionItems, isDefinitelyNonEmpty, isObjectValue, Unknown, type Value } from '../values/value.ts';
import { callOrThrow, defineFunction, defineStringFunction, expectString, type FunctionTable } from './define.ts';
import { mapKnownSegments } from './symbols.ts';

/** Escapes `source` as Go does, including the characters that are special in HTML and JavaScript. */
function escapeJson(source: string): string {
  return JSON.stringify(source)
    .slice(1, -1)
    .replace(/[<>&\u2028\u2029]/g, (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`);
}

/** Escapes `value` and encloses it in double quotes. Returns a plain unknown if it may be null or not a string. */
export function quoteEscapedString(value: string | Unknown, escapeText: (source: string) => string): string | Unknown {
  if (value instanceof Unknown && !value.parts && !isDefinitelyNonEmpty(value)) return deriveUnknown(value);
  return concatenateValues(['"', mapKnownSegments(value, escapeText), '"']);
}

function joinDelimited(open: string, items: Value[][], close: string): string | Unknown {
  return concatenateValues([open, ...items.flatMap((item, index) => (index === 0 ? item : [',', ...item])), close]);
}

export function encodeJson(value: Value): string | Unknown {
  if (typeof value === 'string' || value instanceof Unknown) return quoteEscapedString(value, escapeJson);
  if (isObjectValue(value)) {
    const members = listSortedEntries(value).map(([key, item]) => [encodeJson(key), ':', encodeJson(item)]);
    return joinDelimited('{', members, '}');
  }
  if (value === null) return 'null';
  const elements = getCollectionItems(value)?.map((item) => [encodeJson(item)]);
  return elements ? (findOrderUncertainty(value) ?? joinDelimited('[', elements, ']')) : expectString(value);
}

export const JSON_FUNCTIONS: FunctionTable = {
  jsondecode: defineStringFunction((source) =>
    callOrThrow('the text is not valid JSON', () => convertJsonToValue(JSON.parse(source))),
  ),
  jsonencode: defineFunction((value) => encodeJson(value)),
};
