import type { RuleContext } from '../../../engine/rule-context.ts';
import { SSH_PORT } from '../../../model/defaults.ts';
import { getKnownValue } from '../../../model/fact.ts';
import { detectOperatingSystem } from '../../../model/images.ts';
import { describeSourceLocation } from '../../../model/user-data.ts';
import type { FirewallChange, FirewallTool, HostChanges } from '../../../model/user-data-commands.ts';
import type { Lockout } from './lockout.ts';

type FirewallRule = FirewallChange & { isPrepended?: boolean; match?: string };

/** Actions that may open a port. A conditional change is applied only if it has one of these actions. */
const PERMISSIVE_ACTIONS: FirewallChange['action'][] = ['allow', 'delete-deny', 'disable', 'default-allow', 'flush'];

/** Returns `rules` after `change`, in evaluation order. May mutate `rules`. */
function applyChange(rules: FirewallRule[], change: FirewallRule): FirewallRule[] {
  const { action, isCertain, isPrepended, match } = change;
  if (action === 'flush') return rules.filter((rule) => !isCertain && rule.action !== 'deny');
  if (action.startsWith('delete-'))
    return rules.filter((rule) => rule.match !== match || `delete-${rule.action}` !== action);
  if (!('ports' in change)) return rules;
  const existingIndex = match ? rules.findIndex((rule) => rule.match === match) : -1;
  if (isPrepended) rules.unshift(change);
  else rules[existingIndex < 0 ? rules.length : existingIndex] = change;
  return rules;
}

/**
 * Returns the change that blocks the port in the iptables INPUT chain. ufw uses that chain too: enabling ufw sets the
 * chain's policy and appends the ufw rules.
 */
function findInputChainBlocker(changes: FirewallRule[]): FirewallChange | undefined {
  // An `enable` entry in the chain represents all ufw rules.
  let inputChain: FirewallRule[] = [];
  let ufwRules: FirewallRule[] = [];
  let dropPolicyChange: FirewallChange | undefined;
  let ufwEnableChange: FirewallChange | undefined;
  let isUfwDefaultDeny = true;
  for (const change of changes) {
    const { tool, action } = change;
    if (tool === 'iptables') {
      inputChain = applyChange(inputChain, change);
      if (action.startsWith('default-')) dropPolicyChange = action === 'default-deny' ? change : undefined;
      continue;
    }
    ufwRules = applyChange(ufwRules, change);
    if (action.startsWith('default-')) isUfwDefaultDeny = action === 'default-deny';
    if (action === 'enable') ufwEnableChange ??= change;
    if (action === 'disable') [ufwEnableChange, dropPolicyChange] = [undefined, undefined];
    if (!ufwEnableChange) continue;
    if (action === 'enable' || action.startsWith('default-'))
      dropPolicyChange = isUfwDefaultDeny ? ufwEnableChange : undefined;
    if (!inputChain.includes(ufwEnableChange)) inputChain.push(ufwEnableChange);
  }
  const [rule] = inputChain.flatMap((entry) =>
    entry.action !== 'enable' ? [entry] : ufwEnableChange ? ufwRules.slice(0, 1) : [],
  );
  if (rule) return rule.action === 'deny' ? rule : undefined;
  return dropPolicyChange;
}

/** Returns the change that blocks `port` in firewalld, whose public zone allows only `ssh` and what is added to it. */
function findFirewalldBlocker(changes: FirewallRule[], port: number): FirewallChange | undefined {
  const changesSinceDisable = changes.slice(changes.findLastIndex(({ action }) => action === 'disable') + 1);
  if (changes.reduce(applyChange, []).some(({ action }) => action === 'allow')) return undefined;
  const removal = changesSinceDisable.findLast(({ action, match }) => action === 'delete-allow' && match === 'ssh');
  return port === SSH_PORT ? removal : changesSinceDisable.find(({ action }) => action === 'enable');
}

/** Returns the change that makes an nftables input chain drop the port, if no rule in any chain accepts it. */
function findNftablesBlocker(allChanges: FirewallRule[]): FirewallChange | undefined {
  const changes = allChanges.slice(allChanges.findLastIndex(({ action }) => action === 'flush') + 1);
  const findByAction = (...actions: FirewallRule['action'][]): FirewallRule | undefined =>
    changes.find(({ action }) => actions.includes(action));
  if (findByAction('allow') || !findByAction('enable', 'default-deny')) return undefined;
  return findByAction('deny', 'default-deny');
}

