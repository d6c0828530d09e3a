import { quote } from 'shlex';
import {
  createManualFix,
  defineFinding,
  defineFindings,
  type FindingDefinition,
  type FixProposal,
  type RawFinding,
} from '../../engine/finding.ts';
import { formatHclBlock } from '../../engine/fix/hcl.ts';
import type { ConnectionAttempt } from '../../model/probe.ts';
import type { DirectoryIssue, GuestInspection, RemoteExec, RemoteExecStep } from '../../model/shell.ts';
import { collapseWhitespace } from '../../util/text.ts';

/** Long enough to identify the line in a shell profile. */
const MAX_QUOTED_LENGTH = 80;

/** Matches the error of a restricted bash, ksh or zsh for a command that contains a slash. */
const RESTRICTED_SHELL_PATTERN = /: restricted\b/;

const STEP_PARTICIPLES: Record<RemoteExecStep, string> = {
  upload: 'uploaded',
  chmod: 'made executable',
  execute: 'run',
};

const SKIP_REASONS: Record<NonNullable<RemoteExec['skipped']>, string> = {
  windows: 'the host runs Windows, where sshwhy tests only the login',
  'odd-path':
    'the script path contains special characters. Terraform passes it to the shell unquoted, so use only letters, digits and "/._-"',
  'no-folder': 'the script directory does not exist',
  'no-shell': 'the host could not run sh, which sshwhy needs to remove its test script',
  'no-session': 'the server allows too few concurrent sessions (MaxSessions) for sshwhy to remove its test script',
};

export const INTERACTIVE_OUTPUT_FIX = createManualFix(
  'Print only in interactive shells: put "case $- in *i*) ;; *) return ;; esac" above that line of ~/.bashrc',
);

/** The common arguments of a finding that blocks Terraform's provisioners although ssh works. */
interface BlockerArgs {
  /** The error that Terraform would print, if the probe ran the step. */
  error?: string;
}

/** Defines a warning about remote-exec. `evaluateRemoteExec` raises it to an error if Terraform is the client. */
function defineRemoteExecBlocker<Args>(
  formatIssue: (args: Args) => string,
  formatDetail: (args: Args) => string,
): FindingDefinition<Args & BlockerArgs> {
  return {
    layer: 'shell',
    severity: 'warning',
    formatSummary: (args) => `Terraform's remote-exec will fail: ${formatIssue(args)}.`,
    formatMessage: (args) =>
      `ssh works, but Terraform will fail: ${formatIssue(args)}. ${formatDetail(args)}${args.error ? ` Terraform's error: ${args.error}` : ''}`,
  };
}

export const remoteExecFindings = defineFindings({
  'script-folder-noexec': defineRemoteExecBlocker<{ directory: string }>(
    ({ directory }) => `${directory} is mounted noexec`,
    () => 'remote-exec runs its script from there, which exits with status 126.',
  ),
  'script-path-unusable': defineRemoteExecBlocker<{ path: string; reason: string }>(
    ({ path, reason }) => `${path} ${reason}`,
    () => 'remote-exec writes its script there, without sudo, and does not create directories.',
  ),
  'script-folder-full': defineRemoteExecBlocker<{ directory: string; exhaustedResource: string }>(
    ({ directory, exhaustedResource }) => `${directory} has no ${exhaustedResource} left`,
    () => 'remote-exec has to write its script there.',
  ),
  'scp-missing': defineRemoteExecBlocker<object>(
    () => 'the host has no scp',
    () => 'The file and remote-exec provisioners upload with scp, and do not fall back to SFTP.',
  ),
  'profile-prints': defineRemoteExecBlocker<{ text: string }>(
    () => "the shell's startup files print text",
    ({ text }) =>
      `Every remote command's output starts with ${text ? `"${text}"` : 'whitespace'}, which scp, sftp and rsync treat as a protocol error.`,
  ),
  'pty-forbidden': defineRemoteExecBlocker<object>(
    () => 'the server does not allocate a terminal',
    () => 'remote-exec requests a pty and fails without one. An interactive ssh session gets no prompt either.',
  ),
  'remote-exec-failed': defineRemoteExecBlocker<{ step: string; output: string }>(
    ({ step }) => `a test script could not be ${step}`,
    ({ output }) => (output ? `The host reported "${output}".` : 'The host reported no reason.'),
  ),
  'remote-exec-not-tried': defineFinding<{ reason: string }>({
    layer: 'shell',
    severity: 'undecided',
    formatSummary: () => "The login works, but Terraform's remote-exec could not be tested.",
    formatMessage: ({ reason }) => `Not all remote-exec steps were run: ${reason}.`,
  }),
  'script-not-removed': defineFinding<{ path: string }>({
    layer: 'shell',
    severity: 'note',
    formatSummary: ({ path }) => `The host did not confirm that ${path} was removed.`,
    formatMessage: ({ path }) =>
      `The host removes the test script ${path} when the connection closes, but had not confirmed that yet. The script does nothing.`,
  }),
});

