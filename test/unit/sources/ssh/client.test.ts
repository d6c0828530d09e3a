import { mkdirSync, writeFileSync } from 'node:fs';
import { endianness } from 'node:os';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import type { LiveRequest } from '../../../../src/actions/diagnose/request.ts';
import { buildLiveRequest } from '../../../../src/cli/runs/request.ts';
import { resolveClientSettings } from '../../../../src/sources/ssh/client.ts';
import { inspectOtherClient } from '../../../../src/sources/ssh/other-client.ts';
import { findLocalRoute, listMatchingRoutes } from '../../../../src/sources/ssh/transport/local-route.ts';
import { createScratchDirectory } from '../../../support/cli.ts';

/** Builds a request whose PATH does not contain `ssh`. */
function buildRequest(fields: Partial<LiveRequest> = {}): LiveRequest {
  const env = { HOME: createScratchDirectory(), PATH: createScratchDirectory(), SSH_AUTH_SOCK: '/agent' };
  return { target: 'web', identities: [], timeoutMs: 5000, probe: true, env, ...fields };
}

describe('the OpenSSH client when ssh is not installed', () => {
  test('uses the default settings, and leaves the user unset', async () => {
    const request = buildRequest();
    const settings = await resolveClientSettings(request, 'web');
    expect(settings).toMatchObject({ user: null, port: { value: 22 }, agentSocket: '/agent', jumps: [] });
    expect(settings.knownHostsFiles[0]).toBe(join(request.env.HOME!, '.ssh/known_hosts'));
    expect([settings.sshArguments, settings.unreadConfig]).toEqual([undefined, undefined]);
  });

  test('reports the ssh_config file that it cannot evaluate', async () => {
    const request = buildRequest();
    mkdirSync(join(request.env.HOME!, '.ssh'));
    writeFileSync(join(request.env.HOME!, '.ssh/config'), 'User deploy\n');
    expect((await resolveClientSettings(request, 'web')).unreadConfig).toBe('~/.ssh/config');
  });

  test("does not apply the target's user, port and key to a jump host", async () => {
    const request = buildRequest({ target: 'ubuntu@web', port: 2222, identities: ['key'], jump: 'gate' });
    expect(await resolveClientSettings(request, 'web')).toMatchObject({ user: { value: 'ubuntu' }, jumps: ['gate'] });
    expect(await resolveClientSettings(request, 'gate', {})).toMatchObject({
      user: null,
      port: { value: 22 },
      identities: [],
      jumps: [],
    });
  });

  test.for([
    ['a@b:2, c', ['a@b:2', 'c']],
    ['ssh://me@corp@[2001:db8::1]:22', ['me@corp@[2001:db8::1]:22']],
    ['[10.0.0.1]:22', ['10.0.0.1:22']],
    ['none', []],
  ] as const)('parses -J %s', async ([jump, jumps]) => {
    expect((await resolveClientSettings(buildRequest({ jump }), 'web')).jumps).toEqual(jumps);
  });

  test.for([
    { jump: '-v' },
    { jump: 'a;b' },
    { jump: 'a,,b' },
    { jump: 'a:70000' },
    { jump: '-l@gate' },
    { user: '-v' },
    { user: 'a -v' },
    { user: 'a`b`' },
    { user: 'a\nb' },
    { user: ' ' },
  ])('rejects %j', async (fields) => {
    await expect(resolveClientSettings(buildRequest(fields), 'web')).rejects.toMatchObject({ code: 'bad-usage' });
  });

  test('rejects a target that starts with "-", and a missing -F file', async () => {
    await expect(resolveClientSettings(buildRequest(), '-v')).rejects.toThrow('not a valid host name');
    await expect(resolveClientSettings(buildRequest({ sshConfig: '/absent' }), 'web')).rejects.toThrow(
      '-F file /absent does not exist',
    );
  });
});

describe('the Terraform client', () => {
  test('defaults to root, and uses the SSH agent only without a key', async () => {
    expect(await resolveClientSettings(buildRequest({ client: 'terraform' }), 'web')).toMatchObject({
      user: { value: 'root' },
      knownHostsFiles: [],
      identitiesOnly: false,
      methods: ['password', 'keyboard-interactive', 'publickey'],
    });
    expect(
      await resolveClientSettings(buildRequest({ client: 'terraform', identities: ['key'] }), 'web'),
    ).toMatchObject({
      identitiesOnly: true,
      methods: ['publickey', 'password', 'keyboard-interactive'],
    });
  });

  test("supports one bastion, which defaults to the target's user, port and key", async () => {
    const request = buildRequest({ client: 'terraform', user: 'ubuntu', port: 2222, identities: ['key'], jump: 'a,b' });
    expect(await resolveClientSettings(request, 'a', {})).toMatchObject({
      user: { value: 'ubuntu' },
      port: { value: 2222 },
      identities: ['key'],
    });
    await expect(resolveClientSettings(request, 'web')).rejects.toThrow('one bastion');
  });

  test('rejects flags that the selected client would ignore', () => {
    expect(() => buildLiveRequest({ timeout: 1, client: 'terraform', sshConfig: 'config' })).toThrow(
      'does not read ssh_config',
    );
    expect(() => buildLiveRequest({ timeout: 1, scriptPath: '/a' })).toThrow('requires --client terraform');
  });
});

describe('local routes', () => {
  test.runIf(endianness() === 'LE')('the longest prefix comes first', () => {
    const table = `Iface Destination Gateway Flags RefCnt Use Metric Mask MTU Window IRTT
eth0 00000000 017100CB 0003 0 0 0 00000000 0 0 0
docker0 000011AC 00000000 0001 0 0 0 0000FFFF 0 0 0
wg0 0000000A 00000000 0001 0 0 0 000000FF 0 0 0`;
    expect(listMatchingRoutes(table, '172.17.4.5')).toEqual([
      { device: 'docker0', cidr: '172.17.0.0/16', isOnLink: true },
      { device: 'eth0', cidr: '0.0.0.0/0', isOnLink: false },
    ]);
  });

  test.for(['127.0.0.1', '127.0.0.9', 'web'])('finds no local route for %s', async (address) => {
    expect(await findLocalRoute(address)).toBeUndefined();
  });
});

test.each([
  [{}, undefined],
  [{ identities: ['key'] }, 'key-given'],
  [{ agentSocket: '/another' }, 'other-socket'],
  [{ agentSocket: undefined, identities: ['key'] }, undefined],
])('detects whether Terraform and ssh use different agents with %j', async (overrides, expectedMismatch) => {
  const request = buildRequest();
  const settings = { ...(await resolveClientSettings(request, 'web')), ...overrides };
  expect((await inspectOtherClient(request, settings, [])).agentMismatch).toBe(expectedMismatch);
});
