import type { KeyObject } from 'node:crypto';
import { closeSync, existsSync, mkdtempSync, openSync, readlinkSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { computeBlobFingerprint } from '../../../parsers/ssh-keys/fingerprint.ts';
import { encodeWireStrings, encodeWireUint32, readBlobKeyType } from '../../../parsers/ssh-keys/wire.ts';
import { registerExitCleanup } from '../../../util/exit-cleanup.ts';
import { listAgentKeys } from './agent.ts';

const CIPHER_BLOCK_BYTES = 8;

/** Encodes the Ed25519 `privateKey` in OpenSSH's file format, the only one in which every ssh reads that type. */
export function formatPrivateKey(privateKey: KeyObject): string {
  const { d = '', x = '' } = privateKey.export({ format: 'jwk' });
  const publicBytes = Buffer.from(x, 'base64url');
  const publicBlob = encodeWireStrings(Buffer.from('ssh-ed25519'), publicBytes);
  const secretBytes = Buffer.concat([Buffer.from(d, 'base64url'), publicBytes]);
  const empty = Buffer.alloc(0);
  // Two equal check integers, the key and an empty comment.
  const section = Buffer.concat([Buffer.alloc(8), publicBlob, encodeWireStrings(secretBytes, empty)]);
  const padding = Array.from({ length: -section.length & (CIPHER_BLOCK_BYTES - 1) }, (_, index) => index + 1);
  const body = Buffer.concat([
    Buffer.from('openssh-key-v1\0'),
    encodeWireStrings(Buffer.from('none'), Buffer.from('none'), empty),
    encodeWireUint32(1),
    encodeWireStrings(publicBlob, Buffer.concat([section, Buffer.from(padding)])),
  ]);
  const lines = body.toString('base64').replace(/.{1,70}/g, '$&\n');
  return `-----BEGIN OPENSSH PRIVATE KEY-----\n${lines}-----END OPENSSH PRIVATE KEY-----\n`;
}

/** Returns the public key of the agent's key with `fingerprint`. As an identity file, it selects that key. */
export async function readAgentPublicKey(socketPath: string, fingerprint: string): Promise<string | undefined> {
  const blobs = (await listAgentKeys(socketPath))?.map(({ material }) => material.blob);
  const blob = blobs?.find((candidate) => candidate && computeBlobFingerprint(candidate) === fingerprint);
  return blob && `${readBlobKeyType(blob)} ${blob.toString('base64')}\n`;
}

/**
 * Creates a file with `content` for `ssh -i`, which exists until disposal or exit. On Linux it is unlinked before it is
 * written and is read through /proc, so that it does not outlive a SIGKILL either.
 */
export function createTemporaryIdentity(content: string): Disposable & { path: string } {
  const directory = mkdtempSync(join(tmpdir(), 'sshwhy-'));
  const removeDirectory = (): void => rmSync(directory, { recursive: true, force: true });
  const unregisterCleanup = registerExitCleanup(removeDirectory);
  const filePath = join(directory, 'key');
  const descriptor = openSync(filePath, 'wx', 0o600);
  const hasProc = existsSync(`/proc/self/fd/${descriptor}`);
  if (hasProc) removeDirectory();
  writeFileSync(descriptor, content);
  return {
    // ssh closes inherited descriptors, so the path names this process.
    path: hasProc ? `/proc/${readlinkSync('/proc/self')}/fd/${descriptor}` : filePath,
    [Symbol.dispose](): void {
      closeSync(descriptor);
      removeDirectory();
      unregisterCleanup();
    },
  };
}
