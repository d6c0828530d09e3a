import { ITEM_INDEX, LIST_SCHEMA, listMembers, resolveShape, type Shape, STRUCTURE_SCHEMA } from './ec2-shapes.ts';

const NUMBER_CODE = 1;
const BOOLEAN_CODE = 2;
/** Added to a scalar's code for a list of that scalar. */
const LIST_FLAG = 64;

function getItemShape({ schema, scalarCode = 0 }: Shape): Shape | undefined {
  if (schema[0] === LIST_SCHEMA) return resolveShape(schema[ITEM_INDEX]);
  return scalarCode & LIST_FLAG ? resolveShape(scalarCode - LIST_FLAG) : undefined;
}

function decodeValue(shape: Shape, params: URLSearchParams, path: string): unknown {
  const itemShape = getItemShape(shape);
  if (itemShape) {
    const items: unknown[] = [];
    while (true) {
      const item = decodeValue(itemShape, params, `${path}.${items.length + 1}`);
      if (item === undefined) return items.length > 0 ? items : undefined;
      items.push(item);
    }
  }
  if (shape.schema[0] === STRUCTURE_SCHEMA) {
    const entries = listMembers(shape).flatMap(([name, member]) => {
      const key = member.ec2QueryName ?? (member.xmlName ?? name).replace(/^./, (letter) => letter.toUpperCase());
      const value = decodeValue(member, params, path ? `${path}.${key}` : key);
      return value === undefined ? [] : [[name, value]];
    });
    return entries.length > 0 ? Object.fromEntries(entries) : undefined;
  }
  const text = params.get(path);
  if (text === null) return undefined;
  if (shape.scalarCode === NUMBER_CODE) return Number(text);
  return shape.scalarCode === BOOLEAN_CODE ? text === 'true' : text;
}

/** Decodes the EC2 Query `params` into the SDK input that `requestSchema` describes. */
export function decodeRequest(requestSchema: unknown, params: URLSearchParams): object {
  return decodeValue(resolveShape(requestSchema), params, '') ?? {};
}
