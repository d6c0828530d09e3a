import { createPrivateKey } from 'node:crypto';
import type { KeyProblem } from '../../model/probe.ts';
import { parsePublicKeyBlob } from './fingerprint.ts';
import { checkKeyTypeSupport, type KeyMaterial, toKeyMaterial } from './material.ts';
import { readBlobKeyType, WireReader } from './wire.ts';

export const OPENSSH_HEADER = '-----BEGIN OPENSSH PRIVATE KEY-----';
export const OPENSSH_FOOTER = '-----END OPENSSH PRIVATE KEY-----';
const OPENSSH_MAGIC = 'openssh-key-v1\0';
const ENCRYPTED: KeyProblem = { kind: 'encrypted', detail: 'it has a passphrase and is not in the agent' };
const WRONG_PASSPHRASE: KeyProblem = { kind: 'wrong-passphrase', detail: 'the passphrase is incorrect' };
const CORRUPT_KEY_DETAIL = 'the key is corrupt or truncated';

export function hasPrivateKeyHeader(text: string): boolean {
  return /-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----/.test(text);
}

export function isEncryptedPem(text: string): boolean {
  return /BEGIN ENCRYPTED|Proc-Type: 4,ENCRYPTED/.test(text);
}

/**
 * Reverses the changes that editors and secret stores make to `fileText`, so that even a key that its client rejects
 * has a fingerprint.
 */
function repairKeyText(fileText: string): string {
  const lines = fileText
    .replace(/[\0\uFFFD]/g, '')
    .replace(/(\\r)?\\n/g, '\n')
    .replace(/-----(BEGIN|END) [A-Z ]{0,20}PRIVATE KEY-----/g, '\n$&\n')
    .split('\n')
    .map((line) => line.trim())
    .filter(Boolean);
  // PEM headers must be followed by an empty line.
  return lines.join('\n').replace(/^DEK-Info:.*$/m, '$&\n');
}

/** Parses as much of the key in `fileText` as possible. Does not check whether an SSH client would accept the file. */
export async function parseKeyFile(fileText: string, passphrase?: string): Promise<KeyMaterial> {
  const text = repairKeyText(fileText);
  if (!hasPrivateKeyHeader(text))
    return { blob: parsePublicKeyBlob(text), ...createMalformedResult('it contains no private key') };
  try {
    if (text.includes(OPENSSH_HEADER)) return await parseOpenSsh(text.slice(text.indexOf(OPENSSH_HEADER)), passphrase);
    if (isEncryptedPem(text) && passphrase === undefined) return { problem: ENCRYPTED };
    return toKeyMaterial(createPrivateKey({ key: text, passphrase }));
  } catch (error) {
    // A missing parser module is an installation error, not a problem with the key.
    if ((error as NodeJS.ErrnoException).code === 'ERR_MODULE_NOT_FOUND') throw error;
    // The parser's message is discarded because it could quote the key.
    return passphrase === undefined ? createMalformedResult(CORRUPT_KEY_DETAIL) : { problem: WRONG_PASSPHRASE };
  }
}

/** Reads the unencrypted fields of an OpenSSH private key. Throws if `bytes` is truncated. */
export function readOpenSshEnvelope(bytes: Buffer): KeyMaterial {
  const reader = new WireReader(bytes);
  if (reader.readBytes(OPENSSH_MAGIC.length).toString() !== OPENSSH_MAGIC)
    return createMalformedResult(CORRUPT_KEY_DETAIL);
  const cipher = reader.readString().toString();
  reader.readString(); // KDF name
  reader.readString(); // KDF options
  reader.readUint32(); // Key count, always 1
  const blob = reader.readString();
  const problem = checkKeyTypeSupport(readBlobKeyType(blob)) ?? (cipher === 'none' ? undefined : ENCRYPTED);
  if (!problem) reader.readString(); // Throws if the private section is truncated.
  return { blob, problem };
}

async function parseOpenSsh(text: string, passphrase?: string): Promise<KeyMaterial> {
  const [body = ''] = text.slice(OPENSSH_HEADER.length).split('-----');
  const { blob, problem } = readOpenSshEnvelope(Buffer.from(body, 'base64'));
  if (problem && (problem !== ENCRYPTED || passphrase === undefined)) return { blob, problem };

  // The parser alone loads faster than all of ssh2, which a run without a probe never needs.
  const { default: keyParser } = await import('ssh2/lib/protocol/keyParser.js');
  const parsedKey = keyParser.parseKey(`${OPENSSH_HEADER}${body}${OPENSSH_FOOTER}`, passphrase);
  if (!(parsedKey instanceof Error)) return toKeyMaterial(createPrivateKey(parsedKey.getPrivatePEM()));
  if (!problem) return { blob, ...createMalformedResult(CORRUPT_KEY_DETAIL) };
  if (/bad passphrase|unable to authenticate/i.test(parsedKey.message)) return { blob, problem: WRONG_PASSPHRASE };
  return { blob, problem: { kind: 'unsupported', detail: 'sshwhy cannot decrypt it' } };
}

function createMalformedResult(detail: string): KeyMaterial {
  return { problem: { kind: 'malformed', detail } };
}
