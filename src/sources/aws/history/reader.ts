import { setTimeout as sleep } from 'node:timers/promises';
import { CloudTrailClient, LookupEventsCommand } from '@aws-sdk/client-cloudtrail';
import { createMissingFact, getKnownValue, isMissing, type Missing } from '../../../model/fact.ts';
import { type ChangeEvent, type ChangeHistory, HISTORY_ACTION } from '../../../model/history.ts';
import type { Network, ResourceId, SecurityGroup } from '../../../model/network.ts';
import { raceWithAbort } from '../../../util/deadline.ts';
import { createThrottledFact } from '../api/errors.ts';
import type { AwsTransport } from '../api/transport.ts';
import { toSecurityGroup } from '../normalize/rules.ts';
import type { AwsSession } from '../session.ts';
import { buildChangeEvents } from './events.ts';
import { type CallRecord, parseCallRecord } from './record.ts';

/** The query for every write in the Region. Any other query is a resource ID. */
export const ALL_WRITES = '';
const PAGE_SIZE = 50;
/** The calls of one query, including throttled ones. */
const MAX_CALLS = 100;
const CALLS_PER_WINDOW = 2;
/** One second, and a margin for jitter. */
const WINDOW_MS = 1100;

/** The times of this process's latest calls, by Region. */
const callTimes = new Map<string, number[]>();

async function waitForRateLimit(region: string, signal: AbortSignal): Promise<void> {
  const times = callTimes.getOrInsert(region, []);
  const getDelayMs = (): number => (times.at(-CALLS_PER_WINDOW) ?? -Infinity) + WINDOW_MS - performance.now();
  for (let delayMs = getDelayMs(); delayMs > 0; delayMs = getDelayMs()) await sleep(delayMs, undefined, { signal });
  signal.throwIfAborted();
  if (times.push(performance.now()) > CALLS_PER_WINDOW) times.shift();
}

function listDetachedGroupIds(network: Network, events: ChangeEvent[]): ResourceId[] {
  const writes = events.flatMap((event) => event.writes);
  const ids = writes.flatMap((write) => (write.field === 'securityGroupIds' && write.previous) || []);
  return [...new Set(ids)].filter((id) => !Object.hasOwn(network.securityGroups.items, id));
}

interface QueryState {
  callCount: number;
  nextToken?: string;
  isDone?: boolean;
  pendingPage?: Promise<void>;
}

/** Reads the CloudTrail event history of one Region, newest first. The targets of a run share its pages. */
export class HistoryReader {
  /** See `ChangeHistory.completeSince`. */
  completeSince: number | undefined;
  private readonly client: CloudTrailClient;
  private readonly session: AwsSession;
  private readonly region: string;
  private readonly signal: AbortSignal;
  private readonly queries = new Map<string, QueryState>();
  private readonly records = new Map<string, CallRecord>();
  private readonly subnetIds = new Map<string, ResourceId>();
  private readonly detachedGroups = new Map<ResourceId, SecurityGroup | undefined>();
  private failure: Missing | undefined;
  private throttling: Missing | undefined;

  constructor(session: AwsSession, region: string, signal: AbortSignal) {
    this.session = session;
    this.region = region;
    this.signal = signal;
    // If EC2 is a mock, the real CloudTrail describes another account.
    if (session.settings.endpoint && !session.settings.resolveEndpoint('cloudtrail'))
      this.failure = createMissingFact('a custom endpoint is set for EC2 but not for CloudTrail');
    const config = session.buildClientConfig('cloudtrail', region);
    const requestHandler: AwsTransport = {
      ...config.requestHandler,
      handle: async (request, options) => {
        await waitForRateLimit(region, options?.abortSignal as AbortSignal);
        return config.requestHandler.handle(request, options);
      },
    };
    this.client = new CloudTrailClient({ ...config, requestHandler, maxAttempts: 1 });
  }

  hasNextPage(query: string): boolean {
    const state = this.queries.get(query);
    return !this.failure && !this.signal.aborted && !state?.isDone && (state?.callCount ?? 0) < MAX_CALLS;
  }

  /** Reads the next page of `query`, or waits for the one that another target has requested. */
  readPage(query: string): Promise<void> {
    const state = this.queries.getOrInsert(query, { callCount: 0 });
    state.pendingPage ??= raceWithAbort(this.fetchPage(query, state), this.signal, undefined).finally(() => {
      state.pendingPage = undefined;
    });
    return state.pendingPage;
  }

