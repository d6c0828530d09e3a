import type { ScriptEvidence } from '../../../model/scripts.ts';
import type { HostChanges } from '../../../model/user-data-commands.ts';
import { deduplicateBy } from '../../../util/collections.ts';
import type { ProvisionerSession } from './execute.ts';
import { collectPrecedingChanges, collectSessionChanges } from './host-changes.ts';
import { findDefaultDockerInstall, mayAwaitCloudInit } from './host-usage.ts';
import { configuresProxyOrMirror, listEgressRequirements } from './issues/effects.ts';
import { canUserDataSetProxy, hasUnevaluatedUserData, type ProvisionedHost } from './provisioned-host.ts';
import { getRunEffects } from './runs.ts';
import { simulateSessions } from './sessions.ts';
import type { RemoteStep } from './steps.ts';

/** Lists the steps that change who can connect to `host`, with their changes. */
function listAccessChanges(sessions: ProvisionerSession[], host: ProvisionedHost): [RemoteStep, HostChanges][] {
  if (sessions.length < 2 || hasUnevaluatedUserData(host)) return [];
  return sessions.flatMap((session) => {
    const changes = collectSessionChanges(session);
    return changes ? [[session.step, changes]] : [];
  });
}

/** Simulates the steps of `hosts`, and groups the results by `targetId`. Requires `loadShellParser`. */
export function analyzeProvisioning(hosts: ProvisionedHost[]): ScriptEvidence {
  const evidence: ScriptEvidence = {};
  for (const host of hosts) {
    const sessions = simulateSessions(host);
    const hasProxyOrMirror =
      canUserDataSetProxy(host) || sessions.some(({ runs }) => runs.some(configuresProxyOrMirror));
    const changes = listAccessChanges(sessions, host);
    const dockerInstallLocation = findDefaultDockerInstall(sessions, host);
    const awaitedInstanceId = sessions.some(mayAwaitCloudInit) ? host.instanceId : undefined;
    for (const [index, { step, issues, runs, unanalyzedScripts }] of sessions.entries()) {
      if (step.targetId === undefined) continue;
      const targetEvidence = evidence[step.targetId] ?? { issues: [], egressRequirements: [] };
      targetEvidence.issues.push(...issues);
      if (dockerInstallLocation) targetEvidence.dockerInstallLocation = dockerInstallLocation;
      if (awaitedInstanceId) targetEvidence.awaitedInstanceId = awaitedInstanceId;
      if (unanalyzedScripts.length > 0)
        targetEvidence.unreadScripts = deduplicateBy(
          [...(targetEvidence.unreadScripts ?? []), ...unanalyzedScripts],
          ({ name, location }) => `${location.file} ${name}`,
        );
      const packageUses = host.packageManagers ? [] : runs.flatMap((run) => getRunEffects(run).packages);
      if (packageUses.length > 0) targetEvidence.packageUses = [...(targetEvidence.packageUses ?? []), ...packageUses];
      if (!hasProxyOrMirror) targetEvidence.egressRequirements.push(...runs.flatMap(listEgressRequirements));
      const precedingChanges = collectPrecedingChanges(host, step, changes);
      if (precedingChanges && !sessions[index - 1]?.isFullyAnalyzed) precedingChanges.hasOpaqueCode = true;
      if (precedingChanges) targetEvidence.priorChanges = [...(targetEvidence.priorChanges ?? []), precedingChanges];
      evidence[step.targetId] = targetEvidence;
    }
  }
  return evidence;
}
