import { isMissing, type Sourced } from '../../model/fact.ts';
import { formatScopeLabel, type SkippedScope } from '../../model/fleet.ts';
import {
  type AwsSession,
  FALLBACK_REGION,
  openAwsSession,
  type RegionQuery,
  readRegion,
  validateRegion,
} from '../../sources/aws/index.ts';
import { listDistinct } from '../../util/collections.ts';
import { mapConcurrently } from '../../util/concurrency.ts';
import { InputError } from '../../util/input-error.ts';
import { escapeUnprintable } from '../../util/text.ts';
import type { RegionListing } from './evidence.ts';
import { parseRegionNames, type ScanHooks, type ScanRequest } from './request.ts';

/** Each region has about ten calls in flight. Beyond this limit, parsing the responses is the bottleneck. */
const REGION_CONCURRENCY = 8;

interface RegionSession {
  session: AwsSession;
  region: Sourced<string>;
}

async function listEnabledRegions(session: AwsSession): Promise<Sourced<string>[]> {
  const response = await session.call(
    session.region?.value ?? FALLBACK_REGION,
    'DescribeRegions',
    {},
    { isEssential: true },
  );
  if (isMissing(response))
    throw new InputError('not-listed', `The regions could not be listed, because ${response.missing}.`);
  const names = listDistinct((response.Regions ?? []).map(({ RegionName }) => RegionName));
  return names.sort().map((value) => ({ value, origin: { kind: 'flag', name: '--region all' } }));
}

function getDefaultRegion({ region }: AwsSession): Sourced<string> {
  if (region) return region;
  throw new InputError('no-region', 'No AWS region is set: pass --region REGION or --region all.');
}

/**
 * Lists the instances in each region of each profile. Returns the failed regions in `skippedScopes`, or throws if all
 * fail.
 */
export async function listFleet(
  request: ScanRequest,
  query: RegionQuery,
  deadline: () => number,
  { signal, ask, onProgress }: ScanHooks,
): Promise<{ listings: RegionListing[]; skippedScopes: SkippedScope[] }> {
  const names = parseRegionNames(request);
  const requestedRegions = names
    .filter((name) => name !== 'all')
    .map((value) => validateRegion({ value, origin: { kind: 'flag', name: '--region' } }));
  const profiles = request.profiles.length > 0 ? listDistinct(request.profiles) : [undefined];
  const sessions: AwsSession[] = [];
  const failures: { scopeName: string; error: InputError }[] = [];
  const createFailureHandler =
    (scopeName: string) =>
    (error: unknown): [] => {
      if (!(error instanceof InputError)) throw error;
      failures.push({ scopeName, error });
      return [];
    };

  async function openRegionSessions(profile: string | undefined): Promise<RegionSession[]> {
    const { env } = request;
    const session = await openAwsSession({
      profile,
      region: requestedRegions[0]?.value,
      env,
      ask,
      signal,
      deadline: deadline(),
    });
    sessions.push(session);
    if (names.includes('all')) return (await listEnabledRegions(session)).map((region) => ({ session, region }));
    return (requestedRegions.length > 0 ? requestedRegions : [getDefaultRegion(session)]).map((region) => ({
      session,
      region,
    }));
  }

  try {
    const pendingSessions = profiles.map((profile) =>
      openRegionSessions(profile).catch(createFailureHandler(formatScopeLabel(undefined, profile))),
    );
    const regionSessions = (await Promise.all(pendingSessions)).flat();
    const progress = { stage: 'listing' as const, done: 0, total: regionSessions.length, instanceCount: 0 };
    const reportProgress = (regionCount: number, instanceCount: number): void => {
      progress.done += regionCount;
      progress.instanceCount += instanceCount;
      onProgress?.({ ...progress });
    };
    reportProgress(0, 0);
    const results = await mapConcurrently(regionSessions, REGION_CONCURRENCY, ({ session, region }) => {
      const { profile, credentials } = session;
      return readRegion(session, region.value, { ...query, onInstances: (count) => reportProgress(0, count) })
        .then((listing): RegionListing[] => [
          { ...listing, scope: { region, ...(profile && { profile }), credentials } },
        ])
        .catch(createFailureHandler(formatScopeLabel(region.value, profile?.value)))
        .finally(() => reportProgress(1, 0));
    });
    const listings = results.flat();
    const skippedScopes = failures
      .sort((left, right) => left.scopeName.localeCompare(right.scopeName, 'en'))
      .map(({ scopeName, error }) => ({ scopeLabel: scopeName, reason: error.message }));
    const [firstFailure, ...otherFailures] = failures;
    if (listings.length > 0 || !firstFailure) return { listings, skippedScopes };
    if (otherFailures.every(({ error }) => error.message === firstFailure.error.message)) throw firstFailure.error;
    const reasons = skippedScopes.map(({ scopeLabel, reason }) => `${scopeLabel}: ${reason}`).join(' ');
    throw new InputError(firstFailure.error.code, escapeUnprintable(`Nothing could be scanned. ${reasons}`));
  } finally {
    for (const session of sessions) session.close();
  }
}
