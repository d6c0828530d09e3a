import { setMaxListeners } from 'node:events';
import { EC2Client } from '@aws-sdk/client-ec2';
import type { Ec2Operation } from '../../model/ec2-api.ts';
import { createMissingFact, type Fact, isMissing, type Sourced } from '../../model/fact.ts';
import { formatOrigin, type SettingOrigin } from '../../model/setting-origin.ts';
import { raceWithAbort } from '../../util/deadline.ts';
import type { Environment } from '../../util/environment.ts';
import { createIdleTimeout } from '../../util/idle-timeout.ts';
import { InputError } from '../../util/input-error.ts';
import type { Prompter } from '../../util/prompt.ts';
import { RunCache } from '../../util/run-cache.ts';
import { escapeUnprintable } from '../../util/text.ts';
import { isNotFoundError, isUnsupportedError, toFatalError, toMissingFact } from './api/errors.ts';
import type { Ec2Input, Ec2Output } from './api/operations.ts';
import { toIamAction } from './api/operations.ts';
import { sendPaginated } from './api/pagination.ts';
import { type AwsTransport, openTransport, rejectIncompleteResponses } from './api/transport.ts';
import { isMetadataDisabled } from './caller/instance-metadata.ts';
import { type AwsCredentials, createRenewingProvider, selectCredentialSource } from './credentials/index.ts';
import { type AssumedRole, createAssumeRoleSource } from './credentials/roles.ts';
import {
  type AwsSettingOverrides,
  type AwsSettings,
  buildClientSettings,
  readAwsSettings,
} from './credentials/settings.ts';

/** The timeout of one call, including pages and SDK retries. AWS normally responds in well under a second. */
const CALL_TIMEOUT_MS = 8000;
/** A credential source gets this much idle time even past the deadline, which a slow startup may have used up. */
const MIN_CREDENTIALS_WAIT_MS = 1000;

const credentialsCache = new RunCache<Promise<AwsCredentials>>();

export interface AwsSessionOptions extends AwsSettingOverrides {
  /** Roles to assume in order, starting from the base credentials. */
  roles?: AssumedRole[];
  env: Environment;
  ask?: Prompter;
  signal?: AbortSignal;
  /** Milliseconds since the epoch. */
  deadline: number;
}

export interface CallOptions {
  /**
   * If true, rejected credentials or an unreachable endpoint throw an `InputError` instead of returning a missing fact.
   */
  isEssential?: boolean;
  timeoutMs?: number;
  /** If true, returns only the page for the input's NextToken, so that the caller can paginate. */
  isSinglePage?: boolean;
}

interface ClientConfig {
  region: string;
  endpoint?: string;
  credentials: () => Promise<AwsCredentials>;
  requestHandler: AwsTransport;
}

export interface AwsSession {
  /** Absent if none is configured, in which case the target must specify its region. */
  region?: Sourced<string>;
  profile?: Sourced<string>;
  /** The origin of the credentials. */
  credentials: SettingOrigin;
  /** Returns the credentials, renewing them if they are about to expire. */
  loadCredentials(): Promise<AwsCredentials>;
  /** The requested deadline, extended by the time spent waiting for an MFA code. */
  readonly deadline: number;
  /** The duration of the first EC2 call that AWS responded to, including connection setup. */
  readonly roundTripMs?: number;
  /** Aborts when the session closes. */
  signal: AbortSignal;
  /**
   * Calls an EC2 `operation` and merges its pages. A nonexistent ID returns an empty response. If the operation is
   * unsupported with `input`, it is retried with `options.fallbackInput`.
   */
  call<O extends Ec2Operation>(
    region: string,
    operation: O,
    input: Ec2Input<O>,
    options?: CallOptions & { fallbackInput?: Ec2Input<O> },
  ): Promise<Fact<Ec2Output<O>>>;
  /** Sends a request to another service with the same timeouts. `action` is its IAM action name. */
  request<T>(action: string, send: (signal: AbortSignal) => Promise<T>, timeoutMs?: number): Promise<Fact<T>>;
  /** Builds the SDK client options for `service`, named as in the config file: `ssm`, `ec2_instance_connect`. */
  buildClientConfig(service: string, region: string): ClientConfig;
  settings: AwsSettings;
  close(): void;
}

