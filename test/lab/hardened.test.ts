import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, test } from 'vitest';
import type { Report } from '../../src/model/report.ts';
import { createScratchDirectory, runSshwhy } from '../support/cli.ts';
import { type HostOptions, startHost } from './support/host.ts';
import { startLabInstance } from './support/instance.ts';
import { createKey, tryLabCommand } from './support/lab.ts';

const NO_AWS = { AWS_ACCESS_KEY_ID: undefined, AWS_SECRET_ACCESS_KEY: undefined };

function writeConfig(lines: string[]) {
  const path = join(createScratchDirectory(), 'config');
  writeFileSync(path, [...lines, 'StrictHostKeyChecking no', 'UserKnownHostsFile /dev/null', ''].join('\n'));
  return path;
}

async function canSshLogIn(config: string, target: string) {
  return (await tryLabCommand('ssh', ['-F', config, '-oBatchMode=yes', target, 'true'])).status === 0;
}

function formatFirstError({ findings }: Report) {
  const error = findings.find(({ severity }) => severity === 'error');
  return error ? `${error.code} ${error.message} ${error.fix?.summary}` : '';
}

const buildRelayCommand = (setupCommand: string) =>
  `bash -c '${setupCommand}; exec 3<>/dev/tcp/%h/22; cat <&3 & exec cat >&3'`;
const PASS_SOCKET =
  'import socket as s, sys; c = s.create_connection((sys.argv[1], 22)); s.send_fds(s.socket(fileno=1), [b"x"], [c.fileno()])';

let hostCount = 0;

