import { split } from 'shlex';
import { expect, test } from 'vitest';
import { parseAnsibleCommand } from '../../../../src/sources/ansible/index.ts';

const parseLine = (line: string) => parseAnsibleCommand(split(line));

test('parses clustered, joined and abbreviated options', () => {
  expect(
    parseLine(
      "/usr/bin/ansible-playbook -vvbuadmin -i a, --inventory=b a.yml --key k -e x=1 -t a -t b --ssh-common-args '-o A=b' b.yml",
    ),
  ).toMatchObject({
    playbooks: ['a.yml', 'b.yml'],
    inventories: ['a,', 'b'],
    extraVars: ['x=1'],
    options: {
      '--user': { value: 'admin', origin: { name: '-u' } },
      '--become': { value: 'true' },
      '--private-key': { value: 'k' },
      '--tags': { value: 'a,b' },
      '--ssh-common-args': { value: '-o A=b' },
    },
  });
});

test('returns undefined for another program', () => {
  expect(parseLine('ansible-galaxy install role')).toBeUndefined();
});

test('marks a command that does not connect', () => {
  expect(parseLine('ansible-playbook --syntax-check site.yml')?.isOffline).toBe(true);
  expect(parseLine('ansible-playbook --check site.yml')?.isOffline).toBeUndefined();
});

test.each([
  { line: 'ansible-playbook --sudo site.yml', expectedReason: 'has no option --sudo' },
  { line: 'ansible-playbook --ssh=x site.yml', expectedReason: 'has no option --ssh' },
  { line: 'ansible-playbook site.yml -i', expectedReason: 'expects a value for -i' },
  { line: 'ansible-playbook -u --become site.yml', expectedReason: 'expects a value for -u' },
  { line: "ansible all --ssh-common-args '-o A=b'", expectedReason: 'expects a value for --ssh-common-args' },
  { line: 'ansible-playbook --become=yes site.yml', expectedReason: 'takes no value for --become' },
  { line: 'ansible-playbook -i a,', expectedReason: 'has no playbook' },
  { line: 'ansible a b', expectedReason: 'takes one host pattern; received 2' },
])('rejects $line', ({ line, expectedReason }) => {
  expect(parseLine(line)?.error?.missing).toContain(expectedReason);
});
