import { chooseDestination } from '../../model/destination.ts';
import { type AwsScope, type ConnectionSource, getSourceCidr, type Target } from '../../model/evidence.ts';
import { createMissingFact, getKnownValue, type Sourced } from '../../model/fact.ts';
import type { Instance } from '../../model/instance.ts';
import { lookUpResource, type Network, parseZoneRegion, type ResourceId } from '../../model/network.ts';
import { parseCidrSource, parseSourceQuery } from '../../model/source.ts';
import { listResponseInstances } from '../aws/index.ts';
import { DEFAULT_PORT } from '../ssh/index.ts';
import { findSnapshotInstance } from './find-instance.ts';
import type { Snapshot } from './read.ts';

export function resolveSnapshotSource(snapshot: Snapshot, text: string): Sourced<ConnectionSource> {
  const query = parseSourceQuery(text);
  const cidrSource = query ? undefined : parseCidrSource(text);
  if (cidrSource) return cidrSource;
  return {
    value: { kind: 'instance', instanceId: findSnapshotInstance(snapshot, query).id },
    origin: { kind: 'flag', name: '--source' },
  };
}

/** Maps instance IDs to Regions. Responses do not name their Region, so it is derived from the Availability Zone. */
export function mapInstanceRegions({ responses }: Snapshot): Map<ResourceId, string> {
  return new Map(
    listResponseInstances(responses?.DescribeInstances).flatMap(({ InstanceId, Placement }) => {
      const region = parseZoneRegion(Placement?.AvailabilityZone);
      return InstanceId && region ? [[InstanceId, region]] : [];
    }),
  );
}

export function chooseDestinationBySource(
  network: Network,
  id: ResourceId,
  source: ConnectionSource | undefined,
  address?: string,
): Pick<Target, 'host' | 'destination'> {
  return chooseDestination(network, id, {
    address,
    source: getSourceCidr(source),
    indirect: source?.kind === 'instance',
  });
}

export interface RequestedSettings {
  source?: Sourced<ConnectionSource>;
  port?: Sourced<number>;
  user?: Sourced<string> | null;
  /** The IP address by which the user specified the instance. */
  address?: string;
  region?: string;
}

function buildAwsScope({ ownerId }: Instance, region: string | undefined): AwsScope | null {
  if (!region) return null;
  const account = ownerId && { account: { value: ownerId, origin: { kind: 'instance-owner' } as const } };
  return { ...account, region: { value: region, origin: { kind: 'instance-zone' } } };
}

/** Builds the target for instance `id` of a directory snapshot, without using anything from this machine. */
export function buildSnapshotTarget(
  { evidence: { network } }: Snapshot,
  id: ResourceId,
  requested: RequestedSettings,
): Target {
  const instance = getKnownValue(lookUpResource(network.instances, id));
  const defaultDestination = chooseDestinationBySource(network, id, requested.source?.value, requested.address);
  // A missing public IP is an error only if the source is known to be on the internet.
  const isPrivate = !requested.source && defaultDestination.host === null && instance?.state === 'running';
  return {
    id,
    instanceId: id,
    scope: instance ? buildAwsScope(instance, requested.region) : null,
    ...(isPrivate ? chooseDestination(network, id, { indirect: true }) : defaultDestination),
    port: requested.port ?? DEFAULT_PORT,
    source: requested.source ?? createMissingFact('a snapshot does not include your source address (set --source)'),
    user: requested.user ?? null,
    localUser: '',
    keys: createMissingFact('local keys are not read with --snapshot'),
    probe: null,
  };
}
