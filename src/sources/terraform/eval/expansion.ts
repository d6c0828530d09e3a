import { toHclString } from '../../../model/hcl-string.ts';
import { getRepresentativeElement, getUnknownSize, UnknownCollection } from '../../../parsers/hcl/eval/access.ts';
import { convertArgument } from '../../../parsers/hcl/eval/failures.ts';
import { bindVariable, type EvaluationScope } from '../../../parsers/hcl/eval/scope.ts';
import type { Attribute, Block } from '../../../parsers/hcl/syntax/ast.ts';
import {
  createTypeMismatchError,
  deriveUnknown,
  listSortedEntries,
  toBoolValue,
  toNumberValue,
} from '../../../parsers/hcl/values/operations.ts';
import {
  EvaluationError,
  getCollectionItems,
  isObjectValue,
  Unknown,
  UnknownCount,
  type Value,
} from '../../../parsers/hcl/values/value.ts';
import type { PlanOverlay } from '../configuration.ts';
import { createIteratorValue, evaluateAttribute } from './block.ts';
import { listDeclaredBlocks } from './nested-blocks.ts';

/** The address, key and scope from which one instance of a resource or module block is created. */
export interface InstanceSpec {
  address: string;
  key?: string | number;
  scope: EvaluationScope;
  uncertain?: Unknown;
}

export interface Expansion<T> {
  instances: T[];
  /** The value of a reference to the block. */
  value: Value;
}

/**
 * Returns the uncertainty about whether an instance exists, given that of its block and of its enclosing module. Blocks
 * with the same unknown count share one uncertainty object.
 */
export function combineUncertainty(
  blockUncertainty: Unknown | undefined,
  moduleUncertainty: Unknown | undefined,
): Unknown | undefined {
  const isPositive = (uncertainty: Unknown): boolean => uncertainty instanceof UnknownCount && uncertainty.isPositive;
  return blockUncertainty && moduleUncertainty && isPositive(blockUncertainty) && !isPositive(moduleUncertainty)
    ? deriveUnknown(moduleUncertainty)
    : (blockUncertainty ?? moduleUncertainty);
}

function parseCount(value: Value): number | Unknown {
  const count = toNumberValue(value);
  if (count instanceof Unknown || (Number.isInteger(count) && count >= 0)) return count;
  throw new EvaluationError('count must be a non-negative integer');
}

function listForEachEntries(collection: Value, scope: EvaluationScope): [string, Value][] | Unknown {
  if (collection instanceof Unknown) return collection;
  if (isObjectValue(collection)) return listSortedEntries(collection);
  const items = getCollectionItems(collection);
  if (!items) throw createTypeMismatchError('a map or a set of strings', collection);
  const unknown = items.find((item) => item instanceof Unknown);
  if (unknown) return new UnknownCollection(unknown, deriveUnknown(unknown), getUnknownSize(items, unknown, scope));
  return items.map((item) => {
    if (typeof item !== 'string') throw createTypeMismatchError('a string', item);
    return [item, item];
  });
}

/** Evaluates OpenTofu's `lifecycle { enabled = … }`, which defaults to true. */
function evaluateEnabled({ body }: Block, scope: EvaluationScope): boolean | Unknown {
  const enabled = listDeclaredBlocks(body, 'lifecycle')[0]?.body.attributes.get('enabled');
  return enabled ? scope.run.evaluateAt(enabled.location, () => toBoolValue(evaluateAttribute(enabled, scope))) : true;
}

function listPlannedEntries(
  keys: string[],
  entries: [string, Value][] | Unknown,
  forEach: Attribute,
): [string, Value][] {
  const { expression } = forEach;
  const isSet = expression.kind === 'call' && expression.name === 'toset';
  const configuredEntries = new Map(entries instanceof Unknown ? [] : entries);
  const cause = entries instanceof Unknown ? entries : 'the plan has an instance that is not in the configuration';
  const getFallback = (key: string): Value => (isSet ? key : new Unknown(cause));
  return keys.map((key) => [key, configuredEntries.has(key) ? (configuredEntries.get(key) ?? null) : getFallback(key)]);
}

/**
 * Creates the instances of `block` with `createInstance`. If their number is unknown, one placeholder represents them
 * all.
 */
export function expandInstances<T extends { value: Value }>(
  block: Block,
  address: string,
  scope: EvaluationScope,
  planned: PlanOverlay | undefined,
  createFromSpec: (instanceSpec: InstanceSpec) => T,
): Expansion<T> {
  const { run } = scope;
  const createInstance = (spec: InstanceSpec): T => {
    const isPositive = spec.uncertain instanceof UnknownCount && spec.uncertain.isPositive;
    const uncertainty = scope.owner?.uncertainty ?? (isPositive ? undefined : spec.uncertain);
    return createFromSpec({ ...spec, scope: { ...spec.scope, owner: { address: spec.address, uncertainty } } });
  };
  const count = block.body.attributes.get('count');
  const forEach = block.body.attributes.get('for_each');
  const bindCountIndex = (index: Value): EvaluationScope => bindVariable(scope, 'count', new Map([['index', index]]));
  const createPlaceholder = (size: Unknown, instanceScope: EvaluationScope): Expansion<T> => {
    run.countInstances(1, block.location);
    const instance = createInstance({ address, scope: instanceScope, uncertain: size });
    return { instances: [instance], value: new UnknownCollection(size, instance.value, size) };
  };

  if (count) {
    const keys = planned?.listInstanceKeys(address);
    // A targeted plan lists only some instances, but the omitted ones still occupy their indexes.
    const length = keys
      ? keys.reduce<number>((maxLength, key) => Math.max(maxLength, Number(key) + 1 || 0), 0)
      : convertArgument(count, scope, evaluateAttribute(count, scope), parseCount);
    if (length instanceof Unknown) return createPlaceholder(length, bindCountIndex(deriveUnknown(length)));
    run.countInstances(length, count.location);
    const instances = Array.from({ length }, (_, key) =>
      createInstance({ address: `${address}[${key}]`, key, scope: bindCountIndex(key) }),
    );
    return { instances, value: instances.map(({ value }) => value) };
  }

  if (forEach) {
    const keys = planned?.listInstanceKeys(address)?.map(String);
    const evaluatedEntries = convertArgument(forEach, scope, evaluateAttribute(forEach, scope), (collection) =>
      listForEachEntries(collection, scope),
    );
    const entries = keys ? listPlannedEntries(keys, evaluatedEntries, forEach) : evaluatedEntries;
    if (entries instanceof Unknown) {
      const iterator = createIteratorValue(deriveUnknown(entries), getRepresentativeElement(entries));
      return createPlaceholder(getUnknownSize(entries, entries, scope), bindVariable(scope, 'each', iterator));
    }
    run.countInstances(entries.length, forEach.location);
    const instanceEntries = entries.map(([key, value]) => {
      const instanceScope = bindVariable(scope, 'each', createIteratorValue(key, value));
      return [key, createInstance({ address: `${address}[${toHclString(key)}]`, key, scope: instanceScope })] as const;
    });
    return {
      instances: instanceEntries.map(([, instance]) => instance),
      value: new Map(instanceEntries.map(([key, { value }]) => [key, value])),
    };
  }

  const isEnabled = evaluateEnabled(block, scope);
  if (isEnabled === false) return { instances: [], value: null };
  run.countInstances(1, block.location);
  const instance = createInstance({
    address,
    scope,
    ...(isEnabled !== true && { uncertain: deriveUnknown(isEnabled) }),
  });
  return { instances: [instance], value: instance.value };
}
