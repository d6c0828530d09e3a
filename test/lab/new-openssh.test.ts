import { copyFileSync, mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import type { Report } from '../../src/model/report.ts';
import { resolveClientSettings } from '../../src/sources/ssh/client.ts';
import { loadKeys } from '../../src/sources/ssh/keys/index.ts';
import { createScratchDirectory, runSshwhy } from '../support/cli.ts';
import { type HostOptions, startHost } from './support/host.ts';
import { startLabInstance } from './support/instance.ts';
import { createKey, runLabCommand, tryLabCommand } from './support/lab.ts';

const BIN = join(process.env.SSHWHY_LAB_OPENSSH!, 'bin');
const PATH = `${BIN}:${process.env.PATH}`;
let hostCount = 0;

/**
 * Starts the newer sshd. The returned `compare` runs sshwhy and the newer ssh with the same ssh_config, and with a HOME
 * that differs from the one in /etc/passwd.
 */
async function startNewServer(options: HostOptions) {
  const address = `198.51.100.${++hostCount + 220}`;
  const key = await createKey();
  const host = await startHost({ address, server: 'new', users: { dev: [key] }, ...options });
  onTestFinished(host.close);
  const [config, knownHosts] = [
    join(createScratchDirectory(), 'config'),
    join(createScratchDirectory(), 'known_hosts'),
  ];
  async function compare(hostKeys: string[], configLines: string[], identity = key.path) {
    writeFileSync(knownHosts, hostKeys.map((hostKey) => `${address} ${hostKey.trim()}\n`).join(''));
    const defaults = [`UserKnownHostsFile ${knownHosts}`, 'BatchMode yes', 'UpdateHostKeys no'];
    writeFileSync(config, [...configLines, ...defaults].join('\n'));
    const args = ['-F', config, '-i', identity, `dev@${address}`];
    const env = { PATH, HOME: createScratchDirectory(), AWS_ACCESS_KEY_ID: undefined };
    const report: Report = (await runSshwhy([...args, '--json', '--timeout', '40s'], { env })).json;
    const codes = report.findings.filter(({ severity }) => severity === 'error').map(({ code }) => code);
    return [report.verdict, ...codes, (await tryLabCommand(join(BIN, 'ssh'), [...args, 'true'])).status].join(' ');
  }
  return { host, compare };
}

test('checks an ML-DSA host key with the same result as ssh', async () => {
  const types = (await runLabCommand(join(BIN, 'ssh'), ['-Q', 'key-plain'])).split('\n');
  const type = types.find((name) => name.startsWith('ssh-mldsa44'));
  const { host, compare } = await startNewServer({
    setup: "for name in current old; do /run/openssh/bin/ssh-keygen -q -t mldsa44-ed25519 -N '' -f /run/$name; done",
    sshdConfig: ['HostKey /run/current', `HostKeyAlgorithms +${type}`],
  });
  const [current, old] = await Promise.all([host.exec('cat /run/current.pub'), host.exec('cat /run/old.pub')]);
  // Before 10.7, ssh offers the type only when it is configured.
  const [appended, first] = [`HostKeyAlgorithms +${type}`, `HostKeyAlgorithms ${type},ssh-ed25519`];
  expect(await compare([current], [appended])).toBe('ok 0');
  expect(await compare([old], [appended, 'StrictHostKeyChecking accept-new'])).toBe('fail host-key-changed 255');
  expect(await compare([current, host.hostKey], [first])).toBe('ok 0');
  expect(await compare([old, host.hostKey], [first])).toBe('fail host-key-changed 255');
  expect(await compare([host.hostKey], [appended])).toBe('ok 0');
});

test('a certificate login keeps the preference for the known host key type', async () => {
  const [authority, key] = await Promise.all([createKey(), createKey()]);
  await runLabCommand('ssh-keygen', ['-q', '-s', authority.path, '-I', 'lab', '-n', 'dev', `${key.path}.pub`]);
  const { host, compare } = await startNewServer({
    setup: `ssh-keygen -q -t rsa -b 2048 -N '' -f /run/rsa; echo '${authority.publicKey}' >/run/ca.pub`,
    sshdConfig: ['HostKey /run/rsa', 'TrustedUserCAKeys /run/ca.pub'],
  });
  expect(await compare([await host.exec('cat /run/rsa.pub')], [], key.path)).toBe('ok 0');
});

test.for([process.env.PATH, PATH])('default identities are offered in the order of ssh -G (%#)', async (path) => {
  const env = { PATH: path, HOME: createScratchDirectory() };
  const directory = join(env.HOME, '.ssh');
  mkdirSync(directory);
  const config = await runLabCommand('ssh', ['-G', '-F', 'none', 'web'], { env });
  const expected = [...config.matchAll(/^identityfile ~.\.ssh.(.*)/gm)].map(([, name]) => join(directory, name!));
  for (const file of expected) copyFileSync((await createKey()).path, file);
  const request = { target: 'web', identities: [], timeoutMs: 20_000, env };
  const { keys } = await loadKeys({ settings: await resolveClientSettings(request, 'web'), env });
  expect(expected.length).toBeGreaterThan(4);
  expect(keys.filter((key) => !key.needsIdentityFlag).map(({ label }) => label)).toEqual(expected);
});

test.for([5, 7, 11, 12])('with %i keys before the right one, the verdict agrees with ssh', async (count, context) => {
  const instance = await startLabInstance(context, { host: { server: 'new' } });
  const keys = [...(await Promise.all(Array.from({ length: count }, () => createKey()))), instance.key];
  const args = ['-F', 'none', ...keys.flatMap(({ path }) => ['-i', path])];
  const report: Report = (await instance.runSshwhy(`ubuntu@${instance.id}`, ...args, '--json')).json;
  const options = ['-oBatchMode=yes', '-oStrictHostKeyChecking=no', '-oUserKnownHostsFile=/dev/null'];
  const { status } = await tryLabCommand(join(BIN, 'ssh'), [
    ...args,
    ...options,
    `ubuntu@${instance.host.address}`,
    'true',
  ]);
  const codes = report.findings.filter(({ severity }) => severity === 'error').map(({ code }) => code);
  expect([report.verdict, ...codes]).toEqual(status === 0 ? ['ok'] : ['fail', 'too-many-keys']);
});
