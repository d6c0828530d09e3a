import { userInfo } from 'node:os';
import { join, resolve, sep } from 'node:path';
import type { Environment } from '../../../util/environment.ts';

/** ssh reads the home directory from the password database, whereas sshwhy reads it from the environment. */
export interface HomeDirectory {
  path: string;
  user: string;
  /** The home directory in the password database, if it differs from `path`. */
  passwdPath?: string;
}

function readAccount(): { username: string; homedir: string } {
  try {
    return userInfo();
  } catch {
    // A container may run as a uid that has no passwd entry.
    return { username: '', homedir: '/nonexistent' };
  }
}

export function resolveHomeDirectory(env: Environment): HomeDirectory {
  const { username, homedir } = readAccount();
  const path = resolve(env.HOME || env.USERPROFILE || homedir);
  return { path, user: username, ...(path !== resolve(homedir) && { passwdPath: resolve(homedir) }) };
}

/** Expands a leading `~/` in `path`, or `~\` on Windows. */
export function expandTilde(path: string, home: HomeDirectory): string {
  return path.startsWith('~/') || path.startsWith(`~${sep}`) ? join(home.path, path.slice(2)) : path;
}

/** Moves a `path` that ssh expanded under `home.passwdPath` to `home.path`. */
export function remapHomePath(path: string, home: HomeDirectory): string {
  if (!home.passwdPath || !path.startsWith(join(home.passwdPath, sep)) || path.startsWith(home.path + sep)) return path;
  return join(home.path, path.slice(home.passwdPath.length));
}

export function abbreviateHomePath(path: string, home: HomeDirectory): string {
  return path.startsWith(home.path + sep) ? `~${path.slice(home.path.length)}` : path;
}

/**
 * Returns OpenSSH's default agent socket. On Windows the agent is a service with a fixed pipe, and sets no variable.
 */
export function getDefaultAgentSocket(
  env: Environment,
  platform: NodeJS.Platform = process.platform,
): string | undefined {
  return env.SSH_AUTH_SOCK || (platform === 'win32' ? '\\\\.\\pipe\\openssh-ssh-agent' : undefined);
}
