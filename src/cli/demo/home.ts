import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { createTempDirectory, type TempDirectory } from '../../util/temp-directory.ts';
import type { DemoKey } from './keys.ts';

/** Creates a temporary home directory that contains `key`. It is removed on process exit at the latest. */
export function createHomeDirectory(key: DemoKey): TempDirectory {
  const { path, remove } = createTempDirectory('sshwhy-demo-');
  mkdirSync(join(path, '.ssh'), { mode: 0o700 });
  writeFileSync(join(path, '.ssh', 'id_ed25519'), key.privateKey, { mode: 0o600 });
  return { path, remove };
}

/** Writes an ssh_config that sets `port` for every host, and returns its path. */
export function writeSshConfig(home: string, port: number): string {
  // ssh expands `~` to the user's real home directory, so the paths are absolute.
  const formatPath = (name: string): string => JSON.stringify(join(home, '.ssh', name).replaceAll('%', '%%'));
  const path = join(home, '.ssh', 'config');
  const lines = [
    `Port ${port}`,
    `IdentityFile ${formatPath('id_ed25519')}`,
    `UserKnownHostsFile ${formatPath('known_hosts')}`,
  ];
  writeFileSync(path, `${lines.join('\n')}\n`, { mode: 0o600 });
  return path;
}

/** Writes a known_hosts file in which each of `hostKeys` is valid for every host, whichever name a path gives it. */
export function writeKnownHosts(home: string, hostKeys: DemoKey[]): void {
  writeFileSync(join(home, '.ssh', 'known_hosts'), hostKeys.map(({ publicKey }) => `* ${publicKey.trim()}\n`).join(''));
}
