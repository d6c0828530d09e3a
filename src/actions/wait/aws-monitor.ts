import { listInstanceAddresses } from '../../model/destination.ts';
import type { Evidence } from '../../model/evidence.ts';
import { getKnownValue } from '../../model/fact.ts';
import { lookUpResource, type Network, type ResourceId } from '../../model/network.ts';
import type { Report } from '../../model/report.ts';
import type { AwsSession } from '../../sources/aws/index.ts';
import { importInstanceSearch } from '../../sources/aws/index.ts';
import { collectLiveEvidence } from '../diagnose/collect.ts';
import type { LiveRequest } from '../diagnose/request.ts';
import type { SharedRun } from '../diagnose/shared-run.ts';
import { formatTargetAddresses, runRefreshLoop } from './refresh.ts';
import { findProvenBlocker, hasFinding } from './status.ts';

/** The connection results so far. The wait loop updates this object in place. */
export interface RoundObservations {
  /** The partial evidence of the current round. */
  currentEvidence?: Evidence;
  hasResponded: boolean;
  hasLoggedIn: boolean;
}

interface AwsMonitorOptions {
  request: LiveRequest;
  evaluate(evidence: Evidence): Report;
  graceMs: number;
  shared?: SharedRun;
  getAwsSession(): Promise<AwsSession>;
  observations: Readonly<RoundObservations>;
  /** Called when a refresh makes the current round obsolete. */
  onRoundOutdated(): void;
}

/** Lists the values that determine whether instance `id` is connectable: its state and its IP addresses. */
function listStateAndAddresses(network: Network, id: ResourceId): (string | undefined)[] {
  const instance = getKnownValue(lookUpResource(network.instances, id));
  return [getKnownValue(instance?.state), ...listInstanceAddresses(network, instance).map(({ ip }) => ip)];
}

/**
 * Checks whether an instance in `targets` has a new state or IP address. Makes one API call per instance; a full
 * refresh makes about ten. Returns `undefined` if AWS does not return the instance.
 */
export async function pollInstanceChanges(
  getAwsSession: () => Promise<AwsSession>,
  { targets, network }: Evidence,
): Promise<boolean | undefined> {
  const { findAccountInstance } = await importInstanceSearch();
  const targetWithoutAddress = targets.find(({ host }) => !getKnownValue(host));
  for (const { instanceId: id, scope } of targetWithoutAddress ? [targetWithoutAddress] : targets) {
    if (typeof id !== 'string') continue;
    const instance = await findAccountInstance(await getAwsSession(), id, scope?.region.value);
    if (!instance) return undefined;
    const previousValues = listStateAndAddresses(network, id);
    if (listStateAndAddresses(instance.network, id).some((value) => !previousValues.includes(value))) return true;
  }
  return false;
}

/**
 * Refreshes the AWS evidence in parallel with the connection rounds, to detect a new IP address or a permanent blocker.
 */
export class AwsMonitor {
  /** The result of the latest refresh, which has no probe. */
  latestRefresh: { evidence: Evidence; report: Report } | undefined;
  hasGivenUp = false;
  private readonly options: AwsMonitorOptions;
  private readonly startedAt = Date.now();
  private blockedSince: number | undefined;

  constructor(options: AwsMonitorOptions) {
    this.options = options;
  }

  /** Runs until `signal` aborts. */
  run(signal: AbortSignal): Promise<void> {
    const { request, observations, graceMs, shared, getAwsSession } = this.options;
    return runRefreshLoop({
      signal,
      getCurrentEvidence: () =>
        observations.hasLoggedIn ? undefined : (this.latestRefresh?.evidence ?? observations.currentEvidence),
      collectEvidence: () => collectLiveEvidence({ ...request, probe: false }, { signal, shared, getAwsSession }),
      hasChanged: async (previous) => !observations.hasResponded && pollInstanceChanges(getAwsSession, previous),
      getDueTime: () => (this.blockedSince ?? Infinity) + graceMs,
      onRefresh: (evidence) => this.onRefresh(evidence),
    });
  }

  private onRefresh(evidence: Evidence): void {
    const { evaluate, graceMs, observations, onRoundOutdated } = this.options;
    const { currentEvidence, hasResponded } = observations;
    const report = evaluate(evidence);
    if (!this.latestRefresh && currentEvidence && findProvenBlocker(evaluate(currentEvidence)))
      this.blockedSince = this.startedAt;
    this.latestRefresh = { evidence, report };
    // An observed response overrides a predicted block.
    if (hasResponded || !findProvenBlocker(report)) this.blockedSince = undefined;
    else this.blockedSince ??= evidence.collectedAt;
    const hasGraceExpired = evidence.collectedAt - (this.blockedSince ?? Infinity) >= graceMs;
    this.hasGivenUp = hasGraceExpired || hasFinding(report, 'instance-terminated');
    const hasProbedAllHops = currentEvidence?.targets.every(({ probe }) => probe);
    const hasAddressChanged =
      currentEvidence && formatTargetAddresses(currentEvidence) !== formatTargetAddresses(evidence);
    if (this.hasGivenUp || hasAddressChanged || !hasProbedAllHops) onRoundOutdated();
  }
}
