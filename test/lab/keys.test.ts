import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { chmodSync, existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, onTestFinished, test } from 'vitest';
import type { ConnectionAttempt } from '../../src/model/probe.ts';
import { computePublicKeyFingerprint } from '../../src/parsers/ssh-keys/fingerprint.ts';
import { type LoginOptions, logIn } from '../../src/sources/ssh/auth/login.ts';
import type { ClientSettings } from '../../src/sources/ssh/client.ts';
import { loadSsh2, openSshSession } from '../../src/sources/ssh/handshake/session.ts';
import { loadKeys } from '../../src/sources/ssh/keys/index.ts';
import { probeHost } from '../../src/sources/ssh/probe.ts';
import { StagedAttempt } from '../../src/sources/ssh/staged-attempt.ts';
import { needsSystemSsh } from '../../src/sources/ssh/system-ssh/fallback.ts';
import { probeWithSystemSsh } from '../../src/sources/ssh/system-ssh/index.ts';
import { createDirectTransport } from '../../src/sources/ssh/transport/direct.ts';
import type { Question } from '../../src/util/prompt.ts';
import { createScratchDirectory } from '../support/cli.ts';
import { loadTestKeys } from '../support/ssh-client.ts';
import { type HostOptions, startHost } from './support/host.ts';
import { createKey, type LabKey, runLabCommand, runOpenSsh, tryLabCommand } from './support/lab.ts';

let hostCount = 0;
const getFingerprint = (key: LabKey) => computePublicKeyFingerprint(key.publicKey);
const createAttempt = () => new StagedAttempt({ startedAt: Date.now(), deadline: Date.now() + 20_000, onChange() {} });
const getOutcomeKind = ({ outcome }: ConnectionAttempt) => (typeof outcome === 'string' ? outcome : outcome.kind);

async function startServer(options: HostOptions, overrides: Partial<ClientSettings> = {}) {
  const address = `198.51.100.${++hostCount + 100}`;
  const host = await startHost({ address, ...options });
  onTestFinished(() => host.close());
  const settings = {
    name: 'openssh',
    alias: address,
    hostName: { value: address },
    port: { value: 22 },
    identities: [],
    configuredIdentities: [],
    certificateFiles: [],
    identitiesOnly: false,
    methods: ['publickey', 'keyboard-interactive', 'password'],
    knownHostsFiles: [],
    strictHostKeyChecking: 'ask',
    jumps: [],
    ...overrides,
  } as ClientSettings;
  return { host, address, settings };
}

async function tryLogin(settings: ClientSettings, options: Partial<LoginOptions> = {}) {
  const keys = await loadKeys({ settings, env: {}, ask: options.ask });
  const attempt = createAttempt();
  try {
    const session = await openSshSession(attempt, await createDirectTransport(settings.alias, 22)(attempt), loadSsh2());
    await logIn(attempt, session, { user: 'dev', keys, settings, ...options });
    attempt.end('succeeded');
  } catch (error) {
    if (!attempt.signal.aborted) throw error;
  }
  return attempt.record;
}

async function startAgent(keys: LabKey[]) {
  const SSH_AUTH_SOCK = join(createScratchDirectory(), 'agent');
  const agent = spawn('ssh-agent', ['-D', '-a', SSH_AUTH_SOCK]);
  onTestFinished(() => void agent.kill());
  await once(agent.stdout, 'data');
  await runLabCommand(
    'ssh-add',
    keys.map(({ path }) => path),
    { env: { SSH_AUTH_SOCK } },
  );
  return SSH_AUTH_SOCK;
}

function createPromptStub(...responses: string[]) {
  const prompts: string[] = [];
  return { prompts, ask: async ({ text }: Question) => responses[prompts.push(text) - 1] ?? '' };
}

