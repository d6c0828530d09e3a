import { isIP } from 'node:net';
import type { Duplex } from 'node:stream';
import type { Client } from 'ssh2';
import type { FailureKind } from '../../../model/probe.ts';
import { DNS_TIMEOUT_MS, TCP_TIMEOUT_MS, type Transport } from './direct.ts';

/** Channel open failure codes from RFC 4254. */
const ADMINISTRATIVELY_PROHIBITED = 1;
const UNKNOWN_CHANNEL_TYPE = 3;

/** sshd forwards the error text of its C library: glibc, musl or BSD. */
const CONNECT_FAILURES: [RegExp, FailureKind][] = [
  [/refused/i, 'refused'],
  [/timed out/i, 'timeout'],
  [/not known|name resolution|not resolve|no address associated|try again/i, 'not-found'],
  [/prohibited/i, 'denied'],
];

function classifyChannelFailure(message: string, reason?: number): FailureKind {
  if (reason === ADMINISTRATIVELY_PROHIBITED || reason === UNKNOWN_CHANNEL_TYPE) return 'denied';
  return CONNECT_FAILURES.find(([pattern]) => pattern.test(message))?.[1] ?? 'unreachable';
}

/** Creates a transport in which the jump host that `client` is logged in to resolves `host` and connects to it. */
export function createJumpTransport(client: Client, host: string, port: number, networkWaitMs: number = 0): Transport {
  return async (attempt) => {
    // The latency to the jump host also applies to this connection.
    attempt.networkWaitMs = networkWaitMs;
    if (isIP(host)) attempt.record.address = host;
    attempt.enterStage('tcp', TCP_TIMEOUT_MS + (isIP(host) ? 0 : DNS_TIMEOUT_MS));
    const channelPromise = new Promise<Duplex>((resolve, reject) => {
      client.forwardOut('127.0.0.1', 0, host, port, (error, channel) => {
        if (error) return reject(error);
        attempt.onEnd(() => channel.close());
        resolve(channel);
      });
    });
    try {
      return await attempt.waitFor(channelPromise);
    } catch (error) {
      const { message, reason } = error as Error & { reason?: unknown };
      const detail = message.replace('(SSH) Channel open failure: ', '');
      if (typeof reason === 'number') attempt.fail(classifyChannelFailure(detail, reason), detail);
      else attempt.fail('closed', `the jump host closed the connection: ${detail}`);
      throw error;
    }
  };
}
