import { beforeAll, describe, expect, test } from 'vitest';
import { matchKey } from '../../../../src/engine/login/key.ts';
import { createRuleContext } from '../../../../src/engine/rule-context.ts';
import { createLocatedText, UNKNOWN_PLACEHOLDER } from '../../../../src/model/located-text.ts';
import type { ConfiguredLogin } from '../../../../src/model/login.ts';
import type { LoginAttempt } from '../../../../src/model/probe.ts';
import { analyzeUserData } from '../../../../src/parsers/cloud-init/index.ts';
import { loadShellParser } from '../../../../src/parsers/shell/index.ts';
import { computePublicKeyFingerprint } from '../../../../src/parsers/ssh-keys/fingerprint.ts';
import { evaluateConfiguredLogin } from '../../../../src/rules/auth/configured.ts';
import { explainDenial } from '../../../../src/rules/auth/denial/index.ts';
import { checkUserDataLogins } from '../../../../src/rules/user-data/logins.ts';
import { buildHealthyEvidence } from '../../../support/evidence.ts';
import { buildPublicKey } from '../../../support/public-keys.ts';

beforeAll(loadShellParser);

const OWN_KEY = buildPublicKey('mine');
const OTHER_KEY = buildPublicKey('other');
const WRAPPED_KEY = `${OWN_KEY.slice(0, 50)}\n        ${OWN_KEY.slice(50)}`;
const buildConfig = (...lines: string[]) => ['#cloud-config', ...lines, ''].join('\n');
const buildDeployConfig = (key: string, ...extraLines: string[]) =>
  buildConfig('users:', '  - default', '  - name: deploy', '    ssh_authorized_keys:', `      - ${key}`, ...extraLines);
const analyzeText = (text: string) => analyzeUserData(createLocatedText(text, 'init.yaml'));

interface LoginOptions {
  keyPairKey?: string;
  image?: string;
  password?: boolean;
}

function buildContext(text: string, { keyPairKey = OWN_KEY, image = 'ubuntu/images/noble' }: LoginOptions) {
  const { network, targets } = buildHealthyEvidence();
  const context = createRuleContext(network, targets[0]!, 0);
  const fingerprint = computePublicKeyFingerprint(OWN_KEY);
  context.target.keys = [
    { label: 'mine', origin: 'connection', type: 'ssh-ed25519', fingerprint, awsFingerprints: [] },
  ];
  Object.assign(context.instance!, {
    image: { name: image },
    keyPair: { name: 'k', fingerprint: computePublicKeyFingerprint(keyPairKey) },
    launch: { isNew: true, module: '' },
    userData: analyzeText(text),
  });
  return context;
}

function evaluateLogin(user: string, text: string, options: LoginOptions = {}) {
  const argument = { name: 'user', location: { file: 'main.tf', line: 99 } };
  const login: ConfiguredLogin = {
    hop: 'host',
    module: '',
    user: { ...argument, value: user },
    privateKey: options.password ? null : argument,
    password: options.password ? argument : null,
    hasCertificate: false,
    agent: 'off',
    hostKey: null,
  };
  const context = buildContext(text, options);
  if (options.password) context.target.keys = [];
  return evaluateConfiguredLogin({ ...context, login });
}

const SCRIPT = '#!/bin/bash\nuseradd -m -s /bin/bash deploy\ncp -r /home/ubuntu/.ssh /home/deploy/\n';
const INVALID_CONFIG = buildConfig(
  'hostname: "web"',
  '# write_files:',
  '  - path: /etc/motd',
  ...buildDeployConfig(OWN_KEY).split('\n').slice(1),
);
const WITH_PASSWORD = { password: true };
const WITH_OTHER_KEY_PAIR = { keyPairKey: OTHER_KEY };

