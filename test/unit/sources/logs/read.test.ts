import { expect, test } from 'vitest';
import { followUpOnLog } from '../../../../src/actions/log/follow-up.ts';
import { diagnoseLog } from '../../../../src/rules/log/index.ts';
import { readLog } from '../../../../src/sources/logs/read.ts';
import { buildIsolatedEnv } from '../../../support/cli.ts';

const readLogText = (log: string) => readLog([Buffer.from(log)], 'log');
const diagnoseLogText = async (log: string) => diagnoseLog(await readLogText(log));
/** Returns the target and code of each error in `log`, or the verdict if there is no error. */
async function getOutcome(log: string) {
  const { findings, verdict } = await diagnoseLogText(log);
  const errors = findings.filter(({ severity }) => severity === 'error');
  return errors.map(({ target, code }) => `${target} ${code}`).join(', ') || verdict;
}
const prefixLines = (prefix: string, log: string) => log.replace(/^/gm, prefix);

const buildConnectingLog = (address: string, host = '192.0.2.1') =>
  `${address}: Creating...\n${address} (remote-exec): Connecting to remote host via SSH...\n${address} (remote-exec):   Host: ${host}\n`;
const buildAppliedLog = (address: string) =>
  `${buildConnectingLog(address, '192.0.2.2')}${address} (remote-exec): Connected!\n${address}: Creation complete after 9s\nApply complete! Resources: 1 added.\n`;
const TIMEOUT_ERROR = 'timeout - last error: dial tcp 192.0.2.1:22: i/o timeout';
const ERROR_BOX = `╷\n│ Error: remote-exec provisioner error\n│\n│   with aws_instance.web,\n│\n│ ${TIMEOUT_ERROR}\n╵\n`;
const AUTH_ERROR = 'ssh: handshake failed: ssh: unable to authenticate, attempted methods [none publickey]';
const buildUnreachableLine = (name: string, reason: string) =>
  `fatal: [${name}]: UNREACHABLE! => {"msg": "Failed to connect to the host via ssh: ${reason}", "unreachable": true}\n`;
const PACKER_ANSIBLE_LOG = `==> a: Provisioning with Ansible...\n    a: TASK [ping]\n    a: ${buildUnreachableLine('default', 'Unable to negotiate with 127.0.0.1 port 9: no matching host key type found.')}`;

const CASES: [log: string, expectedOutcome: string][] = [
  [
    `2 error(s) occurred:\n\n* aws_instance.a: ${TIMEOUT_ERROR}\n* aws_instance.b[1]: 1 error(s) occurred:\n\n* ${AUTH_ERROR}`,
    'aws_instance.a log-timeout, aws_instance.b[1] log-denied',
  ],
  [`${buildConnectingLog('aws_instance.a.0')}* aws_instance.a[0]: timeout`, 'aws_instance.a[0] log-no-cause'],
  [`${buildConnectingLog('aws_instance.a')}* dial tcp 192.0.2.1:22: connection refused`, 'aws_instance.a log-refused'],
  ['* Failed to read key "deploy.pem": no key found', 'Terraform log-key-unusable'],
  ['Error: Upload failed: scp: /srv/app: Permission denied', 'Terraform log-upload-failed'],
  ['Error: timeout - last error: ssh: handshake failed: ssh: unexpected message type 51', 'Terraform log-denied'],
  [buildConnectingLog('aws_instance.web') + ERROR_BOX, 'aws_instance.web log-timeout'],
  [`Build 'a' errored: ${AUTH_ERROR}`, 'a log-denied'],
  ["==> a: Timeout waiting for SSH.\nBuild 'a' finished.", 'a log-no-cause'],
  [`${PACKER_ANSIBLE_LOG}Build 'a' errored: Error executing Ansible`, 'default log-no-algorithm'],
  [buildUnreachableLine('a', 'Shared connection to a closed.'), 'a log-connection-lost'],
  [buildUnreachableLine('***', 'ssh: connect to host *** port ***: Connection timed out'), '*** log-timeout'],
  ['Received disconnect from 192.0.2.1: 2: Too many authentication failures for me', '192.0.2.1 log-too-many-keys'],
  ['Connection closed by 192.0.2.1', '192.0.2.1 log-closed'],
  ['Error loading key "(stdin)": error in libcrypto', 'ssh log-key-unusable'],
  [
    'Warning: Identity file k not accessible: No such file.\nme@a: Permission denied (publickey).',
    'a log-key-unusable',
  ],
  ['Warning: Identity file k not accessible.\nssh: connect to host a port 22: Connection refused', 'a log-refused'],
  ['Host key for [a]:2222 has changed and you have requested it.\nHost key verification failed.', 'a log-host-key'],

  ['ssh: connect to host a port 22: Bad file number', 'unknown'],
  ['2026/01/02 10:00:00 dial tcp ***:22: i/o timeout', 'unknown'],
  ['nc: connect to a port 22 (tcp): No route to host', 'unknown'],
  ['ERRO[0003] Something went wrong', 'unknown'],
  ['Failed to load the schema: code = Unavailable', 'unknown'],
  ['This account is currently not available.', 'unknown'],
  ['debug1: Executing proxy command: exec aws ssm start-session', 'unknown'],
  [`2026-01-02T10:00:00.000Z [DEBUG] plugin.terraform: Retryable error: ${AUTH_ERROR}`, 'unknown'],
  [`2026/01/02 10:00:00 packer-plugin-amazon plugin: [DEBUG] SSH handshake err: ${AUTH_ERROR}`, 'unknown'],
  ['aws_instance.web: Creating...\nPlan: 1 to add, 0 to change, 0 to destroy.', 'unknown'],
  ['a | FAILED! => {"rc": 1}\nPLAY RECAP\nb : ok=1 changed=0 unreachable=0 failed=0', 'unknown'],
  ['│ Warning: Old\n│ Error: Something new', 'unknown'],

  [
    `╷\n│ Warning: Few checksums\n│\n│ Other platforms will fail to install.\n╵\n${buildAppliedLog('aws_instance.a')}`,
    'ok',
  ],
  ['  + description = "note: failed logins"\nPlan: 1 to add, 0 to change, 0 to destroy.', 'ok'],
  [
    `${prefixLines('aws_instance.a (local-exec): ', 'Identity file k not accessible.\nssh: connect to host a port 22: Unknown error')}\n${buildAppliedLog('aws_instance.a')}`,
    'ok',
  ],
  ['aws_instance.a: Refreshing state... [id=i-1]\nNo changes. All is as configured.', 'ok'],
  [
    `${PACKER_ANSIBLE_LOG}    a: PLAY RECAP\n    a: default : ok=1 changed=0 unreachable=0 failed=0\nBuild 'a' finished.`,
    'ok',
  ],
];

