import { afterAll, beforeAll, expect, type TestContext, test } from 'vitest';
import type { Report } from '../../src/model/report.ts';
import { type LabInstance, startLabInstance } from './support/instance.ts';
import { CALLER, runLabCommand, runOpenSsh } from './support/lab.ts';

/** Overlays the firewall tools on /usr in the host's mount namespace. */
const INSTALL_SCRIPT = `
  mkdir -p /run/more/sbin /run/more/lib/x86_64-linux-gnu /run/dbus /run/fail2ban
  cp -a /run/firewalls/lib/. /run/daemons/lib/. /run/more/lib
  for name in ip{,6}tables{,-restore,-save}; do ln -s xtables-nft-multi /run/more/sbin/$name; done
  mount -t overlay -o lowerdir=/run/more:/run/firewalls/usr:/run/daemons/usr:/usr firewalls /usr
  cp -a /run/firewalls/etc/. /run/daemons/etc/. /etc
  sed -i 's/^IPT_SYSCTL=.*//' /etc/default/ufw
  touch /var/log/auth.log
  echo '<busconfig><type>system</type><listen>unix:path=/run/dbus/system_bus_socket</listen><policy context="default">
    <allow own="*"/><allow send_destination="*"/><allow receive_sender="*"/></policy></busconfig>' >/run/bus.conf
  dbus-daemon --config-file=/run/bus.conf --fork`;
const RESET_SCRIPT = `
  if [ -S /run/fail2ban/fail2ban.sock ]; then fail2ban-client stop; fi
  if [ -s /run/firewalld.pid ]; then
    kill "$(cat /run/firewalld.pid)"
    while [ -e /run/firewalld.pid ]; do sleep 0.1; done
  fi
  rm -f /etc/firewalld/zones/* /etc/hosts.{allow,deny}
  nft flush ruleset
  if grep -q filter /proc/net/ip_tables_names; then iptables-legacy -F; fi
  cp /usr/share/ufw/iptables/*.rules /usr/share/ufw/ufw.conf /etc/ufw`;

const UFW = 'ufw --force enable';
const FIREWALLD = "firewalld; timeout 60 sh -c 'until firewall-cmd --state; do sleep 0.2; done'";
const BAN = `fail2ban-client set sshd banip ${CALLER}`;
const NFT_CHAIN = "nft add table inet t; nft 'add chain inet t in { type filter hook input priority 0; policy drop; }'";
const DOCKER = `iptables -t nat -N DOCKER; iptables -P FORWARD DROP
  iptables -t nat -A PREROUTING -m addrtype --dst-type LOCAL -j DOCKER
  iptables -t nat -A DOCKER ! -i docker0 -p tcp --dport 80 -j DNAT --to-destination 172.17.0.2:80
  iptables -t raw -A PREROUTING -d 172.17.0.2 ! -i docker0 -j DROP`;

function buildFail2banScript(action: string): string {
  return `printf '[sshd]\\nbanaction=${action}\\nbackend=polling\\n' >/etc/fail2ban/jail.local
    printf '[DEFAULT]\\ndbfile=None\\n' >/etc/fail2ban/fail2ban.local; fail2ban-client start`;
}

let instance: LabInstance;
const cleanups: (() => unknown)[] = [];

beforeAll(async () => {
  const context = { onTestFinished: (cleanup: () => unknown) => cleanups.unshift(cleanup) };
  instance = await startLabInstance(context as unknown as TestContext, { hasSsmAgent: true });
  const runDirectory = `/proc/${instance.host.pid}/root/run`;
  await runLabCommand('cp', ['-a', process.env.SSHWHY_LAB_FIREWALLS!, `${runDirectory}/firewalls`]);
  await runLabCommand('cp', ['-a', process.env.SSHWHY_LAB_FIREWALL_DAEMONS!, `${runDirectory}/daemons`]);
  await instance.host.exec(INSTALL_SCRIPT);
}, 120_000);

afterAll(async () => {
  for (const cleanup of cleanups) await cleanup();
});

async function inspectHost(setupScript: string) {
  await instance.host.exec(`${RESET_SCRIPT}\n${setupScript}`);
  const { stdout } = await instance.runSshwhy('ubuntu@web', '-i', instance.key.path, '--inspect-host', '--json');
  const report: Report = JSON.parse(stdout);
  return { stdout, findings: report.findings.filter(({ severity }) => severity !== 'note') };
}

