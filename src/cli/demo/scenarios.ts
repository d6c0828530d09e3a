import { CONNECT_ENDPOINT, createAclEntry, createTcpPermission, type DemoAccountOptions } from './account.ts';
import { BASTION_IDS } from './bastion.ts';
import { EMERGENCY_CONSOLE, INVALID_YAML_CONSOLE, PANIC_CONSOLE } from './consoles.ts';
import type { DemoKey } from './keys.ts';
import type { ScenarioName } from './scenario-names.ts';
import { RUNNER_CIDR } from './two-vpcs.ts';

/**
 * How a scenario differs from a healthy instance. It defines only the environment; the real checks produce the verdict.
 */
export interface DemoScenario {
  /** Returns the account overrides. `port` is the port of the instance's sshd in this run. */
  buildAccountOptions?: (port: number, key: DemoKey) => DemoAccountOptions;
  /**
   * The host's behavior. Default: an sshd that accepts the AMI's default user with the key pair's key, and is
   * reachable whenever the account's rules and routes allow it.
   */
  host?: 'drops-packets' | 'booting';
  /** Replaces the host's port, for a scenario with no address to connect to. */
  port?: number;
  /** The connection comes from an instance in a peered VPC. */
  isFromPeerVpc?: boolean;
  /** The instance is reachable only through a second, public instance. */
  hasBastion?: boolean;
  user?: string;
  /** Whether the caller's key differs from the instance's key pair. */
  hasWrongKey?: boolean;
}

const HTTPS_PORT = 443;
const JUST_LAUNCHED_MS = 25_000;

function buildBlockingSecurityGroup(port: number): DemoAccountOptions {
  return {
    ingress: [
      createTcpPermission(port, '203.0.113.8/29', 'office'),
      createTcpPermission(HTTPS_PORT, '0.0.0.0/0', 'web'),
    ],
  };
}

function buildAclWithoutReturnRule(port: number): DemoAccountOptions {
  return {
    aclEntries: [
      createAclEntry('in', 100, 'allow', [port, port]),
      createAclEntry('out', 100, 'allow', [HTTPS_PORT, HTTPS_PORT]),
    ],
  };
}

function buildPrivateInstance(port: number): DemoAccountOptions {
  const ingress = [createTcpPermission(port, '10.0.0.0/16', 'the VPC')];
  return { publicIp: null, ingress, connectEndpoints: [CONNECT_ENDPOINT] };
}

/** Builds user data that is invalid YAML: `shell` is indented one space too few. */
function buildInvalidUserData(_port: number, { publicKey }: DemoKey): DemoAccountOptions {
  const userData = `#cloud-config
users:
  - default
  - name: deploy
   shell: /bin/bash
    ssh_authorized_keys:
      - ${publicKey}
`;
  return { userData, consoleOutput: INVALID_YAML_CONSOLE };
}

export const DEMO_SCENARIOS: Record<ScenarioName, DemoScenario> = {
  group: { buildAccountOptions: buildBlockingSecurityGroup },
  acl: { buildAccountOptions: buildAclWithoutReturnRule },
  route: { buildAccountOptions: () => ({ routes: [] }) },
  'public-access': { buildAccountOptions: () => ({ publicAccessBlock: 'block-ingress' }), host: 'drops-packets' },
  private: { buildAccountOptions: buildPrivateInstance, port: 22 },
  bastion: {
    buildAccountOptions: (port) => ({
      publicIp: null,
      ingress: [
        { IpProtocol: 'tcp', FromPort: port, ToPort: port, UserIdGroupPairs: [{ GroupId: BASTION_IDS.securityGroup }] },
      ],
    }),
    hasBastion: true,
  },
  peering: {
    buildAccountOptions: (port) => ({
      publicIp: null,
      ingress: [createTcpPermission(port, RUNNER_CIDR, 'ci')],
      routes: [],
    }),
    isFromPeerVpc: true,
    port: 22,
  },
  stopped: { buildAccountOptions: () => ({ state: 'stopped', publicIp: null }), host: 'drops-packets' },
  'emergency-mode': { buildAccountOptions: () => ({ consoleOutput: EMERGENCY_CONSOLE }), host: 'drops-packets' },
  'kernel-panic': { buildAccountOptions: () => ({ consoleOutput: PANIC_CONSOLE }), host: 'drops-packets' },
  'wrong-user': { user: 'ec2-user' },
  'wrong-key': { hasWrongKey: true },
  'user-data': { buildAccountOptions: buildInvalidUserData, user: 'deploy' },
  booting: { buildAccountOptions: () => ({ uptimeMs: JUST_LAUNCHED_MS }), host: 'booting' },
  everything: {
    buildAccountOptions: (port) => ({
      ...buildBlockingSecurityGroup(port),
      ...buildAclWithoutReturnRule(port),
      routes: [],
    }),
    hasWrongKey: true,
  },
  healthy: {},
};
