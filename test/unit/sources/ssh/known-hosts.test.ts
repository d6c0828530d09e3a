import { createHmac, randomBytes } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { computeBlobFingerprint } from '../../../../src/parsers/ssh-keys/fingerprint.ts';
import { encodeWireStrings } from '../../../../src/parsers/ssh-keys/wire.ts';
import type { ClientSettings } from '../../../../src/sources/ssh/client.ts';
import { listUnmatchedAlgorithmKinds, OPENSSH_ALGORITHMS } from '../../../../src/sources/ssh/config/algorithms.ts';
import { verifyHostKey } from '../../../../src/sources/ssh/handshake/host-key/index.ts';
import { lookUpHostKey, readKnownHost } from '../../../../src/sources/ssh/handshake/host-key/known-hosts.ts';
import { parseHostKeyPin } from '../../../../src/sources/ssh/handshake/host-key/pin.ts';
import type { SshSession } from '../../../../src/sources/ssh/handshake/session.ts';
import { StagedAttempt } from '../../../../src/sources/ssh/staged-attempt.ts';
import { createScratchDirectory } from '../../../support/cli.ts';

const blob = encodeWireStrings('ssh-ed25519', Buffer.alloc(32, 1));
const CURRENT_KEY = `ssh-ed25519 ${blob.toString('base64')}`;
const OLD_KEY = `ssh-ed25519 ${encodeWireStrings('ssh-ed25519', Buffer.alloc(32, 2)).toString('base64')}`;
const RSA_KEY = `ssh-rsa ${encodeWireStrings('ssh-rsa', 'e', 'n').toString('base64')}`;
const ML_DSA = 'ssh-mldsa44-ed25519';
const formatKey = (type: string, field: string) => `${type} ${encodeWireStrings(type, field).toString('base64')}`;
const salt = randomBytes(20);
const hashHostName = (name: string) =>
  `|1|${salt.toString('base64')}|${createHmac('sha1', salt).update(name).digest('base64')}`;

function buildSettings(texts: (string | Buffer)[], overrides: Partial<ClientSettings> = {}) {
  const files = texts.map((text) => {
    const file = join(createScratchDirectory(), 'known_hosts');
    writeFileSync(file, text);
    return file;
  });
  const hostName = { value: 'Web.example', origin: { kind: 'default' } };
  const knownHostsFiles = ['/absent', createScratchDirectory(), ...files];
  return {
    name: 'openssh',
    hostName,
    port: { value: 22, origin: { kind: 'default' } },
    knownHostsFiles,
    ...overrides,
  } as ClientSettings;
}

const PORT_2222 = { port: { value: 2222, origin: { kind: 'default' } } } as const;

