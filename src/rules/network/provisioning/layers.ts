import type { RawFinding } from '../../../engine/finding.ts';
import type { Prediction } from '../../../engine/rule-context.ts';
import type { Layer, StepStatus } from '../../../model/report.ts';

export function listPredictionErrors({ findings }: Prediction, layer?: Layer): RawFinding[] {
  return findings.filter((rawFinding) => rawFinding.severity === 'error' && (!layer || rawFinding.layer === layer));
}

export function isLayerOpen({ steps }: Prediction, layer: Layer): boolean {
  return steps.some((step) => step.layer === layer && (step.status === 'pass' || step.status === 'warn'));
}

export function overrideStep(prediction: Prediction, layer: Layer, status: StepStatus, summary: string): Prediction {
  return {
    ...prediction,
    outcome: status === 'fail' ? 'blocks' : prediction.outcome,
    steps: prediction.steps.map((step) => (step.layer === layer ? { ...step, status, summary } : step)),
  };
}

export function replaceFindings(
  prediction: Prediction,
  replacedFindings: RawFinding[],
  rawFinding: RawFinding,
): Prediction {
  return {
    ...prediction,
    findings: [rawFinding, ...prediction.findings.filter((candidate) => !replacedFindings.includes(candidate))],
  };
}
