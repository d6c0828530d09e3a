import type { VariableOrigin, VariableSource } from '../../../model/value-origin.ts';
import { listExpressionReferences } from '../../../parsers/hcl/eval/references.ts';
import { lookUpBinding, type ScopedExpression } from '../../../parsers/hcl/eval/scope.ts';
import type { Attribute, HclExpression } from '../../../parsers/hcl/syntax/ast.ts';
import { getValueIdentity } from '../../../parsers/hcl/values/operations.ts';
import { isObjectValue, type Value } from '../../../parsers/hcl/values/value.ts';
import type { ResourceInstance } from '../configuration.ts';
import { EvaluatedModule } from '../eval/module-instance.ts';
import type { RawAssignment } from '../load/variables.ts';
import {
  createStepBudget,
  evaluateScoped,
  findMemberExpression,
  findOriginExpression,
  toSubexpression,
} from '../text/origin.ts';

/** Bounds the work for one argument, whose locals can reference each other exponentially often. */
const MAX_TRACED_EXPRESSIONS = 200;
/** The arguments of these functions can be invalid, so they are not evaluated. */
const ERROR_CATCHING_FUNCTIONS = new Set(['try', 'can']);

/** A variable or local value that a trace passed through. */
export interface NamedValue {
  /** Such as `var.admin_cidrs` or `local.cidrs`. */
  reference: string;
  name: string;
  module: EvaluatedModule;
  /** The argument that sets the value. */
  attribute?: Attribute;
  /** Absent for a local value, and for a variable that has no value. */
  source?: VariableSource;
}

interface Trace {
  /** The expression at which the trace ends. */
  terminal: ScopedExpression;
  /** In order from the use to the definition. `undefined` is a module output, or a value of a module off the path. */
  namedValues: (NamedValue | undefined)[];
  /** The conditions that selected `terminal`. */
  conditions: ScopedExpression[];
}

function findRootAssignment(module: EvaluatedModule, name: string): Pick<NamedValue, 'attribute' | 'source'> {
  const attribute: Attribute | RawAssignment | undefined = module.context.inputs.variables.get(name);
  if (!attribute) return {};
  if (!('origin' in attribute)) return { attribute, source: { kind: 'variables-file', location: attribute.location } };
  const { origin } = attribute as RawAssignment;
  return { source: origin.startsWith('--') ? { kind: 'flag', name: '--var' } : { kind: 'environment', name: origin } };
}

/** Finds where variable `name` of `module` is set. `definition` is the expression that the files give it. */
function findAssignment(
  module: EvaluatedModule,
  name: string,
  definition: ScopedExpression | undefined,
): Pick<NamedValue, 'attribute' | 'source'> {
  const { call } = module;
  const argument = call?.getSyntax(name);
  if (argument) return { attribute: argument, source: { kind: 'module-argument', location: argument.location } };
  const input = module.findWrapperInput(name);
  if (input) return { attribute: input.attribute, source: { kind: 'variables-file', location: input.location } };
  // A plan does not record where its variables were set, so a file is named only if it has the same value.
  const plannedValue = call ? undefined : module.context.inputs.plannedVariables?.get(name);
  if (plannedValue !== undefined) {
    const isSame = definition && getValueIdentity(evaluateScoped(definition)) === getValueIdentity(plannedValue);
    if (!isSame) return { source: { kind: 'plan' } };
  }
  const assignment = call ? {} : findRootAssignment(module, name);
  const attribute = module.module.variables.get(name)?.body.attributes.get('default');
  if (assignment.source || !attribute) return assignment;
  return { attribute, source: { kind: 'default', location: attribute.location } };
}

/** Lists the operands whose values become part of the value of `expression`. */
function listOperands(expression: HclExpression): HclExpression[] {
  switch (expression.kind) {
    case 'template':
      return expression.parts.flatMap((part) => (part.kind === 'interpolation' ? [part.expression] : []));
    case 'call':
      return ERROR_CATCHING_FUNCTIONS.has(expression.name) ? [] : expression.args;
    case 'tuple':
      return expression.items;
    case 'object':
      return expression.items.map(({ value }) => value);
    case 'binary':
      // The right operand of a logical operator may be valid only if the left one allows it.
      return ['&&', '||'].includes(expression.operator) ? [expression.left] : [expression.left, expression.right];
    case 'unary':
      return [expression.operand];
    case 'for':
      return [expression.collection];
    default:
      return [];
  }
}

