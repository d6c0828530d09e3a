import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { partitionTraffic, type TrafficBox } from '../../../src/engine/reachability/traffic-set.ts';
import { intersectRanges, unionRanges } from '../../../src/model/ranges.ts';

const VALUES = Array.from({ length: 13 }, (_, value) => value);
const containsValue = (ranges: readonly { from: any; to: any }[], value: number) =>
  ranges.some(({ from, to }) => from <= value && value <= to);
const listPairs = ({ addresses, ports }: TrafficBox) =>
  VALUES.filter((address) => containsValue(addresses, address)).flatMap((address) =>
    VALUES.filter((port) => containsValue(ports, port)).map((port) => `${address}:${port}`),
  );

test('assigns each address and port to the first box that contains it', async () => {
  const rangesArbitrary = fc
    .array(fc.record({ from: fc.nat(12), to: fc.nat(12) }), { maxLength: 4 })
    .map((ranges) => unionRanges(ranges));
  const addresses = rangesArbitrary.map((ranges) =>
    ranges.map(({ from, to }) => ({ from: BigInt(from), to: BigInt(to) })),
  );
  const boxArbitrary = fc.record({ addresses, ports: rangesArbitrary });
  await fc.assert(
    fc.property(boxArbitrary, fc.array(boxArbitrary, { maxLength: 8 }), (traffic, generatedBoxes) => {
      const boxes = generatedBoxes.map((box) => ({
        addresses: intersectRanges(traffic.addresses, box.addresses),
        ports: intersectRanges(traffic.ports, box.ports),
      }));
      const { partitions, remainder } = partitionTraffic(traffic, boxes);
      const unassignedPairs = new Set(listPairs(traffic));
      const expected = [...boxes, traffic].map((box) =>
        listPairs(box)
          .filter((pair) => unassignedPairs.delete(pair))
          .sort(),
      );
      expect([...partitions, remainder].map((trafficSet) => trafficSet.flatMap(listPairs).sort())).toEqual(expected);
    }),
    { seed: 22, numRuns: 300 },
  );
});
