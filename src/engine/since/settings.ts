import { describeSource } from '../../model/evidence.ts';
import { type Fact, getKnownValue, isMissing } from '../../model/fact.ts';
import {
  lookUpResource,
  type Network,
  type NetworkInterface,
  type ResourceId,
  type ResourceTable,
} from '../../model/network.ts';
import type { Layer } from '../../model/report.ts';
import { formatList } from '../../util/text.ts';
import { listEdgeRouteTables } from '../reachability/indexes.ts';
import { type ConnectionState, type PathComparison, revertFields } from './change.ts';

type TableItem<T extends keyof Network> = Network[T]['items'][ResourceId];
type SettingValue = Fact<string | string[] | boolean | null> | undefined;

interface Setting<Item> {
  layer: Layer;
  label: string;
  /** The field that stores the setting. */
  field: keyof Item & string;
  /** Reads the value; defaults to reading `field`. Returns `undefined` if it does not affect this connection. */
  read?: (item: Item, state: ConnectionState) => SettingValue;
}

function mapFact<T>(fact: Fact<T | null> | undefined, read: (value: T) => SettingValue): SettingValue {
  if (fact === undefined || fact === null) return null;
  return isMissing(fact) ? fact : read(fact);
}

function createAddressReader(
  addressKind: 'public' | 'private' | 'ipv6',
): (nic: NetworkInterface, state: ConnectionState) => SettingValue {
  return (nic, { target: { destination } }) => {
    if (destination?.kind !== addressKind) return undefined;
    const index = destination.interfaceId === nic.id ? destination.addressIndex : 0;
    if (addressKind === 'ipv6') return nic.ipv6Addresses[index] ?? null;
    const address = nic.addresses[index];
    return addressKind === 'private' ? (address?.privateIp ?? null) : mapFact(address?.public, ({ ip }) => ip);
  };
}

const SETTINGS: { [T in keyof Network]?: Setting<TableItem<T>>[] } = {
  instances: [
    { layer: 'instance', label: 'state', field: 'state' },
    {
      layer: 'auth',
      label: 'key pair',
      field: 'keyPair',
      read: ({ id, keyPair }, { target }) =>
        id === target.instanceId
          ? mapFact(keyPair, ({ name, fingerprint }) =>
              mapFact(fingerprint, (knownFingerprint) => `${name} (${knownFingerprint})`),
            )
          : undefined,
    },
  ],
  interfaces: [
    { layer: 'address', label: 'public IP', field: 'addresses', read: createAddressReader('public') },
    { layer: 'address', label: 'private IP', field: 'addresses', read: createAddressReader('private') },
    { layer: 'address', label: 'IPv6 address', field: 'ipv6Addresses', read: createAddressReader('ipv6') },
    { layer: 'route', label: 'subnet', field: 'subnetId' },
    { layer: 'security-group', label: 'security groups', field: 'securityGroupIds' },
  ],
  subnets: [
    { layer: 'route', label: 'route table', field: 'routeTableId' },
    { layer: 'nacl', label: 'network ACL', field: 'aclId' },
    {
      layer: 'route',
      label: 'Block Public Access mode',
      field: 'publicAccessBlock',
      read: ({ publicAccessBlock }, { target }) =>
        target.destination?.kind === 'private' ? undefined : mapFact(publicAccessBlock, ({ mode }) => mode),
    },
  ],
  internetGateways: [
    { layer: 'route', label: 'VPC', field: 'vpcId' },
    {
      layer: 'route',
      label: 'edge route table',
      field: 'id',
      read: ({ id }, { network: { routeTables } }) =>
        routeTables.missingReason ?? listEdgeRouteTables(routeTables, id).map((table) => table.id),
    },
  ],
  natGateways: [
    { layer: 'address', label: 'public IP', field: 'public', read: (nat) => mapFact(nat.public, ({ ip }) => ip) },
  ],
  peerings: [{ layer: 'route', label: 'state', field: 'state' }],
  transitGateways: [
    { layer: 'security-group', label: 'security group referencing', field: 'supportsSecurityGroupReferences' },
  ],
  transitAttachments: [
    { layer: 'security-group', label: 'security group referencing', field: 'supportsSecurityGroupReferences' },
    { layer: 'route', label: 'appliance mode', field: 'applianceMode' },
    { layer: 'route', label: 'state', field: 'state' },
    { layer: 'route', label: 'subnets', field: 'subnetIds' },
    { layer: 'route', label: 'route table', field: 'routeTableId' },
  ],
};

