import { isValidPort } from '../../../model/ports.ts';
import { InputError } from '../../../util/input-error.ts';
import { escapeUnprintable } from '../../../util/text.ts';

// ssh interpolates hosts and users into the shell commands of `ProxyCommand` and `Match exec`, and validates them only
// in 9.6 and later.
const SHELL_SAFE_HOST = /^(?!-)[\p{L}\p{N}_.:%/+-]+$/u;
const INVALID_USER = /^-|\s-|\\$|['`";&<>|(){}\p{Cc}]/u;
const HOP_PATTERN = /^(?:ssh:\/\/)?(?:(?<user>.+)@)?(?:\[(?<bracketed>[^\]]+)\]|(?<host>[^:/]+))(?::(?<port>\d+))?$/s;

function createUsageError(message: string): InputError {
  return new InputError('bad-usage', escapeUnprintable(message));
}

/** Checks whether `host` is safe to pass to another command. A Name tag may not be. */
export function isShellSafeHost(host: string): boolean {
  return SHELL_SAFE_HOST.test(host);
}

export function validateHostName(host: string): string {
  if (!isShellSafeHost(host)) throw createUsageError(`"${host}" is not a valid host name.`);
  return host;
}

export function validateUserName(user: string): string {
  if (user === '') throw createUsageError('The user given with -l is empty.');
  if (INVALID_USER.test(user)) throw createUsageError(`"${user}" is not a user name that ssh accepts.`);
  return user;
}

export function parseHop(text: string): { user?: string; host: string; port?: number } {
  const { user, bracketed: bracketedHost, host = bracketedHost, port } = HOP_PATTERN.exec(text)?.groups ?? {};
  if (host === undefined || (port !== undefined && !isValidPort(Number(port)))) {
    throw createUsageError(`A jump host must be [user@]host[:port]; received "${text}".`);
  }
  return { user, host: validateHostName(host), port: port === undefined ? undefined : Number(port) };
}

function normalizeHop(text: string): string {
  const { user, host, port } = parseHop(text);
  return `${user ? `${validateUserName(user)}@` : ''}${host.includes(':') ? `[${host}]` : host}${port ? `:${port}` : ''}`;
}

/** Parses the value of `-J` or `ProxyJump` into hops of the form `[user@]host[:port]`. */
export function parseJumps(text: string): string[] {
  return text.trim().toLowerCase() === 'none' ? [] : text.split(',').map((hop) => normalizeHop(hop.trim()));
}
