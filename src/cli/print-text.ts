import { writeSync } from 'node:fs';

const STDOUT = 1;

/** A Windows console interprets direct writes in its own code page. */
let canWriteDirectly = process.platform !== 'win32';

function writeDirectly(bytes: Buffer): number {
  try {
    return canWriteDirectly ? writeSync(STDOUT, bytes) : 0;
  } catch {
    // The caller falls back to the stream, which waits for a full pipe and reports any other error.
    return 0;
  }
}

/**
 * Writes `text`, such as help, directly to stdout if possible. Initializing `process.stdout` would make such a run 20%
 * slower.
 */
export function printText(text: string): void {
  const bytes = Buffer.from(text);
  const remainingBytes = bytes.subarray(writeDirectly(bytes));
  if (remainingBytes.length === 0) return;
  canWriteDirectly = false;
  void import('./streams.ts').then(() => process.stdout.write(remainingBytes));
}
