import { containsCidr, normalizeCidr } from '../../model/address.ts';
import { matchPatternList, matchWildcard } from '../../util/wildcard.ts';

/**
 * Matches `address` against a comma-separated `patternList`, in which `!` negates.
 * @returns `undefined` if the result depends on an unknown `address` or, with `usesDns`, on its host name.
 */
export function matchSource(patternList: string, address: string | undefined, usesDns: boolean): boolean | undefined {
  if (patternList === '*') return true;
  const patterns = patternList.toLowerCase().split(',');
  if (!address || (usesDns && patterns.some((pattern) => /[a-z]/.test(pattern) && !pattern.includes(':'))))
    return undefined;
  return matchPatternList(patterns, (pattern) => {
    const cidr = normalizeCidr(pattern);
    return cidr ? containsCidr(cidr, address) : matchWildcard(pattern, address);
  });
}
