import type { LiveRequest } from '../../actions/diagnose/request.ts';
import { DEFAULT_TIMEOUT_MS } from '../../model/defaults.ts';
import {
  buildAccount,
  CALLER_IP,
  DEMO_IDS,
  type DemoAccount,
  IMAGE_USER,
  INSTANCE_NAME,
  KEY_NAME,
  PRIVATE_IP,
  REGION,
} from './account.ts';
import { addBastion, BASTION_NAME, BASTION_PRIVATE_IP } from './bastion.ts';
import { type Ec2Endpoint, type Ec2EndpointOptions, startEc2Endpoint } from './ec2-endpoint.ts';
import { type FilteredPort, startFilteredPort } from './filtered-port.ts';
import { createHomeDirectory, writeKnownHosts, writeSshConfig } from './home.ts';
import { type DemoKey, generateDemoKey } from './keys.ts';
import { isReachableFromCaller } from './reachability.ts';
import type { ScenarioName } from './scenario-names.ts';
import { DEMO_SCENARIOS, type DemoScenario } from './scenarios.ts';
import { type SshServer, startSshServer } from './ssh-server.ts';
import { addPeeredRunnerVpc, RUNNER_IDS } from './two-vpcs.ts';

export interface Demo {
  request: LiveRequest;
  endpoint: Ec2Endpoint;
  account: DemoAccount;
  homePath: string;
  /** The SSH port of the account's instances. */
  port: number;
  /** Adds the hosts' keys to the demo's known_hosts, so that `ssh` does not ask about them. */
  trustHostKeys(): void;
  close(): Promise<void>;
}

/** Starts the SSH servers of `scenario`. `publicPort` leads to the bastion if there is one, and else to the instance. */
async function startHosts(
  scenario: DemoScenario,
  key: DemoKey,
): Promise<{ publicPort: FilteredPort; servers: SshServer[] }> {
  const users = { [IMAGE_USER]: [key.publicKey] };
  const instance = await startSshServer({
    users,
    hostname: INSTANCE_NAME,
    nologinConnections: scenario.host === 'booting' ? Infinity : 0,
    reportedClientIp: scenario.hasBastion ? BASTION_PRIVATE_IP : CALLER_IP,
  });
  if (!scenario.hasBastion) return { publicPort: await startFilteredPort(instance.handleSocket), servers: [instance] };
  const bastion = await startSshServer({
    users,
    hostname: BASTION_NAME,
    reportedClientIp: CALLER_IP,
    resolveForward: (host, port) => (host === PRIVATE_IP && port === publicPort.port ? instance.port : undefined),
  });
  const publicPort: FilteredPort = await startFilteredPort(bastion.handleSocket);
  return { publicPort, servers: [bastion, instance] };
}

function buildScenarioAccount(scenario: DemoScenario, port: number, key: DemoKey): DemoAccount {
  const account = buildAccount({ port, key, ...scenario.buildAccountOptions?.(port, key) });
  if (scenario.hasBastion) return addBastion(account, port);
  return scenario.isFromPeerVpc ? addPeeredRunnerVpc(account) : account;
}

/**
 * Starts the account and hosts of scenario `name` on loopback. The returned request has its own environment, so the
 * user's AWS settings, keys, agent, proxy and journal are not used.
 */
export async function startDemo(name: ScenarioName, options: Omit<Ec2EndpointOptions, 'regions'> = {}): Promise<Demo> {
  const scenario = DEMO_SCENARIOS[name];
  const key = generateDemoKey(KEY_NAME);
  const home = createHomeDirectory(scenario.hasWrongKey ? generateDemoKey('laptop') : key);
  const { publicPort, servers } = await startHosts(scenario, key);
  const { port = publicPort.port } = scenario;
  // `-p` does not apply to a jump host, and port 22 on loopback is the user's own sshd.
  if (scenario.hasBastion) writeSshConfig(home.path, port);
  const account = buildScenarioAccount(scenario, port, key);
  const updateFilter = (): Promise<void> =>
    publicPort.setBlocked(
      scenario.host === 'drops-packets' || (!scenario.port && !isReachableFromCaller(account, port)),
    );
  await updateFilter();
  const endpoint = await startEc2Endpoint({
    ...options,
    regions: { [REGION]: account, 'us-east-1': {} },
    async afterCall(call) {
      await updateFilter();
      await options.afterCall?.(call);
    },
  });
  return {
    request: {
      target: DEMO_IDS.instance,
      user: scenario.user,
      source: scenario.isFromPeerVpc ? RUNNER_IDS.instance : undefined,
      identities: [],
      port,
      timeoutMs: DEFAULT_TIMEOUT_MS,
      probe: true,
      env: { ...endpoint.env, HOME: home.path },
    },
    endpoint,
    account,
    homePath: home.path,
    port,
    trustHostKeys: () =>
      writeKnownHosts(
        home.path,
        servers.map(({ hostKey }) => hostKey),
      ),
    close: async () => {
      await Promise.all([endpoint, publicPort, ...servers].map((listener) => listener.close()));
      home.remove();
    },
  };
}
