import type { FunctionContext } from '../functions/define.ts';
import type { HclExpression } from '../syntax/ast.ts';
import {
  createTypeMismatchError,
  deriveUnknown,
  findFirstUnknown,
  listSortedEntries,
  normalizeUnicode,
} from '../values/operations.ts';
import { convertToType } from '../values/type-conversion.ts';
import { ANY_LIST } from '../values/types.ts';
import {
  catchEvaluationError,
  EvaluationError,
  getCollectionItems,
  isObjectValue,
  PartlyKnownList,
  Unknown,
  type Value,
} from '../values/value.ts';
import { accessElement, getUnknownSize, UnknownCollection } from './access.ts';
import { selectCallResult } from './candidates.ts';
import { guardUnification } from './failures.ts';
import type { EvaluationRun } from './run.ts';
import { type EvaluationScope, type TraceableObject, trackUncertainties } from './scope.ts';
import { renderHclTemplate } from './template.ts';
import { applyTypeDefaults, parseTypeConstraint } from './type-constraint.ts';
import { createTypedTuple } from './type-inference.ts';

type Call = Extract<HclExpression, { kind: 'call' }>;

/** Functions whose result contains exactly the elements of their argument. */
const ELEMENT_PRESERVING_FUNCTIONS = new Set(['tolist', 'toset', 'tomap', 'values', 'sort', 'distinct', 'reverse']);

/** Functions that read every member of a resource or module call, so any secret member appears in the result. */
const SERIALIZING_FUNCTIONS = new Set(['jsonencode', 'yamlencode', 'format', 'formatlist']);

function materializeValue(value: Value): Value {
  if (isObjectValue(value)) return listSortedEntries(value).map(materializeValue);
  return getCollectionItems(value)?.map(materializeValue) ?? value;
}

function evaluateTry(args: HclExpression[], scope: EvaluationScope): Value {
  for (const [index, argument] of args.entries()) {
    if (index === args.length - 1) return scope.evaluate(argument);
    const uncertainties: Unknown[] = [];
    const result = catchEvaluationError(() => trackUncertainties(scope, uncertainties).evaluate(argument));
    if (!(result instanceof EvaluationError)) return uncertainties[0] ? deriveUnknown(uncertainties[0]) : result;
  }
  throw new EvaluationError('try requires at least one argument');
}

function evaluateCan(argument: HclExpression, scope: EvaluationScope): Value {
  const uncertainties: Unknown[] = [];
  const result = catchEvaluationError(() => trackUncertainties(scope, uncertainties).evaluate(argument));
  if (result instanceof EvaluationError) return false;
  // Reading an existing member cannot fail at apply time, even if it contains unknowns. A computation on an unknown
  // can.
  const isRead = argument.kind === 'attribute' || argument.kind === 'index' || argument.kind === 'variable';
  const isPresent = !(result instanceof Unknown) || result.reference?.attribute.includes('.') === false;
  const uncertainty = uncertainties[0] ?? (isRead && isPresent ? undefined : findFirstUnknown(result));
  return uncertainty ? deriveUnknown(uncertainty) : true;
}

export function createFunctionContext(run: EvaluationRun): FunctionContext {
  const { rootDir, lowerDir, env } = run.options;
  return {
    rootDir,
    lowerDir,
    home: env.HOME || env.USERPROFILE,
    reportMissingExternalFile: (error) => {
      run.failureTracker.hasMissingExternalFile = true;
      if (run.failureTracker.requiresExternalFiles) throw error;
    },
    renderTemplate: (text, variables, file) => renderHclTemplate(run, text, variables, file),
  };
}

export function callFunction(run: EvaluationRun, name: string, args: Value[]): Value {
  const { functions } = run.options;
  const builtIn = Object.hasOwn(functions, name) ? functions[name] : undefined;
  if (!builtIn) return new Unknown(`sshwhy does not evaluate the function ${name}`);
  const rawResult = builtIn(args, createFunctionContext(run));
  const result = typeof rawResult === 'string' ? normalizeUnicode(rawResult) : rawResult;
  if (result instanceof UnknownCollection) return deriveUnknown(result);
  // Do not mark a length as secret: redacting a small number would also redact unrelated ports and indexes.
  return name === 'length'
    ? result
    : run.secrets.propagateSensitivity(result, SERIALIZING_FUNCTIONS.has(name) ? args.map(materializeValue) : args);
}

