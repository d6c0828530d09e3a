import type { Environment } from '../../util/environment.ts';
import { mapStrings } from './map-strings.ts';
import { findSecretArguments, isSecretVariable, MASK, maskSecretPatterns } from './patterns.ts';

/** The fields that contain text from a host, a proxy or a rule description. */
export const UNTRUSTED_TEXT_KEYS: ReadonlySet<string> = new Set([
  ...['proxyOutput', 'loginBanner', 'serverVersion', 'passwordChange', 'otherOutput', 'leadingOutput'],
  ...['detail', 'error', 'output', 'description'],
]);
/**
 * Saved evidence gets shared, so missing reasons, which can quote AWS, are masked too. The screen shows them in full.
 */
const KEYS_MASKED_ON_SAVE: ReadonlySet<string> = new Set([...UNTRUSTED_TEXT_KEYS, 'missing']);
/** A shorter value of an environment variable is assumed to be a switch, such as "true". */
const MIN_VARIABLE_LENGTH = 8;
/** A shorter argument value is assumed to be a switch, as in `PasswordAuthentication=no`. */
const MIN_ARGUMENT_LENGTH = 4;

export function listEnvironmentSecrets(env: Environment): string[] {
  return Object.entries(env).flatMap(([name, value = '']) =>
    name === 'SSHWHY_PASSWORD' || (isSecretVariable(name) && value.length >= MIN_VARIABLE_LENGTH) ? [value] : [],
  );
}

/** Returns a function that masks `secrets`, and any text that matches a secret pattern, in a message. */
function createMasker(secrets: string[]): (text: string) => string {
  const longestFirst = secrets.filter(Boolean).sort((left, right) => right.length - left.length);
  return (text) =>
    maskSecretPatterns(
      longestFirst.reduce((result, secret) => result.replaceAll(secret, MASK), text),
      'message',
    );
}

/** Returns a function that masks the secrets from a proxy's `args` and `env` in its output. */
export function createProxyMasker(args: string[], env: Environment): (output: string) => string {
  const values = findSecretArguments(args.join(' ')).flatMap((value) => [value, value.slice(value.indexOf(':') + 1)]);
  return createMasker([
    ...values.filter((value) => value.length >= MIN_ARGUMENT_LENGTH),
    ...listEnvironmentSecrets(env),
  ]);
}

/** Masks the fields named by `keys` in `evidence`, or in a part of it. Returns the same object if nothing changes. */
export function maskEvidence<T extends object>(
  evidence: T,
  secrets: string[],
  keys: ReadonlySet<string> = KEYS_MASKED_ON_SAVE,
): T {
  const maskText = createMasker(secrets);
  const cache = new Map<string, string>();
  return mapStrings(evidence, (text, key) =>
    keys.has(key) ? cache.getOrInsertComputed(text, () => maskText(text)) : text,
  );
}
