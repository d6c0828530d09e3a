import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { PAGE_GENERATORS } from '../../scripts/docs.ts';

test.for(Object.entries(PAGE_GENERATORS))('docs/%s equals the output of `npm run docs`', ([file, generatePage]) => {
  expect(readFileSync(`docs/${file}`, 'utf8')).toBe(generatePage());
});
