import type { FirewallChain, FirewallRule, FirewallTable } from '../../model/host-firewall.ts';
import { matchAll, matchCondition, type Packet } from './packet.ts';

export interface FirewallBlocker {
  table: FirewallTable;
  chain: string;
  /** Absent if the policy of `chain` drops the packet. */
  rule?: FirewallRule;
  /** The chains that the packet entered, starting with the base chain. */
  visitedChains: string[];
}

export interface FirewallResult {
  /** The rules that definitely block the packet, in traversal order. */
  blockers: FirewallBlocker[];
  /** The text of the first rule that leaves the result of a base chain unknown. */
  undecidedRule?: string;
}

type Outcome = 'accept' | 'return' | 'unmodeled' | Pick<FirewallBlocker, 'chain' | 'rule'>;
type BaseChain = Required<FirewallChain>;

interface ChainResult {
  /** Every possible outcome, since a rule with an unknown match may or may not apply. */
  outcomes: Set<Outcome>;
  undecidedRule?: string;
}

const HOOK_ORDER = ['ingress', 'prerouting', 'input'];
/** Connection tracking assigns the state at this priority of the prerouting hook. */
const CONNTRACK_PRIORITY = -200;
/** Two blockers already make a result unknown, so more are not tracked. */
const MAX_TRACKED_OUTCOMES = 5;
const MAX_BANS_PER_CHAIN = 8;

function traverseBaseChain(
  table: FirewallTable,
  { name: baseName, base }: BaseChain,
  packet: Packet,
  skippedRules: Set<FirewallRule | undefined>,
): ChainResult & Pick<FirewallBlocker, 'visitedChains'> {
  const rulesByChain = new Map(table.chains.map(({ name, rules }) => [name, rules]));
  const results = new Map<string, ChainResult>();
  const hasState = base.hook === 'input' || (base.hook === 'prerouting' && base.priority > CONNTRACK_PRIORITY);

  function applyAction(chain: string, rule: FirewallRule): ChainResult {
    const { action, targetChain = '' } = rule;
    if (action === 'jump' || action === 'goto') return traverseChain(targetChain);
    return { outcomes: new Set([action === 'drop' || action === 'reject' ? { chain, rule } : action]) };
  }

  function traverseChain(chain: string): ChainResult {
    const cachedResult = results.get(chain);
    if (cachedResult) return cachedResult;
    // The kernel rejects loops, but the listing can come from a file.
    results.set(chain, { outcomes: new Set(['unmodeled']) });
    const result: ChainResult = { outcomes: new Set() };
    let canContinue = true;
    for (const rule of rulesByChain.get(chain) ?? []) {
      const isMatch = matchAll(
        rule.conditions.map((condition) =>
          condition.field === 'state' && !hasState ? undefined : matchCondition(condition, packet),
        ),
      );
      if (isMatch === false || skippedRules.has(rule)) continue;
      const { outcomes, undecidedRule } = applyAction(chain, rule);
      const isResumed = rule.action === 'jump' && outcomes.has('return');
      for (const outcome of outcomes) {
        if (outcome === 'return' && isResumed) continue;
        if (typeof outcome === 'string' || result.outcomes.size < MAX_TRACKED_OUTCOMES) result.outcomes.add(outcome);
        result.undecidedRule ??= !isMatch || rule.action === 'unmodeled' ? rule.text : undecidedRule;
      }
      canContinue = !isMatch || isResumed;
      if (!canContinue) break;
    }
    if (canContinue) result.outcomes.add('return');
    results.set(chain, result);
    return result;
  }

  const { outcomes, undecidedRule } = traverseChain(baseName);
  if (outcomes.delete('return')) outcomes.add(base.policy === 'drop' ? { chain: baseName } : 'accept');
  return { outcomes, undecidedRule, visitedChains: [...results.keys()] };
}

/**
 * Evaluates `packet` in every base chain of `tables`, since each one must accept it. Traversal continues past a blocker
 * for which `isBan` is true, because the repair removes that rule and the later rules then apply.
 */
export function evaluateFirewall(
  tables: FirewallTable[],
  packet: Packet,
  isBan: (blocker: FirewallBlocker) => boolean,
): FirewallResult {
  const baseChains = tables
    .filter(({ family = packet.family }) => family === packet.family)
    .flatMap((table) => table.chains.flatMap(({ base, ...chain }) => (base ? [{ table, ...chain, base }] : [])))
    .sort(
      ({ base: left }, { base: right }) =>
        HOOK_ORDER.indexOf(left.hook) - HOOK_ORDER.indexOf(right.hook) || left.priority - right.priority,
    );
  const result: FirewallResult = { blockers: [] };
  for (const { table, ...chain } of baseChains) {
    const skippedRules = new Set<FirewallRule | undefined>();
    while (skippedRules.size < MAX_BANS_PER_CHAIN) {
      const { outcomes, undecidedRule, visitedChains } = traverseBaseChain(table, chain, packet, skippedRules);
      const [outcome] = outcomes;
      if (outcomes.size === 1 && outcome === 'accept') break;
      // An ingress chain applies only to its own device, which is not modeled.
      if (outcomes.size > 1 || typeof outcome !== 'object' || chain.base.hook === 'ingress') {
        result.undecidedRule ??= undecidedRule ?? `chain ${chain.name}`;
        // Later chains may see a different packet, or none.
        if (outcomes.has('unmodeled')) return result;
        break;
      }
      const blocker = { table, ...outcome, visitedChains };
      result.blockers.push(blocker);
      if (!isBan(blocker)) break;
      skippedRules.add(blocker.rule);
    }
  }
  return result;
}
