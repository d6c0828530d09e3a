import { spawn } from 'node:child_process';
import { afterAll, beforeAll, describe, test } from 'vitest';
import type { Report } from '../../src/model/report.ts';
import { buildIsolatedEnv, LAUNCHER_PATH, runSshwhy } from '../support/cli.ts';
import { createDirectoryWithFiles } from '../support/terraform.ts';
import { type LabHost, startHost } from './support/host.ts';
import { createKey, type LabKey, runOpenSsh, tryLabCommand } from './support/lab.ts';

/** `SETUP` and `sshdMatch` give each user a different shell environment. */
const USERS = [
  'stock',
  'csh',
  'prints',
  'noscp',
  'nopty',
  'expired',
  'nologin',
  'sftp',
  'asks',
  'free',
  'tty',
  'vars',
  'slow',
  'killed',
  'single',
  'unfinished',
  'long',
  'endless',
  'restricted',
];
const SETUP = `
  for user in ${USERS.join(' ')}; do cp /etc/skel/.bashrc /etc/skel/.profile /home/$user; done
  prepend() { sed -i "1i $2" /home/$1/.bashrc; }
  prepend prints 'echo Welcome aboard'
  prepend unfinished 'printf "I echo "'
  prepend long 'seq 100000'
  prepend endless yes
  sed -i '/^restricted:/s,/bin/bash,/bin/rbash,' /etc/passwd
  mkdir /run/bin; for program in /usr/bin/*; do [ $program = /usr/bin/scp ] || ln -s $program /run/bin; done
  prepend noscp PATH=/run/bin
  for user in slow killed; do prepend $user 'case $BASH_EXECUTION_STRING in chmod*) sleep 20 ;; esac'; done
  echo 'export API_TOKEN=hunter2 PATH=$PATH:/opt/tool/bin' >>/home/vars/.profile
  sed -i 's/^expired:[*]:20000/expired:*:0/' /etc/shadow
  sed -i '/^nologin:/s,/bin/bash,/usr/sbin/nologin,; /^csh:/s,/bin/bash,/bin/tcsh,' /etc/passwd
  sed -i 's/^sudo:.*/sudo:x:27:asks/' /etc/group
  echo "127.0.0.1 $(hostname)" >>/etc/hosts
  for user in ${USERS.filter((user) => user !== 'asks').join(' ')}; do echo "$user ALL=(ALL) NOPASSWD:ALL"; done >/etc/sudoers.d/lab
  printf 'Defaults:tty requiretty\\nDefaults logfile=/var/log/sudo\\n' >>/etc/sudoers.d/lab
  volume() { mkdir /run/$1; mount -t tmpfs -o $2 $1 /run/$1; }
  volume noexec noexec
  volume full size=4k; head -c 4096 /dev/zero >/run/full/.filler
  volume inodes nr_inodes=1
  for name in kept slow killed; do volume $name defaults; done
  mkdir /run/closed`;

let host: LabHost;
let key: LabKey;
beforeAll(async () => {
  key = await createKey();
  host = await startHost({
    address: '198.51.100.140',
    users: Object.fromEntries(USERS.map((user) => [user, [key]])),
    sshdMatch: ['nopty\nPermitTTY no', 'sftp\nForceCommand internal-sftp', 'single\nMaxSessions 1'].map(
      (block) => `Match User ${block}`,
    ),
    setup: SETUP,
  });
});
afterAll(() => host?.close());

const buildArguments = (user: string, targetHost = host) => [`${user}@${targetHost.address}`, '--json', '-i', key.path];
const buildTerraformFlags = (path?: string) => ['--client', 'terraform', ...(path ? ['--script-path', path] : [])];
const normalizeError = (text: string) => text.replace(/terraform_\d+/g, 'terraform_N').replace(/\s+/g, ' ');

async function diagnose(user: string, flags: string[] = [], targetHost = host) {
  const { stdout, status } = await runSshwhy([...buildArguments(user, targetHost), ...flags]);
  const report: Report = JSON.parse(stdout);
  const findings = report.findings.filter(({ layer }) => layer === 'shell');
  const codes = findings.map(({ severity, code }) => `${severity} ${code}`);
  return { stdout, status, findings, codes, attempt: report.targets[0]!.attempts.at(-1)! };
}

