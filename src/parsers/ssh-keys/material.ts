import { createHash, createPublicKey, type KeyObject, sign } from 'node:crypto';
import type { KeyProblem } from '../../model/probe.ts';
import { encodeWireStrings, readBlobKeyType, WireReader } from './wire.ts';

/** Signs `data`. `hash` is the negotiated digest for an RSA key; other key types have a fixed digest. */
export type SignFunction = (data: Buffer, hash: string | undefined, signal: AbortSignal) => Promise<Buffer>;

/** The parts of a key that could be parsed. Must never be stored in evidence. */
export interface KeyMaterial {
  blob?: Buffer;
  privateKey?: KeyObject;
  sign?: SignFunction;
  problem?: KeyProblem;
}

const DIGESTS = new Map<string, string | null>([
  ['ssh-rsa', 'sha1'],
  ['ssh-ed25519', null],
  ['ecdsa-sha2-nistp256', 'sha256'],
  ['ecdsa-sha2-nistp384', 'sha384'],
  ['ecdsa-sha2-nistp521', 'sha512'],
]);
const UNCOMPRESSED_POINT = Buffer.of(4);

/**
 * Returns a problem if the probe does not support `type`: hardware keys, certificates and DSA. OpenSSH may still use
 * them.
 */
export function checkKeyTypeSupport(type: string): KeyProblem | undefined {
  return DIGESTS.has(type) ? undefined : { kind: 'unsupported', detail: `sshwhy cannot log in with ${type} keys` };
}

export function toKeyMaterial(privateKey: KeyObject): KeyMaterial {
  const blob = encodePublicBlob(privateKey);
  if (!blob) return { problem: checkKeyTypeSupport(String(privateKey.asymmetricKeyType)) };
  const digest = DIGESTS.get(readBlobKeyType(blob));
  return { blob, privateKey, sign: async (data, hash) => sign(hash ?? digest, data, privateKey) };
}

function encodePublicBlob(key: KeyObject): Buffer | undefined {
  if (!['rsa', 'ed25519', 'ec'].includes(String(key.asymmetricKeyType))) return undefined;
  const { kty, crv, e, n, x, y } = key.export({ format: 'jwk' });
  if (kty === 'RSA')
    return encodeWireStrings('ssh-rsa', toPositiveMpint(decodeJwkField(e)), toPositiveMpint(decodeJwkField(n)));
  if (crv === 'Ed25519') return encodeWireStrings('ssh-ed25519', decodeJwkField(x));
  if (!crv?.startsWith('P-')) return undefined;
  const curve = crv.replace('P-', 'nistp');
  return encodeWireStrings(
    `ecdsa-sha2-${curve}`,
    curve,
    Buffer.concat([UNCOMPRESSED_POINT, decodeJwkField(x), decodeJwkField(y)]),
  );
}

function decodeJwkField(field: string | undefined): Buffer {
  return Buffer.from(field ?? '', 'base64url');
}

/** Encodes `integer` as a positive mpint. SSH integers are signed, so a set high bit requires a leading zero byte. */
function toPositiveMpint(integer: Buffer): Buffer {
  return integer.readInt8() < 0 ? Buffer.concat([Buffer.of(0), integer]) : integer;
}

/**
 * Computes the fingerprints that EC2 may report for a key. For RSA, EC2 hashes the private key if it created the key
 * pair, and the public key if it was imported.
 */
export function computeAwsFingerprints({ blob, privateKey }: KeyMaterial): string[] {
  if (!blob) return [];
  const reader = new WireReader(blob);
  const type = reader.readString().toString();
  if (type === 'ssh-ed25519') return [createHash('sha256').update(blob).digest('base64')];
  const publicKey = type === 'ssh-rsa' && readRsaPublicKey(reader);
  if (!publicKey) return [];
  const importedFingerprint = computeColonHexDigest('md5', publicKey.export({ type: 'spki', format: 'der' }));
  return privateKey
    ? [computeColonHexDigest('sha1', privateKey.export({ type: 'pkcs8', format: 'der' })), importedFingerprint]
    : [importedFingerprint];
}

/** Reads an RSA public key from `reader`. Returns `undefined` for a corrupt key, which cannot match any key pair. */
function readRsaPublicKey(reader: WireReader): KeyObject | undefined {
  try {
    const e = reader.readString().toString('base64url');
    const n = reader.readString().toString('base64url');
    return createPublicKey({ format: 'jwk', key: { kty: 'RSA', e, n } });
  } catch {
    return undefined;
  }
}

function computeColonHexDigest(algorithm: string, data: Buffer): string {
  const hex = createHash(algorithm).update(data).digest('hex');
  return hex.replace(/..(?!$)/g, '$&:');
}
