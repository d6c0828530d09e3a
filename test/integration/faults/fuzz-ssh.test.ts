import { generateKeyPairSync } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { PassThrough } from 'node:stream';
import * as fc from 'fast-check';
import ssh2 from 'ssh2';
import { expect, test } from 'vitest';
import { generateDemoKey } from '../../../src/cli/demo/keys.ts';
import { parseTerraformPrivateKey } from '../../../src/parsers/ssh-keys/terraform.ts';
import { encodeWireStrings } from '../../../src/parsers/ssh-keys/wire.ts';
import { listAppliedConfigLines } from '../../../src/sources/ssh/config/applied-lines.ts';
import { parseGuestInspection } from '../../../src/sources/ssh/exec/guest.ts';
import { watchBanner } from '../../../src/sources/ssh/handshake/banner.ts';
import { lookUpHostKey, readKnownHost } from '../../../src/sources/ssh/handshake/host-key/known-hosts.ts';
import { watchServerKexInit } from '../../../src/sources/ssh/handshake/negotiation.ts';
import { StagedAttempt } from '../../../src/sources/ssh/staged-attempt.ts';
import { VerboseLogParser } from '../../../src/sources/ssh/system-ssh/verbose-log.ts';
import { assertNoCrash, generateMutations } from '../../support/faults/fuzz.ts';
import { buildLoopbackSettings, createSshHome, loadTestKeys } from '../../support/ssh-client.ts';

const createAttempt = () => new StagedAttempt({ startedAt: 0, deadline: Number.POSITIVE_INFINITY, onChange() {} });
const LENGTH_TOKENS = ['\0\0\0\0', '\0\0\0\x01', '\xff\xff\xff\xff', '\x80'];
const generateByteMutations = (samples: Buffer[]) =>
  generateMutations(
    samples.map((bytes) => bytes.toString('latin1')),
    LENGTH_TOKENS,
  ).map((text) => Buffer.from(text, 'latin1'));

/** Asserts that `watch` gives the same result for `bytes` in one chunk as for two chunks split at `splitIndex`. */
function expectSameResultWhenSplit<T>(bytes: Buffer, splitIndex: number, watch: (stream: PassThrough) => () => T) {
  const [unsplitResult, splitResult] = [bytes.length, splitIndex % (bytes.length + 1)].map((offset) => {
    const stream = new PassThrough();
    const getResult = watch(stream);
    stream.emit('data', bytes.subarray(0, offset));
    stream.emit('data', bytes.subarray(offset));
    stream.emit('end');
    return getResult();
  });
  expect(splitResult).toEqual(unsplitResult);
}

test('parses a mutated banner identically wherever it is split', async () => {
  const samples = ['notice\r\nSSH-2.0-OpenSSH_9.6p1 Ubuntu\r\n\0\0\x04', 'Not allowed at this time\r\n'];
  await assertNoCrash(
    fc.tuple(generateMutations(samples, ['SSH-', 'x'.repeat(300)]), fc.nat()),
    300,
    ([text, splitIndex]) =>
      expectSameResultWhenSplit(Buffer.from(text), splitIndex, (stream) => {
        const attempt = createAttempt();
        watchBanner(attempt, stream, () => attempt.end('succeeded'));
        return () => {
          expect(attempt.record.outcome).not.toBe('running');
          return [attempt.record.outcome, attempt.record.serverVersion];
        };
      }),
  );
});

test('parses a mutated KEXINIT identically wherever it is split', async () => {
  const lists = ['curve25519-sha256,ext-info-s', 'ssh-ed25519', 'aes128-ctr', 'aes128-ctr', 'hmac-sha1', 'hmac-sha1'];
  const packet = encodeWireStrings(
    Buffer.concat([Buffer.of(4, 20), Buffer.alloc(16), encodeWireStrings(...lists), Buffer.alloc(300)]),
  );
  let parsedCount = 0;
  await assertNoCrash(fc.tuple(generateByteMutations([packet]), fc.nat()), 300, ([bytes, splitIndex]) =>
    expectSameResultWhenSplit(Buffer.concat([bytes, Buffer.alloc(200)]), splitIndex, (stream) => {
      const offers: unknown[] = [];
      watchServerKexInit(stream, Buffer.alloc(0), (offer) => offers.push(offer) && parsedCount++);
      return () => offers;
    }),
  );
  expect(parsedCount).toBeGreaterThan(0);
});

const rsa = generateKeyPairSync('rsa', { modulusLength: 1024 }).privateKey.export({ type: 'pkcs1', format: 'pem' });
const encryptedKey = ssh2.utils.generateKeyPairSync('rsa', {
  bits: 1024,
  passphrase: 'x',
  cipher: 'aes256-ctr',
  rounds: 1,
});
const unencryptedKey = generateDemoKey();
const decodePublicKey = (line: string) => Buffer.from(line.split(' ')[1]!, 'base64');

