import { setMaxListeners } from 'node:events';
import type { JumpTransportFactory } from '../../sources/ssh/index.ts';
import { raceWithAbort } from '../../util/deadline.ts';
import type { EvidenceBuilder } from './evidence-builder.ts';
import type { ConnectionHop } from './hops.ts';

/** After an interrupt, the time that a connection has to remove the files it created on the host. */
export const CLEANUP_TIMEOUT_MS = 3000;
/** A repeated check logs in again after this time, which detects a connection that was silently lost. */
const MAX_REUSE_MS = 60_000;

/** A hop whose evidence is being collected. */
export interface StartedHop {
  hop: ConnectionHop;
  builder: EvidenceBuilder;
  /** Resolves to `null` if the login to the jump host fails. */
  tunnel: Promise<JumpTransportFactory | null>;
  /** Settles once the probe has cleaned up. */
  connection: Promise<unknown>;
  completion: Promise<unknown>;
}

interface PoolEntry {
  startedHop: StartedHop;
  abortController: AbortController;
  expiresAt: number;
  userCount: number;
}

/** Builds a key that is equal for hops with the same settings, regardless of where each setting came from. */
function buildHopKey(hop: ConnectionHop): string {
  return JSON.stringify(hop, (key, value) => (key === 'origin' ? undefined : value));
}

/**
 * Shares one login to a jump host between the targets behind it. A login for each would exceed sshd's `MaxStartups`,
 * and concurrent denials would bypass the lockout limit.
 */
export class JumpHostPool {
  private readonly entries = new Map<EvidenceBuilder | undefined, Map<string, PoolEntry>>();
  private readonly loginQueues = new Map<string, Promise<unknown>>();
  private readonly connections = new Set<Promise<unknown>>();
  private readonly signal: AbortSignal;
  private readonly isRepeated: boolean;

  constructor(signal: AbortSignal, isRepeated: boolean) {
    this.signal = signal;
    this.isRepeated = isRepeated;
  }

  /** Returns the connection to `hop` after `previous`, calling `startHop` if there is none. `userSignal` releases it. */
  acquireHop(
    hop: ConnectionHop,
    previous: StartedHop | undefined,
    userSignal: AbortSignal,
    startHop: (signal: AbortSignal) => StartedHop,
  ): StartedHop {
    const entries = this.entries.getOrInsert(previous?.builder, new Map());
    const key = buildHopKey(hop);
    if ((entries.get(key)?.expiresAt ?? Infinity) <= Date.now()) entries.delete(key);
    const entry = entries.getOrInsertComputed(key, () => this.createEntry(startHop));
    entry.userCount++;
    const releaseEntry = (): void => {
      if (--entry.userCount > 0 || !this.isRepeated) return;
      entry.expiresAt = 0;
      entry.abortController.abort();
      this.entries.delete(entry.startedHop.builder);
    };
    userSignal.addEventListener('abort', releaseEntry, { once: true });
    return entry.startedHop;
  }

  /** Runs `logIn` after the earlier logins to `host` and `port`, so that the lockout limit has counted their denials. */
  queueLogin<T>(host: string, port: number, logIn: () => Promise<T>): Promise<T> {
    const key = `${host.toLowerCase()} ${port}`;
    const login = (this.loginQueues.get(key) ?? Promise.resolve()).then(logIn, logIn);
    this.loginQueues.set(key, login);
    return login;
  }

  async waitUntilClosed(): Promise<void> {
    await raceWithAbort<unknown>(Promise.allSettled(this.connections), AbortSignal.timeout(CLEANUP_TIMEOUT_MS), null);
  }

  private createEntry(startHop: (signal: AbortSignal) => StartedHop): PoolEntry {
    const abortController = new AbortController();
    const signal = AbortSignal.any([abortController.signal, this.signal]);
    setMaxListeners(0, signal);
    const startedHop = startHop(signal);
    const expiresAt = this.isRepeated ? Date.now() + MAX_REUSE_MS : Infinity;
    const entry = { startedHop, abortController, expiresAt, userCount: 0 };
    this.connections.add(startedHop.connection);
    void Promise.allSettled([startedHop.tunnel, startedHop.connection]).then(([tunnel]) => {
      this.connections.delete(startedHop.connection);
      if (this.isRepeated && (tunnel.status === 'rejected' || !tunnel.value)) entry.expiresAt = 0;
    });
    return entry;
  }
}
