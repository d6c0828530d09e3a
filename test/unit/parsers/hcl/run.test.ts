import { beforeAll, expect, test } from 'vitest';
import { EvaluationRun } from '../../../../src/parsers/hcl/eval/run.ts';
import { loadHclParser, parseHclExpression } from '../../../../src/parsers/hcl/syntax/parse.ts';
import { Unknown } from '../../../../src/parsers/hcl/values/value.ts';

beforeAll(loadHclParser);

function evaluateWithCustomScope(source: string) {
  const run = new EvaluationRun({ rootDir: '.', env: {}, functions: { get_env: ([name]) => `value of ${name}` } });
  const scope = run.createScope((name) => new Map([['name', `${name} name`]]));
  return scope.evaluate(parseHclExpression(source, 'terragrunt.hcl'));
}

test('evaluates with the root names and functions that the caller supplies', () => {
  expect(evaluateWithCustomScope('get_env(dependency.name)')).toBe('value of dependency name');
});

test.each(['upper', 'constructor'])('%s() is unknown when the caller does not supply it', (name) => {
  expect(evaluateWithCustomScope(`${name}("a")`)).toBeInstanceOf(Unknown);
});
