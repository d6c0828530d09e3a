import { describe, expect, test } from 'vitest';
import { buildInstance, buildSetupResource, runPreflight, summarizeReport } from '../../../support/preflight.ts';
import { buildPublicKey } from '../../../support/public-keys.ts';
import { buildFileProvisioner, buildInlineProvisioner } from '../../../support/script-cases.ts';

const LOCKOUT_ERROR = ['error user-data-shuts-ssh-out'];
const LOCKOUT_WARNING = ['warning user-data-shuts-ssh-out'];
const OTHER_PUBLIC_KEY = buildPublicKey('other');
const AUTHORIZED_KEYS = '/home/ubuntu/.ssh/authorized_keys';
const DEPLOY_PUBLIC_KEY = '${tls_private_key.deploy.public_key_openssh}';

const buildConnection = (user = 'ubuntu', host = 'self.public_ip') =>
  `connection {\n host = ${host}\n user = "${user}"\n private_key = tls_private_key.deploy.private_key_openssh\n}\n`;
const buildUserData = (content: string) => `user_data = ${JSON.stringify(`${content}\n`)}\n`;
const buildShellUserData = (commands: string) => buildUserData(`#!/bin/bash\n${commands}`);
const buildCloudConfig = (content: string) => buildUserData(`#cloud-config\n${content}`);
const buildSshdChange = (line: string) => `echo '${line}' >>/etc/ssh/sshd_config\nsystemctl restart ssh`;
const buildDeployUser = (extraArguments: string) =>
  `users:\n- default\n- {name: deploy, ssh_authorized_keys: ["${DEPLOY_PUBLIC_KEY}"], ${extraArguments}}\n`;
const buildLaterResource = (body: string) =>
  buildSetupResource(buildConnection('ubuntu', 'aws_instance.web.public_ip') + body);

async function listFindings(body: string, { user = 'ubuntu' } = {}) {
  const report = await runPreflight(
    buildInstance('web', buildConnection(user) + body),
    {},
    { 'a.sh': '#!/bin/sh\nid\n' },
  );
  return summarizeReport(report).slice(1);
}

test.for<[string, string[]]>([
  [buildShellUserData(buildSshdChange('AllowGroups ssh-users')), LOCKOUT_WARNING],
  [buildShellUserData(buildSshdChange('AllowGroups ssh-users sudo')), []],
  [buildShellUserData(`usermod -aG ssh-users ubuntu\n${buildSshdChange('AllowGroups ssh-users')}`), []],
  [buildShellUserData(buildSshdChange('DenyGroups ubuntu')), LOCKOUT_WARNING],
  [buildShellUserData(buildSshdChange('DenyGroups guests')), []],
  [buildShellUserData(buildSshdChange('DenyUsers ubuntu@*')), LOCKOUT_ERROR],
  [buildShellUserData(buildSshdChange('DenyUsers *')), LOCKOUT_ERROR],
  [buildShellUserData(buildSshdChange('DenyUsers ubuntu@192.0.2.* app*')), []],
  [buildShellUserData(buildSshdChange('AllowUsers app*')), LOCKOUT_ERROR],
  [buildShellUserData(buildSshdChange('AllowUsers ubu*')), []],
  [buildShellUserData('echo "sshd: ALL" >>/etc/hosts.deny'), LOCKOUT_WARNING],
  [buildShellUserData('echo "ALL EXCEPT sshd: ALL" >>/etc/hosts.deny'), []],
  [buildCloudConfig('write_files: [{path: /etc/hosts.deny, content: "sshd: 203.0.113. : allow\\nALL: ALL"}]'), []],
  [buildCloudConfig('write_files: [{path: /etc/hosts.deny, content: "ALL: ALL"}]'), LOCKOUT_WARNING],
  [buildShellUserData('echo "sshd: ALL" >>/etc/hosts.deny\necho "sshd: 203.0.113." >>/etc/hosts.allow'), []],
  [buildShellUserData('echo "sshd: 192.0.2.1" >>/etc/hosts.deny\necho "rpcbind: ALL" >>/etc/hosts.deny'), []],
  [buildShellUserData(`echo '${OTHER_PUBLIC_KEY}' >${AUTHORIZED_KEYS}\nchmod 600 ${AUTHORIZED_KEYS}`), LOCKOUT_WARNING],
  [buildShellUserData(`echo '${OTHER_PUBLIC_KEY}' >>${AUTHORIZED_KEYS}`), []],
  [buildShellUserData(`echo '${DEPLOY_PUBLIC_KEY}' >${AUTHORIZED_KEYS}`), []],
  [buildShellUserData(`echo '${OTHER_PUBLIC_KEY}' >${AUTHORIZED_KEYS}\ncat /tmp/more >>${AUTHORIZED_KEYS}`), []],
  [buildShellUserData(`{ echo '${DEPLOY_PUBLIC_KEY}'; echo '${OTHER_PUBLIC_KEY}'; } >${AUTHORIZED_KEYS}`), []],
  [buildShellUserData(`echo '${OTHER_PUBLIC_KEY}' >~/.ssh/authorized_keys`), []],
  [
    buildCloudConfig(`write_files: [{path: ${AUTHORIZED_KEYS}, content: ${OTHER_PUBLIC_KEY}, defer: true}]`),
    LOCKOUT_WARNING,
  ],
  [
    buildCloudConfig(
      `write_files: [{path: ${AUTHORIZED_KEYS}, content: ${OTHER_PUBLIC_KEY}, defer: true, append: true}]`,
    ),
    [],
  ],
  [buildCloudConfig(`bootcmd: ["echo ${OTHER_PUBLIC_KEY} >${AUTHORIZED_KEYS}"]`), []],
  [buildShellUserData('chsh -s /bin/zsh ubuntu'), LOCKOUT_WARNING],
  [buildShellUserData('snap install zsh\nchsh -s /bin/zsh ubuntu'), []],
  [buildShellUserData('poweroff'), LOCKOUT_WARNING],
  [buildShellUserData('shutdown -h +60'), []],
])('checks whether user data blocks SSH: %s', async ([userData, expected]) => {
  expect(await listFindings(userData + buildInlineProvisioner('id'))).toEqual(expected);
});

