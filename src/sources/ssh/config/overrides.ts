import { SSH_PORT } from '../../../model/defaults.ts';
import type { Sourced } from '../../../model/fact.ts';
import type { SettingOrigin } from '../../../model/setting-origin.ts';
import { parseTarget } from '../../../model/target.ts';
import type { ClientRequest } from '../client.ts';
import type { SshOption } from './command-options.ts';
import { parseJumps, validateHostName, validateUserName } from './validation.ts';

export const DEFAULT_PORT: Sourced<number> = { value: SSH_PORT, origin: { kind: 'default' } };

export interface JumpHop {
  user?: string;
  port?: number;
}

/** Explicit values for one connection, which take precedence over the client's configuration. */
export interface ConnectionOverrides {
  host: Sourced<string>;
  isJumpHost: boolean;
  user?: Sourced<string>;
  port?: Sourced<number>;
  /** Empty for `-J none`. */
  jumps?: string[];
  options?: SshOption[];
}

export function getTargetOverrides(
  request: Pick<ClientRequest, 'target' | 'user' | 'port' | 'declared'>,
): Pick<ConnectionOverrides, 'user' | 'port'> {
  const { user, port, declared } = request;
  // As in OpenSSH, -l takes precedence over user@.
  const userName = user?.trim() ?? parseTarget(request.target).user;
  const sourcedUser: Sourced<string> | null | undefined =
    userName === undefined
      ? declared?.user
      : { value: userName, origin: user ? { kind: 'flag', name: '-l' } : { kind: 'target' } };
  return {
    user: sourcedUser && { ...sourcedUser, value: validateUserName(sourcedUser.value) },
    port: port ? { value: port, origin: { kind: 'flag', name: '-p' } } : declared?.port,
  };
}

export function getConnectionOverrides(
  request: ClientRequest,
  host: string,
  hop: JumpHop | undefined,
): ConnectionOverrides {
  if (!hop) {
    if (host.startsWith('-')) validateHostName(host);
    const jumps = request.jump === undefined ? undefined : parseJumps(request.jump);
    const { hostOrigin = { kind: 'target' }, options } = request.declared?.command ?? {};
    return {
      host: { value: host, origin: hostOrigin },
      options,
      isJumpHost: false,
      ...getTargetOverrides(request),
      jumps,
    };
  }
  const origin: SettingOrigin = request.jump === undefined ? { kind: 'proxy-jump' } : { kind: 'flag', name: '-J' };
  return {
    host: { value: validateHostName(host), origin },
    isJumpHost: true,
    user: hop.user === undefined ? undefined : { value: validateUserName(hop.user), origin },
    port: hop.port === undefined ? undefined : { value: hop.port, origin },
  };
}
