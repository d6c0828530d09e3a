import { memoizeByObject } from '../../../util/collections.ts';
import type { ForExpression, HclExpression } from '../syntax/ast.ts';
import {
  checkPrecision,
  createTypeMismatchError,
  deriveUnknown,
  findFirstUnknown,
  findOrderUncertainty,
  normalizeUnicode,
  toBoolValue,
  toStringValue,
} from '../values/operations.ts';
import { attachType, getValueType, type HclType, inheritListType } from '../values/types.ts';
import {
  catchEvaluationError,
  EvaluationError,
  getCollectionItems,
  isDefinitelyNonEmpty,
  PartlyKnownList,
  SetValue,
  Unknown,
  type Value,
} from '../values/value.ts';
import {
  accessAttribute,
  accessElement,
  getRepresentativeElement,
  getUnknownSize,
  listIterationEntries,
  UnknownCollection,
} from './access.ts';
import { evaluateCall } from './calls.ts';
import { evaluateBinary, evaluateConditional, evaluateUnary, mergeBranchValues } from './operators.ts';
import { listExpressionReferences } from './references.ts';
import { bindVariable, type EvaluationScope, lookUpBinding, SPLAT_ITEM } from './scope.ts';
import { evaluateTemplate } from './template.ts';
import { createTypedTuple, inferExpressionType } from './type-inference.ts';

/**
 * Applies `projectItem` to the representative element of `source`. An error gives an unknown instead of failing,
 * because the collection may be empty.
 */
function projectUnknownCollection(source: Unknown, projectItem: (item: Value) => Value, size?: Unknown): Unknown {
  const element = catchEvaluationError(() => projectItem(getRepresentativeElement(source)));
  return element instanceof EvaluationError ? deriveUnknown(source) : new UnknownCollection(source, element, size);
}

/** Returns `items` as a list, or as a set if they contain unknowns and the order of `source` is unknown. */
function buildResultList(source: Value, items: Value[]): Value[] | SetValue {
  return findOrderUncertainty(source) && findFirstUnknown(items) ? new SetValue(items) : items;
}

function evaluateSplat(target: HclExpression, projection: HclExpression, scope: EvaluationScope): Value {
  const source = scope.evaluate(target);
  if (source === null && /list|set|tuple/.test(inferExpressionType(target, source, scope).kind))
    throw createTypeMismatchError('a list', source);
  const projectItem = (item: Value): Value => bindVariable(scope, SPLAT_ITEM, item).evaluate(projection);
  if (source instanceof UnknownCollection) return projectUnknownCollection(source, projectItem, source.size);
  if (source instanceof Unknown && !isDefinitelyNonEmpty(source)) return deriveUnknown(source);
  const items = source === null ? [] : (getCollectionItems(source) ?? [source]);
  scope.run.countIterations(items.length);
  const projections = items.map(projectItem);
  const result = buildResultList(source, projections);
  return getCollectionItems(source)
    ? inheritListType(source, result, getValueType(projections.find((item) => item !== null) ?? null))
    : result;
}

function evaluateObject(items: { key: HclExpression; value: HclExpression }[], scope: EvaluationScope): Value {
  const result = new Map<string, Value>();
  const attributes = new Map<string, HclType>();
  for (const item of items) {
    const key = toStringValue(scope.evaluate(item.key));
    if (key instanceof Unknown) return deriveUnknown(key);
    const value = scope.evaluate(item.value);
    result.set(key, value);
    attributes.set(key, value === null ? inferExpressionType(item.value, value, scope) : getValueType(value));
  }
  return attachType(result, { kind: 'object', attributes });
}

/**
 * Applies `loop` to the members of `list`, whose indexes are unknown. An unknown member stays unknown, because it may
 * represent any number of elements.
 */
function projectPartlyKnownList(loop: ForExpression, list: PartlyKnownList, scope: EvaluationScope): Value {
  const unknown = deriveUnknown(list);
  const keyScope = bindVariable(scope, loop.keyName, unknown);
  scope.run.countIterations(list.members.length);
  const members = list.members.flatMap((member): Value[] => {
    if (member instanceof Unknown && !isDefinitelyNonEmpty(member)) return [deriveUnknown(member)];
    const iterationScope = bindVariable(keyScope, loop.valueName, member);
    // The list may contain members that `compact` removes, so an error is not certain.
    const result = catchEvaluationError((): Value[] => {
      const isKept = loop.condition ? toBoolValue(iterationScope.evaluate(loop.condition)) : true;
      if (isKept instanceof Unknown) return [deriveUnknown(isKept)];
      return isKept ? [iterationScope.evaluate(loop.value)] : [];
    });
    return member === '' || member === null || result instanceof EvaluationError ? [unknown] : result;
  });
  return new PartlyKnownList(list, members);
}