/** Follows the arguments of one resource instance through locals, module arguments and variables. */
export class OriginTracer {
  /** The resource's module and its ancestors. */
  readonly #modules: EvaluatedModule[] = [];
  /** The `for_each` expression of each iterator, keyed by the iterator's value. */
  readonly #collections = new Map<Value | undefined, ScopedExpression>();

  constructor(resource: Pick<ResourceInstance, 'module' | 'getScopedExpression'>) {
    const start = resource.module instanceof EvaluatedModule ? resource.module : undefined;
    for (let module = start; module; module = module.parent) {
      this.#modules.push(module);
      const collection = module.call?.getScopedExpression('for_each');
      if (collection) this.addIterator(lookUpBinding(collection.scope, 'each'), collection);
    }
    const collection = resource.getScopedExpression?.('for_each');
    if (collection) this.addIterator(lookUpBinding(collection.scope, 'each'), collection);
  }

  /** Records that `iterator`, the value of `each` or of a `dynamic` block's iterator, is an entry of `collection`. */
  addIterator(iterator: Value | undefined, collection: ScopedExpression): void {
    if (iterator !== undefined) this.#collections.set(iterator, collection);
  }

  /** Returns the collection and the current key if `scopedExpression` is the `key` or `value` of an iterator. */
  #matchIterator({ expression, scope }: ScopedExpression): { collection: ScopedExpression; key: Value } | undefined {
    if (expression.kind !== 'attribute' || expression.target.kind !== 'variable') return undefined;
    const iterator = lookUpBinding(scope, expression.target.name) ?? null;
    const collection = this.#collections.get(iterator);
    return collection && isObjectValue(iterator) ? { collection, key: iterator.get('key') ?? null } : undefined;
  }

  #toNamedValue(container: ScopedExpression, name: string, definition?: ScopedExpression): NamedValue | undefined {
    const { expression, scope } = container;
    const module = this.#modules.find((candidate) => candidate.scope.resolveGlobal === scope.resolveGlobal);
    if (!module || expression.kind !== 'variable') return undefined;
    const namedValue = { reference: `${expression.name}.${name}`, name, module };
    if (expression.name === 'var') return { ...namedValue, ...findAssignment(module, name, definition) };
    return expression.name === 'local' ? { ...namedValue, attribute: module.module.locals.get(name) } : undefined;
  }

  /** Follows `start` for as long as a single expression determines its value. It does not enter other resources. */
  follow(start: ScopedExpression): Trace {
    const namedValues: Trace['namedValues'] = [];
    const conditions: ScopedExpression[] = [];
    const budget = createStepBudget({
      onMember: (container, name, definition) => namedValues.push(this.#toNamedValue(container, name, definition)),
      onCondition: (condition) => conditions.push(condition),
      findIteratedItem: (scopedExpression) => {
        const { expression } = scopedExpression;
        const match = this.#matchIterator(scopedExpression);
        if (!match || expression.kind !== 'attribute' || expression.name !== 'value') return undefined;
        return findMemberExpression(match.collection, match.key, budget);
      },
    });
    return { terminal: findOriginExpression(start, budget), namedValues, conditions };
  }

  #listParts(terminal: ScopedExpression): ScopedExpression[] {
    const { expression } = terminal;
    const collection = this.#matchIterator(terminal)?.collection;
    if (collection) return [collection];
    const isAccess = expression.kind === 'attribute' || expression.kind === 'index' || expression.kind === 'splat';
    return (isAccess ? [expression.target] : listOperands(expression)).map((part) => toSubexpression(terminal, part));
  }

  /** Lists the outermost variables that supply `start`, which is the value of `argument` or a part of it. */
  listVariables(argument: string, start: ScopedExpression | undefined): VariableOrigin[] {
    let remainingCount = MAX_TRACED_EXPRESSIONS;
    const visit = (scopedExpression: ScopedExpression): VariableOrigin[] => {
      if (remainingCount-- <= 0 || listExpressionReferences(scopedExpression.expression).length === 0) return [];
      const { terminal, namedValues, conditions } = this.follow(scopedExpression);
      const innerOrigins = this.#listParts(terminal).flatMap(visit);
      if (innerOrigins.length > 0) return innerOrigins;
      const { reference, source } = namedValues.findLast((namedValue) => namedValue?.source) ?? {};
      return reference && source ? [{ argument, variable: reference, source }] : conditions.flatMap(visit);
    };
    return start ? visit(start) : [];
  }
}
