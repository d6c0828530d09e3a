import { logIn } from './auth/login.ts';
import { checkClientRestrictions } from './auth/restrictions.ts';
import { checkShell } from './exec/command.ts';
import { verifyHostKey } from './handshake/host-key/index.ts';
import { scanHostKey } from './handshake/host-key/scan.ts';
import { getClientAlgorithms } from './handshake/negotiation.ts';
import { waitForJumpHost } from './handshake/packet-size.ts';
import { loadSsh2, openSshSession, type SshSession } from './handshake/session.ts';
import type { LoginCredentials, ProbeRequest } from './probe.ts';
import { createHeartbeatRunner } from './remote-command.ts';
import { StagedAttempt } from './staged-attempt.ts';
import { shouldDelegateLogin } from './system-ssh/fallback.ts';
import type { Transport } from './transport/direct.ts';
import { createJumpTransport } from './transport/jump.ts';

/**
 * Fetches the host key that ssh would negotiate over a second connection, since a key exchange reveals only one key. If
 * that connection fails, `attempt` ends as abandoned.
 */
async function fetchOpenSshHostKey(
  attempt: StagedAttempt,
  session: SshSession,
  transport: Transport,
  request: ProbeRequest,
): Promise<Buffer | undefined> {
  const { isKeyTypeChangedByPin, unsupportedKeyType } = session;
  if (!isKeyTypeChangedByPin && !unsupportedKeyType) return undefined;
  const offers = attempt.record.negotiation?.offers;
  const { deadline, now, settings } = request;
  const scanAttempt = new StagedAttempt({ startedAt: 0, deadline, now, onChange: () => undefined });
  attempt.pauseBeforeStage('host-key');
  attempt.onEnd(() => scanAttempt.end('abandoned'));
  try {
    const stream = await transport(scanAttempt);
    if (unsupportedKeyType) return offers && (await scanHostKey(scanAttempt, stream, offers, unsupportedKeyType));
    return (await openSshSession(scanAttempt, stream, loadSsh2(), settings)).hostKey.blob;
  } catch (error) {
    if (scanAttempt.signal.aborted) attempt.end('abandoned');
    throw error;
  } finally {
    scanAttempt.end('abandoned');
  }
}

/** Runs all stages of one connection. A jump host's connection stays open afterward. */
export async function runStages(
  attempt: StagedAttempt,
  transport: Transport,
  credentials: Promise<LoginCredentials | null>,
  request: ProbeRequest,
): Promise<void> {
  const { settings, pinnedKey, password, ask, scriptPath, onTunnel, fetchConsoleKeys, ephemeralKeySource } = request;
  try {
    if (settings.systemSshOptions?.ProxyUseFdpass && settings.proxyCommand && !request.transport) {
      attempt.record.unsupportedKeyword = 'ProxyUseFdpass';
      return;
    }
    const streamPromise = transport(attempt);
    const ssh2Promise = loadSsh2();
    ssh2Promise.catch(() => undefined); // It is awaited only if TCP connects.
    const session = await openSshSession(attempt, await streamPromise, ssh2Promise, settings, pinnedKey);
    if (!checkClientRestrictions(attempt, session, settings, pinnedKey)) return;
    const openSshHostKey = await fetchOpenSshHostKey(attempt, session, transport, request);
    const { verifyHost } = await verifyHostKey(attempt, session, {
      settings,
      pinnedKey,
      fetchConsoleKeys,
      ask,
      openSshHostKey,
    });
    const plan = await attempt.waitFor(credentials);
    if (!plan) return;
    const { user, preferredKey, keyRing: keys } = plan;
    if (shouldDelegateLogin(attempt.record, plan, request)) {
      const { clientOrder, unsupportedIdentities } = keys;
      const identityFields = { clientOrder, ...(unsupportedIdentities.length > 0 && { unsupportedIdentities }) };
      attempt.record.login = { user, methods: [], offeredKeys: [], ...identityFields, requiresSystemSsh: true };
      return;
    }
    await logIn(attempt, session, {
      user,
      keys,
      preferredKey,
      settings,
      verifyHost,
      password,
      ask,
      ephemeralKeySource,
    });
    if (onTunnel) {
      await waitForJumpHost(attempt, session, getClientAlgorithms(settings));
      attempt.recordOutcome('succeeded');
      // Deferred by one tick, so that later hops can disconnect first.
      request.signal?.addEventListener('abort', () => setImmediate(() => attempt.end('succeeded')));
      onTunnel((host, port) => createJumpTransport(session.client, host, port, attempt.networkWaitMs));
      return;
    }
    await checkShell(attempt, session, settings, scriptPath);
    await request.afterLogin?.(attempt, createHeartbeatRunner(attempt, session.client), session.client);
    attempt.end('succeeded');
  } catch (error) {
    // A stage throws to exit an attempt that has ended. Any other error is a bug in sshwhy.
    if (!attempt.signal.aborted) throw error;
  } finally {
    if (attempt.record.outcome === 'running') attempt.end('abandoned');
  }
}
