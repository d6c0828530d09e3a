import { describe, expect, test } from 'vitest';
import type { ConnectionAttempt } from '../../../../src/model/probe.ts';
import { matchSource } from '../../../../src/rules/host-login/patterns.ts';
import { diagnose } from '../../../../src/rules/index.ts';
import { buildInspectionCommand, parseInspection } from '../../../../src/sources/host/index.ts';
import { matchWildcard } from '../../../../src/util/wildcard.ts';
import {
  buildDeniedAttempt,
  buildFailedAttempt,
  buildProbe,
  buildSuccessfulAttempt,
} from '../../../support/attempts.ts';
import { buildHealthyEvidence, CALLER, DEPLOY_KEY } from '../../../support/evidence.ts';

type SectionLines = Record<string, string[]>;

const KEY_FILE = '/home/ubuntu/.ssh/authorized_keys';
const REQUEST = ['uid 0', 'time 1800000000', 'user ubuntu', 'port 22', `fingerprints ${DEPLOY_KEY}`];
const CONFIG = ['usepam yes', 'strictmodes yes', 'chrootdirectory none'];
const ACCOUNT = ['exists yes', 'uid 1000', 'home /home/ubuntu', 'shell /bin/bash', 'groups ubuntu adm', 'gids 1000 4'];
const SOCKET_UNIT = 'Listen=[::]:2222 (Stream) Id=ssh.socket LoadState=loaded ActiveState=active UnitFileState=enabled';
const DENIED = buildDeniedAttempt('ubuntu');
const REFUSED = buildFailedAttempt('tcp', 'refused');

const buildKeyFile = (modeAndLabel = '600 ?', from = '') => [
  `file ${KEY_FILE}`,
  `path 1000 1000 ${modeAndLabel} ${KEY_FILE}`,
  'path 1000 1000 750 ? /home/ubuntu',
  `key 1 ${DEPLOY_KEY} ${from}`.trim(),
];

function buildOutput(overrides: SectionLines = {}): string {
  const sections: SectionLines = {
    request: [...REQUEST, `source ${CALLER}`],
    listeners: ['0.0.0.0:22 sshd'],
    ...{ units: [], 'config-test': [], config: CONFIG, directives: [], account: ACCOUNT, disks: [], log: [] },
    'key-files': buildKeyFile(),
    ...overrides,
  };
  const blocks = Object.entries(sections).map(([name, lines]) => {
    const text = lines.map((line) => `@|${line}`).join('\n');
    const exitStatus = name === 'config-test' && text ? 255 : 0;
    return `@@begin ${name}\n${text}\n@@end ${name} ${exitStatus} ${text.length}\n`;
  });
  return `@@sshwhy 1\n${blocks.join('')}`;
}

function listFindings(attempt: ConnectionAttempt, output: string) {
  const evidence = buildHealthyEvidence((_, target) => {
    target.probe = buildProbe(attempt);
    target.inspection = parseInspection(output);
  });
  return diagnose(evidence).findings.filter(({ severity }) => severity !== 'note');
}