export async function openAwsSession(options: AwsSessionOptions): Promise<AwsSession> {
  const { env, ask } = options;
  const closeController = new AbortController();
  const signal = options.signal ? AbortSignal.any([options.signal, closeController.signal]) : closeController.signal;
  // A search of every region has more requests in flight than Node's leak warning allows.
  setMaxListeners(0, signal);
  const settings = await readAwsSettings(options, env);
  const transport = await openTransport(env, settings.caBundle, signal);
  const close = (): void => {
    closeController.abort();
    transport.destroy();
  };

  let deadline = options.deadline;
  let isPrompting = false;
  let roundTripMs: number | undefined;
  const baseSource = selectCredentialSource(settings, env, transport, async (serial) => {
    const createMfaError = (reason: string): InputError =>
      new InputError(
        'mfa-required',
        `Profile ${escapeUnprintable(settings.profile.value)} needs an MFA code, and ${reason}.`,
      );
    if (!ask) throw createMfaError('there is no terminal to prompt on');
    const start = Date.now();
    isPrompting = true;
    try {
      const code = (await ask({ text: `MFA code for ${escapeUnprintable(serial)}`, isSecret: true })).replace(
        /\s/g,
        '',
      );
      if (code === '') throw createMfaError('none was entered');
      return code;
    } finally {
      isPrompting = false;
      deadline += Date.now() - start;
    }
  });

  const source = (options.roles ?? []).reduce(
    (previousSource, role) => createAssumeRoleSource(role, previousSource, settings, transport),
    baseSource,
  );

  let credentials: () => Promise<AwsCredentials>;
  let region: Sourced<string> | undefined;
  try {
    const getRemainingMs = (): number => (isPrompting ? CALL_TIMEOUT_MS : deadline - Date.now());
    const cacheKey = JSON.stringify([options.profile, options.credentialOrder, options.roles, env]);
    const loadInitial = (): Promise<AwsCredentials> =>
      waitForCredentials(source.load(), signal, getRemainingMs, formatOrigin(source.origin));
    credentials = createRenewingProvider(source, await credentialsCache.get(cacheKey, loadInitial));
    region = settings.region ?? (await readInstanceRegion(env));
  } catch (error) {
    close();
    throw error;
  }

  const buildClientConfig = (service: string, regionName: string): ClientConfig => ({
    ...buildClientSettings(settings, settings.resolveEndpoint(service)),
    region: regionName,
    credentials,
    requestHandler: transport,
  });
  const requestHandler = rejectIncompleteResponses(transport);
  const clients = new Map<string, EC2Client>();
  const getClient = (regionName: string): EC2Client =>
    clients.getOrInsertComputed(
      regionName,
      () => new EC2Client({ ...buildClientConfig('ec2', regionName), requestHandler }),
    );

  function request<T>(
    action: string,
    send: (signal: AbortSignal) => Promise<T>,
    timeoutMs: number = CALL_TIMEOUT_MS,
    classifyFatalError?: (error: Error) => InputError | undefined,
  ): Promise<Fact<T>> {
    const remainingMs = Math.max(0, Math.ceil(Math.min(timeoutMs, deadline - Date.now())));
    const abortSignal = AbortSignal.any([signal, AbortSignal.timeout(remainingMs)]);
    const timeoutFact = createMissingFact(`${action} timed out`);
    const responsePromise = send(abortSignal).catch((error: Error) => {
      if (abortSignal.aborted) return timeoutFact;
      const fatalError = classifyFatalError?.(error);
      if (fatalError) throw fatalError;
      return toMissingFact(action, error);
    });
    // The SDK ignores the signal while it waits between attempts or renews credentials.
    return raceWithAbort<Fact<T>>(responsePromise, abortSignal, timeoutFact);
  }

  return {
    region,
    profile: source.profile,
    credentials: source.origin,
    loadCredentials: credentials,
    get deadline(): number {
      return deadline;
    },
    get roundTripMs(): number | undefined {
      return roundTripMs;
    },
    signal,
    close,
    buildClientConfig,
    settings,
    request,
    async call<O extends Ec2Operation>(
      regionName: string,
      operation: O,
      input: Ec2Input<O>,
      { isEssential, timeoutMs, fallbackInput, isSinglePage }: CallOptions & { fallbackInput?: Ec2Input<O> } = {},
    ): Promise<Fact<Ec2Output<O>>> {
      const send = (abortSignal: AbortSignal): Promise<Ec2Output<O>> =>
        sendPaginated(getClient(regionName), operation, input, abortSignal, isSinglePage).catch((error: Error) => {
          if (isNotFoundError(error, input)) return {} as Ec2Output<O>;
          if (!fallbackInput || !isUnsupportedError(error)) throw error;
          return sendPaginated(getClient(regionName), operation, fallbackInput, abortSignal);
        });
      const requestContext = { credentials: source.origin, region: regionName, endpoint: settings.endpoint };
      const classifyFatalError = isEssential
        ? (error: Error): InputError | undefined => toFatalError(error, requestContext)
        : undefined;
      const startedAt = performance.now();
      const response = await request(toIamAction(operation), send, timeoutMs, classifyFatalError);
      if (!isMissing(response)) roundTripMs ??= performance.now() - startedAt;
      options.signal?.throwIfAborted();
      return response;
    },
  };
}

/**
 * Reads the region from instance metadata. Like the AWS CLI, an SDK client without a region falls back to it on EC2.
 */
async function readInstanceRegion(env: Environment): Promise<Sourced<string> | undefined> {
  if (isMetadataDisabled(env)) return undefined;
  const value = await new EC2Client({}).config.region().catch(() => undefined);
  return value ? { value, origin: { kind: 'instance-metadata' } } : undefined;
}

/**
 * Waits for `credentialsPromise` until `getRemainingMs` reaches 0. It is polled because a prompt extends the deadline.
 */
function waitForCredentials<T>(
  credentialsPromise: Promise<T>,
  signal: AbortSignal,
  getRemainingMs: () => number,
  originName: string,
): Promise<T> {
  let timer: NodeJS.Timeout | undefined;
  const minimumWait = createIdleTimeout(MIN_CREDENTIALS_WAIT_MS);
  const timeout = new Promise<never>((_, reject) => {
    const checkDeadline = (): void => {
      const remainingMs = getRemainingMs();
      if (signal.aborted) reject(signal.reason);
      else if (remainingMs > 0) timer = setTimeout(checkDeadline, Math.min(remainingMs, CALL_TIMEOUT_MS));
      else if (!minimumWait.aborted) minimumWait.addEventListener('abort', checkDeadline);
      else
        reject(
          new InputError('no-credentials', `Timed out loading AWS credentials from ${escapeUnprintable(originName)}.`),
        );
    };
    signal.addEventListener('abort', () => reject(signal.reason), { once: true });
    timer = setTimeout(checkDeadline, 0);
  });
  return Promise.race([credentialsPromise, timeout]).finally(() => clearTimeout(timer));
}
