import { generateKeyPairSync } from 'node:crypto';
import { describe, expect, test } from 'vitest';
import type { Report } from '../../../../src/model/report.ts';
import { packerAdapter } from '../../../../src/sources/packer/index.ts';
import { buildIsolatedEnv } from '../../../support/cli.ts';
import { buildShell, buildTemplate, checkTemplate, UBUNTU_FILTER } from '../../../support/packer.ts';
import { createDirectoryWithFiles } from '../../../support/terraform.ts';

const PRIVATE_KEY = generateKeyPairSync('ec', { namedCurve: 'P-256' })
  .privateKey.export({ type: 'sec1', format: 'pem' })
  .toString();
const BASH_ARRAY = 'packages=(git curl)';
const BASTION =
  'ssh_bastion_host = "bastion.example.com"\nssh_bastion_username = "jump"\nssh_bastion_agent_auth = true';

/** Lists the codes of the errors and of the warnings that do not come from a missing fact. */
function listCodes({ findings }: Report) {
  return findings.filter(({ severity, undecided }) => severity !== 'note' && !undecided).map(({ code }) => code);
}

function buildUpload(source: string, destination: string) {
  return `provisioner "file" {\nsource = "${source}"\ndestination = "${destination}"\n}\n`;
}

interface TemplateCase {
  name: string;
  settings?: string;
  provisioners?: string;
  user?: string;
  files?: Record<string, string>;
  expectedCodes: string[];
}

