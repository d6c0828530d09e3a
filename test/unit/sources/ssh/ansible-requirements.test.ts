import { execFileSync } from 'node:child_process';
import { chmodSync, existsSync } from 'node:fs';
import { expect, test } from 'vitest';
import type { AnsibleInspection, AnsibleRequirements } from '../../../../src/model/ansible-host.ts';
import { parseSshOptions } from '../../../../src/sources/ssh/config/command-options.ts';
import {
  buildRequirementsScript,
  parseRequirementsOutput,
} from '../../../../src/sources/ssh/exec/ansible-requirements.ts';
import { escapeForAnyShell } from '../../../../src/sources/ssh/remote-command.ts';
import { createDirectoryWithFiles } from '../../../support/terraform.ts';

const origin = { kind: 'default' } as const;

function runScript(
  directory: string,
  interpreter: string,
  requirements: Partial<AnsibleRequirements> = {},
): [AnsibleInspection, string] {
  const home = createDirectoryWithFiles({ 'python3.8': '#!/bin/sh\necho Python 3.8.10\n', file: '' });
  chmodSync(`${home}/python3.8`, 0o755);
  const script = buildRequirementsScript({
    temporaryDirectory: { value: directory, origin },
    interpreter: { value: interpreter, origin },
    usesPipelining: false,
    ...requirements,
  });
  const options = { cwd: home, env: { HOME: home, PATH: `${home}:/usr/bin:/bin` }, encoding: 'utf8' } as const;
  return [parseRequirementsOutput(execFileSync('sh', ['-c', escapeForAnyShell(script)], options)), home];
}

test.skipIf(process.platform === 'win32').each([
  { directory: '~/.ansible/tmp', interpreter: '~/python3.8' },
  { directory: "$HOME/it's $USER/tmp", interpreter: '/usr/bin/env python3.8' },
])('finds $interpreter and the nearest parent of $directory', ({ directory, interpreter }) => {
  const [inspection, home] = runScript(directory, interpreter);
  expect(inspection).toEqual({
    python: { path: `${home}/python3.8`, version: '3.8.10' },
    temporaryDirectory: { result: 'writable', path: home },
  });
});

test.skipIf(process.platform === 'win32')('reports a missing interpreter and a parent that is a file', () => {
  const [inspection, home] = runScript('~/file/tmp', '/missing/python3');
  expect(inspection).toEqual({ python: null, temporaryDirectory: { result: 'unwritable', path: `${home}/file` } });
});

test.skipIf(process.platform === 'win32')('runs no command from the inventory', () => {
  const [inspection, home] = runScript('$(touch marker)', 'touch marker');
  expect(inspection).toEqual({});
  expect(existsSync(`${home}/marker`)).toBe(false);
});

test('converts ssh arguments to ssh_config keywords', () => {
  const value = [
    '-4Cp2222',
    '-o',
    'ProxyCommand ssh -W %h:%p b',
    '-oUser=a',
    '-E',
    '-log',
    '-J',
    'b',
    '-i',
    'a b',
    'host',
  ];
  expect(parseSshOptions({ value, origin }).map((option) => `${option.keyword}=${option.value}`)).toEqual([
    'addressfamily=inet',
    'port=2222',
    'proxycommand=ssh -W %h:%p b',
    'user=a',
    'proxyjump=b',
    'identityfile="a b"',
  ]);
});
