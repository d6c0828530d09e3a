import { findDestinationInterface, inferDestinationKind, resolvesToPrivateIp } from '../../model/destination.ts';
import {
  type ConnectionSource,
  describeSource,
  type Evidence,
  getSourceCidr,
  type Target,
} from '../../model/evidence.ts';
import { getKnownValue } from '../../model/fact.ts';
import { checkGroupSize, createGroupEvidence, type GroupEvidence, listMemberEvidence } from '../../model/group.ts';
import { type Instance, isTerminated } from '../../model/instance.ts';
import { lookUpResource } from '../../model/network.ts';
import { type InstanceQuery, parseTarget } from '../../model/target.ts';
import { InputError } from '../../util/input-error.ts';
import { escapeUnprintable, formatList } from '../../util/text.ts';
import { getTargetOverrides } from '../ssh/index.ts';
import { findSnapshotInstance, listSnapshotMatches, matchesInstanceQuery } from './find-instance.ts';
import type { Snapshot } from './read.ts';
import {
  buildSnapshotTarget,
  chooseDestinationBySource,
  mapInstanceRegions,
  type RequestedSettings,
  resolveSnapshotSource,
} from './target.ts';

export interface SnapshotRequest {
  target?: string;
  user?: string;
  port?: number;
  source?: string;
  region?: string;
  probe: boolean;
  /** Selects the member with this label, if the target is a group. */
  member?: string;
}

export interface ReplayEvidence {
  evidence: Evidence;
  /** The flag values that replaced saved facts, such as "port 2222". */
  overrides: string[];
}

/** Returns the IP address in `query`, unless it is a public DNS name that `source` resolves to a private IP. */
function resolveQueryAddress(
  snapshot: Snapshot,
  query: InstanceQuery | undefined,
  source: ConnectionSource | undefined,
): string | undefined {
  if (!query || !('address' in query)) return undefined;
  if (source?.kind !== 'instance') return query.address;
  const { network } = snapshot.evidence;
  const namedInstance = Object.values(network.instances.items).find((instance) =>
    matchesInstanceQuery(network, instance, query),
  );
  const isSameVpc =
    namedInstance && resolvesToPrivateIp(query, { network, instanceId: namedInstance.id }, { network, ...source });
  return isSameVpc ? undefined : query.address;
}

function resolveRequestedSettings(
  snapshot: Snapshot,
  request: SnapshotRequest,
  query: InstanceQuery | undefined,
): RequestedSettings {
  const { user, port, source, target = 'any' } = request;
  const resolvedSource = source === undefined ? undefined : resolveSnapshotSource(snapshot, source);
  return {
    ...getTargetOverrides({ user, port, target }),
    source: resolvedSource,
    address: resolveQueryAddress(snapshot, query, resolvedSource?.value),
  };
}

/** Lists the live instances that `query` names, or returns `undefined` unless it names several of `candidates`. */
function listGroupMemberIds(
  { evidence }: Snapshot,
  query: InstanceQuery | undefined,
  candidates: Instance[],
): string[] | undefined {
  const matches = query?.kind === 'name' ? listSnapshotMatches(evidence.network, query, candidates) : [];
  return matches.length > 1
    ? matches.flatMap((instance) => (isTerminated(instance) ? [] : instance.id)).sort()
    : undefined;
}

function buildDirectoryEvidence(
  snapshot: Snapshot,
  query: InstanceQuery | undefined,
  requested: RequestedSettings,
  requestedRegion?: string,
): Evidence {
  const regions = mapInstanceRegions(snapshot);
  const region = (query && 'region' in query && query.region) || requestedRegion;
  const instances = Object.values(snapshot.evidence.network.instances.items);
  const candidates = instances.filter(({ id }) => !region || (regions.get(id) ?? region) === region);
  const buildEvidence = (instanceId: string): Evidence => ({
    ...snapshot.evidence,
    targets: [buildSnapshotTarget(snapshot, instanceId, { ...requested, region: regions.get(instanceId) ?? region })],
  });
  const memberIds = listGroupMemberIds(snapshot, query, candidates);
  if (query && memberIds) {
    checkGroupSize(query.text, memberIds.length);
    const members = memberIds.map((label) => ({ label, evidence: buildEvidence(label) }));
    return createGroupEvidence(query.text, members, snapshot.evidence.collectedAt);
  }
  const { id } = findSnapshotInstance(
    region ? { ...snapshot, path: `${snapshot.path} for ${region}` } : snapshot,
    query,
    candidates,
  );
  return buildEvidence(id);
}

