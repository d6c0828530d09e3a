import { getKnownValue } from '../../../model/fact.ts';
import { stripInstanceKeys } from '../../../model/iac.ts';
import type { ResourceId } from '../../../model/network.ts';
import { EncodedUnknown } from '../../../parsers/hcl/functions/symbols.ts';
import type { Block } from '../../../parsers/hcl/syntax/ast.ts';
import {
  getCollectionItems,
  isObjectValue,
  PartlyKnownList,
  Unknown,
  type Value,
} from '../../../parsers/hcl/values/value.ts';
import { type BlockView, listResourcesByTypes, type ResourceInstance, type UnreadModule } from '../configuration.ts';
import { listLocalExecResources, listProvisioners, readProvisionerKeyword } from '../connection-settings.ts';
import type { TerraformModule } from '../module.ts';
import { stripCommentLines } from './arguments.ts';
import type { IdResolver } from './id-resolver.ts';
import { INSTANCE_RESOURCE_TYPES } from './resource-types.ts';

/** A kind of network change. `links` is any change to a prefix list, peering connection or transit gateway. */
export type MutationKind =
  `${'add' | 'remove'}-${'ingress' | 'egress'}` | 'groups' | 'nacl' | 'route' | 'address' | 'links';

/** A module, resource or script that receives resource IDs and may modify those resources in an unmodeled way. */
export interface UnmodeledMutator {
  address: string;
  /** A clause that completes "… may modify it, but …". */
  reason: string;
  /** Absent if the mutator's position in the apply order is unknown. */
  resource?: ResourceInstance;
  /** True if it is known to modify networks. Otherwise it may only be using them. */
  modifiesNetwork?: boolean;
  /** The changes that it can make. If absent, it can make any change except removing security group rules. */
  mutationKinds?: MutationKind[];
}

type MutatorInputs = [mutator: UnmodeledMutator, inputs: Value[]];

const META_ARGUMENTS = ['source', 'version', 'providers', 'depends_on', 'count'];
const AWS_ID_PATTERN = /\b[a-z]+(-[a-z]+)?-[0-9a-f]{8,17}\b/g;
/** Matches the network resource types of CloudFormation and the awscc provider. */
const NETWORK_TYPE_PATTERN =
  /ec2(::|_)(security_?group_?(in|e)gress|route\b|(subnet|gateway)_?(route_?table|network_?acl)_?association|network_?acl_?entry|eip|vpc_?gateway_?attachment|transit_?gateway|vpc_?block)/i;
/** Matches the operation names of the AWS CLI and boto3. */
const MUTATION_PATTERNS: Record<Exclude<MutationKind, 'links'>, RegExp> = {
  'add-ingress': /\b(authorize-security-group-ingress|modify-security-group)/,
  'add-egress': /\b(authorize-security-group-egress|modify-security-group)/,
  'remove-ingress': /\b(revoke-security-group-ingress|modify-security-group)/,
  'remove-egress': /\b(revoke-security-group-egress|modify-security-group)/,
  groups: /\bmodify-network-interface-attribute[\s\S]{0,400}?[gG]roups/,
  nacl: /\b(create|replace|delete)-network-acl\b/,
  route: /\b((create|replace|delete)-route\b|associate-route-table|attach-internet-gateway)/,
  address: /\bassociate-address/,
};
const UNMODELED_TYPES = ['aws_vpc_route_server_propagation', 'aws_ec2_transit_gateway_policy_table_association'];

function findModuleCallBlock(root: TerraformModule, address: string): Block | undefined {
  let module: TerraformModule | undefined = root;
  let block: Block | undefined;
  for (const [, name = ''] of stripInstanceKeys(address).matchAll(/module\.([^.]+)/g)) {
    const call: ReturnType<TerraformModule['calls']['get']> = module?.calls.get(name);
    block = call?.block;
    module = call && getKnownValue(call.module);
  }
  return block;
}

/** Flattens `value` into its strings and unknowns. A whole resource object is represented by its ID. */
function flattenValue(value: Value | undefined): Value[] {
  if (value instanceof EncodedUnknown) return flattenValue(value.decoded);
  if (value instanceof PartlyKnownList) return value.members.flatMap(flattenValue);
  if (value instanceof Unknown) return value.parts ?? [value];
  if (!isObjectValue(value)) return getCollectionItems(value)?.flatMap(flattenValue) ?? [value ?? null];
  const id = value.get('id');
  const isResource = !(value instanceof Map) && (typeof id === 'string' || (id instanceof Unknown && id.reference));
  return isResource ? [id ?? null] : [...value.keys()].flatMap((key) => flattenValue(value.get(key)));
}

