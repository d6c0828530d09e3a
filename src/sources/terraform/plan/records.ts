import { unescapeQuoted } from '../../../parsers/hcl/syntax/template.ts';
import { type ObjectValue, Unknown, type Value } from '../../../parsers/hcl/values/value.ts';
import { isRecord } from '../../../util/collections.ts';
import type { AttributeSupplier, PlanOverlay, ResourceInstance } from '../configuration.ts';

type InstanceKey = string | number;

/** A resource instance as recorded in a plan or state. It may contain secrets. */
export interface ResourceRecord extends Pick<ResourceInstance, 'address' | 'mode' | 'type' | 'name' | 'key'> {
  /** The module's address, which is empty for the root module. */
  module: string;
  attributes: Record<string, unknown>;
  /** Parallels `attributes`, with `true` for each value that is known only after apply. */
  unknownMask?: unknown;
}

/** A set of resource records, with the adapters that the evaluator accepts. */
export interface ResourceRecordSet {
  resources: Map<string, ResourceRecord>;
  planned: PlanOverlay;
  supplier: AttributeSupplier;
}

/** Maps each resource type that defines a single rule or route to the argument that identifies its owner. */
export const RULE_OWNER_ARGUMENTS: Record<string, string> = {
  aws_security_group_rule: 'security_group_id',
  aws_vpc_security_group_ingress_rule: 'security_group_id',
  aws_vpc_security_group_egress_rule: 'security_group_id',
  aws_network_acl_rule: 'network_acl_id',
  aws_route: 'route_table_id',
};
export const RULE_LIST_ATTRIBUTES = ['ingress', 'egress', 'route'];

const NETWORK_TYPES =
  /^aws_(default_)?(vpc|subnet|security_group|route_table|network_acl|(egress_only_)?internet_gateway|nat_gateway|network_interface|instance|eip|ec2_managed_prefix_list|launch_template)$/;
/** The ID attributes of objects that AWS creates implicitly with a resource. */
const IMPLICIT_ID_ATTRIBUTES = [
  'default_security_group_id',
  'default_network_acl_id',
  'default_route_table_id',
  'primary_network_interface_id',
  'spot_instance_id',
];
const AWS_ID_PATTERN = /^[a-z]+-[0-9a-f]{8,}$/;
/** Before version 6, the AWS provider records only the SHA-1 of user data. */
export const SHA1_PATTERN = /^[0-9a-f]{40}$/;
const KNOWN_AFTER_APPLY = new Unknown('it is known only after apply');

/**
 * Maps the AWS IDs in `resources` to symbolic references, so that existing and new resources are linked in one model.
 */
export function indexIdReferences(resources: ResourceRecord[]): Map<string, Unknown> {
  const referencesById = new Map<string, Unknown>();
  const addReference = ({ address, attributes }: ResourceRecord, attribute: string): void => {
    const id = attributes[attribute];
    if (typeof id !== 'string' || !AWS_ID_PATTERN.test(id) || referencesById.has(id)) return;
    referencesById.set(id, new Unknown(`it is an ID of ${address}`, { reference: { address, attribute } }));
  };
  const managedResources = resources.filter(({ mode }) => mode === 'managed');
  for (const resource of managedResources) if (NETWORK_TYPES.test(resource.type)) addReference(resource, 'id');
  for (const resource of managedResources) {
    if (!/^aws_((default_)?vpc|instance|spot_instance_request)$/.test(resource.type)) continue;
    for (const attribute of IMPLICIT_ID_ATTRIBUTES) addReference(resource, attribute);
  }
  return referencesById;
}

/**
 * Converts `json` to a value. Members marked in `unknownMask` become unknown, and IDs in `referencesById` become
 * symbolic references.
 */
export function convertRecordedValue(
  json: unknown,
  unknownMask?: unknown,
  referencesById?: Map<string, Unknown>,
): Value {
  if (unknownMask === true) return KNOWN_AFTER_APPLY;
  const memberMasks = (unknownMask ?? {}) as Record<InstanceKey, unknown>;
  if (Array.isArray(json))
    return json.map((item, index) => convertRecordedValue(item, memberMasks[index], referencesById));
  if (isRecord(json)) {
    const names = Object.keys({ ...json, ...memberMasks });
    return new Map(names.map((name) => [name, convertRecordedValue(json[name], memberMasks[name], referencesById)]));
  }
  return (typeof json === 'string' && referencesById?.get(json)) || ((json ?? null) as Value);
}