describe('before apply', () => {
  test.each<{ name: string; user: string; userData: string; options?: LoginOptions }>([
    { name: 'a listed user', user: 'deploy', userData: buildDeployConfig(OWN_KEY), options: WITH_OTHER_KEY_PAIR },
    { name: 'the default user next to a listed user', user: 'ubuntu', userData: buildDeployConfig(OTHER_KEY) },
    { name: 'a key known at apply', user: 'deploy', userData: buildDeployConfig(UNKNOWN_PLACEHOLDER) },
    { name: 'a key with options', user: 'deploy', userData: buildDeployConfig(`from="10.0.0.0/8" ${OWN_KEY}`) },
    { name: 'hyphenated key names', user: 'deploy', userData: buildDeployConfig(OWN_KEY).replaceAll('_', '-') },
    {
      name: 'users as a mapping',
      user: 'deploy',
      userData: buildConfig('users:', '  deploy:', `    ssh_authorized_keys: ${OWN_KEY}`),
    },
    {
      name: 'an imported key',
      user: 'deploy',
      userData: buildConfig('users: [{name: deploy, ssh_import_id: [gh:x]}]'),
    },
    { name: 'the singular user key', user: 'deploy', userData: buildConfig('user: deploy') },
    { name: 'system_info', user: 'deploy', userData: buildConfig('system_info: {default_user: {name: deploy}}') },
    { name: 'an entry without a name', user: 'ubuntu', userData: buildConfig('users: [{gecos: x}]') },
    {
      name: 'a top-level key',
      user: 'ubuntu',
      userData: buildConfig(`ssh_authorized_keys: [${OWN_KEY}]`),
      options: WITH_OTHER_KEY_PAIR,
    },
    { name: 'disable_root: false', user: 'root', userData: buildConfig('disable_root: false') },
    {
      name: 'a group that cloud-init creates',
      user: 'deploy',
      userData: buildDeployConfig(OWN_KEY, '    groups: builders'),
    },
    {
      name: "the user's own group as primary_group",
      user: 'deploy',
      userData: buildDeployConfig(OWN_KEY, '    primary_group: deploy', 'groups: [deploy]'),
    },
    {
      name: 'a password that does not expire',
      user: 'ubuntu',
      userData: buildConfig('password: x', 'chpasswd: {expire: false}'),
    },
    {
      name: 'password authentication',
      user: 'ubuntu',
      userData: buildConfig('password: x', 'chpasswd: {expire: false}', 'ssh_pwauth: yes'),
      options: WITH_PASSWORD,
    },
    { name: 'a script that creates the user', user: 'deploy', userData: SCRIPT },
    {
      name: 'a key added by runcmd',
      user: 'ubuntu',
      userData: buildConfig('runcmd:', `  - echo ${OWN_KEY} >> /home/ubuntu/.ssh/authorized_keys`),
      options: WITH_OTHER_KEY_PAIR,
    },
    { name: 'the default user and a dropped part', user: 'ubuntu', userData: INVALID_CONFIG },
    {
      name: 'a shell that the AMI overrides',
      user: 'ubuntu',
      userData: buildConfig('users: [default, {name: ubuntu, shell: /bin/false}]'),
    },
  ])('allows the login with $name', ({ user, userData, options }) => {
    expect(evaluateLogin(user, userData, options)).toEqual([]);
  });

  test.each<{
    user: string;
    userData: string;
    expected: { severity: string; code: string; location?: { line: number } };
    expectedMessage: RegExp;
    options?: LoginOptions;
  }>([
    {
      user: 'deploy',
      userData: INVALID_CONFIG,
      expected: { severity: 'error', code: 'user-not-created' },
      expectedMessage: /never created, because line \d.* invalid YAML/,
    },
    {
      user: 'deploy',
      userData: `\uFEFF${buildDeployConfig(OWN_KEY)}`,
      expected: { severity: 'error', code: 'user-not-created' },
      expectedMessage: /byte order mark/,
    },
    {
      user: 'deploy',
      userData: ` ${SCRIPT}`,
      expected: { severity: 'error', code: 'user-not-created' },
      expectedMessage: /because/,
    },
    {
      user: 'deploy',
      userData: buildDeployConfig(WRAPPED_KEY),
      expected: { severity: 'error', code: 'user-lacks-key', location: { line: 6 } },
      expectedMessage: /several lines/,
    },
    {
      user: 'deploy',
      userData: buildDeployConfig(OWN_KEY.slice(0, 60)),
      expected: { severity: 'error', code: 'user-lacks-key', location: { line: 6 } },
      expectedMessage: /truncated/,
    },
    {
      user: 'deploy',
      userData: buildDeployConfig('~/.ssh/id.pub'),
      expected: { severity: 'error', code: 'user-lacks-key', location: { line: 6 } },
      expectedMessage: /path/,
    },
    {
      user: 'deploy',
      userData: buildDeployConfig(OTHER_KEY),
      expected: { severity: 'error', code: 'user-lacks-key', location: { line: 5 } },
      expectedMessage: /only other keys/,
    },
    {
      user: 'deploy',
      userData: buildConfig('users: [default, deploy]'),
      expected: { severity: 'error', code: 'user-lacks-key', location: { line: 2 } },
      expectedMessage: /no key/,
    },
    {
      user: 'ubuntu',
      userData: buildConfig('users: [deploy]'),
      expected: { severity: 'error', code: 'user-lacks-key', location: { line: 2 } },
      expectedMessage: /no "default"/,
    },
    {
      user: 'ubuntu',
      userData: buildConfig('users: [ubuntu]'),
      expected: { severity: 'error', code: 'user-lacks-key', location: { line: 2 } },
      expectedMessage: /no "default"/,
    },
    {
      user: 'ubuntu',
      userData: buildConfig('user: deploy'),
      expected: { severity: 'error', code: 'user-lacks-key', location: { line: 2 } },
      expectedMessage: /makes deploy the default/,
    },
    {
      user: 'ubuntu',
      userData: buildConfig('allow_public_ssh_keys: false'),
      expected: { severity: 'error', code: 'user-lacks-key', location: { line: 2 } },
      expectedMessage: /allow_public/,
    },
    {
      user: 'ubuntu',
      userData: buildConfig(`ssh-authorized-keys: [${OWN_KEY}]`),
      expected: { severity: 'error', code: 'user-lacks-key', location: { line: 2 } },
      expectedMessage: /has ssh-authorized-keys instead/,
      options: WITH_OTHER_KEY_PAIR,
    },
    {
      user: 'ubuntu',
      userData: buildConfig('ssh_authorized_keys:', `#  - ${OTHER_KEY}`),
      expected: { severity: 'error', code: 'user-lacks-key', location: { line: 2 } },
      expectedMessage: /top-level keys and the key pair/,
    },
    {
      user: 'ubuntu',
      userData: buildConfig('ssh_authorized_keys:', `  - ${OWN_KEY}`, `  - ${OTHER_KEY} at: work`),
      expected: { severity: 'error', code: 'user-lacks-key', location: { line: 4 } },
      expectedMessage: /top-level keys and the key pair/,
    },
    {
      user: 'ubuntu',
      userData: buildConfig('ssh_pwauth: true', 'users: [default, {name: ubuntu, lock_passwd: false, passwd: x}]'),
      expected: { severity: 'warning', code: 'user-lacks-password', location: { line: 3 } },
      expectedMessage: /unless/,
      options: WITH_PASSWORD,
    },
    {
      user: 'ubuntu',
      userData: buildConfig('groups: [ubuntu]'),
      expected: { severity: 'error', code: 'user-not-created', location: { line: 2 } },
      expectedMessage: /group ubuntu/,
    },
    {
      user: 'ubuntu',
      userData: buildDeployConfig(OWN_KEY, '    groups: deploy'),
      expected: { severity: 'error', code: 'user-not-created', location: { line: 4 } },
      expectedMessage: /earlier user deploy/,
    },
    {
      user: 'admin',
      userData: buildDeployConfig(OWN_KEY, '    groups: admin'),
      expected: { severity: 'error', code: 'user-not-created', location: { line: 4 } },
      expectedMessage: /group admin/,
      options: { image: 'debian-12' },
    },
    {
      user: 'deploy',
      userData: buildDeployConfig(OWN_KEY, '    primary_group: apps'),
      expected: { severity: 'error', code: 'user-not-created', location: { line: 4 } },
      expectedMessage: /nothing creates/,
    },
    {
      user: 'deploy',
      userData: buildDeployConfig(OWN_KEY, '    system: true'),
      expected: { severity: 'error', code: 'user-not-created', location: { line: 4 } },
      expectedMessage: /together with system/,
    },
    {
      user: 'deploy',
      userData: buildConfig('users: [default, {name: deploy, ssh_redirect_user: true}]'),
      expected: { severity: 'error', code: 'user-lacks-key', location: { line: 2 } },
      expectedMessage: /redirect/,
    },
    {
      user: 'deploy',
      userData: buildDeployConfig(OWN_KEY, '    shell: /sbin/nologin'),
      expected: { severity: 'error', code: 'user-cannot-run', location: { line: 7 } },
      expectedMessage: /shell/,
    },
    {
      user: 'ubuntu',
      userData: buildConfig('password: x'),
      expected: { severity: 'error', code: 'user-cannot-run', location: { line: 2 } },
      expectedMessage: /expires/,
    },
    {
      user: 'ubuntu',
      userData: buildConfig('password: x'),
      expected: { severity: 'error', code: 'user-lacks-password', location: { line: 2 } },
      expectedMessage: /ssh_pwauth/,
      options: WITH_PASSWORD,
    },
    {
      user: 'deploy',
      userData: buildConfig('runcmd: [curl -O example.com/x]'),
      expected: { severity: 'error', code: 'connection-user-wrong' },
      expectedMessage: /ubuntu/,
    },
    {
      user: 'deploy',
      userData: buildConfig('runcmd: [useradd app]'),
      expected: { severity: 'error', code: 'connection-user-wrong' },
      expectedMessage: /ubuntu/,
    },
    {
      user: 'deploy',
      userData: buildConfig('runcmd: [curl example.com | sh]'),
      expected: { severity: 'undecided', code: 'connection-user-wrong' },
      expectedMessage: /unless.*init.yaml:2/,
    },
    {
      user: 'ubuntu',
      userData: buildConfig('users: [deploy]', 'runcmd: [/opt/setup]'),
      expected: { severity: 'undecided', code: 'user-lacks-key', location: { line: 2 } },
      expectedMessage: /unless/,
    },
    {
      user: 'deploy',
      userData: buildDeployConfig(WRAPPED_KEY),
      expected: { severity: 'warning', code: 'user-lacks-key', location: { line: 6 } },
      expectedMessage: /unless the AMI/,
      options: { image: 'golden' },
    },
  ])('reports $expected.code for $user: $expectedMessage', ({ user, userData, expected, expectedMessage, options }) => {
    const rawFindings = evaluateLogin(user, userData, options);
    expect(rawFindings).toMatchObject([expected]);
    expect(rawFindings[0]?.message).toMatch(expectedMessage);
  });
});

