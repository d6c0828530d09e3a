import { execFileSync } from 'node:child_process';
import { createHash, generateKeyPairSync } from 'node:crypto';
import { once } from 'node:events';
import { writeFile } from 'node:fs/promises';
import { createServer, type Socket } from 'node:net';
import ssh2 from 'ssh2';
import { describe, expect, it, onTestFinished } from 'vitest';
import { generateDemoKey } from '../../../src/cli/demo/keys.ts';
import { isMissing } from '../../../src/model/fact.ts';
import { computeBlobFingerprint, computePublicKeyFingerprint } from '../../../src/parsers/ssh-keys/fingerprint.ts';
import { encodeWireStrings } from '../../../src/parsers/ssh-keys/wire.ts';
import { getDefaultAgentSocket } from '../../../src/sources/ssh/config/home.ts';
import { findPrivateKeyProblem } from '../../../src/sources/ssh/keys/problems.ts';
import { InputError } from '../../../src/util/input-error.ts';
import { buildLoopbackSettings, createSshHome, loadTestKeys } from '../../support/ssh-client.ts';

const rsa = generateKeyPairSync('rsa', { modulusLength: 2048 });
const ec = generateKeyPairSync('ec', { namedCurve: 'P-384' });
const pkcs1 = rsa.privateKey.export({ type: 'pkcs1', format: 'pem' }).toString();
const sec1 = ec.privateKey.export({ type: 'sec1', format: 'pem' }).toString();
const openSsh = generateDemoKey();
const CERTIFICATE_TYPE = 'ssh-ed25519-cert-v01@openssh.com';
const certificate = `${CERTIFICATE_TYPE} ${Buffer.concat([encodeWireStrings(CERTIFICATE_TYPE), Buffer.alloc(50, 9)]).toString('base64')}`;
const parseKey = (text: string) => ssh2.utils.parseKey(text) as ssh2.ParsedKey;
const computeFingerprint = (text: string) => computeBlobFingerprint(parseKey(text).getPublicSSH());

async function loadKeyFile(content: string | Buffer, otherFiles = {}) {
  const { resolvePath } = createSshHome({ key: content, ...otherFiles });
  return (await loadTestKeys({ identities: [resolvePath('key')], env: createSshHome({}).env })).keys[0];
}

async function startAgent(path: string, serve: (socket: Socket) => void) {
  const server = createServer(serve).listen(path);
  onTestFinished(() => void server.close());
  await once(server, 'listening');
  return path;
}

