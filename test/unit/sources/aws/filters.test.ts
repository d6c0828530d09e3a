import { expect, test } from 'vitest';
import { compileFilterPattern } from '../../../../src/model/ec2-api.ts';
import { buildFilterBatches, escapeFilterValue } from '../../../../src/sources/aws/api/filters.ts';

test.each([
  ['prod*', ['prod', 'prods', 'production', 'prod?']],
  ['prod?', ['prod', 'prods', 'prod?']],
  ['p??d', ['prod']],
  ['p.od', []],
  [escapeFilterValue('prod?'), ['prod?']],
])('%s matches %j', (pattern, expected) => {
  expect(
    ['prod', 'prods', 'production', 'prod?', 'Prod'].filter((text) => compileFilterPattern(pattern).test(text)),
  ).toEqual(expected);
});

test.each([
  [0, []],
  [200, [200]],
  [201, [200, 1]],
])('splits %i values into batches of %j', (count, sizes) => {
  expect(buildFilterBatches('vpc-id', Array(count).fill('x')).map(({ Filters }) => Filters[0]?.Values?.length)).toEqual(
    sizes,
  );
});
