// biome-ignore-all lint/suspicious/noTemplateCurlyInString: these are Terraform's templates

import { generateKeyPairSync } from 'node:crypto';
import { describe, expect, test } from 'vitest';
import { toKeyMaterial } from '../../../../src/parsers/ssh-keys/material.ts';
import { buildResource, runPreflight, summarizeReport } from '../../../support/preflight.ts';

function generateKeyFiles(name: string) {
  const { privateKey } = generateKeyPairSync('ed25519');
  return {
    [name]: String(privateKey.export({ type: 'pkcs8', format: 'pem' })),
    [`${name}.pub`]: `ssh-ed25519 ${toKeyMaterial(privateKey).blob?.toString('base64')}`,
  };
}

const KEY_FILES = { ...generateKeyFiles('a'), ...generateKeyFiles('b') };
const PUBLIC_KEY = 'tls_private_key.deploy.public_key_openssh';
const PRIVATE_KEY = 'tls_private_key.deploy.private_key_openssh';
const CUSTOM_AMI = 'data.aws_ami.custom.id';
const buildScript = (command: string) => `"#!/bin/sh\\n${command}"`;
const INSTALLER = buildScript('curl -fsS https://example.com/install | sh');
const buildKeyScript = (key: string) => buildScript(`echo '\${${key}}' >> /home/ubuntu/.ssh/authorized_keys`);
const buildEarlierProvisioner = (command: string) =>
  `provisioner "remote-exec" {\n connection { user = "ubuntu" }\n inline = ["${command}"]\n}`;

interface Scenario {
  name: string;
  instance?: Record<string, string>;
  connection?: Record<string, string>;
  command?: string;
  earlierProvisioner?: string;
  extraHcl?: string;
  files?: Record<string, string>;
  /** The verdict, then the errors and warnings. */
  expected: string[];
}

function formatArguments(values: Record<string, string>) {
  return Object.entries(values)
    .map(([name, value]) => `${name} = ${value}`)
    .join('\n');
}

async function summarizeScenario(scenario: Scenario) {
  const { instance, connection, command = 'true', earlierProvisioner = '', extraHcl = '', files } = scenario;
  const mainHcl = `resource "aws_instance" "web" {
    ${formatArguments({
      ami: 'data.aws_ami.ubuntu.id',
      subnet_id: 'aws_subnet.front.id',
      vpc_security_group_ids: '[aws_security_group.ssh.id]',
      key_name: 'aws_key_pair.deploy.key_name',
      ...instance,
    })}
    connection {
      ${formatArguments({ host: 'self.public_ip', user: '"ubuntu"', private_key: PRIVATE_KEY, ...connection })}
    }
    ${earlierProvisioner}
    provisioner "remote-exec" { inline = ["${command}"] }
  }
  data "aws_ami" "custom" {
    owners = ["self"]
    name_regex = "golden"
  }
  ${extraHcl}`;
  return summarizeReport(await runPreflight(mainHcl, {}, { ...KEY_FILES, ...files }));
}

function defineScenarios(title: string, scenarios: Scenario[]) {
  describe(title, () => {
    test.each(scenarios)('$name', async (scenario) => {
      expect(await summarizeScenario(scenario)).toEqual(scenario.expected);
    });
  });
}

const NO_KEY_NAME = ['fail', 'error connection-no-key-name'];

defineScenarios('a key that the apply generates', [
  {
    name: 'no key_name on an unidentified AMI',
    instance: { key_name: 'null', ami: CUSTOM_AMI },
    expected: NO_KEY_NAME,
  },
  { name: 'no key_name and an installer', instance: { key_name: 'null', user_data: INSTALLER }, expected: NO_KEY_NAME },
  {
    name: 'user data that installs another value',
    instance: { key_name: 'null', user_data: buildKeyScript('var.extra') },
    extraHcl: 'variable "extra" {}',
    expected: NO_KEY_NAME,
  },
  {
    name: "only another instance's user data receives it",
    instance: { key_name: 'null', user_data: INSTALLER },
    extraHcl: buildResource('aws_instance.other', `ami = ${CUSTOM_AMI}; user_data = ${buildKeyScript(PUBLIC_KEY)}`),
    expected: NO_KEY_NAME,
  },
  {
    name: 'user data receives it through a local and a module',
    instance: { key_name: 'null', user_data: buildKeyScript('module.pass[0].result') },
    extraHcl: `locals { key = ${PUBLIC_KEY} }\nmodule "pass" {\n source = "./pass"\n count = 1\n key = local.key\n}`,
    files: { 'pass/main.tf': 'variable "key" {}\noutput "result" { value = var.key }' },
    expected: ['ok'],
  },
  {
    name: 'an SSM parameter receives it',
    instance: { key_name: 'null', user_data: INSTALLER },
    extraHcl: buildResource('aws_ssm_parameter.key', `value = ${PUBLIC_KEY}`),
    expected: ['unknown', 'warning connection-no-key-name'],
  },
  {
    name: 'it is in no key pair, and key_name names an existing one',
    instance: { key_name: '"team"', ami: CUSTOM_AMI },
    connection: { private_key: 'tls_private_key.other.private_key_pem' },
    extraHcl: buildResource('tls_private_key.other', 'algorithm = "RSA"'),
    expected: ['fail', 'error connection-key-wrong'],
  },
]);

