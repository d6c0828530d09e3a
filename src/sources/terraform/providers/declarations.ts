import { getKnownValue } from '../../../model/fact.ts';
import type { SourceLocation } from '../../../model/network.ts';
import type { ModuleProviders, ProviderBlock, ProviderRequirement, ProviderUse } from '../../../model/terraform.ts';
import type { Attribute, Block, HclExpression } from '../../../parsers/hcl/syntax/ast.ts';
import { memoizeByObject } from '../../../util/collections.ts';
import { getLiteralArgument } from '../load/module-directory.ts';
import type { TerraformModule } from '../module.ts';

// Terraform reads provider declarations before evaluating any expression, so a module with `count = 0` also counts.

/** Reads a string literal or a name such as `aws.replica`, dropping the key of OpenTofu's `aws.each["a"]`. */
function readStaticName(expression: HclExpression | undefined): string | undefined {
  if (expression?.kind === 'literal') return String(expression.value);
  if (expression?.kind === 'index') return readStaticName(expression.target);
  if (expression?.kind === 'attribute') return `${readStaticName(expression.target)}.${expression.name}`;
  return expression?.kind === 'variable' ? expression.name : undefined;
}

function listObjectEntries(
  expression: HclExpression | undefined,
): { key: string; value: HclExpression; location: SourceLocation }[] {
  return expression?.kind === 'object'
    ? expression.items.map((item) => ({ ...item, key: readStaticName(item.key) ?? '' }))
    : [];
}

/** Normalizes a provider source address to the form `hashicorp/aws`. `registry` is the default registry host. */
export function normalizeProviderSource(rawSource: string, registry: string): string {
  const source = rawSource.toLowerCase();
  if (!source.includes('/')) return `hashicorp/${source}`;
  return source.startsWith(`${registry}/`) ? source.slice(registry.length + 1) : source;
}

function parseRequirement({ name, expression, location }: Attribute, registry: string): ProviderRequirement {
  const entries = new Map(listObjectEntries(expression).map((entry) => [entry.key, entry]));
  const source = readStaticName(entries.get('source')?.value);
  const version = readStaticName(expression.kind === 'object' ? entries.get('version')?.value : expression);
  const aliases = entries.get('configuration_aliases')?.value;
  return {
    name,
    ...(source && { source: normalizeProviderSource(source, registry) }),
    ...(version && { version }),
    aliases: aliases?.kind === 'tuple' ? aliases.items.flatMap((item) => readStaticName(item) ?? []) : [],
    location: entries.get('version')?.location ?? location,
  };
}

function parseProviderBlock(block: Block): ProviderBlock {
  const { attributes, blocks } = block.body;
  const version = getLiteralArgument(block, 'version');
  const forEach = attributes.get('for_each')?.location;
  return {
    name: [block.labels[0], readStaticName(attributes.get('alias')?.expression)].filter(Boolean).join('.'),
    isEmpty: blocks.length === 0 && [...attributes.keys()].every((name) => name === 'alias'),
    ...(version && { version }),
    ...(forEach && { forEach }),
    location: block.location,
  };
}

const listProviderUses = memoizeByObject((module: TerraformModule): ProviderUse[] => {
  const uses = new Map<string, ProviderUse>();
  const addUse = (name: string | undefined, usedBy: string, location: SourceLocation): void => {
    if (name && !uses.has(name)) uses.set(name, { name, usedBy, location });
  };
  for (const [address, { body, labels, location }] of module.resources) {
    const providerArgument = body.attributes.get('provider');
    addUse(
      providerArgument ? readStaticName(providerArgument.expression) : labels[0]?.split('_')[0],
      address,
      providerArgument?.location ?? location,
    );
  }
  for (const [name, { block }] of module.calls) {
    for (const { value, location } of listObjectEntries(block.body.attributes.get('providers')?.expression)) {
      addUse(readStaticName(value), `module.${name}`, location);
    }
  }
  return [...uses.values()];
});

interface ModuleNode extends Pick<ModuleProviders, 'path' | 'call'> {
  module: TerraformModule;
}

/** Lists the module of `node` and all its descendants, each before its children. */
export function flattenModuleTree(node: ModuleNode): ModuleNode[] {
  const children = [...node.module.calls].flatMap(([name, call]) => {
    const module = getKnownValue(call.module);
    if (!module) return [];
    const entries = listObjectEntries(call.block.body.attributes.get('providers')?.expression);
    const passedProviders = Object.fromEntries(entries.map(({ key, value }) => [key, readStaticName(value) ?? '']));
    return flattenModuleTree({
      module,
      path: [node.path, `module.${name}`].filter(Boolean).join('.'),
      call: { name, parent: node.path, location: call.block.location, passedProviders },
    });
  });
  return [node, ...children];
}

export function collectModuleProviders({ module, ...position }: ModuleNode, registry: string): ModuleProviders {
  const requirements = module.settings
    .flatMap(({ body }) => body.blocks.filter(({ type }) => type === 'required_providers'))
    .flatMap(({ body }) => [...body.attributes.values()].map((attribute) => parseRequirement(attribute, registry)));
  return {
    ...position,
    requirements,
    blocks: module.providers.map(parseProviderBlock),
    uses: listProviderUses(module),
  };
}
