import { findDecisiveAttempt, getAttemptFailure, hasPassedStage } from '../../engine/observation.ts';
import { createRuleContext } from '../../engine/rule-context.ts';
import { formatCidr } from '../../model/address.ts';
import { findDestinationInterface, listInstanceInterfaces } from '../../model/destination.ts';
import { getKnownValue } from '../../model/fact.ts';
import { lookUpResource, type NetworkInterface } from '../../model/network.ts';
import type { PastFailure } from '../../model/telemetry.ts';
import { predictLive } from '../../rules/network/tunnels/index.ts';
import { importFlowLogReader, importMetricsReader } from '../../sources/aws/index.ts';
import { type EvidenceBuilder, isPending } from './evidence-builder.ts';
import type { RunContext } from './run-context.ts';

function listLocalAddresses({ addresses, ipv6Addresses }: NetworkInterface): string[] {
  return [...addresses.map(({ privateIp }) => privateIp), ...ipv6Addresses].flatMap((ip) => getKnownValue(ip) ?? []);
}

function listSourceAddresses({ network, target }: EvidenceBuilder): string[] {
  const source = getKnownValue(target.source)?.value;
  // A wider CIDR block keeps its prefix length, and so matches no address: it can contain scanners.
  if (source?.kind !== 'instance') return source ? [formatCidr(source.cidr)] : [];
  const instance = getKnownValue(lookUpResource(network.instances, source.instanceId));
  return listInstanceInterfaces(network, instance).flatMap((networkInterface) => [
    ...listLocalAddresses(networkInterface),
    ...networkInterface.addresses.flatMap((address) => getKnownValue(getKnownValue(address.public)?.ip) ?? []),
  ]);
}

async function collectFlowLog(run: RunContext, builder: EvidenceBuilder, pastFailure?: PastFailure): Promise<void> {
  const { scope, destination, port, tunnelType } = builder.target;
  const networkInterface = findDestinationInterface(builder.network, destination);
  if (!scope || !networkInterface || tunnelType) return;
  const [{ readFlowLog }, session] = await Promise.all([
    importFlowLogReader(),
    run.getAwsSession(),
    builder.waitUntil(({ target }) => !isPending(target.source) || undefined),
  ]);
  const { id, subnetId, vpcId } = networkInterface;
  const resourceIds = [id, subnetId, vpcId].flatMap((resourceId) => getKnownValue(resourceId) ?? []);
  const flowLog = await readFlowLog(session, scope.region.value, resourceIds, {
    interfaceId: id,
    localAddresses: listLocalAddresses(networkInterface),
    port: port.value,
    sourceAddresses: listSourceAddresses(builder),
    pastFailure,
  });
  builder.update({ flowLog, ...(pastFailure && { hasFailedInLog: true }) });
}

async function collectGuestMetrics(run: RunContext, builder: EvidenceBuilder): Promise<void> {
  const { instance, target } = createRuleContext(builder.network, builder.target, 0);
  if (!instance || !target.scope) return;
  const [{ readGuestMetrics }, session] = await Promise.all([importMetricsReader(), run.getAwsSession()]);
  builder.update({ guestMetrics: await readGuestMetrics(session, target.scope.region.value, instance) });
}

/** Checks whether the probe ended in a timeout before the banner, and the network model has no blocker for it. */
function hasUnexplainedTimeout({ network, target }: EvidenceBuilder): boolean {
  const failure = getAttemptFailure(findDecisiveAttempt(target.probe));
  if (failure?.kind !== 'timeout' || (failure.stage !== 'tcp' && failure.stage !== 'banner')) return false;
  return predictLive(createRuleContext(network, target, Date.now())).outcome !== 'blocks';
}

/**
 * Reads the flow log and the metrics of the hop of `builder`, if it does not respond or failed in a log. The lookups
 * start at `noResponse`, because a probe that times out leaves no time for them, and are awaited only if it does.
 */
export async function collectTelemetry(
  run: RunContext,
  builder: EvidenceBuilder,
  isJump: boolean,
  events: { identification: Promise<unknown>; noResponse: Promise<unknown>; probeEnd: Promise<unknown> },
): Promise<void> {
  const { pastFailure } = run.request;
  if (run.shouldSkipConsole) return;
  const hasFailedInLog = pastFailure && (pastFailure.isAtJumpHost ? isJump && builder.depth === 0 : !isJump);
  const pastLookup = hasFailedInLog && events.identification.then(() => collectFlowLog(run, builder, pastFailure));
  let currentLookup: Promise<unknown> | undefined;
  const startLookups = (): Promise<unknown> => {
    const isConnected = builder.target.probe?.attempts.some((attempt) => hasPassedStage(attempt, 'tcp'));
    currentLookup ??= Promise.all([
      collectGuestMetrics(run, builder),
      !hasFailedInLog && !isConnected && collectFlowLog(run, builder),
    ]);
    return currentLookup;
  };
  // An error is rethrown below, if the result is needed.
  events.noResponse.then(startLookups).catch(() => undefined);
  await Promise.all([pastLookup, events.identification, events.probeEnd]);
  if (hasUnexplainedTimeout(builder)) await startLookups();
}