describe('findings', () => {
  test.for<{ name: string; attempt?: ConnectionAttempt; sections: SectionLines; expectedCodes: string[] }>([
    { name: 'no cause on the host', sections: {}, expectedCodes: ['authorized-key-denied'] },
    { name: 'no listener', attempt: REFUSED, sections: { listeners: [] }, expectedCodes: ['sshd-not-running'] },
    {
      name: 'a socket unit on another port',
      attempt: REFUSED,
      sections: { listeners: [], units: [SOCKET_UNIT] },
      expectedCodes: ['sshd-other-port'],
    },
    {
      name: 'socket activation',
      attempt: REFUSED,
      sections: { listeners: ['*:22 systemd'] },
      expectedCodes: ['connection-refused'],
    },
    {
      name: 'a loopback listener',
      attempt: REFUSED,
      sections: { listeners: ['[::1]:22 sshd'] },
      expectedCodes: ['sshd-other-address'],
    },
    {
      name: 'socket activation with an invalid configuration',
      attempt: buildFailedAttempt('banner', 'closed'),
      sections: { listeners: ['*:22 systemd'], 'config-test': ['sshd: no hostkeys available -- exiting.'] },
      expectedCodes: ['sshd-config-invalid'],
    },
    {
      name: 'an absent privilege separation directory',
      attempt: REFUSED,
      sections: { listeners: [], 'config-test': ['Missing privilege separation directory: /run/sshd'] },
      expectedCodes: ['sshd-not-running'],
    },
    { name: 'DenyUsers', sections: { config: [...CONFIG, 'denyusers ub?nt*'] }, expectedCodes: ['sshd-denies-login'] },
    {
      name: 'AllowGroups with a supplementary group',
      sections: { config: [...CONFIG, 'allowgroups adm'] },
      expectedCodes: ['authorized-key-denied'],
    },
    {
      name: 'AllowUsers with an unknown source',
      sections: { request: REQUEST, config: [...CONFIG, 'allowusers ubuntu@10.*'] },
      expectedCodes: ['authorized-key-denied'],
    },
    {
      name: 'Match Address with an unknown source',
      sections: {
        request: REQUEST,
        config: [...CONFIG, 'denyusers *'],
        directives: ['/etc/ssh/sshd_config:9:Match Address *,!10.*'],
      },
      expectedCodes: ['key-refused', 'host-inspection-incomplete'],
    },
    {
      name: 'another SSH server',
      sections: { listeners: ['*:22 dropbear'], config: [...CONFIG, 'denyusers *'] },
      expectedCodes: ['key-refused', 'host-inspection-incomplete'],
    },
    { name: 'no account', sections: { account: ['exists no'] }, expectedCodes: ['account-missing'] },
    {
      name: 'a locked account with PAM',
      sections: { account: [...ACCOUNT, 'lock password'] },
      expectedCodes: ['authorized-key-denied'],
    },
    {
      name: 'an expired account',
      sections: { account: [...ACCOUNT, 'expiry-day 1'] },
      expectedCodes: ['account-disabled'],
    },
    {
      name: 'a group-writable file',
      sections: { 'key-files': buildKeyFile('664 ?') },
      expectedCodes: ['authorized-keys-ignored'],
    },
    {
      name: "a file that Debian's private group can write",
      sections: { 'key-files': buildKeyFile('664 ?'), account: [...ACCOUNT, 'private-gid 1000'] },
      expectedCodes: ['authorized-key-denied'],
    },
    {
      name: 'an unlabeled file under SELinux',
      sections: {
        'key-files': buildKeyFile('600 system_u:object_r:default_t:s0'),
        account: [...ACCOUNT, 'selinux enforcing'],
      },
      expectedCodes: ['authorized-keys-ignored'],
    },
    {
      name: 'from=',
      sections: { 'key-files': buildKeyFile('600 ?', '10.*') },
      expectedCodes: ['key-source-restricted'],
    },
    { name: 'no key file', sections: { 'key-files': [`file ${KEY_FILE}`] }, expectedCodes: ['key-not-authorized'] },
    {
      name: 'no inodes',
      sections: { disks: ['inodes /'] },
      expectedCodes: ['authorized-key-denied', 'host-disk-full'],
    },
    {
      name: 'output for another user',
      sections: { request: [...REQUEST, 'user admin'], account: ['exists no'] },
      expectedCodes: ['key-refused', 'host-inspection-incomplete'],
    },
    {
      name: 'a successful login',
      attempt: buildSuccessfulAttempt(),
      sections: {
        listeners: [],
        config: [...CONFIG, 'denyusers *'],
        'key-files': [],
        account: [...ACCOUNT, 'nologin yes'],
      },
      expectedCodes: [],
    },
  ])('$name', ({ attempt = DENIED, sections, expectedCodes }) => {
    expect(listFindings(attempt, buildOutput(sections)).map(({ code }) => code)).toEqual(expectedCodes);
  });

  test('a lost key line is not reported as an absent key', () => {
    const output = buildOutput().replace(/@\|key .*\n/, '');
    expect(listFindings(DENIED, output).map(({ code }) => code)).toEqual(['key-refused', 'host-inspection-incomplete']);
  });

  test('gives no command if several Match blocks have the directive', () => {
    const directives = [
      'Match User ubuntu',
      'PubkeyAuthentication no',
      'Match User guest',
      'PubkeyAuthentication no',
    ].map((text, index) => `/etc/ssh/sshd_config:${index + 1}:${text}`);
    const output = buildOutput({ directives, config: [...CONFIG, 'pubkeyauthentication no'] });
    expect(listFindings(DENIED, output)).toMatchObject([{ code: 'sshd-denies-login', fix: { commands: [] } }]);
  });
});

describe('parseInspection', () => {
  test('ignores CRLF, console messages and an earlier run', () => {
    const noisyOutput = buildOutput().replaceAll('\n', ' \r\n[ 12.5] audit: type=1400\r\n\x1b[?2004l');
    const output = `${buildOutput({ listeners: [] })}$ ${noisyOutput}$ `;
    expect(parseInspection(output)).toEqual(parseInspection(buildOutput()));
  });

  test('marks the sections after a truncation as missing', () => {
    const output = buildOutput();
    expect(parseInspection(output.slice(0, output.indexOf('@|gids')))).toMatchObject({
      listeners: [{ address: '0.0.0.0', port: 22 }],
      account: { missing: expect.stringContaining('account') },
    });
  });

  test('rejects a run without root', () => {
    expect(parseInspection(buildOutput({ request: ['uid 1000'] }))).toEqual({
      missing: 'the script did not run as root',
    });
  });
});

test.for(['a,addr=10.0.0.1', '-f', 'a\nb', '$(id)'])('buildInspectionCommand rejects the user %j', (user) => {
  expect(() => buildInspectionCommand({ user, port: 22, fingerprints: [] })).toThrow('not a valid user name');
});

test('matches OpenSSH patterns', () => {
  expect(['*', 'a*c', 'a?c*', '*b', 'ab'].map((pattern) => matchWildcard(pattern, 'abc'))).toEqual([
    true,
    true,
    true,
    false,
    false,
  ]);
  expect(matchSource('10.0.0.0/8,!10.0.0.1', '10.0.0.1', false)).toBe(false);
  expect(matchSource('*.example.com', '10.0.0.1', true)).toBeUndefined();
});
