import type { TcpWrappersRule } from '../../model/host-firewall.ts';
import { type MatchResult, matchAddress, matchAll, matchAny, negateMatch } from './packet.ts';

/** Matches `a EXCEPT b EXCEPT c`, which means `a EXCEPT (b EXCEPT c)`. */
function matchList(patterns: string[], matchPattern: (pattern: string) => MatchResult): MatchResult {
  let result: MatchResult = false;
  let exceptionResult: MatchResult = false;
  for (const pattern of patterns.toReversed()) {
    if (pattern.toUpperCase() === 'EXCEPT') {
      exceptionResult = matchAll([result, negateMatch(exceptionResult)]);
      result = false;
    } else result = matchAny([result, pattern.toUpperCase() === 'ALL' || matchPattern(pattern)]);
  }
  return matchAll([result, negateMatch(exceptionResult)]);
}

function matchDaemon(pattern: string): MatchResult {
  // A port number, a wildcard, a suffix and `daemon@host` are not modeled.
  return /^[a-z][\w.-]*\w$/i.test(pattern) && !/^(known|sshd-session)$/i.test(pattern)
    ? pattern.toLowerCase() === 'sshd'
    : undefined;
}

/** Matches an address pattern. A pattern that needs a DNS lookup or another file is unknown. */
function matchClient(pattern: string, source: string | undefined): MatchResult {
  if (/^(\d+\.){1,3}$/.test(pattern)) {
    const octets = pattern.split('.').slice(0, -1);
    return matchAddress([`${[...octets, 0, 0, 0].slice(0, 4).join('.')}/${octets.length * 8}`], source);
  }
  const [, network, netmask] = /^([\d.]+)\/(\d+(?:\.\d+){3})$/.exec(pattern) ?? [];
  if (!netmask) return matchAddress([pattern.replace(/^\[(.*)\]/, '$1')], source);
  const bits = netmask.split('.').map((octet) => Number(octet).toString(2).padStart(8, '0'));
  const prefix = /^(1*)0*$/.exec(bits.join(''))?.[1];
  return prefix === undefined ? undefined : matchAddress([`${network}/${prefix.length}`], source);
}

/** Returns the one of `rules` that definitely denies `source` access to sshd. */
export function findTcpWrappersDenial(rules: TcpWrappersRule[], source?: string): TcpWrappersRule | undefined {
  for (const rule of rules) {
    const isMatch = matchAll([
      matchList(rule.daemons, matchDaemon),
      matchList(rule.clients, (pattern) => matchClient(pattern, source)),
    ]);
    if (isMatch === false) continue;
    if (rule.action !== 'deny') return undefined;
    if (isMatch) return rule;
  }
  return undefined;
}
