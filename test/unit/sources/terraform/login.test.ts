import { generateKeyPairSync } from 'node:crypto';
import { describe, expect, test } from 'vitest';
import { createRuleContext } from '../../../../src/engine/rule-context.ts';
import type { Target } from '../../../../src/model/evidence.ts';
import type { Instance } from '../../../../src/model/instance.ts';
import { createLocatedText } from '../../../../src/model/located-text.ts';
import { analyzeUserData } from '../../../../src/parsers/cloud-init/index.ts';
import { loadShellParser } from '../../../../src/parsers/shell/index.ts';
import { toKeyMaterial } from '../../../../src/parsers/ssh-keys/material.ts';
import { loginRule } from '../../../../src/rules/auth/login.ts';
import { resolveInstanceKeySettings } from '../../../../src/sources/terraform/aws/key-pairs.ts';
import type { ResourceInstance } from '../../../../src/sources/terraform/configuration.ts';
import {
  type ConnectionHop,
  type ConnectionSettings,
  listSshConnections,
} from '../../../../src/sources/terraform/connection-settings.ts';
import { buildConnectionLogin } from '../../../../src/sources/terraform/connections/login.ts';
import { buildHealthyEvidence } from '../../../support/evidence.ts';
import { evaluateTerraformFiles } from '../../../support/terraform.ts';

function generateKeyFiles(name: string) {
  const { privateKey } = generateKeyPairSync('ed25519');
  return {
    [name]: String(privateKey.export({ type: 'pkcs8', format: 'pem' })),
    [`${name}.pub`]: `ssh-ed25519 ${toKeyMaterial(privateKey).blob?.toString('base64')} me\n`,
  };
}

const KEY_FILES = { ...generateKeyFiles('keys/a'), ...generateKeyFiles('keys/b') };
const PRIVATE_KEY_A = 'tls_private_key.a.private_key_pem';
const CUSTOM_IMAGE = { image: { name: 'golden-2027' } };

interface Scenario {
  /** Overrides the arguments of a working connection block. An empty string removes an argument. */
  connection?: Record<string, string>;
  publicKey?: string;
  keyName?: string;
  userData?: string;
  extraHcl?: string;
  earlierProvisioner?: string;
  instance?: Partial<Instance>;
  hop?: ConnectionHop;
  agent?: string;
}

async function evaluateLogin(scenario: Scenario) {
  await loadShellParser();
  const connection = Object.entries({
    host: 'self.public_ip',
    user: '"ubuntu"',
    private_key: PRIVATE_KEY_A,
    ...scenario.connection,
  });
  const configuration = await evaluateTerraformFiles({
    ...KEY_FILES,
    'main.tf': `resource "aws_instance" "web" {
      connection {\n${connection.map(([name, value]) => (value ? `${name} = ${value}` : '')).join('\n')}\n}
      key_name = ${scenario.keyName ?? 'aws_key_pair.k.key_name'}
      monitoring = false
      ${scenario.earlierProvisioner ?? ''}
      provisioner "remote-exec" { inline = ["true"] }
    }
    resource "tls_private_key" "a" { algorithm = "ED25519" }
    resource "tls_private_key" "b" { algorithm = "ED25519" }
    resource "aws_key_pair" "k" { public_key = ${scenario.publicKey ?? 'tls_private_key.a.public_key_openssh'} }
    ${scenario.extraHcl ?? ''}`,
  });
  const resource = configuration.findResource('aws_instance.web') as ResourceInstance;
  const settings = listSshConnections(configuration).at(-1) as ConnectionSettings;
  const login = buildConnectionLogin(settings, scenario.hop ?? 'host', {
    configuration,
    env: { SSH_AUTH_SOCK: scenario.agent },
  });
  const { network, targets } = buildHealthyEvidence();
  const context = createRuleContext(network, { ...(targets[0] as Target), ...login, probe: null }, 0);
  Object.assign(context.instance as Instance, {
    image: { name: 'ubuntu/images/hvm-ssd-gp3/ubuntu-noble-24.04' },
    ...resolveInstanceKeySettings(configuration, resource.get('key_name'), resource),
    userData: scenario.userData ? analyzeUserData(createLocatedText(scenario.userData, 'user-data')) : null,
    ...scenario.instance,
  });
  return {
    context,
    ...loginRule.evaluate!({
      ...context,
      mode: 'preflight',
      prediction: { outcome: 'allows', findings: [], steps: [] },
    }),
  };
}

