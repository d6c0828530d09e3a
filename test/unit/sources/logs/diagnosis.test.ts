import { readFileSync } from 'node:fs';
import { stripVTControlCharacters } from 'node:util';
import { describe, expect, test } from 'vitest';
import { followUpOnLog } from '../../../../src/actions/log/follow-up.ts';
import { formatTargetName } from '../../../../src/reporters/wording.ts';
import { diagnoseLog } from '../../../../src/rules/log/index.ts';
import { readLog } from '../../../../src/sources/logs/read.ts';
import { buildIsolatedEnv } from '../../../support/cli.ts';
import { createDirectoryWithFiles } from '../../../support/terraform.ts';

const readFixture = (name: string) => readFileSync(`fixtures/logs/${name}.log`, 'utf8');
const diagnoseLogText = async (log: string | Buffer) => diagnoseLog(await readLog([Buffer.from(log)], 'log'));
const getErrorCodesByTarget = async (log: string | Buffer) =>
  Object.fromEntries(
    (await diagnoseLogText(log)).findings
      .filter((finding) => finding.severity === 'error')
      .map(({ target, code }) => [target, code]),
  );
const buildRefusedLine = (host: string, port = 9) => `ssh: connect to host ${host} port ${port}: Connection refused\n`;

const TERRAFORM_ERROR_CODES = {
  'terraform_data.dropped': 'log-timeout',
  'terraform_data.refused': 'log-refused',
  'terraform_data.denied': 'log-denied',
  'terraform_data.script': 'log-command-not-found',
  'terraform_data.empty': 'log-no-host',
  'terraform_data.behind': 'log-refused',
  'terraform_data.bastion': 'log-refused',
  'terraform_data.upload': 'log-upload-failed',
};

describe.each([
  ['terraform', TERRAFORM_ERROR_CODES],
  ['terraform-plain', TERRAFORM_ERROR_CODES],
  ['terraform-json', TERRAFORM_ERROR_CODES],
  ['tofu', TERRAFORM_ERROR_CODES],
  ['terraform-debug', { 'terraform_data.web': 'log-refused' }],
  ['init-versions', { log: 'log-provider-error' }],
  ['ansible', { cache: 'log-refused', db: 'log-timeout', web: 'log-denied' }],
  ['ansible-ad-hoc', { cache: 'log-refused' }],
  ['packer', { 'null.refused': 'log-no-cause', 'null.denied': 'log-denied', 'null.script': 'log-command-not-found' }],
  ['ssh-denied', { '198.51.100.10': 'log-denied' }],
  ['ssh-timeout', { '198.51.100.11': 'log-timeout' }],
  ['ssh-refused', { '198.51.100.10': 'log-refused' }],
  ['ssh-host-key', { '198.51.100.10': 'log-host-key' }],
  ['ssh-algorithm', { '198.51.100.10': 'log-no-algorithm' }],
])('%s', (name, expected) => {
  const log = readFixture(name);
  let timestampOffset = 0;
  test('has the expected errors', async () => expect(await getErrorCodesByTarget(log)).toEqual(expected));
  test.each<[string, string | Buffer]>([
    ['CRLF', log.replaceAll('\n', '\r\n')],
    ['CR alone', log.replace(/\r?\n/g, '\r')],
    ['no-break spaces', log.replaceAll(' ', '\u00a0')],
    ['UTF-16', Buffer.from(`\uFEFF${log}`, 'utf16le')],
    ['timestamps', log.replace(/(?<=^|\n)(?=[\s\S])/g, () => `apply\tRun\t2026-01-02T10:00:00.${timestampOffset++}Z `)],
    [
      "Buildkite's times",
      log.replace(/(?<=^|\n)(?=[\s\S])/g, () => `\x1b_bk;t=${1767348000000 + timestampOffset++}\x07`),
    ],
    ['a prefix', log.replace(/(?<=^|\n)(?=[\s\S])/g, '[10:11:12] deploy-1  | ')],
    ["PowerShell's code page", log.replaceAll('│', 'Γöé').replaceAll('╵', 'Γò╡')],
  ])('gives the same report with %s', async (_, changedLog) =>
    expect(await diagnoseLogText(changedLog)).toEqual(await diagnoseLogText(log)),
  );
});

test('a target has its host, user, resource, symptom and line', async () => {
  const log = readFixture('terraform');
  const { targets, findings } = await diagnoseLogText(log);
  const id = 'terraform_data.denied';
  expect(targets.find((target) => target.id === id)).toMatchObject({
    symptom: 'auth',
    context: { host: { value: '198.51.100.10' }, user: { value: 'ubuntu' }, resource: { value: id } },
  });
  const { line } = findings.find(({ target }) => target === id)!.location!;
  expect(log.split('\n')[line + 1]).toContain(`with ${id}`);
});

