// File variants, planted secrets and hostile text in the inputs of Terragrunt, Packer, Ansible and remote state.
import { execFileSync } from 'node:child_process';
import { mkdirSync, rmSync, symlinkSync, truncateSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { checkPaths } from '../../../src/actions/preflight/paths.ts';
import { renderJson } from '../../../src/reporters/json.ts';
import { renderText } from '../../../src/reporters/text.ts';
import { InputError } from '../../../src/util/input-error.ts';
import { buildIsolatedEnv } from '../../support/cli.ts';
import { findLeaks } from '../../support/faults/secrets.ts';
import { buildShell, buildTemplate } from '../../support/packer.ts';
import { buildInstance, buildProvisioner, CALLER, summarizeReport } from '../../support/preflight.ts';
import { BASE_NETWORK, writeFileTree } from '../../support/terragrunt.ts';

type Files = Record<string, string>;

/** Runs an offline preflight of `directory`, and returns its summary and everything that it would print. */
async function checkDirectory(directory: string) {
  try {
    const { report } = await checkPaths({
      paths: [directory],
      variables: [],
      env: buildIsolatedEnv(),
      offline: true,
      requireSsh: false,
      localExecution: false,
      source: CALLER,
      timeoutMs: 20_000,
    });
    const output = `${renderText(report, { color: false, verbose: true })}\n${renderJson(report)}`;
    const isUserAssumed = report.assumptions?.some(({ code }) => code === 'user-not-compared');
    return { summary: [...summarizeReport(report), ...(isUserAssumed ? ['assumed'] : [])], output };
  } catch (error) {
    if (!(error instanceof InputError)) throw error;
    return { summary: ['error'], output: error.message };
  }
}

const isDisclosed = (summary: string[]) => summary[0] !== 'ok' || summary.includes('assumed');

function expectSafeOutput(output: string, label?: string) {
  const lines = output.split('\n');
  expect.soft(findLeaks(lines), label).toEqual([]);
  expect
    .soft(
      lines.filter((line) => /[\p{Cc}\p{Cf}]|^\s*::error::/u.test(line)),
      label,
    )
    .toEqual([]);
}

function buildModule(user: string, declarations: string, connection = '') {
  const provisioner = buildProvisioner('self.public_ip', connection).replace('"ubuntu"', () => user);
  return `${BASE_NETWORK}\n${declarations}\n${buildInstance('web', provisioner)}`;
}

function buildLocalExec(command: string, declarations = '') {
  const setup = `resource "terraform_data" "setup" {\nprovisioner "local-exec" {\ncommand = <<EOT\n${command}\nEOT\n}\ndepends_on = [aws_instance.web]\n}\n`;
  return buildModule('"ubuntu"', `${setup}${declarations}`);
}

const HOST = '${aws_instance.web.public_ip}';
const USER_MODULE = buildModule('var.user', 'variable "user" {}');
const STATE_MODULE = buildModule(
  'data.terraform_remote_state.base.outputs.user',
  'data "terraform_remote_state" "base" {\nbackend = "local"\nconfig = { path = "base.state" }\n}',
);
const PACKER_TEMPLATE = `variable "user" {\ntype = string\n}\n${buildTemplate('', buildShell('inline = ["true"]'), 'var.user')}`;
const buildPlaybook = (settings = '') => `- hosts: all\n${settings}  tasks:\n    - ping:\n`;
const ANSIBLE_FILES = {
  'main.tf': buildLocalExec(`ansible-playbook -i '${HOST},' -i hosts site.yml`),
  hosts: '',
  'site.yml': buildPlaybook(),
};

/** In each format, the first file sets a user that the AMI does not have. It also has a secret. */
const FORMATS: Record<string, (user: string) => Files> = {
  'terragrunt.hcl': (user) => ({
    'terragrunt.hcl': `inputs = {\n  password = "zq1vx"\n  user = ${user}\n}\n`,
    'main.tf': USER_MODULE,
  }),
  'a Terragrunt include': (user) => ({
    'shared.hcl': `inputs = {\n  password = "zq1vx"\n  user = ${user}\n}\n`,
    'terragrunt.hcl': 'include "root" {\npath = "shared.hcl"\n}\n',
    'main.tf': USER_MODULE,
  }),
  'a Packer template': (user) => ({
    'image.pkr.hcl': buildTemplate('ssh_password = "zq1vx"', buildShell('inline = ["true"]'), user),
  }),
  'Packer variables': (user) => ({ 'a.auto.pkrvars.hcl': `user = ${user}\n`, 'image.pkr.hcl': PACKER_TEMPLATE }),
  'a remote state': (user) => ({
    'base.state': `{"version": 4,\n"outputs": {"key": {"value": "zq1vx", "sensitive": true},\n"user": {"value": ${user}}}}\n`,
    'main.tf': STATE_MODULE,
  }),
  'an INI inventory': (user) => {
    const { hosts: _, ...files } = ANSIBLE_FILES;
    return { hosts: `[all:vars]\nansible_become_password=zq1vx\nansible_user=${user}\n`, ...files };
  },
  group_vars: (user) => ({
    'group_vars/all.yml': `ansible_become_password: zq1vx\nansible_user: ${user}\n`,
    ...ANSIBLE_FILES,
  }),
  'a playbook': (user) => {
    const { 'site.yml': _, ...files } = ANSIBLE_FILES;
    return { 'site.yml': buildPlaybook(`  vars: { token: zq1vx }\n  remote_user: ${user}\n`), ...files };
  },
  'ansible.cfg': (user) => ({ 'ansible.cfg': `[defaults]\nremote_user = ${user.slice(1, -1)}\n`, ...ANSIBLE_FILES }),
};

type Variant = (path: string, text: string) => unknown;
const UNREADABLE_VARIANTS: Record<string, Variant> = {
  'UTF-16': (path, text) => writeFileSync(path, `\ufeff${text}`, 'utf16le'),
  'too large': (path, text) => [writeFileSync(path, text), truncateSync(path, 2 ** 28 + 1)],
  'a device': (path) => symlinkSync('/dev/zero', path),
  'a FIFO': (path) => execFileSync('mkfifo', [path]),
};
/** The real tool may treat these as absent or valid, so any verdict is acceptable. */
const DAMAGED_VARIANTS: Record<string, Variant> = {
  empty: (path) => writeFileSync(path, ''),
  'a directory': (path) => mkdirSync(path),
  'a symlink loop': (path) => symlinkSync(path, path),
  BOM: (path, text) => writeFileSync(path, `\ufeff${text}`),
  truncated: (path, text) => writeFileSync(path, text.replace(/(?<=zq1vx|centos).*/s, '')),
  'a stray quote': (path, text) => writeFileSync(path, text.replace('zq1vx', '\x1b" \' zq1vx {[')),
  'too deep': (path, text) => writeFileSync(path, text.replace('"centos"', '['.repeat(20_000) + ']'.repeat(20_000))),
};

describe.skipIf(process.platform === 'win32').each(Object.entries(FORMATS))('%s', (_, buildFiles) => {
  const files = buildFiles('"centos"');
  const [[name, text]] = Object.entries(files) as [[string, string]];
  const checkVariant = async (createFile: Variant, label: string) => {
    const directory = writeFileTree(files);
    rmSync(join(directory, name));
    createFile(join(directory, name), text);
    const { summary, output } = await checkDirectory(directory);
    expectSafeOutput(output, label);
    return summary;
  };

  test('gives the same result with CRLF', async () => {
    const expected = await checkVariant(writeFileSync, 'LF');
    expect(expected.join()).toContain('user');
    expect(await checkVariant((path) => writeFileSync(path, text.replaceAll('\n', '\r\n')), 'CRLF')).toEqual(expected);
  });

  test('is not silently ok if it cannot be read', async () => {
    for (const [label, createFile] of Object.entries(UNREADABLE_VARIANTS))
      expect.soft(await checkVariant(createFile, label), label).toSatisfy(isDisclosed);
  });

  test('neither crashes nor leaks if it is damaged', async () => {
    for (const [label, createFile] of Object.entries(DAMAGED_VARIANTS)) await checkVariant(createFile, label);
  });

  test('has its control characters escaped', async () => {
    const { output } = await checkDirectory(writeFileTree(buildFiles('"a\\u001b[2J\u202e\\n::error::x"')));
    expectSafeOutput(output);
  });
});

const SENSITIVE_VARIABLE = 'variable "s" {\ntype = string\nsensitive = true\ndefault = "zq1vx"\n}\n';
const buildSensitiveTemplate = (settings: string, provisioner = 'inline = ["true"]', user?: string) => ({
  'a.pkr.hcl': SENSITIVE_VARIABLE + buildTemplate(settings, buildShell(provisioner), user),
});
const withCommand = (command: string, files: Files = {}) => ({
  ...ANSIBLE_FILES,
  'main.tf': buildLocalExec(command, SENSITIVE_VARIABLE),
  ...files,
});

test.each<[string, Files]>([
  ["Packer's user", buildSensitiveTemplate('', undefined, 'var.s')],
  ["Packer's derived user", buildSensitiveTemplate('', undefined, 'upper(var.s)')],
  ["Packer's port", buildSensitiveTemplate('ssh_port = var.s')],
  ["Packer's interface", buildSensitiveTemplate('ssh_interface = var.s')],
  ["Packer's key file", buildSensitiveTemplate('ssh_private_key_file = var.s\nssh_keypair_name = "a"')],
  ["Packer's bastion", buildSensitiveTemplate('ssh_bastion_host = var.s\nssh_bastion_password = "zq2vx"')],
  ["Packer's script path", buildSensitiveTemplate('', 'script = var.s')],
  ["Packer's function error", buildSensitiveTemplate('ssh_port = parseint(var.s, 10)')],
  [
    "Packer's commands",
    buildSensitiveTemplate('', 'inline = ["apt-get install ${var.s}", "echo ${var.s} > /etc/a", "sudo reboot"]'),
  ],
  ['sshpass -p', withCommand(`sshpass -p zq1vx ssh centos@${HOST} true`)],
  ['an attached sshpass -p', withCommand(`sshpass -pzq2vx scp -P 2200 a centos@${HOST}:`)],
  ['SSHPASS', withCommand(`SSHPASS=zq2vx sshpass -e ssh -p 2200 ubuntu@${HOST} true`)],
  ['sshpass in a ProxyCommand', withCommand(`ssh -o ProxyCommand='sshpass -p zq2vx ssh -W %h:%p a@b' centos@${HOST}`)],
  ['a sensitive user of ssh', withCommand(`ssh \${var.s}@${HOST} true`)],
  ['--extra-vars', withCommand(`ansible-playbook -i '${HOST},' -u centos -e ansible_password=zq2vx site.yml`)],
  ['malformed --extra-vars', withCommand(`ansible-playbook -i '${HOST},' -e '{"ansible_password": zq2vx"' site.yml`)],
  ['ansible_password', { ...ANSIBLE_FILES, hosts: '[all:vars]\nansible_user=centos\nansible_password=zq2vx\n' }],
  ['a password with a space', { ...ANSIBLE_FILES, hosts: 'a ansible_password=one zq2vx\n' }],
  ['a password with braces', { ...ANSIBLE_FILES, hosts: '[all:vars]\nansible_password={{zq2vx\n' }],
  ['a password with a YAML tag', { ...ANSIBLE_FILES, 'group_vars/all.yml': 'ansible_password: !zq2vx\n' }],
  ['a password with a YAML alias', { ...ANSIBLE_FILES, 'group_vars/all.yml': 'ansible_password: *zq2vx\n' }],
  [
    'a sensitive output of a remote state',
    { 'main.tf': STATE_MODULE, 'base.state': '{"version":4,"outputs":{"user":{"value":"zq2vx","sensitive":true}}}' },
  ],
  [
    'a Terragrunt input of a sensitive variable',
    {
      'main.tf': buildModule('var.user', 'variable "user" {\nsensitive = true\n}'),
      'terragrunt.hcl': 'inputs = { user = "zq2vx" }',
    },
  ],
  [
    'a Terragrunt input of the wrong type',
    {
      'main.tf': buildModule('var.user', 'variable "user" {\nsensitive = true\ntype = number\n}'),
      'terragrunt.hcl': 'inputs = { user = "zq2vx" }',
    },
  ],
  [
    'a Terragrunt source URL',
    { 'terragrunt.hcl': 'terraform {\nsource = "git::https://ci:zq2vx@example.invalid/a.git?sshkey=zq3vx"\n}\n' },
  ],
])('no output has the secret in %s', async (_, files) => {
  const { output } = await checkDirectory(writeFileTree(files));
  expectSafeOutput(output);
});

test.each<[string, Files]>([
  ['include', { 'main.tf': USER_MODULE, 'terragrunt.hcl': 'include {\npath = "terragrunt.hcl"\n}\n' }],
  [
    'read_terragrunt_config',
    {
      'main.tf': USER_MODULE,
      'terragrunt.hcl': 'inputs = read_terragrunt_config("a.hcl").inputs\n',
      'a.hcl': 'inputs = read_terragrunt_config("terragrunt.hcl").inputs\n',
    },
  ],
  [
    'dependency',
    {
      'main.tf': USER_MODULE,
      'terragrunt.hcl': 'dependency "a" {\nconfig_path = "."\n}\ninputs = { user = dependency.a.outputs.user }\n',
    },
  ],
  ['Packer local', { 'a.pkr.hcl': `locals {\na = local.b\nb = local.a\n}\n${buildTemplate('', '', 'local.a')}` }],
  ['inventory group', { ...ANSIBLE_FILES, hosts: '[a:children]\nb\n[b:children]\na\n' }],
  ['import_playbook', { ...ANSIBLE_FILES, 'site.yml': '- import_playbook: site.yml\n- import_playbook: site.yml\n' }],
  [
    'Ansible variable',
    { ...ANSIBLE_FILES, 'group_vars/all.yml': 'ansible_user: "{{ a }}"\na: "{{ ansible_user }}"\n' },
  ],
  ['YAML alias', { ...ANSIBLE_FILES, 'group_vars/all.yml': 'ansible_user: &a [*a]\n' }],
])('a cyclic %s is not silently ok', async (_, files) => {
  const { summary } = await checkDirectory(writeFileTree(files));
  expect(summary).toSatisfy(isDisclosed);
});

test.each([
  ['group_vars/all.yml', /user: .*group_vars\/all\.yml:\d is not valid YAML/],
  ['site.yml', /user: .*site\.yml:\d is not valid YAML/],
])('an invalid %s is named, and makes the verdict unknown', async (name, expected) => {
  const { summary, output } = await checkDirectory(writeFileTree({ ...ANSIBLE_FILES, [name]: 'a: "b\n' }));
  expect(summary[0]).toBe('unknown');
  expect(output).toMatch(expected);
});

test.skipIf(process.platform === 'win32')('a search survives hostile names, FIFOs and symlink cycles', async () => {
  const directory = writeFileTree({
    'a\x1b[2J\n::error::x/main.tf': buildModule('"centos"', ''),
    'b\u202e/main.tf': 'password = "zq1vx',
  });
  execFileSync('mkfifo', ['.gitignore', 'template.json'], { cwd: directory });
  symlinkSync(directory, join(directory, 'parent'));
  const { summary, output } = await checkDirectory(directory);
  expect(summary).toEqual(['fail', 'error connection-user-wrong', 'warning configuration-not-checked']);
  expectSafeOutput(output);
});

test('a user from a damaged remote state makes the verdict unknown', async () => {
  const { summary, output } = await checkDirectory(writeFileTree({ 'main.tf': STATE_MODULE, 'base.state': '{' }));
  expect(summary[0]).toBe('unknown');
  expect(output).toContain('its state is not JSON');
});
