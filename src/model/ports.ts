import type { RangeSet } from './ranges.ts';

export type PortSet = RangeSet<number>;

export const ALL_PORTS: PortSet = [{ from: 0, to: 65535 }];
/** Every possible client port. A NAT device can choose any of them, regardless of the client's own range. */
export const EPHEMERAL_PORTS: PortSet = [{ from: 1024, to: 65535 }];

/** Checks whether `port` is a valid destination port, which excludes 0. */
export function isValidPort(port: number): boolean {
  return Number.isInteger(port) && port >= 1 && port <= 65535;
}

export function formatPorts(ports: PortSet): string {
  return ports.map(({ from, to }) => (from === to ? `${from}` : `${from}-${to}`)).join(', ');
}
