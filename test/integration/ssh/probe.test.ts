import { generateKeyPairSync } from 'node:crypto';
import { connect, createServer, type Socket } from 'node:net';
import ssh2 from 'ssh2';
import { describe, expect, it, onTestFinished } from 'vitest';
import { LOOPBACK, listenOnLoopback } from '../../../src/cli/demo/loopback.ts';
import { generateDemoKey, type SshServerOptions, startSshServer } from '../../../src/cli/demo/ssh-server.ts';
import type { Probe } from '../../../src/model/probe.ts';
import { computePublicKeyFingerprint } from '../../../src/parsers/ssh-keys/fingerprint.ts';
import type { ClientSettings } from '../../../src/sources/ssh/client.ts';
import { computeConfirmationMs, type ProbeRequest, probeHost } from '../../../src/sources/ssh/probe.ts';
import type { StagedAttempt } from '../../../src/sources/ssh/staged-attempt.ts';
import type { Transport } from '../../../src/sources/ssh/transport/direct.ts';
import { buildLoopbackSettings, createSshHome, loadTestKeys } from '../../support/ssh-client.ts';

const key = generateDemoKey();
const fingerprint = computePublicKeyFingerprint(key.publicKey) as string;
const pendingForever = new Promise<never>(() => {});
const loadKeyRing = (files: Record<string, string | Buffer>) =>
  loadTestKeys({ identities: [], env: createSshHome(files).env });
const listOutcomes = ({ attempts }: Probe) =>
  attempts.map(({ outcome }) => (typeof outcome === 'string' ? outcome : `${outcome.stage} ${outcome.kind}`));

function runProbe(port: number, request: Partial<ProbeRequest> = {}) {
  return probeHost({
    host: LOOPBACK,
    port,
    settings: buildLoopbackSettings(port),
    login: Promise.resolve({ user: 'ubuntu' }),
    keyRing: loadKeyRing({ id_ed25519: key.privateKey }),
    deadline: Date.now() + 60_000,
    blocked: pendingForever,
    onProgress: () => {},
    ...request,
  });
}

async function startTestSshServer(options: Partial<SshServerOptions> = {}) {
  const server = await startSshServer({ users: { ubuntu: [key.publicKey] }, ...options });
  onTestFinished(() => server.close());
  return server;
}

async function startTcpServer(serve: (socket: Socket) => void) {
  const server = await listenOnLoopback(createServer((socket) => serve(socket.on('error', () => {}).resume())));
  onTestFinished(() => server.close());
  return server;
}

