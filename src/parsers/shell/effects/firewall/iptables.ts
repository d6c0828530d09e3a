import { UNKNOWN_PLACEHOLDER } from '../../../../model/located-text.ts';
import { ALL_PORTS } from '../../../../model/ports.ts';
import type { FirewallAction } from '../../../../model/user-data-commands.ts';
import { findFlagValue } from '../steps.ts';
import { ALLOW_ALL_PORTS, POSSIBLY_ALLOW_ALL_PORTS, parseFirewallPorts } from './ports.ts';

const SHORT_FORMS = new Map(
  Object.entries({
    '--append': '-A',
    '--insert': '-I',
    '--flush': '-F',
    '--policy': '-P',
    '--table': '-t',
    '--jump': '-j',
    '--match': '-m',
    '--protocol': '-p',
    '--in-interface': '-i',
    '--ctstate': '--state',
    '--destination-port': '--dport',
  }),
);
/** Options that do not affect which packets a rule matches. */
const IRRELEVANT_OPTIONS = / (-[vn]|(-w|--wait)( \d+)?|-t \S+|-m comment|--comment _)(?= |$)/g;
/** A valid rule that matches every new connection to its ports. */
const UNCONDITIONAL_RULE = new RegExp(
  `^(${[
    '-A INPUT',
    // With a higher rule number, the rule may follow any other rule, or iptables may reject it.
    '-I INPUT( 1)?',
    '-j (DROP|REJECT)',
    '-p (tcp|6)( -m tcp)?( --syn| --dport (\\d+(:\\d+)?|ssh)| -m multiport --dports [\\d,:]+)*',
    '-p all',
    '-m (state|conntrack) --state [A-Z,]*NEW[A-Z,]*( --dport \\d+(?<=-p tcp .*))?',
    '--reject-with \\S+',
  ].join(' |')} )+$`,
);

function excludesNewConnections(args: string[]): boolean {
  return (
    /^(udp|icmp|icmpv6|gre|esp|ah|sctp|[1-57-9]|\d\d+)$/i.test(findFlagValue(args, '-p') ?? '') ||
    findFlagValue(args, '-i') === 'lo' ||
    /^((ESTABLISHED|RELATED|INVALID),?)+$/.test(findFlagValue(args, '--state') ?? '')
  );
}

export function parseIptablesActions(rawArgs: string[]): FirewallAction[] {
  const normalizedArgs = rawArgs.map((arg, index) =>
    rawArgs[index - 1] === '--comment' ? '_' : (SHORT_FORMS.get(arg) ?? arg),
  );
  const args = normalizedArgs
    .map((arg) => ` ${arg}`)
    .join('')
    .replace(IRRELEVANT_OPTIONS, '')
    .trim()
    .split(' ');
  const target = findFlagValue(args, '-j') ?? '';
  const isNegated = args.includes('!');
  const portArgument = findFlagValue(args, '--dport', '--dports');
  const ports = (!isNegated && parseFirewallPorts(portArgument)) || ALL_PORTS;
  const table = findFlagValue(normalizedArgs, '-t') ?? 'filter';
  // Redirected traffic is filtered by the rules of its new destination port.
  if (table === 'nat') return /^(REDIRECT|DNAT)$/.test(target) ? [{ action: 'allow', ports, isPrepended: true }] : [];
  if (table !== 'filter') return [];
  if (/^-F( INPUT)?$/.test(args.join(' '))) return [{ action: 'flush' }];
  if (!args.includes('INPUT'))
    return args.some((arg) => arg.includes(UNKNOWN_PLACEHOLDER)) ? [POSSIBLY_ALLOW_ALL_PORTS] : [];
  if (args.includes('-P')) {
    if (args.includes('REJECT')) return [];
    return [{ action: args.includes('DROP') ? 'default-deny' : 'default-allow' }];
  }
  if (/^(-D|--delete) /.test(args.join(' ')) && /^(DROP|REJECT)$/.test(target)) return [ALLOW_ALL_PORTS];
  const isPrepended = args.includes('-I');
  if (!isPrepended && !args.includes('-A'))
    return args.some((arg) => /^-[nv]*[LSCZ][nv]*$|^--list/.test(arg)) ? [] : [POSSIBLY_ALLOW_ALL_PORTS];
  if (target === 'LOG' || (excludesNewConnections(args) && !isNegated)) return [];
  if (target !== 'DROP' && target !== 'REJECT') return [{ action: 'allow', ports, isPrepended }];
  return UNCONDITIONAL_RULE.test(`${args.join(' ')} `) ? [{ action: 'deny', ports, isPrepended }] : [];
}
