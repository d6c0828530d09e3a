import { describe, expect, test } from 'vitest';
import type { WaitingConnection } from '../../../../src/model/log.ts';
import { diagnoseLog } from '../../../../src/rules/log/index.ts';
import { readLog } from '../../../../src/sources/logs/read.ts';

const diagnoseText = async (log: string) => diagnoseLog(await readLog([Buffer.from(log)], 'log'));
const prefixLines = (prefix: string, log: string) => log.replace(/^/gm, prefix);

/** Each wraps the output of a command, and ends as the tool does when the command fails or succeeds. */
const WRAPPERS: Record<string, (output: string, hasFailed: boolean) => string> = {
  'local-exec': (output, hasFailed) =>
    [
      "terraform_data.run: Provisioning with 'local-exec'...",
      prefixLines('terraform_data.run (local-exec): ', output),
      hasFailed
        ? `╷\n│ Error: local-exec provisioner error\n│\n│   with terraform_data.run,\n│\n│ Error running command './run': exit status 4. Output:\n${prefixLines('│ ', output)}\n╵`
        : 'terraform_data.run: Creation complete after 2s\nApply complete! Resources: 1 added.',
    ].join('\n'),
  'shell-local': (output, hasFailed) =>
    [
      '==> null.base: Running local shell script: /tmp/run',
      prefixLines('    null.base: ', output),
      hasFailed
        ? "==> null.base: Provisioning step had errors: Running the cleanup provisioner, if present...\nBuild 'null.base' errored after 2 seconds: Script exited with non-zero exit status: 4.\n--> null.base: Script exited with non-zero exit status: 4."
        : "Build 'null.base' finished after 2 seconds.",
    ].join('\n'),
  terragrunt: (output) => prefixLines('10:00:00.000 STDOUT [live/app] terraform: ', output),
};
const SSH_ERROR = 'ssh: connect to host 192.0.2.1 port 22: Connection refused';
const buildPlaybookLog = (result: string, counts = 'unreachable=0    failed=1') =>
  `PLAY [all]\nTASK [ping]\nfatal: [192.0.2.1]: ${result}\n\nPLAY RECAP\n192.0.2.1      : ok=0    changed=0    ${counts}`;
const ANSIBLE_LOG = buildPlaybookLog(
  `UNREACHABLE! => {"msg": "Failed to connect to the host via ssh: ${SSH_ERROR}", "unreachable": true}`,
  'unreachable=1    failed=0',
);

describe.for([
  'local-exec',
  'shell-local',
  'local-exec > shell-local',
  'shell-local > local-exec',
  'terragrunt > local-exec',
  'shell-local > shell-local',
  'terragrunt > local-exec > shell-local',
])('%s', (chain) => {
  const wrapOutput = (output: string, hasFailed: boolean) =>
    chain.split(' > ').reduceRight((log, name) => WRAPPERS[name]!(log, hasFailed), output);

  test.for([
    { tool: 'ssh', output: SSH_ERROR },
    { tool: 'Ansible', output: ANSIBLE_LOG },
  ])("reports $tool's failure once", async ({ output }) => {
    expect((await diagnoseText(wrapOutput(output, true))).findings).toMatchObject([{ code: 'log-refused' }]);
  });

  test('ignores the errors of a command that succeeded', async () => {
    expect(await diagnoseText(wrapOutput(SSH_ERROR, false))).toMatchObject({ verdict: 'ok', findings: [] });
  });

  test('does not pass an unknown ssh error', async () => {
    expect((await diagnoseText(wrapOutput('some new complaint', true))).verdict).not.toBe('ok');
  });
});

const PACKER_START = `==> amazon-ebs.a: Authorizing access to port 2222 from [0.0.0.0/0] in the temporary security groups...
    amazon-ebs.a: Instance ID: i-0000000000000000a
==> amazon-ebs.a: Using SSH communicator to connect: 192.0.2.1
==> amazon-ebs.a: Waiting for SSH to become available...
`;
const buildTimeoutLog = (host: string) =>
  `${PACKER_START.replace('192.0.2.1', host)}==> amazon-ebs.a: Timeout waiting for SSH.`;
