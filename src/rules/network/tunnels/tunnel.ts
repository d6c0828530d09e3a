import type { RawFinding } from '../../../engine/finding.ts';
import type { Prediction, RuleContext } from '../../../engine/rule-context.ts';
import type { Missing } from '../../../model/fact.ts';
import type { Step } from '../../../model/report.ts';
import { missingFactFindings } from '../hop.ts';
import { computePathOutcome, predictPath } from '../index.ts';

/** The result of checking the tunnel itself. */
export interface TunnelState extends Pick<Step, 'status' | 'summary'> {
  findings: RawFinding[];
}

export function createUnknownTunnelState(condition: string, missingReason: Missing, resource: string): TunnelState {
  if (missingReason.pending) return { status: 'pending', summary: 'checking', findings: [] };
  const rawFinding = missingFactFindings.create(
    'way-unknown',
    { condition, reason: missingReason.missing, iamAction: missingReason.iamAction },
    { resource, missingFact: missingReason },
  );
  return { status: 'unknown', summary: `unknown: ${missingReason.missing}`, findings: [rawFinding] };
}

export function createBlockedTunnelState(summary: string, rawFinding: RawFinding): TunnelState {
  return { status: 'fail', summary, findings: [rawFinding] };
}

export function replaceRouteStep(path: Prediction, routePrediction: Prediction): Prediction {
  const steps = path.steps.map((step, index) =>
    step.layer === 'route' ? (routePrediction.steps[index] ?? step) : step,
  );
  const findings = [
    ...routePrediction.findings.filter(({ layer }) => layer === 'route'),
    ...path.findings.filter(({ layer }) => layer !== 'route'),
  ];
  return { outcome: computePathOutcome(steps), steps, findings };
}

/** Shows the tunnel as the route step of `path`, unless the tunnel passes and the route does not. */
export function addTunnelStep(path: Prediction, title: string, { findings, ...tunnel }: TunnelState): Prediction {
  const steps = path.steps.map((step): Step => {
    if (step.layer !== 'route') return step;
    const keepsRouteStep = tunnel.status === 'pass' && step.status !== 'pass' && step.status !== 'skipped';
    return keepsRouteStep ? step : { layer: step.layer, title, ...tunnel };
  });
  return { outcome: computePathOutcome(steps), steps, findings: [...findings, ...path.findings] };
}

/** Checks only the instance state. `summary` explains why the other steps are skipped. */
export function predictInstanceState(context: RuleContext, summary: string): Prediction {
  const prediction = predictPath(context);
  const findings = prediction.findings.filter(({ layer }) => layer === 'instance');
  const steps = prediction.steps.map((step) =>
    step.layer === 'instance' ? step : { layer: step.layer, title: step.title, status: 'skipped' as const, summary },
  );
  return { outcome: findings.some(({ severity }) => severity === 'error') ? 'blocks' : 'allows', findings, steps };
}
