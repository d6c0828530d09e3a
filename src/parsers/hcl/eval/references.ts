import { memoizeByObject } from '../../../util/collections.ts';
import type { HclExpression, TemplatePart } from '../syntax/ast.ts';
import { SPLAT_ITEM } from './scope.ts';

/** A root name and the attribute names that follow it: `module.app[0].id` is `['module', 'app', 'id']`. */
export type Traversal = string[];

function toTraversal(expression: HclExpression): Traversal | undefined {
  switch (expression.kind) {
    case 'variable':
      return [expression.name];
    case 'splat-item':
      return [SPLAT_ITEM];
    case 'attribute':
      return toTraversal(expression.target)?.concat(expression.name);
    case 'index':
      return expression.key.kind === 'literal' ? toTraversal(expression.target) : undefined;
    default:
      return undefined;
  }
}

export function isTraversal(expression: HclExpression): boolean {
  return toTraversal(expression) !== undefined;
}

/**
 * Parses an argument that names an object instead of evaluating it, such as `provider` or `depends_on`. Accepts the
 * quoted form used by JSON and older configurations.
 */
export function parseStaticReference(expression: HclExpression): Traversal | undefined {
  // The `null` provider's name parses as the keyword.
  if (expression.kind === 'attribute' && expression.target.kind === 'literal' && expression.target.value === null) {
    return ['null', expression.name];
  }
  if (expression.kind === 'literal' && expression.value === null) return ['null'];
  if (expression.kind !== 'literal') return toTraversal(expression);
  return typeof expression.value === 'string' ? expression.value.replace(/\[[^[\]]*\]/g, '').split('.') : undefined;
}

function excludeBoundNames(traversals: Traversal[], ...boundNames: (string | undefined)[]): Traversal[] {
  return traversals.filter(([root]) => !boundNames.includes(root));
}

function listReferencesInExpressions(expressions: (HclExpression | undefined)[]): Traversal[] {
  return expressions.flatMap((expression) => (expression ? listExpressionReferences(expression) : []));
}

function listTemplateReferences(parts: TemplatePart[]): Traversal[] {
  return parts.flatMap((part) => {
    if (part.kind === 'text') return [];
    if (part.kind === 'interpolation') return listExpressionReferences(part.expression);
    if (part.kind === 'if')
      return listExpressionReferences(part.condition).concat(
        listTemplateReferences(part.whenTrue.concat(part.whenFalse)),
      );
    return listExpressionReferences(part.collection).concat(
      excludeBoundNames(listTemplateReferences(part.body), part.keyName, part.valueName),
    );
  });
}

function collectReferences(expression: HclExpression): Traversal[] {
  const traversal = toTraversal(expression);
  if (traversal) return [traversal];
  switch (expression.kind) {
    case 'template':
      return listTemplateReferences(expression.parts);
    case 'attribute':
      return listExpressionReferences(expression.target);
    case 'index':
      return listReferencesInExpressions([expression.target, expression.key]);
    case 'splat':
      return listExpressionReferences(expression.target).concat(
        excludeBoundNames(listExpressionReferences(expression.projection), SPLAT_ITEM),
      );
    case 'call':
      return listReferencesInExpressions(expression.args);
    case 'unary':
      return listExpressionReferences(expression.operand);
    case 'binary':
      return listReferencesInExpressions([expression.left, expression.right]);
    case 'conditional':
      return listReferencesInExpressions([expression.condition, expression.whenTrue, expression.whenFalse]);
    case 'tuple':
      return listReferencesInExpressions(expression.items);
    case 'object':
      return listReferencesInExpressions(expression.items.flatMap(({ key, value }) => [key, value]));
    case 'for': {
      const { collection, key, value, condition, keyName, valueName } = expression;
      return listExpressionReferences(collection).concat(
        excludeBoundNames(listReferencesInExpressions([key, value, condition]), keyName, valueName),
      );
    }
    default:
      return [];
  }
}

/** Lists the free references of `expression`, including those in every branch of a conditional. */
export const listExpressionReferences: (expression: HclExpression) => Traversal[] = memoizeByObject(collectReferences);
