import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, type TestContext, test } from 'vitest';
import type { Report } from '../../src/model/report.ts';
import { createScratchDirectory, runSshwhy } from '../support/cli.ts';
import { NOLOGIN_SCRIPT } from './support/faults.ts';
import { type HostOptions, type LabHost, startHost } from './support/host.ts';
import { createKey, type LabKey, runLabCommand, tryLabCommand } from './support/lab.ts';

const [key, otherKey, pkcs8Key, encryptedKey] = await Promise.all([
  createKey(),
  createKey(),
  createKey('-t', 'ecdsa', '-m', 'PKCS8'),
  createKey('-N', 'a passphrase'),
]);
/** More keys than sshd's default MaxAuthTries of 6. */
const agentKeys = await Promise.all(Array.from({ length: 8 }, () => createKey()));

interface Scenario {
  /** The real clients that can log in. */
  workingClients: ('openssh' | 'terraform')[];
  user?: string;
  /** The key that is passed to the clients. With `null`, they have only the agent's keys. */
  identity?: LabKey | null;
  authorizedKey?: LabKey;
  agent?: true;
  host?: HostOptions;
  bastion?: HostOptions;
}

const BOTH_CLIENTS: Scenario['workingClients'] = ['openssh', 'terraform'];
const REJECT_ROOT_OPTION = `command="echo 'Please login as the user \\"ubuntu\\" rather than the user \\"root\\".';echo;exit 142"`;
const REMOVE_SCP_SCRIPT = `mkdir /run/bin /run/bin-work
  mount -t overlay -o lowerdir=/usr/bin,upperdir=/run/bin,workdir=/run/bin-work host /usr/bin
  rm /usr/bin/scp`;

const SCENARIOS: Record<string, Scenario> = {
  healthy: { workingClients: BOTH_CLIENTS },
  wrong_user: { workingClients: [], user: 'admin' },
  wrong_key: { workingClients: [], identity: otherKey },
  root_login_rejected: {
    workingClients: [],
    user: 'root',
    host: { users: { root: [{ ...key, publicKey: `${REJECT_ROOT_OPTION} ${key.publicKey}` }] } },
  },
  agent_only: { workingClients: BOTH_CLIENTS, identity: null, authorizedKey: agentKeys[0], agent: true },
  agent_behind_another_key: { workingClients: ['openssh'], authorizedKey: agentKeys[0], agent: true },
  too_many_agent_keys: { workingClients: [], identity: null, authorizedKey: agentKeys.at(-1), agent: true },
  pkcs8: { workingClients: BOTH_CLIENTS, identity: pkcs8Key, authorizedKey: pkcs8Key },
  encrypted_key: { workingClients: [], identity: encryptedKey, authorizedKey: encryptedKey },
  kex_unsupported_by_go: {
    workingClients: ['openssh'],
    host: { sshdConfig: ['KexAlgorithms diffie-hellman-group16-sha512'] },
  },
  kex_that_only_openssh_has: {
    workingClients: ['openssh'],
    host: { sshdConfig: ['KexAlgorithms sntrup761x25519-sha512@openssh.com'] },
  },
  noexec_tmp: { workingClients: ['openssh'], host: { setup: 'mount -o remount,noexec /tmp' } },
  no_scp: { workingClients: ['openssh'], host: { setup: REMOVE_SCP_SCRIPT } },
  printing_profile: { workingClients: ['openssh'], host: { setup: 'echo "echo Welcome" >/home/ubuntu/.bashrc' } },
  no_pty: { workingClients: ['openssh'], host: { sshdConfig: ['PermitTTY no'] } },
  nologin: { workingClients: [], host: { setup: NOLOGIN_SCRIPT } },
  expired_password: { workingClients: [], host: { setup: "sed -i '/^ubuntu:/s/:20000:/:0:/' /etc/shadow" } },
  bastion: { workingClients: BOTH_CLIENTS, bastion: {} },
  forwarding_forbidden: { workingClients: [], bastion: { sshdConfig: ['AllowTcpForwarding no'] } },
};

const directory = createScratchDirectory();
const config = join(directory, 'ssh_config');
const agentEnv = { SSH_AUTH_SOCK: join(directory, 'agent') };
const agent = spawn('ssh-agent', ['-D', '-a', agentEnv.SSH_AUTH_SOCK]);
const agentStarted = once(agent.stdout, 'data');
const hosts: LabHost[] = [];

const scenarios = Object.entries(SCENARIOS).map(([name, scenario], index) => ({
  name,
  user: 'ubuntu',
  identity: key,
  authorizedKey: key,
  ...scenario,
  address: `198.51.100.${index + 10}`,
  jump: scenario.bastion && `192.0.2.${index + 10}`,
}));
type ResolvedScenario = (typeof scenarios)[number];

