import { once } from 'node:events';
import { accessSync, constants, statSync } from 'node:fs';
import { connect } from 'node:net';
import { dirname } from 'node:path';
import type { ControlPathIssue } from '../../../model/setting-issue.ts';
import type { Environment } from '../../../util/environment.ts';
import type { ClientSettings } from '../client.ts';
import { resolveHomeDirectory } from '../config/home.ts';
import { buildConfigTokens, expandPathTokens } from '../config/tokens.ts';
import { parseHop } from '../config/validation.ts';

/** The size of `sun_path`, less its terminating NUL. */
const MAX_SOCKET_PATH_BYTES = process.platform === 'linux' ? 107 : 103;
/** A master first binds its path plus a dot and 16 random characters. */
const TEMPORARY_SUFFIX_BYTES = 17;

export interface ControlPathState {
  issue?: ControlPathIssue;
  /** ssh would use a running master, which already owns the forwarded ports. */
  hasMaster?: boolean;
}

function expandControlPath(template: string, settings: ClientSettings, env: Environment, loginUser?: string): string {
  const { alias, hostName, port, hostKeyAlias, jumps } = settings;
  const home = resolveHomeDirectory(env);
  const user = loginUser ?? settings.user?.value ?? home.user;
  const lastJump = jumps.at(-1);
  const jump = lastJump && parseHop(lastJump).host;
  const connection = { alias, hostName: hostName.value, port: port.value, user, hostKeyAlias, jump };
  return expandPathTokens(
    template,
    buildConfigTokens(connection, { home: home.path, user: home.user }),
    env,
    'ControlPath',
  );
}

/** Connects and disconnects without sending a request. */
async function isListening(path: string): Promise<boolean> {
  const socket = connect({ path });
  try {
    await once(socket, 'connect');
    return true;
  } catch {
    return false;
  } finally {
    socket.destroy();
  }
}

/** Returns the error code with which creating a file in `directory` would fail, if any. */
export function findDirectoryError(directory: string): string | undefined {
  try {
    if (!statSync(directory).isDirectory()) return 'ENOTDIR';
    accessSync(directory, constants.W_OK | constants.X_OK);
    return undefined;
  } catch (error) {
    return (error as NodeJS.ErrnoException).code;
  }
}

/** Predicts OpenSSH's `muxclient` and `muxserver_listen` without creating a socket. */
export async function inspectControlPath(
  settings: ClientSettings,
  env: Environment,
  loginUser: string | undefined,
): Promise<ControlPathState> {
  const { controlPath, createsMaster, reusesMaster } = settings.session ?? {};
  // Windows' ssh has no multiplexing.
  if (controlPath === undefined || process.platform === 'win32') return {};
  const path = expandControlPath(controlPath, settings, env, loginUser);
  const byteCount = Buffer.byteLength(path);
  if (reusesMaster && byteCount <= MAX_SOCKET_PATH_BYTES && (await isListening(path))) return { hasMaster: true };

  const maxByteCount = MAX_SOCKET_PATH_BYTES - (createsMaster ? TEMPORARY_SUFFIX_BYTES : 0);
  if (byteCount > maxByteCount) {
    return { issue: { code: 'control-path-unusable', path, reason: 'too-long', byteCount, maxByteCount } };
  }
  const directory = dirname(path);
  const errorCode = createsMaster && findDirectoryError(directory);
  if (!errorCode) return {};
  const reason = ['ENOENT', 'ENOTDIR'].includes(errorCode) ? 'missing-directory' : 'unwritable-directory';
  return { issue: { code: 'control-path-unusable', path, reason, directory } };
}
