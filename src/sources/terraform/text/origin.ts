import { lookUpBinding, type ScopedExpression, type TraceableObject } from '../../../parsers/hcl/eval/scope.ts';
import type { HclExpression } from '../../../parsers/hcl/syntax/ast.ts';
import { toBoolValue } from '../../../parsers/hcl/values/operations.ts';
import {
  catchEvaluationError,
  EvaluationError,
  getCollectionItems,
  isObjectValue,
  Unknown,
  type Value,
} from '../../../parsers/hcl/values/value.ts';
import type { ResourceInstance, ResourceValue } from '../configuration.ts';

/** Terminates reference cycles. Text normally passes through only a few locals and modules. */
const MAX_STEPS = 200;
const PASS_THROUGH_FUNCTIONS = new Set(['sensitive', 'nonsensitive', 'tostring', 'tolist', 'tomap']);

/** Receives the steps of a trace. An observed trace follows iterators, and does not enter resources. */
interface StepObserver {
  /** `container` is `var`, `local` or a module call. `definition` is absent if its member `name` is not set. */
  onMember(container: ScopedExpression, name: string, definition: ScopedExpression | undefined): void;
  onCondition(condition: ScopedExpression): void;
  /** Finds the item of a `for_each` collection if `scopedExpression` is its iterator's value. */
  findIteratedItem(scopedExpression: ScopedExpression): ScopedExpression | undefined;
}

interface StepBudget {
  remainingSteps: number;
  observer?: StepObserver;
}

export function createStepBudget(observer?: StepObserver): StepBudget {
  return { remainingSteps: MAX_STEPS, observer };
}

export function evaluateScoped({ expression, scope, location }: ScopedExpression): Value {
  return scope.run.evaluateAt(location, () => scope.evaluate(expression));
}

export function toSubexpression(scopedExpression: ScopedExpression, expression: HclExpression): ScopedExpression {
  return {
    ...scopedExpression,
    expression,
    location:
      ('location' in expression && !scopedExpression.scope.templateVariables && expression.location) ||
      scopedExpression.location,
  };
}

/** Returns the function name and arguments if `scopedExpression` is a call. */
export function matchFunctionCall(
  scopedExpression: ScopedExpression,
): { name: string; args: ScopedExpression[] } | undefined {
  const { expression } = scopedExpression;
  if (expression.kind !== 'call' || expression.shouldExpandLast) return undefined;
  return {
    name: expression.name.replace(/^core::/, ''),
    args: expression.args.map((argument) => toSubexpression(scopedExpression, argument)),
  };
}

function toTraceableObject(value: Value): (TraceableObject & Partial<ResourceValue>) | undefined {
  return isObjectValue(value) && 'getScopedExpression' in value ? (value as TraceableObject) : undefined;
}

/** Returns the resource and attribute name if `scopedExpression` reads a resource attribute. */
export function matchResourceAttribute(
  scopedExpression: ScopedExpression,
): { resource: ResourceInstance; name: string } | undefined {
  const { expression } = scopedExpression;
  if (expression.kind !== 'attribute') return undefined;
  const resource = toTraceableObject(evaluateScoped(toSubexpression(scopedExpression, expression.target)))?.resource;
  return resource && { resource, name: expression.name };
}

function findConcatItem(lists: ScopedExpression[], index: number, budget: StepBudget): ScopedExpression | undefined {
  let remainingIndex = index;
  for (const list of lists) {
    const length = getCollectionItems(evaluateScoped(list))?.length;
    if (length === undefined) return undefined;
    if (remainingIndex < length) return findMemberExpression(list, remainingIndex, budget);
    remainingIndex -= length;
  }
  return undefined;
}

