import { createPrivateKey } from 'node:crypto';
import type { PrivateKeyIssue } from '../../../model/login.ts';
import type { ClientName, KeyProblem } from '../../../model/probe.ts';
import { parsePublicKeyBlob, parseStrictPublicKeyBlob } from '../../../parsers/ssh-keys/fingerprint.ts';
import {
  hasPrivateKeyHeader,
  isEncryptedPem,
  OPENSSH_FOOTER,
  OPENSSH_HEADER,
} from '../../../parsers/ssh-keys/parse.ts';
import { parseTerraformPrivateKey } from '../../../parsers/ssh-keys/terraform.ts';

const PROBLEM_DETAILS = {
  'public-half': 'it is a public key, not a private key',
  putty: 'it is a PuTTY key; convert it with puttygen',
  'lost-newlines': 'its line breaks are missing',
  'literal-newlines': 'it has the two characters \\n where its line breaks should be',
  'no-final-newline': 'its last line has no line break, which OpenSSH needs',
  crlf: 'it has Windows line endings (CRLF), which OpenSSH refuses in its own format',
  bom: 'it starts with a byte order mark',
  'utf-16': 'it is saved as UTF-16; save it as UTF-8',
  encrypted: 'it has a passphrase, which Terraform does not support',
} satisfies Partial<Record<KeyProblem['kind'], string>>;

function createProblem(kind: keyof typeof PROBLEM_DETAILS): KeyProblem {
  return { kind, detail: PROBLEM_DETAILS[kind] };
}

function createMalformedProblem(detail: string): KeyProblem {
  return { kind: 'malformed', detail };
}

const UNEXPECTED_CHARACTER = createMalformedProblem(
  'it contains an invalid character, such as a no-break space or a quotation mark',
);
const CORRUPT_KEY = createMalformedProblem('the key is corrupt or truncated');
const NO_KEY = createMalformedProblem('it contains no private key');

const PROBLEMS_BY_ISSUE: Record<PrivateKeyIssue, KeyProblem> = {
  path: NO_KEY,
  'not-a-key': NO_KEY,
  'public-key': createProblem('public-half'),
  putty: createProblem('putty'),
  indented: createMalformedProblem('its BEGIN or END line is indented'),
  'one-line': createProblem('lost-newlines'),
  'byte-order-mark': createProblem('bom'),
  encrypted: createProblem('encrypted'),
  hardware: createMalformedProblem('it is a hardware key, which Terraform can use only through the agent'),
  'other-block': createMalformedProblem('the client does not support its key format'),
  damaged: CORRUPT_KEY,
};

/**
 * Returns the reason, if any, that `client` would not read `text` as a private key. `text` is the file decoded as
 * UTF-8, including any BOM.
 */
export function findPrivateKeyProblem(
  client: ClientName,
  text: string,
  platform: NodeJS.Platform = process.platform,
): KeyProblem | undefined {
  if (text.trim() === '') return createMalformedProblem('it is empty');
  if (text.includes('\0') && hasPrivateKeyHeader(text.replaceAll('\0', ''))) return createProblem('utf-16');
  if (/PRIVATE KEY-----(\\r)?\\n/.test(text)) return createProblem('literal-newlines');
  // ssh uses a readable public key to select a key in the agent.
  const isPublic = !hasPrivateKeyHeader(text) && parsePublicKeyBlob(text.replace(/[\0\uFFFD]/g, ''));
  if (isPublic && client === 'openssh') return findPublicKeyProblem(text) ?? createProblem('public-half');
  if (client === 'terraform' || !hasPrivateKeyHeader(text)) return findParseProblem(text);
  // Microsoft's build reads CRLF as well.
  if (text.includes(OPENSSH_HEADER))
    return findOpenSshFormatProblem(platform === 'win32' ? text.replaceAll('\r\n', '\n') : text);
  return canOpenSslParse(text) ? undefined : (findParseProblem(text) ?? CORRUPT_KEY);
}

/** Returns the reason, if any, that ssh would not read a public key or a certificate from `text`. */
export function findPublicKeyProblem(text: string): KeyProblem | undefined {
  if (parseStrictPublicKeyBlob(text)) return undefined;
  if (text.includes('\0')) return createProblem('utf-16');
  if (text.startsWith('\uFEFF')) return createProblem('bom');
  return parsePublicKeyBlob(text) ? UNEXPECTED_CHARACTER : CORRUPT_KEY;
}

/** Returns Go's parse problem. When OpenSSH also rejects `text`, it does so for the same reason. */
function findParseProblem(text: string): KeyProblem | undefined {
  const { issue } = parseTerraformPrivateKey(text);
  return issue && PROBLEMS_BY_ISSUE[issue];
}

/** OpenSSH compares the BEGIN and END lines byte for byte, including line feeds, and BEGIN must start the file. */
function findOpenSshFormatProblem(text: string): KeyProblem | undefined {
  const footerIndex = text.indexOf(`\n${OPENSSH_FOOTER}\n`);
  if (text.startsWith(`${OPENSSH_HEADER}\n`) && footerIndex >= 0) {
    return /[^A-Za-z\d+/= \t-\r]/.test(text.slice(OPENSSH_HEADER.length, footerIndex))
      ? UNEXPECTED_CHARACTER
      : undefined;
  }
  if (text.startsWith('\uFEFF')) return createProblem('bom');
  if (!text.trim().includes('\n')) return createProblem('lost-newlines');
  if (text.includes('-----\r\n')) return createProblem('crlf');
  if (!text.includes(OPENSSH_FOOTER)) return CORRUPT_KEY;
  if (text.endsWith(OPENSSH_FOOTER)) return createProblem('no-final-newline');
  return createMalformedProblem('it has spaces or text around its BEGIN or END line');
}

/** OpenSSH passes all other formats to OpenSSL, as Node does. */
function canOpenSslParse(text: string): boolean {
  if (isEncryptedPem(text)) return /^\uFEFF?-----BEGIN [A-Z ]+-----\s*$/m.test(text);
  try {
    createPrivateKey(text);
    return true;
  } catch {
    return false;
  }
}

/** Checks file permissions as OpenSSH does: only for a file that the current user owns, and not on Windows. */
export function findPermissionProblem({ mode, uid }: { mode: number; uid: number }): KeyProblem | undefined {
  if (uid !== process.getuid?.() || (mode & 0o077) === 0) return undefined;
  const octal = (mode & 0o777).toString(8).padStart(4, '0');
  return { kind: 'open-modes', detail: `its permissions ${octal} are too open, so OpenSSH ignores it` };
}
