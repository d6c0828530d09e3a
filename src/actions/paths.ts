import { resolveHomeDirectory } from '../sources/ssh/index.ts';

/** Expands a leading `~` in a `path` that was entered at a prompt, where no shell has done so. */
export function expandHomeDirectory(path: string): string {
  return path.replace(/^~(?=[/\\])/, () => resolveHomeDirectory(process.env).path);
}
