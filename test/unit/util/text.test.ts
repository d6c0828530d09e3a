import { expect, test } from 'vitest';
import { findClosestName } from '../../../src/util/spelling.ts';
import { formatShortList, truncateEnd } from '../../../src/util/text.ts';

test('formatShortList counts the omitted items of a long list', () => {
  expect([formatShortList([...'abc']), formatShortList([...'abcde'])]).toEqual(['a, b and c', 'a, b, c and 2 more']);
});

test('truncateEnd cuts only text that is too long, at a character boundary', () => {
  expect(['abc', 'abcd', '🙂🙂🙂', '🙂🙂🙂🙂'].map((text) => truncateEnd(text, 3))).toEqual([
    'abc',
    'ab…',
    '🙂🙂🙂',
    '🙂🙂…',
  ]);
});

test('findClosestName returns the candidate with its original case', () => {
  expect(findClosestName('batchmod', ['Port', 'BatchMode'], (text) => text.toLowerCase())).toEqual({
    name: 'BatchMode',
    editDistance: 1,
  });
  expect(findClosestName('port', []).editDistance).toBe(Infinity);
});
