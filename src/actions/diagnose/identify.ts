import { getAttemptFailure, hasPassedStage } from '../../engine/observation.ts';
import { isPublicAddress } from '../../model/address.ts';
import { chooseDestination, resolvesToPrivateIp } from '../../model/destination.ts';
import { getSourceCidr, type Target } from '../../model/evidence.ts';
import { createMissingFact, getKnownValue, isMissing } from '../../model/fact.ts';
import { hasInstanceName } from '../../model/group.ts';
import { lookUpResource } from '../../model/network.ts';
import type { SettingOrigin } from '../../model/setting-origin.ts';
import { isFromFlag } from '../../model/setting-origin.ts';
import type { InstanceQuery } from '../../model/target.ts';
import type { FoundInstance } from '../../sources/aws/index.ts';
import { InputError } from '../../util/input-error.ts';
import { escapeUnprintable } from '../../util/text.ts';
import type { EvidenceBuilder } from './evidence-builder.ts';
import type { ConnectionHop } from './hops.ts';
import { collectHopInterconnects } from './interconnects.ts';
import { isRoutedByVpn } from './local-source.ts';
import type { InstanceLookupResult } from './locate.ts';
import { AWS_SHORT_WAIT_MS, findInstanceOnlyFlag, needsAws, type RunContext, waitForAws } from './run-context.ts';

/** In any other state the instance does not respond, and its last IP address may have been reassigned. */
const CONNECTABLE_STATES = ['pending', 'running'];

/** Called as soon as `host` is known. `isFromAws` is true if AWS resolved it from an instance ID or a Name tag. */
export type StartConnection = (host: string, isFromAws: boolean) => void;

function usesJumpHostOrProxy({ settings }: ConnectionHop, builder: EvidenceBuilder): boolean {
  return builder.previousHop !== undefined || settings.proxyCommand !== undefined;
}

function keepIfPrivate({ network, instanceId }: FoundInstance, address: string | undefined): string | undefined {
  const { destination } = chooseDestination(network, instanceId, { address, indirect: true });
  return destination?.kind === 'private' ? address : undefined;
}

function connectToInstance(builder: EvidenceBuilder, startConnection: StartConnection): void {
  const { network, target } = builder;
  const state = getKnownValue(getKnownValue(lookUpResource(network.instances, target.id))?.state);
  const host = getKnownValue(target.host)?.value ?? (target.proxy || target.tunnelType ? target.id : undefined);
  if (host && (!state || CONNECTABLE_STATES.includes(state))) startConnection(host, true);
}

/** Resolves with a missing result when the host has responded to SSH and AWS has not identified it in time. */
async function waitForAwsTimeout(run: RunContext, builder: EvidenceBuilder): Promise<InstanceLookupResult> {
  const bannerReceived = builder.waitUntil(({ target }) =>
    target.probe?.attempts.find((attempt) => hasPassedStage(attempt, 'banner')),
  );
  const loginSucceeded = builder.waitUntil(({ target: { probe } }) =>
    probe?.finished
      ? probe.attempts.find((attempt) => hasPassedStage(attempt, 'login') && !getAttemptFailure(attempt))
      : undefined,
  );
  await Promise.race([
    bannerReceived.then(() => waitForAws(run)),
    loginSucceeded.then(() => run.budget.wait(AWS_SHORT_WAIT_MS, run.signal)),
  ]);
  return {
    instance: createMissingFact('AWS had not responded when the host did (pass --region or --profile to wait for it)'),
  };
}

type DnsQuery = Extract<InstanceQuery, { kind: 'ec2-dns' }>;

/**
 * Resolves `query` on this machine if it is an instance: inside the VPC, a public DNS name resolves to the private IP.
 */
async function resolveEc2DnsLocally({ caller, signal }: RunContext, query: DnsQuery): Promise<InstanceQuery> {
  if (caller.sourceInstance || !isPublicAddress(query.address) || !(await caller.localInstance)) return query;
  const { resolveName } = await import('./locate.ts');
  const address = await resolveName(query.text, signal);
  return address && !isPublicAddress(address) ? { ...query, address } : query;
}

/**
 * Selects the instance's address that the source would connect to. `address` is the one that the target resolves to.
 */