describe('key files', () => {
  it.each([
    { format: 'OpenSSH', text: openSsh.privateKey, reference: openSsh.privateKey },
    { format: 'PKCS#1', text: pkcs1, reference: pkcs1 },
    {
      format: 'PKCS#8 RSA',
      text: rsa.privateKey.export({ type: 'pkcs8', format: 'pem' }).toString(),
      reference: pkcs1,
    },
    { format: 'SEC1', text: sec1, reference: sec1 },
    {
      format: 'PKCS#8 ECDSA',
      text: ec.privateKey.export({ type: 'pkcs8', format: 'pem' }).toString(),
      reference: sec1,
    },
  ])('fingerprints a $format key with any line ending or encoding', async ({ text, reference }) => {
    expect((await loadKeyFile(text))?.problem).toBeUndefined();
    const variants = ['\n', '\r\n', ' \n  ', '\\n', ''].map((ending) => text.replaceAll('\n', ending));
    for (const content of [...variants, `\ufeff${text}`, Buffer.from(`\ufeff${text}`, 'utf16le')]) {
      expect((await loadKeyFile(content))?.fingerprint).toBe(computeFingerprint(reference));
    }
  });

  it('computes the fingerprints that AWS uses', async () => {
    const formatHexDigest = (hash: string, der: Buffer) =>
      createHash(hash).update(der).digest('hex').match(/../g)?.join(':');
    expect((await loadKeyFile(pkcs1))?.awsFingerprints).toEqual([
      formatHexDigest('sha1', rsa.privateKey.export({ type: 'pkcs8', format: 'der' })),
      formatHexDigest('md5', rsa.publicKey.export({ type: 'spki', format: 'der' })),
    ]);
    expect((await loadKeyFile(openSsh.privateKey))?.awsFingerprints).toEqual([
      `${computeFingerprint(openSsh.privateKey).slice('SHA256:'.length)}=`,
    ]);
  });

  it('fingerprints an encrypted key when its public key is available', async () => {
    const pair = ssh2.utils.generateKeyPairSync('ecdsa', {
      bits: 256,
      passphrase: 'x',
      cipher: 'aes256-ctr',
      rounds: 1,
    });
    const problem = { kind: 'encrypted' };
    expect(await loadKeyFile(pair.private)).toMatchObject({ problem, fingerprint: computeFingerprint(pair.public) });
    for (const type of ['pkcs1', 'pkcs8'] as const) {
      const pem = rsa.privateKey.export({ type, format: 'pem', cipher: 'aes-128-cbc', passphrase: 'x' });
      const publicKeyFile = { 'key.pub': `ssh-rsa ${parseKey(pkcs1).getPublicSSH().toString('base64')}` };
      expect(await loadKeyFile(pem)).toMatchObject({ problem, fingerprint: { missing: expect.any(String) } });
      expect(await loadKeyFile(pem, publicKeyFile)).toMatchObject({ problem, fingerprint: computeFingerprint(pkcs1) });
    }
  });

  it.each([
    ['empty', ''],
    ['no private key', `ssh-rsa ${parseKey(pkcs1).getPublicSSH().toString('base64').slice(0, 80)}`],
    ['truncated', pkcs1.slice(0, 300)],
    ['truncated', openSsh.privateKey.slice(0, 200)],
  ])('reports a malformed key file: %s', async (cause, content) => {
    expect((await loadKeyFile(content))?.problem).toEqual({
      kind: 'malformed',
      detail: expect.stringContaining(cause),
    });
  });

  it.each([
    { name: 'a public key', content: openSsh.publicKey, openssh: 'public-half', terraform: 'public-half' },
    {
      name: 'a public key with a BOM',
      content: `\ufeff${openSsh.publicKey}`,
      openssh: 'bom',
      terraform: 'public-half',
    },
    {
      name: 'a no-break space',
      content: openSsh.privateKey.replace('\n-----END', '\u00a0$&'),
      openssh: 'malformed',
      terraform: 'malformed',
    },
    { name: 'PuTTY', content: 'PuTTY-User-Key-File-3: ssh-ed25519\n', openssh: 'putty', terraform: 'putty' },
    {
      name: 'spaces for newlines',
      content: pkcs1.replaceAll('\n', ' '),
      openssh: 'lost-newlines',
      terraform: 'lost-newlines',
    },
    {
      name: 'escaped newlines',
      content: openSsh.privateKey.replaceAll('\n', '\\n'),
      openssh: 'literal-newlines',
      terraform: 'literal-newlines',
    },
    { name: 'no final newline', content: openSsh.privateKey.trim(), openssh: 'no-final-newline', terraform: undefined },
    { name: 'no final newline in PEM', content: pkcs1.trim(), openssh: undefined, terraform: undefined },
    { name: 'CRLF', content: openSsh.privateKey.replaceAll('\n', '\r\n'), openssh: 'crlf', terraform: undefined },
    { name: 'CRLF PEM', content: pkcs1.replaceAll('\n', '\r\n'), openssh: undefined, terraform: undefined },
    { name: 'BOM', content: `\ufeff${openSsh.privateKey}`, openssh: 'bom', terraform: 'bom' },
    { name: 'BOM PEM', content: `\ufeff${pkcs1}`, openssh: undefined, terraform: 'bom' },
    { name: 'UTF-16', content: Buffer.from(`\ufeff${pkcs1}`, 'utf16le'), openssh: 'utf-16', terraform: 'utf-16' },
  ])("detects each client's problem with $name", async ({ content, openssh, terraform }) => {
    const identities = [createSshHome({ key: content }).resolvePath('key')];
    const keyRings = (['openssh', 'terraform'] as const).map((name) =>
      loadTestKeys({
        settings: { name, identities, configuredIdentities: [], certificateFiles: [], identitiesOnly: false },
        env: createSshHome({}).env,
      }),
    );
    expect((await Promise.all(keyRings)).map(({ keys }) => keys[0]?.problem?.kind)).toEqual([openssh, terraform]);
  });

  it("accepts CRLF on Windows, as Microsoft's build of OpenSSH does", () => {
    expect(findPrivateKeyProblem('openssh', openSsh.privateKey.replaceAll('\n', '\r\n'), 'win32')).toBeUndefined();
  });

  it('reports a mismatched .pub file only if ssh can read it', async () => {
    const otherKey = generateDemoKey().publicKey;
    expect((await loadKeyFile(openSsh.privateKey, { 'key.pub': `${otherKey}\r\n` }))?.problem?.detail).toContain(
      'a different key',
    );
    expect((await loadKeyFile(openSsh.privateKey, { 'key.pub': `\ufeff${otherKey}` }))?.problem).toBeUndefined();
  });

  it.each([
    [`${certificate}\r\n`, undefined],
    [`\ufeff${certificate}`, 'bom'],
    [Buffer.from(`\ufeff${certificate}`, 'utf16le'), 'utf-16'],
  ])('defers a certificate to the system ssh only if ssh can read it (%#)', async (content, kind) => {
    const { resolvePath } = createSshHome({ key: openSsh.privateKey, 'key-cert.pub': content });
    const keyRing = await loadTestKeys({ identities: [resolvePath('key')], env: createSshHome({}).env });
    expect([keyRing.keys[1]?.problem?.kind, keyRing.prefersUnsupportedIdentity]).toEqual([kind, !kind]);
  });

  it.skipIf(process.platform !== 'linux')(
    'reads a pipe, but rejects a device or a pipe that is never closed',
    async () => {
      const { resolvePath, env } = createSshHome({});
      execFileSync('mkfifo', ['-m', '600', resolvePath('written-pipe'), resolvePath('idle-pipe')]);
      const [keyRing] = await Promise.all([
        loadTestKeys({ identities: [resolvePath('written-pipe')], env }),
        writeFile(resolvePath('written-pipe'), pkcs1),
      ]);
      expect(keyRing.listKeysToOffer()).toHaveLength(1);
      await expect(loadTestKeys({ identities: [resolvePath('idle-pipe')], env, timeoutMs: 10 })).rejects.toThrow(
        'a pipe that did not close',
      );
      await expect(loadTestKeys({ identities: ['/dev/zero'], env })).rejects.toThrow('a device');
    },
  );

  it("lists a connection's certificate as an unsupported identity", async () => {
    const inlineKey = { label: 'private_key', text: openSsh.privateKey, hasCertificate: true };
    expect((await loadTestKeys({ inlineKey, env: createSshHome({}).env })).unsupportedIdentities).toEqual([
      "the connection's certificate",
    ]);
  });

  it('reports an unreachable agent only for Terraform, which fails on it', async () => {
    const { resolvePath, env } = createSshHome({});
    const keyRings = (['openssh', 'terraform'] as const).map((name) =>
      loadTestKeys({ settings: { ...buildLoopbackSettings(22), name, agentSocket: resolvePath('absent') }, env }),
    );
    expect((await Promise.all(keyRings)).map(({ isAgentUnreachable }) => isAgentUnreachable)).toEqual([false, true]);
  });

  it.each(['absent', '', 'huge'])('rejects the unreadable -i file "%s"', async (name) => {
    const { resolvePath } = createSshHome({ huge: Buffer.alloc(100_000) });
    await expect(loadTestKeys({ identities: [resolvePath(name)], env: createSshHome({}).env })).rejects.toThrow(
      InputError,
    );
  });
});

