import { concatenateValues, deriveUnknown, listStringSegments, toStringValue } from '../values/operations.ts';
import { attachType, STRING_LIST } from '../values/types.ts';
import { Unknown, type Value } from '../values/value.ts';
import {
  abortAsUnknown,
  checkStringLength,
  defineFunction,
  defineStringFunction,
  defineVariadic,
  expectInteger,
  expectOrderedElements,
  expectString,
  type FunctionTable,
  splitGraphemes,
  throwEvaluationError,
} from './define.ts';
import { replacePattern } from './regex.ts';
import { isSingleToken, mapKnownSegments } from './symbols.ts';

/** Whitespace as Go defines it, which excludes the byte order mark. */
const WHITESPACE =
  '\t\n\v\f\r \x85\xa0\u1680\u2000\u2001\u2002\u2003\u2004\u2005\u2006\u2007\u2008\u2009\u200a\u2028\u2029\u202f\u205f\u3000';
const TOKEN_DELIMITER = /[\s,;|]/;
const BLANK = /^\s+$/;

function trimText(source: string, leading: string, trailing: string): string {
  let [from, to] = [0, source.length];
  for (const character of source) {
    if (!leading.includes(character)) break;
    from += character.length;
  }
  while (to > from) {
    const last = [...source.slice(Math.max(from, to - 2), to)].at(-1) ?? '';
    if (!trailing.includes(last)) break;
    to -= last.length;
  }
  return source.slice(from, to);
}

/**
 * Trims `leading` and `trailing` whitespace from `value`. A symbolic reference is kept and represents its trimmed
 * value, as in `chomp(data.http.ip.response_body)`.
 */
function trimSpace(value: Value, leading: string, trailing: string): Value {
  const source = toStringValue(value);
  if (typeof source === 'string') return trimText(source, leading, trailing);
  const segments = listStringSegments(source);
  return concatenateValues(
    segments.map((segment, index) => {
      if (segment instanceof Unknown) return segment.reference ? segment : deriveUnknown(segment);
      return trimText(segment, index === 0 ? leading : '', index === segments.length - 1 ? trailing : '');
    }),
  );
}

function isWhitespaceTrimOnToken(source: Value, cutset: Value): boolean {
  return source instanceof Unknown && isSingleToken(source) && BLANK.test(expectString(cutset));
}

function splitText(source: string, separator: string): string[] {
  return separator === '' ? [...source] : source.split(separator);
}

function splitValue(separatorValue: Value, value: Value): Value {
  const separator = expectString(separatorValue);
  const source = toStringValue(value);
  if (typeof source === 'string') return attachType(splitText(source, separator), STRING_LIST);
  if (!TOKEN_DELIMITER.test(separator)) abortAsUnknown(source);
  const fields: Value[][] = [[]];
  for (const segment of listStringSegments(source)) {
    if (segment instanceof Unknown && !isSingleToken(segment)) abortAsUnknown(segment);
    const [first = '', ...rest] = segment instanceof Unknown ? [segment] : segment.split(separator);
    fields.at(-1)?.push(first);
    for (const field of rest) fields.push([field]);
  }
  return attachType(fields.map(concatenateValues), STRING_LIST);
}

function joinLists([separator = null, ...lists]: Value[]): Value {
  const separatorText = toStringValue(separator);
  const items = lists.flatMap(expectOrderedElements).map(toStringValue);
  const getKnownLength = (segment: Value): number => (typeof segment === 'string' ? segment.length : 0);
  checkStringLength(items.reduce<number>((sum, item) => sum + getKnownLength(item) + getKnownLength(separatorText), 0));
  return concatenateValues(items.flatMap((item, index) => (index === 0 ? [item] : [separatorText, item])));
}

function replaceText(source: string, search: string, replacement: string): string {
  const fields = search === '' ? ['', ...source, ''] : source.split(search);
  checkStringLength(source.length + (fields.length - 1) * (replacement.length - search.length));
  return fields.join(replacement);
}

