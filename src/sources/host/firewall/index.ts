import type { HostFirewall, TcpWrappersRule } from '../../../model/host-firewall.ts';
import { type IpSets, parseIptables } from './iptables.ts';
import { parseNftables } from './nftables.ts';

/** Parses `PATH LINE ACTION DAEMONS:CLIENTS`. */
export function parseTcpWrappersRule(text: string): TcpWrappersRule {
  const [, path = '', line = '0', action, daemons = 'ALL', clients = 'ALL'] =
    /^(\S+) (\d+) (\S+) ([^:]*):(.*)$/.exec(text) ?? [];
  const splitList = (list: string): string[] => list.split(/[\s,]+/).filter(Boolean);
  return {
    path,
    line: Number(line),
    daemons: splitList(daemons),
    clients: splitList(clients),
    action: action === 'allow' || action === 'deny' ? action : 'unmodeled',
  };
}

/** Parses the `lines` of the script's firewall section, in which `+NAME` starts each listing. */
export function parseHostFirewall(lines: string[]): HostFirewall {
  const listings = new Map<string, string[]>();
  let listing: string[] = [];
  for (const line of lines.map((rawLine) => rawLine.trim()).filter(Boolean)) {
    if (line.startsWith('+')) listing = listings.getOrInsert(line.slice(1), []);
    else listing.push(line);
  }

  const splitRows = (name: string): string[][] => (listings.get(name) ?? []).map((line) => line.split(' '));
  const ipSets: IpSets = new Map(splitRows('ipset').map(([name = '', ...elements]) => [name, elements]));
  const jailList = listings.get('fail2ban')?.find((line) => line.startsWith('[['));
  return {
    interfaces: splitRows('interfaces').map(([name = '', address = '']) => ({ name, address })),
    tables: [...listings].flatMap(([name, listedLines]) => {
      if (/^ip6?tables(-legacy|-nft)?$/.test(name)) return parseIptables(name, listedLines, ipSets);
      return name === 'nft' ? parseNftables(listedLines) : [];
    }),
    ...(listings.has('partial') && { isPartial: true }),
    ...(jailList && { banningJails: [...jailList.matchAll(/'([^']+)'/g)].map(([, jail = '']) => jail) }),
  };
}