/** Runs a remote-exec provisioner with the real Terraform. Returns its stderr on failure, otherwise `undefined`. */
async function applyProvisioner(user: string, path: string, targetHost = host) {
  const cwd = createDirectoryWithFiles({
    'main.tf': `resource "terraform_data" "a" {
      connection {
        host        = "${targetHost.address}"
        user        = "${user}"
        private_key = file("${key.path}")
        script_path = "${path}"
      }
      provisioner "remote-exec" { inline = ["true"] }
    }`,
  });
  const { status, stderr } = await tryLabCommand('terraform', ['apply', '-auto-approve', '-no-color'], {
    cwd,
    env: { CHECKPOINT_DISABLE: '1' },
  });
  return status === 0 ? undefined : normalizeError(stderr);
}

describe.concurrent('after login', () => {
  test.for(['stock', 'csh'])('reports no finding for user %s, and leaves no files', async (user, { expect }) => {
    const listFiles = () => host.exec(`find /tmp /var/tmp /home/${user} -user ${user} -type f`);
    const before = await listFiles();
    for (const flags of [[], buildTerraformFlags()]) {
      const { status, codes, attempt } = await diagnose(user, flags);
      expect([status, codes]).toEqual([0, []]);
      expect(attempt.guest).toMatchObject({ hasScp: true, grantsPty: true, sudo: 'free' });
      expect(attempt.remoteExec?.steps.length).toBe(flags.length ? 3 : undefined);
      expect(await listFiles()).toBe(before);
    }
  });

  test.for([
    { user: 'prints', directory: '/home/prints', expectedCode: 'profile-prints' },
    { user: 'noscp', directory: '/home/noscp', expectedCode: 'scp-missing' },
    { user: 'nopty', directory: '/home/nopty', expectedCode: 'pty-forbidden' },
    { user: 'free', directory: '/run/noexec', expectedCode: 'script-folder-noexec' },
    { user: 'free', directory: '/run/full', expectedCode: 'script-folder-full' },
    { user: 'free', directory: '/run/inodes', expectedCode: 'script-folder-full' },
    { user: 'free', directory: '/run/closed', expectedCode: 'script-path-unusable' },
  ])(
    'reports $expectedCode for $user in $directory, with the same error as Terraform',
    async ({ user, directory, expectedCode }, { expect }) => {
      const path = `${directory}/terraform_%RAND%.sh`;
      const { status, codes, attempt } = await diagnose(user, buildTerraformFlags(path));
      expect([status, codes]).toEqual([1, [`error ${expectedCode}`]]);
      expect(await host.exec(`find ${directory} -name 'terraform_*'`)).toBe('');
      expect(await applyProvisioner(user, path)).toContain(normalizeError(attempt.remoteExec!.steps.at(-1)!.error!));
    },
  );

  test.for([
    ['prints', 'warning profile-prints'],
    ['unfinished', 'warning profile-prints'],
    ['long', 'warning profile-prints'],
    ['noscp', 'warning scp-missing'],
    ['nopty', 'warning pty-forbidden'],
    ['asks', 'note sudo-wants-password'],
    ['tty', 'note sudo-wants-tty'],
  ] as const)('plain ssh works for %s, with %s', async ([user, code], { expect }) => {
    expect(await diagnose(user)).toMatchObject({ status: 0, codes: [code] });
    expect((await runOpenSsh(`${user}@${host.address}`, key)).status).toBe(0);
    expect(await host.exec('cat /var/log/sudo || true')).not.toMatch(/incorrect password|NOT in sudoers/);
  });

  test.for([
    ['expired', 'password-expired'],
    ['nologin', 'no-shell'],
    ['sftp', 'no-shell'],
  ] as const)('neither client runs a command for %s', async ([user, code], { expect }) => {
    for (const flags of [[], buildTerraformFlags()])
      expect(await diagnose(user, flags)).toMatchObject({ status: 1, codes: [`error ${code}`] });
    expect((await runOpenSsh(`${user}@${host.address}`, key)).status).toBe(1);
  });

  test('explains unbounded output, an unterminated line and a restricted shell', async ({ expect }) => {
    expect(await diagnose('endless')).toMatchObject({ status: 3, findings: [{ code: 'shell-floods' }] });
    expect((await diagnose('unfinished', buildTerraformFlags())).findings[0]!.message).toContain('it hangs');
    const { status, findings } = await diagnose('restricted', buildTerraformFlags());
    expect([status, findings[0]!.fix?.summary]).toEqual([1, expect.stringContaining('usermod -s /bin/bash')]);
  });

  test('reports a noexec /tmp as a warning for ssh, with a fix that works for Terraform', async ({
    expect,
    onTestFinished,
  }) => {
    const setup = 'mount -o remount,noexec /tmp; mount -t tmpfs -o nr_inodes=1 full /var/tmp';
    const hardened = await startHost({ address: '198.51.100.141', users: { app: [key] }, setup });
    onTestFinished(() => hardened.close());
    const { status, codes, findings } = await diagnose('app', [], hardened);
    expect([status, ...codes.slice(0, 2)]).toEqual([0, 'warning script-folder-noexec', 'warning disk-full']);
    expect(findings[0]!.message).toContain('ssh works, but Terraform will fail');
    const path = /script_path = "(.*)"/.exec(findings[0]!.fix!.terraform!)![1]!;
    expect(await applyProvisioner('app', path, hardened)).toBeUndefined();
  });

  test('reports the names of login-only variables, but not their values', async ({ expect }) => {
    const { codes, attempt, stdout } = await diagnose('vars');
    expect([codes, attempt.guest?.loginOnlyVariables]).toEqual([['note login-only-variables'], ['API_TOKEN', 'PATH']]);
    expect(stdout).not.toMatch(/hunter2|opt\/tool/);
  });

  test('does not modify an existing file at the script path', async ({ expect }) => {
    await host.exec(
      'cd /run/kept; echo mine >own; : >empty; echo his >other; ln -s nowhere link; chown -h free own empty link',
    );
    const describeFiles = () => host.exec('cd /run/kept; ls -l --full-time; cat own other');
    const before = await describeFiles();
    const expected = {
      own: [],
      empty: [],
      link: [],
      other: ['error script-path-unusable'],
      'absent/x.sh': ['error script-path-unusable'],
      'own /run/kept/empty': ['warning remote-exec-not-tried'],
    };
    for (const [name, codes] of Object.entries(expected))
      expect((await diagnose('free', buildTerraformFlags(`/run/kept/${name}`))).codes, name).toEqual(codes);
    expect(await describeFiles()).toBe(before);
  });

  test('does not fail a server with MaxSessions 1', async ({ expect }) => {
    expect(await diagnose('single')).toMatchObject({ status: 0, codes: [] });
    expect(await diagnose('single', buildTerraformFlags())).toMatchObject({ status: 3 });
    await expect.poll(() => host.exec('find /tmp -user single'), { timeout: 10_000 }).toBe('');
  });

  test('removes the script when --timeout expires', async ({ expect }) => {
    const { status, attempt } = await diagnose('slow', [...buildTerraformFlags('/run/slow/x.sh'), '--timeout', '7s']);
    expect([status, attempt.remoteExec?.steps]).toEqual([3, [{ step: 'upload' }]]);
    await expect.poll(() => host.exec('ls /run/slow'), { timeout: 10_000 }).toBe('');
  });

  test.for(['SIGINT', 'SIGTERM', 'SIGKILL'] as const)(
    'removes the script on %s',
    { concurrent: false },
    async (signal, { expect }) => {
      // Each case has its own path, because the previous case's cleanup runs again after one second.
      const scriptPath = `/run/killed/${signal}.sh`;
      const args = [LAUNCHER_PATH, ...buildArguments('killed'), ...buildTerraformFlags(scriptPath)];
      const child = spawn(process.execPath, args, { env: buildIsolatedEnv(), stdio: 'ignore' });
      await expect.poll(() => host.exec('cat /run/killed/* || true'), { timeout: 15_000 }).toContain('#!/bin/sh');
      child.kill(signal);
      await expect.poll(() => host.exec('ls /run/killed'), { timeout: 10_000 }).toBe('');
    },
  );
});
