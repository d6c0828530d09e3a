import { once } from 'node:events';
import { connect } from 'node:net';
import { setTimeout } from 'node:timers/promises';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { APT_CASES, FIREWALL_CASES, NFT_CASES } from '../support/firewall-cases.ts';
import { type LabHost, startHost } from './support/host.ts';
import { createKey, type LabKey, runLabCommand, runOpenSsh } from './support/lab.ts';

// test/unit/rules/user-data/firewall.test.ts runs the same cases against sshwhy.

const FIREWALL_TOOLS_DIRECTORY = '/run/firewalls';
/** Overlays ufw and iptables on /usr in the host's mount namespace. */
const INSTALL_SCRIPT = `
  mkdir -p /run/more/sbin /run/more/lib
  cp -a ${FIREWALL_TOOLS_DIRECTORY}/lib/ufw /run/more/lib
  for name in ip{,6}tables{,-restore,-save}; do ln -s xtables-nft-multi /run/more/sbin/$name; done
  mount -t overlay -o lowerdir=/run/more:${FIREWALL_TOOLS_DIRECTORY}/usr:/usr firewalls /usr
  cp -a ${FIREWALL_TOOLS_DIRECTORY}/etc/. /etc
  printf '[OpenSSH]\\ntitle=a\\ndescription=a\\nports=22/tcp\\n' >/etc/ufw/applications.d/openssh-server`;
const RESET_SCRIPT = `
  nft flush ruleset
  cp /usr/share/ufw/iptables/*.rules /usr/share/ufw/ufw.conf /etc/ufw
  sed 's/^IPV6=.*/IPV6=no/; s/^IPT_SYSCTL=.*//' ${FIREWALL_TOOLS_DIRECTORY}/etc/default/ufw >/etc/default/ufw`;
/** Configures apt with a fake package index and a stub dpkg, so that it cannot install anything. */
const APT_SETUP_SCRIPT = `
  mkdir -p /run/apt/{repository,etc/apt/{apt.conf,preferences}.d,var/{lib/apt/lists,cache/apt/archives}/partial,var/log/apt}
  cd /run/apt
  package() { printf 'Package: %s\\nVersion: %s\\nArchitecture: all\\nDescription: a\\n%b\\n\\n' "$@"; }
  file='Filename: absent.deb\\nSize: 1'
  { package nginx 1 "Depends: common\\n$file"; package common 1 "$file"; package old 2 "$file"; } >repository/Packages
  for name in old unused; do package $name 1 'Status: install ok installed'; done >status
  printf 'Package: unused\\nAuto-Installed: 1\\n' >var/lib/apt/extended_states
  echo 'deb [trusted=yes] file:/run/apt/repository ./' >etc/apt/sources.list
  echo 'Dir "/run/apt"; Dir::State::status "/run/apt/status"; Dir::Bin::dpkg "/bin/true"; APT::Sandbox::User "root";' >config
  APT_CONFIG=/run/apt/config apt-get update`;
/** On a local link, a connection either succeeds immediately or is blocked. */
const CONNECT_TIMEOUT_MS = 1000;

let host: LabHost;
let key: LabKey;

beforeAll(async () => {
  key = await createKey();
  host = await startHost({ address: '192.0.2.20', users: { root: [key] } });
  await runLabCommand('cp', [
    '-a',
    process.env.SSHWHY_LAB_FIREWALLS!,
    `/proc/${host.pid}/root${FIREWALL_TOOLS_DIRECTORY}`,
  ]);
  await host.exec(INSTALL_SCRIPT);
}, 60_000);

afterAll(() => host.close());

async function isSshPortBlocked() {
  const socket = connect(22, host.address!);
  const connectionFailed = once(socket, 'connect').then(
    () => false,
    () => true,
  );
  return Promise.race([connectionFailed, setTimeout(CONNECT_TIMEOUT_MS, true)]).finally(() => socket.destroy());
}

test.each([...FIREWALL_CASES, ...NFT_CASES])(
  '%s closes the port: %s',
  { timeout: 60_000 },
  async (commands, expectedBlocked) => {
    await host.exec(`${RESET_SCRIPT}\nset +e\n${commands}\ntrue`);
    expect(await isSshPortBlocked()).toBe(expectedBlocked);
  },
);

test.each([
  { command: 'ufw enable', promptsOverSsh: true, promptsAtBoot: false },
  { command: 'ufw --force enable', promptsOverSsh: false, promptsAtBoot: false },
  { command: 'ufw reset', promptsOverSsh: true, promptsAtBoot: true },
])(
  '$command prompts over SSH: $promptsOverSsh, at boot: $promptsAtBoot',
  { timeout: 60_000 },
  async ({ command, promptsOverSsh, promptsAtBoot }) => {
    const hasPrompt = (output: string) => /Proceed\s+with\s+operation/.test(output);
    await host.exec(`${RESET_SCRIPT}\nufw allow 22`);
    expect(hasPrompt((await runOpenSsh(`root@${host.address}`, key, command)).stdout)).toBe(promptsOverSsh);
    expect(hasPrompt(await host.exec(command))).toBe(promptsAtBoot);
  },
);

describe('apt', () => {
  beforeAll(() => host.exec(APT_SETUP_SCRIPT), 60_000);

  test.each(APT_CASES)('%s prompts for confirmation: %s', { timeout: 60_000 }, async (command, expectedPrompt) => {
    const output = await host.exec(`export APT_CONFIG=/run/apt/config LC_ALL=C; ${command} 2>&1 || true`);
    expect(output).not.toMatch(/Unable to locate|not understood/);
    // Without input, apt aborts right after the prompt. With --assume-no, it prints "N" before "Abort."
    expect(output.includes('[Y/n] Abort.'), output).toBe(expectedPrompt);
  });
});