/**
 * Restores the AWS ID if `value` refers to `resource` itself, so that it matches lookup results. The IDs of the default
 * VPC and its subnets remain symbolic references, which can be resolved offline.
 */
export function resolveRecordedAttribute(
  resource: ResourceRecord,
  name: string,
  value: Value | undefined,
): Value | undefined {
  if (!(value instanceof Unknown) || value.reference?.address !== resource.address) return value;
  return /^aws_default_(vpc|subnet)$/.test(resource.type) ? undefined : convertRecordedValue(resource.attributes[name]);
}

function hasUnknownMember(mask: unknown): boolean {
  return mask === true || (typeof mask === 'object' && mask !== null && Object.values(mask).some(hasUnknownMember));
}

export function formatBlockAddress({
  module,
  mode,
  type,
  name,
}: Omit<ResourceRecord, 'address' | 'attributes'>): string {
  return [module, mode === 'managed' ? '' : mode, type, name].filter(Boolean).join('.');
}

/** Parses the calls in the module address `module`, each with the address of its block. */
function parseModuleCalls(module: string): { block: string; name: string; key?: InstanceKey }[] {
  return [...module.matchAll(/module\.([^.[]+)(?:\[(\d+|"(?:[^"\\]|\\.)*")\])?/g)].map((match) => {
    const [, name = '', keyText] = match;
    const key = keyText?.startsWith('"') ? unescapeQuoted(keyText.slice(1, -1)) : keyText && Number(keyText);
    return { block: `${module.slice(0, match.index)}module.${name}`, name, key };
  });
}

function indexInstanceKeys(resources: ResourceRecord[], removed: ResourceRecord[]): Map<string, Set<InstanceKey>> {
  const blocks = new Map(removed.map((resource) => [formatBlockAddress(resource), new Set<InstanceKey>()]));
  for (const resource of resources) {
    for (const { block, key } of [
      ...parseModuleCalls(resource.module),
      { block: formatBlockAddress(resource), key: resource.key },
    ]) {
      if (key === undefined) blocks.delete(block);
      else blocks.set(block, (blocks.get(block) ?? new Set<InstanceKey>()).add(key));
    }
  }
  return blocks;
}

/** Indexes `records` for the evaluator. `removed` lists the instances that the plan deletes or forgets. */
export function buildRecordSet(records: ResourceRecord[], removed: ResourceRecord[] = []): ResourceRecordSet {
  const resources = new Map(records.map((resource) => [resource.address, resource]));
  const referencesById = indexIdReferences(records);
  const keys = indexInstanceKeys(records, removed);
  const ruleOwners = new Set(
    [...records, ...removed].map(({ type, attributes }) => attributes[RULE_OWNER_ARGUMENTS[type] ?? '']),
  );
  ruleOwners.delete(undefined);

  const getUnknownMask = ({ unknownMask }: ResourceRecord): Record<string, unknown> =>
    isRecord(unknownMask) ? unknownMask : {};
  const readAttribute = (resource: ResourceRecord, name: string): Value | undefined => {
    const json = Object.hasOwn(resource.attributes, name) ? resource.attributes[name] : undefined;
    const mask = getUnknownMask(resource)[name];
    if (json === undefined && mask !== true) return undefined;
    if (name === 'user_data' && typeof json === 'string' && SHA1_PATTERN.test(json)) return undefined;
    // This list duplicates the prior standalone rules, including those that the plan deletes.
    if (RULE_LIST_ATTRIBUTES.includes(name) && ruleOwners.has(resource.attributes.id)) return undefined;
    return convertRecordedValue(json, mask, referencesById);
  };
  const createObjectValue = (resource: ResourceRecord): ObjectValue => ({
    get: (name) => readAttribute(resource, name),
    keys: () =>
      Object.keys({ ...resource.attributes, ...getUnknownMask(resource) }).filter(
        (name) => readAttribute(resource, name) !== undefined,
      ),
  });

  return {
    resources,
    planned: {
      listInstanceKeys(address: string): InstanceKey[] | undefined {
        const instanceKeys = keys.get(address);
        return instanceKeys && [...instanceKeys].sort((left, right) => (left < right ? -1 : 1));
      },
      getValues(address: string): ObjectValue | undefined {
        const resource = resources.get(address);
        return resource && createObjectValue(resource);
      },
    },
    supplier({ address }: ResourceInstance, name: string): Value | undefined {
      const resource = resources.get(address);
      if (!resource || hasUnknownMember(getUnknownMask(resource)[name])) return undefined;
      return resolveRecordedAttribute(resource, name, readAttribute(resource, name));
    },
  };
}