const INVALID = ['builder-setting-invalid'];
const CASES: TemplateCase[] = [
  { name: 'the defaults', expectedCodes: [] },
  { name: 'a wrong user', user: '"ec2-user"', expectedCodes: ['connection-user-wrong'] },
  { name: 'an empty user', user: '""', expectedCodes: INVALID },
  {
    name: 'source CIDRs without the caller',
    settings: 'temporary_security_group_source_cidrs = ["198.51.100.0/24"]',
    expectedCodes: ['security-group-blocks'],
  },
  {
    name: 'source CIDRs with the caller, on another port',
    settings: 'temporary_security_group_source_cidrs = ["203.0.113.0/24"]\nssh_port = 2222\nuser_data_file = "boot.sh"',
    files: { 'boot.sh': '#!/bin/bash\necho "Port 2222" >> /etc/ssh/sshd_config\nsystemctl restart ssh\n' },
    expectedCodes: [],
  },
  { name: 'another port on a stock AMI', settings: 'ssh_port = 2222', expectedCodes: INVALID },
  {
    name: 'another port on an unknown AMI',
    settings: 'ssh_port = 2222\nsource_ami = "ami-0123456789abcdef0"',
    expectedCodes: [],
  },
  {
    name: 'apt-get without -y',
    provisioners: buildShell('inline = ["sudo apt-get install nginx"]'),
    expectedCodes: ['script-waits-for-input'],
  },
  {
    name: 'apt-get with piped input',
    provisioners: buildShell('inline = ["yes | sudo apt-get install nginx"]'),
    expectedCodes: [],
  },
  {
    name: 'an IP in place of a CIDR block',
    settings: 'temporary_security_group_source_cidrs = ["203.0.113.7"]',
    expectedCodes: INVALID,
  },
  { name: "the caller's IP", settings: 'temporary_security_group_source_public_ip = true', expectedCodes: [] },
  {
    name: "the caller's IP with the private IP",
    settings: 'temporary_security_group_source_public_ip = true\nssh_interface = "private_ip"',
    expectedCodes: ['builder-source-ip-mismatch'],
  },
  {
    name: "the caller's IP with a bastion",
    settings: `temporary_security_group_source_public_ip = true\n${BASTION}`,
    expectedCodes: ['builder-source-ip-mismatch'],
  },
  {
    name: 'public_ip without a public IP',
    settings: 'ssh_interface = "public_ip"\nassociate_public_ip_address = false',
    expectedCodes: ['no-public-address'],
  },
  {
    name: 'no public IP and no ssh_interface',
    settings: 'associate_public_ip_address = false',
    expectedCodes: ['builder-private-ip-fallback'],
  },
  {
    name: 'no public IP, behind a bastion',
    settings: `associate_public_ip_address = false\n${BASTION}`,
    expectedCodes: [],
  },
  { name: 'a path as user data', settings: 'user_data = "./boot.sh"', expectedCodes: ['user-data-no-header'] },
  { name: 'an invalid ssh_interface', settings: 'ssh_interface = "public"', expectedCodes: INVALID },
  { name: 'a timeout without a unit', settings: 'ssh_timeout = "300"', expectedCodes: INVALID },
  { name: 'Session Manager without a profile', settings: 'ssh_interface = "session_manager"', expectedCodes: INVALID },
  { name: 'a bastion', settings: `${BASTION}\nssh_interface = "private_ip"`, expectedCodes: [] },
  {
    name: 'a bastion without a credential',
    settings: 'ssh_bastion_host = "b.example.com"\nssh_bastion_username = "jump"',
    expectedCodes: INVALID,
  },
  { name: 'a key pair name without a key', settings: 'ssh_keypair_name = "deploy"', expectedCodes: INVALID },
  {
    name: 'a key pair name with its key',
    settings: 'ssh_keypair_name = "deploy"\nssh_private_key_file = "key.pem"',
    files: { 'key.pem': PRIVATE_KEY },
    expectedCodes: [],
  },
  {
    name: 'a key file without a key pair',
    settings: 'ssh_private_key_file = "key.pem"',
    files: { 'key.pem': PRIVATE_KEY },
    expectedCodes: ['connection-no-key-name'],
  },
  {
    name: 'the agent without a key pair',
    settings: 'ssh_agent_auth = true',
    expectedCodes: ['connection-no-key-name'],
  },
  {
    name: 'a key file that is not a key',
    settings: 'ssh_keypair_name = "deploy"\nssh_private_key_file = "key.pem"',
    files: { 'key.pem': 'text' },
    expectedCodes: INVALID,
  },
  {
    name: 'a password on a stock AMI',
    settings: 'ssh_password = "correct-horse"',
    expectedCodes: ['connection-password', 'connection-no-key-name'],
  },
  {
    name: 'a disabled metadata endpoint',
    settings: 'metadata_options {\nhttp_endpoint = "disabled"\n}',
    expectedCodes: ['metadata-disabled'],
  },
  {
    name: 'user data that enables a firewall',
    settings: 'user_data_file = "boot.sh"',
    files: { 'boot.sh': '#!/bin/bash\nufw default deny incoming\nufw --force enable\n' },
    expectedCodes: ['user-data-shuts-ssh-out'],
  },
  {
    name: 'bash syntax in inline commands',
    provisioners: buildShell(`inline = ["${BASH_ARRAY}"]`),
    expectedCodes: ['script-bash-syntax'],
  },
  {
    name: 'bash syntax with inline_shebang',
    provisioners: buildShell(`inline = ["${BASH_ARRAY}"]`, 'inline_shebang = "/bin/bash -e"'),
    expectedCodes: [],
  },
  {
    name: 'bash syntax in a file without a shebang',
    provisioners: buildShell('script = "a.sh"'),
    files: { 'a.sh': BASH_ARRAY },
    expectedCodes: [],
  },
  {
    name: 'a bash script that execute_command passes to sh',
    provisioners: buildShell('script = "a.sh"', `execute_command = "sudo sh '{{ .Path }}'"`),
    files: { 'a.sh': `#!/bin/bash\n${BASH_ARRAY}\n` },
    expectedCodes: ['script-bash-syntax'],
  },
  {
    name: 'apt-get without sudo',
    provisioners: buildShell('inline = ["apt-get install -y git"]'),
    expectedCodes: ['script-needs-root'],
  },
  {
    name: 'apt-get with sudo in execute_command',
    provisioners: buildShell(
      'inline = ["apt-get install -y git"]',
      `execute_command = "sudo -E sh -c '{{.Vars}} {{.Path}}'"`,
    ),
    expectedCodes: [],
  },
  {
    name: 'execute_command without Vars',
    provisioners: buildShell('inline = ["true"]', 'environment_vars = ["A=1"]', 'execute_command = "bash {{.Path}}"'),
    expectedCodes: ['builder-environment-dropped'],
  },
  {
    name: 'CRLF',
    provisioners: buildShell('script = "a.sh"'),
    files: { 'a.sh': '#!/bin/bash\r\ntrue\r\n' },
    expectedCodes: [],
  },
  {
    name: 'CRLF with binary',
    provisioners: buildShell('script = "a.sh"', 'binary = true'),
    files: { 'a.sh': '#!/bin/bash\r\ntrue\r\n' },
    expectedCodes: ['script-crlf'],
  },
  {
    name: 'a missing script',
    provisioners: buildShell('scripts = ["no-such-script.sh"]'),
    expectedCodes: ['script-source-missing'],
  },
  {
    name: 'a script that shell-local may create',
    provisioners: `provisioner "shell-local" {\ninline = ["make"]\n}\n${buildShell('script = "no-such-script.sh"')}`,
    expectedCodes: [],
  },
  {
    name: 'a Docker format in inline commands',
    provisioners: buildShell(`inline = ["echo '{{ json .State }}'"]`),
    expectedCodes: INVALID,
  },
  {
    name: 'Packer functions and an escaped action in inline commands',
    provisioners: buildShell('inline = ["echo {{timestamp}} {{ `{{` }} json . }}"]'),
    expectedCodes: [],
  },
  { name: 'a removed setting', settings: 'ssh_private_ip = true', expectedCodes: INVALID },
  { name: 'a missing user data file', settings: 'user_data_file = "no-such-file.sh"', expectedCodes: INVALID },
  { name: 'a user data file outside the template', settings: 'user_data_file = "/ci/boot.sh"', expectedCodes: [] },
  {
    name: 'both inline and script',
    provisioners: buildShell('inline = ["true"]', 'script = "a.sh"'),
    files: { 'a.sh': 'true' },
    expectedCodes: INVALID,
  },
  ...[
    { setting: 'environment_vars = ["A"]', expectedCodes: INVALID },
    { setting: 'environment_vars = ["A=1,2", "B="]', expectedCodes: [] },
    { setting: 'execute_command = "sudo -E bash"', expectedCodes: ['builder-script-not-run'] },
    { setting: 'execute_command = "bash /tmp/a.sh"\nremote_path = "/tmp/a.sh"', expectedCodes: [] },
    {
      setting: 'env = { A = 1 }\nexecute_command = "{{ .Vars }} sudo -S bash {{.Path}}"',
      expectedCodes: ['builder-environment-dropped'],
    },
    { setting: 'env = { A = 1 }\nexecute_command = "{{ .Vars }} sudo -SE bash {{.Path}}"', expectedCodes: [] },
    { setting: 'remote_folder = "/opt"', expectedCodes: ['upload-destination-unwritable'] },
    { setting: 'remote_folder = "/home/ubuntu"', expectedCodes: [] },
  ].map(({ setting, expectedCodes }) => ({
    name: `a shell provisioner with ${setting}`,
    provisioners: buildShell('inline = ["true"]', setting),
    expectedCodes,
  })),
  ...[false, true].map((reconnects) => ({
    name: `a reboot through Session Manager with session_manager_reconnect_on_reboot = ${reconnects}`,
    settings: `ssh_interface = "session_manager"\niam_instance_profile = "ssm"\nsession_manager_reconnect_on_reboot = ${reconnects}`,
    provisioners:
      buildShell('inline = ["sudo reboot"]', 'expect_disconnect = true') +
      buildShell('inline = ["true"]', 'pause_before = "30s"'),
    expectedCodes: reconnects ? [] : ['builder-tunnel-lost'],
  })),
  { name: 'a reboot', provisioners: buildShell('inline = ["sudo reboot"]'), expectedCodes: ['script-reboots'] },
  {
    name: 'a reboot with expect_disconnect',
    provisioners: buildShell('inline = ["sudo reboot"]', 'expect_disconnect = true'),
    expectedCodes: [],
  },
  {
    name: 'a provisioner for another source',
    provisioners: buildShell('inline = ["sudo yum install -y git"]', 'except = ["amazon-ebs.base"]'),
    expectedCodes: [],
  },
  {
    name: 'an overridden provisioner',
    provisioners: buildShell('inline = ["sudo yum install -y git"]', 'override = { base = { inline = ["true"] } }'),
    expectedCodes: [],
  },
  {
    name: 'an upload to /etc',
    provisioners: buildUpload('a.conf', '/etc/a.conf'),
    files: { 'a.conf': '' },
    expectedCodes: ['upload-destination-unwritable'],
  },
  {
    name: 'uploads to ~ and to a trailing slash',
    provisioners: buildUpload('a.conf', '~/a.conf') + buildUpload('a.conf', '/tmp/'),
    files: { 'a.conf': '' },
    expectedCodes: [],
  },
  {
    name: 'an upload that is not executable',
    provisioners: buildUpload('a.sh', '/tmp/a.sh') + buildShell('inline = ["/tmp/a.sh"]'),
    files: { 'a.sh': '#!/bin/sh\n' },
    expectedCodes: ['script-not-executable'],
  },
];