function replaceValue(value: Value, searchValue: Value, replacementValue: Value): Value {
  const search = expectString(searchValue);
  const replacement = expectString(replacementValue);
  if (/^\/.*\/$/s.test(search)) return replacePattern(expectString(value), search.slice(1, -1), replacement);
  if (!BLANK.test(search)) return replaceText(expectString(value), search, replacement);
  return mapKnownSegments(toStringValue(value), (segment) => replaceText(segment, search, replacement));
}

function getSubstring(source: Value, offsetValue: Value, lengthValue: Value): string {
  const [offset, length] = [expectInteger(offsetValue), expectInteger(lengthValue)];
  const rest = splitGraphemes(expectString(source)).slice(offset);
  // Terraform honors a length of 0 only if the offset is not negative.
  return (length < 0 || (length === 0 && offset < 0) ? rest : rest.slice(0, length)).join('');
}

function indentText(widthValue: Value, value: Value): Value {
  const width = expectInteger(widthValue);
  if (width < 0) throwEvaluationError('an indent cannot be negative');
  checkStringLength(width);
  return mapKnownSegments(toStringValue(value), (segment) => replaceText(segment, '\n', `\n${' '.repeat(width)}`));
}

/** Changes case as Go does, mapping each letter to exactly one letter, so `ß` has no uppercase form. */
function changeCase(source: string, method: 'toUpperCase' | 'toLowerCase'): string {
  return source.replace(/[A-Za-z]+|\P{ASCII}/gu, (letters) => {
    if (/[İ\u1f80-\u1fff]/.test(letters)) abortAsUnknown('a letter has a different case mapping in Terraform');
    const changed = letters[method]();
    return changed.length === letters.length ? changed : letters;
  });
}

/**
 * Checks for a prefix or suffix. For a partly unknown string, uses the known segment at that end if it is conclusive.
 */
function hasAffix(value: Value, affixValue: Value, method: 'startsWith' | 'endsWith'): boolean {
  const affix = expectString(affixValue);
  const source = toStringValue(value);
  if (typeof source === 'string') return source[method](affix);
  const edgeSegment = listStringSegments(source).at(method === 'startsWith' ? 0 : -1);
  return typeof edgeSegment === 'string' && (edgeSegment[method](affix) || !affix[method](edgeSegment))
    ? edgeSegment[method](affix)
    : abortAsUnknown(source);
}

export const STRING_FUNCTIONS: FunctionTable = {
  chomp: defineFunction((value) => trimSpace(value, '', '\r\n')),
  endswith: defineFunction((value, suffix) => hasAffix(value, suffix, 'endsWith')),
  indent: defineFunction(indentText),
  join: defineVariadic(2, Infinity, joinLists),
  lower: defineStringFunction((source) => changeCase(source, 'toLowerCase')),
  replace: defineFunction(replaceValue),
  split: defineFunction(splitValue),
  startswith: defineFunction((value, prefix) => hasAffix(value, prefix, 'startsWith')),
  strcontains: defineFunction((value, part) => {
    const isFound = listStringSegments(toStringValue(value)).some(
      (segment) => typeof segment === 'string' && segment.includes(expectString(part)),
    );
    return isFound || expectString(value).includes(expectString(part));
  }),
  strrev: defineStringFunction((source) => splitGraphemes(source).reverse().join('')),
  substr: defineFunction(getSubstring),
  title: defineStringFunction((source) =>
    source.replace(/(?<!\w|[^\p{ASCII}\s])\p{L}/gu, (first) => changeCase(first, 'toUpperCase')),
  ),
  trim: defineFunction((value, cutset) =>
    isWhitespaceTrimOnToken(value, cutset)
      ? value
      : trimText(expectString(value), expectString(cutset), expectString(cutset)),
  ),
  trimprefix: defineStringFunction((source, prefix) =>
    source.startsWith(prefix) ? source.slice(prefix.length) : source,
  ),
  trimspace: defineFunction((value) => trimSpace(value, WHITESPACE, WHITESPACE)),
  trimsuffix: defineFunction((value, suffixValue) => {
    if (isWhitespaceTrimOnToken(value, suffixValue)) return value;
    const [source, suffix] = [expectString(value), expectString(suffixValue)];
    return source.endsWith(suffix) ? source.slice(0, source.length - suffix.length) : source;
  }),
  upper: defineStringFunction((source) => changeCase(source, 'toUpperCase')),
};
