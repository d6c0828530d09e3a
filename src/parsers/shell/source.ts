import { posix } from 'node:path';
import type { LocatedText } from '../../model/located-text.ts';
import type { Shebang } from './script.ts';

/** Counts the entries of the ascending `offsets` that are less than `offset`. */
function countOffsetsBefore(offsets: number[], offset: number): number {
  let low = 0;
  let high = offsets.length;
  while (low < high) {
    const middle = (low + high) >> 1;
    if ((offsets[middle] ?? offset) < offset) low = middle + 1;
    else high = middle;
  }
  return low;
}

function findMatchOffsets(text: string, pattern: RegExp): number[] {
  return Array.from(text.matchAll(pattern), (match) => match.index);
}

export function createLineFinder(text: string): (offset: number) => number {
  const newlineOffsets = findMatchOffsets(text, /\n/g);
  return (offset) => countOffsetsBefore(newlineOffsets, offset) + 1;
}

export function normalizeCrlf(input: LocatedText): { source: LocatedText; crlfLines: number[] } {
  const crlfOffsets = findMatchOffsets(input.text, /\r\n/g);
  if (crlfOffsets.length === 0) return { source: input, crlfLines: [] };
  const adjustOffset = (offset: number): number => offset - countOffsetsBefore(crlfOffsets, offset);
  return {
    source: {
      text: input.text.replaceAll('\r\n', '\n'),
      locateLine: (line) => input.locateLine(line),
      interpolations: input.interpolations?.map((insertion) => ({
        ...insertion,
        start: adjustOffset(insertion.start),
        end: adjustOffset(insertion.end),
      })),
    },
    crlfLines: crlfOffsets.map(createLineFinder(input.text)),
  };
}

export function parseShebang(text: string): Shebang | undefined {
  const [path, ...args] = /^#!(.*)/.exec(text)?.[1]?.trim().split(/\s+/) ?? [];
  if (!path) return undefined;
  const programIndex = posix.basename(path) === 'env' ? args.findIndex((word) => !/^-|=/.test(word)) : -1;
  return { path, program: posix.basename(args[programIndex] ?? path), args: args.slice(programIndex + 1) };
}