/** Lists the saved target that matches `query`, preceded by its jump hosts. */
function listSavedHops(snapshot: Snapshot, query: InstanceQuery): Target[] {
  const { network, targets } = snapshot.evidence;
  const finalTargets = targets.filter(({ isJump }) => !isJump);
  const namedTarget = finalTargets.find(({ id, host }) => [id, getKnownValue(host)?.value].includes(query.text));
  const instances = finalTargets.flatMap(
    ({ instanceId }) => (instanceId && getKnownValue(lookUpResource(network.instances, instanceId))) || [],
  );
  if (!namedTarget && !instances.some((instance) => matchesInstanceQuery(network, instance, query))) {
    const contents = finalTargets.length === 1 ? `has evidence for ${finalTargets[0]?.id}, not` : 'has no evidence for';
    throw new InputError(
      'no-such-instance',
      escapeUnprintable(`${snapshot.path} ${contents} ${query.text}: omit the target.`),
    );
  }
  const memberIds = snapshot.evidence.fleet && listGroupMemberIds(snapshot, query, instances);
  if (memberIds?.length) return targets.filter((target) => memberIds.includes(target.id));
  const id = namedTarget?.id ?? findSnapshotInstance(snapshot, query, instances).id;
  // A scan keeps its jump hosts in `fleet`.
  if (snapshot.evidence.fleet) return targets.filter((target) => target.id === id);
  const lastIndex = targets.findIndex((target) => !target.isJump && (target.id === id || target.instanceId === id));
  const firstIndex = targets.slice(0, lastIndex + 1).findLastIndex(({ via }) => !via);
  return targets.slice(Math.max(firstIndex, 0), lastIndex + 1);
}

function classifySource(source: ConnectionSource | undefined): string {
  return source?.kind === 'instance' ? 'private' : inferDestinationKind(getSourceCidr(source));
}

/** Returns `target` with the `requested` settings, and adds a label to `overrides` for each one that differs. */
function applyOverrides(
  { evidence: { network } }: Snapshot,
  target: Target,
  requested: RequestedSettings,
  overrides: Set<string>,
): Target {
  const { source, port, user, address } = requested;
  let updatedTarget = target;
  const applyOverride = (label: string, facts: Partial<Target>): void => {
    overrides.add(label);
    updatedTarget = { ...updatedTarget, ...facts };
  };
  const { instanceId } = target;
  const savedSource = getKnownValue(target.source)?.value;
  if (source && !target.via && (!savedSource || describeSource(savedSource) !== describeSource(source.value))) {
    const changesDestination =
      typeof instanceId === 'string' && classifySource(savedSource) !== classifySource(source.value);
    const destination = changesDestination && chooseDestinationBySource(network, instanceId, source.value);
    applyOverride(`the source ${describeSource(source.value)}`, { source, ...destination });
  }
  if (target.isJump) return updatedTarget;
  if (address && typeof instanceId === 'string') {
    const requestedDestination = chooseDestinationBySource(
      network,
      instanceId,
      getKnownValue(updatedTarget.source)?.value,
      address,
    );
    const isDifferent = JSON.stringify(requestedDestination.destination) !== JSON.stringify(updatedTarget.destination);
    if (isDifferent) applyOverride(`the address ${address}`, requestedDestination);
  }
  if (port && port.value !== target.port.value) applyOverride(`port ${port.value}`, { port });
  const savedUser = target.user?.value ?? target.probe?.attempts.findLast(({ login }) => login)?.login?.user;
  if (user && user.value !== savedUser) applyOverride(`the user ${user.value}`, { user });
  return updatedTarget;
}