test.each([
  ['nftables policy', `${NFT_CHAIN}; nft add rule inet t in ct state vmap '{ established : accept }'`, 'nftables on'],
  [
    'nftables large set',
    `${NFT_CHAIN}; nft "add set inet t s { type ipv4_addr; elements = { $(echo 198.18.{1..9}.{1..250},) ${CALLER} }; }"
     nft add rule inet t in ip saddr @s reject comment '"s3cr3t"'; nft add rule inet t in accept`,
    'nftables on the host rejects',
  ],
  [
    'iptables with Docker',
    `${DOCKER}; iptables -A INPUT -p tcp --dport 22 -m comment --comment 'a s3cr3t' -j REJECT --reject-with tcp-reset`,
    'iptables on the host rejects',
  ],
  [
    'iptables-legacy with an ipset',
    `ipset -! create s hash:net; ipset -! add s 203.0.113.0/24; iptables-legacy -A INPUT -m set --match-set s src -j REJECT`,
    'iptables-legacy on',
  ],
  ['ufw default', UFW, 'ufw on the host drops'],
  ['ufw shadowed allow', `ufw reject 22; ufw allow from ${CALLER} to any port 22 proto tcp; ${UFW}`, 'ufw on'],
  ['ufw equal rule', `ufw reject from ${CALLER} to any port 22 proto tcp; ${UFW}`, 'ufw on'],
  ['firewalld zone', `${FIREWALLD}; firewall-cmd --remove-service=ssh`, 'firewalld on'],
  [
    'firewalld rich rule',
    `${FIREWALLD}; firewall-cmd --add-rich-rule 'rule family=ipv4 source address=203.0.113.0/24 reject'`,
    'firewalld on',
  ],
  ['fail2ban with iptables', `${buildFail2banScript('iptables-multiport')}; ${BAN}`, 'fail2ban has banned'],
  ['fail2ban with nftables', `${buildFail2banScript('nftables')}; ${BAN}`, 'fail2ban has banned'],
  ['fail2ban with ufw', `ufw allow 22; ${UFW}; ${buildFail2banScript('ufw')}; ${BAN}`, 'fail2ban has banned'],
  ['hosts.deny', `echo 'ALL: ALL EXCEPT 10. : spawn /bin/true s3cr3t' >/etc/hosts.deny`, '/etc/hosts.deny:1'],
  ['hosts.allow', `echo 'sshd: 203.0.113.0/255.255.255.0 : deny' >/etc/hosts.allow`, '/etc/hosts.allow:1'],
])('%s is the only cause, and its commands repair the login', { timeout: 120_000 }, async (_, script, expectedText) => {
  const { stdout, findings } = await inspectHost(script);
  expect(findings.map(({ message }) => message)).toEqual([expect.stringContaining(expectedText)]);
  expect(stdout).not.toContain('s3cr3t');
  await instance.host.exec(findings[0]!.fix!.commands.join('\n').replaceAll(/^sudo /gm, ''));
  expect((await runOpenSsh(`ubuntu@${instance.host.address}`, instance.key)).status).toBe(0);
});

test('a healthy host with ufw, Docker and fail2ban has no finding', { timeout: 120_000 }, async () => {
  const { findings } = await inspectHost(`ufw limit 22/tcp; ${UFW}; ${DOCKER}
    ${buildFail2banScript('iptables-multiport')}; fail2ban-client set sshd banip 198.51.100.9`);
  expect(findings).toEqual([]);
});

test('the inspection creates no table and changes no rule', { timeout: 120_000 }, async () => {
  const listState = () => instance.host.exec('nft -s list ruleset; cat /proc/net/ip{,6}_tables_names');
  await instance.host.exec(RESET_SCRIPT);
  const stateBefore = await listState();
  await inspectHost('');
  expect(await listState()).toBe(stateBefore);
});

test('a ruleset over the size limit is not a cause', { timeout: 120_000 }, async () => {
  const { findings } = await inspectHost(`${NFT_CHAIN}
    printf 'add rule inet t in tcp dport %s accept\\n' {1000..2000} | nft -f -`);
  expect(findings.map(({ code }) => code)).toEqual(['connection-timeout', 'host-firewall-unknown']);
});