test.each<{
  name: string;
  fileContents: string[];
  expectedStatus: string;
  overrides?: Partial<ClientSettings>;
  extraAlgorithms?: string[];
}>([
  { name: 'a plain line', fileContents: [`a,WEB.example ${CURRENT_KEY} comment`], expectedStatus: 'match' },
  {
    name: 'CRLF and indents',
    fileContents: [`# note\r\n\r\n \tweb.example\t${CURRENT_KEY}\r\n`],
    expectedStatus: 'match',
  },
  { name: 'a hashed name', fileContents: [`${hashHostName('web.example')} ${OLD_KEY}`], expectedStatus: 'changed' },
  {
    name: 'another hashed name',
    fileContents: [`${hashHostName('db.example')} ${CURRENT_KEY}`],
    expectedStatus: 'unknown',
  },
  { name: 'a pattern', fileContents: [`w?b.* ${CURRENT_KEY}`], expectedStatus: 'match' },
  { name: 'a dot, which is not a wildcard', fileContents: [`we..exampl? ${CURRENT_KEY}`], expectedStatus: 'unknown' },
  { name: 'a negation', fileContents: [`*.example,!web.* ${OLD_KEY}`], expectedStatus: 'unknown' },
  { name: 'a comment', fileContents: [`#web.example ${OLD_KEY}`], expectedStatus: 'unknown' },
  { name: 'a truncated key', fileContents: [`web.example ${OLD_KEY.slice(0, -8)}`], expectedStatus: 'unparsed' },
  {
    name: 'a no-break space after the key',
    fileContents: [`web.example ${CURRENT_KEY}\u00a0`],
    expectedStatus: 'unparsed',
  },
  {
    name: 'a key type that ssh does not offer',
    fileContents: [`web.example ${formatKey('ssh-future', 'key')}`],
    expectedStatus: 'unparsed',
  },
  {
    name: 'an unparsed line and a match',
    fileContents: [`web.example x\nweb.example ${CURRENT_KEY}`],
    expectedStatus: 'match',
  },
  {
    name: 'an unparsed revocation and a match',
    fileContents: [`@revoked * x y\nweb.example ${CURRENT_KEY}`],
    expectedStatus: 'unparsed',
  },
  { name: "another host's unparsed line", fileContents: ['db.example x y'], expectedStatus: 'unknown' },
  {
    name: 'an ML-DSA key that the host no longer offers',
    fileContents: [`web.example ${formatKey(ML_DSA, 'key')}`],
    expectedStatus: 'changed',
  },
  {
    name: 'an authority and an ML-DSA certificate',
    fileContents: [`@cert-authority * ${RSA_KEY}`],
    expectedStatus: 'authority',
    extraAlgorithms: [`${ML_DSA}-cert`],
  },
  { name: 'a port', fileContents: [`[web.example]:2222 ${OLD_KEY}`], expectedStatus: 'changed', overrides: PORT_2222 },
  {
    name: "another port's key",
    fileContents: [`web.example ${OLD_KEY}`],
    expectedStatus: 'unknown',
    overrides: PORT_2222,
  },
  {
    name: 'the same key without the port',
    fileContents: [`web.example ${CURRENT_KEY}`],
    expectedStatus: 'match',
    overrides: PORT_2222,
  },
  {
    name: 'an alias, which has no port',
    fileContents: [`web.example ${OLD_KEY}\nalias ${CURRENT_KEY}`],
    expectedStatus: 'match',
    overrides: { ...PORT_2222, hostKeyAlias: 'alias' },
  },
  {
    name: 'a later file',
    fileContents: [`web.example ${OLD_KEY}`, `web.example ${CURRENT_KEY}`],
    expectedStatus: 'match',
  },
  {
    name: 'a revoked key',
    fileContents: [`web.example ${CURRENT_KEY}`, `@revoked * ${CURRENT_KEY}`],
    expectedStatus: 'revoked',
  },
  { name: 'another revoked key', fileContents: [`@revoked * ${OLD_KEY}`], expectedStatus: 'unknown' },
  {
    name: 'an authority',
    fileContents: [`@cert-authority * ${RSA_KEY}\nweb.example ${OLD_KEY}`],
    expectedStatus: 'authority',
    extraAlgorithms: ['ssh-ed25519-cert-v01@openssh.com'],
  },
  {
    name: 'an authority, and no certificate',
    fileContents: [`@cert-authority * ${RSA_KEY}\nweb.example ${OLD_KEY}`],
    expectedStatus: 'changed',
  },
  {
    name: 'another key type that the host offers',
    fileContents: [`web.example ${RSA_KEY}`],
    expectedStatus: 'other-type',
    extraAlgorithms: ['rsa-sha2-512'],
  },
  {
    name: 'another key type that the host no longer offers',
    fileContents: [`web.example ${RSA_KEY}`],
    expectedStatus: 'changed',
  },
])(
  'returns $expectedStatus for known_hosts with $name',
  async ({ fileContents, expectedStatus, overrides = {}, extraAlgorithms = [] }) => {
    const knownHost = readKnownHost(buildSettings(fileContents, overrides));
    expect(lookUpHostKey(knownHost, blob, ['ssh-ed25519', ...extraAlgorithms]).status).toBe(expectedStatus);
  },
);

test.each<{
  name: string;
  knownKey?: string;
  pinnedKey?: string;
  consoleKeys?: string[];
  response?: string;
  isVerified: boolean;
  expectedCalls: string[];
}>([
  { name: 'known_hosts', knownKey: CURRENT_KEY, isVerified: true, expectedCalls: [] },
  { name: 'a pinned key', pinnedKey: computeBlobFingerprint(blob), isVerified: true, expectedCalls: [] },
  { name: 'the console output', consoleKeys: [RSA_KEY, CURRENT_KEY], isVerified: true, expectedCalls: ['console'] },
  { name: 'a confirmed prompt', response: 'yes', isVerified: true, expectedCalls: ['console', 'ask'] },
  { name: 'an empty response', response: '', isVerified: false, expectedCalls: ['console', 'ask'] },
  {
    name: 'a different key in the console output',
    consoleKeys: [OLD_KEY],
    response: 'yes',
    isVerified: false,
    expectedCalls: ['console'],
  },
])(
  'verification with $name reads the console and prompts only when necessary',
  async ({ knownKey, pinnedKey, consoleKeys = [], response = '', isVerified, expectedCalls }) => {
    const settings = buildSettings(knownKey ? [`web.example ${knownKey}`] : []);
    const attempt = new StagedAttempt({ startedAt: Date.now(), deadline: Date.now() + 60_000, onChange() {} });
    const session = {
      hostKey: { blob, commonAlgorithms: ['ssh-ed25519'], knownHost: readKnownHost(settings) },
    } as SshSession;
    const calls: string[] = [];
    const createRecorder =
      <T>(name: string, value: T) =>
      async () => {
        calls.push(name);
        return value;
      };
    const { verifyHost } = await verifyHostKey(attempt, session, {
      settings,
      pinnedKey,
      fetchConsoleKeys: createRecorder('console', consoleKeys),
      ask: createRecorder('ask', response),
    });
    expect(calls).toEqual([]);
    expect([await verifyHost(), await verifyHost()]).toEqual([isVerified, isVerified]);
    expect(calls).toEqual(expectedCalls);
    attempt.end('abandoned');
  },
);

