import { existsSync } from 'node:fs';
import { dirname, join, resolve, sep } from 'node:path';
import ignore, { type Ignore } from 'ignore';
import { stripByteOrderMark } from '../../util/decode.ts';
import { InputError } from '../../util/input-error.ts';
import { isDirectory, readEntries, resolveRealPath, toRelativePath } from '../../util/paths.ts';
import { tryReadTextFile } from '../../util/read-file.ts';

/** Caches and dependencies, which contain copies of other configurations. */
const SKIPPED_NAMES = new Set(['.git', '.terraform', '.terragrunt-cache', 'node_modules']);
const MAX_DIRECTORIES = 200_000;
const MAX_IGNORE_FILE_BYTES = 2 ** 20;

export interface SearchedDirectory {
  path: string;
  /** Without the files that Git ignores. */
  fileNames: string[];
  /** Why the directory could not be listed. */
  error?: InputError;
}

interface IgnoreFile {
  /** The absolute path that the patterns are relative to. */
  directory: string;
  patterns: Ignore;
}

interface PendingDirectory {
  path: string;
  /** From the outermost to the innermost. */
  ignoreFiles: IgnoreFile[];
}

function readIgnoreFile(directory: string, name: string): IgnoreFile[] {
  const text = tryReadTextFile(join(directory, name), MAX_IGNORE_FILE_BYTES);
  if (!text) return [];
  const patterns = ignore({ ignorecase: false, allowRelativePaths: true }).add(stripByteOrderMark(text));
  return [{ directory: resolve(directory), patterns }];
}

/** Reads the ignore files that apply to `directory` from above it. There are none outside a Git repository. */
function readParentIgnoreFiles(directory: string): IgnoreFile[] | undefined {
  if (existsSync(join(directory, '.git'))) return readIgnoreFile(directory, '.git/info/exclude');
  const parent = dirname(directory);
  const outerFiles = parent === directory ? undefined : readParentIgnoreFiles(parent);
  return outerFiles && [...outerFiles, ...readIgnoreFile(parent, '.gitignore')];
}

/** Checks `path` against `ignoreFiles`, of which the innermost match decides. `suffix` is `/` for a directory. */
function isIgnored(ignoreFiles: IgnoreFile[], path: string, suffix: '' | '/'): boolean {
  for (const { directory, patterns } of ignoreFiles.toReversed()) {
    const { ignored, unignored } = patterns.test(toRelativePath(directory, path) + suffix);
    if (ignored || unignored) return ignored;
  }
  return false;
}

/** Lists `root` and the directories below it that Git does not ignore, each once. */
export function* searchDirectories(root: string): Generator<SearchedDirectory> {
  const realRoot = resolveRealPath(root);
  const visitedPaths = new Set<string>();
  const stack: PendingDirectory[] = [{ path: root, ignoreFiles: readParentIgnoreFiles(resolve(root)) ?? [] }];
  // Symbolic links are followed last, so that a directory is listed under its own name.
  const links: PendingDirectory[] = [];
  for (let pending = stack.pop(); pending; pending = stack.pop() ?? links.pop()) {
    const { path } = pending;
    const realPath = resolveRealPath(path);
    const isAboveRoot = realPath !== realRoot && realRoot.startsWith(join(realPath, sep));
    if (visitedPaths.has(realPath) || isAboveRoot) continue;
    if (visitedPaths.add(realPath).size > MAX_DIRECTORIES)
      throw new InputError('bad-path', `${root} has more than ${MAX_DIRECTORIES} directories: pass a narrower path.`);
    const entries = readEntries(path);
    if (entries instanceof InputError) {
      yield { path, fileNames: [], error: entries };
      continue;
    }
    // A file that ignores this directory was overridden, by a negated pattern or by naming the directory as a path.
    const ignoreFiles = [
      ...pending.ignoreFiles.filter((file) => file.directory === resolve(path) || !isIgnored([file], path, '/')),
      ...(entries.some(({ name }) => name === '.gitignore') ? readIgnoreFile(path, '.gitignore') : []),
    ];
    const fileNames: string[] = [];
    for (const entry of entries.toReversed()) {
      const entryPath = join(path, entry.name);
      const isSubdirectory = entry.isDirectory() || (entry.isSymbolicLink() && isDirectory(entryPath));
      if (isIgnored(ignoreFiles, entryPath, isSubdirectory ? '/' : '')) continue;
      if (!isSubdirectory) fileNames.push(entry.name);
      else if (!SKIPPED_NAMES.has(entry.name))
        (entry.isDirectory() ? stack : links).push({ path: entryPath, ignoreFiles });
    }
    yield { path, fileNames: fileNames.reverse() };
  }
}
