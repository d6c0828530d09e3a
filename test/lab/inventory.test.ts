import { chmodSync, readFileSync } from 'node:fs';
import { afterAll, beforeAll, expect, test } from 'vitest';
import type { Report } from '../../src/model/report.ts';
import { runSshwhy } from '../support/cli.ts';
import { createDirectoryWithFiles } from '../support/terraform.ts';
import { type LabHost, startHost } from './support/host.ts';
import { createKey, type LabKey, tryLabCommand } from './support/lab.ts';

const ADDRESS = '198.51.100.171';
const USERS = ['free', 'asks', 'tty', 'nohome', 'csh'];
const PATH = `${process.env.PATH}:${process.env.SSHWHY_LAB_PROVISIONERS}/bin`;
const SETUP = `
  echo "127.0.0.1 $(hostname)" >>/etc/hosts
  sed -i '/^csh:/s,/bin/bash,/bin/tcsh,' /etc/passwd
  printf '%s\\n' 'free ALL=(ALL) NOPASSWD:ALL' 'csh ALL=(ALL) NOPASSWD:ALL' 'asks ALL=(ALL) ALL' \\
    'tty ALL=(ALL) NOPASSWD:ALL' 'Defaults:tty requiretty' >/etc/sudoers.d/lab
  mkdir /home/nohome/.ansible /run/old
  printf '#!/bin/sh\\n[ "$1" = -V ] && echo Python 3.6.8\\n' >/run/old/python3; chmod +x /run/old/python3`;
/** A shared connection would hide the settings of the next case. */
const CONFIG =
  '[defaults]\nhost_key_checking = false\n[ssh_connection]\nssh_args = -F /dev/null -o UserKnownHostsFile=/dev/null\n';

let host: LabHost;
let key: LabKey;
beforeAll(async () => {
  key = await createKey();
  host = await startHost({
    address: ADDRESS,
    users: Object.fromEntries(USERS.map((user) => [user, [key]])),
    setup: SETUP,
  });
});
afterAll(() => host?.close());

function createProject(hostLines: string, config: string = CONFIG): { cwd: string; env: Record<string, string> } {
  const cwd = createDirectoryWithFiles({
    'ansible.cfg': config,
    'hosts.ini': `[web]\n${hostLines}\n[web:vars]\nansible_host=${ADDRESS}\nansible_user=free\nansible_ssh_private_key_file=key\n`,
    key: readFileSync(key.path, 'utf8'),
  });
  chmodSync(`${cwd}/key`, 0o600);
  return { cwd, env: { PATH, HOME: cwd, LC_ALL: 'C.UTF-8' } };
}

async function runJson(args: string[], project: ReturnType<typeof createProject>): Promise<Report> {
  const { stdout, stderr } = await runSshwhy([...args, '--inventory', 'hosts.ini', '--json'], project);
  expect(stdout, stderr).toContain('"targets"');
  return JSON.parse(stdout);
}

function listErrorCodes({ findings }: Report): string[] {
  return findings.filter(({ severity }) => severity === 'error').map(({ code }) => code);
}

const CASES: { name: string; variables: string; config?: string; expectedCodes?: string[] }[] = [
  { name: 'become', variables: 'ansible_become=true' },
  { name: 'become from csh', variables: 'ansible_user=csh ansible_become=true' },
  { name: 'requiretty', variables: 'ansible_user=tty ansible_become=true' },
  {
    name: 'requiretty with pipelining',
    variables: 'ansible_user=tty ansible_become=true ansible_pipelining=true',
    expectedCodes: ['ansible-become-fails'],
  },
  {
    name: 'a sudo prompt',
    variables: 'ansible_user=asks ansible_become=true',
    expectedCodes: ['ansible-become-fails'],
  },
  { name: 'a root-owned ~/.ansible', variables: 'ansible_user=nohome', expectedCodes: ['ansible-tmp-unusable'] },
  {
    name: 'a missing interpreter',
    variables: 'ansible_python_interpreter=/usr/bin/python2.4',
    expectedCodes: ['ansible-python-missing'],
  },
  {
    name: 'an old interpreter',
    variables: 'ansible_python_interpreter=/run/old/python3',
    expectedCodes: ['ansible-python-too-old'],
  },
  {
    name: 'an unknown host key',
    variables: '',
    config: CONFIG.replace('false', 'true'),
    expectedCodes: ['host-key-unknown'],
  },
  { name: 'a port in common args after ansible_port', variables: `ansible_port=22 ansible_ssh_common_args='-p 2'` },
  { name: 'a port in common args', variables: `ansible_ssh_common_args='-p 2'`, expectedCodes: ['connection-refused'] },
  {
    name: 'a ProxyJump host, which gets neither host_key_checking nor the key',
    variables: `ansible_host=127.0.0.1 ansible_ssh_common_args='-o ProxyJump=free@${ADDRESS}'`,
    expectedCodes: ['host-key-unknown', 'no-key'],
  },
  {
    name: 'a ProxyCommand',
    variables: `ansible_host=127.0.0.1 ansible_ssh_common_args='-o ProxyCommand="ssh -F none -oStrictHostKeyChecking=no -oUserKnownHostsFile=/dev/null -i key -W %h:%p free@${ADDRESS}"'`,
  },
];

test.each(CASES)('agrees with ansible-core on $name', async ({ variables, config, expectedCodes = [] }) => {
  const project = createProject(`web1 ${variables}`, config);
  const report = await runJson(['web1'], project);
  expect(listErrorCodes(report)).toEqual(expectedCodes);
  expect(report.verdict).toBe(expectedCodes.length > 0 ? 'fail' : 'ok');
  const ansible = await tryLabCommand('setsid', ['-w', 'ansible', 'web1', '-i', 'hosts.ini', '-m', 'ping'], project);
  expect(ansible.stdout + ansible.stderr).toMatch(
    expectedCodes.length > 0 ? /web1 \| (FAILED|UNREACHABLE)/ : /web1 \| SUCCESS/,
  );
});

test('warns that an unprivileged become user needs setfacl, on which ansible-core fails', async () => {
  const project = createProject('web1 ansible_become=true ansible_become_user=asks');
  await host.exec('if command -v setfacl; then mount --bind /dev/null "$(command -v setfacl)"; fi');
  const { findings } = await runJson(['web1'], project);
  expect(findings.map(({ code }) => code)).toContain('ansible-setfacl-missing');
  const { stdout, stderr } = await tryLabCommand('ansible', ['web1', '-i', 'hosts.ini', '-m', 'ping'], project);
  expect(stdout + stderr).toContain('Failed to set permissions on the temporary files');
});

test('waits for a host, and reports the origin of each setting', async () => {
  const { verdict, targets } = await runJson(['wait', 'web1'], createProject('web1 ansible_port=22'));
  expect(verdict).toBe('ok');
  expect(targets[0]).toMatchObject({
    id: 'web1',
    context: {
      port: { origin: 'hosts.ini:2' },
      host: { value: ADDRESS, origin: 'hosts.ini:4' },
      user: { value: 'free', origin: 'hosts.ini:5' },
      key: { origin: 'hosts.ini:6' },
    },
  });
});

test.each([[['web']], [['wait', 'web']]])('reports one row for each host of a group: %j', async (args) => {
  const project = createProject('web1\nweb2 ansible_user=nohome\nweb3 ansible_connection=local');
  const { targets } = await runJson(args, project);
  expect(targets.map(({ id, verdict }) => `${id} ${verdict}`)).toEqual(['web1 ok', 'web2 fail', 'web3 unknown']);
});
