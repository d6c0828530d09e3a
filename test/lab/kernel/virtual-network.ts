import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { runLabCommand } from '../support/lab.ts';
import {
  INSTANCES,
  INTERNET_CALLERS,
  INTERNET_CALLERS_IPV6,
  isIpv6,
  PEERINGS,
  SSH_PORTS,
  SUBNETS,
  VPCS,
} from './layout.ts';

/*
 * The network has two namespaces. "hosts" owns every IP address and sends each one's packets through its own link,
 * even when the destination is local. "fabric" simulates AWS and the internet as a set of nodes. A node is a veth pair
 * with both ends in the fabric, so a packet sent to it re-enters the stack and meets that node's filter and routes.
 */

const LINKS = [
  { name: 'outside', addresses: [...INTERNET_CALLERS, ...INTERNET_CALLERS_IPV6] },
  ...INSTANCES.map(({ id, address, address6 }) => ({ name: id, addresses: [address, address6] })),
];
const INTERNAL_NODES = [
  'internet',
  ...INSTANCES.map(({ id }) => `to${id}`),
  ...SUBNETS.flatMap(({ name }) => ['in', 'out', 'totgw', 'tgw', 'fromtgw'].map((kind) => `${kind}-${name}`)),
  ...VPCS.flatMap(({ name }) => ['vpc', 'igw', 'eigw', 'edge', 'tonat', 'nat'].map((kind) => `${kind}-${name}`)),
  ...PEERINGS.flatMap(({ id, sides }) => sides.map(({ name }) => `${id}-${name}`)),
];
export const NODES = [...LINKS.map(({ name }) => name), ...INTERNAL_NODES];

export const getRoutingTableId = (node: string) => 1000 + NODES.indexOf(node);
export const getInputInterface = (node: string) => (INTERNAL_NODES.includes(node) ? `${node}_` : node);

/** All interfaces share one MAC address, so no packet waits for ARP or neighbor discovery. */
const MAC = 'address 02:00:00:00:00:01';
const SYSCTL_SETTINGS = ['all', 'default'].flatMap((scope) => [
  `ipv4/conf/${scope}/rp_filter=0`,
  `ipv4/conf/${scope}/accept_local=1`,
  `ipv6/conf/${scope}/accept_dad=0`,
  `ipv6/conf/${scope}/addr_gen_mode=1`,
]);

export const BASE_CHAINS = {
  rewrite: 'filter hook prerouting priority -310',
  track: 'filter hook prerouting priority raw',
  pass: 'filter hook forward priority filter',
  leave: 'nat hook postrouting priority srcnat',
  // The fabric sends no ICMP errors, because a VPC sends none for the packets that it drops.
  silence: 'filter hook output priority filter',
};

export interface LabConnection {
  from: string;
  fromPort: number;
  to: string;
  port: number;
  /** The IP address of the instance that is expected to respond. */
  listener: string;
}

export interface KernelRules {
  chains: Record<string, string[]>;
  routes: Set<string>;
}

const runIpBatch = (namespace: string, lines: string[], family: string[] = []) =>
  runLabCommand('ip', [...family, '-netns', namespace, '-batch', '-'], { stdin: `${lines.join('\n')}\n` });

async function addNamespace(name: string, settings: string[]) {
  await runLabCommand('ip', ['netns', 'add', name]);
  const script = [...SYSCTL_SETTINGS, ...settings].map((setting) =>
    setting.replace(/(.*)=(.*)/, 'echo $2 >/proc/sys/net/$1'),
  );
  await runLabCommand('ip', ['netns', 'exec', name, 'sh', '-ec', script.join('\n')]);
}

