import { writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { createScratchDirectory } from './cli.ts';

function buildPreloadEnv(fileName: string) {
  return {
    NODE_OPTIONS: `--import=${new URL(fileName, import.meta.url)}`,
    // The preload runs before the launcher enables the cache, and uncached type stripping costs 45 ms per process.
    NODE_COMPILE_CACHE: join(tmpdir(), 'node-compile-cache'),
  };
}

/** For a spawned command whose result must not depend on one of the product's fixed timeouts. */
export const EXTENDED_TIMEOUTS_ENV = buildPreloadEnv('extend-timeouts.ts');

/** Lets a test expire a spawned command's --timeout after an event. Running timers are not affected. */
export function createCommandClock() {
  const file = join(createScratchDirectory(), 'expired');
  return {
    env: { ...buildPreloadEnv('advance-clock.ts'), SSHWHY_TEST_CLOCK_FILE: file },
    expireTimeout: () => writeFileSync(file, ''),
  };
}
