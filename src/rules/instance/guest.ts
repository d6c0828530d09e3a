import { defineFinding, defineFindings, type FixProposal, type RawFinding } from '../../engine/finding.ts';
import { formatEc2Command } from '../../engine/fix/aws-cli.ts';
import { classifySymptom, findDecisiveAttempt, getAttemptFailure, hasPassedStage } from '../../engine/observation.ts';
import { defineRule, type TargetContext } from '../../engine/rule.ts';
import type { Prediction, RuleContext, RuleResult } from '../../engine/rule-context.ts';
import type { BootIssue } from '../../model/console.ts';
import type { AwsScope } from '../../model/evidence.ts';
import { getKnownValue } from '../../model/fact.ts';
import { getInstanceLabel } from '../../model/instance.ts';
import type { Symptom } from '../../model/report.ts';
import { formatDuration, formatList, formatQuantity } from '../../util/text.ts';

interface ConsoleArgs {
  instance: string;
  line: string;
}

const findings = defineFindings({
  'guest-emergency-mode': defineFinding<ConsoleArgs & { isFromFstab: boolean; mounts: string[]; device?: string }>({
    layer: 'instance',
    severity: 'error',
    formatSummary: ({ instance, mounts }) =>
      `${instance} booted into emergency mode${mounts.length > 0 ? `: ${formatList(mounts)} did not mount` : ''}.`,
    formatMessage: ({ instance, line, isFromFstab, mounts, device }) => {
      const mountList = mounts.length > 0 ? formatList(mounts) : 'a file system';
      const cause = isFromFstab
        ? ` It could not mount ${mountList}, which /etc/fstab requires${device ? `: ${device} never appeared` : ''}.`
        : '';
      return `The last boot of ${instance} stopped in emergency mode, before sshd starts.${cause} The console says "${line}"`;
    },
  }),
  'guest-kernel-panic': defineFinding<ConsoleArgs>({
    layer: 'instance',
    severity: 'error',
    formatSummary: ({ instance }) => `The kernel of ${instance} has panicked.`,
    formatMessage: ({ instance, line }) =>
      `The last boot of ${instance} ended in a kernel panic. The console says "${line}"`,
  }),
  'guest-out-of-memory': defineFinding<{ instance: string; process: string; killCount: number; ago?: string }>({
    layer: 'instance',
    severity: 'error',
    formatSummary: ({ instance }) => `${instance} ran out of memory.`,
    formatMessage: ({ instance, process, killCount, ago }) =>
      `The console of ${instance} shows ${formatQuantity(killCount, 'process', 'processes')} killed for lack of memory, most recently ${process}${ago ? `, within the last ${ago}` : ''}. A machine in that state can stall for too long to answer SSH.`,
  }),
  'guest-sshd-failed': defineFinding<ConsoleArgs>({
    layer: 'instance',
    severity: 'error',
    formatSummary: ({ instance }) => `sshd failed to start on ${instance}.`,
    formatMessage: ({ instance, line }) =>
      `sshd failed to start in the last boot of ${instance}; a bad line in sshd_config or missing host keys are the usual reasons. The console says "${line}"`,
  }),
});

/** An OOM kill frees memory, so an older kill does not indicate current memory pressure. */
const RECENT_KILL_MS = 600_000;

/**
 * The symptoms that each boot issue can cause. With socket activation, systemd accepts the connection even if sshd
 * never responds.
 */
const SYMPTOMS: Record<BootIssue['kind'], Symptom[]> = {
  'kernel-panic': ['timeout', 'unreachable'],
  'emergency-mode': ['timeout', 'unreachable', 'refused'],
  'sshd-failed': ['refused', 'no-banner'],
  'out-of-memory': ['timeout', 'no-banner'],
};

function listBootIssues({ instance }: RuleContext): BootIssue[] {
  return instance?.state === 'running' ? (getKnownValue(instance.console)?.issues ?? []) : [];
}

/**
 * Returns an upper bound on the age of a recent OOM kill, in milliseconds, or `undefined` if it is not recent. A reboot
 * resets the kernel's uptime but not the start time in AWS.
 */
function getRecentKillAge({ instance, now }: RuleContext, uptimeMs: number | undefined): number | undefined {
  if (instance?.startedAt === undefined || uptimeMs === undefined) return undefined;
  const age = now - instance.startedAt - uptimeMs;
  return age < RECENT_KILL_MS ? Math.max(age, 1000) : undefined;
}

