// Which files `--fix` may edit, and how it writes them.
import { isUtf8 } from 'node:buffer';
import {
  accessSync,
  closeSync,
  constants,
  fsyncSync,
  ftruncateSync,
  openSync,
  readFileSync,
  statSync,
  writeSync,
} from 'node:fs';
import { join, sep } from 'node:path';
import type { PreflightRunRequest } from '../../../model/preflight.ts';
import { DOWNLOADED_MODULE_PATH } from '../../../sources/terraform/index.ts';
import { InputError } from '../../../util/input-error.ts';
import { resolveRealPath, toRelativePath } from '../../../util/paths.ts';
import { describeReadError } from '../../../util/read-file.ts';
import { createExclusionMatcher } from '../discovery.ts';

export interface FileUpdate {
  path: string;
  original: Buffer;
  edited: Buffer;
}

function containsPath(realRoot: string, realPath: string): boolean {
  return realPath === realRoot || realPath.startsWith(join(realRoot, sep));
}

/** Root can write any file, so the mode is checked as well as the access. */
function isWritable(path: string): boolean {
  try {
    accessSync(path, constants.W_OK);
    return (statSync(path).mode & 0o222) !== 0;
  } catch {
    return false;
  }
}

/** Returns why the file at `realPath`, which contains `bytes`, must not be edited. It completes "the file …". */
export function findEditRestriction(
  realPath: string,
  bytes: Buffer | undefined,
  { paths, exclude = [], env }: PreflightRunRequest,
): string | undefined {
  const isInDataDirectory = env.TF_DATA_DIR && realPath.includes(join(sep, env.TF_DATA_DIR, 'modules', sep));
  if (DOWNLOADED_MODULE_PATH.test(realPath) || isInDataDirectory) return 'belongs to a downloaded module';
  const root = paths.find((path) => containsPath(resolveRealPath(path), realPath));
  if (root === undefined) return 'is outside the given paths';
  if (createExclusionMatcher(exclude, root)(join(root, toRelativePath(resolveRealPath(root), realPath))))
    return 'matches --exclude';
  if (!isWritable(realPath)) return 'is read-only';
  return bytes && isUtf8(bytes) && statSync(realPath).isFile() ? undefined : 'is not a regular UTF-8 file';
}

/** Truncates last, so that restoring the original after a full disk needs no new space. */
function overwriteFile(descriptor: number, bytes: Buffer): void {
  for (let offset = 0; offset < bytes.length;)
    offset += writeSync(descriptor, bytes, offset, bytes.length - offset, offset);
  ftruncateSync(descriptor, bytes.length);
  fsyncSync(descriptor);
}

/**
 * Writes all of `updates`, or throws an `InputError` and writes none. Files are written in place, which preserves their
 * mode, owner, extended attributes and links.
 */
export function writeFiles(updates: FileUpdate[]): void {
  const openFiles: (FileUpdate & { descriptor: number })[] = [];
  let [currentPath, startedCount] = ['', 0];
  try {
    for (const update of updates) {
      currentPath = update.path;
      const descriptor = openSync(update.path, 'r+');
      openFiles.push({ ...update, descriptor });
      if (!readFileSync(descriptor).equals(update.original)) throw new Error('it changed during the check');
    }
    for (const { path, descriptor, edited } of openFiles) {
      [currentPath, startedCount] = [path, startedCount + 1];
      overwriteFile(descriptor, edited);
    }
  } catch (error) {
    for (const { descriptor, original } of openFiles.slice(0, startedCount)) overwriteFile(descriptor, original);
    const problem = `Cannot write ${toRelativePath('.', currentPath)}: ${describeReadError(error)}.`;
    throw new InputError('unwritable-file', `${problem} No file was edited.`);
  } finally {
    for (const { descriptor } of openFiles) closeSync(descriptor);
  }
}
