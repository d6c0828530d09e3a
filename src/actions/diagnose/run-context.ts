import type { AwsSession } from '../../sources/aws/index.ts';
import { importCredentials, importSession } from '../../sources/aws/index.ts';
import type { TimeBudget } from '../../util/deadline.ts';
import type { CallerInstances } from './caller.ts';
import type { LiveHooks, LiveRequest } from './request.ts';

/** How long to wait for AWS after a successful login, when it can only add context. */
export const AWS_SHORT_WAIT_MS = 400;
/**
 * How long to wait for AWS when it may supply the user or explain a failure. Covers loading credentials and searching
 * other regions.
 */
const AWS_LONG_WAIT_MS = 3000;

/** The state that all hops of one run share. */
export interface RunContext extends Omit<LiveHooks, 'onProgress'> {
  request: LiveRequest;
  budget: TimeBudget;
  /** Aborts when the run ends for any reason. */
  signal: AbortSignal;
  /** Returns the run's AWS session, which the first call opens. */
  getAwsSession(): Promise<AwsSession>;
  caller: CallerInstances;
}

export function createLazySession({
  request,
  budget,
  signal,
  ask,
}: Pick<RunContext, 'request' | 'budget' | 'signal' | 'ask'>): () => Promise<AwsSession> {
  let sessionPromise: Promise<AwsSession> | undefined;
  const createSession = async (): Promise<AwsSession> => {
    const { region, profile, origins, env, declared } = request;
    const { openAwsSession } = await importSession();
    const sessionOptions = { region, profile, origins, roles: declared?.roles };
    const session = await openAwsSession({ ...sessionOptions, env, ask, signal, deadline: budget.deadline });
    if (signal.aborted) session.close();
    else signal.addEventListener('abort', () => session.close());
    return session;
  };
  return () => {
    sessionPromise ??= createSession();
    // Prevents an unhandled rejection: for a host outside AWS, the session may never be awaited.
    sessionPromise.catch(() => undefined);
    return sessionPromise;
  };
}

/** Returns the flag of the request, if any, that requires an EC2 instance. */
export function findInstanceOnlyFlag({ via, instanceConnect, inspectHost }: LiveRequest): string | undefined {
  if (inspectHost) return '--inspect-host';
  return via ? `--via ${via}` : instanceConnect ? '--instance-connect' : undefined;
}

/** Checks whether AWS is required, because `request` disables the probe or sets an AWS flag. */
export function needsAws(request: LiveRequest): boolean {
  const { probe, profile, region } = request;
  return !probe || findInstanceOnlyFlag(request) !== undefined || profile !== undefined || region !== undefined;
}

/** Resolves when the time allowed for the AWS lookup of a host that may be outside AWS has elapsed. */
export async function waitForAws({ request, budget, signal, getAwsSession }: RunContext): Promise<void> {
  const { hasCredentialSource } = await importCredentials();
  const env = { ...request.env, AWS_EC2_METADATA_DISABLED: 'true' };
  const isConfigured = await hasCredentialSource(request, env).catch(() => false);
  // Instance metadata, the last credential source, responds immediately on EC2 and never elsewhere.
  const shortWait = budget.wait(AWS_SHORT_WAIT_MS, signal).then(() => false);
  const didOpen = getAwsSession().then(
    () => true,
    () => false,
  );
  if (isConfigured || (await Promise.race([didOpen, shortWait]))) await budget.wait(AWS_LONG_WAIT_MS, signal);
  else await shortWait;
}