test.each<{ user: string; userData: string; expectedCode: string; expectedMessage: RegExp }>([
  {
    user: 'deploy',
    userData: INVALID_CONFIG,
    expectedCode: 'user-not-created',
    expectedMessage: /invalid YAML.*different at first boot/,
  },
  {
    user: 'ubuntu',
    userData: buildConfig('users: [deploy]'),
    expectedCode: 'user-lacks-key',
    expectedMessage: /no "default"/,
  },
  {
    user: 'deploy',
    userData: buildDeployConfig(OWN_KEY),
    expectedCode: 'login-denied',
    expectedMessage: /sets up logins as deploy/,
  },
  { user: 'deploy', userData: buildConfig('packages: [git]'), expectedCode: 'wrong-user', expectedMessage: /ubuntu/ },
  {
    user: 'ubuntu',
    userData: buildConfig('password: x'),
    expectedCode: 'key-refused',
    expectedMessage: /matches key pair/,
  },
])('explains a live denial of $user as $expectedCode', ({ user, userData, expectedCode, expectedMessage }) => {
  const context = buildContext(userData, {});
  const login = { user, methods: ['publickey'], offeredKeys: [computePublicKeyFingerprint(OWN_KEY)] } as LoginAttempt;
  context.now = Date.UTC(2030, 0, 1);
  const [rawFinding] = explainDenial({ context, login, match: matchKey(context.target.keys, context.instance) });
  expect(rawFinding).toMatchObject({ code: expectedCode, message: expect.stringMatching(expectedMessage) });
});

