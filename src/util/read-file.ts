import { closeSync, openSync, readSync, statSync } from 'node:fs';
import type { Readable } from 'node:stream';
import { readThroughOverlay } from './file-overlay.ts';
import { InputError } from './input-error.ts';
import { escapeUnprintable } from './text.ts';

const READ_ERROR_REASONS: Record<string, string> = {
  ENOENT: 'it does not exist',
  EISDIR: 'it is a directory',
  ENOTDIR: 'a component of its path is not a directory',
  EACCES: 'permission denied',
  EPERM: 'permission denied',
  ELOOP: 'its symbolic links form a loop',
  ENAMETOOLONG: 'its name is too long',
  ENOTREGULAR: 'it is a pipe or a device, not a regular file',
};
/** Large enough to read most files in one call. */
const CHUNK_BYTES = 64 * 1024;
/** Far larger than any configuration file, including the known_hosts file of a whole fleet. */
export const MAX_CONFIG_FILE_BYTES = 64 * 1024 * 1024;

export function describeReadError(error: unknown): string {
  const { code, message } = error as NodeJS.ErrnoException;
  return READ_ERROR_REASONS[code ?? ''] ?? code ?? message;
}

/** Wraps the I/O `error` from reading `name` in an `InputError` with the given `code`. */
export function createReadError(code: string, name: string, error: unknown): InputError {
  return new InputError(code, escapeUnprintable(`Cannot read ${name}: ${describeReadError(error)}.`));
}

/** Reads `stream`, or returns `undefined` as soon as it exceeds `maxBytes`, since a pipe or a device may never end. */
export async function readStreamWithLimit(
  maxBytes: number,
  stream: Readable,
  name: string,
  code: string,
): Promise<Buffer | undefined> {
  const chunks: Buffer[] = [];
  let totalBytes = 0;
  try {
    for await (const chunk of stream) {
      totalBytes += chunk.length;
      if (totalBytes > maxBytes) return undefined;
      chunks.push(chunk);
    }
  } catch (error) {
    throw createReadError(code, name, error);
  }
  return Buffer.concat(chunks);
}

/**
 * Reads a user-supplied `path`, which may be a pipe, as in `<(sops -d x)`. Returns `undefined` if it exceeds
 * `maxBytes`. Throws I/O errors; see `createReadError`.
 */
export function readFileOrPipe(maxBytes: number, path: string): Buffer | undefined {
  const bytes = readThroughOverlay(path, () => readFromDisk(maxBytes, path));
  return bytes && bytes.length <= maxBytes ? bytes : undefined;
}

function readFromDisk(maxBytes: number, path: string): Buffer | undefined {
  const descriptor = openSync(path, 'r');
  try {
    const chunk = Buffer.allocUnsafe(CHUNK_BYTES);
    const chunks: Buffer[] = [];
    for (let totalBytes = 0; totalBytes <= maxBytes;) {
      const bytesRead = readSync(descriptor, chunk);
      if (bytesRead === 0) return Buffer.concat(chunks);
      chunks.push(Buffer.from(chunk.subarray(0, bytesRead)));
      totalBytes += bytesRead;
    }
    return undefined;
  } finally {
    closeSync(descriptor);
  }
}

/** Reads `path` like `readFileOrPipe`, but throws unless it is a regular file, since a pipe could block forever. */
export function readRegularFile(maxBytes: number, path: string): Buffer | undefined {
  const stats = statSync(path);
  if (!stats.isFile()) throw Object.assign(new Error(path), { code: stats.isDirectory() ? 'EISDIR' : 'ENOTREGULAR' });
  return stats.size > maxBytes ? undefined : readFileOrPipe(maxBytes, path);
}

/**
 * Reads `path` as UTF-8, keeping any byte order mark. Returns `undefined` unless it is a readable regular file within
 * `maxBytes`.
 */
export function tryReadTextFile(path: string, maxBytes: number = MAX_CONFIG_FILE_BYTES): string | undefined {
  try {
    return readRegularFile(maxBytes, path)?.toString();
  } catch {
    return undefined;
  }
}
