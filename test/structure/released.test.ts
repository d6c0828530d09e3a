// Programs depend on these names. A release may add to them, and removes one only with an upgrade step.
import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import released from '../../fixtures/released/0.1.0.json' with { type: 'json' };
import { createProgram } from '../../src/cli/program.ts';
import * as library from '../../src/index.ts';
import { FINDING_DEFINITIONS } from '../../src/rules/index.ts';

const reportSchema = JSON.parse(readFileSync('docs/schema/report.schema.json', 'utf8'));

const listMissing = (expected: string[], actual: string[]) => [...new Set(expected).difference(new Set(actual))];

/** Lists the path of every key that the schema `node` declares, such as `.findings[].code`. */
function listKeyPaths(node: any, path: string): string[] {
  if (node.$ref) return listKeyPaths(reportSchema.definitions[decodeURIComponent(node.$ref.split('/').at(-1))], path);
  return [
    ...(node.anyOf ?? []).flatMap((branch: any) => listKeyPaths(branch, path)),
    ...[node.items ?? []].flat().flatMap((item: any) => listKeyPaths(item, `${path}[]`)),
    ...Object.entries(node.properties ?? {}).flatMap(([key, child]) => [
      `${path}.${key}`,
      ...listKeyPaths(child, `${path}.${key}`),
    ]),
  ];
}

test.each(Object.entries(released.flags))('the command %s keeps its released flags', (name, expectedFlags) => {
  const program = createProgram();
  const command = [program, ...program.commands].find((candidate) => candidate.name() === name);
  const flags = command!.options.flatMap(({ short, long }) => [short ?? [], long ?? []].flat());
  expect(listMissing(expectedFlags, flags)).toEqual([]);
});

test('every released finding code is defined', () => {
  expect(listMissing(released.findingCodes, Object.keys(FINDING_DEFINITIONS))).toEqual([]);
});

test('the report keeps its released keys', () => {
  expect(listMissing(released.reportKeys, listKeyPaths(reportSchema, ''))).toEqual([]);
});

test('the library keeps its released exports', () => {
  expect(listMissing(released.valueExports, Object.keys(library))).toEqual([]);
  const typeExports = readFileSync('src/index.ts', 'utf8').match(/^export (type \{[^}]*|(type|interface) \w+)/gm)!;
  expect(listMissing(released.typeExports, typeExports.join(' ').split(/\W+/))).toEqual([]);
});
