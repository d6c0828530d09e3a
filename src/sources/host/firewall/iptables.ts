import type {
  FirewallChain,
  FirewallCondition,
  FirewallRule,
  FirewallTable,
  PacketField,
} from '../../../model/host-firewall.ts';
import { createFlagsCondition, UNMODELED_CONDITION } from './conditions.ts';

/** By ipset name, the elements that equal the inspected source. */
export type IpSets = Map<string, string[]>;

const OPTION_FIELDS: Record<string, PacketField> = {
  '-s': 'source',
  '--src-range': 'source',
  '-d': 'destination',
  '--dst-range': 'destination',
  '--dst-type': 'destination-type',
  '-i': 'interface',
  '-p': 'protocol',
  '--dport': 'port',
  '--dports': 'port',
  '--state': 'state',
  '--ctstate': 'state',
};
const TABLE_PRIORITIES: Record<string, number> = { raw: -300, mangle: -150, nat: -100, filter: 0, security: 50 };
const TARGET_ACTIONS = new Map<string, FirewallRule['action']>([
  ['ACCEPT', 'accept'],
  ['DROP', 'drop'],
  ['REJECT', 'reject'],
  ['RETURN', 'return'],
]);
/** Targets after which traversal continues, and that change no modeled field. */
const NON_TERMINATING_TARGET = /^(LOG|NFLOG|AUDIT|TRACE|MARK|CONNMARK|SECMARK|CONNSECMARK|TCPMSS|TOS|DSCP|CHECKSUM)$/;

function parseOption(option: string, ipSets: IpSets): FirewallCondition[] {
  const isNegated = option.startsWith('! ');
  const [name = '', value = '', secondValue = ''] = option.slice(isNegated ? 2 : 0).split(' ');
  // A module's options carry its conditions. These modules have no default condition.
  if (name === '-m' && /^(tcp|udp|multiport|state|conntrack|addrtype|iprange|set|comment)$/.test(value)) return [];
  if (name === '--tcp-flags') return [createFlagsCondition(value, secondValue, isNegated)];
  const elements = name === '--match-set' && secondValue === 'src' && ipSets.get(value);
  if (elements) return [{ field: 'source', values: elements, isNegated }];
  const field = name.startsWith('-') ? OPTION_FIELDS[name] : undefined;
  if (!field) return [UNMODELED_CONDITION];
  if (field === 'interface') return [{ field, values: [value.replace(/\+$/, '*')], isNegated }];
  const values = (field === 'port' ? value.replaceAll(':', '-') : value).toLowerCase().split(',');
  return [{ field, values, isNegated }];
}

function parseRule(text: string, chains: Map<string, FirewallChain>, ipSets: IpSets): FirewallRule | undefined {
  const [, matches = '', flag, target] = /^-A \S+(.*?) -([jg]) (\S+)/.exec(text) ?? [];
  if (!target || NON_TERMINATING_TARGET.test(target)) return undefined;
  const options = matches.split(/(?<!!) (?=-|! )/).filter(Boolean);
  const conditions = options.flatMap((option) => parseOption(option, ipSets));
  if (chains.has(target)) return { text, conditions, action: flag === 'g' ? 'goto' : 'jump', targetChain: target };
  return { text, conditions, action: TARGET_ACTIONS.get(target) ?? 'unmodeled' };
}

/** Parses the `lines` that `${command}-save` prints. */
export function parseIptables(command: string, lines: string[], ipSets: IpSets): FirewallTable[] {
  const tables: FirewallTable[] = [];
  const chains = new Map<string, FirewallChain>();
  for (const line of lines) {
    const [firstWord = '', secondWord = ''] = line.split(' ');
    const name = firstWord.slice(1);
    const table = tables.at(-1);
    if (line.startsWith('*')) {
      tables.push({ command, name, family: command.startsWith('ip6') ? 6 : 4, chains: [] });
      chains.clear();
    } else if (table && line.startsWith(':')) {
      const chain: FirewallChain = { name, rules: [] };
      if (name === 'INPUT' || name === 'PREROUTING') {
        chain.base = {
          hook: name === 'INPUT' ? 'input' : 'prerouting',
          priority: Number(TABLE_PRIORITIES[table.name]) || 0,
          policy: secondWord === 'DROP' ? 'drop' : 'accept',
        };
      }
      chains.set(name, chain);
      table.chains.push(chain);
    } else if (firstWord === '-A') {
      const rule = parseRule(line, chains, ipSets);
      if (rule) chains.get(secondWord)?.rules.push(rule);
    }
  }
  return tables;
}