test.each<{ userData: string; expectedCodes: string[] }>([
  { userData: buildDeployConfig(OWN_KEY), expectedCodes: [] },
  { userData: buildDeployConfig(UNKNOWN_PLACEHOLDER), expectedCodes: [] },
  { userData: buildConfig(`users: ${UNKNOWN_PLACEHOLDER}`), expectedCodes: [] },
  { userData: buildDeployConfig(WRAPPED_KEY), expectedCodes: ['user-data-bad-key'] },
  { userData: buildDeployConfig(OWN_KEY, 'groups: [deploy]'), expectedCodes: ['user-data-users-fail'] },
  { userData: buildDeployConfig(OWN_KEY, 'groups: [deploy]', 'bootcmd: [useradd deploy]'), expectedCodes: [] },
  { userData: buildConfig('users: [deploy]'), expectedCodes: ['user-data-no-default-user'] },
  { userData: buildConfig('password: x'), expectedCodes: ['user-data-password-expires'] },
  {
    userData: buildConfig('chpasswd: {users: [{name: a, password: $6$a$b}]}'),
    expectedCodes: ['user-data-password-expires'],
  },
  { userData: buildConfig('ssh_authorized_keys:'), expectedCodes: ['user-data-bad-key'] },
  { userData: buildConfig('ssh_authorized_keys: []'), expectedCodes: [] },
])('reports $expectedCodes without a connection block (%#)', ({ userData, expectedCodes }) => {
  expect(checkUserDataLogins(analyzeText(userData).logins!).map(({ code }) => code)).toEqual(expectedCodes);
});

