import { expect, test } from 'vitest';
import type { ConnectionAttempt } from '../../../../src/model/probe.ts';
import type { DirectoryIssue, GuestInspection, RemoteExec } from '../../../../src/model/shell.ts';
import { diagnose } from '../../../../src/rules/index.ts';
import { buildFailedCommandAttempt, buildProbe, buildSuccessfulAttempt } from '../../../support/attempts.ts';
import { buildHealthyEvidence } from '../../../support/evidence.ts';

function diagnoseAttempt(overrides: Partial<ConnectionAttempt>) {
  const evidence = buildHealthyEvidence((_network, target) => {
    target.probe = buildProbe({ ...buildSuccessfulAttempt(), ...overrides });
  });
  const { verdict, findings } = diagnose(evidence);
  return { findings, result: [verdict, ...findings.map(({ severity, code }) => `${severity} ${code}`)] };
}

const buildInspection = (issues: DirectoryIssue[], overrides: Partial<GuestInspection> = {}): GuestInspection => ({
  directories: [{ role: 'script', path: '/tmp', issues }],
  ...overrides,
});
const buildRemoteExec = (...steps: RemoteExec['steps']): RemoteExec => ({ path: '/tmp/x.sh', steps, removed: true });
const UPLOAD_STEPS: RemoteExec['steps'] = [{ step: 'upload' }, { step: 'chmod' }];
const SUCCESSFUL_EXEC = buildRemoteExec(...UPLOAD_STEPS, { step: 'execute' });
const FAILED_EXEC = buildRemoteExec(...UPLOAD_STEPS, { step: 'execute', error: 'Process exited with status 126' });

test.each<{ name: string; attempt: Partial<ConnectionAttempt>; expected: string[] }>([
  { name: 'the guest was not inspected', attempt: {}, expected: ['ok'] },
  {
    name: '/tmp is noexec, with OpenSSH',
    attempt: { guest: buildInspection(['noexec']) },
    expected: ['ok', 'warning script-folder-noexec'],
  },
  {
    name: '/tmp is noexec, with Terraform',
    attempt: { guest: buildInspection(['noexec']), remoteExec: FAILED_EXEC },
    expected: ['fail', 'error script-folder-noexec'],
  },
  {
    name: 'the script exits with 126 and /tmp is not noexec',
    attempt: { guest: buildInspection([]), remoteExec: FAILED_EXEC },
    expected: ['fail', 'error remote-exec-failed'],
  },
  {
    name: 'a successful remote-exec overrides the inspection',
    attempt: { guest: buildInspection(['noexec'], { hasScp: false }), remoteExec: SUCCESSFUL_EXEC },
    expected: ['ok'],
  },
  {
    name: 'the disk is full but the upload succeeded',
    attempt: { guest: buildInspection(['no-space']), remoteExec: SUCCESSFUL_EXEC },
    expected: ['ok', 'warning disk-full'],
  },
  {
    name: 'the upload fails and later steps would fail too',
    attempt: {
      guest: buildInspection(['noexec'], { grantsPty: false }),
      remoteExec: buildRemoteExec({ step: 'upload', error: 'Failed to upload script: SCP failed to start.' }),
    },
    expected: ['fail', 'error scp-missing', 'error pty-forbidden', 'error script-folder-noexec'],
  },
  {
    name: 'remote-exec stopped after the upload',
    attempt: { remoteExec: { ...buildRemoteExec({ step: 'upload' }), removed: false } },
    expected: ['unknown', 'warning remote-exec-not-tried', 'note script-not-removed'],
  },
  {
    name: 'sudo requires a password, with OpenSSH',
    attempt: { guest: buildInspection([], { sudo: 'password' }) },
    expected: ['ok', 'note sudo-wants-password'],
  },
  {
    name: 'sudo requires a password, with Terraform',
    attempt: { guest: buildInspection([], { sudo: 'password' }), remoteExec: SUCCESSFUL_EXEC },
    expected: ['ok', 'warning sudo-wants-password'],
  },
  {
    name: 'the password has expired',
    attempt: buildFailedCommandAttempt('ubuntu', 1, 'WARNING: Your password has expired.\r\nCurrent password:'),
    expected: ['fail', 'error password-expired'],
  },
  {
    name: 'the shell exits with 1 and no output',
    attempt: buildFailedCommandAttempt('ubuntu', 1, ''),
    expected: ['fail', 'error command-failed'],
  },
])('$name', ({ attempt, expected }) => expect(diagnoseAttempt(attempt).result).toEqual(expected));

test('does not suggest a script_path in another noexec directory', () => {
  const guest = buildInspection(['noexec']);
  guest.directories.push({ role: 'home', path: '/home/ubuntu', issues: ['noexec'] });
  expect(diagnoseAttempt({ guest }).findings[0]?.fix?.terraform).toBeUndefined();
  guest.directories.push({ role: 'spare', path: '/var/tmp', issues: [] });
  expect(diagnoseAttempt({ guest }).findings[0]?.fix?.terraform).toContain('"/var/tmp/terraform_%RAND%.sh"');
});
