import { randomUUID } from 'node:crypto';
import { rmSync, writeFileSync } from 'node:fs';
import { realpath, rename, rm, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { registerExitCleanup } from '../../util/exit-cleanup.ts';
import { InputError } from '../../util/input-error.ts';
import { escapeUnprintable } from '../../util/text.ts';
import { checkOverwrite } from './overwrite.ts';

const OWNER_ONLY_MODE = 0o600;
const WRITE_ERROR_REASONS: Record<string, string> = {
  ENOSPC: 'the disk is full',
  EDQUOT: 'the disk quota is exceeded',
  EFBIG: 'it exceeds the file size limit',
  EACCES: 'its directory is not writable',
  EROFS: 'the file system is read-only',
  ENOENT: 'its directory does not exist',
  ENOTDIR: 'its directory does not exist',
};

export function createSaveError(file: string, cause: string): InputError {
  return new InputError('not-saved', escapeUnprintable(`The evidence was not saved to ${file}: ${cause}.`));
}

/** Writes `text` completely or leaves `file` unchanged. Replaces only what `checkOverwrite` allows. */
export async function writeAtomically(file: string, text: string): Promise<void> {
  await checkOverwrite(file);
  // Renaming onto a symbolic link would replace the link instead of its target.
  const path = await realpath(file).catch(() => file);
  const temporaryPath = join(dirname(path), `.sshwhy-${randomUUID()}.tmp`);
  const cancelCleanup = registerExitCleanup(() => rmSync(temporaryPath, { force: true }));
  try {
    // Create the file synchronously, so that it cannot appear after a signal handler has cleaned up.
    writeFileSync(temporaryPath, '', { flag: 'wx', mode: OWNER_ONLY_MODE });
    await writeFile(temporaryPath, text, { flag: 'r+', flush: true });
    await rename(temporaryPath, path);
  } catch (error) {
    await rm(temporaryPath, { force: true }).catch(() => undefined);
    const { code = '', message } = error as NodeJS.ErrnoException;
    throw createSaveError(file, WRITE_ERROR_REASONS[code] ?? message);
  } finally {
    cancelCleanup();
  }
}
