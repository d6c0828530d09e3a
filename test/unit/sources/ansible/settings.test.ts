import { expect, test } from 'vitest';
import { formatSetting, loadRun } from './support.ts';

test('reports the origin of each setting', () => {
  const settings = loadRun('ansible web -i hosts -u admin --private-key keys/id -b', {
    hosts: '[web]\nweb1:2222 ansible_host=192.0.2.1\n[web:vars]\nansible_user=ubuntu\n',
    'ansible.cfg': '[defaults]\nhost_key_checking = False\n',
  }).getHostSettings('web1');
  const { host, user, port, privateKeyFile, hostKeyChecking, become, remoteTmp } = settings;
  expect([host, user, port, privateKeyFile, hostKeyChecking, become, remoteTmp].map(formatSetting)).toEqual([
    '192.0.2.1 (hosts:2)',
    'ubuntu (hosts:4)',
    '2222 (hosts:2)',
    '/project/keys/id (--private-key)',
    'false (ansible.cfg:2)',
    'true (-b)',
    "~/.ansible/tmp (Ansible's default)",
  ]);
  expect(settings.sshArguments).toEqual(expect.arrayContaining(['Port=2222', 'User="ubuntu"', '192.0.2.1']));
});

const VAULT = '$ANSIBLE_VAULT;1.1;AES256\n6162\n';

test.each([
  { template: '{{ name }}-{{ inventory_hostname_short }}', expected: 'deploy-a (' },
  { template: "{{ users['web'].name ~ '1' }}", expected: 'deploy1 (' },
  { template: "{{ lookup('env', 'LOGIN') }}", expected: 'exported (' },
  { template: "{{ lookup('env', 'UNSET') | default('other', true) }}", expected: 'other (' },
  { template: '{{ absent.key | d(name) }}', expected: 'deploy (' },
  { template: "{{ hostvars[groups['all'] | first].name }}", expected: 'deploy (' },
  { template: '{{ absent }}', expected: 'missing: the Ansible variable absent is not defined' },
  { template: "{{ lookup('pipe', 'id -un') }}", expected: 'missing: the value from group_vars/all.yml:1 uses Jinja' },
  { template: "{{ 'a' if name else 'b' }}", expected: 'uses Jinja' },
  { template: '{% if name %}a{% endif %}', expected: 'uses Jinja' },
  { template: "{{ ansible_env.USER | default('a') }}", expected: 'uses Jinja' },
  { template: '{{ ansible_user }}', expected: 'is recursive or too complex' },
  { template: '{{ jump_password }}', expected: 'contains the secret jump_password' },
])('renders $template', ({ template, expected }) => {
  const variables = `ansible_user: "${template}"\nname: deploy\njump_password: hunter2\nusers: {web: {name: "{{ name }}"}}\n`;
  const run = loadRun(
    'ansible all -i a.example.com,',
    { 'group_vars/all.yml': variables },
    { env: { LOGIN: 'exported' } },
  );
  expect(formatSetting(run.getHostSettings('a.example.com').user)).toContain(expected);
});

test('reports that a password is set, but never its value', () => {
  const { getHostSettings } = loadRun('ansible all -i hosts', {
    hosts: 'a ansible_password=hunter2 ansible_become_pass=hunter2\nb\nc\n',
    'host_vars/b': 'ansible_ssh_pass: !vault |\n  6162\n',
  });
  expect(['a', 'b', 'c'].map((name) => formatSetting(getHostSettings(name).hasPassword))).toEqual([
    'true (hosts:1)',
    'true (host_vars/b:1)',
    "false (Ansible's default)",
  ]);
  expect(JSON.stringify(getHostSettings('a'))).not.toContain('hunter2');
});

test('makes only the settings that a vault can override missing', () => {
  const { getHostSettings } = loadRun('ansible all -i hosts -u admin', {
    hosts: 'a ansible_host=192.0.2.1\n',
    'group_vars/all/vault.yml': VAULT,
  });
  const reason = { missing: expect.stringContaining('group_vars/all/vault.yml is encrypted') };
  expect(getHostSettings('a')).toMatchObject({ host: { value: '192.0.2.1' }, user: reason, sshArguments: reason });
  expect(getHostSettings('a', { skipUnreadFiles: true })).toMatchObject({
    user: { value: 'admin' },
    unreadFiles: [reason],
  });
});

test('keeps a placeholder in a host, and makes one in a port missing', () => {
  const findPlaceholder = (text: string) => (text.includes('\uE000') ? { missing: 'known after apply' } : undefined);
  const run = loadRun('ansible all -i hosts', { hosts: '\uE000:2222\nb ansible_port=\uE000\n' }, { findPlaceholder });
  expect(run.getHostSettings('\uE000')).toMatchObject({ host: { value: '\uE000' }, port: { value: 2222 } });
  expect(run.getHostSettings('b').port).toEqual({ missing: 'known after apply' });
});

test('names an invalid port', () => {
  expect(loadRun('ansible all -i hosts', { hosts: 'a ansible_port=70000\n' }).getHostSettings('a').port).toEqual({
    missing: 'ansible_port from hosts:1 is not an integer from 1 to 65535',
  });
});

test('connects locally only to the implicit localhost', () => {
  expect(loadRun('ansible localhost').getHostSettings('localhost').connection).toMatchObject({ value: 'local' });
  expect(loadRun('ansible all -i localhost,').getHostSettings('localhost').connection).toMatchObject({ value: 'ssh' });
});

test('skips ansible.cfg in a world-writable directory', () => {
  const files = {
    'ansible.cfg': '[defaults]\nremote_user = local\n',
    '/home/me/.ansible.cfg': '[defaults]\nremote_user = home\n',
  };
  const run = loadRun('ansible all -i a,', files, {}, { '/project': 0o777 });
  expect([run.ignoredConfigPath, formatSetting(run.getHostSettings('a').user)]).toEqual([
    '/project/ansible.cfg',
    'home (/home/me/.ansible.cfg:2)',
  ]);
});

test.each(['remote_user = a\n', '[defaults]\na = 1\nA = 2\n', '\uFEFF[defaults]\n'])(
  'makes settings missing for the invalid ansible.cfg %j',
  (text) => {
    expect(formatSetting(loadRun('ansible all -i a,', { 'ansible.cfg': text }).getHostSettings('a').user)).toContain(
      'missing: Ansible rejects ansible.cfg',
    );
  },
);
