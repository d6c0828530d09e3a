import type { Instance, Reservation } from '@aws-sdk/client-ec2';
import pRetry from 'p-retry';
import { isPublicAddress } from '../../../model/address.ts';
import type { ConsoleFacts } from '../../../model/console.ts';
import type { AwsScope } from '../../../model/evidence.ts';
import { type Fact, getKnownValue, isMissing, type Missing, type Sourced } from '../../../model/fact.ts';
import { AUTO_SCALING_GROUP_TAG } from '../../../model/group.ts';
import type { Network, ResourceId } from '../../../model/network.ts';
import type { InstanceQuery } from '../../../model/target.ts';
import { deduplicateBy, filterPreferred, listDistinct } from '../../../util/collections.ts';
import { InputError } from '../../../util/input-error.ts';
import { escapeUnprintable, formatShortList } from '../../../util/text.ts';
import { buildFilter, escapeFilterValue } from '../api/filters.ts';
import type { Ec2Input } from '../api/operations.ts';
import { readConsole } from '../console/index.ts';
import { normalizeResponses } from '../normalize/index.ts';
import { getNameTag, listResponseInstances } from '../normalize/responses.ts';
import type { AwsSession, CallOptions } from '../session.ts';
import { LARGE_PAGE } from './collector.ts';
import { type CollectionScope, collectInstance, createInitialResponses } from './instance.ts';

export interface FoundInstance {
  instanceId: ResourceId;
  scope: AwsScope;
  /** The network as known from the DescribeInstances response. All other facts are pending. */
  network: Network;
  collect(onProgress?: (network: Network) => void, collectionScope?: CollectionScope): Promise<Network>;
  /** Reads the console output, without caching. `collect` omits it, because most runs do not need it. */
  readConsole(): Promise<Fact<ConsoleFacts | null>>;
}

interface InstanceMatch {
  instance: Instance;
  reservation: Reservation;
  region: Sourced<string>;
}

/** A name matches several instances, or an Auto Scaling group where one is expected. */
export class GroupMatchError extends InputError {
  /** Without terminated instances. */
  readonly instances: FoundInstance[];

  constructor(message: string, instances: FoundInstance[]) {
    super('ambiguous-target', message);
    this.instances = instances;
  }
}

/** A new instance ID is eventually consistent. The retries total 1.75 s, which a mistyped ID also costs. */
const JUST_LAUNCHED_RETRIES = { retries: 3, minTimeout: 250, factor: 2 };
/** A short timeout, so that one distant or firewalled region does not delay the search. */
const OTHER_REGION_CALL_OPTIONS: CallOptions = { timeoutMs: 4000 };
const MAX_LISTED_MATCHES = 10;

/** Finds the instance that matches `query`. Returns `null` if none exists, or a missing fact if the search failed. */
export async function findInstance(session: AwsSession, query: InstanceQuery): Promise<Fact<FoundInstance | null>> {
  const region = resolvePrimaryRegion(session, query);
  const matches = await searchRegion(session, query, region, { isEssential: true });
  if (isMissing(matches)) return matches;
  if (matches.length > 0) return selectInstance(session, query, matches);
  if (query.kind === 'id') return findRecentlyLaunchedInstance(session, query, region);
  // The name may be a host name, so a region that could not be searched is not an error.
  if (query.kind === 'name' && !query.text.includes('.'))
    return getKnownValue(await findInOtherRegions(session, query)) ?? null;
  return null;
}

/** Looks up `id` once, in one region, for an instance that may belong to another account. */
export async function findAccountInstance(
  session: AwsSession,
  id: ResourceId,
  region?: string,
): Promise<FoundInstance | undefined> {
  const query: InstanceQuery = { kind: 'id', text: id, id, region };
  const matches = getKnownValue(await searchRegion(session, query, resolvePrimaryRegion(session, query), {}));
  return matches?.length ? selectInstance(session, query, matches) : undefined;
}

/** Searches the account's other regions. Returns a missing fact if nothing matched and some region's search failed. */
export async function findInOtherRegions(
  session: AwsSession,
  query: InstanceQuery,
): Promise<Fact<FoundInstance | null>> {
  // A private IP is meaningful only inside one network, so a match in another region would be a coincidence.
  if (getQueryRegion(query) || ('address' in query && !isPublicAddress(query.address))) return null;
  const primaryRegion = resolvePrimaryRegion(session, query).value;
  const regionsResponse = await session.call(primaryRegion, 'DescribeRegions', {}, OTHER_REGION_CALL_OPTIONS);
  if (isMissing(regionsResponse)) return regionsResponse;
  const searches = (regionsResponse.Regions ?? []).flatMap(({ RegionName: value }) =>
    value && value !== primaryRegion
      ? [searchRegion(session, query, { value, origin: { kind: 'region-search' } }, OTHER_REGION_CALL_OPTIONS)]
      : [],
  );
  // An ID or an address is in one region at most, but a name can be in several.
  const firstMatch =
    query.kind !== 'name' && (await waitForFirstMatch(searches, (result) => Boolean(getKnownValue(result)?.length)));
  const results = firstMatch ? [firstMatch] : await Promise.all(searches);
  const matches = results.flatMap((result) => getKnownValue(result) ?? []);
  return matches.length > 0 ? selectInstance(session, query, matches) : (results.find(isMissing) ?? null);
}

