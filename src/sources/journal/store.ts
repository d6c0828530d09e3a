import { randomUUID } from 'node:crypto';
import { closeSync, fsyncSync, mkdirSync, openSync, readdirSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import * as v from 'valibot';
import { parseJsonObject } from '../../util/document.ts';
import type { Environment } from '../../util/environment.ts';
import { InputError } from '../../util/input-error.ts';
import { describeReadError, tryReadTextFile } from '../../util/read-file.ts';
import { findStateHome, isPrivateDirectory } from '../../util/state-directory.ts';
import { escapeUnprintable } from '../../util/text.ts';
import { entrySchema, JOURNAL_FORMAT, type JournalEntry } from './schema.ts';

const MAX_ENTRY_BYTES = 2 ** 20;
const ENTRY_NAME = /^([\w-]{1,64})\.json$/;

interface JournalListing {
  /** Oldest first. */
  entries: JournalEntry[];
  /** The files that are damaged or have a newer format. They are never modified. */
  unreadable: { id: string; error: InputError }[];
}

function syncDirectory(directory: string): void {
  // Windows cannot open a directory.
  if (process.platform === 'win32') return;
  const descriptor = openSync(directory, 'r');
  try {
    fsyncSync(descriptor);
  } finally {
    closeSync(descriptor);
  }
}

function createJournalError(message: string): InputError {
  return new InputError('bad-journal', escapeUnprintable(message));
}

/**
 * The record of the user's fixes. Each fix has its own file, which is replaced atomically, so concurrent runs need no
 * lock and an interrupted write leaves the previous contents.
 */
export class Journal {
  readonly directory: string;

  constructor(env: Environment) {
    const stateHome = findStateHome(env);
    if (!stateHome) throw createJournalError('Cannot locate the journal: set HOME or XDG_STATE_HOME.');
    this.directory = join(stateHome, 'sshwhy', 'journal');
  }

  /** Returns once `entry` is on disk. Keys that the schema does not name are not written. */
  writeEntry(entry: JournalEntry): void {
    const text = `${JSON.stringify(v.parse(entrySchema, entry), null, 2)}\n`;
    const tempPath = join(this.directory, `.${entry.id}.${randomUUID()}.tmp`);
    try {
      const firstCreated = mkdirSync(this.directory, { recursive: true, mode: 0o700 });
      for (let path = this.directory; firstCreated && path.startsWith(firstCreated); path = dirname(path)) {
        syncDirectory(dirname(path));
      }
      this.checkOwnership();
      try {
        writeFileSync(tempPath, text, { flag: 'wx', mode: 0o600, flush: true });
        renameSync(tempPath, this.getPath(entry.id));
      } finally {
        rmSync(tempPath, { force: true });
      }
      syncDirectory(this.directory);
    } catch (error) {
      if (error instanceof InputError) throw error;
      const { code } = error as NodeJS.ErrnoException;
      throw createJournalError(
        `Cannot write the journal in ${this.directory} (${code}): set XDG_STATE_HOME to a writable directory.`,
      );
    }
  }

  removeEntry(id: string): void {
    rmSync(this.getPath(id), { force: true });
  }

  listEntries(): JournalListing {
    const listing: JournalListing = { entries: [], unreadable: [] };
    for (const name of this.listFileNames()) {
      const id = ENTRY_NAME.exec(name)?.[1];
      if (!id) continue;
      const entry = this.readEntry(id);
      if (entry instanceof InputError) listing.unreadable.push({ id, error: entry });
      else listing.entries.push(entry);
    }
    listing.entries.sort((left, right) => Date.parse(left.createdAt) - Date.parse(right.createdAt));
    return listing;
  }

  readEntry(id: string): JournalEntry | InputError {
    const path = this.getPath(id);
    const document = parseJsonObject(tryReadTextFile(path, MAX_ENTRY_BYTES)?.trim() ?? '');
    if (typeof document?.format === 'number' && document.format > JOURNAL_FORMAT) {
      return createJournalError(
        `The journal file ${path} has format ${document.format}, and this version reads format ${JOURNAL_FORMAT}: upgrade sshwhy.`,
      );
    }
    const result = v.safeParse(entrySchema, document);
    if (result.success && result.output.id === id) return result.output;
    return createJournalError(`The journal file ${path} is damaged, unreadable or over 1 MiB.`);
  }

  private listFileNames(): string[] {
    let names: string[];
    try {
      names = readdirSync(this.directory);
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code === 'ENOENT') return [];
      throw createJournalError(`Cannot read the journal in ${this.directory}: ${describeReadError(error)}.`);
    }
    this.checkOwnership();
    return names;
  }

  /** An entry tells `undo` what to delete, so no other user may be able to write one. */
  private checkOwnership(): void {
    if (isPrivateDirectory(this.directory)) return;
    throw createJournalError(`The journal ${this.directory} must be a directory that only you can write to.`);
  }

  private getPath(id: string): string {
    return join(this.directory, `${id}.json`);
  }
}
