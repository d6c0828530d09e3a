import { existsSync } from 'node:fs';
import { relative, resolve } from 'node:path';

/** A working directory that contains the files of `lowerDir`, except where `rootDir` has a file of the same name. */
export interface DirectoryOverlay {
  rootDir: string;
  lowerDir?: string;
}

/** Lists the real paths that can supply the absolute `path`, in order of precedence. */
export function listOverlayPaths({ rootDir, lowerDir }: DirectoryOverlay, path: string): string[] {
  return lowerDir === undefined ? [path] : [path, resolve(lowerDir, relative(rootDir, path))];
}

/** Returns the real path that supplies the absolute `path`, or `path` itself if none exists. */
export function resolveOverlayPath(overlay: DirectoryOverlay, path: string): string {
  return (overlay.lowerDir !== undefined && listOverlayPaths(overlay, path).find(existsSync)) || path;
}
