import type { HclExpression } from '../syntax/ast.ts';
import {
  ANY,
  attachType,
  BOOL,
  getMemberType,
  getValueType,
  type HclType,
  NUMBER,
  OPEN,
  STRING,
  unifyTypes,
} from '../values/types.ts';
import { catchEvaluationError, EvaluationError, isObjectValue, Unknown, type Value } from '../values/value.ts';
import { isTraversal } from './references.ts';
import { type EvaluationScope, type TraceableObject, trackUncertainties } from './scope.ts';

/** A longer chain of locals and conditionals is treated as a cycle. */
const MAX_REFERENCE_DEPTH = 8;
const ELEMENT_RETURNING_FUNCTIONS = new Set(['lookup', 'one', 'element']);
const RESULT_TYPES = new Map([
  ['tostring', STRING],
  ['tonumber', NUMBER],
  ...['length', 'index', 'min', 'max', 'sum'].map((name) => [name, NUMBER] as const),
  ...['tobool', 'can', 'contains', 'alltrue', 'anytrue'].map((name) => [name, BOOL] as const),
]);
const ARITHMETIC_OPERATORS = new Set(['+', '-', '*', '/', '%']);

/**
 * Evaluates `expression` if it is a traversal, which is cheap to evaluate again. Returns null otherwise or on error.
 */
function evaluateIfTraversal(expression: HclExpression, scope: EvaluationScope): Value {
  const value = isTraversal(expression)
    ? catchEvaluationError(() => trackUncertainties(scope, undefined).evaluate(expression))
    : null;
  return value instanceof EvaluationError ? null : value;
}

function inferElementType(collection: HclExpression | undefined | false, scope: EvaluationScope): HclType {
  const type = collection ? getValueType(evaluateIfTraversal(collection, scope)) : OPEN;
  return 'element' in type ? type.element : OPEN;
}

function inferMemberType(target: HclExpression, key: string, scope: EvaluationScope, depth: number): HclType {
  const container = evaluateIfTraversal(target, scope);
  const traceable: Partial<TraceableObject> = isObjectValue(container) ? container : {};
  const scopedExpression = traceable.hasSchema ? undefined : traceable.getScopedExpression?.(key);
  const declaredType = traceable.getDeclaredType?.(key);
  return (
    declaredType ??
    (scopedExpression
      ? inferTypeFromSyntax(scopedExpression.expression, scopedExpression.scope, depth + 1)
      : getMemberType(getValueType(container), key))
  );
}

function inferTypeFromSyntax(expression: HclExpression, scope: EvaluationScope, depth: number): HclType {
  if (depth > MAX_REFERENCE_DEPTH) return OPEN;
  switch (expression.kind) {
    case 'literal':
      return expression.value === null ? ANY : getValueType(expression.value);
    case 'template':
      return STRING;
    case 'unary':
    case 'binary':
      return ARITHMETIC_OPERATORS.has(expression.operator) ? NUMBER : BOOL;
    case 'call':
      return (
        RESULT_TYPES.get(expression.name) ??
        inferElementType(ELEMENT_RETURNING_FUNCTIONS.has(expression.name) && expression.args[0], scope)
      );
    case 'index':
      return inferElementType(expression.target, scope);
    case 'conditional':
      return (
        unifyTypes(
          [expression.whenTrue, expression.whenFalse].map((branch) => inferTypeFromSyntax(branch, scope, depth + 1)),
        ) ?? OPEN
      );
    case 'attribute':
      return inferMemberType(expression.target, expression.name, scope, depth);
    default:
      return OPEN;
  }
}

/** Returns the type of `value`. For a null or an unknown, infers it from the syntax and declaration of `expression`. */
export function inferExpressionType(
  expression: HclExpression | undefined,
  value: Value,
  scope: EvaluationScope,
): HclType {
  const type = getValueType(value);
  const isUntyped = type === OPEN && (value === null || value instanceof Unknown);
  return expression && isUntyped ? inferTypeFromSyntax(expression, scope, 0) : type;
}

/** Returns `items` as a tuple, with the types of its null elements inferred from `expressions`. */
export function createTypedTuple(expressions: HclExpression[], items: Value[], scope: EvaluationScope): Value[] {
  if (!items.includes(null)) return items;
  return attachType(items, {
    kind: 'tuple',
    elements: items.map((item, index) => inferExpressionType(expressions[index], item, scope)),
  });
}
