import { join } from 'shlex';
import {
  createManualFix,
  defineFinding,
  defineFindings,
  type FixProposal,
  getStepStatus,
  type RawFinding,
} from '../../engine/finding.ts';
import { defineRule } from '../../engine/rule.ts';
import type { RuleResult } from '../../engine/rule-context.ts';
import type { ConnectionAttempt } from '../../model/probe.ts';
import type { ControlPathIssue, ForwardIssue, RemoteCommandIssue } from '../../model/setting-issue.ts';
import { formatList } from '../../util/text.ts';

const BIND_ERRORS = new Map([
  ['EADDRINUSE', 'it is already in use'],
  ['EACCES', 'permission is denied'],
  ['EADDRNOTAVAIL', 'this machine does not have that address'],
  ['ENOENT', 'its directory does not exist'],
  ['ENOTFOUND', 'the bind address does not resolve'],
]);

function describeControlPathIssue(issue: ControlPathIssue): string {
  if (issue.reason === 'too-long') return `it has ${issue.byteCount} bytes, and the limit is ${issue.maxByteCount}`;
  return `${issue.directory} ${issue.reason === 'missing-directory' ? 'does not exist' : 'is not writable'}`;
}

function createControlPathFix(issue: ControlPathIssue): FixProposal {
  if (issue.reason !== 'missing-directory') return createManualFix('Set "ControlPath ~/.ssh/%C" in ssh_config.');
  return { summary: 'Create the directory.', commands: [join(['mkdir', '-p', '-m', '700', '--', issue.directory])] };
}

const findings = defineFindings({
  'ssh-setting-bars': defineFinding<{ keyword: string; limit: number; reason: string }>({
    layer: 'local',
    severity: 'error',
    formatSummary: ({ keyword }) => `ssh fails because of ${keyword} in ssh_config.`,
    formatMessage: ({ keyword, limit, reason }) => `ssh fails because ${keyword} is ${limit} and ${reason}.`,
  }),
  'control-path-unusable': defineFinding<ControlPathIssue>({
    layer: 'local',
    severity: 'error',
    formatSummary: ({ reason }) =>
      `ssh fails because ControlPath in ssh_config ${reason === 'too-long' ? 'is too long' : 'has no writable directory'}.`,
    formatMessage: (issue) => `ssh cannot use the ControlPath ${issue.path}: ${describeControlPathIssue(issue)}.`,
    createFix: createControlPathFix,
  }),
  'port-forward-fails': defineFinding<ForwardIssue>({
    layer: 'local',
    severity: 'error',
    formatSummary: ({ keyword, listener }) => `ssh exits because ${keyword} cannot listen on ${listener}.`,
    formatMessage: ({ keyword, listener, errorCode }) =>
      `ssh_config sets ExitOnForwardFailure, and ${keyword} cannot listen on ${listener}: ${
        errorCode
          ? (BIND_ERRORS.get(errorCode) ?? errorCode)
          : 'the server rejected the request. The port is in use or privileged there, or AllowTcpForwarding or PermitListen forbids it'
      }.`,
    createFix: ({ keyword }) =>
      createManualFix(`Change ${keyword} in ssh_config, or skip it with ssh -o ClearAllForwardings=yes.`),
  }),
  'remote-command-not-found': defineFinding<RemoteCommandIssue>({
    layer: 'local',
    severity: 'error',
    formatSummary: () => 'ssh fails because the RemoteCommand in ssh_config is not found on the host.',
    formatMessage: ({ missingCommands }) =>
      `The login works, but the user's shell cannot find ${formatList(missingCommands, 'or')}, which RemoteCommand in ssh_config runs.`,
    createFix: () => createManualFix('Install the command on the host, or skip it with ssh -o RemoteCommand=none.'),
  }),
  'ssh-setting-unheeded': defineFinding<{ keyword: string }>({
    layer: 'local',
    severity: 'undecided',
    formatSummary: ({ keyword }) => `The login depends on ${keyword}, which sshwhy cannot test.`,
    formatMessage: ({ keyword }) =>
      `ssh_config sets ${keyword}, which only ssh supports, and this attempt could not be delegated to ssh. Try "ssh -v", or disable that setting for this host.`,
  }),
  'ssh-config-unread': defineFinding<{ file: string }>({
    layer: 'local',
    severity: 'note',
    formatSummary: ({ file }) => `${file} was not read.`,
    formatMessage: ({ file }) =>
      `ssh is not on the PATH, or cannot run because this uid has no passwd entry, so ${file} was not read and OpenSSH's defaults were used. Make \`ssh -V\` work, or pass the settings as flags.`,
  }),
});

/** Returns a finding for the ssh_config setting that ended `attempt`, if there is one. */
export function findBlockingSshSetting(attempt: ConnectionAttempt | undefined): RawFinding | undefined {
  if (attempt?.unsupportedKeyword)
    return findings.create('ssh-setting-unheeded', { keyword: attempt.unsupportedKeyword });
  if (!attempt?.violatedLimit) return undefined;
  const { violatedLimit, login } = attempt;
  const { keyword, limit, found } = violatedLimit;
  if (keyword === 'ConnectTimeout') {
    const fix = createManualFix(`Raise ConnectTimeout for this host in ssh_config, to ${Math.ceil(2 * found)} or more`);
    return findings.create(
      'ssh-setting-bars',
      { keyword, limit, reason: `the server took ${found.toFixed(1)} s to send its banner` },
      { fix },
    );
  }
  const key = login ? 'the RSA key that the server accepts' : "the host's RSA key";
  const fix = createManualFix(`Replace that key, or set "RequiredRSASize ${found}" for this host in ssh_config`);
  // ssh would continue with a password or identity that the probe could not try.
  const severity = login?.password || login?.unsupportedIdentities ? 'undecided' : 'error';
  return findings.create('ssh-setting-bars', { keyword, limit, reason: `${key} has ${found} bits` }, { fix, severity });
}

export const sshConfigRule = defineRule({
  scope: 'target',
  modes: ['live'],
  findings: [findings],
  evaluate({ target: { unreadSshConfig, settingIssues = [] } }): RuleResult {
    const rawFindings = settingIssues.map((issue) => findings.create(issue.code, issue));
    if (unreadSshConfig) rawFindings.push(findings.create('ssh-config-unread', { file: unreadSshConfig }));
    const status = getStepStatus(rawFindings);
    const summary = status === 'fail' ? 'a setting makes ssh fail' : 'a setting was not tested';
    return { findings: rawFindings, steps: status ? [{ layer: 'local', title: 'ssh_config', status, summary }] : [] };
  },
});
