import type { Duplex } from 'node:stream';
import type { Client, Algorithms as Ssh2Algorithms } from 'ssh2';
import type { AlgorithmKind, Negotiation } from '../../../model/handshake.ts';
import { WireReader } from '../../../parsers/ssh-keys/wire.ts';
import type { ClientSettings, SshAlgorithms } from '../client.ts';
import {
  KEX_EXTENSION_MARKER,
  listUnmatchedAlgorithmKinds,
  OPENSSH_ALGORITHMS,
  TERRAFORM_ALGORITHMS,
} from '../config/algorithms.ts';
import type { StagedAttempt } from '../staged-attempt.ts';

/** RFC 4253's limit on a packet. */
const MAX_PACKET_BYTES = 35_000;
const MESSAGE_KEXINIT = 20;
const COOKIE_BYTES = 16;
/** Node blocks the event loop to test a group exchange prime: under 1 s at this size, about 30 s at 8192 bits. */
const GROUP_BITS = 2048;

function isGroupExchange(name: string): boolean {
  return name.includes('-group-exchange-');
}

export function getClientAlgorithms(settings: ClientSettings | undefined): SshAlgorithms {
  return settings?.algorithms ?? (settings?.name === 'terraform' ? TERRAFORM_ALGORITHMS : OPENSSH_ALGORITHMS);
}

/**
 * Filters `client` to the algorithms that ssh2 supports on this Node version. Keeps their order, but moves the slow
 * group exchanges last.
 */
export async function filterSupportedAlgorithms(client: SshAlgorithms): Promise<SshAlgorithms> {
  const { default: ssh2 } = await import('ssh2/lib/protocol/constants.js');
  const filterSupported = (kind: AlgorithmKind, supported: string[]): string[] =>
    client[kind].filter((name) => supported.includes(name));
  return {
    kex: filterSupported('kex', ssh2.SUPPORTED_KEX).sort(
      (left, right) => Number(isGroupExchange(left)) - Number(isGroupExchange(right)),
    ),
    hostKey: filterSupported('hostKey', ssh2.SUPPORTED_SERVER_HOST_KEY),
    cipher: filterSupported('cipher', ssh2.SUPPORTED_CIPHER),
    mac: filterSupported('mac', ssh2.SUPPORTED_MAC),
  };
}

/**
 * Makes ssh2 request `GROUP_BITS`. It has no option for this and starts each exchange right after storing it, so the
 * store is intercepted.
 */
export function limitDhGroupSize(client: Client): void {
  let exchange: object | undefined;
  Object.defineProperty((client as unknown as { _protocol: object })._protocol, '_kex', {
    get: () => exchange,
    set(next: object): void {
      exchange = Object.assign(next, { _prefBits: GROUP_BITS });
    },
  });
}

/**
 * Converts to ssh2's option format. ssh2 replaces an empty list with its defaults, so the server still sends its
 * KEXINIT.
 */
export function toSsh2Algorithms({ kex, hostKey, cipher, mac }: SshAlgorithms): Ssh2Algorithms {
  return { kex, serverHostKey: hostKey, cipher, hmac: mac } as Ssh2Algorithms;
}

/** Parses the server's KEXINIT from `stream` without consuming data. `initialBytes` arrived with the version line. */
export function watchServerKexInit(
  stream: Duplex,
  initialBytes: Buffer,
  onOffers: (offers: SshAlgorithms) => void,
): void {
  let packet = Buffer.alloc(0);
  const onData = (chunk: Buffer): void => {
    packet = Buffer.concat([packet, chunk]);
    if (packet.length < 4) return;
    const length = packet.readUInt32BE();
    if (length <= MAX_PACKET_BYTES && packet.length < 4 + length) return;
    stream.off('data', onData);
    const offers = parseKexInit(packet);
    if (offers) onOffers(offers);
  };
  // Runs before ssh2's listener, so that a mismatch ends the attempt with sshwhy's diagnosis instead of ssh2's error.
  stream.prependListener('data', onData);
  onData(initialBytes);
}

function parseKexInit(packet: Buffer): SshAlgorithms | undefined {
  try {
    const reader = new WireReader(new WireReader(packet).readString());
    const [_paddingLength, message] = reader.readBytes(2);
    if (message !== MESSAGE_KEXINIT) return undefined;
    reader.readBytes(COOKIE_BYTES);
    const readNameList = (): string[] => reader.readString().toString('latin1').split(',').filter(Boolean);
    // Ciphers and MACs are listed once for each direction.
    const readBidirectionalList = (): string[] => {
      const [toServer, toClient] = [readNameList(), new Set(readNameList())];
      return toServer.filter((name) => toClient.has(name));
    };
    return {
      kex: readNameList().filter((name) => !KEX_EXTENSION_MARKER.test(name)),
      hostKey: readNameList(),
      cipher: readBidirectionalList(),
      mac: readBidirectionalList(),
    };
  } catch {
    // ssh2 reports the malformed packet.
    return undefined;
  }
}

/**
 * Records the negotiation result for each client. Ends `attempt` if the selected client or sshwhy has no match with the
 * server.
 */
export function negotiateAlgorithms(
  attempt: StagedAttempt,
  offers: SshAlgorithms,
  supportedAlgorithms: SshAlgorithms,
  settings?: ClientSettings,
  oversizedGreetingBytes?: number,
): void {
  if (attempt.signal.aborted) return;
  const name = settings?.name ?? 'openssh';
  const openssh = name === 'openssh' ? settings?.algorithms : undefined;
  const unmatched = {
    openssh: listUnmatchedAlgorithmKinds(openssh ?? OPENSSH_ALGORITHMS, offers),
    terraform: listUnmatchedAlgorithmKinds(TERRAFORM_ALGORITHMS, offers),
    sshwhy: listUnmatchedAlgorithmKinds(supportedAlgorithms, offers),
  } satisfies Negotiation['unmatched'];
  attempt.record.negotiation = {
    offers,
    unmatched,
    ...(!openssh && { opensshAssumed: true }),
    ...(oversizedGreetingBytes && { oversizedGreetingBytes }),
  };
  const formatMismatch = (kinds: AlgorithmKind[]): string => `no matching ${kinds.join(', ')} algorithm`;
  if (unmatched[name].length > 0) attempt.fail('no-algorithm', formatMismatch(unmatched[name]));
  else if (unmatched.sshwhy.length > 0) attempt.fail('unsupported', formatMismatch(unmatched.sshwhy));
}
