import { AsyncLocalStorage } from 'node:async_hooks';
import { realpathSync } from 'node:fs';

/** File contents that take precedence over the disk. Both maps are keyed by real path. */
export interface FileOverlay {
  /** Each file as it was first read, so that repeated evaluations have the same input, even from a pipe. */
  originals: Map<string, Buffer>;
  edited: ReadonlyMap<string, Buffer>;
}

const storage = new AsyncLocalStorage<FileOverlay>();

/** Calls `run`, whose reads through `read-file.ts` use `overlay`. Concurrent runs are not affected. */
export function withFileOverlay<T>(overlay: FileOverlay, run: () => T): T {
  return storage.run(overlay, run);
}

export function hasFileOverlay(): boolean {
  return storage.getStore() !== undefined;
}

/** A pipe such as /dev/fd/63 has no real path. */
function getOverlayKey(path: string): string {
  try {
    return realpathSync.native(path);
  } catch {
    return path;
  }
}

/** Returns the content of `path` in the current overlay, or else the result of `readFromDisk`. */
export function readThroughOverlay(path: string, readFromDisk: () => Buffer | undefined): Buffer | undefined {
  const overlay = storage.getStore();
  if (!overlay) return readFromDisk();
  const realPath = getOverlayKey(path);
  const knownBytes = overlay.edited.get(realPath) ?? overlay.originals.get(realPath);
  if (knownBytes) return knownBytes;
  const bytes = readFromDisk();
  if (bytes) overlay.originals.set(realPath, bytes);
  return bytes;
}
