import { readdirSync, statSync } from 'node:fs';
import { isAbsolute, relative, resolve } from 'node:path';
import { createMissingFact, type Fact } from '../../model/fact.ts';
import { describeReadError, readRegularFile } from '../../util/read-file.ts';
import type { AnsibleContext, AnsibleFiles } from './types.ts';

const MAX_ANSIBLE_FILE_BYTES = 32 * 1024 * 1024;

export const DISK_FILES: AnsibleFiles = {
  readFile(path): Fact<string> | undefined {
    try {
      const bytes = readRegularFile(MAX_ANSIBLE_FILE_BYTES, path);
      return bytes?.toString() ?? createMissingFact(`${path} exceeds the size limit of 32 MB`);
    } catch (error) {
      const { code = '' } = error as NodeJS.ErrnoException;
      if (['ENOENT', 'ENOTDIR', 'EISDIR', 'ENAMETOOLONG', 'ERR_INVALID_ARG_VALUE'].includes(code)) return undefined;
      return createMissingFact(`${path} cannot be read: ${describeReadError(error)}`);
    }
  },
  listDirectory(path): string[] | undefined {
    try {
      return readdirSync(path);
    } catch {
      return undefined;
    }
  },
  getMode(path): number | undefined {
    try {
      return statSync(path).mode;
    } catch {
      return undefined;
    }
  },
};

export function expandHome(path: string, { env }: AnsibleContext): string {
  return path.replace(/^~(?=\/|$)/, () => env.HOME || '~');
}

/** Expands `$NAME` and `~` in `path` and makes it absolute, as Ansible's `unfrackpath` does. */
export function resolvePath(path: string, context: AnsibleContext, baseDirectory: string = context.cwd): string {
  const expanded = path.replace(/\$(?:(\w+)|\{(\w+)\})/g, (text, bare, braced) => context.env[bare ?? braced] ?? text);
  return toAbsolutePath(expandHome(expanded, context), context, baseDirectory);
}

/** Resolves `path`, unless its first segment is a placeholder or `~`, either of which may be absolute. */
export function toAbsolutePath(path: string, context: AnsibleContext, baseDirectory: string = context.cwd): string {
  const isOpaque = path.startsWith('~') || context.findPlaceholder?.(path.replace(/\/.*/s, ''));
  return isOpaque ? path : resolve(baseDirectory, path);
}

/** Returns `path` relative to `cwd` if it is below it. */
export function toDisplayPath(path: string, { cwd }: AnsibleContext): string {
  const relativePath = isAbsolute(path) ? relative(cwd, path) : path;
  return relativePath === '' || relativePath.startsWith('..') ? path : relativePath;
}