describe('the key ring', () => {
  it.each([
    [5, 5],
    [6, 0],
  ])(
    'offers the preferred key with index %i at index %i, to stay within MaxAuthTries',
    async (keyIndex, expectedIndex) => {
      const generatePem = () => generateKeyPairSync('ed25519').privateKey.export({ type: 'pkcs8', format: 'pem' });
      const names = [...'abcdefg'];
      const { env, resolvePath } = createSshHome(Object.fromEntries(names.map((name) => [name, generatePem()])));
      const keyRing = await loadTestKeys({ identities: names.map((name) => resolvePath(name)), env });
      const preferred = keyRing.keys[keyIndex]?.fingerprint as string;
      expect(keyRing.listKeysToOffer(preferred).findIndex(({ fingerprint }) => fingerprint === preferred)).toBe(
        expectedIndex,
      );
    },
  );

  it('offers a key that plain ssh would not try only when it is preferred', async () => {
    const { env, resolvePath } = createSshHome({ id_rsa: pkcs1, 'copy.pem': pkcs1, 'deploy.pem': sec1, notes: 'text' });
    const keyRing = await loadTestKeys({ identities: [], env });
    const listOfferedFingerprints = (preferred?: string) =>
      keyRing.listKeysToOffer(preferred).map(({ fingerprint }) => fingerprint);
    expect(keyRing.keys.map((key) => [key.label, key.needsIdentityFlag])).toEqual([
      [resolvePath('id_rsa'), undefined],
      [resolvePath('deploy.pem'), true],
    ]);
    expect(listOfferedFingerprints()).toEqual([computeFingerprint(pkcs1)]);
    expect(listOfferedFingerprints(computeFingerprint(sec1))).toEqual([
      computeFingerprint(sec1),
      computeFingerprint(pkcs1),
    ]);
  });

  it('does not offer the default key files when -i is given', async () => {
    const { env } = createSshHome({ id_rsa: pkcs1, 'deploy.pem': sec1 });
    const keyRing = await loadTestKeys({ identities: ['~/.ssh/deploy.pem'], env });
    expect(keyRing.listKeysToOffer().map(({ fingerprint }) => fingerprint)).toEqual([computeFingerprint(sec1)]);
  });

  it('reports an -i file that is a public key, even if its private key is in ~/.ssh', async () => {
    const { env, resolvePath } = createSshHome({ key: openSsh.privateKey, 'key.pub': openSsh.publicKey });
    const { keys } = await loadTestKeys({ identities: [resolvePath('key.pub')], env });
    expect(keys).toMatchObject([{ origin: 'identity', problem: { kind: 'public-half' } }]);
  });

  it('signs with the agent when the key file is a public key', async () => {
    const { resolvePath } = createSshHome({ 'key.pub': openSsh.publicKey });
    const key = parseKey(openSsh.privateKey);
    const SSH_AUTH_SOCK = await startAgent(resolvePath('agent'), (socket) => {
      const agent = new ssh2.AgentProtocol(false);
      agent.on('identities', (request) => agent.getIdentitiesReply(request, [key]));
      agent.on('sign', (request, _key, data) => agent.signReply(request, key.sign(data)));
      socket.pipe(agent).pipe(socket);
    });
    const keyRing = await loadTestKeys({
      identities: [resolvePath('key.pub')],
      env: { ...createSshHome({}).env, SSH_AUTH_SOCK },
    });
    expect(keyRing.keys.map(({ origin, problem }) => [origin, problem])).toEqual([['agent', undefined]]);
    const data = Buffer.from('challenge');
    expect(await keyRing.listKeysToOffer()[0]?.sign(data, undefined, new AbortController().signal)).toEqual(
      key.sign(data),
    );
  });

  it('continues when the agent is absent or unresponsive', async () => {
    const { env, resolvePath } = createSshHome({ id_rsa: pkcs1 });
    for (const SSH_AUTH_SOCK of [
      resolvePath('absent'),
      await startAgent(resolvePath('silent'), (socket) => socket.resume()),
    ]) {
      expect((await loadTestKeys({ identities: [], env: { ...env, SSH_AUTH_SOCK } })).keys).toHaveLength(1);
    }
  });
});

