import { type Finding, LAYERS, type Report, type Step, type TargetReport } from '../../model/report.ts';
import { formatLayerTitle } from '../../reporters/labels.ts';
import { getWorstStatus } from '../findings.tsx';

/** A row of the path list, with the findings of its layer. */
export interface StepRow extends Step {
  /** Stable across reports. */
  id: string;
  target: TargetReport;
  findings: Finding[];
}

export function getHostName({ name, context, id }: TargetReport): string {
  return name ?? context.host?.value ?? id;
}

/** Lists the steps of each jump host, then the target's. A layer with findings but no step also gets a row. */
export function listStepRows(report: Report | undefined): StepRow[] {
  const { targets = [], findings: allFindings = [] } = report ?? {};
  const findOwner = (finding: Finding): TargetReport | undefined =>
    targets.find(({ id }) => id === finding.target) ?? targets.at(-1);
  return targets.flatMap((target, targetIndex) =>
    LAYERS.flatMap((layer): StepRow[] => {
      const findings = allFindings.filter((finding) => finding.layer === layer && findOwner(finding) === target);
      const steps = target.path.filter((step) => step.layer === layer);
      if (steps.length === 0 && findings[0]) {
        steps.push({
          layer,
          title: formatLayerTitle(layer),
          status: getWorstStatus(findings),
          summary: findings[0].message,
        });
      }
      return steps.map((step, index) => ({ ...step, id: `${targetIndex}/${layer}/${index}`, target, findings }));
    }),
  );
}

/** Finds the row to select by default: the root cause, else the pending step, else the last step that passed. */
export function findDefaultRow(rows: StepRow[], report: Report | undefined): StepRow | undefined {
  const rootCause = report?.findings.find(({ severity }) => severity !== 'note');
  const causeRows = rows.filter(({ findings }) => rootCause && findings.includes(rootCause));
  return (
    causeRows.find(({ status }) => status !== 'pass') ??
    causeRows[0] ??
    rows.find(({ status }) => status === 'pending') ??
    rows.findLast(({ status }) => status === 'pass') ??
    rows[0]
  );
}
