import { defineFinding, defineFindings, getStepStatus, type RawFinding } from '../../engine/finding.ts';
import { classifySymptom } from '../../engine/observation.ts';
import { defineRule } from '../../engine/rule.ts';
import type { RuleResult } from '../../engine/rule-context.ts';
import type { Step } from '../../model/report.ts';
import { isConditionMet, type WaitCondition } from '../../model/wait-condition.ts';
import { collapseWhitespace } from '../../util/text.ts';
import { cloudInitFindings } from '../instance/cloud-init.ts';

const GOAL_STEPS: Record<WaitCondition['kind'], Pick<Step, 'layer' | 'title'>> = {
  'cloud-init': { layer: 'user-data', title: 'cloud-init' },
  command: { layer: 'script', title: 'Command' },
};

interface GoalOutput {
  detail: string;
  output: string;
}

function formatOutputSuffix(source: string, output: string): string {
  return output ? ` ${source}: ${output}` : '';
}

const findings = defineFindings({
  'cloud-init-unfinished': defineFinding<GoalOutput>({
    layer: 'user-data',
    severity: 'error',
    formatSummary: () => 'cloud-init did not finish before the timeout.',
    formatMessage: ({ detail }) =>
      `cloud-init's status was still "${detail}". /var/log/cloud-init-output.log shows its progress; if it is only slow, increase --timeout.`,
  }),
  'cloud-init-absent': defineFinding<GoalOutput>({
    layer: 'user-data',
    severity: 'error',
    formatSummary: ({ detail }) => `cloud-init is ${detail} on the host.`,
    formatMessage: ({ detail }) =>
      `cloud-init is ${detail}, so it will never finish. Use --until ssh, or --command with a test of what you need.`,
  }),
  'wait-command-failed': defineFinding<GoalOutput>({
    layer: 'script',
    severity: 'error',
    formatSummary: ({ detail }) => `SSH works, but the command ${detail}.`,
    formatMessage: ({ detail, output }) =>
      `On its last attempt, the command ${detail}.${formatOutputSuffix('Its stderr', output)}`,
  }),
  'wait-goal-unknown': defineFinding<GoalOutput & { commandName: string }>({
    layer: 'script',
    severity: 'undecided',
    formatSummary: ({ commandName }) => `SSH works, but the result of ${commandName} is unknown.`,
    formatMessage: ({ commandName, detail, output }) =>
      `The login worked, but ${commandName} ${detail}. Run it manually on the host.${formatOutputSuffix('Its output', output)}`,
  }),
});

function createGoalFinding({ kind, state, detail, output, run }: WaitCondition): RawFinding | undefined {
  const goalOutput = { detail, output: collapseWhitespace(output) };
  if (state === 'met') return undefined;
  if (state === 'not-tried' || state === 'unreadable') {
    const commandName = kind === 'command' ? 'the command' : '`cloud-init status`';
    const failureDescription = state === 'not-tried' ? 'could not be run over that connection' : detail;
    return {
      ...findings.create('wait-goal-unknown', { ...goalOutput, commandName, detail: failureDescription }),
      layer: GOAL_STEPS[kind].layer,
    };
  }
  if (kind === 'command') return findings.create('wait-command-failed', goalOutput);
  if (run?.state === 'failed') return cloudInitFindings.create('cloud-init-ended-in-error', { run });
  if (run?.state === 'degraded') return cloudInitFindings.create('cloud-init-degraded', { run });
  return findings.create(state === 'absent' ? 'cloud-init-absent' : 'cloud-init-unfinished', goalOutput);
}

/**
 * Evaluates the conditions that `wait` checks after the login. If the connection was lost, earlier results are reported
 * only as notes.
 */
export const goalsRule = defineRule({
  scope: 'target',
  modes: ['live'],
  findings: [findings],
  evaluate({ target }): RuleResult {
    const isConnected = classifySymptom(target.probe) === 'connected';
    const result: RuleResult = { findings: [], steps: [] };
    let isReached = isConnected;
    for (const goal of target.waitConditions ?? []) {
      if (goal.state === 'not-tried' && !isReached) {
        result.steps.push({ ...GOAL_STEPS[goal.kind], status: 'skipped', summary: 'not reached' });
        continue;
      }
      const goalFinding = createGoalFinding(goal);
      const rawFinding: RawFinding | undefined =
        goalFinding && !isConnected ? { ...goalFinding, severity: 'note' } : goalFinding;
      if (rawFinding) result.findings.push(rawFinding);
      result.steps.push({
        ...GOAL_STEPS[goal.kind],
        status: rawFinding ? (getStepStatus([rawFinding]) ?? 'skipped') : 'pass',
        summary: goal.detail,
      });
      isReached &&= isConditionMet(goal);
    }
    return result;
  },
});
