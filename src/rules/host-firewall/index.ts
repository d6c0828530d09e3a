import { defineFinding, defineFindings, getStepStatus, type RawFinding } from '../../engine/finding.ts';
import { findDecisiveAttempt, getAttemptFailure } from '../../engine/observation.ts';
import { defineRule } from '../../engine/rule.ts';
import type { RuleContext, RuleResult } from '../../engine/rule-context.ts';
import { getKnownValue, isMissing } from '../../model/fact.ts';
import type { HostInspection } from '../../model/host.ts';
import type { HostFirewall, TcpWrappersRule } from '../../model/host-firewall.ts';
import type { FailureKind } from '../../model/probe.ts';
import { formatList, truncateEnd } from '../../util/text.ts';
import { evaluateInspectedFirewall, findInspectedPacket } from './inspection.ts';
import type { Packet } from './packet.ts';
import { createFirewallRepair, createRootFix, listBanningJails } from './repair.ts';
import { findTcpWrappersDenial } from './tcp-wrappers.ts';
import type { FirewallBlocker } from './traversal.ts';

const MAX_RULE_LENGTH = 200;
const CAUSE_CODES = ['host-firewall-blocks', 'fail2ban-banned', 'tcp-wrappers-denied'];
/** The findings that list possible causes of a symptom, which a known cause replaces. */
const SYMPTOM_CODES = [
  'connection-timeout',
  'timeout-unexplained',
  'connection-refused',
  'sshd-not-started',
  'host-unreachable',
  'jump-cannot-reach',
  'no-banner',
  'connection-throttled',
];

function formatTraffic({ port, source }: Packet): string {
  return `port ${port}${source ? ` from ${source}` : ''}`;
}

const findings = defineFindings({
  'host-firewall-blocks': defineFinding<{ owner: string; verb: string; traffic: string; cause: string }>({
    layer: 'tcp',
    severity: 'error',
    formatSummary: ({ owner, verb, traffic }) => `${owner} on the host ${verb} ${traffic}.`,
    formatMessage: ({ owner, verb, traffic, cause }) => `${owner} on the host ${verb} ${traffic}: ${cause}.`,
  }),
  'fail2ban-banned': defineFinding<{ source: string; jails: string[]; cause: string }>({
    layer: 'tcp',
    severity: 'error',
    formatSummary: ({ source }) => `fail2ban on the host has banned ${source}.`,
    formatMessage: ({ source, jails, cause }) =>
      `fail2ban has banned ${source} in jail ${formatList(jails)}: ${cause}. Further failed logins cause another ban.`,
  }),
  'tcp-wrappers-denied': defineFinding<TcpWrappersRule & { source: string }>({
    layer: 'handshake',
    severity: 'error',
    formatSummary: ({ path, source }) => `${path} on the host denies ${source}.`,
    formatMessage: ({ path, line, daemons, clients, source }) =>
      `sshd closes the connection because ${path}:${line} denies ${source}: "${truncateEnd(`${daemons.join(' ')}: ${clients.join(' ')}`, MAX_RULE_LENGTH)}".`,
  }),
  'host-firewall-unknown': defineFinding<{ traffic: string; reason: string }>({
    layer: 'tcp',
    severity: 'warning',
    formatSummary: ({ traffic }) => `Cannot determine whether the host's firewall accepts ${traffic}.`,
    formatMessage: ({ traffic, reason }) =>
      `Cannot determine whether the host's firewall accepts ${traffic}, because ${reason}.`,
  }),
});

function createBanFinding(source: string, jails: string[], cause: string): RawFinding {
  const commands = jails.map((jail) => ['fail2ban-client', 'set', jail, 'unbanip', source]);
  return findings.create(
    'fail2ban-banned',
    { source, jails, cause },
    { fix: createRootFix('remove the ban', commands) },
  );
}

