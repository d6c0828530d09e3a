import { createHash } from 'node:crypto';
import { describe, expect, test } from 'vitest';
import { buildAccount, DEMO_IDS, REGION } from '../../../src/cli/demo/account.ts';
import { EMERGENCY_CONSOLE, PANIC_CONSOLE } from '../../../src/cli/demo/consoles.ts';
import { createUnauthorizedError } from '../../../src/cli/demo/ec2-endpoint.ts';
import { generateDemoKey } from '../../../src/cli/demo/keys.ts';
import { parseConsole } from '../../../src/sources/aws/console/index.ts';
import { startFakeAws } from '../../support/fake-aws.ts';

const parseLines = (...lines: (string | string[])[]) => parseConsole(lines.flat().join('\r\n'))!;
const listIssueKinds = (...lines: (string | string[])[]) => parseLines(...lines).issues.map(({ kind }) => kind);

function generateTestKey() {
  const { publicKey, awsFingerprint } = generateDemoKey('root@web');
  const formatHexDigest = (hash: string) =>
    createHash(hash).update(publicKey.split(' ')[1]!, 'base64').digest('hex').match(/../g)!.join(':');
  return { line: publicKey, fingerprint: `SHA256:${awsFingerprint.replace('=', '')}`, formatHexDigest };
}
const [KEY_A, KEY_B] = [generateTestKey(), generateTestKey()];
const BOOT = '[    0.000000] Linux version 6.1.0-28-cloud-amd64';

describe('host keys', () => {
  const buildFingerprintBlock = (prefix: string, ...keys: (typeof KEY_A)[]) =>
    [
      '-----BEGIN SSH HOST KEY FINGERPRINTS-----',
      ...keys.map(({ fingerprint }) => `256 ${fingerprint} root@web (ED25519)`),
      '-----END SSH HOST KEY FINGERPRINTS-----',
    ].map((line) => prefix + line);
  const buildPublicKeyBlock = (...lines: string[]) => [
    '-----BEGIN SSH HOST KEY KEYS-----',
    ...lines,
    '-----END SSH HOST KEY KEYS-----',
  ];

  test.each([
    '',
    'ec2: ',
    '<14>Jan  2 10:00:01 ec2: ',
    '<14>Jan 12 10:00:01 cloud-init: ',
    '[   21.100000] cloud-init[912]: ',
  ])('parses fingerprints after the prefix "%s"', (prefix) =>
    expect(parseLines(buildFingerprintBlock(prefix, KEY_A, KEY_B))).toMatchObject({
      hostKeys: [KEY_A.fingerprint, KEY_B.fingerprint],
      hasCompleteHostKeys: true,
    }),
  );

  test('uses the public key block when the fingerprint block is corrupt, even after a reboot', () => {
    const corruptBlock = buildFingerprintBlock('', KEY_A, KEY_B).with(
      1,
      `256 ${KEY_A.fingerprint.slice(0, 20)}[   22.000000] ena: link up`,
    );
    expect(parseLines(corruptBlock)).toMatchObject({ hostKeys: [], hasCompleteHostKeys: false });
    const facts = parseLines(
      corruptBlock,
      buildPublicKeyBlock(KEY_A.line, '[  OK  ] Started cron.service.', KEY_B.line),
      BOOT,
    );
    expect(facts).toMatchObject({ hostKeys: [KEY_B.fingerprint, KEY_A.fingerprint], hasCompleteHostKeys: true });
  });

  test('replaces earlier host keys with those of a later block', () => {
    expect(
      parseLines(
        buildFingerprintBlock('', KEY_A),
        buildPublicKeyBlock(KEY_A.line),
        BOOT,
        buildFingerprintBlock('', KEY_B),
      ).hostKeys,
    ).toEqual([KEY_B.fingerprint]);
  });

  test('ignores a truncated key and keys outside the blocks', () => {
    expect(
      parseLines(KEY_A.line, `256 ${KEY_A.fingerprint} me (ED25519)`, buildPublicKeyBlock(KEY_B.line.slice(0, 50))),
    ).toMatchObject({
      hostKeys: [],
      hasCompleteHostKeys: false,
    });
  });
});

