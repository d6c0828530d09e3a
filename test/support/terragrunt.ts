import { mkdirSync, readdirSync, readFileSync, realpathSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { createScratchDirectory } from './cli.ts';

/** The base configuration of `runPreflight` as one file. */
export const BASE_NETWORK = readdirSync('fixtures/preflight/base')
  .filter((name) => name.endsWith('.tf'))
  .map((name) => readFileSync(join('fixtures/preflight/base', name), 'utf8'))
  .join('\n');

/** Writes `files`, keyed by relative path, to `directory`, and returns its real path. */
export function writeFileTree(files: Record<string, string>, directory = createScratchDirectory()) {
  for (const [name, text] of Object.entries(files)) {
    mkdirSync(dirname(join(directory, name)), { recursive: true });
    writeFileSync(join(directory, name), text);
  }
  return realpathSync(directory);
}
