// Writes docs/schema from the report's wire types: `npm run schema`.
import { writeFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { createGenerator, type Schema } from 'ts-json-schema-generator';

const TYPES = { 'report.schema.json': 'WireReport', 'error.schema.json': 'ErrorReport' };
/** The lists that a consumer may switch on. Any other may grow within a schema version. */
const CLOSED_LISTS = ['Verdict', 'Severity', 'Layer', 'Symptom', 'StepStatus'];
const FUTURE_KIND = { type: 'object', required: ['kind'], description: 'A kind that a later release adds.' };

/** Publishes `WireAttempt` as `Attempt`, and so on: the prefix only separates the types within the source. */
function removeWirePrefix(schema: Schema): Schema {
  return JSON.parse(JSON.stringify(schema).replaceAll(/\bWire(?=[A-Z])/g, ''));
}

/** Generates schemas, by file name, that reject any key or value that the report's types do not declare. */
export function generateStrictSchemas(): Record<string, Schema> {
  const generator = createGenerator({
    path: fileURLToPath(new URL('../src/model/wire/report.ts', import.meta.url)),
    topRef: false,
    // The generator's own TypeScript only reads the types; `tsc` checks them.
    skipTypeCheck: true,
  });
  return Object.fromEntries(
    Object.entries(TYPES).map(([file, type]) => [
      file,
      removeWirePrefix({ title: `sshwhy ${type}`, ...generator.createSchema(type) }),
    ]),
  );
}

/** A replacer for JSON.stringify that allows new fields, new enum values and new kinds of object. */
function relaxSchema(key: string, node: Schema | Schema[] | false): unknown {
  if (key === 'additionalProperties' && node === false) return undefined;
  if (Array.isArray(node)) {
    const isTaggedUnion = key === 'anyOf' && node.some(({ properties }) => properties?.kind);
    return isTaggedUnion ? [...node, FUTURE_KIND] : node;
  }
  if (node && node.type === 'string' && (node.enum || node.const) && !CLOSED_LISTS.includes(key)) {
    return { ...node, enum: undefined, const: undefined, examples: node.enum ?? [node.const] };
  }
  return node;
}

export function formatPublishedSchema(strict: Schema): string {
  return `${JSON.stringify(strict, relaxSchema, 2)}\n`;
}

if (import.meta.main) {
  for (const [file, strict] of Object.entries(generateStrictSchemas())) {
    writeFileSync(new URL(`../docs/schema/${file}`, import.meta.url), formatPublishedSchema(strict));
  }
}