const FORMATS = {
  OpenSSH: [],
  'PKCS#1': ['-t', 'rsa', '-b', '2048', '-m', 'PEM'],
  'PKCS#8': ['-t', 'ecdsa', '-m', 'PKCS8'],
  SEC1: ['-t', 'ecdsa', '-m', 'PEM'],
};
const FILE_VARIANTS: Record<string, (text: string) => string | Buffer> = {
  unmodified: (text) => text,
  crlf: (text) => text.replaceAll('\n', '\r\n'),
  bom: (text) => `\ufeff${text}`,
  'utf-16': (text) => Buffer.from(`\ufeff${text}`, 'utf16le'),
  trimmed: (text) => text.trim(),
  'one line': (text) => text.replaceAll('\n', ' '),
  escaped: (text) => text.replaceAll('\n', '\\n'),
  indented: (text) => text.replace(/^(?=.)/gm, '  '),
  'indented body': (text) => text.replace(/^(?=[^-\n])/gm, '  '),
  'trailing spaces': (text) => text.replaceAll('\n', ' \n'),
  'text before': (text) => `note\n${text}`,
  'text after': (text) => `${text}note\n`,
  'empty lines': (text) => text.replaceAll('\n', '\n\n'),
  'no last line': (text) => text.slice(0, text.indexOf('-----END')),
  'group-readable': (text) => text,
};

describe('key files', () => {
  test.for(Object.entries(FORMATS))(
    'reports a problem in the %s format exactly when ssh-keygen rejects it',
    async ([, options]) => {
      const text = readFileSync((await createKey(...options)).path, 'utf8');
      for (const [variant, transform] of Object.entries(FILE_VARIANTS)) {
        const path = join(createScratchDirectory(), 'key');
        writeFileSync(path, transform(text));
        chmodSync(path, variant === 'group-readable' ? 0o640 : 0o600);
        const { status } = await tryLabCommand('ssh-keygen', ['-y', '-P', '', '-f', path]);
        const { keys } = await loadTestKeys({ identities: [path] });
        expect.soft(Boolean(keys[0]?.problem), variant).toBe(status !== 0);
      }
    },
  );

  test('is denied like ssh when the .pub file belongs to another key', async () => {
    const [key, otherKey] = await Promise.all([createKey(), createKey()]);
    const { address, settings } = await startServer({ users: { dev: [key] } }, { identities: [key.path] });
    writeFileSync(`${key.path}.pub`, otherKey.publicKey);
    expect((await runOpenSsh(`dev@${address}`, key)).status).toBe(255);
    expect(getOutcomeKind(await tryLogin(settings))).toBe('denied');
  });

  test.for(Object.entries(FORMATS))(
    'prompts for the passphrase of a key (%s) only after the server accepts the key',
    async ([, options]) => {
      const [wrongKey, key] = await Promise.all([
        createKey('-N', 'other one', '-a', '1'),
        createKey(...options, '-N', 'open sesame', '-a', '1'),
      ]);
      const { settings } = await startServer({ users: { dev: [key] } }, { identities: [wrongKey.path, key.path] });
      const { ask, prompts } = createPromptStub('typo', 'open sesame');
      expect(getOutcomeKind(await tryLogin(settings, { ask }))).toBe('succeeded');
      expect(prompts).toEqual(Array(2).fill(`Passphrase for ${key.path}:`));
      expect(await tryLogin(settings)).toMatchObject({
        outcome: 'abandoned',
        login: { acceptedKey: getFingerprint(key), signingError: { kind: 'encrypted' } },
      });
    },
  );
});

