// Converts an `Assignment` to a text edit: it sets or inserts an argument, or edits the variable that supplies it.
import type { AssignedValue, AssignmentEditor } from '../../../model/assignment.ts';
import { toHclString } from '../../../model/hcl-string.ts';
import { stripInstanceKeys } from '../../../model/iac.ts';
import type { SourceLocation } from '../../../model/network.ts';
import { type EditTemplate, fillEditTemplate, type TextEdit } from '../../../model/text-edit.ts';
import { formatSourceLocation } from '../../../model/value-origin.ts';
import { listExpressionReferences } from '../../../parsers/hcl/eval/references.ts';
import { type Attribute, getEffectiveBlockType } from '../../../parsers/hcl/syntax/ast.ts';
import { type BlockView, type Configuration, findReferencedResource, type ResourceInstance } from '../configuration.ts';
import { type ConnectionSettings, listAllConnections } from '../connection-settings.ts';
import { EvaluatedBlock } from '../eval/block.ts';
import { EvaluatedModule } from '../eval/module-instance.ts';
import { evaluateScoped } from '../text/origin.ts';
import { createAlignedInsertion, createAppendTemplate, createReplaceTemplate } from './source-lines.ts';
import { type NamedValue, OriginTracer } from './tracer.ts';
import { countReads } from './uses.ts';

/** The argument `name` of `view`, which is the block of `owner` or one nested in it. */
interface BlockArgument {
  owner: Pick<ResourceInstance, 'module' | 'getScopedExpression'>;
  view: BlockView;
  name: string;
}

const ATTRIBUTE_PATH = /^("\$\{)?[\w.-]+(\}")?$/;

function fillOptionalTemplate(template: EditTemplate | undefined, value: string): TextEdit | undefined {
  return template && fillEditTemplate(template, value);
}

function hasReference({ expression }: Attribute, roots: string[]): boolean {
  return listExpressionReferences(expression).some(([root = '']) => roots.includes(root));
}

/** Sets the argument to `source`. One that a variable supplies is not replaced, because that would hard-code it. */
function setExpression({ owner: { module }, view, name }: BlockArgument, source: string): TextEdit | undefined {
  if (!(module instanceof EvaluatedModule)) return undefined;
  const { run } = module.context;
  const attribute = view.getSyntax(name);
  if (!attribute)
    return view instanceof EvaluatedBlock
      ? fillOptionalTemplate(createAlignedInsertion(run, view.block, name), source)
      : undefined;
  if (attribute.location.file.endsWith('.json') || hasReference(attribute, ['var', 'local'])) return undefined;
  // The instances of the block would all get the value of one.
  if (hasReference(attribute, ['each', 'count']) && !/\b(each|count)\./.test(source)) return undefined;
  // A quoted interpolation or a key has no secret, unlike any other string.
  const checkedSource = attribute.source.replace(/^"\$\{(.*)\}"$/, '$1').replace(/\["[\w-]+"\]/g, '');
  const template = createReplaceTemplate(run, attribute, attribute.location, attribute.source, checkedSource);
  return fillOptionalTemplate(template, source);
}

/** Checks that only one argument reads `namedValue`, and that no other call of its module shares it. */
function hasSingleUse(namedValue: NamedValue | undefined): boolean {
  if (!namedValue || (namedValue.module.call && namedValue.source?.kind !== 'module-argument')) return false;
  return countReads(namedValue.module.module, namedValue.reference) === 1;
}

/** Sets `blockArgument` to `value`, following variables and locals to where the current value is written. */
export function setConstant(blockArgument: BlockArgument, value: string | boolean): TextEdit | undefined {
  const { owner, view, name } = blockArgument;
  const formatConstant = (constant: unknown): string =>
    typeof constant === 'string' ? toHclString(constant) : String(constant);
  const [argument, start] = [view.getSyntax(name), view.getScopedExpression?.(name)];
  if (!argument || !start) return setExpression(blockArgument, formatConstant(value));
  const { terminal, namedValues, conditions } = new OriginTracer(owner).follow(start);
  const isDirect = terminal.expression === start.expression;
  // After a condition or a lookup, the mistake may be in the selection rather than in the selected value.
  if (conditions.length > 0 || !(isDirect || ATTRIBUTE_PATH.test(argument.source))) return undefined;
  // A flag that other arguments read could also make other instances public.
  if (typeof value === 'boolean' && !namedValues.every(hasSingleUse)) return undefined;
  const attribute = isDirect ? argument : namedValues.at(-1)?.attribute;
  if (!attribute || !['literal', 'template'].includes(terminal.expression.kind)) return undefined;
  const oldValue = evaluateScoped(terminal);
  // Any other string could be a secret that was put in the wrong argument.
  if (typeof oldValue === 'string' && !/^[a-z\d_.-]{0,32}$/i.test(oldValue)) return undefined;
  const template = createReplaceTemplate(start.scope.run, attribute, terminal.location, formatConstant(oldValue), '');
  return fillOptionalTemplate(template, formatConstant(value));
}

