import { expect, test } from 'vitest';
import { createMissingFact } from '../../../src/model/fact.ts';
import type { HostInspection } from '../../../src/model/host.ts';
import type { ConnectionAttempt } from '../../../src/model/probe.ts';
import { diagnose } from '../../../src/rules/index.ts';
import { parseHostFirewall, parseTcpWrappersRule } from '../../../src/sources/host/firewall/index.ts';
import { buildFailedAttempt, buildProbe, buildSuccessfulAttempt } from '../../support/attempts.ts';
import { buildHealthyEvidence, CALLER } from '../../support/evidence.ts';

const MISSING = createMissingFact('the section is truncated');
const TIMEOUT = buildFailedAttempt('tcp', 'timeout');
const BLOCKED = ['host-firewall-blocks'];
const ACCEPTED = ['connection-timeout'];
const UNKNOWN = ['connection-timeout', 'host-firewall-unknown'];

function listFindings(overrides: Partial<HostInspection>, attempt: ConnectionAttempt = TIMEOUT) {
  const inspection: HostInspection = {
    request: { user: 'ubuntu', port: 22, source: CALLER, fingerprints: [] },
    inspectedAt: 0,
    ...{ listeners: MISSING, units: MISSING, configError: MISSING, config: MISSING, directives: MISSING },
    ...{ account: MISSING, keyFiles: MISSING, fullDisks: MISSING, log: MISSING },
    ...overrides,
  };
  const evidence = buildHealthyEvidence();
  Object.assign(evidence.targets[0]!, { inspection, probe: buildProbe(attempt) });
  // The sections about sshd and the account are missing on purpose.
  return diagnose(evidence).findings.filter(
    ({ severity, code }) => severity !== 'note' && code !== 'host-inspection-incomplete',
  );
}

function listCodes(...args: Parameters<typeof listFindings>): string[] {
  return listFindings(...args).map(({ code }) => code);
}

function parseListing(listing: string) {
  return { firewall: parseHostFirewall(`+interfaces\nens5 10.0.1.5\n${listing}`.split(/\n|;;/)) };
}

function buildNftListing(rules: string, policy = 'accept'): string {
  return `+nft;;table inet t;;set s 10.0.0.1, ${CALLER} timeout 1h;;chain in;;type filter hook input priority filter; policy ${policy}; ;;${rules}`;
}

function buildIptablesListing(rules: string): string {
  return `+iptables;;*filter;;:INPUT ACCEPT;;:sub -;;:f2b-sshd -;;${rules}`;
}

test.each([
  ['tcp dport { 20-23, 80 } drop', BLOCKED],
  ['tcp dport != 22 drop', ACCEPTED],
  ['ip saddr @s counter drop', BLOCKED],
  ['ip saddr @unlisted drop', UNKNOWN],
  ['ip saddr 203.0.113.1-203.0.113.200 log prefix "drop" accept;;drop', ACCEPTED],
  ['ip6 saddr != ::1 drop', ACCEPTED],
  ['iifname "ens*" drop', BLOCKED],
  ['iifname != "ens5" drop', ACCEPTED],
  ['ct state vmap { established : accept, new : jump sub };;chain sub;;drop', BLOCKED],
  ['goto sub;;drop;;chain sub;;return', ACCEPTED],
  ['jump sub;;drop;;chain sub;;return;;accept', BLOCKED],
  ['tcp flags != syn / fin,syn,rst,ack ct state new drop', ACCEPTED],
  ['tcp flags & (syn | ack) == syn drop', BLOCKED],
  ['tcp dport 22 limit rate 3/minute accept;;drop', UNKNOWN],
  ['tcp dport 80 limit rate 3/minute accept;;drop', BLOCKED],
  ['limit rate 3/minute log;;drop', BLOCKED],
  ['ip saddr . tcp dport { 10.0.0.1 . 22 } accept;;drop', UNKNOWN],
  ['ip saddr & 255.0.0.0 == 203.0.0.0 accept;;drop', UNKNOWN],
  ['tcp dport < 1024 accept;;drop', UNKNOWN],
  ['queue to 1;;drop', UNKNOWN],
  ['jump in', UNKNOWN],
  ['accept;;chain late;;type filter hook input priority 10; policy drop;', BLOCKED],
  [
    'drop;;chain nat;;type nat hook prerouting priority dstnat; policy accept; ;;tcp dport 22 redirect to :2222',
    UNKNOWN,
  ],
])('nftables: %s', (rules, expectedCodes) => {
  expect(listCodes(parseListing(buildNftListing(rules)))).toEqual(expectedCodes);
});