describe('the agent', () => {
  test('computes the same key order as the real ssh', async () => {
    const [firstAgentKey, lastAgentKey, configuredAgentKey, fileOnlyKey] = await Promise.all([
      createKey(),
      createKey(),
      createKey(),
      createKey(),
    ]);
    const SSH_AUTH_SOCK = await startAgent([firstAgentKey, configuredAgentKey, lastAgentKey]);
    const identities = [fileOnlyKey.path, `${configuredAgentKey.path}.pub`];
    const { address, settings } = await startServer({}, { identities, agentSocket: SSH_AUTH_SOCK });
    for (const identitiesOnly of [false, true]) {
      const options = [
        'BatchMode=yes',
        'StrictHostKeyChecking=no',
        'UserKnownHostsFile=/dev/null',
        `IdentitiesOnly=${identitiesOnly}`,
      ];
      const args = [
        '-v',
        '-F',
        'none',
        ...options.map((option) => `-o${option}`),
        ...identities.flatMap((path) => ['-i', path]),
        address,
      ];
      const { stderr } = await tryLabCommand('ssh', args, { env: { SSH_AUTH_SOCK } });
      const offered = [...stderr.matchAll(/Offering public key: .* (SHA256:\S+)/g)].map((match) => match[1]);
      expect(offered).toHaveLength(identitiesOnly ? 2 : 4);
      expect((await loadKeys({ settings: { ...settings, identitiesOnly }, env: {} })).clientOrder).toEqual(offered);
    }
    const terraform = await loadKeys({ settings: { ...settings, name: 'terraform' }, env: {} });
    expect(terraform.listKeysToOffer(getFingerprint(firstAgentKey) as string).map((key) => key.fingerprint)).toEqual([
      getFingerprint(fileOnlyKey),
    ]);
  });

  test('records a MaxAuthTries disconnect, and does not repeat the attempt', async () => {
    const keys = await Promise.all(Array.from({ length: 7 }, () => createKey()));
    const lastFingerprint = getFingerprint(keys[6]!) as string;
    const { settings } = await startServer({ users: { dev: [keys[6]!] } }, { agentSocket: await startAgent(keys) });
    expect((await tryLogin(settings, { preferredKey: lastFingerprint })).login).toMatchObject({
      acceptedMethod: 'publickey',
      offeredKeys: [lastFingerprint],
      clientOrder: keys.map(getFingerprint),
    });
    expect((await tryLogin(settings)).login).toMatchObject({ maxAuthTries: 6, untriedKeys: [lastFingerprint] });
    expect((await tryLogin(settings)).login).toMatchObject({ skippedToAvoidLockout: true, offeredKeys: [] });
  });
});

describe('passwords', () => {
  const setup = 'usermod -p "$(openssl passwd -6 \'right one\')" dev';
  const verifyHost = async () => true;

  test.for(['PasswordAuthentication', 'KbdInteractiveAuthentication'])(
    'sends a password by %s only to a verified host',
    async (method) => {
      const { host, settings } = await startServer({ users: { dev: [] }, setup, sshdConfig: [`${method} yes`] });
      const { ask, prompts } = createPromptStub('right one');
      expect((await tryLogin(settings, { ask, verifyHost: async () => false })).login?.password).toBe('unvouched');
      expect(prompts).toEqual([]);
      expect(await host.readSshdLog()).not.toMatch(/password|keyboard/);
      expect(await tryLogin(settings, { ask, verifyHost })).toMatchObject({
        outcome: 'succeeded',
        login: { password: 'accepted' },
      });
    },
  );

  test('sends a wrong password only once, even if two methods accept passwords', async () => {
    const sshdConfig = ['PasswordAuthentication yes', 'KbdInteractiveAuthentication yes'];
    const { host, settings } = await startServer({ users: { dev: [] }, setup, sshdConfig });
    expect((await tryLogin(settings, { password: 'wrong', verifyHost })).login?.password).toBe('denied');
    expect((await tryLogin(settings, { password: 'wrong', verifyHost })).login?.password).toBe('already-denied');
    expect((await host.readSshdLog()).match(/Failed (password|keyboard)/g)).toHaveLength(1);
  });

  test('records a password change request without answering it', async () => {
    const options = { setup: `${setup}; chage -d 0 dev`, sshdConfig: ['KbdInteractiveAuthentication yes'] };
    const { settings } = await startServer({ users: { dev: [] }, ...options });
    const { login } = await tryLogin(settings, { password: 'right one', verifyHost });
    expect(login).toMatchObject({ password: 'accepted', passwordChange: expect.stringMatching(/password/i) });
  });

  test('logs in when the server requires both a key and a password', async () => {
    const key = await createKey();
    const sshdConfig = ['PasswordAuthentication yes', 'AuthenticationMethods publickey,password'];
    const { settings } = await startServer({ users: { dev: [key] }, setup, sshdConfig }, { identities: [key.path] });
    expect((await tryLogin(settings)).login).toMatchObject({ partial: true, password: 'none' });
    expect(getOutcomeKind(await tryLogin(settings, { password: 'right one', verifyHost }))).toBe('succeeded');
  });
});

