import { expect, test } from 'vitest';
import { toMissingFact } from '../../../src/sources/aws/api/errors.ts';

test('an error page in place of JSON is reported by its HTTP status', () => {
  const error = Object.assign(new SyntaxError('Unexpected token <'), { $metadata: { httpStatusCode: 500 } });
  expect(toMissingFact('cloudtrail:LookupEvents', error).missing).toBe('cloudtrail:LookupEvents failed (HTTP 500)');
});
