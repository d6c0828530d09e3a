import { UNKNOWN_PLACEHOLDER } from '../../../../model/located-text.ts';
import { ALL_PORTS, type PortSet } from '../../../../model/ports.ts';
import type { FirewallAction } from '../../../../model/user-data-commands.ts';
import { type CommandStep, findFlagValue, hasRedirectedInput } from '../steps.ts';
import { POSSIBLY_ALLOW_ALL_PORTS, parseFirewallPorts } from './ports.ts';

/** Port specifications that ufw definitely accepts. A list or range requires a protocol. */
const VALID_PORT_SPEC = /^(\d+(\/tcp)?|\d+(:\d+)?(,\d+(:\d+)?)*\/tcp|OpenSSH|all(\/tcp)?)$/;
const ANY_SOURCE_RULE = /^((proto tcp|from any|to any( (port|app) \S+)?)( |$))+$/;
const VERBS: Record<string, 'allow' | 'deny'> = { allow: 'allow', limit: 'allow', deny: 'deny', reject: 'deny' };

/** Returns the destination port of a rule. A port after `to ADDRESS from ADDRESS` is the source port. */
function findDestinationPort(words: string[]): string | undefined {
  const destinationWords = words.includes('to') ? words.slice(words.indexOf('to')) : [];
  return destinationWords.slice(0, 3).includes('from') ? undefined : findFlagValue(destinationWords, 'port', 'app');
}

/** Parses a ufw rule. `match` is set only when the rule definitely applies to every source address. */
function parseRule(rawWords: string[]): { ports: PortSet; match?: string } {
  const words = rawWords.filter((word) => !/^(in|log|log-all)$/.test(word));
  const isShort = words.length === 1;
  const protocol = findFlagValue(words, 'proto');
  if (protocol === 'udp') return { ports: [] };
  const port = isShort ? words[0] : findDestinationPort(words);
  const match = `${port ?? 'all'}${protocol ? '/tcp' : ''}`.replace(/^ssh(\/tcp)?$/, '22/tcp');
  const isExact = VALID_PORT_SPEC.test(match) && (isShort ? port !== 'all' : ANY_SOURCE_RULE.test(words.join(' ')));
  return { ports: parseFirewallPorts(port) ?? ALL_PORTS, ...(isExact && { match }) };
}

export function parseUfwActions({ operands, args, command }: CommandStep): FirewallAction[] {
  if (args.includes('--dry-run')) return [];
  const commentIndex = operands.indexOf('comment');
  const ruleWords = operands.slice(operands[0] === 'rule' ? 1 : 0, commentIndex < 0 ? undefined : commentIndex);
  const [first = '', second = ''] = ruleWords.map((word) => word.toLowerCase());
  if (first === 'enable' || first === 'disable') return [{ action: first }];
  if (first === 'reset') {
    // `ufw reset` prompts for confirmation, and aborts when there is no input.
    const isConfirmed = args.includes('--force') || args.includes('-f') || hasRedirectedInput(command);
    return isConfirmed ? [{ action: 'disable' }, { action: 'flush' }] : [];
  }
  if (first === 'route' || ruleWords.some((word) => /^(out|outgoing|output|routed|forward)$/i.test(word))) return [];
  if (first === 'default') return [{ action: VERBS[second] === 'deny' ? 'default-deny' : 'default-allow' }];

  const verbIndex = { insert: 2, prepend: 1, delete: 1 }[first] ?? 0;
  const [verb = '', ...words] = ruleWords.slice(verbIndex);
  const action = VERBS[verb.toLowerCase()];
  if (!action) return first === 'delete' || verb.includes(UNKNOWN_PLACEHOLDER) ? [POSSIBLY_ALLOW_ALL_PORTS] : [];
  const { ports, match } = parseRule(words);
  if (first === 'delete') {
    // ufw deletes a rule only if its action, logging option and comment also match.
    if (match && verb === 'allow' && commentIndex < 0) return [{ action: 'delete-allow', match }];
    if (action === 'allow') return [];
    return match ? [{ action: 'delete-deny', match }] : [POSSIBLY_ALLOW_ALL_PORTS];
  }
  if (action === 'deny') return match && verbIndex === 0 ? [{ action, ports, match }] : [];
  // A rule that contains an unknown value may replace any earlier rule.
  const canTakePrecedence = verbIndex > 0 || words.some((word) => word.includes(UNKNOWN_PLACEHOLDER));
  const isDeletable = verb === 'allow' && !words.some((word) => word.startsWith('log'));
  return [
    {
      action,
      ports,
      isPrepended: canTakePrecedence || (!isDeletable && match !== undefined),
      ...(isDeletable && match && { match }),
    },
  ];
}
