import type { BinaryOperator, HclExpression } from '../syntax/ast.ts';
import { areValuesEqual } from '../values/equality.ts';
import {
  deriveUnknown,
  getValueIdentity,
  PRECISION_LOSS_REASON,
  roundFloatError,
  toBoolValue,
  toNumberValue,
} from '../values/operations.ts';
import { convertToType, requireCommonType } from '../values/type-conversion.ts';
import { ANY, attachType, getTypeKey, getValueType, OPEN, STRING, STRING_LIST, STRING_MAP } from '../values/types.ts';
import {
  catchEvaluationError,
  EvaluationError,
  isObjectValue,
  PendingCoalesce,
  Unknown,
  type Value,
} from '../values/value.ts';
import { evaluateRandomArithmetic } from './candidates.ts';
import { guardUnification } from './failures.ts';
import { listExpressionReferences } from './references.ts';
import { type EvaluationScope, trackUncertainties } from './scope.ts';
import { inferExpressionType } from './type-inference.ts';

type ExpressionOfKind<Kind> = Extract<HclExpression, { kind: Kind }>;

/** Type unification never changes a value of these types, so the other branch of a conditional cannot affect it. */
const FINAL_TYPES = new Set([OPEN, STRING, STRING_LIST, STRING_MAP].map(getTypeKey));

const ARITHMETIC: Record<
  Exclude<BinaryOperator, '==' | '!=' | '&&' | '||'>,
  (left: number, right: number) => number | boolean
> = {
  '+': (left, right) => left + right,
  '-': (left, right) => left - right,
  '*': (left, right) => left * right,
  '/': (left, right) => left / right,
  '%': (left, right) => (right === 0 ? left : left % right),
  '<': (left, right) => left < right,
  '<=': (left, right) => left <= right,
  '>': (left, right) => left > right,
  '>=': (left, right) => left >= right,
};

export function evaluateUnary({ operator, operand }: ExpressionOfKind<'unary'>, scope: EvaluationScope): Value {
  const value = (operator === '!' ? toBoolValue : toNumberValue)(scope.evaluate(operand));
  if (value instanceof Unknown) return deriveUnknown(value);
  return typeof value === 'boolean' ? !value : scope.run.secrets.propagateSensitivity(0 - value, [value]);
}

function toLogicalOperand(value: Value): boolean | Unknown {
  if (value !== null) return toBoolValue(value);
  // Terraform accepts a null operand in some positions.
  throw Object.assign(new EvaluationError('a bool is required, but this is null'), { isUncertain: true });
}

/** Evaluates `&&` or `||`. Either operand can determine the result, even if the other is unknown or fails. */
function evaluateLogicalOperator({ operator, left, right }: ExpressionOfKind<'binary'>, scope: EvaluationScope): Value {
  const shortCircuitValue = operator === '||';
  const leftResult = catchEvaluationError(() => toLogicalOperand(scope.evaluate(left)));
  if (leftResult === shortCircuitValue) return shortCircuitValue;
  const rightResult = catchEvaluationError(() => toLogicalOperand(scope.evaluate(right)));
  if (rightResult === shortCircuitValue) return shortCircuitValue;
  const unknown = [leftResult, rightResult].find((operand) => operand instanceof Unknown);
  if (unknown) return deriveUnknown(unknown);
  const failure = [leftResult, rightResult].find((operand) => operand instanceof EvaluationError);
  if (failure) throw failure;
  return !shortCircuitValue;
}

export function evaluateBinary(expression: ExpressionOfKind<'binary'>, scope: EvaluationScope): Value {
  const { operator } = expression;
  if (operator === '&&' || operator === '||') return evaluateLogicalOperator(expression, scope);
  const left = scope.evaluate(expression.left);
  const right = scope.evaluate(expression.right);
  if (operator === '==' || operator === '!=') {
    const isEqual = areValuesEqual(left, right);
    return isEqual instanceof Unknown ? deriveUnknown(isEqual) : isEqual === (operator === '==');
  }
  const leftNumber = toNumberValue(left);
  const rightNumber = toNumberValue(right);
  const candidate = evaluateRandomArithmetic(scope.run.options.selector, operator, leftNumber, rightNumber);
  if (candidate !== undefined) return candidate;
  if (leftNumber instanceof Unknown) return deriveUnknown(leftNumber);
  if (rightNumber instanceof Unknown) return deriveUnknown(rightNumber);
  // The double nearest to 0.1 is slightly more than one tenth, which changes the remainder.
  if (operator === '%' && !Number.isInteger(rightNumber)) return new Unknown(PRECISION_LOSS_REASON);
  const result = ARITHMETIC[operator](leftNumber, rightNumber);
  return typeof result === 'boolean'
    ? result
    : scope.run.secrets.propagateSensitivity(roundFloatError(result), [left, right]);
}

