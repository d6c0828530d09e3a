import { UNKNOWN_PLACEHOLDER } from '../../../../model/located-text.ts';
import { matchPatternList, matchWildcard } from '../../../../util/wildcard.ts';

/** The values of each lowercase keyword, in order. ssh uses the first, except for `identityfile`. */
export type SshOptions = Map<string, string[]>;

export function setSshOption(options: SshOptions, keyword: string, value: string): void {
  const name = keyword.toLowerCase();
  options.set(name, [...(options.get(name) ?? []).slice(0, 16), value.trim().replace(/^"([^"]*)"$/, '$1')]);
}

/**
 * Adds the options that the ssh_config `text` gives `host` to `options`. Returns false if the result depends on
 * `Match`, `Include` or an unknown value. `ssh -G` is not an alternative: it would run `Match exec`.
 */
export function applySshConfig(options: SshOptions, text: string, host: string): boolean {
  let isActive = true;
  for (const line of text.split('\n')) {
    const [, keyword = '', value = ''] = /^(\w+)[\s=]*(.*)$/.exec(line.trim()) ?? [];
    if (/^(match|include)$/i.test(keyword) || keyword.includes(UNKNOWN_PLACEHOLDER)) return false;
    if (keyword.toLowerCase() === 'host') {
      const patterns = value.split(/\s+/);
      // An address that is known only after apply may match a pattern such as `10.0.*`.
      if (host.includes(UNKNOWN_PLACEHOLDER) && patterns.some((pattern) => /^!?[\w.*-]*[.-][\w.*-]*$/.test(pattern)))
        return false;
      isActive = matchPatternList(patterns, (pattern) => matchWildcard(pattern, host));
    } else if (keyword && isActive) setSshOption(options, keyword, value);
  }
  return true;
}
