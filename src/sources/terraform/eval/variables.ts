import type { SourceLocation } from '../../../model/network.ts';
import type { EvaluationRun } from '../../../parsers/hcl/eval/run.ts';
import type { EvaluationScope, ScopedExpression } from '../../../parsers/hcl/eval/scope.ts';
import { applyTypeDefaults, parseTypeConstraint } from '../../../parsers/hcl/eval/type-constraint.ts';
import type { Attribute, Block } from '../../../parsers/hcl/syntax/ast.ts';
import { convertToType } from '../../../parsers/hcl/values/type-conversion.ts';
import { ANY, containsTypeKind, type HclType, OPEN } from '../../../parsers/hcl/values/types.ts';
import { EvaluationError, Unknown, type Value } from '../../../parsers/hcl/values/value.ts';
import { EvaluatedBlock, evaluateAttribute } from './block.ts';

/** A variable's value from a wrapper, such as an entry of Terragrunt's `inputs`. */
export interface WrapperInput {
  value: Value;
  location: SourceLocation;
  /** Absent if no single expression produces `value`. */
  definition?: ScopedExpression;
  /** Set if a fix may edit the value. */
  attribute?: Attribute;
}

/** The root module's inputs. */
export interface RootVariables {
  variables: Map<string, Attribute>;
  /** The values with which a plan was created. They take precedence over `variables`. */
  plannedVariables?: Map<string, Value>;
  /** Supplies a `variable` that nothing else sets, in the module instance at `moduleAddress`. */
  findInput?(moduleAddress: string, variable: Block): WrapperInput | undefined;
}

export function createConstantScope(run: EvaluationRun): EvaluationScope {
  return run.createScope(() => {
    throw new EvaluationError("a variable's value cannot contain references");
  });
}

export function resolveRootInput(
  run: EvaluationRun,
  inputs: RootVariables,
  name: string,
  declaration: VariableDeclaration,
): Value | undefined {
  const plannedValue = inputs.plannedVariables?.get(name);
  // A plan records the default of an ephemeral variable, not the value that was passed.
  if (plannedValue !== undefined && !declaration.hasFlag('ephemeral')) return plannedValue;
  const attribute = inputs.variables.get(name);
  if (attribute) return evaluateAttribute(attribute, createConstantScope(run));
  if (!inputs.plannedVariables || !declaration.hasFlag('ephemeral')) return undefined;
  return new Unknown(`var.${name} is ephemeral, so the plan does not contain it (set TF_VAR_${name})`, {
    input: { kind: 'variable', name, isEphemeral: true },
  });
}

export function isFlagEnabled(view: EvaluatedBlock, flag: string): boolean {
  return view.get(flag) === true || view.get(flag) === 'true';
}

/** A `variable` block. All instances of a module share it, so a value passed to all of them is converted once. */
export class VariableDeclaration {
  private readonly scope: EvaluationScope;
  private readonly view: EvaluatedBlock;
  private readonly conversionCache = new Map<Value, Value>();
  private parsedType?: HclType | Unknown;

  constructor(run: EvaluationRun, block: Block) {
    this.scope = createConstantScope(run);
    this.view = new EvaluatedBlock(block, this.scope);
  }

  /** Returns `inputValue` or the default, converted to the declared type, or `undefined` if there is neither. */
  resolveValue(inputValue: Value | undefined): Value | undefined {
    const { view } = this;
    const isNullable = view.get('nullable') !== false && view.get('nullable') !== 'false';
    const needsDefault = inputValue === undefined || (inputValue === null && !isNullable);
    if (needsDefault && !view.getSyntax('default')) return undefined;
    const value = needsDefault ? view.get('default') : inputValue;
    return this.conversionCache.getOrInsertComputed(value, () => {
      const convertedValue = this.convertValue(value);
      if (this.hasFlag('sensitive') || this.hasFlag('ephemeral'))
        this.scope.run.secrets.markSensitive([value, convertedValue]);
      return convertedValue;
    });
  }

  hasFlag(flag: string): boolean {
    return isFlagEnabled(this.view, flag);
  }

  /** Returns the declared type, or `undefined` if the variable takes the type of its value. */
  getDeclaredType(): HclType | undefined {
    const type = this.getTypeConstraint();
    if (type instanceof Unknown) return OPEN;
    return type.kind === 'any' ? undefined : containsTypeKind(type, 'any') ? OPEN : type;
  }

  private getTypeConstraint(): HclType | Unknown {
    const { scope } = this;
    const typeAttribute = this.view.getSyntax('type');
    if (!typeAttribute) return ANY;
    this.parsedType ??= scope.run.evaluateAt(typeAttribute.location, () =>
      parseTypeConstraint(typeAttribute.expression, (part) => scope.evaluate(part)),
    );
    return this.parsedType;
  }

  private convertValue(value: Value): Value {
    if (value instanceof Unknown) return value;
    const type = this.getTypeConstraint();
    if (type instanceof Unknown) return type;
    const { location } = this.view.getSyntax('type') ?? this.view;
    const { run } = this.scope;
    return run.evaluateAt(location, () =>
      run.secrets.propagateSensitivity(convertToType(applyTypeDefaults(value, type), type), [value]),
    );
  }
}
