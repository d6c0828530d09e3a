import { hash, randomUUID } from 'node:crypto';
import { accessSync, constants, mkdirSync, readdirSync, unlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import type { ConnectionAttempt } from '../../../model/probe.ts';
import { findStateHome, isPrivateDirectory } from '../../../util/state-directory.ts';

/** fail2ban's default `findtime`. */
export const WINDOW_MS = 10 * 60_000;
const ENTRY_NAME = /^([\da-f]{32})_(\d+)_(\d)_(denied|reserved)_[\da-f-]{36}$/;

export interface DenialEntry {
  /** In epoch milliseconds. */
  time: number;
  /** The number of log lines that fail2ban counts. */
  strikeCount: number;
  /** `reserved`: a retry whose result is not known yet. */
  state: 'denied' | 'reserved';
}

export type ServerIdentity = Pick<ConnectionAttempt, 'address' | 'hostKey'>;

/** Creates `directory`, and rejects one that is a symlink, is read-only, or is writable by another user. */
function prepareDirectory(directory: string): boolean {
  try {
    mkdirSync(directory, { recursive: true, mode: 0o700 });
    accessSync(directory, constants.R_OK | constants.W_OK | constants.X_OK);
    return isPrivateDirectory(directory);
  } catch {
    return false;
  }
}

function findStateDirectory(): string | undefined {
  const stateHome = findStateHome(process.env);
  const fallback = join(tmpdir(), `sshwhy-denials-${process.getuid?.() ?? 'user'}`);
  return [...(stateHome ? [join(stateHome, 'sshwhy', 'denials')] : []), fallback].find(prepareDirectory);
}

/**
 * Stores one server's denied logins, shared by the user's processes. Each entry is an empty file whose name encodes its
 * data, so there is no stale lock, no partial write, and no file is opened through a symlink. After an I/O error the
 * store acts as if empty, and only the per-process limit applies.
 */
export class DenialStore {
  private readonly directory = findStateDirectory();
  private readonly serverId: string;

  /** The host key separates equal private IPs in different VPCs; the address separates clones of one AMI. */
  constructor({ address, hostKey }: ServerIdentity) {
    this.serverId = hash('sha256', `${address} ${hostKey?.fingerprint}`).slice(0, 32);
  }

  /** Returns the entry's ID. */
  addEntry({ time, strikeCount, state }: DenialEntry): string {
    this.listEntries(); // Deletes expired entries, which runs that never retry would otherwise accumulate.
    const id = [this.serverId, time, strikeCount, state, randomUUID()].join('_');
    this.tryInDirectory((directory) => writeFileSync(join(directory, id), '', { flag: 'wx', mode: 0o600 }));
    return id;
  }

  removeEntry(id: string): void {
    this.tryInDirectory((directory) => unlinkSync(join(directory, id)));
  }

  /** Returns this server's entries, oldest first, and deletes the expired entries of all servers. */
  listEntries(): (DenialEntry & { id: string })[] {
    const entries: (DenialEntry & { id: string })[] = [];
    for (const id of this.tryInDirectory((directory) => readdirSync(directory)) ?? []) {
      const [, serverId, time, strikeCount, state] = ENTRY_NAME.exec(id) ?? [];
      if (state !== 'denied' && state !== 'reserved') continue;
      // The absolute value also expires entries from before the clock was set back.
      if (Math.abs(Date.now() - Number(time)) >= WINDOW_MS) this.removeEntry(id);
      else if (serverId === this.serverId)
        entries.push({ id, time: Number(time), strikeCount: Number(strikeCount), state });
    }
    return entries.sort((left, right) => left.time - right.time);
  }

  private tryInDirectory<T>(operation: (directory: string) => T): T | undefined {
    try {
      return this.directory === undefined ? undefined : operation(this.directory);
    } catch {
      return undefined;
    }
  }
}