/** Lists the Name tags and Auto Scaling groups of the first page of live instances in the session's region. */
export async function listInstanceNames(session: AwsSession): Promise<string[]> {
  if (!session.region) return [];
  const input = { ...LARGE_PAGE, ...buildFilter('instance-state-name', ['pending', 'running', 'stopping', 'stopped']) };
  const options = { ...OTHER_REGION_CALL_OPTIONS, isSinglePage: true };
  const response = await session.call(session.region.value, 'DescribeInstances', input, options);
  const tags = listResponseInstances(response).flatMap(({ Tags = [] }) => Tags);
  return listDistinct(
    tags.map(({ Key, Value }) => (Key === 'Name' || Key === AUTO_SCALING_GROUP_TAG ? Value : undefined)),
  );
}

async function findRecentlyLaunchedInstance(
  session: AwsSession,
  query: InstanceQuery,
  region: Sourced<string>,
): Promise<FoundInstance | null> {
  const retryController = new AbortController();
  const retrySearch = pRetry(
    async () => {
      const matches = getKnownValue(await searchRegion(session, query, region, {}));
      if (!matches?.length) throw new Error('not visible yet');
      return selectInstance(session, query, matches);
    },
    {
      ...JUST_LAUNCHED_RETRIES,
      maxRetryTime: Math.max(0, session.deadline - Date.now()),
      signal: AbortSignal.any([session.signal, retryController.signal]),
    },
  ).catch(() => null);
  const otherRegionSearch = findInOtherRegions(session, query);
  const foundInstance = getKnownValue(
    await waitForFirstMatch([retrySearch, otherRegionSearch], (result) => Boolean(getKnownValue(result))),
  );
  retryController.abort();
  session.signal.throwIfAborted();
  if (foundInstance) return foundInstance;
  const missingReason = await otherRegionSearch;
  if (!isMissing(missingReason)) return null;
  throw new InputError(
    'no-such-instance',
    `There is no instance ${query.text} in ${region.value}, and some other regions could not be searched because ${missingReason.missing}: check the ID, --region and --profile.`,
  );
}

/** Resolves with the first result of `promises` that satisfies `predicate`, without waiting for the others. */
function waitForFirstMatch<T>(promises: Promise<T>[], predicate: (result: T) => boolean): Promise<T | undefined> {
  return new Promise((resolve, reject) => {
    const checks = promises.map(async (promise) => {
      const result = await promise;
      if (predicate(result)) resolve(result);
    });
    Promise.all(checks).then(() => resolve(undefined), reject);
  });
}

function getQueryRegion(query: InstanceQuery): Sourced<string> | undefined {
  return 'region' in query && query.region ? { value: query.region, origin: { kind: 'target' } } : undefined;
}

function resolvePrimaryRegion(session: AwsSession, query: InstanceQuery): Sourced<string> {
  const region = getQueryRegion(query) ?? session.region;
  if (region) return region;
  throw new InputError('no-region', 'No AWS region is set: use --region, set AWS_REGION, or add one to the profile.');
}

async function searchRegion(
  session: AwsSession,
  query: InstanceQuery,
  region: Sourced<string>,
  options: CallOptions,
): Promise<Fact<InstanceMatch[]>> {
  let matches: InstanceMatch[] = [];
  let missingReason: Missing | undefined;
  for (const round of buildSearchRounds(query)) {
    // An account can hide instances that an AWS service manages, such as EKS Auto Mode nodes, from Describe calls.
    const calls = round.map((input) =>
      session.call(region.value, 'DescribeInstances', { ...input, IncludeManagedResources: true }, options),
    );
    const responses = await Promise.all(calls);
    const roundMatches = responses
      .flatMap((response) => getKnownValue(response)?.Reservations ?? [])
      .flatMap((reservation) => (reservation.Instances ?? []).map((instance) => ({ instance, reservation, region })))
      .filter((match) => query.kind !== 'name' || hasNameTag(match, query.text) || isGroupMember(match, query.text));
    matches = matches.concat(roundMatches);
    missingReason = responses.find(isMissing);
    if (missingReason || matches.some(isLive)) break;
  }
  return matches.length > 0 ? matches : (missingReason ?? []);
}

