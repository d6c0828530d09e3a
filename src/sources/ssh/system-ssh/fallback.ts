import type { ConnectionAttempt } from '../../../model/probe.ts';
import type { ClientSettings } from '../client.ts';
import type { KeyRing } from '../keys/index.ts';
import type { LoginCredentials, ProbeRequest } from '../probe.ts';

type FallbackRequest = Pick<ProbeRequest, 'settings' | 'transport' | 'pinnedKey' | 'password' | 'onTunnel'>;

/**
 * Jump hosts are excluded: the nested ssh for a jump gets none of sshwhy's options, so it could prompt or write
 * known_hosts.
 */
function canRunSystemSsh({ name, sshArguments, jumps }: ClientSettings): boolean {
  return name === 'openssh' && sshArguments !== undefined && jumps.length === 0;
}

/**
 * Checks whether the host certificate needs validating, which only the system ssh can do. A pinned key makes that
 * unnecessary.
 */
export function needsCertificateCheck({ hostTrust }: ConnectionAttempt): boolean {
  return hostTrust?.knownHosts?.status === 'authority' && !hostTrust.pin;
}

/**
 * Checks whether the system ssh should log in first. A denied built-in login would incur a penalty that plain ssh does
 * not.
 */
export function shouldDelegateLogin(
  attempt: ConnectionAttempt,
  plan: LoginCredentials,
  request: ProbeRequest,
): boolean {
  const { settings, transport, onTunnel, password, ephemeralKeySource, afterLogin } = request;
  const { keyRing, preferredKey, hasTriedSystemSsh } = plan;
  // Windows' ssh cannot share its connection with further commands.
  const needsBuiltInClient =
    transport || onTunnel || password || ephemeralKeySource || (afterLogin && process.platform === 'win32');
  if (hasTriedSystemSsh || needsBuiltInClient || !canRunSystemSsh(settings)) return false;
  if (needsCertificateCheck(attempt) && settings.strictHostKeyChecking === 'yes') return true;
  return (
    keyRing.prefersUnsupportedIdentity &&
    !keyRing.listKeysToOffer(preferredKey).some(({ fingerprint }) => fingerprint === preferredKey)
  );
}

/** Checks whether `previousAttempt` hit a limitation of the built-in client that the system `ssh` can safely avoid. */
export function needsSystemSsh(
  previousAttempt: ConnectionAttempt,
  { settings, transport, pinnedKey, password, onTunnel }: FallbackRequest,
): boolean {
  const { outcome, login, bySystemSsh, unsupportedKeyword } = previousAttempt;
  // The system ssh cannot use a custom transport, such as an open jump host connection.
  if (bySystemSsh || transport || !canRunSystemSsh(settings)) return false;
  // The system ssh gets no password, provides no tunnel to a next hop, and can enforce only a pin that already matched.
  if (unsupportedKeyword) return !password && !onTunnel && (pinnedKey === undefined || login !== undefined);
  if (typeof outcome === 'string') {
    return (
      outcome === 'abandoned' && (login?.requiresSystemSsh === true || login?.signingError?.kind === 'unsupported')
    );
  }
  // The system ssh cannot enforce a pin that has not been matched yet.
  if (outcome.kind === 'unsupported') return pinnedKey === undefined;
  const acceptsPublicKeys = login?.methods.includes('publickey') && !login.passwordChange;
  return (
    outcome.stage === 'login' &&
    outcome.kind === 'denied' &&
    Boolean(acceptsPublicKeys && login?.unsupportedIdentities?.length)
  );
}

/**
 * Checks whether the system ssh, which runs without prompts, failed for lack of a password or passphrase that sshwhy
 * can prompt for.
 */
export function needsInteractiveRetry({ login }: ConnectionAttempt, keyRing: KeyRing, { ask }: ProbeRequest): boolean {
  if (!ask || !login || login.acceptedMethod || login.skippedToAvoidLockout) return false;
  return login.signingError
    ? login.signingError.kind === 'encrypted'
    : login.password === 'none' || keyRing.keyUnlockers.length > 0;
}
