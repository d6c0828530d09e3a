import { createPrivateKey } from 'node:crypto';
import type { PrivateKeyIssue } from '../../model/login.ts';
import { parsePublicKeyBlob } from './fingerprint.ts';
import { toKeyMaterial } from './material.ts';
import { hasPrivateKeyHeader, readOpenSshEnvelope } from './parse.ts';
import { readBlobKeyType } from './wire.ts';

/** The public key blob, if available, or the reason that Terraform rejects the key. */
export interface PrivateKeyParseResult {
  blob?: Buffer;
  issue?: PrivateKeyIssue;
}

/** Mirrors Go's encoding/pem: each marker must fill its line, but the lines between them may be indented. */
const PEM_BLOCK =
  /(?:^|\n)-----BEGIN ([^\n]{1,80}?)-----[ \t\r]*\n((?:(?!-----)[^\n]*\n)*)-----END \1-----[ \t\r]*(?:\n|$)/;
const DER_ENCODINGS = new Map<string, 'pkcs1' | 'sec1' | 'pkcs8'>([
  ['RSA PRIVATE KEY', 'pkcs1'],
  ['EC PRIVATE KEY', 'sec1'],
  ['PRIVATE KEY', 'pkcs8'],
]);
/** A path is quoted in the fix, so text that may be a base64 key must never be classified as a path. */
const BASE64_RUN = /[A-Za-z\d+/]{40,}/g;

function isLikelyPath(text: string): boolean {
  const mayBeKey = text.match(BASE64_RUN)?.some((run) => /\d/.test(run) && /[A-Z].*[A-Z].*[A-Z]/.test(run));
  return !mayBeKey && /^[\p{L}\d_~.:@$ /\\-]+$/u.test(text) && /[/\\]|\.\w{2,4}$|^id_/.test(text);
}

function diagnoseMissingPemBlock(text: string): PrivateKeyIssue {
  if (text.startsWith('PuTTY-User-Key-File')) return 'putty';
  if (parsePublicKeyBlob(text) || text.includes('BEGIN SSH2 PUBLIC KEY')) return 'public-key';
  if (!hasPrivateKeyHeader(text)) return isLikelyPath(text) ? 'path' : 'not-a-key';
  if (text.startsWith('\uFEFF')) return 'byte-order-mark';
  if (!text.trim().includes('\n')) return 'one-line';
  return /^[ \t]+-----(BEGIN|END)/m.test(text) ? 'indented' : 'damaged';
}

function parseOpenSshKey(bytes: Buffer): PrivateKeyParseResult {
  const { blob, problem } = readOpenSshEnvelope(bytes);
  if (!problem) return { blob };
  if (problem.kind === 'encrypted') return { issue: 'encrypted' };
  if (!blob) return { issue: 'damaged' };
  return { issue: readBlobKeyType(blob).startsWith('sk-') ? 'hardware' : 'other-block' };
}

/** Parses the `private_key` value `text` as Terraform does, which is stricter than `parseKeyFile`. */
export function parseTerraformPrivateKey(text: string): PrivateKeyParseResult {
  const [, type, body = ''] = PEM_BLOCK.exec(text) ?? [];
  if (type === undefined) return { issue: diagnoseMissingPemBlock(text) };
  if (type === 'ENCRYPTED PRIVATE KEY' || body.includes('4,ENCRYPTED')) return { issue: 'encrypted' };
  if (type.endsWith('PUBLIC KEY')) return { issue: 'public-key' };
  if (type === 'DSA PRIVATE KEY') return {};
  const base64 = body.replace(/^.*:.*$/gm, '').replace(/[ \t\r\n]/g, '');
  if (base64.length % 4 !== 0 || !/^[A-Za-z\d+/]+={0,2}$/.test(base64)) return { issue: 'damaged' };
  const key = Buffer.from(base64, 'base64');
  try {
    if (type === 'OPENSSH PRIVATE KEY') return parseOpenSshKey(key);
    const encoding = DER_ENCODINGS.get(type);
    if (!encoding) return { issue: 'other-block' };
    return { blob: toKeyMaterial(createPrivateKey({ key, format: 'der', type: encoding })).blob };
  } catch {
    return { issue: 'damaged' };
  }
}