function explainsFailure(issue: BootIssue, context: RuleContext, prediction: Prediction | undefined): boolean {
  const { probe } = context.target;
  const symptom = classifySymptom(probe);
  if (!probe?.finished || !symptom || !SYMPTOMS[issue.kind].includes(symptom)) return false;
  // A server that sent non-SSH text, or a jump host that prohibits forwarding, failed for an unrelated reason.
  const { kind = '' } = getAttemptFailure(findDecisiveAttempt(probe)) ?? {};
  if (![symptom, 'timeout', ...(symptom === 'no-banner' ? ['closed'] : [])].includes(kind)) return false;
  if (issue.kind !== 'out-of-memory') return true;
  // Instances usually survive an OOM kill, so it is the cause only if the path is open and the condition is ongoing.
  if (symptom === 'timeout' ? prediction && prediction.outcome !== 'allows' : kind !== 'timeout') return false;
  return (
    getRecentKillAge(context, issue.uptimeMs) !== undefined ||
    getKnownValue(context.instance?.status)?.instance === 'impaired'
  );
}

function buildBootFinding(issue: BootIssue, context: RuleContext): RawFinding {
  const instanceId = context.instance?.id ?? context.target.id;
  const instance = context.instance ? getInstanceLabel(context.instance) : instanceId;
  const details = { resource: instanceId, fix: buildBootFix(issue, instanceId, context.target.scope) };
  switch (issue.kind) {
    case 'emergency-mode':
      return findings.create('guest-emergency-mode', { instance, ...issue }, details);
    case 'kernel-panic':
      return findings.create('guest-kernel-panic', { instance, ...issue }, details);
    case 'sshd-failed':
      return findings.create('guest-sshd-failed', { instance, ...issue }, details);
    case 'out-of-memory': {
      const age = getRecentKillAge(context, issue.uptimeMs);
      return findings.create(
        'guest-out-of-memory',
        { instance, ...issue, ago: age ? formatDuration(age) : undefined },
        details,
      );
    }
  }
}

/**
 * Finds the boot issue in the console output that explains the failed connection. `checkGuest` reports it, and it
 * suppresses less specific findings.
 */
export function findBootFailure(context: RuleContext, prediction?: Prediction): RawFinding | undefined {
  const issue = listBootIssues(context).find((candidate) => explainsFailure(candidate, context, prediction));
  return issue && buildBootFinding(issue, context);
}

function checkGuest(context: TargetContext): RuleResult {
  const step = { layer: 'instance', title: 'Boot' } as const;
  const cause = findBootFailure(context, context.prediction);
  if (cause) return { findings: [cause], steps: [{ ...step, status: 'fail', summary: cause.summary }] };
  // An SSH banner shows that the guest recovered from the boot issue.
  const attempt = findDecisiveAttempt(context.target.probe);
  const isSshdRunning = attempt !== undefined && hasPassedStage(attempt, 'banner');
  const issues = listBootIssues(context).filter(({ kind }) => !isSshdRunning || kind === 'out-of-memory');
  return {
    findings: issues.map((issue) => ({ ...buildBootFinding(issue, context), severity: 'note', fix: undefined })),
    steps: [],
  };
}

const RESCUE_METHODS = 'from the serial console, or with the root volume attached to another instance';

function formatBootFix(issue: BootIssue): string {
  switch (issue.kind) {
    case 'emergency-mode': {
      if (!issue.isFromFstab) return `Find the first failure in the console output, and fix it ${RESCUE_METHODS}.`;
      const entry = issue.mounts.length > 0 ? `the line for ${formatList(issue.mounts)}` : 'the failing line';
      return `Attach the missing volume and reboot. Otherwise correct ${entry} in /etc/fstab, or add nofail to it, ${RESCUE_METHODS}.`;
    }
    case 'kernel-panic':
      return `Reboot. If it panics again, go back to the previous kernel ${RESCUE_METHODS}.`;
    case 'out-of-memory':
      return `Reboot, then limit ${issue.process}, add swap or choose an instance type with more memory.`;
    case 'sshd-failed':
      return 'Run "sudo sshd -t" through Session Manager or the serial console, fix the errors that it reports, and start sshd.';
  }
}

function buildBootFix(issue: BootIssue, instance: string, scope: AwsScope | null): FixProposal {
  const summary = formatBootFix(issue);
  if (!scope) return { summary, commands: [] };
  const commands = [formatEc2Command(scope, 'get-console-output', { 'instance-id': instance, output: 'text' })];
  if (issue.kind === 'kernel-panic' || issue.kind === 'out-of-memory') {
    commands.push(formatEc2Command(scope, 'reboot-instances', { 'instance-ids': instance }));
  }
  return { summary, commands };
}

export const guestRule = defineRule({
  scope: 'target',
  modes: ['live'],
  findings: [findings],
  evaluate: checkGuest,
});
