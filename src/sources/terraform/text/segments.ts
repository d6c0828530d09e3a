import { type Interpolation, type LocatedText, UNKNOWN_PLACEHOLDER } from '../../../model/located-text.ts';
import type { SourceLocation } from '../../../model/network.ts';
import type { ScopedExpression } from '../../../parsers/hcl/eval/scope.ts';
import { listStringSegments, toStringValue } from '../../../parsers/hcl/values/operations.ts';
import { getCollectionItems, isObjectValue, Unknown, type Value } from '../../../parsers/hcl/values/value.ts';
import { splitLinesKeepingEnds } from '../../../util/text.ts';

/** A span of text that originates from one source line. */
export interface TextSegment {
  text: string;
  location: SourceLocation;
  /** Set if the segment is a placeholder. */
  unknown?: Unknown;
  /** Shared by all segments of one `${…}` interpolation. */
  insertion?: { expression: string; start?: ScopedExpression };
  /** Set for a line of a file or heredoc, whose location is more precise than that of the expression that uses it. */
  isSourceLine?: boolean;
}

/** A Unicode noncharacter that represents a placeholder while a function transforms the text. */
const PLACEHOLDER_MARKER = '\ufdd0';

function createPlaceholder(unknown: Unknown, location: SourceLocation): TextSegment {
  return { text: PLACEHOLDER_MARKER, location, unknown };
}

export function joinTextSegments(segments: TextSegment[]): string {
  return segments.map(({ text }) => text).join('');
}

/** Splits `text` into one segment per line, numbered consecutively from the given location. */
export function toSourceSegments(text: string, { file, line }: SourceLocation): TextSegment[] {
  return splitLinesKeepingEnds(text).map((lineText, index) => ({
    text: lineText,
    location: { file, line: line + index },
    isSourceLine: true,
  }));
}

/** Converts `value` to segments that all have the same `location`. */
export function toTextSegments(value: Value, location: SourceLocation): TextSegment[] {
  const isText = value instanceof Unknown || typeof value !== 'object';
  return listStringSegments(isText ? toStringValue(value) : new Unknown('it is not a string')).flatMap((segment) =>
    segment instanceof Unknown
      ? [createPlaceholder(segment, location)]
      : splitLinesKeepingEnds(segment).map((text) => ({ text, location })),
  );
}

export function sliceTextSegments(segments: TextSegment[], start: number, end: number): TextSegment[] {
  let offset = 0;
  return segments.flatMap((segment) => {
    const text = segment.text.slice(Math.max(0, start - offset), Math.max(0, end - offset));
    offset += segment.text.length;
    return text === '' ? [] : [{ ...segment, text }];
  });
}

/** Encodes `value` with a marker string substituted for each unknown, so that the known parts can still be analyzed. */
export function encodeToSegments(
  value: Value,
  encode: (value: Value) => Value,
  location: SourceLocation,
): TextSegment[] | undefined {
  const unknowns: Unknown[] = [];
  const replaceUnknowns = (item: Value): Value => {
    if (item instanceof Unknown) {
      return listStringSegments(item)
        .map((segment) =>
          typeof segment === 'string'
            ? segment
            : `${PLACEHOLDER_MARKER}${unknowns.push(segment) - 1}${PLACEHOLDER_MARKER}`,
        )
        .join('');
    }
    if (isObjectValue(item))
      return new Map([...item.keys()].map((key) => [key, replaceUnknowns(item.get(key) ?? null)]));
    return getCollectionItems(item)?.map(replaceUnknowns) ?? item;
  };
  const text = value instanceof Unknown ? value : encode(replaceUnknowns(value));
  if (typeof text !== 'string') return undefined;
  return text
    .split(PLACEHOLDER_MARKER)
    .flatMap((field, index) => toTextSegments(index % 2 ? (unknowns[Number(field)] ?? field) : field, location));
}

function listInsertions(segments: TextSegment[]): Interpolation[] {
  const insertions: Interpolation[] = [];
  let currentInsertion: Interpolation | undefined;
  let start = 0;
  for (const [index, { text, unknown, insertion }] of segments.entries()) {
    const end = start + (unknown ? UNKNOWN_PLACEHOLDER.length : text.length);
    const isContinuation = insertion && insertion === segments[index - 1]?.insertion;
    if (isContinuation && currentInsertion) currentInsertion.end = end;
    else if (insertion) {
      currentInsertion = { start, end, expression: insertion.expression };
      insertions.push(currentInsertion);
    }
    const reference = unknown?.reference;
    const isEntireInsertion = insertion && !isContinuation && insertion !== segments[index + 1]?.insertion;
    if (reference && isEntireInsertion && currentInsertion) currentInsertion.symbol = reference;
    else if (reference) insertions.push({ start, end, expression: '', symbol: reference });
    if (unknown?.input && isEntireInsertion && currentInsertion) currentInsertion.missingFact = unknown.toMissingFact();
    start = end;
  }
  return insertions;
}

/** Lists the source location of each line, which is that of its first non-whitespace text. */
function listLineLocations(segments: TextSegment[]): SourceLocation[] {
  const locations: SourceLocation[] = [];
  let line = 0;
  let isLocationFinal = false;
  for (const { text, location } of segments) {
    for (const part of splitLinesKeepingEnds(text)) {
      const hasContent = part.trim() !== '';
      if (!isLocationFinal && (hasContent || !locations[line])) locations[line] = location;
      isLocationFinal = !part.endsWith('\n') && (isLocationFinal || hasContent);
      if (part.endsWith('\n')) line++;
    }
  }
  return locations;
}

export function toLocatedText(segments: TextSegment[], fallback: SourceLocation): LocatedText {
  let locations: SourceLocation[] | undefined;
  return {
    text: segments.map(({ text, unknown }) => (unknown ? UNKNOWN_PLACEHOLDER : text)).join(''),
    locateLine: (line) => {
      locations ??= listLineLocations(segments);
      return locations[Math.max(line, 1) - 1] ?? locations.at(-1) ?? fallback;
    },
    interpolations: listInsertions(segments),
  };
}
