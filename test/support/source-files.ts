import { globSync, readFileSync } from 'node:fs';

/** Reads the TypeScript files under `directory`, which ends in a slash. */
export function readSourceFiles(directory: string) {
  return globSync(`${directory}**/*.{ts,tsx}`).map((path) => ({
    path: path.replaceAll('\\', '/'),
    text: readFileSync(path, 'utf8').replaceAll('\r\n', '\n'),
  }));
}