/** Line prefixes that CI systems, terminals and Terragrunt add. */
const PREFIXES = [
  '',
  'deploy\tApply\t2026-01-02T10:00:00.0000000Z ',
  '2026-01-02T10:00:00.000000Z 01E \x1b[0K',
  '[2026-01-02T10:00:00.000Z] [0m[1m',
  `\x1b[8mha:////${'A'.repeat(400)}\x1b[0m`,
  '←[31m',
  '10:00:00.000 STDERR [live/app] tofu: ',
];

test.each(CASES)('diagnoses %j as %s with any line prefix', async (log, expected) => {
  for (const prefix of PREFIXES)
    expect([prefix, await getOutcome(prefixLines(prefix, log))]).toEqual([prefix, expected]);
});

test("reports a Terragrunt unit's failure once, even if another unit succeeds", async () => {
  const buildUnitLog = (name: string, log: string) =>
    `${prefixLines(`10:00:00.000 STDOUT [${name}] terraform: `, log.trim())}\n`;
  const log =
    buildUnitLog('a', buildConnectingLog('aws_instance.web') + ERROR_BOX) +
    buildUnitLog('b', buildAppliedLog('aws_instance.web'));
  expect(await getOutcome(log)).toBe('aws_instance.web log-timeout');
  expect((await readLogText(log + ERROR_BOX)).failures).toMatchObject([{ host: '192.0.2.1' }]);
  expect(
    await getOutcome(
      buildUnitLog('a', 'aws_instance.db: Creating...') + buildUnitLog('b', buildAppliedLog('aws_instance.db')),
    ),
  ).toBe('unknown');
});

test("does not treat setup-terraform's debug output as a second run", async () => {
  const log = buildAppliedLog('aws_instance.a');
  expect(await getOutcome(`${log}::debug::stdout: ${log.replaceAll('\n', '%0A')}`)).toBe('ok');
});

test("skips the live check of Packer's Ansible proxy", async () => {
  const liveOptions = { identities: [], probe: true, env: buildIsolatedEnv(), timeoutMs: 1000 };
  expect(await followUpOnLog(await readLogText(PACKER_ANSIBLE_LOG), { offline: false, liveOptions })).toMatchObject({
    liveChecks: [],
    skippedChecks: [{ label: 'default' }],
  });
});

test('distinguishes a Git remote from an instance', async () => {
  const { findings } = await diagnoseLogText('│ git@git.invalid: Permission denied (publickey).');
  expect(findings[0]?.message).toContain('deploy key');
});
