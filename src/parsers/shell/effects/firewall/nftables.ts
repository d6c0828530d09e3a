import { UNKNOWN_PLACEHOLDER } from '../../../../model/located-text.ts';
import { ALL_PORTS, type PortSet } from '../../../../model/ports.ts';
import type { CommandEffect, FirewallAction, FirewallChange } from '../../../../model/user-data-commands.ts';
import { POSSIBLY_ALLOW_ALL_PORTS, parseFirewallPorts } from './ports.ts';

/** The prefix of a command that adds a rule, up to the rule expression. */
const ADD_RULE = /^(nft )?(add|insert) rule ((ip6?|inet) )?\S+ \S+ /;
const NOT_NEW_TCP =
  /^(iif(name)? "?lo\b|ct state [{ ]*(established|related|invalid)(?!.*new)|(udp|icmp|icmpv6) |(ip protocol|ip6 nexthdr|meta l4proto) (icmp|ipv6-icmp|udp))/;
const TCP_PORTS = /\btcp dport (\{[^}]{1,500}\}|\S+)/;
const UNCONDITIONAL_VERDICT = /^(counter )?(drop|reject)\b/;

function parseRulePorts(rule: string): PortSet | undefined {
  const items = TCP_PORTS.exec(rule)?.[1]
    ?.match(/[^\s{},]+/g)
    ?.map(parseFirewallPorts);
  return items?.every((ports) => ports !== undefined) ? items.flat() : undefined;
}

function parseStatementActions(statement: string): FirewallAction[] {
  const rule = statement.replace(ADD_RULE, '');
  if (/^policy /.test(rule) || NOT_NEW_TCP.test(rule)) return [];
  if (/\baccept\b/.test(rule)) return [{ action: 'allow', ports: parseRulePorts(rule) ?? ALL_PORTS }];
  if (rule.startsWith(UNKNOWN_PLACEHOLDER) || rule.startsWith('include ')) return [POSSIBLY_ALLOW_ALL_PORTS];
  const ports = rule.startsWith('tcp dport') ? parseRulePorts(rule) : ALL_PORTS;
  return ports && UNCONDITIONAL_VERDICT.test(rule.replace(TCP_PORTS, '').trim()) ? [{ action: 'deny', ports }] : [];
}

/**
 * Parses the rules in `text`, a ruleset or an `nft` command. Chains, rule order and loading are not modeled, so the
 * result can only prove that no rule accepts a port.
 */
export function parseNftablesChanges(text: string, effect: CommandEffect): FirewallChange[] {
  if (/^nft (flush|delete) /.test(text)) return [{ ...effect, tool: 'nftables', action: 'flush' }];
  const hasInputChain = /\bhook input\b/.test(text);
  if (!hasInputChain && !ADD_RULE.test(text) && !/\bdport .{1,500} accept\b/.test(text)) return [];
  const statements = text
    .replace(/#.*/g, '')
    .split(/[;\n]/)
    .map((statement) => statement.trim());
  const hasDropPolicy = /\bhook input\b[^{}]{0,200}\bpolicy drop\b/.test(text);
  const actions: FirewallAction[] = [
    ...(hasInputChain ? [{ action: hasDropPolicy ? 'default-deny' : 'enable' } as const] : []),
    ...statements.flatMap(parseStatementActions),
  ];
  return actions.map((action) => ({ ...effect, tool: 'nftables', ...action }));
}