test('warns when the connected IP differs from the announced host', async () => {
  const { findings } = await diagnoseLogText(
    readFixture('terraform-plain').replace('tcp 198.51.100.11', 'tcp 192.0.2.9'),
  );
  expect(findings.filter(({ code }) => code === 'log-host-differs')).toMatchObject([
    { target: 'terraform_data.dropped', severity: 'warning' },
  ]);
});

test.for([
  { name: 'a successful apply', log: readFixture('terraform-ok'), verdict: 'ok' },
  { name: 'a successful ssh login', log: readFixture('ssh-ok'), verdict: 'ok' },
  { name: 'ssh that succeeded on retry', log: readFixture('ssh-denied') + readFixture('ssh-ok'), verdict: 'ok' },
  {
    name: 'an apply that was retried',
    log: readFixture('terraform-debug').replace(/.*Killed.*/, '') + readFixture('terraform-ok'),
    verdict: 'ok',
  },
  {
    name: 'a host that recovered',
    log: `fatal: [a]: UNREACHABLE! => {"msg": "${buildRefusedLine('a').trim()}"}\nok: [a]\nPLAY RECAP\na : ok=1 changed=0 unreachable=1 failed=0`,
    verdict: 'ok',
  },
  { name: 'an apply that was cut off', log: readFixture('terraform-cut-off'), verdict: 'unknown' },
  { name: 'an apply without its stderr', log: 'aws_instance.web: Creating...\n', verdict: 'unknown' },
  { name: 'another error', log: readFixture('validate-other'), verdict: 'unknown' },
  { name: 'no terraform', log: 'bash: terraform: command not found', verdict: 'unknown' },
  { name: 'truncated JSON', log: '{"@level":"error","@message":"Err', verdict: 'unknown' },
])('$name has the verdict $verdict', async ({ log, verdict }) =>
  expect((await diagnoseLogText(log)).verdict).toBe(verdict),
);

const CONNECTED_LOG =
  'debug1: Connecting to a [192.0.2.1] port 22.\nAuthenticated to a ([192.0.2.1]:22) using "publickey".\n';
const DENIED_LINE = 'me@a: Permission denied (publickey).';
const SKIPPED_KEY_LOG = '@ WARNING: UNPROTECTED PRIVATE KEY FILE! @\nLoad key "k": bad permissions\n';

test.each([
  [`Load key "/home/me/key": error in libcrypto\n${DENIED_LINE}`, { a: 'log-key-unusable' }],
  [`${SKIPPED_KEY_LOG}${'debug3: more\n'.repeat(40)}${DENIED_LINE}`, { a: 'log-key-unusable' }],
  [`${SKIPPED_KEY_LOG}${buildRefusedLine('b')}`, { b: 'log-refused' }],
  ['Connection timed out during banner exchange\nConnection to a port 22 timed out', { a: 'log-no-banner' }],
  ['banner exchange: Connection to a port 22: invalid format', { a: 'log-closed' }],
  ['banner exchange: Connection to UNKNOWN port -1: Connection refused', { ssh: 'log-refused' }],
  ['packet_write_wait: Connection to a port 22: Broken pipe', { a: 'log-connection-lost' }],
  [
    'Read from remote host a: Connection timed out\nclient_loop: send disconnect: Broken pipe',
    { a: 'log-connection-lost' },
  ],
  [`${CONNECTED_LOG}Connection reset by 192.0.2.1 port 22`, { a: 'log-connection-lost' }],
  [
    `kex_exchange_identification: read: Connection reset by peer\n${buildRefusedLine('b')}`,
    { ssh: 'log-closed', b: 'log-refused' },
  ],
  [
    `fatal: [a]: FAILED! => {"msg": "Make sure this host can be reached over ssh: ${buildRefusedLine('a').trim()}"}`,
    { a: 'log-refused' },
  ],
])('reports the errors in %j', async (log, expected) => expect(await getErrorCodesByTarget(log)).toEqual(expected));

const TWO_JUMP_HOSTS_LOG = `debug1: Executing proxy command: exec ssh -J near -v -W '[web]:22' far
debug1: Executing proxy command: exec ssh -v -W '[far]:22' near
debug1: Connecting to near [192.0.2.1] port 22.
Authenticated to near ([192.0.2.1]:22) using "publickey".
debug1: Authenticating to far:22 as 'me'
Authenticated to far (via proxy) using "publickey".
`;

test("attributes the last jump host's connection failure to the target", async () => {
  const { targets } = await diagnoseLogText(
    `${TWO_JUMP_HOSTS_LOG}channel 0: open failed: connect failed: Connection refused\n`,
  );
  expect(targets).toMatchObject([{ id: 'web', symptom: 'refused', context: { bastion: { value: 'me@far:22' } } }]);
});

