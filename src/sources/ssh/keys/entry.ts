import { createMissingFact } from '../../../model/fact.ts';
import type { LocalKey } from '../../../model/probe.ts';
import { computeBlobFingerprint } from '../../../parsers/ssh-keys/fingerprint.ts';
import { computeAwsFingerprints, type KeyMaterial, type SignFunction } from '../../../parsers/ssh-keys/material.ts';
import { readBlobKeyType } from '../../../parsers/ssh-keys/wire.ts';
import type { Prompter } from '../../../util/prompt.ts';
import type { KeyFile } from './files.ts';
import { decryptWithPrompt, SigningError } from './unlock.ts';

/** Signs with a private key without exposing it. */
export interface KeyHandle {
  fingerprint: string;
  blob: Buffer;
  sign: SignFunction;
}

export type KeySource = Pick<LocalKey, 'origin' | 'needsIdentityFlag' | 'isSkipped'>;

/** One copy of a key: in a file, inline, or in the agent. */
export interface KeyEntry {
  key: LocalKey;
  handle?: KeyHandle;
  /** Whether the key can sign without a passphrase. */
  canSign: boolean;
  exposesPublicKey: boolean;
  /**
   * Set for an encrypted key whose public key is encrypted too, so that it must be decrypted before it can be offered.
   */
  unlockKey?: () => Promise<KeyHandle | undefined>;
}

function describeKey(label: string, material: KeyMaterial): Pick<LocalKey, 'type' | 'fingerprint' | 'awsFingerprints'> {
  const { blob } = material;
  if (blob) {
    return {
      type: readBlobKeyType(blob),
      fingerprint: computeBlobFingerprint(blob),
      awsFingerprints: computeAwsFingerprints(material),
    };
  }
  const missingFact = createMissingFact(`the public key of ${label} cannot be read`);
  return { type: missingFact, fingerprint: missingFact, awsFingerprints: [] };
}

export function toKeyHandle({ blob, sign }: KeyMaterial): KeyHandle | undefined {
  return blob && sign && { fingerprint: computeBlobFingerprint(blob), blob, sign };
}

export function createKeyEntry(source: KeySource, file: KeyFile, ask?: Prompter): KeyEntry {
  const { label, material, decrypt, exposesPublicKey = false } = file;
  const { blob, problem } = material;
  const key: LocalKey = { label, ...source, ...describeKey(label, material), ...(problem && { problem }) };
  const entry = { key, exposesPublicKey, canSign: Boolean(material.sign) };
  if (!decrypt) return { ...entry, handle: toKeyHandle(material) };

  let unlockPromise: Promise<KeyMaterial> | undefined;
  const unlockOnce = async (): Promise<KeyMaterial> => {
    if (!ask) return material;
    unlockPromise ??= decryptWithPrompt(label, decrypt, ask);
    const result = await unlockPromise;
    if (result.problem) key.problem = result.problem;
    else Object.assign(key, describeKey(label, result));
    return result;
  };
  if (ask) delete key.problem;
  if (!blob) return { ...entry, unlockKey: async () => toKeyHandle(await unlockOnce()) };
  // The key is offered even when prompting is impossible, since the server's response shows whether it is the right
  // key.
  const sign: SignFunction = async (...request) => {
    const { sign: signWith, problem: reason } = await unlockOnce();
    if (signWith) return signWith(...request);
    throw new SigningError(reason ?? { kind: 'encrypted', detail: 'it has a passphrase' });
  };
  return { ...entry, handle: toKeyHandle({ blob, sign }) };
}
