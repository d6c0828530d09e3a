import type { Missing } from './fact.ts';
import type { SourceLocation } from './network.ts';

/** Replaces a value that is known only after apply. YAML and shells both parse it as one plain word. */
export const UNKNOWN_PLACEHOLDER = 'SSHWHY_UNKNOWN';

/** Text from the user's files, with source locations. It can contain secrets, so it is never stored in evidence. */
export interface LocatedText {
  text: string;
  /** Returns the source location of `line` (1-based) of `text`. */
  locateLine(line: number): SourceLocation;
  /** The values that a template interpolated: their offsets in `text`, and their source expressions. */
  interpolations?: Interpolation[];
}

export interface Interpolation {
  start: number;
  end: number;
  /** Empty for a placeholder that has no `${…}` of its own, such as one inside `yamlencode`. */
  expression: string;
  /** The resource attribute, when the interpolated value is a single placeholder for it. */
  symbol?: { address: string; attribute: string };
  /** Why the value is unknown, when it is a single placeholder for an input that the user can supply. */
  missingFact?: Missing;
}

export function createLocatedText(text: string, file: string): LocatedText {
  return { text, locateLine: (line) => ({ file, line }) };
}

/** Finds a missing input that is interpolated as an entire line of `text`, and so can be any command or setting. */
export function findMissingLine({ text, interpolations = [] }: LocatedText): Missing | undefined {
  return interpolations.find(({ start, end, missingFact }) => {
    if (!missingFact) return false;
    const lineStart = text.lastIndexOf('\n', start) + 1;
    const lineEnd = text.indexOf('\n', end);
    return `${text.slice(lineStart, start)}${text.slice(end, lineEnd < 0 ? undefined : lineEnd)}`.trim() === '';
  })?.missingFact;
}
