import * as v from 'valibot';
import { isRecord } from '../../../util/collections.ts';
import { createDocumentError, type DocumentKind } from '../../../util/document.ts';

/** Bounds the recursion over values. No provider schema comes near this depth. */
const MAX_DEPTH = 200;

function isWithinDepth(json: unknown, depth: number): boolean {
  if (typeof json !== 'object' || json === null) return true;
  return depth > 0 && Object.values(json).every((item) => isWithinDepth(item, depth - 1));
}

/** Validates `json` against `schema`, and throws an `InputError` that mentions `name` if it does not match. */
export function validateDocument<S extends v.GenericSchema>(
  schema: S,
  json: unknown,
  name: string,
  kind: DocumentKind,
): v.InferOutput<S> {
  if (!isWithinDepth(json, MAX_DEPTH))
    throw createDocumentError(kind, `${name} nests more than ${MAX_DEPTH} levels deep.`);
  const result = v.safeParse(schema, json, { abortEarly: true });
  if (result.success) return result.output;
  const [issue] = result.issues;
  throw createDocumentError(
    kind,
    `${name} is not a Terraform ${kind}: ${v.getDotPath(issue)} should be ${issue.expected}.`,
  );
}

export const attributesSchema = v.custom<Record<string, unknown>>(isRecord);
export const keySchema = v.optional(v.union([v.string(), v.number()]));
export const modeSchema = v.picklist(['managed', 'data', 'ephemeral']);

/** Older Terraform versions do not mark attributes that are sensitive only in the provider schema. */
const SECRET_ATTRIBUTE = /^private_key(_pem|_openssh|_pem_pkcs8)?$|(^|_)password$/;

export function collectJsonStrings(json: unknown): string[] {
  if (typeof json === 'string') return json === '' ? [] : [json];
  return typeof json === 'object' && json !== null ? Object.values(json).flatMap(collectJsonStrings) : [];
}

/** Collects the strings in `json` at the paths where the parallel structure `mask` is `true`. */
function collectSensitiveStrings(json: unknown, mask: unknown): string[] {
  if (mask === true) return collectJsonStrings(json);
  if (typeof mask !== 'object' || mask === null || typeof json !== 'object' || json === null) return [];
  return Object.entries(mask).flatMap(([key, memberMask]) =>
    collectSensitiveStrings((json as Record<string, unknown>)[key], memberMask),
  );
}

/** Collects the strings in `attributes` that `mask` marks as sensitive or whose attribute name indicates a secret. */
export function collectAttributeSecrets(attributes: unknown, mask?: unknown): string[] {
  const secretEntries = Object.entries(isRecord(attributes) ? attributes : {}).filter(([name]) =>
    SECRET_ATTRIBUTE.test(name),
  );
  return [
    ...collectSensitiveStrings(attributes, mask),
    ...secretEntries.flatMap(([, value]) => collectJsonStrings(value)),
  ];
}
