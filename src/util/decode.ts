/**
 * Creates a UTF-8 decoder, or a UTF-16 one if `leadingBytes` has its byte order mark, as written by Windows
 * PowerShell's `>`. The decoder drops the mark.
 */
export function createTextDecoder(leadingBytes: Buffer): InstanceType<typeof TextDecoder> {
  return new TextDecoder({ fffe: 'utf-16le', feff: 'utf-16be' }[leadingBytes.toString('hex', 0, 2)]);
}

export function decodeText(bytes: Buffer): string {
  return createTextDecoder(bytes).decode(bytes);
}

/** Allows for a few leading non-ASCII characters, which have no zero byte in UTF-16. */
const SAMPLE_LENGTH = 8;

/** Checks whether `text` is binary data, or UTF-16 that was decoded as UTF-8. */
export function hasInvalidEncoding(text: string): boolean {
  return text.slice(0, SAMPLE_LENGTH).includes('\0');
}

export function formatEncodingError(name: string): string {
  return `${name} is binary, or UTF-16 without a byte order mark. Save it as UTF-8.`;
}

export function stripByteOrderMark(text: string): string {
  return text.replace(/^\ufeff/, '');
}
