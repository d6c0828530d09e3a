// Matches control characters, line separators, and bidirectional or zero-width characters, except the joiners that
// emoji and some scripts need.
const UNPRINTABLE =
  /[\p{Cc}\u2028\u2029]|(?![\u200c\u200d])\p{Cf}|(?<![^ -~])[\u200c\u200d]|[\u200c\u200d](?![^ -~])/gu;

/** Escapes untrusted `text` (from tags, servers or files) so that it is safe to print on one terminal line. */
export function escapeUnprintable(text: string): string {
  return text.replace(UNPRINTABLE, (character) => {
    const hex = (character.codePointAt(0) ?? 0).toString(16);
    if (hex.length <= 2) return `\\x${hex.padStart(2, '0')}`;
    return hex.length <= 4 ? `\\u${hex.padStart(4, '0')}` : `\\U${hex.padStart(8, '0')}`;
  });
}

export function splitPrintableLines(text: string): string[] {
  return text.split('\n').map(escapeUnprintable);
}

/** Formats `items` as "a", "a and b" or "a, b and c". */
export function formatList(items: readonly string[], conjunction: 'and' | 'or' = 'and'): string {
  return items.length < 2 ? items.join('') : `${items.slice(0, -1).join(', ')} ${conjunction} ${items.at(-1)}`;
}

/** Formats the first `maxItems` of `items` and counts the rest: "a, b, c and 2 more". */
export function formatShortList(items: readonly string[], maxItems: number = 3): string {
  return formatList(items.length > maxItems ? [...items.slice(0, maxItems), `${items.length - maxItems} more`] : items);
}

/** Truncates `text` to `maxLength` characters, including the ellipsis. */
export function truncateEnd(text: string, maxLength: number): string {
  // A character is at most two UTF-16 code units, so the rest of a large text need not be split.
  const characters = [...text.slice(0, 2 * maxLength + 1)];
  return characters.length > maxLength ? `${characters.slice(0, maxLength - 1).join('')}…` : text;
}

export function collapseWhitespace(text: string): string {
  return text.trim().replace(/\s+/g, ' ');
}

export function formatQuantity(count: number, noun: string, plural: string = `${noun}s`): string {
  return `${count} ${count === 1 ? noun : plural}`;
}

export function formatDuration(ms: number): string {
  if (ms < 1000) return `${Math.max(0, Math.round(ms))} ms`;
  if (ms < 10_000) return `${(ms / 1000).toFixed(1)} s`;
  if (ms < 120_000) return `${Math.round(ms / 1000)} s`;
  if (ms < 7_200_000) return `${Math.round(ms / 60_000)} min`;
  if (ms < 172_800_000) return `${Math.round(ms / 3_600_000)} h`;
  return `${Math.round(ms / 86_400_000)} days`;
}

export function getErrorMessage(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** Several screens of prose, and more than the longest host key. Only external text is ever longer. */
const MAX_TEXT_LENGTH = 4000;
/** Both ends are kept: the start identifies the text, and the end completes the sentence that quotes a long value. */
const KEPT_LENGTH_PER_END = 500;

/** Removes the middle of `text` if it is too long to read. Mask it first: a truncated secret no longer matches. */
export function truncateMiddle(text: string): string {
  if (text.length <= MAX_TEXT_LENGTH) return text;
  const ends = `${text.slice(0, KEPT_LENGTH_PER_END)} … ${text.slice(-KEPT_LENGTH_PER_END)}`;
  return ends.replace(/\p{Cs}/gu, '');
}

export function formatTime(ms: number): string {
  return `${new Date(ms).toISOString().slice(0, 16).replace('T', ' ')} UTC`;
}

export function splitLinesKeepingEnds(text: string): string[] {
  return text === '' ? [] : text.split(/(?<=\n)/);
}
