import { lstatSync } from 'node:fs';
import { isAbsolute, join } from 'node:path';
import type { Environment } from './environment.ts';

/** Returns the base directory of the user's persistent application state. */
export function findStateHome({ XDG_STATE_HOME, LOCALAPPDATA, HOME }: Environment): string | undefined {
  return [XDG_STATE_HOME, LOCALAPPDATA, HOME && join(HOME, '.local', 'state')].find((path) => path && isAbsolute(path));
}

/** Checks that `path` is a directory, not a symlink, that this user owns and no other user can write to. */
export function isPrivateDirectory(path: string): boolean {
  const stats = lstatSync(path);
  return stats.isDirectory() && (!process.getuid || (stats.uid === process.getuid() && (stats.mode & 0o022) === 0));
}
