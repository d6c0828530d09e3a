import type { LocatedText } from '../../model/located-text.ts';
import { relocateText } from './tree.ts';

// This module mirrors Python's `email` package, which cloud-init uses, including its deviations from the RFCs.

/** Real user data nests multipart messages at most two levels deep. */
const MAX_NESTING = 10;
/** The body starts at the first line that is not a header. */
const HEADER_LINE = /^(From |[!-9;-~]*:|[\t ])/;
const PARAMETER = /;((?:"(?:\\"|[^"])*"?|[^;"])*)/g;

export interface MimePart {
  /** In their original order and case. */
  headers: [name: string, value: string][];
  /** A `multipart/…` type remains only on a part that could not be split. */
  type: string;
  filename?: string;
  body: LocatedText;
  /** Whether a multipart message contains this part. Otherwise, the part is the whole message. */
  isNested: boolean;
}

export function getMimeHeader({ headers }: Pick<MimePart, 'headers'>, lowerCaseName: string): string | undefined {
  return headers.find(([name]) => name.toLowerCase() === lowerCaseName)?.[1];
}

function parseHeaders(lines: string[]): MimePart['headers'] {
  const fields = lines.join('').split(/\r?\n(?![\t ])/);
  return fields.flatMap((field): MimePart['headers'] => {
    const [, name, value = ''] = /^([!-9;-~]+):(.*)/s.exec(field) ?? [];
    return name ? [[name, value.trim()]] : [];
  });
}

function getHeaderParameter(header: string = '', name: string): string | undefined {
  for (const [, parameter = ''] of `;${header}`.matchAll(PARAMETER)) {
    const [key = '', ...rest] = parameter.split('=');
    if (key.trim().toLowerCase() !== name) continue;
    const value = rest.join('=').trim();
    return /^(".*"|<.*>)$/s.test(value) ? value.slice(1, -1).replace(/\\(["\\])/g, '$1') : value;
  }
  return undefined;
}

/** Returns the leaf parts of `message`, with their source locations and still in their transfer encoding. */
export function parseMimeParts(message: LocatedText, depth: number = 0): MimePart[] {
  const lines = message.text.split(/(?<=\n)/);
  const end = [...lines, ''].findIndex((line) => !HEADER_LINE.test(line));
  const headers = parseHeaders(lines.slice(0, end));
  const start = /^\r?\n$/.test(lines[end] ?? '') ? end + 1 : end;
  const sliceLines = (from: number, to?: number): LocatedText =>
    relocateText(message, from + 1, lines.slice(from, to).join(''));
  const contentType = getMimeHeader({ headers }, 'content-type');
  const declaredType = contentType?.split(';')[0]?.trim().toLowerCase() ?? '';
  const type = declaredType.split('/').length === 2 ? declaredType : 'text/plain';
  // cloud-init rewrites the Content-Type of a plain part, and so loses its parameters.
  const nameParameter = type === 'text/plain' ? undefined : getHeaderParameter(contentType, 'name');
  const filename = getHeaderParameter(getMimeHeader({ headers }, 'content-disposition'), 'filename') ?? nameParameter;
  const unsplitPart = { headers, type, filename: filename?.trim(), body: sliceLines(start), isNested: depth > 0 };
  const boundary = getHeaderParameter(contentType, 'boundary')?.trimEnd();
  if (!type.startsWith('multipart/') || boundary === undefined || depth >= MAX_NESTING) return [unsplitPart];

  const delimiter = `--${boundary}`;
  const boundaryIndexes: number[] = [];
  let endIndex = start;
  for (; endIndex < lines.length; endIndex++) {
    const line = lines[endIndex]?.trimEnd();
    // A closing delimiter directly after an opening one is skipped as a duplicate.
    if (line === `${delimiter}--` && boundaryIndexes.at(-1) !== endIndex - 1) break;
    if (line === delimiter || line === `${delimiter}--`) boundaryIndexes.push(endIndex);
  }
  if (boundaryIndexes.length === 0) return endIndex < lines.length ? [] : [unsplitPart];
  return boundaryIndexes.flatMap((index, partIndex) => {
    const nextIndex = boundaryIndexes[partIndex + 1] ?? endIndex;
    if (nextIndex === index + 1) return [];
    // The line break before a boundary belongs to the boundary.
    const { text, locateLine } = sliceLines(index + 1, nextIndex);
    return parseMimeParts({ text: text.replace(/\r?\n$/, ''), locateLine }, depth + 1);
  });
}

/**
 * Encodes `text` as Python does for a part that it assumes to be ASCII: one byte per character up to U+00FF, and an
 * escape sequence for the rest.
 */
export function encodeRawUnicodeEscape(text: string): Buffer {
  const escapeCharacter = (character: string): string => {
    const hex = (character.codePointAt(0) ?? 0).toString(16);
    return hex.length > 4 ? `\\U${hex.padStart(8, '0')}` : `\\u${hex.padStart(4, '0')}`;
  };
  return Buffer.from(text.replace(/[\u0100-\u{10FFFF}]/gu, escapeCharacter), 'latin1');
}

/** Decodes the base64 or quoted-printable body of `part`. Returns `undefined` if the body is already plain text. */
export function decodeTransferEncoding(part: MimePart): Buffer | undefined {
  const { text } = part.body;
  const encoding = getMimeHeader(part, 'content-transfer-encoding')?.toLowerCase();
  if (encoding === 'base64') return Buffer.from(text, 'base64');
  if (encoding !== 'quoted-printable') return undefined;
  const decodeOctet = (_: string, hex?: string): string => (hex ? String.fromCharCode(Number.parseInt(hex, 16)) : '');
  return Buffer.from(
    encodeRawUnicodeEscape(text)
      .toString('latin1')
      .replace(/=(?:\r?\n|$|([\da-f]{2}))/gi, decodeOctet),
    'latin1',
  );
}
