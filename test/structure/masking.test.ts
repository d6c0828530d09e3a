import { expect, test } from 'vitest';
import { readSourceFiles } from '../support/source-files.ts';

const sourceFiles = readSourceFiles('src/').filter(({ path }) => !path.startsWith('src/model/secrets/'));

/** Lists the file of each match of `pattern`. */
function listMatchPaths(pattern: RegExp) {
  return sourceFiles.flatMap(({ path, text }) => [...text.matchAll(pattern)].map(() => path));
}

test('one call site masks sensitive values', () => {
  expect(listMatchPaths(/\bmaskSecrets\(/g)).toEqual(['src/actions/pipeline/mask.ts']);
});

test('only the pipeline creates a MaskedReport', () => {
  expect(listMatchPaths(/\bas MaskedReport\b/g)).toEqual(['src/actions/pipeline/mask.ts']);
});

test.each(['annotations', 'json', 'junit', 'markdown', 'sarif', 'text'])(
  'the %s reporter takes a MaskedReport',
  (name) => {
    expect(listMatchPaths(/export function render\w+\([^)]*: MaskedReport\b/g)).toContain(`src/reporters/${name}.ts`);
  },
);