test.each(CASES)('checks $name', async ({ settings, provisioners, user, files, expectedCodes }) => {
  const report = await checkTemplate({ 'image.pkr.hcl': buildTemplate(settings, provisioners, user), ...files });
  expect(listCodes(report)).toEqual(expectedCodes);
  expect(JSON.stringify(report)).not.toMatch(
    /terraform|\bapply\b|remote-exec|connection block|aws_[a-z]|correct-horse/i,
  );
});

test('fixes bash syntax in inline commands with inline_shebang', async () => {
  const report = await checkTemplate({ 'a.pkr.hcl': buildTemplate('', buildShell(`inline = ["${BASH_ARRAY}"]`)) });
  expect(report.findings[0]?.fix?.summary).toBe('Set inline_shebang = "/bin/bash -e".');
});

describe('variables', () => {
  const template = `variable "user" {\ndefault = "default"\n}\nlocals {\nuser = var.user\n}\n${buildTemplate('', '', 'local.user')}`;
  const getUser = ({ targets }: Report) => targets[0]?.context.user?.value;

  test('applies PKR_VAR_, auto-loaded files, --var-file and --var in that order', async () => {
    const env = { ...buildIsolatedEnv(), PKR_VAR_user: 'environment' };
    const files = { 'a.pkr.hcl': template, 'x.pkrvars.hcl': 'user = "file"' };
    const autoFiles = { ...files, 'a.auto.pkrvars.json': '{"user": "auto"}' };
    const variables = [
      { kind: 'var', text: 'user=flag' } as const,
      { kind: 'var-file', text: 'x.pkrvars.hcl' } as const,
    ];
    expect(getUser(await checkTemplate(files))).toBe('default');
    expect(getUser(await checkTemplate(files, { env }))).toBe('environment');
    expect(getUser(await checkTemplate(autoFiles, { env }))).toBe('auto');
    expect(getUser(await checkTemplate(autoFiles, { env, variables: variables.slice(1) }))).toBe('file');
    expect(getUser(await checkTemplate(autoFiles, { env, variables }))).toBe('flag');
  });

  test('rejects an undeclared --var', async () => {
    await expect(
      checkTemplate({ 'a.pkr.hcl': template }, { variables: [{ kind: 'var', text: 'other=1' }] }),
    ).rejects.toThrow('declares no such variable');
  });

  test('names an unset variable that decides the address', async () => {
    const report = await checkTemplate({
      'a.pkr.hcl': `variable "mode" {}\n${buildTemplate('ssh_interface = var.mode')}`,
    });
    expect(report).toMatchObject({ verdict: 'unknown', findings: [{ code: 'builder-setting-unknown' }] });
    expect(report.summary).toMatch('var.mode is not set');
  });

  test('masks a sensitive variable', async () => {
    const variable = 'variable "user" {\ndefault = "hidden-name"\nsensitive = true\n}\n';
    const report = await checkTemplate({ 'a.pkr.hcl': variable + buildTemplate('', '', 'var.user') });
    expect(listCodes(report)).toEqual(['connection-user-wrong']);
    expect(JSON.stringify(report)).not.toMatch('hidden-name');
  });
});

