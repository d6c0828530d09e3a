import type { SourceLocation } from '../../../model/network.ts';
import { formatSourceLocation } from '../../../model/value-origin.ts';
import type { Attribute, HclExpression } from '../syntax/ast.ts';
import {
  catchEvaluationError,
  EvaluationError,
  getCollectionItems,
  MissingFileError,
  Unknown,
  type Value,
} from '../values/value.ts';
import { type EvaluationScope, lookUpBinding } from './scope.ts';

/** The value of an expression that fails. Consumers treat it as unknown; the error is reported separately. */
export class FailedValue extends Unknown {
  readonly error: EvaluationError;
  readonly location: SourceLocation;

  constructor(error: EvaluationError, location: SourceLocation) {
    super(`the expression at ${formatSourceLocation(location)} fails: ${error.message}`);
    this.error = error;
    this.location = location;
  }
}

/** An error in an argument that Terraform evaluates in `scope`. */
export interface EvaluationFailure {
  error: EvaluationError;
  attribute: Attribute;
  scope: EvaluationScope;
}

/**
 * Records the errors that Terraform would also report. It excludes those caused by an approximate collection: without
 * a provider's schema, a resource's attribute may have more members, or another type, than its configuration shows.
 */
export class FailureTracker {
  readonly failures: EvaluationFailure[] = [];
  /** Whether an operand of the expression that is being evaluated is approximate. */
  hasApproximateOperand = false;
  /** Whether the current argument has read a missing file outside the root module's directory. */
  hasMissingExternalFile = false;
  /** While true, such a read throws `MissingFileError` instead of returning an unknown. */
  requiresExternalFiles = false;
  private readonly approximateValues = new WeakSet<object>();

  /** Marks `value` and the collections in it as approximate. Scalars, unknowns and whole resources are exact. */
  markApproximate<T extends Value>(value: T): T {
    const members = value instanceof Map ? value.values() : getCollectionItems(value);
    if (!members || this.isApproximate(value)) return value;
    this.approximateValues.add(value as object);
    for (const member of members) this.markApproximate(member);
    return value;
  }

  isApproximate(value: Value): boolean {
    return typeof value === 'object' && value !== null && this.approximateValues.has(value);
  }

  /** Attributes `error` to `expression`, unless a subexpression raised it. */
  attributeError(error: unknown, expression: HclExpression): void {
    if (!(error instanceof EvaluationError) || error.expression) return;
    error.expression = expression;
    // No collection is valid in a template, whatever its type.
    error.isUncertain ||= this.hasApproximateOperand && expression.kind !== 'template';
  }

  recordFailure(failure: EvaluationFailure): void {
    if (!failure.error.isUncertain) this.failures.push(failure);
  }
}

/**
 * Runs `unify`, which converts `values` to a common type. If all are collections, its error is uncertain: Terraform
 * unifies some empty and mixed collections that this evaluator does not.
 */
export function guardUnification<T>(values: Value[], unify: () => T): T {
  const result = catchEvaluationError(unify);
  if (!(result instanceof EvaluationError)) return result;
  result.isUncertain = values.every((value) => typeof value === 'object');
  throw result;
}

/** Checks whether the value of `expression` is or contains a bare name, such as `ubuntu` without quotes. */
function containsBareName(expression: HclExpression, scope: EvaluationScope): boolean {
  if (expression.kind === 'tuple') return expression.items.some((item) => containsBareName(item, scope));
  if (expression.kind === 'object') return expression.items.some(({ value }) => containsBareName(value, scope));
  return expression.kind === 'variable' && lookUpBinding(scope, expression.name) === undefined;
}

/** Evaluates `attribute` again to find a missing external file that it reads outside `try` and untaken branches. */
function findMissingExternalFile(attribute: Attribute, scope: EvaluationScope): MissingFileError | undefined {
  const tracker = scope.run.failureTracker;
  tracker.requiresExternalFiles = true;
  try {
    const result = catchEvaluationError(() => scope.evaluate(attribute.expression));
    return result instanceof MissingFileError ? result : undefined;
  } finally {
    tracker.requiresExternalFiles = false;
  }
}

/** Runs `convert` on `value`, which `attribute` produced. Records an error, and returns a `FailedValue` for it. */
export function convertArgument<T>(
  attribute: Attribute,
  scope: EvaluationScope,
  value: Value,
  convert: (value: Value) => T,
): T | Unknown {
  const tracker = scope.run.failureTracker;
  const { hasApproximateOperand } = tracker;
  tracker.hasApproximateOperand = tracker.isApproximate(value);
  const result = scope.run.evaluateAt(attribute.location, () => convert(value));
  if (result instanceof FailedValue && result.location === attribute.location && result !== value) {
    tracker.attributeError(result.error, attribute.expression);
    tracker.recordFailure({ error: result.error, attribute, scope });
  }
  tracker.hasApproximateOperand = hasApproximateOperand;
  return result;
}

/** Evaluates an argument that Terraform evaluates too. Records an error, and returns a `FailedValue` for it. */
export function evaluateAttribute(attribute: Attribute, scope: EvaluationScope): Value {
  const tracker = scope.run.failureTracker;
  // A reference evaluates another argument lazily, whose state is independent of the referring one's.
  const { hasApproximateOperand, hasMissingExternalFile, requiresExternalFiles } = tracker;
  tracker.hasMissingExternalFile = false;
  tracker.requiresExternalFiles = false;
  const value = scope.run.evaluateAt(attribute.location, () => {
    // This runs once for each reference in a chain, so a helper's stack frames would lower the reachable depth.
    try {
      const result = scope.evaluate(attribute.expression);
      if (containsBareName(attribute.expression, scope))
        throw new EvaluationError('a name is not a complete reference');
      const error = tracker.hasMissingExternalFile && findMissingExternalFile(attribute, scope);
      if (error) tracker.recordFailure({ error, attribute, scope });
      return result;
    } catch (error) {
      if (error instanceof EvaluationError) tracker.recordFailure({ error, attribute, scope });
      throw error;
    }
  });
  tracker.hasApproximateOperand = hasApproximateOperand;
  tracker.hasMissingExternalFile = hasMissingExternalFile;
  tracker.requiresExternalFiles = requiresExternalFiles;
  return value;
}