function formatValue(value: string | string[] | boolean | null): string {
  if (typeof value === 'boolean') return value ? 'on' : 'off';
  return (Array.isArray(value) ? formatList(value.toSorted()) : value) || 'none';
}

/**
 * Records changed settings in `comparison`. `ids` are the previous and current IDs, which differ after a replacement.
 */
export function compareSettings(
  previous: ConnectionState,
  current: ConnectionState,
  table: keyof Network,
  ids: [ResourceId, ResourceId],
  comparison: PathComparison,
): void {
  type Item = Record<string, unknown>;
  const [previousId, id] = ids;
  const findItem = ({ network }: ConnectionState, key: ResourceId): Item | undefined =>
    getKnownValue(lookUpResource(network[table] as unknown as ResourceTable<Item>, key)) as Item | undefined;
  const [before, after] = [findItem(previous, previousId), findItem(current, id)];
  if (!before || !after) return void comparison.uncompared.push(id);
  for (const { layer, label, field, read } of (SETTINGS[table] ?? []) as unknown as Setting<Item>[]) {
    const [previousValue, currentValue] = read
      ? [read(before, previous), read(after, current)]
      : ([before[field], after[field]] as SettingValue[]);
    if (previousValue === undefined || currentValue === undefined) continue;
    if (isMissing(previousValue) || isMissing(currentValue)) comparison.uncompared.push(`the ${label} of ${id}`);
    else if (formatValue(previousValue) !== formatValue(currentValue)) {
      const revert = (): ConnectionState => revertFields(previous, current, table, id, { [field]: before[field] });
      const text = `the ${label} of ${id} changed from ${formatValue(previousValue)} to ${formatValue(currentValue)}`;
      comparison.changes.push({ layer, resource: id, text, revert });
    }
  }
}

function findHostKey({ target }: ConnectionState): { type: string; fingerprint: string } | undefined {
  return target.probe?.attempts.findLast(({ hostKey }) => hostKey)?.hostKey;
}

/** Records the changes that belong to the connection rather than to a resource: source, port, instance and host key. */
export function compareConnection(
  previous: ConnectionState,
  current: ConnectionState,
  { changes, uncompared }: PathComparison,
): void {
  const recordChange = (
    layer: Layer,
    label: string,
    previousValue: unknown,
    currentValue: unknown,
    fields?: Partial<ConnectionState['target']>,
  ): void => {
    if (previousValue === undefined || currentValue === undefined || previousValue === currentValue) return;
    const revert =
      fields && ((): ConnectionState => ({ network: current.network, target: { ...current.target, ...fields } }));
    changes.push({ layer, text: `${label} changed from ${previousValue} to ${currentValue}`, revert });
  };
  const { source, port } = previous.target;
  const sources = [source, current.target.source].map((sourceFact) =>
    isMissing(sourceFact) ? undefined : describeSource(sourceFact.value),
  );
  if (sources.includes(undefined) && typeof current.target.instanceId === 'string')
    uncompared.push('the source address');
  recordChange('local', 'the source address', sources[0], sources[1], { source });
  recordChange('local', 'the port', port.value, current.target.port.value, { port });
  recordChange(
    'instance',
    'the instance',
    getKnownValue(previous.target.instanceId) ?? undefined,
    getKnownValue(current.target.instanceId) ?? undefined,
  );
  if (!current.target.destination)
    recordChange('address', 'the address', ...([previous, current].map(findConnectedAddress) as [unknown, unknown]));
  const [previousValue, currentValue] = [findHostKey(previous), findHostKey(current)];
  // A host has one key per type, so keys of different types do not indicate a change.
  if (previousValue && currentValue && previousValue.type === currentValue.type)
    recordChange('host-key', 'the host key', previousValue.fingerprint, currentValue.fingerprint);
  else if (previousValue || currentValue) uncompared.push('the host key');
}

function findConnectedAddress({ target }: ConnectionState): string | undefined {
  return target.probe?.attempts.findLast(({ address }) => address)?.address;
}
