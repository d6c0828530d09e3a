import { createReadStream } from 'node:fs';
import { buffer } from 'node:stream/consumers';
import { decodeDocument, readDocumentStream } from '../../util/document.ts';
import { InputError } from '../../util/input-error.ts';
import { createReadError } from '../../util/read-file.ts';
import { escapeUnprintable } from '../../util/text.ts';

/** Guards the recursive traversals. Evidence and AWS responses nest only about a dozen levels deep. */
const MAX_DEPTH = 64;

export function createSnapshotError(message: string): InputError {
  return new InputError('bad-snapshot', escapeUnprintable(message));
}

export function createSnapshotReadError(path: string, error: unknown): InputError {
  const { code } = error as NodeJS.ErrnoException;
  return code === 'ENOENT'
    ? createSnapshotError(`${path} does not exist.`)
    : createReadError('bad-snapshot', path, error);
}

/** Reads at most the first `length` bytes of `path`. */
export async function readFilePrefix(path: string, length: number): Promise<Buffer> {
  try {
    return await buffer(createReadStream(path, { end: length - 1 }));
  } catch (error) {
    throw createSnapshotReadError(path, error);
  }
}

export async function readSnapshotText(path: string): Promise<string> {
  return decodeDocument(await readDocumentStream(createReadStream(path), path, 'snapshot'), path, 'snapshot');
}

export function checkJsonDepth(json: unknown, path: string, depth = 0): void {
  if (typeof json !== 'object' || json === null) return;
  if (depth > MAX_DEPTH) throw createSnapshotError(`${path} nests more than ${MAX_DEPTH} levels deep.`);
  for (const item of Object.values(json)) checkJsonDepth(item, path, depth + 1);
}

/** Runs `callback` and reports an unexpected error as invalid data in `path`, rather than as a bug in sshwhy. */
export function wrapSnapshotErrors<T>(path: string, callback: () => T): T {
  try {
    return callback();
  } catch (error) {
    if (error instanceof InputError) throw error;
    throw createSnapshotError(`${path} contains a value that cannot be evaluated (${(error as Error).message}).`);
  }
}
