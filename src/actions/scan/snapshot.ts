import type { Tag } from '@aws-sdk/client-ec2';
import { findPrimaryInterface } from '../../model/destination.ts';
import { compileFilterPattern } from '../../model/ec2-api.ts';
import type { Evidence, Target } from '../../model/evidence.ts';
import { getKnownValue, isMissing } from '../../model/fact.ts';
import { formatScopeLabel, type SkippedScope } from '../../model/fleet.ts';
import type { Instance } from '../../model/instance.ts';
import type { NetworkInterface, ResourceId } from '../../model/network.ts';
import { listResponseInstances } from '../../sources/aws/index.ts';
import type { Snapshot } from '../../sources/snapshot/index.ts';
import {
  buildSnapshotTarget,
  chooseDestinationBySource,
  mapInstanceRegions,
  resolveSnapshotSource,
} from '../../sources/snapshot/index.ts';
import { InputError } from '../../util/input-error.ts';
import { escapeUnprintable, formatList } from '../../util/text.ts';
import { describeFilters } from './filters.ts';
import { type InstanceFilter, parseRegionNames, type ScanRequest } from './request.ts';

/** The EC2 filters that can be evaluated on saved evidence. */
const FILTER_FIELDS = new Map<string, (instance: Instance, primaryInterface?: NetworkInterface) => unknown>([
  ['instance-id', ({ id }) => id],
  ['instance-state-name', ({ state }) => state],
  ['key-name', ({ keyName }) => keyName],
  ['owner-id', ({ ownerId }) => ownerId],
  ['tag:Name', ({ name }) => name],
  ['vpc-id', (_, primaryInterface) => primaryInterface?.vpcId],
  ['subnet-id', (_, primaryInterface) => primaryInterface?.subnetId],
  ['instance.group-id', (_, primaryInterface) => primaryInterface?.securityGroupIds],
  ['private-ip-address', (_, primaryInterface) => primaryInterface?.addresses[0]?.privateIp],
  ['ip-address', (_, primaryInterface) => getKnownValue(primaryInterface?.addresses[0]?.public)?.ip],
]);

function createFieldReader({ evidence: { network }, responses }: Snapshot, name: string): (id: ResourceId) => unknown {
  const readField = FILTER_FIELDS.get(name);
  if (readField) {
    return (id) => {
      const instance = network.instances.items[id];
      return instance && readField(instance, findPrimaryInterface(network, instance));
    };
  }
  const isTag = name === 'tag-key' || name.startsWith('tag:');
  if (!isTag || !responses) {
    const reason = isTag
      ? 'saved evidence contains only the Name tag'
      : `it supports tags and ${formatList([...FILTER_FIELDS.keys()])}`;
    throw new InputError('bad-filter', escapeUnprintable(`A snapshot cannot be filtered by ${name}: ${reason}.`));
  }
  const tags = new Map(
    listResponseInstances(responses.DescribeInstances).map(({ InstanceId, Tags }) => [InstanceId, Tags]),
  );
  const readTag = ({ Key, Value }: Tag): unknown => (name === 'tag-key' ? Key : `tag:${Key}` === name && Value);
  return (id) => tags.get(id)?.map(readTag);
}

/**
 * Creates the predicate for a filter. An instance whose field is unknown matches, so that a scan cannot pass by
 * omitting it.
 */
function createFilterPredicate(snapshot: Snapshot, { Name, Values }: InstanceFilter): (target: Target) => boolean {
  const readField = createFieldReader(snapshot, Name);
  const patterns = Values.map(compileFilterPattern);
  return ({ id }) =>
    [readField(id)]
      .flat()
      .some(
        (value) => isMissing(value) || (typeof value === 'string' && patterns.some((pattern) => pattern.test(value))),
      );
}

function listSnapshotTargets(snapshot: Snapshot, request: ScanRequest): Target[] {
  const { network, targets } = snapshot.evidence;
  const source = request.source === undefined ? undefined : resolveSnapshotSource(snapshot, request.source);
  const port = request.port ? { value: request.port, origin: { kind: 'flag', name: '-p' } as const } : undefined;
  if (snapshot.responses) {
    const regions = mapInstanceRegions(snapshot);
    const ids = Object.keys(network.instances.items).sort();
    return ids.map((id) => buildSnapshotTarget(snapshot, id, { source, port, region: regions.get(id) }));
  }
  const savedTargets = targets.filter(({ instanceId }) => typeof instanceId === 'string');
  if (source && snapshot.evidence.fleetJump)
    throw new InputError('bad-usage', '--source cannot be used with a scan that was saved with -J.');
  if (!source && !port) return savedTargets;
  // A saved probe does not apply to another source or port.
  return savedTargets.map((target) => ({
    ...target,
    ...(source && { source, ...chooseDestinationBySource(network, target.id, source.value) }),
    port: port ?? target.port,
    probe: null,
  }));
}

/** Returns the evidence of `snapshot`, limited to the regions, profiles and filters of `request`. */
export function selectSnapshotFleet(snapshot: Snapshot, request: ScanRequest): Evidence {
  const { evidence } = snapshot;
  const allTargets = listSnapshotTargets(snapshot, request);
  const names = parseRegionNames(request);
  const skippedScopes: SkippedScope[] = [...(evidence.fleet?.skippedScopes ?? [])];
  const createScopePredicate = (requestedNames: string[], key: 'region' | 'profile'): ((target: Target) => boolean) => {
    const availableNames = new Set([
      ...allTargets.map(({ scope }) => scope?.[key]?.value),
      ...(evidence.fleet?.regions ?? []).map((entry) => entry[key]),
    ]);
    for (const name of requestedNames.filter((entry) => !availableNames.has(entry))) {
      skippedScopes.push({
        scopeLabel: key === 'region' ? name : formatScopeLabel(undefined, name),
        reason: 'the snapshot does not contain it',
      });
    }
    return ({ scope }) => requestedNames.length === 0 || requestedNames.includes(scope?.[key]?.value ?? '');
  };
  const predicates = [
    createScopePredicate(names.includes('all') ? [] : names, 'region'),
    createScopePredicate(request.profiles, 'profile'),
    ...request.filters.map((filter) => createFilterPredicate(snapshot, filter)),
  ];
  const { missingReason } = evidence.network.instances;
  if (missingReason && !evidence.fleet)
    skippedScopes.push({ scopeLabel: 'the instances', reason: missingReason.missing });
  const filter = [evidence.fleet?.filter, describeFilters(request.filters)].filter(Boolean).join(' and ') || undefined;
  const targets = allTargets.filter((target) => predicates.every((predicate) => predicate(target)));
  return { ...evidence, targets, fleet: { regions: evidence.fleet?.regions ?? [], skippedScopes, filter } };
}
