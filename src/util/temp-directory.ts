import { mkdtempDisposableSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { registerExitCleanup } from './exit-cleanup.ts';

export interface TempDirectory {
  path: string;
  remove: () => void;
}

/** Creates a private temporary directory whose name starts with `prefix`. It is removed on exit at the latest. */
export function createTempDirectory(prefix: string): TempDirectory {
  const cleanups = new DisposableStack();
  const remove = (): void => cleanups.dispose();
  // Registered first: a signal that arrives with no handler installed ends the process at once.
  cleanups.defer(registerExitCleanup(remove));
  try {
    return { path: cleanups.use(mkdtempDisposableSync(join(tmpdir(), prefix))).path, remove };
  } catch (error) {
    remove();
    throw error;
  }
}
