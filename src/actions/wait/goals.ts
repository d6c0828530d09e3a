import { setTimeout as sleep } from 'node:timers/promises';
import { type CloudInitRun, describeCloudInitRun } from '../../model/cloud-init.ts';
import { maskConsoleExcerpt } from '../../model/secrets/excerpt.ts';
import { hasConditionFailed, isConditionMet, type WaitCondition } from '../../model/wait-condition.ts';
import type { StagedAttempt } from '../../sources/ssh/index.ts';
import {
  CLOUD_INIT_FUNCTION,
  parseCloudInitOutput,
  parseScriptValues,
  type RemoteRunner,
} from '../../sources/ssh/index.ts';
import { MAX_OUTPUT_LENGTH, runInLoginShell, type ShellResult } from './login-shell.ts';

/** `wait` returns within a second of the host becoming ready. This leaves half of that second for the command. */
const RETRY_INTERVAL_MS = 500;
/** Only the end of the error output is kept, because it usually contains the cause. */
const OUTPUT_TAIL_LENGTH = 2000;

const CLOUD_INIT_STATUS_SCRIPT = `${CLOUD_INIT_FUNCTION}\ncloud_init patiently`;
const GOAL_STATES: Record<CloudInitRun['state'], WaitCondition['state']> = {
  'not-started': 'unmet',
  running: 'unmet',
  done: 'met',
  degraded: 'degraded',
  failed: 'failed',
  disabled: 'absent',
  'not-installed': 'absent',
};

function getOutputTail(text: string): string {
  return text.trim().slice(-OUTPUT_TAIL_LENGTH);
}

export function evaluateCloudInitGoal(
  { stdout, stderr, status, failureReason }: ShellResult,
  maskText?: (text: string) => string,
): WaitCondition {
  const run = status === undefined ? undefined : parseCloudInitOutput(stdout, maskText);
  if (run)
    return { kind: 'cloud-init', state: GOAL_STATES[run.state], detail: describeCloudInitRun(run), output: '', run };
  const output = maskConsoleExcerpt(parseScriptValues(stdout, 'ci-status').at(-1) ?? getOutputTail(stderr));
  return { kind: 'cloud-init', state: 'unreadable', detail: failureReason ?? 'returned no status', output, run };
}

export function evaluateCommandGoal({ stderr, status, failureReason, isTooLong }: ShellResult): WaitCondition {
  const base = { kind: 'command', output: getOutputTail(stderr) } as const;
  if (isTooLong) return { ...base, state: 'failed', detail: `printed more than ${MAX_OUTPUT_LENGTH} characters` };
  if (status === 0) return { ...base, state: 'met', detail: 'succeeded', output: '' };
  return { ...base, state: 'unmet', detail: failureReason ?? `exited with ${status}` };
}

/** Tracks the conditions to wait for after login. It persists across connections, because the host may reboot. */
export class GoalTracker {
  readonly goals: WaitCondition[];
  /** The command's output, once it has succeeded. It may contain a secret, so it is not part of the evidence. */
  stdout: string | undefined;
  private readonly command: string | undefined;

  constructor({ cloudInit, command }: { cloudInit?: boolean; command?: string }) {
    const kinds: WaitCondition['kind'][] = [];
    if (cloudInit) kinds.push('cloud-init');
    if (command !== undefined) kinds.push('command');
    this.goals = kinds.map((kind) => ({ kind, state: 'not-tried', detail: 'not tried', output: '' }));
    this.command = command;
  }

  /** Retries the goals on one connection until all are met, one fails permanently, or the timeout expires. */
  async runUntilMet(
    attempt: StagedAttempt,
    runRemote: RemoteRunner,
    { getRemainingMs, onChange }: { getRemainingMs: () => number; onChange: (goal: WaitCondition) => void },
  ): Promise<void> {
    attempt.pauseBeforeStage('command');
    for (const goal of this.goals) {
      while (!isConditionMet(goal)) {
        const userCommand = goal.kind === 'command' ? this.command : undefined;
        const options = {
          pipefail: userCommand !== undefined,
          timeoutMs: Math.max(RETRY_INTERVAL_MS, getRemainingMs()),
        };
        const result = await runInLoginShell(runRemote, userCommand ?? CLOUD_INIT_STATUS_SCRIPT, options);
        // Keeps the previous result, which is more informative than a run that the deadline interrupted.
        if (result.timedOut && goal.state !== 'not-tried' && !result.stderr) return;
        const maskedResult = { ...result, stderr: attempt.redactOutput(result.stderr) };
        Object.assign(
          goal,
          userCommand === undefined
            ? evaluateCloudInitGoal(maskedResult, attempt.redactOutput)
            : evaluateCommandGoal(maskedResult),
        );
        onChange(goal);
        if (isConditionMet(goal)) {
          if (userCommand !== undefined) this.stdout = result.stdout;
        } else if (hasConditionFailed(goal) || getRemainingMs() <= RETRY_INTERVAL_MS) return;
        else await attempt.waitFor(sleep(RETRY_INTERVAL_MS));
      }
    }
  }
}
