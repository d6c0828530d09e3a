import { mkdirSync, writeFileSync } from 'node:fs';
import { userInfo } from 'node:os';
import { dirname, join } from 'node:path';
import { expect, test } from 'vitest';
import type { LiveRequest } from '../../src/actions/diagnose/request.ts';
import { resolveClientSettings } from '../../src/sources/ssh/client.ts';
import { buildIsolatedEnv, createScratchDirectory } from '../support/cli.ts';
import { runLabCommand } from './support/lab.ts';

function createHome(files: Record<string, string | Buffer>) {
  const home = join(createScratchDirectory(), 'my home');
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(dirname(join(home, '.ssh', name)), { recursive: true });
    writeFileSync(join(home, '.ssh', name), content);
  }
  return home;
}

const resolveSettings = (HOME: string, host: string, fields: Partial<LiveRequest> = {}) =>
  resolveClientSettings(
    { target: host, identities: [], timeoutMs: 10_000, probe: true, env: buildIsolatedEnv({ HOME }), ...fields },
    host,
  );

const WEB_CONFIG = `Host other
  User nobody
  Port 2222
Host web
  HostName 198.51.100.4
  IdentityFile ~/.ssh/%r@%h
  CertificateFile %d/cert
  IdentitiesOnly yes
  IdentityAgent ~/agent.sock
  HostKeyAlias front
  StrictHostKeyChecking accept-new
  Ciphers aes256-ctr
  PreferredAuthentications gssapi-with-mic,password,keyboard-interactive,publickey
  KbdInteractiveAuthentication no
Match host nowhere
  Port 2222
Match host 198.51.100.*
  Port=2222
  User deploy
`;

test.for(['\n', '\r\n'])('resolves an alias through Include and Match, with lines ending in %j', async (lineEnding) => {
  const home = createHome({
    config: `Include conf.d/*${lineEnding}`,
    'conf.d/web': WEB_CONFIG.replaceAll('\n', lineEnding),
  });
  const settings = await resolveSettings(home, 'web');
  expect(settings).toMatchObject({
    hostName: { value: '198.51.100.4', origin: { kind: 'file', path: '~/.ssh/conf.d/web', line: 5 } },
    port: { value: 2222, origin: { kind: 'file', path: '~/.ssh/conf.d/web', line: 18 } },
    user: { value: 'deploy', origin: { kind: 'file', path: '~/.ssh/conf.d/web', line: 19 } },
    configuredIdentities: [`${home}/.ssh/deploy@198.51.100.4`],
    certificateFiles: [`${home}/cert`],
    identitiesOnly: true,
    agentSocket: `${home}/agent.sock`,
    hostKeyAlias: 'front',
    strictHostKeyChecking: 'accept-new',
    algorithms: { cipher: ['aes256-ctr'] },
    methods: ['password', 'publickey'],
  });
  expect(settings.knownHostsFiles[0]).toBe(`${home}/.ssh/known_hosts`);
  const resolvedConfig = await runLabCommand('ssh', ['-G', ...settings.sshArguments!]);
  expect(resolvedConfig).toContain('hostname 198.51.100.4\nport 2222\n');
  expect(resolvedConfig).toContain(`identityfile ${home}/.ssh/deploy@198.51.100.4\n`);
});

test('uses the local user name only if ssh_config sets it, and ignores the passwd home directory', async () => {
  const { username, homedir } = userInfo();
  const home = createHome({ config: 'Host web\n  Include user\n', user: `User ${username}\n` });
  expect((await resolveSettings(home, 'web')).user).toEqual({
    value: username,
    origin: { kind: 'file', path: '~/.ssh/user', line: 1 },
  });
  const otherSettings = await resolveSettings(home, 'Other');
  expect(otherSettings).toMatchObject({ user: null, configuredIdentities: [], hostName: { value: 'Other' } });
  expect(await runLabCommand('ssh', ['-G', ...otherSettings.sshArguments!])).not.toMatch(
    new RegExp(`(~|${homedir})/.ssh`),
  );
});

test('expands the tokens of ProxyCommand and ProxyJump, and lets -J override them', async () => {
  const home = createHome({
    config: `Host i-*
  ProxyCommand sh -c "aws ssm start-session --target %h --parameters 'portNumber=%p' --reason %r%%"
Host inner
  ProxyJump %r@gate,10.0.0.1:2200`,
  });
  expect((await resolveSettings(home, 'i-0abc', { user: 'ubuntu' })).proxyCommand).toBe(
    `sh -c "aws ssm start-session --target i-0abc --parameters 'portNumber=22' --reason ubuntu%"`,
  );
  await expect(resolveSettings(home, 'i-0abc', { user: 'a b' })).rejects.toThrow(
    'Cannot safely substitute "a b" for %r',
  );
  expect((await resolveSettings(home, 'inner', { user: 'me' })).jumps).toEqual(['me@gate', '10.0.0.1:2200']);
  expect(await resolveSettings(home, 'i-0abc', { jump: 'gate' })).toMatchObject({
    jumps: ['gate'],
    proxyCommand: undefined,
  });
  expect((await resolveSettings(home, 'inner', { jump: 'none' })).jumps).toEqual([]);
});

test('skips ssh_config for a Name tag that is not a valid host name', async () => {
  const settings = await resolveSettings(createHome({ config: 'User deploy\n' }), 'web (old)');
  expect([settings.user, settings.sshArguments]).toEqual([null, undefined]);
});

test.for([
  {
    name: 'an unknown option',
    config: 'Host web\n  Usr me\n',
    expectedError: /config: line 2: Bad configuration option: usr/,
  },
  { name: 'a byte order mark', config: '\uFEFFHost web\n', expectedError: /line 1.*starts with a byte order mark/ },
  { name: 'UTF-16', config: Buffer.from('\uFEFFHost web\r\n', 'utf16le'), expectedError: /line 1.*is UTF-16/ },
])("rejects $name with ssh's error message", async ({ config, expectedError }) => {
  await expect(resolveSettings(createHome({ config }), 'web')).rejects.toThrow(expectedError);
});

test('times out on a Match exec that hangs', async () => {
  const home = createHome({ config: 'Match exec "sleep 30"\n' });
  await expect(resolveSettings(home, 'web', { timeoutMs: 20_000 })).rejects.toThrow('waiting for a Match exec');
});

test('lets ssh find the file and check its permissions in the passwd home directory', async ({ onTestFinished }) => {
  const { homedir } = userInfo();
  // The mount is private to the lab. It is an overlay because the home directory may contain the lab's tools.
  const upperDirectory = createHome({ config: 'User deploy\n' });
  await runLabCommand('mount', [
    '-t',
    'overlay',
    '-o',
    `lowerdir=${homedir},upperdir=${upperDirectory},workdir=${createScratchDirectory()}`,
    'home',
    homedir,
  ]);
  onTestFinished(() => runLabCommand('umount', ['--lazy', homedir]).then(() => {}));
  expect(await resolveSettings(homedir, 'web')).toMatchObject({
    user: { origin: { kind: 'file', path: '~/.ssh/config', line: 1 } },
    sshArguments: ['--', 'web'],
  });
  await runLabCommand('chmod', ['666', join(homedir, '.ssh/config')]);
  await expect(resolveSettings(homedir, 'web')).rejects.toThrow(/Bad owner or permissions on .*config.*chmod 600/);
});
