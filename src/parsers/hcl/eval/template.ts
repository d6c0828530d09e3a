import { InputError } from '../../../util/input-error.ts';
import type { HclExpression, TemplatePart } from '../syntax/ast.ts';
import { parseHclTemplate } from '../syntax/parse.ts';
import { TOO_LARGE_ERROR_CODE } from '../syntax/source.ts';
import { concatenateValues, createTypeMismatchError, deriveUnknown, toBoolValue } from '../values/operations.ts';
import {
  catchEvaluationError,
  EvaluationError,
  isObjectValue,
  TemplateError,
  Unknown,
  type Value,
} from '../values/value.ts';
import { listIterationEntries } from './access.ts';
import { mergeBranchValues } from './operators.ts';
import type { EvaluationRun } from './run.ts';
import { bindVariable, type EvaluationScope } from './scope.ts';

/** The cost of one render toward the iteration limit. A render reads a file and can start further renders. */
const ITERATIONS_PER_RENDER = 50;

export function evaluateTemplatePart(part: TemplatePart, scope: EvaluationScope): Value {
  switch (part.kind) {
    case 'text':
      return part.text;
    case 'interpolation':
      return scope.evaluate(part.expression);
    case 'if': {
      const conditionValue = toBoolValue(scope.evaluate(part.condition));
      if (!(conditionValue instanceof Unknown))
        return evaluateTemplate(conditionValue ? part.whenTrue : part.whenFalse, scope);
      const mergedValue = catchEvaluationError(() =>
        mergeBranchValues(
          evaluateTemplate(part.whenTrue, scope),
          evaluateTemplate(part.whenFalse, scope),
          conditionValue,
        ),
      );
      return mergedValue instanceof EvaluationError ? deriveUnknown(conditionValue) : mergedValue;
    }
    case 'for': {
      const collection = scope.evaluate(part.collection);
      if (collection instanceof Unknown) return deriveUnknown(collection);
      const iterationResults = listIterationEntries(collection, scope).map(([key, value]) =>
        evaluateTemplate(part.body, bindVariable(bindVariable(scope, part.keyName, key), part.valueName, value)),
      );
      return joinSegments(iterationResults, scope.run);
    }
  }
}

function joinSegments(segments: Value[], run: EvaluationRun): Value {
  run.measureValue(segments);
  return run.secrets.propagateSensitivity(concatenateValues(segments), segments);
}

/** Evaluates and concatenates `parts`. If one is unknown, the known text around it is kept in `Unknown.parts`. */
export function evaluateTemplate(parts: TemplatePart[], scope: EvaluationScope): Value {
  return joinSegments(
    parts.map((part) => evaluateTemplatePart(part, scope)),
    scope.run,
  );
}

/** Creates the scope of a template file, in which only `variables` are defined. */
export function createTemplateScope(run: EvaluationRun, variables: Value): EvaluationScope {
  if (!(variables instanceof Unknown || isObjectValue(variables)))
    throw createTypeMismatchError('a map of variables', variables);
  return run.createScope((name) => {
    const value = variables instanceof Unknown ? deriveUnknown(variables) : variables.get(name);
    if (value === undefined) throw new TemplateError(`the template uses the undefined variable "${name}"`);
    return value;
  });
}

export function parseTemplateCached(run: EvaluationRun, text: string, file: string): HclExpression {
  try {
    return run.templates.getOrInsertComputed(`${file}\n${text}`, () => parseHclTemplate(text, file));
  } catch (error) {
    if (!(error instanceof InputError) || error.code === TOO_LARGE_ERROR_CODE) throw error;
    // Replace the parser's error, which could quote the template, with one that `try` catches, as in Terraform.
    throw new TemplateError('the template has a syntax error');
  }
}

export function renderHclTemplate(run: EvaluationRun, text: string, variables: Value, file: string): Value {
  const scope = createTemplateScope(run, variables);
  run.countIterations(ITERATIONS_PER_RENDER);
  const result = catchEvaluationError(() => scope.evaluate(parseTemplateCached(run, text, file)));
  if (!(result instanceof EvaluationError)) return result;
  // Attribute the error to the call: the template's own names mean nothing in the configuration.
  result.expression = undefined;
  throw result;
}
