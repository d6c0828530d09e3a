import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { DemoKey } from '../../src/cli/demo/keys.ts';
import { createScratchDirectory } from './cli.ts';

/** Writes `privateKey` to a new file with mode 0600, and returns its path. */
export function writeKeyFile({ privateKey }: DemoKey) {
  const path = join(createScratchDirectory(), 'key');
  writeFileSync(path, privateKey, { mode: 0o600 });
  return path;
}
