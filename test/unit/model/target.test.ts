import { expect, test } from 'vitest';
import { parseTarget } from '../../../src/model/target.ts';
import { InputError } from '../../../src/util/input-error.ts';

test.each([
  [' ubuntu@I-0123ABCD\r\n', { user: 'ubuntu', query: { kind: 'id', id: 'i-0123abcd' } }],
  ['"192.0.2.1"', { query: { kind: 'address', address: '192.0.2.1' } }],
  ['[2001:DB8:0::1]', { query: { kind: 'address', address: '2001:db8::1' } }],
  ['ec2-192-0-2-1.compute-1.amazonaws.com', { query: { address: '192.0.2.1', region: 'us-east-1' } }],
  ['ip-10-0-0-1.eu-west-1.compute.internal', { query: { address: '10.0.0.1', region: 'eu-west-1' } }],
  ['me@corp@My Server', { user: 'me@corp', query: { kind: 'name', text: 'My Server' } }],
])('parses %j', (text, expected) => expect(parseTarget(text)).toMatchObject(expected));

test.each([
  '"ubuntu@192.0.2.1"',
  'ubuntu@"192.0.2.1"',
  `'ubuntu'@'192.0.2.1'`,
  `'ubuntu@"192.0.2.1"'`,
  '“ubuntu@192.0.2.1”',
  'ubuntu@‘192.0.2.1’',
  '„ubuntu@192.0.2.1“',
  '« ubuntu@192.0.2.1 »',
  '“ubuntu@192.0.2.1"',
  '`ubuntu@192.0.2.1`',
  'ubuntu@"192.0.2.1",',
])('strips the quotes of %s', (text) => expect(parseTarget(text)).toEqual(parseTarget('ubuntu@192.0.2.1')));

test.each(["Bob's server", "students'", 'web "blue"'])('keeps the quotes in the name %s', (text) =>
  expect(parseTarget(text).query).toEqual({ kind: 'name', text }),
);

test.each(['', '“”', 'me@', '@web', 'i-0123abcde', '192.0.2.256', 'arn:aws:s3:::b', 'a.example:22', 'a\x1bb'])(
  'rejects %j',
  (text) => expect(() => parseTarget(text)).toThrow(InputError),
);