describe('against an SSH server', () => {
  it('completes every stage on one connection', async () => {
    const server = await startTestSshServer({ reportedClientIp: '203.0.113.7' });
    const progressUpdates: Probe[] = [];
    const result = await runProbe(server.port, {
      host: 'localhost',
      onProgress: (progress) => progressUpdates.push(progress),
    });
    expect(result.attempts).toMatchObject([
      {
        outcome: 'succeeded',
        stages: ['dns', 'tcp', 'banner', 'key-exchange', 'host-key', 'login', 'command'].map((stage) => ({ stage })),
        address: LOOPBACK,
        hostKey: { fingerprint: computePublicKeyFingerprint(server.hostKey.publicKey) },
        login: { user: 'ubuntu', methods: ['publickey'], offeredKeys: [fingerprint], acceptedKey: fingerprint },
        command: { exitStatus: 0, otherOutput: '', observedSource: '203.0.113.7' },
      },
    ]);
    expect(server.log.connections).toBe(1);
    expect(progressUpdates[0]).toMatchObject({ finished: false, attempts: [{ outcome: 'running', stages: [] }] });
    expect(progressUpdates.at(-1)).toEqual(result);
  });

  it('logs in with a PKCS#8 Ed25519 key, offering the preferred key first', async () => {
    const pem = generateKeyPairSync('ed25519').privateKey.export({ type: 'pkcs8', format: 'pem' });
    const keyRing = loadKeyRing({ id_ed25519: key.privateKey, 'deploy.pem': pem });
    const preferredKey = (await keyRing).keys[1]?.fingerprint as string;
    const blob = (await keyRing).listKeysToOffer(preferredKey)[0]?.blob.toString('base64');
    const { port } = await startTestSshServer({ users: { ubuntu: [`ssh-ed25519 ${blob}`] } });
    const result = await runProbe(port, { keyRing, login: Promise.resolve({ user: 'ubuntu', preferredKey }) });
    expect(result.attempts).toMatchObject([{ outcome: 'succeeded', login: { offeredKeys: [preferredKey] } }]);
  });

  it('never retries a denied login', async () => {
    const result = await runProbe((await startTestSshServer({ users: {} })).port);
    expect(listOutcomes(result)).toEqual(['login denied']);
    expect(result.attempts[0]?.login).toEqual({
      user: 'ubuntu',
      methods: ['publickey'],
      offeredKeys: [fingerprint],
      clientOrder: [fingerprint],
    });
  });

  it("does not sign with an algorithm that the client's settings exclude", async () => {
    const { port, log } = await startTestSshServer();
    const { attempts } = await runProbe(port, {
      settings: { ...buildLoopbackSettings(port), keyAlgorithms: ['rsa-sha2-512'] },
    });
    expect([attempts[0]?.login?.signingError, log.logins]).toEqual([
      { kind: 'forbidden-algorithm', detail: 'ssh-ed25519' },
      [],
    ]);
  });

  it('abandons the attempt when the accepted key cannot sign', async () => {
    const keyRing = await loadKeyRing({ id_ed25519: key.privateKey });
    const lockedKeys = keyRing
      .listKeysToOffer()
      .map((handle) => ({ ...handle, sign: () => Promise.reject(new Error('locked')) }));
    const result = await runProbe((await startTestSshServer()).port, {
      keyRing: Promise.resolve({ ...keyRing, listKeysToOffer: () => lockedKeys }),
    });
    expect(listOutcomes(result)).toEqual(['abandoned']);
  });

  it.each([
    [1, ['login closed', 'succeeded']],
    [9, ['login closed', 'login closed']],
  ])('retries once when pam_nologin rejects %i connections', async (nologinConnections, expected) => {
    expect(listOutcomes(await runProbe((await startTestSshServer({ nologinConnections })).port))).toEqual(expected);
  });

  it.for([
    { minRsaBits: 1024, expectedOutcomes: ['succeeded'], expectedLimit: undefined },
    {
      minRsaBits: 1025,
      expectedOutcomes: ['abandoned'],
      expectedLimit: { keyword: 'RequiredRSASize', limit: 1025, found: 1024 },
    },
  ] as const)('applies a RequiredRSASize of $minRsaBits', async ({ minRsaBits, expectedOutcomes, expectedLimit }) => {
    const rsa = ssh2.utils.generateKeyPairSync('rsa', { bits: 1024 });
    const { port } = await startTestSshServer({ users: { ubuntu: [rsa.public] } });
    const settings = { ...buildLoopbackSettings(port), minRsaBits };
    const result = await runProbe(port, { settings, keyRing: loadKeyRing({ id_rsa: rsa.private }) });
    expect([listOutcomes(result), result.attempts[0]?.violatedLimit]).toEqual([expectedOutcomes, expectedLimit]);
  });

  it.for<{ user: string; overrides: Partial<ClientSettings>; expectedKeyword?: string }>([
    {
      user: 'ubuntu',
      overrides: { systemSshOptions: { RevokedHostKeys: 'file' } },
      expectedKeyword: 'RevokedHostKeys',
    },
    { user: 'ubuntu', overrides: { systemSshOptions: { VerifyHostKeyDNS: 'true' } } },
    {
      user: 'ubuntu',
      overrides: { systemSshOptions: { VerifyHostKeyDNS: 'true' }, strictHostKeyChecking: 'yes' },
      expectedKeyword: 'VerifyHostKeyDNS',
    },
    { user: 'ubuntu', overrides: { systemSshOptions: { PKCS11Provider: 'token.so' } } },
    {
      user: 'denied',
      overrides: { systemSshOptions: { PKCS11Provider: 'token.so' } },
      expectedKeyword: 'PKCS11Provider',
    },
    { user: 'denied', overrides: { systemSshOptions: { GSSAPIAuthentication: 'yes' } } },
  ])(
    'reports an unsupported keyword only if it affects the outcome ($user, case %#)',
    async ({ user, overrides, expectedKeyword }) => {
      const { port } = await startTestSshServer();
      const settings = { ...buildLoopbackSettings(port), ...overrides };
      const { attempts } = await runProbe(port, { settings, login: Promise.resolve({ user }) });
      expect(attempts.map(({ unsupportedKeyword }) => unsupportedKeyword)).toEqual([expectedKeyword]);
    },
  );

  it('stops after the host key when there is no user', async () => {
    const [attempt] = (await runProbe((await startTestSshServer()).port, { login: Promise.resolve(null) })).attempts;
    expect([attempt?.outcome, attempt?.stages.at(-1)?.stage, attempt?.login]).toEqual([
      'abandoned',
      'host-key',
      undefined,
    ]);
  });

  it.each([
    {
      name: 'a forced command',
      reply: { stdout: 'Please login as the user "ubuntu".\n', status: 142 },
      expected: 'command exit-status',
    },
    {
      name: 'a shell that quotes the command',
      reply: { stdout: 'no: echo sshwhy-ok $X\n', status: 0 },
      expected: 'command exit-status',
    },
    { name: 'a shell that runs nothing', reply: { status: 1 }, expected: 'command exit-status' },
    { name: 'a profile that prints', reply: { stdout: 'hellosshwhy-ok\r\n', status: 0 }, expected: 'succeeded' },
    {
      name: 'an unfinished line',
      reply: { stdout: 'I echo sshwhy-ok 192.0.2.1 5 192.0.2.2 22\n', status: 0 },
      expected: 'succeeded',
    },
    {
      name: 'a long profile',
      reply: { stdout: `${'y\n'.repeat(300_000)}sshwhy-ok\r\n`, status: 0 },
      expected: 'succeeded',
    },
    { name: 'output over the limit', reply: { stdout: 'y\n'.repeat(4_300_000), status: 0 }, expected: 'abandoned' },
  ])('classifies $name as $expected', async ({ reply, expected }) => {
    const result = await runProbe((await startTestSshServer({ exec: () => reply })).port);
    expect(listOutcomes(result)).toEqual([expected]);
    expect(result.attempts[0]?.command?.otherOutput.length).toBeLessThanOrEqual(2000);
  });

  it('ends cleanly at whichever byte the connection is closed', async () => {
    const server = await startTestSshServer();
    const stages = new Set<string>();
    for (let byteLimit = 0; !stages.has('succeeded'); byteLimit += 90) {
      const { port } = await startTcpServer((socket) => {
        let remainingBytes = byteLimit;
        const upstream = connect({ port: server.port, host: LOOPBACK, noDelay: true }).on('error', () => {});
        socket.setNoDelay().on('close', () => upstream.destroy());
        socket.pipe(upstream).on('data', (chunk: Buffer) => {
          if (remainingBytes >= 0) socket.write(chunk.subarray(0, remainingBytes));
          remainingBytes -= chunk.length;
          if (remainingBytes < 0) socket.end();
        });
      });
      const abortController = new AbortController();
      const onProgress = (progress: Probe) => listOutcomes(progress)[0] !== 'running' && abortController.abort();
      stages.add(listOutcomes(await runProbe(port, { signal: abortController.signal, onProgress }))[0] ?? '');
    }
    expect([...stages]).toEqual([
      'banner closed',
      'key-exchange closed',
      'login closed',
      'command closed',
      'succeeded',
    ]);
  }, 60_000);
});

