import { quote } from 'shlex';
import {
  createManualFix,
  defineFinding,
  defineFindings,
  getStepStatus,
  type RawFinding,
} from '../../engine/finding.ts';
import { findDecisiveAttempt } from '../../engine/observation.ts';
import { defineRule } from '../../engine/rule.ts';
import type { RuleResult } from '../../engine/rule-context.ts';
import type { ConnectionAttempt, ConnectionFailure } from '../../model/probe.ts';
import { collapseWhitespace, formatList } from '../../util/text.ts';
import {
  type ConnectionPhase,
  createIncompletePhaseResult,
  createPhaseResult,
  formatStageDuration,
  getPhaseProgress,
} from '../connection/progress.ts';
import { findServerRejection } from './login.ts';
import { createDiskSpaceFix, evaluateRemoteExec, INTERACTIVE_OUTPUT_FIX, remoteExecFindings } from './remote-exec.ts';

const SHELL: ConnectionPhase = {
  layer: 'shell',
  title: 'Shell',
  noun: 'test command',
  precedingStage: 'login',
  lastStage: 'command',
};

/** Possible causes outside the user's shell, by failure kind. */
const OTHER_CAUSES: Partial<Record<ConnectionFailure['kind'], string>> = {
  timeout: 'If logins are only slow, as when systemd-logind hangs, confirm it with --timeout 60s',
  denied: 'Also check MaxSessions in sshd_config, which is 0 on a host that only forwards',
  closed: 'Also check ChrootDirectory in sshd_config: sshd disconnects unless only root can write to it',
};

/** Matches the messages of sshd, with and without a terminal, and of PAM. */
const PASSWORD_EXPIRED_PATTERN = /password has expired|Password change required|required to change your password/i;
const NOLOGIN_SHELL = /This account is (currently )?not available/i;
const SFTP_ONLY = /allows sftp connections only/i;

const findings = defineFindings({
  'probe-running': defineFinding<Record<string, never>>({
    layer: 'shell',
    severity: 'undecided',
    formatSummary: () => 'The connection attempt has not finished.',
    formatMessage: () => 'Cannot determine whether SSH works until the connection attempt finishes.',
  }),
  'command-failed': defineFinding<{ user: string; failureDescription: string; output: string }>({
    layer: 'shell',
    severity: 'error',
    formatSummary: ({ user }) => `${user} can log in, but cannot run a command.`,
    formatMessage: ({ user, failureDescription, output }) =>
      `The login as ${user} worked, but a test command ${failureDescription}.${output ? ` The server reported "${output}".` : ''} Check that user's shell, its startup files and any forced command.`,
  }),
  'shell-floods': defineFinding<{ user: string }>({
    layer: 'shell',
    severity: 'undecided',
    formatSummary: ({ user }) => `The login works, but the shell of ${user} prints unbounded output.`,
    formatMessage: ({ user }) =>
      `The startup files of ${user}, or a forced command, printed megabytes before any command ran, and sshwhy stopped reading. A longer --timeout will not help.`,
  }),
  'disk-full': defineFinding<{ directory: string; exhaustedResource: string }>({
    layer: 'shell',
    severity: 'warning',
    formatSummary: ({ directory, exhaustedResource }) => `${directory} has no ${exhaustedResource} left.`,
    formatMessage: ({ directory, exhaustedResource }) =>
      `The file system of ${directory} has no ${exhaustedResource} left. Logins work, but uploads, package installs and logging to it can fail.`,
  }),
  'sudo-wants-password': defineFinding<{ user: string; mayLackRights: boolean }>({
    layer: 'shell',
    severity: 'note',
    formatSummary: ({ user }) => `sudo asks ${user} for a password.`,
    formatMessage: ({ user, mayLackRights }) =>
      `sudo asks ${user} for a password${mayLackRights ? ', and may not allow that user at all' : ''}. A script that calls sudo fails under ssh, and hangs at the prompt under Terraform.`,
  }),
  'sudo-wants-tty': defineFinding<{ user: string }>({
    layer: 'shell',
    severity: 'note',
    formatSummary: () => 'sudo works only with a terminal.',
    formatMessage: ({ user }) =>
      `sudo rejects ${user} without a terminal (requiretty), so "ssh HOST sudo …" fails. Terraform's remote-exec has a terminal.`,
  }),
  'login-only-variables': defineFinding<{ names: string[] }>({
    layer: 'shell',
    severity: 'note',
    formatSummary: () => 'Remote commands are missing environment variables that a login shell sets.',
    formatMessage: ({ names }) =>
      `A login shell sets ${formatList(names.map((name) => (name === 'PATH' ? 'a longer PATH' : name)))}, which a remote command or provisioner does not get. A command that works interactively can fail in a script.`,
  }),
  'password-expired': defineFinding<{ user: string }>({
    layer: 'shell',
    severity: 'error',
    formatSummary: ({ user }) => `The password of ${user} has expired, so no command runs.`,
    formatMessage: ({ user }) =>
      `The login as ${user} is accepted, but the password has expired, which also blocks key logins. Without a terminal every command exits with status 1; with one, the host prompts for a new password instead of running it.`,
  }),
  'no-shell': defineFinding<{ user: string; isSftpOnly: boolean }>({
    layer: 'shell',
    severity: 'error',
    formatSummary: ({ user, isSftpOnly }) => (isSftpOnly ? `${user} may use only SFTP.` : `${user} has no shell.`),
    formatMessage: ({ user, isSftpOnly }) =>
      `The login as ${user} is accepted, but ${isSftpOnly ? 'the server allows that user only SFTP' : "that user's shell is nologin"}. Neither ssh nor a Terraform provisioner can run a command.`,
  }),
});