describe("the system's ssh", () => {
  test('tries a certificate first, after which ssh2 prompts for the password', async () => {
    const [authority, key] = await Promise.all([createKey(), createKey()]);
    await runLabCommand('ssh-keygen', ['-q', '-s', authority.path, '-I', 'lab', '-n', 'dev', `${key.path}.pub`]);
    const options = { setup: "echo 'dev:typed' | chpasswd -c SHA512", sshdConfig: ['PasswordAuthentication yes'] };
    const { host, address, settings } = await startServer(
      { users: { dev: [] }, ...options },
      { identities: [key.path] },
    );
    settings.sshArguments = ['-F', 'none', '-i', key.path, '--', address];
    const { attempts } = await probeHost({
      ...{ host: address, port: 22, settings, pinnedKey: host.hostKey, env: { PATH: process.env.PATH } },
      ask: async () => 'typed',
      login: Promise.resolve({ user: 'dev' }),
      keyRing: loadKeys({ settings, env: {} }),
      deadline: Date.now() + 40_000,
      blocked: new Promise(() => {}),
      onProgress() {},
    });
    expect(attempts.map((attempt) => [getOutcomeKind(attempt), attempt.bySystemSsh])).toEqual([
      ['abandoned', undefined],
      ['denied', true],
      ['succeeded', undefined],
    ]);
  });

  test.for([
    ['dev', 'succeeded'],
    ['other', 'denied'],
  ])('tries a certificate for %s without the side effects of ssh_config', async ([principal, expected]) => {
    const [authority, key] = await Promise.all([createKey(), createKey()]);
    await runLabCommand('ssh-keygen', ['-q', '-s', authority.path, '-I', 'lab', '-n', principal!, `${key.path}.pub`]);
    const { address, settings } = await startServer(
      {
        users: { dev: [] },
        setup: `echo '${authority.publicKey}' >/etc/ssh/ca`,
        sshdConfig: ['TrustedUserCAKeys /etc/ssh/ca'],
      },
      { identities: [key.path] },
    );
    const [config, markerPath] = ['config', 'trace'].map((name) => join(createScratchDirectory(), name)) as [
      string,
      string,
    ];
    const lines = [
      'PermitLocalCommand yes',
      `LocalCommand touch ${markerPath}`,
      `UserKnownHostsFile ${markerPath}`,
      'StrictHostKeyChecking no',
    ];
    writeFileSync(config, [...lines, 'ControlMaster yes', 'ControlPersist 5', `ControlPath ${markerPath}`].join('\n'));
    settings.sshArguments = ['-F', config, '-i', key.path, '--', address];

    const previousAttempt = await tryLogin(settings);
    expect(needsSystemSsh(previousAttempt, { settings })).toBe(true);
    const attempt = createAttempt();
    await probeWithSystemSsh(attempt, { settings, user: 'dev', env: { PATH: process.env.PATH }, previousAttempt });
    expect(getOutcomeKind(attempt.record)).toBe(expected);
    expect(attempt.record.login?.offeredKeys).toContain(getFingerprint(key));
    expect(existsSync(markerPath)).toBe(false);
  });

  test.for([
    [false, 'succeeded'],
    [true, 'untrusted'],
  ])(
    'checks known_hosts when ssh2 does not support the algorithm (host key changed: %s)',
    async ([hasKeyChanged, expected]) => {
      const key = await createKey();
      const sshdConfig = ['KexAlgorithms sntrup761x25519-sha512@openssh.com'];
      const { host, address, settings } = await startServer({ users: { dev: [key] }, sshdConfig });
      const file = join(createScratchDirectory(), 'known hosts');
      const content = hasKeyChanged ? `${address} ${key.publicKey}\n` : '';
      writeFileSync(file, content);
      Object.assign(settings, { knownHostsFiles: [file], sshArguments: ['-F', 'none', '-i', key.path, '--', address] });
      const attempt = createAttempt();
      await probeWithSystemSsh(attempt, {
        settings,
        user: 'dev',
        env: { PATH: process.env.PATH },
        previousAttempt: createAttempt().record,
      });
      expect(getOutcomeKind(attempt.record)).toBe(expected);
      expect(attempt.record.hostKey?.fingerprint).toBe(computePublicKeyFingerprint(host.hostKey));
      expect(readFileSync(file, 'utf8')).toBe(content);
    },
  );
});
