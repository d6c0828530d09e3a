import { ALL_PORTS } from '../../../../model/ports.ts';
import type {
  CommandEffect,
  FirewallAction,
  FirewallChange,
  FirewallTool,
} from '../../../../model/user-data-commands.ts';
import type { FileStep } from '../files.ts';
import { type CommandStep, findFlagValue } from '../steps.ts';
import { listReferencedPaths, resolveStepInput } from '../writes.ts';
import { parseIptablesActions } from './iptables.ts';
import { parseNftablesChanges } from './nftables.ts';
import { ALLOW_ALL_PORTS, findSourceCidr, POSSIBLY_ALLOW_ALL_PORTS, parseFirewallPorts } from './ports.ts';
import { parseIptablesRestoreActions } from './restore.ts';
import { parseUfwActions } from './ufw.ts';

const FIREWALL_CONFIG_PATTERNS: [FirewallTool, RegExp][] = [
  ['ufw', /\/etc\/ufw\/(?!sysctl)|DEFAULT_INPUT_POLICY/],
  ['firewalld', /\/etc\/firewalld\//],
];
/** Commands that replace the rules created by iptables and ufw. */
const LOADS_RULES =
  /^(iptables(-nft|-legacy)?-restore |nft (?!list)|netfilter-persistent (?!save)|(xargs|eval) .*\b(ufw|iptables)\b|service (iptables|nftables|netfilter-persistent) (?!save|status)|systemctl (.* )?((re)?start|reload|stop|--now) (.* )?(iptables|nftables|netfilter-persistent))/;
/** The subset of `LOADS_RULES` that leaves no rules. */
const CLEARS_RULES = /^nft (flush|delete) | (stop|flush|disable)( |$)/;

/** Limits the input of `LOADS_RULES`, which is slow on long command lines. Service commands are shorter than this. */
const MAX_MATCHED_LENGTH = 200;

function parseFirewalldActions({ args }: CommandStep, hasReload: boolean): FirewallAction[] {
  const line = args.join(' ');
  const isActive = (hasReload || !args.includes('--permanent')) && !/--zone[= ](?!public)/.test(line);
  const options = [...line.matchAll(/--(add|remove|set|change)-([a-z-]+)[= ]?(\S*)/g)];
  return options.flatMap(([, verb, objectType, value]): FirewallAction[] => {
    const ports = objectType === 'port' || objectType === 'service' ? parseFirewallPorts(value) : undefined;
    // firewalld allows SSH as a service, so removing port 22 has no effect.
    if (verb === 'remove') {
      return isActive && objectType === 'service'
        ? [{ action: 'enable' }, { action: 'delete-allow', match: `${value}` }]
        : [];
    }
    if (objectType === 'default-zone' && /^(drop|block)$/.test(value ?? '')) return [{ action: 'enable' }];
    return [
      { action: 'enable' },
      { action: 'allow', ports: ports ?? ALL_PORTS, ...(objectType === 'service' && { match: value }) },
    ];
  });
}

/** Lists the possible firewall changes of a file write or command that contains `text`. */
export function findFirewallConfigEdits(text: string, effect: CommandEffect): FirewallChange[] {
  const action = /DEFAULT_INPUT_POLICY.{0,40}ACCEPT/.test(text) ? ALLOW_ALL_PORTS : POSSIBLY_ALLOW_ALL_PORTS;
  return FIREWALL_CONFIG_PATTERNS.filter(([, pattern]) => pattern.test(text)).map(([tool]) => ({
    ...effect,
    tool,
    ...action,
  }));
}

function findStoppedFirewall({ name, args }: CommandStep): FirewallTool | undefined {
  const isStop = /^(systemctl|service)$/.test(name) && args.some((arg) => /^(stop|--now)$/.test(arg));
  if (!isStop || args.includes('enable')) return undefined;
  return (['ufw', 'firewalld'] as const).find((tool) => args.some((arg) => arg.startsWith(tool)));
}

/** Parses `xargs ufw allow`, whose ports are the words of its input. */
function parseXargsAllowActions(step: CommandStep): FirewallAction[] {
  return resolveStepInput(step)
    .trim()
    .split(/\s+/)
    .map((word) => ({ action: 'allow', ports: parseFirewallPorts(word) ?? ALL_PORTS }));
}

function listStepChanges(step: CommandStep, hasReload: boolean, files: ReadonlyMap<string, string>): FirewallChange[] {
  const { name, args, command, effect } = step;
  const toChanges = (tool: FirewallTool, actions: FirewallAction[]): FirewallChange[] =>
    actions.map((action) => ({ ...effect, tool, ...action }));
  if (name === 'ufw') return toChanges('ufw', parseUfwActions(step));
  if (name === 'xargs' && findFlagValue(args, 'ufw') === 'allow') return toChanges('ufw', parseXargsAllowActions(step));
  if (/^iptables(-nft|-legacy)?$/.test(name)) return toChanges('iptables', parseIptablesActions(args));
  if (/^firewall(-offline)?-cmd$/.test(name)) return toChanges('firewalld', parseFirewalldActions(step, hasReload));
  const restoreActions = parseIptablesRestoreActions(step, files);
  if (restoreActions) return toChanges('iptables', restoreActions);
  const line = `${name} ${args.join(' ')}`;
  const texts = [line, ...command.redirects.map(({ target }) => target?.partialValue ?? '')];
  const nftablesChanges = texts.flatMap((text) => parseNftablesChanges(text, effect));
  if (LOADS_RULES.test(line.slice(0, MAX_MATCHED_LENGTH))) {
    const uncertainty = CLEARS_RULES.test(line) ? {} : { isUnparsed: true as const };
    return [
      ...toChanges('iptables', [
        { action: 'default-allow', ...uncertainty },
        { ...ALLOW_ALL_PORTS, ...uncertainty },
      ]),
      ...nftablesChanges,
    ];
  }
  const stoppedFirewall = findStoppedFirewall(step);
  return stoppedFirewall
    ? toChanges(stoppedFirewall, [{ action: 'disable' }])
    : [...findFirewallConfigEdits(texts.join(' '), effect), ...nftablesChanges];
}

/** Lists the firewall changes of `steps`. `initialFiles` maps the path of each preexisting file to its content. */
export function listFirewallChanges(steps: FileStep[], initialFiles?: ReadonlyMap<string, string>): FirewallChange[] {
  const hasReload = steps.some(({ name, args }) => name === 'firewall-cmd' && args.includes('--reload'));
  const files = new Map(initialFiles);
  return steps.flatMap((step) => {
    const changes = listStepChanges(step, hasReload, files);
    // Any other reference to a file may modify it, so its content becomes unknown.
    if (step.name !== 'chmod') for (const path of listReferencedPaths(step)) files.delete(path);
    for (const change of step.fileChanges)
      if (step.effect.isCertain && change.operation === 'write' && !change.isAppend)
        files.set(change.path, change.text);
    const sourceCidr = changes.length === 1 && findSourceCidr(step.args.join(' '));
    return changes.map((change) => (sourceCidr && change.action === 'allow' ? { ...change, sourceCidr } : change));
  });
}
