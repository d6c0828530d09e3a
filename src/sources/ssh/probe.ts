import pRetry from 'p-retry';
import type { Client } from 'ssh2';
import type { ConnectionAttempt, Probe } from '../../model/probe.ts';
import { raceWithAbort } from '../../util/deadline.ts';
import type { Environment } from '../../util/environment.ts';
import type { Prompter } from '../../util/prompt.ts';
import type { EphemeralKeySource } from './auth/login.ts';
import type { ClientSettings } from './client.ts';
import type { KeyRing } from './keys/index.ts';
import { isPenaltyFree } from './lockout/denials.ts';
import type { RemoteRunner } from './remote-command.ts';
import { MIN_STAGE_WAIT_MS, StagedAttempt } from './staged-attempt.ts';
import { runStages } from './stages.ts';
import { needsInteractiveRetry, needsSystemSsh } from './system-ssh/fallback.ts';
import { probeWithSystemSsh } from './system-ssh/index.ts';
import { createDirectTransport, type Transport } from './transport/direct.ts';
import { createProxyCommandTransport } from './transport/proxy-command.ts';

export { loadSsh2 } from './handshake/session.ts';

/** Delays of 250, 500 and 1000 ms outlast an sshd restart, and still report a persistent refusal in about 2 s. */
const RETRY_BACKOFF = { retries: 3, minTimeout: 250, factor: 2 };
/** If the host is still booting at the second login, further retries are left to the `wait` command. */
const MAX_LOGINS = 2;
/** The longest TCP timeout when the network model proves a block. An open path responds well within this time. */
const MAX_BLOCK_CONFIRMATION_MS = 1000;

export interface LoginPlan {
  user: string;
  /** The fingerprint of a key that must be offered before the server's `MaxAuthTries` is reached. */
  preferredKey?: string;
}

/**
 * Runs after the shell has responded. It may call `enterStage` for more time, or end `attempt`; otherwise the attempt
 * succeeds.
 */
export type AfterLogin = (attempt: StagedAttempt, run: RemoteRunner, client?: Client) => Promise<void>;

/** Creates a transport from a jump host to the next hop. */
export type JumpTransportFactory = (host: string, port: number) => Transport;

export interface ProbeRequest {
  host: string;
  port: number;
  settings: ClientSettings;
  /** The environment of the subprocesses that the probe starts. */
  env?: Environment;
  password?: string;
  ask?: Prompter;
  /** A public key, or its fingerprint, that the host must have. */
  pinnedKey?: string;
  /** Fetches the host key fingerprints in the console output. Called only when they can affect the result. */
  fetchConsoleKeys?: () => Promise<string[]>;
  scriptPath?: string;
  ephemeralKeySource?: EphemeralKeySource;
  /** Awaited after the host key stage. `null` ends the attempt there as `abandoned`. */
  login: Promise<LoginPlan | null>;
  keyRing: Promise<KeyRing>;
  /** In epoch milliseconds. */
  deadline: number;
  /** The clock for `deadline`, which may pause during prompts. */
  now?: () => number;
  /** Resolves if the model proves that the network blocks the connection, with the API round trip in ms if known. */
  blocked: Promise<number | undefined>;
  /** Stops the probe, which then resolves with its results so far. */
  signal?: AbortSignal;
  /** Receives a copy of the probe after each change. */
  onProgress(probe: Probe): void;
  /** Defaults to the ProxyCommand if there is one, and otherwise to a direct TCP connection. */
  transport?: Transport;
  /** Wraps the selected transport. */
  wrapTransport?: (transport: Transport) => Transport;
  singleAttempt?: boolean;
  afterLogin?: AfterLogin;
  /** Marks the host as a jump host: no shell is requested, and the connection stays open until `signal` aborts. */
  onTunnel?: (tunnel: JumpTransportFactory) => void;
}

export interface LoginCredentials extends LoginPlan {
  keyRing: KeyRing;
  hasTriedSystemSsh?: true;
}

class RetryableError extends Error {}

/**
 * Returns the TCP timeout for a predicted block. The instance is in the API's region, so `apiRoundTripMs` estimates the
 * latency of an open path. The result covers a second SYN and its response.
 */
export function computeConfirmationMs(apiRoundTripMs: number = Number.POSITIVE_INFINITY): number {
  return Math.min(MIN_STAGE_WAIT_MS + Math.ceil(2 * apiRoundTripMs), MAX_BLOCK_CONFIRMATION_MS);
}

