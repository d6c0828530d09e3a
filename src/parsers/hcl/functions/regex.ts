import { attachType, createCollectionType, getValueType, STRING } from '../values/types.ts';
import type { Value } from '../values/value.ts';
import {
  callOrThrow,
  checkElementCount,
  checkStringLength,
  defineStringFunction,
  type FunctionTable,
  throwEvaluationError,
} from './define.ts';
import { type Matcher, type RE2JS, re2 } from './libraries.cjs';

/** Bounds the cache in a long-lived process. No single configuration has this many distinct patterns. */
const MAX_CACHED_PATTERNS = 1000;
const patternCache = new Map<string, RE2JS>();

function compilePattern(pattern: string): RE2JS {
  if (patternCache.size >= MAX_CACHED_PATTERNS) patternCache.clear();
  const { RE2JS } = re2();
  return patternCache.getOrInsertComputed(pattern, () =>
    callOrThrow('the regular expression is invalid', () => RE2JS.compile(pattern)),
  );
}

/** Yields each match of `pattern` in `source`. As in Go, skips an empty match that directly follows another match. */
function* iterateMatches(pattern: RE2JS, source: string): Generator<Matcher> {
  const matcher = pattern.matcher(source);
  for (let lastEnd = -1; matcher.find(); lastEnd = matcher.end()) {
    if (matcher.end() !== lastEnd) yield matcher;
  }
}

function* iterateCaptures(patternText: string, source: string): Generator<Value> {
  const pattern = compilePattern(patternText);
  const names = Object.keys(pattern.namedGroups());
  const count = pattern.groupCount();
  if (names.length > 0 && names.length < count)
    throwEvaluationError('a regular expression cannot mix named and unnamed groups');
  for (const match of iterateMatches(pattern, source)) {
    if (names.length > 0) yield new Map(names.map((name) => [name, match.group(name)]));
    else yield count === 0 ? match.group() : Array.from({ length: count }, (_, index) => match.group(index + 1));
  }
}

export function replacePattern(source: string, patternText: string, replacement: string): string {
  const pattern = compilePattern(patternText);
  const names = pattern.namedGroups();
  let result = '';
  let copiedLength = 0;
  for (const match of iterateMatches(pattern, source)) {
    result += source.slice(copiedLength, match.start());
    result += replacement.replace(/\$(?:\$|(\w+)|\{(\w+)\})/g, (_, bareName?: string, bracedName?: string) => {
      const name = bareName ?? bracedName;
      if (name === undefined) return '$';
      const group = Number(/^(0|[1-9]\d*)$/.test(name) ? name : names[name]);
      return group <= pattern.groupCount() ? (match.group(group) ?? '') : '';
    });
    copiedLength = match.end();
    checkStringLength(result.length);
  }
  return result + source.slice(copiedLength);
}

export const REGEX_FUNCTIONS: FunctionTable = {
  regex: defineStringFunction(
    (pattern, source) =>
      iterateCaptures(pattern, source).next().value ?? throwEvaluationError('the pattern does not match'),
  ),
  regexall: defineStringFunction((pattern, source) => {
    const results: Value[] = [];
    for (const capture of iterateCaptures(pattern, source)) checkElementCount(results.push(capture));
    return attachType(
      results,
      createCollectionType(
        'list',
        compilePattern(pattern).groupCount() === 0 ? STRING : getValueType(results[0] ?? null),
      ),
    );
  }),
};