test.each([
  ['password: x', ['warning']],
  ['chpasswd: {users: [{name: a, password: $6$a$b}]}', ['warning']],
  ['password: x\nchpasswd: {expire: false}', []],
])('warns about both certain and possible password expiry: %j', (text, expected) => {
  expect(checkUserDataLogins(analyzeText(buildConfig(text)).logins!).map(({ severity }) => severity)).toEqual(expected);
});

test.each([
  ['al2023-ami-2023', ['error user-not-created']],
  ['amzn2-ami-hvm', ['warning connection-user-wrong']],
])('checks a user created by an indented script on %s', (image, expected) => {
  const rawFindings = evaluateLogin('deploy', '  #!/bin/bash\n  useradd deploy\n', { image });
  expect(rawFindings.map(({ severity, code }) => `${severity} ${code}`)).toEqual(expected);
});

test('keeps passwords and private keys out of the login analysis', () => {
  const text = buildDeployConfig(
    '"-----BEGIN OPENSSH PRIVATE KEY----- c2VjcmV0"',
    '    passwd: hunter1',
    'chpasswd: {list: "deploy:hunter2"}',
  );
  const serializedLogins = JSON.stringify(analyzeText(text).logins);
  expect(serializedLogins).toContain('private-key');
  expect(serializedLogins).not.toMatch(/hunter|c2VjcmV0/);
});
