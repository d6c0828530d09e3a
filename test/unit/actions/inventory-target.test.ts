import { expect, test } from 'vitest';
import { findAnsibleCore } from '../../../src/actions/diagnose/ansible-core.ts';
import { resolveInventoryTarget } from '../../../src/actions/diagnose/inventory-target.ts';
import type { LiveRequest } from '../../../src/actions/diagnose/request.ts';
import { diagnose } from '../../../src/index.ts';
import { createDirectoryWithFiles } from '../../support/terraform.ts';

const INVENTORY = `[web]
web1 ansible_host=192.0.2.1 ansible_user=deploy ansible_ssh_common_args='-l other -p 2222 -J jump'
web2 ansible_connection=winrm
web3 ansible_host="{{ lookup('pipe', 'false') }}"
[empty]
`;
const dir = createDirectoryWithFiles({ 'hosts.ini': INVENTORY });
const OPTIONS = { dir, inventory: ['hosts.ini'], env: { HOME: dir } };

function resolveTarget(target: string, overrides: Partial<LiveRequest> = {}): LiveRequest {
  return resolveInventoryTarget({ ...OPTIONS, target, identities: [], probe: true, timeoutMs: 1000, ...overrides });
}

test('uses the first value of each ssh option', () => {
  const origin = { kind: 'file', path: 'hosts.ini', line: 2 };
  const { target, declared } = resolveTarget('web1');
  expect(target).toBe('192.0.2.1');
  expect(declared).toMatchObject({ user: { value: 'deploy', origin }, port: { value: 2222, origin } });
  expect(declared?.command?.options).toContainEqual({ keyword: 'proxyjump', value: 'jump', origin });
});

test('lets -J and user@ override the inventory', () => {
  const { user, declared } = resolveTarget('admin@web1', { jump: 'none' });
  expect(user).toBe('admin');
  expect(declared?.command?.options.map(({ keyword }) => keyword)).not.toContain('proxyjump');
});

test('creates a member for each host of a pattern', () => {
  expect(resolveTarget('web:!web2').group?.members.map(({ label }) => label)).toEqual(['web1', 'web3']);
});

test.each([
  { target: 'wbe1', expectedMessage: 'Did you mean "web1"?' },
  { target: 'database', expectedMessage: /matches "database"\.$/ },
  { target: 'empty', expectedMessage: 'The group "empty" has no hosts.' },
])('rejects the target $target', ({ target, expectedMessage }) => {
  expect(() => resolveTarget(target)).toThrow(expectedMessage);
});

test('rejects an inventory that does not exist', () => {
  expect(() => resolveTarget('web1', { inventory: ['absent.ini'] })).toThrow('Cannot read the inventory absent.ini');
});

test.each([
  { target: 'web2', expectedCode: 'ansible-connection-not-ssh' },
  { target: 'web3', expectedCode: 'ansible-setting-unknown' },
])('reports $expectedCode without connecting', async ({ target, expectedCode }) => {
  const { verdict, findings, targets } = await diagnose({ ...OPTIONS, target });
  expect([verdict, ...findings.map(({ code }) => code)]).toEqual(['unknown', expectedCode]);
  expect(targets).toMatchObject([{ id: target, attempts: [] }]);
});

test('reads the requirements of ansible-core from its source files', () => {
  const packagePath = 'lib/python3.12/site-packages/ansible';
  const prefix = createDirectoryWithFiles({
    'bin/ansible': '',
    [`${packagePath}/release.py`]: "__version__ = '2.18.1'\n",
    [`${packagePath}/module_utils/basic.py`]: '_PY_MIN = (3, 8)\n',
    [`${packagePath}/config/base.yml`]:
      'INTERPRETER_PYTHON_FALLBACK:\n  name: x\n  default:\n  - python3.13\n  - python3\n  type: list\n',
  });
  expect(findAnsibleCore({ PATH: `${prefix}/bin` })).toEqual({
    version: '2.18.1',
    minPythonVersion: '3.8',
    interpreters: ['python3.13', 'python3'],
  });
  expect(findAnsibleCore({ PATH: prefix })).toBeUndefined();
});