/** Merges the branches of the unknown `condition`: members equal in `left` and `right` are kept, others are unknown. */
export function mergeBranchValues(left: Value, right: Value, condition: Unknown): Value {
  if (left === right) return left;
  if (Array.isArray(left) && Array.isArray(right) && left.length === right.length) {
    return attachType(
      left.map((item, index) => mergeBranchValues(item, right[index] ?? null, condition)),
      getValueType(left),
    );
  }
  if (
    left instanceof Map &&
    right instanceof Map &&
    left.size === right.size &&
    left.keys().every((key) => right.has(key))
  ) {
    return attachType(
      new Map([...left].map(([key, item]) => [key, mergeBranchValues(item, right.get(key), condition)])),
      getValueType(left),
    );
  }
  return !isObjectValue(left) && !isObjectValue(right) && getValueIdentity(left) === getValueIdentity(right)
    ? left
    : deriveUnknown(condition);
}

/** Recognizes `x != "" ? x : y` and `x == "" ? y : x` as `coalesce(x, y)`. */
function matchCoalescePattern(
  condition: HclExpression,
  branchValues: readonly Value[],
  scope: EvaluationScope,
): Value | undefined {
  if (condition.kind !== 'binary' || (condition.operator !== '!=' && condition.operator !== '==')) return undefined;
  const operands = [scope.evaluate(condition.left), scope.evaluate(condition.right)];
  const [preferredValue = null, fallback = null] =
    condition.operator === '!=' ? branchValues : branchValues.toReversed();
  if (!(preferredValue instanceof Unknown && preferredValue.reference) || !operands.includes('')) return undefined;
  const isTested = operands.some((operand) => getValueIdentity(operand) === getValueIdentity(preferredValue));
  return isTested ? new PendingCoalesce(preferredValue, [fallback]) : undefined;
}

export function evaluateConditional(
  { condition, whenTrue, whenFalse }: ExpressionOfKind<'conditional'>,
  scope: EvaluationScope,
): Value {
  const conditionValue = toBoolValue(scope.evaluate(condition));
  if (conditionValue instanceof Unknown) {
    const trueValue = catchEvaluationError(() => scope.evaluate(whenTrue));
    const falseValue = catchEvaluationError(() => scope.evaluate(whenFalse));
    if (trueValue instanceof EvaluationError || falseValue instanceof EvaluationError)
      return deriveUnknown(conditionValue);
    const branchValues = catchEvaluationError(() => {
      const type = requireCommonType([
        inferExpressionType(whenTrue, trueValue, scope),
        inferExpressionType(whenFalse, falseValue, scope),
      ]);
      return [convertToType(trueValue, type), convertToType(falseValue, type)] as const;
    });
    if (branchValues instanceof EvaluationError) return deriveUnknown(conditionValue);
    return matchCoalescePattern(condition, branchValues, scope) ?? mergeBranchValues(...branchValues, conditionValue);
  }
  const [selectedBranch, skippedBranch] = conditionValue ? [whenTrue, whenFalse] : [whenFalse, whenTrue];
  const selectedValue = scope.evaluate(selectedBranch);
  // Even for a final type, inconsistent branches are an error. Detect it where that needs no resource or AWS lookup.
  const isFinal = FINAL_TYPES.has(getTypeKey(getValueType(selectedValue)));
  if (isFinal && listExpressionReferences(skippedBranch).some(([root]) => root !== 'var')) return selectedValue;
  const skippedValue = catchEvaluationError(() => trackUncertainties(scope, undefined).evaluate(skippedBranch));
  // A branch that fails has no type, unless it is a template.
  const typeOnError = typeof selectedValue === 'object' ? OPEN : skippedBranch.kind === 'template' ? STRING : ANY;
  const type =
    skippedValue instanceof EvaluationError ? typeOnError : inferExpressionType(skippedBranch, skippedValue, scope);
  return guardUnification([selectedValue, skippedValue instanceof EvaluationError ? null : skippedValue], () => {
    const commonType = requireCommonType([getValueType(selectedValue), type]);
    return isFinal ? selectedValue : convertToType(selectedValue, commonType);
  });
}
