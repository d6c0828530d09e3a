import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { containsCidr, isPublicAddress, normalizeCidr, toAddressSet, toCidrs } from '../../../src/model/address.ts';
import {
  containsRanges,
  hasOverlap,
  intersectRanges,
  type RangeSet,
  subtractRanges,
  unionRanges,
} from '../../../src/model/ranges.ts';

const ALL_VALUES = Array.from({ length: 21 }, (_, value) => value);
const listMembers = (set: RangeSet<number>) =>
  ALL_VALUES.filter((value) => set.some(({ from, to }) => from <= value && value <= to));

test('range sets agree with brute force', async () => {
  const ranges = fc.array(fc.record({ from: fc.nat(20), to: fc.nat(20) }), { maxLength: 4 });
  await fc.assert(
    fc.property(ranges, ranges, (leftRanges, rightRanges) => {
      const [left, right] = [unionRanges(leftRanges), unionRanges(rightRanges)];
      const common = listMembers(leftRanges).filter((value) => listMembers(rightRanges).includes(value));
      expect(listMembers(unionRanges(left, right))).toEqual(listMembers([...leftRanges, ...rightRanges]));
      expect(listMembers(intersectRanges(left, right))).toEqual(common);
      expect(listMembers(subtractRanges(left, right))).toEqual(
        listMembers(leftRanges).filter((value) => !common.includes(value)),
      );
      expect([hasOverlap(left, right), containsRanges(left, right)]).toEqual([
        common.length > 0,
        common.length === listMembers(rightRanges).length,
      ]);
    }),
    { seed: 22 },
  );
});

test.each([
  [' 203.0.113.7 ', '203.0.113.7/32'],
  ['10.1.2.3/8', '10.0.0.0/8'],
  ['2001:DB8:0::1', '2001:db8::1/128'],
  ['::ffff:203.0.113.7', '203.0.113.7/32'],
  ['10.1', undefined],
  ['010.0.0.1', undefined],
  ['10.0.0.1/33', undefined],
])('normalizes %j to %s', (text, cidr) => expect(normalizeCidr(text)).toBe(cidr));

test('IPv4 and IPv6 never overlap, documentation addresses are public, and address sets convert to CIDR blocks', () => {
  expect([containsCidr('::/0', '1.2.3.4'), containsCidr('0.0.0.0/0', '::1')]).toEqual([false, false]);
  const addresses = ['203.0.113.7', '2001:db8::1', '100.64.0.1', '127.0.0.1', 'fd00::1', 'web'];
  expect(addresses.filter(isPublicAddress)).toEqual(['203.0.113.7', '2001:db8::1']);
  expect(toCidrs(subtractRanges(toAddressSet('10.0.0.0/30'), toAddressSet('10.0.0.1')))).toEqual([
    '10.0.0.0/32',
    '10.0.0.2/31',
  ]);
});
