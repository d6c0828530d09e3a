import { computeBlobFingerprint, parsePublicKeyBlob } from '../../../../parsers/ssh-keys/fingerprint.ts';
import { readBlobKeyType } from '../../../../parsers/ssh-keys/wire.ts';
import { InputError } from '../../../../util/input-error.ts';

/** Identifies a host key. `type` is absent when only a fingerprint was given. */
export interface HostKeyReference {
  fingerprint: string;
  type?: string;
}

/** Parses `text` as a public key line, or extracts a `SHA256:` fingerprint from it. */
export function parseHostKeyReference(text: string): HostKeyReference | undefined {
  const blob = parsePublicKeyBlob(text);
  if (blob) return { fingerprint: computeBlobFingerprint(blob), type: readBlobKeyType(blob) };
  const fingerprint = /SHA256:[A-Za-z0-9+/]{43}(?![A-Za-z0-9+/])/.exec(text)?.[0];
  return fingerprint ? { fingerprint } : undefined;
}

export function parseHostKeyPin(text: string): HostKeyReference {
  const pin = parseHostKeyReference(text);
  if (pin) return pin;
  throw new InputError(
    'bad-host-key',
    'The host key must be a public key, such as "ssh-ed25519 AAAA…", or its SHA256: fingerprint; not a path.',
  );
}
