import type { FixProposal } from '../../engine/finding.ts';
import { toAddressSet } from '../../model/address.ts';
import type { FirewallRule, HostFirewall } from '../../model/host-firewall.ts';
import { buildRootCommand, createHostFix } from '../host-login/fixes.ts';
import { matchAddress, type Packet } from './packet.ts';
import type { FirewallBlocker } from './traversal.ts';

/** The front end that owns a rule, and how to allow the packet with it. */
export interface FirewallRepair {
  owner: string;
  fix: FixProposal;
}

/** firewalld's highest precedence, with which a rich rule precedes the zone's deny rules. */
const FIRST_RICH_RULE_PRIORITY = -32768;

export function createRootFix(action: string, commands: string[][]): FixProposal {
  return createHostFix(
    action,
    commands.map((words) => buildRootCommand(...words)),
  );
}

/** Parses the jail from the name of a chain or set that fail2ban created. */
function parseJail({ text }: FirewallRule): string | undefined {
  return /[ @](?:f2b|addr6?-set)-(\S+)/.exec(text)?.[1];
}

/** Lists the fail2ban jails whose ban is the rule of `blocker`. */
export function listBanningJails(
  { banningJails, tables }: HostFirewall,
  { rule }: FirewallBlocker,
  { source }: Packet,
): string[] {
  const isListed = (value: string): boolean =>
    toAddressSet(value).length > 0 && matchAddress([source ?? ''], value) === true;
  const namesSource = rule?.conditions.some(
    ({ field, values, isNegated }) => field === 'source' && !isNegated && values.some(isListed),
  );
  if (!rule || !namesSource) return [];
  const jail = parseJail(rule);
  if (!banningJails) return jail ? [jail] : [];
  if (jail && banningJails.includes(jail)) return [jail];
  // A jail with its own chain or set does not own another rule for the same address.
  const namedJails = new Set(tables.flatMap(({ chains }) => chains.flatMap(({ rules }) => rules.map(parseJail))));
  return banningJails.filter((name) => !namedJails.has(name));
}

/** Checks whether ufw regards `rule` as the rule for exactly the source and port of `packet`, whatever its action. */
function isSameUfwRule({ text }: FirewallRule, { source = '', port, family }: Packet): boolean {
  const cidr = source.includes('/') ? source : `${source}/${family === 4 ? 32 : 128}`;
  return text.includes(`-user-input ${source && `-s ${cidr} `}-p tcp -m tcp --dport ${port} -j `);
}

function createUfwFix({ table, chain, rule }: FirewallBlocker, packet: Packet, summary: string): FixProposal {
  const ufwRule = ['allow', 'from', packet.source ?? 'any', 'to', 'any', 'port', `${packet.port}`, 'proto', 'tcp'];
  // ufw replaces the action of an equal rule in place, and refuses to prepend a duplicate.
  if (!rule || !chain.endsWith('-user-input') || isSameUfwRule(rule, packet))
    return createRootFix(summary, [['ufw', ...ufwRule]]);
  const userRules = table.chains.find(({ name }) => name === chain)?.rules ?? [];
  const isShadowed = userRules.some((userRule) => isSameUfwRule(userRule, packet));
  return createRootFix(`${summary}, before the rule that blocks it`, [
    ...(isShadowed ? [['ufw', 'delete', ...ufwRule]] : []),
    ['ufw', 'prepend', ...ufwRule],
  ]);
}

function createFirewalldFix(
  zone: string,
  chain: string,
  { source, family, port }: Packet,
  summary: string,
): FixProposal {
  const priority = /_(deny|pre|post)$/.test(chain) ? ` priority=${FIRST_RICH_RULE_PRIORITY}` : '';
  const sourceMatch = source ? ` family=ipv${family} source address=${source}` : '';
  const args = [
    `--zone=${zone}`,
    '--add-rich-rule',
    `rule${priority}${sourceMatch} port port=${port} protocol=tcp accept`,
  ];
  return createRootFix(`${summary} in zone ${zone}`, [
    ['firewall-cmd', ...args],
    ['firewall-cmd', '--permanent', ...args],
  ]);
}

function buildInsertCommand({ table, chain }: FirewallBlocker, { source, family, port }: Packet): string[] {
  if (table.command === 'nft') {
    const sourceMatch = source ? [family === 4 ? 'ip' : 'ip6', 'saddr', source] : [];
    return [
      'nft',
      'insert',
      'rule',
      ...table.name.split(' '),
      chain,
      ...sourceMatch,
      'tcp',
      'dport',
      `${port}`,
      'accept',
    ];
  }
  const tableArgs = table.name === 'filter' ? [] : ['-t', table.name];
  const sourceArgs = source ? ['-s', source] : [];
  return [table.command, ...tableArgs, '-I', chain, ...sourceArgs, '-p', 'tcp', '--dport', `${port}`, '-j', 'ACCEPT'];
}

export function createFirewallRepair(blocker: FirewallBlocker, packet: Packet): FirewallRepair {
  const { table, chain, rule, visitedChains } = blocker;
  const summary = `allow port ${packet.port}${packet.source ? ` from ${packet.source}` : ''}`;
  // ufw's commands affect only its user chain, and what follows it. A disabled ufw leaves its other chains empty.
  const isUfwDecision = rule ? /^ufw6?-(user|reject|skip-to-policy)-input$/.test(chain) : true;
  if (isUfwDecision && visitedChains.some((name) => /^ufw6?-user-input$/.test(name)))
    return { owner: 'ufw', fix: createUfwFix(blocker, packet, summary) };

  const zone = visitedChains.map((name) => /^(?:filter_)?IN_(?!policy_)(.+)/.exec(name)?.[1]).find(Boolean);
  const isZoneDecision = /^(filter_)?(INPUT$|IN_(?!policy_))/.test(chain);
  if (zone && isZoneDecision) return { owner: 'firewalld', fix: createFirewalldFix(zone, chain, packet, summary) };

  const persistence = 'Add the rule to the saved ruleset too, or a reload removes it';
  return {
    owner: table.command === 'nft' ? 'nftables' : table.command,
    fix: createRootFix(`${summary}. ${persistence}`, [buildInsertCommand(blocker, packet)]),
  };
}
