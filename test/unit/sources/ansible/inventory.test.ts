import { expect, test } from 'vitest';
import { formatSetting, loadRun } from './support.ts';

const loadInventory = (text: string, name = 'hosts') => loadRun(`ansible all -i ${name}`, { [name]: text });

test.each([
  { pattern: 'web[08:10]', expectedNames: ['web08', 'web09', 'web10'] },
  { pattern: 'db[a:b]-[1:5:4]:22', expectedNames: ['dba-1', 'dba-5', 'dbb-1', 'dbb-5'] },
  { pattern: '[2001:db8::1]:2222', expectedNames: ['2001:db8::1'] },
  { pattern: '2001:db8::22', expectedNames: ['2001:db8::22'] },
  { pattern: 'ubuntu@192.0.2.1', expectedNames: ['ubuntu@192.0.2.1'] },
])('expands $pattern', ({ pattern, expectedNames }) => {
  expect(loadInventory(`${pattern} # comment\r\n`).hostNames).toEqual(expectedNames);
});

test('reads -i as a host list only if it has a comma', () => {
  const { hostNames, getHostSettings } = loadRun('ansible all -i 192.0.2.1:2222,');
  expect([hostNames, formatSetting(getHostSettings('192.0.2.1').port)]).toEqual([['192.0.2.1'], '2222 (-i)']);
  expect(loadRun('ansible all -i 192.0.2.1')).toMatchObject({
    plays: [{ hosts: [] }],
    issues: [{ code: 'not-found', source: '192.0.2.1' }],
  });
});

test('reports a format that enable_plugins omits', () => {
  const run = loadRun('ansible all -i a, -i hosts', {
    hosts: 'b\n',
    'ansible.cfg': '[inventory]\nenable_plugins = aws_ec2, ini\n',
  });
  expect(run).toMatchObject({ hostNames: ['b'], issues: [{ source: 'a,', origin: { path: 'ansible.cfg', line: 2 } }] });
});

test.each([
  { name: 'hosts', text: 'a\nb ansible_password="hunter2\n' },
  { name: 'hosts', text: 'a\nb ansible_password= hunter2\n' },
  { name: 'hosts.yml', text: 'all:\n  vars: {ansible_password: hunter2: [}\n' },
])('locates a syntax error in $name without quoting it', ({ name, text }) => {
  const { issues } = loadInventory(text, name);
  expect(issues).toMatchObject([{ code: 'invalid', origin: { path: name, line: 2 } }]);
  expect(JSON.stringify(issues)).not.toContain('hunter2');
});

test.each([
  { name: 'ec2.py', text: '#!/usr/bin/env python\n', expectedKind: 'an inventory script' },
  { name: 'aws_ec2.yml', text: 'plugin: amazon.aws.aws_ec2\n', expectedKind: 'amazon.aws.aws_ec2 plugin' },
  { name: 'hosts', text: '$ANSIBLE_VAULT;1.1;AES256\n6162\n', expectedKind: 'Ansible Vault' },
])('names what to supply in place of $expectedKind', ({ name, text, expectedKind }) => {
  const { unreadInventory, plays, issues } = loadInventory(text, name);
  expect(unreadInventory?.missing).toMatch(new RegExp(`${expectedKind}.*ansible-inventory --list`));
  expect([plays[0]!.hosts, issues]).toEqual([unreadInventory, []]);
});

test('reads the output of ansible-inventory --list without the variable files beside it', () => {
  const hostvars = {
    a: { ansible_host: { __ansible_unsafe: '192.0.2.1' }, ansible_user: { __ansible_vault: '6162' } },
  };
  const run = loadRun('ansible web -i list.json', {
    'list.json': JSON.stringify({ _meta: { hostvars }, all: { children: ['web'] }, web: { hosts: ['a', 'b'] } }),
    'group_vars/all': '$ANSIBLE_VAULT;1.1;AES256\n',
  });
  expect(run.plays[0]!.hosts).toEqual(['a', 'b']);
  expect(run.getHostSettings('a')).toMatchObject({
    host: { value: '192.0.2.1' },
    user: { missing: expect.stringContaining('Vault') },
    unreadFiles: [],
  });
});

test('applies YAML anchors and merge keys', () => {
  const run = loadInventory(
    'all:\n  hosts:\n    a: &base\n      ansible_user: y\n      ansible_port: 1\n    b:\n      ansible_port: 2\n      <<: *base\n',
    'hosts.yml',
  );
  const { user, port } = run.getHostSettings('b');
  expect([user, port].map(formatSetting)).toEqual(['y (hosts.yml:4)', '2 (hosts.yml:7)']);
});

const ALIAS_LEVELS = Array.from(
  { length: 40 },
  (_, index) => `g${index + 1}: &g${index + 1} {children: {a${index}: *g${index}, b${index}: *g${index}}}`,
);

test.each([
  { name: 'a large range', text: 'a[0:999999999999]\n', expectedReason: 'more than 100000 hosts' },
  { name: 'a product of ranges', text: 'a[0:999][0:999][0:999]\n', expectedReason: 'more than 100000 hosts' },
  {
    name: 'exponential aliases',
    text: ['g0: &g0 {}', ...ALIAS_LEVELS].join('\n'),
    expectedReason: 'more than 1000000 entries',
  },
  { name: 'a group cycle', text: '[a:children]\nb\n[b:children]\na\n', expectedReason: 'contains itself' },
  { name: 'deep JSON', text: '{"a":'.repeat(100_000), expectedReason: 'limit on nesting' },
])('stops at $name', ({ text, expectedReason }) => {
  expect(loadInventory(text).unreadInventory?.missing).toContain(expectedReason);
});

test('applies --limit, including a file of hosts', () => {
  const files = { hosts: '[web]\nweb[1:4]\n', retry: 'web2\nweb3\n' };
  expect(loadRun("ansible web -i hosts -l '@retry,!web3'", files).plays[0]!.hosts).toEqual(['web2']);
  expect(loadRun('ansible web -i hosts -l @absent', files).plays[0]!.hosts).toEqual({
    missing: 'the --limit file absent does not exist',
  });
});
