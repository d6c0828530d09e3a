import { once, setMaxListeners } from 'node:events';
import { createRuleContext, type RuleContext } from '../../engine/rule-context.ts';
import { listPathNodes } from '../../engine/since/path.ts';
import type { Evidence, Target } from '../../model/evidence.ts';
import { getKnownValue } from '../../model/fact.ts';
import { getPeriodStart, type HistoryPeriod } from '../../model/history.ts';
import type { ResourceId } from '../../model/network.ts';
import { findBlockerCauses, listBlockers } from '../../rules/network/history/causes.ts';
import { predictLive } from '../../rules/network/tunnels/index.ts';
import { type AwsSession, type HistoryReader, importHistoryReader } from '../../sources/aws/index.ts';
import { createIdleTimeout } from '../../util/idle-timeout.ts';
import { mapEvidenceTargets } from '../pipeline/history-period.ts';
import type { EvidenceBuilder } from './evidence-builder.ts';
import type { RunContext } from './run-context.ts';

/** Bounds the wait for a lookup after the other evidence is complete. It allows for a new connection and one call. */
const GRACE_PERIOD_MS = 250;
/** Bounds the calls for one blocked target without `--since`, since the account shares the rate limit. */
const MAX_ROUNDS = 4;

function listPathIds({ network, target }: RuleContext): Set<ResourceId> {
  return new Set(listPathNodes(network, target).map(({ id }) => id));
}

/** Looks up the history of a run's targets beside their connection attempts. No attempt waits for it. */
export class HistoryCollector {
  private readonly period: HistoryPeriod | undefined;
  private readonly abortController = new AbortController();
  private readonly readers = new Map<AwsSession, Map<string, HistoryReader>>();
  private readonly readerByInstance = new Map<unknown, HistoryReader>();
  private readonly lookups: Promise<unknown>[] = [];
  /** Resolves when the first lookup is ready to send its request. */
  private lookupSetup: Promise<unknown> | undefined;

  constructor(period?: HistoryPeriod) {
    this.period = period;
    setMaxListeners(0, this.abortController.signal);
  }

  /** Starts the lookup for the hop of `builder` once its path is known to be blocked, or with a period once it is known. */
  watchHop(run: RunContext, builder: EvidenceBuilder): void {
    let isStarted = false;
    const startLookup = (): void => {
      const { network, target } = builder;
      if (isStarted || !target.scope || typeof target.instanceId !== 'string') return;
      const prediction = predictLive(createRuleContext(network, target, Date.now()));
      if (!this.period && listBlockers(prediction).length === 0) return;
      isStarted = true;
      // The history is optional, so no error in it may fail the diagnosis.
      this.lookups.push(this.readHistory(run, builder, target.scope.region.value).catch(() => undefined));
    };
    builder.subscribe(startLookup);
  }

  /**
   * Ends the lookups, and returns `evidence` with their results. It waits for `GRACE_PERIOD_MS`, or with a period up to
   * the run's timeout.
   */
  async finish(evidence: Evidence): Promise<Evidence> {
    const { signal } = this.abortController;
    const waits: Promise<unknown>[] = [Promise.all(this.lookups)];
    if (!this.period && this.lookupSetup) {
      const waitForGracePeriod = (): Promise<unknown> => once(createIdleTimeout(GRACE_PERIOD_MS), 'abort', { signal });
      waits.push(this.lookupSetup.then(waitForGracePeriod).catch(() => undefined));
    }
    await Promise.race(waits);
    this.abortController.abort();
    return mapEvidenceTargets(evidence, (target, { network, collectedAt }): Target => {
      const reader = this.readerByInstance.get(target.instanceId);
      const listSince = this.period && { listSince: getPeriodStart(this.period, evidence.collectedAt) };
      const history = reader?.buildHistory(network, listPathIds(createRuleContext(network, target, collectedAt)));
      if (history) return { ...target, history: { ...history, ...listSince } };
      const missingReason = { missing: `${target.id} is not known to be an EC2 instance` };
      return listSince ? { ...target, history: { events: [], missingReason, ...listSince } } : target;
    });
  }

  private async readHistory(run: RunContext, builder: EvidenceBuilder, region: string): Promise<void> {
    const setup = Promise.all([importHistoryReader(), run.getAwsSession()]);
    this.lookupSetup ??= setup;
    const [{ HistoryReader, ALL_WRITES }, session] = await setup;
    const reader = this.readers
      .getOrInsert(session, new Map())
      .getOrInsertComputed(region, () => new HistoryReader(session, region, this.abortController.signal));
    this.readerByInstance.set(builder.target.instanceId, reader);
    const listSince = this.period ? getPeriodStart(this.period, Date.now()) : Infinity;
    for (let round = 0; ; round += 1) {
      const context = createRuleContext(builder.network, builder.target, Date.now());
      const pathIds = listPathIds(context);
      const blockers = listBlockers(predictLive(context));
      const readDetachedGroups = (): Promise<void> =>
        reader.readDetachedGroups(context.network, reader.buildHistory(context.network, pathIds).events);
      const countExplainedBlockers = async (): Promise<number> => {
        await readDetachedGroups();
        const causes = findBlockerCauses(context, reader.buildHistory(context.network, pathIds));
        return causes.flatMap((cause) => cause.blockers).length;
      };
      const isSearching =
        round < MAX_ROUNDS && blockers.length > 0 && (await countExplainedBlockers()) < blockers.length;
      // Only a lookup by resource reaches far back in a busy account, but it may omit some operations.
      const groupIds = blockers.some(({ layer }) => layer === 'security-group')
        ? getKnownValue(
            context.network.interfaces.items[context.target.destination?.interfaceId ?? '']?.securityGroupIds,
          )
        : [];
      const ids = isSearching ? [...blockers.flatMap(({ resource }) => resource ?? []), ...(groupIds ?? [])] : [];
      const needsAllWrites = isSearching || (reader.completeSince ?? Infinity) > listSince;
      const queries = [...new Set([...(needsAllWrites ? [ALL_WRITES] : []), ...ids.filter((id) => pathIds.has(id))])];
      const openQueries = reader.completeSince === 0 ? [] : queries.filter((query) => reader.hasNextPage(query));
      if (openQueries.length === 0) return blockers.length > 0 ? readDetachedGroups() : undefined;
      // The rate limit allows two calls at once.
      await Promise.all(openQueries.slice(0, 2).map((query) => reader.readPage(query)));
    }
  }
}