test.each([
  ['-A INPUT ! -s 10.0.0.0/8 -p tcp -m multiport --dports 80,20:22 -j DROP', BLOCKED],
  ['-A INPUT -p tcp -m tcp ! --dport 22 -j DROP', ACCEPTED],
  ['-A INPUT -p tcp -m tcp ! --tcp-flags FIN,SYN,RST,ACK SYN -m state --state NEW -j DROP', ACCEPTED],
  ['-A INPUT -p tcp -m tcp --tcp-flags FIN,SYN,RST,PSH,ACK,URG NONE -j DROP', ACCEPTED],
  ['-A INPUT -m set --match-set s src -j DROP', UNKNOWN],
  ['-A INPUT -m set --match-set s src -j DROP;;+ipset;;s', ACCEPTED],
  ['-A INPUT -m recent --update --seconds 30 -j DROP', UNKNOWN],
  ['-A INPUT -m socket -j DROP', UNKNOWN],
  ['-A INPUT -g sub;;-A INPUT -j DROP', ACCEPTED],
  [`-A INPUT -j f2b-sshd;;-A f2b-sshd -s ${CALLER}/32 -j DROP`, ['fail2ban-banned']],
  [`-A INPUT -j f2b-sshd;;-A f2b-sshd -s ${CALLER}/32 -j DROP;;+fail2ban;;[[]]`, BLOCKED],
  [`-A INPUT -j f2b-sshd;;-A INPUT -j DROP;;-A f2b-sshd -s ${CALLER}/32 -j DROP`, ['fail2ban-banned', ...BLOCKED]],
  [`-A INPUT -s ${CALLER}/32 -j DROP;;-A INPUT -j f2b-sshd;;+fail2ban;;[['sshd']]`, BLOCKED],
])('iptables: %s', (rules, expectedCodes) => {
  expect(listCodes(parseListing(buildIptablesListing(rules)))).toEqual(expectedCodes);
});

test('a drop explains neither a refusal nor a successful connection', () => {
  const inspection = parseListing(buildNftListing('', 'drop'));
  expect(listFindings(inspection)[0]?.fix?.commands).toEqual([
    `sudo nft insert rule inet t in ip saddr ${CALLER} tcp dport 22 accept`,
  ]);
  expect(listCodes(inspection, buildFailedAttempt('tcp', 'refused'))).toEqual(['connection-refused']);
  expect(listCodes(inspection, buildSuccessfulAttempt())).toEqual([]);
});

test('an accepting firewall is not listed as a cause of a timeout, unless the listing is partial', () => {
  const listing = buildNftListing('accept');
  expect(listFindings(parseListing(listing))[0]?.message).not.toContain('a firewall on the host');
  expect(listFindings(parseListing(`${listing};;+partial`))[0]?.message).toContain('a firewall on the host');
});

test('a truncated ruleset, or one listed for another source, is not a cause', () => {
  expect(listCodes({ firewall: MISSING })).toEqual(UNKNOWN);
  const request = { user: 'ubuntu', port: 22, source: '198.51.100.1', fingerprints: [] };
  expect(listCodes({ ...parseListing(buildNftListing('drop')), request })).toEqual(['connection-timeout']);
});

test.each([
  [['deny ALL: ALL'], 'tcp-wrappers-denied'],
  [['deny sshd, ftpd: 203.0.113.'], 'tcp-wrappers-denied'],
  [['deny ALL: ALL EXCEPT 203.0.0.0/255.255.0.0 EXCEPT 203.0.113.0/24'], 'tcp-wrappers-denied'],
  [['deny ALL EXCEPT sshd: ALL'], 'no-banner'],
  [['deny ALL: PARANOID'], 'no-banner'],
  [['allow sshd: 203.0.113.0/24', 'deny ALL: ALL'], 'no-banner'],
  [['allow sshd: .example.com', 'deny ALL: ALL'], 'no-banner'],
])('libwrap: %j', (lines, expectedCode) => {
  const tcpWrappers = lines.map((line) => parseTcpWrappersRule(`/etc/hosts.deny 1 ${line}`));
  expect(listCodes({ tcpWrappers }, buildFailedAttempt('banner', 'closed'))).toEqual([expectedCode]);
});