describe.concurrent('agrees with ssh', () => {
  test.for<{ name: string; host?: HostOptions; configLines?: string[]; expectedError?: RegExp }>([
    {
      name: 'Diffie-Hellman group exchange',
      host: { sshdConfig: ['KexAlgorithms diffie-hellman-group-exchange-sha256'] },
    },
    {
      name: 'a session that takes 12 s',
      host: { setup: "echo 'session optional pam_exec.so type=open_session /bin/sleep 12' >>/etc/pam.d/sshd" },
    },
    {
      name: 'an expired account',
      host: { setup: 'chage -E 1 dev' },
      expectedError: /^login-interrupted .*"Your account has expired/,
    },
    {
      name: '/etc/nologin',
      host: { setup: 'echo Back at five >/etc/nologin' },
      expectedError: /^login-interrupted .*"Back at five"/,
    },
    {
      name: 'a chroot that the user owns',
      host: { sshdConfig: ['ChrootDirectory /home/dev'] },
      expectedError: /^command-failed .*ChrootDirectory/,
    },
    { name: 'PubkeyAuthentication no', configLines: ['PubkeyAuthentication no'], expectedError: /^keys-turned-off/ },
    {
      name: 'a mismatched AddressFamily',
      configLines: ['AddressFamily inet6'],
      expectedError: /^dns-failed .*AddressFamily/,
    },
    {
      name: 'a nonexistent BindAddress',
      configLines: ['BindAddress 192.0.2.9'],
      expectedError: /^host-unreachable .*BindAddress/,
    },
    {
      name: 'a nonexistent BindInterface',
      configLines: ['BindInterface gone0'],
      expectedError: /^host-unreachable .*BindInterface/,
    },
    {
      name: 'a short host key',
      host: { setup: 'ssh-keygen -q -t rsa -N "" -f /etc/ssh/short', sshdConfig: ['HostKey /etc/ssh/short'] },
      configLines: ['HostKeyAlgorithms rsa-sha2-512', 'RequiredRSASize 8192'],
      expectedError: /^ssh-setting-bars .*host's/,
    },
    { name: 'RequiredRSASize without RSA keys', configLines: ['RequiredRSASize 8192', 'ConnectTimeout 30'] },
    {
      name: 'a banner later than ConnectTimeout',
      configLines: ['ConnectTimeout 1', `ProxyCommand ${buildRelayCommand('sleep 2')}`],
      expectedError: /^ssh-setting-bars .*banner/,
    },
    {
      name: 'a missing RevokedHostKeys file',
      configLines: ['RevokedHostKeys /gone'],
      expectedError: /^handshake-failed .*Host key verification/,
    },
    { name: 'an empty RevokedHostKeys file', configLines: ['RevokedHostKeys /dev/null'] },
    {
      name: 'a proxy that passes its socket',
      configLines: ['ProxyUseFdpass yes', `ProxyCommand python3 -c '${PASS_SOCKET}' %h`],
    },
    {
      name: 'a host key from KnownHostsCommand',
      configLines: ['StrictHostKeyChecking yes', 'KnownHostsCommand /bin/echo %H %t %K'],
    },
    { name: 'a local BindAddress', configLines: ['BindAddress 203.0.113.7', 'AddressFamily inet'] },
  ])('on $name', async ({ host: options, configLines = [], expectedError }, { expect, onTestFinished }) => {
    const key = await createKey();
    const host = await startHost({ address: `198.51.100.${200 + hostCount++}`, users: { dev: [key] }, ...options });
    onTestFinished(host.close);
    const config = writeConfig([`IdentityFile ${key.path}`, ...configLines]);
    const target = `dev@${host.address}`;
    const [{ json }, didSshLogIn] = await Promise.all([
      runSshwhy([target, '-F', config, '--json', '--timeout', '60s'], { env: NO_AWS }),
      canSshLogIn(config, target),
    ]);
    expect([didSshLogIn, json.verdict]).toEqual(expectedError ? [false, 'fail'] : [true, 'ok']);
    expect(formatFirstError(json)).toMatch(expectedError ?? /^$/);
  });

  test('on a user key below RequiredRSASize, and is unknown for RevokedHostKeys behind a jump host', async ({
    expect,
    onTestFinished,
  }) => {
    const key = await createKey('-t', 'rsa');
    const host = await startHost({ address: '198.51.100.198', users: { dev: [key] } });
    onTestFinished(host.close);
    const target = `dev@${host.address}`;
    const compareWithSsh = async (line: string, ...flags: string[]) => {
      const config = writeConfig([`IdentityFile ${key.path}`, line]);
      const { json } = await runSshwhy([target, '-F', config, '--json', ...flags], { env: NO_AWS });
      return [json.verdict, json.findings[0]?.code, await canSshLogIn(config, target)];
    };
    expect(await compareWithSsh('RequiredRSASize 8192')).toEqual(['fail', 'ssh-setting-bars', false]);
    expect(await compareWithSsh('RevokedHostKeys /dev/null', '-J', `other@${host.address}`)).toEqual([
      'unknown',
      'ssh-setting-unheeded',
      true,
    ]);
  });

  test('on a path that loses every packet of the first connection', async ({ expect, onTestFinished }) => {
    const key = await createKey();
    const host = await startHost({ address: '198.51.100.199', users: { dev: [key] } });
    onTestFinished(host.close);
    await host.loadNftRules(`table inet loss {
      set first { type inet_service; size 1; flags dynamic; }
      chain input {
        type filter hook input priority 0
        tcp dport 22 add @first { tcp sport }
        tcp sport @first drop
      }
    }`);
    const { json } = await runSshwhy([`dev@${host.address}`, '-i', key.path, '--json'], { env: NO_AWS });
    expect(json.verdict).toBe('ok');
  });
});

test.for([
  { maxAuthTries: 3, wrongKeyCount: 3, expectedCode: 'keys-cut-off' },
  { maxAuthTries: 10, wrongKeyCount: 7, expectedCode: '' },
])(
  'agrees with ssh on MaxAuthTries $maxAuthTries with $wrongKeyCount wrong keys first',
  async ({ maxAuthTries, wrongKeyCount, expectedCode }, context) => {
    const instance = await startLabInstance(context, { host: { sshdConfig: [`MaxAuthTries ${maxAuthTries}`] } });
    const wrongKeys = await Promise.all(Array.from({ length: wrongKeyCount }, () => createKey()));
    const config = writeConfig([...wrongKeys, instance.key].map(({ path }) => `IdentityFile ${path}`));
    const { json } = await instance.runSshwhy(`ubuntu@${instance.id}`, '-F', config, '--json');
    context
      .expect([formatFirstError(json).split(' ')[0], json.verdict])
      .toEqual([expectedCode, expectedCode ? 'fail' : 'ok']);
    context.expect(await canSshLogIn(config, `ubuntu@${instance.host.address}`)).toBe(!expectedCode);
  },
);
