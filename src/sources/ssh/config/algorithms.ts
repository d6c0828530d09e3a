import { ALGORITHM_KINDS, type AlgorithmKind } from '../../../model/handshake.ts';
import { CERTIFICATE_SUFFIX } from '../../../parsers/ssh-keys/wire.ts';
import type { SshAlgorithms } from '../client.ts';

const CURVES = ['nistp256', 'nistp384', 'nistp521'];
const ECDH = CURVES.map((curve) => `ecdh-sha2-${curve}`);
const ECDSA = CURVES.map((curve) => `ecdsa-sha2-${curve}`);
const CURVE25519 = ['curve25519-sha256', 'curve25519-sha256@libssh.org'];
const AES_GCM = ['aes128-gcm@openssh.com', 'aes256-gcm@openssh.com'];
const AES_CTR = ['aes128-ctr', 'aes192-ctr', 'aes256-ctr'];
const CHACHA = 'chacha20-poly1305@openssh.com';

function addCertificateAlgorithms(algorithms: string[]): string[] {
  return [
    ...algorithms.map((name) => name + (name.startsWith('ssh-mldsa') ? '-cert' : CERTIFICATE_SUFFIX)),
    ...algorithms,
  ];
}

/** The defaults of Go's x/crypto/ssh in Terraform 1.13 and later. */
export const TERRAFORM_ALGORITHMS: SshAlgorithms = {
  kex: [
    'mlkem768x25519-sha256',
    ...CURVE25519,
    ...ECDH,
    'diffie-hellman-group14-sha256',
    'diffie-hellman-group14-sha1',
  ],
  hostKey: addCertificateAlgorithms([...ECDSA, 'rsa-sha2-256', 'rsa-sha2-512', 'ssh-rsa', 'ssh-dss', 'ssh-ed25519']),
  cipher: [...AES_GCM, CHACHA, ...AES_CTR],
  mac: [
    'hmac-sha2-256-etm@openssh.com',
    'hmac-sha2-512-etm@openssh.com',
    'hmac-sha2-256',
    'hmac-sha2-512',
    'hmac-sha1',
    'hmac-sha1-96',
  ],
};

/** The defaults of OpenSSH 10.7, used when `ssh -G` has not been run. */
export const OPENSSH_ALGORITHMS: SshAlgorithms = {
  kex: [
    'sntrup761x25519-sha512',
    'sntrup761x25519-sha512@openssh.com',
    'mlkem768x25519-sha256',
    ...CURVE25519,
    ...ECDH,
    ...['group-exchange-sha256', 'group16-sha512', 'group18-sha512', 'group14-sha256'].map(
      (group) => `diffie-hellman-${group}`,
    ),
  ],
  hostKey: addCertificateAlgorithms([
    'ssh-mldsa44-ed25519',
    'ssh-mldsa87-p384',
    'ecdsa-sha2-nistp384',
    'ecdsa-sha2-nistp521',
    'ssh-ed25519',
    'ecdsa-sha2-nistp256',
    'rsa-sha2-512',
    'rsa-sha2-256',
  ]),
  cipher: [CHACHA, ...AES_CTR, ...AES_GCM],
  mac: [
    ...['umac-64', 'umac-128', 'hmac-sha2-256', 'hmac-sha2-512', 'hmac-sha1'].map((mac) => `${mac}-etm@openssh.com`),
    ...['umac-64@openssh.com', 'umac-128@openssh.com', 'hmac-sha2-256', 'hmac-sha2-512', 'hmac-sha1'],
  ],
};

/** Matches pseudo-algorithms in the key exchange list that only signal an extension. */
export const KEX_EXTENSION_MARKER = /^(ext-info-|kex-strict-|kexguess2@)/;

/** Returns the type of key that signs with `algorithm`. */
export function getAlgorithmKeyType(algorithm: string): string {
  return algorithm.replace(/^rsa-sha2-\d+$/, 'ssh-rsa');
}

/**
 * Returns the signature algorithm for key `type` and `hash` if `allowedAlgorithms` excludes it. SHA-1 is used only when
 * the server supports nothing else; otherwise the client may choose any digest.
 */
export function findForbiddenAlgorithm(
  type: string,
  hash: string | undefined,
  allowedAlgorithms?: string[],
): string | undefined {
  if (!allowedAlgorithms) return undefined;
  if (hash === 'sha1') return allowedAlgorithms.includes(type) ? undefined : type;
  return allowedAlgorithms.map(getAlgorithmKeyType).includes(type)
    ? undefined
    : type.replace('ssh-rsa', 'rsa-sha2-256');
}

/** Lists the algorithm kinds for which RFC 4253 negotiation between `client` and `server` finds no match. */
export function listUnmatchedAlgorithmKinds(client: SshAlgorithms, server: SshAlgorithms): AlgorithmKind[] {
  const selectAlgorithm = (kind: AlgorithmKind): string | undefined =>
    client[kind].find((name) => server[kind].includes(name));
  // AEAD ciphers need no separate MAC.
  const needsMac = ![undefined, CHACHA, ...AES_GCM].includes(selectAlgorithm('cipher'));
  return ALGORITHM_KINDS.filter((kind) => selectAlgorithm(kind) === undefined && (kind !== 'mac' || needsMac));
}

/** Moves the host key algorithms for `types` to the front, as OpenSSH does for keys in known_hosts. */
export function preferKeyTypes(algorithms: SshAlgorithms, types: string[]): SshAlgorithms {
  const preferredAlgorithms = algorithms.hostKey.filter((name) => types.includes(getAlgorithmKeyType(name)));
  return { ...algorithms, hostKey: [...new Set([...preferredAlgorithms, ...algorithms.hostKey])] };
}
