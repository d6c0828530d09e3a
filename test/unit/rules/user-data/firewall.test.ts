import { expect, test } from 'vitest';
import { analyzeUserData } from '../../../../src/parsers/cloud-init/index.ts';
import { diagnoseUserData } from '../../../../src/rules/user-data/standalone.ts';
import { APT_CASES, FIREWALL_CASES, NFT_CASES } from '../../../support/firewall-cases.ts';
import { buildCloudConfig, buildMultipart, listUserDataFindings } from '../../../support/user-data.ts';

const BLOCKED_FINDINGS = ['error user-data-shuts-ssh-out'];
const POSSIBLY_BLOCKED_FINDINGS = ['warning user-data-shuts-ssh-out'];
const buildBashScript = (commands: string) => `#!/bin/bash\n${commands}\n`;
const buildRestoreConfig = (rule: string, precedingCommand = 'id') =>
  buildCloudConfig(
    `write_files: [{path: /r, content: "*filter\\n:INPUT DROP [0:0]\\n${rule}\\nCOMMIT\\n"}]\nruncmd: [${precedingCommand}, iptables-restore </r]`,
  );

test.each(FIREWALL_CASES)('%s blocks port 22: %s', (commands, isBlocked) => {
  const findings = listUserDataFindings(buildBashScript(commands)).filter(
    (finding) => !finding.endsWith(' user-data-prompt'),
  );
  expect(findings).toEqual(isBlocked ? BLOCKED_FINDINGS : []);
});

test.each([
  {
    name: 'a reboot may clear the rules',
    userData: buildBashScript('iptables -P INPUT DROP\nreboot'),
    expected: ['warning user-data-shuts-ssh-out'],
  },
  {
    name: 'ufw is enabled conditionally',
    userData: buildBashScript('iptables -P INPUT DROP\nufw allow 22\n[ -f a ] && ufw enable'),
    expected: [],
  },
  {
    name: 'a deny rule is added conditionally',
    userData: buildBashScript('[ -f a ] && ufw deny 22\nufw allow 22/tcp\nufw enable'),
    expected: [],
  },
  {
    name: 'write_files replaces the ufw rules',
    userData: buildCloudConfig('write_files: [{path: /etc/ufw/user.rules, content: a}]\nruncmd: [ufw enable]'),
    expected: POSSIBLY_BLOCKED_FINDINGS,
  },
  { name: 'restored rules drop SSH', userData: buildRestoreConfig(''), expected: BLOCKED_FINDINGS },
  {
    name: 'restored rules accept SSH',
    userData: buildRestoreConfig('-A INPUT -p tcp --dport 22 -j ACCEPT'),
    expected: [],
  },
  {
    name: 'the rules file is edited before the restore',
    userData: buildRestoreConfig('', 'sed -i s/DROP/ACCEPT/ /r'),
    expected: [],
  },
  {
    name: 'the rules file is not in the user data',
    userData: buildBashScript('iptables -P INPUT DROP\niptables-restore </r'),
    expected: POSSIBLY_BLOCKED_FINDINGS,
  },
  {
    name: 'unknown rules precede a DROP policy',
    userData: buildBashScript('netfilter-persistent reload\niptables -P INPUT DROP'),
    expected: POSSIBLY_BLOCKED_FINDINGS,
  },
  { name: 'unknown rules are the only change', userData: buildBashScript('iptables-restore </r'), expected: [] },
  {
    name: 'unknown rules follow an allow rule',
    userData: buildBashScript('ufw allow 22\nufw enable\niptables-restore </r'),
    expected: [],
  },
  {
    name: 'unknown rules precede an inserted DROP rule',
    userData: buildBashScript('iptables-restore </r\niptables -I INPUT -j DROP'),
    expected: BLOCKED_FINDINGS,
  },
  {
    name: 'stopping the service clears the rules',
    userData: buildBashScript('iptables -P INPUT DROP\nsystemctl stop iptables'),
    expected: [],
  },
  {
    name: 'firewalld removes a port that was never added',
    userData: buildBashScript('firewall-cmd --remove-port=22/tcp'),
    expected: [],
  },
  {
    name: 'firewalld removes the service but keeps the port',
    userData: buildBashScript('firewall-cmd --add-port=22/tcp\nfirewall-cmd --remove-service=ssh'),
    expected: [],
  },
  {
    name: 'firewalld adds and removes the ssh service',
    userData: buildBashScript('firewall-cmd --add-service=ssh\nfirewall-cmd --remove-service=ssh'),
    expected: BLOCKED_FINDINGS,
  },
  {
    name: 'ufw reset prompts for confirmation',
    userData: buildBashScript('ufw reset'),
    expected: ['warning user-data-prompt'],
  },
  {
    name: 'the package is already installed',
    userData: buildBashScript('apt-get install -y nginx\napt-get install nginx'),
    expected: ['warning user-data-prompt'],
  },
  {
    name: 'the package is listed in packages',
    userData: buildCloudConfig('packages: [nginx]\nruncmd: [apt-get install nginx]'),
    expected: ['warning user-data-prompt'],
  },
])('$name', ({ userData, expected }) => {
  expect(listUserDataFindings(userData)).toEqual(expected);
});

test('names the command whose rules could not be parsed', () => {
  const bytes = Buffer.from(buildBashScript('iptables -P INPUT DROP\niptables-restore </r'));
  expect(diagnoseUserData(analyzeUserData({ bytes, file: 'a' }), 'ubuntu').findings).toMatchObject([
    {
      location: { line: 2 },
      message: expect.stringMatching(
        /may block TCP port 22 with iptables.* at line 3 of a, whose rules could not be parsed/,
      ),
    },
  ]);
});

test('only warns about ufw on an AMI that may not have it', () => {
  expect(listUserDataFindings(buildBashScript('ufw enable'), 'al2023')).toEqual(['warning user-data-shuts-ssh-out']);
});

test.each([
  ['a.sh', BLOCKED_FINDINGS],
  ['setup.sh', []],
])('orders scripts and runcmd by file name: %s', (fileName, expected) => {
  const disablePart = [
    'text/x-shellscript',
    buildBashScript('ufw disable'),
    `Content-Disposition: attachment; filename=${fileName}`,
  ] as const;
  expect(listUserDataFindings(buildMultipart([...disablePart], ['text/cloud-config', 'runcmd: [ufw enable]']))).toEqual(
    expected,
  );
});

test.each(APT_CASES)('%s prompts for confirmation: %s', (command, isInteractive) => {
  expect(listUserDataFindings(buildBashScript(command))).toEqual(
    isInteractive ? [`${command.includes('nginx') ? 'error' : 'warning'} user-data-prompt`] : [],
  );
});

test.each(NFT_CASES)('%s may block port 22: %s', (commands, isBlocked) => {
  expect(listUserDataFindings(buildBashScript(commands))).toEqual(isBlocked ? ['warning user-data-shuts-ssh-out'] : []);
});
