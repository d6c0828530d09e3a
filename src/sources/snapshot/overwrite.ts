import { fstatSync, type Stats } from 'node:fs';
import { lstat, stat } from 'node:fs/promises';
import { MAX_DOCUMENT_BYTES } from '../../util/document.ts';
import { InputError } from '../../util/input-error.ts';
import { escapeUnprintable } from '../../util/text.ts';
import { isEvidenceText } from './format.ts';
import { readSnapshotText } from './json.ts';

const OUTPUT_DESCRIPTORS = [1, 2];

function isSameFile(first: Stats, second: Stats | undefined): boolean {
  return first.dev === second?.dev && first.ino === second.ino;
}

/** Returns why `file` must not be replaced, or `undefined` if it is absent, empty (as from `mktemp`) or evidence. */
async function findOverwriteBlocker(file: string): Promise<string | undefined> {
  // If lstat fails for any reason but absence, the write fails too and reports the cause.
  if (!(await lstat(file).catch(() => undefined))) return undefined;
  const stats = await stat(file).catch(() => undefined);
  if (!stats) return 'it is a broken symbolic link';
  if (!stats.isFile()) return 'it is not a regular file';
  if (OUTPUT_DESCRIPTORS.some((descriptor) => isSameFile(stats, fstatSync(descriptor)))) {
    return 'stdout or stderr is redirected to it';
  }
  const text = stats.size > MAX_DOCUMENT_BYTES ? undefined : await readSnapshotText(file).catch(() => undefined);
  if (text === undefined) return 'it exists and cannot be read as sshwhy evidence';
  return text === '' || isEvidenceText(text) ? undefined : 'it exists and is not sshwhy evidence';
}

/** Throws if saving evidence to `file` would destroy other data. Call it before a run; `saveEvidence` repeats it. */
export async function checkOverwrite(file: string): Promise<void> {
  const blocker = await findOverwriteBlocker(file);
  if (blocker === undefined) return;
  throw new InputError(
    'not-saved',
    escapeUnprintable(`Cannot save evidence to ${file}: ${blocker}. Choose another path.`),
  );
}

/** Throws if `--save` and `--snapshot` name the same file, directly or through a link. */
export async function checkSnapshotPreserved(savePath: string, snapshotPath: string): Promise<void> {
  const [saveStats, snapshotStats] = await Promise.all(
    [savePath, snapshotPath].map((path) => stat(path).catch(() => undefined)),
  );
  if (!saveStats || !isSameFile(saveStats, snapshotStats)) return;
  throw new InputError('bad-usage', '--save would replace the evidence that --snapshot reads: choose another file.');
}