async function startScenarioHosts({ address, jump, authorizedKey, host, bastion }: ResolvedScenario) {
  const users = { ubuntu: [authorizedKey] };
  const jumpHost = jump ? await startHost({ address: jump, users, ...bastion }) : undefined;
  hosts.push(await startHost({ address, users, jumpHost, ...host }), ...(jumpHost ? [jumpHost] : []));
}

function buildResource({ name, address, jump, user, identity, agent }: ResolvedScenario) {
  return `resource "terraform_data" "${name}" {
  connection {
    host    = "${address}"
    user    = "${user}"
    agent   = ${agent ?? false}
    timeout = "15s"
    ${identity ? `private_key = file("${identity.path}")` : ''}
    ${jump ? `bastion_host = "${jump}"` : ''}
  }
  provisioner "remote-exec" {
    inline = ["true"]
  }
}\n`;
}

/** Applies one resource per scenario and returns Terraform's JSON events. The resources are independent. */
async function applyScenarios() {
  writeFileSync(join(directory, 'main.tf'), scenarios.map(buildResource).join('\n'));
  const args = ['apply', '-auto-approve', '-json', `-parallelism=${scenarios.length}`];
  const { stdout } = await tryLabCommand('terraform', args, {
    cwd: directory,
    env: { ...agentEnv, CHECKPOINT_DISABLE: '1' },
  });
  return stdout
    .trim()
    .split('\n')
    .map((line) => JSON.parse(line));
}

let applyEvents: ReturnType<typeof applyScenarios>;

beforeAll(async () => {
  await agentStarted;
  await runLabCommand(
    'ssh-add',
    agentKeys.map(({ path }) => path),
    { env: agentEnv },
  );
  const settings = ['BatchMode yes', 'StrictHostKeyChecking no', 'UserKnownHostsFile /dev/null'];
  // An explicit IdentityFile stops ssh from loading the default keys of the local user.
  const keys = [`IdentityFile ${directory}/absent`, 'Host 192.0.2.*', `IdentityFile ${key.path}`];
  writeFileSync(config, [...settings, ...keys].join('\n'));
  await Promise.all(scenarios.map(startScenarioHosts));
  applyEvents = applyScenarios();
}, 120_000);

afterAll(async () => {
  agent.kill();
  await applyEvents;
  for (const host of hosts) await host.close();
});

const getAgentEnv = ({ agent }: ResolvedScenario) => (agent ? agentEnv : {});

function buildSshArguments({ address, jump, user, identity }: ResolvedScenario) {
  return [...(identity ? ['-i', identity.path] : []), ...(jump ? ['-J', `${user}@${jump}`] : []), `${user}@${address}`];
}

async function expectVerdict({ expect }: TestContext, scenario: ResolvedScenario, expected: string, flags: string[]) {
  const { stdout } = await runSshwhy([...flags, '--json', '--timeout', '30s', ...buildSshArguments(scenario)], {
    env: getAgentEnv(scenario),
  });
  const { verdict, findings }: Report = JSON.parse(stdout);
  const reasons = findings?.map(({ severity, code, message }) => `${severity} ${code}: ${message}`).join('\n');
  expect(verdict, reasons ?? stdout).toBe(expected);
}

describe.concurrent('--client openssh agrees with ssh', () => {
  test.for(scenarios)('$name', async (scenario, context) => {
    const { status, stderr } = await tryLabCommand('ssh', ['-F', config, ...buildSshArguments(scenario), 'true'], {
      env: getAgentEnv(scenario),
    });
    context.expect(status === 0, stderr).toBe(scenario.workingClients.includes('openssh'));
    // In an interactive session, ssh would prompt for the passphrase and log in.
    const failure = scenario.identity === encryptedKey ? 'unknown' : 'fail';
    await expectVerdict(context, scenario, status === 0 ? 'ok' : failure, ['-F', config]);
  });
});

describe.concurrent('--client terraform agrees with terraform apply', () => {
  test.for(scenarios)('$name', async (scenario, context) => {
    const address = `terraform_data.${scenario.name}`;
    const events = await applyEvents;
    const lastEvent = events.findLast(({ type, hook }) => type.startsWith('apply_') && hook.resource.addr === address);
    const errorDetail = events.find(({ diagnostic }) => diagnostic?.address === address)?.diagnostic.detail;
    const works = scenario.workingClients.includes('terraform');
    context.expect(lastEvent?.type, errorDetail).toBe(works ? 'apply_complete' : 'apply_errored');
    await expectVerdict(context, scenario, works ? 'ok' : 'fail', ['--client', 'terraform']);
  });
});
