import type { Node } from 'web-tree-sitter';
import type { SourceLocation } from '../../../model/network.ts';
import { formatSourceLocation } from '../../../model/value-origin.ts';
import { memoizeByObject } from '../../../util/collections.ts';
import { InputError } from '../../../util/input-error.ts';

/** Far deeper than real configurations, yet shallow enough that recursive traversal cannot overflow the stack. */
export const MAX_NESTING_DEPTH = 100;

/** Each parsed token uses up to 1 KB of memory. A file of 1,000 resources has about 40,000 tokens. */
const MAX_TOKENS = 1_000_000;

/** The code of every limit error. Unlike a syntax error in a template, `try` must not catch it. */
export const TOO_LARGE_ERROR_CODE = 'configuration-too-large';

/** The text to which the offsets in a syntax tree refer. */
export interface HclSource {
  text: string;
  file: string;
  /** The line of `file` on which `text` starts. */
  firstLine: number;
}

const getLineOffsets = memoizeByObject(({ text }: HclSource): number[] => [
  0,
  ...Array.from(text.matchAll(/\n/g), ({ index }) => index + 1),
]);

export function getOffsetLocation(offset: number, source: HclSource): SourceLocation {
  const lineOffsets = getLineOffsets(source);
  let [low, high] = [0, lineOffsets.length];
  while (high - low > 1) {
    const middle = (low + high) >> 1;
    if ((lineOffsets[middle] as number) <= offset) low = middle;
    else high = middle;
  }
  return { file: source.file, line: source.firstLine + low };
}

export function getNodeLocation(node: Node, source: HclSource): SourceLocation {
  return getOffsetLocation(node.startIndex, source);
}

/** Returns the match of `pattern` at `index` of `text`. `pattern` must have the sticky flag. */
export function matchAtIndex(pattern: RegExp, text: string, index: number): string | undefined {
  pattern.lastIndex = index;
  return pattern.exec(text)?.[0];
}

export function getNodeText(node: Node, source: HclSource): string {
  return source.text.slice(node.startIndex, node.endIndex);
}

export function listNonCommentChildren(node: Node): Node[] {
  return node.children.filter((child) => child.type !== 'comment');
}

export function countNewlines(text: string): number {
  let count = 0;
  for (let index = text.indexOf('\n'); index !== -1; index = text.indexOf('\n', index + 1)) count++;
  return count;
}

/** An `InputError` at a line of a file. */
export class SourceError extends InputError {
  readonly location: SourceLocation;

  constructor(code: string, location: SourceLocation, problem: string) {
    super(code, `${formatSourceLocation(location)}: ${problem}`);
    this.location = location;
  }
}

/** Creates a `bad-syntax` error. `problem` must not quote the source text, which may contain a secret. */
export function createSyntaxError(location: SourceLocation, problem: string): InputError {
  return new SourceError('bad-syntax', location, problem);
}

export function createLimitError(location: SourceLocation, problem: string): InputError {
  return new SourceError(TOO_LARGE_ERROR_CODE, location, problem);
}

export function createNestingError(location: SourceLocation): InputError {
  return createLimitError(location, `nested more than ${MAX_NESTING_DEPTH} levels deep.`);
}

export function checkTokenCount(count: number, offset: number, source: HclSource): void {
  if (count > MAX_TOKENS)
    throw createLimitError(getOffsetLocation(offset, source), `more than ${MAX_TOKENS} tokens in one file.`);
}

export function createConfigurationError(location: SourceLocation, problem: string): InputError {
  return new SourceError('bad-configuration', location, problem);
}

/** Adds `item` to `map`. Throws if `key` is already defined, naming it with `description`. */
export function addUniqueDefinition<T extends { location: SourceLocation }>(
  map: Map<string, T>,
  key: string,
  item: T,
  description: string,
): void {
  const existing = map.get(key);
  if (existing) {
    throw createConfigurationError(
      item.location,
      `${description} "${key}" is already defined at ${formatSourceLocation(existing.location)}.`,
    );
  }
  map.set(key, item);
}