test.each<{ name: string; content: string | Buffer; expectedStatus: string; expectedIgnoredLine?: object }>([
  {
    name: "a byte order mark before the host's line",
    content: `\ufeffweb.example ${CURRENT_KEY}\n`,
    expectedStatus: 'unknown',
    expectedIgnoredLine: { form: 'bom', line: 1 },
  },
  {
    name: 'a byte order mark before another line',
    content: `\ufeffdb ${OLD_KEY}\nweb.example ${CURRENT_KEY}\n`,
    expectedStatus: 'match',
  },
  {
    name: 'UTF-16',
    content: Buffer.from(`\ufeff#\r\nweb.example ${CURRENT_KEY}\r\n`, 'utf16le'),
    expectedStatus: 'unknown',
    expectedIgnoredLine: { form: 'utf-16', line: 2 },
  },
])(
  'ignores the same known_hosts lines as ssh for $name, and reports them',
  ({ content, expectedStatus, expectedIgnoredLine }) => {
    const result = lookUpHostKey(readKnownHost(buildSettings([content])), blob, ['ssh-ed25519']);
    expect([result.status, result.ignoredLine]).toEqual([
      expectedStatus,
      expectedIgnoredLine && expect.objectContaining(expectedIgnoredLine),
    ]);
  },
);

test.for([
  { name: 'is unchanged', scannedKey: 'listed', expected: 'match', isAuthenticated: false },
  {
    name: 'is unchanged next to a matching key',
    scannedKey: 'listed',
    otherKey: CURRENT_KEY,
    expected: 'match',
    isAuthenticated: true,
  },
  { name: 'is unchanged next to a changed key', scannedKey: 'listed', otherKey: OLD_KEY, expected: 'other-type' },
  { name: 'has changed next to a matching key', scannedKey: 'new', otherKey: CURRENT_KEY, expected: 'changed' },
  { name: 'cannot be fetched', otherKey: CURRENT_KEY, expected: 'other-type' },
])('an ML-DSA host key that $name is $expected', async ({ scannedKey, otherKey, expected, isAuthenticated }) => {
  const keys = [formatKey(ML_DSA, 'listed'), ...(otherKey ? [otherKey] : [])];
  const settings = buildSettings(keys.map((key) => `web.example ${key}`));
  const attempt = new StagedAttempt({ startedAt: Date.now(), deadline: Date.now() + 60_000, onChange() {} });
  const hostKey = { blob, commonAlgorithms: [ML_DSA, 'ssh-ed25519'], knownHost: readKnownHost(settings) };
  const openSshHostKey = scannedKey ? encodeWireStrings(ML_DSA, scannedKey) : undefined;
  const session = { hostKey, unsupportedKeyType: ML_DSA } as SshSession;
  // A rejection means that no login may follow.
  const verification = await verifyHostKey(attempt, session, { settings, openSshHostKey }).catch(() => undefined);
  expect([attempt.record.hostTrust?.knownHosts?.status, await verification?.verifyHost()]).toEqual([
    expected,
    isAuthenticated,
  ]);
  attempt.end('abandoned');
});

test('rejects a path as a pinned host key', () => {
  expect(() => parseHostKeyPin('/etc/ssh/ssh_host_ed25519_key.pub')).toThrow(/not a path/);
});

test('requires a common MAC only for a cipher that uses one', () => {
  const server = { ...OPENSSH_ALGORITHMS, mac: ['hmac-md5'] };
  expect(listUnmatchedAlgorithmKinds(OPENSSH_ALGORITHMS, server)).toEqual([]);
  expect(listUnmatchedAlgorithmKinds(OPENSSH_ALGORITHMS, { ...server, cipher: ['aes256-ctr'] })).toEqual(['mac']);
});
