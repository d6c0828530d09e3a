import type { SourceLocation } from '../../../model/network.ts';
import {
  type Attribute,
  type Block,
  type Body,
  getEffectiveBlockType,
  type HclExpression,
} from '../../../parsers/hcl/syntax/ast.ts';
import { memoizeByObject } from '../../../util/collections.ts';

function toAttributes(expression: HclExpression): Attribute[] | undefined {
  if (expression.kind !== 'object') return undefined;
  const attributes: Attribute[] = [];
  for (const { key, value, location } of expression.items) {
    if (key.kind !== 'literal') return undefined;
    if (key.value !== '//') attributes.push({ name: String(key.value), expression: value, source: '', location });
  }
  return attributes;
}

/**
 * Converts an object literal, or a tuple of them, to blocks. Returns `undefined` if `expression` requires evaluation.
 */
function toBlocks(
  type: string,
  expression: HclExpression,
  blockLocation: SourceLocation,
  labels: string[],
): Block[] | undefined {
  const flattenIfDefined = (groups: (Block[] | undefined)[]): Block[] | undefined =>
    groups.every((group) => group !== undefined) ? groups.flat() : undefined;
  if (expression.kind === 'tuple') {
    const getItemLocation = (item: HclExpression): SourceLocation =>
      (item.kind === 'object' && item.items[0]?.location) || blockLocation;
    return flattenIfDefined(expression.items.map((item) => toBlocks(type, item, getItemLocation(item), labels)));
  }
  const attributes = toAttributes(expression);
  if (!attributes) return undefined;
  // In JSON, a label is one more level of object.
  if (type === 'dynamic' && labels.length === 0) {
    return flattenIfDefined(
      attributes.map(({ name, expression, location }) => toBlocks(type, expression, location, [name])),
    );
  }
  const body = { attributes: new Map(attributes.map((attribute) => [attribute.name, attribute])), blocks: [] };
  return [{ type, labels, location: blockLocation, body }];
}

/**
 * Parses the blocks written as an argument, as in `ingress = [{ … }]` or JSON. Returns `undefined` if it requires
 * evaluation.
 */
export const parseAttributeBlocks = memoizeByObject(({ name, expression, location }: Attribute): Block[] | undefined =>
  toBlocks(name, expression, location, []),
);

/** Lists the blocks of `type` in `body`, and the `dynamic` blocks that generate that type, in order. */
export function listDeclaredBlocks(body: Body, type: string): Block[] {
  const attributeBlocks = [type, 'dynamic'].flatMap((name) => {
    const attribute = body.attributes.get(name);
    return (attribute && parseAttributeBlocks(attribute)) ?? [];
  });
  return body.blocks.concat(attributeBlocks).filter((block) => getEffectiveBlockType(block) === type);
}