function evaluateFor(loop: ForExpression, scope: EvaluationScope): Value {
  const collection = scope.evaluate(loop.collection);
  if (collection instanceof PartlyKnownList && !loop.key && loop.condition)
    return projectPartlyKnownList(loop, collection, scope);
  if (collection instanceof Unknown) {
    if (loop.isGrouped) return deriveUnknown(collection);
    const keyScope = bindVariable(scope, loop.keyName, deriveUnknown(collection));
    const size = loop.condition ? undefined : getUnknownSize(collection, collection, scope);
    return projectUnknownCollection(
      collection,
      (item) => bindVariable(keyScope, loop.valueName, item).evaluate(loop.value),
      size,
    );
  }
  const keys: (string | Unknown)[] = [];
  const list: Value[] = [];
  const object = new Map<string, Value>();
  let unknownCondition: Unknown | undefined;
  for (const [index, item] of listIterationEntries(collection, scope)) {
    const iterationScope = bindVariable(bindVariable(scope, loop.keyName, index), loop.valueName, item);
    const isKept = loop.condition ? toBoolValue(iterationScope.evaluate(loop.condition)) : true;
    if (isKept instanceof Unknown) {
      if (loop.key) return deriveUnknown(isKept);
      unknownCondition ??= isKept;
      list.push(deriveUnknown(isKept));
      continue;
    }
    if (!isKept) continue;
    const key = loop.key && toStringValue(iterationScope.evaluate(loop.key));
    if (key instanceof Unknown && loop.isGrouped) return deriveUnknown(key);
    const value = iterationScope.evaluate(loop.value);
    if (key !== undefined) keys.push(key);
    if (typeof key !== 'string') list.push(value);
    else if (loop.isGrouped) (object.getOrInsert(key, []) as Value[]).push(value);
    else if (object.has(key)) throw new EvaluationError('a for expression produces a duplicate key');
    else object.set(key, value);
  }
  if (unknownCondition) return new PartlyKnownList(unknownCondition, list);
  const unknownKey = keys.find((key) => key instanceof Unknown);
  if (!unknownKey) return loop.key ? object : buildResultList(collection, list);
  const element = [...list, ...object.values()].reduce((left, right) => mergeBranchValues(left, right, unknownKey));
  return new UnknownCollection(unknownKey, element, getUnknownSize(keys, unknownKey, scope));
}

function evaluateNode(expression: HclExpression, scope: EvaluationScope): Value {
  switch (expression.kind) {
    case 'literal':
      return typeof expression.value === 'string' ? normalizeUnicode(expression.value) : expression.value;
    case 'template':
      return evaluateTemplate(expression.parts, scope);
    case 'variable': {
      const boundResult = lookUpBinding(scope, expression.name);
      return boundResult === undefined ? scope.resolveGlobal(expression.name) : boundResult;
    }
    case 'attribute':
      return accessAttribute(scope.evaluate(expression.target), expression.name);
    case 'index':
      return accessElement(scope.evaluate(expression.target), scope.evaluate(expression.key), scope);
    case 'splat':
      return evaluateSplat(expression.target, expression.projection, scope);
    case 'splat-item':
      return lookUpBinding(scope, SPLAT_ITEM) ?? null;
    case 'call':
      return evaluateCall(expression, scope);
    case 'unary':
      return evaluateUnary(expression, scope);
    case 'binary':
      return evaluateBinary(expression, scope);
    case 'conditional':
      return evaluateConditional(expression, scope);
    case 'tuple':
      return createTypedTuple(
        expression.items,
        expression.items.map((item) => scope.evaluate(item)),
        scope,
      );
    case 'object':
      return evaluateObject(expression.items, scope);
    case 'for':
      return evaluateFor(expression, scope);
  }
}

/**
 * Checks whether `expression` is loop-invariant and may take linear time, so that evaluating it for each element of a
 * collection would be quadratic.
 */
function shouldCache(expression: HclExpression, scope: EvaluationScope): boolean {
  const { kind } = expression;
  if (kind !== 'splat' && kind !== 'call' && kind !== 'for' && kind !== 'tuple') return false;
  return listExpressionReferences(expression).every(([root = '']) => lookUpBinding(scope, root) === undefined);
}

/** Returns a cache key that ignores source locations, since many blocks repeat `aws_subnet.a[*].id` and the like. */
const getExpressionKey = memoizeByObject((expression: HclExpression): string =>
  JSON.stringify(expression, (key, part) =>
    key === 'location' || key === 'line' || key === 'source' ? undefined : part,
  ),
);

function evaluateCached(expression: HclExpression, scope: EvaluationScope): Value {
  const cacheKey = getExpressionKey(expression);
  let cacheEntry = scope.invariantCache.get(cacheKey);
  const tracker = scope.run.failureTracker;
  if (cacheEntry?.hasMissingExternalFile && tracker.requiresExternalFiles) return evaluateNode(expression, scope);
  if (!cacheEntry) {
    const uncertainties: Unknown[] = [];
    const value = evaluateNode(expression, { ...scope, bindings: undefined, uncertainties });
    cacheEntry = { value, uncertainties, hasMissingExternalFile: tracker.hasMissingExternalFile };
    if (!tracker.requiresExternalFiles) scope.invariantCache.set(cacheKey, cacheEntry);
  }
  tracker.hasMissingExternalFile ||= cacheEntry.hasMissingExternalFile;
  if (cacheEntry.uncertainties[0]) scope.uncertainties?.push(cacheEntry.uncertainties[0]);
  return cacheEntry.value;
}

/** Implements `EvaluationScope.evaluate`. */
export function evaluateInScope(this: EvaluationScope, expression: HclExpression): Value {
  const { run } = this;
  const tracker = run.failureTracker;
  let hasApproximateSibling = tracker.hasApproximateOperand;
  run.enterExpression();
  tracker.hasApproximateOperand = false;
  try {
    const value = shouldCache(expression, this) ? evaluateCached(expression, this) : evaluateNode(expression, this);
    run.measureValue(value);
    if (tracker.hasApproximateOperand) tracker.markApproximate(value);
    hasApproximateSibling ||= tracker.isApproximate(value);
    return typeof value === 'number' ? checkPrecision(value) : value;
  } catch (error) {
    tracker.attributeError(error, expression);
    throw error;
  } finally {
    tracker.hasApproximateOperand = hasApproximateSibling;
    run.leaveExpression();
  }
}