describe('authorized keys', () => {
  const border = '+-------------+---------+---------+---------+';
  const buildKeyTable = (user: string, hash: string, ...keys: (typeof KEY_A)[]) =>
    [
      `+++++Authorized keys from /home/${user}/.ssh/authorized_keys for user ${user}++++++`,
      border,
      `|   Keytype   | Fingerprint (${hash}) | Options | Comment |`,
      border,
      ...keys.map(({ formatHexDigest }) => `| ssh-ed25519 | ${formatHexDigest(hash)} |    -    |  deploy |`),
      border,
    ].map((line) => `ci-info: ${line}`);

  test('lists fingerprints by user, with MD5 fingerprints separate', () => {
    const noKeysLine = 'ci-info: no authorized SSH keys fingerprints found for user app.';
    expect(
      parseLines(buildKeyTable('ubuntu', 'sha256', KEY_A, KEY_B), buildKeyTable('ec2-user', 'md5', KEY_A), noKeysLine)
        .authorizedKeys,
    ).toEqual([
      {
        user: 'ubuntu',
        file: '/home/ubuntu/.ssh/authorized_keys',
        fingerprints: [KEY_A.fingerprint, KEY_B.fingerprint],
        md5: [],
        isComplete: true,
      },
      expect.objectContaining({
        user: 'ec2-user',
        fingerprints: [],
        md5: [`MD5:${KEY_A.formatHexDigest('md5')}`],
        isComplete: true,
      }),
      { user: 'app', fingerprints: [], md5: [], isComplete: true },
    ]);
  });

  test('never marks a truncated or interleaved table as complete if a key is missing', () => {
    const text = buildKeyTable('ubuntu', 'sha256', KEY_A, KEY_B).join('\r\n');
    for (let index = 1; index < text.length; index++) {
      const interleaved = `${text.slice(0, index)}[   30.000000] audit: done\r\n${text.slice(index)}`;
      for (const output of [text.slice(0, index), interleaved]) {
        for (const { isComplete, fingerprints, user } of parseLines(output).authorizedKeys) {
          expect([KEY_A.fingerprint, KEY_B.fingerprint]).toEqual(expect.arrayContaining(fingerprints));
          if (isComplete)
            expect([user, ...fingerprints], output).toEqual(['ubuntu', KEY_A.fingerprint, KEY_B.fingerprint]);
        }
      }
    }
  });
});

describe('boot issues', () => {
  const LOCAL_FS = '[DEPEND] Dependency failed for Local File Systems.';
  const WELCOME = 'Welcome to emergency mode! After logging in, type "journalctl -xb" to view';
  const SSHD_FAILED = '[FAILED] Failed to start OpenBSD Secure Shell server.';
  const buildOomKillLine = (name: string) =>
    `[  900.500000] Out of memory: Killed process 4242 (${name}) total-vm:1kB, anon-rss:1kB`;

  test('reports the mount point and device that caused emergency mode', () => {
    expect(parseLines(EMERGENCY_CONSOLE).issues).toMatchObject([
      { isFromFstab: true, mounts: ['/data'], device: '/dev/xvdf' },
    ]);
  });

  test.each([
    [['[FAILED] Failed to mount /srv.', "See 'systemctl status srv.mount' for details."], ['/srv']],
    [['[DEPEND] Dependency failed for var-lib-do…mount - /var/lib/docker.'], ['/var/lib/docker']],
    [['[DEPEND] Dependency failed for File System Check on /dev/xvdf.', '[DEPEND] Dependency failed for /a.'], ['/a']],
    [['[FAILED] Failed to mount /optional.', '[FAILED] Failed to mount /needed.'], ['/needed']],
    [['[DEPEND] Dependency failed for /var/li'], []],
  ])('attributes emergency mode after %j to the mounts %j', (lines, mounts) => {
    expect(parseLines(lines, LOCAL_FS, WELCOME).issues).toMatchObject([{ isFromFstab: true, mounts }]);
  });

  test('does not attribute emergency mode to fstab unless local-fs failed', () => {
    expect(parseLines('[FAILED] Failed to mount /optional.', WELCOME).issues).toMatchObject([
      { isFromFstab: false, mounts: [] },
    ]);
  });

  test.each([
    [[SSHD_FAILED], ['sshd-failed']],
    [['[FAILED] Failed to start sshd.service - OpenSSH server daemon.'], ['sshd-failed']],
    [['[FAILED] Failed to listen on ssh.so…enBSD Secure Shell server socket.'], ['sshd-failed']],
    [['[FAILED] Failed to start Open…daemon.', "See 'systemctl status sshd.service' for details."], ['sshd-failed']],
    [['[FAILED] Failed to start OpenSSH ed25519 Server Key Generation.'], []],
    [[SSHD_FAILED, '[  OK  ] Started OpenBSD Secure Shell server.'], []],
    [['[DEPEND] Dependency failed for /optional.'], []],
    [[EMERGENCY_CONSOLE, '[  OK  ] Reached target multi-user.target - Multi-User System.'], []],
    [[EMERGENCY_CONSOLE, BOOT], []],
    [[EMERGENCY_CONSOLE, PANIC_CONSOLE], ['kernel-panic']],
    [[buildOomKillLine('node'), '[    3.000000] systemd[1]: Detected virtualization amazon.'], []],
    [['web login: [  812.000001] Kernel panic - not syncing: Fatal exception'], ['kernel-panic']],
    [['[    9.000000] cloud-init[7]: Unpack[    9.100000] Kernel panic - not syncing: x'], ['kernel-panic']],
    [['[    9.000000] cloud-init[7]: [    1.000000] Kernel panic - not syncing: x'], []],
    [[SSHD_FAILED, `[   90.000000] cloud-init[7]: ${BOOT}`], ['sshd-failed']],
    [['[   50.000000] Memory cgroup out of memory: Killed process 1 (java) total-vm:1kB'], []],
    [['[   50.000000] Out of memory: Kill process 9 (java) score 900 or sacrifice child'], ['out-of-memory']],
  ])('parses %j as the issues %j', (lines, expected) => expect(listIssueKinds(lines)).toEqual(expected));

  test('counts out-of-memory kills and reports the last process', () => {
    expect(parseLines(buildOomKillLine('dnf'), buildOomKillLine('node')).issues).toMatchObject([
      { process: 'node', killCount: 2, uptimeMs: 900_500 },
    ]);
  });

  test('omits secrets from the parsed output', () => {
    const facts = parseLines(
      '[    8.000000] cloud-init[7]: + export DB=hunter1',
      '[    9.000000] Kernel panic - not syncing: xPASSWORD=hunter2 https://me:hunter3@db hunter4hunter4hunter4',
    );
    expect(facts.issues).toHaveLength(1);
    expect(JSON.stringify(facts)).not.toContain('hunter');
  });
});