describe('against other servers', () => {
  const writeSlowly = (socket: Socket) => {
    const timer = setInterval(() => socket.write('x'), 20);
    socket.on('close', () => clearInterval(timer));
  };

  // `isStalled` returns true once the client has received all the data, so that only a timeout can follow.
  it.for<{
    name: string;
    serve: (socket: Socket) => void;
    expected: string;
    isStalled?: (attempt: StagedAttempt, client: Socket) => boolean;
  }>([
    { name: 'silence', serve: () => {}, expected: 'banner timeout', isStalled: ({ stage }) => stage === 'banner' },
    {
      name: 'a web server',
      serve: (socket) => socket.end('HTTP/1.1 400 Bad Request\r\n\r\n'),
      expected: 'banner protocol',
    },
    {
      name: 'a slow byte stream',
      serve: writeSlowly,
      expected: 'banner protocol',
      isStalled: (_, { bytesRead }) => bytesRead > 0,
    },
    {
      name: 'a flood of bytes',
      serve: (socket) => socket.write(Buffer.alloc(5_000_000, 'x')),
      expected: 'banner protocol',
    },
    { name: 'a penalty', serve: (socket) => socket.end('Not allowed at this time\r\n'), expected: 'banner throttled' },
    {
      name: 'a stall after the banner',
      serve: (socket) => socket.write('hello\r\nSSH-2.0-x\r\n'),
      expected: 'key-exchange timeout',
      isStalled: ({ stage }) => stage === 'key-exchange',
    },
    {
      name: 'invalid data after the banner',
      serve: (socket) => socket.write(`SSH-2.0-x\r\n${'z'.repeat(99)}`),
      expected: 'key-exchange protocol',
    },
    { name: 'SSH 1', serve: (socket) => socket.write('SSH-1.5-x\r\n'), expected: 'key-exchange protocol' },
  ])('classifies $name as $expected, and closes the socket', async ({ serve, expected, isStalled }) => {
    const sockets: Socket[] = [];
    const { port } = await startTcpServer((socket) => {
      sockets.push(socket);
      serve(socket);
    });
    const connection = Promise.withResolvers<[StagedAttempt, Socket]>();
    const result = runProbe(port, {
      deadline: Infinity,
      wrapTransport: (transport) => async (attempt) => {
        const client = await transport(attempt);
        connection.resolve([attempt, client as Socket]);
        return client;
      },
    });
    if (isStalled) {
      const [attempt, client] = await connection.promise;
      await expect.poll(() => isStalled(attempt, client)).toBe(true);
      attempt.shortenTimeout(Date.now());
    }
    expect(listOutcomes(await result)[0]).toBe(expected);
    await expect.poll(() => sockets.every(({ destroyed }) => destroyed)).toBe(true);
  });

  it('does not retry after receiving the banner, because sshd penalizes each such connection', async () => {
    const { port } = await startTcpServer((socket) => socket.end('SSH-2.0-OpenSSH_9.9\r\n'));
    expect(listOutcomes(await runProbe(port))).toEqual(['key-exchange closed']);
  });

  it.for([
    { name: '1,023 lines', text: `${'x'.repeat(254)}\n`.repeat(1023), stage: 'key-exchange', kind: 'closed' },
    { name: '1,024 lines', text: 'x\n'.repeat(1024), stage: 'banner', kind: 'protocol' },
    { name: 'a 255-byte line', text: `${'x'.repeat(255)}\n`, stage: 'key-exchange', kind: 'protocol' },
  ])("applies Terraform's limits to pre-banner text of $name", async ({ text, stage, kind }) => {
    const { port } = await startTcpServer((socket) => socket.resume().end(`${text}SSH-2.0-x\r\n`));
    const { attempts } = await runProbe(port, { settings: { ...buildLoopbackSettings(port), name: 'terraform' } });
    expect(attempts[0]?.outcome).toMatchObject({ stage, kind });
  });

  it('retries a refused connection three times', async () => {
    const server = await listenOnLoopback(createServer());
    await server.close();
    expect(listOutcomes(await runProbe(server.port))).toEqual(Array(4).fill('tcp refused'));
  });

  // The stage's timeout exceeds the test's, so only a predicted block, a signal or the deadline can end the attempt.
  const dropPackets: Transport = (attempt) => {
    attempt.enterStage('tcp', 600_000);
    return attempt.waitFor(pendingForever);
  };

  it('shortens the TCP timeout when a block is predicted', async () => {
    expect(listOutcomes(await runProbe(0, { transport: dropPackets, blocked: Promise.resolve(undefined) }))).toEqual([
      'tcp timeout',
    ]);
  });

  it.each([
    [50, 600],
    [150, 800],
    [900, 1000],
    [undefined, 1000],
  ])('with an API round trip of %s ms, confirms a block after %i ms', (roundTripMs, expectedMs) => {
    expect(computeConfirmationMs(roundTripMs)).toBe(expectedMs);
  });

  it('logs in when a predicted block does not occur', async () => {
    expect(
      listOutcomes(await runProbe((await startTestSshServer()).port, { blocked: Promise.resolve(undefined) })),
    ).toEqual(['succeeded']);
  });

  it('abandons the attempt, without reporting a timeout, when it is aborted or the deadline is too near', async () => {
    expect(listOutcomes(await runProbe(0, { transport: dropPackets, signal: AbortSignal.timeout(200) }))).toEqual([
      'abandoned',
    ]);
    expect(listOutcomes(await runProbe(0, { transport: dropPackets, deadline: Date.now() + 20 }))).toEqual([
      'abandoned',
    ]);
  });
});
