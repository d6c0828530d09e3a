import { chooseDestination } from '../../model/destination.ts';
import type { Target } from '../../model/evidence.ts';
import { createMissingFact, getKnownValue } from '../../model/fact.ts';
import { isTerminated } from '../../model/instance.ts';
import type { Network } from '../../model/network.ts';
import { parseSourceQuery } from '../../model/source.ts';
import type { LocalInstance } from '../../sources/aws/index.ts';
import { escapeFilterValue } from '../../sources/aws/index.ts';
import { InputError } from '../../util/input-error.ts';
import { escapeUnprintable, formatQuantity } from '../../util/text.ts';
import { findIpv6Source, findVpnSource, isRoutedByVpn } from '../diagnose/local-source.ts';
import type { InstanceFilter, ScanRequest } from './request.ts';

/** The instance that `--source` names, or the last jump host. */
interface SourceInstance {
  filter?: InstanceFilter;
  /** Finds the instance in `network`. If `isComplete`, every region was listed, so an absent instance is an error. */
  findSource(network: Network, isComplete: boolean): Target['source'];
}

/**
 * Sets this machine as the source of `targets`. As in a single diagnosis, an instance without a public IP is reached by
 * its private IP, from EC2 or over a VPN.
 */
export async function applyLocalSource(
  targets: Target[],
  network: Network,
  localInstance: LocalInstance | undefined,
): Promise<Target[]> {
  // This machine's routing table is queried once per subnet.
  const sources = new Map<unknown, Promise<Target['source'] | undefined>>();
  const getCachedSource = (
    key: unknown,
    computeSource: () => Promise<Target['source'] | undefined>,
  ): ReturnType<typeof computeSource> => sources.getOrInsertComputed(key, computeSource);
  const findPrivateSource = async (address: string): Promise<Target['source'] | undefined> => {
    if (!localInstance) return (await isRoutedByVpn(address)) ? findVpnSource(address) : undefined;
    if (network.instances.items[localInstance.id])
      return { value: { kind: 'instance', instanceId: localInstance.id }, origin: { kind: 'local-instance' } };
    // Its private IP alone is ambiguous, because every region's default VPC has the same CIDR block.
    return createMissingFact(
      `this machine, ${localInstance.id}, is in none of the regions and accounts that were scanned`,
    );
  };
  const applySource = async (target: Target): Promise<Target> => {
    const privateChoice = chooseDestination(network, target.id, { canReachPrivateIp: true });
    const [privateAddress, defaultAddress] = [
      getKnownValue(privateChoice.host)?.value,
      getKnownValue(target.host)?.value,
    ];
    if (privateAddress && privateChoice.destination?.kind === 'private') {
      const subnet =
        getKnownValue(network.interfaces.items[privateChoice.destination.interfaceId]?.subnetId) ?? privateAddress;
      const source = await getCachedSource(subnet, () => findPrivateSource(privateAddress));
      if (source) return { ...target, ...privateChoice, source };
    }
    if (!defaultAddress || target.destination?.kind !== 'ipv6') return target;
    const source = await getCachedSource('ipv6', () => findIpv6Source(defaultAddress, Promise.resolve(target.source)));
    return { ...target, source: source ?? target.source };
  };
  return Promise.all(targets.map(applySource));
}

export function createJumpSource({ id, instanceId }: Target): SourceInstance {
  if (typeof instanceId !== 'string')
    return { findSource: () => createMissingFact(`the address from which ${id} connects is not known`) };
  return {
    filter: { Name: 'instance-id', Values: [instanceId] },
    findSource: ({ instances }) =>
      instances.items[instanceId]
        ? { value: { kind: 'instance', instanceId }, origin: { kind: 'jump-host' } }
        : createMissingFact(`the jump host ${id} is in none of the regions and accounts that were scanned`),
  };
}

export function parseSourceInstance({ source, probe }: ScanRequest): SourceInstance | undefined {
  const query = parseSourceQuery(source);
  if (!query) return undefined;
  if (probe) {
    throw new InputError('bad-usage', '--probe connects from this machine, so --source cannot name an instance.');
  }
  const [Name, text] = query.kind === 'id' ? ['instance-id', query.id] : ['tag:Name', query.text];
  return {
    filter: { Name, Values: [escapeFilterValue(text)] },
    findSource({ instances }: Network, isComplete: boolean): Target['source'] {
      const matches = Object.values(instances.items).filter(
        (instance) => instance.id === text || (instance.name === text && !isTerminated(instance)),
      );
      const [firstMatch] = matches;
      if (firstMatch && matches.length === 1)
        return { value: { kind: 'instance', instanceId: firstMatch.id }, origin: { kind: 'flag', name: '--source' } };
      if (!firstMatch && !isComplete)
        return createMissingFact(`${text} is in none of the regions that could be listed`);
      const problem = firstMatch
        ? `matches ${formatQuantity(matches.length, 'instance')}: pass an instance ID`
        : 'is not an instance in the scanned regions: check it, or add its --region or --profile';
      throw new InputError('bad-source', escapeUnprintable(`--source ${text} ${problem}.`));
    },
  };
}
