import { defineFinding, defineFindings, type RawFinding } from '../../engine/finding.ts';
import { findDecisiveAttempt } from '../../engine/observation.ts';
import { defineRule } from '../../engine/rule.ts';
import type { RuleContext, RuleResult } from '../../engine/rule-context.ts';
import { type CloudInitRun, describeCloudInitRun, describeCloudInitStep } from '../../model/cloud-init.ts';
import type { CloudInitProblem } from '../../model/console.ts';
import { getKnownValue } from '../../model/fact.ts';
import { findBootFailure } from './guest.ts';

interface CloudInitArgs {
  run: CloudInitRun;
  isFromConsole?: boolean;
}

const OUTPUT_LOG = '/var/log/cloud-init-output.log';

function formatSubject({ isFromConsole }: CloudInitArgs): string {
  return isFromConsole ? 'The console output shows that cloud-init' : 'cloud-init';
}

function formatQuote({ run: { line } }: CloudInitArgs): string {
  return line ? `: "${line}"` : '';
}

export const cloudInitFindings = defineFindings({
  'cloud-init-running': defineFinding<CloudInitArgs>({
    layer: 'user-data',
    severity: 'warning',
    formatSummary: () => 'cloud-init is still running.',
    formatMessage: ({ run, isFromConsole }) =>
      `${isFromConsole ? 'When it last wrote to the console, cloud-init was' : 'cloud-init is still'} ${describeCloudInitRun(run)}, so the user data may not have taken effect yet. \`sshwhy wait --until cloud-init\` waits for it.`,
  }),
  'cloud-init-ended-in-error': defineFinding<CloudInitArgs>({
    layer: 'user-data',
    severity: 'error',
    formatSummary: ({ run }) => `cloud-init ${describeCloudInitRun(run)}.`,
    formatMessage: (args) =>
      `${formatSubject(args)} ${describeCloudInitRun(args.run)}${formatQuote(args)}. ${describeCloudInitStep(args.run) ? 'The setup from that step may be incomplete. ' : ''}${OUTPUT_LOG} on the host has the details.`,
  }),
  'cloud-init-degraded': defineFinding<CloudInitArgs>({
    layer: 'user-data',
    severity: 'warning',
    formatSummary: () => 'cloud-init finished with warnings.',
    formatMessage: (args) =>
      `${formatSubject(args)} is done, but ${args.run.onlyDeprecations ? 'found deprecated settings' : 'may have skipped part of the user data'}${formatQuote(args)}. Run \`cloud-init status --long\` on the host for details.`,
  }),
});

const INVALID_YAML = 'Failed loading yaml blob';
const WARNINGS: Partial<Record<CloudInitProblem, string>> = {
  'invalid-yaml': INVALID_YAML,
  'invalid-schema': 'cloud-config failed schema validation',
  'no-metadata': 'It could not read the instance metadata',
};

function parseConsoleRun({ instance }: RuleContext): CloudInitRun | undefined {
  const progress = instance?.state === 'running' && getKnownValue(instance.console)?.cloudInit;
  if (!progress) return undefined;
  const { failure, isFinished, problems, stage } = progress;
  if (failure) return { state: 'failed', ...failure };
  if (!isFinished) return stage && { state: 'running', stage };
  const line = problems.map((problem) => WARNINGS[problem]).find(Boolean);
  return line ? { state: 'degraded', line } : { state: 'done' };
}

function buildCloudInitFinding(run: CloudInitRun, isFromConsole: boolean): RawFinding | undefined {
  const args = { run, isFromConsole };
  // The console output is delayed, and some AMIs write only the early stages to it.
  if (run.state === 'running')
    return cloudInitFindings.create('cloud-init-running', args, isFromConsole ? { severity: 'note' } : {});
  if (run.state === 'failed')
    return cloudInitFindings.create('cloud-init-ended-in-error', args, { severity: 'warning' });
  if (run.state !== 'degraded') return undefined;
  return cloudInitFindings.create('cloud-init-degraded', args, run.onlyDeprecations ? { severity: 'note' } : {});
}

/** Reports the cloud-init status from the host, or else from the console output. It never decides whether SSH works. */
function checkCloudInit(context: RuleContext): RuleResult {
  const { probe, waitConditions = [], isJump } = context.target;
  const probedRun = findDecisiveAttempt(probe)?.guest?.cloudInit;
  const run = probedRun ?? (findBootFailure(context) ? undefined : parseConsoleRun(context));
  const isAwaited = waitConditions.some(({ kind, state }) => kind === 'cloud-init' && state !== 'not-tried');
  if (!run || run.state === 'not-installed' || isJump || isAwaited) return { findings: [], steps: [] };
  const rawFinding = buildCloudInitFinding(run, !probedRun);
  const hasEnded = run.state === 'done' || run.state === 'degraded';
  const status = rawFinding?.severity === 'warning' ? 'warn' : hasEnded ? 'pass' : 'skipped';
  const summary = `${describeCloudInitRun(run)}${probedRun ? '' : ', from the console output'}`;
  // `user-data-invalid-yaml` already reports this, with the line number.
  const issues = getKnownValue(context.instance?.userData)?.issues ?? [];
  const isReported = run.line?.startsWith(INVALID_YAML) && issues.some(({ code }) => code === 'user-data-invalid-yaml');
  return {
    findings: rawFinding && !isReported ? [rawFinding] : [],
    steps: [{ layer: 'user-data', title: 'cloud-init', status, summary }],
  };
}

export const cloudInitRule = defineRule({
  scope: 'target',
  modes: ['live'],
  findings: [cloudInitFindings],
  evaluate: checkCloudInit,
});
