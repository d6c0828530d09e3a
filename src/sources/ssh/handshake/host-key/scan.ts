import { createECDH, randomBytes } from 'node:crypto';
import type { Duplex } from 'node:stream';
import { encodeWireStrings, readBlobKeyType, WireReader } from '../../../../parsers/ssh-keys/wire.ts';
import type { SshAlgorithms } from '../../client.ts';
import type { StagedAttempt } from '../../staged-attempt.ts';
import { watchBanner } from '../banner.ts';

const MESSAGE_KEXINIT = 20;
const MESSAGE_ECDH_INIT = 30;
const MESSAGE_ECDH_REPLY = 31;
const REPLY_TIMEOUT_MS = 8000;
const MAX_RESPONSE_BYTES = 64 * 1024;
/** The client's public value for each supported key exchange. Any 32 bytes are a valid X25519 value. */
const PUBLIC_VALUES = new Map<string, () => Buffer>([
  ['curve25519-sha256', () => randomBytes(32)],
  ['curve25519-sha256@libssh.org', () => randomBytes(32)],
  ['ecdh-sha2-nistp256', () => createECDH('prime256v1').generateKeys()],
  ['ecdh-sha2-nistp384', () => createECDH('secp384r1').generateKeys()],
  ['ecdh-sha2-nistp521', () => createECDH('secp521r1').generateKeys()],
]);

/** Encodes an unencrypted packet of RFC 4253: 4 or more bytes of padding, to a multiple of 8. */
function encodePacket(message: number, ...fields: Buffer[]): Buffer {
  const payload = Buffer.concat([Buffer.of(message), ...fields]);
  const padding = 11 - (payload.length % 8);
  return encodeWireStrings(Buffer.concat([Buffer.of(padding), payload, Buffer.alloc(padding)]));
}

/** Returns the host key in the ECDH reply among `packets`, or `undefined` while that reply is incomplete. */
function findHostKey(packets: Buffer, type: string): Buffer | undefined {
  try {
    for (const reader = new WireReader(packets); ;) {
      const packet = new WireReader(reader.readString());
      const [_paddingLength, message] = packet.readBytes(2);
      if (message !== MESSAGE_ECDH_REPLY) continue;
      const blob = packet.readString();
      return readBlobKeyType(blob) === type ? blob : undefined;
    }
  } catch {
    return undefined;
  }
}

/**
 * Fetches the server's host key of a `type` that ssh2 does not support, such as ML-DSA. The signature is not verified,
 * so the result predicts ssh's known_hosts lookup and must not authenticate the host. Rejects if `attempt` ends first.
 */
export async function scanHostKey(
  attempt: StagedAttempt,
  stream: Duplex,
  serverAlgorithms: SshAlgorithms,
  type: string,
): Promise<Buffer | undefined> {
  const [kex, createPublicValue] = PUBLIC_VALUES.entries().find(([name]) => serverAlgorithms.kex.includes(name)) ?? [];
  if (!kex || !createPublicValue) return undefined;
  const [ciphers, macs] = [serverAlgorithms.cipher.join(), serverAlgorithms.mac.join()];
  const proposal = encodeWireStrings(kex, type, ciphers, ciphers, macs, macs, 'none', 'none', '', '');
  const { promise, resolve } = Promise.withResolvers<Buffer | undefined>();
  let receivedBytes = Buffer.alloc(0);
  const onData = (chunk: Buffer): void => {
    receivedBytes = Buffer.concat([receivedBytes, chunk]);
    const blob = findHostKey(receivedBytes, type);
    if (blob || receivedBytes.length > MAX_RESPONSE_BYTES) resolve(blob);
  };
  watchBanner(attempt, stream, (rest) => {
    attempt.enterStage('key-exchange', REPLY_TIMEOUT_MS);
    stream.on('data', onData).on('end', () => resolve(undefined));
    onData(rest);
    stream.write(encodePacket(MESSAGE_KEXINIT, randomBytes(16), proposal, Buffer.alloc(5)));
    stream.write(encodePacket(MESSAGE_ECDH_INIT, encodeWireStrings(createPublicValue())));
  });
  stream.on('error', () => resolve(undefined)).write('SSH-2.0-sshwhy\r\n');
  return attempt.waitFor(promise);
}
