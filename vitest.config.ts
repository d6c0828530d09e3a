import { globSync, readFileSync } from 'node:fs';
import { availableParallelism } from 'node:os';
import { join } from 'node:path';
import { defaultExclude, defineConfig } from 'vitest/config';

const INTEGRATION_GLOB = 'test/{integration,bench}/**/*.test.{ts,tsx}';
const E2E_GLOB = 'test/e2e/**/*.test.ts';

/** Matches a test file that replaces a module, a global, the clock or an environment variable. */
const GLOBAL_CHANGE_PATTERN = /\bvi\.(mock|doMock|spyOn|stub\w+|useFakeTimers|setSystemTime)\(|extend-timeouts\.ts/;

const isolatedFiles = globSync([INTEGRATION_GLOB, E2E_GLOB], { cwd: import.meta.dirname })
  .filter((file) => GLOBAL_CHANGE_PATTERN.test(readFileSync(join(import.meta.dirname, file), 'utf8')))
  .map((file) => file.replaceAll('\\', '/'));

/** A new worker spends about 0.5 s on start-up and on loading packages, so the other files share workers. */
const sharedWorkerOptions = {
  isolate: false,
  exclude: [...defaultExclude, ...isolatedFiles],
  setupFiles: ['test/support/isolate-state.ts', 'test/support/reset-modules.ts'],
};

export default defineConfig({
  test: {
    // No default may reach beyond loopback: port 9 (discard) refuses at once.
    env: {
      AWS_EC2_METADATA_DISABLED: 'true',
      AWS_ENDPOINT_URL: 'http://127.0.0.1:9',
      SSHWHY_IP_URL: 'http://127.0.0.1:9',
    },
    testTimeout: 60_000,
    hookTimeout: 60_000,
    // The default of 40 characters truncates the `$name` of a table-driven test.
    taskTitleValueFormatTruncate: 120,
    // Only a failing test waits this long, and the default of 1 s is too short for a busy machine.
    expect: { poll: { timeout: 30_000 } },
    // The extra workers use the CPU while others wait for a timeout or a retry delay.
    maxWorkers: availableParallelism() + 2,
    globalSetup: 'test/support/global-setup.ts',
    setupFiles: 'test/support/isolate-state.ts',
    projects: [
      // Loading the source takes longer than these tests, so they share workers. None may mock a module or the clock.
      { test: { name: 'unit', include: ['test/{unit,structure}/**/*.test.{ts,tsx}'], isolate: false } },
      { test: { name: 'integration', include: [INTEGRATION_GLOB], ...sharedWorkerOptions } },
      { test: { name: 'e2e', include: [E2E_GLOB], ...sharedWorkerOptions } },
      { test: { name: 'isolated', include: isolatedFiles } },
      { test: { name: 'lab', include: ['test/lab/**/*.test.ts'], testTimeout: 300_000, hookTimeout: 300_000 } },
    ],
  },
});