test('applies the overrides of each build-level source, with an AMI from a data source', async () => {
  const report = await checkTemplate({
    'a.pkr.hcl': `${UBUNTU_FILTER.replace('source_ami_filter', 'data "amazon-ami" "ubuntu"')}
      source "amazon-ebs" "base" {\nsource_ami = data.amazon-ami.ubuntu.id\n}
      build {
        dynamic "source" {
          for_each = ["ubuntu", "admin"]
          labels   = ["amazon-ebs.base"]
          content {\nname = source.value\nssh_username = source.value\n}
        }
      }`,
  });
  expect(report.findings.filter(({ severity }) => severity === 'error')).toMatchObject([
    { code: 'connection-user-wrong', target: 'amazon-ebs.admin' },
  ]);
});

test('assumes the agent of Session Manager, and needs no inbound rule', async () => {
  const report = await checkTemplate({
    'a.pkr.hcl': buildTemplate('ssh_interface = "session_manager"\niam_instance_profile = "ssm"'),
  });
  expect(report).toMatchObject({ verdict: 'ok', assumptions: [{ code: 'session-manager-assumed' }] });
});

test('says that another builder is not checked', async () => {
  const report = await checkTemplate({
    'a.pkr.hcl': 'source "qemu" "vm" {}\nbuild {\nsources = ["source.qemu.vm"]\n}',
  });
  expect(report.findings).toMatchObject([
    { code: 'builder-not-checked', message: 'Did not check the qemu builder of qemu.vm.' },
  ]);
});