function createRestrictedShellFix(user: string): FixProposal {
  return createManualFix(
    `A restricted shell cannot run a script by its path. Connect as another user, or run "usermod -s /bin/bash ${quote(user)}" as root`,
  );
}

/** Creates a fix that changes `script_path`. It suggests a directory only if `guest` reports no issue with it. */
function createScriptPathFix(guest: GuestInspection | undefined): FixProposal {
  const currentPath = guest?.directories.find(({ role }) => role === 'script')?.path;
  const directory = guest?.directories.find(
    ({ role, path, issues }) =>
      (role === 'home' || role === 'spare') && issues.length === 0 && path !== currentPath && /^[\w./-]+$/.test(path),
  );
  if (!directory)
    return createManualFix(
      'Set script_path in the connection block to a directory where this user can write and execute files',
    );
  const path = `${directory.path.replace(/\/$/, '')}/terraform_%RAND%.sh`;
  return {
    summary: `Set script_path = "${path}" in the connection block`,
    commands: [],
    terraform: formatHclBlock('connection', { script_path: path }),
  };
}

export function createDiskSpaceFix(directory: string, isOutOfInodes: boolean): FixProposal {
  const usageCommand = `sudo du -x ${isOutOfInodes ? '--inodes' : '-h'} -d 2 ${quote(directory)}`;
  return createManualFix(`Delete files or resize the volume; on the host, "${usageCommand}" shows the disk usage`);
}

/**
 * Finds what blocks remote-exec, from the guest inspection and the steps that were run. A step that succeeded overrides
 * the inspection.
 */
