import { createSocket } from 'node:dgram';
import { once } from 'node:events';
import { existsSync } from 'node:fs';
import { isIP } from 'node:net';
import { endianness, networkInterfaces } from 'node:os';
import { containsCidr, toAddressSet, toCidrs } from '../../../model/address.ts';
import type { LocalRoute } from '../../../model/probe.ts';
import { tryReadTextFile } from '../../../util/read-file.ts';

const INTERFACE_KINDS: [LocalRoute['kind'], RegExp][] = [
  [
    'bridge',
    /^(docker(\d+|_gwbridge)|br-[0-9a-f]{12}|(podman|cni-podman|cni|virbr|lxcbr|lxdbr|incusbr|mpqemubr|vboxnet|vmnet)\d+|bridge1\d\d|vEthernet \((WSL|Default Switch).*)$/,
  ],
  ['vpn', /^(u?tun|tap|wg|ppp|ipsec|tailscale|cscotun|gpd|zt|nordlynx|CloudflareWARP)|vpn|wireguard/i],
];
/** Any port works: connecting a UDP socket selects a route and sends nothing. */
const DISCARD_PORT = 9;
const ROUTE_HAS_GATEWAY = 0x2;

type KernelRoute = Omit<LocalRoute, 'address' | 'kind'>;

/** Finds the local source address for packets to `address`. Sends no packet. */
export async function findSourceAddress(address: string): Promise<string | undefined> {
  const socket = createSocket(isIP(address) === 6 ? 'udp6' : 'udp4');
  try {
    socket.connect(DISCARD_PORT, address);
    await once(socket, 'connect');
    return socket.address().address;
  } catch {
    return undefined;
  } finally {
    socket.close();
  }
}

function parseHexAddress(hex: string): string {
  const bytes = Buffer.from(hex, 'hex');
  return (endianness() === 'LE' ? bytes.reverse() : bytes).join('.');
}

/** Lists the routes in `table` (/proc/net/route) that match `address`, in the kernel's order of preference. */
export function listMatchingRoutes(table: string, address: string): KernelRoute[] {
  const rows = table.split('\n').map((row) => row.trim().split(/\s+/));
  return rows
    .flatMap(([device = '', destination = '', , flags = '', , , metric, mask = '']) => {
      if (!/^[0-9A-F]{8}$/.test(mask)) return [];
      const length = Number.parseInt(mask, 16).toString(2).replaceAll('0', '').length;
      const isOnLink = (Number.parseInt(flags, 16) & ROUTE_HAS_GATEWAY) === 0;
      const route = { device, cidr: `${parseHexAddress(destination)}/${length}`, isOnLink };
      return containsCidr(route.cidr, address) ? [{ route, length, metric: Number(metric) }] : [];
    })
    .sort((left, right) => right.length - left.length || left.metric - right.metric)
    .map(({ route }) => route);
}

async function findRoute(address: string): Promise<KernelRoute | undefined> {
  const source = await findSourceAddress(address);
  if (source === undefined || containsCidr(source, address)) return undefined;
  const table = isIP(address) === 4 ? (tryReadTextFile('/proc/net/route') ?? '') : '';
  const routes = listMatchingRoutes(table, address);
  const sourceInterface = Object.entries(networkInterfaces())
    .flatMap(([device, addresses = []]) => addresses.map((interfaceAddress) => ({ ...interfaceAddress, device })))
    .find((interfaceAddress) => interfaceAddress.address === source);
  // Node omits an interface without a carrier, such as Docker's bridge while no container runs.
  if (!sourceInterface) return routes[0];
  // The source address takes precedence, since policy routing can override the main table.
  const tableRoute = routes.find(({ device }) => device === sourceInterface.device);
  if (tableRoute) return tableRoute;
  const subnet =
    sourceInterface.cidr && containsCidr(sourceInterface.cidr, address)
      ? toCidrs(toAddressSet(sourceInterface.cidr))[0]
      : undefined;
  return { device: sourceInterface.device, cidr: subnet, isOnLink: subnet !== undefined };
}

/** Finds the virtual bridge or VPN, if any, through which this machine routes `address`. Sends no packet. */
export async function findLocalRoute(address: string): Promise<LocalRoute | undefined> {
  const route = isIP(address) ? await findRoute(address) : undefined;
  if (!route) return undefined;
  const isTunnel = existsSync(`/sys/class/net/${route.device}/tun_flags`);
  const kind =
    INTERFACE_KINDS.find(([, namePattern]) => namePattern.test(route.device))?.[0] ?? (isTunnel ? 'vpn' : undefined);
  return kind && { address, kind, ...route };
}
