import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';

/**
 * Creates the parent of all scratch directories and returns its teardown. Vitest kills its workers, so they cannot
 * clean up.
 */
export function setup() {
  const scratchRoot = mkdtempSync(join(tmpdir(), 'sshwhy-test-'));
  process.env.SSHWHY_TEST_SCRATCH = scratchRoot;
  return () => rmSync(scratchRoot, { recursive: true, force: true });
}