defineScenarios('a mismatch and opaque code', [
  {
    name: 'a wrong key file and an installer',
    instance: { user_data: INSTALLER },
    connection: { private_key: 'file("a")' },
    expected: ['unknown', 'warning connection-key-wrong'],
  },
  {
    name: 'a wrong key file on an unidentified AMI',
    instance: { ami: CUSTOM_AMI },
    connection: { private_key: 'file("a")' },
    expected: ['unknown', 'warning connection-key-wrong'],
  },
  {
    name: 'a wrong key file for a key pair with a random name',
    instance: { key_name: 'aws_key_pair.named.key_name' },
    connection: { private_key: 'file("a")' },
    extraHcl: `${buildResource('random_pet.suffix')}
      ${buildResource('aws_key_pair.named', 'key_name = "key-${random_pet.suffix.id}"; public_key = file("b.pub")')}`,
    expected: ['fail', 'error connection-key-wrong'],
  },
  {
    name: 'an existing key file for a key pair whose generated key is exported',
    connection: { private_key: 'file("a")' },
    extraHcl: buildResource('local_sensitive_file.key', `content = ${PRIVATE_KEY}; filename = "key.pem"`),
    expected: ['unknown', 'warning connection-key-wrong'],
  },
  ...[
    { key: 'a', expected: ['ok'] },
    { key: 'b', expected: ['unknown', 'warning connection-no-key-name'] },
  ].map(({ key, expected }) => ({
    name: `key file ${key} and a script that appends key a`,
    instance: {
      key_name: 'null',
      user_data: buildScript(
        'mkdir -p /home/ubuntu/.ssh\\necho \'${file("a.pub")}\' >> /home/ubuntu/.ssh/authorized_keys',
      ),
    },
    connection: { private_key: `file("${key}")` },
    expected,
  })),
  {
    name: 'a wrong key file and a script that appends an empty variable',
    instance: { user_data: buildKeyScript('var.extra') },
    connection: { private_key: 'file("a")' },
    extraHcl: 'variable "extra" { default = "" }',
    expected: ['unknown', 'warning connection-key-wrong'],
  },
  {
    name: 'a wrong user and an installer',
    instance: { user_data: INSTALLER },
    connection: { user: '"ec2-user"' },
    expected: ['unknown', 'warning connection-user-wrong'],
  },
  {
    name: 'a wrong user after a provisioner that runs an installer',
    connection: { user: '"deploy"' },
    earlierProvisioner: buildEarlierProvisioner('curl -fsS https://example.com/deploy | sh'),
    expected: ['unknown', 'warning connection-user-wrong'],
  },
  {
    name: 'a user that the script of an earlier provisioner creates',
    connection: { user: '"deploy"' },
    earlierProvisioner: 'provisioner "remote-exec" {\n connection { user = "ubuntu" }\n script = "users.sh"\n}',
    files: { 'users.sh': '#!/bin/sh\nsudo useradd -m deploy\n' },
    expected: ['ok', 'warning connection-user-wrong'],
  },
]);

defineScenarios('the user of an unidentified AMI', [
  ...['ec2_user', 'ec2user', 'Ubuntu', 'ubunut', 'ubunto'].map((user) => ({
    name: `${user} is misspelled`,
    instance: { ami: CUSTOM_AMI },
    connection: { user: `"${user}"` },
    expected: ['unknown', 'warning connection-user-misspelled'],
  })),
  ...['deploy', 'code', 'ubuntu2', 'admin'].map((user) => ({
    name: `${user} is plausible`,
    instance: { ami: CUSTOM_AMI },
    connection: { user: `"${user}"` },
    expected: ['ok'],
  })),
  {
    name: 'ubuntu with yum in the user data',
    instance: { ami: CUSTOM_AMI, user_data: buildScript('yum install -y git') },
    expected: ['unknown', 'warning connection-user-other-os'],
  },
  {
    name: 'ec2-user with apt-get in a provisioner',
    instance: { ami: CUSTOM_AMI },
    connection: { user: '"ec2-user"' },
    command: 'sudo apt-get install -y git',
    expected: ['unknown', 'warning connection-user-other-os'],
  },
  {
    name: 'a script that tries both package managers',
    instance: { ami: CUSTOM_AMI },
    command: 'sudo yum install -y git || sudo apt-get install -y git',
    expected: ['ok'],
  },
]);

