import { existsSync } from 'node:fs';
import type { KeyProblem } from '../../../model/probe.ts';
import { parseStrictPublicKeyBlob } from '../../../parsers/ssh-keys/fingerprint.ts';
import { describeReadError, tryReadTextFile } from '../../../util/read-file.ts';
import type { ClientSettings } from '../client.ts';
import type { KeyFile } from './files.ts';
import { findPublicKeyProblem } from './problems.ts';
import { MAX_KEY_BYTES, readKeyText } from './read.ts';

/** Reads the public key in `path`.pub. Returns `undefined` if ssh would skip that file. */
export function readSiblingPublicKey(path: string): Buffer | undefined {
  return parseStrictPublicKeyBlob(tryReadTextFile(`${path}.pub`, MAX_KEY_BYTES) ?? '');
}

function findCertificateProblem(path: string): KeyProblem | undefined {
  try {
    return findPublicKeyProblem(readKeyText(path));
  } catch (error) {
    return { kind: 'unreadable', detail: describeReadError(error) };
  }
}

/**
 * Reads `certificateFiles` or, if there are none, the `-cert.pub` file of each of `keyPaths`. Terraform reads no such
 * files.
 */
export function readCertificates(
  keyPaths: string[],
  { name, certificateFiles }: Pick<ClientSettings, 'name' | 'certificateFiles'>,
): KeyFile[] {
  const siblingPaths = name === 'openssh' ? keyPaths.map((path) => `${path}-cert.pub`) : [];
  return (certificateFiles.length > 0 ? certificateFiles : siblingPaths)
    .filter((path) => existsSync(path))
    .map((path) => ({ label: path, material: { problem: findCertificateProblem(path) } }));
}
