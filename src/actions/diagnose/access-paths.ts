import { findDecisiveAttempt, hasPassedStage } from '../../engine/observation.ts';
import { createRuleContext } from '../../engine/rule-context.ts';
import { getKnownValue, PENDING } from '../../model/fact.ts';
import { createEmptyNetwork, lookUpResource } from '../../model/network.ts';
import { needsAlternativePath } from '../../rules/network/tunnels/alternative-path.ts';
import { predictLive } from '../../rules/network/tunnels/index.ts';
import { importAccessPathCollector } from '../../sources/aws/index.ts';
import { type EvidenceBuilder, isPending } from './evidence-builder.ts';
import type { RunContext } from './run-context.ts';

/**
 * The failure is already known and takes a second to confirm, so a suggestion must not delay the report much longer.
 */
const SUGGESTION_TIMEOUT_MS = 2000;
/** With `--via` and in `connect`, the result depends on these two rounds of API calls. */
const REQUESTED_TUNNEL_TIMEOUT_MS = 10_000;

function isDirectPathBlocked({ network, target }: EvidenceBuilder): true | undefined {
  const context = createRuleContext(network, target, Date.now());
  return needsAlternativePath(context, predictLive(context)) || undefined;
}

function isUnresponsive({ target }: EvidenceBuilder): true | undefined {
  const attempt = target.probe?.finished ? findDecisiveAttempt(target.probe) : undefined;
  return (attempt && !target.isJump && !hasPassedStage(attempt, 'banner')) || undefined;
}

/**
 * Collects the tunnel that `--via` selects, or all alternative access paths once the direct path is known to be
 * blocked.
 */
export async function collectHopAccessPaths(
  run: RunContext,
  builder: EvidenceBuilder,
  identification: Promise<unknown>,
): Promise<void> {
  const { tunnelType } = builder.target;
  const { isForConnect } = run.request;
  if (!tunnelType && run.request.singleAttempt) return;
  const shouldCollect = (): true | undefined =>
    tunnelType
      ? typeof builder.target.instanceId === 'string' || undefined
      : (isDirectPathBlocked(builder) ?? (isForConnect ? isUnresponsive(builder) : undefined));
  const isSettled = ({ target }: EvidenceBuilder): true | undefined =>
    (!isPending(target.source) && !(isForConnect && target.probe?.finished === false)) || undefined;
  await Promise.race([builder.waitUntil(shouldCollect), identification.then(() => builder.waitUntil(isSettled))]);

  const { network, target } = builder;
  const { instance } = createRuleContext(network, target, 0);
  const vpcId = getKnownValue(
    getKnownValue(lookUpResource(network.interfaces, instance?.interfaceIds[0] ?? ''))?.vpcId,
  );
  if (!shouldCollect() || !instance || !vpcId || !target.scope) return;
  const instanceId = instance.id;
  if (tunnelType) {
    const pendingNetwork = { ...createEmptyNetwork(), connectEndpoints: { items: {}, missingReason: PENDING } };
    builder.setAccessPaths({ instanceId, network: pendingNetwork, agent: PENDING, jumpCandidates: [] });
  }
  const [{ readAccessPaths }, session] = await Promise.all([importAccessPathCollector(), run.getAwsSession()]);
  const timeoutMs = tunnelType || isForConnect ? REQUESTED_TUNNEL_TIMEOUT_MS : SUGGESTION_TIMEOUT_MS;
  builder.setAccessPaths(
    await readAccessPaths(session, { region: target.scope.region.value, instanceId, vpcId, tunnelType, timeoutMs }),
  );
}
