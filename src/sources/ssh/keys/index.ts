import { join, normalize } from 'node:path';
import { getKnownValue } from '../../../model/fact.ts';
import { DEFAULT_MAX_AUTH_TRIES, type LocalKey } from '../../../model/probe.ts';
import { isCertificate } from '../../../parsers/ssh-keys/wire.ts';
import type { Prompter } from '../../../util/prompt.ts';
import type { ClientSettings, DeclaredLogin } from '../client.ts';
import { expandTilde, resolveHomeDirectory } from '../config/home.ts';
import { listAgentKeys } from './agent.ts';
import { createKeyEntry, type KeyEntry, type KeyHandle } from './entry.ts';
import {
  type KeyFile,
  listDefaultIdentityPaths,
  parseInlineKey,
  readIdentityFile,
  readKeyDirectory,
  readOptionalKeyFile,
} from './files.ts';
import { readCertificates } from './public-files.ts';

export type { KeyHandle };

type KeySettings = Pick<
  ClientSettings,
  | 'name'
  | 'identities'
  | 'configuredIdentities'
  | 'defaultIdentities'
  | 'certificateFiles'
  | 'identitiesOnly'
  | 'agentSocket'
  | 'sshArguments'
>;

export interface KeyRequest {
  settings: KeySettings;
  /** The `private_key` of a Terraform `connection` block. */
  inlineKey?: DeclaredLogin['key'];
  env: NodeJS.ProcessEnv;
  /** Prompts for passphrases. Called during login, never while loading. */
  ask?: Prompter;
  /** The timeout for reading a pipe passed with `-i`. */
  timeoutMs?: number;
}

export interface KeyRing {
  /** Contains no secrets. An entry is updated when its encrypted key is decrypted. */
  keys: LocalKey[];
  /** Fingerprints, in the order that the real client would offer them. */
  clientOrder: string[];
  /** The keys and certificates that the user's client would offer, but that the built-in client does not support. */
  unsupportedIdentities: string[];
  /**
   * The login probably needs one of `unsupportedIdentities`: there is a certificate, or no supported key is specified.
   */
  prefersUnsupportedIdentity: boolean;
  /** Terraform would fail to connect to the agent socket. */
  isAgentUnreachable: boolean;
  /**
   * Lists the keys to offer, in order. A key that ssh would not try is included only if it is `preferredKey`, which
   * goes first unless it is already among the first `offerLimit`.
   */
  listKeysToOffer(preferredKey?: string, offerLimit?: number): KeyHandle[];
  /** One function for each key that cannot be offered without its passphrase. Each call may prompt. */
  keyUnlockers: (() => Promise<KeyHandle | undefined>)[];
}

export async function loadKeys(request: KeyRequest): Promise<KeyRing> {
  const { settings } = request;
  const entriesBySource = await collectKeyEntries(request);
  const { files, agent = [], unreferencedKeys } = entriesBySource;
  const offeredEntries =
    settings.name === 'terraform' ? orderKeysForTerraform(files, agent) : orderKeysForOpenSsh(files, agent, settings);
  for (const entry of [...files, ...agent]) {
    if (!offeredEntries.some((offeredEntry) => getKeyId(offeredEntry) === getKeyId(entry))) entry.key.isSkipped = true;
  }
  const entries = deduplicateKeys([...files, ...agent, ...unreferencedKeys], offeredEntries);
  const clientEntries = [
    ...new Set(offeredEntries.flatMap((copy) => entries.filter((entry) => getKeyId(entry) === getKeyId(copy)))),
  ];
  const unsupportedLabels = clientEntries
    .filter(({ key }) => key.problem?.kind === 'unsupported')
    .map(({ key }) => key.label);
  const sentEntries = offeredEntries.filter(({ handle, exposesPublicKey }) => handle || exposesPublicKey);
  const certificates = readCertificates(
    files.map(({ key }) => key.label),
    settings,
  );
  const validCertificateLabels = certificates.filter(({ material }) => !material.problem).map(({ label }) => label);
  const invalidCertificates = certificates.filter(({ material }) => material.problem);
  const hasCertificate =
    validCertificateLabels.length > 0 || clientEntries.some(({ key }) => isCertificate(getKnownValue(key.type) ?? ''));
  const isExplicitIdentity = ({ key, handle, unlockKey }: KeyEntry): boolean =>
    Boolean(handle ?? unlockKey) &&
    files.some((file) => file.key.origin === 'identity' && getKeyId(file) === getKeyId({ key }));
  return {
    keys: [...entries, ...invalidCertificates.map((file) => createKeyEntry({ origin: 'identity' }, file))].map(
      ({ key }) => key,
    ),
    clientOrder: sentEntries.flatMap(({ key }) => getKnownValue(key.fingerprint) ?? []),
    unsupportedIdentities: [
      ...unsupportedLabels,
      ...validCertificateLabels,
      ...(request.inlineKey?.hasCertificate ? ["the connection's certificate"] : []),
    ],
    prefersUnsupportedIdentity:
      hasCertificate || (unsupportedLabels.length > 0 && !clientEntries.some(isExplicitIdentity)),
    isAgentUnreachable: settings.name === 'terraform' && !entriesBySource.agent,
    keyUnlockers: clientEntries.flatMap(({ unlockKey }) => unlockKey ?? []),
    listKeysToOffer(preferredKey?: string, offerLimit: number = DEFAULT_MAX_AUTH_TRIES): KeyHandle[] {
      const preferredEntries = entries.filter(({ key }) => key.fingerprint === preferredKey && !key.isSkipped);
      // Within `offerLimit` the key keeps its index, so that a lower `MaxAuthTries` affects the probe as it does the
      // client.
      const promotedEntries = preferredEntries.filter((entry) => !clientEntries.slice(0, offerLimit).includes(entry));
      return [...new Set([...promotedEntries, ...clientEntries])].flatMap(({ handle }) => handle ?? []);
    },
  };
}

