import { type Dirent, readdirSync, realpathSync, statSync } from 'node:fs';
import { relative, resolve, sep } from 'node:path';
import type { InputError } from './input-error.ts';
import { createReadError } from './read-file.ts';

export function isDirectory(path: string): boolean {
  try {
    return statSync(path).isDirectory();
  } catch {
    return false;
  }
}

/** Returns the absolute `path` without symbolic links, or with them if they cannot be resolved. */
export function resolveRealPath(path: string): string {
  try {
    return realpathSync.native(path);
  } catch {
    return resolve(path);
  }
}

export function toPosixPath(path: string): string {
  return path.replaceAll(sep, '/');
}

/** Returns the path of `to` relative to `from`, with forward slashes. */
export function toRelativePath(from: string, to: string): string {
  return toPosixPath(relative(from, to)) || '.';
}

/** Lists the entries of `path`, sorted by name, or the reason that it cannot be read. */
export function readEntries(path: string): Dirent[] | InputError {
  try {
    return readdirSync(path, { withFileTypes: true }).sort((left, right) => (left.name < right.name ? -1 : 1));
  } catch (error) {
    return createReadError('unreadable-file', path, error);
  }
}
