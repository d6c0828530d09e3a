import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { onTestFinished } from 'vitest';
import { LOOPBACK } from '../../src/cli/demo/loopback.ts';
import type { ClientSettings } from '../../src/sources/ssh/client.ts';
import { type KeyRequest, loadKeys } from '../../src/sources/ssh/keys/index.ts';

/** Creates a home directory with `files` in its .ssh directory. It is removed when the test ends. */
export function createSshHome(files: Record<string, string | Buffer>) {
  const home = mkdtempSync(join(tmpdir(), 'sshwhy-'));
  onTestFinished(() => rmSync(home, { recursive: true }));
  const resolvePath = (name: string) => join(home, '.ssh', name);
  mkdirSync(resolvePath(''));
  for (const [name, content] of Object.entries(files)) writeFileSync(resolvePath(name), content, { mode: 0o600 });
  return { env: { HOME: home }, resolvePath };
}

/** Builds the settings of an OpenSSH client that uses only public keys and connects to `port` on loopback. */
export function buildLoopbackSettings(port: number): ClientSettings {
  return {
    name: 'openssh',
    alias: LOOPBACK,
    hostName: { value: LOOPBACK, origin: { kind: 'target' } },
    port: { value: port, origin: { kind: 'flag', name: '-p' } },
    user: null,
    identities: [],
    configuredIdentities: [],
    certificateFiles: [],
    identitiesOnly: false,
    methods: ['publickey'],
    knownHostsFiles: [],
    strictHostKeyChecking: 'ask',
    jumps: [],
  };
}

/** Loads the keys that OpenSSH would use without an ssh_config file. */
export function loadTestKeys({ identities = [], ...request }: Partial<KeyRequest> & { identities?: string[] }) {
  const { env = {} } = request;
  return loadKeys({
    settings: { ...buildLoopbackSettings(22), identities, agentSocket: env.SSH_AUTH_SOCK },
    ...request,
    env,
  });
}
