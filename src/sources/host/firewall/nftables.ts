import type {
  FirewallChain,
  FirewallCondition,
  FirewallRule,
  FirewallTable,
  PacketField,
} from '../../../model/host-firewall.ts';
import { createFlagsCondition, UNMODELED_CONDITION } from './conditions.ts';

/** By name, the elements of the sets of one table. A set whose elements were not listed is absent. */
type NamedSets = Map<string, string[]>;

const SELECTOR_FIELDS: [RegExp, PacketField][] = [
  [/^ip6? saddr /, 'source'],
  [/^ip6? daddr /, 'destination'],
  [/^fib daddr(?: \. iif)? type /, 'destination-type'],
  [/^(?:meta )?iif(?:name)? /, 'interface'],
  [/^(?:meta l4proto|ip protocol|ip6 nexthdr) /, 'protocol'],
  [/^meta nfproto /, 'family'],
  [/^(?:tcp|th) dport /, 'port'],
  [/^ct state /, 'state'],
];
const OPERAND = /^(!= |== |vmap )?(\{[^{}]*\}|"[^"]*"|(?!(?:set|map|and|x?or) )[@\w:]\S*) (?![.&|/] )/;
const IGNORED_STATEMENT =
  /^(?:counter(?: packets \d+ bytes \d+| name \S+)?|log(?: (?:prefix "[^"]*"|(?:level|group|flags) \S+))*) /;
const FLAGS_MATCHES = [
  /^tcp flags & \(?(?<mask>[\w |]+?)\)? (?<operator>[!=]=) (?<flags>\w+(?: ?\| ?\w+)*) /,
  /^tcp flags (?:(?<operator>!=) )?(?<flags>[\w,]+) \/ (?<mask>[\w,]+) /,
  /^tcp flags (?<flags>(?<mask>syn)) (?![,/|])/,
];
const UNMODELED_ACTION = /(?:^| )(?:vmap|dnat|redirect|tproxy|queue|notrack|synproxy|fwd|xt target|(?<!mark )set) /;
const PRIORITIES: Record<string, number> = {
  raw: -300,
  mangle: -150,
  dstnat: -100,
  filter: 0,
  security: 50,
  srcnat: 100,
};

function splitElements(operand: string): string[] {
  const elements = operand.replace(/[{}"]/g, '').split(',');
  return elements.map((element) => element.replace(/ (?:timeout|expires|counter)\b.*/, '').trim()).filter(Boolean);
}

/** Returns the action of `statements`, or `undefined` if traversal continues. */
function parseAction(statements: string): Pick<FirewallRule, 'action' | 'targetChain'> | undefined {
  const unquotedStatements = statements.replace(/"[^"]*"/g, '""');
  if (UNMODELED_ACTION.test(unquotedStatements)) return { action: 'unmodeled' };
  const [, verdict, jump, targetChain] =
    /(?:^| )(?:(accept|drop|return|reject)|(jump|goto) (\S+)) /.exec(unquotedStatements) ?? [];
  if (targetChain === '{') return { action: 'unmodeled' };
  const action = (verdict ?? jump) as FirewallRule['action'] | undefined;
  return action && { action, ...(targetChain && { targetChain }) };
}

/** Returns the conditions that the header named by the first word of `expression` implies. */
function listImpliedConditions(expression: string): FirewallCondition[] {
  const [header = ''] = expression.split(' ', 1);
  if (/^ip6?$/.test(header)) return [{ field: 'family', values: [header === 'ip' ? 'ipv4' : 'ipv6'] }];
  return /^(udp|udplite|icmp|icmpv6|igmp|sctp|dccp|esp|ah)$/.test(header)
    ? [{ field: 'protocol', values: [header] }]
    : [];
}

/** Parses one rule. A verdict map gives one rule for each element, and a rule without a verdict gives none. */
function parseRule(text: string, sets: NamedSets): FirewallRule[] {
  const conditions: FirewallCondition[] = [];
  let remainder = `${text} `;
  while (remainder && !/^(?:accept|drop|return|reject|jump|goto) /.test(remainder)) {
    conditions.push(...listImpliedConditions(remainder));
    const flagsMatch = FLAGS_MATCHES.map((pattern) => pattern.exec(remainder)).find(Boolean);
    const constantMatch = flagsMatch ?? IGNORED_STATEMENT.exec(remainder) ?? /^ct status dnat /.exec(remainder);
    if (constantMatch) {
      const { mask, flags = '', operator } = constantMatch.groups ?? {};
      if (mask) conditions.push(createFlagsCondition(mask, flags, operator === '!='));
      // A packet that may be translated is never evaluated further.
      if (remainder.startsWith('ct ')) conditions.push({ field: 'state', values: ['dnat'] });
      remainder = remainder.slice(constantMatch[0].length);
      continue;
    }
    const [selector, field] = SELECTOR_FIELDS.find(([pattern]) => pattern.test(remainder)) ?? [];
    const operands = selector ? remainder.replace(selector, '') : '';
    const [matchedText, operator, operand = ''] = OPERAND.exec(operands) ?? [];
    const isMap = operator === 'vmap ';
    if (!field || !matchedText || (isMap && !operand.startsWith('{'))) {
      conditions.push(UNMODELED_CONDITION);
      break;
    }
    if (isMap) {
      return splitElements(operand).flatMap((element) => {
        const [key = '', verdict] = element.split(' : ');
        const action = parseAction(`${verdict} `);
        return action ? [{ text, conditions: [...conditions, { field, values: [key] }], ...action }] : [];
      });
    }
    const values = operand.startsWith('@') ? sets.get(operand.slice(1)) : splitElements(operand);
    conditions.push(values ? { field, values, isNegated: operator === '!= ' } : UNMODELED_CONDITION);
    remainder = operands.slice(matchedText.length);
  }
  const action = parseAction(remainder);
  return action ? [{ text, conditions, ...action }] : [];
}

function parseBase(line: string): FirewallChain['base'] {
  const [, hook, name = '', sign = '', offset = '0'] =
    / hook (ingress|prerouting|input) .*priority (-?\w+)(?: ([+-]) (\d+))?;/.exec(line) ?? [];
  if (!hook) return undefined;
  return {
    hook: hook as 'ingress' | 'prerouting' | 'input',
    priority: (Number(PRIORITIES[name] ?? name) || 0) + Number(sign + offset),
    policy: line.includes('policy drop') ? 'drop' : 'accept',
  };
}

/** Parses the script's condensed `nft list ruleset`: no closing braces, and each set on one line before the chains. */
export function parseNftables(lines: string[]): FirewallTable[] {
  const tables: FirewallTable[] = [];
  const sets: NamedSets = new Map();
  for (const line of lines) {
    const [keyword, name = '', tableName] = line.split(' ');
    const chains = tables.at(-1)?.chains;
    const chain = chains?.at(-1);
    if (keyword === 'table') {
      const family = name === 'ip' ? 4 : name === 'ip6' ? 6 : undefined;
      tables.push({ command: 'nft', name: `${name} ${tableName}`, ...(family && { family }), chains: [] });
      sets.clear();
    } else if (keyword === 'set') sets.set(name, splitElements(line.slice(`set ${name}`.length)));
    else if (keyword === 'chain') chains?.push({ name, rules: [] });
    else if (keyword === 'type' && chain) chain.base = parseBase(line);
    else chain?.rules.push(...parseRule(line, sets));
  }
  return tables;
}
