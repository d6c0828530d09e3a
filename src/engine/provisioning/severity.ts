import type { ProvisionerConnection } from '../../model/iac.ts';
import type { RawFinding } from '../finding.ts';
import type { RuleContext, RuleResult } from '../rule-context.ts';

function downgradeFinding(rawFinding: RawFinding, { downgradeReason, command }: ProvisionerConnection): RawFinding {
  const { severity, message } = rawFinding;
  // Never propose opening a port that no provisioner needs.
  if (downgradeReason?.kind === 'not-required') return { ...rawFinding, severity: 'note', fix: undefined };
  if (!downgradeReason || severity === 'note') return rawFinding;
  if (downgradeReason.kind === 'may-not-exist') {
    if (severity !== 'error') return rawFinding;
    const uncertainty = `Cannot determine whether the provisioner runs: ${downgradeReason.reason}.`;
    return { ...rawFinding, severity: 'undecided', message: `${message} ${uncertainty}` };
  }
  if (severity === 'warning' || rawFinding.isValidationError) return rawFinding;
  return {
    ...rawFinding,
    severity: 'warning',
    message: `${message} The apply continues because ${command?.isFailureIgnored ? `the script ignores the exit status of ${command.program}` : 'on_failure is continue'}.`,
  };
}

/** Gives each finding a source location, and adjusts its severity to the effect of `connection` on the apply. */
export function adjustProvisionerFindings(
  { findings, steps }: RuleResult,
  context: RuleContext,
  connection: ProvisionerConnection,
): RuleResult {
  const findDeclarationLocation = (id: string | undefined): RawFinding['location'] =>
    id === undefined ? undefined : context.iac?.declarations[id]?.location;
  return {
    findings: findings.map((rawFinding) => ({
      ...downgradeFinding(rawFinding, connection),
      resource: rawFinding.resource ?? connection.resource ?? context.target.id,
      location: rawFinding.location ?? findDeclarationLocation(rawFinding.resource) ?? connection.location,
    })),
    steps: steps.map((step) =>
      connection.downgradeReason && step.status === 'fail' ? { ...step, status: 'warn' } : step,
    ),
  };
}