/** Connects to `request.host` and logs in, retrying transient failures. Records each attempt in the result. */
export async function probeHost(request: ProbeRequest): Promise<Probe> {
  const { deadline, signal, settings, afterLogin, env = {}, now = Date.now } = request;
  const startedAt = now();
  const confirmationStartedAt = Date.now();
  const probe: Probe = { attempts: [], finished: false };
  const baseTransport =
    request.transport ??
    (settings.proxyCommand
      ? createProxyCommandTransport(settings.proxyCommand, env)
      : createDirectTransport(request.host, request.port, settings, request.blocked));
  const transport = request.wrapTransport?.(baseTransport) ?? baseTransport;
  // The caller reports a rejection of these promises; here it only means that no login is tried.
  const credentials = Promise.all([request.login, request.keyRing]).then(
    ([plan, keyRing]) => plan && { ...plan, keyRing },
    () => null,
  );
  const retryController = new AbortController();
  let currentAttempt: StagedAttempt | undefined;
  let confirmationDeadline: number | undefined;

  const shortenTimeoutIfBlocked = (): void => {
    if (confirmationDeadline === undefined || currentAttempt?.stage !== 'tcp') return;
    currentAttempt.shortenTimeout(confirmationDeadline);
    if (currentAttempt.signal.aborted) retryController.abort();
  };
  const onChange = (): void => {
    shortenTimeoutIfBlocked();
    request.onProgress(structuredClone(probe));
  };
  const stopProbe = (): void => {
    retryController.abort();
    currentAttempt?.end('abandoned');
  };
  const startAttempt = (): StagedAttempt => {
    currentAttempt = new StagedAttempt({ startedAt, deadline, now, onChange });
    probe.attempts.push(currentAttempt.record);
    return currentAttempt;
  };
  const fallBackToSystemSsh = async (previousAttempt: ConnectionAttempt): Promise<void> => {
    const plan = await raceWithAbort(credentials, retryController.signal, null);
    if (!plan || retryController.signal.aborted) return;
    const systemSshAttempt = startAttempt();
    systemSshAttempt.addSecret(request.password);
    await probeWithSystemSsh(systemSshAttempt, { settings, user: plan.user, env, previousAttempt, afterLogin });
    if (
      !previousAttempt.login?.requiresSystemSsh ||
      retryController.signal.aborted ||
      !needsInteractiveRetry(systemSshAttempt.record, plan.keyRing, request)
    )
      return;
    const keyRing = { ...plan.keyRing, unsupportedIdentities: [] };
    await runStages(startAttempt(), transport, Promise.resolve({ ...plan, keyRing, hasTriedSystemSsh: true }), request);
  };
  request.blocked.then(
    (roundTripMs) => {
      // The API round trip does not describe a path through a jump host or a tunnel.
      confirmationDeadline = confirmationStartedAt + computeConfirmationMs(request.transport ? undefined : roundTripMs);
      shortenTimeoutIfBlocked();
    },
    () => undefined,
  );
  signal?.addEventListener('abort', stopProbe);
  if (signal?.aborted) stopProbe();

  try {
    await pRetry(
      async () => {
        const builtInAttempt = startAttempt();
        await runStages(builtInAttempt, transport, credentials, request);
        if (needsSystemSsh(builtInAttempt.record, request)) return fallBackToSystemSsh(builtInAttempt.record);
        if (request.singleAttempt) return;
        if (shouldRetryAttempt(builtInAttempt.record, probe) && hasTimeToRetry(probe, deadline - now()))
          throw new RetryableError();
      },
      {
        ...RETRY_BACKOFF,
        signal: retryController.signal,
        shouldRetry: ({ error }) => error instanceof RetryableError,
      },
    );
  } catch (error) {
    if (!(error instanceof RetryableError) && error !== retryController.signal.reason) throw error;
  } finally {
    signal?.removeEventListener('abort', stopProbe);
  }
  probe.finished = true;
  onChange();
  return probe;
}

/**
 * Retries only failures that incur no penalty. sshd penalizes each connection that gets its banner and does not log in.
 */
function shouldRetryAttempt(attempt: ConnectionAttempt, probe: Probe): boolean {
  const { outcome } = attempt;
  if (typeof outcome === 'string' || outcome.stage === 'command') return false;
  if (outcome.stage !== 'login') return !attempt.serverVersion && ['refused', 'closed'].includes(outcome.kind);
  const loginCount = probe.attempts.filter(({ login }) => login).length;
  return isPenaltyFree(attempt) && loginCount < MAX_LOGINS;
}

/** Checks that a retry can finish. One that the deadline interrupts would obscure the previous result. */
function hasTimeToRetry({ attempts }: Probe, remainingMs: number): boolean {
  const backoffMs = RETRY_BACKOFF.minTimeout * RETRY_BACKOFF.factor ** (attempts.length - 1);
  return backoffMs + MIN_STAGE_WAIT_MS < remainingMs;
}
