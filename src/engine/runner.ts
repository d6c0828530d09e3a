import type { RawFinding } from './finding.ts';
import { reconcilePrediction } from './observation.ts';
import { adjustProvisionerFindings } from './provisioning/severity.ts';
import { type Rule, type RuleMode, selectRules, type TargetContext } from './rule.ts';
import { NO_PREDICTION, type Prediction, type RuleContext, type RuleResult } from './rule-context.ts';
import { classifySkippedChecks } from './skipped-checks.ts';

/** Predicts the connection of `context` with the `path` rule that `rules` has for `mode`. */
export function runPathRule(rules: Rule[], mode: RuleMode, context: RuleContext): Prediction {
  return selectRules(rules, 'path', mode)[0]?.evaluate?.(context) ?? NO_PREDICTION;
}

/** Appends the results of `rules` to `previous`. */
function evaluateRules(rules: Rule<'target' | 'instance'>[], context: TargetContext, previous: RuleResult): RuleResult {
  const [findings, steps] = [[...previous.findings], [...previous.steps]];
  for (const rule of rules) {
    const result = rule.evaluate?.(context);
    if (!result) continue;
    findings.push(...result.findings);
    steps.push(...result.steps);
  }
  return { findings, steps };
}

function postprocessResult(rules: Rule[], context: TargetContext, { findings, steps }: RuleResult): RuleResult {
  return {
    findings: rules.reduce((current, rule) => rule.postprocess?.(current, context) ?? current, findings),
    steps,
  };
}

/** Drops the shell layer, which a jump host does not need, and names the jump host in each summary. */
function toJumpHostResult({ findings, steps }: RuleResult, { target }: RuleContext): RuleResult {
  const prefixSummary = (rawFinding: RawFinding): RawFinding =>
    rawFinding.namesJumpHost ? rawFinding : { ...rawFinding, summary: `Jump host ${target.id}: ${rawFinding.summary}` };
  return {
    findings: findings.filter(({ layer }) => layer !== 'shell').map(prefixSummary),
    steps: steps.filter(({ layer }) => layer !== 'shell'),
  };
}

function runTargetRules(rules: Rule[], context: TargetContext): RuleResult {
  const { mode, target, prediction } = context;
  // A scan that connected to the target has the evidence of a live diagnosis.
  const evaluatedRules = selectRules(rules, 'target', mode === 'scan' && target.probe ? 'live' : mode);
  const initialResult = evaluateRules(evaluatedRules, context, prediction);
  const result = postprocessResult(selectRules(rules, 'target', mode), context, initialResult);
  if (mode === 'preflight' && target.connection) return adjustProvisionerFindings(result, context, target.connection);
  return target.isJump ? toJumpHostResult(result, context) : result;
}

/**
 * Runs the `path`, `target` and `instance` rules of `mode` for one connection.
 * @param isFirstOfInstance Whether this is the first connection to its instance; `instance` rules evaluate only then.
 */
export function runRules(
  rules: Rule[],
  mode: RuleMode,
  ruleContext: RuleContext,
  isFirstOfInstance = true,
): RuleResult {
  const prediction = reconcilePrediction(ruleContext, runPathRule(rules, mode, ruleContext));
  const context = { ...ruleContext, mode, prediction };
  const instanceRules = selectRules(rules, 'instance', mode);
  const result = evaluateRules(isFirstOfInstance ? instanceRules : [], context, runTargetRules(rules, context));
  return classifySkippedChecks(postprocessResult(instanceRules, context, result), context);
}
