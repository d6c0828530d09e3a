import type { SourceLocation } from '../../../model/network.ts';
import type { Attribute, HclExpression } from '../syntax/ast.ts';
import type { HclType } from '../values/types.ts';
import type { ObjectValue, Unknown, Value } from '../values/value.ts';
import type { EvaluationRun } from './run.ts';

interface Binding {
  name: string;
  value: Value;
  parent?: Binding;
}

/** The names and state available to an expression during evaluation. */
export interface EvaluationScope {
  run: EvaluationRun;
  /** Evaluates `expression` in this scope. Throws `EvaluationError` where HCL would report an error. */
  evaluate(this: EvaluationScope, expression: HclExpression): Value;
  /** Resolves a root name, such as `var`, `local` or a resource type. */
  resolveGlobal(name: string): Value;
  /** Cached results of expressions that use no binding, and so are equal for every instance and loop iteration. */
  invariantCache: Map<string, { value: Value; uncertainties: Unknown[]; hasMissingExternalFile: boolean }>;
  /** The resource or module instance that contains the expression. `uncertainty` is set if it may not be evaluated. */
  owner?: { address?: string; uncertainty?: Unknown };
  /** `count`, `each`, `self` and loop variables. */
  bindings?: Binding;
  /** Inside `try` and `can`, collects the unknowns that determine whether the expression fails. */
  uncertainties?: Unknown[];
  /** When tracing the text of a template, the expression that supplied its variables. */
  templateVariables?: ScopedExpression;
}

/** An expression with its scope and location, used to trace a value back to its source. */
export interface ScopedExpression {
  expression: HclExpression;
  scope: EvaluationScope;
  location: SourceLocation;
}

/** An object whose members can be traced to expressions: `local`, `var`, a module call or a resource. */
export interface TraceableObject extends ObjectValue {
  /** Checks whether the block of variable `name` sets `flag`, such as `sensitive`. */
  hasFlag?(name: string, flag: string): boolean;
  /** Returns the declared type of variable `name`, or `undefined` if the type depends on its value. */
  getDeclaredType?(name: string): HclType | undefined;
  getScopedExpression(name: string): ScopedExpression | undefined;
  /** True if a provider schema, rather than the expressions, determines the types of the members. */
  hasSchema?: boolean;
}

export function toScopedExpression(
  attribute: Attribute | undefined,
  scope: EvaluationScope,
): ScopedExpression | undefined {
  return attribute && { expression: attribute.expression, scope, location: attribute.location };
}

/** The binding that a `splat-item` reads. No variable can have this name. */
export const SPLAT_ITEM = '*';

export function bindVariable(scope: EvaluationScope, name: string | undefined, value: Value): EvaluationScope {
  return name === undefined ? scope : { ...scope, bindings: { name, value, parent: scope.bindings } };
}

export function lookUpBinding(scope: EvaluationScope, name: string): Value | undefined {
  for (let binding = scope.bindings; binding; binding = binding.parent) {
    if (binding.name === name) return binding.value;
  }
  return undefined;
}

/** Returns a copy of `scope` that records into `uncertainties`, or records nothing if that is undefined. */
export function trackUncertainties(scope: EvaluationScope, uncertainties: Unknown[] | undefined): EvaluationScope {
  return { ...scope, uncertainties };
}