it('fingerprints a public key line, with or without options', () => {
  expect(computePublicKeyFingerprint(`no-pty ${openSsh.publicKey}\r\n`)).toBe(computeFingerprint(openSsh.privateKey));
  expect(isMissing(computePublicKeyFingerprint('ssh-rsa nonsense'))).toBe(true);
});

it.each([
  { platform: 'win32', SSH_AUTH_SOCK: undefined, expected: String.raw`\\.\pipe\openssh-ssh-agent` },
  { platform: 'win32', SSH_AUTH_SOCK: String.raw`\\.\pipe\other`, expected: String.raw`\\.\pipe\other` },
  { platform: 'linux', SSH_AUTH_SOCK: '', expected: undefined },
] as const)(
  'on $platform with SSH_AUTH_SOCK=$SSH_AUTH_SOCK, uses the agent socket $expected',
  ({ platform, SSH_AUTH_SOCK, expected }) => {
    expect(getDefaultAgentSocket({ SSH_AUTH_SOCK }, platform)).toBe(expected);
  },
);

it('finds the keys under USERPROFILE when HOME is empty', async () => {
  const { env } = createSshHome({ id_ed25519: 'not a key' });
  const { keys } = await loadTestKeys({ identities: [], env: { HOME: '', USERPROFILE: env.HOME } });
  expect(keys.map(({ label }) => label)).toEqual([expect.stringContaining('id_ed25519')]);
});
