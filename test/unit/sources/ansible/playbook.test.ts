import { expect, test } from 'vitest';
import { formatSetting, loadRun } from './support.ts';

const loadPlaybook = (text: string, files: Record<string, string> = {}, flags = '') =>
  loadRun(`ansible-playbook -i a, site.yml ${flags}`, { 'site.yml': text, ...files });
const toPlay = (fields: string) => `- {hosts: all, gather_facts: no, ${fields}}\n`;
const MISSING = { missing: expect.any(String) };

test.each([
  {
    name: 'wait_for_connection',
    text: toPlay('tasks: [{debug: }, {name: x, ansible.builtin.wait_for_connection: }]'),
    expectedWait: 'connection',
  },
  { name: 'a wait after fact gathering', text: '- {hosts: all, tasks: [{wait_for_connection: }]}', expectedWait: null },
  {
    name: 'a wait after another task',
    text: toPlay('pre_tasks: [{ping: }], tasks: [{wait_for_connection: }]'),
    expectedWait: null,
  },
  { name: 'a wait in a role', text: toPlay('roles: [ready]'), expectedWait: 'connection' },
  {
    name: 'a wait in an included block',
    text: toPlay('tasks: [{block: [{import_tasks: roles/ready/tasks/main.yml}]}]'),
    expectedWait: 'connection',
  },
  {
    name: 'a local wait_for',
    text: toPlay('tasks: [{local_action: wait_for port=22}, {ping: }]'),
    expectedWait: 'port',
  },
  { name: 'a remote wait_for', text: toPlay('tasks: [{wait_for: {port: 22}}]'), expectedWait: null },
  {
    name: 'a wait in an earlier play',
    text: '- {hosts: localhost, tasks: [{wait_for: {port: 22}}]}\n- {hosts: all}',
    expectedWait: 'port',
  },
  { name: 'a pause', text: toPlay('tasks: [{pause: {seconds: 9}}, {ping: }]'), expectedWait: 'delay' },
  { name: 'a role that is not installed', text: toPlay('roles: [absent]'), expectedWait: MISSING },
  { name: 'a recursive include', text: toPlay('tasks: [{include_tasks: loop.yml}]'), expectedWait: MISSING },
])('classifies $name', ({ text, expectedWait }) => {
  const files = {
    'roles/ready/tasks/main.yml': '- wait_for_connection:\n',
    'loop.yml': '- include_tasks: loop.yml\n'.repeat(2),
  };
  expect(loadPlaybook(text, files).plays.at(-1)!.wait).toEqual(expectedWait);
});

test('skips the plays and tasks that tags deselect', () => {
  const text = `- {hosts: all, tags: one}\n- {hosts: all}\n${toPlay('tasks: [{ping: , tags: [two]}]')}`;
  const listConnects = (flags: string) => loadPlaybook(text, {}, flags).plays.map(({ connects }) => connects);
  expect(['', '-t two', '--skip-tags two'].map(listConnects)).toEqual([
    [true, true, true],
    [false, true, true],
    [true, true, false],
  ]);
});

test('follows import_playbook, with the variable files beside the imported playbook', () => {
  const { plays, getHostSettings } = loadPlaybook(
    '- import_playbook: web/play.yml\n',
    { 'web/play.yml': '- hosts: "{{ target }}"\n  remote_user: admin\n', 'web/group_vars/all': 'ansible_port: 2222\n' },
    '-e target=a',
  );
  const { user, port } = getHostSettings('a', { play: plays[0] });
  expect([plays[0]!.hosts, formatSetting(user), formatSetting(port)]).toEqual([
    ['a'],
    'admin (web/play.yml:2)',
    '2222 (web/group_vars/all:1)',
  ]);
});

test('makes what a task changes at run time missing', () => {
  const { plays, getHostSettings } = loadPlaybook(
    `${toPlay('tasks: [{ping: }, {set_fact: {ansible_port: 2222}}, {add_host: name=b}]')}- hosts: all\n`,
  );
  expect(plays.map(({ hosts }) => hosts)).toEqual([['a'], MISSING]);
  expect(plays.map((play) => getHostSettings('a', { play }).port)).toEqual([undefined, MISSING]);
});

test.each([
  { text: 'hosts: all\n', expectedReason: 'is not a list of plays' },
  { text: '- hosts: {{ target }}\n', expectedReason: 'site.yml:1 is not valid YAML' },
  { text: '- import_playbook: absent.yml\n', expectedReason: 'absent.yml does not exist' },
  { text: '- import_playbook: site.yml\n', expectedReason: 'exceeds the limit' },
])('gives an unknown play if $expectedReason', ({ text, expectedReason }) => {
  expect(loadPlaybook(text).plays).toMatchObject([{ hosts: { missing: expect.stringContaining(expectedReason) } }]);
});
