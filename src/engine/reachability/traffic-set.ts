import type { AddressSet } from '../../model/address.ts';
import type { PortSet } from '../../model/ports.ts';
import { intersectRanges, subtractRanges, unionRanges } from '../../model/ranges.ts';

/** The Cartesian product of a set of peer addresses and a set of ports. */
export interface TrafficBox {
  addresses: AddressSet;
  ports: PortSet;
}

export type TrafficSet = readonly TrafficBox[];

/** The addresses between two adjacent range boundaries. Each box contains either all of them or none. */
interface AddressInterval {
  from: bigint;
  to: bigint;
  /** The ports that no box has claimed yet. */
  ports: PortSet;
  /** The later interval to skip to once `ports` is empty. */
  skipTo: AddressInterval | undefined;
}

/** Splits the address space at the boundaries of `boxes`. The intervals are sorted and have no ports yet. */
function splitIntervals(boxes: TrafficBox[]): AddressInterval[] {
  const boundaries: bigint[] = [];
  for (const { addresses } of boxes) for (const { from, to } of addresses) boundaries.push(from, to + 1n);
  const intervals: AddressInterval[] = [];
  for (const from of boundaries.sort((left, right) => (left < right ? -1 : 1))) {
    const last = intervals.at(-1);
    if (last?.from === from) continue;
    const interval = { from, to: from, ports: [], skipTo: undefined };
    if (last) [last.to, last.skipTo] = [from - 1n, interval];
    intervals.push(interval);
  }
  return intervals;
}

/** Uses binary search, since `Map` hashes only the lowest 64 bits of a bigint, which are equal for all IPv6 subnets. */
function findInterval(intervals: AddressInterval[], from: bigint): AddressInterval | undefined {
  let [low, high] = [0, intervals.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if ((intervals[middle]?.from ?? from) < from) low = middle + 1;
    else high = middle;
  }
  return intervals[low];
}

function findUnclaimedInterval(start: AddressInterval | undefined): AddressInterval | undefined {
  let interval = start;
  while (interval?.ports.length === 0) {
    const next: AddressInterval | undefined = interval.skipTo;
    // Path halving keeps wide boxes from repeatedly traversing the same exhausted intervals.
    if (next?.ports.length === 0) interval.skipTo = next.skipTo;
    interval = interval.skipTo;
  }
  return interval;
}

/**
 * Partitions `traffic` among `boxes` by first match, and returns the unmatched remainder. Each box must be a subset of
 * `traffic`.
 */
export function partitionTraffic(
  traffic: TrafficBox,
  boxes: readonly TrafficBox[],
): { partitions: TrafficSet[]; remainder: TrafficSet } {
  const intervals = splitIntervals([traffic, ...boxes]);
  for (const { from, to } of traffic.addresses) {
    for (let interval = findInterval(intervals, from); interval && interval.from <= to; interval = interval.skipTo)
      interval.ports = traffic.ports;
  }

  const claimTraffic = ({ addresses, ports: requestedPorts }: TrafficBox): TrafficSet => {
    const partition: TrafficBox[] = [];
    for (const range of addresses) {
      let interval = findUnclaimedInterval(findInterval(intervals, range.from));
      for (; interval && interval.from <= range.to; interval = findUnclaimedInterval(interval.skipTo)) {
        const ports = intersectRanges(interval.ports, requestedPorts);
        if (ports.length === 0) continue;
        partition.push({ addresses: [{ from: interval.from, to: interval.to }], ports });
        interval.ports = subtractRanges(interval.ports, ports);
      }
    }
    return partition;
  };
  return { partitions: boxes.map(claimTraffic), remainder: claimTraffic(traffic) };
}

export function collectTrafficAddresses(trafficSet: TrafficSet): AddressSet {
  return unionRanges(trafficSet.flatMap(({ addresses }) => addresses));
}

export function collectTrafficPorts(trafficSet: TrafficSet): PortSet {
  return unionRanges(trafficSet.flatMap(({ ports }) => ports));
}
