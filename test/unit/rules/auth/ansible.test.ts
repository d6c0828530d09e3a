import { expect, test } from 'vitest';
import type { AnsibleInspection, AnsibleRequirements, InventoryHost } from '../../../../src/model/ansible-host.ts';
import type { ConnectionAttempt, LocalKey } from '../../../../src/model/probe.ts';
import type { Report } from '../../../../src/model/report.ts';
import { diagnose } from '../../../../src/rules/index.ts';
import { buildDeniedAttempt, buildProbe, buildSuccessfulAttempt } from '../../../support/attempts.ts';
import { buildHealthyEvidence } from '../../../support/evidence.ts';

const origin = { kind: 'file', path: 'hosts.ini', line: 2 } as const;
const BECOME = { origin, method: 'sudo', user: 'root', hasPassword: false };
const REQUIREMENTS: AnsibleRequirements = {
  core: { version: '2.20.3', minPythonVersion: '3.9' },
  temporaryDirectory: { value: '~/.ansible/tmp', origin },
  usesPipelining: false,
};
const INSPECTION: AnsibleInspection = {
  python: { path: '/usr/bin/python3', version: '3.12.1' },
  temporaryDirectory: { result: 'writable', path: '/home/ubuntu' },
};
const OLD_PYTHON = { python: { path: '/usr/bin/python3', version: '3.7.16' } };
const UNWRITABLE = { temporaryDirectory: { result: 'unwritable', path: '/home' } } as const;
const SUDO_PASSWORD = { become: { result: 'password', output: 'sudo: a password is required' } } as const;

interface Overrides {
  requirements?: Partial<AnsibleRequirements>;
  inspection?: AnsibleInspection;
  host?: Partial<InventoryHost>;
  attempt?: ConnectionAttempt;
}

function diagnoseHost({ requirements, inspection, host, attempt = buildSuccessfulAttempt() }: Overrides): Report {
  return diagnose(
    buildHealthyEvidence((_, target) => {
      target.runBy = 'ansible';
      target.probe = buildProbe(attempt);
      if (attempt.login) target.user = { value: attempt.login.user, origin };
      target.inventoryHost = {
        name: 'web1',
        userVariable: 'ansible_ssh_user',
        unreadFiles: [],
        requirements: { ...REQUIREMENTS, ...requirements },
        inspection: { ...INSPECTION, ...inspection },
        ...host,
      };
    }),
  );
}

const CASES: (Overrides & { name: string; expected: string })[] = [
  { name: 'a healthy host', expected: 'ok' },
  {
    name: 'an unprivileged become user without setfacl',
    requirements: { become: { ...BECOME, user: 'postgres' } },
    inspection: { become: { result: 'allowed', output: '' }, hasSetfacl: false },
    expected: 'ok ansible-setfacl-missing',
  },
  { name: 'no Python', inspection: { python: null }, expected: 'fail ansible-python-missing' },
  { name: 'an old Python', inspection: OLD_PYTHON, expected: 'fail ansible-python-too-old' },
  {
    name: 'an old Python and ansible-core 2.16',
    requirements: { core: { version: '2.16.0' } },
    inspection: OLD_PYTHON,
    expected: 'ok',
  },
  {
    name: 'an old Python and an unknown ansible-core',
    requirements: { core: undefined },
    inspection: OLD_PYTHON,
    expected: 'ok ansible-python-too-old',
  },
  { name: 'an unknown ansible-core', requirements: { core: undefined }, expected: 'ok ansible-requirement-assumed' },
  {
    name: 'a Python without a version',
    inspection: { python: { path: '/x' } },
    expected: 'unknown ansible-not-checked',
  },
  { name: 'no inspection', host: { inspection: undefined }, expected: 'unknown ansible-not-checked' },
  { name: 'an unwritable remote_tmp', inspection: UNWRITABLE, expected: 'fail ansible-tmp-unusable' },
  {
    name: 'an unwritable remote_tmp with pipelining',
    requirements: { usesPipelining: true },
    inspection: UNWRITABLE,
    expected: 'ok ansible-tmp-unusable',
  },
  {
    name: 'a sudo prompt',
    requirements: { become: BECOME },
    inspection: SUDO_PASSWORD,
    expected: 'fail ansible-become-fails',
  },
  {
    name: 'a sudo prompt with a become password',
    requirements: { become: { ...BECOME, hasPassword: true } },
    inspection: SUDO_PASSWORD,
    expected: 'ok ansible-requirement-assumed',
  },
  {
    name: 'become with su',
    requirements: { become: { ...BECOME, method: 'su' } },
    expected: 'unknown ansible-not-checked',
  },
  {
    name: 'a missing key file',
    host: { keyFile: { value: '/key', origin, isMissing: true } },
    expected: 'ok ansible-key-file-missing',
  },
  {
    name: 'another connection plugin',
    host: { blocker: { connection: { value: 'winrm', origin } } },
    expected: 'unknown ansible-connection-not-ssh',
  },
  {
    name: 'a setting from a vault',
    host: { blocker: { reason: 'it is in a vault' } },
    expected: 'unknown ansible-setting-unknown',
  },
];

test.each(CASES)('evaluates $name', ({ expected, ...overrides }) => {
  const { verdict, findings, assumptions = [] } = diagnoseHost(overrides);
  expect([verdict, ...[...findings, ...assumptions].map(({ code }) => code)].join(' ')).toBe(expected);
});

test('names the inventory variable in the fix for a wrong user', () => {
  const { verdict, findings } = diagnoseHost({ attempt: buildDeniedAttempt('admin') });
  expect(verdict).toBe('fail');
  expect(findings[0]?.fix).toMatchObject({
    summary: 'In the inventory, set ansible_ssh_user for web1 to ubuntu.',
    commands: [],
  });
});

test('fails a login with a key that Ansible does not offer', () => {
  const { verdict, findings } = diagnose(
    buildHealthyEvidence((_, target) => {
      const [key] = target.keys as LocalKey[];
      Object.assign(key!, { origin: 'default', needsIdentityFlag: true });
      Object.assign(target, { runBy: 'ansible', probe: buildProbe(buildSuccessfulAttempt()) });
    }),
  );
  expect([verdict, findings[0]?.code]).toEqual(['fail', 'key-needs-naming']);
});

test('does not fail a denied login if Ansible has a credential that was not read', () => {
  const host = { unreadCredential: 'ansible_password is not read' };
  expect(diagnoseHost({ attempt: buildDeniedAttempt('admin'), host }).verdict).toBe('unknown');
});
