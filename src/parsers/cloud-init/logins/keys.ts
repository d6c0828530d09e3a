import { UNKNOWN_PLACEHOLDER } from '../../../model/located-text.ts';
import type { SourceLocation } from '../../../model/network.ts';
import type { InvalidKey, KeySet, PublicKeyIssue } from '../../../model/user-data-logins.ts';
import { listKeyFingerprints } from '../../ssh-keys/fingerprint.ts';

const KEY_TYPE = /^(sk-)?(ssh-(rsa|dss|ed25519)|ecdsa-sha2-nistp\d+)\S*$/;
/** A key blob starts with the length of its type name: three zero bytes and one small value, which encode to `AAAA`. */
const BLOB_START = /^AAAA[A-Za-z\d+/]/;
/** Enough for the longest RSA key (16384 bits), wrapped at 32 columns. */
const MAX_KEY_SEGMENTS = 90;

export function createEmptyKeySet(): KeySet {
  return { fingerprints: [], isPartial: false, invalidKeys: [] };
}

export function mergeKeySets(sets: KeySet[]): KeySet {
  const location = sets.find((set) => set.location)?.location;
  return {
    fingerprints: [...new Set(sets.flatMap(({ fingerprints }) => fingerprints))],
    isPartial: sets.some(({ isPartial }) => isPartial),
    invalidKeys: sets.flatMap(({ invalidKeys }) => invalidKeys),
    ...(location && { location }),
  };
}

function fingerprintWrappedKey(type: string, segments: string[]): string | undefined {
  let body = '';
  for (const segment of segments.slice(0, MAX_KEY_SEGMENTS)) {
    body += segment;
    const [fingerprint] = listKeyFingerprints(`${type} ${body}`);
    if (fingerprint) return fingerprint;
  }
  return undefined;
}

function diagnoseInvalidKey(text: string): Omit<InvalidKey, 'location'> {
  const words = text.trim().split(/\s+/);
  const typeIndex = words.findIndex((word) => KEY_TYPE.test(word));
  const candidates: [PublicKeyIssue, boolean][] = [
    ['private-key', /PRIVATE KEY|^PuTTY-User-Key-File/.test(text)],
    ['other-format', /BEGIN [A-Z\d ]*PUBLIC KEY/.test(text)],
    ['no-type', typeIndex < 0 && BLOB_START.test(words[0] ?? '')],
    ['path', typeIndex < 0 && /^(~|\.{0,2}\/|[A-Za-z]:\\)|\.(pub|pem)\b/.test(text)],
    ['not-a-key', typeIndex < 0 || !BLOB_START.test(words[typeIndex + 1] ?? '')],
  ];
  const issue = candidates.find(([, isMatch]) => isMatch)?.[0];
  if (issue) return { issue };
  const intendedFingerprint = fingerprintWrappedKey(words[typeIndex] ?? '', words.slice(typeIndex + 1));
  return intendedFingerprint ? { issue: 'wrapped', intendedFingerprint } : { issue: 'truncated' };
}

/** Parses one `entry` of `ssh_authorized_keys`. It can contain several lines, which cloud-init writes unchanged. */
export function parseAuthorizedKeysEntry(entry: unknown, location: SourceLocation): KeySet {
  const text = typeof entry === 'string' ? entry.trim() : (JSON.stringify(entry) ?? '');
  if (entry === null || text === '' || /^#.*$/.test(text)) return { ...createEmptyKeySet(), location };
  // cloud-init replaces any whitespace between the first two words with one space.
  const fingerprints = typeof entry === 'string' ? listKeyFingerprints(text.replace(/^([^#\s]\S*)\s+/, '$1 ')) : [];
  const isPartial = text.includes(UNKNOWN_PLACEHOLDER) || text.includes('cert-authority');
  return {
    fingerprints,
    isPartial,
    invalidKeys: isPartial || fingerprints.length > 0 ? [] : [{ ...diagnoseInvalidKey(text), location }],
    location,
  };
}
