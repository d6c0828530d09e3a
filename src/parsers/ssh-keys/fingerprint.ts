import { createMissingFact, type Fact } from '../../model/fact.ts';
import { encodeWireStrings, isCertificate, WireReader } from './wire.ts';

/** Key types whose blob has two or more fields after the name. Any other type, known or not, may have one. */
const MULTI_FIELD_TYPE = /^(ssh-rsa|ssh-dss|ecdsa-|sk-)/;

/** Computes the `SHA256:…` fingerprint of `blob`, as `ssh-keygen -l` prints it. */
export function computeBlobFingerprint(blob: Buffer): string {
  // Loaded lazily: node:crypto takes milliseconds to load, and most user data contains no key.
  const { createHash } = process.getBuiltinModule('node:crypto');
  return formatSha256Fingerprint(createHash('sha256').update(blob).digest());
}

export function formatSha256Fingerprint(sha256: Buffer): string {
  return `SHA256:${sha256.toString('base64').replace(/=+$/, '')}`;
}

/** Extracts the key blob from a `.pub` or authorized_keys line, skipping any leading options. */
export function parsePublicKeyBlob(openSshLine: string): Buffer | undefined {
  const words = openSshLine.trim().split(/\s+/);
  for (const [index, type] of words.entries()) {
    const blob = Buffer.from(words[index + 1] ?? '', 'base64');
    if (isCompleteKey(type, blob)) return blob;
  }
  return undefined;
}

/**
 * Returns the first key or certificate in `text` that OpenSSH would load. OpenSSH rejects options, a BOM and extra
 * characters.
 */
export function parseStrictPublicKeyBlob(text: string): Buffer | undefined {
  for (const line of text.split('\n')) {
    const [, type = '', base64 = ''] = /^[ \t]*([\w@.-]+)[ \t]+([A-Za-z\d+/]+={0,2})\r*(?![^ \t])/.exec(line) ?? [];
    const blob = Buffer.from(base64, 'base64');
    if (isCompleteKey(type, blob)) return blob;
    // Validation of the rest of a certificate is left to ssh.
    if (isCertificate(type) && blob.indexOf(encodeWireStrings(type)) === 0) return blob;
  }
  return undefined;
}

/** Checks that `blob` is a complete key of `type`, so that a truncated line is not mistaken for a different key. */
function isCompleteKey(type: string, blob: Buffer): boolean {
  const reader = new WireReader(blob);
  try {
    if (reader.readString().toString() !== type) return false;
    let fieldCount = 0;
    for (; !reader.isAtEnd; fieldCount++) reader.readString();
    return fieldCount >= (MULTI_FIELD_TYPE.test(type) ? 2 : 1);
  } catch {
    return false;
  }
}

export function computePublicKeyFingerprint(openSshLine: string): Fact<string> {
  const blob = parsePublicKeyBlob(openSshLine);
  return blob ? computeBlobFingerprint(blob) : createMissingFact('the public key is not in OpenSSH format');
}

/** Lists the fingerprints of the keys in `text`, the content of an authorized_keys file. */
export function listKeyFingerprints(text: string): string[] {
  return text.split('\n').flatMap((line) => {
    const blob = line.trimStart().startsWith('#') ? undefined : parsePublicKeyBlob(line);
    return blob ? [computeBlobFingerprint(blob)] : [];
  });
}
