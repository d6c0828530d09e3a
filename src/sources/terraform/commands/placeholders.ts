import { type LocatedText, UNKNOWN_PLACEHOLDER } from '../../../model/located-text.ts';
import { listStringSegments } from '../../../parsers/hcl/values/operations.ts';
import { isObjectValue, Unknown, type Value } from '../../../parsers/hcl/values/value.ts';
import type { BlockView } from '../configuration.ts';
import { traceArgument } from '../text/index.ts';
import { toLocatedText } from '../text/segments.ts';
import { TextTracer } from '../text/trace.ts';

export const PLACEHOLDER = new RegExp(`${UNKNOWN_PLACEHOLDER}(?:_(\\d+)_)?`, 'g');
const SHELL_VALUE = new Unknown('the shell computes it when the command runs');

/** Converts between values and text in which each unknown value is a numbered placeholder that survives shell quoting. */
export class PlaceholderTable {
  private readonly unknowns: Unknown[] = [];
  private readonly indexes = new Map<Unknown | string, number>();

  private encodeUnknown(unknown: Unknown): string {
    const key = unknown.reference ? `${unknown.reference.address}.${unknown.reference.attribute}` : unknown;
    return `${UNKNOWN_PLACEHOLDER}_${this.indexes.getOrInsertComputed(key, () => this.unknowns.push(unknown) - 1)}_`;
  }

  encodeValue(value: Value): string {
    if (!(value instanceof Unknown)) return typeof value === 'object' ? '' : String(value);
    return listStringSegments(value)
      .map((segment) => (segment instanceof Unknown ? this.encodeUnknown(segment) : segment))
      .join('');
  }

  encodeMap(value: Value): Map<string, string> {
    const names = isObjectValue(value) ? [...value.keys()] : [];
    return new Map(names.map((name) => [name, this.encodeValue(isObjectValue(value) ? (value.get(name) ?? '') : '')]));
  }

  /** Returns the text of `argument`, or of its item at `index`. `value` is its value, which a plan may have resolved. */
  encodeArgument(block: BlockView, argument: string, value: Value, index?: number): LocatedText {
    const segments = traceArgument(new TextTracer(), block, argument, index);
    const { locateLine } = toLocatedText(segments, block.location);
    if (typeof value === 'string') return { text: value, locateLine };
    return {
      text: segments.map(({ text, unknown }) => (unknown ? this.encodeUnknown(unknown) : text)).join(''),
      locateLine,
    };
  }

  /** Returns the unknown value that best explains why `text` is unknown, or `undefined` if it has no placeholder. */
  findUnknown(text: string): Unknown | undefined {
    const unknowns = Array.from(text.matchAll(PLACEHOLDER), ([, index]) => this.unknowns[Number(index)] ?? SHELL_VALUE);
    return unknowns.find(({ input }) => input) ?? unknowns[0];
  }

  decodeText(text: string): string | Unknown {
    const unknown = this.findUnknown(text);
    if (!unknown) return text;
    return text.match(PLACEHOLDER)?.[0] === text.trim() ? unknown : new Unknown(unknown);
  }
}
