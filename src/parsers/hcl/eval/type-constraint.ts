import type { HclExpression } from '../syntax/ast.ts';
import { createCollectionType, getMemberType, type HclType } from '../values/types.ts';
import { EvaluationError, isObjectValue, SetValue, type Value } from '../values/value.ts';

type Evaluate = (expression: HclExpression) => Value;

function resolveTypeKeyword(name: unknown): HclType | undefined {
  if (name === 'any' || name === 'string' || name === 'number' || name === 'bool') return { kind: name };
  return name === 'list' || name === 'map' ? createCollectionType(name) : undefined;
}

function parseObjectType(items: { key: HclExpression; value: HclExpression }[], evaluate: Evaluate): HclType {
  const attributes = new Map<string, HclType>();
  const defaults = new Map<string, Value>();
  for (const { key, value } of items) {
    const name = String(evaluate(key));
    const [type, fallback] = value.kind === 'call' && value.name === 'optional' ? value.args : [];
    attributes.set(name, parseTypeConstraint(type ?? value, evaluate));
    if (type) defaults.set(name, fallback ? evaluate(fallback) : null);
  }
  return { kind: 'object', attributes, defaults };
}

/**
 * Parses the `type` argument of a variable, including the quoted type names of Terraform 0.11. `evaluate` evaluates the
 * defaults of `optional()`.
 */
export function parseTypeConstraint(expression: HclExpression, evaluate: Evaluate): HclType {
  const keywordType = resolveTypeKeyword(
    expression.kind === 'variable' ? expression.name : expression.kind === 'literal' && expression.value,
  );
  if (keywordType) return keywordType;
  if (expression.kind === 'call' && expression.args[0]) {
    const { name } = expression;
    const argument = expression.args[0];
    if (name === 'list' || name === 'set' || name === 'map')
      return createCollectionType(name, parseTypeConstraint(argument, evaluate));
    if (name === 'tuple' && argument.kind === 'tuple') {
      return { kind: name, elements: argument.items.map((item) => parseTypeConstraint(item, evaluate)) };
    }
    if (name === 'object' && argument.kind === 'object') return parseObjectType(argument.items, evaluate);
  }
  throw new EvaluationError('the type constraint is invalid');
}

function hasDefaults(type: HclType): boolean {
  if ('element' in type) return hasDefaults(type.element);
  if (type.kind === 'tuple') return type.elements.some(hasDefaults);
  return type.kind === 'object' && (Boolean(type.defaults?.size) || type.attributes.values().some(hasDefaults));
}

/** Applies the defaults of `type` to the optional attributes of `value` that are absent or null, recursively. */
export function applyTypeDefaults(value: Value, type: HclType): Value {
  if (!hasDefaults(type)) return value;
  const applyToMember = (item: Value, key: string | number): Value => applyTypeDefaults(item, getMemberType(type, key));
  if (Array.isArray(value)) return value.map(applyToMember);
  if (value instanceof SetValue) return new SetValue(value.items.map(applyToMember));
  if (!isObjectValue(value)) return value;
  const result = new Map<string, Value>();
  for (const key of type.kind === 'object' ? type.attributes.keys() : value.keys()) {
    const inputValue = value.get(key);
    const item =
      type.kind === 'object' && type.defaults?.has(key) ? (inputValue ?? type.defaults.get(key)) : inputValue;
    if (item !== undefined) result.set(key, applyToMember(item, key));
  }
  return result;
}
