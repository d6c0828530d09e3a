import { accessElement } from '../../../parsers/hcl/eval/access.ts';
import { parseStaticReference } from '../../../parsers/hcl/eval/references.ts';
import { bindVariable, type EvaluationScope } from '../../../parsers/hcl/eval/scope.ts';
import type { Block, HclExpression } from '../../../parsers/hcl/syntax/ast.ts';
import { getCollectionItems, Unknown, type Value } from '../../../parsers/hcl/values/value.ts';
import type { ProviderConfiguration } from '../configuration.ts';
import { createIteratorValue, EvaluatedBlock, evaluateAttribute } from './block.ts';
import type { EvaluatedModule } from './module-instance.ts';

export function getProviderBlockName({ labels, body }: Block): string {
  const alias = body.attributes.get('alias')?.expression;
  return [labels[0], ...((alias && parseStaticReference(alias)) ?? [])].join('.');
}

/** Returns a provider name such as `aws.replica`, omitting the instance key of OpenTofu's `aws.each["a"]`. */
export function parseProviderReference(reference: HclExpression | undefined): string | undefined {
  return reference && parseStaticReference(reference.kind === 'index' ? reference.target : reference)?.join('.');
}

/**
 * Checks whether a provider block has no settings. In a child module, such a block only declares an expected provider.
 */
export function isProxyProviderBlock({ body }: Block): boolean {
  return body.blocks.length === 0 && body.attributes.keys().every((name) => name === 'alias' || name === 'version');
}

/** Returns the configuration of the provider `block`. `key` selects an instance if it uses OpenTofu's `for_each`. */
function getProviderInstance(
  module: EvaluatedModule,
  block: Block,
  name: string,
  key: Value,
): ProviderConfiguration | Unknown {
  const { scope } = module;
  const forEach = block.body.attributes.get('for_each');
  if (!forEach)
    return module.providers.getOrInsertComputed(name, () => ({ name, block: new EvaluatedBlock(block, scope) }));
  if (key instanceof Unknown) return key;
  if (typeof key !== 'string')
    return new Unknown(`provider ${name} has for_each, but the reference has no instance key`);
  return module.providers.getOrInsertComputed(`${name}[${key}]`, () => {
    const collection = evaluateAttribute(forEach, scope);
    const value = getCollectionItems(collection)
      ? key
      : scope.run.evaluateAt(forEach.location, () => accessElement(collection, key, scope));
    return { name, block: new EvaluatedBlock(block, bindVariable(scope, 'each', createIteratorValue(key, value))) };
  });
}

function resolveByName(module: EvaluatedModule, name: string, key: Value): ProviderConfiguration | Unknown {
  const { call } = module;
  // A unit that is applied by itself inherits no provider.
  const parent = module.module.priorUnits ? undefined : module.parent;
  const providerBlock = module.module.providers.find((block) => getProviderBlockName(block) === name);
  if (providerBlock && !(parent && isProxyProviderBlock(providerBlock)))
    return getProviderInstance(module, providerBlock, name, key);
  const isAlias = name.includes('.');
  if (!parent) return isAlias ? new Unknown(`no provider block configures ${name}`) : { name };
  const providersMap = call?.getSyntax('providers')?.expression;
  const passedProvider =
    providersMap?.kind === 'object'
      ? providersMap.items.find((item) => parseStaticReference(item.key)?.join('.') === name)
      : undefined;
  if (passedProvider) return resolveByReference(parent, passedProvider.value, module.callScope ?? parent.scope);
  // A default configuration is inherited even when `providers` passes others.
  return isAlias
    ? new Unknown(`${module.address} is not passed the provider ${name}`)
    : resolveByName(parent, name, null);
}

function resolveByReference(
  module: EvaluatedModule,
  reference: HclExpression,
  scope: EvaluationScope,
): ProviderConfiguration | Unknown {
  const name = parseProviderReference(reference);
  if (name === undefined) return new Unknown('the provider argument is not a provider name');
  const location = module.module.providers[0]?.location ?? module.call?.location;
  const key =
    reference.kind === 'index' && location ? scope.run.evaluateAt(location, () => scope.evaluate(reference.key)) : null;
  return resolveByName(module, name, key);
}

/** Resolves the provider that `reference` names or, if it is undefined, the default provider of the resource `type`. */
export function resolveProviderConfiguration(
  module: EvaluatedModule,
  reference: HclExpression | undefined,
  type: string,
  scope: EvaluationScope,
): ProviderConfiguration | Unknown {
  return reference
    ? resolveByReference(module, reference, scope)
    : resolveByName(module, type.split('_')[0] ?? type, null);
}