describe('JSON', () => {
  const image = { owners: ['099720109477'], filters: { name: 'ubuntu/images/*' } };
  const legacyTemplate = JSON.stringify({
    variables: { name: 'ubuntu', user: '{{ user `name` }}', key: '{{env `UNSET_KEY`}}' },
    builders: [
      {
        type: 'amazon-ebs',
        access_key: '{{user `key`}}',
        ssh_username: '{{user `user`}}',
        source_ami_filter: image,
        temporary_security_group_source_cidrs: '10.0.0.0/8,203.0.113.0/24',
      },
    ],
    provisioners: [{ type: 'shell', script: '{{template_dir}}/a.sh' }],
  });

  test('reads a legacy template with its user variables', async () => {
    const files = { 'a.json': legacyTemplate, 'a.sh': '#!/bin/sh\nsudo yum install -y git\n' };
    expect(listCodes(await checkTemplate(files, { path: 'a.json' }))).toEqual(['script-wrong-package-manager']);
    const report = await checkTemplate(files, { path: 'a.json', variables: [{ kind: 'var', text: 'name=admin' }] });
    expect(listCodes(report)).toContain('connection-user-wrong');
  });

  test('reads a .pkr.json template', async () => {
    const template = {
      source: { 'amazon-ebs': { base: { ssh_username: 'ubuntu', source_ami_filter: image } } },
      build: { sources: ['source.amazon-ebs.base'], provisioner: [{ shell: { inline: [BASH_ARRAY] } }] },
    };
    expect(listCodes(await checkTemplate({ 'a.pkr.json': JSON.stringify(template) }))).toEqual(['script-bash-syntax']);
  });

  test('lists templates, and no other JSON file', () => {
    const files = { 'a.json': legacyTemplate, 'package.json': '{"builders": "./builders.json"}', 'b.pkr.hcl': '' };
    const directory = createDirectoryWithFiles(files);
    expect(packerAdapter.listConfigurations(directory, Object.keys(files))).toEqual([directory, `${directory}/a.json`]);
  });
});

test.each([
  ['temporary_security_group_source_cidrs = ["10.0.0.0/8"]', '"ubuntu"', 'set temporary_security_group_source_cidrs'],
  [
    'ssh_interface = "public_ip"\nassociate_public_ip_address = false',
    '"ubuntu"',
    'associate_public_ip_address = true',
  ],
  ['', '"centos"', 'Set ssh_username to "ubuntu".'],
])('the fix names the Packer setting: %j as %s', async (settings, user, expectedText) => {
  const { findings } = await checkTemplate({ 'a.pkr.hcl': buildTemplate(settings, '', user) });
  expect(findings[0]?.fix?.summary).toContain(expectedText);
});

test('accepts another port on an own AMI that is named after a distribution', async () => {
  const template = buildTemplate('ssh_port = 2222').replace('099720109477', 'self');
  expect(listCodes(await checkTemplate({ 'a.pkr.hcl': template }))).toEqual([]);
});
