import type { Client } from 'ssh2';
import { encodeWireStrings, readBlobKeyType } from '../../../parsers/ssh-keys/wire.ts';
import type { SshAlgorithms } from '../client.ts';
import { pingServer, runRemoteCommand } from '../remote-command.ts';
import type { StagedAttempt } from '../staged-attempt.ts';
import type { SshSession } from './session.ts';

const MESSAGE_IGNORE = 2;
/** sshd responds to a global request without starting a shell; this allows for packet loss. */
const RESPONSE_TIMEOUT_MS = 4000;
/** A shorter wait is inconclusive, because the response may need a TCP retransmission. */
const MIN_RESPONSE_WAIT_MS = 2000;
/** sshd does not respond until PAM has opened the session, and pam_systemd times out after 25 s. */
export const SESSION_TIMEOUT_MS = 30_000;
/** The shell has already responded once. */
const ECHO_TIMEOUT_MS = 3000;
/** Includes the length and type fields. Other signatures are about as long as their keys. */
const ED25519_SIGNATURE_BYTES = 87;
/**
 * The bytes that each side sends in the post-quantum key exchanges, which ssh2 does not support. The reply includes a
 * signature.
 */
const POST_QUANTUM_KEX_SIZES: [RegExp, { sentBytes: number; receivedBytes: number }][] = [
  [/^sntrup761/, { sentBytes: 1190, receivedBytes: 1071 + 134 }],
  [/^mlkem768/, { sentBytes: 1216, receivedBytes: 1120 + 134 }],
];

/** ssh2 has no public API for sending a custom message. */
interface Ssh2Internals {
  /** Called in order, one per response. */
  _callbacks: (() => void)[];
  _protocol: {
    openssh_hostKeysProve(keys: { getPublicSSH(): Buffer }[]): void;
    _cipher: { encrypt(packet: Buffer): void };
    _packetRW: { write: { allocStart: number; alloc(size: number): Buffer; finalize(packet: Buffer): Buffer } };
  };
}

/** Returns the size of the post-quantum key exchange that `client` would negotiate with `server`, if any. */
function findPostQuantumKexSize(
  client: SshAlgorithms,
  server?: SshAlgorithms,
): { sentBytes: number; receivedBytes: number } | undefined {
  const selectedKex = client.kex.find((name) => server?.kex.includes(name)) ?? '';
  return POST_QUANTUM_KEX_SIZES.find(([name]) => name.test(selectedKex))?.[1];
}

/**
 * Sends an SSH_MSG_IGNORE as large as the largest handshake message of the user's client. ssh2's own messages are
 * smaller, and would not detect a path that drops large packets. Call it only as a key exchange completes.
 */
export function sendLargePacket(
  clientAlgorithms: SshAlgorithms,
  server: SshAlgorithms | undefined,
  client: Client,
): void {
  const { kex, hostKey, cipher, mac } = clientAlgorithms;
  const kexInitBytes = [kex, hostKey, cipher, cipher, mac, mac].join().length;
  const padding = Buffer.alloc(
    Math.max(kexInitBytes, findPostQuantumKexSize(clientAlgorithms, server)?.sentBytes ?? 0),
  );
  const payload = Buffer.concat([Buffer.of(MESSAGE_IGNORE), encodeWireStrings(padding)]);
  const { _cipher: encryption, _packetRW: packets } = (client as unknown as Ssh2Internals)._protocol;
  const packet = packets.write.alloc(payload.length);
  packet.set(payload, packets.write.allocStart);
  encryption.encrypt(packets.write.finalize(packet));
}

function isOpenSsh({ record }: StagedAttempt): boolean {
  return /^SSH-[\d.]+-OpenSSH/.test(record.serverVersion ?? '');
}

/**
 * Requests about `byteCount` bytes in one message: sshd signs for each listed host key, as it does for
 * `UpdateHostKeys`.
 */
function requestHostKeyProofs({ client, hostKey: { blob } }: SshSession, byteCount: number): Promise<void> {
  const signatureCount = Math.ceil(
    byteCount / (readBlobKeyType(blob) === 'ssh-ed25519' ? ED25519_SIGNATURE_BYTES : blob.length),
  );
  const { _callbacks: callbacks, _protocol: protocol } = client as unknown as Ssh2Internals;
  return new Promise((resolve) => {
    callbacks.push(() => resolve());
    protocol.openssh_hostKeysProve(Array(signatureCount).fill({ getPublicSSH: () => blob }));
  });
}

/** Waits for `response`. A timeout is attributed to the key exchange, where the user's client would stall. */
async function expectResponse(attempt: StagedAttempt, response: Promise<unknown>): Promise<void> {
  const onTimeout = (detail: string): void => attempt.end({ stage: 'key-exchange', kind: 'timeout', detail });
  attempt.resetTimeout(RESPONSE_TIMEOUT_MS, onTimeout, MIN_RESPONSE_WAIT_MS);
  await attempt.waitFor(response);
}

/**
 * Makes the server send a message as large as its post-quantum key exchange reply, and ends `attempt` if it is lost.
 * Call it only after a command has run.
 */
export async function requestLargeResponse(
  attempt: StagedAttempt,
  session: SshSession,
  clientAlgorithms: SshAlgorithms,
): Promise<void> {
  const byteCount = findPostQuantumKexSize(clientAlgorithms, attempt.record.negotiation?.offers)?.receivedBytes;
  if (!byteCount) return;
  if (isOpenSsh(attempt)) return expectResponse(attempt, requestHostKeyProofs(session, byteCount));
  attempt.resetTimeout(Number.POSITIVE_INFINITY, () => attempt.end('abandoned'));
  const { stopReason } = await runRemoteCommand(attempt, session.client, `echo ${'.'.repeat(byteCount)}`, {
    timeoutMs: ECHO_TIMEOUT_MS,
  });
  // TCP delays all data after a lost packet, so a ping distinguishes packet loss from a slow shell.
  if (stopReason === 'timeout') await expectResponse(attempt, pingServer(session.client));
}

/**
 * Waits until a jump host responds, so that its slow start or packet loss is not attributed to the next hop. Runs no
 * command.
 */
export async function waitForJumpHost(
  attempt: StagedAttempt,
  session: SshSession,
  clientAlgorithms: SshAlgorithms,
): Promise<void> {
  if (!isOpenSsh(attempt)) return;
  attempt.resetTimeout(SESSION_TIMEOUT_MS, () => attempt.end('abandoned'));
  await attempt.waitFor(pingServer(session.client));
  await requestLargeResponse(attempt, session, clientAlgorithms);
}