function createBlockerFinding(firewall: HostFirewall, blocker: FirewallBlocker, packet: Packet): RawFinding {
  const { table, chain, rule } = blocker;
  const location = `chain ${chain} of table ${table.name}`;
  const cause = rule
    ? `the rule "${truncateEnd(rule.text, MAX_RULE_LENGTH)}" in ${location} matches`
    : `no rule accepts it, and the policy of ${location} is drop`;
  const jails = listBanningJails(firewall, blocker, packet);
  const { source } = packet;
  if (source && jails.length > 0) return createBanFinding(source, jails, cause);
  const { owner, fix } = createFirewallRepair(blocker, packet);
  const verb = rule?.action === 'reject' ? 'rejects' : 'drops';
  return findings.create('host-firewall-blocks', { owner, verb, traffic: formatTraffic(packet), cause }, { fix });
}

function explainTcpFailure(inspection: HostInspection, packet: Packet, kind: FailureKind): RawFinding[] {
  const { firewall } = inspection;
  const createUnknownFindings = (reason: string): RawFinding[] =>
    kind === 'timeout' ? [findings.create('host-firewall-unknown', { traffic: formatTraffic(packet), reason })] : [];
  if (isMissing(firewall)) return createUnknownFindings(firewall.missing);
  const { blockers = [], undecidedRule } = evaluateInspectedFirewall(inspection, packet) ?? {};
  const [firstBlocker] = blockers;
  if (!firewall || !firstBlocker) {
    if (!undecidedRule) return [];
    return createUnknownFindings(`"${truncateEnd(undecidedRule, MAX_RULE_LENGTH)}" cannot be evaluated`);
  }
  // A dropped packet gets no response, whereas a rejection times out if its ICMP error is filtered.
  if (kind !== 'timeout' && firstBlocker.rule?.action !== 'reject') return [];
  return blockers.map((blocker) => createBlockerFinding(firewall, blocker, packet));
}

function explainClosedConnection({ tcpWrappers, firewall }: HostInspection, { source, family }: Packet): RawFinding[] {
  const rule = source && findTcpWrappersDenial(getKnownValue(tcpWrappers) ?? [], source);
  if (!rule) return [];
  const jails = getKnownValue(firewall)?.banningJails ?? [];
  if (jails.length > 0 && rule.clients.includes(source))
    return [createBanFinding(source, jails, `${rule.path}:${rule.line} denies it`)];
  const entry = `sshd: ${family === 6 ? source.replace(/^[^/]+/, '[$&]') : source}`;
  const command =
    rule.path === '/etc/hosts.allow'
      ? ['sed', '-i', `${rule.line}i ${entry}`, rule.path]
      : ['sh', '-c', `printf "\\n${entry}\\n" >>/etc/hosts.allow`];
  const fix = createRootFix(`allow ${source} in /etc/hosts.allow`, [command]);
  return [findings.create('tcp-wrappers-denied', { ...rule, source }, { fix })];
}

/** Lists the host's filters that explain the observed failure. A connection that passed them is never contradicted. */
function listFilterFindings(context: RuleContext): RawFinding[] {
  const inspected = findInspectedPacket(context);
  const { stage, kind } = getAttemptFailure(findDecisiveAttempt(context.target.probe)) ?? {};
  if (!inspected || !kind) return [];
  const { inspection, packet } = inspected;
  // libwrap's close causes a reset if the client's banner is unread, which the probe classifies as throttling.
  if (stage === 'banner' && (kind === 'closed' || kind === 'throttled'))
    return explainClosedConnection(inspection, packet);
  const isFiltered = stage === 'tcp' && ['timeout', 'refused', 'unreachable'].includes(kind);
  return isFiltered ? explainTcpFailure(inspection, packet, kind) : [];
}

export const hostFirewallRule = defineRule({
  scope: 'target',
  modes: ['live'],
  findings: [findings],
  evaluate(context): RuleResult {
    const rawFindings = listFilterFindings(context);
    const [firstFinding] = rawFindings;
    const status = getStepStatus(rawFindings);
    if (!firstFinding || !status) return { findings: [], steps: [] };
    const summary = status === 'fail' ? 'blocks the connection' : 'cannot be evaluated';
    return { findings: rawFindings, steps: [{ layer: firstFinding.layer, title: 'Host firewall', status, summary }] };
  },
  postprocess(rawFindings): RawFinding[] {
    const hasCause = rawFindings.some(({ code }) => CAUSE_CODES.includes(code));
    return hasCause ? rawFindings.filter(({ code }) => !SYMPTOM_CODES.includes(code)) : rawFindings;
  },
});
