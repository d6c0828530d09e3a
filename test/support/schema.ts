import { Ajv } from 'ajv';
import { expect } from 'vitest';
import { formatPublishedSchema, generateStrictSchemas } from '../../scripts/schema.ts';
import { runSshwhy } from './cli.ts';

export const STRICT_SCHEMAS = generateStrictSchemas();

const ajv = new Ajv({ allowUnionTypes: true });
for (const [file, schema] of Object.entries(STRICT_SCHEMAS)) {
  ajv.addSchema(schema, `strict/${file}`);
  ajv.addSchema(JSON.parse(formatPublishedSchema(schema)), `published/${file}`);
}

export function listSchemaErrors(value: unknown, variant: 'strict' | 'published', schemaName = 'report') {
  return ajv.validate(`${variant}/${schemaName}.schema.json`, value) ? [] : ajv.errors;
}

export function expectSchemaMatch(value: unknown, schemaName = 'report') {
  expect(listSchemaErrors(value, 'strict', schemaName)).toEqual([]);
  expect(listSchemaErrors(value, 'published', schemaName)).toEqual([]);
}

// Lithuanian sorts y before j, and writes 1 000,5.
export const OTHER_LOCALE_ENV = { LC_ALL: 'lt_LT.UTF-8', TZ: 'Pacific/Chatham' };

/**
 * Runs the CLI in two locales and time zones, asserts that both print the same valid report, and returns the report.
 */
export async function runInTwoLocales(args: string[], options: Parameters<typeof runSshwhy>[1] = {}) {
  const [first, second] = await Promise.all([
    runSshwhy([...args, '--json'], options),
    runSshwhy([...args, '--json'], { ...options, env: { ...options.env, ...OTHER_LOCALE_ENV } }),
  ]);
  expectSchemaMatch(first.json);
  expect(second.stdout).toBe(first.stdout);
  return first.json;
}
