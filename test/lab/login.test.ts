import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { chmodSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import type { Report } from '../../src/model/report.ts';
import { createScratchDirectory, runSshwhy } from '../support/cli.ts';
import { type LabHost, startHost } from './support/host.ts';
import { createKey, type LabKey, runLabCommand, runOpenSsh } from './support/lab.ts';

const ADDRESS = '198.51.100.77';
const PASSWORD = 'correct horse';
let host: LabHost;
let key: LabKey;

beforeAll(async () => {
  key = await createKey();
  const users = ['root', 'ops', 'writable-home', 'denied', 'two-factor', 'password-only', 'no-methods'];
  host = await startHost({
    address: ADDRESS,
    users: Object.fromEntries(users.map((user) => [user, [key]])),
    setup: `chmod 777 /home/writable-home; echo 'password-only:${PASSWORD}' | chpasswd -c SHA512`,
    sshdConfig: ['DenyUsers denied', 'PermitRootLogin no'],
    sshdMatch: [
      'Match User two-factor',
      'PasswordAuthentication yes',
      'AuthenticationMethods publickey,password',
      'Match User password-only',
      'PasswordAuthentication yes',
      'PubkeyAuthentication no',
      'Match User no-methods',
      'PubkeyAuthentication no',
    ],
  });
});
afterAll(() => host.close());

async function diagnoseLogin(target: string, flags: string[], env: Record<string, string> = {}) {
  const destination = target === 'alias' ? target : `${target}@${ADDRESS}`;
  const noAws = { AWS_ACCESS_KEY_ID: undefined, AWS_SECRET_ACCESS_KEY: undefined };
  const report: Report = (await runSshwhy([destination, '--json', ...flags], { env: { ...noAws, ...env } })).json;
  const findings = report.findings.filter(({ layer }) => layer === 'auth' || layer === 'local');
  return { findings, outcome: [report.verdict, ...findings.map(({ code }) => code)].join(' ') };
}

function copyKey(transform: (text: string) => string | Buffer, mode = 0o600): LabKey {
  const path = join(createScratchDirectory(), 'my key');
  writeFileSync(path, transform(readFileSync(key.path, 'utf8')));
  chmodSync(path, mode);
  return { ...key, path };
}

const canSshLogIn = async (user: string, identity: LabKey, options?: string[]) =>
  (await runOpenSsh(`${user}@${ADDRESS}`, identity, 'true', options)).status === 0;

describe('the server', () => {
  test.each([
    ['ops', 'ok'],
    ['nobody-here', 'fail login-denied'],
    ['writable-home', 'fail login-denied'],
    ['denied', 'fail login-denied'],
    ['root', 'fail key-not-enough'],
    ['two-factor', 'unknown second-factor'],
    ['password-only', 'unknown password-needed'],
    ['no-methods', 'fail no-login-method'],
  ])('%s: %s', async (user, outcome) => {
    const [diagnosis, didSshLogIn] = await Promise.all([diagnoseLogin(user, ['-i', key.path]), canSshLogIn(user, key)]);
    expect(diagnosis.outcome).toBe(outcome);
    expect(didSshLogIn).toBe(outcome === 'ok');
  });

  test.each([
    { password: PASSWORD, isHostVerified: true, expectedOutcome: 'ok' },
    { password: PASSWORD, isHostVerified: false, expectedOutcome: 'unknown password-withheld' },
    { password: 'wrong', isHostVerified: true, expectedOutcome: 'fail password-denied' },
  ])(
    'password $password, host verified $isHostVerified: $expectedOutcome',
    async ({ password, isHostVerified, expectedOutcome }) => {
      const flags = isHostVerified ? ['--host-key', host.hostKey] : [];
      expect((await diagnoseLogin('password-only', flags, { SSHWHY_PASSWORD: password })).outcome).toBe(
        expectedOutcome,
      );
    },
  );
});

describe('a malformed key file', () => {
  test.each<{ name: string; transform: (text: string) => string | Buffer; mode?: number; fixedFileSuffix?: string }>([
    { name: 'world-readable permissions', transform: (text) => text, mode: 0o644 },
    { name: 'CRLF', transform: (text) => text.replaceAll('\n', '\r\n') },
    { name: 'no final newline', transform: (text) => text.trimEnd() },
    { name: 'spaces for newlines', transform: (text) => text.replaceAll('\n', ' ') },
    { name: 'escaped newlines', transform: (text) => text.replaceAll('\n', '\\n') },
    { name: 'a byte order mark', transform: (text) => `\uFEFF${text}` },
    {
      name: 'UTF-16',
      transform: (text) => Buffer.from(`\uFEFF${text}`, 'utf16le'),
      mode: 0o600,
      fixedFileSuffix: '.utf8',
    },
  ])(
    'with $name is the root cause, and the printed command fixes it',
    async ({ transform, mode, fixedFileSuffix = '' }) => {
      const malformedKey = copyKey(transform, mode);
      const [{ findings }, didSshLogIn] = await Promise.all([
        diagnoseLogin('ops', ['-i', malformedKey.path]),
        canSshLogIn('ops', malformedKey),
      ]);
      expect(didSshLogIn).toBe(false);
      expect(findings[0]).toMatchObject({ code: 'key-unusable', layer: 'local', severity: 'error' });
      await runLabCommand('sh', ['-ec', findings[0]!.fix!.commands.join('\n')]);
      expect(await canSshLogIn('ops', { ...malformedKey, path: malformedKey.path + fixedFileSuffix })).toBe(true);
    },
  );

  test.each<{ name: string; transform: (text: string) => string; formatPublicKey?: (line: string) => string }>([
    { name: 'spaces around the lines of its body', transform: (text) => text.replace(/^\w.*/gm, ' $& ') },
    { name: 'a space after its first line', transform: (text) => text.replace('\n', ' \n') },
    { name: 'a no-break space', transform: (text) => text.replace('\n-----END', '\u00a0$&') },
    { name: 'a blank line before it', transform: (text) => `\n${text}` },
    { name: 'text after it', transform: (text) => `${text}\nnotes\n` },
    { name: "another key's .pub in CRLF", transform: (text) => text, formatPublicKey: (line) => ` ${line}\r\n` },
    {
      name: "another key's .pub with a byte order mark",
      transform: (text) => text,
      formatPublicKey: (line) => `\ufeff${line}\n`,
    },
  ])('with $name gives the same result as ssh', async ({ transform, formatPublicKey }) => {
    const copy = copyKey(transform);
    if (formatPublicKey) writeFileSync(`${copy.path}.pub`, formatPublicKey((await createKey()).publicKey));
    const [{ outcome }, didSshLogIn] = await Promise.all([
      diagnoseLogin('ops', ['-i', copy.path]),
      canSshLogIn('ops', copy),
    ]);
    expect(outcome).toMatch(didSshLogIn ? /^ok/ : /^fail key-unusable/);
  });

  test('that is a certificate with a byte order mark is reported, with a working fix', async () => {
    const [authority, certifiedKey] = await Promise.all([createKey(), createKey()]);
    await runLabCommand('ssh-keygen', [
      '-q',
      '-s',
      authority.path,
      '-I',
      'lab',
      '-n',
      'ops',
      `${certifiedKey.path}.pub`,
    ]);
    await host.exec(`echo 'cert-authority ${authority.publicKey}' >>/home/ops/.ssh/authorized_keys`);
    const path = `${certifiedKey.path}-cert.pub`;
    writeFileSync(path, `\ufeff${readFileSync(path, 'utf8')}`);
    const { findings } = await diagnoseLogin('ops', ['-i', certifiedKey.path]);
    expect([findings[0]!.message, await canSshLogIn('ops', certifiedKey)]).toEqual([
      expect.stringMatching(/-cert.pub.*order mark/),
      false,
    ]);
    await runLabCommand('sh', ['-ec', findings[0]!.fix!.commands.join('\n')]);
    expect(await canSshLogIn('ops', certifiedKey)).toBe(true);
  });

  test('that contains the public key is unusable', async () => {
    expect((await diagnoseLogin('ops', ['-i', copyKey(() => key.publicKey).path])).outcome).toBe('fail key-unusable');
  });
});

test("fails when the agent's keys exhaust MaxAuthTries", async ({ onTestFinished }) => {
  const env = { SSH_AUTH_SOCK: join(createScratchDirectory(), 'agent') };
  const agent = spawn('ssh-agent', ['-D', '-a', env.SSH_AUTH_SOCK]);
  onTestFinished(() => void agent.kill());
  await once(agent.stdout, 'data');
  const wrongKeys = await Promise.all(Array.from({ length: 6 }, () => createKey()));
  await runLabCommand(
    'ssh-add',
    wrongKeys.map(({ path }) => path),
    { env },
  );
  expect(await canSshLogIn('ops', key, ['-oIdentitiesOnly=no', `-oIdentityAgent=${env.SSH_AUTH_SOCK}`])).toBe(false);
  expect((await diagnoseLogin('ops', ['-i', key.path], env)).outcome).toMatch(/^fail (keys-cut-off|too-many-keys)$/);
});

describe('differences between ssh and Terraform', () => {
  test('only ssh loads the certificate next to a key', async () => {
    const [authority, certifiedKey] = await Promise.all([createKey(), createKey()]);
    await runLabCommand('ssh-keygen', [
      '-q',
      '-s',
      authority.path,
      '-I',
      'lab',
      '-n',
      'ops',
      `${certifiedKey.path}.pub`,
    ]);
    await host.exec(`echo 'cert-authority ${authority.publicKey}' >>/home/ops/.ssh/authorized_keys`);
    expect((await diagnoseLogin('ops', ['-i', certifiedKey.path])).outcome).toBe('ok only-one-client');
  });

  test('an encrypted key is unknown for ssh, and fails for Terraform', async () => {
    const encryptedKey = copyKey((text) => text);
    await runLabCommand('ssh-keygen', ['-p', '-N', 'secret phrase', '-f', encryptedKey.path]);
    expect((await diagnoseLogin('ops', ['-i', encryptedKey.path])).outcome).toBe('unknown key-cannot-sign');
    const { outcome } = await diagnoseLogin('ops', ['-i', encryptedKey.path, '--client', 'terraform']);
    expect(outcome).toBe('fail key-unusable only-one-client');
  });

  test('only ssh checks the permissions of a key file', async () => {
    const flags = ['-i', copyKey((text) => text, 0o644).path, '--client', 'terraform'];
    expect((await diagnoseLogin('ops', flags)).outcome).toBe('ok only-one-client');
  });

  test('only ssh reads ssh_config', async () => {
    const config = join(createScratchDirectory(), 'config');
    writeFileSync(config, `Host alias\n HostName ${ADDRESS}\n User ops\n IdentityFile ${key.path}\n`);
    const { outcome, findings } = await diagnoseLogin('alias', ['-F', config]);
    expect(outcome).toBe('ok only-one-client');
    expect(findings[0]!.fix!.terraform).toMatch(/host += "198.51.100.77"\s+user += "ops"\s+private_key = file\(/);
  });
});