test.each([
  { content: buildDeployUser('shell: /bin/zsh'), command: 'id', expected: LOCKOUT_WARNING },
  { content: `${buildDeployUser('shell: /bin/zsh')}packages: [zsh]`, command: 'id', expected: [] },
  { content: buildDeployUser('shell: /bin/bash'), command: 'id', expected: [] },
  { content: buildDeployUser('groups: sudo'), command: 'sudo id', expected: ['warning script-needs-root'] },
  { content: buildDeployUser('sudo: "ALL=(ALL) NOPASSWD:ALL"'), command: 'sudo id', expected: [] },
  {
    content: `${buildDeployUser('')}write_files: [{path: /etc/sudoers.d/a, content: a}]`,
    command: 'sudo id',
    expected: [],
  },
  { content: buildDeployUser('groups: sudo'), command: 'echo a | sudo -S id', expected: [] },
])('checks a user created by $content who runs $command', async ({ content, command, expected }) => {
  expect(await listFindings(buildCloudConfig(content) + buildInlineProvisioner(command), { user: 'deploy' })).toEqual(
    expected,
  );
});

describe('an earlier provisioner', () => {
  const ENABLE_UFW = buildInlineProvisioner('sudo ufw --force enable');

  test.for<[string[], string[]]>([
    [['sudo ufw allow 80', 'sudo ufw --force enable'], LOCKOUT_ERROR],
    [['sudo ufw allow 22', 'sudo ufw --force enable'], []],
    [['curl localhost/a | sudo sh', 'sudo ufw --force enable'], LOCKOUT_WARNING],
    [['sudo iptables -A INPUT -p tcp --dport 22 --syn -j DROP'], LOCKOUT_ERROR],
    [['sudo poweroff'], LOCKOUT_WARNING],
    [['sudo shutdown -h +30'], []],
    [[`echo '${OTHER_PUBLIC_KEY}' >~/.ssh/authorized_keys`], LOCKOUT_WARNING],
    [[`echo '${OTHER_PUBLIC_KEY}' >>~/.ssh/authorized_keys`], []],
    [['echo AllowUsers app | sudo tee -a /etc/ssh/sshd_config', 'sudo systemctl restart ssh'], LOCKOUT_ERROR],
  ])('checks whether %j blocks the next provisioner', async ([commands, expected]) => {
    expect(await listFindings(buildInlineProvisioner(...commands) + buildInlineProvisioner('id'))).toEqual(expected);
  });

  test.for<[string, string[]]>([
    [OTHER_PUBLIC_KEY, LOCKOUT_WARNING],
    [DEPLOY_PUBLIC_KEY, []],
  ])('uploads %s as authorized_keys', async ([key, expected]) => {
    const file = `provisioner "file" {\n content = "${key}"\n destination = ".ssh/authorized_keys"\n}\n`;
    expect(await listFindings(file + buildInlineProvisioner('id'))).toEqual(expected);
  });

  test('blocks nothing if no provisioner follows it', async () => {
    expect(await listFindings(buildInlineProvisioner('id') + ENABLE_UFW)).toEqual([]);
  });

  test('is named in the summary if it blocks a later resource', async () => {
    const { summary } = await runPreflight(
      buildInstance('web', buildConnection() + ENABLE_UFW) + buildLaterResource(buildInlineProvisioner('id')),
    );
    expect(summary).toContain('An earlier provisioner blocks TCP port 22 with ufw.');
  });

  test('inherits the firewall rules that user data added', async () => {
    expect(await listFindings(buildShellUserData('ufw allow 22') + ENABLE_UFW + buildInlineProvisioner('id'))).toEqual(
      [],
    );
  });
});

test.for<[string, string[]]>([
  [buildInlineProvisioner('sh /tmp/a.sh') + buildFileProvisioner('a.sh', '/tmp/a.sh'), ['error script-source-missing']],
  [
    buildInlineProvisioner('sh /tmp/a.sh', 'true') + buildFileProvisioner('a.sh', '/tmp/a.sh'),
    ['warning script-source-missing'],
  ],
  [buildFileProvisioner('a.sh', '/tmp/a.sh') + buildInlineProvisioner('sh /tmp/a.sh'), []],
  [buildInlineProvisioner('echo id >/tmp/a.sh', 'sh /tmp/a.sh') + buildFileProvisioner('a.sh', '/tmp/a.sh'), []],
  [
    buildShellUserData('echo id >/tmp/a.sh') +
      buildInlineProvisioner('sh /tmp/a.sh') +
      buildFileProvisioner('a.sh', '/tmp/a.sh'),
    [],
  ],
])('checks that a script is uploaded before it runs: %s', async ([body, expected]) => {
  expect(await listFindings(body)).toEqual(expected);
});

test.for<[string, string[]]>([
  ['sudo iptables -I INPUT -j DROP', [...LOCKOUT_ERROR, ...LOCKOUT_WARNING]],
  ['id', LOCKOUT_WARNING],
])('unreadable firewall rules at boot do not hide a definite lockout: %s', async ([command, expected]) => {
  const userData = buildShellUserData('iptables -P INPUT DROP\niptables-restore </r');
  expect(
    (await listFindings(userData + buildInlineProvisioner(command) + buildInlineProvisioner('id'))).sort(),
  ).toEqual(expected);
});