const buildKeyScenario = (private_key: string) => ({ connection: { private_key } });
const PUBLIC_KEY_FROM_FILE = { publicKey: 'file("keys/a.pub")' };
const DEPLOY_USER = { connection: { user: '"deploy"' } };
const PASSWORD_ONLY = { connection: { private_key: '', password: '"hunter2"' }, keyName: 'null' };
const PINNED_HOST_KEY = { connection: { host_key: 'file("keys/b.pub")' } };
const buildKeyFileResource = (content: string) =>
  `resource "local_file" "key" {\n filename = "keys/b"\n content = ${content}\n}`;
const buildProvisioner = (user: string, command: string) =>
  `provisioner "remote-exec" {\n connection { user = "${user}" }\n inline = ["${command}"]\n}`;

test.each<{ name: string; scenario: Scenario; expectedFindings: string[] }>([
  { name: 'a generated key', scenario: {}, expectedFindings: [] },
  {
    name: 'a generated key in trimspace() and chomp()',
    scenario: {
      ...buildKeyScenario(`trimspace(${PRIVATE_KEY_A})`),
      publicKey: 'chomp(tls_private_key.a.public_key_openssh)',
    },
    expectedFindings: [],
  },
  {
    name: 'a public key with a comment',
    scenario: { publicKey: 'format("%s me", trimspace(tls_private_key.a.public_key_openssh))' },
    expectedFindings: [],
  },
  {
    name: 'a key from local_file.content',
    scenario: { ...buildKeyScenario('local_file.key.content'), extraHcl: buildKeyFileResource(PRIVATE_KEY_A) },
    expectedFindings: [],
  },
  {
    name: 'a key read from local_file.filename',
    scenario: { ...buildKeyScenario('file(local_file.key.filename)'), extraHcl: buildKeyFileResource(PRIVATE_KEY_A) },
    expectedFindings: [],
  },
  {
    name: 'a public key from tls_public_key',
    scenario: {
      publicKey: 'data.tls_public_key.a.public_key_openssh',
      extraHcl: `data "tls_public_key" "a" { private_key_pem = ${PRIVATE_KEY_A} }`,
    },
    expectedFindings: [],
  },
  {
    name: 'matching key files',
    scenario: { ...PUBLIC_KEY_FROM_FILE, ...buildKeyScenario('file("keys/a")') },
    expectedFindings: [],
  },
  {
    name: 'a missing key file',
    scenario: { ...PUBLIC_KEY_FROM_FILE, ...buildKeyScenario('file("keys/absent")') },
    expectedFindings: ['note key-not-compared'],
  },
  {
    name: 'a key file that apply writes',
    scenario: { ...buildKeyScenario('file("keys/b")'), extraHcl: buildKeyFileResource(PRIVATE_KEY_A) },
    expectedFindings: ['note key-not-compared'],
  },
  {
    name: 'an unknown http_endpoint',
    scenario: { instance: { metadataEndpoint: { missing: 'it has no value' } } },
    expectedFindings: ['note metadata-unknown'],
  },
  {
    name: 'a key pair that is not in the configuration',
    scenario: { keyName: '"team"' },
    expectedFindings: ['note key-not-compared'],
  },
  {
    name: 'mismatched key files',
    scenario: { ...PUBLIC_KEY_FROM_FILE, ...buildKeyScenario('file("keys/b")'), agent: '/s' },
    expectedFindings: ['error connection-key-wrong'],
  },
  {
    name: 'another generated key',
    scenario: buildKeyScenario('tls_private_key.b.private_key_pem'),
    expectedFindings: ['error connection-key-wrong'],
  },
  {
    name: 'a private key file and a generated public key',
    scenario: buildKeyScenario('file("keys/b")'),
    expectedFindings: ['error connection-key-wrong'],
  },
  {
    name: 'a generated private key and a public key file',
    scenario: PUBLIC_KEY_FROM_FILE,
    expectedFindings: ['error connection-key-wrong'],
  },
  {
    name: 'a path as private_key',
    scenario: buildKeyScenario('"keys/a"'),
    expectedFindings: ['error connection-key-unreadable'],
  },
  {
    name: 'local_file.filename as private_key',
    scenario: { ...buildKeyScenario('local_file.key.filename'), extraHcl: buildKeyFileResource(PRIVATE_KEY_A) },
    expectedFindings: ['error connection-key-unreadable'],
  },
  {
    name: 'a public key file as private_key',
    scenario: buildKeyScenario('file("keys/a.pub")'),
    expectedFindings: ['error connection-key-unreadable'],
  },
  {
    name: 'a generated public key as private_key',
    scenario: buildKeyScenario('tls_private_key.a.public_key_openssh'),
    expectedFindings: ['error connection-key-unreadable'],
  },
  { name: 'no key_name', scenario: { keyName: 'null' }, expectedFindings: ['error connection-no-key-name'] },
  {
    name: 'no key_name, but user data',
    scenario: { keyName: 'null', userData: '#!/bin/sh\n/opt/add-keys' },
    expectedFindings: ['error connection-no-key-name'],
  },
  { name: 'no user', scenario: { connection: { user: '' } }, expectedFindings: ['error connection-user-root'] },
  {
    name: 'no user on a custom AMI',
    scenario: { connection: { user: '' }, instance: CUSTOM_IMAGE },
    expectedFindings: ['note user-not-compared'],
  },
  {
    name: 'an unknown user',
    scenario: { connection: { user: 'aws_ssm_parameter.user.value' } },
    expectedFindings: ['note user-not-compared'],
  },
  {
    name: 'a user that the AMI does not have',
    scenario: DEPLOY_USER,
    expectedFindings: ['error connection-user-wrong'],
  },
  {
    name: 'user data that creates no user',
    scenario: { ...DEPLOY_USER, userData: '#!/bin/bash\napt-get install -y nginx' },
    expectedFindings: ['error connection-user-wrong'],
  },
  {
    name: 'user data that may create the user',
    scenario: { ...DEPLOY_USER, userData: '#!/bin/sh\nuseradd "$NAME"' },
    expectedFindings: ['undecided connection-user-wrong'],
  },
  {
    name: 'user data that runs a downloaded script',
    scenario: { ...DEPLOY_USER, userData: '#!/bin/sh\ncurl example.com | sh' },
    expectedFindings: ['undecided connection-user-wrong'],
  },
  {
    name: 'an earlier provisioner that creates the user',
    scenario: { ...DEPLOY_USER, earlierProvisioner: buildProvisioner('ubuntu', 'useradd deploy') },
    expectedFindings: ['warning connection-user-wrong'],
  },
  {
    name: 'an earlier provisioner that connects as the same missing user',
    scenario: { ...DEPLOY_USER, earlierProvisioner: buildProvisioner('deploy', 'useradd deploy') },
    expectedFindings: ['error connection-user-wrong'],
  },
  {
    name: 'an SSH agent and no private_key',
    scenario: { ...buildKeyScenario(''), agent: '/s' },
    expectedFindings: ['note key-not-compared'],
  },
  {
    name: 'no SSH agent and no private_key',
    scenario: buildKeyScenario(''),
    expectedFindings: ['warning connection-no-credential'],
  },
  {
    name: 'agent = false and no private_key',
    scenario: { connection: { private_key: '', agent: 'false' }, agent: '/s' },
    expectedFindings: ['error connection-no-credential'],
  },
  {
    name: 'a password',
    scenario: { ...PASSWORD_ONLY, keyName: undefined },
    expectedFindings: ['error connection-password'],
  },
  {
    name: 'a password that user data may set',
    scenario: { ...PASSWORD_ONLY, userData: '#!/bin/sh\nchpasswd </root/list' },
    expectedFindings: ['warning connection-password'],
  },
  {
    name: 'a disabled metadata endpoint',
    scenario: { instance: { metadataEndpoint: 'disabled' }, userData: '#!/bin/sh\n/opt/add-keys' },
    expectedFindings: ['error metadata-disabled'],
  },
  {
    name: 'a host_key that user data does not install',
    scenario: PINNED_HOST_KEY,
    expectedFindings: ['error host-key-pin-not-installed'],
  },
  {
    name: 'an Ed25519 host_key',
    scenario: { ...PINNED_HOST_KEY, userData: '#cloud-config\nssh_keys: {ed25519_private: x}' },
    expectedFindings: ['warning host-key-pin-type'],
  },
  {
    name: 'a host_key at the bastion',
    scenario: { ...PINNED_HOST_KEY, hop: 'bastion' },
    expectedFindings: ['warning host-key-pin-bastion'],
  },
  {
    name: "a bastion with the target's user",
    scenario: { ...DEPLOY_USER, hop: 'bastion' },
    expectedFindings: ['error connection-user-wrong'],
  },
  {
    name: 'a bastion with its own user',
    scenario: { connection: { user: '"deploy"', bastion_user: '"ubuntu"' }, hop: 'bastion' },
    expectedFindings: [],
  },
])('reports $expectedFindings for $name', async ({ scenario, expectedFindings }) => {
  const { findings } = await evaluateLogin(scenario);
  expect(findings.map(({ severity, code }) => `${severity} ${code}`)).toEqual(expectedFindings);
});

