import { Duplex } from 'node:stream';
import type { AuthHandlerMiddleware, Client } from 'ssh2';
import type { FailureKind } from '../../../model/probe.ts';
import { computeBlobFingerprint } from '../../../parsers/ssh-keys/fingerprint.ts';
import { isCertificate, readBlobKeyType } from '../../../parsers/ssh-keys/wire.ts';
import type { ClientSettings, SshAlgorithms } from '../client.ts';
import { getAlgorithmKeyType, preferKeyTypes } from '../config/algorithms.ts';
import { TOO_MANY_AUTH_FAILURES } from '../lockout/denials.ts';
import type { StagedAttempt } from '../staged-attempt.ts';
import { watchBanner } from './banner.ts';
import { type KnownHost, listKnownKeyTypes, readKnownHost } from './host-key/known-hosts.ts';
import { parseHostKeyReference } from './host-key/pin.ts';
import {
  filterSupportedAlgorithms,
  getClientAlgorithms,
  limitDhGroupSize,
  negotiateAlgorithms,
  toSsh2Algorithms,
  watchServerKexInit,
} from './negotiation.ts';
import { sendLargePacket } from './packet-size.ts';

/** Allows two round trips, the key computation and some packet loss. */
const KEY_EXCHANGE_TIMEOUT_MS = 8000;
/** Go's limit on each line up to the version line. Before golang/crypto 0.56 it applied to their total. */
const MAX_GO_LINE_BYTES = 255;
/** Enough for a legal notice and whatever PAM adds to it. */
const MAX_LOGIN_BANNER_LENGTH = 4096;
/** Disconnect reasons of RFC 4253. */
const KEY_EXCHANGE_FAILED = 3;
const NO_MORE_AUTH_METHODS = 14;

export type Ssh2 = typeof import('ssh2');
type SendRequest = Parameters<AuthHandlerMiddleware>[2];

/** An encrypted connection, before login. */
export interface SshSession {
  ssh2: Ssh2;
  client: Client;
  /** `commonAlgorithms` lists the host key algorithms that both the user's client and the server support. */
  hostKey: { blob: Buffer; commonAlgorithms: string[]; knownHost?: KnownHost };
  /** The pin selected a different key type from the one that ssh would look up in known_hosts. */
  isKeyTypeChangedByPin: boolean;
  /** The type of host key that ssh would look up in known_hosts, if ssh2 does not support it. */
  unsupportedKeyType?: string;
  /**
   * Resolves, once the server is ready, with a function that sends the first authentication request. `onRejected` sends
   * the later ones.
   */
  waitForAuthStart(onRejected: AuthHandlerMiddleware): Promise<SendRequest>;
}

interface ClientError extends Error {
  level?: string;
  code?: number | string;
}

export async function loadSsh2(): Promise<Ssh2> {
  return (await import('ssh2')).default;
}

