import { once } from 'node:events';
import { connect, isIP, type Socket } from 'node:net';
import { networkInterfaces } from 'node:os';
import type { Duplex } from 'node:stream';
import { setTimeout as sleep } from 'node:timers/promises';
import type { FailureKind } from '../../../model/probe.ts';
import { resolveHostName } from '../../../util/dns-lookup.ts';
import type { ClientSettings } from '../client.ts';
import type { StagedAttempt } from '../staged-attempt.ts';

/** A resolver queries its second server after 5 s. */
export const DNS_TIMEOUT_MS = 7000;
/** Covers the SYN and its retransmits at 1 s and 3 s. */
export const TCP_TIMEOUT_MS = 5000;
/** Three consecutive SYNs are often lost on a poor network, so parallel connections start after these delays. */
const PARALLEL_CONNECT_DELAYS_MS = [1500, 2000, 2500];
/** The timeout for a predicted block precedes the first retransmit, so a second connection starts after this delay. */
const BLOCKED_CONNECT_DELAY_MS = 250;
/** The delay between connection attempts to successive addresses, as in RFC 8305. */
const NEXT_ADDRESS_DELAY_MS = 250;
/** More would not fit within `TCP_TIMEOUT_MS`. */
const MAX_ADDRESSES = 8;

const TCP_FAILURES: Record<string, FailureKind> = {
  ECONNREFUSED: 'refused',
  ECONNRESET: 'closed',
  ETIMEDOUT: 'timeout',
};

/** Opens a stream to an SSH server, and closes it when `attempt` ends. On failure, it ends `attempt` and throws. */
export type Transport = (attempt: StagedAttempt) => Promise<Duplex>;

interface ConnectOptions {
  host: string;
  port: number;
  localAddress?: string;
}

type BindSettings = Pick<ClientSettings, 'family' | 'bindAddress' | 'bindInterface'>;

/**
 * Resolves the local addresses that `BindAddress` or `BindInterface` allows, with the setting's text for error
 * messages.
 */
async function resolveBindAddresses({
  bindAddress,
  bindInterface,
}: BindSettings): Promise<{ setting: string; localAddresses: string[] } | undefined> {
  if (bindAddress) {
    const bindEntries = isIP(bindAddress)
      ? [{ address: bindAddress }]
      : await resolveHostName(bindAddress).catch(() => []);
    return { setting: `BindAddress ${bindAddress}`, localAddresses: bindEntries.map(({ address }) => address) };
  }
  if (!bindInterface) return undefined;
  // An address with a scope is link-local.
  const bindEntries = networkInterfaces()[bindInterface]?.filter(({ scopeid }) => !scopeid) ?? [];
  return { setting: `BindInterface ${bindInterface}`, localAddresses: bindEntries.map(({ address }) => address) };
}

/** `blocked` resolves if the network model predicts a block. */
export function createDirectTransport(
  host: string,
  port: number,
  bindSettings: BindSettings = {},
  blocked?: Promise<unknown>,
): Transport {
  const { family } = bindSettings;
  return async (attempt) => {
    const resolvedAddresses = isIP(host) ? [host] : await resolveAddresses(attempt, host);
    const addresses = resolvedAddresses
      .filter((address) => !family || isIP(address) === family)
      .slice(0, MAX_ADDRESSES);
    if (addresses.length === 0) {
      attempt.fail('not-found', `it has no IPv${family} address, and AddressFamily in ssh_config allows no other`);
      attempt.signal.throwIfAborted();
    }
    attempt.record.address = addresses[0];
    attempt.enterStage('tcp', TCP_TIMEOUT_MS);
    const binding = await attempt.waitFor(resolveBindAddresses(bindSettings));
    const candidates = addresses
      .map((address) => ({
        host: address,
        port,
        localAddress: binding?.localAddresses.find((localAddress) => isIP(localAddress) === isIP(address)),
      }))
      .filter(({ localAddress }) => !binding || localAddress);
    if (candidates.length === 0) {
      attempt.fail('unreachable', `${binding?.setting} in ssh_config gives no address from which to reach it`);
      attempt.signal.throwIfAborted();
    }
    try {
      return await attempt.waitFor(connectToFirst(attempt, candidates, blocked));
    } catch (error) {
      if (error instanceof AggregateError) {
        const { code = '', syscall, message }: NodeJS.ErrnoException = error.errors[0];
        const detail = syscall === 'bind' ? `${binding?.setting} in ssh_config cannot be used: ${code}` : message;
        attempt.fail(TCP_FAILURES[code] ?? 'unreachable', detail);
      }
      throw error;
    }
  };
}

async function resolveAddresses(attempt: StagedAttempt, host: string): Promise<string[]> {
  attempt.enterStage('dns', DNS_TIMEOUT_MS);
  try {
    const resolvedAddresses = await attempt.waitFor(resolveHostName(host));
    // IPv4 first: many callers have no IPv6 route, and the first address's failure is the one reported.
    return resolvedAddresses.toSorted((left, right) => left.family - right.family).map(({ address }) => address);
  } catch (error) {
    const { code, message } = error as NodeJS.ErrnoException;
    attempt.fail(code === 'EAI_AGAIN' ? 'timeout' : 'not-found', message);
    throw error;
  }
}

/**
 * Races connections to `candidates`. Node's `autoSelectFamily` cancels a slow attempt when it starts the next, which
 * would fail for a distant host.
 */
async function connectToFirst(
  attempt: StagedAttempt,
  candidates: ConnectOptions[],
  blocked: Promise<unknown> | undefined,
): Promise<Socket> {
  const raceController = new AbortController();
  const sockets: Socket[] = [];
  const closeOtherSockets = (winner?: Socket): void => {
    raceController.abort();
    for (const socket of sockets) if (socket !== winner) socket.destroy();
  };
  attempt.onEnd(closeOtherSockets);
  const connectAfterDelay = async (
    candidate: ConnectOptions,
    delayMs: number,
    addressSettled: AbortSignal,
    precondition?: Promise<unknown>,
  ): Promise<Socket> => {
    if (delayMs > 0) await sleep(delayMs, undefined, { signal: raceController.signal });
    if (precondition) await precondition;
    raceController.signal.throwIfAborted();
    addressSettled.throwIfAborted();
    const socket = connect({ ...candidate, noDelay: true });
    sockets.push(socket);
    // The socket is bound on the tick after `connect`.
    setImmediate(() => {
      if (delayMs === 0) attempt.record.localPort = socket.localPort;
    });
    await once(socket, 'connect');
    Object.assign(attempt.record, { address: candidate.host, localPort: socket.localPort });
    closeOtherSockets(socket);
    return socket;
  };
  return Promise.any(
    candidates.map((candidate, index) => {
      const addressSettled = new AbortController();
      const connectAttempts = [0, ...PARALLEL_CONNECT_DELAYS_MS].map((ms) =>
        connectAfterDelay(candidate, index * NEXT_ADDRESS_DELAY_MS + ms, addressSettled.signal),
      );
      if (blocked && index === 0) {
        // The caller reports a rejection, which must not end the race.
        const precondition = new Promise((resolve) => blocked.then(resolve, () => undefined));
        connectAttempts.push(
          connectAfterDelay(candidate, BLOCKED_CONNECT_DELAY_MS, addressSettled.signal, precondition),
        );
      }
      return Promise.race(connectAttempts).finally(() => addressSettled.abort());
    }),
  );
}
