import { readdir, stat } from 'node:fs/promises';
import { join } from 'node:path';
import type { ClientName, KeyProblem } from '../../../model/probe.ts';
import type { KeyMaterial } from '../../../parsers/ssh-keys/material.ts';
import { hasPrivateKeyHeader, OPENSSH_HEADER, parseKeyFile } from '../../../parsers/ssh-keys/parse.ts';
import { describeReadError, tryReadTextFile } from '../../../util/read-file.ts';
import { runSubprocess } from '../../../util/subprocess.ts';
import { findPermissionProblem, findPrivateKeyProblem } from './problems.ts';
import { readSiblingPublicKey } from './public-files.ts';
import { MAX_KEY_BYTES, readKeyFileOrPipe, readKeyText } from './read.ts';

/** ssh-keygen reads an unencrypted key in milliseconds. */
const KEYGEN_TIMEOUT_MS = 2000;
/** The defaults of OpenSSH 10.7, in its order, for when the installed ssh did not list its own. */
const DEFAULT_IDENTITY_NAMES = [
  'id_mldsa44_ed25519',
  'id_mldsa87_p384',
  'id_ecdsa384_sk',
  'id_ecdsa_sk',
  'id_ecdsa',
  'id_ed25519_sk',
  'id_ed25519',
  'id_rsa',
];
const NON_KEY_FILE_NAME = /\.pub$|^(known_hosts|authorized_keys|config$)/;

export interface KeyFile {
  /** The file path, or the name of an inline key. */
  label: string;
  /** `material.problem` is set if the client would not use the key. */
  material: KeyMaterial;
  /** Whether OpenSSH can read the public key without decrypting the file, and so can match it to an agent key. */
  exposesPublicKey?: boolean;
  /** Set for an encrypted key that the client would decrypt. */
  decrypt?: (passphrase: string) => Promise<KeyMaterial>;
}

export interface KeyFileClient {
  name: ClientName;
  /** Set when the system OpenSSH is installed. */
  sshArguments?: string[];
}

/** Reads a key file passed with `-i`. */
export async function readIdentityFile(path: string, client: KeyFileClient, timeoutMs?: number): Promise<KeyFile> {
  return evaluateKeyFile(path, await readKeyFileOrPipe(path, timeoutMs), client);
}

/** Reads a key file that the client skips if it is missing. Its `.pub` file alone can still select an agent key. */
export async function readOptionalKeyFile(path: string, client: KeyFileClient): Promise<KeyFile[]> {
  let text: string;
  try {
    text = readKeyText(path);
  } catch (error) {
    const blob = readSiblingPublicKey(path);
    if (!blob && (error as NodeJS.ErrnoException).code === 'ENOENT') return [];
    const problem: KeyProblem = { kind: 'unreadable', detail: describeReadError(error) };
    return [{ label: path, material: { blob, problem }, exposesPublicKey: Boolean(blob) }];
  }
  return [await evaluateKeyFile(path, text, client)];
}

export function listDefaultIdentityPaths(directory: string): string[] {
  return DEFAULT_IDENTITY_NAMES.map((name) => join(directory, name));
}

/** Reads the private keys in `directory`, except those in `excludedPaths`. */
export async function readKeyDirectory(
  directory: string,
  excludedPaths: string[],
  client: KeyFileClient,
): Promise<KeyFile[]> {
  const names = await readdir(directory).catch((): string[] => []);
  const paths = names.filter((name) => !NON_KEY_FILE_NAME.test(name)).map((name) => join(directory, name));
  const files: KeyFile[] = [];
  for (const path of paths.filter((path) => !excludedPaths.includes(path)).sort()) {
    const text = tryReadTextFile(path, MAX_KEY_BYTES) ?? '';
    if (hasPrivateKeyHeader(text)) files.push(await evaluateKeyFile(path, text, client));
  }
  return files;
}

/** Parses inline key `text`. Only Terraform supports inline keys; for OpenSSH it is treated as a valid key file. */
export async function parseInlineKey(label: string, text: string, { name }: KeyFileClient): Promise<KeyFile> {
  return buildKeyFile(
    label,
    text,
    await parseKeyFile(text),
    name === 'terraform' ? findPrivateKeyProblem(name, text) : undefined,
  );
}

async function evaluateKeyFile(path: string, text: string, client: KeyFileClient): Promise<KeyFile> {
  const material = await parseKeyFile(text);
  const siblingPublicKey = readSiblingPublicKey(path);
  const formatProblem = findPrivateKeyProblem(client.name, text);
  const problem =
    formatProblem ??
    (client.name === 'openssh' ? await findOpenSshFileProblem(path, text, material, client) : undefined);
  const isPublic = formatProblem?.kind === 'public-half';
  if (
    client.name === 'openssh' &&
    !isPublic &&
    siblingPublicKey &&
    material.blob &&
    !siblingPublicKey.equals(material.blob)
  ) {
    const detail = `${path}.pub belongs to a different key, which OpenSSH offers instead; delete it`;
    return buildKeyFile(path, text, material, problem ?? { kind: 'malformed', detail });
  }
  const exposesPublicKey = Boolean(siblingPublicKey) || isPublic || (!formatProblem && text.includes(OPENSSH_HEADER));
  return {
    ...buildKeyFile(path, text, { ...material, blob: material.blob ?? siblingPublicKey }, problem),
    exposesPublicKey,
  };
}

function buildKeyFile(label: string, text: string, material: KeyMaterial, problem: KeyProblem | undefined): KeyFile {
  if (problem) return { label, material: { blob: material.blob, privateKey: material.privateKey, problem } };
  if (material.problem?.kind !== 'encrypted') return { label, material };
  return { label, material, decrypt: (passphrase) => parseKeyFile(text, passphrase) };
}

async function findOpenSshFileProblem(
  path: string,
  text: string,
  key: KeyMaterial,
  client: KeyFileClient,
): Promise<KeyProblem | undefined> {
  const file = await stat(path);
  const isPemEd25519 = key.privateKey?.asymmetricKeyType === 'ed25519' && !text.includes(OPENSSH_HEADER);
  const permissionProblem = findPermissionProblem(file);
  if (permissionProblem || !isPemEd25519 || !client.sshArguments || !file.isFile()) return permissionProblem;
  // Support for PKCS#8 Ed25519 keys depends on the OpenSSH version and its crypto library.
  const { status } = await runSubprocess('ssh-keygen', ['-y', '-P', '', '-f', path], { timeoutMs: KEYGEN_TIMEOUT_MS });
  const isRejected = typeof status === 'number' && status !== 0;
  return isRejected
    ? { kind: 'malformed', detail: 'this OpenSSH does not read Ed25519 keys in PKCS#8 form' }
    : undefined;
}