/** Runs the banner and key exchange stages. From then on, a broken connection ends `attempt` in its current stage. */
export async function openSshSession(
  attempt: StagedAttempt,
  stream: Duplex,
  ssh2Promise: Promise<Ssh2>,
  settings?: ClientSettings,
  pinnedKey?: string,
): Promise<SshSession> {
  let serverAlgorithms: SshAlgorithms | undefined;
  let offeredAlgorithms: SshAlgorithms | undefined;
  let oversizedGreetingBytes: number | undefined;
  // Some servers send their KEXINIT before ssh2 has loaded.
  const negotiateIfReady = (): void => {
    if (serverAlgorithms && offeredAlgorithms)
      negotiateAlgorithms(attempt, serverAlgorithms, offeredAlgorithms, settings, oversizedGreetingBytes);
  };
  watchBanner(attempt, stream, (rest, greeting) => {
    attempt.enterStage('key-exchange', KEY_EXCHANGE_TIMEOUT_MS);
    if (greeting.length > MAX_GO_LINE_BYTES) oversizedGreetingBytes = greeting.length;
    if (settings?.name === 'terraform' && greeting.split('\n').some((line) => line.length >= MAX_GO_LINE_BYTES)) {
      attempt.fail(
        'protocol',
        `a line of the server's greeting is longer than the ${MAX_GO_LINE_BYTES} bytes that Terraform reads`,
      );
    }
    watchServerKexInit(stream, rest, (kexInitAlgorithms) => {
      serverAlgorithms = kexInitAlgorithms;
      negotiateIfReady();
    });
  });
  const sock = createRelaySocket(attempt, stream);
  const algorithms = getClientAlgorithms(settings);
  const knownHost = settings?.name === 'openssh' ? readKnownHost(settings) : undefined;
  const [ssh2, supportedAlgorithms] = await attempt.waitFor(
    Promise.all([ssh2Promise, filterSupportedAlgorithms(algorithms)]),
  );
  const knownTypes = knownHost && !settings?.hasFixedHostKeyOrder ? listKnownKeyTypes(knownHost) : [];
  offeredAlgorithms = knownHost
    ? preferExpectedKeyTypes(supportedAlgorithms, knownTypes, pinnedKey)
    : supportedAlgorithms;
  negotiateIfReady();
  attempt.signal.throwIfAborted();
  const client = new ssh2.Client();
  attempt.onEnd(() => client.end());

  recordMessages(attempt, client);

  const { promise: authStartPromise, resolve: onAuthStart } = Promise.withResolvers<SendRequest>();
  let authHandler: AuthHandlerMiddleware = (_methods, _partial, next) => onAuthStart(next);
  let hostKey: Buffer;
  const handshakePromise = new Promise<Buffer>((resolve) => {
    client.once('handshake', () => {
      // The server has now proved that it has the private key.
      const type = readBlobKeyType(hostKey);
      const publicKey = `${type} ${hostKey.toString('base64')}`;
      attempt.record.hostKey = { type, fingerprint: computeBlobFingerprint(hostKey), publicKey };
      sendLargePacket(algorithms, serverAlgorithms, client);
      resolve(hostKey);
    });
  });
  client.connect({
    sock,
    // Each login request names its own user, who may not be known yet.
    username: '',
    readyTimeout: 0,
    algorithms: toSsh2Algorithms(offeredAlgorithms),
    hostVerifier: (key: Buffer): boolean => {
      // The first key is verified before login, and a rekey must present the same key.
      hostKey ??= Buffer.from(key);
      return hostKey.equals(key);
    },
    authHandler: (...args: Parameters<AuthHandlerMiddleware>) => authHandler(...args),
  });
  limitDhGroupSize(client);
  const blob = await attempt.waitFor(handshakePromise);
  // The server's next response confirms that the large packet arrived.
  await attempt.waitFor(authStartPromise);
  const unpinnedAlgorithms =
    knownHost?.entries.length || knownHost?.portlessEntries.length
      ? preferExpectedKeyTypes(algorithms, knownTypes).hostKey
      : [];
  const openSshAlgorithm = unpinnedAlgorithms.find(
    (name) => !isCertificate(name) && serverAlgorithms?.hostKey.includes(name),
  );
  const isUnsupported = openSshAlgorithm !== undefined && !supportedAlgorithms.hostKey.includes(openSshAlgorithm);
  const commonAlgorithms = algorithms.hostKey.filter((name) => serverAlgorithms?.hostKey.includes(name));
  return {
    ssh2,
    client,
    hostKey: { blob, commonAlgorithms, knownHost },
    unsupportedKeyType: isUnsupported ? openSshAlgorithm : undefined,
    isKeyTypeChangedByPin:
      openSshAlgorithm !== undefined &&
      !isUnsupported &&
      getAlgorithmKeyType(openSshAlgorithm) !== readBlobKeyType(blob),
    waitForAuthStart(onRejected: AuthHandlerMiddleware): Promise<SendRequest> {
      return authStartPromise.finally(() => {
        authHandler = onRejected;
      });
    },
  };
}

function recordMessages(attempt: StagedAttempt, client: Client): void {
  client.on('error', (error: ClientError) => {
    // A signing failure affects one key only; the login continues with the next.
    if (error.level === 'agent') return;
    // This fixed sshd message is matched again later, so it must not be masked.
    attempt.fail(
      classifyClientError(error),
      TOO_MANY_AUTH_FAILURES.exec(error.message)?.[0] ?? attempt.redactOutput(error.message),
    );
  });
  client.on('banner', (text) => {
    // The end is kept, since PAM's reason for a rejection comes last.
    attempt.record.loginBanner = attempt
      .redactOutput(`${attempt.record.loginBanner ?? ''}${text}`)
      .slice(-MAX_LOGIN_BANNER_LENGTH);
  });
}

/** Prefers the pinned and known key types, as OpenSSH does. Go's client does not reorder, even with a pinned key. */
function preferExpectedKeyTypes(algorithms: SshAlgorithms, knownTypes: string[], pinnedKey = ''): SshAlgorithms {
  const pinnedType = parseHostKeyReference(pinnedKey)?.type;
  return preferKeyTypes(preferKeyTypes(algorithms, knownTypes), pinnedType ? [pinnedType] : []);
}

/**
 * Creates a socket that buffers the server's data until ssh2 has loaded. Errors of `stream` go to `attempt`, not to
 * ssh2.
 */
function createRelaySocket(attempt: StagedAttempt, stream: Duplex): Duplex {
  const onClosed = (): void => attempt.fail('closed', 'the server closed the connection');
  const sock = new Duplex({
    read: () => void stream.resume(),
    write(chunk: Buffer, _encoding, done): void {
      if (stream.writable) stream.write(chunk);
      done();
    },
    final: onClosed,
  });
  stream.on('data', (chunk: Buffer) => {
    if (!sock.push(chunk)) stream.pause();
  });
  stream.on('error', (error) => attempt.fail('closed', error.message));
  stream.on('end', onClosed).on('close', onClosed);
  attempt.onEnd(() => sock.destroy());
  return sock;
}

function classifyClientError({ code, message }: ClientError): FailureKind {
  if (code === NO_MORE_AUTH_METHODS || TOO_MANY_AUTH_FAILURES.test(message)) return 'denied';
  return typeof code === 'number' && code !== KEY_EXCHANGE_FAILED ? 'closed' : 'protocol';
}