const buildScriptLog = (output: string) =>
  `${PACKER_START}==> amazon-ebs.a: Connected to SSH!\n==> amazon-ebs.a: Provisioning with shell script: a.sh\n${prefixLines('==> amazon-ebs.a: ', output)}\nBuild 'amazon-ebs.a' errored: Script exited with non-zero exit status: 1.`;
const buildTaskLog = (message: string) => buildPlaybookLog(`FAILED! => {"msg": "${message}"}`);
const buildProxyLog = (message: string) =>
  `==> a: Provisioning with Ansible...\n${prefixLines('    a: ', buildTaskLog(message))}\nBuild 'a' errored: Error executing Ansible: exit status 2`;

test.for([
  ...[
    { output: '/tmp/script_1.sh: line 3:  99 Killed      yum update', text: 'out of memory' },
    { output: 'sudo: sorry, you must have a tty to run sudo', text: 'ssh_pty' },
    { output: 'sudo: a password is required', text: 'NOPASSWD' },
    { output: 'E: Could not get lock /var/lib/dpkg/lock-frontend', text: 'cloud-init status --wait' },
    { output: 'E: Unable to acquire the dpkg frontend lock, are you root?', text: 'needs root' },
    { output: 'E: Unable to locate package nginx', text: 'apt-get update' },
    { output: "Temporary failure resolving 'mirror.example'\nE: Unable to locate package nginx", text: 'egress' },
    { output: 'tar: write error: No space left on device', text: 'volume size' },
    { output: "a.sh: line 2: $'\\r': command not found", text: 'CRLF' },
    { output: '/tmp/script_1.sh: 2: source: not found', text: 'dash' },
    { output: 'Do you want to continue? [Y/n] Abort.', text: 'Pass -y' },
    { output: `E: Could not get lock\n${'progress\n'.repeat(20)}done`, text: 'The command itself failed' },
    { output: 'curl: (7) Failed to connect to localhost port 80', text: 'The command itself failed' },
    { output: SSH_ERROR, text: 'The command itself failed' },
  ].map(({ output, text }) => ({ log: buildScriptLog(output), code: 'log-script-failed', text })),
  { log: buildTimeoutLog('172.31.0.9'), code: 'log-no-cause', text: 'associate_public_ip_address' },
  { log: buildTimeoutLog('localhost'), code: 'log-no-cause', text: 'Session Manager' },
  { log: 'ssh: connect to host 10.0.0.9 port 22: Operation timed out', code: 'log-timeout', text: 'private address' },
  {
    log: "Build 'a' errored: Error launching source instance: VcpuLimitExceeded: You have requested more",
    code: 'log-launch-failed',
    text: 'VcpuLimitExceeded',
  },
  {
    log: '│ Error: creating EC2 Instance: operation error EC2: RunInstances, api error InsufficientInstanceCapacity: no\n│\n│   with aws_instance.a,\n╵',
    code: 'log-launch-failed',
    text: 'InsufficientInstanceCapacity',
  },
  { log: "Build 'a' errored: scp: /srv: Is a directory", code: 'log-upload-failed', text: 'trailing slash' },
  { log: 'remote username contains invalid characters', code: 'log-bad-ssh-argument', text: 'output -raw' },
  { log: 'ssh: Could not resolve hostname "192.0.2.1": Name or service not known', code: 'log-dns', text: 'quotes' },
  { log: "ControlPath too long ('/a' >= 108 bytes)", code: 'log-bad-ssh-argument', text: '%C' },
  { log: 'command-line: line 0: Bad configuration option: x', code: 'log-bad-ssh-argument', text: 'ssh -G' },
  { log: buildTaskLog('Missing sudo password'), code: 'log-host-requirement', text: 'become_password' },
  {
    log: buildTaskLog('SyntaxError: future feature annotations is not defined'),
    code: 'log-host-requirement',
    text: 'newer Python',
  },
  {
    log: buildTaskLog("The module interpreter '/usr/bin/python3' was not found."),
    code: 'log-host-requirement',
    text: 'Install Python',
  },
  { log: buildPlaybookLog('FAILED! => {"rc": 137}'), code: 'log-script-failed', text: 'out of memory' },
  { log: 'sudo: sorry, you must have a tty to run sudo', code: 'log-script-failed', text: 'ssh -tt' },
  {
    log: buildScriptLog('Please login as the user "admin" rather than root.'),
    code: 'log-wrong-user',
    text: 'ssh_username',
  },
  { log: "Build 'a' errored: VPCIdNotSpecified: No default VPC", code: 'log-launch-failed', text: 'VPCIdNotSpecified' },
  {
    log: 'scp: dest open "/etc/a": Permission denied\nscp: failed to upload file a',
    code: 'log-upload-failed',
    text: 'cannot write',
  },
  {
    log: buildProxyLog(
      'Failed to connect to the host via ssh: Unable to negotiate with 127.0.0.1 port 5: no matching host key type found.',
    )
      .replaceAll('192.0.2.1', 'default')
      .replace('Provisioning with Ansible...', 'Executing Ansible: ansible-playbook'),
    code: 'log-no-algorithm',
    text: 'use_proxy = false',
  },
  { log: buildProxyLog('failed to transfer file to /a /b:'), code: 'log-upload-failed', text: 'use_proxy = false' },
  { log: buildProxyLog('failed to open a SFTP connection (EOF)'), code: 'log-upload-failed', text: 'sftp_command' },
])('reports only $code, mentioning $text', async ({ log, code, text }) => {
  expect((await diagnoseText(log)).findings).toMatchObject([{ code, message: expect.stringContaining(text) }]);
});

