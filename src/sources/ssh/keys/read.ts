import { constants, openSync, statSync } from 'node:fs';
import { Socket } from 'node:net';
import { devNull } from 'node:os';
import { InputError } from '../../../util/input-error.ts';
import { createReadError, readRegularFile, readStreamWithLimit } from '../../../util/read-file.ts';
import { formatDuration } from '../../../util/text.ts';

/** The largest RSA key that OpenSSH accepts is 13 KB. */
export const MAX_KEY_BYTES = 64 * 1024;
/** A password manager may ask for confirmation before it writes the key. */
const PIPE_TIMEOUT_MS = 60_000;
const ERROR_CODE = 'unreadable-identity';

/** Decodes `bytes`, keeping any byte order mark as the clients do. Throws if the size limit was exceeded. */
function decodeKeyBytes(bytes: Buffer | undefined): string {
  if (!bytes) throw new Error(`it is over ${MAX_KEY_BYTES / 1024} KB, too large for a key`);
  return bytes.toString();
}

/** Reads a regular key file. Throws I/O errors; see `describeReadError`. */
export function readKeyText(path: string): string {
  return decodeKeyBytes(readRegularFile(MAX_KEY_BYTES, path));
}

/** Reads a key passed with `-i`. `path` may be a pipe, as in `<(op read …)`. */
export async function readKeyFileOrPipe(path: string, timeoutMs: number = PIPE_TIMEOUT_MS): Promise<string> {
  const name = `the key file ${path}`;
  const signal = AbortSignal.timeout(timeoutMs);
  try {
    if (path === devNull) return '';
    if (!statSync(path).isFIFO()) return readKeyText(path);
    // A blocking read of a pipe without a writer could not be timed out or interrupted.
    const fd = openSync(path, constants.O_RDONLY | constants.O_NONBLOCK);
    return decodeKeyBytes(
      await readStreamWithLimit(MAX_KEY_BYTES, new Socket({ fd, writable: false, signal }), name, ERROR_CODE),
    );
  } catch (error) {
    if (signal.aborted)
      throw createReadError(
        ERROR_CODE,
        name,
        new Error(`it is a pipe that did not close within ${formatDuration(timeoutMs)}`),
      );
    throw error instanceof InputError ? error : createReadError(ERROR_CODE, name, error);
  }
}
