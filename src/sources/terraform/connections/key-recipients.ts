import { getKnownValue } from '../../../model/fact.ts';
import { stripInstanceKeys } from '../../../model/iac.ts';
import type { NewKeyRecipients } from '../../../model/login.ts';
import { listExpressionReferences, type Traversal } from '../../../parsers/hcl/eval/references.ts';
import type { Attribute, Block } from '../../../parsers/hcl/syntax/ast.ts';
import { memoizeByObject } from '../../../util/collections.ts';
import { isNewResource } from '../aws/preexisting.ts';
import { INSTANCE_RESOURCE_TYPES } from '../aws/resource-types.ts';
import type { Configuration } from '../configuration.ts';
import type { TerraformModule } from '../module.ts';

/** `external` stores or sends its arguments where a host may read them. Other nodes only compute values. */
type NodeKind = 'instance' | 'key-pair' | 'external';

/** The data flow between the blocks of a configuration. A node is an address without instance keys. */
interface DataFlowGraph {
  consumers: Map<string, string[]>;
  kinds: Map<string, NodeKind>;
}

/** Matches the resource types whose arguments stay in the state or on the local disk. */
const LOCAL_RESOURCE_TYPE = /^(local|null|terraform|time|tls|random|template|cloudinit)_/;
const EXTERNAL_DATA_SOURCE_TYPES = ['external', 'http', 'aws_lambda_invocation'];
/** Matches a `local-exec` command that can publish a key. */
const PUBLISHING_COMMAND = /\b(aws|curl|gh|vault)\b/;

function classifyBlock({ type, labels: [resourceType = ''] }: Block): NodeKind | undefined {
  if (type === 'data') return EXTERNAL_DATA_SOURCE_TYPES.includes(resourceType) ? 'external' : undefined;
  if (INSTANCE_RESOURCE_TYPES.includes(resourceType)) return 'instance';
  if (resourceType === 'aws_key_pair') return 'key-pair';
  return LOCAL_RESOURCE_TYPE.test(resourceType) ? undefined : 'external';
}

/** Lists the arguments of `block` that can carry a key. The key pair of `key_name` is compared separately. */
function listDataAttributes({ type, body }: Block): Attribute[] {
  if (['connection', 'provisioner', 'lifecycle'].includes(type)) return [];
  const attributes = [...body.attributes.values()].filter(({ name }) => name !== 'key_name');
  return [...attributes, ...body.blocks.flatMap(listDataAttributes)];
}

function isPublishingProvisioner({ type, body }: Block): boolean {
  return type === 'provisioner' && PUBLISHING_COMMAND.test(body.attributes.get('command')?.source ?? '');
}

function toNodeAddress(module: TerraformModule, [root = '', name = '', next]: Traversal): string {
  if (root === 'data' || root === 'ephemeral') return `${root}.${name}.${next}`;
  const hasOutput = root === 'module' && getKnownValue(module.calls.get(name)?.module)?.outputs.has(next ?? '');
  return hasOutput ? `module.${name}.output.${next}` : `${root}.${name}`;
}

function addModuleNodes(graph: DataFlowGraph, module: TerraformModule, prefix: string): void {
  const addEdge = (from: string, to: string): void => void graph.consumers.getOrInsert(from, []).push(to);
  const addNode = (name: string, attributes: Attribute[], kind?: NodeKind): void => {
    if (kind) graph.kinds.set(prefix + name, kind);
    for (const traversal of attributes.flatMap(({ expression }) => listExpressionReferences(expression)))
      addEdge(prefix + toNodeAddress(module, traversal), prefix + name);
  };
  for (const [name, attribute] of module.locals) addNode(`local.${name}`, [attribute]);
  for (const [name, block] of module.outputs) {
    addNode(`output.${name}`, listDataAttributes(block));
    if (prefix) addEdge(`${prefix}output.${name}`, prefix.slice(0, -1));
  }
  for (const [name, block] of module.resources) {
    const kind = classifyBlock(block);
    // Any other resource may read a key file by its path, and name the local_file only in depends_on.
    const attributes = listDataAttributes(block).filter(({ name }) => kind !== 'instance' || name !== 'depends_on');
    addNode(name, attributes, kind);
    for (const provisioner of block.body.blocks.filter(isPublishingProvisioner)) {
      addNode(`${name}.provisioner`, [...provisioner.body.attributes.values()], 'external');
      if (kind !== 'instance') addEdge(prefix + name, `${prefix}${name}.provisioner`);
    }
  }
  for (const [name, call] of module.calls) {
    const child = getKnownValue(call.module);
    const forEach = call.block.body.attributes.get('for_each');
    for (const attribute of call.block.body.attributes.values()) {
      const sources = forEach && attribute.source.includes('each.') ? [attribute, forEach] : [attribute];
      addNode(`module.${name}.var.${attribute.name}`, sources, child ? undefined : 'external');
    }
    if (child) addModuleNodes(graph, child, `${prefix}module.${name}.`);
  }
}

function collectRecipients({ consumers, kinds }: DataFlowGraph, keyAddress: string): NewKeyRecipients | undefined {
  const recipients: NewKeyRecipients = { instances: [], hasKeyPair: false };
  const nodes = new Set([keyAddress]);
  for (const node of nodes) {
    const kind = kinds.get(node);
    if (kind === 'external') return undefined;
    if (kind === 'key-pair') recipients.hasKeyPair = true;
    if (kind === 'instance') recipients.instances.push(node);
    else for (const consumer of consumers.get(node) ?? []) nodes.add(consumer);
  }
  return recipients;
}

const createRecipientLookup = memoizeByObject((root: TerraformModule) => {
  const graph: DataFlowGraph = { consumers: new Map(), kinds: new Map() };
  addModuleNodes(graph, root, '');
  const recipientsByKey = new Map<string, NewKeyRecipients | undefined>();
  return (keyAddress: string): NewKeyRecipients | undefined =>
    recipientsByKey.getOrInsertComputed(keyAddress, () => collectRecipients(graph, keyAddress));
});

/**
 * Finds everything that receives the `tls_private_key` at `address`. Returns `undefined` if the key already exists, or
 * if it is stored where any host may read it, such as in an SSM parameter.
 */
export function findNewKeyRecipients(configuration: Configuration, address: string): NewKeyRecipients | undefined {
  const resource = configuration.findResource(address);
  if (!resource || !isNewResource(resource)) return undefined;
  return createRecipientLookup(configuration.root.module)(stripInstanceKeys(address));
}
