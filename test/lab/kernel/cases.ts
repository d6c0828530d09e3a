import type { LabAccount } from './account.ts';
import { INSTANCES, INTERNET_CALLERS, INTERNET_CALLERS_IPV6 } from './layout.ts';
import type { SeededRandom } from './random.ts';
import { BOUNDARY_PORTS } from './random-rules.ts';
import type { LabConnection } from './virtual-network.ts';

type Instance = (typeof INSTANCES)[number];

export interface ConnectionCase {
  /** An address on the internet, or an instance. */
  source: string | Instance;
  fromPort: number;
  target: Instance;
  kind: 'public' | 'private' | 'ipv6';
  port: number;
}

const LINUX_EPHEMERAL_PORTS = [32768, 60999] as const;
/** A home or office NAT may pick any of these. */
const NAT_EPHEMERAL_PORTS = [1024, 65535] as const;

function generateCase(random: SeededRandom): ConnectionCase {
  const target = random.pick(INSTANCES);
  const otherInstances = INSTANCES.filter((instance) => instance !== target);
  const sameVpcInstances = otherInstances.filter(({ subnet }) => subnet.vpc === target.subnet.vpc);
  const isFromInternet = random.pickBoolean(0.3);
  const kind = random.pick<ConnectionCase['kind']>(
    isFromInternet ? ['public', 'public', 'ipv6'] : ['private', 'private', 'public', 'ipv6'],
  );
  const source = isFromInternet
    ? random.pick(kind === 'ipv6' ? INTERNET_CALLERS_IPV6 : INTERNET_CALLERS)
    : random.pick(sameVpcInstances.length > 0 && random.pickBoolean(0.3) ? sameVpcInstances : otherInstances);
  const [minPort, maxPort] = isFromInternet ? NAT_EPHEMERAL_PORTS : LINUX_EPHEMERAL_PORTS;
  const port = random.pickBoolean(0.5)
    ? random.pick(BOUNDARY_PORTS) + random.pickInteger(-2, 2)
    : random.pickInteger(minPort, maxPort);
  const fromPort = Math.max(minPort, Math.min(maxPort, port === 2222 ? 2223 : port));
  return { source, fromPort, target, kind, port: random.pickBoolean(0.85) ? 22 : 2222 };
}

/** Generates `count` cases. They run concurrently, so each has a unique target and source port, even behind one NAT. */
export function generateCases(random: SeededRandom, count: number) {
  const cases = new Map<string, ConnectionCase>();
  while (cases.size < count) {
    const testCase = generateCase(random);
    cases.set(`${testCase.target.id} ${testCase.fromPort}`, testCase);
  }
  return [...cases.values()];
}

/** Builds the connection for a case. Returns undefined if the case needs a public IP and the target has none. */
export function buildConnection(
  account: LabAccount,
  { source, fromPort, target, kind, port }: ConnectionCase,
): LabConnection | undefined {
  const getLocalAddress = (instance: Instance) => (kind === 'ipv6' ? instance.address6 : instance.address);
  const [networkInterface] = account.Instances.find(({ InstanceId }) => InstanceId === target.id)!.NetworkInterfaces!;
  const to = kind === 'public' ? networkInterface!.Association?.PublicIp : getLocalAddress(target);
  if (!to) return undefined;
  return {
    from: typeof source === 'string' ? source : getLocalAddress(source),
    fromPort,
    to,
    port,
    listener: getLocalAddress(target),
  };
}

export function describeCasePath(account: LabAccount, { source, target, kind }: ConnectionCase) {
  if (typeof source === 'string') return `internet, ${kind}`;
  if (kind === 'public') {
    return `instance ${buildConnection(account, { source, target: source, kind, fromPort: 0, port: 0 }) ? 'with' : 'without'} a public IP, public`;
  }
  if (source.subnet === target.subnet) return `same subnet, ${kind}`;
  if (source.subnet.vpc === target.subnet.vpc) return `same VPC, ${kind}`;
  return `${account.TransitGateways.length > 0 ? 'transit gateway' : 'peering'}, ${kind}`;
}

export const describeCase = ({ source, fromPort, target, kind, port }: ConnectionCase) =>
  `${typeof source === 'string' ? source : `${source.id} (${source.subnet.name})`} port ${fromPort} to ${target.id} (${target.subnet.name}) ${kind} port ${port}`;