/**
 * Builds the DescribeInstances inputs for `query`. The calls of one round run concurrently. A later round is broader,
 * and runs only if the earlier ones found no live instance.
 */
function buildSearchRounds(query: InstanceQuery): Ec2Input<'DescribeInstances'>[][] {
  if (query.kind === 'id') return [[{ InstanceIds: [query.id] }]];
  if (query.kind === 'name') {
    const escapedName = escapeFilterValue(query.text);
    // Filters are case-sensitive, so each letter becomes a wildcard and the caller filters the response.
    return [
      [buildFilter('tag:Name', [escapedName])],
      [
        buildFilter('tag:Name', [escapedName.toLowerCase(), escapedName.replace(/\p{L}/gu, '?')]),
        buildFilter(`tag:${AUTO_SCALING_GROUP_TAG}`, [escapedName]),
      ],
    ];
  }
  const { address } = query;
  if (address.includes(':')) return [[buildFilter('network-interface.ipv6-addresses.ipv6-address', [address])]];
  const publicIpFilter = buildFilter('ip-address', [address]);
  const privateIpFilter = buildFilter('private-ip-address', [address]);
  // Several VPCs can use the same private IP, so all the filters run in one round to find every match.
  return isPublicAddress(address)
    ? [[publicIpFilter], [buildFilter('network-interface.addresses.association.public-ip', [address]), privateIpFilter]]
    : [[privateIpFilter, buildFilter('network-interface.addresses.private-ip-address', [address]), publicIpFilter]];
}

function isLive({ instance }: InstanceMatch): boolean {
  return instance.State?.Name !== 'terminated' && instance.State?.Name !== 'shutting-down';
}

function hasNameTag({ instance }: InstanceMatch, name: string): boolean {
  return getNameTag(instance)?.toLowerCase() === name.toLowerCase();
}

function isGroupMember(match: InstanceMatch, groupName: string): boolean {
  const { Tags = [] } = match.instance;
  return isLive(match) && Tags.some(({ Key, Value }) => Key === AUTO_SCALING_GROUP_TAG && Value === groupName);
}

function selectInstance(session: AwsSession, query: InstanceQuery, candidates: InstanceMatch[]): FoundInstance {
  const liveMatches = filterPreferred(
    deduplicateBy(candidates, ({ instance }) => instance.InstanceId ?? ''),
    isLive,
  );
  const matches = filterPreferred(
    liveMatches,
    (match) => query.kind === 'name' && (getNameTag(match.instance) === query.text || isGroupMember(match, query.text)),
  );
  const [match] = matches;
  const isGroupExpected = query.kind === 'name' && query.isGroupExpected;
  if (match && matches.length === 1 && !(isGroupExpected && isGroupMember(match, query.text)))
    return toFoundInstance(session, query, match);
  if (query.kind !== 'name') throw new InputError('ambiguous-target', formatAmbiguityMessage(query, matches));
  const instances = matches.filter(isLive).map((liveMatch) => toFoundInstance(session, query, liveMatch));
  throw new GroupMatchError(formatAmbiguityMessage(query, matches), instances);
}

function toFoundInstance(
  session: AwsSession,
  query: InstanceQuery,
  { instance, reservation, region }: InstanceMatch,
): FoundInstance {
  const isOtherRegion = session.region && session.region.value !== region.value;
  const responses = createInitialResponses({ ...reservation, Instances: [instance] });
  return {
    instanceId: instance.InstanceId ?? query.text,
    scope: {
      ...(reservation.OwnerId && { account: { value: reservation.OwnerId, origin: { kind: 'instance-owner' } } }),
      region,
      ...(session.profile && { profile: session.profile }),
      credentials: session.credentials,
      ...(isOtherRegion && { requestedRegion: session.region }),
    },
    network: normalizeResponses(responses),
    collect: (onProgress, collectionScope) =>
      collectInstance(session, region.value, instance, responses, onProgress, collectionScope),
    readConsole: () => readConsole(session, region.value, instance),
  };
}

function formatAmbiguityMessage(query: InstanceQuery, matches: InstanceMatch[]): string {
  const descriptions = matches.map(({ instance, region }) => {
    const details = [instance.State?.Name, instance.PublicIpAddress ?? instance.PrivateIpAddress, region.value];
    return `${instance.InstanceId} (${details.filter(Boolean).join(', ')})`;
  });
  return escapeUnprintable(
    `${query.text} matches ${matches.length} instances; specify one by ID: ${formatShortList(descriptions, MAX_LISTED_MATCHES)}.`,
  );
}