  /** Builds the history of `resourceIds`, which are resources of `network`, from the pages read so far. */
  buildHistory(network: Network, resourceIds: Set<ResourceId>): ChangeHistory {
    const { completeSince, subnetIds } = this;
    const interfaceIds = new Map(
      Object.values(network.instances.items).map(({ id, interfaceIds: [primaryId = ''] }) => [id, primaryId]),
    );
    const records = [...this.records.values()].sort((left, right) => right.time - left.time);
    const events = buildChangeEvents(records, { completeSince, interfaceIds, subnetIds })
      .map((event) => ({ ...event, writes: event.writes.filter(({ resourceId }) => resourceIds.has(resourceId)) }))
      .filter(({ writes }) => writes.length > 0);
    const missingReason = this.failure ?? this.throttling;
    const detachedGroups = listDetachedGroupIds(network, events).flatMap((id) => this.detachedGroups.get(id) ?? []);
    return {
      events,
      ...(detachedGroups.length > 0 && { detachedGroups }),
      ...(completeSince !== undefined && { completeSince }),
      ...(missingReason && { missingReason }),
    };
  }

  /** Reads the security groups that `events` detached, so that reattaching them can be simulated. */
  async readDetachedGroups(network: Network, events: ChangeEvent[]): Promise<void> {
    const ids = listDetachedGroupIds(network, events).filter((id) => !this.detachedGroups.has(id));
    if (ids.length === 0 || this.signal.aborted) return;
    for (const id of ids) this.detachedGroups.set(id, undefined);
    const Filters = [{ Name: 'group-id', Values: ids }];
    const response = await this.session.call(this.region, 'DescribeSecurityGroups', { Filters });
    for (const raw of getKnownValue(response)?.SecurityGroups ?? [])
      if (raw.GroupId) this.detachedGroups.set(raw.GroupId, toSecurityGroup(raw, raw.GroupId));
  }

  private async fetchPage(query: string, state: QueryState): Promise<void> {
    state.callCount += 1;
    const command = new LookupEventsCommand({
      LookupAttributes: [
        query === ALL_WRITES
          ? { AttributeKey: 'ReadOnly', AttributeValue: 'false' }
          : { AttributeKey: 'ResourceName', AttributeValue: query },
      ],
      MaxResults: PAGE_SIZE,
      NextToken: state.nextToken,
    });
    const page = await this.session.request(HISTORY_ACTION, (signal) =>
      this.client.send(command, { abortSignal: AbortSignal.any([signal, this.signal]) }),
    );
    if (this.signal.aborted) return;
    this.throttling =
      isMissing(page) && page.missing === createThrottledFact(HISTORY_ACTION).missing ? page : undefined;
    if (this.throttling) return;
    // The SDK parses an empty body as a response without the list.
    if (isMissing(page) || (!page.Events && !page.NextToken)) {
      this.failure ??= isMissing(page) ? page : createMissingFact(`${HISTORY_ACTION} returned an empty response`);
      return;
    }
    const { Events = [], NextToken: nextToken } = page;
    // The SDK does not validate types. Anything but a list counts as one malformed record.
    const events = Array.isArray(Events) ? Events : [{}];
    const records = events.map(({ CloudTrailEvent = '' }) => parseCallRecord(CloudTrailEvent));
    for (const record of records) {
      if (!record) continue;
      // The complete query determines the order of calls in the same second.
      if (query === ALL_WRITES) this.records.delete(record.id);
      this.records.set(record.id, record);
    }
    if (records.includes(undefined)) this.failure ??= createMissingFact('CloudTrail returned a malformed record');
    else if (nextToken && nextToken === state.nextToken)
      this.failure ??= createMissingFact(`${HISTORY_ACTION} returned the same NextToken twice`);
    else if (query === ALL_WRITES)
      this.completeSince = nextToken ? (events.at(-1)?.EventTime?.getTime() ?? this.completeSince) : 0;
    Object.assign(state, { nextToken, isDone: !nextToken });
    await this.readAssociations(records.flatMap((record) => record ?? []));
  }

  /** A record that replaces an association names no subnet, so the subnet is read from the current associations. */
  private async readAssociations(records: CallRecord[]): Promise<void> {
    const listIds = (field: 'NetworkAclId' | 'RouteTableId'): string[] =>
      records.flatMap(({ request, response }) => (response.NewAssociationId && request[field]) || []);
    const [aclIds, tableIds] = [listIds('NetworkAclId'), listIds('RouteTableId')];
    const { session, region } = this;
    const [acls, tables] = await Promise.all([
      aclIds.length > 0
        ? session.call(region, 'DescribeNetworkAcls', { Filters: [{ Name: 'network-acl-id', Values: aclIds }] })
        : undefined,
      tableIds.length > 0
        ? session.call(region, 'DescribeRouteTables', { Filters: [{ Name: 'route-table-id', Values: tableIds }] })
        : undefined,
    ]);
    for (const { Associations = [] } of getKnownValue(acls)?.NetworkAcls ?? [])
      for (const { NetworkAclAssociationId: id, SubnetId } of Associations)
        if (id && SubnetId) this.subnetIds.set(id, SubnetId);
    for (const { Associations = [] } of getKnownValue(tables)?.RouteTables ?? [])
      for (const { RouteTableAssociationId: id, SubnetId } of Associations)
        if (id && SubnetId) this.subnetIds.set(id, SubnetId);
  }
}
