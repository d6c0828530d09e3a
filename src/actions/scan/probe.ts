import type { Evidence, Target } from '../../model/evidence.ts';
import { getKnownValue } from '../../model/fact.ts';
import type { SkippedScope } from '../../model/fleet.ts';
import { mapConcurrently } from '../../util/concurrency.ts';
import { formatQuantity } from '../../util/text.ts';
import { collectLiveEvidence } from '../diagnose/collect.ts';
import type { SharedRun } from '../diagnose/shared-run.ts';
import type { ScanHooks, ScanRequest } from './request.ts';

/** Low enough for a laptop's file descriptor limit and a NAT table, and not to resemble an attack. */
const PROBE_CONCURRENCY = 16;
/** The timeout for one connection and login. It limits how long a host that drops packets occupies a pool slot. */
const HOST_TIMEOUT_MS = 10_000;

/** Connects once to each running instance that has an IP address, directly or through `evidence.fleetJump`. */
export async function probeFleet(
  evidence: Evidence,
  { user, identities, port, env, jump, profiles }: ScanRequest,
  shared: SharedRun,
  { signal, onProgress }: ScanHooks,
): Promise<{ targets: Target[]; skippedScopes: SkippedScope[] }> {
  const jumpTargets = evidence.fleetJump?.targets ?? [];
  const total = evidence.targets.length;
  let doneCount = 0;
  let skippedCount = 0;
  const probeTarget = async (target: Target): Promise<Target> => {
    if (!getKnownValue(target.host) || evidence.network.instances.items[target.id]?.state !== 'running') return target;
    const timeoutMs = Math.min(HOST_TIMEOUT_MS, shared.budget.remainingMs);
    // A timeout caused by the scan's deadline would be misreported as a host failure.
    if (timeoutMs < HOST_TIMEOUT_MS / 2) {
      skippedCount++;
      return target;
    }
    const request = { user, identities, port, env, timeoutMs, probe: true, singleAttempt: true };
    // A jump host's alias and key are in ssh_config. A block for an instance's IP address makes it be looked up again.
    const awsScope = { region: target.scope?.region.value, profile: profiles[0] && target.scope?.profile?.value };
    const pathOptions = evidence.fleetJump ? { jump, ...awsScope } : { sshConfig: 'none' };
    const previousEvidence = { ...evidence, targets: [...jumpTargets, target] };
    const { targets } = await collectLiveEvidence(
      { ...request, ...pathOptions, target: target.id },
      { signal, previousEvidence, shouldSkipConsole: true, ...(evidence.fleetJump && { shared }) },
    );
    return targets.at(-1) ?? target;
  };
  const targets = await mapConcurrently(evidence.targets, PROBE_CONCURRENCY, async (target) => {
    const result = await probeTarget(target);
    onProgress?.({ stage: 'probing', done: ++doneCount, total, instanceCount: total });
    return result;
  });
  const scopeLabel = `the connection to ${formatQuantity(skippedCount, 'instance')}`;
  return {
    targets,
    skippedScopes: skippedCount > 0 ? [{ scopeLabel, reason: 'the scan timed out; increase --timeout' }] : [],
  };
}
