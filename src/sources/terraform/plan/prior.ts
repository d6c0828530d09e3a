import type { SourceLocation } from '../../../model/network.ts';
import {
  getCollectionItems,
  isObjectValue,
  type ObjectValue,
  Unknown,
  type Value,
} from '../../../parsers/hcl/values/value.ts';
import { INSTANCE_RESOURCE_TYPES } from '../aws/resource-types.ts';
import type { BlockView, Configuration, ResourceInstance } from '../configuration.ts';
import { convertRecordedValue, indexIdReferences, type ResourceRecord, resolveRecordedAttribute } from './records.ts';

/**
 * Attributes that the state also records in another form: security group names duplicate the IDs, and the launch
 * template was merged at launch.
 */
const REDUNDANT_ATTRIBUTES = ['security_groups', 'launch_template', 'primary_network_interface', 'network_interface'];

function createStateView(values: ObjectValue, location: SourceLocation): BlockView {
  // The state has empty values for the arguments that are not set.
  const getArgument = (name: string): Value => {
    const value = values.get(name) ?? null;
    return value === '' || getCollectionItems(value)?.length === 0 ? null : value;
  };
  return {
    location,
    labels: [],
    get: getArgument,
    getSyntax: () => undefined,
    listBlocks: (type) =>
      (getCollectionItems(getArgument(type)) ?? [])
        .filter(isObjectValue)
        .map((item) => createStateView(item, location)),
  };
}

function toResourceArguments(
  { address, type, attributes }: ResourceRecord,
  referencesById: Map<string, Unknown>,
): Record<string, unknown> {
  if (!INSTANCE_RESOURCE_TYPES.includes(type)) return attributes;
  const instanceArguments = Object.fromEntries(
    Object.entries(attributes).filter(([name]) => !REDUNDANT_ATTRIBUTES.includes(name)),
  );
  const primaryInterfaceId = attributes.primary_network_interface_id;
  const creatorAddress = referencesById.get(String(primaryInterfaceId))?.reference?.address ?? address;
  return creatorAddress === address
    ? instanceArguments
    : { ...instanceArguments, primary_network_interface: [{ network_interface_id: primaryInterfaceId }] };
}

/**
 * Presents the state `records` as a configuration that would create them. Providers and source locations come from
 * `current`; a resource that it does not contain gets `fallbackLocation`.
 */
export function buildStateConfiguration(
  records: ResourceRecord[],
  current: Configuration,
  fallbackLocation: SourceLocation,
): Configuration {
  const referencesById = indexIdReferences(records);
  const toResourceInstance = (record: ResourceRecord): ResourceInstance => {
    const { address, mode, type, name, key } = record;
    const currentResource = current.findResource(address);
    const location = currentResource?.location ?? fallbackLocation;
    const values = convertRecordedValue(
      toResourceArguments(record, referencesById),
      undefined,
      referencesById,
    ) as ObjectValue;
    const body = { attributes: new Map(), blocks: [] };
    return {
      ...createStateView(values, location),
      address,
      mode,
      type,
      name,
      key,
      module: currentResource?.module ?? current.root,
      block: { type: mode === 'managed' ? 'resource' : mode, labels: [type, name], body, location },
      getAttribute: (attribute) =>
        resolveRecordedAttribute(record, attribute, values.get(attribute)) ??
        new Unknown('it is not in the state', { reference: { address, attribute } }),
      getProvider: () => currentResource?.getProvider() ?? { name: 'aws' },
    };
  };
  const resources = new Map(
    records.filter(({ type }) => type.startsWith('aws_')).map((record) => [record.address, toResourceInstance(record)]),
  );
  const instances = [...resources.values()];
  return {
    root: current.root,
    filterResources: (predicate) => instances.filter(({ block }) => predicate(block)),
    listResources: (requestedType) =>
      instances.filter(({ mode, type }) => requestedType === (mode === 'managed' ? type : `${mode}.${type}`)),
    findResource: (address) => resources.get(address),
    listUnreadModules: () => [],
    dependsOn: () => false,
    getSecrets: () => new Set(),
  };
}
