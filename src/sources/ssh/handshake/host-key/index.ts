import { setTimeout as sleep } from 'node:timers/promises';
import type { HostTrust } from '../../../../model/handshake.ts';
import { computeBlobFingerprint } from '../../../../parsers/ssh-keys/fingerprint.ts';
import { isCertificate, readBlobKeyType } from '../../../../parsers/ssh-keys/wire.ts';
import { isYes, type Prompter } from '../../../../util/prompt.ts';
import type { ClientSettings } from '../../client.ts';
import { getAlgorithmKeyType } from '../../config/algorithms.ts';
import { MIN_STAGE_WAIT_MS, type StagedAttempt } from '../../staged-attempt.ts';
import type { SshSession } from '../session.ts';
import { type KnownHost, type KnownHostsLookup, lookUpHostKey } from './known-hosts.ts';
import { type HostKeyReference, parseHostKeyPin, parseHostKeyReference } from './pin.ts';

/** Allows a few AWS calls. After a timeout the key remains unverified, which is the safe default. */
const CONSOLE_TIMEOUT_MS = 8000;

interface HostKeyRequest {
  settings: ClientSettings;
  /** From `--host-key`. */
  pinnedKey?: string;
  /** Fetches the public keys or fingerprints in the console output. Called only when they can affect the result. */
  fetchConsoleKeys?: () => Promise<string[]>;
  ask?: Prompter;
  /** The key that the host presents to ssh, if a pin or an ssh2 limitation made this session negotiate another type. */
  openSshHostKey?: Buffer;
}

interface HostVerifier {
  /**
   * Checks whether a password may be sent. It may read the console output or prompt, so call it just before sending
   * one.
   */
  verifyHost(): Promise<boolean>;
}

/** Runs the host key stage. Ends `attempt` and throws if the key is not trusted enough to log in. */
export async function verifyHostKey(
  attempt: StagedAttempt,
  session: SshSession,
  request: HostKeyRequest,
): Promise<HostVerifier> {
  const { settings, pinnedKey, ask } = request;
  const { blob, knownHost, commonAlgorithms } = session.hostKey;
  const presentedKey = { type: readBlobKeyType(blob), fingerprint: computeBlobFingerprint(blob) };
  const trust: HostTrust = { name: knownHost?.name ?? settings.hostName.value };
  if (knownHost && settings.name === 'openssh') {
    trust.knownHosts = {
      ...predictLookup(knownHost, session, request),
      strict: settings.strictHostKeyChecking,
    };
  }
  if (pinnedKey !== undefined) trust.pin = comparePin(parseHostKeyPin(pinnedKey), presentedKey, commonAlgorithms);
  attempt.record.hostTrust = trust;

  const knownHostsStatus = trust.knownHosts?.status;
  const matchesConsoleOutput = async (): Promise<boolean> => {
    trust.console ??= compareConsoleKeys(await attempt.waitFor(readConsoleKeys(request)), presentedKey);
    return trust.console === 'match';
  };
  attempt.pauseBeforeStage('host-key');
  let rejectionReason: string | undefined;
  if (knownHostsStatus === 'revoked') rejectionReason = 'known_hosts revokes the host key';
  else if (trust.pin && trust.pin.status !== 'match') rejectionReason = 'the host key is not the pinned one';
  else if (knownHostsStatus === 'changed' && !trust.pin && !(await matchesConsoleOutput()))
    rejectionReason = 'the host key has changed';
  else if (
    (knownHostsStatus === 'unparsed' || knownHostsStatus === 'other-type') &&
    !trust.pin &&
    !(await matchesConsoleOutput())
  ) {
    rejectionReason = 'the host key cannot be compared with known_hosts';
  }
  attempt.enterStage('host-key', MIN_STAGE_WAIT_MS);
  if (rejectionReason) attempt.fail('untrusted', rejectionReason);
  attempt.pauseBeforeStage('login');
  attempt.signal.throwIfAborted();

  return {
    async verifyHost(): Promise<boolean> {
      // Only `blob` has signed this session, so a match of `openSshHostKey` does not authenticate the host.
      const isListed =
        knownHostsStatus === 'match' &&
        knownHost &&
        lookUpHostKey(knownHost, blob, commonAlgorithms).status === 'match';
      if (isListed || trust.pin || (await matchesConsoleOutput())) return true;
      if (!ask || trust.console === 'mismatch') return false;
      const text = `The host key of ${trust.name} is not verified. Is its ${presentedKey.type} key ${presentedKey.fingerprint}? (yes/no)`;
      trust.confirmed ??= isYes(await attempt.waitFor(ask({ text, isSecret: false })));
      return trust.confirmed;
    },
  };
}

/**
 * Predicts the result of ssh's known_hosts lookup, which may use a different key from the one that signed `session`.
 */
function predictLookup(
  knownHost: KnownHost,
  session: SshSession,
  { settings, openSshHostKey }: HostKeyRequest,
): KnownHostsLookup {
  const { blob, commonAlgorithms } = session.hostKey;
  // With a fixed order ssh does not ask for another listed type, so a key of that type counts as changed.
  const negotiableAlgorithms = settings.hasFixedHostKeyOrder
    ? commonAlgorithms.filter(isCertificate)
    : commonAlgorithms;
  const lookupResult = lookUpHostKey(knownHost, openSshHostKey ?? blob, negotiableAlgorithms);
  if (!session.unsupportedKeyType) return lookupResult;
  if (!openSshHostKey)
    return lookupResult.status === 'revoked' ? lookupResult : { ...lookupResult, status: 'other-type' };
  // Anyone can replay a scanned key, so its match does not override a changed or revoked signing key.
  const signerLookup = lookUpHostKey(knownHost, blob, commonAlgorithms);
  const isContradicted = lookupResult.status === 'match' && ['changed', 'revoked'].includes(signerLookup.status);
  return isContradicted ? { ...lookupResult, status: 'other-type' } : lookupResult;
}

function comparePin(
  pin: HostKeyReference,
  presentedKey: Required<HostKeyReference>,
  commonAlgorithms: string[],
): HostTrust['pin'] {
  if (pin.fingerprint === presentedKey.fingerprint) return { status: 'match', ...pin };
  const otherTypes = commonAlgorithms
    .filter((name) => !isCertificate(name) && getAlgorithmKeyType(name) !== presentedKey.type)
    .map(getAlgorithmKeyType);
  const canBeOtherType = pin.type ? otherTypes.includes(pin.type) : otherTypes.length > 0;
  return { status: canBeOtherType ? 'other-type' : 'mismatch', ...pin };
}

async function readConsoleKeys({ fetchConsoleKeys }: HostKeyRequest): Promise<HostKeyReference[]> {
  if (!fetchConsoleKeys) return [];
  // Unreadable console output leaves the key unverified.
  const lines = await Promise.race([fetchConsoleKeys().catch(() => []), sleep(CONSOLE_TIMEOUT_MS, [], { ref: false })]);
  return lines.flatMap((line) => parseHostKeyReference(line) ?? []);
}

function compareConsoleKeys(keys: HostKeyReference[], presentedKey: Required<HostKeyReference>): HostTrust['console'] {
  if (keys.some(({ fingerprint }) => fingerprint === presentedKey.fingerprint)) return 'match';
  return keys.some(({ type }) => type === undefined || type === presentedKey.type) ? 'mismatch' : 'silent';
}