/** Finds the expression that defines the list item or object member `key` of `container`. */
export function findMemberExpression(
  container: ScopedExpression,
  key: Value,
  budget: StepBudget = createStepBudget(),
): ScopedExpression | undefined {
  if (typeof key !== 'string' && typeof key !== 'number') return undefined;
  const scopedExpression = findOriginExpression(container, budget);
  const { expression } = scopedExpression;
  if (expression.kind === 'tuple') {
    const item = expression.items[Number(key)];
    return item && toSubexpression(scopedExpression, item);
  }
  if (expression.kind === 'object') {
    const item = expression.items.findLast(
      (candidate) => evaluateScoped(toSubexpression(scopedExpression, candidate.key)) === key,
    );
    return item && toSubexpression({ ...scopedExpression, location: item.location }, item.value);
  }
  const call = matchFunctionCall(scopedExpression);
  if (call?.name === 'concat') return findConcatItem(call.args, Number(key), budget);
  if (call?.name !== 'merge') {
    const object = toTraceableObject(evaluateScoped(scopedExpression));
    if (!object || (budget.observer && object.resource)) return undefined;
    const definition = object.getScopedExpression(String(key));
    budget.observer?.onMember(scopedExpression, String(key), definition);
    return definition;
  }
  const lastMatch = call.args.findLast((candidate) => {
    const value = evaluateScoped(candidate);
    return value instanceof Unknown || (isObjectValue(value) && value.get(String(key)) !== undefined);
  });
  return lastMatch && findMemberExpression(lastMatch, key, budget);
}

function stepIntoCall(scopedExpression: ScopedExpression, budget: StepBudget): ScopedExpression | undefined {
  const { name = '', args = [] } = matchFunctionCall(scopedExpression) ?? {};
  const [firstArgument, secondArgument] = args;
  if (PASS_THROUGH_FUNCTIONS.has(name)) return firstArgument;
  if (name === 'coalesce')
    return args.find((argument) => (evaluateScoped(argument) ?? '') !== '' || argument === args.at(-1));
  if (name === 'try') {
    return args.find(
      ({ expression, scope }) => !(catchEvaluationError(() => scope.evaluate(expression)) instanceof EvaluationError),
    );
  }
  if (name === 'lookup' || name === 'element')
    return (
      firstArgument && secondArgument && findMemberExpression(firstArgument, evaluateScoped(secondArgument), budget)
    );
  return undefined;
}

/**
 * Checks whether a call is known to select `selected`. If an unknown determines the selection, as in `coalesce(unknown,
 * "a")`, the first candidate cannot be assumed.
 */
function isSelectionKnown(scopedExpression: ScopedExpression, selected: ScopedExpression): boolean {
  const name = matchFunctionCall(scopedExpression)?.name;
  return (
    (name !== 'try' && name !== 'coalesce') ||
    !(evaluateScoped(scopedExpression) instanceof Unknown) ||
    evaluateScoped(selected) instanceof Unknown
  );
}

function findPreviousExpression(scopedExpression: ScopedExpression, budget: StepBudget): ScopedExpression | undefined {
  const { expression, scope } = scopedExpression;
  switch (expression.kind) {
    case 'variable':
      if (!scope.templateVariables || lookUpBinding(scope, expression.name) !== undefined) return undefined;
      return findMemberExpression(scope.templateVariables, expression.name, budget);
    case 'attribute':
      return (
        budget.observer?.findIteratedItem(scopedExpression) ??
        findMemberExpression(toSubexpression(scopedExpression, expression.target), expression.name, budget)
      );
    case 'index':
      return findMemberExpression(
        toSubexpression(scopedExpression, expression.target),
        evaluateScoped(toSubexpression(scopedExpression, expression.key)),
        budget,
      );
    case 'conditional': {
      budget.observer?.onCondition(toSubexpression(scopedExpression, expression.condition));
      const conditionValue = scope.run.evaluateAt(scopedExpression.location, () =>
        toBoolValue(scope.evaluate(expression.condition)),
      );
      return conditionValue instanceof Unknown
        ? undefined
        : toSubexpression(scopedExpression, conditionValue ? expression.whenTrue : expression.whenFalse);
    }
    case 'call': {
      const selected = stepIntoCall(scopedExpression, budget);
      return selected && isSelectionKnown(scopedExpression, selected) ? selected : undefined;
    }
    default:
      return undefined;
  }
}

/**
 * Follows variables, locals, outputs and pass-through functions from `start` to the expression that produces the value.
 */
export function findOriginExpression(
  start: ScopedExpression,
  budget: StepBudget = createStepBudget(),
): ScopedExpression {
  let scopedExpression = start;
  while (budget.remainingSteps-- > 0) {
    const next = findPreviousExpression(scopedExpression, budget);
    if (!next) break;
    scopedExpression = next;
  }
  return scopedExpression;
}