test('loads mutated key files and OpenSSH key envelopes without crashing', async () => {
  const { resolvePath, env } = createSshHome({});
  const bodies = [unencryptedKey.privateKey, encryptedKey.private].map((text) =>
    Buffer.from(text.split('-----')[2]!, 'base64'),
  );
  const encodeArmor = (body: Buffer) => unencryptedKey.privateKey.replace(/\n[^-]+/, `\n${body.toString('base64')}\n`);
  const files = fc.oneof(
    generateMutations(
      [unencryptedKey.privateKey, encryptedKey.private, encryptedKey.public, `${rsa}`],
      ['-----', '\\n', 'Proc-Type: 4,ENCRYPTED\n'],
    ),
    generateByteMutations(bodies).map(encodeArmor),
    generateByteMutations([decodePublicKey(encryptedKey.public)]).map((blob) => `ssh-rsa ${blob.toString('base64')}`),
    // A valid envelope around a corrupt public key.
    generateByteMutations([decodePublicKey(encryptedKey.public), encodeWireStrings('ssh-rsa', '', '')]).map((blob) =>
      encodeArmor(Buffer.concat([Buffer.from('openssh-key-v1\0'), encodeWireStrings('aes', 'kdf', '', '', blob, 'x')])),
    ),
  );
  await assertNoCrash(files, 400, async (text) => {
    writeFileSync(resolvePath('key'), text, { mode: 0o600 });
    const keyRing = await loadTestKeys({ identities: [resolvePath('key')], env });
    expect(keyRing.keys[0]?.problem !== undefined || keyRing.listKeysToOffer().length === 1).toBe(true);
    parseTerraformPrivateKey(text);
  });
});

test('a mutated known_hosts never matches a key that it does not contain', async () => {
  const { resolvePath } = createSshHome({});
  const settings = { ...buildLoopbackSettings(2222), knownHostsFiles: [resolvePath('known_hosts')] };
  const hosts = ['[127.0.0.1]:2222,web', '@revoked 127.*,!db', '@cert-authority ?27.0.0.1', '|1|c2FsdA==|aGFzaA=='];
  const sample = hosts.map((host) => `${host} ${unencryptedKey.publicKey}\n`).join('');
  await assertNoCrash(generateMutations([sample], ['*', '?', '!', '|1|', '(', '+', '@', '\n']), 300, (text) => {
    writeFileSync(resolvePath('known_hosts'), text);
    expect(
      lookUpHostKey(readKnownHost(settings), decodePublicKey(encryptedKey.public), ['ssh-ed25519']).status,
    ).not.toBe('match');
  });
});

const VERBOSE_LOG = `debug1: Reading configuration data /etc/hosts
debug1: /etc/hosts line 1: Applying options for *
debug1: Connecting to web [192.0.2.1] port 22.
debug1: Local version string SSH-2.0-OpenSSH_9.2p1
debug1: Remote protocol version 2.0, remote software version OpenSSH_9.6
debug1: Server host key: ssh-ed25519 SHA256:abc
debug1: SSH2_MSG_NEWKEYS received
debug1: Authentications that can continue: publickey,password
debug1: Offering public key: /key ED25519-CERT SHA256:def explicit
debug1: Server accepts key: /key ED25519-CERT SHA256:def explicit
dev@web: Permission denied (publickey,password).`;

function parseVerboseLog(text: string) {
  const attempt = createAttempt();
  const log = new VerboseLogParser(attempt, { user: 'dev', methods: [], offeredKeys: [] });
  for (const line of text.split('\n')) log.parseLine(line);
  attempt.end('abandoned');
  return attempt.record;
}

test('a mutated ssh -v log never shows a successful login', async () => {
  await assertNoCrash(generateMutations([VERBOSE_LOG], ['debug1: ', 'SHA256:', '(parse only)']), 300, (text) => {
    expect(parseVerboseLog(text).login?.acceptedMethod).toBeUndefined();
    listAppliedConfigLines(text);
  });
});

test('detects a PerSourcePenalties rejection in an ssh -v log', () => {
  const penaltyLine = 'debug1: kex_exchange_identification: banner line 0: Not allowed at this time\n$&';
  const { outcome } = parseVerboseLog(VERBOSE_LOG.replace('debug1: Remote', penaltyLine));
  expect(outcome).toEqual({ stage: 'banner', kind: 'throttled', detail: 'Not allowed at this time' });
});

test('parses mutated guest inspection output without crashing', async () => {
  const init = { errors: ["('scripts_user', RuntimeError('Runparts: 1 failures (part-001)'))"] };
  const statuses = [{ v1: { stage: null, init } }, { status: 'done', recoverable_errors: { WARNING: ['x'] } }];
  const otherLines = [
    'folder script -,noexec /tmp',
    'scp yes',
    'sudo free',
    'plain A',
    'login A B +PATH',
    'ci-mark finished',
  ];
  const samples = statuses.map((status) =>
    [...otherLines, `ci-status ${JSON.stringify(status)}`, 'ci-output sh: 1: x: not found']
      .map((line) => `sshwhy:${line}\n`)
      .join(''),
  );
  await assertNoCrash(
    generateMutations(samples, ['sshwhy:folder root ', '[]', '{}', '\nsshwhy:ci-status ']),
    400,
    (text) => {
      expect(parseGuestInspection(text).directories.length).toBeLessThanOrEqual(4);
    },
  );
});
