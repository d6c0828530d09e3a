import type { Evidence } from '../evidence.ts';
import { collectStrings } from './map-strings.ts';

/** The characters at which a shell or a path splits a value. */
const SEPARATORS = /[\s/\\;&|<>()'"`$]+/;
/** The characters at which an assignment, a command or YAML splits a word further. */
const INNER_SEPARATORS = /[[\]{}=:,]+/;
/** A shell removes these characters from a word and joins the rest. */
const QUOTE_CHARACTERS = /['"\\]/g;
/** A word that sshwhy's messages never use: five or more characters, with letters and digits or an inner capital. */
const RANDOM_WORD = /^(?=.{5})(?:(?=.*\d).*[A-Za-z]|.*[a-z][A-Z])/;
/** A shorter secret would occur in other secrets by chance. */
const MIN_NESTED_SECRET_LENGTH = 3;
/** In a script analysis, these fields contain only text that sshwhy generates. Any other may quote the script. */
const TRUSTED_KEYS: ReadonlySet<string> = new Set([
  'action',
  'argument',
  'blocker',
  'code',
  'consequence',
  'constructs',
  'delivery',
  'effect',
  'expected',
  'expectedManager',
  'family',
  'hazard',
  'issue',
  'keyword',
  'kind',
  'label',
  'lastCommand',
  'location',
  'manager',
  'missing',
  'missingItem',
  'plannedActions',
  'problem',
  'program',
  'promptKind',
  'reason',
  'rejectionReason',
  'resource',
  'runner',
  'suggestion',
  'tool',
  'unreadReason',
  'unreadScripts',
]);
/** A value that could also be an ordinary word in a message, such as "password" or "instance". */
const PLAIN_WORD = /^[A-Za-z]{1,16}$/;
const RESOURCE_TYPE = /\b(?:aws|tls|null|terraform)_\w{1,64}(?:\.|$)/gm;
/** These fields never contain a configuration value. `password` has only the location of that argument. */
const VALUELESS_KEYS: ReadonlySet<string> = new Set([
  'kind',
  'code',
  'argument',
  'missingItem',
  'role',
  'hop',
  'location',
  'password',
]);

function splitWords(text: string): string[] {
  const words = [text, text.replace(QUOTE_CHARACTERS, '')].flatMap((form) => form.split(SEPARATORS));
  return [...words, ...words.flatMap((word) => word.split(INNER_SEPARATORS))].filter((word) =>
    /[\p{L}\p{N}]/u.test(word),
  );
}

/** Lists the words of `text` outside any other of `secrets` that it contains. These words are not secret. */
function listSurroundingWords(text: string, secrets: string[]): Set<string> {
  const nestedSecrets = secrets.filter(
    (secret) => secret !== text && secret.length >= MIN_NESTED_SECRET_LENGTH && text.includes(secret),
  );
  return new Set(
    nestedSecrets.length > 0
      ? splitWords(nestedSecrets.reduce((result, secret) => result.replaceAll(secret, '\0'), text))
      : [],
  );
}

function collectWords(data: unknown, skippedKeys?: ReadonlySet<string>): Set<string> {
  return new Set([...collectStrings(data, skippedKeys)].flatMap(splitWords));
}

/**
 * Drops the `secrets` that are plain words and do not occur in `evidence`. A report can only quote the evidence, so
 * masking such a word would corrupt the report's own sentences, and thereby reveal the word.
 */
function filterReportableSecrets(secrets: string[], evidence: Evidence): string[] {
  if (!secrets.some((secret) => PLAIN_WORD.test(secret))) return secrets;
  const evidenceText = [...collectStrings(evidence, VALUELESS_KEYS)]
    .join('\n')
    .replace(RESOURCE_TYPE, '')
    .toLowerCase();
  return secrets.filter((secret) => !PLAIN_WORD.test(secret) || evidenceText.includes(secret.toLowerCase()));
}

/**
 * Returns the `secretValues` that `evidence` may contain, plus the fragments of them that remain in it after shell,
 * YAML or path splitting. Every word of a secret in `sensitiveValues` is secret, even if it contains another secret.
 */
export function expandSecrets(
  secretValues: Iterable<string>,
  evidence: Evidence,
  sensitiveValues?: ReadonlySet<string>,
): string[] {
  const secrets = [...new Set(secretValues)];
  if (secrets.length === 0) return [];
  const { network, iac } = evidence;
  const userData = Object.values(network.instances.items).map((instance) => instance.userData);
  const scriptWords = collectWords([userData, iac?.userData, iac?.scripts, iac?.localSsh], TRUSTED_KEYS);
  const evidenceWords = collectWords(evidence);
  const isSecretByWord = new Map<string, boolean>();
  const getRank = (secret: string): number => (sensitiveValues?.has(secret) ? 0 : secret.length);
  // The first secret that contains a word classifies it, which avoids searching many scripts that embed one secret.
  for (const secret of secrets.toSorted((left, right) => getRank(left) - getRank(right))) {
    // Random-looking words are masked in any field, unless the secret is multiline: documents contain IDs and Regions.
    const randomWords = (secret.trim().includes('\n') ? [] : secret.split(SEPARATORS)).filter(
      (word) => evidenceWords.has(word) && RANDOM_WORD.test(word),
    );
    const unclassifiedWords = [...splitWords(secret).filter((word) => scriptWords.has(word)), ...randomWords].filter(
      (word) => !isSecretByWord.has(word),
    );
    if (unclassifiedWords.length === 0) continue;
    const publicWords = listSurroundingWords(secret, sensitiveValues?.has(secret) ? [] : secrets);
    for (const word of unclassifiedWords) isSecretByWord.set(word, !publicWords.has(word));
  }
  return [
    ...filterReportableSecrets(secrets, evidence),
    ...[...isSecretByWord.keys()].filter((word) => isSecretByWord.get(word)),
  ];
}