/** Returns `address` as `owner` references it, unless it is in another module or the reference would form a cycle. */
function findLocalAddress(configuration: Configuration, owner: ResourceInstance, address: string): string | undefined {
  const dependency = configuration.findResource(address);
  const prefix = owner.module.address && `${owner.module.address}.`;
  if (dependency?.module !== owner.module || dependency.block === owner.block) return undefined;
  return configuration.dependsOn(dependency, owner) ? undefined : address.slice(prefix.length);
}

function formatReference(
  configuration: Configuration,
  owner: ResourceInstance,
  { address, attribute }: AssignedValue & { kind: 'reference' },
): string | undefined {
  if (address === owner.address) return `self.${attribute}`;
  const localAddress = findLocalAddress(configuration, owner, address);
  if (!localAddress) return undefined;
  const key = configuration.findResource(address)?.key;
  if (key === undefined || owner.key === undefined) return `${localAddress}.${attribute}`;
  const iterator = typeof key === 'number' ? 'count.index' : 'each.key';
  return key === owner.key ? `${stripInstanceKeys(localAddress)}[${iterator}].${attribute}` : undefined;
}

/** Lists `address` and, for a NAT gateway, the routes to it and the route table association of `owner`'s subnet. */
function listPrerequisites(configuration: Configuration, owner: ResourceInstance, address: string): string[] {
  if (configuration.findResource(address)?.type !== 'aws_nat_gateway') return [address];
  const listReferrers = (type: string, argument: string, expected: string | undefined): string[] =>
    configuration
      .listResources(type)
      .filter(
        (resource) => expected && findReferencedResource(configuration, resource.get(argument))?.address === expected,
      )
      .map((resource) => resource.address);
  const subnet = findReferencedResource(configuration, owner.get('subnet_id'));
  return [
    address,
    ...listReferrers('aws_route', 'nat_gateway_id', address),
    ...listReferrers('aws_route_table_association', 'subnet_id', subnet?.address),
  ];
}

function addDependencies(
  configuration: Configuration,
  owner: ResourceInstance,
  addresses: string[],
): TextEdit | undefined {
  const names = addresses
    .flatMap((address) => listPrerequisites(configuration, owner, address))
    .map((address) => findLocalAddress(configuration, owner, address)?.match(/^[^.]+\.[^.[]+/)?.[0]);
  if (names.includes(undefined)) return undefined;
  const items = [...new Set(names)].join(', ');
  const [attribute, start] = [owner.getSyntax('depends_on'), owner.getScopedExpression?.('depends_on')];
  if (!attribute || !start) return setExpression({ owner, view: owner, name: 'depends_on' }, `[${items}]`);
  if (attribute.expression.kind !== 'tuple' || attribute.location.file.endsWith('.json')) return undefined;
  const template = createAppendTemplate(start.scope.run, attribute, attribute.location, attribute.expression.items);
  return fillOptionalTemplate(template, items);
}

function isAtLocation({ location, provisioner }: ConnectionSettings, expected: SourceLocation): boolean {
  return [location, provisioner.location].map(formatSourceLocation).includes(formatSourceLocation(expected));
}

export function createAssignmentEditor(configuration: Configuration): AssignmentEditor {
  let connectionsByOwner: Map<string, ConnectionSettings[]> | undefined;
  return ({ resource, connection, name, value }) => {
    const owner = configuration.findResource(resource);
    if (owner?.mode !== 'managed' || owner.block.labels[0] !== owner.type) return undefined;
    if (value.kind === 'dependencies') return addDependencies(configuration, owner, value.addresses);
    connectionsByOwner ??= Map.groupBy(listAllConnections(configuration), (settings) => settings.resource.address);
    const connections = connectionsByOwner.get(resource) ?? [];
    const settings = connection && connections.find((candidate) => isAtLocation(candidate, connection));
    const view = connection ? (settings?.blocks.find((block) => block.getSyntax(name)) ?? settings?.blocks[0]) : owner;
    if (!view || (!connection && owner.type !== 'aws_instance')) return undefined;
    const hasInterfaceBlock = owner.block.body.blocks.some((block) =>
      getEffectiveBlockType(block).endsWith('network_interface'),
    );
    // The provider rejects the two together.
    if (name === 'associate_public_ip_address' && hasInterfaceBlock) return undefined;
    const blockArgument = { owner, view, name };
    if (value.kind === 'constant') return setConstant(blockArgument, value.value);
    // Behind a bastion, the host may be either of the instance's addresses.
    if (name === 'host' && settings?.getSyntax('bastion_host')) return undefined;
    if (value.kind === 'attribute-rename') {
      const [, object, oldName = ''] =
        /^(?:"\$\{)?([\w.[\]"-]+)\.(\w+)(?:\}")?$/.exec(view.getSyntax(name)?.source ?? '') ?? [];
      return Object.hasOwn(value.names, oldName)
        ? setExpression(blockArgument, `${object}.${value.names[oldName]}`)
        : undefined;
    }
    // The connection of a destroy-time provisioner can reference only `self`.
    const isSelfOnly = connections.some(({ when, blocks }) => when === 'destroy' && blocks.includes(view));
    const source = formatReference(configuration, owner, value);
    return source && (!isSelfOnly || value.address === resource) ? setExpression(blockArgument, source) : undefined;
  };
}
