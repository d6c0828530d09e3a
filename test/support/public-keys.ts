import { createHash } from 'node:crypto';

/** Builds a well-formed Ed25519 public key that is derived only from `name`. */
export function buildPublicKey(name: string) {
  const blob = Buffer.concat([
    Buffer.from('\0\0\0\x0bssh-ed25519\0\0\0\x20'),
    createHash('sha256').update(name).digest(),
  ]);
  return `ssh-ed25519 ${blob.toString('base64')} ${name}`;
}
