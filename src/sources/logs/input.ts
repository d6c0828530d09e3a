import { createReadStream } from 'node:fs';
import { stat } from 'node:fs/promises';
import type { Writable } from 'node:stream';
import { createReadError } from '../../util/read-file.ts';

const NEWLINE = 0x0a;

/**
 * Writes `bytes` and waits for completion, so that a slow consumer applies backpressure. Ignores write errors, so that
 * reading continues after the consumer exits.
 */
function writeAndWait(output: Writable, bytes: Buffer | string): Promise<unknown> {
  return new Promise((resolve) => output.write(bytes, resolve));
}

/**
 * Yields the bytes of the file at `path`, or of stdin if `path` is undefined. Copies each chunk to `tee` unmodified,
 * because a CI runner must see commands such as `::add-mask::`.
 */
export async function* readLogChunks(path: string | undefined, tee?: Writable): AsyncGenerator<Buffer> {
  let lastByte = NEWLINE;
  try {
    // Reject character devices: /dev/zero never ends, and /dev/stdin on a terminal is not a log.
    if (path !== undefined && (await stat(path)).isCharacterDevice()) throw new Error('it is a device, not a log');
    for await (const chunk of path === undefined ? process.stdin : createReadStream(path)) {
      // Write first, so that parsing does not delay the copy.
      const written = tee && writeAndWait(tee, chunk);
      yield chunk;
      await written;
      lastByte = chunk.at(-1);
    }
  } catch (error) {
    throw createReadError('unreadable-file', path ?? 'stdin', error);
  }
  if (tee && lastByte !== NEWLINE) await writeAndWait(tee, '\n');
}