/** Returns a finding if the server's output states why `user` cannot run commands. */
function explainCommandRejection({ command }: ConnectionAttempt, user: string): RawFinding | undefined {
  const output = command?.otherOutput ?? '';
  if (PASSWORD_EXPIRED_PATTERN.test(output)) {
    const fix = createManualFix(
      `Log in from a terminal and set a new password, or run "chage -d $(date +%F) -M -1 ${quote(user)}" as root; in cloud-config, set "chpasswd: {expire: false}"`,
    );
    return findings.create('password-expired', { user }, { fix });
  }
  const isSftpOnly = SFTP_ONLY.test(output);
  if (!isSftpOnly && !NOLOGIN_SHELL.test(output)) return undefined;
  const change = isSftpOnly
    ? 'exclude this user from "ForceCommand internal-sftp" in sshd_config'
    : `run "usermod -s /bin/bash ${quote(user)}" as root`;
  return findings.create(
    'no-shell',
    { user, isSftpOnly },
    { fix: createManualFix(`Log in as another user, or ${change}`) },
  );
}

/** Reports disk, sudo and environment problems that let a command start but can make it fail later. */
function evaluateShellEnvironment(
  { guest, remoteExec }: ConnectionAttempt,
  user: string,
  existingFindings: RawFinding[],
): RawFinding[] {
  if (!guest) return [];
  const { sudo, loginOnlyVariables: names = [] } = guest;
  const rawFindings: RawFinding[] = [];

  // The directories often share a file system, so report only one of them.
  const fullDirectory = guest.directories.findLast(
    ({ issues }) => issues.includes('no-space') || issues.includes('no-inodes'),
  );
  if (fullDirectory && !existingFindings.some(({ code }) => code === 'script-folder-full')) {
    const isOutOfInodes = fullDirectory.issues.includes('no-inodes');
    const args = { directory: fullDirectory.path, exhaustedResource: isOutOfInodes ? 'inodes' : 'space' };
    rawFindings.push(
      findings.create('disk-full', args, { fix: createDiskSpaceFix(fullDirectory.path, isOutOfInodes) }),
    );
  }
  if (sudo === 'password' || sudo === 'password-or-no-rights') {
    const fix = createManualFix(
      `If scripts need sudo, and ${user} may be root without a password, use visudo to add "${user} ALL=(ALL) NOPASSWD:ALL" to a file in /etc/sudoers.d`,
    );
    const severity = remoteExec && sudo === 'password' ? 'warning' : 'note';
    rawFindings.push(
      findings.create('sudo-wants-password', { user, mayLackRights: sudo !== 'password' }, { fix, severity }),
    );
  }
  if (sudo === 'tty') {
    const fix = createManualFix(`Use "ssh -t", or add "Defaults:${user} !requiretty" to a file in /etc/sudoers.d`);
    rawFindings.push(findings.create('sudo-wants-tty', { user }, { fix }));
  }
  if (names.length > 0) {
    const fix = createManualFix(
      'Run the command with "bash -lc", or make "#!/bin/bash -l" the first line of the script',
    );
    rawFindings.push(findings.create('login-only-variables', { names }, { fix }));
  }
  return rawFindings;
}