async function selectHostAddress(
  { caller }: RunContext,
  { target }: EvidenceBuilder,
  { network, instanceId }: FoundInstance,
  { query, address, indirect: isIndirect }: { query: InstanceQuery; address?: string; indirect: boolean },
): Promise<Pick<Target, 'host' | 'destination'>> {
  if (caller.sourceInstance) {
    const source = getKnownValue(await caller.sourceInstance);
    const isInside = source && resolvesToPrivateIp(query, { network, instanceId }, source);
    return chooseDestination(network, instanceId, { address: isInside ? undefined : address, indirect: true });
  }
  const knownSource = getKnownValue(target.source);
  const source = isFromFlag(knownSource) ? getSourceCidr(knownSource?.value) : undefined;
  const chooseAddress = (canReachPrivateIp: boolean): Pick<Target, 'host' | 'destination'> =>
    chooseDestination(network, instanceId, { address, indirect: isIndirect, source, canReachPrivateIp });
  const [publicChoice, privateChoice] = [chooseAddress(false), chooseAddress(true)];
  const privateIp = getKnownValue(privateChoice.host)?.value;
  if (!privateIp || privateIp === getKnownValue(publicChoice.host)?.value) return publicChoice;
  return (await caller.localInstance) || (await isRoutedByVpn(privateIp)) ? privateChoice : publicChoice;
}

/**
 * Finds the instance that `hop` refers to, if any, starts the connection, and collects the instance's network
 * concurrently.
 */
export async function identifyHop(
  run: RunContext,
  hop: ConnectionHop,
  builder: EvidenceBuilder,
  startConnection: StartConnection,
): Promise<FoundInstance | undefined> {
  const { isAliased, settings } = hop;
  const onHostName = (host: string): void => {
    if (getKnownValue(builder.target.host) || run.request.via) return;
    const origin: SettingOrigin = isAliased ? settings.hostName.origin : { kind: hop.isJump ? 'jump-host' : 'target' };
    builder.update({ host: { value: host, origin } });
    startConnection(host, false);
  };
  const isIndirect = usesJumpHostOrProxy(hop, builder);
  const query = hop.query.kind === 'ec2-dns' && !isIndirect ? await resolveEc2DnsLocally(run, hop.query) : hop.query;
  if ('address' in query) onHostName(query.address);
  else if (isAliased && query.kind === 'name') onHostName(query.text);

  const { locateInstance } = await import('./locate.ts');
  const allowGroup = !hop.isJump && run.request.allowGroup === true;
  const lookup: Promise<InstanceLookupResult> =
    run.foundInstance && !hop.isJump
      ? Promise.resolve({ instance: run.foundInstance })
      : locateInstance(query, { ...run, isAliased, isIndirect, allowGroup, onHostName });
  const mayBeOutsideAws = !needsAws(run.request) && (query.kind === 'name' || query.kind === 'address');
  const { instance, address } = await Promise.race([
    lookup,
    ...(mayBeOutsideAws ? [waitForAwsTimeout(run, builder)] : []),
  ]);
  if (instance === null && !hop.isJump && findInstanceOnlyFlag(run.request)) {
    const message = `${findInstanceOnlyFlag(run.request)} requires an EC2 instance, and ${query.text} is not one in this account: pass its ID or Name tag.`;
    throw new InputError('no-such-instance', escapeUnprintable(message));
  }
  if (instance === null || isMissing(instance)) {
    builder.update({ instanceId: instance, host: getKnownValue(builder.target.host) ?? instance });
    return undefined;
  }

  const { instanceId, scope, network } = instance;
  // A tunnel ends at a private IP, regardless of which address identified the instance.
  const addressOptions = run.request.via
    ? { address: keepIfPrivate(instance, address), indirect: true }
    : { address, indirect: isIndirect };
  const hostAddress = await selectHostAddress(run, builder, instance, { query, ...addressOptions });
  const requestedName = hop.query.kind === 'name' ? hop.query.text : undefined;
  builder.update({ id: instanceId, instanceId, scope, requestedName, ...hostAddress }, network);
  const collection = instance.collect((progress) => builder.update({}, progress));
  connectToInstance(builder, startConnection);
  await Promise.all([
    collection.then((completeNetwork) => builder.update({}, completeNetwork)),
    collectHopInterconnects(run, builder),
  ]);
  return instance;
}

/** Copies the hop's facts from `previousEvidence` and starts the connection. Returns false if it has no such hop. */
export function reusePreviousEvidence(
  { previousEvidence, request }: RunContext,
  { query, isAliased }: ConnectionHop,
  builder: EvidenceBuilder,
  startConnection: StartConnection,
): boolean {
  const target = previousEvidence?.targets[builder.depth];
  if (!previousEvidence || !target) return false;
  const { id, instanceId, scope, host, destination, source } = target;
  builder.update({ id, instanceId, scope, host, destination, source }, previousEvidence.network);
  const instance = getKnownValue(lookUpResource(previousEvidence.network.instances, id));
  const matchesNameTag = query.kind === 'name' && !isAliased && instance && hasInstanceName(instance, query.text);
  // A host name is used as given, because known_hosts lists the host under that name.
  if (query.kind === 'id' || matchesNameTag || request.via) connectToInstance(builder, startConnection);
  else startConnection('address' in query ? query.address : query.text, false);
  return true;
}
