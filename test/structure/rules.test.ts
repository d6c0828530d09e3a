import { expect, test } from 'vitest';
import { FINDING_DEFINITIONS, RULES } from '../../src/rules/index.ts';
import { readSourceFiles } from '../support/source-files.ts';

const CODES = Object.keys(FINDING_DEFINITIONS).sort();
const sourceFiles = readSourceFiles('src/');
const DEFINITION_PATTERN = /^ {2}'?([a-z][a-z\d-]*)'?: /gm;

test('each code belongs to one finding set', () => {
  const findingSets = new Set(RULES.flatMap(({ findings }) => findings));
  expect([...findingSets].flatMap(({ definitions }) => Object.keys(definitions)).sort()).toEqual(CODES);
});

test('each code that the source defines belongs to a registered rule', () => {
  const definedCodes = sourceFiles
    .flatMap(({ text }) => text.match(/= defineFindings(?:<[^\n]*>)?\(\{$.*?^\}\);$/gms) ?? [])
    .flatMap((definitions) => [...definitions.matchAll(DEFINITION_PATTERN)].map(([, code]) => code));
  expect(definedCodes.sort()).toEqual(CODES);
});

test('each code is used outside its definition', () => {
  const sourceText = sourceFiles.map(({ text }) => text.replace(DEFINITION_PATTERN, '')).join('\n');
  expect(CODES.filter((code) => !sourceText.includes(`'${code}'`))).toEqual([]);
});

test('each code is named by a test', () => {
  const testText = readSourceFiles('test/')
    .map(({ text }) => text)
    .join('\n');
  expect(CODES.filter((code) => !new RegExp(`(?<![\\w-])${code}(?![\\w-])`).test(testText))).toEqual([]);
});