test("reports cloud-init's progress in the last boot only", () => {
  const buildStageLine = (event: string) =>
    `[    7.000000] cloud-init[7]: Cloud-init v. 24.4-0ubuntu1~24.04.2 ${event} at Sat, 02 Jan`;
  const failureLine =
    '[    8.000000] cloud-init[7]: cc_scripts_user.py[WARNING]: Failed to run module scripts_user (scripts in /var)';
  const firstBoot = [
    buildStageLine("running 'init-local'"),
    buildStageLine("running 'modules:final'"),
    failureLine,
    buildStageLine('finished'),
  ];
  expect(parseLines(firstBoot).cloudInit).toEqual({
    failure: { module: 'scripts_user' },
    version: '24.4-0ubuntu1~24.04.2',
    stage: 'modules:final',
    isFinished: true,
    problems: ['user-script-failed'],
  });
  expect(parseLines(firstBoot, buildStageLine("running 'init-local'")).cloudInit).toMatchObject({
    isFinished: false,
    problems: [],
  });
});

test("recognizes cloud-init's warning that the EC2 metadata service is unreachable", () => {
  const warning = "2027-01-02 10:00:01,707 - DataSourceEc2.py[WARNING]: IMDS's HTTP endpoint is probably disabled";
  expect(parseLines(BOOT, `[  245.100000] cloud-init[912]: ${warning}`).cloudInit?.problems).toEqual(['no-metadata']);
});

describe('GetConsoleOutput', () => {
  async function readConsoleFacts(text: string, postedAt?: Date) {
    const account = { ...buildAccount(), Consoles: { [DEMO_IDS.instance]: { text, postedAt } } };
    const { findTarget, calls } = await startFakeAws({ regions: { [REGION]: account } });
    const facts = await (await findTarget(DEMO_IDS.instance)).readConsole();
    return { facts, latest: calls.slice(1).map(({ params }) => params.get('Latest')) };
  }
  const PANIC_FACTS = { issues: [{ kind: 'kernel-panic' }] };

  test('requests the latest output', async () => {
    expect(await readConsoleFacts(PANIC_CONSOLE)).toMatchObject({ facts: PANIC_FACTS, latest: ['true'] });
  });

  test('falls back to the buffered output', async () => {
    expect(await readConsoleFacts(PANIC_CONSOLE, new Date())).toMatchObject({
      facts: PANIC_FACTS,
      latest: ['true', null],
    });
  });

  test('reports no issues from buffered output that predates the latest start', async () => {
    expect((await readConsoleFacts(PANIC_CONSOLE, new Date('2020-01-01'))).facts).toMatchObject({
      issues: [],
      isStale: true,
    });
  });

  test('returns null for empty output', async () => expect((await readConsoleFacts('')).facts).toBeNull());

  test('reports the IAM action when the call is denied', async () => {
    const { findTarget } = await startFakeAws({
      intercept: (call) => (call.action === 'GetConsoleOutput' ? createUnauthorizedError(call) : undefined),
    });
    expect(await (await findTarget(DEMO_IDS.instance)).readConsole()).toMatchObject({
      iamAction: 'ec2:GetConsoleOutput',
    });
  });
});
