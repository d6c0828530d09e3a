import type { Target } from '../../model/evidence.ts';
import type { TargetReport } from '../../model/report.ts';
import { TERRAFORM_TERMS, type ToolTerms } from '../../model/tool-terms.ts';
import { formatQuantity } from '../../util/text.ts';

function isConnectionRequired(target: Target | undefined): boolean {
  return target?.connection?.downgradeReason?.kind !== 'not-required';
}

/** Formats the summary of a preflight with no errors or undecided findings. It claims only what was checked. */
export function formatPreflightSummary(
  targets: Target[],
  reports: TargetReport[],
  { run }: ToolTerms = TERRAFORM_TERMS,
): string {
  const hasWarnings = reports.some(
    ({ path }, index) => isConnectionRequired(targets[index]) && path.some(({ status }) => status === 'warn'),
  );
  const requiredTargets = targets.filter(isConnectionRequired);
  const checkedCount = requiredTargets.filter(({ instanceId }) => typeof instanceId === 'string').length;
  const uncheckedCount = requiredTargets.length - checkedCount;
  const optionalCount = targets.length - requiredTargets.length;
  const connections = formatQuantity(checkedCount, 'SSH connection');
  return [
    requiredTargets.length === 0 && 'No provisioner connects over SSH, so there is no connection to check.',
    checkedCount > 0 &&
      (hasWarnings
        ? `Of ${connections}, none is certain to fail the ${run}.`
        : `The configuration allows ${connections}; none was attempted.`),
    uncheckedCount > 0 &&
      `The path of ${formatQuantity(uncheckedCount, 'connection')} was not checked: not SSH to an instance in this configuration.`,
    requiredTargets.length === 0 &&
      optionalCount > 0 &&
      `--require-ssh would check ${formatQuantity(optionalCount, 'instance')}.`,
  ]
    .filter(Boolean)
    .join(' ');
}