function listArgumentValues(view: BlockView, block: Block | undefined): Value[] {
  const names = [...(block?.body.attributes.keys() ?? [])].filter((name) => !META_ARGUMENTS.includes(name));
  return names.flatMap((name) => flattenValue(view.get(name)));
}

function joinStrings(leaves: Value[]): string {
  return leaves.filter((leaf) => typeof leaf === 'string').join(' ');
}

function buildModuleMutator({ configuration }: IdResolver, { address, reason, call }: UnreadModule): MutatorInputs {
  return [{ address, reason }, listArgumentValues(call, findModuleCallBlock(configuration.root.module, address))];
}

function isUnmodeledResource({ type, labels: [name = ''] }: Block): boolean {
  const isGeneric = name === 'aws_cloudformation_stack' || name === 'aws_cloudcontrolapi_resource';
  const isUnmodeled = UNMODELED_TYPES.includes(name) || (name.startsWith('awscc_') && NETWORK_TYPE_PATTERN.test(name));
  return type === 'resource' && (isGeneric || isUnmodeled);
}

function listResourceMutators(resource: ResourceInstance): MutatorInputs[] {
  const inputs = listArgumentValues(resource, resource.block);
  const mutator = { address: resource.address, reason: `sshwhy does not evaluate ${resource.type}`, resource };
  const content = resource.get('template_body') ?? resource.get('type_name');
  if (content === null)
    return [[{ ...mutator, modifiesNetwork: resource.type !== 'aws_cloudformation_stack' }, inputs]];
  const text = joinStrings(flattenValue(content));
  if (NETWORK_TYPE_PATTERN.test(text)) return [[{ ...mutator, modifiesNetwork: true }, inputs]];
  return text === '' ? [[mutator, inputs]] : [];
}

function listScriptMutators(mutator: UnmodeledMutator, values: Value[]): MutatorInputs[] {
  const inputs = values.flatMap((value) => [...flattenValue(value), '\n']);
  const text = stripCommentLines(joinStrings(inputs)).replaceAll('_', '-');
  const mutationKinds = Object.entries(MUTATION_PATTERNS).flatMap(([kind, pattern]) =>
    pattern.test(text) ? (kind as MutationKind) : [],
  );
  return mutationKinds.length > 0 ? [[{ ...mutator, modifiesNetwork: true, mutationKinds }, inputs]] : [];
}

function listLocalExecMutators(resource: ResourceInstance): MutatorInputs[] {
  const mutator = {
    address: resource.address,
    reason: 'the AWS changes made by its local-exec provisioner are unknown',
    resource,
  };
  return listProvisioners(resource, 'local-exec')
    .filter((provisioner) => readProvisionerKeyword(provisioner, 'when') !== 'destroy')
    .flatMap((provisioner) =>
      listScriptMutators(mutator, [provisioner.get('command'), provisioner.get('environment')]),
    );
}

function listUserDataMutators(resource: ResourceInstance): MutatorInputs[] {
  const mutator = { address: resource.address, reason: 'the AWS changes made by its user data are unknown' };
  const parts = resource.listBlocks('part').map((part) => (part instanceof Unknown ? part : part.get('content')));
  return listScriptMutators(mutator, [resource.get('user_data'), resource.get('user_data_base64'), ...parts]);
}

/** Indexes the unmodeled mutators of the configuration by each resource ID that they receive. */
export function indexUnmodeledMutators(ids: IdResolver): Map<ResourceId, UnmodeledMutator[]> {
  const { configuration } = ids;
  const mutatorsById = new Map<ResourceId, UnmodeledMutator[]>();
  const instances = listResourcesByTypes(configuration, INSTANCE_RESOURCE_TYPES);
  const [referrer] = instances;
  if (!referrer) return mutatorsById;
  const userDataTypes = ['aws_launch_template', 'data.cloudinit_config', 'data.template_cloudinit_config'];
  const mutatorInputs = [
    ...configuration.listUnreadModules().map((module) => buildModuleMutator(ids, module)),
    ...configuration.filterResources(isUnmodeledResource).flatMap(listResourceMutators),
    ...listLocalExecResources(configuration).flatMap(listLocalExecMutators),
    ...[...instances, ...listResourcesByTypes(configuration, userDataTypes)].flatMap(listUserDataMutators),
  ];
  for (const [mutator, inputs] of mutatorInputs) {
    const values = inputs.flatMap((leaf) =>
      typeof leaf === 'string' ? [leaf, ...(leaf.match(AWS_ID_PATTERN) ?? [])] : leaf,
    );
    const referencedIds = new Set(
      values.flatMap((value) => getKnownValue(ids.resolve(value, mutator.resource ?? referrer)) ?? []),
    );
    for (const id of referencedIds) mutatorsById.getOrInsert(id, []).push(mutator);
  }
  return mutatorsById;
}
