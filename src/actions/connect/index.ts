import { join } from 'shlex';
import type { MaskedReport } from '../../model/masked-report.ts';
import { importTemporaryIdentity } from '../../sources/ssh/index.ts';
import { InputError } from '../../util/input-error.ts';
import { prepareLiveRun } from '../diagnose/prepare.ts';
import type { LiveHooks, LiveRequest } from '../diagnose/request.ts';
import { runSsh } from '../diagnose/run-ssh.ts';
import { buildSshLogin } from '../diagnose/ssh-arguments.ts';
import { maskErrors, maskValues, type Secrets } from '../pipeline/mask.ts';
import { describeConnection, formatHostBlock } from './format.ts';
import { prepareIdentityContents } from './identities.ts';
import { findFailedHop, hasReachedTarget, shouldStartSsh } from './outcome.ts';
import { MAX_PROBE_COUNT, PathProber } from './path-prober.ts';
import { buildUserRetry, listAlternativeRequests, type ProbedPath } from './paths.ts';

export interface ConnectOptions extends Pick<LiveHooks, 'signal' | 'ask'> {
  /** Whether `ssh` can ask for a password or a passphrase. Default: whether `ask` is set. */
  canPrompt?: boolean;
  /** The connection will only be printed, so no key is pushed for `ssh`. */
  isPrintOnly?: boolean;
}

export interface Connection {
  /** The user, host, path and key, in one line. */
  description: string;
  /** Prints `description` on stderr, runs `ssh` in the foreground, and resolves with its exit status. */
  runSsh(command?: string[], sshFlags?: string[]): Promise<number>;
  formatCommand(command?: string[], sshFlags?: string[]): Promise<string>;
  formatConfig(): Promise<string>;
}

export type ConnectionResult =
  | { connection: Connection }
  | {
      connection?: undefined;
      /** The diagnosis of the path that got furthest. */
      report: MaskedReport;
      /** Replaces the next step of `report`. */
      nextCommand?: string;
    };

/** Probes paths until one is usable or the target rejects the login. Returns the last result of each path. */
async function searchPaths(prober: PathProber, firstRequest: LiveRequest, canPrompt: boolean): Promise<ProbedPath[]> {
  const isPathExplicit = firstRequest.jump !== undefined || firstRequest.via !== undefined;
  const paths: ProbedPath[] = [];
  const queue = [firstRequest];
  let probeCount = 0;
  for (let request of queue) {
    if (++probeCount > MAX_PROBE_COUNT) break;
    let evidence = await prober.probePath(request);
    // A jump host and the target may each need another user, but neither gets a third login.
    for (const isJump of [true, false]) {
      const retryRequest = buildUserRetry(firstRequest, request, evidence);
      if (!retryRequest || Boolean(findFailedHop(evidence)?.isJump) !== isJump) continue;
      probeCount++;
      request = retryRequest;
      evidence = await prober.probePath(request);
    }
    paths.push({ request, evidence });
    if (isPathExplicit || hasReachedTarget(evidence) || shouldStartSsh(evidence, canPrompt)) break;
    if (request === firstRequest || (request.jump === 'none' && queue.length === 2))
      queue.push(...listAlternativeRequests(request, evidence));
  }
  return paths;
}

function createConnection(
  target: string,
  { request, evidence }: ProbedPath,
  identityContents: Map<string, string>,
  secrets: Secrets,
): Connection {
  const description = maskValues(describeConnection(request, evidence), secrets);
  return {
    description,
    async runSsh(command = [], sshFlags = []): Promise<number> {
      using cleanup = new DisposableStack();
      const identityPaths = new Map<string, string>();
      for (const [id, content] of identityContents) {
        identityPaths.set(id, cleanup.use((await importTemporaryIdentity()).createTemporaryIdentity(content)).path);
      }
      const { sshArguments } = await buildSshLogin(request, evidence, identityPaths);
      return await runSsh(
        [...sshFlags, ...sshArguments, ...command],
        request.env,
        `sshwhy: connecting to ${description}`,
      );
    },
    async formatCommand(command = [], sshFlags = []): Promise<string> {
      const { sshArguments } = await buildSshLogin(request, evidence);
      return join(['ssh', ...sshFlags, ...maskValues(sshArguments, secrets), ...command]);
    },
    async formatConfig(): Promise<string> {
      return maskValues(formatHostBlock(target, evidence, await buildSshLogin(request, evidence)), secrets);
    },
  };
}

/** Finds a path, user and key with which `ssh` logs in to `originalRequest.target`, or else diagnoses why none works. */
export async function findConnection(
  originalRequest: LiveRequest,
  options: ConnectOptions = {},
): Promise<ConnectionResult> {
  const { signal, canPrompt = options.ask !== undefined, isPrintOnly } = options;
  const { resolvedRequest, secrets, toPipelineInput } = await prepareLiveRun(
    { ...originalRequest, client: 'openssh' },
    signal,
  );
  if (resolvedRequest.group)
    throw new InputError('ambiguous-target', `${originalRequest.target} names several hosts: specify one.`);
  const request: LiveRequest = {
    ...resolvedRequest,
    client: 'openssh',
    probe: true,
    allowGroup: false,
    isForConnect: true,
  };
  await using prober = new PathProber(request, options);
  const paths = await maskErrors(searchPaths(prober, request, canPrompt), secrets);
  const path = paths.at(-1);
  if (path && shouldStartSsh(path.evidence, canPrompt)) {
    const identityContents = isPrintOnly
      ? new Map()
      : await prepareIdentityContents(prober, path.request, path.evidence);
    // SSHWHY_PASSWORD is in no argument, and masking it would corrupt a user name that equals it.
    return { connection: createConnection(originalRequest.target, path, identityContents, { ...secrets, env: {} }) };
  }
  const [{ explainFailure }, { runPipeline }] = await Promise.all([
    import('./failure.ts'),
    import('../pipeline/index.ts'),
  ]);
  const { evidence, findNextCommand } = explainFailure(originalRequest, paths);
  const { report } = await runPipeline(toPipelineInput(evidence), { ignore: originalRequest.ignore });
  const nextCommand = findNextCommand(report);
  return { report, nextCommand: nextCommand && maskValues(nextCommand, secrets) };
}