function findRemoteExecBlockers({ command, guest, remoteExec, login }: ConnectionAttempt): RawFinding[] {
  const steps = remoteExec?.steps ?? [];
  const failedStep = steps.find(({ error }) => error !== undefined);
  const output = `${failedStep?.error} ${failedStep?.output}`;
  const scriptDirectory = guest?.directories.find(({ role }) => role === 'script');
  const hasIssue = (issue: DirectoryIssue): boolean => scriptDirectory?.issues.includes(issue) ?? false;
  const directory = scriptDirectory?.path ?? 'the script directory';
  const fix = RESTRICTED_SHELL_PATTERN.test(output)
    ? createRestrictedShellFix(login?.user ?? 'USER')
    : createScriptPathFix(guest);
  const rawFindings: RawFinding[] = [];
  let isExplained = false;
  /** Adds a finding unless `step` succeeded. Only the first cause of the failed step includes Terraform's error. */
  const reportBlocker = (step: RemoteExecStep, createFinding: (error: string | undefined) => RawFinding): void => {
    if (steps.some((stepResult) => stepResult.step === step && stepResult.error === undefined)) return;
    const isCause = !isExplained && failedStep?.step === step;
    isExplained ||= isCause;
    rawFindings.push(createFinding(isCause ? collapseWhitespace(failedStep?.error ?? '') : undefined));
  };

  if (command?.leadingOutput) {
    const text = collapseWhitespace(command.leadingOutput).slice(0, MAX_QUOTED_LENGTH);
    reportBlocker('upload', (error) =>
      remoteExecFindings.create('profile-prints', { text, error }, { fix: INTERACTIVE_OUTPUT_FIX }),
    );
  }
  if (guest?.hasScp === false || output.includes('SCP failed to start')) {
    const installFix = createManualFix(
      'Install openssh-client (Debian, Ubuntu) or openssh-clients (Amazon Linux, RHEL) in the AMI',
    );
    reportBlocker('upload', (error) => remoteExecFindings.create('scp-missing', { error }, { fix: installFix }));
  }
  const isDirectoryMissing = hasIssue('missing') || remoteExec?.skipped === 'no-folder';
  if (isDirectoryMissing || hasIssue('unwritable')) {
    const reason = isDirectoryMissing ? 'does not exist' : 'is not writable';
    reportBlocker('upload', (error) =>
      remoteExecFindings.create('script-path-unusable', { path: directory, reason, error }, { fix }),
    );
  }
  // Root can still write to the blocks that a file system reserves.
  const isFull = hasIssue('no-inodes') || (hasIssue('no-space') && login?.user !== 'root');
  if (isFull || /No space left|quota exceeded/i.test(output)) {
    const exhaustedResource = hasIssue('no-inodes') ? 'inodes' : 'space';
    const diskSpaceFix = createDiskSpaceFix(scriptDirectory?.path ?? '/', hasIssue('no-inodes'));
    reportBlocker('upload', (error) =>
      remoteExecFindings.create('script-folder-full', { directory, exhaustedResource, error }, { fix: diskSpaceFix }),
    );
  }
  if (remoteExec?.pathConflict) {
    const args = { path: remoteExec.pathConflict, reason: "is a directory or another user's file" };
    rawFindings.push(remoteExecFindings.create('script-path-unusable', args, { fix }));
  }
  if (guest?.grantsPty === false || output.includes('pty-req failed')) {
    const permitTtyFix = createManualFix(
      'Set "PermitTTY yes" in sshd_config, and remove "no-pty" or "restrict" from the key in authorized_keys',
    );
    reportBlocker('chmod', (error) => remoteExecFindings.create('pty-forbidden', { error }, { fix: permitTtyFix }));
  }
  if (hasIssue('noexec'))
    reportBlocker('execute', (error) =>
      remoteExecFindings.create('script-folder-noexec', { directory, error }, { fix }),
    );
  if (failedStep && !isExplained) {
    const args = {
      step: STEP_PARTICIPLES[failedStep.step],
      output: failedStep.output ?? '',
      error: collapseWhitespace(failedStep.error ?? ''),
    };
    rawFindings.unshift(remoteExecFindings.create('remote-exec-failed', args, { fix }));
  }
  return rawFindings;
}

export function evaluateRemoteExec(attempt: ConnectionAttempt): RawFinding[] {
  const { remoteExec } = attempt;
  if (!remoteExec) return findRemoteExecBlockers(attempt);
  const rawFindings = findRemoteExecBlockers(attempt).map(
    (rawFinding): RawFinding => ({ ...rawFinding, severity: 'error' }),
  );
  const { steps, skipped, removed, path } = remoteExec;
  if (rawFindings.length === 0 && !steps.some(({ step }) => step === 'execute')) {
    const reason = skipped ? SKIP_REASONS[skipped] : 'the attempt timed out, or the connection closed';
    rawFindings.push(remoteExecFindings.create('remote-exec-not-tried', { reason }));
  }
  if (removed === false) rawFindings.push(remoteExecFindings.create('script-not-removed', { path }));
  return rawFindings;
}
