import type { KeyProblem } from '../../../model/probe.ts';
import type { KeyMaterial } from '../../../parsers/ssh-keys/material.ts';
import type { Prompter } from '../../../util/prompt.ts';
import { escapeUnprintable } from '../../../util/text.ts';

/** The default of OpenSSH's `NumberOfPasswordPrompts`. A wrong passphrase never reaches the server. */
const MAX_PASSPHRASE_PROMPTS = 3;

/** A key that the server accepted could not sign. */
export class SigningError extends Error {
  readonly problem: KeyProblem;

  constructor(problem: KeyProblem) {
    super(problem.detail);
    this.problem = problem;
  }
}

/** Passphrases by key label, so that repeated logins, as in `wait`, do not prompt again. */
const passphraseCache = new Map<string, string>();

/** Prompts for a passphrase and decrypts the key. An empty answer cancels, as in OpenSSH. */
export async function decryptWithPrompt(
  label: string,
  decrypt: (passphrase: string) => Promise<KeyMaterial>,
  ask: Prompter,
): Promise<KeyMaterial> {
  const cachedPassphrase = passphraseCache.get(label);
  const cachedMaterial = cachedPassphrase === undefined ? undefined : await decrypt(cachedPassphrase);
  if (cachedMaterial?.sign) return cachedMaterial;

  let material: KeyMaterial = { problem: { kind: 'encrypted', detail: 'it has a passphrase, and none was given' } };
  for (let promptCount = 0; promptCount < MAX_PASSPHRASE_PROMPTS; promptCount++) {
    const question = {
      text: `Passphrase for ${escapeUnprintable(label)}:`,
      isSecret: true,
      ...(promptCount > 0 && { isRetry: true }),
    };
    const passphrase = await ask(question).catch(() => '');
    if (passphrase === '') break;
    material = await decrypt(passphrase);
    if (material.sign) passphraseCache.set(label, passphrase);
    if (material.problem?.kind !== 'wrong-passphrase') break;
  }
  return material;
}
