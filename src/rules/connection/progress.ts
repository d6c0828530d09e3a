import { defineFinding, defineFindings, type RawFinding } from '../../engine/finding.ts';
import {
  findDecisiveAttempt,
  getAttemptFailure,
  hasPassedStage,
  isResponseFromOtherHost,
} from '../../engine/observation.ts';
import type { TargetContext } from '../../engine/rule.ts';
import type { RuleContext, RuleResult } from '../../engine/rule-context.ts';
import type { Target } from '../../model/evidence.ts';
import { getKnownValue } from '../../model/fact.ts';
import type { ConnectionAttempt, ConnectionFailure, ConnectionStage } from '../../model/probe.ts';
import type { Step, StepStatus } from '../../model/report.ts';
import { formatDuration } from '../../util/text.ts';
import { findBlockingSshSetting } from './ssh-config.ts';

/** Stock AMIs start sshd and install the key well within this time after an instance starts. */
const BOOT_WINDOW_MS = 180_000;

/** A step in the report, and the range of attempt stages that it covers. */
export interface ConnectionPhase extends Pick<Step, 'layer' | 'title'> {
  /** The name of the phase in "before the … finished". */
  noun: string;
  precedingStage?: ConnectionStage;
  lastStage: ConnectionStage;
}

type PhaseProgress =
  | { kind: 'passed'; attempt: ConnectionAttempt }
  | { kind: 'failed'; attempt: ConnectionAttempt; failure: ConnectionFailure }
  | { kind: 'not-tried' | 'not-reached' | 'pending' | 'abandoned' };

export const progressFindings = defineFindings({
  'probe-unfinished': defineFinding<{ endpoint: string; stage: string }>({
    layer: 'tcp',
    severity: 'undecided',
    formatSummary: ({ stage }) => `The attempt was stopped before the ${stage} finished.`,
    formatMessage: ({ endpoint, stage }) =>
      `The connection attempt to ${endpoint} was stopped before the ${stage} finished, so the result is unknown. Run again with a longer --timeout.`,
  }),
});

export function getPhaseProgress(context: RuleContext, { precedingStage, lastStage }: ConnectionPhase): PhaseProgress {
  const { probe, via } = context.target;
  if (!probe) return { kind: 'not-tried' };
  const attempt = findDecisiveAttempt(probe);
  if (precedingStage && isResponseFromOtherHost(context)) return { kind: 'not-reached' };
  if (attempt && hasPassedStage(attempt, lastStage)) return { kind: 'passed', attempt };
  // A failure is not final while a retry may follow.
  if (!probe.finished) return { kind: 'pending' };
  if (via && probe.attempts.length === 0) return { kind: 'not-reached' };
  if (precedingStage && !(attempt && hasPassedStage(attempt, precedingStage))) return { kind: 'not-reached' };
  const failure = getAttemptFailure(attempt);
  return attempt && failure ? { kind: 'failed', attempt, failure } : { kind: 'abandoned' };
}

export function createPhaseResult(
  phase: ConnectionPhase,
  status: StepStatus,
  summary: string,
  findings: RawFinding[] = [],
): RuleResult {
  return { findings, steps: [{ layer: phase.layer, title: phase.title, status, summary }] };
}

/** Creates the result of a `phase` that has neither passed nor failed. */
export function createIncompletePhaseResult(
  phase: ConnectionPhase,
  kind: Exclude<PhaseProgress['kind'], 'passed' | 'failed'>,
  { target, prediction }: TargetContext,
): RuleResult {
  if (kind === 'pending') return createPhaseResult(phase, 'pending', 'waiting');
  if (kind !== 'abandoned')
    return createPhaseResult(phase, 'skipped', kind === 'not-tried' ? 'not tried' : 'not reached');
  if (prediction.outcome === 'blocks') return createPhaseResult(phase, 'skipped', 'not finished');
  const settingFinding = findBlockingSshSetting(target.probe?.attempts.at(-1));
  if (settingFinding) {
    const status = settingFinding.severity === 'error' ? 'fail' : 'unknown';
    return createPhaseResult(phase, status, 'stopped by a setting in ssh_config', [
      { ...settingFinding, layer: phase.layer },
    ]);
  }
  const rawFinding = progressFindings.create('probe-unfinished', {
    endpoint: formatTargetEndpoint(target),
    stage: phase.noun,
  });
  return createPhaseResult(phase, 'unknown', 'stopped before it finished', [{ ...rawFinding, layer: phase.layer }]);
}

export function formatTargetEndpoint(target: Target): string {
  const host = getKnownValue(target.host)?.value ?? target.id;
  return `${host.includes(':') ? `[${host}]` : host}:${target.port.value}`;
}

export function formatStageDuration(attempt: ConnectionAttempt, ...stages: ConnectionStage[]): string {
  return formatDuration(attempt.stages.reduce((sum, { stage, ms }) => (stages.includes(stage) ? sum + ms : sum), 0));
}

/** Returns the milliseconds since the instance started, or `undefined` unless it may still be booting. */
export function getUptimeIfBooting({ instance, now }: RuleContext): number | undefined {
  if (instance?.startedAt === undefined) return undefined;
  const uptimeMs = now - instance.startedAt;
  return uptimeMs < BOOT_WINDOW_MS ? uptimeMs : undefined;
}