function describeCommandFailure({ command }: ConnectionAttempt, { kind, detail }: ConnectionFailure): string {
  if (kind === 'timeout') return 'timed out';
  return command?.exitStatus
    ? `exited with status ${command.exitStatus}`
    : `did not run (${collapseWhitespace(detail)})`;
}

function getAttemptUser({ login }: ConnectionAttempt): string {
  return login?.user ?? 'the user';
}

function evaluateSuccessfulCommand(attempt: ConnectionAttempt): RuleResult {
  const remoteExecResults = evaluateRemoteExec(attempt);
  const rawFindings = [
    ...remoteExecResults,
    ...evaluateShellEnvironment(attempt, getAttemptUser(attempt), remoteExecResults),
  ];
  const status = getStepStatus(rawFindings) ?? 'pass';
  if (status === 'fail') return createPhaseResult(SHELL, status, 'ran a command, but remote-exec fails', rawFindings);
  if (status === 'unknown')
    return createPhaseResult(SHELL, status, 'ran a command; remote-exec is untested', rawFindings);
  const summary = `ran ${attempt.remoteExec ? 'the remote-exec steps' : 'a command'} in ${formatStageDuration(attempt, 'command')}`;
  return createPhaseResult(SHELL, status, summary, rawFindings);
}

export const shellRule = defineRule({
  scope: 'target',
  modes: ['live'],
  findings: [findings, remoteExecFindings],
  evaluate(context): RuleResult {
    const finalAttempt = findDecisiveAttempt(context.target.probe);
    if (finalAttempt && findServerRejection(context, finalAttempt))
      return createIncompletePhaseResult(SHELL, 'not-reached', context);
    const progress = getPhaseProgress(context, SHELL);
    if (progress.kind === 'passed') return evaluateSuccessfulCommand(progress.attempt);
    // The last phase reports an unfinished probe, so that evidence captured during an attempt never passes.
    if (progress.kind === 'pending')
      return createPhaseResult(SHELL, 'pending', 'waiting', [findings.create('probe-running', {})]);
    if (progress.kind === 'abandoned' && finalAttempt?.outputLimitExceeded) {
      const rawFinding = findings.create(
        'shell-floods',
        { user: getAttemptUser(finalAttempt) },
        { fix: INTERACTIVE_OUTPUT_FIX },
      );
      return createPhaseResult(SHELL, 'unknown', 'exceeded the output limit', [rawFinding]);
    }
    if (progress.kind !== 'failed') return createIncompletePhaseResult(SHELL, progress.kind, context);

    const { attempt, failure } = progress;
    const failureDescription = describeCommandFailure(attempt, failure);
    const args = {
      user: getAttemptUser(attempt),
      failureDescription,
      output: collapseWhitespace(attempt.command?.otherOutput ?? ''),
    };
    const otherCause = OTHER_CAUSES[failure.kind];
    const rawFinding =
      explainCommandRejection(attempt, args.user) ??
      findings.create('command-failed', args, otherCause ? { fix: createManualFix(otherCause) } : {});
    return createPhaseResult(SHELL, 'fail', `the command ${failureDescription}`, [rawFinding]);
  },
});
