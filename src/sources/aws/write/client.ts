import { setTimeout as sleep } from 'node:timers/promises';
import { EC2Client } from '@aws-sdk/client-ec2';
import type { AdditionChange } from '../../../model/addition.ts';
import { raceWithAbort } from '../../../util/deadline.ts';
import { InputError } from '../../../util/input-error.ts';
import { rejectIncompleteResponses } from '../api/transport.ts';
import { type AwsSession, type AwsSessionOptions, openAwsSession } from '../session.ts';
import * as commands from './commands.ts';
import { AwsCallError, classifyFailure } from './errors.ts';
import { buildResourceQuery, type ResourcePage, type TaggedResource, toTaggedResources } from './resources.ts';

const CREDENTIALS_TIMEOUT_MS = 30_000;
/** All attempts of a call end within a minute, which is less than the lifetime of a `revoking` lease. */
const ATTEMPT_TIMEOUT_MS = 8000;
const MAX_ATTEMPTS = 6;

export interface AwsCall {
  operation: string;
  input: object;
}

export interface AwsWriterOptions extends Pick<AwsSessionOptions, 'env' | 'ask' | 'profile' | 'region' | 'roles'> {
  /** The first delay between attempts, which then doubles. */
  retryDelayMs: number;
}

/**
 * Sends the calls of `fix` and `undo` to one region. It has no abort signal, since changes are reverted after an
 * interrupt. It retries by itself, because the SDK does not report whether an earlier attempt may have taken effect.
 */
export class AwsWriter {
  readonly region: string;
  readonly profile?: string;
  private readonly session: AwsSession;
  private readonly client: EC2Client;
  private readonly retryDelayMs: number;
  private accountPromise?: Promise<string>;

  private constructor(session: AwsSession, region: string, retryDelayMs: number) {
    this.session = session;
    this.region = region;
    this.profile = session.profile?.value;
    this.retryDelayMs = retryDelayMs;
    const config = session.buildClientConfig('ec2', region);
    const requestHandler = rejectIncompleteResponses(config.requestHandler);
    this.client = new EC2Client({ ...config, requestHandler, maxAttempts: 1 });
  }

  static async open({ retryDelayMs, ...options }: AwsWriterOptions): Promise<AwsWriter> {
    const session = await openAwsSession({ ...options, deadline: Date.now() + CREDENTIALS_TIMEOUT_MS });
    if (session.region) return new AwsWriter(session, session.region.value, retryDelayMs);
    session.close();
    throw new InputError('no-region', 'No AWS region is set: pass --region or set AWS_REGION.');
  }

  /** Returns the ID of the account that the credentials belong to. */
  getAccountId(): Promise<string> {
    this.accountPromise ??= import('./identity.ts').then(({ createAccountReader }) =>
      this.retryCall('sts:GetCallerIdentity', createAccountReader(this.session, this.region)),
    );
    return this.accountPromise;
  }

  /** Throws an `AwsCallError` if the call fails. */
  send({ operation, input }: AwsCall): Promise<object> {
    // biome-ignore lint/performance/noDynamicNamespaceImportAccess: the module holds only commands that are used.
    const Command = commands[operation as keyof typeof commands] as typeof commands.DescribeRouteTables;
    return this.retryCall(`ec2:${operation}`, (abortSignal) => this.client.send(new Command(input), { abortSignal }));
  }

  /** Sends `call` as a dry run, and throws if it is denied. Returns true if the endpoint performed it nevertheless. */
  async checkPermission({ operation, input }: AwsCall): Promise<boolean> {
    try {
      await this.send({ operation, input: { ...input, DryRun: true } });
      return true;
    } catch (error) {
      if (!(error instanceof AwsCallError) || ['denied', 'throttled', 'no-response'].includes(error.reason))
        throw error;
      return error.reason === 'duplicate' && error.mayHaveApplied;
    }
  }

  /** Reads the resources for changes of `kind`: those of `parentId`, or else all in the region. */
  async listResources(kind: AdditionChange['kind'], parentId?: string): Promise<TaggedResource[]> {
    const { operation, input } = buildResourceQuery(kind, parentId);
    const resources: TaggedResource[] = [];
    const seenTokens = new Set<string | undefined>();
    let NextToken: string | undefined;
    do {
      seenTokens.add(NextToken);
      const page: ResourcePage = await this.send({ operation, input: { ...input, NextToken } }).catch(
        (error: unknown) => {
          if (parentId && error instanceof AwsCallError && error.reason === 'not-found') return {};
          throw error;
        },
      );
      resources.push(...toTaggedResources(page));
      NextToken = page.NextToken;
      if (NextToken && seenTokens.has(NextToken)) {
        throw new InputError('aws-call-failed', `ec2:${operation} returned the same NextToken twice.`);
      }
    } while (NextToken);
    return resources;
  }

  close(): void {
    this.session.close();
  }

  private async retryCall<T>(action: string, sendAttempt: (signal: AbortSignal) => Promise<T>): Promise<T> {
    let mayHaveApplied = false;
    for (let attempt = 1; ; attempt++) {
      try {
        const signal = AbortSignal.timeout(ATTEMPT_TIMEOUT_MS);
        // The SDK ignores the signal while it renews credentials.
        const response = await raceWithAbort<T | undefined>(sendAttempt(signal), signal, undefined);
        if (response === undefined) throw new Error('timed out');
        return response;
      } catch (error) {
        const reason = classifyFailure(error as Error);
        mayHaveApplied ||= reason === 'no-response';
        if (attempt === MAX_ATTEMPTS || (reason !== 'no-response' && reason !== 'throttled')) {
          throw new AwsCallError(action, error as Error, mayHaveApplied);
        }
        await sleep(this.retryDelayMs * 2 ** (attempt - 1) * (0.5 + Math.random() / 2));
      }
    }
  }
}