test('keeps the connection of a Packer build that is interrupted while it waits', async () => {
  const { findings } = await diagnoseText(`${PACKER_START}Build 'amazon-ebs.a' finished after 6 seconds.`);
  expect(findings).toMatchObject([{ code: 'log-unfinished' }]);
});

test('does not call a public address private', async () => {
  expect((await diagnoseText(buildTimeoutLog('192.0.2.1'))).findings[0]?.message).not.toContain('private');
});

test.for([
  'a complaint of a future ssh',
  'debug1: Reading configuration data /etc/ssh/ssh_config\na complaint of a future ssh',
  'Apply complete! Resources: 0 added.\nssh: a complaint of a future ssh',
  buildTaskLog('Connection refused by the database'),
])('gives unknown for %j', async (log) => {
  expect((await diagnoseText(log)).verdict).toBe('unknown');
});

test('lists the connections that are waiting, in nested tools too', async () => {
  const terraformLog = `aws_route.out: Creating...
aws_instance.a (remote-exec): Connecting to remote host via SSH...
aws_instance.a (remote-exec):   Host: 192.0.2.2`;
  const snapshots: WaitingConnection[][] = [];
  let listConnections = (): WaitingConnection[] => [];
  function* generateChunks() {
    for (const text of [
      `${PACKER_START}${WRAPPERS.terragrunt!(terraformLog, false)}`,
      `==> amazon-ebs.a: Connected to SSH!\n${WRAPPERS.terragrunt!('aws_route.out: Creation complete after 1s', false)}`,
    ]) {
      yield Buffer.from(`${text}\n`);
      snapshots.push(listConnections());
    }
  }
  await readLog(generateChunks(), 'log', (list) => {
    listConnections = list;
  });
  expect(snapshots).toMatchObject([
    [
      { host: '192.0.2.1', port: 2222, instanceId: 'i-0000000000000000a' },
      { host: '192.0.2.2', hasPendingChanges: true },
    ],
    [{ host: '192.0.2.2', hasPendingChanges: false }],
  ]);
});
