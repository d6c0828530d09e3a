import { existsSync } from 'node:fs';
import { dirname, isAbsolute, posix, resolve } from 'node:path';
import { resolveHomeDirectory } from '../ssh/index.ts';

/** Checks whether `path` leads out of the template's directory, and so may exist only where Packer runs. */
export function isOutsideTemplate(path: string): boolean {
  return isAbsolute(path) || /^(~|\.\.)/.test(posix.normalize(path));
}

/**
 * Finds the absolute path of the local file `path`. Packer resolves it from its working directory, which is unknown, so
 * this tries the template's directory `dir`, the current directory, and then each ancestor of `dir`.
 */
export function findLocalPath(dir: string, path: string): string | undefined {
  const expandedPath = path.replace(/^~(?=\/|$)/, () => resolveHomeDirectory(process.env).path);
  const directories = [dir, process.cwd()];
  for (let directory = dir; directory !== dirname(directory); directory = dirname(directory))
    directories.push(dirname(directory));
  return directories.map((directory) => resolve(directory, expandedPath)).find(existsSync);
}