describe('fixes', () => {
  test.each<{ scenario: Scenario; expectedTerraform: string; line: number; verified: boolean }>([
    { scenario: DEPLOY_USER, expectedTerraform: 'user = "ubuntu"', line: 4, verified: true },
    {
      scenario: { ...DEPLOY_USER, hop: 'bastion' },
      expectedTerraform: 'bastion_user = "ubuntu"',
      line: 4,
      verified: true,
    },
    {
      scenario: buildKeyScenario('file("keys/b")'),
      expectedTerraform: 'private_key = tls_private_key.a.private_key_openssh',
      line: 5,
      verified: true,
    },
    {
      scenario: buildKeyScenario('"~/.ssh/id_rsa"'),
      expectedTerraform: 'private_key = file(pathexpand("~/.ssh/id_rsa"))',
      line: 5,
      verified: false,
    },
    {
      scenario: buildKeyScenario('file("keys/a.pub")'),
      expectedTerraform: 'private_key = file("keys/a")',
      line: 5,
      verified: false,
    },
  ])('suggests $expectedTerraform', async ({ scenario, expectedTerraform, line, verified }) => {
    const [finding] = (await evaluateLogin(scenario)).findings;
    expect(finding).toMatchObject({
      location: { line },
      fix: { terraform: expect.stringContaining(expectedTerraform), verified },
    });
  });

  test("suggests the key pair of the connection's key for a missing key_name", async () => {
    const [finding] = (await evaluateLogin({ keyName: 'null' })).findings;
    expect(finding?.fix).toMatchObject({ terraform: 'key_name = aws_key_pair.k.key_name', verified: true });
  });
});

test('the evidence and findings contain no private key or password', async () => {
  const pem = KEY_FILES['keys/b'] ?? '';
  const body = pem.split('\n')[1] ?? '';
  for (const text of [pem, pem.replaceAll('\n', ' '), body, `${body.slice(0, 30)}/${body.slice(31)}`]) {
    const serialized = JSON.stringify(
      await evaluateLogin({ connection: { private_key: JSON.stringify(text), password: '"hunter2"' } }),
    );
    expect(serialized).toMatch(/connection-key-(wrong|unreadable)/);
    expect(serialized).not.toContain(body.slice(-20));
    expect(serialized).not.toContain('hunter2');
  }
});
