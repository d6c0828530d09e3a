import { isIP } from 'node:net';
import { LOOPBACK_HOST } from '../../../model/ssh-client.ts';
import type { Environment } from '../../../util/environment.ts';
import type { EffectiveSshConfig } from './effective-config.ts';

const KEYWORDS = [
  'ProxyUseFdpass',
  'RevokedHostKeys',
  'KnownHostsCommand',
  'VerifyHostKeyDNS',
  'NoHostAuthenticationForLocalhost',
  'CheckHostIP',
  'PKCS11Provider',
  'GSSAPIAuthentication',
  'HostbasedAuthentication',
] as const;
const DISABLED_VALUES = ['no', 'false', 'none'];

type Keyword = (typeof KEYWORDS)[number];
export type SystemSshOptions = Partial<Record<Keyword, string>>;

/**
 * Finds the active options that can affect whether `ssh` logs in to `hostName`, and that the built-in client does not
 * support.
 */
export function findSystemSshOptions(
  { values, lines }: EffectiveSshConfig,
  hostName: string,
  env: Environment,
): SystemSshOptions {
  const isSetByUser = (keyword: string): boolean =>
    lines.some((line) => line.keyword === keyword && !line.file.startsWith('/etc/'));
  const isApplicable: Partial<Record<Keyword, boolean>> = {
    ProxyUseFdpass: values.has('proxycommand'),
    VerifyHostKeyDNS: !isIP(hostName),
    NoHostAuthenticationForLocalhost: LOOPBACK_HOST.test(hostName),
    CheckHostIP: !isIP(hostName) && !values.has('proxycommand') && !values.has('proxyjump'),
    // Debian and Red Hat enable it system-wide, but few users have a Kerberos ticket.
    GSSAPIAuthentication: isSetByUser('gssapiauthentication') || Boolean(env.KRB5CCNAME),
  };
  return Object.fromEntries(
    KEYWORDS.flatMap((keyword) => {
      const [value = 'none'] = values.get(keyword.toLowerCase()) ?? [];
      return DISABLED_VALUES.includes(value) || isApplicable[keyword] === false ? [] : [[keyword, value]];
    }),
  );
}