/** Collects all key copies. `files` are the keys that the client reads; `unreferencedKeys` are the others in ~/.ssh. */
async function collectKeyEntries({
  settings,
  inlineKey,
  env,
  ask,
  timeoutMs,
}: KeyRequest): Promise<{ files: KeyEntry[]; agent?: KeyEntry[]; unreferencedKeys: KeyEntry[] }> {
  const home = resolveHomeDirectory(env);
  const sshDirectory = join(home.path, '.ssh');
  // The shell does not expand the tilde in `--identity=~/key`, but OpenSSH does.
  const explicitPaths = settings.identities.map((path) => expandTilde(path, home));
  const defaultKeyPaths =
    settings.defaultIdentities?.map((path) => normalize(path)) ?? listDefaultIdentityPaths(sshDirectory);
  const configuredPaths = settings.configuredIdentities.filter((path) => !explicitPaths.includes(path));
  // Any explicit key disables OpenSSH's default key files, and Terraform has none.
  const usesDefaultPaths =
    settings.name === 'openssh' && explicitPaths.length + configuredPaths.length === 0 && !inlineKey;
  const optionalPaths = usesDefaultPaths ? defaultKeyPaths : configuredPaths;
  const [inlineFiles, explicitFiles, optionalFiles, agentKeys, unreferencedFiles] = await Promise.all([
    inlineKey ? parseInlineKey(inlineKey.label, inlineKey.text, settings).then((file) => [file]) : [],
    Promise.all(explicitPaths.map((path) => readIdentityFile(path, settings, timeoutMs))),
    Promise.all(optionalPaths.map((path) => readOptionalKeyFile(path, settings))),
    settings.agentSocket ? listAgentKeys(settings.agentSocket) : [],
    readKeyDirectory(sshDirectory, [...explicitPaths, ...optionalPaths], settings),
  ]);
  const getOrigin = ({ label }: KeyFile): LocalKey['origin'] =>
    defaultKeyPaths.includes(label) ? 'default' : 'identity';
  return {
    files: [
      ...explicitFiles.map((file) => createKeyEntry({ origin: 'identity' }, file, ask)),
      ...inlineFiles.map((file) => createKeyEntry({ origin: 'connection' }, file, ask)),
      ...optionalFiles.flat().map((file) => createKeyEntry({ origin: getOrigin(file) }, file, ask)),
    ],
    agent: agentKeys?.map(({ comment, material }) => ({
      ...createKeyEntry({ origin: 'agent' }, { label: comment || 'agent key', material }),
      exposesPublicKey: true,
    })),
    unreferencedKeys: unreferencedFiles.map((file) => {
      const skippedFlag = settings.name === 'terraform' && { isSkipped: true as const };
      return createKeyEntry({ origin: 'default', needsIdentityFlag: true, ...skippedFlag }, file, ask);
    }),
  };
}

function getKeyId({ key }: Pick<KeyEntry, 'key'>): string {
  return getKnownValue(key.fingerprint) ?? key.label;
}

/** Go tries each method once, so an explicit key excludes the agent's keys. */
function orderKeysForTerraform(files: KeyEntry[], agent: KeyEntry[]): KeyEntry[] {
  return files.length > 0 ? files.slice(0, 1) : agent;
}

/** Orders keys as OpenSSH does: agent keys that match a file, then other agent keys, then the remaining files. */
function orderKeysForOpenSsh(files: KeyEntry[], agent: KeyEntry[], { identitiesOnly }: KeySettings): KeyEntry[] {
  const isSameKey = (agentEntry: KeyEntry, file: KeyEntry): boolean =>
    file.exposesPublicKey && getKeyId(file) === getKeyId(agentEntry);
  const copies = agent.filter((agentEntry) => files.some((file) => isSameKey(agentEntry, file)));
  const otherAgentKeys = identitiesOnly ? [] : agent.filter((agentEntry) => !copies.includes(agentEntry));
  return [
    ...copies,
    ...otherAgentKeys,
    ...files.filter((file) => !copies.some((agentEntry) => isSameKey(agentEntry, file))),
  ];
}

/** Keeps one copy of each key, and merges the AWS fingerprints of all its copies. */
function deduplicateKeys(entries: KeyEntry[], offeredEntries: KeyEntry[]): KeyEntry[] {
  return [...new Set(entries.map(getKeyId))].flatMap((id) => {
    const copies = entries.filter((entry) => getKeyId(entry) === id);
    const offeredCopies = copies.filter((copy) => offeredEntries.includes(copy));
    // A copy that the client would not use must not hide a problem with the copy that it would use.
    const canUseAnyCopy = offeredCopies.length === 0 || offeredCopies.some(({ canSign }) => canSign);
    const selectedCopy = (canUseAnyCopy ? copies.find(({ canSign }) => canSign) : offeredCopies[0]) ?? copies[0];
    if (!selectedCopy) return [];
    selectedCopy.key.awsFingerprints = [...new Set(copies.flatMap(({ key }) => key.awsFingerprints))];
    return [selectedCopy];
  });
}