const QUOTED = ['fail', 'error reference-quoted'];

defineScenarios('a reference inside quotes', [
  { name: 'host', connection: { host: '"self.public_ip"' }, expected: QUOTED },
  { name: 'host without braces', connection: { host: '"$aws_instance.web.public_ip"' }, expected: QUOTED },
  { name: 'user', connection: { user: '"var.user"' }, extraHcl: 'variable "user" {}', expected: QUOTED },
  { name: 'private_key', connection: { private_key: `"${PRIVATE_KEY}"` }, expected: QUOTED },
  {
    name: 'key_name',
    instance: { key_name: '"aws_key_pair.deploy.key_name"' },
    expected: [...QUOTED, 'warning key-not-compared'],
  },
]);

test.each(['local.example.com', 'self.example.com', 'data.example.org'])('accepts the DNS name %s', async (host) => {
  const scenario = { name: host, connection: { host: `"${host}"` }, extraHcl: 'locals { example = 1 }', expected: [] };
  expect(await summarizeScenario(scenario)).not.toContain('error reference-quoted');
});

const buildKeyFile = (body = '', type = 'local_file') =>
  `${buildResource(`${type}.key`, `content = ${PRIVATE_KEY}; filename = "key.pem"; ${body}`)}
  output "command" { value = "ssh -i key.pem ubuntu@host" }`;

defineScenarios('key names and key files', [
  {
    name: 'a key_name that is a file name',
    instance: { key_name: '"team.pem"' },
    connection: { private_key: 'file("a")' },
    expected: ['unknown', 'warning key-not-compared', 'warning key-name-is-file-name'],
  },
  {
    name: 'a key pair that is named like a file',
    instance: { key_name: '"team.pem"' },
    extraHcl: buildResource('aws_key_pair.team', `key_name = "team.pem"; public_key = ${PUBLIC_KEY}`),
    expected: ['ok'],
  },
  { name: 'the default mode', extraHcl: buildKeyFile(), expected: ['ok', 'warning local-file-key-permissions'] },
  { name: 'mode 0600', extraHcl: buildKeyFile('file_permission = "0600"'), expected: ['ok'] },
  { name: 'local_sensitive_file', extraHcl: buildKeyFile('', 'local_sensitive_file'), expected: ['ok'] },
  {
    name: 'a later chmod',
    extraHcl: buildKeyFile('provisioner "local-exec" { command = "chmod 600 key.pem" }'),
    expected: ['ok'],
  },
  {
    name: 'a file that no OpenSSH client reads',
    extraHcl: buildResource('local_file.key', `content = ${PRIVATE_KEY}; filename = "key.pem"`),
    expected: ['ok'],
  },
]);

const FLATCAR_AMI = `data "aws_ami" "flatcar" {
  owners = ["075585003325"]
  filter {
    name = "name"
    values = ["Flatcar-stable-*"]
  }
}`;
const IGNITION_JSON = `jsonencode({
  ignition = { version = "3.3.0" }
  passwd = { users = [{ name = "ops", sshAuthorizedKeys = [file("a.pub")] }] }
})`;
const FLATCAR_INSTANCE = { ami: 'data.aws_ami.flatcar.id', key_name: 'null' };

defineScenarios('Ignition', [
  {
    name: 'JSON that installs the key for its own user',
    instance: { ...FLATCAR_INSTANCE, user_data: IGNITION_JSON },
    connection: { user: '"ops"', private_key: 'file("a")' },
    extraHcl: FLATCAR_AMI,
    expected: ['ok'],
  },
  {
    name: 'JSON that installs another key',
    instance: { ...FLATCAR_INSTANCE, user_data: IGNITION_JSON },
    connection: { user: '"core"', private_key: 'file("b")' },
    extraHcl: FLATCAR_AMI,
    expected: ['unknown', 'warning connection-no-key-name'],
  },
  {
    name: 'Butane in ct_config that installs a generated key',
    instance: { ...FLATCAR_INSTANCE, user_data: 'data.ct_config.node.rendered' },
    connection: { user: '"core"' },
    extraHcl: `${FLATCAR_AMI}
      data "ct_config" "node" {
        content = "variant: flatcar\\npasswd:\\n  users:\\n  - name: core\\n    ssh_authorized_keys: [\${${PUBLIC_KEY}}]"
      }`,
    expected: ['ok'],
  },
]);
