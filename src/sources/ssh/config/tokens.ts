import { createHash } from 'node:crypto';
import { hostname } from 'node:os';
import type { Environment } from '../../../util/environment.ts';
import { InputError } from '../../../util/input-error.ts';
import { escapeUnprintable } from '../../../util/text.ts';

/** The value of each `%x` of ssh_config, by its letter. */
type Tokens = Record<string, string>;

export interface TokenContext {
  alias: string;
  hostName: string;
  port: number;
  user: string;
  hostKeyAlias?: string;
  jump?: string;
}

/** Matches values that a shell does not interpret, regardless of quoting. */
const SHELL_SAFE_VALUE = /^(?!-)[\p{L}\p{N}_.:%/+@-]+$/u;

function createConfigError(message: string): InputError {
  return new InputError('bad-ssh-config', escapeUnprintable(message));
}

export function buildConfigTokens(connection: TokenContext, localAccount: { home: string; user: string }): Tokens {
  const { alias, hostName, port, user, hostKeyAlias = alias, jump = '' } = connection;
  const localHostName = hostname();
  return {
    C: createHash('sha1').update(`${localHostName}${hostName}${port}${user}${jump}`).digest('hex'),
    d: localAccount.home,
    h: hostName,
    i: String(process.getuid?.() ?? 0),
    j: jump,
    k: hostKeyAlias,
    L: localHostName.replace(/\..*/, ''),
    l: localHostName,
    n: alias,
    p: String(port),
    r: user,
    u: localAccount.user,
  };
}

function getTokenValue(letter: string, tokens: Tokens, keyword: string): string {
  const value = letter === '%' ? '%' : tokens[letter];
  if (value === undefined)
    throw createConfigError(`Unknown token %${letter} in ${keyword}; write %% for a percent sign.`);
  return value;
}

/** Expands the tokens of `ProxyCommand` or `ProxyJump`, which run in a shell and support fewer tokens than a path. */
export function expandCommandTokens(
  text: string,
  { h = '', k = '', n = '', p = '', r = '' }: Tokens,
  keyword: string,
): string {
  return text.replace(/%(.?)/g, (_, letter: string) => {
    const value = getTokenValue(letter, { h, k, n, p, r }, keyword);
    if (!SHELL_SAFE_VALUE.test(value))
      throw createConfigError(`Cannot safely substitute "${value}" for %${letter} in ${keyword}.`);
    return value;
  });
}

export function expandPathTokens(text: string, tokens: Tokens, env: Environment, keyword: string): string {
  return text.replace(
    /^~(?=\/|$)|%(.?)|\$\{(\w+)\}/g,
    (_, letter: string | undefined, variable: string | undefined) => {
      if (variable === undefined) return getTokenValue(letter ?? 'd', tokens, keyword);
      const value = env[variable];
      if (value === undefined) throw createConfigError(`${keyword} in ssh_config uses ${variable}, which is not set.`);
      return value;
    },
  );
}
