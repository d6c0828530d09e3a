import { spawnSync } from 'node:child_process';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { diagnose } from '../../src/rules/index.ts';
import {
  addConnectEndpoint,
  addJumpHost,
  type EvidenceMutator,
  ONLINE_SSM_AGENT,
  removePublicIp,
} from '../support/access-paths.ts';
import { createScratchDirectory } from '../support/cli.ts';
import { buildHealthyEvidence } from '../support/evidence.ts';

const PROFILE = `it's 100%h "$HOME"; x`;
const KEY_FILE = "my key's.pem";

function getSuggestedCommand(mutate: EvidenceMutator) {
  const evidence = buildHealthyEvidence((network, target) => {
    removePublicIp(network, target);
    mutate(network, target);
    target.scope!.profile = { value: PROFILE, origin: { kind: 'flag', name: '--profile' } };
    Object.assign((target.keys as object[])[0]!, { label: KEY_FILE });
  });
  return diagnose(evidence).findings.find(({ code }) => code === 'other-way-open')!.fix!.commands[0]!;
}

/**
 * Runs `command` with the real ssh. Returns the lines of its stdout if `flags` are given, otherwise the arguments of
 * the ProxyCommand, which is a stub that records them.
 */
function runSshCommand(command: string, flags = '') {
  const cwd = createScratchDirectory();
  writeFileSync(join(cwd, KEY_FILE), '');
  for (const name of ['aws', 'ssh'])
    writeFileSync(join(cwd, name), `#!/bin/sh\nprintf '%s\\n' "$@" >args\n`, { mode: 0o755 });
  const sshPath = spawnSync('sh', ['-c', 'command -v ssh'], { encoding: 'utf8' }).stdout.trim();
  const script = command.replace(/^ssh/, `${sshPath} -F /dev/null ${flags}`);
  const env = { PATH: `${cwd}:${process.env.PATH}`, SHELL: '/bin/sh' };
  const { stdout } = spawnSync('sh', ['-c', script], { cwd, env, encoding: 'utf8' });
  return flags ? stdout.split('\n') : readFileSync(join(cwd, 'args'), 'utf8').trimEnd().split('\n');
}

const addSsmAgent: EvidenceMutator = (network) =>
  Object.assign(network.instances.items['i-1']!, { systemsManager: ONLINE_SSM_AGENT });
const SCOPE = ['--region', 'eu-west-1', '--profile', PROFILE];

test.each([
  {
    name: 'an endpoint',
    mutate: addConnectEndpoint,
    expectedHost: 'i-1',
    expectedProxyArguments: ['open-tunnel', 'i-1', '22', 'eice-1', ...SCOPE],
  },
  {
    name: 'Systems Manager',
    mutate: addSsmAgent,
    expectedHost: 'i-1',
    expectedProxyArguments: ['start-session', 'i-1', 'portNumber=22', ...SCOPE],
  },
  {
    name: 'a jump host',
    mutate: addJumpHost,
    expectedHost: '10.0.1.10',
    expectedProxyArguments: [KEY_FILE, '10.0.1.10:22', 'ubuntu@198.51.100.9'],
  },
])('ssh parses the printed command for $name correctly', ({ mutate, expectedHost, expectedProxyArguments }) => {
  const command = getSuggestedCommand(mutate);
  expect(runSshCommand(command, '-G')).toEqual(
    expect.arrayContaining(['user ubuntu', `hostname ${expectedHost}`, `identityfile ${KEY_FILE}`]),
  );
  expect(runSshCommand(command)).toEqual(expect.arrayContaining(expectedProxyArguments));
});

test('ssh parses the printed -J option as the jump host', () => {
  const command = getSuggestedCommand((network, target) => {
    addJumpHost(network, target);
    network.instances.items['i-2']!.keyName = 'other';
  });
  expect(runSshCommand(command, '-G').join('\n')).toMatch(/^proxyjump ubuntu@\[?198\.51\.100\.9/m);
});
