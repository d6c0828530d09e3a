import { setMaxListeners } from 'node:events';
import type { Evidence, Target } from '../../model/evidence.ts';
import { createMissingFact, PENDING } from '../../model/fact.ts';
import { parseCidrSource, parseSourceQuery } from '../../model/source.ts';
import { type InstanceQuery, parseTarget } from '../../model/target.ts';
import { findCallerSource } from '../../sources/aws/index.ts';
import {
  DEFAULT_PORT,
  getTargetOverrides,
  importHostKeyPin,
  resolveHomeDirectory,
  SshConfigTimeoutError,
} from '../../sources/ssh/index.ts';
import { raceWithAbort, TimeBudget } from '../../util/deadline.ts';
import { InputError } from '../../util/input-error.ts';
import { escapeUnprintable } from '../../util/text.ts';
import { findCaller, isSourceAnotherMachine } from './caller.ts';
import { collectHopEvidence } from './collect-hop.ts';
import { EvidenceBuilder } from './evidence-builder.ts';
import {
  type ConnectionHop,
  type HopConfigAddresses,
  listConfigAddresses,
  planHops,
  RestartWithAddressError,
} from './hops.ts';
import { CLEANUP_TIMEOUT_MS, type StartedHop } from './jump-host-pool.ts';
import { preloadModules } from './preload.ts';
import type { LiveHooks, LiveRequest } from './request.ts';
import { createLazySession, type RunContext } from './run-context.ts';
import { collectHopSource } from './source.ts';

function getTargetId(query: InstanceQuery): string {
  return query.kind === 'id' ? query.id : query.text;
}

function createPendingTarget(request: LiveRequest, query: InstanceQuery): Target {
  const { user = null, port = DEFAULT_PORT } = getTargetOverrides(request);
  return {
    id: getTargetId(query),
    instanceId: PENDING,
    scope: null,
    host: PENDING,
    destination: null,
    port,
    source: PENDING,
    user,
    localUser: request.env.USER ?? request.env.USERNAME ?? resolveHomeDirectory(request.env).user,
    keys: PENDING,
    probe: request.probe ? { attempts: [], finished: false } : null,
    ...(request.via && { tunnelType: request.via }),
  };
}