/** Returns the changes that leave `port` blocked regardless of which conditional changes run. */
function findBlockingChanges(allChanges: FirewallChange[], port: number): FirewallChange[] {
  const relevantChanges = allChanges.filter(
    (change) => !('ports' in change) || change.ports.some(({ from, to }) => from <= port && port <= to),
  );
  const shouldApply = ({ isCertain, action }: FirewallChange): boolean =>
    isCertain || PERMISSIVE_ACTIONS.includes(action);
  const inputChainChanges = relevantChanges.filter(({ tool }) => tool === 'ufw' || tool === 'iptables');
  // Enabling ufw can block or open a port, so a conditional `enable` is evaluated both ways.
  const blockerIfUfwEnabled = findInputChainBlocker(
    inputChainChanges.filter((change) => shouldApply(change) || change.action === 'enable'),
  );
  const firewalldChanges = relevantChanges.filter((change) => change.tool === 'firewalld' && shouldApply(change));
  return [
    blockerIfUfwEnabled && findInputChainBlocker(inputChainChanges.filter(shouldApply)),
    findFirewalldBlocker(firewalldChanges, port),
    findNftablesBlocker(relevantChanges.filter(({ tool }) => tool === 'nftables')),
  ].filter((change) => change !== undefined);
}

interface FirewallBlocker {
  change: FirewallChange;
  /** A change that could not be parsed, and is the only one that may open the port. */
  unparsedChange?: FirewallChange;
}

function hasSharedRuleSet(left: FirewallChange, right: FirewallChange): boolean {
  return left.tool === right.tool || [left, right].every(({ tool }) => tool === 'ufw' || tool === 'iptables');
}

function listFirewallBlockers(allChanges: FirewallChange[], port: number): FirewallBlocker[] {
  const definiteBlockers = findBlockingChanges(allChanges, port);
  const parsedChanges = allChanges.filter(({ isUnparsed }) => !isUnparsed);
  const uncertainBlockers = findBlockingChanges(parsedChanges, port).flatMap((change) => {
    const unparsedChange = allChanges.findLast(
      (candidate) => candidate.isUnparsed && hasSharedRuleSet(candidate, change),
    );
    return unparsedChange && !definiteBlockers.some((candidate) => hasSharedRuleSet(candidate, change))
      ? [{ change, unparsedChange }]
      : [];
  });
  return [...definiteBlockers.map((change) => ({ change })), ...uncertainBlockers];
}

const ALLOW_PORT_COMMANDS: Record<FirewallTool, (port: number) => string> = {
  ufw: (port) => `ufw allow ${port}/tcp`,
  iptables: (port) => `iptables -I INPUT -p tcp --dport ${port} -j ACCEPT`,
  nftables: (port) => `nft insert rule FAMILY TABLE CHAIN tcp dport ${port} accept`,
  firewalld: (port) => `firewall-cmd --permanent --add-port=${port}/tcp && firewall-cmd --reload`,
};

export function findFirewallLockouts(
  { firewall, reboots }: HostChanges,
  port: number,
  { instance }: RuleContext,
): Lockout[] {
  const isDefiniteByTool: Record<FirewallTool, boolean> = {
    ufw: (detectOperatingSystem(getKnownValue(instance?.image))?.packageManagers[0] ?? 'apt') === 'apt',
    // A reboot clears iptables rules unless they were saved.
    iptables: reboots.length === 0,
    nftables: false,
    firewalld: true,
  };
  return listFirewallBlockers(firewall, port).map(({ change, unparsedChange }) => ({
    id: `${change.tool}:${port}`,
    change,
    isDefinite: isDefiniteByTool[change.tool] && !unparsedChange,
    cause: `blocks TCP port ${port} with ${change.tool}`,
    manualFix: `Run \`${ALLOW_PORT_COMMANDS[change.tool](port)}\`, and remove any rule that denies the port.`,
    ...(unparsedChange && {
      uncertainCause: `may block TCP port ${port} with ${change.tool}`,
      unless: `the firewall change at ${describeSourceLocation(unparsedChange.location)}, whose rules could not be parsed, opens the port`,
    }),
  }));
}
