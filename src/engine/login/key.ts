import type { AuthorizedKeys } from '../../model/console.ts';
import type { Target } from '../../model/evidence.ts';
import { type Fact, isMissing, known, type Missing, missing } from '../../model/fact.ts';
import type { Instance, KeyPair } from '../../model/instance.ts';
import type { KeyProblem, LocalKey, LoginAttempt } from '../../model/probe.ts';
import { getSshClient } from '../../model/ssh-client.ts';

/** How the caller's keys relate to the key that the instance was launched with. */
export type KeyMatch =
  | { kind: 'match'; pair: KeyPair; key: LocalKey }
  | { kind: 'mismatch'; pair: KeyPair; keys: LocalKey[] }
  | { kind: 'no-keys'; pairName: string }
  | { kind: 'no-key-pair' }
  /** Today's pair is younger than the instance, so it says nothing about the installed key. */
  | { kind: 'recreated'; pair: KeyPair }
  | { kind: 'unknown'; why: Missing };

/** Launch times are whole seconds, and Terraform makes a pair just before its instance. */
const CREATION_SLACK_MS = 5_000;

/** The key is sound, and OpenSSH may be able to offer it, though we cannot. */
const WITHHELD: KeyProblem['kind'][] = ['encrypted', 'wrong-passphrase', 'unsupported'];

/** The client cannot use the file as it is. */
export function isBroken(key: LocalKey): boolean {
  return key.problem !== undefined && !WITHHELD.includes(key.problem.kind);
}

/** A non-interactive client also cannot ask for a passphrase. */
export function isRefused(key: LocalKey, { client }: Target): boolean {
  return isBroken(key) || (!getSshClient({ client }).isInteractive && key.problem?.kind === 'encrypted');
}

/** Someone chose this key; the client did not just come across it. */
export function isNamed({ origin }: LocalKey): boolean {
  return origin !== 'agent' && origin !== 'default';
}

export function keysTried(target: Target): LocalKey[] {
  return (known(target.keys) ?? []).filter((key) => !key.needsIdentityFlag && !key.passedOver);
}

export function acceptedKey(target: Target, login: LoginAttempt | undefined): LocalKey | undefined {
  const keys = (known(target.keys) ?? []).filter(({ fingerprint }) => fingerprint === login?.acceptedKey);
  return keys.find(({ problem }) => !problem) ?? keys[0];
}

/** A key that is yet to be generated equals no key that exists, unless the configuration saves it somewhere. */
function isSameGeneratedKey(key: LocalKey, pair: KeyPair): boolean | undefined {
  if (key.generated && pair.generated) return key.generated.address === pair.generated.address;
  // A pair that was looked up may come from an earlier apply, whose state is not at hand.
  if (pair.address === undefined) return undefined;
  const other = key.generated ? pair : key;
  return isMissing(other.fingerprint) || pair.generated?.exported ? undefined : false;
}

/** Whether the key is the pair's; `undefined` when the fingerprints at hand cannot tell. */
export function isPairKey(key: LocalKey, pair: KeyPair): boolean | undefined {
  if (key.generated || pair.generated) return isSameGeneratedKey(key, pair);
  const aws = pair.awsFingerprint;
  if (!isMissing(pair.fingerprint) && !isMissing(key.fingerprint)) return pair.fingerprint === key.fingerprint;
  if (aws === undefined) return undefined;
  if (key.awsFingerprints.includes(aws)) return true;
  // AWS writes RSA fingerprints in hex with colons, and ED25519 ones as the padded SHA-256 of the blob.
  const isRsa = aws.includes(':');
  if (!isRsa && !isMissing(key.fingerprint)) return key.fingerprint === `SHA256:${aws.replace(/=+$/, '')}`;
  const type = known(key.type);
  if (type !== undefined && type.includes('rsa') !== isRsa) return false;
  // The SHA-1 form needs the private half, which an agent does not give out.
  return key.awsFingerprints.some((form) => form.length === aws.length) ? false : undefined;
}

function isYounger(pair: KeyPair, instance: Instance): boolean {
  const launchedAt = instance.firstLaunchedAt ?? instance.startedAt ?? Number.POSITIVE_INFINITY;
  return (pair.createdAt ?? 0) > launchedAt + CREATION_SLACK_MS;
}

/** Whether the instance was launched with this key; `undefined` when that cannot be told. */
export function launchedWith(key: LocalKey, instance: Instance | undefined): boolean | undefined {
  const pair = known(instance?.keyPair);
  return instance && pair && !isYounger(pair, instance) ? isPairKey(key, pair) : undefined;
}

export function matchKey(keys: Fact<LocalKey[]>, instance: Instance | undefined): KeyMatch {
  const unknown = (why: Missing): KeyMatch => ({ kind: 'unknown', why });
  if (!instance) return unknown(missing('the host is not known to be an EC2 instance'));
  const { keyName, keyPair: pair } = instance;
  if (isMissing(keyName)) return unknown(keyName);
  if (keyName === null) return { kind: 'no-key-pair' };
  if (isMissing(keys)) return unknown(keys);
  const candidates = keys.filter((key) => !isBroken(key));
  if (candidates.length === 0) return { kind: 'no-keys', pairName: keyName };
  if (isMissing(pair)) return unknown(pair);
  if (pair === null) return unknown(missing(`key pair "${keyName}" no longer exists in AWS`));

  if (isYounger(pair, instance)) return { kind: 'recreated', pair };

  const matching = candidates.filter((key) => isPairKey(key, pair));
  const key = matching.find(({ problem }) => !problem) ?? matching[0];
  if (key) return { kind: 'match', pair, key };
  const unclear = candidates.find((candidate) => isPairKey(candidate, pair) === undefined);
  if (!unclear) return { kind: 'mismatch', pair, keys: candidates };
  if (isMissing(unclear.fingerprint)) {
    return unknown(missing(`${unclear.label} has no known fingerprint (${unclear.fingerprint.missing})`));
  }
  return unknown(isMissing(pair.fingerprint) ? pair.fingerprint : missing('the fingerprints cannot be compared'));
}

// cloud-init prints each user's authorized keys to the console on the first boot.

function tablesOf(instance: Instance | undefined): AuthorizedKeys[] {
  return known(instance?.console)?.authorizedKeys ?? [];
}

export function usersWith(fingerprint: Fact<string>, instance: Instance | undefined): string[] {
  if (isMissing(fingerprint)) return [];
  return tablesOf(instance).flatMap(({ user, fingerprints }) => (fingerprints.includes(fingerprint) ? [user] : []));
}

/** All of the user's keys; `undefined` unless the table can prove that a key is absent. */
export function installedFor(user: string, instance: Instance | undefined): string[] | undefined {
  const table = tablesOf(instance).find((candidate) => candidate.user === user);
  return table?.complete && table.md5.length === 0 ? table.fingerprints : undefined;
}