test('a login through jump hosts passes although their ssh processes are killed at the end', async () => {
  const log = `${TWO_JUMP_HOSTS_LOG}Authenticated to web (via proxy) using "publickey".\nKilled by signal 1.\n`;
  expect((await diagnoseLogText(log)).verdict).toBe('ok');
});

const buildPackerLog = (name: string) =>
  `==> ${name}: Using SSH communicator to connect: 10.0.0.5\n==> ${name}: Waiting for SSH to become available...\n`;

test.each([
  SKIPPED_KEY_LOG,
  'Bad owner or permissions on /home/me/.ssh/config',
  'ssh_dispatch_run_fatal: Connection to 192.0.2.1 port 22: message authentication code incorrect',
  'scp: Connection closed',
  'channel 3: open failed: connect failed: Connection refused',
  'Error: timeout - last error: unknown error Post "http://a:5985/wsman": dial tcp 192.0.2.1:5985: i/o timeout',
  `${buildPackerLog('a')}==> a: Connected to SSH!\n${buildPackerLog('b')}==> b: Connected to SSH!\nBuild 'a' finished after 1 minute.`,
])('%j is neither a pass nor a failure of SSH', async (log) =>
  expect((await diagnoseLogText(log)).verdict).toBe('unknown'),
);

test("PACKER_LOG gives a build's bastion and the reason for its timeout", async () => {
  const { targets } = await diagnoseLogText(`${buildPackerLog('a')}
    [INFO] connecting with SSH to host 10.0.0.5:22 through bastion at 192.0.2.1:2222
    [DEBUG] TCP connection to SSH ip/port failed: Error connecting to bastion: dial tcp 192.0.2.1:2222: i/o timeout
==> a: Timeout waiting for SSH.`);
  expect(targets[0]?.context).toMatchObject({ host: { value: '10.0.0.5' }, bastion: { value: '192.0.2.1:2222' } });
});

test("ignores Windows PowerShell's error record around a line of stderr", async () => {
  const log = `ssh : ${buildRefusedLine('a')}At line:1 char:1\n+ ssh a 2>&1\n    + CategoryInfo : NotSpecified: (ssh: connect to...nection refused:String) [], RemoteException\n`;
  expect(await getErrorCodesByTarget(log)).toEqual({ a: 'log-refused' });
});

test.each(['\n', '\r'])(
  'finds a failure in long output at any chunk size, with the line ending %j',
  async (lineEnding) => {
    const noise = `${'x'.repeat(99)}${lineEnding}`.repeat(2000);
    const bytes = Buffer.from(noise + buildRefusedLine('a').trim() + lineEnding + noise);
    for (const size of [1001, 65_536]) {
      const chunks = Array.from({ length: bytes.length / size + 1 }, (_, index) =>
        bytes.subarray(index * size, (index + 1) * size),
      );
      expect((await readLog(chunks, 'log')).failures).toMatchObject([{ line: 2001 }]);
    }
  },
);

test('does not quote free text from the log', async () => {
  const log = stripVTControlCharacters(readFixture('terraform')).replace(/\/etc\/x|nosuchcommand/g, 'hunter2');
  expect(JSON.stringify(await diagnoseLogText(`${log}Error: hunter2\n`))).not.toContain('hunter2');
});

test.each([
  ['i-1 (now)', 'web (i-1, now)'],
  ['web (now)', 'web (now)'],
])('the live check %s of web has the heading %s', (id, heading) => {
  expect(formatTargetName({ id, name: 'web', verdict: 'ok', symptom: null, context: {}, path: [], attempts: [] })).toBe(
    heading,
  );
});

test('counts the failures beyond the limit', async () => {
  const { targets, findings } = await diagnoseLogText(
    Array.from({ length: 500 }, (_, index) => buildRefusedLine(`h${index}`)).join(''),
  );
  expect(targets).toHaveLength(200);
  expect(findings.find(({ code }) => code === 'log-more-failures')?.message).toContain('300');
});

test("skips the live check of Packer's local tunnel, and tolerates a missing directory", async () => {
  const evidence = await readLog([Buffer.from(buildPackerLog('a').replace('10.0.0.5', 'localhost'))], 'log');
  const liveOptions = {
    identities: [],
    probe: true,
    env: buildIsolatedEnv(),
    timeoutMs: 1000,
    dir: `${createDirectoryWithFiles({})}/gone`,
  };
  expect(await followUpOnLog(evidence, { offline: false, liveOptions })).toMatchObject({
    liveChecks: [],
    skippedChecks: [{ label: 'a' }],
  });
});
