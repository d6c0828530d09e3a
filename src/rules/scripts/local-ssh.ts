import { createManualFix, defineFindings, type FixProposal, type IssueDefinitions } from '../../engine/finding.ts';
import { formatHclBlock } from '../../engine/fix/hcl.ts';
import { defineRule } from '../../engine/rule.ts';
import type { LocalSshIssue, SshDestination, SshFlagProblem } from '../../model/scripts.ts';

const FLAGS = { identity: '-i', port: '-p', jump: '-J' };
const EXTERNAL_FIX_SUMMARY =
  'Use sshwhy external, with one command that prints the value. It retries until the command succeeds, and returns the output as result.stdout.';
const UNKNOWN_FLAG_FIXES: Record<string, string> = {
  '-u': 'Specify the user with -l, or as user@host.',
  '-h': 'Specify the host without a flag.',
  '-r': 'Remove it: -r is an scp flag.',
};

type BadFlag = Extract<LocalSshIssue, { problem: SshFlagProblem }>;

function describeFlagProblem({ flag, problem, suggestion }: BadFlag): { reason: string; fix: string } {
  return {
    'misspelled-option': { reason: 'ssh reports "Bad configuration option"', fix: `Write ${suggestion}.` },
    'missing-value': { reason: 'ssh finds no value for it', fix: `Write it as one argument: ${flag}=VALUE.` },
    'scp-port': { reason: 'only scp uses that flag for the port', fix: 'Use -p.' },
    'leading-space': {
      reason: "the space becomes part of the key's path, so the key is not used",
      fix: 'Pass "-i" and the path as separate arguments.',
    },
    'long-option': { reason: 'ssh has no long options', fix: 'Use the short flag, or -o Name=value.' },
    'unknown-flag': { reason: 'ssh has no such flag', fix: UNKNOWN_FLAG_FIXES[flag] ?? 'Remove it.' },
  }[problem];
}

const findings = defineFindings<IssueDefinitions<LocalSshIssue>>({
  'local-ssh-bad-flag': {
    layer: 'script',
    severity: 'error',
    formatSummary: (issue) => `${formatRunner(issue)} runs ssh with an invalid flag, ${issue.flag}.`,
    formatMessage: (issue) =>
      `${formatRunner(issue)} runs ssh with the invalid flag ${issue.flag}: ${describeFlagProblem(issue).reason}.`,
    getSeverity: ({ isFatal }) => (isFatal ? 'error' : 'warning'),
    createFix: (issue) => createManualFix(describeFlagProblem(issue).fix),
  },
  'local-ssh-script-encoding': {
    layer: 'script',
    severity: 'warning',
    formatSummary: (issue) => `${formatRunner(issue)} runs a script that is saved with ${issue.form}.`,
    formatMessage: (issue) =>
      `${formatRunner(issue)} runs ssh from ${issue.location.file}, which is saved with ${issue.form}. On Linux and macOS, ${issue.consequence}.`,
    createFix: ({ location }) =>
      createManualFix(`Save ${location.file} as UTF-8 without a byte order mark, and with LF line endings.`),
  },
  'local-ssh-sleep': {
    layer: 'script',
    severity: 'warning',
    formatSummary: (issue) => `${formatRunner(issue)} uses a fixed sleep to wait for the host.`,
    formatMessage: (issue) =>
      issue.side === 'local'
        ? `${formatRunner(issue)} runs sleep ${issue.duration}, then tries SSH once. It fails whenever the host takes longer to start.`
        : `${formatRunner(issue)} runs sleep ${issue.duration} on the host, then continues whether or not the host is ready. ssh itself is tried only once.`,
    createFix: (issue) =>
      issue.runner === 'external'
        ? createExternalFix(issue, EXTERNAL_FIX_SUMMARY)
        : createManualFix(
            'Replace the sleep with a provisioner that waits, before this one.',
            formatWaitBlock(issue, issue.side === 'remote' ? ' --until cloud-init' : ''),
          ),
  },
  'local-ssh-failure-lost': {
    layer: 'script',
    severity: 'warning',
    formatSummary: (issue) => `${formatRunner(issue)} turns a failure into an empty value.`,
    formatMessage: (issue) =>
      `${formatRunner(issue)} reads the output of ${issue.program} through ${
        issue.through === 'pipeline'
          ? 'a pipeline, which returns only the exit status of its last command without pipefail'
          : '$(…), and does not check the exit status'
      }. When ${issue.program} fails, Terraform continues with an empty value.`,
    createFix: (issue) =>
      issue.runner === 'external'
        ? createExternalFix(issue, EXTERNAL_FIX_SUMMARY)
        : createManualFix('Read the value in a separate command, as value=$(ssh …) || exit 1, then filter "$value".'),
  },
  'external-side-effect': {
    layer: 'script',
    severity: 'warning',
    formatSummary: ({ resource }) => `${resource} changes the host on every plan.`,
    formatMessage: ({ resource, action }) =>
      `${resource} ${action === '>>' ? 'appends to a file' : `runs ${action}`} over ssh. Terraform reads a data source on every plan, so the side effect repeats each time, even without an apply.`,
    createFix: (issue) =>
      createExternalFix(
        issue,
        'Make the change once, in user data or a provisioner, and save its output. Have the data source only read that output.',
      ),
  },
});

function formatRunner({ resource, runner }: LocalSshIssue): string {
  return runner === 'external' ? resource : `The local-exec of ${resource}`;
}

function listSettings({ target = '"USER@HOST"', ...sshOptions }: SshDestination): [keyof SshDestination, string][] {
  const definedSettings = Object.entries({ target, ...sshOptions }).filter(([, hcl]) => hcl !== undefined);
  return definedSettings as [keyof SshDestination, string][];
}

/**
 * Formats a `local-exec` block that runs `sshwhy wait`. Values are passed as environment variables, so the shell never
 * parses them as code.
 */
function formatWaitBlock({ destination }: LocalSshIssue, untilFlag: string): string {
  const settings = listSettings(destination);
  const commandArguments = settings.map(
    ([name]) => `${name === 'target' ? '' : `${FLAGS[name]} `}"$${name.toUpperCase()}"`,
  );
  const environment = Object.fromEntries(settings.map(([name, hcl]) => [name.toUpperCase(), { hcl }]));
  const command = `sshwhy wait ${commandArguments.join(' ')}${untilFlag}`;
  return formatHclBlock('provisioner "local-exec"', { command }, [formatHclBlock('environment =', environment)]);
}

function createExternalFix({ resource, destination }: LocalSshIssue, summary: string): FixProposal {
  const name = /data\.external\.([\w-]+)/.exec(resource)?.[1];
  const query = Object.fromEntries(listSettings(destination).map(([key, hcl]) => [key, { hcl }]));
  const terraform = formatHclBlock(`data "external" "${name}"`, { program: { hcl: '["sshwhy", "external"]' } }, [
    formatHclBlock('query =', { ...query, command: 'cat FILE_WITH_THE_VALUE' }),
  ]);
  return createManualFix(summary, terraform);
}

/** Checks each `ssh` command that a `local-exec` provisioner or an `external` data source runs. */
export const localSshRule = defineRule({
  scope: 'configuration',
  findings: [findings],
  evaluate: ({ iac }) =>
    (iac?.localSsh ?? []).map((issue) => ({ ...findings.createFromIssue(issue), target: issue.resource })),
});
