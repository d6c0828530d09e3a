import { ALL_PORTS, type PortSet } from '../../../../model/ports.ts';
import type { UnmodeledWrite } from '../../../../model/unmodeled-writes.ts';
import { findInputFile } from '../../command.ts';
import type { FileChange } from '../files.ts';
import { findSourceCidr, parseFirewallPorts } from '../firewall/ports.ts';
import type { CommandStep } from '../steps.ts';

export const FIREWALL_FILE =
  /^\/etc\/(ufw\/(user|before|after)\.rules|iptables\/rules(\.v4)?|iptables\.rules|sysconfig\/(iptables|nftables\.conf)|nftables\.conf|firewalld\/(zones\/.*|direct\.xml|firewalld\.conf))$/;
const FIREWALL_PROGRAM = /^(ufw|iptables(-nft|-legacy)?|firewall(-offline)?-cmd|nft)$/;
const DENY_VERDICT = /\b(drop|reject|deny|block|panic-on)\b/i;
/** Rules for other traffic than new inbound TCP connections, and rules that match only abusive clients. */
const UNRELATED_RULE =
  /\b(OUTPUT|FORWARD|DOCKER[\w-]*|output|forward|out|outgoing|routed?|udp|icmp(v6)?|INVALID|invalid|recent|\w*limit|match-set|tcp-flags|string|delete|remove-[\w-]+|set-target|list[\w-]*|dry-run)\b|-i (lo|docker|tun|wg)| -[DCf] |! --syn|(-d|daddr) (127|169\.254|224)\./;
const PORT_LIST =
  /(?:dports?|\bport|--add-service|service name|ufw (?:allow|limit|deny|reject))[ =]"?(\{[^}]{1,500}\}|[\w,:/-]+)/;
/** Bounds the input of the patterns. Real rules are shorter. */
const MAX_RULE_LENGTH = 1000;
/** Each drop rule stores the accepted ports, so later ranges are omitted. */
const MAX_ACCEPTED_RANGES = 100;

function parseRulePorts(rule: string): PortSet | undefined {
  const items = PORT_LIST.exec(rule.replace(/port port=/, 'port='))?.[1]?.match(/[^\s{},]+/g);
  const portSets = items?.map(parseFirewallPorts);
  return portSets?.some((ports) => ports !== undefined) ? portSets.flatMap((ports) => ports ?? []) : undefined;
}

/** Lists the ports that one of `rules` accepts by number or by service name. */
export function listAcceptedPorts(rules: string[]): PortSet {
  return rules
    .filter(
      (rule) => /\b(accept|allow)\b|--add-(port|service)|<(service|port) /i.test(rule) && !DENY_VERDICT.test(rule),
    )
    .flatMap((rule) => parseRulePorts(rule) ?? [])
    .slice(0, MAX_ACCEPTED_RANGES);
}

function listDenyRules(rules: string[], acceptedPorts: PortSet, description: string): UnmodeledWrite[] {
  return rules
    .filter((rule) => DENY_VERDICT.test(rule) && !UNRELATED_RULE.test(rule))
    .flatMap((rule): UnmodeledWrite[] => {
      const hasSource = /(?<!! )(-s|--source|from|saddr|source address)[ =](?!any|!=)/.test(rule);
      const sourceCidr = findSourceCidr(rule);
      // A rule for an unknown source is a block list entry.
      if (hasSource && !sourceCidr) return [];
      const ports = (!/! --dport|dport !=/.test(rule) && parseRulePorts(rule)) || ALL_PORTS;
      return [{ area: 'firewall', description, ports, acceptedPorts, sourceCidr }];
    });
}

export function formatFirewallRule({ name, args }: CommandStep): string {
  return FIREWALL_PROGRAM.test(name) ? [name, ...args].join(' ').slice(0, MAX_RULE_LENGTH) : '';
}

/** Lists the unmodeled effects of a firewall command. `isModeled` means that it yields a restrictive `FirewallChange`. */
export function listFirewallCommandWrites(
  step: CommandStep,
  isModeled: boolean,
  acceptedPorts: PortSet,
): UnmodeledWrite[] {
  const { name, args, operands, command, pipedFrom } = step;
  if (isModeled) return [];
  const isLoader = /^iptables(-nft|-legacy)?-restore$/.test(name) || (name === 'nft' && args.includes('-f'));
  if (!isLoader)
    return listDenyRules([formatFirewallRule(step)], acceptedPorts, 'adds a firewall rule that drops traffic');
  // A write to one of the standard files is reported at its own line.
  const path = operands[0] ?? findInputFile(command)?.partialValue ?? '';
  const isHarmless = FIREWALL_FILE.test(path) || args.some((arg) => /^(-[ct]|--test|--check)$/.test(arg));
  return isHarmless || pipedFrom?.name.startsWith('iptables-save')
    ? []
    : [{ area: 'firewall', description: 'loads firewall rules that could not be read' }];
}

export function listFirewallFileWrites(change: FileChange, text: string | undefined): UnmodeledWrite[] {
  const isSavedState = change.operation === 'write' && /^(iptables.*-save|nft)$/.test(change.unknownSource ?? '');
  if (isSavedState || change.operation === 'remove') return [];
  const description = "changes the firewall's rule files";
  if (text === undefined) return [{ area: 'firewall', description }];
  const rules = text.split('\n').map((line) => line.replace(/#.*/, '').slice(0, MAX_RULE_LENGTH));
  const acceptedPorts = listAcceptedPorts(rules);
  // A firewalld zone rejects whatever it does not list.
  if (/<zone/.test(text) && change.path.endsWith('/public.xml'))
    return [{ area: 'firewall', description, acceptedPorts }];
  return listDenyRules(rules, acceptedPorts, description);
}
