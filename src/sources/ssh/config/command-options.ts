import type { Sourced } from '../../../model/fact.ts';
import { SSH_VALUE_FLAGS } from '../../../model/ssh-client.ts';

/** An option of an `ssh` command line, in ssh_config's terms. */
export interface SshOption extends Sourced<string> {
  /** In lower case. `-F` has the keyword `configfile`. */
  keyword: string;
}

/** The flags that affect the connection. The others, such as forwards and `-E`, are dropped. */
const FLAG_KEYWORDS: Record<string, string> = {
  4: 'addressfamily',
  6: 'addressfamily',
  B: 'bindinterface',
  b: 'bindaddress',
  c: 'ciphers',
  F: 'configfile',
  I: 'pkcs11provider',
  i: 'identityfile',
  J: 'proxyjump',
  l: 'user',
  m: 'macs',
  p: 'port',
  S: 'controlpath',
};

function toOption(flag: string, argument: string): Omit<SshOption, 'origin'> | undefined {
  if (flag === 'o') {
    const [, keyword = argument, value = ''] = /^\s*(\w+)[\s=]*(.*)$/s.exec(argument) ?? [];
    return { keyword: keyword.toLowerCase(), value };
  }
  const keyword = FLAG_KEYWORDS[flag];
  if (!keyword) return undefined;
  if (keyword === 'addressfamily') return { keyword, value: flag === '4' ? 'inet' : 'inet6' };
  return { keyword, value: flag === 'i' || flag === 'S' ? JSON.stringify(argument) : argument };
}

/** Converts the options in `sshArguments` to ssh_config keywords, in order. Operands are skipped. */
export function parseSshOptions({ value: sshArguments, origin }: Sourced<string[]>): SshOption[] {
  const options: SshOption[] = [];
  const words = sshArguments.values();
  for (const word of words) {
    for (let index = 1; word.startsWith('-') && index < word.length; index++) {
      const flag = word.charAt(index);
      const hasValue = SSH_VALUE_FLAGS.includes(flag);
      const option = toOption(flag, hasValue ? word.slice(index + 1) || (words.next().value ?? '') : '');
      if (option) options.push({ ...option, origin });
      if (hasValue) break;
    }
  }
  return options;
}