/** Removes the results of the saved connection attempt and host inspection, which do not apply to a connection with other settings. */
function removeProbe({
  waitConditions,
  otherClient,
  localRoute,
  inspection,
  inspectionFailure,
  ...target
}: Target): Target {
  return { ...target, probe: null };
}

/** Replays each member of the saved `group`, or only the one that `request` selects. */
function replayGroup(snapshot: Snapshot, { name, members }: GroupEvidence, request: SnapshotRequest): ReplayEvidence {
  const { user, query } = request.target === undefined ? {} : parseTarget(request.target);
  const replayMember = (evidence: Evidence): ReplayEvidence =>
    buildReplayEvidence({ ...snapshot, evidence }, { ...request, user: request.user ?? user, target: undefined });
  const label = request.member ?? (query?.text === name ? undefined : query?.text);
  if (label !== undefined) {
    const { evidence } = members.find((member) => member.label === label) ?? {};
    if (evidence) return replayMember(evidence);
    const message = `${snapshot.path} has no evidence for ${label}: omit the target, or name a row of ${name}.`;
    throw new InputError('no-such-instance', escapeUnprintable(message));
  }
  const replays = members.map(({ evidence }) => evidence && replayMember(evidence));
  const replayedMembers = members.map((member, index) => ({ ...member, evidence: replays[index]?.evidence }));
  return {
    evidence: { ...snapshot.evidence, group: { name, members: replayedMembers } },
    overrides: [...new Set(replays.flatMap((replay) => replay?.overrides ?? []))],
  };
}

/** Builds the evidence to evaluate from `snapshot`, applying the target and flags of `request`. */
export function buildReplayEvidence(snapshot: Snapshot, request: SnapshotRequest): ReplayEvidence {
  if (snapshot.evidence.group) return replayGroup(snapshot, snapshot.evidence.group, request);
  const targetText = request.member ?? request.target;
  const query = targetText === undefined ? undefined : parseTarget(targetText).query;
  const requested = resolveRequestedSettings(snapshot, request, query);
  if (snapshot.responses)
    return { evidence: buildDirectoryEvidence(snapshot, query, requested, request.region), overrides: [] };

  const savedTargets = query ? listSavedHops(snapshot, query) : snapshot.evidence.targets;
  const regions = [...new Set(savedTargets.flatMap(({ scope }) => scope?.region.value ?? []))];
  if (request.region !== undefined && regions.some((region) => region !== request.region)) {
    throw new InputError(
      'bad-usage',
      escapeUnprintable(`${snapshot.path} is from ${formatList(regions)}: omit --region.`),
    );
  }
  const overrides = new Set<string>();
  const targets = savedTargets.map((target) => applyOverrides(snapshot, target, requested, overrides));
  const shouldKeepProbe = request.probe && overrides.size === 0;
  return {
    evidence: { ...snapshot.evidence, targets: shouldKeepProbe ? targets : targets.map(removeProbe) },
    overrides: [...overrides],
  };
}

/** Builds the earlier evidence for a comparison. A directory snapshot has no targets, so it reuses the current ones. */
export function buildBaselineEvidence(snapshot: Snapshot, { targets }: Evidence): Evidence {
  const { group } = snapshot.evidence;
  // A replacement instance has a new ID, and is compared with the first saved member.
  const savedMembers = group ? listMemberEvidence(snapshot.evidence) : [];
  const savedMember = savedMembers.find((member) => member.targets.at(-1)?.id === targets.at(-1)?.id);
  if (!snapshot.responses) return savedMember ?? savedMembers[0] ?? snapshot.evidence;
  const { network } = snapshot.evidence;
  const baselineTargets = targets.flatMap((target): Target[] => {
    const { instanceId, destination, source } = target;
    if (typeof instanceId !== 'string' || !getKnownValue(lookUpResource(network.instances, instanceId))) return [];
    const savedInterface = findDestinationInterface(network, destination);
    return [
      removeProbe({
        ...target,
        ...(!savedInterface && chooseDestinationBySource(network, instanceId, getKnownValue(source)?.value)),
      }),
    ];
  });
  return { ...snapshot.evidence, targets: baselineTargets };
}