async function createTopology(fabric: string, hosts: string) {
  await addNamespace(fabric, ['ipv4/ip_forward=1', 'ipv6/conf/all/forwarding=1']);
  // With SYN cookies, a listener keeps no half-open connection that could affect a later case.
  await addNamespace(hosts, ['ipv4/tcp_syncookies=2']);
  await runIpBatch(fabric, [
    ...LINKS.map(({ name }) => `link add name ${name} ${MAC} type veth peer name ${name} ${MAC} netns ${hosts}`),
    ...INTERNAL_NODES.map(
      (name) => `link add name ${name} ${MAC} type veth peer name ${getInputInterface(name)} ${MAC}`,
    ),
    ...[...NODES, ...INTERNAL_NODES.map(getInputInterface), 'lo'].map((name) => `link set dev ${name} arp off up`),
  ]);
  await runIpBatch(hosts, [
    'link set lo up',
    ...LINKS.flatMap(({ name, addresses }) => [
      `link set dev ${name} arp off up`,
      ...addresses.map((address) => `address add ${address} dev ${name}`),
      ...['0.0.0.0/0', '::/0'].map(
        (defaultCidr) => `route add ${defaultCidr} dev ${name} table ${getRoutingTableId(name)}`,
      ),
    ]),
  ]);
  const chains = [
    ...NODES.map((name) => `add chain inet aws ${name}`),
    ...Object.entries(BASE_CHAINS).map(([name, type]) => `add chain inet aws ${name} { type ${type}; }`),
  ];
  await runLabCommand('ip', ['netns', 'exec', fabric, 'nft', ['add table inet aws', ...chains].join(';')]);
  for (const family of ['-4', '-6']) {
    const lookups = NODES.map(
      (name) => `rule add pref 10 iif ${getInputInterface(name)} lookup ${getRoutingTableId(name)}`,
    );
    await runIpBatch(fabric, lookups, [family]);
    const sourceRules = LINKS.flatMap(({ name, addresses }) =>
      addresses
        .filter((address) => isIpv6(address) === (family === '-6'))
        .map((address) => `rule add pref 10 iif lo from ${address} lookup ${getRoutingTableId(name)}`),
    );
    await runIpBatch(hosts, [...sourceRules, 'rule add pref 20 lookup local', 'rule del pref 0'], [family]);
  }
}

export async function startVirtualNetwork(name: string) {
  const [fabric, hosts] = [`${name}-fabric`, `${name}-hosts`];
  await createTopology(fabric, hosts);
  const script = fileURLToPath(new URL('agent.mjs', import.meta.url));
  const agent = spawn('ip', ['netns', 'exec', hosts, process.execPath, script, ...SSH_PORTS.map(String)], {
    stdio: ['ignore', 'inherit', 'inherit', 'ipc'],
  });
  agent.on('exit', (status) => status && agent.emit('error', new Error(`The agent exited with ${status}.`)));
  await once(agent, 'message');

  let loadedRoutes = new Set<string>();
  let loadedChains: KernelRules['chains'] = {};
  let buildCount = 0;
  const file = join(tmpdir(), `${name}.nft`);
  return {
    /**
     * Loads the result of `buildRules`. Its `buildNumber` is unique, so that each build can use new conntrack zones.
     */
    async load(buildRules: (buildNumber: number) => KernelRules) {
      const { chains, routes } = buildRules(buildCount++);
      const chainCommands = Object.entries(chains)
        .filter(([chain, rules]) => rules.join() !== loadedChains[chain]?.join())
        .flatMap(([chain, rules]) => [
          `flush chain inet aws ${chain}`,
          ...rules.map((rule) => `add rule inet aws ${chain} ${rule}`),
        ]);
      loadedChains = chains;
      const routeCommands = [
        ...[...loadedRoutes].filter((route) => !routes.has(route)).map((route) => `route del ${route}`),
        ...[...routes].filter((route) => !loadedRoutes.has(route)).map((route) => `route add ${route}`),
      ];
      loadedRoutes = routes;
      writeFileSync(file, `${chainCommands.join('\n')}\n`);
      await Promise.all([
        routeCommands.length > 0 && runIpBatch(fabric, routeCommands),
        runLabCommand('nsenter', [`--net=/run/netns/${fabric}`, 'nft', '-f', file]),
      ]);
    },
    async connect(connections: LabConnection[], timeoutMs: number): Promise<boolean[]> {
      agent.send({ requests: connections, connectTimeoutMs: timeoutMs });
      return (await once(agent, 'message'))[0];
    },
    async stop() {
      agent.disconnect();
      for (const namespace of [fabric, hosts]) await runLabCommand('ip', ['netns', 'delete', namespace]);
    },
  };
}
export type VirtualNetwork = Awaited<ReturnType<typeof startVirtualNetwork>>;
