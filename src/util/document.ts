import type { Readable } from 'node:stream';
import { isRecord } from './collections.ts';
import { decodeText, formatEncodingError, hasInvalidEncoding } from './decode.ts';
import { InputError } from './input-error.ts';
import { createReadError, readRegularFile, readStreamWithLimit } from './read-file.ts';
import { escapeUnprintable } from './text.ts';

/** Fits a plan with tens of thousands of resources. Parsing a much larger document would exhaust Node's heap. */
export const MAX_DOCUMENT_BYTES = 256 * 1024 * 1024;
export const MAX_DOCUMENT_SIZE_LABEL = `${MAX_DOCUMENT_BYTES / 1024 / 1024} MB`;

export type DocumentKind = 'plan' | 'state' | 'snapshot';

export function createDocumentError(kind: DocumentKind, message: string): InputError {
  return new InputError(`bad-${kind}`, escapeUnprintable(message));
}

function throwTooLarge(name: string, kind: DocumentKind): never {
  throw createDocumentError(kind, `${name} exceeds the size limit of ${MAX_DOCUMENT_SIZE_LABEL}.`);
}

export async function readDocumentStream(stream: Readable, name: string, kind: DocumentKind): Promise<Buffer> {
  return (await readStreamWithLimit(MAX_DOCUMENT_BYTES, stream, name, `bad-${kind}`)) ?? throwTooLarge(name, kind);
}

/** Reads an auto-discovered document. `path` must be a regular file, since a pipe could block forever. */
export function readDocumentFile(path: string, name: string, kind: DocumentKind): Buffer {
  let bytes: Buffer | undefined;
  try {
    bytes = readRegularFile(MAX_DOCUMENT_BYTES, path);
  } catch (error) {
    throw createReadError(`bad-${kind}`, name, error);
  }
  return bytes ?? throwTooLarge(name, kind);
}

export function decodeDocument(bytes: Buffer, name: string, kind: DocumentKind): string {
  const text = decodeText(bytes);
  if (hasInvalidEncoding(text)) throw createDocumentError(kind, formatEncodingError(name));
  return text;
}

/**
 * Returns `undefined` unless `text` is a JSON object. The parser's error is discarded because it could quote a secret.
 */
export function parseJsonObject(text: string): Record<string, unknown> | undefined {
  try {
    const json: unknown = JSON.parse(text);
    return isRecord(json) ? json : undefined;
  } catch {
    return undefined;
  }
}
