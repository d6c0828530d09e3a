// Helpers for the AWS SDK's schemas, from which the endpoint decodes requests and encodes responses.

/** The first element of a schema is its type code. */
export const LIST_SCHEMA = 1;
export const STRUCTURE_SCHEMA = 3;
/** The indexes of a list schema's item, and of an operation schema's request and response. */
export const ITEM_INDEX = 4;
export const REQUEST_INDEX = 4;
export const RESPONSE_INDEX = 5;
const MEMBER_NAMES_INDEX = 4;
const MEMBER_REFERENCES_INDEX = 5;

export interface Shape {
  xmlName?: string;
  ec2QueryName?: string;
  /** Empty for a scalar or a list of scalars, which have only a `scalarCode`. */
  schema: unknown[];
  scalarCode?: number;
}

/** Resolves `reference`, which is a schema, a function that returns one, or a pair of a reference and its traits. */
export function resolveShape(reference: unknown): Shape {
  if (typeof reference === 'function') return resolveShape(reference());
  if (!Array.isArray(reference)) return { schema: [], scalarCode: Number(reference) };
  if (reference.length !== 2) return { schema: reference };
  return { ...resolveShape(reference[0]), xmlName: reference[1]?.xmlName, ec2QueryName: reference[1]?.ec2QueryName };
}

export function listMembers({ schema }: Shape): [name: string, shape: Shape][] {
  const references = schema[MEMBER_REFERENCES_INDEX] as unknown[];
  return (schema[MEMBER_NAMES_INDEX] as string[]).map((name, index) => [name, resolveShape(references[index])]);
}
