import { inferDestinationKind } from '../../model/destination.ts';
import { type Evidence, getSourceCidr } from '../../model/evidence.ts';
import { createMissingFact } from '../../model/fact.ts';
import { formatScopeLabel } from '../../model/fleet.ts';
import type { MaskedReport } from '../../model/masked-report.ts';
import { parseCidrSource } from '../../model/source.ts';
import { findCallerSource, findLocalInstance } from '../../sources/aws/index.ts';
import { importSnapshotReader, wrapSnapshotErrors } from '../../sources/snapshot/index.ts';
import { DEFAULT_PORT } from '../../sources/ssh/index.ts';
import { getWorkTimeoutMs } from '../../util/deadline.ts';
import { InputError } from '../../util/input-error.ts';
import { escapeUnprintable, formatList } from '../../util/text.ts';
import { SharedRun } from '../diagnose/shared-run.ts';
import { buildScanTargets, mergeListings, toListedRegion } from './evidence.ts';
import { describeFilters } from './filters.ts';
import type { ScanHooks, ScanRequest } from './request.ts';
import { applyLocalSource, createJumpSource, parseSourceInstance } from './source.ts';

function importPipeline(): Promise<typeof import('../pipeline/index.ts')> {
  return import('../pipeline/index.ts');
}

async function collectFleetEvidence(request: ScanRequest, hooks: ScanHooks): Promise<Evidence> {
  const shared = new SharedRun(getWorkTimeoutMs(request), hooks);
  try {
    const hasJump = request.jump !== undefined && request.jump !== 'none';
    const fleetJump = hasJump ? await (await import('./jump.ts')).collectJumpEvidence(request, shared) : undefined;
    return await collectInstanceEvidence(request, hooks, shared, fleetJump);
  } finally {
    await shared.close();
  }
}

async function collectInstanceEvidence(
  request: ScanRequest,
  hooks: ScanHooks,
  shared: SharedRun,
  fleetJump: Evidence | undefined,
): Promise<Evidence> {
  const { filters, probe, env } = request;
  const { budget, ask } = shared;
  const jumpHost = fleetJump?.targets.at(-1);
  const sourceInstance = jumpHost ? createJumpSource(jumpHost) : parseSourceInstance(request);
  const explicitSource = sourceInstance ? undefined : parseCidrSource(request.source);
  const isSourceLocal = request.source === undefined && !jumpHost;
  const timeoutSignal = AbortSignal.any([
    AbortSignal.timeout(budget.remainingMs),
    ...(hooks.signal ? [hooks.signal] : []),
  ]);
  const sourceLookup = sourceInstance ? undefined : (explicitSource ?? findCallerSource(env, timeoutSignal));
  const [{ listFleet }, localInstance] = await Promise.all([
    import('./list.ts'),
    isSourceLocal ? findLocalInstance(env, timeoutSignal) : undefined,
  ]);
  const sourceFilter = sourceInstance?.filter ?? (localInstance && { Name: 'instance-id', Values: [localInstance.id] });
  const includeLinks =
    jumpHost !== undefined ||
    sourceFilter !== undefined ||
    inferDestinationKind(getSourceCidr(explicitSource?.value)) !== 'public';
  const query = { filters, source: sourceFilter, includeLinks, includeLoginData: probe };
  const onProgress: ScanHooks['onProgress'] = (progress) => {
    // The rules load while the requests that follow the first page are in flight. `scanFleet` reports a load error.
    if (progress.instanceCount) setImmediate(() => importPipeline().catch(() => undefined));
    hooks.onProgress?.(progress);
  };
  const listingHooks = { ...hooks, ask, onProgress };
  const { listings, skippedScopes } = await listFleet(request, query, () => budget.deadline, listingHooks);

  const network = mergeListings(listings);
  const source =
    sourceInstance?.findSource(network, skippedScopes.length === 0) ??
    (await sourceLookup) ??
    createMissingFact('no source was given');
  const port = request.port ? { value: request.port, origin: { kind: 'flag', name: '-p' } as const } : DEFAULT_PORT;
  const defaultTargets = buildScanTargets(listings, network, { port, source, via: jumpHost?.id }).filter(
    ({ id }) => !fleetJump?.targets.some(({ instanceId }) => instanceId === id),
  );
  const targets = isSourceLocal ? await applyLocalSource(defaultTargets, network, localInstance) : defaultTargets;
  const fleet = { regions: listings.map(toListedRegion), skippedScopes, filter: describeFilters(filters) };
  const evidence: Evidence = { collectedAt: Date.now(), network, targets, fleet, ...(fleetJump && { fleetJump }) };
  if (!probe) return evidence;
  const probeResult = await (await import('./probe.ts')).probeFleet(evidence, request, shared, hooks);
  return {
    ...evidence,
    targets: probeResult.targets,
    fleet: { ...fleet, skippedScopes: [...skippedScopes, ...probeResult.skippedScopes] },
  };
}

async function readFleetEvidence(path: string, request: ScanRequest): Promise<Evidence> {
  const [{ readSnapshot }, { selectSnapshotFleet }] = await Promise.all([
    importSnapshotReader(),
    import('./snapshot.ts'),
  ]);
  const snapshot = await readSnapshot(path);
  if (snapshot.evidence.group) {
    const message = `${path} is the diagnosis of a group, not a scan: use \`sshwhy --snapshot\` without \`scan\`.`;
    throw new InputError('bad-usage', escapeUnprintable(message));
  }
  return wrapSnapshotErrors(path, () => selectSnapshotFleet(snapshot, request));
}

/**
 * Throws if the filter matched no instance, so that a typo cannot pass. An incomplete scan is already `unknown`,
 * because a match may be in a skipped region.
 */
function checkFilterMatched({ targets, fleet }: Evidence, snapshotPath: string | undefined): void {
  if (targets.length > 0 || !fleet?.filter || fleet.skippedScopes.length > 0) return;
  const scope =
    snapshotPath ?? formatList(fleet.regions.map(({ region, profile }) => formatScopeLabel(region, profile)));
  const message = `No instance matches ${fleet.filter} in ${scope}: check --tag, --filter, --region and --profile.`;
  throw new InputError('no-such-instance', escapeUnprintable(message));
}

/** Evaluates every instance that `request` selects, from AWS or from a snapshot. */
export async function scanFleet(request: ScanRequest, hooks: ScanHooks = {}): Promise<MaskedReport> {
  const { snapshot, save, ignore, env } = request;
  const evidence =
    snapshot === undefined ? await collectFleetEvidence(request, hooks) : await readFleetEvidence(snapshot, request);
  hooks.signal?.throwIfAborted();
  checkFilterMatched(evidence, snapshot);
  const input = { evidence, secrets: { env }, snapshotPath: snapshot };
  const { runPipeline } = await importPipeline();
  return (await runPipeline(input, { save, ignore })).report;
}
