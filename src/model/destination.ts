import { containsCidr, getAddressFamily, isPublicAddress, toAddressSet } from './address.ts';
import type { Destination, Target } from './evidence.ts';
import { getKnownValue } from './fact.ts';
import type { Instance } from './instance.ts';
import { lookUpResource, type Network, type NetworkInterface, type ResourceId } from './network.ts';
import type { NamedOriginKind, SettingOrigin } from './setting-origin.ts';
import type { InstanceQuery } from './target.ts';

interface AssignedAddress {
  destination: Destination;
  ip: string;
  origin: SettingOrigin;
}

/** Lists the known public, private and IPv6 addresses of a network interface. */
export function listInterfaceAddresses({ id, addresses, ipv6Addresses }: NetworkInterface): AssignedAddress[] {
  const createCandidate = (
    kind: Destination['kind'],
    addressIndex: number,
    ip: unknown,
    originKind: NamedOriginKind,
  ): AssignedAddress[] =>
    typeof ip === 'string'
      ? [{ destination: { interfaceId: id, kind, addressIndex }, ip, origin: { kind: originKind, name: id } }]
      : [];
  return [
    ...addresses.flatMap((address, index) => {
      const publicAddress = getKnownValue(address.public);
      return [
        ...createCandidate('public', index, publicAddress?.ip, publicAddress?.isElastic ? 'elastic-ip' : 'public-ip'),
        ...createCandidate('private', index, address.privateIp, 'private-ip'),
      ];
    }),
    ...ipv6Addresses.flatMap((ip, index) => createCandidate('ipv6', index, ip, 'ipv6-address')),
  ];
}

/** Lists the known network interfaces of `instance`, starting with the primary one. */
export function listInstanceInterfaces({ interfaces }: Network, instance: Instance | undefined): NetworkInterface[] {
  return (instance?.interfaceIds ?? []).flatMap((id) => getKnownValue(lookUpResource(interfaces, id)) ?? []);
}

export function findPrimaryInterface(
  { interfaces }: Network,
  instance: Instance | undefined,
): NetworkInterface | undefined {
  return getKnownValue(lookUpResource(interfaces, instance?.interfaceIds[0] ?? ''));
}

export function findDestinationInterface(
  { interfaces }: Network,
  destination: Destination | null,
): NetworkInterface | undefined {
  return destination ? getKnownValue(lookUpResource(interfaces, destination.interfaceId)) : undefined;
}

export function listInstanceAddresses(network: Network, instance: Instance | undefined): AssignedAddress[] {
  return listInstanceInterfaces(network, instance).flatMap(listInterfaceAddresses);
}

export function findInstanceVpcId(network: Network, instanceId: ResourceId): ResourceId | undefined {
  return getKnownValue(
    findPrimaryInterface(network, getKnownValue(lookUpResource(network.instances, instanceId)))?.vpcId,
  );
}

/** An instance ID and the network that contains the instance. */
type InstanceRef = { network: Network; instanceId: ResourceId };

/** Checks whether `query` is a public DNS name and `source` is in the VPC of `target`, where it resolves privately. */
export function resolvesToPrivateIp(query: InstanceQuery, target: InstanceRef, source: InstanceRef): boolean {
  if (query.kind !== 'ec2-dns' || !isPublicAddress(query.address)) return false;
  return findInstanceVpcId(source.network, source.instanceId) === findInstanceVpcId(target.network, target.instanceId);
}

export function inferDestinationKind(source: string | undefined): Destination['kind'] {
  if (source === undefined) return 'public';
  if (getAddressFamily(toAddressSet(source)) === 6) return 'ipv6';
  return isPublicAddress(source) || source === '0.0.0.0/0' ? 'public' : 'private';
}

/**
 * Chooses the IP address to connect to: `options.address` if the instance has it, or else the first address that the
 * source or jump host can reach. Without a public IPv4 address, falls back to the private IP if
 * `options.canReachPrivateIp` is set, and then to a global IPv6 address.
 */
export function chooseDestination(
  network: Network,
  instanceId: ResourceId,
  options: { address?: string; source?: string; indirect?: boolean; canReachPrivateIp?: boolean },
): Pick<Target, 'host' | 'destination'> {
  const instance = getKnownValue(lookUpResource(network.instances, instanceId));
  const candidates = listInstanceAddresses(network, instance);
  const kind = options.indirect ? 'private' : inferDestinationKind(options.source);
  const findFirst = (expectedKind: Destination['kind']): AssignedAddress | undefined =>
    candidates.find(({ destination }) => destination.kind === expectedKind);
  // An instance that is not running may still get a public IP when it starts.
  const canFallBack = options.source === undefined && instance?.state === 'running';
  const selectedAddress =
    candidates.find(({ ip }) => options.address !== undefined && containsCidr(ip, options.address)) ??
    findFirst(kind) ??
    (options.indirect ? findFirst('ipv6') : undefined) ??
    (canFallBack && options.canReachPrivateIp ? findFirst('private') : undefined) ??
    (canFallBack
      ? candidates.find(({ destination, ip }) => destination.kind === 'ipv6' && isPublicAddress(ip))
      : undefined);
  if (selectedAddress)
    return {
      host: { value: selectedAddress.ip, origin: selectedAddress.origin },
      destination: selectedAddress.destination,
    };
  const [interfaceId] = instance?.interfaceIds ?? [];
  return { host: null, destination: interfaceId ? { interfaceId, kind, addressIndex: 0 } : null };
}