function buildHopFacts(
  { identities, inventoryHost }: LiveRequest,
  { settings, isJump, configuredAs: sshConfigHost }: ConnectionHop,
  isFirst: boolean,
): Partial<Target> {
  // Only the executable is recorded, because its arguments may contain a secret.
  const proxy =
    isFirst && settings.proxyCommand?.match(/(?:"[^"]*"|'[^']*'|\S)+/g)?.find((token) => !token.includes('='));
  const unusedIdentity = isJump && settings.identities.length === 0 && identities[0];
  return {
    port: settings.port,
    user: settings.user,
    client: settings.name,
    ...(inventoryHost && { runBy: 'ansible' }),
    ...(inventoryHost && !isJump && { inventoryHost }),
    ...(settings.unreadConfig && { unreadSshConfig: settings.unreadConfig }),
    ...(isJump && { isJump }),
    ...(sshConfigHost && { sshConfigHost }),
    ...(unusedIdentity && { unusedIdentity }),
    ...(proxy && { proxy }),
  };
}

/** Returns evidence in which nothing is known about the target, because of `reason`. */
function createUnknownEvidence(request: LiveRequest, reason: string, facts: Partial<Target> = {}): Evidence {
  const fact = createMissingFact(reason);
  const target = createPendingTarget(request, parseTarget(request.target).query);
  const missingFacts = { instanceId: fact, host: fact, source: fact, keys: fact };
  return new EvidenceBuilder({ ...target, ...missingFacts, probe: null, ...facts }).evidence;
}

/**
 * Collects evidence for `request`. Queries AWS, finds the caller's IP address and keys, and probes the host
 * concurrently. Then inspects the host, if `request` asks for that.
 */
export async function collectLiveEvidence(request: LiveRequest, hooks: LiveHooks = {}): Promise<Evidence> {
  if (!request.inspectHost && request.hostOutput === undefined) return collectConnectionEvidence(request, hooks);
  return (await import('./inspect-host.ts')).collectInspectedEvidence(request, hooks, collectConnectionEvidence);
}

async function collectConnectionEvidence(request: LiveRequest, { onProgress, ...hooks }: LiveHooks): Promise<Evidence> {
  const { inventoryHost } = request;
  if (inventoryHost?.blocker) {
    const { name: id, blocker } = inventoryHost;
    const reason =
      'reason' in blocker ? blocker.reason : `its connection plugin is ${blocker.connection.value}, not ssh`;
    if (request.singleAttempt)
      throw new InputError('bad-target', escapeUnprintable(`Cannot wait for ${id}: ${reason}.`));
    return createUnknownEvidence(request, reason, { id, runBy: 'ansible', inventoryHost });
  }
  const abortController = new AbortController();
  const signal = AbortSignal.any([abortController.signal, ...(hooks.signal ? [hooks.signal] : [])]);
  setMaxListeners(0, signal);
  const { shared } = hooks;
  const budget = new TimeBudget(request.timeoutMs, shared?.budget);
  const ask = shared ? shared.ask : hooks.ask && budget.pauseDuringPrompts(hooks.ask);
  const baseContext = { ...hooks, request, budget, signal, ask };
  // A restart reuses the session, because an MFA code is valid only once.
  const getAwsSession = shared
    ? () => shared.getAwsSession(request)
    : (hooks.getAwsSession ?? createLazySession(baseContext));
  const sharedContext = { ...baseContext, getAwsSession };
  try {
    const evidence = await collectWithAddresses(sharedContext, onProgress, listConfigAddresses(hooks.previousEvidence));
    return hooks.history && !shared ? await hooks.history.finish(evidence) : evidence;
  } finally {
    abortController.abort();
  }
}

async function collectWithAddresses(
  context: Omit<RunContext, 'caller'>,
  onProgress: LiveHooks['onProgress'],
  addresses: HopConfigAddresses,
): Promise<Evidence> {
  const { request } = context;
  const { query } = parseTarget(request.target);
  const targetBuilder = new EvidenceBuilder(createPendingTarget(request, query));
  if (request.hostKey !== undefined) (await importHostKeyPin()).parseHostKeyPin(request.hostKey);
  const sourceInstanceQuery = parseSourceQuery(request.source);
  const explicitSource = sourceInstanceQuery ? undefined : parseCidrSource(request.source);
  const abortController = new AbortController();
  const signal = AbortSignal.any([abortController.signal, context.signal]);
  setMaxListeners(0, signal);
  const { shared } = context;
  const runSharedLookup = <T>(name: string, lookUp: (lookupSignal: AbortSignal) => T): T =>
    shared && !context.previousEvidence
      ? shared.getOrCompute([name, request.source], () => lookUp(shared.signal))
      : lookUp(signal);
  const caller = runSharedLookup('caller', (lookupSignal) =>
    findCaller({ ...context, signal: lookupSignal }, sourceInstanceQuery),
  );
  const run: RunContext = { ...context, signal, caller };
  if (onProgress) targetBuilder.subscribe(() => signal.aborted || onProgress(targetBuilder.evidence));
  const connections: Promise<unknown>[] = [];
  let hops: ConnectionHop[] = [];
  let lastBuilder = targetBuilder;

  const collectAllHops = async (): Promise<void> => {
    targetBuilder.update({});
    const hopPlan = planHops(request, query, addresses);
    if (!context.previousEvidence) void run.getAwsSession();
    const source =
      explicitSource ??
      context.previousEvidence?.targets[0]?.source ??
      (sourceInstanceQuery
        ? PENDING
        : runSharedLookup('source', (lookupSignal) =>
            findCallerSource(request.env, AbortSignal.any([lookupSignal, AbortSignal.timeout(run.budget.remainingMs)])),
          ));
    const tasks: Promise<unknown>[] = [];
    let previous: StartedHop | undefined;
    const [plannedHops, isRemoteSource] = await Promise.all([
      hopPlan,
      sourceInstanceQuery && isSourceAnotherMachine(run),
    ]);
    // A hop that started after the abort would never be awaited.
    signal.throwIfAborted();
    hops = plannedHops;
    if (isRemoteSource && context.createTransportWrapper) {
      throw new InputError('bad-source', 'wait connects from this machine, so --source cannot name another instance.');
    }
    if (isRemoteSource) run.request = { ...request, probe: false };
    // A failure is reported where the session or the module is used.
    if (!context.previousEvidence) preloadModules(run).catch(() => undefined);
    const startHop = (hop: ConnectionHop, hopRun: RunContext): StartedHop => {
      const builder = hop.isJump ? new EvidenceBuilder(createPendingTarget(request, hop.query)) : targetBuilder;
      if (previous) builder.setPreviousHop(previous.builder);
      const hopName = hop.isAliased && hop.query.kind !== 'id' ? hop.settings.alias : getTargetId(hop.query);
      const id = (!hop.isJump && hop.query.kind !== 'id' && request.inventoryHost?.name) || hopName;
      builder.update({ id, ...buildHopFacts(request, hop, !previous) });
      if (isRemoteSource && request.probe && !previous) builder.update({ isSourceRemote: true });
      context.history?.watchHop(hopRun, builder);
      const sourceCollection = collectHopSource(hopRun, builder, source);
      const { tunnel, connection, completion } = collectHopEvidence(hopRun, hop, builder, previous?.tunnel);
      return { hop, builder, tunnel, connection, completion: Promise.all([sourceCollection, completion]) };
    };
    for (const [index, hop] of plannedHops.entries()) {
      if (context.shouldSkipTarget && !hop.isJump) break;
      if (shared && hop.isJump && request.probe) {
        previous = shared.jumpHosts.acquireHop(hop, previous, signal, (hopSignal) =>
          startHop(hop, { ...run, signal: hopSignal }),
        );
        // A restart identifies its hop by reference.
        hops[index] = previous.hop;
      } else {
        previous = startHop(hop, run);
        connections.push(previous.connection);
      }
      tasks.push(previous.completion);
    }
    await Promise.all(tasks);
    if (context.shouldSkipTarget) lastBuilder = previous?.builder ?? targetBuilder;
  };

  let restart: RestartWithAddressError;
  try {
    await raceWithAbort(collectAllHops(), signal, undefined);
    context.signal.throwIfAborted();
    return lastBuilder.evidence;
  } catch (error) {
    if (error instanceof SshConfigTimeoutError) {
      // ssh_config can replace the host name, so nothing that was collected is known to describe the target.
      return createUnknownEvidence(request, error.message);
    }
    if (!(error instanceof RestartWithAddressError)) throw error;
    restart = error;
  } finally {
    abortController.abort();
    await raceWithAbort<unknown>(Promise.allSettled(connections), AbortSignal.timeout(CLEANUP_TIMEOUT_MS), undefined);
  }
  const laterAddresses = hops.slice(hops.indexOf(restart.hop) + 1).map(({ configuredAs }) => configuredAs);
  return collectWithAddresses({ ...context, previousEvidence: undefined }, onProgress, [
    ...laterAddresses.reverse(),
    restart.address,
  ]);
}