export function evaluateCall(call: Call, scope: EvaluationScope): Value {
  const name = call.name.replace(/^core::/, '');
  if (name === 'try' && !call.shouldExpandLast) return evaluateTry(call.args, scope);
  if (name === 'can' && call.args[0]) return evaluateCan(call.args[0], scope);
  if (name === 'convert' && call.args[0] && call.args[1]) {
    const type = parseTypeConstraint(call.args[1], (part) => scope.evaluate(part));
    const value = scope.evaluate(call.args[0]);
    return scope.run.secrets.propagateSensitivity(convertToType(applyTypeDefaults(value, type), type), [value]);
  }
  let args = call.args.map((argument) => scope.evaluate(argument));
  if (call.shouldExpandLast) {
    const lastArgument = args.pop() ?? null;
    if (lastArgument instanceof Unknown) return deriveUnknown(lastArgument);
    const items = getCollectionItems(lastArgument);
    if (!items) throw createTypeMismatchError('a list', lastArgument);
    args = args.concat(items);
  }
  const [firstArgument = null] = args;
  if (name === 'sensitive') return scope.run.secrets.markSensitive(firstArgument);
  // The value stays redacted, because the same text may be a secret elsewhere.
  if (name === 'nonsensitive') return firstArgument;
  if ((name === 'issensitive' || name === 'ephemeralasnull') && call.args[0]) {
    const mark = name === 'issensitive' ? 'sensitive' : 'ephemeral';
    const hasMark = isMarked(call.args[0], scope, mark);
    if (hasMark === undefined)
      return new Unknown(`sshwhy cannot determine whether the argument of ${name}() is ${mark}`);
    if (name === 'issensitive') return hasMark;
    return hasMark ? null : firstArgument;
  }
  if (name === 'coalesce')
    args =
      getCollectionItems(
        guardUnification(args, () => convertToType(createTypedTuple(call.args, args, scope), ANY_LIST)),
      ) ?? args;
  if (name === 'length' && firstArgument instanceof Unknown) return getUnknownSize(firstArgument, firstArgument, scope);
  if (ELEMENT_PRESERVING_FUNCTIONS.has(name) && firstArgument instanceof UnknownCollection) return firstArgument;
  if (name === 'element' && firstArgument instanceof UnknownCollection) return accessElement(firstArgument, 0, scope);
  if (ELEMENT_PRESERVING_FUNCTIONS.has(name) && firstArgument instanceof PartlyKnownList) return firstArgument;
  const candidate = selectCallResult(scope.run.options.selector, name, args);
  if (candidate !== undefined) return candidate;
  return callFunction(scope.run, name, args);
}

type Mark = 'sensitive' | 'ephemeral';

/** A longer chain of variables and locals is treated as a cycle. */
const MAX_REFERENCE_DEPTH = 32;

/**
 * Checks whether `expression` has `mark` by following its declaration, since values do not carry marks. Returns
 * `undefined` if the declaration is inconclusive.
 */
function isMarked(expression: HclExpression, scope: EvaluationScope, mark: Mark, depth = 0): boolean | undefined {
  if (expression.kind === 'literal') return false;
  if (expression.kind === 'template' && expression.parts.every(({ kind }) => kind === 'text')) return false;
  if (expression.kind === 'call' && mark === 'sensitive' && /^(non)?sensitive$/.test(expression.name)) {
    return expression.name === 'sensitive';
  }
  if (expression.kind !== 'attribute' || expression.target.kind !== 'variable' || depth > MAX_REFERENCE_DEPTH)
    return undefined;
  if (expression.target.name !== 'var' && expression.target.name !== 'local') return undefined;
  const namespace = scope.evaluate(expression.target) as Partial<TraceableObject> | null;
  if (namespace?.hasFlag?.(expression.name, mark)) return true;
  const scopedExpression = namespace?.getScopedExpression?.(expression.name);
  return scopedExpression && isMarked(scopedExpression.expression, scopedExpression.scope, mark, depth + 1);
}
