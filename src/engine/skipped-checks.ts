import { getMissingInput } from '../model/fact.ts';
import type { RawFinding } from './finding.ts';
import { classifySymptom } from './observation.ts';
import type { RuleContext, RuleResult } from './rule-context.ts';

/** Checks whether the verdict for `target` relies on the check that `rawFinding` reports as skipped. */
function isCheckRequired({ layer }: RawFinding, { target, iac }: RuleContext): boolean {
  // For an existing host, only the login is predicted, and a connection attempt supersedes that prediction.
  if (!iac?.isPreflight || !target.connection) return layer === 'auth' && !target.probe;
  const { downgradeReason } = target.connection;
  return !downgradeReason || downgradeReason.kind === 'may-not-exist';
}

/** Checks for an assumption about a connection that succeeded, or that nothing makes. */
function isUnusedAssumption({ isAssumption, severity, layer }: RawFinding, { target }: RuleContext): boolean {
  if (!isAssumption || severity !== 'note') return false;
  // A connection does not confirm what Ansible needs after the login.
  if (target.inventoryHost && layer === 'shell') return false;
  return target.connection?.downgradeReason?.kind === 'not-required' || classifySymptom(target.probe) === 'connected';
}

function classifySkippedCheck(rawFinding: RawFinding, context: RuleContext): RawFinding {
  const { isSkippedCheck, severity, missingFact } = rawFinding;
  if (!isSkippedCheck || severity !== 'note') return rawFinding;
  if (!isCheckRequired(rawFinding, context)) return { ...rawFinding, isSkippedCheck: undefined };
  return missingFact && getMissingInput(missingFact) ? { ...rawFinding, severity: 'undecided' } : rawFinding;
}

/**
 * Classifies each skipped check in `result`. It is a plain note if the verdict does not rely on it, undecided if the
 * user can supply its missing fact, and otherwise remains an assumption.
 */
export function classifySkippedChecks(result: RuleResult, context: RuleContext): RuleResult {
  const findings = result.findings
    .filter((rawFinding) => !isUnusedAssumption(rawFinding, context))
    .map((rawFinding) => classifySkippedCheck(rawFinding, context));
  const undecidedLayers = new Set(
    findings.filter(({ severity }) => severity === 'undecided').map(({ layer }) => layer),
  );
  const steps = result.steps.map((step) =>
    step.status === 'skipped' && undecidedLayers.has(step.layer) ? { ...step, status: 'unknown' as const } : step,
  );
  return { findings, steps };
}
